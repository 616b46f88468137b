//! The crystal router. Messages join others on a way of about log2 P stages, so that a rank sends
//! few messages however many peers it has, and pays with the bytes that it passes on.

use std::ops::Range;

use super::manifest::{Home, Manifest, Traffic};
use super::{Arrays, Carrier, Context, Lease, Sent, Transport};
use crate::comm::{Tag, Transfers};
use crate::memory::{CACHE_LINE, Span};
use crate::pattern::{Patch, Route, Step};
use crate::{Method, Result, Schedule};

pub(super) const CARRIER: Carrier = Carrier {
    method: Method::Crystal,
    schedules: &[Schedule::Plain],
    homes: |_| [Home::Workspace; 2],
    has_own_memory: false,
    takes_short_pieces: false,
    can_be_persistent: false,
    bind,
};

fn bind(context: &Context, manifest: &Manifest) -> Result<Box<dyn Transport>> {
    let (comm, cap) = (context.comm, context.settings.max_message_bytes);
    let Manifest { sends, receives, element_bytes, .. } = manifest;
    let route = Route::survey(comm, sends.peers().zip(lengths(sends)), cap)?;
    let mut senders: Vec<_> = receives.peers().zip(0..).collect();
    senders.sort_unstable();
    let buffer_bytes =
        route.buffer_lengths().map(|len| (len * element_bytes).next_multiple_of(CACHE_LINE));
    let tag = comm.take_tag()?;
    let largest = buffer_bytes[0].max(buffer_bytes[1]);
    Ok(Box::new(Crystal {
        route,
        senders,
        buffer_bytes,
        buffers: [Span::EMPTY; 2],
        transfers: Transfers::new(comm, tag.value, cap).with_room([largest; 3].into_iter()),
        begun: 0,
        completed: 0,
        _tag: tag,
    }))
}

/// The elements of each message, without the padding between its pieces and fields.
fn lengths(traffic: &Traffic) -> impl Iterator<Item = usize> {
    let elements = |pieces: &[Patch]| pieces.iter().map(Patch::end).sum::<usize>();
    traffic.messages.iter().map(move |message| traffic.fields * elements(&message.pieces))
}

/// Where those elements lie.
fn runs(traffic: &Traffic, message: usize, element_bytes: usize) -> impl Iterator<Item = Span> {
    let pieces = 0..traffic.messages[message].pieces.len();
    let fields = pieces.flat_map(move |index| traffic.fields((message, index)));
    fields.map(move |(piece, place)| place.part(0..piece.end() * element_bytes))
}

struct Crystal {
    route: Route,
    /// The sender and the index of each message that ends here, ascending.
    senders: Vec<(usize, usize)>,
    buffer_bytes: [usize; 2],
    buffers: [Span; 2],
    transfers: Transfers,
    /// Both count steps.
    begun: usize,
    completed: usize,
    _tag: Tag,
}

impl Crystal {
    /// # Safety
    /// All pieces are packed, and the steps before are complete.
    unsafe fn begin_step(&mut self, manifest: &Manifest) -> Result<()> {
        let Step { departing, moved, send, receives, .. } = &self.route.steps[self.begun];
        let [buffer, other] = [0, 1].map(|back| self.buffers[(self.begun + back) % 2]);
        let size = manifest.element_bytes;
        let bytes = |elements: &Range<usize>| elements.start * size..elements.end * size;
        self.begun += 1;
        for (peer, elements) in receives {
            // SAFETY: nothing else uses this part until the step is complete.
            unsafe { self.transfers.receive(buffer.part(bytes(elements)), *peer) }?;
        }
        let own = departing.iter().flat_map(|&message| runs(&manifest.sends, message, size));
        let mut free = buffer;
        for run in own.chain(moved.iter().map(|elements| other.part(bytes(elements)))) {
            // SAFETY: as promised, no message uses either.
            unsafe { free.take(run.len()).copy_from(run) };
        }
        let Some((peer, elements)) = send else { return Ok(()) };
        let leaving = buffer.part(bytes(elements));
        // SAFETY: the buffer is not written again before the step after the next.
        unsafe { self.transfers.send(leaving, leaving.len(), *peer) }
    }

    /// # Safety
    /// The step's messages have arrived, and the consumer has not been told.
    unsafe fn complete_step(&mut self, manifest: &mut Manifest) {
        let (buffer, size) = (self.buffers[self.completed % 2], manifest.element_bytes);
        for &(sender, place) in &self.route.steps[self.completed].delivered {
            let (_, message) = self.senders[self.senders.partition_point(|&(r, _)| r < sender)];
            let mut arrived = buffer.part(place * size..buffer.len());
            for run in runs(&manifest.receives, message, size) {
                // SAFETY: as promised.
                unsafe { run.copy_from(arrived.take(run.len())) };
            }
            let stream = &mut manifest.receives.streams[message];
            stream.done = stream.pieces.len();
        }
        self.completed += 1;
    }
}

impl Transport for Crystal {
    fn open(&mut self, manifest: &mut Manifest, lease: &Lease, _: Arrays) -> Result<()> {
        let mut free = lease.outbox();
        free.take(manifest.sends.bytes(Home::Workspace));
        self.buffers = self.buffer_bytes.map(|bytes| free.take(bytes));
        (self.begun, self.completed) = (0, 0);
        self.transfers.restart();
        Ok(())
    }

    unsafe fn advance(&mut self, manifest: &mut Manifest) -> Result<bool> {
        if manifest.offered < manifest.rounds {
            return Ok(false);
        }
        while self.completed < self.route.steps.len() {
            // SAFETY: all rounds are offered, and each step is completed before the next begins.
            unsafe {
                if self.begun == self.completed {
                    self.begin_step(manifest)?;
                }
                if !self.transfers.test()? {
                    return Ok(false);
                }
                self.complete_step(manifest);
            }
        }
        for stream in manifest.sends.streams.iter_mut().filter(|stream| !stream.is_own) {
            stream.set_left(stream.pieces.len());
        }
        Ok(true)
    }

    fn outbox_bytes(&self) -> usize {
        self.buffer_bytes.iter().sum()
    }

    fn sent(&self, manifest: &Manifest) -> Sent {
        let sends = || self.route.steps.iter().flat_map(|step| &step.send);
        let others = manifest.sends.peers().count();
        let own: usize = lengths(&manifest.sends).take(others).sum();
        let all: usize = sends().map(|(_, elements)| elements.len()).sum();
        Sent { messages: sends().count(), forwarded_bytes: (all - own) * manifest.element_bytes }
    }
}
