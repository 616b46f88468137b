//! Transforms between real lines and their half spectra, built on a complex transform. They read
//! their input in place without changing it, and ignore the imaginary parts that symmetry forbids.

use std::f64::consts::TAU;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;

use num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};

use super::lines::{Direction, Line, LineTransform, as_complex, rounded};
use super::simd::{self, InstructionSet, Kernel};
use crate::memory::Span;
use crate::options::Simd;

/// A line of 2m reals is transformed as m complex numbers. Modes k and m − k of that transform
/// then determine modes k and m − k of the line, and the other way round.
pub(super) struct EvenReal<T> {
    half: Arc<dyn Fft<T>>,
    /// For k from 1 to below m/2: ∓i·exp(∓2πik/2m)·`weight`, the upper signs forward.
    twiddles: Vec<Complex<T>>,
    weight: T,
    scale: T,
    simd: Simd,
}

impl<T: FftNum> EvenReal<T> {
    pub fn new(planner: &mut FftPlanner<T>, line: Line, simd: Simd) -> Self {
        let half = line.length / 2;
        let (sign, weight) = match line.direction {
            Direction::Forward => (-1.0, line.scale / 2.0),
            Direction::Inverse => (1.0, line.scale),
        };
        let twiddle = |k| {
            let (sin, cos) = (TAU * k as f64 / line.length as f64).sin_cos();
            Complex::new(rounded(-sin * weight), rounded(sign * cos * weight))
        };
        EvenReal {
            half: planner.plan_fft(half, line.direction),
            twiddles: (1..half.div_ceil(2)).map(twiddle).collect(),
            weight: rounded(weight),
            scale: rounded(line.scale),
            simd,
        }
    }

    /// Converts modes 1 to m − 1.
    fn untangle(&self, from: &[Complex<T>], to: &mut [Complex<T>]) {
        let kernel = Untangle {
            from,
            to,
            twiddles: &self.twiddles,
            weight: self.weight,
        };
        // SAFETY: the kernel holds only slices; `simd` was checked with the options.
        unsafe { simd::dispatch(self.simd, kernel) }
    }
}

impl<T: FftNum> LineTransform for EvenReal<T> {
    fn scratch_bytes(&self) -> usize {
        (self.half.len() + self.half.get_immutable_scratch_len()) * size_of::<Complex<T>>()
    }

    unsafe fn apply(&self, from: *const u8, to: *mut u8, lines: usize, scratch: Span) {
        let m = self.half.len();
        let forward = self.half.fft_direction() == Direction::Forward;
        let (from_len, to_len) = if forward { (m, m + 1) } else { (m + 1, m) };
        // SAFETY: as promised; two reals have the size and alignment of a complex number.
        let (from, to, scratch) = unsafe {
            (
                from_raw_parts(from.cast::<Complex<T>>(), lines * from_len),
                from_raw_parts_mut(to.cast::<Complex<T>>(), lines * to_len),
                as_complex(scratch),
            )
        };
        let (packed, scratch) = scratch.split_at_mut(m);
        for (from, to) in from.chunks_exact(from_len).zip(to.chunks_exact_mut(to_len)) {
            if forward {
                self.half
                    .process_immutable_with_scratch(from, packed, scratch);
                self.untangle(&packed[1..], &mut to[1..m]);
                let Complex { re, im } = packed[0];
                to[0] = Complex::new((re + im) * self.scale, T::zero());
                to[m] = Complex::new((re - im) * self.scale, T::zero());
            } else {
                packed[0] = Complex::new(from[0].re + from[m].re, from[0].re - from[m].re);
                packed[0] = packed[0] * self.scale;
                self.untangle(&from[1..m], &mut packed[1..]);
                self.half
                    .process_immutable_with_scratch(packed, to, scratch);
            }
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
        let pairs = self.twiddles.len();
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
    fft: Arc<dyn Fft<T>>,
    scale: T,
}

impl<T: FftNum> OddReal<T> {
    pub fn new(planner: &mut FftPlanner<T>, line: Line) -> Self {
        OddReal {
            fft: planner.plan_fft(line.length, line.direction),
            scale: rounded(line.scale),
        }
    }
}

impl<T: FftNum> LineTransform for OddReal<T> {
    fn scratch_bytes(&self) -> usize {
        (self.fft.len() + self.fft.get_inplace_scratch_len()) * size_of::<Complex<T>>()
    }

    unsafe fn apply(&self, from: *const u8, to: *mut u8, lines: usize, scratch: Span) {
        let (n, modes) = (self.fft.len(), self.fft.len() / 2 + 1);
        // SAFETY: as promised.
        let (full, scratch) = unsafe { as_complex::<T>(scratch) }.split_at_mut(n);
        for line in 0..lines {
            if self.fft.fft_direction() == Direction::Forward {
                // SAFETY: as promised.
                let (reals, half) = unsafe { nth_lines::<T, _>(line, (from, n), (to, modes)) };
                for (value, &real) in full.iter_mut().zip(reals) {
                    *value = Complex::new(real * self.scale, T::zero());
                }
                self.fft.process_with_scratch(full, scratch);
                full[0].im = T::zero();
                half.copy_from_slice(&full[..modes]);
            } else {
                // SAFETY: as promised.
                let (half, reals) = unsafe { nth_lines::<_, T>(line, (from, modes), (to, n)) };
                full[..modes].copy_from_slice(half);
                full[0].im = T::zero();
                for (mirrored, mode) in full[modes..].iter_mut().rev().zip(&half[1..]) {
                    *mirrored = mode.conj();
                }
                self.fft.process_with_scratch(full, scratch);
                for (real, value) in reals.iter_mut().zip(&*full) {
                    *real = value.re * self.scale;
                }
            }
        }
    }
}

/// # Safety
/// Both memories hold more than `line` lines of the given lengths, and are apart.
unsafe fn nth_lines<'a, A, B>(
    line: usize,
    (from, from_len): (*const u8, usize),
    (to, to_len): (*mut u8, usize),
) -> (&'a [A], &'a mut [B]) {
    // SAFETY: as promised.
    unsafe {
        (
            from_raw_parts(from.cast::<A>().add(line * from_len), from_len),
            from_raw_parts_mut(to.cast::<B>().add(line * to_len), to_len),
        )
    }
}
