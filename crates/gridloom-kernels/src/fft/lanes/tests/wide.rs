//! Vectors as wide as AVX-512's, made of arrays, so that any processor tests the code for them.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use rustfft::FftNum;

use crate::fft::lanes::vector::Vector;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Wide<T, const N: usize>([T; N]);

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: FftNum, const N: usize> $trait for Wide<T, N> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                Wide(from_fn(|lane| self.0[lane].$method(other.0[lane])))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul);

impl<T: Copy, const N: usize> Wide<T, N> {
    /// Each half of each result picks from the same halves of `a` and `b`, laid end to end.
    fn shuffled(a: Self, b: Self, pick: impl Fn(usize) -> usize) -> (Self, Self) {
        let half = N / 2;
        let element = |which: usize, lane: usize| {
            let index = pick(which * half + lane % half);
            [a, b][index / half].0[lane / half * half + index % half]
        };
        from_fn(|which| Wide(from_fn(|lane| element(which, lane)))).into()
    }
}

impl<T: FftNum, const N: usize> Vector for Wide<T, N> {
    type Real = T;

    #[inline(never)]
    unsafe fn enabled(work: impl FnOnce()) {
        work()
    }

    unsafe fn splat(value: T) -> Self {
        Wide([value; N])
    }

    unsafe fn load_halves(low: *const u8, high: *const u8) -> Self {
        // SAFETY: the caller lends half a vector at each pointer.
        Wide(from_fn(|lane| unsafe { *[low, high][2 * lane / N].cast::<T>().add(lane % (N / 2)) }))
    }

    unsafe fn store_half(self, is_high: bool, to: *mut u8) {
        // SAFETY: the caller lends half a vector at `to`.
        unsafe { to.cast::<T>().copy_from(self.0[usize::from(is_high) * N / 2..].as_ptr(), N / 2) }
    }

    unsafe fn store<const STREAM: bool>(self, to: *mut Self) {
        assert!(!STREAM || to.addr().is_multiple_of(size_of::<Self>()));
        // SAFETY: the caller lends a vector at `to`.
        unsafe { to.write(self) }
    }

    unsafe fn load_first(from: *const Self, bytes: usize) -> Self {
        let mut vector = Wide([T::zero(); N]);
        // SAFETY: the caller lends those bytes, which are at most a vector's.
        unsafe { vector.0.as_mut_ptr().copy_from(from.cast(), bytes / size_of::<T>()) };
        vector
    }

    unsafe fn store_first(self, to: *mut Self, bytes: usize) {
        // SAFETY: the caller lends those bytes, which are at most a vector's.
        unsafe { to.cast::<T>().copy_from(self.0.as_ptr(), bytes / size_of::<T>()) }
    }

    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    fn mul_sub_from(self, factor: Self, term: Self) -> Self {
        term - self * factor
    }

    fn unzip(low: Self, high: Self) -> (Self, Self) {
        Self::shuffled(low, high, |index| 2 * index % N + 2 * index / N)
    }

    fn zip(even: Self, odd: Self) -> (Self, Self) {
        Self::shuffled(even, odd, |index| index % 2 * N / 2 + index / 2)
    }

    fn swap_middle_quarters(self) -> Self {
        Wide(from_fn(|lane| self.0[[0, 2, 1, 3][4 * lane / N] * N / 4 + lane % (N / 4)]))
    }
}
