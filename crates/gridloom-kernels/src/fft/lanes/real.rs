//! The steps between the complex FFT and a real line's half spectrum, across lanes.
//!
//! A line of even length is transformed as its pairs, and untangled: [`untangling`] gives the
//! formula. One of odd length is transformed as a complex line.

use gridloom_base::Direction;
use num_complex::Complex;

use super::access::LineGroup;
use super::vector::{Point, Vector, simd_loop};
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

    /// Untangles the points at `offsets` in each work buffer, in place.
    ///
    /// # Safety
    /// The processor has `V`. The work buffers are aligned and unshared, and have a point at each
    /// offset, of which there is one for each mode of the half spectrum.
    pub unsafe fn run(&self, group: &LineGroup, offsets: &[u32], prefetcher: &mut Prefetcher) {
        let Untangling { line, weight, ref twiddles, scale } = *self;
        let (m, twiddles) = (line.length / 2, &twiddles[..]);
        // SAFETY: the processor has `V`. Point `m` is used only in the half spectrum, and all
        // others are below `m`.
        unsafe {
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let points = group.points(vector, offsets);
                let (weight, scale) = (V::splat(weight), V::splat(scale));
                let first = points.load::<V>(0).scaled(scale);
                if line.direction == Direction::Forward {
                    let zero = V::splat(rounded(0.0));
                    points.store(0, Point::new(first.re + first.im, zero));
                    points.store(m, Point::new(first.re - first.im, zero));
                } else {
                    let last = points.load::<V>(m).re * scale;
                    points.store(0, Point::new(first.re + last, first.re - last));
                }
                for (k, &twiddle) in (1..).zip(twiddles) {
                    if k % 4 == 1 {
                        prefetcher.issue(8);
                    }
                    let (low, high) = (points.load::<V>(k), points.load::<V>(m - k));
                    let even = Point::new(low.re + high.re, low.im - high.im).scaled(weight);
                    let odd = Point::new(low.re - high.re, low.im + high.im).times(twiddle);
                    points.store(k, even + odd);
                    points.store(m - k, Point::new(even.re - odd.re, odd.im - even.im));
                }
            })
        }
    }
}

/// Completes the half spectrum of a line of odd length with the conjugates of its modes.
///
/// # Safety
/// The processor has `V`. The work buffers are aligned and unshared, and have a point at each of
/// `offsets`, which are those of the whole line.
pub(super) unsafe fn mirror<V: Vector>(
    group: &LineGroup,
    offsets: &[u32],
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: the processor has `V`, and both indices are below the length.
    unsafe {
        simd_loop!(V, prefetcher, vector < group.vectors => {
            let (points, zero) = (group.points(vector, offsets), V::splat(rounded(0.0)));
            for k in 1..=offsets.len() / 2 {
                let Point { re, im } = points.load::<V>(k);
                points.store(offsets.len() - k, Point::new(re, zero - im));
            }
        })
    }
}
