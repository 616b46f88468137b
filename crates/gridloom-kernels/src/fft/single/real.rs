//! Transforms between real lines and their half spectra, built on a complex transform. They leave
//! their input unchanged, and ignore the imaginary parts that symmetry forbids.

use num_complex::{Complex, Complex64};
use rustfft::FftNum;

use super::engine::{ComplexFft, Planner};
use super::lines::{Direction, Fourier, root_of_unity, rounded, rounded_complex};
use super::single_lines::{SingleLine, pairs, pairs_mut};
use crate::Result;
use crate::Simd;
use crate::simd::{self, InstructionSet, Kernel};

/// A line of 2m reals is transformed as m complex numbers. With a and b for mode k and the
/// conjugate of mode m − k on one side, those two on the other side are
/// `weight · (a + b) ± twiddle · (a − b)`.
///
/// Returns the weight, and the twiddles for k from 1 to m/2; both include the scale.
pub(super) fn untangling<T: FftNum>(line: Fourier, scale: f64) -> (T, Vec<Complex<T>>) {
    let (weight, rotation) = match line.direction {
        Direction::Forward => (scale / 2.0, -Complex64::I),
        Direction::Backward => (scale, Complex64::I),
    };
    let twiddle =
        |k| rounded_complex(root_of_unity(k, line.length, line.direction) * rotation * weight);
    (rounded(weight), (1..=line.length / 4).map(twiddle).collect())
}

pub(super) struct EvenReal<T> {
    line: Fourier,
    half: Box<dyn ComplexFft<T>>,
    weight: T,
    twiddles: Vec<Complex<T>>,
    scale: T,
    simd: Simd,
}

impl<T: FftNum> EvenReal<T> {
    pub fn new(planner: &mut Planner<T>, line: Fourier, scale: f64, simd: Simd) -> Result<Self> {
        let (weight, twiddles) = untangling(line, scale);
        let half = planner.plan(line.length / 2, line.direction)?;
        Ok(EvenReal { line, half, weight, twiddles, scale: rounded(scale), simd })
    }

    /// Converts modes 1 to m − 1.
    fn untangle(&self, from: &[Complex<T>], to: &mut [Complex<T>]) {
        let kernel = Untangle { from, to, twiddles: &self.twiddles, weight: self.weight };
        // SAFETY: the kernel holds only slices; `simd` was checked with the options.
        unsafe { simd::dispatch(self.simd, kernel) }
    }
}

impl<T: FftNum> SingleLine<T> for EvenReal<T> {
    fn scratch_len(&self) -> usize {
        self.line.length / 2 + self.half.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        let (m, from, to) = (self.line.length / 2, pairs(from), pairs_mut(to));
        let (packed, scratch) = scratch.split_at_mut(m);
        if self.line.direction == Direction::Forward {
            self.half.run(from, packed, scratch);
            self.untangle(&packed[1..], &mut to[1..m]);
            let Complex { re, im } = packed[0] * self.scale;
            (to[0], to[m]) = ((re + im).into(), (re - im).into());
        } else {
            packed[0] = Complex::new(from[0].re + from[m].re, from[0].re - from[m].re) * self.scale;
            self.untangle(&from[1..m], &mut packed[1..]);
            self.half.run(packed, to, scratch);
        }
    }
}

struct Untangle<'a, T> {
    from: &'a [Complex<T>],
    to: &'a mut [Complex<T>],
    twiddles: &'a [Complex<T>],
    weight: T,
}

impl<T: FftNum> Kernel for Untangle<'_, T> {
    #[inline(always)]
    unsafe fn run<I: InstructionSet>(self) {
        let pairs = self.from.len() / 2;
        let (from_low, from_rest) = self.from.split_at(pairs);
        let (to_low, to_rest) = self.to.split_at_mut(pairs);
        if from_rest.len() > pairs {
            to_rest[0] = from_rest[0].conj() * (self.weight + self.weight);
        }
        let from = from_low.iter().zip(from_rest.iter().rev());
        let to = to_low.iter_mut().zip(to_rest.iter_mut().rev());
        for (((&low, high), (to_low, to_high)), &twiddle) in from.zip(to).zip(self.twiddles) {
            let even = (low + high.conj()) * self.weight;
            let odd = (low - high.conj()) * twiddle;
            *to_low = even + odd;
            *to_high = (even - odd).conj();
        }
    }
}

/// A line of odd length is transformed as a complex one.
pub(super) struct OddReal<T> {
    line: Fourier,
    fft: Box<dyn ComplexFft<T>>,
    scale: T,
}

impl<T: FftNum> OddReal<T> {
    pub fn new(planner: &mut Planner<T>, line: Fourier, scale: f64) -> Result<Self> {
        Ok(OddReal { line, fft: planner.plan(line.length, line.direction)?, scale: rounded(scale) })
    }
}

impl<T: FftNum> SingleLine<T> for OddReal<T> {
    fn scratch_len(&self) -> usize {
        2 * (self.line.length + 1) + self.fft.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        // Even lengths keep both lines aligned.
        let (n, modes) = (self.line.length, self.line.length / 2 + 1);
        let (both, scratch) = scratch.split_at_mut(2 * (n + 1));
        let (full, result) = both.split_at_mut(n + 1);
        let (full, result) = (&mut full[..n], &mut result[..n]);
        if self.line.direction == Direction::Forward {
            for (value, &real) in full.iter_mut().zip(from) {
                *value = (real * self.scale).into();
            }
            self.fft.run(full, result, scratch);
            result[0].im = T::zero();
            pairs_mut(to).copy_from_slice(&result[..modes]);
        } else {
            let half = pairs(from);
            full[..modes].copy_from_slice(half);
            full[0].im = T::zero();
            for (mirrored, mode) in full[modes..].iter_mut().rev().zip(&half[1..]) {
                *mirrored = mode.conj();
            }
            self.fft.run(full, result, scratch);
            for (real, value) in to.iter_mut().zip(&*result) {
                *real = value.re * self.scale;
            }
        }
    }
}
