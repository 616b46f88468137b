//! The short transforms along the rows or the columns of a long line's matrix, block by block.

use std::ops::Range;

use gridloom_base::geometry::{Dims, MAX_AXES, Patch, Region};
use gridloom_base::memory::Span;
use gridloom_base::{Direction, Result};

use crate::fft::{Axis, Fourier, LinePlanner, PassSpec, Scratch, ScratchSize, TransformPass};
use crate::{KernelOptions, PassBuffer, Storage};

/// The size of the runs in which a block reads or writes the long line. Main memory is slow in
/// shorter runs, and a block of longer ones leaves the cache sooner.
pub(super) const RUN_BYTES: usize = 256;
/// The most complex points in a run.
pub(super) const MOST_POINTS: usize = RUN_BYTES / size_of::<[f32; 2]>();

/// How the short lines lie in the memory that a [`ShortPass`] reads or writes.
#[derive(Clone, Copy)]
pub(super) struct ShortLines {
    /// Whether each line is contiguous. Otherwise the lines lie side by side.
    pub are_contiguous: bool,
    pub exceeds_cache: bool,
    pub is_streamed: bool,
}

impl ShortLines {
    /// A thread's tile, in which the lines of one block lie side by side.
    pub const TILE: ShortLines =
        ShortLines { are_contiguous: false, exceeds_cache: false, is_streamed: false };
}

/// The lines of one block. Strides count elements.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub memory: Span,
    pub offset: usize,
    pub point_stride: usize,
    pub line_stride: usize,
}

impl Block {
    /// Lines that are the columns of a matrix with rows `pitch` apart, from the `first` on.
    pub fn columns(memory: Span, pitch: usize, first: usize) -> Block {
        Block { memory, offset: first, point_stride: pitch, line_stride: 1 }
    }

    /// Lines that are the rows of a matrix, `pitch` apart, from the `first` on.
    pub fn rows(memory: Span, pitch: usize, first: usize) -> Block {
        Block { memory, offset: first * pitch, point_stride: 1, line_stride: pitch }
    }
}

pub(super) struct ShortPlanner<'a> {
    pub planner: &'a mut LinePlanner,
    pub kernels: KernelOptions,
}

impl ShortPlanner<'_> {
    /// Plans the unscaled transforms of so many `lines` of reals of type `T`.
    pub fn plan<T>(
        &mut self,
        line: Fourier,
        lines: usize,
        sides: [ShortLines; 2],
    ) -> Result<ShortPass> {
        let Fourier { length, is_real, direction } = line;
        let axis = Axis { points: length, unpadded: length, is_halved: is_real, ..Axis::default() };
        let complex_bytes = 2 * size_of::<T>();
        let physical_bytes = if is_real { size_of::<T>() } else { complex_bytes };
        let width = RUN_BYTES / physical_bytes;
        let [points, element_bytes] = [[length, axis.modes()], [physical_bytes, complex_bytes]]
            .map(|both| direction.source_and_target(both));
        let [source, target] = [0, 1].map(|side| PassBuffer {
            count: dims([points[side], width.min(lines)]),
            order: dims(if sides[side].are_contiguous { [1, 0] } else { [0, 1] }),
            element_bytes: element_bytes[side],
            exceeds_cache: sides[side].exceeds_cache,
            is_streamed: sides[side].is_streamed,
        });
        let (axes, all_axes) = (Dims::from_iter([0]), [axis; MAX_AXES]);
        let spec = PassSpec {
            axes,
            all_axes,
            source,
            target,
            direction,
            scale_power: 0.0,
            is_in_place: false,
        };
        let pass = TransformPass::new(&spec, self.planner, self.kernels, 1)?;
        Ok(ShortPass { pass, length, points, element_bytes, lines, width })
    }

    /// Plans forward transforms of complex lines.
    pub fn plan_forward<T>(
        &mut self,
        length: usize,
        lines: usize,
        sides: [ShortLines; 2],
    ) -> Result<ShortPass> {
        let line = Fourier { length, is_real: false, direction: Direction::Forward };
        self.plan::<T>(line, lines, sides)
    }
}

/// The transforms of all rows, or of all columns.
pub(super) struct ShortPass {
    pass: TransformPass,
    /// The points of a line in physical space.
    pub length: usize,
    /// The points of a line in the source, and in the target.
    pub points: [usize; 2],
    /// The size of an element in the source, and in the target.
    pub element_bytes: [usize; 2],
    lines: usize,
    /// The lines in a block, and so the elements in a row of the tile.
    pub width: usize,
}

impl ShortPass {
    pub fn blocks(&self) -> usize {
        self.lines.div_ceil(self.width)
    }

    /// The indices of a block's lines.
    pub fn lines(&self, block: usize) -> Range<usize> {
        block * self.width..self.lines.min((block + 1) * self.width)
    }

    /// The size of a tile that holds a block in physical space.
    pub fn tile_bytes(&self) -> usize {
        self.length * RUN_BYTES
    }

    /// The block in a tile.
    pub fn in_tile(&self, tile: &mut [u8]) -> Block {
        Block::columns(Span::of_mut(tile), self.width, 0)
    }

    /// The runs in these rows of a block's tile. Each comes with the index of its first element in
    /// a matrix whose rows are `pitch` apart.
    #[inline(always)]
    pub fn runs<'a, E: bytemuck::Pod>(
        &self,
        block: usize,
        rows: Range<usize>,
        pitch: usize,
        tile: &'a mut [u8],
    ) -> impl Iterator<Item = (usize, &'a mut [E])> + use<'a, E> {
        let lines = self.lines(block);
        let used = lines.len() * RUN_BYTES / self.width;
        let runs = tile[rows.start * RUN_BYTES..rows.end * RUN_BYTES].chunks_exact_mut(RUN_BYTES);
        rows.zip(runs).map(move |(row, run)| {
            (row * pitch + lines.start, bytemuck::cast_slice_mut(&mut run[..used]))
        })
    }

    pub fn scratch_size(&self) -> ScratchSize {
        self.pass.scratch_size()
    }

    /// Transforms the lines of a block. Panics unless they lie within both memories.
    ///
    /// # Safety
    /// The memories are live and aligned for their elements. The lines of `from` and `to` do not
    /// overlap, nobody else writes the former, and nobody else uses the latter.
    pub unsafe fn run(&self, block: usize, from: Block, to: Block, scratch: &mut Scratch) {
        let patch = |points, Block { offset, point_stride, line_stride, .. }| Patch {
            region: Region::whole(&[points, self.lines(block).len()]),
            offset,
            strides: dims([point_stride, line_stride]),
        };
        let (read, written) = (patch(self.points[0], from), patch(self.points[1], to));
        let (source, target) =
            (Storage::Array(&read, from.memory), Storage::Array(&written, to.memory));
        for part in self.pass.blocks(&written.region).iter() {
            // SAFETY: the part consists of lines that the caller lends, and the scratch is borrowed.
            unsafe {
                self.pass.run_block(
                    part,
                    &source,
                    &target,
                    scratch.memory.span(),
                    &mut scratch.tables,
                )
            };
        }
    }
}

/// Whether a length has only small factors, and enough twos to fill vectors.
pub(super) fn is_fast(mut length: usize) -> bool {
    let is_aligned = length.is_multiple_of(8);
    for factor in [2, 3, 5, 7] {
        while length.is_multiple_of(factor) {
            length /= factor;
        }
    }
    is_aligned && length == 1
}

fn dims(both: [usize; 2]) -> Dims {
    both.into_iter().collect()
}
