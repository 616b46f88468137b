//! A pass: one trip of a rank's box through the caches, transforming some axes on the way.
//!
//! The box is cut into blocks that are whole along those axes. A thread takes a block through one
//! sweep per axis, by way of a buffer of its own. A pass over no axes is a copy.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::copy::Mover;
use super::knob;
use super::lines::{Direction, Line, LinePlanner};
use super::simd;
use super::storage::{Located, Storage};
use super::sweep::{Side, Sweep};
use crate::comm::Team;
use crate::layout::{Dims, Region, filled, grow};
use crate::memory::{CACHE_LINE, Span};
use crate::options::Simd;
use crate::pattern::Patch;

/// Less work than this does not pay for waking a thread.
const LEAST_BYTES_PER_THREAD: usize = 32 << 10;
/// Enough blocks for a thread that falls behind to hold up the others only briefly.
const BLOCKS_PER_THREAD: usize = 8;

/// What a pass is to do. A real axis shows in the sides, whose element sizes then differ.
#[derive(Debug, Clone)]
pub(crate) struct PassSpec {
    /// In the order of execution.
    pub axes: Dims,
    pub source: Side,
    pub sink: Side,
    pub direction: Direction,
    pub scale: f64,
}

pub(crate) struct Pass {
    sweeps: Vec<Sweep>,
    /// For a pass without sweeps.
    mover: Mover,
    block_extent: Dims,
    block_order: Dims,
    /// The buffer between sweeps.
    block_strides: Dims,
    block_bytes: usize,
    threads: usize,
}

impl Pass {
    pub fn new(spec: &PassSpec, planner: &mut LinePlanner, simd: Simd, threads: usize) -> Pass {
        let PassSpec {
            axes, source, sink, ..
        } = spec;
        // The complex side sets the size of a block, and the physical side the order within it.
        let complex = if source.element_bytes > sink.element_bytes {
            source
        } else {
            sink
        };
        let (physical, rows) = match spec.direction {
            Direction::Forward => (source, axes.first()),
            Direction::Inverse => (sink, axes.last()),
        };
        let bytes = complex.count.iter().product::<usize>() * complex.element_bytes;
        let threads = threads.min(bytes / LEAST_BYTES_PER_THREAD).max(1);

        let mut extent = filled(1, source.count.len());
        for &axis in axes {
            extent[axis] = complex.count[axis].max(1);
        }
        if let [axis] = axes[..] {
            extent = Sweep::tile_extent(axis, source, sink);
        } else {
            for side in [source, sink] {
                let run = if axes.is_empty() { 512 } else { 2 * CACHE_LINE };
                Side {
                    count: complex.count,
                    ..*side
                }
                .ensure_runs(&mut extent, run);
            }
        }
        let block_order = match axes[..] {
            [axis] => Sweep::strided_side(axis, source, sink).order,
            _ => physical.order,
        };
        let wanted = if axes.len() > 1 {
            knob("BB", 16) << 10
        } else {
            1 << 20
        };
        let fair = if threads > 1 {
            bytes / (threads * BLOCKS_PER_THREAD)
        } else {
            bytes
        };
        let lanes = block_order
            .iter()
            .rev()
            .copied()
            .filter(|axis| !axes.contains(axis));
        grow(
            &mut extent,
            &complex.count,
            lanes,
            wanted.min(fair) / complex.element_bytes,
        );

        let others = physical
            .order
            .iter()
            .copied()
            .filter(|axis| Some(axis) != rows);
        let block = Side {
            count: extent,
            order: others.chain(rows.copied()).collect(),
            element_bytes: complex.element_bytes,
            is_far: false,
        };
        let block_strides = block.buffer_strides(&extent, block.order[extent.len() - 1]);
        let whole_block = Region::whole(&extent);
        let block_len = Patch::new(whole_block, block_strides)
            .select(&whole_block)
            .end();

        let sweep = |(index, &axis): (usize, &usize)| {
            let is_last = index + 1 == axes.len();
            let within_block = |side: &Side| {
                let mut count = extent;
                count[axis] = side.count[axis];
                Side { count, ..*side }
            };
            let from = if index == 0 {
                within_block(source)
            } else {
                block
            };
            let to = if is_last { within_block(sink) } else { block };
            let line = Line {
                length: from.count[axis].max(to.count[axis]),
                is_real: from.element_bytes != to.element_bytes,
                direction: spec.direction,
                scale: if is_last { spec.scale } else { 1.0 },
            };
            Sweep::new(axis, planner.plan(line, simd), (&from, &to), simd)
        };
        let sweeps = if bytes == 0 {
            Vec::new()
        } else {
            axes.iter().enumerate().map(sweep).collect()
        };
        let mut block_extent = extent;
        for &axis in axes {
            block_extent[axis] = sink.count[axis].max(1);
        }
        Pass {
            block_bytes: match sweeps.len() {
                0 | 1 => 0,
                _ => (block_len * block.element_bytes).next_multiple_of(CACHE_LINE),
            },
            sweeps,
            mover: Mover {
                simd,
                element_bytes: sink.element_bytes,
                stream: sink.is_far,
            },
            block_extent,
            block_order,
            block_strides,
            threads,
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    fn scratch_bytes_per_thread(&self) -> usize {
        let tiles = self.sweeps.iter().map(Sweep::scratch_bytes).max();
        (self.block_bytes + tiles.unwrap_or(0)).next_multiple_of(CACHE_LINE)
    }

    pub fn scratch_bytes(&self) -> usize {
        self.threads * self.scratch_bytes_per_thread()
    }

    /// Fills `region` of the sink, which must be whole along the transformed axes.
    ///
    /// # Safety
    /// The memories are live; nobody else writes the source or uses the scratch and this region
    /// of the sink. Source and sink are apart, or else the same.
    pub unsafe fn run(
        &self,
        region: &Region,
        (source, sink): (&Storage, &Storage),
        scratch: Span,
        team: &mut Team,
    ) {
        let blocks = region.tiles(&self.block_extent, &self.block_order);
        let next = AtomicUsize::new(0);
        let each = self.scratch_bytes_per_thread();
        team.run(self.threads.min(blocks.len()).max(1), &|member| {
            let scratch = scratch.part(member * each..(member + 1) * each);
            while let Some(block) = blocks.get(next.fetch_add(1, Ordering::Relaxed)) {
                // SAFETY: as promised; each block and each scratch goes to one thread.
                unsafe { self.run_block(block, source, sink, scratch) };
            }
            simd::fence();
        });
    }

    unsafe fn run_block(&self, block: Region, source: &Storage, sink: &Storage, scratch: Span) {
        if self.sweeps.is_empty() {
            return source.for_each_part(&block, |held, from| {
                let patch = from.patch(held);
                sink.for_each_part(held, |part, to| {
                    // SAFETY: as promised.
                    unsafe {
                        self.mover
                            .copy(&Located::new(from.memory, &patch, part), &to)
                    }
                });
            });
        }
        // Between sweeps the data is complex, whatever it is on either side.
        let block = self.sweeps[self.sweeps.len() - 1].input_region(&block);
        let patch = Patch::new(block, self.block_strides);
        let buffer = Storage::Array(&patch, scratch.part(0..self.block_bytes));
        let tiles = scratch.part(self.block_bytes..scratch.len());
        for (index, sweep) in self.sweeps.iter().enumerate() {
            let from = if index == 0 { source } else { &buffer };
            let to = if index + 1 == self.sweeps.len() {
                sink
            } else {
                &buffer
            };
            // SAFETY: as promised.
            unsafe { sweep.run(&block, from, to, tiles) };
        }
    }
}
