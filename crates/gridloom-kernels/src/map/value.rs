//! The arithmetic that maps need of real and complex values alike.

use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use num_complex::{Complex, Complex64};

pub(super) trait Value: Pod + Add<Output = Self> + Mul<Output = Self> {
    /// The type of a real or an imaginary part.
    type Real: Value;
    /// The same kind of number in double precision.
    type Wide: Pod
        + Add<Output = Self::Wide>
        + Sub<Output = Self::Wide>
        + Mul<f64, Output = Self::Wide>;

    fn scaled(self, factor: Self::Real) -> Self;
    fn widened(self) -> Self::Wide;
    fn rounded(wide: Self::Wide) -> Self;
    /// A real type takes the real part.
    fn nearest(number: Complex64) -> Self;
}

macro_rules! values {
    ($($real:ty),*) => {$(
        impl Value for $real {
            type Real = $real;
            type Wide = f64;

            #[inline(always)]
            fn scaled(self, factor: $real) -> Self {
                self * factor
            }

            #[inline(always)]
            fn widened(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn rounded(wide: f64) -> Self {
                wide as $real
            }

            #[inline(always)]
            fn nearest(number: Complex64) -> Self {
                number.re as $real
            }
        }

        impl Value for Complex<$real> {
            type Real = $real;
            type Wide = Complex64;

            #[inline(always)]
            fn scaled(self, factor: $real) -> Self {
                self * factor
            }

            #[inline(always)]
            fn widened(self) -> Complex64 {
                Complex::new(self.re.into(), self.im.into())
            }

            #[inline(always)]
            fn rounded(wide: Complex64) -> Self {
                Complex::new(wide.re as $real, wide.im as $real)
            }

            #[inline(always)]
            fn nearest(number: Complex64) -> Self {
                Self::rounded(number)
            }
        }
    )*};
}
values!(f32, f64);
