//! The tables of indices that drive a gather-scatter.
//!
//! Each row of a table combines the local elements that it reads, combines that result with the
//! *arrivals* from other ranks, and writes the total. Packing, local sums and unpacking are all
//! such tables.
//!
//! Rows stay near the order in which they were added, so a table of groups sorted by address goes
//! through memory once. A table is cut into blocks. Within a block, rows of one shape lie together,
//! so that loops have fixed lengths.

use gridloom_base::Result;
use gridloom_base::memory::{self, PlanBytes, TryGrow};

/// The indices in a block: few enough for them and their elements to stay in a core's own caches.
const BLOCK_INDICES: usize = 1024;
/// How many indices ahead the kernel prefetches elements.
pub(super) const PREFETCH_INDICES: usize = 384;

/// A table is *small* if it has fewer blocks than threads would share, and reaches so few entries that they stay
/// in a core's own caches. Blocks and prefetches then only cost time.
const SMALL_BLOCKS: usize = 32;
const SMALL_REACH: usize = 1 << 16;

/// The positions of a row's three lists of indices, in arrays with an entry for each list.
pub(super) const READS: usize = 0;
pub(super) const ARRIVALS: usize = 1;
pub(super) const WRITES: usize = 2;

/// A table of rows, made by a [`FoldsBuilder`].
#[derive(Debug, Default)]
pub struct Folds {
    /// The reads, arrivals and writes of all rows. A list that is not empty ends in
    /// [`PREFETCH_INDICES`] zeros.
    indices: [Vec<u32>; 3],
    runs: Vec<Run>,
    /// For each block, the end of its entries in `runs`.
    blocks: Vec<usize>,
    /// If the table is small, all its rows again as one run of each shape.
    joined: Vec<Run>,
    _counted: PlanBytes,
}

/// What the rows that one loop runs have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RowShape {
    /// The number of reads, arrivals and stored writes. With no stored writes, a row writes the
    /// elements that it reads.
    pub lengths: [usize; 3],
    /// How many arrivals are combined before the row's own result, so that all ranks combine in the
    /// same order.
    pub arrivals_before: usize,
    /// The index of the message that the arrivals lie in, and of the message that the writes go to.
    pub messages: [usize; 2],
}

/// One row, to be added to a table.
#[derive(Clone, Copy, Default)]
pub struct Row<'a> {
    /// The local entries to combine.
    pub reads: &'a [u32],
    /// The records of a received message to combine with them.
    pub arrivals: &'a [u32],
    /// The entries, or the records of a message, that get the total. There is at least one. If this
    /// is the very slice that `reads` is, it is stored once.
    pub writes: &'a [u32],
    /// How many of the arrivals are combined before the row's own result.
    pub arrivals_before: usize,
    /// The index of the message that the arrivals lie in, and of the message that the writes go to.
    pub messages: [usize; 2],
}

impl RowShape {
    /// The position of the list that says what a row writes.
    #[inline(always)]
    pub(super) fn written(self) -> usize {
        if self.lengths[WRITES] == 0 { READS } else { WRITES }
    }
}

/// Consecutive rows of one shape, as the table stores them.
#[derive(Debug, Clone, Copy)]
struct Run {
    shape: RowShape,
    rows: usize,
    /// Where the run begins in each list.
    starts: [usize; 3],
    reach: [usize; 3],
}

/// Consecutive rows of one shape, with their indices.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The shape of every row.
    pub shape: RowShape,
    /// The number of rows.
    pub count: usize,
    /// The reads, arrivals and writes, each from the first of these rows to the end of the table.
    pub indices: [&'a [u32]; 3],
    /// One past the largest index that these rows read, take as an arrival, and write.
    pub(super) reach: [usize; 3],
}

impl Folds {
    /// The number of blocks. Different threads may run different blocks at once.
    #[inline]
    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// The rows of one block, by shape.
    #[inline]
    pub fn block(&self, block: usize) -> impl Iterator<Item = Rows<'_>> {
        let first = block.checked_sub(1).map_or(0, |before| self.blocks[before]);
        self.rows(&self.runs[first..self.blocks[block]])
    }

    /// Whether the table is best run [whole](super::ReduceKernel::run_whole), and not block by block.
    #[inline]
    pub fn is_small(&self) -> bool {
        !self.joined.is_empty()
    }

    /// All rows of a small table, by shape.
    #[inline]
    pub(super) fn joined(&self) -> impl Iterator<Item = Rows<'_>> {
        self.rows(&self.joined)
    }

    /// Moves the indices of all runs of one shape together, and lists them in `joined`.
    fn join_runs(&mut self) -> Result<()> {
        let key =
            |RowShape { lengths, arrivals_before, messages }| (lengths, arrivals_before, messages);
        let mut by_shape = memory::collected(self.runs.iter_mut().enumerate())?;
        by_shape.sort_unstable_by_key(|(position, run)| (key(run.shape), *position));
        let mut moved: [Vec<u32>; 3] = Default::default();
        for (_, run) in by_shape {
            for (list, moved) in moved.iter_mut().enumerate() {
                let start = std::mem::replace(&mut run.starts[list], moved.len());
                let indices = &self.indices[list][start..][..run.rows * run.shape.lengths[list]];
                moved.try_extend(indices.iter().copied())?;
            }
            match self.joined.last_mut().filter(|joined| joined.shape == run.shape) {
                Some(joined) => {
                    joined.rows += run.rows;
                    joined.reach =
                        std::array::from_fn(|list| joined.reach[list].max(run.reach[list]));
                }
                None => self.joined.try_push(*run)?,
            }
        }
        self.indices = moved;
        Ok(())
    }

    #[inline]
    fn rows<'a>(&'a self, runs: &'a [Run]) -> impl Iterator<Item = Rows<'a>> {
        runs.iter().map(|run| Rows {
            shape: run.shape,
            count: run.rows,
            reach: run.reach,
            indices: std::array::from_fn(|list| &self.indices[list][run.starts[list]..]),
        })
    }

    /// The reads, arrivals and writes of the whole table.
    pub fn indices(&self) -> [&[u32]; 3] {
        self.indices.each_ref().map(Vec::as_slice)
    }

    /// The indices that each row writes.
    pub fn writes(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.blocks()).flat_map(|block| self.writes_of_block(block))
    }

    /// The indices that each row of one block writes.
    pub fn writes_of_block(&self, block: usize) -> impl Iterator<Item = &[u32]> {
        self.block(block).flat_map(|Rows { shape, count, indices, .. }| {
            indices[shape.written()].chunks(shape.lengths[shape.written()]).take(count)
        })
    }

    /// The size of the table.
    pub fn bytes(&self) -> usize {
        let indices: usize = self.indices.iter().map(|list| size_of_val(&list[..])).sum();
        indices
            + size_of_val(&self.runs[..])
            + size_of_val(&self.joined[..])
            + size_of_val(&self.blocks[..])
    }
}

/// Collects the rows of a table. No row may write an element that another row uses.
#[derive(Default)]
pub struct FoldsBuilder {
    folds: Folds,
    /// The rows of the unfinished block, by shape: how many there are, and their indices.
    open: Vec<(RowShape, usize, [Vec<u32>; 3])>,
    open_indices: usize,
}

impl FoldsBuilder {
    /// A builder with room for about `indices` indices in each list.
    pub fn with_room(indices: usize) -> Result<FoldsBuilder> {
        let room = || memory::reserved(indices + PREFETCH_INDICES);
        let folds = Folds { indices: [room()?, room()?, room()?], ..Folds::default() };
        Ok(FoldsBuilder { folds, ..FoldsBuilder::default() })
    }

    /// Adds a row.
    #[inline]
    pub fn push(
        &mut self,
        Row { reads, arrivals, writes, arrivals_before, messages }: Row,
    ) -> Result<()> {
        let row = [reads, arrivals, if std::ptr::eq(reads, writes) { &[] } else { writes }];
        // The first two operands commute, so one arrival before the row's result equals none.
        let arrivals_before =
            if arrivals_before == 1 || reads.is_empty() { 0 } else { arrivals_before };
        let shape = RowShape { lengths: row.map(<[_]>::len), arrivals_before, messages };
        let position = self.open.iter().rposition(|(other, ..)| *other == shape);
        let position = position.unwrap_or_else(|| {
            self.open.push((shape, 0, Default::default()));
            self.open.len() - 1
        });
        let (_, rows, lists) = &mut self.open[position];
        *rows += 1;
        for (list, indices) in lists.iter_mut().zip(row) {
            list.try_grow(indices.len())?;
            // A row has too few indices for `memcpy` to pay.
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

    /// Closes the last block and returns the table.
    pub fn finish(mut self) -> Result<Folds> {
        if self.open_indices > 0 {
            self.close_block()?;
        }
        let mut reaches = self.folds.runs.iter().flat_map(|run| run.reach);
        if self.folds.blocks() < SMALL_BLOCKS && reaches.all(|reach| reach <= SMALL_REACH) {
            self.folds.join_runs()?;
        }
        for list in &mut self.folds.indices {
            list.try_extend(std::iter::repeat_n(
                0,
                if list.is_empty() { 0 } else { PREFETCH_INDICES },
            ))?;
            list.shrink_to_fit();
        }
        Ok(Folds { _counted: PlanBytes::new(self.folds.bytes()), ..self.folds })
    }
}
