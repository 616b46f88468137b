//! Streams, which order work, and events, which tie them together.

use bytemuck::{Pod, Zeroable};

use crate::binding::call;
use crate::driver::{self, get};
use crate::{Error, Gpu, Handle, Result};

/// A stream that someone else keeps alive.
#[derive(Clone, Copy)]
pub struct Stream {
    /// Its context.
    pub gpu: &'static Gpu,
    pub(crate) handle: Handle,
}

impl Gpu {
    /// CUDA's legacy default stream.
    pub fn default_stream(&'static self) -> Stream {
        Stream { gpu: self, handle: Handle::default() }
    }

    /// An error unless the stream is of this context.
    ///
    /// # Safety
    /// `handle` is a stream, and lives as long as the result is used.
    pub unsafe fn adopt(&'static self, handle: Handle) -> Result<Stream> {
        let mut context = Handle::default();
        // SAFETY: as promised.
        self.within(|| unsafe { call!(self.api, cuStreamGetCtx(handle, &mut context)) })?;
        let foreign = || format!("the stream is not of the plan's context on GPU {}", self.ordinal);
        (context == self.context)
            .then_some(Stream { gpu: self, handle })
            .ok_or_else(|| Error::Failed(foreign()))
    }
}

impl Stream {
    /// What CUDA calls it.
    pub fn handle(self) -> Handle {
        self.handle
    }

    /// Queues a copy within the device, or between it and the host.
    ///
    /// # Safety
    /// Both stay valid, and free of conflicting use, until the stream has got past it.
    pub unsafe fn copy(self, from: usize, to: usize, len: usize) -> Result<()> {
        let Stream { gpu, handle } = self;
        // SAFETY: as promised.
        let copy = || unsafe { call!(gpu.api, cuMemcpyAsync(to as u64, from as u64, len, handle)) };
        if len == 0 { Ok(()) } else { gpu.within(copy) }
    }

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    /// As for `copy`.
    pub unsafe fn zero(self, address: usize, len: usize) -> Result<()> {
        let Stream { gpu, handle } = self;
        // SAFETY: as promised.
        let zero = || unsafe { call!(gpu.api, cuMemsetD8Async(address as u64, 0, len, handle)) };
        if len == 0 { Ok(()) } else { gpu.within(zero) }
    }

    /// Holds later work back until the event's latest record is complete.
    pub fn wait(self, event: &Event) -> Result<()> {
        // SAFETY: the event is borrowed.
        unsafe { self.wait_raw(event.handle) }
    }

    /// # Safety
    /// `event` is one.
    pub unsafe fn wait_raw(self, event: Handle) -> Result<()> {
        // SAFETY: as promised.
        self.gpu.within(|| unsafe { call!(self.gpu.api, cuStreamWaitEvent(self.handle, event, 0)) })
    }

    /// Holds later work back until all that `other` has now is done, by way of `event`.
    pub fn follow(self, other: Stream, event: &Event) -> Result<()> {
        if self.handle == other.handle {
            return Ok(());
        }
        event.record(other).and_then(|()| self.wait(event))
    }

    /// Waits for its work.
    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the stream lives.
        self.gpu.within(|| unsafe { call!(self.gpu.api, cuStreamSynchronize(self.handle)) })
    }
}

/// A stream that waits for no other by itself.
pub struct OwnStream(Stream);

impl OwnStream {
    /// The kernels of an urgent one overtake those of others.
    pub fn new(gpu: &'static Gpu, is_urgent: bool) -> Result<OwnStream> {
        let (mut least, mut most, flags) = (0, 0, driver::CU_STREAM_NON_BLOCKING);
        // SAFETY: the pointers are to local variables.
        let handle = gpu.within(|| unsafe {
            call!(gpu.api, cuCtxGetStreamPriorityRange(&mut least, &mut most))?;
            get!(gpu.api, cuStreamCreateWithPriority(flags, if is_urgent { most } else { least }))
        })?;
        Ok(OwnStream(Stream { gpu, handle }))
    }

    /// It must not be used once this is dropped.
    pub fn get(&self) -> Stream {
        self.0
    }
}

impl Drop for OwnStream {
    fn drop(&mut self) {
        let Stream { gpu, handle } = self.0;
        // SAFETY: the stream is this value's. Its queued work still runs.
        let _ = gpu.within(|| unsafe { call!(gpu.api, cuStreamDestroy_v2(handle)) });
    }
}

/// A point in a stream. Until it is first recorded, it counts as complete.
pub struct Event {
    gpu: &'static Gpu,
    handle: Handle,
}

/// What another process needs to wait for an [`Event`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct EventTicket([u8; 64]);

impl Event {
    /// For this process.
    pub fn new(gpu: &'static Gpu) -> Result<Event> {
        Event::with_flags(gpu, driver::CU_EVENT_DISABLE_TIMING)
    }

    /// For other processes too. It must outlive what they open.
    pub fn shared(gpu: &'static Gpu) -> Result<(Event, EventTicket)> {
        let flags = driver::CU_EVENT_DISABLE_TIMING | driver::CU_EVENT_INTERPROCESS;
        let (event, mut ticket) = (Event::with_flags(gpu, flags)?, EventTicket::zeroed());
        // SAFETY: the event was made for this.
        gpu.within(|| unsafe { call!(gpu.api, cuIpcGetEventHandle(&mut ticket, event.handle)) })?;
        Ok((event, ticket))
    }

    /// Another process's.
    pub fn open(gpu: &'static Gpu, ticket: EventTicket) -> Result<Event> {
        // SAFETY: the driver checks the ticket.
        let handle = gpu.within(|| unsafe { get!(gpu.api, cuIpcOpenEventHandle(ticket)) })?;
        Ok(Event { gpu, handle })
    }

    fn with_flags(gpu: &'static Gpu, flags: u32) -> Result<Event> {
        // SAFETY: the pointer is to a local variable.
        Ok(Event { gpu, handle: gpu.within(|| unsafe { get!(gpu.api, cuEventCreate(flags)) })? })
    }

    /// What CUDA calls it.
    pub fn handle(&self) -> Handle {
        self.handle
    }

    /// Moves it to the present end of `stream`.
    pub fn record(&self, stream: Stream) -> Result<()> {
        // SAFETY: both live.
        self.gpu
            .within(|| unsafe { call!(self.gpu.api, cuEventRecord(self.handle, stream.handle)) })
    }

    /// Whether its stream has got there.
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event lives.
        self.gpu.within(|| match unsafe { (self.gpu.api.cuEventQuery)(self.handle) } {
            driver::CUDA_ERROR_NOT_READY => Ok(false),
            code => self.gpu.api.check("cuEventQuery", code).map(|()| true),
        })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is this value's. Queued waits for it still work.
        let _ = self.gpu.within(|| unsafe { call!(self.gpu.api, cuEventDestroy_v2(self.handle)) });
    }
}
