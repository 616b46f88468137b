//! The steps between the complex FFT and a real line's half spectrum, across lanes.
//!
//! A line of even length is transformed as its pairs, and untangled: [`untangling`] gives the
//! formula. One of odd length is transformed as a complex line.

use gridloom_base::Direction;
use num_complex::Complex;

use super::access::LineGroup;
use super::stage_lines::{Legs, StageLines};
use super::vector::{Point, Vector, simd_loop, unrolled};
use crate::fft::fourier::{Fourier, rounded, untangling};
use crate::fft::prefetcher::Prefetcher;

pub(super) struct Untangling<V: Vector> {
    direction: Direction,
    weight: V::Real,
    twiddles: Vec<Complex<V::Real>>,
    scale: V::Real,
    /// The byte offset in a work buffer of each mode of the half spectrum.
    offsets: Vec<u32>,
    /// The index of each mode in the list of all pairs, in which mode k goes with the k-th from the end.
    pub legs: Vec<u32>,
}

/// A pair of modes, or the two points of the complex FFT that it stands for.
type Pair<V> = [Point<V>; 2];

impl<V: Vector> Untangling<V> {
    pub fn new(line: Fourier, scale: f64, offsets: Vec<u32>) -> Self {
        let ((weight, twiddles), last) = (untangling(line, scale), line.length as u32 / 2);
        let legs = (0..=last).map(|k| (2 * k).min(2 * (last - k) + 1)).collect();
        Untangling {
            direction: line.direction,
            weight,
            twiddles,
            scale: rounded(scale),
            offsets,
            legs,
        }
    }

    /// Untangles the first pair. Its second point counts only in the half spectrum.
    #[inline(always)]
    fn first_pair(&self, low: Point<V>, high: impl FnOnce() -> Point<V>) -> Pair<V> {
        let (scale, zero) = (low.splat(self.scale), low.splat(rounded(0.0)));
        let Point { re, im } = low.scaled(scale);
        if self.direction == Direction::Forward {
            return [Point::new(re + im, zero), Point::new(re - im, zero)];
        }
        let last = high().re * scale;
        [Point::new(re + last, re - last); 2]
    }

    /// Untangles the points in each work buffer, in place.
    ///
    /// # Safety
    /// The processor has `V`. The work buffers are aligned and unshared, and have a point at each
    /// offset.
    pub unsafe fn run(&self, group: &LineGroup, prefetcher: &mut Prefetcher) {
        let (weight, offsets, twiddles) = (self.weight, &self.offsets[..], &self.twiddles[..]);
        let last = offsets.len() - 1;
        // SAFETY: the processor has `V`, and each point has an offset. The last is read only in the half
        // spectrum.
        unsafe {
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let (points, weight) = (group.points(vector, offsets), V::splat(weight));
                let [low, high] = self.first_pair(points.load(0), #[inline(always)] || points.load(last));
                points.store(0, low);
                points.store(last, high);
                for (k, &Complex { re, im }) in (1..).zip(twiddles) {
                    if k % 4 == 1 {
                        prefetcher.issue(8);
                    }
                    let twiddle = Point::new(V::splat(re), V::splat(im));
                    let [low, high] = untangled([points.load(k), points.load(last - k)], weight, twiddle);
                    points.store(k, low);
                    points.store(last - k, high);
                }
            })
        }
    }

    /// Untangles on the way from the lines into the work buffers if `LOAD`, which is the backward transform's
    /// first loop, or else on the way out, which is the forward one's last.
    ///
    /// # Safety
    /// As for [`Self::run`]. `lines` has a valid vector of half spectra for each work buffer, with the modes
    /// in the order of `legs`.
    pub unsafe fn run_with<const LOAD: bool>(
        &self,
        lines: &impl StageLines,
        group: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        let (weight, offsets, twiddles) = (self.weight, &self.offsets[..], &self.twiddles[..]);
        let last = offsets.len() - 1;
        // SAFETY: the processor has `V`. There is a twiddle for each pair but the first, and an offset for each
        // mode.
        unsafe {
            simd_loop!(V, prefetcher => {
                let weight = V::splat(weight);
                lines.for_each::<V, 2, LOAD, _>(
                    1 + twiddles.len(),
                    group,
                    #[inline(always)]
                    |k| {
                        let Complex { re, im } = *twiddles.get_unchecked(k.saturating_sub(1));
                        let places = [*offsets.get_unchecked(k) as usize, *offsets.get_unchecked(last - k) as usize];
                        (k == 0, places, Point::new(V::splat(re), V::splat(im)))
                    },
                    #[inline(always)]
                    |&(is_first, places, twiddle), buffer, legs| {
                        prefetcher.issue(2);
                        let at = |leg: usize| buffer.add(places[leg]).cast::<Point<V>>();
                        let load = std::convert::identity(
                            #[inline(always)]
                            |leg| if LOAD { legs.load(leg) } else { at(leg).read() },
                        );
                        let pair = match is_first {
                            true => self.first_pair(load(0), #[inline(always)] || load(1)),
                            false => untangled([load(0), load(1)], weight, twiddle),
                        };
                        unrolled!(leg < 2 => if LOAD { at(leg).write(pair[leg]) } else { legs.store(leg, pair[leg]) });
                    },
                );
            })
        }
    }
}

/// Untangles a pair other than the first.
#[inline(always)]
fn untangled<V: Vector>([low, high]: Pair<V>, weight: V, twiddle: Point<V>) -> Pair<V> {
    let even = Point::new(low.re + high.re, low.im - high.im).scaled(weight);
    let odd = Point::new(low.re - high.re, low.im + high.im).times_point(twiddle);
    [even + odd, Point::new(even.re - odd.re, odd.im - even.im)]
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
