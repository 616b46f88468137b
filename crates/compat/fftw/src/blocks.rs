//! FFTW's block distribution: each rank in turn gets one block of an axis, until none is left.

use std::ops::Range;

/// The length of the blocks into which `ranks` divide `points`. FFTW's default is written as 0.
pub fn block_length(given: usize, points: usize, ranks: usize) -> usize {
    if given == 0 { points.div_ceil(ranks) } else { given }
}

/// The points that `rank` holds of an axis.
pub fn block_of(rank: usize, length: usize, points: usize) -> Range<usize> {
    let border = |rank: usize| rank.saturating_mul(length).min(points);
    border(rank)..border(rank + 1)
}

/// What a `local_size` function says about one rank.
#[derive(Default)]
pub struct LocalSize {
    /// The elements that hold the rank's block of each axis.
    pub elements: [isize; 2],
    /// The length and the start of its block of each axis.
    pub blocks: [[isize; 2]; 2],
}

impl LocalSize {
    /// The blocks of the first two axes of `shape`, or twice that of its only axis. Each point has
    /// `fields` elements.
    pub fn new(
        shape: &[isize],
        fields: isize,
        given_blocks: [isize; 2],
        (rank, ranks): (usize, usize),
    ) -> LocalSize {
        let mut size = LocalSize::default();
        for (side, given) in given_blocks.into_iter().enumerate().filter(|_| !shape.is_empty()) {
            let axis = side.min(shape.len() - 1);
            let [given, points] = [given, shape[axis]].map(|number| number.max(0) as usize);
            let block = block_of(rank, block_length(given, points, ranks), points);
            let others = (0..shape.len()).filter(|&other| other != axis).map(|other| shape[other]);
            let points = others.fold(block.len() as isize, isize::saturating_mul);
            // A rank that holds nothing still gets an array, and its block starts at 0.
            size.elements[side] = points.max(1).saturating_mul(fields);
            size.blocks[side] = [block.len(), if block.is_empty() { 0 } else { block.start }]
                .map(|number| number as isize);
        }
        size
    }
}
