//! The host's kernels: strided copies, and the FFT passes that are built from them.

mod copy;
mod lines;
mod lookahead;
mod pass;
mod real_lines;
mod simd;
mod storage;
mod sweep;

pub(crate) use copy::copy_between;
pub(crate) use lines::{Direction, LinePlanner};
pub(crate) use pass::{Pass, PassSpec};
pub(crate) use storage::Storage;
pub(crate) use sweep::Side;

pub(crate) fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}
