//! Transforms of one contiguous line after another, by any engine. They serve every length and
//! every processor.

mod complex;
mod real;
mod trig;

use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::Pod;
use gridloom_base::Result;
use gridloom_base::memory::{CACHE_LINE, PlanBytes};
use num_complex::Complex;
use rustfft::FftNum;

use self::complex::ComplexLine;
use self::real::{EvenReal, OddReal};
use self::trig::TrigLine;
use super::engine::EnginePlanner;
use super::fourier::{Fourier, rounded};
use super::lines::{Batch, LineSpec, LineTransform};
use super::prefetcher::Prefetcher;
use super::trig::Sum;
use crate::simd::CheckedSimd;

/// A transform of one line, which is a slice of reals on both sides.
trait SingleLine<T>: Send + Sync + 'static {
    /// The complex numbers of scratch that it needs.
    fn scratch_len(&self) -> usize;
    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]);
}

pub(super) fn plan<T: FftNum + Pod>(
    planner: &mut EnginePlanner<T>,
    line: LineSpec,
    simd: CheckedSimd,
) -> Result<Box<dyn LineTransform>> {
    let (fourier @ Fourier { length, is_real, direction }, scale, trig) = line.decompose();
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
    let (single, [input_reals, output_reals]) = match trig {
        None => (core, fourier.reals()),
        Some(trig) => {
            let parts = line.element_bytes / size_of::<T>();
            (Box::new(TrigLine { core, trig, parts }) as _, [parts * line.axis.points; 2])
        }
    };
    Ok(Box::new(LineByLine { single, input_reals, output_reals, _tables }))
}

struct LineByLine<T> {
    single: Box<dyn SingleLine<T>>,
    input_reals: usize,
    output_reals: usize,
    _tables: PlanBytes,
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
        Batch { from, to, lines, scratch }: &Batch,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the batch lends `scratch_len` numbers and contiguous lines of these lengths,
        // which are aligned and do not overlap.
        unsafe {
            let scratch = from_raw_parts_mut(scratch.start().cast(), self.single.scratch_len());
            for line in 0..*lines {
                (0..(self.input_reals * size_of::<T>()).div_ceil(CACHE_LINE))
                    .for_each(|_| prefetcher.issue(1));
                let from = from_raw_parts(from.start(line).cast(), self.input_reals);
                let to = from_raw_parts_mut(to.start(line).cast(), self.output_reals);
                self.single.transform(from, to, scratch);
            }
        }
    }
}
