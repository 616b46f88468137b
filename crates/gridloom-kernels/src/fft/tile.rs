//! One side of a sweep: the buffer that stands in for it, and the copies to and from that buffer.

use std::ops::Range;

use super::axis::Band;
use super::lines::Lines;
use super::tiling::{Origin, Part};
use crate::PassBuffer;
use crate::Simd;
use crate::copy::{Mover, Traversal};
use crate::geometry::{Loop, spread_stride};
use crate::memory::{CACHE_LINE, Span};

pub(super) struct Tile {
    /// The buffer, as a part that begins at address 0.
    shape: Part,
    lines: usize,
    /// If the side has only some of the buffer's points.
    pub band: Option<Band>,
    pub bytes: usize,
    pub element_bytes: usize,
    pub is_far: bool,
    pub is_streamed: bool,
    pub are_apart: bool,
    is_real: bool,
    simd: Simd,
}

impl Tile {
    /// A tile of `lines` lines along `axis`: side by side in vectors of `lanes`, or else each
    /// contiguous.
    pub fn new(
        (side, band, is_real): (&PassBuffer, Option<Band>, bool),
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
            is_streamed: side.is_streamed,
            are_apart: lanes.is_none(),
            is_real,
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

    /// Whether a transform with these `lanes` can take the lines in `parts` as it takes the tile's.
    pub fn resembles(&self, parts: &[Part], lines: usize, lanes: Option<usize>) -> bool {
        let (first, element) = (&parts[0], self.element_bytes);
        let is_alike = |part: &Part| (part.across, part.down) == (element, first.down);
        let is_run = |part: &Part| part.along == element && part.points * element >= CACHE_LINE;
        match lanes {
            _ if self.band.is_some() => false,
            None => parts.len() == 1 && first.along == element,
            Some(_) if self.are_apart => {
                parts.iter().all(is_run) && (parts.len() == 1 || !self.is_real)
            }
            Some(lanes) => lines.is_multiple_of(lanes) && parts.iter().all(is_alike),
        }
    }

    /// Whether tiles of these `lines` lines consist of whole cache lines.
    pub fn is_aligned(&self, parts: &[Part], lines: usize) -> bool {
        let strides = |part: &Part| match part.along == self.element_bytes {
            true => part.across | (part.points * self.element_bytes),
            false => part.along | (self.lines.min(lines) * self.element_bytes),
        };
        parts.iter().all(|part| (part.start | part.down | strides(part)).is_multiple_of(CACHE_LINE))
    }

    /// The first lines in `parts`, which resemble the tile's. `addresses` gets those that it needs.
    pub fn lines<'a>(&self, parts: &'a [Part], addresses: &'a mut Vec<usize>) -> Lines<'a> {
        addresses.resize(if self.are_apart { 0 } else { self.points() }, 0);
        parts.iter().for_each(|part| part.write_addresses(addresses));
        let origin = Origin { line: 0, row: 0 };
        Lines { parts, origin, are_apart: self.are_apart, addresses, streams: false }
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

    /// Zeroes the lanes that fewer than `lanes` lines side by side leave unused. What other
    /// sweeps have left there would be transformed again and again, until it overflowed.
    ///
    /// # Safety
    /// `buffer` is from `placed`, nobody else uses it, and no lines are loaded yet.
    pub unsafe fn clear_spare_lanes(&self, buffer: &Part, lines: usize, lanes: usize) {
        /// Divides every vector.
        const STEP: usize = 32;
        if self.are_apart || lines >= lanes {
            return;
        }
        let [start, end] = [lines, lanes].map(|lane| lane * self.element_bytes);
        assert!(end <= buffer.along);
        for column in (start / STEP * STEP..end).step_by(STEP) {
            for point in 0..buffer.points {
                let place = (buffer.start + point * buffer.along + column) as *mut [u8; STEP];
                // SAFETY: the buffer has a row of `along` bytes for each point.
                unsafe { place.write([0; STEP]) };
            }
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

    /// The reverse of `load`, past the caches if it `streams`.
    ///
    /// # Safety
    /// As for `load`.
    pub unsafe fn store(
        &self,
        buffer: &Part,
        parts: &[Part],
        (origin, lines): (Origin, usize),
        streams: bool,
    ) {
        for (far, near) in parts.iter().map(|part| matching(part, origin, buffer)) {
            // SAFETY: as promised.
            unsafe { self.copy(&near, &far, lines, streams) };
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
