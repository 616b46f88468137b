//! Plans whose element types are chosen at run time, with options by name and arrays by address.
//!
//! This is the interface for binding gridloom to another language, or for serving another library's
//! interface with it. The C, Fortran and Python bindings are built on it. Programs in Rust are better
//! served by the typed plans, whose runs are safe.
//!
//! A [`Plan`] is made from a [`Subject`] and [`Arguments`], or [around](Plan::around) an FFT. A run is a [`Call`] on [`Memory`].
//!
//! ```
//! use gridloom::untyped::{Action, Arguments, Call, Memory, Plan, Subject, Value};
//! use gridloom::{Communicator, Dtype};
//!
//! let mut arguments = Arguments::default();
//! arguments.set("norm", Value::text("forward"));
//! let subject = Subject::Fft { shape: &[2], element: Dtype::Float64.into() };
//! let mut plan = Plan::new(&Communicator::solo(), Ok((subject, arguments)))?;
//!
//! let (field, mut spectrum) = ([3.0_f64, 1.0], [[0.0_f64; 2]; 2]);
//! let memory = |address| [Memory { address, elements: 2, dtype: None }];
//! let from = &memory(field.as_ptr().expose_provenance());
//! let to = &memory(spectrum.as_mut_ptr().expose_provenance());
//! let call = Call { action: Action::Forward, from, to, may_be_stacked: true, is_start: true };
//! // SAFETY: both arrays outlive the plan's run, and are left alone until its finish.
//! unsafe { plan.run(&call) }?;
//! plan.finish()?;
//! assert_eq!(spectrum, [[2.0, 0.0], [1.0, 0.0]]);
//! # Ok::<(), gridloom::Error>(())
//! ```

mod action;
mod arguments;
mod block;
mod build;
mod collectives;
mod data;
mod dot;
mod plan;
mod report;
mod solvers;
mod variant;

pub use action::{Action, Call, Side};
pub use arguments::{Arguments, Value};
pub use block::{ForeignBlock, foreign_function};
pub use build::{Element, Subject};
pub use collectives::{RootCall, ShellCall, broadcast, gather_or_scatter, reduce};
pub use data::{
    Memory, dtype_named, is_on_gpu, lend, load, require_same, route, save, synchronize,
};
pub use dot::DotCall;
pub use plan::Plan;
pub use solvers::{Between, MapFunction};

// The bindings write their own messages in the caller's notation with these.
#[doc(hidden)]
pub use crate::layout::{Bounds, ByAxis, Index, Notation};
pub use crate::ops::{fft::FftPlan, halo::GhostSides};
pub use crate::{comm::MpiComm, exec::add_to_report};
