//! Transforms of one contiguous line after another, by RustFFT. They serve every length.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;

use num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};

use super::lines::{Batch, Direction, Line, LineTransform, rounded};
use super::lookahead::Lookahead;
use super::real_lines::{EvenReal, OddReal};
use super::simd::{self, InstructionSet, Kernel};
use crate::memory::CACHE_LINE;
use crate::options::Simd;

/// A transform of one line, seen as a slice of reals on both sides.
pub(super) trait SingleLine<T>: Send + Sync + 'static {
    fn scratch_len(&self) -> usize;
    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]);
}

pub(super) fn plan<T: FftNum>(
    planner: &mut FftPlanner<T>,
    line: Line,
    simd: Simd,
) -> Box<dyn LineTransform> {
    let (single, physical, spectral): (Box<dyn SingleLine<T>>, _, _) = if !line.is_real {
        let complex = ComplexLine {
            fft: planner.plan_fft(line.length, line.direction),
            scale: (line.scale != 1.0).then(|| rounded(line.scale)),
            simd,
        };
        (Box::new(complex), 2 * line.length, 2 * line.length)
    } else if line.length.is_multiple_of(2) {
        (Box::new(EvenReal::new(planner, line, simd)), line.length, line.length + 2)
    } else {
        (Box::new(OddReal::new(planner, line)), line.length, line.length + 1)
    };
    let reals = match line.direction {
        Direction::Forward => (physical, spectral),
        Direction::Inverse => (spectral, physical),
    };
    Box::new(LineByLine { single, reals })
}

struct LineByLine<T> {
    single: Box<dyn SingleLine<T>>,
    /// The reals in a line before and after.
    reals: (usize, usize),
}

impl<T: FftNum> LineTransform for LineByLine<T> {
    fn lanes(&self) -> Option<usize> {
        None
    }

    fn scratch_bytes(&self) -> usize {
        self.single.scratch_len() * size_of::<Complex<T>>()
    }

    unsafe fn apply(
        &self,
        Batch { from, to, lines, scratch, .. }: Batch,
        lookahead: &mut Lookahead,
    ) {
        let first = from.addresses[0] + from.distance;
        // SAFETY: as promised.
        unsafe {
            let scratch = from_raw_parts_mut(scratch.start().cast(), self.single.scratch_len());
            for line in 0..lines {
                let doses = (self.reals.0 * size_of::<T>()).div_ceil(2 * CACHE_LINE);
                (0..doses).for_each(|_| lookahead.advance());
                let from =
                    from_raw_parts((first + line * from.line_stride) as *const T, self.reals.0);
                let to = from_raw_parts_mut(to.start.add(line * to.stride).cast(), self.reals.1);
                self.single.transform(from, to, scratch);
            }
        }
    }
}

pub(super) fn pairs<T>(reals: &[T]) -> &[Complex<T>] {
    // SAFETY: a complex number is two reals, with their alignment.
    unsafe { from_raw_parts(reals.as_ptr().cast(), reals.len() / 2) }
}

pub(super) fn pairs_mut<T>(reals: &mut [T]) -> &mut [Complex<T>] {
    // SAFETY: as in `pairs`.
    unsafe { from_raw_parts_mut(reals.as_mut_ptr().cast(), reals.len() / 2) }
}

struct ComplexLine<T> {
    fft: Arc<dyn Fft<T>>,
    scale: Option<T>,
    simd: Simd,
}

impl<T: FftNum> SingleLine<T> for ComplexLine<T> {
    fn scratch_len(&self) -> usize {
        self.fft.get_immutable_scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        (self.fft).process_immutable_with_scratch(pairs(from), pairs_mut(to), scratch);
        if let Some(scale) = self.scale {
            // SAFETY: the kernel holds only a slice; `simd` was checked with the options.
            unsafe { simd::dispatch(self.simd, Scale(to, scale)) };
        }
    }
}

struct Scale<'a, T>(&'a mut [T], T);

impl<T: FftNum> Kernel for Scale<'_, T> {
    #[inline(always)]
    unsafe fn run<I: InstructionSet>(self) {
        for value in self.0 {
            *value = *value * self.1;
        }
    }
}
