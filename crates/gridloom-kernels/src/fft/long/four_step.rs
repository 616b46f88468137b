//! The four-step algorithm, for a length n = a · b.
//!
//! The input is a matrix of a rows and b columns. The first phase transforms each column into a row
//! of the work array, and multiplies that by twiddles. The second transforms each column of the
//! work array, which leaves the output in natural order as a matrix of b rows and a columns.
//!
//! A real line needs only real transforms in the phase next to physical space. The other phase then
//! has half as many lines, whose modes above n/2 are the conjugates of those that it lacks.

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};
use gridloom_base::geometry::spread_stride;
use gridloom_base::memory::{CACHE_LINE, Span};
use gridloom_base::{Direction, Result};
use num_complex::Complex;
use rustfft::FftNum;

use super::ends::Ends;
use super::line::Line;
use super::roots::Twiddles;
use super::short::{Block, ShortLines, ShortPass, ShortPlanner};
use super::trig::split;
use super::{Algorithm, BlockMemory};
use crate::fft::{Fourier, PassSpec, ScratchSize};
use crate::simd::{CheckedSimd, vectorized};
use crate::{CACHED_BYTES, PassBuffer};

/// The lengths of the first and the second phase's transforms, unless one would have to be less
/// than the cube root of the line's. Only a prime factor above the square root forces that.
pub(super) fn factors(Fourier { length, is_real, direction }: Fourier) -> Option<[usize; 2]> {
    let smaller = (1..=length.isqrt()).rev().take_while(|&it| it * it >= length / it);
    let pairs = smaller.filter(|&it| length.is_multiple_of(it)).map(|it| [it, length / it]);
    // Equal factors keep both phases' blocks small, factors of 8 keep their runs aligned, and real
    // lines are faster if their length is even.
    let cost = |&[physical, spectral]: &[usize; 2]| {
        let imbalance = 4 * physical.max(spectral) / physical.min(spectral);
        let missing_twos = [physical, spectral].map(|it| 3 - it.trailing_zeros().min(3));
        let is_odd_real = is_real && !physical.is_multiple_of(2);
        imbalance << (missing_twos[0] + missing_twos[1]).div_ceil(2) << (4 * u32::from(is_odd_real))
    };
    let best = pairs.flat_map(|[a, b]| [[a, b], [b, a]]).min_by_key(cost)?;
    Some(direction.source_and_target(best))
}

/// The shape of a work array, with the twiddles of its entries.
pub(super) struct WorkArray<T> {
    rows: usize,
    columns: usize,
    /// The elements from one row to the next.
    pitch: usize,
    twiddles: Twiddles<T>,
}

impl<T: FftNum + Pod> WorkArray<T> {
    /// The work array of a transform of `length` points, whose twiddles include `scale`.
    pub fn new(
        [rows, columns]: [usize; 2],
        length: usize,
        direction: Direction,
        scale: f64,
    ) -> Result<Self> {
        let pitch = spread_stride(columns, CACHE_LINE / size_of::<Complex<T>>());
        let twiddles = Twiddles::new(length, 0..rows, direction, scale)?;
        Ok(WorkArray { rows, columns, pitch, twiddles })
    }

    pub fn bytes(&self) -> usize {
        self.rows * self.pitch * size_of::<Complex<T>>()
    }

    /// The side of a pass along the rows, and that of a pass along the columns.
    pub fn sides(&self) -> [ShortLines; 2] {
        let exceeds_cache = self.bytes() > CACHED_BYTES;
        [true, false].map(|are_contiguous| ShortLines {
            are_contiguous,
            exceeds_cache,
            ..ShortLines::TILE
        })
    }

    pub fn rows(&self, work: Span, rows: Range<usize>) -> Block {
        Block::rows(work, self.pitch, rows.start)
    }

    pub fn columns(&self, work: Span, columns: Range<usize>) -> Block {
        Block::columns(work, self.pitch, columns.start)
    }

    /// Multiplies these rows by their twiddles.
    ///
    /// # Safety
    /// `work` is live and aligned, and nobody else uses the rows.
    pub unsafe fn twiddle(&self, work: Span, rows: Range<usize>, simd: CheckedSimd) {
        let row_bytes = self.pitch * size_of::<Complex<T>>();
        // SAFETY: the caller lends these rows.
        let bytes =
            unsafe { work.part(rows.start * row_bytes..rows.end * row_bytes).as_mut_slice() };
        vectorized(
            simd,
            #[inline(always)]
            move || {
                for (row, values) in rows.zip(cast_slice_mut(bytes).chunks_exact_mut(self.pitch)) {
                    self.twiddles.apply(0, row, &mut values[..self.columns]);
                }
            },
        );
    }
}

pub(super) struct FourStep<T> {
    ends: Ends<T>,
    first: ShortPass,
    work: WorkArray<T>,
    second: ShortPass,
    /// Whether the short transforms can use the source, and the target, where a contiguous line
    /// lies. Otherwise it goes through the tile.
    bypasses_tile: [bool; 2],
    simd: CheckedSimd,
}

impl<T: FftNum + Pod> FourStep<T> {
    /// Plans with the [`factors`] of the core. The result is multiplied by `scale`.
    pub fn new(
        ends: Ends<T>,
        [a, b]: [usize; 2],
        scale: f64,
        spec: &PassSpec,
        planner: &mut ShortPlanner,
    ) -> Result<Self> {
        let Fourier { length, direction, .. } = ends.core;
        let first = Fourier { length: a, is_real: ends.has_real_input(), direction };
        let second = Fourier { length: b, is_real: ends.has_real_output(), direction };
        let modes = |line: Fourier| if line.is_real { line.length / 2 + 1 } else { line.length };
        let (rows, columns) = (modes(second), modes(first));
        let work = WorkArray::new([rows, columns], length, direction, scale)?;

        // A half spectrum and a truncated one have too few points to be a matrix.
        let along = spec.axes[0];
        let is_matrix = |side: &PassBuffer| {
            let is_contiguous = side.fastest_axes().next() == Some(along);
            ends.are_plain() && is_contiguous && side.count[along] == length
        };
        let bypasses_tile = [&spec.source, &spec.target].map(is_matrix);
        let [source, target] = [spec.source, spec.target].map(|side| match is_matrix(&side) {
            true => ShortLines {
                are_contiguous: false,
                exceeds_cache: side.exceeds_cache,
                is_streamed: side.is_streamed,
            },
            false => ShortLines::TILE,
        });
        let [along_rows, along_columns] = work.sides();
        Ok(FourStep {
            first: planner.plan::<T>(first, rows, [source, along_rows])?,
            second: planner.plan::<T>(second, columns, [along_columns, target])?,
            ends,
            work,
            bypasses_tile,
            simd: planner.kernels.simd.checked(),
        })
    }

    /// The matrix in the source of phase 0 or the target of phase 1, if it can bypass the tile.
    fn in_line(&self, phase: usize, line: Line, block: usize) -> Option<Block> {
        let (pass, pitch) = self.pass_and_pitch(phase);
        let memory = line.contiguous(pass.element_bytes[phase])?;
        self.bypasses_tile[phase].then(|| Block::columns(memory, pitch, pass.lines(block).start))
    }

    /// The transforms of a phase, and the length of a row of its matrix in the line.
    fn pass_and_pitch(&self, phase: usize) -> (&ShortPass, usize) {
        if phase == 0 {
            (&self.first, self.second.length)
        } else {
            (&self.second, self.first.length)
        }
    }

    /// Does [`Algorithm::load`] if `LOAD`, or else [`Algorithm::store`], under its contract.
    unsafe fn transfer<const LOAD: bool>(
        &self,
        line: Line,
        block: usize,
        rows: Range<usize>,
        tile: &mut [u8],
    ) {
        let (ends, n, phase) = (&self.ends, self.ends.core.length, usize::from(!LOAD));
        if self.in_line(phase, line, block).is_some() {
            return;
        }
        let (pass, pitch) = self.pass_and_pitch(phase);
        let is_halved = if LOAD { ends.has_real_output() } else { ends.has_real_input() };
        let (line, columns) = (line.with_pitch(pitch), pass.lines(block).len());
        vectorized(
            self.simd,
            #[inline(always)]
            move || {
                for (first, run) in pass.runs::<T>(block, rows, pitch, tile) {
                    let end = first + columns;
                    let own_reals = if is_halved { 2 * (n / 2 + 1) } else { usize::MAX };
                    let (own, mirrored) = split(run, 2 * first, own_reals);
                    let parts = [(line, first, own), (line.descending(), n + 1 - end, mirrored)];
                    for (index, (line, first, run)) in parts.into_iter().enumerate() {
                        if run.is_empty() {
                            continue;
                        }
                        if LOAD {
                            // SAFETY: the caller lends the source.
                            unsafe { ends.load(line, first, run) };
                        }
                        if index == 1 {
                            mirror::<T>(cast_slice_mut(run));
                        }
                        if !LOAD {
                            // SAFETY: the caller lends the target. The mirror image of a column
                            // is that column itself, or one that no block has.
                            unsafe { ends.store(line, first, run) };
                        }
                    }
                }
            },
        );
    }
}

/// Reverses a run of modes and conjugates them, which gives those of the opposite frequencies.
#[inline(always)]
fn mirror<T: FftNum>(modes: &mut [Complex<T>]) {
    modes.reverse();
    modes.iter_mut().for_each(|mode| *mode = mode.conj());
}

impl<T: FftNum + Pod> Algorithm for FourStep<T> {
    fn phases(&self) -> Vec<&ShortPass> {
        vec![&self.first, &self.second]
    }

    fn scratch_size(&self) -> ScratchSize {
        self.first.scratch_size().max(self.second.scratch_size())
    }

    fn work_bytes(&self) -> usize {
        self.work.bytes()
    }

    unsafe fn load(&self, source: Line, block: usize, rows: Range<usize>, tile: &mut [u8]) {
        // SAFETY: the caller lends the source.
        unsafe { self.transfer::<true>(source, block, rows, tile) }
    }

    unsafe fn transform(&self, phase: usize, block: usize, memory: BlockMemory) {
        let BlockMemory { source, target, work, tile, scratch } = memory;
        let (pass, _) = self.pass_and_pitch(phase);
        let outer = self.in_line(phase, [source, target][phase], block);
        let (outer, lines) = (outer.unwrap_or(pass.in_tile(tile)), pass.lines(block));
        // SAFETY: the caller lends the lines and the work array, of which each block of a phase has
        // its own rows or columns.
        unsafe {
            if phase == 0 {
                pass.run(block, outer, self.work.rows(work, lines.clone()), scratch);
                self.work.twiddle(work, lines, self.simd);
            } else {
                pass.run(block, self.work.columns(work, lines), outer, scratch);
            }
        }
    }

    unsafe fn store(&self, target: Line, block: usize, rows: Range<usize>, tile: &mut [u8]) {
        // SAFETY: the caller lends the target.
        unsafe { self.transfer::<false>(target, block, rows, tile) }
    }
}
