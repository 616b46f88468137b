//! The places where a vector of lines can have its points.

use super::vector::{Point, Vector, dose, lanes, trip};
use crate::fft::lines::Lines;
use crate::fft::lookahead::Lookahead;

/// Where the first of some vectors of lines lies.
pub(super) trait Place: Copy {
    /// Where the one with this index lies.
    fn vector<V: Vector>(self, index: usize) -> Self;
}

/// The methods of these two need a processor that has `V`, and lines that have the point.
pub(super) trait Load: Place {
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V>;
}

pub(super) trait Store: Place {
    unsafe fn store<V: Vector>(self, point: usize, value: Point<V>);
}

/// The work buffers of the vectors that take each trip together, since one of short lines would not
/// pay for setting out.
#[derive(Clone, Copy)]
pub(super) struct LineGroup {
    pub start: *mut u8,
    pub stride: usize,
    pub vectors: usize,
}

impl LineGroup {
    #[inline(always)]
    pub fn of_one(start: *mut u8) -> Self {
        LineGroup { start, stride: 0, vectors: 1 }
    }

    #[inline(always)]
    pub fn buffer(self, vector: usize) -> *mut u8 {
        self.start.wrapping_add(vector * self.stride)
    }

    #[inline(always)]
    pub fn at(self, places: &[u32]) -> Work<'_> {
        Work { start: self.start, stride: self.stride, places }
    }
}

/// Points as they are in registers, each at its own number of bytes from `start`.
#[derive(Clone, Copy)]
pub(super) struct Work<'a> {
    start: *mut u8,
    stride: usize,
    pub places: &'a [u32],
}

impl Work<'_> {
    /// # Safety
    /// It has this point, which becomes its first.
    #[inline(always)]
    pub unsafe fn skipping_to(self, point: usize) -> Self {
        debug_assert!(point <= self.places.len());
        // SAFETY: as promised.
        Work { places: unsafe { self.places.get_unchecked(point..) }, ..self }
    }

    /// # Safety
    /// It has this point.
    #[inline(always)]
    pub unsafe fn at<V>(self, point: usize) -> *mut Point<V> {
        debug_assert!(point < self.places.len());
        // SAFETY: as promised.
        unsafe { self.start.add(*self.places.get_unchecked(point) as usize).cast() }
    }

    /// The same for the lines' real numbers, two of which make a point.
    #[inline(always)]
    pub unsafe fn real<V>(self, index: usize) -> *mut V {
        // SAFETY: as promised.
        unsafe { self.at::<V>(index / 2).cast::<V>().add(index % 2) }
    }
}

impl Place for Work<'_> {
    #[inline(always)]
    fn vector<V: Vector>(self, index: usize) -> Self {
        Work { start: self.start.wrapping_add(index * self.stride), ..self }
    }
}

impl Load for Work<'_> {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        // SAFETY: as promised.
        unsafe { self.at::<V>(point).read() }
    }
}

impl Store for Work<'_> {
    #[inline(always)]
    unsafe fn store<V: Vector>(self, point: usize, value: Point<V>) {
        // SAFETY: as promised.
        unsafe { self.at::<V>(point).write(value) }
    }
}

/// Lines that lie side by side. If they are `REAL`, each two of their points count as one.
#[derive(Clone, Copy)]
pub(super) struct SideBySide<'a, const REAL: bool> {
    addresses: &'a [usize],
    distance: usize,
}

impl<'a, const REAL: bool> SideBySide<'a, REAL> {
    #[inline(always)]
    pub fn new(lines: &Lines<'a>, first: usize) -> Self {
        let distance = lines.distance(&lines.parts[0], first);
        SideBySide { addresses: lines.addresses, distance }
    }

    #[inline(always)]
    unsafe fn vectors<V>(self, point: usize) -> [*mut V; 2] {
        debug_assert!(point < self.addresses.len() / if REAL { 2 } else { 1 });
        // SAFETY: the callers' promise is that the lines have this point.
        let row = |row| (unsafe { self.addresses.get_unchecked(row) } + self.distance) as *mut V;
        match REAL {
            true => [row(2 * point), row(2 * point + 1)],
            false => [row(point), row(point).wrapping_add(1)],
        }
    }
}

impl<const REAL: bool> Place for SideBySide<'_, REAL> {
    #[inline(always)]
    fn vector<V: Vector>(self, index: usize) -> Self {
        let bytes = if REAL { size_of::<V>() } else { size_of::<Point<V>>() };
        SideBySide { distance: self.distance + index * bytes, ..self }
    }
}

impl<const REAL: bool> Load for SideBySide<'_, REAL> {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        // SAFETY: as promised.
        let (a, b) = unsafe {
            let [a, b] = self.vectors::<V>(point);
            (a.read_unaligned(), b.read_unaligned())
        };
        let (re, im) = match REAL {
            true => (a.swap_middle_quarters(), b.swap_middle_quarters()),
            false => V::unzip(a, b),
        };
        Point { re, im }
    }
}

impl<const REAL: bool> Store for SideBySide<'_, REAL> {
    #[inline(always)]
    unsafe fn store<V: Vector>(self, point: usize, Point { re, im }: Point<V>) {
        let (a, b) = match REAL {
            true => (re.swap_middle_quarters(), im.swap_middle_quarters()),
            false => V::zip(re, im),
        };
        // SAFETY: as promised.
        unsafe {
            let to = self.vectors::<V>(point);
            to[0].write_unaligned(a);
            to[1].write_unaligned(b);
        }
    }
}

/// Four contiguous lines whose points each fill half a vector, so that loading them transposes them.
#[derive(Clone, Copy)]
pub(super) struct Apart {
    pub start: *mut u8,
    pub stride: usize,
}

impl Place for Apart {
    #[inline(always)]
    fn vector<V: Vector>(self, index: usize) -> Self {
        Apart { start: self.start.wrapping_add(index * lanes::<V>() * self.stride), ..self }
    }
}

impl Load for Apart {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        let row = |line| self.start.wrapping_add(line * self.stride + point * (size_of::<V>() / 2));
        // SAFETY: as promised.
        let (re, im) =
            unsafe { V::unzip(V::load_halves(row(0), row(1)), V::load_halves(row(2), row(3))) };
        Point { re, im }
    }
}

/// # Safety
/// The processor has `V`, and both have that many vectors of that many points.
pub(super) unsafe fn copy<V: Vector>(
    (vectors, points): (usize, usize),
    (from, to): (impl Load, impl Store),
    lookahead: &mut Lookahead,
) {
    // SAFETY: as promised.
    unsafe {
        trip!(V, lookahead, vector < vectors => {
            let (from, to) = (from.vector::<V>(vector), to.vector::<V>(vector));
            for point in 0..points {
                lookahead.advance(dose::<V>(1));
                to.store::<V>(point, from.load(point));
            }
        })
    }
}
