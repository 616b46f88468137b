//! NVSHMEM: each message is one put with a signal, in a stream. A start queues them all.
//!
//! Signals count runs. A sender first waits until the receiver has released the run before.

use std::sync::{Arc, OnceLock};

use gridloom_cuda::nvshmem::{Id, World};

use super::state::{BufferKind, ExchangeState};
use super::{Arrays, Context, Lease, MethodInfo, Space, Transport};
use crate::backend::cuda::CudaBackend;
use crate::backend::{Backend, StreamRole};
use crate::comm::{Communicator, GpuResource};
use crate::error::require;
use crate::memory::{CACHE_LINE, Span};
use crate::{Error, Method, Result, Schedule};

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Nvshmem,
    schedules: &[Schedule::Plain],
    homes: |_| [BufferKind::Window; 2],
    space: Some(Space::Device),
    is_collective: false,
    has_own_memory: true,
    takes_short_pieces: false,
    can_be_persistent: false,
    bind,
};

fn decline(cause: gridloom_cuda::Error) -> Error {
    let cause = Error::from(cause);
    cause.kind().error(format!("method nvshmem cannot start: {cause}"))
}

/// Collective.
fn world(comm: &Communicator, cuda: &CudaBackend) -> Result<World> {
    static STARTED: OnceLock<(World, Communicator)> = OnceLock::new();
    require!(comm.ranks_in_process() == 1, "method nvshmem needs ranks that are processes");
    let is_foreign = |(world, first): &(World, Communicator)| {
        !first.is_same(comm) || !std::ptr::eq(world.gpu, cuda.gpu)
    };
    require!(
        comm.largest(usize::from(STARTED.get().is_some_and(is_foreign)))? == 0,
        "method nvshmem serves only the first communicator and GPU that a process uses it with"
    );
    if let Some(&(world, _)) = STARTED.get() {
        return Ok(world);
    }
    let id = comm.agree(Id::new(cuda.gpu, comm.rank() == 0).map_err(decline))?;
    let id = bytemuck::pod_read_unaligned(&comm.broadcast(0, bytemuck::bytes_of(&id))?);
    let world =
        comm.agree(World::start(cuda.gpu, id, comm.rank(), comm.size()).map_err(decline))?;
    Ok(STARTED.get_or_init(|| (world, comm.clone())).0)
}

struct Symmetric(World, usize);

impl GpuResource for Symmetric {
    fn free(&self) {
        // SAFETY: all ranks have dropped their plans.
        unsafe { self.0.free(self.1) }
    }
}

fn bind(context: &Context, manifest: &ExchangeState) -> Result<Box<dyn Transport>> {
    let (comm, cuda) =
        (context.comm, &CudaBackend::of(context.backend).expect("the method needs CUDA"));
    let (world, ExchangeState { sends, receives, .. }) = (world(comm, cuda)?, manifest);
    require!(
        comm.largest(usize::from(!world.can_wait()))? == 0,
        "method nvshmem needs a GPU for each rank, or MPS; use ipc"
    );
    let starts: Vec<_> = receives.streams.iter().map(|s| (s.peer, s.bytes.start)).collect();
    let starts = comm.tell(&starts, &sends.peers().collect::<Vec<_>>())?;
    let sizes = [
        (2 * comm.size() * size_of::<u64>()).next_multiple_of(CACHE_LINE),
        comm.largest(receives.bytes(BufferKind::Window))?,
        comm.largest(sends.bytes(BufferKind::Window))?,
    ];
    let address = comm.agree(world.allocate(sizes.iter().sum()).map_err(decline))?;
    let memory = Arc::new(Symmetric(world, address));
    comm.keep(memory.clone());
    let mut free = Span::on_device(address, sizes.iter().sum());
    let [signals, inbox, outbox] = sizes.map(|bytes| free.take(bytes));
    let stream = cuda.stream(StreamRole::Sending);
    // SAFETY: no rank signals before all have agreed below.
    let zeroed = unsafe { stream.zero(address, signals.len()) }.and_then(|()| stream.synchronize());
    comm.agree(zeroed.map_err(decline))?;
    Ok(Box::new(Nvshmem {
        memory,
        cuda: cuda.clone(),
        rank: comm.rank(),
        parts: [signals, inbox, outbox],
        starts,
        senders: receives.peers().collect(),
        run: 0,
        is_queued: false,
    }))
}

struct Nvshmem {
    memory: Arc<Symmetric>,
    cuda: Arc<CudaBackend>,
    rank: usize,
    /// The signals, the inbox and the outbox.
    parts: [Span; 3],
    /// Where each message begins in its receiver's inbox.
    starts: Vec<usize>,
    senders: Vec<usize>,
    run: u64,
    is_queued: bool,
}

impl Nvshmem {
    /// The last run whose data `rank` has written here, and the last that it has released there.
    fn signals(&self, rank: usize) -> [usize; 2] {
        [0, 1].map(|kind| self.parts[0].address() + (2 * rank + kind) * size_of::<u64>())
    }
}

impl Transport for Nvshmem {
    fn open(&mut self, manifest: &mut ExchangeState, _: &Lease, _: Arrays) -> Result<()> {
        manifest.receives.house(BufferKind::Window, self.parts[1]);
        manifest.sends.house(BufferKind::Window, self.parts[2]);
        (self.run, self.is_queued) = (self.run + 1, false);
        Ok(())
    }

    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool> {
        let ExchangeState { sends, receives, offered, rounds, .. } = manifest;
        if offered < rounds || std::mem::replace(&mut self.is_queued, true) {
            return Ok(true);
        }
        let (world, track) = (self.memory.0, self.cuda.stream(StreamRole::Sending));
        for (stream, start) in sends.streams.iter_mut().zip(&self.starts) {
            let (piece, to) = (stream.pieces.start, self.parts[1].address() + start);
            let data = [sends.places[piece].address(), to, sends.lengths[piece]];
            // SAFETY: all are symmetric. The track follows the packing and the receiver's release.
            unsafe {
                world.wait(track, self.signals(stream.peer)[1], self.run - 1)?;
                world.put(track, data, (stream.peer, self.signals(self.rank)[0], self.run))?;
            }
            stream.done = 1;
        }
        for stream in &mut receives.streams {
            // SAFETY: the signal is symmetric.
            unsafe { world.wait(track, self.signals(stream.peer)[0], self.run) }?;
            stream.done = 1;
        }
        self.cuda.follow(StreamRole::Unpacking, StreamRole::Sending).map(|()| true)
    }

    fn release(&mut self) -> Result<()> {
        let (track, signal) = (self.cuda.stream(StreamRole::Caller), self.signals(self.rank)[1]);
        // SAFETY: the signal is symmetric.
        let tell = |&peer: &usize| unsafe { self.memory.0.signal(track, (peer, signal, self.run)) };
        Ok(self.senders.iter().try_for_each(tell)?)
    }
}
