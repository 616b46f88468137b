//! The transforms by their definitions, one axis after another, in double precision.

use std::f64::consts::{SQRT_2, TAU};

use gridloom::ndarray::{Array2, ArrayD, Axis};
use gridloom::{Complex64, Kind, Layout};
use gridloom_check::definition::{entry, inverse};

pub type Whole = ArrayD<Complex64>;

/// Random values that single precision holds exactly.
pub fn random(shape: &[usize], is_complex: bool, random: &mut fastrand::Rng) -> Whole {
    let mut part = || f64::from(random.f32() - 0.5);
    Whole::from_shape_simple_fn(shape, || {
        Complex64::new(part(), if is_complex { part() } else { 0.0 })
    })
}

/// One axis of a transform, unscaled.
#[derive(Debug, Clone, Copy)]
pub struct Line {
    pub kind: Kind,
    pub unpadded: usize,
    pub points: usize,
    pub is_halved: bool,
    /// SciPy's `orthogonalize`.
    pub is_orthogonal: bool,
}

impl Line {
    pub fn modes(&self) -> usize {
        if self.is_halved { self.unpadded / 2 + 1 } else { self.unpadded }
    }

    /// From points to modes, or back. The way back counts each mode of half a spectrum with its
    /// mirror image, so only the real part of its result is right.
    fn matrix(&self, is_forward: bool) -> Array2<Complex64> {
        let Line { kind, unpadded: n, points, is_halved, .. } = *self;
        if kind != Kind::Fft {
            let kind = if is_forward { kind } else { inverse(kind) };
            let entry = |(k, j)| entry(kind, n, [k, j]) * self.end_weight(kind, [k, j]);
            return Array2::from_shape_fn((n, n), entry).mapv(Into::into);
        }
        let root = |turn| Complex64::cis(-TAU * turn as f64 / points as f64);
        let roots: Vec<_> = (0..points).map(root).collect();
        let forward = Array2::from_shape_fn((self.modes(), points), |(k, j)| match 2 * k {
            twice if twice == n && points > n => Complex64::ZERO,
            twice if twice <= n => roots[j * k % points],
            _ => roots[j * (points + k - n) % points],
        });
        let copies = |k: usize| if is_halved && k > 0 && 2 * k != n { 2.0 } else { 1.0 };
        let back = |(j, k)| forward[[k, j]].conj() * copies(k);
        if is_forward { forward } else { Array2::from_shape_fn((points, self.modes()), back) }
    }

    fn end_weight(&self, kind: Kind, [k, j]: [usize; 2]) -> f64 {
        let last = self.points - 1;
        let (is_heavy, is_light) = match kind {
            _ if !self.is_orthogonal => (false, false),
            Kind::Dct1 => (j == 0 || j == last, k == 0 || k == last),
            Kind::Dct2 => (false, k == 0),
            Kind::Dct3 => (j == 0, false),
            Kind::Dst2 => (false, k == last),
            Kind::Dst3 => (j == last, false),
            _ => (false, false),
        };
        SQRT_2.powi(i32::from(is_heavy) - i32::from(is_light))
    }
}

fn along(whole: Whole, axis: usize, matrix: &Array2<Complex64>) -> Whole {
    let mut shape = whole.shape().to_vec();
    shape[axis] = matrix.nrows();
    let mut result = Whole::zeros(shape);
    for (mut to, from) in result.lanes_mut(Axis(axis)).into_iter().zip(whole.lanes(Axis(axis))) {
        to.assign(&matrix.dot(&from));
    }
    result
}

/// `fftn`, `rfftn`, `dctn` and their mixtures.
pub fn forward(field: &Whole, lines: &[Line]) -> Whole {
    let lines = lines.iter().enumerate();
    lines.fold(field.clone(), |whole, (axis, line)| along(whole, axis, &line.matrix(true)))
}

/// Their inverses.
pub fn backward(spectrum: &Whole, lines: &[Line]) -> Whole {
    let all = lines.iter().enumerate();
    let field = all.fold(spectrum.clone(), |w, (axis, line)| along(w, axis, &line.matrix(false)));
    // Imaginary parts that symmetry forbids end up in the imaginary part of the field too.
    if lines.iter().any(|line| line.is_halved) { field.mapv(|v| v.re.into()) } else { field }
}

/// The box of a layout.
pub fn part(whole: &Whole, layout: &Layout) -> Whole {
    let range = |axis: usize| layout.start()[axis]..layout.start()[axis] + layout.count()[axis];
    whole.slice_each_axis(|axis| range(axis.axis.index()).into()).to_owned()
}
