//! NCCL: a group of sends and receives for each round, in a stream. A start queues them all.
//!
//! Messages have no tags, so all ranks must queue their exchanges in the same order. The hosts
//! check that.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gridloom_cuda::Memory;
use gridloom_cuda::nccl::{Comm, Id, Message, Registration};

use super::MethodInfo;
use crate::backend::cuda::CudaBackend;
use crate::backend::{Backend, StreamRole};
use crate::exchange::context::Context;
use crate::exchange::decline::decline_unless;
use crate::exchange::lease::Lease;
use crate::exchange::messages::Messages;
use crate::exchange::space::Space;
use crate::exchange::state::{ExchangeState, Flow};
use crate::exchange::transport::{CallerArrays, Transport};
use crate::{Communicator, Error, Result, Schedule};

pub(super) const INFO: MethodInfo = MethodInfo {
    schedules: &[Schedule::Plain, Schedule::Pipelined],
    space: Some(Space::Device),
    ..MethodInfo::new(bind)
};

fn bind(context: &Context, state: &ExchangeState) -> Result<Box<dyn Transport>> {
    let (comm, cuda) =
        (context.comm, &CudaBackend::of(context.backend).expect("the method needs CUDA"));
    decline_unless!(comm.ranks_in_process() == 1, "method nccl needs ranks that are processes");
    let nccl = comm.attachment(|| start(comm, cuda)).map_err(Error::declined)?;
    let is_elsewhere = comm.largest(usize::from(!std::ptr::eq(nccl.gpu, cuda.gpu)))? > 0;
    decline_unless!(!is_elsewhere, "method nccl serves this communicator on another GPU already");
    let room = comm.agree(Memory::new(cuda.gpu, 2 * comm.size()).map_err(Into::into))?;
    connect(&nccl, cuda, state, &room).map_err(|error| comm.poison(error))?;
    let turns = comm.attachment(|| Ok(Turns::default()))?;
    Ok(Box::new(Nccl { nccl, turns, turn: 0, cuda: cuda.clone(), queued: 0 }))
}

/// Makes NCCL's communicator for the ranks of `comm`. Collective.
fn start(comm: &Communicator, cuda: &CudaBackend) -> Result<Comm> {
    let explain = |cause: gridloom_cuda::Error| {
        let cause = Error::from(cause);
        cause.kind().error(format!("method nccl cannot start: {cause}"))
    };
    let id = comm.agree(Id::new(cuda.gpu, comm.rank() == 0).map_err(explain))?;
    let id = bytemuck::pod_read_unaligned(&comm.broadcast_bytes(0, bytemuck::bytes_of(&id))?);
    comm.agree(Comm::new(cuda.gpu, id, comm.rank(), comm.size()).map_err(explain))
}

/// Trades one byte with each peer, since NCCL's first message to a peer waits for that peer's host,
/// which a start must not do. `room` has two bytes for each rank.
fn connect(nccl: &Comm, cuda: &CudaBackend, state: &ExchangeState, room: &Memory) -> Result<()> {
    let messages = [Flow::Incoming, Flow::Outgoing].into_iter().flat_map(|flow| {
        let (is_send, start) = (flow == Flow::Outgoing, room.address() + flow as usize);
        let byte = move |peer| Message { is_send, peer, address: start + 2 * peer, len: 1 };
        state.messages(flow).peers().map(byte)
    });
    let stream = cuda.stream(StreamRole::Sending);
    // SAFETY: each message has a byte of `room` to itself, and the stream is waited for below.
    unsafe { nccl.group(stream, messages) }?;
    Ok(stream.synchronize()?)
}

/// The number of exchanges that have been begun on a communicator's NCCL.
#[derive(Default)]
struct Turns(AtomicU64);

struct Nccl {
    nccl: Arc<Comm>,
    turns: Arc<Turns>,
    /// The number of exchanges that were begun on this NCCL communicator before the present run.
    turn: u64,
    cuda: Arc<CudaBackend>,
    /// The number of rounds queued in this run.
    queued: usize,
}

/// The pieces of one round, as NCCL's messages.
fn of_round(messages: &Messages, round: usize, is_send: bool) -> impl Iterator<Item = Message> {
    messages.progress.iter().filter_map(move |progress| {
        let piece = progress.pieces.start + progress.piece_of_round(round)?;
        let (address, len) = (messages.places[piece].address(), messages.lengths[piece]);
        Some(Message { is_send, peer: progress.peer, address, len })
    })
}

impl Transport for Nccl {
    fn open(&mut self, _: &mut ExchangeState, lease: &Lease, _: CallerArrays) -> Result<()> {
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

    unsafe fn advance(&mut self, state: &mut ExchangeState) -> Result<bool> {
        let ExchangeState { sends, receives, offered, .. } = state;
        for round in std::mem::replace(&mut self.queued, *offered)..*offered {
            let messages = of_round(receives, round, false).chain(of_round(sends, round, true));
            // SAFETY: the caller keeps the places valid. The sending stream follows the packing, and
            // the unpacking stream follows it in turn.
            unsafe { self.nccl.group(self.cuda.stream(StreamRole::Sending), messages) }?;
            self.cuda.follow(StreamRole::Unpacking, StreamRole::Sending)?;
        }
        // Whatever uses the pieces next is queued behind them, so they count as done.
        for progress in sends.progress.iter_mut().chain(&mut receives.progress) {
            progress.done = progress.pieces_within(*offered);
        }
        Ok(true)
    }
}
