//! Combining values: by tables of indices for a gather-scatter, and box by box for a halo.

mod kernel;
mod reduce;
mod table;

pub use kernel::{Entries, ReduceKernel};
pub use reduce::add;
pub use table::{Folds, FoldsBuilder, Row};
