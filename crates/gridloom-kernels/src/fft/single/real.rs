//! Transforms between a real line and its half spectrum, built on an engine's complex FFT. They
//! leave their input unchanged, and ignore the imaginary parts that symmetry forbids.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use gridloom_base::{Direction, Result};
use num_complex::Complex;
use rustfft::FftNum;

use super::SingleLine;
use crate::fft::engine::{ComplexFft, EnginePlanner};
use crate::fft::fourier::{Fourier, rounded, untangling};
use crate::simd::{CheckedSimd, vectorized};

/// A line of even length is transformed as a complex line of half the length, and untangled.
pub(super) struct EvenReal<T> {
    line: Fourier,
    half: Box<dyn ComplexFft<T>>,
    weight: T,
    twiddles: Vec<Complex<T>>,
    scale: T,
    simd: CheckedSimd,
}

impl<T: FftNum> EvenReal<T> {
    pub fn new(
        planner: &mut EnginePlanner<T>,
        line: Fourier,
        scale: f64,
        simd: CheckedSimd,
    ) -> Result<Self> {
        let (weight, twiddles) = untangling(line, scale);
        let half = planner.plan(line.length / 2, line.direction)?;
        Ok(EvenReal { line, half, weight, twiddles, scale: rounded(scale), simd })
    }

    /// Untangles modes 1 to m − 1.
    fn untangle(&self, from: &[Complex<T>], to: &mut [Complex<T>]) {
        let (twiddles, weight) = (&self.twiddles[..], self.weight);
        vectorized(
            self.simd,
            #[inline(always)]
            move || {
                let pairs = from.len() / 2;
                let (from_low, from_rest) = from.split_at(pairs);
                let (to_low, to_rest) = to.split_at_mut(pairs);
                if from_rest.len() > pairs {
                    to_rest[0] = from_rest[0].conj() * (weight + weight);
                }
                let from = from_low.iter().zip(from_rest.iter().rev());
                let to = to_low.iter_mut().zip(to_rest.iter_mut().rev());
                for (((&low, high), (to_low, to_high)), &twiddle) in from.zip(to).zip(twiddles) {
                    let even = (low + high.conj()) * weight;
                    let odd = (low - high.conj()) * twiddle;
                    *to_low = even + odd;
                    *to_high = (even - odd).conj();
                }
            },
        );
    }
}

impl<T: FftNum + Pod> SingleLine<T> for EvenReal<T> {
    fn scratch_len(&self) -> usize {
        self.line.length / 2 + self.half.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        let m = self.line.length / 2;
        let (from, to): (&[Complex<T>], &mut [Complex<T>]) = (cast_slice(from), cast_slice_mut(to));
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

impl<T: FftNum + Pod> SingleLine<T> for OddReal<T> {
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
            cast_slice_mut(to).copy_from_slice(&result[..modes]);
        } else {
            let half: &[Complex<T>] = cast_slice(from);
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
