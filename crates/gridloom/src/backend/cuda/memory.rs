//! Finding a rank's GPU, and the device memory that belongs to the caller and to no plan.

use bytemuck::Pod;
use gridloom_cuda::{Gpu, Memory, Places};

use crate::backend::Allocation;
use crate::memory::Span;
use crate::{Communicator, Result, options};

fn places() -> Places {
    Places { libraries: options::cuda_folders(), kernel_cache: options::kernel_cache() }
}

/// This thread's context. If it has none, the ranks of the job take the GPUs of their node in turn.
pub(super) fn gpu_of(comm: &Communicator) -> Result<&'static Gpu> {
    let threads = comm.ranks_in_process();
    let place = comm.node().job_place() * threads + comm.rank() % threads;
    Ok(Gpu::current(&places(), place)?)
}

/// The model of each GPU that this process sees.
pub(crate) fn gpu_models() -> Result<Vec<String>> {
    Ok(Gpu::names(&places())?)
}

/// Whether a GPU holds the memory at `address`.
pub(crate) fn is_on_gpu(address: usize) -> bool {
    Gpu::holding(&places(), address).is_ok()
}

/// Waits for all work in the context that holds the memory at `address`.
pub(crate) fn synchronize_holder(address: usize) -> Result<()> {
    Ok(Gpu::holding(&places(), address)?.synchronize()?)
}

impl Allocation for Memory {
    fn span(&self) -> Span {
        Span::on_device(self.address(), self.bytes())
    }
}

/// The bytes of a [`DeviceArray`](crate::DeviceArray). Copies to and from them block.
pub(crate) struct DeviceBytes {
    span: Span,
    /// `None` if the caller frees the memory.
    owned: Option<Memory>,
}

impl DeviceBytes {
    /// Zeros on the GPU that this rank's plans use.
    pub fn zeros(bytes: usize, comm: &Communicator) -> Result<DeviceBytes> {
        let memory = Memory::new(gpu_of(comm)?, bytes)?;
        let stream = memory.gpu().default_stream();
        // SAFETY: nobody else has the new memory, and freeing it waits for the stream.
        unsafe { stream.zero(memory.address(), bytes) }?;
        stream.synchronize()?;
        Ok(DeviceBytes { span: memory.span(), owned: Some(memory) })
    }

    /// A copy of `data` on the GPU that this rank's plans use.
    pub fn from_slice<T: Pod>(data: &[T], comm: &Communicator) -> Result<DeviceBytes> {
        let memory = Memory::of(gpu_of(comm)?, data)?;
        Ok(DeviceBytes { span: memory.span(), owned: Some(memory) })
    }

    /// # Safety
    /// `span` is device memory that stays allocated until the result is dropped.
    pub unsafe fn borrowed(span: Span) -> DeviceBytes {
        DeviceBytes { span, owned: None }
    }

    pub fn span(&self) -> Span {
        self.span
    }

    /// Overwrites the device memory with `data`, which is equally long.
    pub fn write<T: Pod>(&mut self, data: &[T]) -> Result<()> {
        // SAFETY: the slice is borrowed for the call, and this value exclusively.
        unsafe { self.copy(Span::of(data), self.span) }
    }

    /// Copies the device memory to `data`, which is equally long.
    pub fn read<T: Pod>(&self, data: &mut [T]) -> Result<()> {
        // SAFETY: this value is borrowed for the call, and the slice exclusively.
        unsafe { self.copy(self.span, Span::of_mut(data)) }
    }

    /// Waits for all work on the GPU, copies, and waits for the copy.
    ///
    /// # Safety
    /// During the call both spans are valid, no host thread writes `from`, and none uses `to`.
    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        assert_eq!(from.len(), to.len());
        if from.len() == 0 {
            return Ok(());
        }
        let owner = self.owned.as_ref().map(Memory::gpu);
        let gpu = owner.map_or_else(|| Gpu::holding(&places(), self.span.address()), Ok)?;
        gpu.synchronize()?;
        let stream = gpu.default_stream();
        // SAFETY: the GPU is idle, the host keeps off both spans, and the copy ends within this call.
        unsafe { stream.copy(from.address(), to.address(), from.len()) }?;
        Ok(stream.synchronize()?)
    }
}
