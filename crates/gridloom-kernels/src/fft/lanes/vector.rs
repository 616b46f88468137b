//! The SIMD vector that the kernels are generic over, complex arithmetic on it, and the macros for
//! their loops.

use std::ops::{Add, Mul, Sub};

use num_complex::Complex;
use rustfft::FftNum;

/// One real number from each of several lines.
///
/// A value exists only on a processor that has the vector's instructions, which makes its
/// arithmetic safe. The caller of an unsafe method vouches for those instructions, and for the valid
/// memory that the method reaches.
///
/// Lanes hold their lines in the order that `unzip` gives, with the middle quarters swapped.
pub(in crate::fft) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + 'static
{
    type Real: FftNum;

    /// Calls `work` in a function that is compiled for this vector's instructions. `work` must be
    /// inlined into it.
    unsafe fn enabled(work: impl FnOnce());
    unsafe fn splat(value: Self::Real) -> Self;
    unsafe fn load_halves(low: *const u8, high: *const u8) -> Self;
    unsafe fn store_half(self, is_high: bool, to: *mut u8);
    /// Stores the whole vector. With `STREAM` the store is non-temporal, and `to` must be aligned.
    unsafe fn store<const STREAM: bool>(self, to: *mut Self);
    /// Loads the lanes in the first `bytes`, and zeros into the others.
    unsafe fn load_first(from: *const Self, bytes: usize) -> Self;
    /// Stores the lanes in the first `bytes`.
    unsafe fn store_first(self, to: *mut Self, bytes: usize);
    /// `self · factor + term`
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `term − self · factor`
    fn mul_sub_from(self, factor: Self, term: Self) -> Self;
    /// Separates the even and the odd elements of two vectors, in each half on its own.
    fn unzip(low: Self, high: Self) -> (Self, Self);
    /// The inverse of `unzip`.
    fn zip(even: Self, odd: Self) -> (Self, Self);
    /// Converts between the order of lines in memory and their order in the lanes.
    fn swap_middle_quarters(self) -> Self;
}

/// Runs a body, once or for each `$index`, as a function of its own that is compiled for `$vector`.
/// The body works on a copy of the prefetcher, which can then stay in registers.
macro_rules! simd_loop {
    ($vector:ty, $prefetcher:ident, $index:ident < $count:expr => $body:block) => {
        simd_loop!($vector, $prefetcher => {
            for $index in 0..$count $body
        })
    };
    ($vector:ty, $prefetcher:ident => $body:block) => {{
        let original = &mut *$prefetcher;
        <$vector>::enabled(
            #[inline(always)]
            move || {
                #[allow(unused_mut)]
                let mut $prefetcher = *original;
                let () = $body;
                *original = $prefetcher;
            },
        )
    }};
}
pub(super) use simd_loop;

/// Unrolls a loop of a constant count up to 16. The compiler does not unroll loops with large
/// bodies or non-temporal stores, and their arrays then cannot stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index < $count => $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident < $count:expr => $body:expr, $($each:literal)*) => {{
        #[allow(unused_mut)]
        let mut body = std::convert::identity(
            #[inline(always)]
            |$index: usize| $body,
        );
        $(if const { $count > $each } {
            body($each)
        })*
    }};
}
pub(super) use unrolled;

/// Copies up to 32 `bytes`, a multiple of 4, without a call. NEON has no masked moves, and AVX2's
/// masked stores are very slow on AMD's processors.
///
/// # Safety
/// Both pointers are valid for `bytes`, and the two ranges do not overlap.
#[inline(always)]
pub(super) unsafe fn copy_short(from: *const u8, to: *mut u8, bytes: usize) {
    for size in [32, 16, 8, 4] {
        if bytes & size != 0 {
            let done = bytes & !(2 * size - 1);
            // SAFETY: the larger parts of `bytes` come before this one, so it ends within them all.
            unsafe { to.add(done).copy_from_nonoverlapping(from.add(done), size) };
        }
    }
}

/// How many lines a vector holds.
pub(super) const fn lanes<V: Vector>() -> usize {
    size_of::<V>() / size_of::<V::Real>()
}

/// One complex number from each line.
#[derive(Clone, Copy)]
#[repr(C)]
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

    /// `value` in every lane of a vector like this point's.
    #[inline(always)]
    pub fn splat(self, value: V::Real) -> V {
        // SAFETY: `self` holds vectors, so the processor has their instructions.
        unsafe { V::splat(value) }
    }

    #[inline(always)]
    pub fn times(self, factor: Complex<V::Real>) -> Self {
        self.times_point(Point::new(self.splat(factor.re), self.splat(factor.im)))
    }

    #[inline(always)]
    pub fn times_point(self, Point { re, im }: Self) -> Self {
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
