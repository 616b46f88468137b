//! Reductions: by tables of indices for a gather-scatter, and box by box for a halo.

mod boxes;
mod kernel;
mod number;
mod table;

pub use boxes::add;
pub use kernel::{Entries, ReduceKernel};

pub use table::{Folds, FoldsBuilder, Row, RowShape, Rows};
