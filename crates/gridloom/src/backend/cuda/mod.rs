//! The GPU's side of a plan: its streams, and its selections as launches of `gridloom-cuda`'s
//! kernels.

mod copier;
mod folder;
mod queue;
mod transform;

pub(crate) use copier::CudaCopier;
pub(crate) use folder::{CudaFolder, upload};
use gridloom_cuda::kernels::Part;
use gridloom_cuda::{Gpu, Memory, Pinned};
pub(crate) use queue::{Queue, StreamRole};
pub(crate) use transform::{Transform, TransformSpec};

use crate::memory::{Buffer, Span};
use crate::{Communicator, Dtype, Result, options};

/// This thread's context, or else that of the GPU for this rank's place among all the job's ranks
/// on its node.
pub(crate) fn gpu_of(comm: &Communicator) -> Result<&'static Gpu> {
    let threads = comm.ranks_in_process();
    let place = comm.node().job_place() * threads + comm.rank() % threads;
    Ok(Gpu::current(&options::cuda_places(), place)?)
}

pub(crate) fn span_of(memory: &Memory) -> Span {
    Span::on_device(memory.address(), memory.bytes())
}

pub(crate) fn part_of(dtype: Dtype) -> Part {
    match dtype {
        Dtype::Float32 | Dtype::Complex64 => Part::F32,
        Dtype::Float64 | Dtype::Complex128 => Part::F64,
        Dtype::Int32 => Part::I32,
        Dtype::Int64 => Part::I64,
        other => unreachable!("{other} is not reducible"),
    }
}

/// Lets a GPU copy `pages` directly. If the driver will not, copies are slower but still right.
///
/// # Safety
/// The span is whole pages of the host, which outlive the result.
pub(crate) unsafe fn pin(gpu: &'static Gpu, pages: Span) -> Option<Pinned> {
    // SAFETY: the caller keeps the pages mapped.
    (pages.len() > 0).then(|| unsafe { Pinned::new(gpu, pages.address(), pages.len()) }.ok())?
}

/// Pins a buffer for as long as it lasts.
pub(crate) fn pin_buffer(gpu: &'static Gpu, buffer: &Buffer) {
    // SAFETY: a buffer is whole pages, and drops the registration before it unmaps them.
    buffer.keep_pinned(|pages| Some(Box::new(unsafe { pin(gpu, pages) }?)));
}
