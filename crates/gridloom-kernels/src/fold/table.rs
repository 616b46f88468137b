//! Indexed selections. Each row of a table combines the elements that it reads, then that result
//! with those of other ranks, and writes the total. Packing, local sums and unpacking are all this.
//!
//! Rows stay near the order in which they were added, so a table of groups by address goes through
//! memory once. Within each block, rows of one shape lie together, so loops have fixed lengths.

use crate::Result;
use crate::memory::{self, PlanBytes, TryGrow};

/// Few enough for a block's indices and elements to stay in a core's own caches.
const BLOCK_INDICES: usize = 1024;
/// How many indices ahead a kernel may look, to fetch their elements in time.
pub const LOOKAHEAD: usize = 384;

/// The lists of a row. Each counts in a memory of its own.
pub const READS: usize = 0;
pub const ARRIVALS: usize = 1;
pub const WRITES: usize = 2;

#[derive(Debug, Default)]
pub struct Folds {
    /// Each list of all rows. Unless it is empty, it ends in [`LOOKAHEAD`] zeros.
    indices: [Vec<u32>; 3],
    runs: Vec<Run>,
    /// Where the runs of each block end.
    blocks: Vec<usize>,
    _counted: PlanBytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// The stored length of each list. With no writes, a row writes the elements that it reads.
    pub lengths: [usize; 3],
    /// How many arrivals are combined before the row's own result.
    pub turn: usize,
    /// The message that its arrivals lie in, and the one that its writes do if they lie in one.
    pub messages: [usize; 2],
}

/// One row, to be added to a table.
#[derive(Clone, Copy, Default)]
pub struct Row<'a> {
    pub reads: &'a [u32],
    pub arrivals: &'a [u32],
    /// Not empty. If it is the very slice that `reads` is, it is stored once.
    pub writes: &'a [u32],
    /// Both as in [`Shape`].
    pub turn: usize,
    pub messages: [usize; 2],
}

impl Shape {
    /// The list that has what the row writes.
    #[inline(always)]
    pub fn written(self) -> usize {
        if self.lengths[WRITES] == 0 { READS } else { WRITES }
    }
}

/// Rows of one shape.
#[derive(Debug)]
struct Run {
    shape: Shape,
    rows: usize,
    starts: [usize; 3],
    reach: [usize; 3],
}

/// The same with their indices, each list going on to the end of the table.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub shape: Shape,
    pub count: usize,
    pub indices: [&'a [u32]; 3],
    /// One past the last element of each list.
    pub reach: [usize; 3],
}

impl Folds {
    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    #[inline]
    pub fn block(&self, block: usize) -> impl Iterator<Item = Rows<'_>> {
        let first = block.checked_sub(1).map_or(0, |before| self.blocks[before]);
        self.runs[first..self.blocks[block]].iter().map(|run| Rows {
            shape: run.shape,
            count: run.rows,
            reach: run.reach,
            indices: std::array::from_fn(|list| &self.indices[list][run.starts[list]..]),
        })
    }

    pub fn indices(&self) -> [&[u32]; 3] {
        self.indices.each_ref().map(Vec::as_slice)
    }

    /// What each row writes.
    pub fn writes(&self) -> impl Iterator<Item = &[u32]> {
        let runs = (0..self.blocks()).flat_map(|block| self.block(block));
        runs.flat_map(|Rows { shape, count, indices, .. }| {
            indices[shape.written()].chunks(shape.lengths[shape.written()]).take(count)
        })
    }

    pub fn bytes(&self) -> usize {
        let indices: usize = self.indices.iter().map(|list| size_of_val(&list[..])).sum();
        indices + size_of_val(&self.runs[..]) + size_of_val(&self.blocks[..])
    }
}

/// No row may write an element that another uses in the same memory.
#[derive(Default)]
pub struct FoldsBuilder {
    folds: Folds,
    /// The rows of the open block, by shape: how many, and their indices.
    open: Vec<(Shape, usize, [Vec<u32>; 3])>,
    open_indices: usize,
}

impl FoldsBuilder {
    /// For lists of about this many indices in all.
    pub fn with_room(indices: usize) -> Result<FoldsBuilder> {
        let room = || memory::reserved(indices + LOOKAHEAD);
        let folds = Folds { indices: [room()?, room()?, room()?], ..Folds::default() };
        Ok(FoldsBuilder { folds, ..FoldsBuilder::default() })
    }

    #[inline]
    pub fn push(&mut self, Row { reads, arrivals, writes, turn, messages }: Row) -> Result<()> {
        let row = [reads, arrivals, if std::ptr::eq(reads, writes) { &[] } else { writes }];
        // The first two values commute.
        let turn = if turn == 1 || reads.is_empty() { 0 } else { turn };
        let shape = Shape { lengths: row.map(<[_]>::len), turn, messages };
        let position = self.open.iter().rposition(|(other, ..)| *other == shape);
        let position = position.unwrap_or_else(|| {
            self.open.push((shape, 0, Default::default()));
            self.open.len() - 1
        });
        let (_, rows, lists) = &mut self.open[position];
        *rows += 1;
        for (list, indices) in lists.iter_mut().zip(row) {
            list.try_grow(indices.len())?;
            // They are too few for `memcpy` to pay.
            indices.iter().for_each(|&index| list.push(index));
        }
        self.open_indices += reads.len().max(writes.len());
        if self.open_indices >= BLOCK_INDICES { self.close_block() } else { Ok(()) }
    }

    fn close_block(&mut self) -> Result<()> {
        let Folds { indices, runs, blocks, .. } = &mut self.folds;
        self.open.retain(|&(_, rows, _)| rows > 0);
        for (shape, rows, lists) in &mut self.open {
            let starts = indices.each_ref().map(Vec::len);
            let end = |list: usize| lists[list].iter().max().map_or(0, |&last| last as usize + 1);
            let reach = [READS, ARRIVALS, shape.written()].map(end);
            runs.try_push(Run { shape: *shape, rows: std::mem::take(rows), starts, reach })?;
            for (all, list) in indices.iter_mut().zip(lists) {
                all.try_grow(list.len())?;
                all.append(list);
            }
        }
        self.open_indices = 0;
        blocks.try_push(runs.len())
    }

    pub fn finish(mut self) -> Result<Folds> {
        if self.open_indices > 0 {
            self.close_block()?;
        }
        for list in &mut self.folds.indices {
            list.try_extend(std::iter::repeat_n(0, if list.is_empty() { 0 } else { LOOKAHEAD }))?;
            list.shrink_to_fit();
        }
        Ok(Folds { _counted: PlanBytes::new(self.folds.bytes()), ..self.folds })
    }
}
