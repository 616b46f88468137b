//! Strided copies that may permute axes.

mod rows;
mod strided;
mod tiled;

pub use rows::RowCopies;
pub use strided::copy_between;
pub(crate) use strided::{ROWS_AHEAD, StridedCopier, Traversal};
pub use tiled::TileCopier;
