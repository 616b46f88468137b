//! Forward DFTs of a few points, in registers.

use std::f64::consts::FRAC_1_SQRT_2;

use super::vector::{Point, Vector};
use crate::device::lines::rounded;

/// The cosine and sine of 2πk/p for k from 1 to p/2.
const fn roots(p: usize) -> &'static [(f64, f64)] {
    match p {
        3 => &[(-0.5, 0.866_025_403_784_438_6)],
        5 => &[
            (0.309_016_994_374_947_45, 0.951_056_516_295_153_5),
            (-0.809_016_994_374_947_5, 0.587_785_252_292_473_1),
        ],
        7 => &[
            (0.623_489_801_858_733_5, 0.781_831_482_468_029_8),
            (-0.222_520_933_956_314_4, 0.974_927_912_181_823_6),
            (-0.900_968_867_902_419_1, 0.433_883_739_117_558_1),
        ],
        _ => &[],
    }
}

/// # Safety
/// The processor has AVX2 and FMA.
#[inline(always)]
pub(super) unsafe fn butterfly<V: Vector, const R: usize>(points: &mut [Point<V>; R]) {
    let x = &mut points[..];
    match R {
        2 => (x[0], x[1]) = (x[0] + x[1], x[0] - x[1]),
        4 => [x[0], x[1], x[2], x[3]] = four([x[0], x[1], x[2], x[3]]),
        8 => {
            let even = four([x[0], x[2], x[4], x[6]]);
            let odd = four([x[1], x[3], x[5], x[7]]);
            // SAFETY: as promised.
            let [plus, minus] = unsafe { [constant(FRAC_1_SQRT_2), constant(-FRAC_1_SQRT_2)] };
            // The eighth roots of unity are (1 − i)/√2 and −(1 + i)/√2.
            let (first, _) = odd[1].minus_and_plus_i(odd[1]);
            let (_, third) = odd[3].minus_and_plus_i(odd[3]);
            (x[0], x[4]) = (even[0] + odd[0], even[0] - odd[0]);
            (x[1], x[5]) = (even[1].plus_scaled(first, plus), even[1].plus_scaled(first, minus));
            (x[2], x[6]) = even[2].minus_and_plus_i(odd[2]);
            (x[3], x[7]) = (even[3].plus_scaled(third, minus), even[3].plus_scaled(third, plus));
        }
        // SAFETY: as promised.
        _ => unsafe { odd_prime(points) },
    }
}

#[inline(always)]
unsafe fn constant<V: Vector>(value: f64) -> V {
    // SAFETY: as promised to `butterfly`.
    unsafe { V::splat(rounded(value)) }
}

#[inline(always)]
fn four<V: Vector>([a, b, c, d]: [Point<V>; 4]) -> [Point<V>; 4] {
    let (first, third) = (a - c).minus_and_plus_i(b - d);
    [(a + c) + (b + d), first, (a + c) - (b + d), third]
}

/// Pairs point j with point P − j, which share their cosines and oppose their sines.
#[inline(always)]
unsafe fn odd_prime<V: Vector, const P: usize>(points: &mut [Point<V>; P]) {
    let x = *points;
    for k in 1..=P / 2 {
        points[0] = points[0] + (x[k] + x[P - k]);
        let (mut cosines, mut sines) = (x[0], x[0]);
        for j in 1..=P / 2 {
            let turn = j * k % P;
            let (cos, sin) = roots(P)[turn.min(P - turn) - 1];
            let sin = if turn > P / 2 { -sin } else { sin };
            // SAFETY: as promised to `butterfly`.
            let [cos, sin] = unsafe { [constant(cos), constant(sin)] };
            cosines = cosines.plus_scaled(x[j] + x[P - j], cos);
            sines = match j {
                1 => (x[j] - x[P - j]).scaled(sin),
                _ => sines.plus_scaled(x[j] - x[P - j], sin),
            };
        }
        (points[k], points[P - k]) = cosines.minus_and_plus_i(sines);
    }
}
