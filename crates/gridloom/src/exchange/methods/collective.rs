//! What the collective methods share: an all-to-all for each round, or several where the message
//! cap cuts its pieces into parts.

use crate::comm::{AllToAll, Blocks, Strided, Style};
use crate::exchange::context::Context;
use crate::exchange::decline::decline_unless;
use crate::exchange::lease::Lease;
use crate::exchange::messages::BufferKind;
use crate::exchange::state::{ExchangeState, Flow};
use crate::exchange::transport::{CallerArrays, Transport};
use crate::memory::CACHE_LINE;
use crate::{Error, Result, Schedule};

/// The pairwise schedule works too, but is not worth timing.
pub(super) const SCHEDULES: &[Schedule] = &[Schedule::Plain, Schedule::Fused, Schedule::Pipelined];
/// The most collectives of one exchange that are under way at once.
const CALLS_IN_FLIGHT: usize = 4;

/// Cuts pieces into parts that respect the message cap, and describes them to MPI. A piece is given
/// as the index of its message, and its index within that message.
pub(super) trait Cutter: Send + Sync + 'static {
    /// The number of parts of a piece.
    fn parts(&self, state: &ExchangeState, flow: Flow, piece: (usize, usize)) -> usize;

    /// One part of a piece. Its offset counts from the piece's place, or from the caller's array.
    fn part(
        &self,
        state: &ExchangeState,
        flow: Flow,
        piece: (usize, usize),
        part: usize,
    ) -> Strided;
}

pub(super) struct Collective<C> {
    cutter: C,
    /// Calls take these in turn. The list is empty on a rank that trades with no other.
    calls: Vec<Box<dyn AllToAll>>,
    /// The number of calls for each round, which is the same on all ranks.
    parts: usize,
    /// The number of calls started in this run.
    started: usize,
    /// The number of calls completed in this run.
    completed: usize,
    /// What the next call sends and receives, indexed by [`Flow`].
    blocks: [Blocks; 2],
    /// This rank, and the block that it sends to and receives from itself, if the collective
    /// insists on moving that.
    own: Option<(usize, [Strided; 2])>,
}

impl<C: Cutter> Collective<C> {
    /// `group` lists the ranks that chains of peers join to this one. Collective.
    pub fn bind(
        context: &Context,
        state: &ExchangeState,
        style: Style,
        group: &[usize],
        cutter: C,
        own: Option<[Strided; 2]>,
    ) -> Result<Box<dyn Transport>> {
        let comm = context.comm;
        let parts = comm.largest(most_parts(&cutter, state))?;
        let peers = Flow::BOTH.map(|flow| state.messages(flow).peers().collect::<Vec<_>>());
        let blocks = Flow::BOTH.map(|flow| Blocks {
            base: 0,
            copies: vec![0; state.sends.fields],
            by_peer: Vec::with_capacity(peers[flow as usize].len() + 1),
        });
        let count = CALLS_IN_FLIGHT.min(state.rounds * parts);
        // MPI may have no context left for the group's communicator, which other methods do without.
        let calls = comm.all_to_all(style, group, peers, (count, state.sends.fields));
        let mut calls = calls.map_err(Error::declined)?;
        if group.len() == 1 && !matches!(style, Style::NeighbourUnits(_)) {
            calls.clear();
        }
        let own = own.map(|blocks| (comm.rank(), blocks));
        Ok(Box::new(Collective { cutter, calls, parts, started: 0, completed: 0, blocks, own }))
    }

    /// Sets `self.blocks` for one call.
    fn describe(&mut self, state: &ExchangeState, round: usize, part: usize) {
        for (flow, blocks) in Flow::BOTH.into_iter().zip(&mut self.blocks) {
            let messages = state.messages(flow);
            blocks.by_peer.clear();
            blocks.by_peer.extend(self.own.map(|(rank, own)| (rank, own[flow as usize])));
            for (message, progress) in messages.remote().enumerate() {
                let has_part =
                    |&index: &usize| part < self.cutter.parts(state, flow, (message, index));
                if let Some(index) = progress.piece_of_round(round).filter(has_part) {
                    let mut block = self.cutter.part(state, flow, (message, index), part);
                    if progress.buffer != BufferKind::Array {
                        block.offset += messages.places[progress.pieces.start + index]
                            .start()
                            .expose_provenance();
                    }
                    blocks.by_peer.push((progress.peer, block));
                }
            }
        }
    }
}

/// The most parts of any piece that this rank sends to another.
pub(super) fn most_parts(cutter: &impl Cutter, state: &ExchangeState) -> usize {
    let remote = state.sends.remote().enumerate();
    let pieces = remote.flat_map(|(message, s)| (0..s.pieces.len()).map(move |i| (message, i)));
    pieces.map(|piece| cutter.parts(state, Flow::Outgoing, piece)).fold(1, usize::max)
}

impl<C: Cutter> Transport for Collective<C> {
    fn open(&mut self, state: &mut ExchangeState, _: &Lease, arrays: CallerArrays) -> Result<()> {
        (self.started, self.completed) = (0, 0);
        for ((flow, blocks), fields) in Flow::BOTH.into_iter().zip(&mut self.blocks).zip(arrays) {
            // In the caller's arrays a block repeats for each field, at that field's distance.
            blocks.copies.clear();
            if state
                .messages(flow)
                .progress
                .iter()
                .any(|progress| progress.buffer == BufferKind::Array)
            {
                let addresses = fields.iter().map(|field| field.start().expose_provenance());
                blocks.base = fields[0].start().addr();
                blocks.copies.extend(addresses.map(|at| at.wrapping_sub(blocks.base) as isize));
            } else {
                blocks.copies.push(0);
            }
        }
        Ok(())
    }

    unsafe fn advance(&mut self, state: &mut ExchangeState) -> Result<bool> {
        let slots = self.calls.len();
        if slots == 0 {
            return Ok(true);
        }
        loop {
            let (round, part) = (self.started / self.parts, self.started % self.parts);
            let mut receives = state.receives.progress.iter();
            let can_start = round < state.offered
                && self.started < self.completed + slots
                && receives.all(|progress| progress.pieces_within(round + 1) <= progress.room());
            if can_start {
                self.describe(state, round, part);
                // SAFETY: the round is offered and its receives have room, so nobody else uses the
                // blocks until they are done. The slot's last call has completed.
                unsafe { self.calls[self.started % slots].start(&self.blocks) }?;
                self.started += 1;
            } else if self.completed < self.started && self.calls[self.completed % slots].test()? {
                self.completed += 1;
            } else {
                break;
            }
        }
        let rounds = self.completed / self.parts;
        for progress in state.sends.remote_mut() {
            progress.set_sent(progress.pieces_within(rounds));
        }
        for progress in state.receives.remote_mut() {
            progress.done = progress.pieces_within(rounds);
        }
        Ok(rounds == state.rounds)
    }

    fn moves_own_block(&self) -> bool {
        self.own.is_some()
    }
}

/// Cuts packed pieces into contiguous runs of at most this many bytes.
struct Runs(usize);

impl Cutter for Runs {
    fn parts(&self, state: &ExchangeState, flow: Flow, (message, index): (usize, usize)) -> usize {
        let messages = state.messages(flow);
        messages.lengths[messages.progress[message].pieces.start + index].div_ceil(self.0)
    }

    fn part(
        &self,
        state: &ExchangeState,
        flow: Flow,
        (message, index): (usize, usize),
        part: usize,
    ) -> Strided {
        let messages = state.messages(flow);
        let len = messages.lengths[messages.progress[message].pieces.start + index];
        Strided::contiguous(part * self.0, self.0.min(len - part * self.0))
    }
}

/// Binds a collective over packed pieces. Counting in cache lines lets MPI's 32-bit displacements
/// reach 128 GiB.
pub(super) fn bind_packed(
    context: &Context,
    state: &ExchangeState,
    style: fn(usize) -> Style,
) -> Result<Box<dyn Transport>> {
    let (comm, cap) = (context.comm, context.settings.max_message_bytes);
    let unit = 1 << cap.min(CACHE_LINE).ilog2();
    let staged = Flow::BOTH.map(|flow| state.messages(flow).bytes(BufferKind::Workspace));
    let (bytes, reach) = (comm.largest(staged[0].max(staged[1]))?, i32::MAX as usize * unit);
    let method = state.mode.method;
    decline_unless!(
        bytes <= reach,
        "method {method} reaches {reach} bytes of staging, not {bytes}"
    );
    let group = comm.group(&state.peers())?;
    Collective::bind(context, state, style(unit), &group, Runs(cap / unit * unit), None)
}
