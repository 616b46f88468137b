//! One side of a sweep: the buffer that stands in for it, and the copies to and from that buffer.

use std::ops::Range;

use super::axis::Band;
use super::copy::{Mover, Traversal};
use super::side::Side;
use super::tiling::{Origin, Part};
use crate::memory::{CACHE_LINE, Span};
use crate::options::Simd;
use crate::pattern::{Loop, spread_stride};

pub(super) struct Tile {
    /// The buffer, as a part that begins at address 0.
    shape: Part,
    lines: usize,
    /// If the side has only some of the buffer's points.
    pub band: Option<Band>,
    pub bytes: usize,
    pub element_bytes: usize,
    pub is_far: bool,
    simd: Simd,
}

impl Tile {
    /// A tile of `lines` lines along `axis`: side by side for a transform with `lanes`, and
    /// otherwise each contiguous.
    pub fn new(
        (side, band): (&Side, Option<Band>),
        (axis, lines): (usize, usize),
        lanes: Option<usize>,
        simd: Simd,
    ) -> Tile {
        let points = band.map_or(side.count[axis], |band| band.all);
        let element_bytes = side.element_bytes;
        let pitch = |elements: usize| match elements * element_bytes {
            bytes if bytes < 4 * CACHE_LINE => bytes,
            bytes => spread_stride(bytes, CACHE_LINE),
        };
        let (along, across, bytes) = match lanes.map(|lanes| pitch(lines.next_multiple_of(lanes))) {
            Some(row) => (row, element_bytes, row * points),
            None => (element_bytes, pitch(points), pitch(points) * lines),
        };
        Tile {
            shape: Part { first_point: 0, points, start: 0, along, across, down: 0 },
            lines,
            band,
            bytes: bytes.next_multiple_of(CACHE_LINE),
            element_bytes,
            is_far: side.is_far,
            simd,
        }
    }

    /// The points of a line in the buffer.
    pub fn points(&self) -> usize {
        self.shape.points
    }

    /// The points of a line on its side.
    pub fn stored_points(&self) -> usize {
        self.band.map_or(self.shape.points, |band| band.kept)
    }

    /// Zeroes these points of every line.
    ///
    /// # Safety
    /// `buffer` is from `placed`, and nobody else uses it.
    pub unsafe fn clear(&self, buffer: &Part, points: Range<usize>) {
        let runs = if buffer.along == self.element_bytes { self.lines } else { 1 };
        let first = (buffer.start + points.start * buffer.along) as *mut u8;
        for run in 0..runs {
            // SAFETY: as promised.
            unsafe { first.add(run * buffer.across).write_bytes(0, points.len() * buffer.along) };
        }
    }

    /// The buffer, placed at the start of `memory`.
    pub fn placed(&self, memory: Span) -> Part {
        Part { start: memory.part(0..self.bytes).start().expose_provenance(), ..self.shape }
    }

    /// Fills `buffer` with the `lines` lines at `origin` in `parts`.
    ///
    /// # Safety
    /// The parts hold those lines, `buffer` is from `placed`, and nobody else uses the target.
    pub unsafe fn load(&self, buffer: &Part, parts: &[Part], origin: Origin, lines: usize) {
        for (far, near) in parts.iter().map(|part| matching(part, origin, buffer)) {
            // SAFETY: as promised.
            unsafe { self.copy(&far, &near, lines, false) };
        }
    }

    /// The reverse of `load`.
    ///
    /// # Safety
    /// As for `load`.
    pub unsafe fn store(&self, buffer: &Part, parts: &[Part], origin: Origin, lines: usize) {
        for (far, near) in parts.iter().map(|part| matching(part, origin, buffer)) {
            // SAFETY: as promised.
            unsafe { self.copy(&near, &far, lines, self.is_far) };
        }
    }

    #[inline]
    unsafe fn copy(&self, from: &Part, to: &Part, lines: usize, stream: bool) {
        let shift = self.element_bytes.trailing_zeros();
        let level =
            |count, from: usize, to: usize| Loop { count, from: from >> shift, to: to >> shift };
        let plane =
            [level(from.points, from.along, to.along), level(lines, from.across, to.across)];
        let traversal = Traversal::ShortSideInnermost.or_streaming(stream);
        let mover = Mover { simd: self.simd, element_bytes: self.element_bytes, traversal };
        // SAFETY: as promised to `load` or `store`.
        unsafe { mover.copy_plane(from.start as *const u8, to.start as *mut u8, plane) };
    }
}

/// The tile at `origin` in `part`, and the same points in the buffer.
#[inline]
fn matching(part: &Part, origin: Origin, buffer: &Part) -> (Part, Part) {
    let start = buffer.start + part.first_point * buffer.along;
    (part.at(origin), Part { start, points: part.points, ..*buffer })
}
