//! Reductions: by tables of indices for a gather-scatter, box by box for a halo, and dot products.

mod boxes;
mod dot;
mod kernel;
mod number;
mod table;

pub use boxes::add;
pub use dot::MaskedDot;
pub use kernel::{Entries, ReduceKernel};

pub use table::{Folds, FoldsBuilder, Row, RowShape, Rows};
