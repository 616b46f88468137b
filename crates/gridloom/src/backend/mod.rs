//! Where a plan's work is done: on the host's threads, or on a GPU.

mod copier;
pub(crate) mod cuda;
mod host_copier;
pub(crate) mod timer;

pub(crate) use crate::Direction;
pub(crate) use copier::Copier;
pub(crate) use gridloom_kernels::fft::{
    Axis, Band, Fourier, LinePlanner, Needs, Pass, PassSpec, Scratch, Trig,
};
pub(crate) use gridloom_kernels::fold::{Entries, ReduceKernel};
pub(crate) use gridloom_kernels::{
    CACHED_BYTES, Codec, KernelOptions, Located, PassBuffer, STREAMED_BYTES, Storage, prefetch,
};
pub(crate) use host_copier::HostCopier;
