//! What users ask for. Each operation checks its arguments and describes its work as steps, and
//! leaves the running to `exec`.
//!
//! In each folder, `mod.rs` has the typed interface, `builder.rs` the arguments, and `plan.rs` the plan
//! without its element types. The tuner asks the operation's [`Tunable`](crate::tune::Tunable) for steps.

pub(crate) mod common;
pub(crate) mod fft;
pub(crate) mod gather_scatter;
pub(crate) mod halo;
pub(crate) mod on_root;
pub(crate) mod pencils;
mod records;
pub(crate) mod redistribute;
mod reshape;
pub(crate) mod solvers;
mod split;
pub(crate) mod variants;
