//! A field whose spectrum follows from the definition of its transforms, at any size.
//!
//! Along each axis it is a sum of waves and impulses, so that no point of the field or of its
//! spectrum is like another; the whole is the product over the axes.

use std::f64::consts::TAU;

use gridloom::{
    Array, Communicator, Complex, Complex64, Element, Fft, Kind, Layout, Result, Sample,
};

use crate::definition::{entry, inverse, period};
use crate::placed::{Ordered, Placed};
use crate::points::{fastest_axis, for_each_row};
use crate::wrong;

/// An element type that can stand in for a `Complex64`.
pub trait Value: Sample {
    /// The nearest value of this type.
    fn narrowed(value: Complex64) -> Self;
    /// The same value.
    fn widened(self) -> Complex64;
}

macro_rules! values {
    ($($real:ty),*) => {$(
        impl Value for $real {
            fn narrowed(value: Complex64) -> Self {
                value.re as $real
            }
            fn widened(self) -> Complex64 {
                Complex::new(self.into(), 0.0)
            }
        }

        impl Value for Complex<$real> {
            fn narrowed(value: Complex64) -> Self {
                Complex::new(value.re as $real, value.im as $real)
            }
            fn widened(self) -> Complex64 {
                Complex::new(self.re.into(), self.im.into())
            }
        }
    )*};
}
values!(f32, f64);

/// A plan's arrays after a round trip, and its relative errors in the L2 norm.
pub struct Verified<T: Value, S: Value> {
    /// The batch of fields that was transformed.
    pub field: Array<T>,
    /// Its spectrum.
    pub spectrum: Array<S>,
    /// That spectrum, transformed back.
    pub back: Array<T>,
    /// Of the spectrum, and of the field after the round trip.
    pub errors: [f64; 2],
}

/// Runs a plan with the default norm there and back. An error on all ranks unless both results
/// are right to rounding. Collective.
pub fn verify<T: Value, S: Value>(
    fft: &mut Fft<T, S>,
    comm: &Communicator,
) -> Result<Verified<T, S>> {
    let (known_field, known_spectrum) = field_and_spectrum(fft);
    let (mut field, mut back) =
        (comm.agree(fft.allocate_input())?, comm.agree(fft.allocate_input())?);
    let mut spectrum = comm.agree(fft.allocate_output())?;
    known_field.fill(fft.input(), &mut field);
    {
        let device = fft.device();
        let mut field = comm.agree(Placed::new(device, &mut field))?;
        let mut spectrum = comm.agree(Placed::new(device, &mut spectrum))?;
        let mut back = comm.agree(Placed::new(device, &mut back))?;
        fft.ordered()?.forward(&field.within(0), &mut spectrum.within(0))?;
        fft.ordered()?.backward(&spectrum.within(0), &mut back.within(0))?;
        comm.agree(spectrum.fetch().and(back.fetch()))?;
    }
    let squares =
        [known_spectrum.compare(fft.output(), &spectrum), known_field.compare(fft.input(), &back)];
    Ok(Verified { field, spectrum, back, errors: require_small::<T>(comm, squares)? })
}

/// The same in place, for one field: the array, which holds it again, and the errors.
pub fn verify_in_place<T: Value, S: Value>(
    fft: &mut Fft<T, S>,
    comm: &Communicator,
) -> Result<(Array<S>, [f64; 2])> {
    let (known_field, known_spectrum) = field_and_spectrum(fft);
    let mut array = comm.agree(fft.allocate_in_place())?;
    known_field.fill(fft.input(), fft.field_in(&mut array)?);
    let mut placed = comm.agree(Placed::new(fft.device(), &mut array))?;
    fft.ordered()?.forward_in_place(&mut placed.within(0))?;
    let spectrum = &comm.agree(placed.fetch())?[..fft.output().len()];
    let forward = known_spectrum.compare(fft.output(), spectrum);
    fft.ordered()?.backward_in_place(&mut placed.within(0))?;
    let round_trip = known_field.compare(fft.input(), fft.field_in(comm.agree(placed.fetch())?)?);
    drop(placed);
    Ok((array, require_small::<T>(comm, [forward, round_trip])?))
}

fn require_small<T: Value>(comm: &Communicator, squares: [[f64; 2]; 2]) -> Result<[f64; 2]> {
    let forward = relative_error(comm, squares[0])?;
    let round_trip = relative_error(comm, squares[1])?;
    let tolerance = if T::Complex::DTYPE.size() == 8 { 5e-6 } else { 1e-14 };
    if forward < tolerance && round_trip < tolerance {
        return Ok([forward, round_trip]);
    }
    Err(wrong(format!(
        "wrong values: the FFT's relative error is {forward:.1e} forward and {round_trip:.1e} after a round trip"
    )))
}

fn relative_error(comm: &Communicator, squares: [f64; 2]) -> Result<f64> {
    let all = comm.all_gather(squares)?;
    let [error, norm] = [0, 1].map(|i| all.iter().map(|sums| sums[i]).sum::<f64>());
    Ok((error / norm).sqrt())
}

/// An array that is the product of one factor per axis.
struct Product(Vec<Vec<Complex64>>);

/// A field for this plan and its unscaled spectrum, of which a halved axis has too much.
fn field_and_spectrum<T: Value, S: Value>(fft: &Fft<T, S>) -> (Product, Product) {
    let is_complex = T::DTYPE.is_complex();
    let factors = fft.kinds().into_iter().enumerate().map(|(axis, kind)| {
        match (kind, fft.shape()[axis], fft.input().shape()[axis]) {
            (Kind::Fft, n, points) if n == points => fourier_factor(n, axis, is_complex),
            (Kind::Fft, n, points) => padded_factor([n, points], axis, is_complex),
            (_, n, _) => real_factor(kind, n, axis),
        }
    });
    let (field, spectrum) = factors.unzip();
    (Product(field), Product(spectrum))
}

/// One axis of a field, and of its spectrum.
type Factor = (Vec<Complex64>, Vec<Complex64>);

/// exp(2πi · jk / n). It is reduced as integers, so that the angle is accurate at any length.
fn root(j: usize, k: usize, n: usize) -> Complex64 {
    Complex64::cis(TAU * ((j as u128 * k as u128 % n as u128) as f64 / n as f64))
}

/// Waves alone, since an impulse would not stay within the band.
fn padded_factor([n, points]: [usize; 2], axis: usize, is_complex: bool) -> Factor {
    const WAVES: usize = 16;
    let (mut field, mut spectrum) = (vec![Complex64::ZERO; points], vec![Complex64::ZERO; n]);
    for wave in 0..=WAVES {
        let (mode, phase) = (wave * ((n - 1) / 2) / WAVES, (wave + 3 * axis) as f64);
        let amplitude = Complex64::cis(phase);
        let mirrored = if is_complex { Complex64::cis(phase * phase) } else { amplitude.conj() };
        for (j, value) in field.iter_mut().enumerate() {
            *value += amplitude * root(j, mode, points) + mirrored * root(j, mode, points).conj();
        }
        spectrum[mode] += amplitude * points as f64;
        spectrum[(n - mode) % n] += mirrored * points as f64;
    }
    (field, spectrum)
}

fn real_factor(kind: Kind, n: usize, axis: usize) -> Factor {
    let (mut field, mut spectrum) = (vec![Complex64::ZERO; n], vec![Complex64::ZERO; n]);
    if kind == Kind::None {
        field.iter_mut().enumerate().for_each(|(j, value)| value.re = 2.0 + (j as f64).sin());
        return (field.clone(), field);
    }
    for term in 1..=3 {
        let [mode, position] = [7, 5].map(|parts| (term * n / parts + axis + 1) % n);
        let [amplitude, height] = [0.3, (n as f64).sqrt()].map(|size| size / term as f64);
        (0..n).for_each(|j| field[j] += amplitude * entry(inverse(kind), n, [j, mode]));
        spectrum[mode] += amplitude * period(kind, n);
        field[position] += height;
        (0..n).for_each(|k| spectrum[k] += height * entry(kind, n, [k, position]));
    }
    (field, spectrum)
}

fn fourier_factor(n: usize, axis: usize, is_complex: bool) -> Factor {
    let (mut field, mut spectrum) = (vec![Complex64::ZERO; n], vec![Complex64::ZERO; n]);
    for term in 1..=3 {
        let amplitude = Complex64::from_polar(1.0 / term as f64, (term + 3 * axis) as f64);
        let mode = (term * n / 7 + axis + 1) % n;
        let mirror = (!is_complex).then_some(((n - mode) % n, amplitude.conj()));
        for (mode, amplitude) in [(mode, amplitude)].into_iter().chain(mirror) {
            (0..n).for_each(|j| field[j] += amplitude * root(j, mode, n));
            spectrum[mode] += amplitude * n as f64;
        }
        // As much energy in the impulse as in the wave.
        let (position, height) = ((term * n / 5 + axis + 1) % n, (n as f64).sqrt() / term as f64);
        field[position] += height;
        (0..n).for_each(|k| spectrum[k] += height * root(position, k, n).conj());
    }
    (field, spectrum)
}

impl Product {
    /// Calls `visit` with the place in memory and the value of each of this rank's points, in the
    /// fields that fill `len` elements. Each is another multiple of the product.
    fn for_each(&self, layout: &Layout, len: usize, mut visit: impl FnMut(usize, Complex64)) {
        let fastest = fastest_axis(layout);
        for (field, first) in (0..len).step_by(layout.len().max(1)).enumerate() {
            for_each_row(layout, |place, index| {
                let others = (0..index.len()).filter(|&axis| axis != fastest);
                let common: Complex64 = others.map(|axis| self.0[axis][index[axis]]).product();
                let row = &self.0[fastest][index[fastest]..][..layout.count()[fastest]];
                let common = common * (field + 1) as f64;
                row.iter().zip(first + place..).for_each(|(factor, at)| visit(at, common * factor));
            });
        }
    }

    /// Writes this rank's part of each field.
    fn fill<T: Value>(&self, layout: &Layout, data: &mut [T]) {
        self.for_each(layout, data.len(), |place, value| data[place] = T::narrowed(value));
    }

    /// The squared norms, over this rank's part, of the difference and of the fields themselves.
    fn compare<T: Value>(&self, layout: &Layout, data: &[T]) -> [f64; 2] {
        let mut sums = [0.0; 2];
        self.for_each(layout, data.len(), |place, expected| {
            sums[0] += (data[place].widened() - expected).norm_sqr();
            sums[1] += expected.norm_sqr();
        });
        sums
    }
}
