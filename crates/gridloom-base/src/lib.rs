//! What all of gridloom's crates share: errors, element types, geometry and raw memory.
//!
//! This crate is internal to gridloom and changes with it. Programs use the `gridloom` crate.

mod choices;
mod compression;
mod direction;
pub mod element;
pub mod error;
pub mod floats;
pub mod geometry;
pub mod memory;
pub mod python;
mod reduction;

pub use choices::{Engine, Kind, Operator};
pub use compression::Compression;
pub use direction::{ByDirection, Direction};
pub use element::Dtype;
pub use error::{Error, ErrorKind, Result};
pub use reduction::Reduction;
