//! The pieces of one message.

use std::ops::Range;

use super::{Patch, Region};

/// All that travels between this rank and one peer. Sender and receiver compute the same pieces.
#[derive(Debug, Clone)]
pub struct Message {
    pub peer: usize,
    /// The axis along which the pieces follow each other, if they are slices.
    pub axis: Option<usize>,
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
