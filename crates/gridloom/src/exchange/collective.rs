//! What the collective methods share: an all-to-all for each round, or several where the message
//! cap cuts its pieces into parts.

use super::state::{BufferKind, ExchangeState, Messages};
use super::{Arrays, Context, Lease, Transport};
use crate::comm::{AllToAll, Blocks, Strided, Style};
use crate::error::require;
use crate::memory::CACHE_LINE;
use crate::{Result, Schedule};

/// A pairwise collective is only for those who ask.
pub(super) const SCHEDULES: &[Schedule] = &[Schedule::Plain, Schedule::Fused, Schedule::Pipelined];
const CALLS_IN_FLIGHT: usize = 4;

/// How a method sees the pieces as blocks. `way` is 0 for sends and 1 for receives.
pub(super) trait Cutter: Send + Sync + 'static {
    /// Into how many parts the cap cuts a piece, which is given by its message and index there.
    fn parts(&self, manifest: &ExchangeState, way: usize, piece: (usize, usize)) -> usize;

    /// One of those parts, counted from the start of the piece's place or of the array.
    fn part(
        &self,
        manifest: &ExchangeState,
        way: usize,
        piece: (usize, usize),
        part: usize,
    ) -> Strided;
}

pub(super) struct Collective<C> {
    cutter: C,
    /// None for a rank that trades with no other.
    calls: Vec<Box<dyn AllToAll>>,
    /// The calls for each round; the same on all ranks.
    parts: usize,
    started: usize,
    completed: usize,
    blocks: [Blocks; 2],
    /// The blocks that a rank has for itself, if the collective insists on moving them.
    own: Option<(usize, [Strided; 2])>,
}

pub(super) fn traffic(manifest: &ExchangeState, way: usize) -> &Messages {
    [&manifest.sends, &manifest.receives][way]
}

impl<C: Cutter> Collective<C> {
    /// Collective. `group` is this rank's, from [`Communicator::group`](crate::Communicator).
    pub fn bind(
        context: &Context,
        manifest: &ExchangeState,
        (style, group): (Style, &[usize]),
        cutter: C,
        own: Option<[Strided; 2]>,
    ) -> Result<Box<dyn Transport>> {
        let comm = context.comm;
        let parts = comm.largest(most_parts(&cutter, manifest))?;
        let peers = [0, 1].map(|way| traffic(manifest, way).peers().collect::<Vec<_>>());
        let blocks = [0, 1].map(|way| Blocks {
            base: 0,
            copies: vec![0; manifest.sends.fields],
            by_peer: Vec::with_capacity(peers[way].len() + 1),
        });
        let count = CALLS_IN_FLIGHT.min(manifest.rounds * parts);
        let mut calls = comm.all_to_all(style, group, peers, (count, manifest.sends.fields))?;
        if group.len() == 1 && !matches!(style, Style::NeighbourUnits(_)) {
            calls.clear();
        }
        let own = own.map(|blocks| (comm.rank(), blocks));
        Ok(Box::new(Collective { cutter, calls, parts, started: 0, completed: 0, blocks, own }))
    }

    fn describe(&mut self, manifest: &ExchangeState, round: usize, part: usize) {
        for (way, blocks) in self.blocks.iter_mut().enumerate() {
            let traffic = traffic(manifest, way);
            blocks.by_peer.clear();
            blocks.by_peer.extend(self.own.map(|(rank, own)| (rank, own[way])));
            for (message, stream) in traffic.streams.iter().enumerate().filter(|(_, s)| !s.is_own) {
                let has_part =
                    |&index: &usize| part < self.cutter.parts(manifest, way, (message, index));
                if let Some(index) = stream.piece_of_round(round).filter(has_part) {
                    let mut block = self.cutter.part(manifest, way, (message, index), part);
                    if stream.home != BufferKind::Array {
                        block.offset +=
                            traffic.places[stream.pieces.start + index].start().expose_provenance();
                    }
                    blocks.by_peer.push((stream.peer, block));
                }
            }
        }
    }
}

/// The most parts of any piece that this rank sends to another.
pub(super) fn most_parts(cutter: &impl Cutter, manifest: &ExchangeState) -> usize {
    let streams = manifest.sends.streams.iter().enumerate().filter(|(_, s)| !s.is_own);
    let pieces = streams.flat_map(|(message, s)| (0..s.pieces.len()).map(move |i| (message, i)));
    pieces.map(|piece| cutter.parts(manifest, 0, piece)).fold(1, usize::max)
}

impl<C: Cutter> Transport for Collective<C> {
    fn open(&mut self, manifest: &mut ExchangeState, _: &Lease, arrays: Arrays) -> Result<()> {
        (self.started, self.completed) = (0, 0);
        for (way, (blocks, fields)) in self.blocks.iter_mut().zip(arrays).enumerate() {
            blocks.copies.clear();
            if traffic(manifest, way).streams.iter().any(|stream| stream.home == BufferKind::Array)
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

    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool> {
        let slots = self.calls.len();
        if slots == 0 {
            return Ok(true);
        }
        loop {
            let (round, part) = (self.started / self.parts, self.started % self.parts);
            let mut streams = manifest.receives.streams.iter();
            let can_start = round < manifest.offered
                && self.started < self.completed + slots
                && streams.all(|stream| stream.pieces_within(round + 1) <= stream.room());
            if can_start {
                self.describe(manifest, round, part);
                // SAFETY: as promised; the slot's last call has completed.
                unsafe { self.calls[self.started % slots].start(&self.blocks) }?;
                self.started += 1;
            } else if self.completed < self.started && self.calls[self.completed % slots].test()? {
                self.completed += 1;
            } else {
                break;
            }
        }
        let rounds = self.completed / self.parts;
        for stream in manifest.sends.streams.iter_mut().filter(|stream| !stream.is_own) {
            stream.set_left(stream.pieces_within(rounds));
        }
        for stream in manifest.receives.streams.iter_mut().filter(|stream| !stream.is_own) {
            stream.done = stream.pieces_within(rounds);
        }
        Ok(rounds == manifest.rounds)
    }

    fn moves_own_block(&self) -> bool {
        self.own.is_some()
    }
}

/// Packed pieces as runs of at most this many bytes.
struct Runs(usize);

impl Cutter for Runs {
    fn parts(
        &self,
        manifest: &ExchangeState,
        way: usize,
        (message, index): (usize, usize),
    ) -> usize {
        let traffic = traffic(manifest, way);
        traffic.lengths[traffic.streams[message].pieces.start + index].div_ceil(self.0)
    }

    fn part(
        &self,
        manifest: &ExchangeState,
        way: usize,
        (message, index): (usize, usize),
        part: usize,
    ) -> Strided {
        let traffic = traffic(manifest, way);
        let len = traffic.lengths[traffic.streams[message].pieces.start + index];
        Strided::contiguous(part * self.0, self.0.min(len - part * self.0))
    }
}

/// Binds a collective over packed pieces. Counting in cache lines lets MPI's 32-bit displacements
/// reach 128 GiB.
pub(super) fn bind_packed(
    context: &Context,
    manifest: &ExchangeState,
    style: fn(usize) -> Style,
) -> Result<Box<dyn Transport>> {
    let (comm, cap) = (context.comm, context.settings.max_message_bytes);
    let unit = 1 << cap.min(CACHE_LINE).ilog2();
    let staged = [0, 1].map(|way| traffic(manifest, way).bytes(BufferKind::Workspace));
    let (bytes, reach) = (comm.largest(staged[0].max(staged[1]))?, i32::MAX as usize * unit);
    let method = manifest.mode.method;
    require!(bytes <= reach, "method {method} reaches {reach} bytes of staging, not {bytes}");
    let group = comm.group(&manifest.peers())?;
    Collective::bind(context, manifest, (style(unit), &group), Runs(cap / unit * unit), None)
}
