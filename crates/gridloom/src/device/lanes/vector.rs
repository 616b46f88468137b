//! Vectors with one line in each lane.

use std::arch::x86_64::*;
use std::ops::{Add, Mul, Sub};

use rustfft::FftNum;

/// One real number from each of several lines. A value exists only where the processor has AVX2
/// and FMA, which makes its arithmetic safe.
pub(in crate::device) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + 'static
{
    type Real: FftNum;

    /// # Safety
    /// The processor has AVX2 and FMA.
    unsafe fn splat(value: Self::Real) -> Self;
    /// Half a vector's worth of complex numbers, `stride` bytes apart.
    ///
    /// # Safety
    /// As for `splat`, and their memory is valid.
    unsafe fn gather(from: *const u8, stride: usize) -> Self;
    /// `self · factor + term`
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `term − self · factor`
    fn mul_sub_from(self, factor: Self, term: Self) -> Self;
    /// The even and the odd elements of two vectors, with the middle quarters swapped.
    fn unzip(low: Self, high: Self) -> (Self, Self);
    /// The inverse of `unzip`.
    fn zip(even: Self, odd: Self) -> (Self, Self);
    fn swap_middle_quarters(self) -> Self;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::device) struct F64x4(__m256d);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::device) struct F32x8(__m256);

/// Defines methods that are one expression of intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: the operands exist, so the processor has the instructions.
            unsafe { $body }
        }
    )*};
}

macro_rules! operators {
    ($vector:ty: $($trait:ident $name:ident $intrinsic:ident),*) => {$(
        impl $trait for $vector {
            type Output = Self;
            intrinsics! { fn $name(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        }
    )*};
}
operators!(F64x4: Add add _mm256_add_pd, Sub sub _mm256_sub_pd, Mul mul _mm256_mul_pd);
operators!(F32x8: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps);

impl Vector for F64x4 {
    type Real = f64;

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        // SAFETY: as promised.
        Self(unsafe { _mm256_set1_pd(value) })
    }

    #[inline(always)]
    unsafe fn gather(from: *const u8, stride: usize) -> Self {
        // SAFETY: as promised.
        Self(unsafe { _mm256_loadu2_m128d(from.add(stride).cast(), from.cast()) })
    }

    intrinsics! {
        fn mul_add(self, b: Self, c: Self) -> Self = Self(_mm256_fmadd_pd(self.0, b.0, c.0));
        fn mul_sub_from(self, b: Self, c: Self) -> Self = Self(_mm256_fnmadd_pd(self.0, b.0, c.0));
        fn unzip(a: Self, b: Self) -> (Self, Self) =
            (Self(_mm256_unpacklo_pd(a.0, b.0)), Self(_mm256_unpackhi_pd(a.0, b.0)));
        fn zip(a: Self, b: Self) -> (Self, Self) =
            (Self(_mm256_unpacklo_pd(a.0, b.0)), Self(_mm256_unpackhi_pd(a.0, b.0)));
        fn swap_middle_quarters(self) -> Self = Self(_mm256_permute4x64_pd(self.0, 0b11_01_10_00));
    }
}

impl Vector for F32x8 {
    type Real = f32;

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: as promised.
        Self(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    unsafe fn gather(from: *const u8, stride: usize) -> Self {
        // SAFETY: as promised.
        unsafe {
            let pair = |index: usize| from.add(index * stride).cast::<f64>().read_unaligned();
            Self(_mm256_castpd_ps(_mm256_setr_pd(pair(0), pair(1), pair(2), pair(3))))
        }
    }

    intrinsics! {
        fn mul_add(self, b: Self, c: Self) -> Self = Self(_mm256_fmadd_ps(self.0, b.0, c.0));
        fn mul_sub_from(self, b: Self, c: Self) -> Self = Self(_mm256_fnmadd_ps(self.0, b.0, c.0));
        fn unzip(a: Self, b: Self) -> (Self, Self) = (
            Self(_mm256_shuffle_ps(a.0, b.0, 0b10_00_10_00)),
            Self(_mm256_shuffle_ps(a.0, b.0, 0b11_01_11_01)),
        );
        fn zip(a: Self, b: Self) -> (Self, Self) =
            (Self(_mm256_unpacklo_ps(a.0, b.0)), Self(_mm256_unpackhi_ps(a.0, b.0)));
        fn swap_middle_quarters(self) -> Self =
            Self(_mm256_castpd_ps(F64x4(_mm256_castps_pd(self.0)).swap_middle_quarters().0));
    }
}

/// How many lines a vector holds.
pub(super) const fn lanes<V: Vector>() -> usize {
    size_of::<V>() / size_of::<V::Real>()
}

/// One complex number from each line.
#[derive(Clone, Copy)]
pub(super) struct Point<V> {
    pub re: V,
    pub im: V,
}

impl<V: Vector> Point<V> {
    #[inline(always)]
    pub fn new(re: V, im: V) -> Self {
        Point { re, im }
    }

    #[inline(always)]
    pub fn scaled(self, factor: V) -> Self {
        Point::new(self.re * factor, self.im * factor)
    }

    /// `self + other · factor`
    #[inline(always)]
    pub fn plus_scaled(self, other: Self, factor: V) -> Self {
        Point::new(other.re.mul_add(factor, self.re), other.im.mul_add(factor, self.im))
    }

    /// `self − i · other` and `self + i · other`
    #[inline(always)]
    pub fn minus_and_plus_i(self, other: Self) -> (Self, Self) {
        (
            Point::new(self.re + other.im, self.im - other.re),
            Point::new(self.re - other.im, self.im + other.re),
        )
    }

    #[inline(always)]
    pub fn times(self, [re, im]: [V; 2]) -> Self {
        Point::new(self.im.mul_sub_from(im, self.re * re), self.re.mul_add(im, self.im * re))
    }
}

impl<V: Vector> Add for Point<V> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Point::new(self.re + other.re, self.im + other.im)
    }
}

impl<V: Vector> Sub for Point<V> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Point::new(self.re - other.re, self.im - other.im)
    }
}
