//! The functions of `include/gridloom.h`, which documents them. Options and arrays are checked in
//! `gridloom::untyped`; this crate only reads C's arguments.

mod boundary;
mod collectives;
mod communicators;
mod dots;
mod files;
mod fortran;
mod handles;
mod layouts;
mod options;
mod plans;
mod queries;
mod runs;
mod solvers;

// These link other libraries' interfaces into this one.
use gridloom_dtfft as _;
use gridloom_gslib as _;
