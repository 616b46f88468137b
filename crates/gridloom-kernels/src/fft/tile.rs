//! Tile buffers, which hold a tile's lines in the layout that a transform needs when the source or
//! the target has another, and the copies into and out of them.

use std::ops::Range;

use gridloom_base::geometry::{Loop, spread_stride};
use gridloom_base::memory::{CACHE_LINE, Span};

use super::axis::KeptModes;
use super::lines::Lines;
use super::panel::{LineSegment, Origin};
use crate::copy::{StridedCopier, Traversal};
use crate::pass_buffer::PassBuffer;
use crate::simd::CheckedSimd;

/// The layout of the tile buffer for one side of a sweep, its source or its target, and what the
/// sweep knows of that side. The buffer's memory is part of a thread's scratch.
pub(super) struct TileBuffer {
    /// The buffer, as a segment that begins at address 0.
    layout: LineSegment,
    lines: usize,
    /// The modes that the side holds, if it is a truncated spectrum. The buffer has all modes.
    pub band: Option<KeptModes>,
    pub bytes: usize,
    pub element_bytes: usize,
    /// Whether the side is too large for a core's own caches.
    pub exceeds_cache: bool,
    /// Whether the side is too large for any cache.
    pub is_streamed: bool,
    /// Whether each line is contiguous in the buffer. Otherwise the lines lie side by side.
    pub are_contiguous: bool,
    /// Whether the side is the real data of a transform to or from a half spectrum.
    is_real: bool,
    simd: CheckedSimd,
}

impl TileBuffer {
    /// A buffer of `lines` lines along `axis`: side by side in vectors of `lanes`, or else each
    /// contiguous.
    pub fn new(
        side: &PassBuffer,
        axis: usize,
        band: Option<KeptModes>,
        is_real: bool,
        lines: usize,
        lanes: Option<usize>,
        simd: CheckedSimd,
    ) -> TileBuffer {
        let points = band.map_or(side.count[axis], |band| band.all);
        let element_bytes = side.element_bytes;
        let pitch = |elements: usize| match elements * element_bytes {
            bytes if bytes < 4 * CACHE_LINE => bytes,
            bytes => spread_stride(bytes, CACHE_LINE),
        };
        let (point_stride, line_stride, bytes) =
            match lanes.map(|lanes| pitch(lines.next_multiple_of(lanes))) {
                Some(row) => (row, element_bytes, row * points),
                None => (element_bytes, pitch(points), pitch(points) * lines),
            };
        TileBuffer {
            layout: LineSegment {
                first_point: 0,
                points,
                start: 0,
                point_stride,
                line_stride,
                row_stride: 0,
            },
            lines,
            band,
            bytes: bytes.next_multiple_of(CACHE_LINE),
            element_bytes,
            exceeds_cache: side.exceeds_cache,
            is_streamed: side.is_streamed,
            are_contiguous: lanes.is_none(),
            is_real,
            simd,
        }
    }

    /// The points of a line in the buffer.
    pub fn points(&self) -> usize {
        self.layout.points
    }

    /// The points of a line in the source or the target.
    pub fn stored_points(&self) -> usize {
        self.band.map_or(self.layout.points, |band| band.kept)
    }

    /// Whether a transform with these `lanes` can use the lines in `segments` where they lie,
    /// without this buffer.
    pub fn can_bypass(&self, segments: &[LineSegment], lines: usize, lanes: Option<usize>) -> bool {
        let (first, element) = (&segments[0], self.element_bytes);
        let is_alike = |segment: &LineSegment| {
            (segment.line_stride, segment.row_stride) == (element, first.row_stride)
        };
        let is_run = |segment: &LineSegment| {
            segment.point_stride == element && segment.points * element >= CACHE_LINE
        };
        match lanes {
            _ if self.band.is_some() => false,
            None => segments.len() == 1 && first.point_stride == element,
            Some(_) if self.are_contiguous => {
                segments.iter().all(is_run) && (segments.len() == 1 || !self.is_real)
            }
            Some(lanes) => lines.is_multiple_of(lanes) && segments.iter().all(is_alike),
        }
    }

    /// Whether every tile in `segments`, whose rows have `lines` lines, consists of whole cache
    /// lines.
    pub fn is_aligned(&self, segments: &[LineSegment], lines: usize) -> bool {
        let strides = |segment: &LineSegment| match segment.point_stride == self.element_bytes {
            true => segment.line_stride | (segment.points * self.element_bytes),
            false => segment.point_stride | (self.lines.min(lines) * self.element_bytes),
        };
        segments.iter().all(|segment| {
            (segment.start | segment.row_stride | strides(segment)).is_multiple_of(CACHE_LINE)
        })
    }

    /// Describes the first tile in `segments`, which are the buffer itself or can bypass it. For
    /// lines side by side, it fills `addresses`.
    pub fn lines<'a>(
        &self,
        segments: &'a [LineSegment],
        addresses: &'a mut Vec<usize>,
    ) -> Lines<'a> {
        addresses.resize(if self.are_contiguous { 0 } else { self.points() }, 0);
        segments.iter().for_each(|segment| segment.write_addresses(addresses));
        let origin = Origin { line: 0, row: 0 };
        Lines { segments, origin, are_contiguous: self.are_contiguous, addresses, streams: false }
    }

    /// Zeroes these points of every line in the buffer.
    ///
    /// # Safety
    /// `buffer` is from [`Self::placed`], nobody else uses its memory, and its lines have these
    /// points.
    pub unsafe fn clear(&self, buffer: &LineSegment, points: Range<usize>) {
        let runs = if buffer.point_stride == self.element_bytes { self.lines } else { 1 };
        let first = (buffer.start + points.start * buffer.point_stride) as *mut u8;
        for run in 0..runs {
            // SAFETY: the points lie in the buffer, which `placed` has checked against the caller's
            // memory.
            unsafe {
                first
                    .add(run * buffer.line_stride)
                    .write_bytes(0, points.len() * buffer.point_stride)
            };
        }
    }

    /// Zeroes the lanes that fewer than `lanes` lines side by side leave unused. What other sweeps
    /// have left there would be transformed again and again, until it overflowed.
    ///
    /// # Safety
    /// `buffer` is from [`Self::placed`], nobody else uses its memory, and no lines are loaded yet.
    pub unsafe fn clear_spare_lanes(&self, buffer: &LineSegment, lines: usize, lanes: usize) {
        /// The bytes zeroed at once, which divide the size of every vector.
        const STEP: usize = 32;
        if self.are_contiguous || lines >= lanes {
            return;
        }
        let [start, end] = [lines, lanes].map(|lane| lane * self.element_bytes);
        assert!(end <= buffer.point_stride);
        for column in (start / STEP * STEP..end).step_by(STEP) {
            for point in 0..buffer.points {
                let target =
                    (buffer.start + point * buffer.point_stride + column) as *mut [u8; STEP];
                // SAFETY: the buffer has a row of `point_stride` bytes for each point, and the
                // columns end within it.
                unsafe { target.write([0; STEP]) };
            }
        }
    }

    /// The buffer, placed at the start of `memory`.
    pub fn placed(&self, memory: Span) -> LineSegment {
        LineSegment { start: memory.part(0..self.bytes).start().expose_provenance(), ..self.layout }
    }

    /// Copies the `lines` lines at `origin` in `segments` into `buffer` if `LOAD`, or else out of
    /// it. The copy uses non-temporal stores if it `streams`.
    ///
    /// # Safety
    /// The lines are valid and fit in the buffer, which is from [`Self::placed`]. Nobody else
    /// writes the source or uses the target.
    pub unsafe fn transfer<const LOAD: bool>(
        &self,
        buffer: &LineSegment,
        segments: &[LineSegment],
        origin: Origin,
        lines: usize,
        streams: bool,
    ) {
        let shift = self.element_bytes.trailing_zeros();
        let level =
            |count, from: usize, to: usize| Loop { count, from: from >> shift, to: to >> shift };
        let traversal = Traversal::ShortSideInnermost.or_streaming(streams);
        let copier =
            StridedCopier { simd: self.simd, element_bytes: self.element_bytes, traversal };
        for segment in segments {
            let start = buffer.start + segment.first_point * buffer.point_stride;
            let (stored, buffered) = (segment.at(origin), LineSegment { start, ..*buffer });
            let (from, to) = if LOAD { (stored, buffered) } else { (buffered, stored) };
            let plane = [
                level(segment.points, from.point_stride, to.point_stride),
                level(lines, from.line_stride, to.line_stride),
            ];
            // SAFETY: the loops reach only the segment's points, in the lines and the buffer that
            // the caller lends.
            unsafe { copier.copy_plane(from.start as *const u8, to.start as *mut u8, plane) };
        }
    }
}
