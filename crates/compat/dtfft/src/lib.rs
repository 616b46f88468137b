//! dtFFT's C interface, served by gridloom. `include/dtfft.h` declares it, and `docs/migrating.md`
//! lists the differences.
//!
//! `exports` has the C functions, which find a `plan` through `handles`. A plan takes its boxes
//! from `decomposition` and its options from `config`, and its `runner`s are gridloom's plans. Axes
//! are listed fastest first, as in dtFFT, until `runner` turns them round.

mod agreement;
mod arguments;
mod backend;
mod boxes;
mod choices;
mod code;
mod config;
mod decomposition;
mod environment;
mod exports;
mod factory;
mod grid;
mod handles;
mod options;
mod plan;
mod report;
mod route;
mod runner;
