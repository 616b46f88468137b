//! The one exchange driver. A producer fills pieces, a transport moves them and a consumer empties
//! them; a schedule says how far each may run ahead of the others.

use std::sync::Arc;
use std::time::Duration;

use super::manifest::{Home, Manifest, Stream, Traffic};
use super::meter::Meter;
use super::{Arrays, Cargo, Lease, Mode, Peer, Transport, Workspace, carrier, is_near, p2p};
use crate::comm::Communicator;
use crate::device::{Codec, Storage};
use crate::error::require;
use crate::options::Settings;
use crate::{ExchangeReport, Result, Schedule};

/// What all the exchanges of a plan are bound with.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub comm: &'a Communicator,
    pub settings: &'a Settings,
    pub workspace: &'a Workspace,
}

/// The producer and the consumer. Pieces are given by their message and their index there.
pub(crate) trait Ends {
    /// Fills the pieces of a chunk.
    fn produce(&mut self, chunk: usize, sends: &Traffic, pieces: &[(usize, usize)]);

    /// Empties pieces that have arrived.
    fn consume(&mut self, _receives: &Traffic, _pieces: &[(usize, usize)]) {}

    /// Whether work is left that needs no other rank.
    fn has_work_alone(&self) -> bool {
        false
    }

    /// Does a little of it.
    fn work_alone(&mut self) {}
}

pub(crate) struct Exchange {
    pub(super) manifest: Manifest,
    /// Taken only to be leaked.
    transport: Option<Box<dyn Transport>>,
    codec: Option<Codec>,
    /// The chunks of this rank, and how many of them it has produced.
    chunks: usize,
    produced: usize,
    is_under_way: bool,
    /// Whether any rank sends to another.
    crosses_ranks: bool,
    batch: Vec<(usize, usize)>,
    meter: Arc<Meter>,
}

impl Exchange {
    /// Collective. An error, the same on all ranks, says why the method declines.
    pub fn bind(context: &Context, cargo: Cargo, mode: Mode) -> Result<Exchange> {
        let Context { comm, settings, workspace } = *context;
        let messages = cargo.pattern.sends.iter().chain(&cargo.pattern.receives);
        let peers: Vec<_> = messages.map(|m| m.peer).filter(|&peer| peer != comm.rank()).collect();
        let crosses_ranks = comm.largest(peers.len())? > 0;
        let (method, fields) = (mode.method, cargo.fields);
        // With nothing to carry, every method is the same local copy.
        let carrier = if crosses_ranks { carrier(method) } else { &p2p::CARRIER };
        require!(
            !(carrier.has_own_memory && workspace.is_borrowing()),
            "method {method} needs memory of its own, so it cannot borrow the caller's workspace"
        );
        require!(
            carrier.takes_short_pieces || cargo.compression.is_none(),
            "method {method} cannot carry compressed data, whose length varies; use p2p or rma"
        );

        let is_pairwise = mode.pace() == Schedule::Pairwise;
        let group = if is_pairwise { comm.group(&peers)? } else { Vec::new() };
        let (joins_arrays, compression) = (cargo.arrays.is_some(), cargo.compression);
        let homes = |peer| {
            (carrier.homes)(Peer { is_neighbour: is_near(comm, settings, peer), joins_arrays })
        };
        let mut manifest = cargo.manifest(comm.rank(), mode, &group, homes);
        let (sends, receives) = (&manifest.sends, &manifest.receives);
        let rounds = sends.streams.iter().map(|stream| stream.first_round + stream.pieces.len());
        let rounds = comm.largest(rounds.max().unwrap_or(0))?;
        let largest_piece = sends.largest_piece().max(receives.largest_piece());
        let codec = compression.filter(|_| crosses_ranks).map(|(compression, dtype)| {
            comm.agree(Codec::new(compression, dtype, fields, largest_piece))
        });
        let chunks = sends.messages.iter().map(|message| message.chunks().end).max().unwrap_or(0);
        let batch = Vec::with_capacity(sends.messages.len().max(receives.places.len()));
        manifest.rounds = rounds;
        Ok(Exchange {
            codec: codec.transpose()?,
            transport: Some((carrier.bind)(context, &manifest)?),
            manifest,
            chunks,
            produced: 0,
            is_under_way: false,
            crosses_ranks,
            batch,
            meter: Arc::new(Meter::new(settings.time_stages)),
        })
    }

    fn transport(&mut self) -> (&mut dyn Transport, &mut Manifest) {
        (self.transport.as_deref_mut().expect("it is only taken on drop"), &mut self.manifest)
    }

    /// Lets the next runs carry elements of this size, which is at most the cargo's.
    pub fn narrow(&mut self, element_bytes: usize) {
        let manifest = &mut self.manifest;
        if std::mem::replace(&mut manifest.element_bytes, element_bytes) != element_bytes {
            manifest.sends.narrow(element_bytes);
            manifest.receives.narrow(element_bytes);
        }
    }

    /// Begins a run. `arrays` are those that the cargo described, if it did.
    pub fn open(&mut self, lease: &mut Lease, arrays: Arrays) -> Result<()> {
        let Manifest { sends, receives, offered, lane, .. } = &mut self.manifest;
        (*offered, self.produced, self.is_under_way) = (0, 0, true);
        let inbox = lease.inbox(*lane);
        for (traffic, memory) in [(&mut *sends, lease.outbox()), (&mut *receives, inbox)] {
            traffic.restart();
            traffic.house(Home::Workspace, memory);
        }
        if let Some(own) = receives.streams.last().filter(|stream| stream.is_own) {
            sends.place(sends.streams.len() - 1, inbox, own.bytes.start);
        }
        let reaches_arrays =
            sends.streams.iter().chain(&receives.streams).any(|s| s.home == Home::Array);
        lease.expose(reaches_arrays);
        let (transport, manifest) = self.transport();
        transport.open(manifest, lease, arrays)
    }

    /// Does all that can be done without waiting. Returns whether the exchange is complete.
    ///
    /// # Safety
    /// The lease and the arrays that `open` was given last until this returns true, or else the
    /// lease is dropped before the arrays are.
    pub unsafe fn advance(&mut self, ends: &mut impl Ends) -> Result<bool> {
        loop {
            let (transport, manifest) = self.transport();
            // SAFETY: as promised, and `drop` leaks the transport of an unfinished run.
            let is_quiet = unsafe { transport.advance(manifest) }?;
            let worked = self.consume(ends) | self.produce(ends) | self.offer();
            if worked || self.work_alone(ends) {
                continue;
            }
            let Manifest { sends, receives, offered, rounds, .. } = &self.manifest;
            let is_through = |s: &Stream| s.is_own || s.done == s.pieces.len();
            let all_through = sends.streams.iter().chain(&receives.streams).all(is_through);
            self.is_under_way = !(is_quiet && offered == rounds && all_through);
            return Ok(!self.is_under_way);
        }
    }

    /// Runs `work`, which advances this exchange, and counts its time as the exchange's.
    pub fn timed<R>(&mut self, work: impl FnOnce(&mut Exchange) -> R) -> R {
        self.meter.clone().whole.time(|| work(self))
    }

    fn produce(&mut self, ends: &mut impl Ends) -> bool {
        let (sends, chunk) = (&mut self.manifest.sends, self.produced);
        let pieces = sends.messages.iter().map(|message| message.piece_of_chunk(chunk));
        let pieces = pieces.enumerate().filter_map(|(message, index)| Some((message, index?)));
        let has_room = |(message, index): (usize, usize)| index < sends.streams[message].room();
        if chunk == self.chunks || !pieces.clone().all(has_room) {
            return false;
        }
        self.produced += 1;
        self.batch.clear();
        self.batch
            .extend(pieces.filter(|&(message, _)| sends.streams[message].home != Home::Array));
        if !self.batch.is_empty() {
            self.meter.pack.time(|| ends.produce(chunk, sends, &self.batch));
        }
        let Some(codec) = &mut self.codec else {
            return true;
        };
        for &(message, index) in self.batch.iter().filter(|(m, _)| !sends.streams[*m].is_own) {
            let message = &sends.messages[message];
            let (piece, at) = (&message.pieces[index], message.first_piece + index);
            // SAFETY: the place is this rank's until its round is offered.
            let place = unsafe { sends.places[at].as_mut_slice() };
            sends.lengths[at] = self.meter.compress.time(|| codec.encode(piece, place));
            let raw = piece.region.volume() * sends.fields * self.manifest.element_bytes;
            self.meter.count_compressed(raw, sends.lengths[at]);
        }
        true
    }

    /// Lets the transport send the rounds that the schedule allows.
    fn offer(&mut self) -> bool {
        let Manifest { sends, receives, pace, rounds, offered, .. } = &mut self.manifest;
        let streams = || sends.streams.iter().chain(&receives.streams).filter(|s| !s.is_own);
        let allowed = match *pace {
            Schedule::Fused if self.produced < self.chunks => self.produced,
            _ if self.produced < self.chunks => 0,
            Schedule::Pairwise => {
                let unfinished = streams().filter(|stream| stream.done < stream.pieces.len());
                unfinished.map(|stream| stream.first_round + 1).min().unwrap_or(*rounds)
            }
            _ => *rounds,
        };
        std::mem::replace(offered, allowed) < allowed
    }

    fn consume(&mut self, ends: &mut impl Ends) -> bool {
        let Manifest { receives, pace, arrays, .. } = &mut self.manifest;
        let mut others = receives.streams.iter().filter(|stream| !stream.is_own);
        if *pace == Schedule::Plain && others.any(|s| s.done < s.pieces.len()) {
            return false;
        }
        self.batch.clear();
        let mut any = false;
        for (message, stream) in receives.streams.iter_mut().enumerate() {
            let arrived = std::mem::replace(&mut stream.freed, stream.done)..stream.done;
            any |= !arrived.is_empty();
            if stream.home != Home::Array {
                self.batch.extend(arrived.map(|index| (message, index)));
            }
        }
        if let Some(codec) = &mut self.codec {
            for &(message, index) in &self.batch {
                let message = &receives.messages[message];
                // SAFETY: the piece has arrived, and the transport has yet to hear that it is free.
                let place = unsafe { receives.places[message.first_piece + index].as_mut_slice() };
                self.meter.decompress.time(|| codec.decode(&message.pieces[index], place));
            }
        }
        if !self.batch.is_empty() && arrays.is_some() {
            self.meter.unpack.time(|| ends.consume(receives, &self.batch));
        }
        any
    }

    fn work_alone(&mut self, ends: &mut impl Ends) -> bool {
        ends.has_work_alone() && !self.transport().0.moves_own_block() && {
            self.meter.alone.time(|| ends.work_alone());
            true
        }
    }

    /// What the last run delivered. The consumer may read and change it until `release`.
    pub fn inbox(&self) -> Storage<'_> {
        let Traffic { messages, places, .. } = &self.manifest.receives;
        Storage::Messages { messages, places }
    }

    /// Lets `consumer` read the same, message by message.
    pub fn empty<R>(&self, consumer: impl FnOnce(&Traffic) -> R) -> R {
        self.meter.unpack.time(|| consumer(&self.manifest.receives))
    }

    /// Ends the consumer's turn.
    pub fn release(&mut self) {
        self.transport().0.release();
    }

    pub fn mode(&self) -> Mode {
        self.manifest.mode
    }

    /// The same on all ranks.
    pub fn crosses_ranks(&self) -> bool {
        self.crosses_ranks
    }

    fn bound(&self) -> &dyn Transport {
        self.transport.as_deref().expect("it is only taken on drop")
    }

    pub(super) fn uses_segments(&self) -> bool {
        self.bound().uses_segments()
    }

    pub(super) fn outbox_bytes(&self) -> usize {
        self.manifest.sends.bytes(Home::Workspace) + self.bound().outbox_bytes()
    }

    /// The memory that it holds outside the workspace.
    pub fn own_bytes(&self) -> usize {
        self.manifest.sends.bytes(Home::Window) + self.codec.as_ref().map_or(0, Codec::bytes)
    }

    pub fn report(&self, name: String) -> ExchangeReport {
        self.meter.report(&self.manifest, self.bound().sent(&self.manifest), name)
    }

    /// The time of each stage, the producer's first.
    pub fn times(&self) -> [(&'static str, Duration); 6] {
        self.meter.times()
    }
}

impl Drop for Exchange {
    /// MPI cannot cancel a send or a collective, and may still use what the transport holds.
    fn drop(&mut self) {
        if self.is_under_way {
            std::mem::forget(self.transport.take());
        }
    }
}
