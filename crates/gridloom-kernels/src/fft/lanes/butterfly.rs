//! Butterflies: forward DFTs of up to 16 points, in registers.
//!
//! Each function gets its inputs from a `load` closure and hands its outputs to a `store` closure,
//! by index.

use std::f64::consts::FRAC_1_SQRT_2;

use num_complex::Complex;

use super::vector::{Point, Vector, unrolled};
use crate::fft::fourier::rounded;

/// The cosine and sine of 2πk/n for k from 1 to n/2.
const fn roots(n: usize) -> &'static [(f64, f64)] {
    match n {
        3 => &[(-0.5, 0.8660254037844386)],
        5 => {
            &[(0.30901699437494745, 0.9510565162951535), (-0.8090169943749475, 0.5877852522924731)]
        }
        7 => &[
            (0.6234898018587335, 0.7818314824680298),
            (-0.2225209339563144, 0.9749279121818236),
            (-0.9009688679024191, 0.4338837391175581),
        ],
        9 => &[
            (0.766044443118978, 0.6427876096865394),
            (0.17364817766693036, 0.984807753012208),
            (-0.5, 0.8660254037844386),
            (-0.9396926207859084, 0.3420201433256687),
        ],
        11 => &[
            (0.8412535328311812, 0.5406408174555976),
            (0.41541501300188644, 0.9096319953545183),
            (-0.14231483827328514, 0.9898214418809327),
            (-0.6548607339452851, 0.7557495743542583),
            (-0.9594929736144974, 0.28173255684142967),
        ],
        13 => &[
            (0.8854560256532099, 0.46472317204376856),
            (0.5680647467311558, 0.8229838658936564),
            (0.12053668025532305, 0.992708874098054),
            (-0.3546048870425356, 0.9350162426854148),
            (-0.7485107481711011, 0.6631226582407952),
            (-0.970941817426052, 0.23931566428755777),
        ],
        16 => &[
            (0.9238795325112867, 0.3826834323650898),
            (FRAC_1_SQRT_2, FRAC_1_SQRT_2),
            (0.3826834323650898, 0.9238795325112867),
            (0.0, 1.0),
            (-0.3826834323650898, 0.9238795325112867),
            (-FRAC_1_SQRT_2, FRAC_1_SQRT_2),
            (-0.9238795325112867, 0.3826834323650898),
            (-1.0, 0.0),
        ],
        _ => &[],
    }
}

/// The cosine and sine of 2πk/N. k must not be a multiple of `N`.
#[inline(always)]
fn root<V: Vector, const N: usize>(k: isize) -> Complex<V::Real> {
    let power = k.rem_euclid(N as isize) as usize;
    let (cos, sin) = const { roots(N) }[power.min(N - power) - 1];
    Complex::new(rounded(cos), rounded(if power > N / 2 { -sin } else { sin }))
}

/// The DFT of `R` points. It loads each input as late as it can and stores each output as early, so
/// that few values spill from the registers. All loads come before any store, so it may work in
/// place.
#[inline(always)]
pub(super) fn butterfly<V: Vector, const R: usize>(load: impl Inputs<V>, store: impl Outputs<V>) {
    match const { R } {
        6 => composite::<V, R, 2, 3>(load, store),
        9 => composite::<V, R, 3, 3>(load, store),
        10 => composite::<V, R, 2, 5>(load, store),
        12 => composite::<V, R, 4, 3>(load, store),
        14 => composite::<V, R, 2, 7>(load, store),
        15 => composite::<V, R, 3, 5>(load, store),
        16 => composite::<V, R, 4, 4>(load, store),
        _ => simple::<V, R>(load, store),
    }
}

/// Returns the input of a butterfly with this index.
pub(super) trait Inputs<V>: Fn(usize) -> Point<V> {}
impl<V, F: Fn(usize) -> Point<V>> Inputs<V> for F {}

/// Takes the output of a butterfly with this index.
pub(super) trait Outputs<V>: FnMut(usize, Point<V>) {}
impl<V, F: FnMut(usize, Point<V>)> Outputs<V> for F {}

/// The butterflies of radix 1, 2, 4, 8 and the odd primes.
#[inline(always)]
fn simple<V: Vector, const R: usize>(load: impl Inputs<V>, mut store: impl Outputs<V>) {
    match const { R } {
        1 => store(0, load(0)),
        2 => {
            let (a, b) = (load(0), load(1));
            store(0, a + b);
            store(1, a - b);
        }
        4 => {
            let results = radix_4(&load, 0, 1);
            unrolled!(k < 4 => store(k, results[k]));
        }
        8 => {
            let odd = radix_4(&load, 1, 2);
            // The eighth roots of unity are (1 − i)/√2 and −(1 + i)/√2.
            let (first, _) = odd[1].minus_and_plus_i(odd[1]);
            let (_, third) = odd[3].minus_and_plus_i(odd[3]);
            let even = radix_4(&load, 0, 2);
            store(0, even[0] + odd[0]);
            store(4, even[0] - odd[0]);
            let (second, sixth) = even[2].minus_and_plus_i(odd[2]);
            store(2, second);
            store(6, sixth);
            let [plus, minus] =
                [first.splat(rounded(FRAC_1_SQRT_2)), first.splat(rounded(-FRAC_1_SQRT_2))];
            store(1, even[1].plus_scaled(first, plus));
            store(5, even[1].plus_scaled(first, minus));
            store(3, even[3].plus_scaled(third, minus));
            store(7, even[3].plus_scaled(third, plus));
        }
        _ => odd_prime::<V, R>(load, store),
    }
}

/// The radix-4 butterfly of every `step`-th input from the `first` on.
#[inline(always)]
fn radix_4<V: Vector>(load: &impl Inputs<V>, first: usize, step: usize) -> [Point<V>; 4] {
    let (a, c) = (load(first), load(first + 2 * step));
    let (even_sum, even_difference) = (a + c, a - c);
    let (b, d) = (load(first + step), load(first + 3 * step));
    let (odd_sum, odd_difference) = (b + d, b - d);
    let (first, third) = even_difference.minus_and_plus_i(odd_difference);
    [even_sum + odd_sum, first, even_sum - odd_sum, third]
}

/// `B` butterflies of `A` points, and then `A` of `B` points. Equal factors need twiddles between
/// them; coprime factors need only the index maps of the Good–Thomas algorithm.
#[inline(always)]
fn composite<V: Vector, const R: usize, const A: usize, const B: usize>(
    load: impl Inputs<V>,
    mut store: impl Outputs<V>,
) {
    // Every entry is overwritten, so the compiler drops this load.
    let mut rows = [[load(0); B]; A];
    unrolled!(b < B => simple::<V, A>(
        #[inline(always)]
        |a| load((B * a + if A == B { b } else { A * b }) % R),
        #[inline(always)]
        |a: usize, point: Point<V>| rows[a][b] = match A == B && a * b > 0 {
            true => point.times(root::<V, R>(-((a * b) as isize))),
            false => point,
        },
    ));
    unrolled!(a < A => simple::<V, B>(
        #[inline(always)]
        |b: usize| rows[a][b],
        #[inline(always)]
        |b, point| store(const { output_indices::<A, B>() }[a][b], point),
    ));
}

/// The index among the outputs of each result of `composite`'s second butterflies.
const fn output_indices<const A: usize, const B: usize>() -> [[usize; B]; A] {
    let (mut output_indices, mut k) = ([[0; B]; A], 0);
    while k < A * B {
        output_indices[k % A][if A == B { k / A } else { k % B }] = k;
        k += 1;
    }
    output_indices
}

/// The butterfly of an odd prime. It pairs input j with input P − j, which have equal cosines and
/// opposite sines.
#[inline(always)]
fn odd_prime<V: Vector, const P: usize>(load: impl Inputs<V>, mut store: impl Outputs<V>) {
    // `x[j]` holds the sum of a pair, and `x[P - j]` its difference.
    let mut x = [load(0); P];
    let mut total = x[0];
    unrolled!(pair < P / 2 => {
        let (low, high) = (load(pair + 1), load(P - 1 - pair));
        (x[pair + 1], x[P - 1 - pair]) = (low + high, low - high);
        total = total + x[pair + 1];
    });
    store(0, total);
    unrolled!(pair < P / 2 => {
        let k = pair + 1;
        let (mut cosines, mut sines) = (x[0], x[0]);
        unrolled!(pair < P / 2 => {
            let j = pair + 1;
            let root = root::<V, P>((j * k) as isize);
            let (cos, sin) = (total.splat(root.re), total.splat(root.im));
            cosines = cosines.plus_scaled(x[j], cos);
            sines = match j {
                1 => x[P - j].scaled(sin),
                _ => sines.plus_scaled(x[P - j], sin),
            };
        });
        let (low, high) = cosines.minus_and_plus_i(sines);
        store(k, low);
        store(P - k, high);
    });
}
