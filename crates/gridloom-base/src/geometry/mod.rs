//! Boxes of points, where they lie in memory, and how error messages show them.

mod axes;
mod message;
mod notation;
mod region;
mod selection;

pub use axes::*;
pub use message::Message;
pub use notation::{AxisList, AxisNumber, ByAxis, Index, Notation, comparable, compared, shown};
pub use region::{Region, Tiles, grow, tile_extent, widened};
pub use selection::{Loop, Loops, Patch, Selection, spread_stride};
