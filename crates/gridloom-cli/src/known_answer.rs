//! A field whose spectrum follows from the definition of the DFT, at any size.
//!
//! Along each axis it is a sum of waves and impulses, so that no point of the field or of its
//! spectrum is like another; the whole is the product over the axes.

use std::f64::consts::TAU;

use gridloom::ndarray::Dimension;
use gridloom::{Complex, Complex64, Layout, Result, Sample};

/// An element type that can stand in for a `Complex64`.
pub trait Value: Sample {
    fn narrowed(value: Complex64) -> Self;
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

/// An array that is the product of one factor per axis.
pub struct Product(Vec<Vec<Complex64>>);

/// A field of this shape and its whole, unscaled spectrum.
pub fn field_and_spectrum(shape: &[usize], is_complex: bool) -> (Product, Product) {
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
    fn at(&self, layout: &Layout, index: &[usize]) -> Complex64 {
        let axes = self.0.iter().zip(layout.start()).zip(index);
        axes.map(|((factor, start), i)| factor[start + i]).product()
    }

    /// This rank's part of the array.
    pub fn part<T: Value>(&self, layout: &Layout) -> Result<Vec<T>> {
        let mut data = layout.zeros()?;
        for (index, value) in layout.view_mut(&mut data)?.indexed_iter_mut() {
            *value = T::narrowed(self.at(layout, index.slice()));
        }
        Ok(data)
    }

    /// The squared norms, over this rank's part, of the difference and of the array itself.
    pub fn compare<T: Value>(&self, layout: &Layout, data: &[T]) -> Result<[f64; 2]> {
        let mut sums = [0.0; 2];
        for (index, value) in layout.view(data)?.indexed_iter() {
            let expected = self.at(layout, index.slice());
            sums[0] += (value.widened() - expected).norm_sqr();
            sums[1] += expected.norm_sqr();
        }
        Ok(sums)
    }
}
