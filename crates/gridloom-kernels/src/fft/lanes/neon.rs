//! The vectors of NEON. Each is a pair of registers, so that a complex point of a vector of lines
//! fills a cache line, as it does with AVX2.

use std::arch::aarch64::*;
use std::mem::transmute;
use std::ops::{Add, Mul, Sub};

use super::vector::{Vector, copy_short};

/// Defines methods that are one expression of intrinsics.
macro_rules! intrinsics {
    ($([$($signature:tt)*] = $body:expr;)*) => {$(
        #[inline(always)]
        $($signature)* {
            // SAFETY: every AArch64 processor that runs Linux or macOS has NEON, and the method's
            // caller vouches for any pointer. Transmutations only change the type of a register's
            // elements.
            #[allow(clippy::missing_transmute_annotations, unused_unsafe)]
            unsafe { $body }
        }
    )*};
}

/// Applies an intrinsic to both halves of its operands.
macro_rules! by_halves {
    ($intrinsic:ident($($operand:ident),*)) => {
        Self([$intrinsic($($operand.0[0]),*), $intrinsic($($operand.0[1]),*)])
    };
}

macro_rules! vector {
    (
        $name:ident($register:ty) of $real:ty,
        $splat:ident $add:ident $sub:ident $mul:ident $mul_add:ident $mul_sub_from:ident,
        unzip = $even:ident $odd:ident, zip = $low:ident $high:ident
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(in crate::fft) struct $name([$register; 2]);

        vector!($name: Add add $add, Sub sub $sub, Mul mul $mul);

        impl Vector for $name {
            type Real = $real;

            #[inline(never)]
            unsafe fn enabled(work: impl FnOnce()) {
                work()
            }

            // Arm cores detect runs of stores to whole cache lines themselves, so streaming needs
            // no instruction.
            intrinsics! {
                [unsafe fn splat(value: $real) -> Self] = Self([$splat(value); 2]);
                [unsafe fn load_halves(low: *const u8, high: *const u8) -> Self] = Self([
                    low.cast::<$register>().read_unaligned(),
                    high.cast::<$register>().read_unaligned(),
                ]);
                [unsafe fn store_half(self, is_high: bool, to: *mut u8)] =
                    to.cast::<$register>().write_unaligned(self.0[usize::from(is_high)]);
                [unsafe fn store<const STREAM: bool>(self, to: *mut Self)] =
                    to.write_unaligned(self);
                [unsafe fn load_first(from: *const Self, bytes: usize) -> Self] = {
                    let mut vector = Self::splat(0.0);
                    copy_short(from.cast(), (&raw mut vector).cast(), bytes);
                    vector
                };
                [unsafe fn store_first(self, to: *mut Self, bytes: usize)] =
                    copy_short((&raw const self).cast(), to.cast(), bytes);
                [fn mul_add(self, b: Self, c: Self) -> Self] = by_halves!($mul_add(c, self, b));
                [fn mul_sub_from(self, b: Self, c: Self) -> Self] =
                    by_halves!($mul_sub_from(c, self, b));
                [fn unzip(a: Self, b: Self) -> (Self, Self)] =
                    (by_halves!($even(a, b)), by_halves!($odd(a, b)));
                [fn zip(a: Self, b: Self) -> (Self, Self)] =
                    (by_halves!($low(a, b)), by_halves!($high(a, b)));
                [fn swap_middle_quarters(self) -> Self] = {
                    let [low, high] = transmute::<_, [uint64x2_t; 2]>(self);
                    transmute([vzip1q_u64(low, high), vzip2q_u64(low, high)])
                };
            }
        }
    };
    ($name:ty: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl $trait for $name {
            type Output = Self;
            intrinsics! { [fn $method(self, b: Self) -> Self] = by_halves!($intrinsic(self, b)); }
        }
    )*};
}

vector!(
    F64x4(float64x2_t) of f64,
    vdupq_n_f64 vaddq_f64 vsubq_f64 vmulq_f64 vfmaq_f64 vfmsq_f64,
    unzip = vuzp1q_f64 vuzp2q_f64, zip = vzip1q_f64 vzip2q_f64
);
vector!(
    F32x8(float32x4_t) of f32,
    vdupq_n_f32 vaddq_f32 vsubq_f32 vmulq_f32 vfmaq_f32 vfmsq_f32,
    unzip = vuzp1q_f32 vuzp2q_f32, zip = vzip1q_f32 vzip2q_f32
);
