//! What turns the complex transform of a real line's pairs into its half spectrum, and back.

use num_complex::Complex;

use super::access::{Load, Store};
use super::vector::{Point, Vector, dose, trip};
use crate::fft::lines::{Direction, Fourier, rounded};
use crate::fft::lookahead::Lookahead;
use crate::fft::real_lines::untangling;

pub(super) struct Untangling<V: Vector> {
    line: Fourier,
    weight: V::Real,
    twiddles: Vec<Complex<V::Real>>,
    scale: V::Real,
}

impl<V: Vector> Untangling<V> {
    pub fn new(line: Fourier, scale: f64) -> Self {
        let (weight, twiddles) = untangling(line, scale);
        Untangling { line, weight, twiddles, scale: rounded(scale) }
    }

    /// The arithmetic of [`untangling`] across lanes. May work in place.
    ///
    /// # Safety
    /// The processor has `V`. Both have a point for each pair, and the half spectrum one more.
    pub unsafe fn run(
        &self,
        vectors: usize,
        (from, to): (impl Load, impl Store),
        lookahead: &mut Lookahead,
    ) {
        let Untangling { line, weight, ref twiddles, scale } = *self;
        let (m, twiddles) = (line.length / 2, &twiddles[..]);
        // SAFETY: as promised.
        unsafe {
            trip!(V, lookahead, vector < vectors => {
                let (from, to) = (from.vector::<V>(vector), to.vector::<V>(vector));
                let (weight, scale) = (V::splat(weight), V::splat(scale));
                let first = from.load(0).scaled(scale);
                if line.direction == Direction::Forward {
                    let zero = V::splat(rounded(0.0));
                    to.store(0, Point::new(first.re + first.im, zero));
                    to.store(m, Point::new(first.re - first.im, zero));
                } else {
                    let last = from.load::<V>(m).re * scale;
                    to.store(0, Point::new(first.re + last, first.re - last));
                }
                for (k, &twiddle) in (1..).zip(twiddles) {
                    lookahead.advance(dose::<V>(2));
                    let (low, high) = (from.load::<V>(k), from.load::<V>(m - k));
                    let even = Point::new(low.re + high.re, low.im - high.im).scaled(weight);
                    let odd = Point::new(low.re - high.re, low.im + high.im).times_number(twiddle);
                    to.store(k, even + odd);
                    to.store(m - k, Point::new(even.re - odd.re, odd.im - even.im));
                }
            })
        }
    }
}
