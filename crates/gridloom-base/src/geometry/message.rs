//! A message between two ranks, and the pieces in which it travels.

use std::ops::Range;

use super::{Patch, Region};

/// All that travels between this rank and one peer. Sender and receiver compute the same pieces.
#[derive(Debug, Clone)]
pub struct Message {
    /// The rank at the other end.
    pub peer: usize,
    /// The axis along which the pieces follow each other, if they are slices.
    pub axis: Option<usize>,
    /// The chunk that holds the first piece. The sender packs chunk by chunk, and each later chunk
    /// holds the next piece of this message.
    pub first_chunk: usize,
    /// The number of pieces in all earlier messages, which is the first piece's index among all.
    pub first_piece: usize,
    /// The points of each piece. Offsets count from the start of the piece's own memory.
    pub pieces: Vec<Patch>,
}

impl Message {
    /// The chunks that hold a piece of this message.
    #[inline]
    pub fn chunks(&self) -> Range<usize> {
        self.first_chunk..self.first_chunk + self.pieces.len()
    }

    /// The index of this message's piece in `chunk`, if it has one.
    #[inline]
    pub fn piece_of_chunk(&self, chunk: usize) -> Option<usize> {
        self.chunks().contains(&chunk).then(|| chunk - self.first_chunk)
    }

    /// The number of points in the message.
    pub fn volume(&self) -> usize {
        self.pieces.iter().map(|piece| piece.region.volume()).sum()
    }

    /// A range of pieces that includes all that overlap `region`.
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
