//! The butterfly of a prime that is too large for the registers, as a direct DFT. It pairs input j
//! with input p − j, which have equal cosines and opposite sines.

use gridloom_base::Direction;
use num_complex::Complex;

use super::access::LineGroup;
use super::vector::{Point, Vector, simd_loop, unrolled};
use crate::fft::fourier::{root_of_unity, rounded, rounded_complex};
use crate::fft::prefetcher::Prefetcher;

/// A larger prime is faster by a convolution.
pub(super) const MOST_PRIME: usize = 89;

/// The pairs of outputs that are summed at once. Their sums take half of the registers.
const fn together<V>() -> usize {
    size_of::<V>() / 16
}

pub(super) struct PrimeButterfly<V: Vector> {
    prime: usize,
    /// The cosine and sine of 2πjk/p: for each few k [`together`], for each j, for each of those k.
    roots: Vec<Complex<V::Real>>,
}

impl<V: Vector> PrimeButterfly<V> {
    pub fn new(prime: usize) -> Self {
        let root = |power: usize| root_of_unity(power % prime, prime, Direction::Backward);
        let powers = (1..=prime / 2).step_by(together::<V>()).flat_map(|first| {
            (1..=prime / 2).flat_map(move |j| (first..first + together::<V>()).map(move |k| j * k))
        });
        PrimeButterfly { prime, roots: powers.map(root).map(rounded_complex).collect() }
    }

    /// Runs a butterfly in place on the consecutive points at each of `offsets`.
    ///
    /// # Safety
    /// The processor has `V`. The work buffers are aligned and unshared, and have those points.
    pub unsafe fn run(&self, group: &LineGroup, offsets: &[u32], prefetcher: &mut Prefetcher) {
        let (prime, pairs, roots) = (self.prime, self.prime / 2, &self.roots[..]);
        // SAFETY: the processor has `V`, and every leg's index is below the prime. The first
        // `pairs` sums and differences are written before they are read.
        unsafe {
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let mut terms = [std::mem::MaybeUninit::<[Point<V>; 2]>::uninit(); MOST_PRIME / 2];
                for &offset in offsets {
                    let legs = group.buffer(vector).add(offset as usize).cast::<Point<V>>();
                    let (first, zero) = (*legs, V::splat(rounded(0.0)));
                    let mut total = first;
                    for (j, term) in (1..).zip(&mut terms[..pairs]) {
                        let (low, high) = (*legs.add(j), *legs.add(prime - j));
                        total = total + term.write([low + high, low - high])[0];
                    }
                    *legs = total;
                    for (block, roots) in roots.chunks_exact(pairs * together::<V>()).enumerate() {
                        prefetcher.issue(2 * together::<V>());
                        let mut sums = [[first, Point::new(zero, zero)]; 4];
                        for (term, roots) in terms.iter().zip(roots.chunks_exact(together::<V>())) {
                            let [sum, difference] = term.assume_init();
                            unrolled!(k < together::<V>() => {
                                let (cos, sin) = (V::splat(roots[k].re), V::splat(roots[k].im));
                                sums[k][0] = sums[k][0].plus_scaled(sum, cos);
                                sums[k][1] = sums[k][1].plus_scaled(difference, sin);
                            });
                        }
                        unrolled!(index < together::<V>() => {
                            let (k, [cosines, sines]) =
                                (1 + block * together::<V>() + index, sums[index]);
                            if k <= pairs {
                                (*legs.add(k), *legs.add(prime - k)) = cosines.minus_and_plus_i(sines);
                            }
                        });
                    }
                }
            })
        }
    }
}
