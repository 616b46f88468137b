//! What the bindings share: plans whose element types are chosen at run time, with their options as
//! text. It is internal to gridloom's own crates, and changes with them.
#![allow(missing_docs)]

mod arguments;
mod build;
mod data;
mod plan;
mod report;

pub use arguments::{Arguments, Value};
pub use build::{Element, Subject};
pub use data::{
    Memory, dtype_named, is_on_gpu, lend, load, require_same, route, save, synchronize,
};
pub use plan::{Action, Call, Plan};

pub use crate::layout::{Bounds, ByAxis, Index, Notation};
pub use crate::ops::fft::FftPlan;
