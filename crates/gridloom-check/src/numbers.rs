//! The reducible types, with the operators as their definitions give them.

use gridloom::{Complex, Operator, Reducible};

/// A type that the checks can make up and combine.
pub trait Number: Reducible + PartialEq + std::fmt::Debug {
    /// The operators that this type supports.
    const OPERATORS: &[Operator] = Operator::ALL;

    /// A value whose sums and products round or wrap.
    fn awkward(bits: u64) -> Self;

    /// A value whose sums are exact.
    fn small(number: i16) -> Self;

    /// The result of `operator` for no values.
    fn identity(operator: Operator) -> Self;

    /// The result of `operator` for two values.
    fn combine(self, other: Self, operator: Operator) -> Self;
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn awkward(bits: u64) -> Self {
                bits as i64 as $type / 3e18
            }

            fn small(number: i16) -> Self {
                number.into()
            }

            fn identity(operator: Operator) -> Self {
                [0.0, 1.0, Self::INFINITY, Self::NEG_INFINITY][operator as usize]
            }

            fn combine(self, other: Self, operator: Operator) -> Self {
                [self + other, self * other, self.min(other), self.max(other)][operator as usize]
            }
        }

        impl Number for Complex<$type> {
            const OPERATORS: &[Operator] = &[Operator::Add];

            fn awkward(bits: u64) -> Self {
                Complex::new(Number::awkward(bits), Number::awkward(bits.rotate_left(32)))
            }

            fn small(number: i16) -> Self {
                Complex::new(number.into(), (number % 7).into())
            }

            fn identity(_: Operator) -> Self {
                Complex::ZERO
            }

            fn combine(self, other: Self, _: Operator) -> Self {
                self + other
            }
        }
    )*};
}
floats!(f32, f64);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn awkward(bits: u64) -> Self {
                bits as $type | 1
            }

            fn small(number: i16) -> Self {
                number.into()
            }

            fn identity(operator: Operator) -> Self {
                [0, 1, Self::MAX, Self::MIN][operator as usize]
            }

            fn combine(self, other: Self, operator: Operator) -> Self {
                let (sum, product) = (self.wrapping_add(other), self.wrapping_mul(other));
                [sum, product, self.min(other), self.max(other)][operator as usize]
            }
        }
    )*};
}
integers!(i32, i64);

/// Calls a generic function with a random one of the six reducible types.
macro_rules! with_any_number {
    ($random:expr, $function:ident($($argument:expr),*)) => {
        match $random.u8(..6) {
            0 => $function::<f32>($($argument),*),
            1 => $function::<f64>($($argument),*),
            2 => $function::<i32>($($argument),*),
            3 => $function::<i64>($($argument),*),
            4 => $function::<gridloom::Complex32>($($argument),*),
            _ => $function::<gridloom::Complex64>($($argument),*),
        }
    };
}
pub(crate) use with_any_number;

/// Hashes a list of numbers, for test values that differ from place to place.
pub fn scrambled<const N: usize>(numbers: [usize; N]) -> u64 {
    numbers.into_iter().fold(0, |state: u64, number| {
        let state = (state ^ number as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (state ^ state >> 29).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(31)
    })
}
