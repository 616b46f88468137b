//! A pass: one trip of a rank's box through the caches, transforming some axes on the way.
//!
//! The box is cut into blocks that are whole along those axes. A thread takes a block through one
//! sweep per axis, and keeps it in its own block buffer between the sweeps.

use gridloom_base::geometry::{Dims, MAX_AXES, Patch, Region, Tiles, filled, grow};
use gridloom_base::memory::{CACHE_LINE, Span};
use gridloom_base::{Direction, Result};

use super::axis::Axis;
use super::lines::LineSpec;
use super::planner::LinePlanner;
use super::scratch::{ScratchSize, SweepTables};
use super::sweep::Sweep;
use crate::copy::{StridedCopier, Traversal};
use crate::pass_buffer::PassBuffer;
use crate::storage::{Located, Storage};
use crate::{KernelOptions, LEAST_BYTES_PER_THREAD};

/// Enough blocks for a thread that falls behind to hold up the others only briefly.
pub(super) const BLOCKS_PER_THREAD: usize = 8;
/// The size that a block is grown to if it takes several sweeps.
const BUFFERED_BLOCK_BYTES: usize = 64 << 10;
/// The size that a block is grown to if it takes one sweep, and beyond which none is widened.
pub(super) const LARGEST_BLOCK_BYTES: usize = 8 << 20;
/// A block takes all of a fastest axis that is no longer than this.
pub const MOST_WHOLE_RUN_BYTES: usize = 1 << 10;
/// In place, a larger block stays in the array between its sweeps, since a core's own caches would not
/// hold both it and a block buffer.
const MOST_BUFFER_BYTES_IN_PLACE: usize = 384 << 10;

/// What a pass is to do.
#[derive(Debug, Clone, Copy)]
pub struct PassSpec {
    /// The axes to transform, in the order of their sweeps. A halved axis comes first on the way
    /// forward, and last on the way backward.
    pub axes: Dims,
    /// The transform of each axis of the array, whether or not this pass does it.
    pub all_axes: [Axis; MAX_AXES],
    /// The memory that the pass reads.
    pub source: PassBuffer,
    /// The memory that the pass writes.
    pub target: PassBuffer,
    /// The direction of the transforms.
    pub direction: Direction,
    /// Each line is divided by this power of its axis's [`period`](Axis::period).
    pub scale_power: f64,
    /// Whether the pass overwrites its source, as [`TransformPass::run_block`] describes.
    pub is_in_place: bool,
}

impl PassSpec {
    /// The spectral side, with the padded length along each transformed axis that is not halved.
    fn widest(&self) -> PassBuffer {
        let [physical, mut widest] = self.direction.source_and_target([self.source, self.target]);
        for &axis in self.axes.iter().filter(|&&axis| !self.all_axes[axis].is_halved) {
            widest.count[axis] = physical.count[axis].max(widest.count[axis]);
        }
        widest
    }

    /// The axes that are faster than a halved one, if the pass works in place. The real and the
    /// complex values of their lines overlap each other.
    pub(super) fn overlapping_axes(&self) -> Dims {
        let halved = self.axes.iter().find(|&&axis| self.all_axes[axis].is_halved);
        let halved = halved.filter(|_| self.is_in_place);
        halved.map_or(Dims::new(), |&axis| self.source.faster_than(axis))
    }

    /// Whether each block is copied out of the source first, since its only sweep would overwrite lines
    /// that it has not read.
    fn copies_first(&self) -> bool {
        self.axes.len() == 1 && !self.overlapping_axes().is_empty()
    }

    fn buffers_blocks(&self) -> bool {
        self.axes.len() > 1 || self.copies_first()
    }

    /// The order of a block between its sweeps. A sweep changes the fastest axis cheaply only if it
    /// transforms the old or the new one, and such a sweep also takes any order of the others.
    fn block_order(&self) -> Dims {
        let can_reorder = |sweep: Option<&usize>, side: &PassBuffer, other: &PassBuffer| {
            side.fastest_axes().find(|axis| self.axes.contains(axis)) == sweep.copied()
                || other.fastest_axes().next() == sweep.copied()
        };
        // A half spectrum is copied out of the work buffers in either order. If it stays in the source's,
        // the first radix stage of the next sweep can load its lines without a copy.
        let begins_real = self.source.element_bytes < self.target.element_bytes;
        let last_sweep_reorders =
            begins_real && can_reorder(self.axes.last(), &self.target, &self.source);
        match can_reorder(self.axes.first(), &self.source, &self.target) && !last_sweep_reorders {
            true => self.target.order,
            false => self.source.order,
        }
    }

    /// The shape of a block, with the order in which blocks are visited.
    fn block(&self, most_bytes: usize) -> PassBuffer {
        let (widest, axes, order) = (self.widest(), &self.axes, self.block_order());
        let mut count = filled(1, order.len());
        for axis in axes.into_iter().copied().chain(self.overlapping_axes()) {
            count[axis] = widest.count[axis].max(1);
        }
        // A buffered block should stay in the cache; any other is only a unit of work.
        let (run_bytes, wanted_bytes, most_run_bytes) = match self.buffers_blocks() {
            false => {
                (32 * CACHE_LINE, LARGEST_BLOCK_BYTES, LARGEST_BLOCK_BYTES.min(2 * most_bytes))
            }
            true => (2 * CACHE_LINE, BUFFERED_BLOCK_BYTES, LARGEST_BLOCK_BYTES),
        };
        let most_elements = most_run_bytes / widest.element_bytes;
        for side in [&self.source, &self.target] {
            let side = PassBuffer { count: widest.count, ..*side };
            side.widen_to_runs(&mut count, run_bytes, most_elements);
        }
        let others = order.into_iter().rev().filter(|axis| !axes.contains(axis));
        let elements = wanted_bytes.min(most_bytes) / widest.element_bytes;
        grow(&mut count, &widest.count, others, elements);
        // A sliver at the end of the fastest axis would fill no vector, and a part of a short axis, such
        // as that of interleaved fields, would cut a long run into short ones.
        for axis in
            [&self.source, &self.target].into_iter().filter_map(|it| it.fastest_axes().next())
        {
            let is_sliver = 2 * widest.count[axis] <= 3 * count[axis];
            let whole_bytes = count.iter().product::<usize>() / count[axis]
                * widest.count[axis]
                * widest.element_bytes;
            let is_short = widest.count[axis] * widest.element_bytes <= MOST_WHOLE_RUN_BYTES;
            if is_sliver || (is_short && whole_bytes <= LARGEST_BLOCK_BYTES.min(most_bytes)) {
                count[axis] = widest.count[axis].max(1);
            }
        }
        PassBuffer { count, order, exceeds_cache: false, is_streamed: false, ..widest }
    }
}

/// Where a block lies between its sweeps.
enum Between {
    /// In the thread's block buffer, with these strides, in elements, and this size in bytes.
    Buffer(Dims, usize),
    Source,
    Target,
}

/// A planned pass. Any number of threads may run its blocks at once, each with its own scratch.
pub struct TransformPass {
    sweeps: Vec<Sweep>,
    block_extent: Dims,
    block_order: Dims,
    between: Between,
    /// Fills the block buffer before the first sweep.
    copier: Option<StridedCopier>,
    threads: usize,
}

impl TransformPass {
    /// Plans a pass for up to `threads` threads. The processor must have `kernels.simd`, or a pass
    /// with work to do panics.
    pub fn new(
        spec: &PassSpec,
        planner: &mut LinePlanner,
        kernels: KernelOptions,
        threads: usize,
    ) -> Result<TransformPass> {
        let PassSpec { axes, all_axes, source, target, direction, scale_power, is_in_place } =
            *spec;
        let bytes = spec.widest().count.iter().product::<usize>() * spec.widest().element_bytes;
        let threads = threads.min(bytes / LEAST_BYTES_PER_THREAD).max(1);
        let fair_share = if threads > 1 { bytes / (threads * BLOCKS_PER_THREAD) } else { bytes };
        let block = spec.block(fair_share);
        // The extent of a block after `swept` sweeps.
        let extent = |swept: usize| {
            let mut count = block.count;
            for (index, &axis) in axes.iter().enumerate() {
                count[axis] = if index < swept { target } else { source }.count[axis].max(1);
            }
            count
        };
        let longest = |axis| (1..axes.len()).map(|swept| extent(swept)[axis]).fold(1, usize::max);
        let buffer = match spec.copies_first() {
            true => PassBuffer { count: extent(0), element_bytes: source.element_bytes, ..block },
            false => PassBuffer { count: (0..block.count.len()).map(longest).collect(), ..block },
        };
        let fastest_swept = buffer.fastest_axes().find(|axis| axes.contains(axis));
        let strided: Dims = axes.into_iter().filter(|&axis| Some(axis) != fastest_swept).collect();
        let (strides, buffer_bytes) = buffer.buffer(&strided);
        let stays_in_array = is_in_place
            && buffer_bytes > MOST_BUFFER_BYTES_IN_PLACE
            && spec.overlapping_axes().is_empty();
        let between = match direction {
            Direction::Forward if stays_in_array => Between::Target,
            Direction::Backward if stays_in_array => Between::Source,
            _ if spec.buffers_blocks() && bytes > 0 => Between::Buffer(strides, buffer_bytes),
            _ => Between::Buffer(strides, 0),
        };

        let side = |swept: usize| {
            let holder = match swept {
                0 if !spec.copies_first() => source,
                // In place, the first sweep has brought the block into the cache.
                _ if swept == axes.len() && !(spec.buffers_blocks() && is_in_place) => target,
                _ if swept == axes.len() => {
                    PassBuffer { exceeds_cache: false, is_streamed: false, ..target }
                }
                _ => buffer,
            };
            PassBuffer {
                count: extent(swept),
                is_streamed: holder.is_streamed && !is_in_place,
                ..holder
            }
        };
        let sweep = |(index, along): (usize, usize)| {
            let (axis, source, target) = (all_axes[along], side(index), side(index + 1));
            let line = LineSpec { axis, along, source, target, direction, scale_power };
            Sweep::new(&line, planner, kernels)
        };
        let needed = if bytes == 0 { 0 } else { axes.len() };
        let mut block_extent = block.count;
        for axis in axes {
            block_extent[axis] = source.count[axis].max(target.count[axis]).max(1);
        }
        Ok(TransformPass {
            sweeps: axes.into_iter().enumerate().take(needed).map(sweep).collect::<Result<_>>()?,
            block_extent,
            block_order: block.order,
            between,
            copier: spec.copies_first().then(|| StridedCopier {
                simd: kernels.simd.checked(),
                element_bytes: source.element_bytes,
                traversal: Traversal::ShortSideInnermost,
            }),
            threads,
        })
    }

    /// The threads that the pass has enough work for.
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    fn buffer_bytes(&self) -> usize {
        if let Between::Buffer(_, bytes) = self.between {
            bytes.next_multiple_of(CACHE_LINE)
        } else {
            0
        }
    }

    /// The size of the scratch that each thread needs, in whole cache lines.
    pub fn scratch_size(&self) -> ScratchSize {
        let sizes = self.sweeps.iter().map(Sweep::scratch_size);
        let sweeps = sizes.fold(ScratchSize::default(), ScratchSize::max);
        ScratchSize {
            bytes: self.buffer_bytes() + sweeps.bytes.next_multiple_of(CACHE_LINE),
            ..sweeps
        }
    }

    /// The blocks of `region`, a part of the target that is whole along the transformed axes.
    #[inline]
    pub fn blocks(&self, region: &Region) -> Tiles {
        region.tiles(&self.block_extent, &self.block_order)
    }

    /// Fills one of the target's [`blocks`](Self::blocks). A thread calls [`fence`](crate::fence)
    /// after its last block.
    ///
    /// # Safety
    /// The memories are live and aligned for their elements. Nobody else writes the source or uses
    /// this block of the target or `work`, which has the [scratch's bytes](Self::scratch_size) from the
    /// start of a cache line. Source and target are related in one of these ways:
    ///
    /// - They do not overlap, and the pass is not [in place](PassSpec::is_in_place).
    /// - They hold each line at the same address, and no axis is padded. In place, the source is
    ///   writable.
    /// - As before, for a pass in place, except that only each row begins at the same address, in
    ///   one array. A row is a line of the halved axis with all faster axes.
    pub unsafe fn run_block(
        &self,
        mut block: Region,
        source: &Storage,
        target: &Storage,
        mut work: Span,
        tables: &mut SweepTables,
    ) {
        let buffer = work.take(self.buffer_bytes());
        let patch;
        let between = match self.between {
            Between::Buffer(strides, _) => {
                patch = Patch::new(Region { count: self.block_extent, ..block }, strides);
                &Storage::Array(&patch, buffer)
            }
            Between::Source => source,
            Between::Target => target,
        };
        self.sweeps.iter().for_each(|sweep| block.count[sweep.axis()] = sweep.points()[0]);
        if let Some(copier) = &self.copier {
            let [from, to] = [source, between].map(|storage| match *storage {
                Storage::Array(patch, memory) => Located::new(memory, patch, &block),
                _ => unreachable!("rows that overlap lie in an array"),
            });
            // SAFETY: the caller lends the block in the source, and the scratch that holds the buffer.
            unsafe { copier.copy(&from, &to) };
        }
        for (index, sweep) in self.sweeps.iter().enumerate() {
            let from = if index == 0 && self.copier.is_none() { source } else { between };
            let to = if index + 1 == self.sweeps.len() { target } else { between };
            // SAFETY: the caller lends the block in the source and the target, and the scratch, of which the
            // block buffer and `work` are separate parts.
            unsafe { sweep.run(&block, from, to, work, tables) };
            block.count[sweep.axis()] = sweep.points()[1];
        }
    }
}
