//! Strided copies that may permute axes.

mod strided;
mod tiled;

pub use strided::copy_between;
pub(crate) use strided::{ROWS_AHEAD, StridedCopier, Traversal};
pub use tiled::TileCopier;
