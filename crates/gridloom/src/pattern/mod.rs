//! Who sends what to whom, and in which order it lies on the wire. A pattern is plain data: it
//! knows no communicator, device or element type.

mod redistribution;
mod selection;

use std::ops::Range;

pub(crate) use redistribution::{Chunking, Wire, redistribution, spread_stride};
pub(crate) use selection::{Loop, Loops, Patch, Selection};

use crate::layout::Region;

/// One rank's part in an exchange. What it keeps for itself is a message like any other, which
/// transports write straight into the inbox.
#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    /// Starting with the next rank, so that the ranks do not all address one peer at once.
    pub sends: Vec<Message>,
    pub receives: Vec<Message>,
    /// The parts of this rank's box, in the order in which they are produced and sent.
    pub chunks: Vec<Region>,
}

impl Pattern {
    /// The pieces sent or the pieces received, whichever are more.
    pub fn pieces(&self) -> usize {
        let count = |messages: &[Message]| messages.iter().map(|m| m.pieces.len()).sum::<usize>();
        count(&self.sends).max(count(&self.receives))
    }
}

/// All that travels between this rank and one peer. Sender and receiver compute the same pieces.
#[derive(Debug, Clone)]
pub(crate) struct Message {
    pub peer: usize,
    /// The axis along which the pieces follow each other.
    axis: usize,
    /// The sender's chunk that the first piece belongs to.
    first_chunk: usize,
    /// Offsets count from the start of the message.
    pub pieces: Vec<Patch>,
}

impl Message {
    /// The elements of the message, padding included.
    pub fn len(&self) -> usize {
        self.pieces.last().map_or(0, |piece| extent(piece).end)
    }

    /// What the sender's chunk contributes.
    pub fn piece_of_chunk(&self, chunk: usize) -> Option<&Patch> {
        self.pieces.get(chunk.checked_sub(self.first_chunk)?)
    }

    /// The pieces that can meet `region`.
    #[inline]
    pub fn pieces_near(&self, region: &Region) -> &[Patch] {
        let wanted = region.range(self.axis);
        let along = |piece: &Patch| piece.region.range(self.axis);
        let first = (self.pieces).partition_point(|piece| along(piece).end <= wanted.start);
        let end = (self.pieces).partition_point(|piece| along(piece).start < wanted.end);
        &self.pieces[first..end]
    }
}

/// The elements of its message that a piece covers.
pub(crate) fn extent(piece: &Patch) -> Range<usize> {
    piece.offset..piece.select(&piece.region).end()
}
