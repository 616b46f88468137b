//! Vectors as wide as AVX-512's, made of arrays, so that any processor tests the code for them.

use std::array::from_fn;
use std::f64::consts::TAU;
use std::ops::{Add, Mul, Sub};

use gridloom_base::Direction;
use gridloom_base::memory::Buffer;
use num_complex::Complex64;
use rustfft::FftNum;
use rustfft::num_traits::Float;

use super::fourier::FourierLanes;
use super::vector::Vector;
use crate::fft::fourier::{Fourier, rounded};
use crate::fft::lines::{Batch, LineTransform, Lines};
use crate::fft::panel::{LineSegment, Origin};
use crate::fft::prefetcher::Prefetcher;

#[derive(Clone, Copy)]
#[repr(C)]
struct Wide<T, const N: usize>([T; N]);

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: FftNum, const N: usize> $trait for Wide<T, N> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                Wide(from_fn(|lane| self.0[lane].$method(other.0[lane])))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul);

impl<T: Copy, const N: usize> Wide<T, N> {
    /// Each half of each result picks from the same halves of `a` and `b`, laid end to end.
    fn shuffled(a: Self, b: Self, pick: impl Fn(usize) -> usize) -> (Self, Self) {
        let half = N / 2;
        let element = |which: usize, lane: usize| {
            let index = pick(which * half + lane % half);
            [a, b][index / half].0[lane / half * half + index % half]
        };
        from_fn(|which| Wide(from_fn(|lane| element(which, lane)))).into()
    }
}

impl<T: FftNum, const N: usize> Vector for Wide<T, N> {
    type Real = T;

    #[inline(never)]
    unsafe fn enabled(work: impl FnOnce()) {
        work()
    }

    unsafe fn splat(value: T) -> Self {
        Wide([value; N])
    }

    unsafe fn load_halves(low: *const u8, high: *const u8) -> Self {
        // SAFETY: the caller lends half a vector at each pointer.
        Wide(from_fn(|lane| unsafe { *[low, high][2 * lane / N].cast::<T>().add(lane % (N / 2)) }))
    }

    unsafe fn store_half<const STREAM: bool>(self, is_high: bool, to: *mut u8) {
        // SAFETY: the caller lends half a vector at `to`.
        unsafe { to.cast::<T>().copy_from(self.0[usize::from(is_high) * N / 2..].as_ptr(), N / 2) }
    }

    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    fn mul_sub_from(self, factor: Self, term: Self) -> Self {
        term - self * factor
    }

    fn unzip(low: Self, high: Self) -> (Self, Self) {
        Self::shuffled(low, high, |index| 2 * index % N + 2 * index / N)
    }

    fn zip(even: Self, odd: Self) -> (Self, Self) {
        Self::shuffled(even, odd, |index| index % 2 * N / 2 + index / 2)
    }

    fn swap_middle_quarters(self) -> Self {
        Wide(from_fn(|lane| self.0[[0, 2, 1, 3][4 * lane / N] * N / 4 + lane % (N / 4)]))
    }
}

/// The lines of one side of a transform.
struct TestLines<T> {
    reals: Vec<T>,
    /// The layout of `reals`, with strides that count reals.
    segment: LineSegment,
    is_real: bool,
}

impl<T: FftNum + Float> TestLines<T> {
    fn new(points: usize, lines: usize, is_real: bool, are_contiguous: bool) -> Self {
        let parts = if is_real { 1 } else { 2 };
        let is_long = points * parts * size_of::<T>() >= 64;
        let (point_stride, line_stride) =
            if are_contiguous && is_long { (1, points) } else { (lines, 1) };
        let [point_stride, line_stride] = [point_stride * parts, line_stride * parts];
        let segment = LineSegment {
            first_point: 0,
            points,
            start: 0,
            point_stride,
            line_stride,
            row_stride: 0,
        };
        TestLines { reals: vec![T::nan(); points * lines * parts], segment, is_real }
    }

    fn point(&mut self, line: usize, point: usize) -> &mut [T] {
        let first = line * self.segment.line_stride + point * self.segment.point_stride;
        &mut self.reals[first..][..if self.is_real { 1 } else { 2 }]
    }

    fn placed(&mut self) -> ([LineSegment; 1], Vec<usize>) {
        let start = self.reals.as_mut_ptr().expose_provenance();
        let [point_stride, line_stride] =
            [self.segment.point_stride, self.segment.line_stride].map(|n| n * size_of::<T>());
        let (segment, mut addresses) = (
            LineSegment { start, point_stride, line_stride, ..self.segment },
            vec![0; self.segment.points],
        );
        segment.write_addresses(&mut addresses);
        ([segment], addresses)
    }
}

fn check<T: FftNum + Float, const N: usize>(line: Fourier, random: &mut fastrand::Rng) {
    let Fourier { length, is_real, direction } = line;
    let (is_forward, scale) = (direction == Direction::Forward, [1.0, 0.5][random.usize(..2)]);
    let room = N * random.usize(1..=if length > 66 { 1 } else { 5 });
    let [physical, spectral] =
        [(length, is_real), (if is_real { length / 2 + 1 } else { length }, false)]
            .map(|(points, is_real)| TestLines::<T>::new(points, room, is_real, random.bool()));
    let mut sides = if is_forward { [physical, spectral] } else { [spectral, physical] };
    let (lines, mut expected) = (room - [0, random.usize(1..N)][random.usize(..2)], Vec::new());
    for line in 0..lines {
        let mut value =
            || Complex64::new(random.f64(), if is_real { 0.0 } else { random.f64() }) - 0.5;
        let field: Vec<_> = (0..length).map(|_| value()).collect();
        let wave =
            |j: usize, k: usize| Complex64::cis(-TAU * (j * k % length) as f64 / length as f64);
        let mode = |k| (0..length).map(|j| field[j] * wave(j, k)).sum::<Complex64>();
        let spectrum: Vec<_> = (0..length).map(mode).collect();
        let (given, result) = if is_forward { (field, spectrum) } else { (spectrum, field) };
        for (point, value) in given.iter().enumerate().take(sides[0].segment.points) {
            let reals = sides[0].point(line, point);
            reals.copy_from_slice(&[value.re, value.im].map(rounded)[..reals.len()]);
        }
        expected.push(result);
    }

    let transform = FourierLanes::<Wide<T, N>>::new(line, scale);
    let scratch = Buffer::private(transform.scratch_bytes()).unwrap();
    let placed = sides.each_mut().map(TestLines::placed);
    let [from, to] = placed.each_ref().map(|(segments, addresses)| {
        let (origin, are_contiguous) =
            (Origin { line: 0, row: 0 }, segments[0].point_stride < segments[0].line_stride);
        Lines { segments, origin, are_contiguous, addresses, streams: false }
    });
    let batch = Batch { from, to, lines, scratch: scratch.span() };
    // SAFETY: both sides have room for whole vectors of lines.
    unsafe { transform.apply(&batch, &mut Prefetcher::new(&[], 0)) };

    let factor = scale * if is_forward { 1.0 } else { length as f64 };
    // The direct sums have errors of their own, over terms of size √length.
    let tolerance = 10.0 * T::epsilon().to_f64().unwrap() * (length as f64).powf(1.5);
    for (index, result) in expected.iter().enumerate() {
        for (point, value) in result.iter().enumerate().take(sides[1].segment.points) {
            for (got, wanted) in sides[1].point(index, point).iter().zip([value.re, value.im]) {
                let error = got.to_f64().unwrap() - wanted * factor;
                assert!(error.abs() < tolerance, "{line:?}: line {index}, point {point}: {error}");
            }
        }
    }
}

#[test]
fn wide_vectors_equal_the_direct_dft() {
    let mut random = fastrand::Rng::with_seed(8);
    // The squares put each radix in a later stage too.
    for length in (2..=66).chain([81, 100, 121, 127, 144, 169, 196, 225, 256, 262, 360, 512]) {
        for is_real in [false, true].into_iter().filter(|is| !is || (length > 2 && length % 2 == 0))
        {
            for direction in [Direction::Forward, Direction::Backward] {
                check::<f64, 8>(Fourier { length, is_real, direction }, &mut random);
                check::<f32, 16>(Fourier { length, is_real, direction }, &mut random);
            }
        }
    }
}
