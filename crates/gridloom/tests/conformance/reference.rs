//! The DFT by its definition, one axis after another, in double precision.

use std::f64::consts::TAU;

use gridloom::ndarray::{ArrayD, Axis, IxDyn, Slice};
use gridloom::{Complex64, Layout};

pub type Whole = ArrayD<Complex64>;

/// Random values that single precision holds exactly.
pub fn random(shape: &[usize], is_complex: bool, random: &mut fastrand::Rng) -> Whole {
    let mut part = || f64::from(random.f32() - 0.5);
    Whole::from_shape_simple_fn(shape, || {
        Complex64::new(part(), if is_complex { part() } else { 0.0 })
    })
}

fn along(whole: &mut Whole, axis: usize, sign: f64) {
    let n = whole.shape()[axis];
    let roots: Vec<_> = (0..n).map(|k| Complex64::cis(sign * TAU * k as f64 / n as f64)).collect();
    for mut lane in whole.lanes_mut(Axis(axis)) {
        let line = lane.to_vec();
        for (k, mode) in lane.iter_mut().enumerate() {
            *mode = line.iter().enumerate().map(|(j, x)| x * roots[j * k % n]).sum();
        }
    }
}

/// `fftn`, or `rfftn`, unscaled.
pub fn forward(field: &Whole, is_complex: bool) -> Whole {
    let (mut spectrum, last) = (field.clone(), field.ndim() - 1);
    (0..=last).for_each(|axis| along(&mut spectrum, axis, -1.0));
    if !is_complex {
        spectrum.slice_axis_inplace(Axis(last), Slice::from(..=field.shape()[last] / 2));
    }
    spectrum
}

/// `ifftn`, or `irfftn` to this shape, unscaled.
pub fn backward(spectrum: &Whole, shape: &[usize], is_complex: bool) -> Whole {
    let (mut partial, last) = (spectrum.clone(), shape.len() - 1);
    (0..last).for_each(|axis| along(&mut partial, axis, 1.0));
    let mut field = Whole::from_shape_fn(shape, |mut index: IxDyn| {
        if index[last] < partial.shape()[last] {
            return partial[index];
        }
        index[last] = shape[last] - index[last];
        partial[index].conj()
    });
    along(&mut field, last, 1.0);
    // Imaginary parts that symmetry forbids end up in the imaginary part of the field.
    if is_complex { field } else { field.mapv(|value| value.re.into()) }
}

/// The box of a layout.
pub fn part(whole: &Whole, layout: &Layout) -> Whole {
    let range = |axis: usize| layout.start()[axis]..layout.start()[axis] + layout.count()[axis];
    whole.slice_each_axis(|axis| range(axis.axis.index()).into()).to_owned()
}
