//! The functions behind the Fortran module's calls on arrays. `section` is an array as Fortran passes
//! it, `extents` compares it with a layout, and `argument` copies it if a plan cannot use it in place.

mod argument;
mod bounds;
mod collectives;
mod dots;
mod extents;
mod runs;
mod section;
mod set_up;
mod solvers;
