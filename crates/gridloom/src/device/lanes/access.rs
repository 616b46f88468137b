//! The ways in which the first round finds its points and the last leaves them.
//!
//! Lanes hold lines in the order that [`Vector::unzip`] gives, whatever the way in.

use super::vector::{Point, Vector, lanes};
use crate::device::lines::{Points, Rows};

pub(super) trait Load: Copy {
    /// # Safety
    /// The lines have this point, and the processor has AVX2 and FMA.
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V>;
}

pub(super) trait Store: Copy {
    /// A row for each point.
    fn rows(self) -> Rows;

    #[inline(always)]
    fn address(self, point: usize) -> *mut u8 {
        self.rows().start.wrapping_add(point * self.rows().stride)
    }

    /// # Safety
    /// `to` is the address of one of the lines' points.
    unsafe fn store<V: Vector>(self, to: *mut u8, point: Point<V>);
}

#[inline(always)]
unsafe fn read<V: Vector>(from: *const u8) -> (V, V) {
    // SAFETY: the callers' promise covers a point, which is two vectors.
    unsafe { (from.cast::<V>().read_unaligned(), from.cast::<V>().add(1).read_unaligned()) }
}

#[inline(always)]
unsafe fn write<V: Vector>(to: *mut u8, gap: usize, (first, second): (V, V)) {
    // SAFETY: as in `read`.
    unsafe {
        to.cast::<V>().write_unaligned(first);
        to.add(gap).cast::<V>().write_unaligned(second);
    }
}

#[inline(always)]
unsafe fn address(points: Points, point: usize) -> *const u8 {
    // SAFETY: the callers' promise is that the lines have this point.
    (unsafe { points.addresses.get_unchecked(point) } + points.distance) as *const u8
}

/// Rows of points as they are in registers.
#[derive(Clone, Copy)]
pub(super) struct Work(pub Rows);

impl Load for Work {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        // SAFETY: as promised.
        let (re, im) = unsafe { read(self.address(point)) };
        Point { re, im }
    }
}

impl Store for Work {
    #[inline(always)]
    fn rows(self) -> Rows {
        self.0
    }

    #[inline(always)]
    unsafe fn store<V: Vector>(self, to: *mut u8, point: Point<V>) {
        // SAFETY: as promised.
        unsafe { write(to, size_of::<V>(), (point.re, point.im)) }
    }
}

/// Complex lines that lie side by side.
#[derive(Clone, Copy)]
pub(super) struct SideBySide<T>(pub T);

impl Load for SideBySide<Points<'_>> {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        // SAFETY: as promised.
        let (low, high) = unsafe { read(address(self.0, point)) };
        let (re, im) = V::unzip(low, high);
        Point { re, im }
    }
}

impl Store for SideBySide<Rows> {
    #[inline(always)]
    fn rows(self) -> Rows {
        self.0
    }

    #[inline(always)]
    unsafe fn store<V: Vector>(self, to: *mut u8, point: Point<V>) {
        // SAFETY: as promised.
        unsafe { write(to, size_of::<V>(), V::zip(point.re, point.im)) }
    }
}

/// Lines any distance apart, of which every `STEP`th address begins a complex number: 1 for
/// complex lines, and 2 for contiguous real ones.
#[derive(Clone, Copy)]
pub(super) struct Apart<'a, const STEP: usize>(pub Points<'a>);

impl<const STEP: usize> Load for Apart<'_, STEP> {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        let stride = self.0.line_stride;
        // SAFETY: as promised.
        let (re, im) = unsafe {
            let low = address(self.0, STEP * point);
            V::unzip(V::gather(low, stride), V::gather(low.add(lanes::<V>() / 2 * stride), stride))
        };
        Point { re, im }
    }
}

/// Real lines that lie side by side, with each two points taken as one complex number.
#[derive(Clone, Copy)]
pub(super) struct RealPairs<T>(pub T);

impl Load for RealPairs<Points<'_>> {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        // SAFETY: as promised.
        let (re, im) = unsafe {
            let (even, odd) = (address(self.0, 2 * point), address(self.0, 2 * point + 1));
            (even.cast::<V>().read_unaligned(), odd.cast::<V>().read_unaligned())
        };
        Point::new(re.swap_middle_quarters(), im.swap_middle_quarters())
    }
}

impl Store for RealPairs<Rows> {
    #[inline(always)]
    fn rows(self) -> Rows {
        Rows { stride: 2 * self.0.stride, ..self.0 }
    }

    #[inline(always)]
    unsafe fn store<V: Vector>(self, to: *mut u8, point: Point<V>) {
        let rows = (point.re.swap_middle_quarters(), point.im.swap_middle_quarters());
        // SAFETY: as promised.
        unsafe { write(to, self.0.stride, rows) }
    }
}
