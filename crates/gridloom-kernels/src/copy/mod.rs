//! Strided copies that may permute axes.

mod strided;
mod tiled;

pub use strided::copy_between;
pub(crate) use strided::{Mover, ROWS_AHEAD, Traversal};
pub use tiled::TileCopier;
