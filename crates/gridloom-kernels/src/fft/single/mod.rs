//! Transforms of one contiguous line after another, by any engine. They serve every length and
//! every processor.

mod complex;
mod real;
mod tiles;
mod trig;

use bytemuck::Pod;
use gridloom_base::Result;
use gridloom_base::memory::PlanBytes;
use num_complex::Complex;
use rustfft::FftNum;

use self::complex::ComplexLine;
use self::real::{EvenReal, OddReal};
use self::tiles::LineByLine;
use self::trig::TrigLine;
use super::engine::EnginePlanner;
use super::fourier::{Fourier, rounded};
use super::lines::{LineSpec, LineTransform};
use super::panel::PanelAxes;
use super::trig::Sum;
use crate::KernelOptions;

/// A transform of one line, which is a slice of reals on both sides.
trait SingleLine<T>: Send + Sync + 'static {
    /// The complex numbers of scratch that it needs.
    fn scratch_len(&self) -> usize;
    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]);
}

pub(super) fn plan<T: FftNum + Pod>(
    planner: &mut EnginePlanner<T>,
    line: &LineSpec,
    options: KernelOptions,
) -> Result<(PanelAxes, Box<dyn LineTransform>)> {
    let simd = options.simd.checked();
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
    let tables = PlanBytes::new(twiddle_bytes + sums * size_of::<Sum<T>>());
    let single = match trig {
        None => core,
        Some(trig) => {
            Box::new(TrigLine { core, trig, parts: line.source.element_bytes / size_of::<T>() })
        }
    };
    // The side on which lines are not contiguous, if either, decides which of them go together.
    let is_contiguous = line.source.faster_than(line.along).is_empty();
    let strided = if is_contiguous { &line.target } else { &line.source };
    let axes = PanelAxes::in_order_of(strided, line.along, None);
    Ok((axes, Box::new(LineByLine::new(single, line, options, tables))))
}
