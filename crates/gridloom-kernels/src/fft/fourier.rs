//! The Fourier transform of one line as plain data, and the constants that all kernels use.

use std::f64::consts::FRAC_PI_2;

use gridloom_base::Direction;
use num_complex::{Complex, Complex64};
use rustfft::FftNum;

/// A Fourier transform of one line.
#[derive(Debug, Clone, Copy)]
pub struct Fourier {
    /// The points in physical space.
    pub length: usize,
    /// Whether the line is real in physical space, and so has half a spectrum.
    pub is_real: bool,
    /// Forward goes from physical space to the spectrum.
    pub direction: Direction,
}

impl Fourier {
    /// The reals in a line of the input, and in a line of the output.
    pub fn reals(&self) -> [usize; 2] {
        match (self.is_real, self.direction) {
            (false, _) => [2 * self.length; 2],
            (true, Direction::Forward) => [self.length, self.length / 2 * 2 + 2],
            (true, Direction::Backward) => [self.length / 2 * 2 + 2, self.length],
        }
    }
}

/// Rounds a constant to the precision of the data.
#[inline(always)]
pub(super) fn rounded<T: FftNum>(value: f64) -> T {
    T::from_f64(value).expect("floats convert")
}

pub(super) fn rounded_complex<T: FftNum>(value: Complex64) -> Complex<T> {
    Complex::new(rounded(value.re), rounded(value.im))
}

/// The twiddle exp(∓2πi · power / length), with the upper sign forward.
pub(super) fn root_of_unity(power: usize, length: usize, direction: Direction) -> Complex64 {
    // Whole quarter turns are taken out as integers, since a small angle rounds less.
    let quarters = (4 * power + length / 2) / length;
    let rest = (4 * power) as f64 - (quarters * length) as f64;
    let root =
        Complex64::cis(FRAC_PI_2 * rest / length as f64) * Complex64::I.powu(quarters as u32);
    match direction {
        Direction::Forward => root.conj(),
        Direction::Backward => root,
    }
}

/// The constants for *untangling*, the step between a real line's half spectrum and the complex FFT
/// of its pairs.
///
/// A line of 2m reals is transformed as m complex numbers. With a and b for mode k and the
/// conjugate of mode m − k on one side of the step, those two on the other side are `weight · (a +
/// b) ± twiddle · (a − b)`.
///
/// Returns the weight, and the twiddles for k from 1 to m/2; both include the scale.
pub(super) fn untangling<T: FftNum>(line: Fourier, scale: f64) -> (T, Vec<Complex<T>>) {
    let (weight, rotation) = match line.direction {
        Direction::Forward => (scale / 2.0, -Complex64::I),
        Direction::Backward => (scale, Complex64::I),
    };
    let twiddle =
        |k| rounded_complex(root_of_unity(k, line.length, line.direction) * rotation * weight);
    (rounded(weight), (1..=line.length / 4).map(twiddle).collect())
}
