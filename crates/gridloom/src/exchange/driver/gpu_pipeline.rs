//! An exchange's work on a GPU. There the packer only queues kernels, so this tells the driver when
//! they have run. It also stages pieces: it copies them to and from the host, if the transport needs
//! them there.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::Result;
use crate::backend::{Backend, Event, StreamRole};
use crate::exchange::lease::Lease;
use crate::exchange::messages::{BufferKind, Messages, Placement, RING_SLOTS};
use crate::exchange::space::Space;
use crate::exchange::state::{ExchangeState, Flow};

pub(super) struct GpuPipeline {
    pub backend: Arc<dyn Backend>,
    /// The sends as kernels see them. A staged piece has a second place, in the workspace on the
    /// GPU, and any other piece has the place that the transport uses.
    pub sends: Messages,
    /// The receives as kernels see them, with places like those of `sends`.
    pub receives: Messages,
    /// Whether the host moves some pieces, and so has to wait until kernels have run. Otherwise it
    /// is enough that they are queued.
    host_waits: bool,
    /// Where the caller's stream was when the run began.
    run_start: Box<dyn Event>,
    /// Until `run_start` is complete, the last run's kernels may read what MPI would overwrite.
    waits_for_run_start: bool,
    /// Events behind the packing, oldest first. Each has the number of chunks filled before it.
    packing: VecDeque<(Box<dyn Event>, usize)>,
    idle_events: Vec<Box<dyn Event>>,
    filled_chunks: usize,
    /// An event behind the latest unpacking.
    unpacking: Box<dyn Event>,
    is_unpacking: bool,
}

impl GpuPipeline {
    pub fn new(backend: &Arc<dyn Backend>, state: &ExchangeState) -> Result<GpuPipeline> {
        let for_kernels = |original: &Messages| {
            let placement = |index: usize, _: &_| {
                let message = &original.progress[index];
                // A message that is not staged takes no room, and gets its places when a run opens.
                let buffer = if state.is_on_host(message) {
                    BufferKind::Workspace
                } else {
                    BufferKind::Array
                };
                Placement { is_own: false, buffer, first_round: 0, allows_ring: message.has_ring() }
            };
            Messages::new(
                original.messages.clone(),
                state.element_bytes,
                original.fields,
                placement,
            )
        };
        // With `ipc`, only the messages between nodes go through MPI. They lie in the workspace.
        let uses_workspace = state.all_progress().any(|m| m.buffer == BufferKind::Workspace);
        let host_waits =
            !state.mode.method.needs_gpu() || (!state.mode.runs_in_streams() && uses_workspace);
        Ok(GpuPipeline {
            backend: backend.clone(),
            sends: for_kernels(&state.sends),
            receives: for_kernels(&state.receives),
            host_waits,
            run_start: backend.new_event()?,
            waits_for_run_start: false,
            packing: VecDeque::with_capacity(RING_SLOTS),
            idle_events: (0..RING_SLOTS).map(|_| backend.new_event()).collect::<Result<_>>()?,
            filled_chunks: 0,
            unpacking: backend.new_event()?,
            is_unpacking: false,
        })
    }

    /// Whether any piece passes through the host.
    pub fn is_staged(&self) -> bool {
        self.sends.bytes(BufferKind::Workspace) + self.receives.bytes(BufferKind::Workspace) > 0
    }

    /// Begins a run, once `state` has its places.
    pub fn open(&mut self, state: &ExchangeState, lease: &Lease) -> Result<()> {
        self.sends.places.copy_from_slice(&state.sends.places);
        self.sends.place_all(BufferKind::Workspace, lease.outbox(Space::Device));
        self.receives.places.copy_from_slice(&state.receives.places);
        self.receives
            .place_all(BufferKind::Workspace, lease.inbox(Space::Device, state.inbox_slot));
        self.idle_events.extend(self.packing.drain(..).map(|(event, _)| event));
        (self.filled_chunks, self.is_unpacking) = (0, false);
        self.waits_for_run_start = self.host_waits && state.space == Space::Device;
        self.backend.fork(&*self.run_start)
    }

    /// Whether the transport may begin to use its places.
    pub fn may_transfer(&mut self) -> Result<bool> {
        self.waits_for_run_start = self.waits_for_run_start && !self.run_start.is_complete()?;
        Ok(!self.waits_for_run_start)
    }

    /// Queues the staging of `pieces` behind the kernels that fill them. Those kernels bring the
    /// number of packed chunks to `chunks`. `sends` has the transport's places.
    pub fn send(
        &mut self,
        sends: &Messages,
        pieces: &[(usize, usize)],
        chunks: usize,
    ) -> Result<()> {
        self.backend.follow(StreamRole::Sending, StreamRole::Packing)?;
        self.stage(Flow::Outgoing, sends, pieces)?;
        if !self.host_waits {
            self.filled_chunks = chunks;
            return Ok(());
        }
        // With no event to spare, the newest one moves on and stands for more chunks.
        let newest = || self.packing.pop_back().expect("an event is idle or in use").0;
        let event = self.idle_events.pop().unwrap_or_else(newest);
        let recorded = self.backend.record(&*event, StreamRole::Sending);
        self.packing.push_back((event, chunks));
        recorded
    }

    /// The number of chunks that the transport can rely on to be in its places.
    pub fn filled_chunks(&mut self) -> Result<usize> {
        while self.packing.front().map_or(Ok(false), |(event, _)| event.is_complete())? {
            let (event, chunks) = self.packing.pop_front().expect("it was just seen");
            self.idle_events.push(event);
            self.filled_chunks = chunks;
        }
        Ok(self.filled_chunks)
    }

    /// Stages pieces that have arrived in the places of `receives`, and lets `unpack` queue its kernels.
    pub fn receive(
        &mut self,
        receives: &Messages,
        pieces: &[(usize, usize)],
        unpack: impl FnOnce(&Messages),
    ) -> Result<()> {
        let any_is_staged = self.stage(Flow::Incoming, receives, pieces)?;
        self.backend.on(StreamRole::Unpacking, || unpack(&self.receives));
        self.is_unpacking = any_is_staged || (self.host_waits && receives.has_rings());
        if self.is_unpacking {
            self.backend.record(&*self.unpacking, StreamRole::Unpacking)?;
        }
        Ok(())
    }

    /// Whether the GPU still reads the pieces last received, so that their places are not yet free.
    pub fn is_unpacking(&mut self) -> Result<bool> {
        self.is_unpacking = self.is_unpacking && !self.unpacking.is_complete()?;
        Ok(self.is_unpacking)
    }

    /// Queues the copy between the two places of each staged piece. Returns whether there was any.
    fn stage(&self, flow: Flow, on_host: &Messages, pieces: &[(usize, usize)]) -> Result<bool> {
        let (on_gpu, from, to, role) = match flow {
            Flow::Outgoing => (&self.sends, &self.sends, on_host, StreamRole::Sending),
            Flow::Incoming => (&self.receives, on_host, &self.receives, StreamRole::Unpacking),
        };
        let mut any = false;
        for &(message, index) in pieces {
            let message = &on_gpu.progress[message];
            if message.buffer == BufferKind::Workspace {
                let piece = message.pieces.start + index;
                let [from, to] = [from, to].map(|m| m.places[piece].part(0..on_gpu.lengths[piece]));
                // SAFETY: the lease keeps both places, and the driver hands neither on before an
                // event behind this copy is complete.
                unsafe { self.backend.copy(role, from, to) }?;
                any = true;
            }
        }
        Ok(any)
    }
}
