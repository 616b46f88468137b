//! The operators on each reducible type. A complex number counts as two real parts.

use gridloom_base::Operator;

/// A real number that can be reduced.
pub(super) trait Number: Copy {
    /// The identity of each operator, in the order of [`Operator::ALL`].
    const IDENTITIES: [Self; 4];

    /// Applies the operator. The order of the operands changes no bit, unless the result is NaN.
    fn combine(self, other: Self, operator: Operator) -> Self;

    /// Replaces any NaN by one fixed NaN. The compiler decides which of two NaNs survives an
    /// operation, so copies of a value on different ranks could otherwise differ.
    fn canonical(self) -> Self {
        self
    }
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const IDENTITIES: [Self; 4] = [0.0, 1.0, Self::INFINITY, Self::NEG_INFINITY];

            #[inline(always)]
            fn combine(self, other: Self, operator: Operator) -> Self {
                match operator {
                    Operator::Add => self + other,
                    Operator::Mul => self * other,
                    // Zeros of both signs are equal, and differ in one bit.
                    Operator::Min if self == other => Self::from_bits(self.to_bits() | other.to_bits()),
                    Operator::Max if self == other => Self::from_bits(self.to_bits() & other.to_bits()),
                    Operator::Min => if other < self || other.is_nan() { other } else { self },
                    Operator::Max => if other > self || other.is_nan() { other } else { self },
                    _ => unreachable!("every operator has a kernel"),
                }
            }

            #[inline(always)]
            fn canonical(self) -> Self {
                #[cold]
                #[inline(never)]
                fn nan() -> $type {
                    std::hint::black_box(<$type>::NAN)
                }
                if self.is_nan() { nan() } else { self }
            }
        }
    )*};
}
floats!(f32, f64);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const IDENTITIES: [Self; 4] = [0, 1, Self::MAX, Self::MIN];

            #[inline(always)]
            fn combine(self, other: Self, operator: Operator) -> Self {
                match operator {
                    Operator::Add => self.wrapping_add(other),
                    Operator::Mul => self.wrapping_mul(other),
                    Operator::Min => self.min(other),
                    Operator::Max => self.max(other),
                    _ => unreachable!("every operator has a kernel"),
                }
            }
        }
    )*};
}
integers!(i32, i64);

/// Calls a generic function with the type of a reducible element's parts.
macro_rules! with_part_type {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            Dtype::Float32 | Dtype::Complex64 => $function::<f32>($($argument),*),
            Dtype::Float64 | Dtype::Complex128 => $function::<f64>($($argument),*),
            Dtype::Int32 => $function::<i32>($($argument),*),
            Dtype::Int64 => $function::<i64>($($argument),*),
            other => unreachable!("{other} is not reducible"),
        }
    };
}
pub(super) use with_part_type;
