//! Transforms of one contiguous line after another, by any engine. They serve every length.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use num_complex::Complex;
use rustfft::FftNum;

use super::engine::{ComplexFft, Planner};
use super::lines::{Batch, Fourier, Line, LineTransform, rounded};
use super::lookahead::Lookahead;
use super::real_lines::{EvenReal, OddReal};
use super::trig::{Sum, Trig};
use crate::Result;
use crate::Simd;
use crate::memory::{CACHE_LINE, PlanBytes};
use crate::simd::{self, InstructionSet, Kernel};

/// A transform of one line, seen as a slice of reals on both sides.
pub(super) trait SingleLine<T>: Send + Sync + 'static {
    fn scratch_len(&self) -> usize;
    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]);
}

pub(super) fn plan<T: FftNum>(
    planner: &mut Planner<T>,
    line: Line,
    simd: Simd,
) -> Result<Box<dyn LineTransform>> {
    let (fourier @ Fourier { length, is_real, direction }, scale, trig) = line.parts();
    let core: Box<dyn SingleLine<T>> = if !is_real {
        let scale = (scale != 1.0).then(|| rounded(scale));
        Box::new(ComplexLine { fft: planner.plan(length, direction)?, scale, simd })
    } else if length.is_multiple_of(2) {
        Box::new(EvenReal::new(planner, fourier, scale, simd)?)
    } else {
        Box::new(OddReal::new(planner, fourier, scale)?)
    };
    // An engine keeps about one twiddle for each complex point.
    let twiddle_bytes = fourier.reals()[0] * size_of::<T>();
    let sums = trig.as_ref().map_or(0, |trig| trig.before.len() + trig.after.len());
    let _tables = PlanBytes::new(twiddle_bytes + sums * size_of::<Sum<T>>());
    let Some(trig) = trig else {
        return Ok(Box::new(LineByLine { single: core, reals: fourier.reals().into(), _tables }));
    };
    let parts = line.element_bytes / size_of::<T>();
    let reals = [parts * line.axis.points; 2].into();
    Ok(Box::new(LineByLine { single: Box::new(TrigLine { core, trig, parts }), reals, _tables }))
}

struct LineByLine<T> {
    single: Box<dyn SingleLine<T>>,
    /// The reals in a line before and after.
    reals: (usize, usize),
    _tables: PlanBytes,
}

impl<T: FftNum> LineTransform for LineByLine<T> {
    fn lanes(&self) -> Option<usize> {
        None
    }

    fn scratch_bytes(&self) -> usize {
        self.single.scratch_len() * size_of::<Complex<T>>()
    }

    unsafe fn apply(&self, Batch { from, to, lines, scratch }: &Batch, lookahead: &mut Lookahead) {
        // SAFETY: as promised.
        unsafe {
            let scratch = from_raw_parts_mut(scratch.start().cast(), self.single.scratch_len());
            for line in 0..*lines {
                (0..(self.reals.0 * size_of::<T>()).div_ceil(CACHE_LINE))
                    .for_each(|_| lookahead.advance(1));
                let from = from_raw_parts(from.start(line).cast(), self.reals.0);
                let to = from_raw_parts_mut(to.start(line).cast(), self.reals.1);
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
    fft: Box<dyn ComplexFft<T>>,
    scale: Option<T>,
    simd: Simd,
}

impl<T: FftNum> SingleLine<T> for ComplexLine<T> {
    fn scratch_len(&self) -> usize {
        self.fft.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        self.fft.run(pairs(from), pairs_mut(to), scratch);
        if let Some(scale) = self.scale {
            // SAFETY: the kernel holds only a slice; `simd` was checked with the options.
            unsafe { simd::dispatch(self.simd, Scale(to, scale)) };
        }
    }
}

/// A cosine or sine transform of each part of a line's elements.
struct TrigLine<T> {
    core: Box<dyn SingleLine<T>>,
    trig: Trig<T>,
    parts: usize,
}

impl<T> TrigLine<T> {
    /// The complex numbers that hold the core's input, or its output.
    fn room(&self) -> usize {
        self.trig.core.reals().into_iter().fold(0, usize::max).div_ceil(2).next_multiple_of(8)
    }
}

impl<T: FftNum> SingleLine<T> for TrigLine<T> {
    fn scratch_len(&self) -> usize {
        2 * self.room() + self.core.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        let (both, scratch) = scratch.split_at_mut(2 * self.room());
        // SAFETY: as in `pairs`.
        let both = unsafe { from_raw_parts_mut(both.as_mut_ptr().cast::<T>(), 2 * both.len()) };
        let ((input, output), reals) = (both.split_at_mut(both.len() / 2), self.trig.core.reals());
        let (input, output) = (&mut input[..reals[0]], &mut output[..reals[1]]);
        for part in 0..self.parts {
            multiply(&self.trig.before, (&from[part..], self.parts), (input, 1));
            self.core.transform(input, output, scratch);
            multiply(&self.trig.after, (output, 1), (&mut to[part..], self.parts));
        }
    }
}

/// Each line comes with the step between its numbers.
fn multiply<T: FftNum>(sums: &[Sum<T>], (from, step): (&[T], usize), to: (&mut [T], usize)) {
    for (value, Sum { indices, weights }) in to.0.iter_mut().step_by(to.1).zip(sums) {
        let term = |index: usize| from[indices[index] as usize * step] * weights[index];
        *value = term(0) + term(1);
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
