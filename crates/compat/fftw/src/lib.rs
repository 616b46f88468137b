//! FFTW's MPI interface, served by gridloom: `libgridloom_fftw.so`, which a program preloads or links
//! ahead of FFTW. `docs/fftw.md` is its manual.
//!
//! `exports` has the C functions. A planner's arguments are a `problem`, which translates into the
//! `spec` of a gridloom plan or else goes to the real `fftw`. The `planner` has the ranks decide that
//! alike. Ranks that plan together form a `group`, whose plans share one workspace and take `turns` in
//! it. The program holds a `plan`.
//!
//! Nothing here runs when the library is loaded, so a process that never calls FFTW is not disturbed.

mod blocks;
mod exports;
mod fftw;
mod group;
mod plan;
mod planner;
mod problem;
mod report;
mod spec;
mod turns;
