//! A pass: one trip of a rank's box through the caches, transforming some axes on the way.
//!
//! The box is cut into blocks that are whole along those axes. A thread takes a block through one
//! sweep per axis, and keeps it in its own block buffer between the sweeps.

use gridloom_base::geometry::{Dims, MAX_AXES, Patch, Region, Tiles, filled, grow};
use gridloom_base::memory::CACHE_LINE;
use gridloom_base::{Direction, Result};

use super::axis::{Axis, KeptModes};
use super::lines::LineSpec;
use super::planner::LinePlanner;
use super::scratch::{Scratch, ScratchSize};
use super::sweep::Sweep;
use crate::pass_buffer::PassBuffer;
use crate::storage::{Located, Storage};
use crate::{KernelOptions, LEAST_BYTES_PER_THREAD};

/// Enough blocks for a thread that falls behind to hold up the others only briefly.
const BLOCKS_PER_THREAD: usize = 8;
/// The size that a block is grown to if it goes through the block buffer.
const BUFFERED_BLOCK_BYTES: usize = 64 << 10;
/// The size that a block is grown to if it takes one sweep or none.
const UNBUFFERED_BLOCK_BYTES: usize = 1 << 20;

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
}

impl PassSpec {
    /// The spectral side, with the padded length along each transformed axis that is not halved.
    fn widest(&self) -> PassBuffer {
        let [physical, mut widest] = match self.direction {
            Direction::Forward => [self.source, self.target],
            Direction::Backward => [self.target, self.source],
        };
        for &axis in self.axes.iter().filter(|&&axis| !self.all_axes[axis].is_halved) {
            widest.count[axis] = physical.count[axis];
        }
        widest
    }

    /// The shape of a block, with the order in which blocks are visited.
    fn block(&self, most_bytes: usize) -> PassBuffer {
        let (widest, axes) = (self.widest(), &self.axes);
        let order = match (&axes[..], self.direction) {
            (&[axis], _) => PassBuffer::strided(axis, &self.source, &self.target).order,
            (_, Direction::Forward) => self.source.order,
            (_, Direction::Backward) => self.target.order,
        };
        let mut count = filled(1, order.len());
        axes.iter().for_each(|&axis| count[axis] = widest.count[axis].max(1));
        // A block with a buffer should stay in the cache; one without is only a unit of work.
        let (run_bytes, wanted_bytes, most_run_bytes) = match axes.len() {
            1 => (8 * CACHE_LINE, UNBUFFERED_BLOCK_BYTES, UNBUFFERED_BLOCK_BYTES),
            _ => (2 * CACHE_LINE, BUFFERED_BLOCK_BYTES, usize::MAX),
        };
        let most_elements = most_run_bytes / widest.element_bytes;
        for side in [&self.source, &self.target] {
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
            exceeds_cache: false,
            is_streamed: false,
        }
    }
}

/// A padded axis whose sweep lies between physical space and the block buffer. The buffer then has
/// all modes of that axis, so that this sweep needs no tile buffer there, and the other sweeps skip
/// the modes that are not kept.
struct PaddedAxis {
    /// The index of that axis's sweep: the first on the way forward, and the last on the way
    /// backward.
    sweep: usize,
    axis: usize,
    band: KeptModes,
    element_bytes: usize,
}

/// A planned pass. Any number of threads may run its blocks at once, each with its own [`Scratch`].
pub struct TransformPass {
    sweeps: Vec<Sweep>,
    padded: Option<PaddedAxis>,
    block_extent: Dims,
    block_order: Dims,
    /// Each transformed axis, with its length in the source.
    source_lengths: Vec<(usize, usize)>,
    /// Each transformed axis, with its length in the block buffer.
    buffer_lengths: Vec<(usize, usize)>,
    /// The strides of the block buffer, in elements.
    buffer_strides: Dims,
    /// The size of the block buffer, which only a pass of several sweeps has.
    buffer_bytes: usize,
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
        let PassSpec { axes, mut all_axes, source, target, direction, scale_power } = *spec;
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
        let mut buffer =
            PassBuffer { count: (0..block.count.len()).map(longest).collect(), ..block };
        let padded = (axes.len() > 1).then(|| {
            let sweep = if direction == Direction::Forward { 0 } else { axes.len() - 1 };
            let (axis, element_bytes) = (axes[sweep], block.element_bytes);
            Some(PaddedAxis { sweep, axis, band: all_axes[axis].band()?, element_bytes })
        });
        let padded = padded.flatten();
        if let Some(PaddedAxis { axis, band, .. }) = padded {
            (buffer.count[axis], all_axes[axis].unpadded) = (band.all, all_axes[axis].points);
        }
        // The first sweep writes whole vectors into the buffer; a later one can gather its lines.
        let across = axes.first().and_then(|&axis| buffer.across(axis));
        let buffer = buffer.with_fastest(across.as_slice());
        let (buffer_strides, buffer_bytes) = buffer.buffer();

        let side = |swept: usize| {
            let end = if swept == 0 { source } else { target };
            let holder = if (1..axes.len()).contains(&swept) { buffer } else { end };
            PassBuffer { count: extent(swept), ..holder }
        };
        let sweep = |(index, &axis): (usize, &usize)| {
            let (mut from, mut to) = (side(index), side(index + 1));
            if let Some(padded) = padded.as_ref().filter(|padded| padded.sweep == index) {
                let buffer = if index == 0 { &mut to } else { &mut from };
                buffer.count[axis] = padded.band.all;
            }
            let element_bytes = from.element_bytes;
            let line = LineSpec { axis: all_axes[axis], element_bytes, direction, scale_power };
            Sweep::new(axis, &from, &to, line, planner, kernels)
        };
        let needed = if bytes == 0 { 0 } else { axes.len() };
        Ok(TransformPass {
            sweeps: axes.iter().enumerate().take(needed).map(sweep).collect::<Result<_>>()?,
            padded,
            block_extent: extent(axes.len()),
            block_order: block.order,
            source_lengths: axes.iter().map(|&axis| (axis, source.count[axis])).collect(),
            buffer_lengths: axes.iter().map(|&axis| (axis, buffer.count[axis])).collect(),
            buffer_strides,
            buffer_bytes: if needed > 1 { buffer_bytes } else { 0 },
            threads,
        })
    }

    /// The threads that the pass has enough work for.
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The size of the scratch that each thread needs.
    pub fn scratch_size(&self) -> ScratchSize {
        let sweeps = self
            .sweeps
            .iter()
            .map(Sweep::scratch_size)
            .fold(ScratchSize::default(), ScratchSize::max);
        ScratchSize { bytes: self.buffer_bytes + sweeps.bytes, ..sweeps }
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
    /// this block of the target. Source and target do not overlap, or else they hold each line in the
    /// same place.
    pub unsafe fn run_block(
        &self,
        block: Region,
        source: &Storage,
        target: &Storage,
        scratch: &mut Scratch,
    ) {
        let lengthen =
            |held: Region, &(axis, length): &(_, usize)| held.with_range(axis, 0..length);
        let patch =
            Patch::new(self.buffer_lengths.iter().fold(block, lengthen), self.buffer_strides);
        let memory = scratch.memory.span();
        let (block_buffer, tile_buffers) =
            (memory.part(0..self.buffer_bytes), memory.part(self.buffer_bytes..memory.len()));
        let whole = Storage::Array(&patch, block_buffer);
        let halves =
            self.padded.as_ref().map(|padded| padded.band.patches(&patch, padded.axis, true));
        let kept = halves.as_ref().map_or(whole, |halves| Storage::Halves(halves, block_buffer));
        // Before a sweep, its axis and those of later sweeps still have the source's lengths.
        let extent = |index: usize| self.source_lengths[index..].iter().fold(block, lengthen);
        for (index, sweep) in self.sweeps.iter().enumerate() {
            let padded = self.padded.as_ref().filter(|padded| padded.sweep == index);
            let buffer = if padded.is_some() { &whole } else { &kept };
            let from = if index == 0 { source } else { buffer };
            let to = if index + 1 == self.sweeps.len() { target } else { buffer };
            let clear = |PaddedAxis { axis, band, element_bytes, .. }: &PaddedAxis| {
                let zeros = patch.region.with_range(*axis, band.cleared(index == 0));
                // SAFETY: the block buffer is part of the scratch, which is borrowed exclusively.
                unsafe { Located::new(block_buffer, &patch, &zeros).clear(*element_bytes) }
            };
            // The padded axis's sweep needs zeros before it going backward, and after it going forward.
            padded.into_iter().filter(|_| index > 0).for_each(clear);
            // SAFETY: the caller lends the block in the source and the target. The block buffer and
            // the tile buffers are separate parts of the scratch, which is borrowed exclusively.
            unsafe { sweep.run(&extent(index), from, to, tile_buffers, &mut scratch.tables) };
            padded.into_iter().filter(|_| index == 0).for_each(clear);
        }
    }
}
