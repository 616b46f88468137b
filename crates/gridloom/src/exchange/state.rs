//! Where each piece of an exchange lies, and how far each message has got. The driver and a
//! transport work together through this alone.
//!
//! Pieces leave in rounds, which all ranks number alike. A round has at most one piece of a message.

use std::ops::Range;

use super::Mode;
use crate::Schedule;
use crate::backend::MessageMemory;
use crate::memory::{CACHE_LINE, Span};
use crate::pattern::{Message, Patch};

/// One piece being written, one travelling, and one to absorb a late receiver.
pub(super) const RING_SLOTS: usize = 3;

/// The memory in which a message's pieces lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BufferKind {
    Workspace,
    /// This rank's shared segment.
    Segment,
    /// This rank's MPI window, or its symmetric memory.
    Window,
    /// Where the receiver keeps them; this rank may be that receiver.
    Receiver,
    /// The caller's array, as it is.
    Array,
}

/// Host memory, or a GPU's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Host,
    Device,
}

pub(super) struct ExchangeState {
    pub sends: Messages,
    pub receives: Messages,
    pub mode: Mode,
    /// The schedule that the driver follows.
    pub pace: Schedule,
    pub element_bytes: usize,
    pub inbox_slot: usize,
    /// Where the pieces in the workspace lie.
    pub space: Space,
    /// This rank's source and target, if the exchange only copies.
    pub arrays: Option<[Patch; 2]>,
    /// The tag of the exchange's messages. No other exchange has it.
    pub tag: u16,
    /// The same on all ranks.
    pub rounds: usize,
    /// The rounds whose pieces may be sent.
    pub offered: usize,
}

/// The messages that a rank sends, or those that it receives.
pub(crate) struct Messages {
    pub messages: Vec<Message>,
    /// One for each piece. The fields that it has room for divide it evenly.
    pub places: Vec<Span>,
    /// For each piece, the bytes that have to travel.
    pub(super) lengths: Vec<usize>,
    /// For each piece, its bytes from the start of its message.
    offsets: Vec<Range<usize>>,
    pub(super) streams: Vec<MessageProgress>,
    /// Those of this run, and those that there is room for.
    pub(super) fields: usize,
    most_fields: usize,
    /// Whether each piece is written once, and all together outgrow a core's caches.
    is_far: bool,
}

/// One message's place and progress. Progress counts pieces.
#[derive(Debug, Clone)]
pub(super) struct MessageProgress {
    pub peer: usize,
    pub is_own: bool,
    pub home: BufferKind,
    /// Its bytes in its home.
    pub bytes: Range<usize>,
    /// Its pieces among those of all messages.
    pub pieces: Range<usize>,
    pub first_round: usize,
    /// The pieces that have a place at once; later ones reuse those places in turn.
    pub depth: usize,
    /// Given to the method.
    pub posted: usize,
    /// Left, or arrived.
    pub done: usize,
    /// Given to the consumer.
    pub taken: usize,
    /// Those whose places are free again.
    pub freed: usize,
    /// A sent message waits until its receiver has finished the exchange before.
    pub is_held: bool,
}

impl MessageProgress {
    /// The pieces that may have been put in their places by now.
    pub fn room(&self) -> usize {
        if self.is_held { 0 } else { self.pieces.len().min(self.freed + self.depth) }
    }

    /// The pieces in the first `rounds` rounds.
    pub fn pieces_within(&self, rounds: usize) -> usize {
        rounds.saturating_sub(self.first_round).min(self.pieces.len())
    }

    pub fn piece_of_round(&self, round: usize) -> Option<usize> {
        round.checked_sub(self.first_round).filter(|&piece| piece < self.pieces.len())
    }

    pub fn has_ring(&self) -> bool {
        self.depth < self.pieces.len()
    }

    /// Counts the pieces before `end` as posted, and returns those that were not.
    pub fn post_up_to(&mut self, end: usize) -> Range<usize> {
        let start = std::mem::replace(&mut self.posted, end);
        self.pieces.start + start..self.pieces.start + end
    }

    /// Enters how many pieces have left places of this rank.
    pub fn set_left(&mut self, pieces: usize) {
        (self.done, self.freed) = (pieces, pieces);
    }
}

/// What is decided for a message before it is laid out.
pub(super) struct Routing {
    pub is_own: bool,
    pub home: BufferKind,
    pub first_round: usize,
    pub has_ring: bool,
}

fn piece_bytes(piece: &Patch, element_bytes: usize, fields: usize) -> usize {
    fields * (piece.end() * element_bytes).next_multiple_of(CACHE_LINE)
}

impl Messages {
    /// What `new` allocates for a message.
    pub(super) fn bytes_for(message: &Message) -> usize {
        size_of::<MessageProgress>()
            + message.pieces.len() * size_of::<(Span, usize, Range<usize>)>()
    }

    pub(super) fn new(
        messages: Vec<Message>,
        (element_bytes, fields): (usize, usize),
        route: impl Fn(usize, &Message) -> Routing,
    ) -> Messages {
        let piece_bytes = |piece| piece_bytes(piece, element_bytes, fields);
        let mut offsets = Vec::with_capacity(messages.iter().map(|m| m.pieces.len()).sum());
        let mut streams = Vec::with_capacity(messages.len());
        let mut ends = [0; BufferKind::Array as usize + 1];
        for (index, message) in messages.iter().enumerate() {
            let Routing { is_own, home, first_round, has_ring } = route(index, message);
            let (sizes, count) = (message.pieces.iter().map(piece_bytes), message.pieces.len());
            let depth =
                if has_ring && home != BufferKind::Array { RING_SLOTS.min(count) } else { count };
            let slot = sizes.clone().max().filter(|_| depth < count);
            let mut end = 0;
            for (index, size) in sizes.enumerate() {
                let start = slot.map_or(end, |slot| index % depth * slot);
                offsets.push(start..start + size);
                end = end.max(start + size);
            }
            let start = ends[home as usize];
            ends[home as usize] += end;
            streams.push(MessageProgress {
                peer: message.peer,
                is_own,
                home,
                bytes: start..start + end,
                pieces: message.first_piece..message.first_piece + count,
                first_round,
                depth,
                posted: 0,
                done: 0,
                taken: 0,
                freed: 0,
                is_held: false,
            });
        }
        let lengths = offsets.iter().map(Range::len).collect();
        Messages {
            is_far: !streams.iter().any(MessageProgress::has_ring)
                && ends.iter().sum::<usize>() > gridloom_kernels::CACHED_BYTES,
            messages,
            places: vec![Span::EMPTY; offsets.len()],
            lengths,
            offsets,
            streams,
            fields,
            most_fields: fields,
        }
    }

    /// Lets only as much of each place travel as smaller elements, or fewer fields, fill.
    pub(super) fn narrow(&mut self, element_bytes: usize, fields: usize) {
        self.fields = fields;
        let pieces = self.messages.iter().flat_map(|message| &message.pieces);
        for (length, piece) in self.lengths.iter_mut().zip(pieces) {
            *length = piece_bytes(piece, element_bytes, fields);
        }
    }

    /// The part of a piece's place that this run's fields have.
    pub(super) fn filled(&self, piece: usize) -> Span {
        let place = self.places[piece];
        place.part(0..place.len() / self.most_fields * self.fields)
    }

    /// The pieces as a pass reads or writes them.
    pub fn memory(&self) -> MessageMemory<'_> {
        let &Messages { ref messages, ref places, fields, most_fields, is_far, .. } = self;
        MessageMemory { messages, places, fields, most_fields, is_far }
    }

    /// The bytes that this traffic takes of a home.
    pub(super) fn bytes(&self, home: BufferKind) -> usize {
        let last = self.streams.iter().rfind(|stream| stream.home == home);
        last.map_or(0, |stream| stream.bytes.end)
    }

    /// The sizes of a message's places.
    pub(super) fn sizes(&self, stream: &MessageProgress) -> impl Iterator<Item = usize> + Clone {
        self.offsets[stream.pieces.clone()].iter().map(Range::len)
    }

    pub(super) fn largest_piece(&self) -> usize {
        self.offsets.iter().map(Range::len).max().unwrap_or(0)
    }

    /// Each by its message and its index there.
    pub(super) fn pieces_of_chunk(
        &self,
        chunk: usize,
    ) -> impl Iterator<Item = (usize, usize)> + Clone {
        let pieces = self.messages.iter().map(move |message| message.piece_of_chunk(chunk));
        pieces.enumerate().filter_map(|(message, index)| Some((message, index?)))
    }

    /// The other ranks.
    pub(super) fn peers(&self) -> impl Iterator<Item = usize> {
        self.streams.iter().filter(|stream| !stream.is_own).map(|stream| stream.peer)
    }

    pub(super) fn unfinished_peers(&self) -> Vec<usize> {
        let unfinished = self.streams.iter().filter(|s| !s.is_own && s.done < s.pieces.len());
        unfinished.map(|stream| stream.peer).collect()
    }

    /// Places the messages that live in `home`, which is `memory`.
    pub(super) fn house(&mut self, home: BufferKind, memory: Span) {
        for index in 0..self.streams.len() {
            if self.streams[index].home == home {
                self.place(index, memory, self.streams[index].bytes.start);
            }
        }
    }

    /// Places one message, from byte `start` of `memory` on.
    pub(super) fn place(&mut self, message: usize, memory: Span, start: usize) {
        for piece in self.streams[message].pieces.clone() {
            let bytes = &self.offsets[piece];
            self.places[piece] = memory.part(start + bytes.start..start + bytes.end);
        }
    }

    pub(super) fn restart(&mut self) {
        for stream in &mut self.streams {
            (stream.posted, stream.done, stream.taken, stream.freed) = (0, 0, 0, 0);
        }
    }

    /// Whether the places are used again and again within a run.
    pub fn has_rings(&self) -> bool {
        self.streams.iter().any(MessageProgress::has_ring)
    }
}

impl ExchangeState {
    /// For a plan on a GPU, whether a message's pieces lie on the host.
    pub fn stages(&self, stream: &MessageProgress) -> bool {
        match stream.home {
            BufferKind::Workspace => self.space == Space::Host,
            _ => !self.mode.method.needs_gpu(),
        }
    }

    /// Every rank that this one sends to or receives from.
    pub fn peers(&self) -> Vec<usize> {
        self.sends.peers().chain(self.receives.peers()).collect()
    }
}
