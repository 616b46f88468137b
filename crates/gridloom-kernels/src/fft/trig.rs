//! Cosine and sine transforms as a Fourier transform between two sparse matrices. Every backend and
//! engine runs the same tables, so each kind is O(n log n) wherever the Fourier transform is.
//!
//! Types II and III, and IV of odd length, use Makhoul's reordering: the even points, then the odd ones
//! backwards. Type I extends the line to its period. Each real line is transformed alone, so that neither its
//! rounding errors nor a NaN reach another.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use bytemuck::Pod;
use gridloom_base::{Direction, Kind};
use num_complex::Complex64;
use rustfft::FftNum;

use super::axis::Axis;
use super::fourier::{Fourier, root_of_unity, rounded};

/// One row of a sparse matrix: a weighted sum of two reals of a line. A complex point counts as two
/// reals.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct Sum<T> {
    /// The positions of the two terms in the line.
    pub indices: [u32; 2],
    /// The factors of the two terms.
    pub weights: [T; 2],
}

// SAFETY: integers can be zero, and so can `T`, which is `Pod`.
unsafe impl<T: FftNum + Pod> bytemuck::Zeroable for Sum<T> {}
// SAFETY: both fields are `Pod`, and 8 bytes of indices leave no padding around two `f32`.
unsafe impl Pod for Sum<f32> {}
// SAFETY: both fields are `Pod`, and 8 bytes of indices leave no padding around two `f64`.
unsafe impl Pod for Sum<f64> {}

fn sum([(first, a), (second, b)]: [(usize, f64); 2]) -> Sum<f64> {
    Sum { indices: [first as u32, second as u32], weights: [a, b] }
}

fn single(index: usize, weight: f64) -> Sum<f64> {
    sum([(index, weight), (index, 0.0)])
}

/// The real part of `factor` times a complex number.
fn real_part(index: usize, factor: Complex64) -> Sum<f64> {
    sum([(2 * index, factor.re), (2 * index + 1, -factor.im)])
}

/// A cosine or sine transform, with weights of type `T`.
pub struct Trig<T> {
    /// The matrix from a line to the input of `core`.
    pub before: Vec<Sum<T>>,
    /// The unscaled Fourier transform in the middle.
    pub core: Fourier,
    /// The matrix from the output of `core` to the result.
    pub after: Vec<Sum<T>>,
}

impl Trig<f64> {
    /// The longest line. Indices have 32 bits, and reach a little beyond twice the points.
    pub const MOST_POINTS: usize = 1 << 30;

    /// A bound on what making and rounding the tables allocates: three rows for each point, twice.
    pub fn planning_bytes(axis: &Axis) -> usize {
        2 * 3 * (axis.points + 1) * size_of::<Sum<f64>>()
    }

    /// Makes the tables, for a transform that is divided by its period to the power `scale_power`.
    /// With a power of one half it is orthogonal. Panics unless the axis has a cosine or sine kind.
    pub fn new(axis: &Axis, direction: Direction, scale_power: f64) -> Trig<f64> {
        let (n, last) = (axis.points, axis.points - 1);
        let kind = forward_kind(axis.kind, direction);
        let (mut trig, heavy_inputs, light_outputs): (_, &[usize], &[usize]) = match kind {
            Kind::Dct1 => (dct1(n), &[0, last], &[0, last]),
            Kind::Dst1 => (dst1(n), &[], &[]),
            Kind::Dct2 | Kind::Dst2 => (dct2(n), &[], &[0]),
            Kind::Dct3 | Kind::Dst3 => (dct3(n), &[0], &[]),
            Kind::Dct4 | Kind::Dst4 if n > 2 && n.is_multiple_of(2) => (even_dct4(n), &[], &[]),
            Kind::Dct4 | Kind::Dst4 => (dct4(n), &[], &[]),
            _ => unreachable!("{kind} is no cosine or sine transform"),
        };
        if scale_power == 0.5 {
            trig.weigh_inputs(|j| if heavy_inputs.contains(&j) { SQRT_2 } else { 1.0 });
            trig.weigh_outputs(|k| if light_outputs.contains(&k) { FRAC_1_SQRT_2 } else { 1.0 });
        }
        // A sine transform is the cosine one with signs that alternate on one side, and the other
        // side reversed.
        let alternating = |index: usize| if index.is_multiple_of(2) { 1.0 } else { -1.0 };
        if let Kind::Dst2 | Kind::Dst4 = kind {
            trig.weigh_inputs(alternating);
            trig.after.reverse();
        } else if kind == Kind::Dst3 {
            let indices = trig.before.iter_mut().flat_map(|sum| &mut sum.indices);
            indices.for_each(|index| *index = last as u32 - *index);
            trig.weigh_outputs(alternating);
        }
        let scale = (axis.period() as f64).powf(-scale_power);
        trig.weigh_outputs(|_| scale);
        trig
    }

    fn weigh_inputs(&mut self, factor: impl Fn(usize) -> f64) {
        for Sum { indices, weights } in &mut self.before {
            *weights = [0, 1].map(|term| weights[term] * factor(indices[term] as usize));
        }
    }

    fn weigh_outputs(&mut self, factor: impl Fn(usize) -> f64) {
        for (index, Sum { weights, .. }) in self.after.iter_mut().enumerate() {
            *weights = weights.map(|weight| weight * factor(index));
        }
    }

    /// Rounds the weights to the precision of the data.
    pub fn rounded<T: FftNum>(self) -> Trig<T> {
        let round = |Sum { indices, weights }| Sum { indices, weights: weights.map(rounded) };
        let [before, after] =
            [self.before, self.after].map(|sums| sums.into_iter().map(round).collect());
        Trig { before, core: self.core, after }
    }
}

/// The kind whose forward transform is that of `kind` in this direction.
pub(super) fn forward_kind(kind: Kind, direction: Direction) -> Kind {
    match (direction, kind) {
        (Direction::Backward, Kind::Dct2) => Kind::Dct3,
        (Direction::Backward, Kind::Dct3) => Kind::Dct2,
        (Direction::Backward, Kind::Dst2) => Kind::Dst3,
        (Direction::Backward, Kind::Dst3) => Kind::Dst2,
        (_, kind) => kind,
    }
}

fn real(length: usize, direction: Direction) -> Fourier {
    Fourier { length, is_real: true, direction }
}

/// The point that Makhoul's reordering puts at index `place`.
fn reordered(place: usize, n: usize) -> usize {
    if 2 * place < n { 2 * place } else { 2 * (n - place) - 1 }
}

fn dct1(n: usize) -> Trig<f64> {
    let period = 2 * (n - 1);
    Trig {
        before: (0..period).map(|place| single(place.min(period - place), 1.0)).collect(),
        core: real(period, Direction::Forward),
        after: (0..n).map(|k| single(2 * k, 1.0)).collect(),
    }
}

fn dst1(n: usize) -> Trig<f64> {
    let half = |sign: f64| (0..n).map(move |j| single(j, sign));
    let zero = [single(0, 0.0)];
    Trig {
        before: zero.into_iter().chain(half(1.0)).chain(zero).chain(half(-1.0).rev()).collect(),
        core: real(2 * (n + 1), Direction::Forward),
        after: (1..=n).map(|k| single(2 * k + 1, -1.0)).collect(),
    }
}

fn dct2(n: usize) -> Trig<f64> {
    let mode = |k: usize| {
        let factor = 2.0 * root_of_unity(k, 4 * n, Direction::Forward);
        if 2 * k <= n { real_part(k, factor) } else { real_part(n - k, factor.conj()) }
    };
    Trig {
        before: (0..n).map(|place| single(reordered(place, n), 1.0)).collect(),
        core: real(n, Direction::Forward),
        after: (0..n).map(mode).collect(),
    }
}

fn dct3(n: usize) -> Trig<f64> {
    let parts = |k: usize| {
        let Complex64 { re: cos, im: sin } = root_of_unity(k, 4 * n, Direction::Backward);
        match k {
            0 => [single(0, 1.0), single(0, 0.0)],
            _ if 2 * k == n => [single(k, SQRT_2), single(k, 0.0)],
            _ => [sum([(k, cos), (n - k, sin)]), sum([(k, sin), (n - k, -cos)])],
        }
    };
    let place = |j: usize| if j.is_multiple_of(2) { j / 2 } else { n - 1 - j / 2 };
    Trig {
        before: (0..=n / 2).flat_map(parts).collect(),
        core: real(n, Direction::Backward),
        after: (0..n).map(|j| single(place(j), 1.0)).collect(),
    }
}

/// Each even point and the odd one at its mirror position make one complex point, and so do the modes.
fn even_dct4(n: usize) -> Trig<f64> {
    let parts = |j: usize| {
        let Complex64 { re, im } = root_of_unity(4 * j + 1, 8 * n, Direction::Forward);
        [[re, -im], [im, re]].map(|[a, b]| sum([(2 * j, a), (n - 1 - 2 * j, b)]))
    };
    let mode = |k: usize| {
        let (index, turn) = match k % 2 {
            0 => (k / 2, Complex64::ONE),
            _ => ((n - 1 - k) / 2, Complex64::I),
        };
        real_part(index, 2.0 * turn * root_of_unity(index, 2 * n, Direction::Forward))
    };
    Trig {
        before: (0..n / 2).flat_map(parts).collect(),
        core: Fourier { length: n / 2, is_real: false, direction: Direction::Forward },
        after: (0..n).map(mode).collect(),
    }
}

fn dct4(n: usize) -> Trig<f64> {
    let parts = |place: usize| {
        let sign = if 2 * place < n { 1.0 } else { -1.0 };
        let factor = sign * root_of_unity(place, 2 * n, Direction::Forward);
        [factor.re, factor.im].map(|weight| single(reordered(place, n), weight))
    };
    let mode = |k: usize| real_part(k, 2.0 * root_of_unity(2 * k + 1, 8 * n, Direction::Forward));
    Trig {
        before: (0..n).flat_map(parts).collect(),
        core: Fourier { length: n, is_real: false, direction: Direction::Forward },
        after: (0..n).map(mode).collect(),
    }
}
