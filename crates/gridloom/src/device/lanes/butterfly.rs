//! Forward DFTs of a few points, in registers.

use std::f64::consts::FRAC_1_SQRT_2;

use super::vector::{Point, Vector, unrolled};
use crate::device::lines::rounded;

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

/// # Safety
/// The processor has `V`.
#[inline(always)]
pub(super) unsafe fn butterfly<V: Vector, const R: usize>(x: &mut [Point<V>; R]) {
    // SAFETY: as promised.
    unsafe {
        match const { R } {
            6 => composite::<V, R, 2, 3>(x),
            9 => composite::<V, R, 3, 3>(x),
            10 => composite::<V, R, 2, 5>(x),
            12 => composite::<V, R, 4, 3>(x),
            14 => composite::<V, R, 2, 7>(x),
            15 => composite::<V, R, 3, 5>(x),
            16 => composite::<V, R, 4, 4>(x),
            _ => simple(x),
        }
    }
}

#[inline(always)]
unsafe fn simple<V: Vector, const R: usize>(points: &mut [Point<V>; R]) {
    let x = &mut points[..];
    match const { R } {
        1 => {}
        2 => (x[0], x[1]) = (x[0] + x[1], x[0] - x[1]),
        4 => [x[0], x[1], x[2], x[3]] = four([x[0], x[1], x[2], x[3]]),
        8 => {
            let even = four([x[0], x[2], x[4], x[6]]);
            let odd = four([x[1], x[3], x[5], x[7]]);
            // SAFETY: as promised to `butterfly`.
            let [plus, minus] = unsafe { [constant(FRAC_1_SQRT_2), constant(-FRAC_1_SQRT_2)] };
            // The eighth roots of unity are (1 − i)/√2 and −(1 + i)/√2.
            let (first, _) = odd[1].minus_and_plus_i(odd[1]);
            let (_, third) = odd[3].minus_and_plus_i(odd[3]);
            (x[0], x[4]) = (even[0] + odd[0], even[0] - odd[0]);
            (x[1], x[5]) = (even[1].plus_scaled(first, plus), even[1].plus_scaled(first, minus));
            (x[2], x[6]) = even[2].minus_and_plus_i(odd[2]);
            (x[3], x[7]) = (even[3].plus_scaled(third, minus), even[3].plus_scaled(third, plus));
        }
        // SAFETY: as promised to `butterfly`.
        _ => unsafe { odd_prime(points) },
    }
}

#[inline(always)]
fn four<V: Vector>([a, b, c, d]: [Point<V>; 4]) -> [Point<V>; 4] {
    let (first, third) = (a - c).minus_and_plus_i(b - d);
    [(a + c) + (b + d), first, (a + c) - (b + d), third]
}

/// `B` transforms of `A` points, and then `A` of `B`. A square needs twiddles between them; coprime
/// factors need only Good's order of the points.
#[inline(always)]
unsafe fn composite<V: Vector, const R: usize, const A: usize, const B: usize>(
    x: &mut [Point<V>; R],
) {
    let mut rows = [[x[0]; B]; A];
    // SAFETY: as promised to `butterfly`.
    unsafe {
        unrolled!(b < B => {
            let mut column = [x[0]; A];
            unrolled!(a < A => column[a] = x[(B * a + if A == B { b } else { A * b }) % R]);
            simple(&mut column);
            unrolled!(a < A => rows[a][b] = match A == B && a * b > 0 {
                true => column[a].times(root::<V, R>(-((a * b) as isize))),
                false => column[a],
            });
        });
        unrolled!(a < A => simple(&mut rows[a]));
    }
    unrolled!(k < R => x[k] = rows[k % A][if A == B { k / A } else { k % B }]);
}

/// Pairs point j with point P − j, which share their cosines and oppose their sines.
#[inline(always)]
unsafe fn odd_prime<V: Vector, const P: usize>(points: &mut [Point<V>; P]) {
    let x = *points;
    unrolled!(pair < P / 2 => {
        let k = pair + 1;
        points[0] = points[0] + (x[k] + x[P - k]);
        let (mut cosines, mut sines) = (x[0], x[0]);
        unrolled!(pair < P / 2 => {
            let j = pair + 1;
            // SAFETY: as promised to `butterfly`.
            let [cos, sin] = unsafe { root::<V, P>((j * k) as isize) };
            cosines = cosines.plus_scaled(x[j] + x[P - j], cos);
            sines = match j {
                1 => (x[j] - x[P - j]).scaled(sin),
                _ => sines.plus_scaled(x[j] - x[P - j], sin),
            };
        });
        (points[k], points[P - k]) = cosines.minus_and_plus_i(sines);
    });
}
