//! A pass: one trip of a rank's box through the caches, transforming some axes on the way.
//!
//! The box is cut into blocks that are whole along those axes. A thread takes a block through one
//! sweep per axis, by way of a buffer of its own. A pass over no axes is a copy.

use super::axis::{Axis, Band};
use super::lines::{Direction, LinePlanner};
use super::scratch::{Needs, Scratch};
use super::sweep::Sweep;
use crate::PassBuffer;
use crate::Result;
use crate::copy::{Mover, Traversal};
use crate::geometry::Patch;
use crate::geometry::{Dims, MAX_AXES, Region, Tiles, filled, grow};
use crate::memory::CACHE_LINE;
use crate::storage::{Located, Storage};
use crate::{KernelOptions, LEAST_BYTES_PER_THREAD};

/// Enough blocks for a thread that falls behind to hold up the others only briefly.
const BLOCKS_PER_THREAD: usize = 8;
/// Smaller blocks are joined up to these sizes.
const BUFFERED_BLOCK_BYTES: usize = 64 << 10;
const UNBUFFERED_BLOCK_BYTES: usize = 1 << 20;

/// What a pass is to do. A halved axis comes first on the way forward.
#[derive(Debug, Clone, Copy)]
pub struct PassSpec {
    /// In the order of execution.
    pub axes: Dims,
    /// For all axes of the array.
    pub tasks: [Axis; MAX_AXES],
    pub source: PassBuffer,
    pub sink: PassBuffer,
    pub direction: Direction,
    /// Each line is divided by this power of its period.
    pub scale_power: f64,
}

impl PassSpec {
    /// A box as large as the data gets, but for the zeros of a halved axis.
    fn widest(&self) -> PassBuffer {
        let [physical, mut widest] = match self.direction {
            Direction::Forward => [self.source, self.sink],
            Direction::Backward => [self.sink, self.source],
        };
        for &axis in self.axes.iter().filter(|&&axis| !self.tasks[axis].is_halved) {
            widest.count[axis] = physical.count[axis];
        }
        widest
    }

    /// The shape of a block, with the order in which blocks are visited.
    fn block(&self, most_bytes: usize) -> PassBuffer {
        let (widest, axes) = (self.widest(), &self.axes);
        let order = match (&axes[..], self.direction) {
            (&[axis], _) => PassBuffer::strided(axis, &self.source, &self.sink).order,
            (_, Direction::Forward) => self.source.order,
            (_, Direction::Backward) => self.sink.order,
        };
        let mut count = filled(1, order.len());
        axes.iter().for_each(|&axis| count[axis] = widest.count[axis].max(1));
        // A block with a buffer should stay in the cache; one without is only a unit of work.
        let (run_bytes, wanted_bytes, most_run_bytes) = match axes.len() {
            0 | 1 => (8 * CACHE_LINE, UNBUFFERED_BLOCK_BYTES, UNBUFFERED_BLOCK_BYTES),
            _ => (2 * CACHE_LINE, BUFFERED_BLOCK_BYTES, usize::MAX),
        };
        let most_elements = most_run_bytes / widest.element_bytes;
        for side in [&self.source, &self.sink] {
            PassBuffer { count: widest.count, ..*side }.widen_to_runs(
                &mut count,
                run_bytes,
                most_elements,
            );
        }
        let others = order.into_iter().rev().filter(|axis| !axes.contains(axis));
        grow(
            &mut count,
            &widest.count,
            others,
            wanted_bytes.min(most_bytes) / widest.element_bytes,
        );
        PassBuffer {
            count,
            order,
            element_bytes: widest.element_bytes,
            is_far: false,
            is_streamed: false,
        }
    }
}

/// A padded axis whose sweep lies between physical space and the buffer. The buffer then has all its
/// modes, so that this sweep needs no tile there, and the other sweeps skip those that are not kept.
struct Outermost {
    sweep: usize,
    axis: usize,
    band: Band,
    element_bytes: usize,
}

pub struct Pass {
    sweeps: Vec<Sweep>,
    outermost: Option<Outermost>,
    /// For a pass without sweeps.
    mover: Mover,
    block_extent: Dims,
    block_order: Dims,
    /// Each transformed axis, with its length in the source.
    source_lengths: Vec<(usize, usize)>,
    /// The buffer between sweeps: its lengths along the transformed axes, and its strides.
    buffer_lengths: Vec<(usize, usize)>,
    block_strides: Dims,
    block_bytes: usize,
    threads: usize,
}

impl Pass {
    pub fn new(
        spec: &PassSpec,
        planner: &mut LinePlanner,
        kernels: KernelOptions,
        threads: usize,
    ) -> Result<Pass> {
        let PassSpec { axes, mut tasks, source, sink, direction, scale_power } = *spec;
        let bytes = spec.widest().count.iter().product::<usize>() * spec.widest().element_bytes;
        let threads = threads.min(bytes / LEAST_BYTES_PER_THREAD).max(1);
        let fair_share = if threads > 1 { bytes / (threads * BLOCKS_PER_THREAD) } else { bytes };
        let block = spec.block(fair_share);
        // A block's extent after some sweeps.
        let extent = |swept: usize| {
            let mut count = block.count;
            for (index, &axis) in axes.iter().enumerate() {
                count[axis] = if index < swept { sink } else { source }.count[axis].max(1);
            }
            count
        };
        let longest = |axis| (1..axes.len()).map(|swept| extent(swept)[axis]).fold(1, usize::max);
        let mut buffer =
            PassBuffer { count: (0..block.count.len()).map(longest).collect(), ..block };
        let outermost = (axes.len() > 1).then(|| {
            let sweep = if direction == Direction::Forward { 0 } else { axes.len() - 1 };
            let (axis, element_bytes) = (axes[sweep], block.element_bytes);
            Some(Outermost { sweep, axis, band: tasks[axis].band()?, element_bytes })
        });
        let outermost = outermost.flatten();
        if let Some(Outermost { axis, band, .. }) = outermost {
            (buffer.count[axis], tasks[axis].unpadded) = (band.all, tasks[axis].points);
        }
        // The first sweep writes whole vectors into the buffer; a later one can gather its lines.
        let across = axes.first().and_then(|&axis| buffer.across(axis));
        let buffer = buffer.with_fastest(across.as_slice());
        let (block_strides, block_bytes) = buffer.buffer();

        let side = |swept: usize| {
            let end = if swept == 0 { source } else { sink };
            let holder = if (1..axes.len()).contains(&swept) { buffer } else { end };
            PassBuffer { count: extent(swept), ..holder }
        };
        let sweep = |(index, &axis): (usize, &usize)| {
            let mut sides = [side(index), side(index + 1)];
            if let Some(outermost) = outermost.as_ref().filter(|outermost| outermost.sweep == index)
            {
                sides[usize::from(index == 0)].count[axis] = outermost.band.all;
            }
            Sweep::new(
                (axis, tasks[axis]),
                (&sides[0], &sides[1]),
                (direction, scale_power),
                planner,
                kernels,
            )
        };
        let needed = if bytes == 0 { 0 } else { axes.len() };
        Ok(Pass {
            sweeps: axes.iter().enumerate().take(needed).map(sweep).collect::<Result<_>>()?,
            outermost,
            mover: Mover {
                simd: kernels.simd,
                element_bytes: sink.element_bytes,
                traversal: Traversal::AlongSource.or_streaming(sink.is_streamed),
            },
            block_extent: extent(axes.len()),
            block_order: block.order,
            source_lengths: axes.iter().map(|&axis| (axis, source.count[axis])).collect(),
            buffer_lengths: axes.iter().map(|&axis| (axis, buffer.count[axis])).collect(),
            block_strides,
            block_bytes: if needed > 1 { block_bytes } else { 0 },
            threads,
        })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn needs(&self) -> Needs {
        let sweeps = self.sweeps.iter().map(Sweep::needs).fold(Needs::default(), Needs::max);
        Needs { bytes: self.block_bytes + sweeps.bytes, ..sweeps }
    }

    /// The blocks of `region`, a part of the sink that is whole along the transformed axes.
    pub fn blocks(&self, region: &Region) -> Tiles {
        region.tiles(&self.block_extent, &self.block_order)
    }

    /// Fills one of the sink's [`blocks`](Self::blocks). A thread calls [`fence`](crate::fence) after its last.
    ///
    /// # Safety
    /// The memories are live; nobody else writes the source or uses this block of the sink.
    /// Source and sink are apart, or else the same.
    pub unsafe fn run_block(
        &self,
        block: Region,
        source: &Storage,
        sink: &Storage,
        scratch: &mut Scratch,
    ) {
        if self.sweeps.is_empty() {
            return source.for_each_part(&block, |held, from| {
                let patch = from.patch(held);
                sink.for_each_part(held, |part, to| {
                    // SAFETY: as promised.
                    unsafe { self.mover.copy(&Located::new(from.memory, &patch, part), &to) }
                });
            });
        }
        let lengthen =
            |held: Region, &(axis, length): &(_, usize)| held.with_range(axis, 0..length);
        let patch =
            Patch::new(self.buffer_lengths.iter().fold(block, lengthen), self.block_strides);
        let memory = scratch.memory.span();
        let (held, tiles) =
            (memory.part(0..self.block_bytes), memory.part(self.block_bytes..memory.len()));
        let whole = Storage::Array(&patch, held);
        let halves = self.outermost.as_ref().map(|one| one.band.patches(&patch, one.axis, true));
        let kept = halves.as_ref().map_or(whole, |halves| Storage::Halves(halves, held));
        // The later sweeps have yet to change their axes.
        let extent = |index: usize| self.source_lengths[index..].iter().fold(block, lengthen);
        for (index, sweep) in self.sweeps.iter().enumerate() {
            let outermost = self.outermost.as_ref().filter(|outermost| outermost.sweep == index);
            let buffer = if outermost.is_some() { &whole } else { &kept };
            let from = if index == 0 { source } else { buffer };
            let to = if index + 1 == self.sweeps.len() { sink } else { buffer };
            let clear = |Outermost { axis, band, element_bytes, .. }: &Outermost| {
                let zeros = patch.region.with_range(*axis, band.cleared(index == 0));
                // SAFETY: the buffer is this thread's.
                unsafe { Located::new(held, &patch, &zeros).clear(*element_bytes) }
            };
            outermost.into_iter().filter(|_| index > 0).for_each(clear);
            // SAFETY: as promised.
            unsafe { sweep.run(&extent(index), [from, to], tiles, &mut scratch.lists) };
            outermost.into_iter().filter(|_| index == 0).for_each(clear);
        }
    }
}
