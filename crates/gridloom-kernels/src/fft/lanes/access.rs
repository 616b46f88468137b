//! The work buffers, in which each point of a vector of lines lies as it does in registers.

use super::vector::Point;

/// The work buffers of several vectors of lines that go through each loop together. A single vector
/// of short lines would not pay for the set-up of a loop.
///
/// A group is passed by reference, since copying a value just written stalls a processor until all
/// its earlier stores are done.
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
    pub fn buffer(&self, vector: usize) -> *mut u8 {
        self.start.wrapping_add(vector * self.stride)
    }

    /// The points that lie at these byte offsets in one vector's work buffer.
    #[inline(always)]
    pub fn points<'a>(&self, vector: usize, offsets: &'a [u32]) -> WorkPoints<'a> {
        WorkPoints { start: self.buffer(vector), offsets }
    }

    /// Zeroes the vectors of reals at these byte offsets in each work buffer.
    ///
    /// # Safety
    /// A `V` at each offset lies in the work buffers, which are aligned for it and unshared.
    #[inline(always)]
    pub unsafe fn clear<V>(&self, offsets: &[u32]) {
        for buffer in (0..self.vectors).map(|vector| self.buffer(vector)) {
            for &offset in offsets {
                // SAFETY: the caller lends this vector.
                unsafe { buffer.add(offset as usize).cast::<V>().write_bytes(0, 1) };
            }
        }
    }
}

/// The points of a vector of lines in its work buffer.
#[derive(Clone, Copy)]
pub(super) struct WorkPoints<'a> {
    start: *mut u8,
    /// The bytes from `start` to each point.
    pub offsets: &'a [u32],
}

impl WorkPoints<'_> {
    /// # Safety
    /// `point` has an offset, which lies in the work buffer.
    #[inline(always)]
    pub unsafe fn at<V>(self, point: usize) -> *mut Point<V> {
        debug_assert!(point < self.offsets.len());
        // SAFETY: the caller passes a point whose offset exists and lies in the buffer.
        unsafe { self.start.add(*self.offsets.get_unchecked(point) as usize).cast() }
    }

    /// # Safety
    /// As for [`Self::at`], and nobody else writes the buffer, which is aligned for `V`.
    #[inline(always)]
    pub unsafe fn load<V>(self, point: usize) -> Point<V> {
        // SAFETY: the point lies in the buffer, which is aligned.
        unsafe { self.at::<V>(point).read() }
    }

    /// # Safety
    /// As for [`Self::at`], and nobody else uses the buffer, which is aligned for `V`.
    #[inline(always)]
    pub unsafe fn store<V>(self, point: usize, value: Point<V>) {
        // SAFETY: the point lies in the buffer, which is aligned.
        unsafe { self.at::<V>(point).write(value) }
    }
}
