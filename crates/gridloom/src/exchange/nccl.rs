//! NCCL: a group of sends and receives for each round, in a stream. A start queues them all.
//!
//! Messages have no tags, so all ranks must queue their exchanges in the same order. The hosts check that.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gridloom_cuda::Memory;
use gridloom_cuda::nccl::{Comm, Id, Message, Registration};

use super::state::{BufferKind, ExchangeState, Messages};
use super::{Arrays, Context, Lease, MethodInfo, Space, Transport};
use crate::backend::cuda::CudaBackend;
use crate::backend::{Backend, StreamRole};
use crate::error::require;
use crate::{Error, Method, Result, Schedule};

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Nccl,
    schedules: &[Schedule::Plain, Schedule::Pipelined],
    homes: |_| [BufferKind::Workspace; 2],
    space: Some(Space::Device),
    is_collective: false,
    has_own_memory: false,
    takes_short_pieces: false,
    can_be_persistent: false,
    bind,
};

fn bind(context: &Context, manifest: &ExchangeState) -> Result<Box<dyn Transport>> {
    let (comm, cuda) =
        (context.comm, &CudaBackend::of(context.backend).expect("the method needs CUDA"));
    require!(comm.ranks_in_process() == 1, "method nccl needs ranks that are processes");
    let decline = |cause: Error| cause.kind().error(format!("method nccl cannot start: {cause}"));
    let agree = |result: gridloom_cuda::Result<_>| result.map_err(|error| decline(error.into()));
    let nccl = comm.attachment(|| {
        let id = comm.agree(Id::new(cuda.gpu, comm.rank() == 0).map_err(|e| decline(e.into())))?;
        let id = bytemuck::pod_read_unaligned(&comm.broadcast(0, bytemuck::bytes_of(&id))?);
        comm.agree(agree(Comm::new(cuda.gpu, id, comm.rank(), comm.size())))
    })?;
    let is_elsewhere = comm.largest(usize::from(!std::ptr::eq(nccl.gpu, cuda.gpu)))? > 0;
    require!(!is_elsewhere, "method nccl serves this communicator on another GPU already");
    let room = comm.agree(Memory::new(cuda.gpu, 2 * comm.size()).map_err(Into::into))?;
    connect(&nccl, cuda, manifest, &room).map_err(|error| comm.poison(error))?;
    let turns = comm.attachment(|| Ok(Turns::default()))?;
    Ok(Box::new(Nccl { nccl, turns, turn: 0, cuda: cuda.clone(), queued: 0 }))
}

/// NCCL's first message to a peer waits for that peer's host, which a start must not.
fn connect(nccl: &Comm, cuda: &CudaBackend, manifest: &ExchangeState, room: &Memory) -> Result<()> {
    let messages = [&manifest.receives, &manifest.sends].into_iter().enumerate();
    let messages = messages.flat_map(|(way, traffic)| {
        let address = move |peer| room.address() + 2 * peer + way;
        let byte = move |peer| Message { is_send: way == 1, peer, address: address(peer), len: 1 };
        traffic.peers().map(byte)
    });
    let stream = cuda.stream(StreamRole::Sending);
    // SAFETY: each has a byte of its own, and this waits for them.
    unsafe { nccl.group(stream, messages) }?;
    Ok(stream.synchronize()?)
}

/// The number of exchanges that have been begun on a communicator's NCCL.
#[derive(Default)]
struct Turns(AtomicU64);

struct Nccl {
    nccl: Arc<Comm>,
    turns: Arc<Turns>,
    /// The present run's place among those exchanges.
    turn: u64,
    cuda: Arc<CudaBackend>,
    /// In rounds.
    queued: usize,
}

fn of_round(traffic: &Messages, round: usize, is_send: bool) -> impl Iterator<Item = Message> {
    traffic.streams.iter().filter_map(move |stream| {
        let piece = stream.pieces.start + stream.piece_of_round(round)?;
        let (address, len) = (traffic.places[piece].address(), traffic.lengths[piece]);
        Some(Message { is_send, peer: stream.peer, address, len })
    })
}

impl Transport for Nccl {
    fn open(&mut self, _: &mut ExchangeState, lease: &Lease, _: Arrays) -> Result<()> {
        (self.queued, self.turn) = (0, self.turns.0.fetch_add(1, Relaxed));
        lease.register(
            |known: &Registration| known.is_with(&self.nccl),
            // SAFETY: the workspace drops its registrations before it frees its memory.
            |memory| Ok(unsafe { self.nccl.register(memory.address(), memory.len()) }?),
        )
    }

    fn turn(&self) -> u64 {
        self.turn
    }

    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool> {
        let ExchangeState { sends, receives, offered, .. } = manifest;
        for round in std::mem::replace(&mut self.queued, *offered)..*offered {
            let messages = of_round(receives, round, false).chain(of_round(sends, round, true));
            // SAFETY: as promised. The track follows the packing, and the unpacking follows it.
            unsafe { self.nccl.group(self.cuda.stream(StreamRole::Sending), messages) }?;
            self.cuda.follow(StreamRole::Unpacking, StreamRole::Sending)?;
        }
        for stream in sends.streams.iter_mut().chain(&mut receives.streams) {
            stream.done = stream.pieces_within(*offered);
        }
        Ok(true)
    }
}
