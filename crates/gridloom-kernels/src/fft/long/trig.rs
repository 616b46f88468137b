//! The steps before and after the Fourier transform in a long cosine or sine transform.
//!
//! They are those of [`Trig`](crate::fft::Trig), whose tables would be several times as large as
//! the line. Here they are computed run by run. Type IV of even length packs pairs of points into a
//! complex line of half the length.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use bytemuck::{Pod, cast_slice_mut};
use gridloom_base::{Direction, Kind, Result};
use num_complex::Complex;
use rustfft::FftNum;

use super::line::Line;
use super::roots::Twiddles;
use super::short::MOST_POINTS;
use crate::fft::fourier::rounded;
use crate::fft::trig::forward_kind;
use crate::fft::{Axis, Fourier};

/// The cosine transforms, and the one sine transform that is none of them in disguise. Twiddles are
/// of order 8n.
enum Form<T> {
    Dct1,
    Dst1,
    Dct2(Twiddles<T>),
    Dct3(Twiddles<T>),
    EvenDct4(Twiddles<T>),
    OddDct4(Twiddles<T>),
}

pub(super) struct TrigEnds<T> {
    form: Form<T>,
    points: usize,
    /// A sine transform of types II to IV is the cosine one with signs that alternate on one side,
    /// and the other side reversed.
    is_sine: bool,
    /// The factors of the inputs, and of the outputs, that an orthogonal transform weighs.
    end_weights: [T; 2],
}

impl<T: FftNum + Pod> TrigEnds<T> {
    /// Also returns the Fourier transform between the ends. Nothing is scaled by the period.
    pub fn new(axis: &Axis, direction: Direction, is_orthogonal: bool) -> Result<(Self, Fourier)> {
        use Direction::{Backward, Forward};
        let (n, kind) = (axis.points, forward_kind(axis.kind, direction));
        let twiddles = |direction| Twiddles::new(8 * n, 2..5, direction, 1.0);
        let (form, length, is_real, direction) = match kind {
            Kind::Dct1 => (Form::Dct1, axis.period(), true, Forward),
            Kind::Dst1 => (Form::Dst1, axis.period(), true, Forward),
            Kind::Dct2 | Kind::Dst2 => (Form::Dct2(twiddles(Forward)?), n, true, Forward),
            Kind::Dct3 | Kind::Dst3 => (Form::Dct3(twiddles(Backward)?), n, true, Backward),
            _ if n.is_multiple_of(2) => (Form::EvenDct4(twiddles(Forward)?), n / 2, false, Forward),
            _ => (Form::OddDct4(twiddles(Forward)?), n, false, Forward),
        };
        let ends = TrigEnds {
            form,
            points: n,
            is_sine: matches!(kind, Kind::Dst2 | Kind::Dst3 | Kind::Dst4),
            end_weights: if is_orthogonal { [SQRT_2, FRAC_1_SQRT_2] } else { [1.0; 2] }
                .map(rounded),
        };
        Ok((ends, Fourier { length, is_real, direction }))
    }

    /// As [`Ends::load`](super::ends::Ends::load), with its contract.
    #[inline(always)]
    pub unsafe fn load(&self, source: Line, first: usize, run: &mut [T]) {
        let (n, count) = (self.points, run.len() / 2);
        let (mut re, mut im) = ([T::zero(); MOST_POINTS], [T::zero(); MOST_POINTS]);
        // SAFETY: the caller lends the source, which is a line of reals.
        unsafe {
            match &self.form {
                Form::Dct1 => {
                    let (own, mirrored) = split(run, first, n);
                    source.read(first, 1, own);
                    source.read(2 * (n - 1) - first.max(n), -1, mirrored);
                    weigh(run, first, [0, n - 1], self.end_weights[0]);
                }
                Form::Dst1 => {
                    // The period is a zero, the line, a zero, and the line backwards and negated.
                    let (low, high) = split(run, first, n + 1);
                    let (zero, own) = split(low, first, 1);
                    zero.fill(T::zero());
                    source.read(first.saturating_sub(1), 1, own);
                    let (zero, mirrored) = split(high, first.max(n + 1), n + 2);
                    zero.fill(T::zero());
                    source.read(2 * n + 1 - first.max(n + 2), -1, mirrored);
                    negate(mirrored);
                }
                Form::Dct2(_) => self.read_reordered(source, first, run, self.is_sine),
                Form::Dct3(twiddles) => {
                    // Mode k combines points k and n − k, and there is no point n.
                    let source = source.reversed_if(self.is_sine);
                    source.read(first, 1, &mut re[..count]);
                    source.read(n - first.max(1), -1, split(&mut im[..count], first, 1).1);
                    weigh(&mut re[..count], first, [0], self.end_weights[0]);
                    negate(&mut im[..count]);
                    twiddles.apply(2 * first, 2, interleave(&re, &im, run));
                }
                Form::EvenDct4(twiddles) => {
                    source.read(2 * first, 2, &mut re[..count]);
                    source.read(n - 1 - 2 * first, -2, &mut im[..count]);
                    if self.is_sine {
                        negate(&mut im[..count]);
                    }
                    twiddles.apply(4 * first, 4, interleave(&re, &im, run));
                }
                Form::OddDct4(twiddles) => {
                    self.read_reordered(source, first, &mut re[..count], !self.is_sine);
                    twiddles.apply(4 * first, 4, interleave(&re, &im, run));
                }
            }
        }
    }

    /// As [`Ends::store`](super::ends::Ends::store), with its contract.
    #[inline(always)]
    pub unsafe fn store(&self, target: Line, first: usize, run: &mut [T]) {
        let (n, count, two) = (self.points, run.len() / 2, rounded::<T>(2.0));
        let (mut re, mut im) = ([T::zero(); MOST_POINTS], [T::zero(); MOST_POINTS]);
        let reversed = target.reversed_if(self.is_sine);
        // SAFETY: the caller lends the target, which is a line of reals.
        unsafe {
            match &self.form {
                Form::Dct1 => {
                    conjugate_parts(run, T::one(), &mut re, &mut im);
                    weigh(&mut re[..count], first, [0, n - 1], self.end_weights[1]);
                    target.write(first, 1, &mut re[..count]);
                }
                Form::Dst1 => {
                    // Modes 0 and n + 1 are no part of the result.
                    conjugate_parts(run, T::one(), &mut re, &mut im);
                    let wanted = split(split(&mut im[..count], first, n + 1).0, first, 1).1;
                    target.write(first.saturating_sub(1), 1, wanted);
                }
                Form::Dct2(twiddles) => {
                    // Mode k gives points k and n − k, and there is no point n.
                    twiddles.apply(2 * first, 2, cast_slice_mut(run));
                    conjugate_parts(run, two, &mut re, &mut im);
                    weigh(&mut re[..count], first, [0], self.end_weights[1]);
                    reversed.write(n - first.max(1), -1, split(&mut im[..count], first, 1).1);
                    reversed.write(first, 1, &mut re[..count]);
                }
                Form::Dct3(_) => {
                    let (even, odd) = split(run, first, n.div_ceil(2));
                    if self.is_sine {
                        negate(odd);
                    }
                    target.write(2 * first, 2, even);
                    target.write(self.first_odd(first), -2, odd);
                }
                Form::EvenDct4(twiddles) => {
                    twiddles.apply(4 * first + 1, 4, cast_slice_mut(run));
                    conjugate_parts(run, two, &mut re, &mut im);
                    reversed.write(2 * first, 2, &mut re[..count]);
                    reversed.write(n - 1 - 2 * first, -2, &mut im[..count]);
                }
                Form::OddDct4(twiddles) => {
                    twiddles.apply(2 * first + 1, 2, cast_slice_mut(run));
                    conjugate_parts(run, two, &mut re, &mut im);
                    reversed.write(first, 1, &mut re[..count]);
                }
            }
        }
    }

    /// Reads a run in Makhoul's order: the even points, then the odd ones backwards. The contract
    /// is that of [`Self::load`].
    #[inline(always)]
    unsafe fn read_reordered(&self, source: Line, first: usize, run: &mut [T], negates_odd: bool) {
        let (even, odd) = split(run, first, self.points.div_ceil(2));
        // SAFETY: the caller lends the source, which is a line of reals.
        unsafe {
            source.read(2 * first, 2, even);
            source.read(self.first_odd(first), -2, odd);
        }
        if negates_odd {
            negate(odd);
        }
    }

    /// The first odd point that Makhoul's order has from index `first` on.
    #[inline(always)]
    fn first_odd(&self, first: usize) -> usize {
        2 * (self.points - first.max(self.points.div_ceil(2))) - 1
    }
}

/// Cuts a run that begins at index `first` into the parts before `border` and from there on.
#[inline(always)]
pub(super) fn split<E>(run: &mut [E], first: usize, border: usize) -> (&mut [E], &mut [E]) {
    run.split_at_mut(border.saturating_sub(first).min(run.len()))
}

/// Multiplies those of the `indices` that a run from index `first` on has.
#[inline(always)]
fn weigh<T: FftNum, const N: usize>(run: &mut [T], first: usize, indices: [usize; N], weight: T) {
    for index in indices {
        if let Some(value) = run.get_mut(index.wrapping_sub(first)) {
            *value = *value * weight;
        }
    }
}

#[inline(always)]
fn negate<T: FftNum>(run: &mut [T]) {
    run.iter_mut().for_each(|value| *value = -*value);
}

/// Fills a complex run from its parts, and returns it.
#[inline(always)]
fn interleave<'a, T: Pod>(re: &[T], im: &[T], run: &'a mut [T]) -> &'a mut [Complex<T>] {
    let run = cast_slice_mut(run);
    for (value, (&re, &im)) in run.iter_mut().zip(re.iter().zip(im)) {
        *value = Complex { re, im };
    }
    run
}

/// Takes the conjugate of a complex run apart, and multiplies the parts by `factor`.
#[inline(always)]
fn conjugate_parts<T: FftNum>(run: &[T], factor: T, re: &mut [T], im: &mut [T]) {
    for (value, (re, im)) in run.chunks_exact(2).zip(re.iter_mut().zip(im)) {
        (*re, *im) = (value[0] * factor, -value[1] * factor);
    }
}
