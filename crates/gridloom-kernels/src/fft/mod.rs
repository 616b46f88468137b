//! Fourier, cosine and sine transforms along the axes of a box.
//!
//! One block goes from a [`TransformPass`] to a butterfly like this:
//!
//! 1. [`TransformPass::run_block`] takes the block through one sweep for each transformed axis. The first
//!    sweep reads the source and the last writes the target. Between sweeps the block stays in the
//!    thread's scratch, in cache.
//! 2. A sweep (`sweep`) cuts the block into panels (`panel`), within which all lines have the same
//!    layout in memory, and hands each to a `LineTransform` (`lines`).
//! 3. The [`LinePlanner`] has chosen that transform. `single` runs one line at a time through an
//!    engine such as RustFFT (`engine`). `lanes` is gridloom's own kernel, which puts one line in
//!    each lane of a vector.
//! 4. In `lanes`, a tile of such vectors goes through radix stages (`lanes::stages`) in a work
//!    buffer. A stage multiplies by twiddles and calls butterflies (`lanes::butterfly`), which are
//!    DFTs of up to 16 points in registers.
//!
//! Both kernels build real transforms on complex ones (`fourier`), and cosine and sine transforms
//! on Fourier transforms ([`Trig`]).
//!
//! A [`LongPass`] (`long`) cuts a very long line into short transforms, which take that same way. A
//! [`MapPass`] (`map_pass`) has sweeps on both sides of a map.

mod axis;
mod engine;
mod fourier;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod lanes;
mod lines;
mod long;
mod map_blocks;
mod map_pass;
mod panel;
mod pass;
mod planner;
mod prefetcher;
mod scratch;
mod single;
mod sweep;
mod trig;

pub use axis::{Axis, Band};
pub use fourier::Fourier;
pub use long::{LongPass, LongScratch, Phase};
pub use map_pass::{FieldStorage, MapPass, MapPassSpec};
pub use pass::{MOST_WHOLE_RUN_BYTES, PassSpec, TransformPass};
pub use planner::LinePlanner;
use scratch::Scratch;
pub use scratch::{ScratchSize, SweepTables};
pub use trig::{Sum, Trig};
