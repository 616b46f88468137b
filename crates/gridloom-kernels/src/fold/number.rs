//! The operators on each reducible type, and adding a box into a box. A complex number counts as
//! two real parts.

use crate::copy::ROWS_AHEAD;
use crate::geometry::Loops;
use crate::simd::prefetch;
use crate::storage::Located;
use crate::{Dtype, Operator};

pub(super) trait Number: Copy {
    /// By operator.
    const IDENTITIES: [Self; 4];

    /// Commutative to the bit, but for which NaN it gives.
    fn combine(self, other: Self, operator: Operator) -> Self;

    /// Which of two NaNs survives is up to the compiler, and so could differ between copies.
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
                    _ => unreachable!("no kernel has operator {operator}"),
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
                    _ => unreachable!("no kernel has operator {operator}"),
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

/// Adds each element of `from` to that of `to`.
///
/// # Safety
/// As for [`Mover::copy`](crate::copy::Mover::copy), and both are aligned for `dtype`.
pub unsafe fn add(dtype: Dtype, from: &Located, to: &Located) {
    unsafe fn add_parts<T: Number>(size: usize, from: &Located, to: &Located) {
        let (source, target, parts) = (&from.selection, &to.selection, size / size_of::<T>());
        let (from, to) = (from.start(size).cast::<T>(), to.start(size).cast::<T>());
        let mut loops = Loops::new(&source.lengths, &source.strides, &target.strides);
        let run = parts * loops.take(|l| (l.from, l.to) == (1, 1)).map_or(1, |level| level.count);
        let rows = loops.take_inner();
        for (read, written) in loops.offsets() {
            for row in 0..rows.count {
                let [read, written] = [read + row * rows.from, written + row * rows.to];
                prefetch(from.wrapping_add((read + ROWS_AHEAD * rows.from) * parts).cast());
                prefetch(to.wrapping_add((written + ROWS_AHEAD * rows.to) * parts).cast());
                for i in 0..run {
                    // SAFETY: `start` has checked the bounds, and the caller vouches for the rest.
                    unsafe {
                        let sum = to.add(written * parts + i);
                        *sum = (*sum).combine(*from.add(read * parts + i), Operator::Add);
                    }
                }
            }
        }
    }
    // SAFETY: as promised.
    unsafe { with_part_type!(dtype, add_parts(dtype.size(), from, to)) }
}
