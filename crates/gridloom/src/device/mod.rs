//! The host's kernels: strided copies, and the FFT passes that are built from them.

mod copy;
#[cfg(target_arch = "x86_64")]
mod lanes;
mod lines;
mod lookahead;
mod pass;
mod real_lines;
mod scratch;
mod side;
mod simd;
mod single_lines;
mod storage;
mod sweep;
mod tile;
mod tiling;

pub(crate) use copy::copy_between;
pub(crate) use lines::{Direction, LinePlanner};
pub(crate) use pass::{Pass, PassSpec};
pub(crate) use scratch::{Needs, Scratch};
pub(crate) use side::Side;
pub(crate) use storage::Storage;
