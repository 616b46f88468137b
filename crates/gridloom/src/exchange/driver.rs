//! The one exchange driver. A producer fills pieces, a transport moves them and a consumer empties
//! them; a schedule says how far each may run ahead of the others.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::gpu_pipeline::GpuPipeline;
use super::host_check::HostCheck;
use super::state::{BufferKind, ExchangeState, MessageProgress, Messages, Space};
use super::stats::ExchangeStats;
use super::{
    Arrays, Context, ExchangeSpec, Lease, Mode, Peer, PlanName, Transport, carrier, is_near, p2p,
};
use crate::backend::StreamRole;
use crate::comm::{Communicator, Stall, Tag, Watch};
use crate::error::require;
use crate::{ExchangeReport, Result, Schedule, memory};
use gridloom_kernels::Codec;

/// The producer and the consumer. Pieces are given by their message and their index there.
pub(crate) trait Packer {
    /// Fills the pieces of a chunk.
    fn pack(&mut self, chunk: usize, sends: &Messages, pieces: &[(usize, usize)]);

    /// Empties pieces that have arrived.
    fn unpack(&mut self, _receives: &Messages, _pieces: &[(usize, usize)]) {}

    /// Whether work is left that needs no other rank.
    fn has_local_work(&self) -> bool {
        false
    }

    /// Does a little of it.
    fn do_local_work(&mut self) {}
}

pub(crate) struct Exchange {
    name: PlanName,
    /// Names the exchange's messages, and counts its runs.
    tag: Tag,
    /// The wait of a started run that the caller tests.
    watch: Option<Watch>,
    pub(super) manifest: ExchangeState,
    /// Taken only to be leaked.
    transport: Option<Box<dyn Transport>>,
    host_check: Option<HostCheck>,
    /// What the operation adds to the host check of its next runs.
    signature: u64,
    codec: Option<Codec>,
    /// On a GPU, unless all is a copy within the rank.
    relay: Option<GpuPipeline>,
    /// The chunks of this rank, how many of them it has produced, and how many of those may leave.
    chunks: usize,
    produced: usize,
    sealed: usize,
    is_under_way: bool,
    /// Whether any rank sends to another.
    crosses_ranks: bool,
    batch: Vec<(usize, usize)>,
    meter: Arc<ExchangeStats>,
}

impl Exchange {
    /// Collective. An error, the same on all ranks, says why the method declines.
    pub fn bind(context: &Context, cargo: ExchangeSpec, mode: Mode) -> Result<Exchange> {
        let Context { name, comm, settings, workspace, backend } = *context;
        let _room =
            comm.agree(memory::set_aside(cargo.binding_bytes(settings.max_message_bytes)))?;
        let messages = cargo.pattern.sends.iter().chain(&cargo.pattern.receives);
        let peers: Vec<_> = messages.map(|m| m.peer).filter(|&peer| peer != comm.rank()).collect();
        let crosses_ranks = comm.largest(peers.len())? > 0;
        let method = mode.method;
        // With nothing to carry, every method is the same local copy.
        let carrier = if crosses_ranks { carrier(method) } else { &p2p::INFO };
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
        let (joins_arrays, compression) =
            (cargo.arrays.is_some() && !backend.is_gpu(), cargo.compression);
        let homes = |peer| {
            (carrier.homes)(Peer { is_neighbour: is_near(comm, settings, peer), joins_arrays })
        };
        let mut manifest = cargo.manifest(comm.rank(), mode, &group, homes);
        let (sends, receives) = (&manifest.sends, &manifest.receives);
        let rounds = sends.streams.iter().map(|stream| stream.first_round + stream.pieces.len());
        let rounds = comm.largest(rounds.max().unwrap_or(0))?;
        let largest_piece = sends.largest_piece().max(receives.largest_piece());
        let codec = compression
            .filter(|_| crosses_ranks)
            .map(|(compression, dtype)| comm.agree(Codec::new(compression, dtype, largest_piece)));
        let chunks = sends.messages.iter().map(|message| message.chunks().end).max().unwrap_or(0);
        let batch = Vec::with_capacity(sends.messages.len().max(receives.places.len()));
        let tag = comm.take_tag()?;
        (manifest.rounds, manifest.tag) = (rounds, tag.value);
        let is_direct = backend.gpu().is_some_and(|gpu| gpu.mpi_takes_device_memory)
            && compression.is_none()
            && (!carrier.is_collective
                || comm.collectives_take_device_memory(settings.cuda_aware_mpi));
        manifest.space =
            carrier.space.unwrap_or(if is_direct { Space::Device } else { Space::Host });
        let relay = (backend.is_gpu() && crosses_ranks)
            .then(|| comm.agree(GpuPipeline::new(backend, &manifest)));
        Ok(Exchange {
            name: name.clone(),
            tag,
            watch: None,
            host_check: (crosses_ranks && mode.runs_in_streams())
                .then(|| HostCheck::new(comm, peers))
                .transpose()?,
            signature: 0,
            codec: codec.transpose()?,
            relay: relay.transpose()?,
            transport: Some((carrier.bind)(context, &manifest)?),
            manifest,
            chunks,
            produced: 0,
            sealed: 0,
            is_under_way: false,
            crosses_ranks,
            batch,
            meter: Arc::new(ExchangeStats::new(context)),
        })
    }

    fn transport(&mut self) -> (&mut dyn Transport, &mut ExchangeState) {
        (self.transport.as_deref_mut().expect("it is only taken on drop"), &mut self.manifest)
    }

    /// Has the hosts compare each run's [signature](Self::sign), if the plan runs on a GPU. Collective.
    pub fn compare_signatures(&mut self, comm: &Communicator) -> Result<()> {
        if self.relay.is_some() && self.host_check.is_none() {
            self.host_check = Some(HostCheck::new(comm, self.manifest.peers())?);
        }
        Ok(())
    }

    /// Sets a number that all ranks must have in common in the next runs.
    pub fn sign(&mut self, signature: u64) {
        self.signature = signature;
    }

    /// Records that this rank has started work which will open the exchange so many more times.
    pub fn announce_runs(&self, runs: usize) {
        self.tag.announce(runs as u64);
    }

    /// Lets the next runs carry smaller elements than the cargo's one field has, or fewer fields.
    pub fn narrow(&mut self, element_bytes: usize, fields: usize) {
        let manifest = &mut self.manifest;
        let before = std::mem::replace(&mut manifest.element_bytes, element_bytes);
        if (before, manifest.sends.fields) != (element_bytes, fields) {
            let mirrors = self.relay.iter_mut().flat_map(|relay| &mut relay.mirrors);
            let all = mirrors.chain([&mut manifest.sends, &mut manifest.receives]);
            all.for_each(|traffic| traffic.narrow(element_bytes, fields));
        }
    }

    /// Begins a run. `arrays` are those that the cargo described, if it did.
    pub fn open(&mut self, lease: &mut Lease, arrays: Arrays) -> Result<()> {
        let ExchangeState { sends, receives, offered, inbox_slot, space, .. } = &mut self.manifest;
        (*offered, self.produced, self.sealed, self.is_under_way) = (0, 0, 0, true);
        let inbox = lease.inbox(*space, *inbox_slot);
        for (traffic, memory) in [(&mut *sends, lease.outbox(*space)), (&mut *receives, inbox)] {
            traffic.restart();
            traffic.house(BufferKind::Workspace, memory);
        }
        if let Some(own) = receives.streams.last().filter(|stream| stream.is_own) {
            sends.place(sends.streams.len() - 1, inbox, own.bytes.start);
        }
        let reaches_arrays =
            sends.streams.iter().chain(&receives.streams).any(|s| s.home == BufferKind::Array);
        lease.expose(reaches_arrays || self.cannot_be_stopped());
        let (transport, manifest) = self.transport();
        transport.open(manifest, lease, arrays)?;
        let point_bytes = manifest.element_bytes * manifest.sends.fields;
        let variant = transport.turn().rotate_left(32) ^ point_bytes as u64;
        self.tag.enter(variant)?;
        self.watch = None;
        if let Some(check) = &mut self.host_check {
            // SAFETY: `drop` leaks the check of an unfinished run, and a poisoned communicator opens no other.
            unsafe { check.begin([variant, self.signature]) }?;
        }
        self.relay.as_mut().map_or(Ok(()), |relay| relay.open(&self.manifest, lease))
    }

    /// Does all that can be done without waiting. Returns whether the exchange is complete.
    ///
    /// # Safety
    /// The lease and the arrays that `open` was given last until this returns true, or else the
    /// lease is dropped before the arrays are.
    pub unsafe fn advance(&mut self, ends: &mut impl Packer) -> Result<bool> {
        loop {
            let is_open = self.relay.as_mut().map_or(Ok(true), GpuPipeline::is_open)?;
            let (transport, manifest) = self.transport();
            // SAFETY: as promised, and `drop` leaks the transport of an unfinished run.
            let is_quiet = is_open && unsafe { transport.advance(manifest) }?;
            let worked = self.consume(ends)? | self.produce(ends)? | self.seal()? | self.offer();
            if worked || self.do_local_work(ends) {
                continue;
            }
            let is_quiet = self.has_passed_host_check()? && is_quiet;
            let ExchangeState { sends, receives, offered, rounds, .. } = &self.manifest;
            let has_left = |s: &MessageProgress| s.is_own || s.done == s.pieces.len();
            let is_free = |s: &MessageProgress| s.is_own || s.freed == s.pieces.len();
            let all_through =
                sends.streams.iter().all(has_left) && receives.streams.iter().all(is_free);
            self.is_under_way = !(is_quiet && offered == rounds && all_through);
            return Ok(!self.is_under_way);
        }
    }

    fn has_passed_host_check(&mut self) -> Result<bool> {
        let Some(check) = &mut self.host_check else { return Ok(true) };
        let is_complete = check.is_complete()?;
        match is_complete.then(|| check.differing_peer()).flatten() {
            Some(peer) => Err(self.tag.comm().report_variants(&self.name.activity("a run"), peer)),
            None => Ok(is_complete),
        }
    }

    /// Advances until the exchange is complete. Messages call it `step`.
    ///
    /// # Safety
    /// As for `advance`.
    pub unsafe fn complete(
        &mut self,
        comm: &Communicator,
        step: fmt::Arguments,
        ends: &mut impl Packer,
    ) -> Result<()> {
        // SAFETY: the caller keeps the lease and the arrays, as `advance` needs.
        comm.wait(self, |exchange| unsafe { exchange.advance(ends) }, |this| this.stall(step))
    }

    /// Looks for a deadlock while the caller tests a started run, which messages call `step`.
    pub fn watch(&mut self, comm: &Communicator, step: &str) {
        let mut watch = self.watch.take();
        comm.watch_test(&mut watch, || self.stall(format_args!("{step}")));
        self.watch = watch;
    }

    fn stall(&self, step: fmt::Arguments) -> Stall {
        let mut ranks = self.bound().awaited(&self.manifest);
        ranks.extend(self.host_check.iter().flat_map(HostCheck::awaited));
        Stall { tag: self.tag.value, activity: self.name.activity(step), ranks }
    }

    /// Runs `work`, which advances this exchange, and counts its time as the exchange's.
    pub fn timed<R>(&mut self, work: impl FnOnce(&mut Exchange) -> R) -> R {
        self.meter.clone().whole.time(|| work(self))
    }

    fn produce(&mut self, ends: &mut impl Packer) -> Result<bool> {
        let (sends, chunk) = (&self.manifest.sends, self.produced);
        let pieces = sends.pieces_of_chunk(chunk);
        let has_room = |(message, index): (usize, usize)| index < sends.streams[message].room();
        if chunk == self.chunks || !pieces.clone().all(has_room) {
            return Ok(false);
        }
        self.produced += 1;
        self.batch.clear();
        self.batch.extend(
            pieces.filter(|&(message, _)| sends.streams[message].home != BufferKind::Array),
        );
        let mut fill = |sends| self.meter.pack.time(|| ends.pack(chunk, sends, &self.batch));
        if let Some(relay) = &mut self.relay {
            relay.backend.on(StreamRole::Packing, || fill(&relay.mirrors[0]));
            relay.backend.check()?;
            relay.send(sends, &self.batch, self.produced)?;
        } else if !self.batch.is_empty() {
            fill(sends);
        }
        Ok(true)
    }

    /// Takes over the next chunk that is in its places, and compresses it.
    fn seal(&mut self) -> Result<bool> {
        if self.sealed == self.relay.as_mut().map_or(Ok(self.produced), GpuPipeline::ready)? {
            return Ok(false);
        }
        let (sends, chunk) = (&mut self.manifest.sends, self.sealed);
        self.sealed += 1;
        let Some(codec) = &mut self.codec else {
            return Ok(true);
        };
        self.batch.clear();
        self.batch.extend(sends.pieces_of_chunk(chunk));
        for &(message, index) in self.batch.iter().filter(|(m, _)| !sends.streams[*m].is_own) {
            let message = &sends.messages[message];
            let (piece, at) = (&message.pieces[index], message.first_piece + index);
            // SAFETY: the place is this rank's until its round is offered.
            let place = unsafe { sends.filled(at).as_mut_slice() };
            let fields = (piece, sends.fields);
            sends.lengths[at] = self.meter.compress.time(|| codec.encode(fields, place));
            let raw = piece.region.volume() * sends.fields * self.manifest.element_bytes;
            self.meter.count_compressed(raw, sends.lengths[at]);
        }
        Ok(true)
    }

    /// Lets the transport send the rounds that the schedule allows.
    fn offer(&mut self) -> bool {
        let ExchangeState { sends, receives, pace, rounds, offered, .. } = &mut self.manifest;
        let streams = || sends.streams.iter().chain(&receives.streams).filter(|s| !s.is_own);
        let allowed = match *pace {
            Schedule::Fused if self.sealed < self.chunks => self.sealed,
            // Sending takes nothing from a GPU's packing.
            Schedule::Pipelined if self.sealed < self.chunks && self.relay.is_some() => self.sealed,
            _ if self.sealed < self.chunks => 0,
            Schedule::Pairwise => {
                let unfinished = streams().filter(|stream| stream.done < stream.pieces.len());
                unfinished.map(|stream| stream.first_round + 1).min().unwrap_or(*rounds)
            }
            _ => *rounds,
        };
        std::mem::replace(offered, allowed) < allowed
    }

    fn consume(&mut self, ends: &mut impl Packer) -> Result<bool> {
        let ExchangeState { receives, pace, arrays, .. } = &mut self.manifest;
        let mut others = receives.streams.iter().filter(|stream| !stream.is_own);
        if (*pace == Schedule::Plain && others.any(|s| s.done < s.pieces.len()))
            || self.relay.as_mut().map_or(Ok(false), GpuPipeline::is_unpacking)?
        {
            return Ok(false);
        }
        self.batch.clear();
        let mut any = false;
        for (message, stream) in receives.streams.iter_mut().enumerate() {
            let arrived = std::mem::replace(&mut stream.taken, stream.done)..stream.done;
            // A GPU may not be done with them before the next call.
            let freed = if self.relay.is_some() { arrived.start } else { arrived.end };
            any |= std::mem::replace(&mut stream.freed, freed) < arrived.end;
            if stream.home != BufferKind::Array {
                self.batch.extend(arrived.map(|index| (message, index)));
            }
        }
        if let Some(codec) = &mut self.codec {
            for &(message, index) in &self.batch {
                let message = &receives.messages[message];
                // SAFETY: the piece has arrived, and the transport has yet to hear that it is free.
                let place = unsafe { receives.filled(message.first_piece + index).as_mut_slice() };
                let fields = (&message.pieces[index], receives.fields);
                self.meter.decompress.time(|| codec.decode(fields, place));
            }
        }
        let mut empty = |receives: &Messages| {
            if arrays.is_some() {
                self.meter.unpack.time(|| ends.unpack(receives, &self.batch));
            }
        };
        match &mut self.relay {
            _ if self.batch.is_empty() => {}
            Some(relay) => relay.receive(receives, &self.batch, empty)?,
            None => empty(receives),
        }
        Ok(any)
    }

    fn do_local_work(&mut self, ends: &mut impl Packer) -> bool {
        ends.has_local_work() && !self.transport().0.moves_own_block() && {
            let mut work = || self.meter.alone.time(|| ends.do_local_work());
            match &self.relay {
                Some(relay) => relay.backend.on(StreamRole::Local, work),
                None => work(),
            }
            true
        }
    }

    /// On a GPU, orders the caller's stream behind the work of a completed exchange.
    pub fn join(&self) -> Result<()> {
        self.relay.iter().try_for_each(|relay| relay.backend.join())
    }

    /// What the last run delivered, where the plan's kernels can reach it. They may read and change
    /// it until `release`.
    pub fn inbox(&self) -> &Messages {
        self.relay.as_ref().map_or(self.arrived(), |relay| &relay.mirrors[1])
    }

    /// The same messages where they arrived, which for a plan on a GPU may be the host.
    pub fn arrived(&self) -> &Messages {
        &self.manifest.receives
    }

    /// Ends the consumer's turn.
    pub fn release(&mut self) -> Result<()> {
        self.transport().0.release()
    }

    /// Whether other ranks wait for this one where no notice of its failure reaches them.
    pub fn cannot_be_stopped(&self) -> bool {
        self.crosses_ranks && self.manifest.mode.runs_in_streams()
    }

    /// Whether this rank's part needs the communicator, and not only shared memory.
    pub fn uses_messages(&self) -> bool {
        let ExchangeState { sends, receives, .. } = &self.manifest;
        let is_shared = |s: &MessageProgress| {
            s.is_own || matches!(s.home, BufferKind::Segment | BufferKind::Receiver)
        };
        !(self.uses_segments() && sends.streams.iter().chain(&receives.streams).all(is_shared))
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

    /// The bytes that it needs of the outbox, and of its inbox.
    pub(super) fn staging_bytes(&self, space: Space) -> [usize; 2] {
        let ExchangeState { sends, receives, .. } = &self.manifest;
        match &self.relay {
            _ if space == self.manifest.space => [
                sends.bytes(BufferKind::Workspace) + self.bound().outbox_bytes(),
                receives.bytes(BufferKind::Workspace),
            ],
            Some(GpuPipeline { mirrors, .. }) if space == Space::Device => {
                mirrors.each_ref().map(|mirror| mirror.bytes(BufferKind::Workspace))
            }
            _ => [0; 2],
        }
    }

    /// The memory that it holds outside the workspace.
    pub fn own_bytes(&self) -> usize {
        let windows =
            [&self.manifest.sends, &self.manifest.receives].map(|t| t.bytes(BufferKind::Window));
        windows[0] + windows[1] + self.codec.as_ref().map_or(0, Codec::bytes)
    }

    pub fn report(&self, name: String) -> ExchangeReport {
        let mirrors = self.relay.iter().flat_map(|relay| &relay.mirrors);
        ExchangeReport {
            is_staged: mirrors.into_iter().any(|mirror| mirror.bytes(BufferKind::Workspace) > 0),
            ..self.meter.report(&self.manifest, self.bound().sent(&self.manifest), name)
        }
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
            std::mem::forget((self.transport.take(), self.host_check.take()));
        }
    }
}
