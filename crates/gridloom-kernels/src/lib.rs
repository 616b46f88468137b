//! gridloom's kernels for CPUs: transforms, strided copies, folds and compression. Each call works
//! on one thread, and knows nothing of ranks or plans.
//!
//! This crate is internal to gridloom and changes with it. Programs use the `gridloom` crate.

mod codec;
pub mod copy;
pub mod fft;
pub mod fold;
mod pass_buffer;
mod simd;
mod storage;

use gridloom_base::{
    Compression, Dtype, Engine, ErrorKind, Kind, Operator, Result, error, floats, geometry, memory,
};

pub use codec::{COMPRESSED_EDGE, COMPRESSED_HEADER_BYTES, Codec};
pub use pass_buffer::PassBuffer;
pub use simd::{Simd, fence, prefetch};
pub use storage::{Located, Storage};

/// A larger box does not stay in a core's own caches from one pass to the next.
pub const CACHED_BYTES: usize = 1 << 20;
/// A smaller one is always worth keeping in the cache that cores share.
pub const STREAMED_BYTES: usize = 6 << 20;
/// Less work than this does not pay for waking a thread.
pub const LEAST_BYTES_PER_THREAD: usize = 32 << 10;

/// What the kernels of a plan are made for.
#[derive(Debug, Clone, Copy)]
pub struct KernelOptions {
    pub simd: Simd,
    /// The size that tiles aim at.
    pub tile_bytes: usize,
}
