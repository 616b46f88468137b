//! dtFFT's C interface, served by gridloom. `include/dtfft.h` declares it, and `docs/dtfft.md`
//! lists the differences. The Fortran module in `fortran/` is a layer over it.
//!
//! `exports` has the C functions, which find a `plan` through `handles`. A plan takes its boxes
//! from `decomposition` and its options from `config`, and does its work with the
//! `gridloom::untyped::Plan`s that `subplans` makes. Axes are listed fastest first, as in dtFFT,
//! until `subplans` reverses them.

mod address;
mod agreement;
mod allocations;
mod arguments;
mod arrays;
mod backend;
mod boxes;
mod choices;
mod code;
mod config;
mod decomposition;
mod environment;
mod exports;
mod fortran_comm;
mod grid;
mod handles;
mod options;
mod plan;
mod report;
mod route;
mod storage;
mod subplans;
