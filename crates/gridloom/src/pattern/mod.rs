//! Who sends what to whom, and in which order it lies on the wire. A pattern is plain data: it
//! knows no device or element type.

mod folds;
mod halo;
mod load;
mod redistribution;
mod route;
mod selection;

use std::ops::Range;

pub(crate) use folds::{ARRIVALS, Folds, FoldsBuilder, LOOKAHEAD, READS, Row, Rows, Shape, WRITES};
pub(crate) use halo::{Domain, Frame, Image};
pub use load::Load;
pub(crate) use redistribution::{Chunking, Slices, Wire, redistribution, spread_stride};
pub(crate) use route::{Route, Step};
pub(crate) use selection::{Loop, Loops, Patch, Selection};

use crate::layout::Region;

/// One rank's part in an exchange.
#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    /// Starting with the next rank, so that the ranks do not all address one peer at once.
    pub sends: Vec<Message>,
    pub receives: Vec<Message>,
}

impl Pattern {
    /// Messages of one piece, whose contents the operation arranges. Each is a peer and a length.
    pub fn flat([sends, receives]: [impl Iterator<Item = (usize, usize)>; 2]) -> Pattern {
        let message = |(first_piece, (peer, len))| {
            let pieces = vec![Patch::line(len)];
            Message { peer, axis: None, first_chunk: 0, first_piece, pieces }
        };
        let [sends, receives] = [sends, receives].map(|all| all.enumerate().map(message).collect());
        Pattern { sends, receives }
    }

    /// The pieces sent or the pieces received, whichever are more.
    pub fn pieces(&self) -> usize {
        let count = |messages: &[Message]| messages.iter().map(|m| m.pieces.len()).sum::<usize>();
        count(&self.sends).max(count(&self.receives))
    }

    /// The same for a rank that copies its own block itself. Its message to itself comes last.
    pub fn without(mut self, rank: usize) -> Pattern {
        self.sends.pop_if(|message| message.peer == rank);
        self.receives.pop_if(|message| message.peer == rank);
        self
    }
}

/// All that travels between this rank and one peer. Sender and receiver compute the same pieces.
#[derive(Debug, Clone)]
pub(crate) struct Message {
    pub peer: usize,
    /// The axis along which the pieces follow each other, if they are slices.
    axis: Option<usize>,
    /// The sender produces its pieces in chunks, each with at most one piece of a message. This
    /// is the chunk of the first; the others follow.
    pub first_chunk: usize,
    /// How many pieces the earlier messages have.
    pub first_piece: usize,
    /// Offsets count from the piece's own place.
    pub pieces: Vec<Patch>,
}

impl Message {
    pub fn chunks(&self) -> Range<usize> {
        self.first_chunk..self.first_chunk + self.pieces.len()
    }

    /// The index of the piece that a chunk contributes.
    pub fn piece_of_chunk(&self, chunk: usize) -> Option<usize> {
        self.chunks().contains(&chunk).then(|| chunk - self.first_chunk)
    }

    /// The points that it carries.
    pub fn volume(&self) -> usize {
        self.pieces.iter().map(|piece| piece.region.volume()).sum()
    }

    /// The indices of the pieces that can meet `region`.
    #[inline]
    pub fn pieces_near(&self, region: &Region) -> Range<usize> {
        let Some(axis) = self.axis else {
            return 0..self.pieces.len();
        };
        let wanted = region.range(axis);
        let along = |piece: &Patch| piece.region.range(axis);
        let first = (self.pieces).partition_point(|piece| along(piece).end <= wanted.start);
        first..self.pieces.partition_point(|piece| along(piece).start < wanted.end)
    }
}
