//! The crystal router. Messages join others on a way of about log2 P stages, so that a rank sends
//! few messages however many peers it has, and pays with the bytes that it passes on.

use std::ops::Range;
use std::sync::Arc;

use super::state::{BufferKind, ExchangeState, Messages};
use super::{Arrays, Context, Lease, MethodInfo, Sent, Space, Transport};
use crate::backend::{Backend, Event, StreamRole};
use crate::comm::Transfers;
use crate::memory::{CACHE_LINE, Span};
use crate::pattern::{Patch, Route, Step};
use crate::{Method, Result, Schedule};

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Crystal,
    schedules: &[Schedule::Plain],
    homes: |_| [BufferKind::Workspace; 2],
    space: None,
    is_collective: false,
    has_own_memory: false,
    takes_short_pieces: false,
    can_be_persistent: false,
    bind,
};

fn bind(context: &Context, manifest: &ExchangeState) -> Result<Box<dyn Transport>> {
    let (comm, cap) = (context.comm, context.settings.max_message_bytes);
    let ExchangeState { sends, receives, .. } = manifest;
    let route = Route::survey(comm, sends.peers().zip(lengths(sends)), cap)?;
    let mut senders: Vec<_> = receives.peers().zip(0..).collect();
    senders.sort_unstable();
    let buffer_bytes = route
        .buffer_lengths()
        .map(|len| (len * point_bytes(manifest)).next_multiple_of(CACHE_LINE));
    let largest = buffer_bytes[0].max(buffer_bytes[1]);
    let _room = comm.agree(crate::memory::set_aside(Transfers::queue_bytes(largest, cap)))?;
    let backend = context.backend;
    let event = (manifest.space == Space::Device).then(|| comm.agree(backend.new_event()));
    Ok(Box::new(Crystal {
        on_device: event.transpose()?.map(|event| (backend.clone(), event)),
        route,
        senders,
        buffer_bytes,
        buffers: [Span::EMPTY; 2],
        transfers: Transfers::new(comm, manifest.tag, cap).with_room([largest; 3].into_iter()),
        begun: 0,
        sent: 0,
        completed: 0,
    }))
}

/// The route counts points, each with all its fields.
fn point_bytes(manifest: &ExchangeState) -> usize {
    manifest.element_bytes * manifest.sends.fields
}

/// The points of each message, without the padding between its pieces and fields.
fn lengths(traffic: &Messages) -> impl Iterator<Item = usize> {
    let elements = |pieces: &[Patch]| pieces.iter().map(Patch::end).sum::<usize>();
    traffic.messages.iter().map(move |message| elements(&message.pieces))
}

/// Where their elements lie.
fn runs(
    traffic: &Messages,
    message: usize,
    element_bytes: usize,
) -> impl Iterator<Item = Span> + Clone {
    let pieces = 0..traffic.messages[message].pieces.len();
    pieces.flat_map(move |index| {
        let (piece, fields) = traffic.memory().piece((message, index));
        fields.map(move |place| place.part(0..piece.end() * element_bytes))
    })
}

struct Crystal {
    route: Route,
    /// The sender and the index of each message that ends here, ascending.
    senders: Vec<(usize, usize)>,
    buffer_bytes: [usize; 2],
    buffers: [Span; 2],
    transfers: Transfers,
    /// If the buffers are in device memory. The event is behind the last step's copies.
    on_device: Option<(Arc<dyn Backend>, Box<dyn Event>)>,
    /// All three count steps.
    begun: usize,
    sent: usize,
    completed: usize,
}

/// Each run with its place in `packed`, where they follow each other.
fn packing(
    runs: impl Iterator<Item = Span> + Clone,
    packed: Span,
) -> impl Iterator<Item = [Span; 2]> + Clone {
    runs.scan(packed, |free, run| Some([run, free.take(run.len())]))
}

impl Crystal {
    /// Copies the first of each pair to the second, or queues that.
    ///
    /// # Safety
    /// No message uses either.
    unsafe fn copy(&self, mut pairs: impl Iterator<Item = [Span; 2]>) -> Result<()> {
        let Some((backend, copied)) = &self.on_device else {
            // SAFETY: as promised.
            pairs.for_each(|[from, to]| unsafe { to.copy_from(from) });
            return Ok(());
        };
        // SAFETY: no message uses the spans now, and no later one does before the event is complete.
        unsafe { backend.copy_all(StreamRole::Sending, &mut pairs) }?;
        backend.record(&**copied, StreamRole::Sending)?;
        backend.follow(StreamRole::Unpacking, StreamRole::Sending)
    }

    /// # Safety
    /// All pieces are packed, and the steps before are complete.
    unsafe fn begin_step(&mut self, manifest: &ExchangeState) -> Result<()> {
        let Step { departing, moved, receives, .. } = &self.route.steps[self.begun];
        let [buffer, other] = [0, 1].map(|back| self.buffers[(self.begun + back) % 2]);
        let (element_bytes, size) = (manifest.element_bytes, point_bytes(manifest));
        let bytes = |elements: &Range<usize>| elements.start * size..elements.end * size;
        self.begun += 1;
        for (peer, elements) in receives {
            // SAFETY: nothing else uses this part until the step is complete.
            unsafe { self.transfers.receive(buffer.part(bytes(elements)), *peer) }?;
        }
        let own =
            departing.iter().flat_map(|&message| runs(&manifest.sends, message, element_bytes));
        let all = own.chain(moved.iter().map(|elements| other.part(bytes(elements))));
        // SAFETY: as promised.
        unsafe { self.copy(packing(all, buffer)) }
    }

    /// Sends what the step has gathered, unless a GPU is still at it.
    fn try_send(&mut self, size: usize) -> Result<()> {
        if !self.on_device.as_ref().map_or(Ok(true), |(_, copied)| copied.is_complete())? {
            return Ok(());
        }
        if let Some((peer, elements)) = &self.route.steps[self.sent].send {
            let leaving =
                self.buffers[self.sent % 2].part(elements.start * size..elements.end * size);
            // SAFETY: the buffer is not written again before the step after the next.
            unsafe { self.transfers.send(leaving, leaving.len(), *peer) }?;
        }
        self.sent += 1;
        Ok(())
    }

    /// # Safety
    /// The step's messages have arrived, and the consumer has not been told.
    unsafe fn complete_step(&mut self, manifest: &mut ExchangeState) -> Result<()> {
        let (buffer, size) = (self.buffers[self.completed % 2], point_bytes(manifest));
        let message = |sender| self.senders[self.senders.partition_point(|&(r, _)| r < sender)].1;
        let delivered = &self.route.steps[self.completed].delivered;
        let pairs = delivered.iter().flat_map(|&(sender, place)| {
            let arrived = buffer.part(place * size..buffer.len());
            packing(runs(&manifest.receives, message(sender), manifest.element_bytes), arrived)
        });
        // SAFETY: as promised.
        unsafe { self.copy(pairs.map(|[run, packed]| [packed, run])) }?;
        for &(sender, _) in delivered {
            let stream = &mut manifest.receives.streams[message(sender)];
            stream.done = stream.pieces.len();
        }
        self.completed += 1;
        Ok(())
    }
}

impl Transport for Crystal {
    fn open(&mut self, manifest: &mut ExchangeState, lease: &Lease, _: Arrays) -> Result<()> {
        let mut free = lease.outbox(manifest.space);
        free.take(manifest.sends.bytes(BufferKind::Workspace));
        self.buffers = self.buffer_bytes.map(|bytes| free.take(bytes));
        (self.begun, self.sent, self.completed) = (0, 0, 0);
        self.transfers.restart();
        Ok(())
    }

    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool> {
        if manifest.offered < manifest.rounds {
            return Ok(false);
        }
        while self.completed < self.route.steps.len() {
            // SAFETY: all rounds are offered, and each step is completed before the next begins.
            unsafe {
                if self.begun == self.completed {
                    self.begin_step(manifest)?;
                }
                if self.sent < self.begun {
                    self.try_send(point_bytes(manifest))?;
                }
                if self.sent < self.begun || !self.transfers.test()? {
                    return Ok(false);
                }
                self.complete_step(manifest)?;
            }
        }
        for stream in manifest.sends.streams.iter_mut().filter(|stream| !stream.is_own) {
            stream.set_left(stream.pieces.len());
        }
        Ok(true)
    }

    fn awaited(&self, _: &ExchangeState) -> Vec<usize> {
        self.transfers.pending_peers()
    }

    fn outbox_bytes(&self) -> usize {
        self.buffer_bytes.iter().sum()
    }

    fn sent(&self, manifest: &ExchangeState) -> Sent {
        let sends = || self.route.steps.iter().flat_map(|step| &step.send);
        let others = manifest.sends.peers().count();
        let own: usize = lengths(&manifest.sends).take(others).sum();
        let all: usize = sends().map(|(_, elements)| elements.len()).sum();
        Sent { messages: sends().count(), forwarded_bytes: (all - own) * point_bytes(manifest) }
    }
}
