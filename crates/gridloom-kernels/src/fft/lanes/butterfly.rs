//! Forward DFTs of a few points, in registers.

use std::f64::consts::FRAC_1_SQRT_2;

use super::vector::{Point, Vector, unrolled};
use crate::fft::lines::rounded;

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

/// The same for any k that is no multiple of `N`.
#[inline(always)]
unsafe fn root<V: Vector, const N: usize>(k: isize) -> [V; 2] {
    let turn = k.rem_euclid(N as isize) as usize;
    let (cos, sin) = const { roots(N) }[turn.min(N - turn) - 1];
    // SAFETY: as promised to `butterfly`.
    unsafe { [constant(cos), constant(if turn > N / 2 { -sin } else { sin })] }
}

#[inline(always)]
unsafe fn constant<V: Vector>(value: f64) -> V {
    // SAFETY: as promised to `butterfly`.
    unsafe { V::splat(rounded(value)) }
}

/// Takes each point as late as it can, and gives each result as early, so that few must leave the
/// registers. All points are taken before any result is given.
///
/// # Safety
/// The processor has `V`.
#[inline(always)]
pub(super) unsafe fn butterfly<V: Vector, const R: usize>(take: impl Take<V>, give: impl Give<V>) {
    // SAFETY: as promised.
    unsafe {
        match const { R } {
            6 => composite::<V, R, 2, 3>(take, give),
            9 => composite::<V, R, 3, 3>(take, give),
            10 => composite::<V, R, 2, 5>(take, give),
            12 => composite::<V, R, 4, 3>(take, give),
            14 => composite::<V, R, 2, 7>(take, give),
            15 => composite::<V, R, 3, 5>(take, give),
            16 => composite::<V, R, 4, 4>(take, give),
            _ => simple::<V, R>(take, give),
        }
    }
}

pub(super) trait Take<V>: Fn(usize) -> Point<V> {}
impl<V, F: Fn(usize) -> Point<V>> Take<V> for F {}

pub(super) trait Give<V>: FnMut(usize, Point<V>) {}
impl<V, F: FnMut(usize, Point<V>)> Give<V> for F {}

#[inline(always)]
unsafe fn simple<V: Vector, const R: usize>(take: impl Take<V>, mut give: impl Give<V>) {
    match const { R } {
        1 => give(0, take(0)),
        2 => {
            let (a, b) = (take(0), take(1));
            give(0, a + b);
            give(1, a - b);
        }
        4 => {
            let results = four(&take, 0, 1);
            unrolled!(k < 4 => give(k, results[k]));
        }
        8 => {
            let odd = four(&take, 1, 2);
            // The eighth roots of unity are (1 − i)/√2 and −(1 + i)/√2.
            let (first, _) = odd[1].minus_and_plus_i(odd[1]);
            let (_, third) = odd[3].minus_and_plus_i(odd[3]);
            let even = four(&take, 0, 2);
            give(0, even[0] + odd[0]);
            give(4, even[0] - odd[0]);
            let (second, sixth) = even[2].minus_and_plus_i(odd[2]);
            give(2, second);
            give(6, sixth);
            // SAFETY: as promised to `butterfly`.
            let [plus, minus] = unsafe { [constant(FRAC_1_SQRT_2), constant(-FRAC_1_SQRT_2)] };
            give(1, even[1].plus_scaled(first, plus));
            give(5, even[1].plus_scaled(first, minus));
            give(3, even[3].plus_scaled(third, minus));
            give(7, even[3].plus_scaled(third, plus));
        }
        // SAFETY: as promised to `butterfly`.
        _ => unsafe { odd_prime::<V, R>(take, give) },
    }
}

/// Of every `step`-th point from the `first` on.
#[inline(always)]
fn four<V: Vector>(take: &impl Take<V>, first: usize, step: usize) -> [Point<V>; 4] {
    let (a, c) = (take(first), take(first + 2 * step));
    let (even_sum, even_difference) = (a + c, a - c);
    let (b, d) = (take(first + step), take(first + 3 * step));
    let (odd_sum, odd_difference) = (b + d, b - d);
    let (first, third) = even_difference.minus_and_plus_i(odd_difference);
    [even_sum + odd_sum, first, even_sum - odd_sum, third]
}

/// `B` transforms of `A` points, and then `A` of `B`. A square needs twiddles between them; coprime
/// factors need only Good's order of the points.
#[inline(always)]
unsafe fn composite<V: Vector, const R: usize, const A: usize, const B: usize>(
    take: impl Take<V>,
    mut give: impl Give<V>,
) {
    // SAFETY: as promised to `butterfly`.
    unsafe {
        let mut rows = [[Point::new(constant(0.0), constant(0.0)); B]; A];
        unrolled!(b < B => simple::<V, A>(
            #[inline(always)]
            |a| take((B * a + if A == B { b } else { A * b }) % R),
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
            |b, point| give(const { places::<A, B>() }[a][b], point),
        ));
    }
}

/// The number of each of `composite`'s results.
const fn places<const A: usize, const B: usize>() -> [[usize; B]; A] {
    let (mut places, mut k) = ([[0; B]; A], 0);
    while k < A * B {
        places[k % A][if A == B { k / A } else { k % B }] = k;
        k += 1;
    }
    places
}

/// Pairs point j with point P − j, which share their cosines and oppose their sines.
#[inline(always)]
unsafe fn odd_prime<V: Vector, const P: usize>(take: impl Take<V>, mut give: impl Give<V>) {
    // Their sum takes the place of the one, and their difference that of the other.
    let mut x = [take(0); P];
    let mut total = x[0];
    unrolled!(pair < P / 2 => {
        let (low, high) = (take(pair + 1), take(P - 1 - pair));
        (x[pair + 1], x[P - 1 - pair]) = (low + high, low - high);
        total = total + x[pair + 1];
    });
    give(0, total);
    unrolled!(pair < P / 2 => {
        let k = pair + 1;
        let (mut cosines, mut sines) = (x[0], x[0]);
        unrolled!(pair < P / 2 => {
            let j = pair + 1;
            // SAFETY: as promised to `butterfly`.
            let [cos, sin] = unsafe { root::<V, P>((j * k) as isize) };
            cosines = cosines.plus_scaled(x[j], cos);
            sines = match j {
                1 => x[P - j].scaled(sin),
                _ => sines.plus_scaled(x[P - j], sin),
            };
        });
        let (low, high) = cosines.minus_and_plus_i(sines);
        give(k, low);
        give(P - k, high);
    });
}
