//! Fourier, cosine and sine transforms along the axes of a box.

mod axis;
mod engine;
#[cfg(target_arch = "x86_64")]
mod lanes;
mod lines;
mod lookahead;
mod pass;
mod real_lines;
mod scratch;
mod single_lines;
mod sweep;
mod tile;
mod tiling;
mod trig;

pub use axis::{Axis, Band};
pub use lines::{Fourier, LinePlanner};
pub use pass::{Pass, PassSpec};
pub use scratch::{Needs, Scratch};
pub use trig::Trig;
