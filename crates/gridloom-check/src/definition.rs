//! The cosine and sine transforms, as SciPy's manual defines them with `norm="backward"`.

use std::f64::consts::PI;

use gridloom::Kind;

/// The entry of the transform's `n` × `n` matrix that takes point `j` to mode `k`.
pub fn entry(kind: Kind, n: usize, [k, j]: [usize; 2]) -> f64 {
    // The product is reduced as an integer, so that the angle is accurate at any length.
    let angle = |a: usize, b: usize, half_turn: usize| {
        PI * (a as u128 * b as u128 % (2 * half_turn) as u128) as f64 / half_turn as f64
    };
    let weight = |is_single: bool| if is_single { 1.0 } else { 2.0 };
    match kind {
        Kind::Dct1 => weight(j == 0 || j == n - 1) * angle(k, j, n - 1).cos(),
        Kind::Dct2 => 2.0 * angle(k, 2 * j + 1, 2 * n).cos(),
        Kind::Dct3 => weight(j == 0) * angle(2 * k + 1, j, 2 * n).cos(),
        Kind::Dct4 => 2.0 * angle(2 * k + 1, 2 * j + 1, 4 * n).cos(),
        Kind::Dst1 => 2.0 * angle(k + 1, j + 1, n + 1).sin(),
        Kind::Dst2 => 2.0 * angle(k + 1, 2 * j + 1, 2 * n).sin(),
        Kind::Dst3 => weight(j == n - 1) * angle(2 * k + 1, j + 1, 2 * n).sin(),
        Kind::Dst4 => 2.0 * angle(2 * k + 1, 2 * j + 1, 4 * n).sin(),
        _ => f64::from(j == k),
    }
}

/// The kind that undoes `kind`, up to a factor of [`period`].
pub fn inverse(kind: Kind) -> Kind {
    match kind {
        Kind::Dct2 => Kind::Dct3,
        Kind::Dct3 => Kind::Dct2,
        Kind::Dst2 => Kind::Dst3,
        Kind::Dst3 => Kind::Dst2,
        same => same,
    }
}

/// The factor by which a transform and its inverse multiply.
pub fn period(kind: Kind, n: usize) -> f64 {
    (match kind {
        Kind::None => 1,
        Kind::Fft => n,
        Kind::Dct1 => 2 * (n - 1),
        Kind::Dst1 => 2 * (n + 1),
        _ => 2 * n,
    }) as f64
}
