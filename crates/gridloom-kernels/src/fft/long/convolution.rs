//! Bluestein's algorithm, for a long line whose length has a large prime factor.
//!
//! The line times a chirp is convolved with the conjugate chirp, by two four-step transforms of a
//! length with small factors. The second transform retraces the first, so the two meet in a middle
//! phase that transforms columns of the work array, multiplies them and transforms them again. It
//! is a forward transform too, of the conjugate.

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};
use gridloom_base::memory::{Buffer, Span};
use gridloom_base::{Direction, Result};
use num_complex::Complex;
use rustfft::FftNum;

use super::ends::Ends;
use super::four_step::WorkArray;
use super::line::Line;
use super::roots::Roots;
use super::short::{MOST_POINTS, ShortLines, ShortPass, ShortPlanner, is_fast};
use super::trig::split;
use super::{Algorithm, BlockMemory};
use crate::fft::fourier::rounded;
use crate::fft::{Scratch, ScratchSize};
use crate::simd::{CheckedSimd, vectorized};

pub(super) struct Convolution<T> {
    ends: Ends<T>,
    /// The points of the core's input, and of its output. A half spectrum shortens the convolution.
    points: [usize; 2],
    /// The roots of order 2n. The chirp at point j is the one with the power j².
    roots: Roots,
    work: WorkArray<T>,
    into_rows: ShortPass,
    from_columns: ShortPass,
    into_columns: ShortPass,
    from_rows: ShortPass,
    /// The spectrum of the conjugate chirp with all scaling, as a tile for each block of columns.
    factors: Buffer,
    simd: CheckedSimd,
}

impl<T: FftNum + Pod> Convolution<T> {
    /// The result is multiplied by `scale`.
    pub fn new(ends: Ends<T>, scale: f64, planner: &mut ShortPlanner) -> Result<Self> {
        let n = ends.core.length;
        let is_halved = [ends.has_real_output(), ends.has_real_input()];
        let points = is_halved.map(|is_halved| if is_halved { n / 2 + 1 } else { n });
        let least = points[0] + points[1] - 1;
        let a = 1 << (least.ilog2() / 2);
        let b = (least.div_ceil(a)..).find(|&b| is_fast(b)).expect("a power of two follows");
        let work = WorkArray::new([b, a], a * b, Direction::Forward, 1.0)?;
        let [rows, columns] = work.sides();
        // Only the first to touch a block of the work array needs to prefetch it.
        let cached = |side| ShortLines { exceeds_cache: false, ..side };
        let from_columns = planner.plan_forward::<T>(b, a, [columns, ShortLines::TILE])?;
        let convolution = Convolution {
            points,
            roots: Roots::new(2 * n, ends.core.direction, 1.0)?,
            factors: Buffer::for_plan(from_columns.blocks() * from_columns.tile_bytes())?,
            into_rows: planner.plan_forward::<T>(a, b, [ShortLines::TILE, rows])?,
            from_columns,
            into_columns: planner.plan_forward::<T>(b, a, [ShortLines::TILE, cached(columns)])?,
            from_rows: planner.plan_forward::<T>(a, b, [cached(rows), ShortLines::TILE])?,
            ends,
            work,
            simd: planner.kernels.simd.checked(),
        };
        convolution.with_factors(rounded(scale / (a * b) as f64))
    }

    /// Fills `factors` with the spectrum of `scale` times the conjugate chirp.
    fn with_factors(self, scale: T) -> Result<Self> {
        let ([inputs, outputs], pitch) = (self.points, self.from_columns.length);
        let length = self.into_rows.length * pitch;
        let work = Buffer::private(self.work.bytes())?;
        let tile = Buffer::private(self.into_rows.tile_bytes())?;
        let scratch = &mut Scratch::new(self.scratch_size(), 1)?;
        // SAFETY: this function owns all the buffers.
        unsafe {
            let (work, tile) = (work.span(), tile.span().as_mut_slice());
            for block in 0..self.into_rows.blocks() {
                let rows = 0..self.into_rows.length;
                for (first, run) in self.into_rows.runs(block, rows, pitch, tile) {
                    // The convolution is cyclic, so negative distances lie at the end.
                    let end = first + run.len();
                    run.fill(Complex::from(scale));
                    let (positive, rest) = split(run, first, outputs);
                    let (gap, negative) = split(rest, first.max(outputs), length + 1 - inputs);
                    self.multiply_by_chirp(first, positive);
                    gap.fill(Complex::from(T::zero()));
                    self.multiply_by_chirp(length + 1 - end, negative);
                    negative.reverse();
                    run.iter_mut().for_each(|value| *value = value.conj());
                }
                self.transform_into_rows(block, tile, work, scratch);
            }
            for block in 0..self.from_columns.blocks() {
                let from = self.work.columns(work, self.from_columns.lines(block));
                let to = self.from_columns.in_tile(self.factors_of(block).as_mut_slice());
                self.from_columns.run(block, from, to, scratch);
            }
        }
        Ok(self)
    }

    fn factors_of(&self, block: usize) -> Span {
        let bytes = self.from_columns.tile_bytes();
        self.factors.span().part(block * bytes..(block + 1) * bytes)
    }

    /// Multiplies a run by the chirp from point `first` on. The run ends within the line.
    #[inline(always)]
    fn multiply_by_chirp(&self, first: usize, run: &mut [Complex<T>]) {
        let order = 2 * self.ends.core.length;
        let mut power = (first as u128 * first as u128 % order as u128) as usize;
        for (point, value) in (first..).zip(run) {
            *value = *value * self.roots.get::<T>(power);
            power += 2 * point + 1;
            power = power.min(power.wrapping_sub(order));
        }
    }

    /// Fills rows of the tile with the input times the chirp, and zeros past the line's end. The
    /// contract is that of [`Algorithm::load`].
    #[inline(always)]
    unsafe fn load_runs(&self, source: Line, block: usize, rows: Range<usize>, tile: &mut [u8]) {
        let (ends, pitch) = (&self.ends, self.from_columns.length);
        let (source, mut reals) = (source.with_pitch(pitch), [T::zero(); MOST_POINTS]);
        for (first, run) in self.into_rows.runs::<Complex<T>>(block, rows, pitch, tile) {
            let (run, padding) = split(run, first, self.points[0]);
            padding.fill(Complex::from(T::zero()));
            if run.is_empty() {
                continue;
            }
            let count = run.len();
            let loaded =
                if ends.has_real_input() { &mut reals[..count] } else { cast_slice_mut(run) };
            // SAFETY: the caller lends the source.
            unsafe { ends.load(source, first, loaded) };
            if ends.has_real_input() {
                run.iter_mut().zip(reals).for_each(|(value, real)| *value = real.into());
            } else if ends.has_real_output() {
                // Each mode that has a distinct conjugate stands for both in the real part.
                let below_nyquist = split(run, first, ends.core.length.div_ceil(2)).0;
                split(below_nyquist, first, 1).1.iter_mut().for_each(|mode| *mode = *mode + *mode);
            }
            self.multiply_by_chirp(first, run);
        }
    }

    /// Takes the conjugate of rows of the tile, times the chirp, to the target. The contract is
    /// that of [`Algorithm::store`].
    #[inline(always)]
    unsafe fn store_runs(&self, target: Line, block: usize, rows: Range<usize>, tile: &mut [u8]) {
        let (ends, pitch) = (&self.ends, self.from_columns.length);
        let (target, mut reals) = (target.with_pitch(pitch), [T::zero(); MOST_POINTS]);
        let runs = self.from_rows.runs::<Complex<T>>(block, rows, pitch, tile);
        for (first, run) in runs.take_while(|&(first, _)| first < self.points[1]) {
            let run = split(run, first, self.points[1]).0;
            run.iter_mut().for_each(|value| *value = value.conj());
            self.multiply_by_chirp(first, run);
            let stored = if ends.has_real_output() {
                reals.iter_mut().zip(&*run).for_each(|(real, value)| *real = value.re);
                &mut reals[..run.len()]
            } else {
                cast_slice_mut(run)
            };
            // SAFETY: the caller lends the target, and each point is in one block.
            unsafe { ends.store(target, first, stored) };
        }
    }

    /// Multiplies a block of the spectrum in the tile by its factors, and conjugates it.
    #[inline(always)]
    fn multiply(&self, block: usize, tile: &mut [u8]) {
        let factors = self.factors_of(block);
        // SAFETY: the buffer lives as long as `self`, and nothing writes it after planning.
        let factors = unsafe { std::slice::from_raw_parts(factors.start(), factors.len()) };
        // The number of columns is a power of two, so every block fills its tile.
        let factors: &[Complex<T>] = bytemuck::cast_slice(factors);
        for (mode, factor) in cast_slice_mut::<_, Complex<T>>(tile).iter_mut().zip(factors) {
            *mode = (*mode * factor).conj();
        }
    }

    /// Transforms the block in the tile into its rows of the work array, with their twiddles.
    ///
    /// # Safety
    /// `work` is live and aligned, and nobody else uses those rows.
    unsafe fn transform_into_rows(
        &self,
        block: usize,
        tile: &mut [u8],
        work: Span,
        scratch: &mut Scratch,
    ) {
        let (pass, rows) = (&self.into_rows, self.into_rows.lines(block));
        // SAFETY: the tile is borrowed exclusively, and the caller lends the rows.
        unsafe {
            pass.run(block, pass.in_tile(tile), self.work.rows(work, rows.clone()), scratch);
            self.work.twiddle(work, rows, self.simd);
        }
    }
}

impl<T: FftNum + Pod> Algorithm for Convolution<T> {
    fn phases(&self) -> Vec<&ShortPass> {
        vec![&self.into_rows, &self.from_columns, &self.from_rows]
    }

    fn scratch_size(&self) -> ScratchSize {
        let passes = [&self.into_rows, &self.from_columns, &self.into_columns, &self.from_rows];
        passes.map(ShortPass::scratch_size).into_iter().fold(Default::default(), ScratchSize::max)
    }

    fn work_bytes(&self) -> usize {
        self.work.bytes()
    }

    unsafe fn load(&self, source: Line, block: usize, rows: Range<usize>, tile: &mut [u8]) {
        vectorized(
            self.simd,
            #[inline(always)]
            // SAFETY: the caller lends the source.
            || unsafe { self.load_runs(source, block, rows, tile) },
        );
    }

    unsafe fn transform(&self, phase: usize, block: usize, memory: BlockMemory) {
        let BlockMemory { work, tile, scratch, .. } = memory;
        // SAFETY: the caller lends the work array, of which each block of a phase has its own rows
        // or columns.
        unsafe {
            match phase {
                0 => self.transform_into_rows(block, tile, work, scratch),
                1 => {
                    let (there, back) = (&self.from_columns, &self.into_columns);
                    let columns = self.work.columns(work, there.lines(block));
                    there.run(block, columns, there.in_tile(tile), scratch);
                    vectorized(
                        self.simd,
                        #[inline(always)]
                        || self.multiply(block, tile),
                    );
                    back.run(block, back.in_tile(tile), columns, scratch);
                }
                _ => {
                    let (pass, rows) = (&self.from_rows, self.from_rows.lines(block));
                    self.work.twiddle(work, rows.clone(), self.simd);
                    pass.run(block, self.work.rows(work, rows), pass.in_tile(tile), scratch);
                }
            }
        }
    }

    unsafe fn store(&self, target: Line, block: usize, rows: Range<usize>, tile: &mut [u8]) {
        vectorized(
            self.simd,
            #[inline(always)]
            // SAFETY: the caller lends the target.
            || unsafe { self.store_runs(target, block, rows, tile) },
        );
    }
}
