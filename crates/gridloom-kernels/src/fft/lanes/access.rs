//! Loading and storing the points of a vector of lines, in each layout that the kernels can
//! address: the work buffer, lines side by side, and contiguous lines.

use super::vector::{Point, Vector, lanes, prefetch_count, simd_loop};
use crate::fft::lines::Lines;
use crate::fft::prefetcher::Prefetcher;

/// The location of the first of several consecutive vectors of lines.
pub(super) trait Location: Copy {
    /// The location of the vector of lines with this index.
    fn vector<V: Vector>(self, index: usize) -> Self;
}

pub(super) trait Load: Location {
    /// # Safety
    /// The processor has `V`, and this point is readable in a whole vector of lines.
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V>;
}

pub(super) trait Store: Location {
    /// # Safety
    /// This point is writable in a whole vector of lines.
    unsafe fn store<V: Vector>(self, point: usize, value: Point<V>);
}

/// The work buffers of the vectors of lines that go through each loop together. A single vector of
/// short lines would not pay for the set-up of a loop.
#[derive(Clone, Copy)]
pub(super) struct LineGroup {
    pub start: *mut u8,
    /// The bytes from one vector's work buffer to the next.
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

    /// The points that lie at these byte offsets in each work buffer.
    #[inline(always)]
    pub fn points(self, offsets: &[u32]) -> WorkPoints<'_> {
        WorkPoints { start: self.start, stride: self.stride, offsets }
    }
}

/// The points of a vector of lines in its work buffer. Each is a [`Point`] as it is in registers.
#[derive(Clone, Copy)]
pub(super) struct WorkPoints<'a> {
    start: *mut u8,
    stride: usize,
    /// The bytes from `start` to each point.
    pub offsets: &'a [u32],
}

impl WorkPoints<'_> {
    /// Drops the points before `point`.
    ///
    /// # Safety
    /// `point` is at most the number of offsets.
    #[inline(always)]
    pub unsafe fn skipping_to(self, point: usize) -> Self {
        debug_assert!(point <= self.offsets.len());
        // SAFETY: the caller keeps `point` within the offsets.
        WorkPoints { offsets: unsafe { self.offsets.get_unchecked(point..) }, ..self }
    }

    /// # Safety
    /// `point` has an offset, which lies in the work buffer.
    #[inline(always)]
    pub unsafe fn at<V>(self, point: usize) -> *mut Point<V> {
        debug_assert!(point < self.offsets.len());
        // SAFETY: the caller passes a point whose offset exists and lies in the buffer.
        unsafe { self.start.add(*self.offsets.get_unchecked(point) as usize).cast() }
    }

    /// The address of a real number of the lines, two of which make a point.
    ///
    /// # Safety
    /// Point `index / 2` has an offset, which lies in the work buffer.
    #[inline(always)]
    pub unsafe fn real<V>(self, index: usize) -> *mut V {
        // SAFETY: that point lies in the buffer, and consists of two vectors.
        unsafe { self.at::<V>(index / 2).cast::<V>().add(index % 2) }
    }
}

impl Location for WorkPoints<'_> {
    #[inline(always)]
    fn vector<V: Vector>(self, index: usize) -> Self {
        WorkPoints { start: self.start.wrapping_add(index * self.stride), ..self }
    }
}

impl Load for WorkPoints<'_> {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        // SAFETY: the caller passes a readable point, and a work buffer is aligned for vectors.
        unsafe { self.at::<V>(point).read() }
    }
}

impl Store for WorkPoints<'_> {
    #[inline(always)]
    unsafe fn store<V: Vector>(self, point: usize, value: Point<V>) {
        // SAFETY: the caller passes a writable point, and a work buffer is aligned for vectors.
        unsafe { self.at::<V>(point).write(value) }
    }
}

/// Lines that lie side by side, so that the same point of neighbouring lines is contiguous. If they
/// are `REAL`, two consecutive values of a line count as one complex point.
#[derive(Clone, Copy)]
pub(super) struct SideBySide<'a, const REAL: bool> {
    /// The address of each value of the panel's first line.
    addresses: &'a [usize],
    /// The bytes from that line to the first of these lines.
    distance: usize,
}

impl<'a, const REAL: bool> SideBySide<'a, REAL> {
    #[inline(always)]
    pub fn new(lines: &Lines<'a>, first: usize) -> Self {
        let distance = lines.distance(&lines.segments[0], first);
        SideBySide { addresses: lines.addresses, distance }
    }

    /// The addresses of the two vectors that hold a point.
    ///
    /// # Safety
    /// The lines have this point.
    #[inline(always)]
    unsafe fn vectors<V>(self, point: usize) -> [*mut V; 2] {
        debug_assert!(point < self.addresses.len() / if REAL { 2 } else { 1 });
        // SAFETY: the lines have this point, and `addresses` has an entry for each of their values.
        let row = |row| (unsafe { self.addresses.get_unchecked(row) } + self.distance) as *mut V;
        match REAL {
            true => [row(2 * point), row(2 * point + 1)],
            false => [row(point), row(point).wrapping_add(1)],
        }
    }
}

impl<const REAL: bool> Location for SideBySide<'_, REAL> {
    #[inline(always)]
    fn vector<V: Vector>(self, index: usize) -> Self {
        let bytes = if REAL { size_of::<V>() } else { size_of::<Point<V>>() };
        SideBySide { distance: self.distance + index * bytes, ..self }
    }
}

impl<const REAL: bool> Load for SideBySide<'_, REAL> {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        // SAFETY: the caller passes a point that is readable in a whole vector of lines.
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
        // SAFETY: the caller passes a point that is writable in a whole vector of lines.
        unsafe {
            let to = self.vectors::<V>(point);
            to[0].write_unaligned(a);
            to[1].write_unaligned(b);
        }
    }
}

/// Four contiguous lines whose points each fill half a vector, so that loading them transposes
/// them.
#[derive(Clone, Copy)]
pub(super) struct Contiguous {
    pub start: *mut u8,
    /// The bytes from one line to the next.
    pub stride: usize,
}

impl Location for Contiguous {
    #[inline(always)]
    fn vector<V: Vector>(self, index: usize) -> Self {
        Contiguous { start: self.start.wrapping_add(index * lanes::<V>() * self.stride), ..self }
    }
}

impl Load for Contiguous {
    #[inline(always)]
    unsafe fn load<V: Vector>(self, point: usize) -> Point<V> {
        let row = |line| self.start.wrapping_add(line * self.stride + point * (size_of::<V>() / 2));
        // SAFETY: the processor has `V`, and the point is readable in all four lines.
        let (re, im) =
            unsafe { V::unzip(V::load_halves(row(0), row(1)), V::load_halves(row(2), row(3))) };
        Point { re, im }
    }
}

/// Copies `points` points of each of `vectors` vectors of lines.
///
/// # Safety
/// The processor has `V`. Those points are readable in `from` and writable in `to`.
pub(super) unsafe fn copy<V: Vector>(
    vectors: usize,
    points: usize,
    from: impl Load,
    to: impl Store,
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: the processor has `V`, and the loops stay within the points that the caller lends.
    unsafe {
        simd_loop!(V, prefetcher, vector < vectors => {
            let (from, to) = (from.vector::<V>(vector), to.vector::<V>(vector));
            for point in 0..points {
                prefetcher.issue(prefetch_count::<V>(1));
                to.store::<V>(point, from.load(point));
            }
        })
    }
}
