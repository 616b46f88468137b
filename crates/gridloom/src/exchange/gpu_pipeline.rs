//! An exchange's work on a GPU. The producer and the consumer only queue kernels, so this tells the
//! driver when those have run. It also stages the pieces whose transport needs host memory.

use std::collections::VecDeque;
use std::sync::Arc;

use super::state::{BufferKind, ExchangeState, Messages, RING_SLOTS, Routing};
use super::{Lease, Space};
use crate::Result;
use crate::backend::{Backend, Event, StreamRole};

pub(super) struct GpuPipeline {
    pub backend: Arc<dyn Backend>,
    /// The sends and the receives as kernels see them. Staged pieces have second places here.
    pub mirrors: [Messages; 2],
    /// Whether the host moves some pieces, and so has to wait for kernels. Otherwise it is enough
    /// that they are queued.
    is_paced: bool,
    /// Where the caller's stream was when the run began.
    opening: Box<dyn Event>,
    /// Until then the last run's kernels may be reading what MPI would overwrite.
    waits_for_opening: bool,
    /// Each with the chunks that are ready once it is complete, oldest first.
    packing: VecDeque<(Box<dyn Event>, usize)>,
    idle_events: Vec<Box<dyn Event>>,
    ready: usize,
    unpacking: Box<dyn Event>,
    is_unpacking: bool,
}

impl GpuPipeline {
    pub fn new(backend: &Arc<dyn Backend>, manifest: &ExchangeState) -> Result<GpuPipeline> {
        let ExchangeState { sends, receives, element_bytes, mode, .. } = manifest;
        let mirror = |traffic: &Messages| {
            Messages::new(traffic.messages.clone(), (*element_bytes, traffic.fields), |index, _| {
                let stream = &traffic.streams[index];
                // Those that are not staged take no room, and get their places when a run opens.
                let home =
                    if manifest.stages(stream) { BufferKind::Workspace } else { BufferKind::Array };
                Routing { is_own: false, home, first_round: 0, has_ring: stream.has_ring() }
            })
        };
        let mut streams = sends.streams.iter().chain(&receives.streams);
        let is_by_mpi = !mode.method.needs_gpu()
            || (!mode.runs_in_streams() && streams.any(|s| s.home == BufferKind::Workspace));
        let event = || backend.new_event();
        Ok(GpuPipeline {
            backend: backend.clone(),
            mirrors: [sends, receives].map(mirror),
            is_paced: is_by_mpi,
            opening: event()?,
            waits_for_opening: false,
            packing: VecDeque::with_capacity(RING_SLOTS),
            idle_events: (0..RING_SLOTS).map(|_| event()).collect::<Result<_>>()?,
            ready: 0,
            unpacking: event()?,
            is_unpacking: false,
        })
    }

    /// Begins a run, once the manifest has its places.
    pub fn open(&mut self, manifest: &ExchangeState, lease: &Lease) -> Result<()> {
        let memories =
            [lease.outbox(Space::Device), lease.inbox(Space::Device, manifest.inbox_slot)];
        let ways = [&manifest.sends, &manifest.receives].into_iter().zip(memories);
        for (mirror, (traffic, memory)) in self.mirrors.iter_mut().zip(ways) {
            mirror.places.copy_from_slice(&traffic.places);
            mirror.house(BufferKind::Workspace, memory);
        }
        self.idle_events.extend(self.packing.drain(..).map(|(event, _)| event));
        (self.ready, self.is_unpacking) = (0, false);
        self.waits_for_opening = self.is_paced && manifest.space == Space::Device;
        self.backend.fork(&*self.opening)
    }

    /// Whether the transport may use its places.
    pub fn is_open(&mut self) -> Result<bool> {
        self.waits_for_opening = self.waits_for_opening && !self.opening.is_complete()?;
        Ok(!self.waits_for_opening)
    }

    /// Follows the kernels that have filled `pieces`, the last of the first `chunks` chunks.
    pub fn send(
        &mut self,
        sends: &Messages,
        pieces: &[(usize, usize)],
        chunks: usize,
    ) -> Result<()> {
        self.backend.follow(StreamRole::Sending, StreamRole::Packing)?;
        self.stage(0, sends, pieces)?;
        if !self.is_paced {
            self.ready = chunks;
            return Ok(());
        }
        let newest = || self.packing.pop_back().expect("an event is idle or in use").0;
        let event = self.idle_events.pop().unwrap_or_else(newest);
        let recorded = self.backend.record(&*event, StreamRole::Sending);
        self.packing.push_back((event, chunks));
        recorded
    }

    /// The chunks that the transport may have.
    pub fn ready(&mut self) -> Result<usize> {
        while self.packing.front().map_or(Ok(false), |(event, _)| event.is_complete())? {
            let (event, chunks) = self.packing.pop_front().expect("it was just seen");
            self.idle_events.push(event);
            self.ready = chunks;
        }
        Ok(self.ready)
    }

    /// Lets `consume` queue its kernels on pieces that have arrived.
    pub fn receive(
        &mut self,
        receives: &Messages,
        pieces: &[(usize, usize)],
        consume: impl FnOnce(&Messages),
    ) -> Result<()> {
        let any_is_staged = self.stage(1, receives, pieces)?;
        self.backend.on(StreamRole::Unpacking, || consume(&self.mirrors[1]));
        self.is_unpacking = any_is_staged || (self.is_paced && receives.has_rings());
        if self.is_unpacking {
            self.backend.record(&*self.unpacking, StreamRole::Unpacking)?;
        }
        Ok(())
    }

    /// Whether the transport must still keep off the places that were last received.
    pub fn is_unpacking(&mut self) -> Result<bool> {
        self.is_unpacking = self.is_unpacking && !self.unpacking.is_complete()?;
        Ok(self.is_unpacking)
    }

    /// Queues the copies between the two places of each staged piece. Returns whether there are any.
    fn stage(&self, way: usize, traffic: &Messages, pieces: &[(usize, usize)]) -> Result<bool> {
        let (mirror, track) =
            (&self.mirrors[way], [StreamRole::Sending, StreamRole::Unpacking][way]);
        let streams = pieces.iter().map(|&(message, index)| (&mirror.streams[message], index));
        let mut any = false;
        for (stream, index) in streams.filter(|(stream, _)| stream.home == BufferKind::Workspace) {
            let piece = stream.pieces.start + index;
            let ends =
                [mirror, traffic].map(|side| side.places[piece].part(0..mirror.lengths[piece]));
            // SAFETY: neither place is handed on before an event behind this copy is complete.
            unsafe { self.backend.copy(track, ends[way], ends[1 - way]) }?;
            any = true;
        }
        Ok(any)
    }
}
