//! A field whose spectrum follows from the definition of the DFT, at any size.
//!
//! Along each axis it is a sum of waves and impulses, so that no point of the field or of its
//! spectrum is like another; the whole is the product over the axes.

use std::f64::consts::TAU;

use gridloom::{Array, Communicator, Complex, Complex64, Element, Fft, Layout, Result, Sample};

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
pub struct Verified<T: Value> {
    /// The field that was transformed.
    pub field: Array<T>,
    /// Its spectrum.
    pub spectrum: Array<T::Complex>,
    /// That spectrum, transformed back.
    pub back: Array<T>,
    /// Of the spectrum, and of the field after the round trip.
    pub errors: [f64; 2],
}

/// Runs a plan with the default norm there and back. An error on all ranks unless both results
/// are right to rounding. Collective.
pub fn verify<T: Value<Complex: Value>>(
    fft: &mut Fft<T>,
    comm: &Communicator,
) -> Result<Verified<T>> {
    let (known_field, known_spectrum) =
        field_and_spectrum(fft.input().shape(), T::DTYPE.is_complex());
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
    let forward = relative_error(comm, known_spectrum.compare(fft.output(), &spectrum))?;
    let round_trip = relative_error(comm, known_field.compare(fft.input(), &back))?;
    let tolerance = if T::Complex::DTYPE.size() == 8 { 5e-6 } else { 1e-14 };
    if forward < tolerance && round_trip < tolerance {
        return Ok(Verified { field, spectrum, back, errors: [forward, round_trip] });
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

/// A field of this shape and its whole, unscaled spectrum.
fn field_and_spectrum(shape: &[usize], is_complex: bool) -> (Product, Product) {
    let factors = shape.iter().enumerate();
    let (field, spectrum) = factors.map(|(axis, &n)| factor(n, axis, is_complex)).unzip();
    (Product(field), Product(spectrum))
}

fn factor(n: usize, axis: usize, is_complex: bool) -> (Vec<Complex64>, Vec<Complex64>) {
    // Reduced as integers, so that the angle is accurate at any length.
    let root = |j: usize, k: usize| {
        let turns = (j as u128 * k as u128 % n as u128) as f64 / n as f64;
        Complex64::cis(TAU * turns)
    };
    let (mut field, mut spectrum) = (vec![Complex64::ZERO; n], vec![Complex64::ZERO; n]);
    for term in 1..=3 {
        let amplitude = Complex64::from_polar(1.0 / term as f64, (term + 3 * axis) as f64);
        let mode = (term * n / 7 + axis + 1) % n;
        let mirror = (!is_complex).then_some(((n - mode) % n, amplitude.conj()));
        for (mode, amplitude) in [(mode, amplitude)].into_iter().chain(mirror) {
            (0..n).for_each(|j| field[j] += amplitude * root(j, mode));
            spectrum[mode] += amplitude * n as f64;
        }
        // As much energy in the impulse as in the wave.
        let (position, height) = ((term * n / 5 + axis + 1) % n, (n as f64).sqrt() / term as f64);
        field[position] += height;
        (0..n).for_each(|k| spectrum[k] += height * root(position, k).conj());
    }
    (field, spectrum)
}

impl Product {
    /// Calls `visit` with the place in memory and the value of each of this rank's points.
    fn for_each(&self, layout: &Layout, mut visit: impl FnMut(usize, Complex64)) {
        let fastest = fastest_axis(layout);
        for_each_row(layout, |place, index| {
            let others = (0..index.len()).filter(|&axis| axis != fastest);
            let common: Complex64 = others.map(|axis| self.0[axis][index[axis]]).product();
            let row = &self.0[fastest][index[fastest]..][..layout.count()[fastest]];
            row.iter().enumerate().for_each(|(i, factor)| visit(place + i, common * factor));
        });
    }

    /// Writes this rank's part of the array.
    fn fill<T: Value>(&self, layout: &Layout, data: &mut [T]) {
        self.for_each(layout, |place, value| data[place] = T::narrowed(value));
    }

    /// The squared norms, over this rank's part, of the difference and of the array itself.
    fn compare<T: Value>(&self, layout: &Layout, data: &[T]) -> [f64; 2] {
        let mut sums = [0.0; 2];
        self.for_each(layout, |place, expected| {
            sums[0] += (data[place].widened() - expected).norm_sqr();
            sums[1] += expected.norm_sqr();
        });
        sums
    }
}
