//! Vectors with one line in each lane.

use std::ops::{Add, Mul, Sub};

use num_complex::Complex;
use rustfft::FftNum;

use crate::memory::CACHE_LINE;

/// One real number from each of several lines. A value exists only where the processor has its
/// instructions, which makes its arithmetic safe. The unsafe methods need them too, and valid memory.
///
/// Lanes hold their lines in the order that `unzip` gives, with the middle quarters swapped.
pub(in crate::fft) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + 'static
{
    type Real: FftNum;

    /// Compiles `work`, which must be inlined, for this vector's instructions.
    unsafe fn enabled(work: impl FnOnce());
    unsafe fn splat(value: Self::Real) -> Self;
    unsafe fn load_halves(low: *const u8, high: *const u8) -> Self;
    /// With `STREAM`, past the caches to an aligned address.
    unsafe fn store_half<const STREAM: bool>(self, is_high: bool, to: *mut u8);
    /// `self · factor + term`
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `term − self · factor`
    fn mul_sub_from(self, factor: Self, term: Self) -> Self;
    /// The even and the odd elements of two vectors, each half on its own.
    fn unzip(low: Self, high: Self) -> (Self, Self);
    /// The inverse of `unzip`.
    fn zip(even: Self, odd: Self) -> (Self, Self);
    fn swap_middle_quarters(self) -> Self;
}

/// Runs one trip through a vector of lines, or through each of several, compiled for `$vector`. It works on a copy of the
/// lookahead, which can then stay in registers.
macro_rules! trip {
    ($vector:ty, $lookahead:ident, $index:ident < $count:expr => $body:block) => {
        trip!($vector, $lookahead => {
            for $index in 0..$count $body
        })
    };
    ($vector:ty, $lookahead:ident => $body:block) => {{
        let original = &mut *$lookahead;
        <$vector>::enabled(
            #[inline(always)]
            move || {
                #[allow(unused_mut)]
                let mut $lookahead = original.clone();
                $body * original = $lookahead;
            },
        )
    }};
}
pub(super) use trip;

/// A loop of a constant count up to 16, written out. The compiler leaves large bodies and streamed
/// stores in a loop, whose arrays then cannot stay in registers.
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

/// How many lines a vector holds.
pub(super) const fn lanes<V: Vector>() -> usize {
    size_of::<V>() / size_of::<V::Real>()
}

/// The cache lines to prefetch while so many points are visited. Three trips fetch a whole vector of
/// lines, at about the rate of main memory.
#[inline(always)]
pub(super) const fn dose<V>(points: usize) -> usize {
    (points * size_of::<Point<V>>()).div_ceil(3 * CACHE_LINE)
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

    #[inline(always)]
    pub fn times_number(self, factor: Complex<V::Real>) -> Self {
        // SAFETY: a vector exists.
        self.times(unsafe { [V::splat(factor.re), V::splat(factor.im)] })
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
