//! Transforms between a real line and its half spectrum, built on an engine's complex FFT. They
//! leave their input unchanged, and ignore the imaginary parts that symmetry forbids.

use gridloom_base::{Direction, Result};
use num_complex::Complex;
use rustfft::FftNum;

use super::{SingleLine, pairs, pairs_mut};
use crate::fft::engine::{ComplexFft, EnginePlanner};
use crate::fft::fourier::{Fourier, rounded, untangling};
use crate::simd::{self, InstructionSet, Kernel, Simd};

/// A line of even length is transformed as a complex line of half the length, and untangled.
pub(super) struct EvenReal<T> {
    line: Fourier,
    half: Box<dyn ComplexFft<T>>,
    weight: T,
    twiddles: Vec<Complex<T>>,
    scale: T,
    simd: Simd,
}

impl<T: FftNum> EvenReal<T> {
    pub fn new(
        planner: &mut EnginePlanner<T>,
        line: Fourier,
        scale: f64,
        simd: Simd,
    ) -> Result<Self> {
        let (weight, twiddles) = untangling(line, scale);
        let half = planner.plan(line.length / 2, line.direction)?;
        Ok(EvenReal { line, half, weight, twiddles, scale: rounded(scale), simd })
    }

    /// Untangles modes 1 to m − 1.
    fn untangle(&self, from: &[Complex<T>], to: &mut [Complex<T>]) {
        let kernel = Untangle { from, to, twiddles: &self.twiddles, weight: self.weight };
        // SAFETY: the kernel holds only slices, and `Pass::new` has checked that the processor has
        // `simd`.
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
    pub fn new(planner: &mut EnginePlanner<T>, line: Fourier, scale: f64) -> Result<Self> {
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
