//! Indexed selections. Each row of a table combines the elements that it reads, in order, and
//! writes the result to others. Gathering, packing and scattering are all this.
//!
//! Rows stay near the order in which they were added, so a table of groups by address goes through
//! memory once. Within each block, rows of one shape lie together, so loops have fixed lengths.

use crate::{Result, memory};

/// Few enough for a block's indices and most of its elements to stay in a core's caches.
const BLOCK_INDICES: usize = 2048;

#[derive(Debug, Default)]
pub(crate) struct Folds {
    indices: Vec<u32>,
    runs: Vec<Run>,
    /// Where the runs of each block end.
    blocks: Vec<usize>,
    /// One past the last element that it reads, and the same for those that it writes.
    pub reach: [usize; 2],
}

/// The lengths of a row's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub reads: usize,
    /// `None` if it writes the indices that it reads, which are then stored once.
    pub writes: Option<usize>,
}

impl Shape {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.reads + self.writes.unwrap_or(0)
    }

    /// What a row reads, and what it writes.
    #[inline(always)]
    pub fn split(self, row: &[u32]) -> (&[u32], &[u32]) {
        if self.writes.is_some() { row.split_at(self.reads) } else { (row, row) }
    }
}

/// Rows of one shape, and where their indices end.
#[derive(Debug)]
struct Run(Shape, usize);

impl Folds {
    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// The rows of each shape in a block.
    #[inline]
    pub fn block(&self, block: usize) -> impl Iterator<Item = (Shape, &[u32])> {
        let first = block.checked_sub(1).map_or(0, |before| self.blocks[before]);
        (first..self.blocks[block]).map(|run| {
            let start = run.checked_sub(1).map_or(0, |before| self.runs[before].1);
            let Run(shape, end) = self.runs[run];
            (shape, &self.indices[start..end])
        })
    }

    /// What each row reads, and what it writes.
    pub fn rows(&self) -> impl Iterator<Item = (&[u32], &[u32])> {
        let runs = (0..self.blocks()).flat_map(|block| self.block(block));
        runs.flat_map(|(shape, rows)| rows.chunks_exact(shape.len()).map(move |r| shape.split(r)))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.indices[..]) + size_of_val(&self.runs[..]) + size_of_val(&self.blocks[..])
    }
}

pub(crate) struct FoldsBuilder {
    folds: Folds,
    /// The rows of the open block, by shape.
    open: Vec<(Shape, Vec<u32>)>,
    open_indices: usize,
}

impl FoldsBuilder {
    /// For rows with at most this many indices in all.
    pub fn new(most_indices: usize) -> Result<FoldsBuilder> {
        let folds = Folds { indices: memory::reserved(most_indices)?, ..Folds::default() };
        Ok(FoldsBuilder { folds, open: Vec::new(), open_indices: 0 })
    }

    /// No row may write an element that another uses in the same memory.
    pub fn push(&mut self, reads: &[u32], writes: &[u32]) {
        let is_same = std::ptr::eq(reads, writes);
        let shape = Shape { reads: reads.len(), writes: (!is_same).then_some(writes.len()) };
        let position = self.open.iter().position(|(other, _)| *other == shape);
        let position = position.unwrap_or_else(|| {
            self.open.push((shape, Vec::new()));
            self.open.len() - 1
        });
        let rows = &mut self.open[position].1;
        for (side, list) in [reads, writes].into_iter().enumerate() {
            for &index in list {
                self.folds.reach[side] = self.folds.reach[side].max(index as usize + 1);
                rows.extend((side == 0 || !is_same).then_some(index));
            }
        }
        self.open_indices += shape.len();
        if self.open_indices >= BLOCK_INDICES {
            self.close_block();
        }
    }

    fn close_block(&mut self) {
        self.open.retain(|(_, rows)| !rows.is_empty());
        for (shape, rows) in &mut self.open {
            self.folds.indices.append(rows);
            self.folds.runs.push(Run(*shape, self.folds.indices.len()));
        }
        self.folds.blocks.push(self.folds.runs.len());
        self.open_indices = 0;
    }

    pub fn finish(mut self) -> Folds {
        if self.open_indices > 0 {
            self.close_block();
        }
        self.folds.indices.shrink_to_fit();
        self.folds
    }
}
