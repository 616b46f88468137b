//! Untangling across lanes: the step between the complex FFT of a real line's pairs and the line's
//! half spectrum. [`untangling`] gives the formula.

use gridloom_base::Direction;
use num_complex::Complex;

use super::access::{Load, Store};
use super::vector::{Point, Vector, prefetch_count, simd_loop};
use crate::fft::fourier::{Fourier, rounded, untangling};
use crate::fft::prefetcher::Prefetcher;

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

    /// Untangles `vectors` vectors of lines. `from` and `to` may be the same.
    ///
    /// # Safety
    /// The processor has `V`. Both sides are valid for that many vectors, with a point for each
    /// pair of reals; the half spectrum has one more.
    pub unsafe fn run(
        &self,
        vectors: usize,
        from: impl Load,
        to: impl Store,
        prefetcher: &mut Prefetcher,
    ) {
        let Untangling { line, weight, ref twiddles, scale } = *self;
        let (m, twiddles) = (line.length / 2, &twiddles[..]);
        // SAFETY: the processor has `V`. Point `m` is used only in the half spectrum, and all
        // others are below `m`.
        unsafe {
            simd_loop!(V, prefetcher, vector < vectors => {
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
                    prefetcher.issue(prefetch_count::<V>(2));
                    let (low, high) = (from.load::<V>(k), from.load::<V>(m - k));
                    let even = Point::new(low.re + high.re, low.im - high.im).scaled(weight);
                    let odd = Point::new(low.re - high.re, low.im + high.im).times(twiddle);
                    to.store(k, even + odd);
                    to.store(m - k, Point::new(even.re - odd.re, odd.im - even.im));
                }
            })
        }
    }
}
