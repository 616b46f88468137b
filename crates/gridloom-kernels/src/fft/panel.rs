//! Panels: the parts of a block within which every line has the same layout in memory.
//!
//! A block may lie in several patches, such as the pieces of messages. A *panel* is an array of the
//! block's lines that patch borders cut only along the transformed axis, into *segments*. Its lines
//! then differ only by offsets, so a sweep looks up the patches once for a panel.

use std::ops::Range;

use gridloom_base::geometry::{Dims, Region};
use gridloom_base::memory::CACHE_LINE;

use super::axis::Band;
use super::prefetcher::Upcoming;
use crate::pass_buffer::PassBuffer;
use crate::storage::Storage;

/// The most axes, apart from that of fields, along which a panel's lines follow each other.
pub(super) const LEVELS: usize = 3;

/// The axes of a panel, which has one point along all others.
#[derive(Debug, Clone, Copy)]
pub(super) struct PanelAxes {
    /// The transformed axis.
    pub along: usize,
    /// A short axis that is faster than the transformed one, and so interleaves its lines.
    pub fields: Option<usize>,
    /// Up to [`LEVELS`] axes along which lines follow each other, fastest first.
    pub across: Dims,
}

/// The range of points, of all lines of a panel, that one patch holds. Strides count bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct LineSegment {
    /// The index of the segment's first point within a whole line.
    pub first_point: usize,
    pub points: usize,
    /// The address of the segment's first point in the panel's first line.
    pub start: usize,
    pub point_stride: usize,
    pub field_stride: usize,
    /// The strides of the lines in a row, of the rows, and of whole panels.
    pub strides: [usize; LEVELS],
}

/// The position of a line in its panel.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Origin {
    pub line: usize,
    pub row: usize,
}

/// The lines of one call to a transform: `rows` rows of `lines` lines, for each of `fields` fields.
pub(super) struct Panel<'a> {
    pub source: PanelSide<'a>,
    pub target: PanelSide<'a>,
    pub fields: usize,
    pub lines: usize,
    pub rows: usize,
    /// What to prefetch meanwhile. Each line is one of its steps.
    pub upcoming: &'a Upcoming,
}

/// Where a panel's lines lie in the source or in the target.
#[derive(Clone, Copy)]
pub(super) struct PanelSide<'a> {
    pub segments: &'a [LineSegment],
    pub element_bytes: usize,
    /// Whether the memory is too large for a core's own caches, so that kernels prefetch it.
    pub exceeds_cache: bool,
}

impl LineSegment {
    /// The address of the segment's first point in the line at `origin` of a field.
    #[inline(always)]
    pub fn address(&self, origin: Origin, field: usize) -> usize {
        let [line_stride, row_stride, _] = self.strides;
        self.start + origin.line * line_stride + origin.row * row_stride + field * self.field_stride
    }

    /// Whether the segment interleaves the lines of so many fields in contiguous runs.
    #[inline(always)]
    pub fn is_contiguous(&self, fields: usize, element_bytes: usize) -> bool {
        self.point_stride == fields * element_bytes
            && (fields == 1 || self.field_stride == element_bytes)
    }

    /// Skips the first `lines` of each row, and swaps the roles of lines and rows.
    #[inline(always)]
    pub fn skip_and_swap(&mut self, lines: usize) {
        self.start += lines * self.strides[0];
        self.strides.swap(0, 1);
    }

    /// Undoes [`Self::skip_and_swap`].
    #[inline(always)]
    pub fn undo_skip_and_swap(&mut self, lines: usize) {
        self.strides.swap(0, 1);
        self.start -= lines * self.strides[0];
    }

    /// The indices of the segment's points within a whole line.
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.first_point..self.first_point + self.points
    }
}

impl Panel<'_> {
    /// The position `count` lines after `origin`. It may lie past the last row.
    #[inline(always)]
    pub fn after(&self, Origin { mut line, mut row }: Origin, count: usize) -> Origin {
        line += count;
        while line >= self.lines {
            (line, row) = (line - self.lines, row + 1);
        }
        Origin { line, row }
    }

    /// Whether the transform writes each line over itself.
    pub fn is_in_place(&self) -> bool {
        self.source.segments[0].start == self.target.segments[0].start
    }
}

impl PanelSide<'_> {
    /// Whether the same point of neighbouring lines is contiguous.
    pub fn is_side_by_side(&self) -> bool {
        self.segments.iter().all(|segment| segment.strides[0] == self.element_bytes)
    }

    /// Whether lines, rows and fields have the same strides in all segments.
    pub fn has_uniform_strides(&self) -> bool {
        let strides = |it: &LineSegment| (it.strides[0], it.strides[1], it.field_stride);
        self.segments[1..].iter().all(|it| strides(it) == strides(&self.segments[0]))
    }

    /// Whether each row of `lines` lines begins where the one before ends.
    pub fn has_joined_rows(&self, lines: usize) -> bool {
        self.segments.iter().all(|segment| segment.strides[1] == lines * segment.strides[0])
    }

    /// Whether the points of a line are spread over most of a cache's sets.
    pub fn is_spread(&self) -> bool {
        self.segments.iter().all(|segment| !segment.point_stride.is_multiple_of(4 * CACHE_LINE))
    }

    /// Whether the points of a line lie so near each other that a row is one run of memory.
    pub fn has_near_points(&self) -> bool {
        self.segments.iter().all(|segment| segment.point_stride < 8 * CACHE_LINE)
    }

    /// Whether each line is contiguous in each segment.
    pub fn is_contiguous(&self) -> bool {
        self.segments.iter().all(|segment| segment.is_contiguous(1, self.element_bytes))
    }

    /// Whether the first line of each segment, and each of the `distances` in it, is a whole number
    /// of cache lines.
    pub fn is_aligned<const N: usize>(
        &self,
        distances: impl Fn(&LineSegment) -> [usize; N],
    ) -> bool {
        self.segments.iter().all(|segment| {
            let bits = distances(segment).into_iter().fold(segment.start, |bits, one| bits | one);
            bits.is_multiple_of(CACHE_LINE)
        })
    }
}

/// Renumbers the segments of a truncated spectrum, so that their points count among all modes of
/// the padded axis. A segment that spans the gap becomes two.
pub(super) fn spread_over_modes(segments: &mut Vec<LineSegment>, band: &Band, with_nyquist: bool) {
    let within = |segment: LineSegment, (range, distance): &(Range<usize>, usize)| {
        let first = segment.first_point.max(range.start);
        let points = segment.range().end.min(range.end).saturating_sub(first);
        let start = segment.start + (first - segment.first_point) * segment.point_stride;
        LineSegment { first_point: first + distance, points, start, ..segment }
    };
    let ranges = band.kept_ranges(with_nyquist);
    for index in 0..segments.len() {
        let [low, high] = ranges.each_ref().map(|range| within(segments[index], range));
        segments[index] = if low.points > 0 { low } else { high };
        segments.extend((low.points > 0 && high.points > 0).then_some(high));
    }
    segments.retain(|segment| segment.points > 0);
}

/// Merges the levels of a panel with these `counts` wherever one continues another in all segments,
/// so that rows get as long as they can. Levels of one step come last.
pub(super) fn merge_levels(counts: &mut [usize; LEVELS], mut sides: [&mut [LineSegment]; 2]) {
    for level in (1..LEVELS).rev() {
        let (inner, outer) = (counts[level - 1], counts[level]);
        let continues = |it: &LineSegment| it.strides[level] == inner * it.strides[level - 1];
        if outer > 1 && (inner == 1 || sides.iter().all(|side| side.iter().all(continues))) {
            let dropped = if inner == 1 { level - 1 } else { level };
            counts[level - 1] = inner * outer;
            counts.copy_within(level + 1.., level);
            counts[LEVELS - 1] = 1;
            for segment in sides.iter_mut().flat_map(|side| side.iter_mut()) {
                segment.strides.copy_within(dropped + 1.., dropped);
            }
        }
    }
    // Kernels prefetch one row past the last. After a single row, the next block most often begins
    // where that row ends.
    if counts[1] == 1 {
        for segment in sides.into_iter().flatten() {
            segment.strides[1] = counts[0] * segment.strides[0];
        }
    }
}

impl PanelAxes {
    /// The axes for a sweep whose lines follow each other in the memory order of `side`.
    pub fn in_order_of(side: &PassBuffer, along: usize, fields: Option<usize>) -> PanelAxes {
        let others = side.fastest_axes().filter(|&axis| axis != along && Some(axis) != fields);
        PanelAxes { along, fields, across: others.take(LEVELS).collect() }
    }

    /// The steps of each level of `panel`.
    pub fn counts(&self, panel: &Region) -> [usize; LEVELS] {
        std::array::from_fn(|level| self.across.get(level).map_or(1, |&axis| panel.count[axis]))
    }

    /// Lists the segments of the first `points` points of the lines of `panel` in `storage`. If a
    /// patch holds only some of the lines, the panel must be cut first: the result is then the axis
    /// and index of the patch border nearest its middle. Panics if a patch outgrows its memory.
    pub fn find_segments(
        &self,
        panel: &Region,
        points: usize,
        storage: &Storage,
        element_bytes: usize,
        segments: &mut Vec<LineSegment>,
    ) -> Option<(usize, usize)> {
        let mut cut: Option<(usize, usize)> = None;
        let off_centre = |&(axis, index): &(usize, usize)| {
            (axis, index.abs_diff(panel.start[axis] + panel.count[axis] / 2))
        };
        let unit = storage.stride_bytes(element_bytes);
        segments.clear();
        storage.for_each_patch(panel, |patch, memory| {
            let (mut first, mut reach, mut own_cut) = (patch.offset, 0, cut);
            let mut held_points = 0..0;
            for (axis, &stride) in patch.strides.iter().enumerate() {
                let wanted = if axis == self.along { 0..points } else { panel.range(axis) };
                let held = patch.region.range(axis);
                let (start, end) = (wanted.start.max(held.start), wanted.end.min(held.end));
                if start >= end {
                    return;
                }
                first += (start - held.start) * stride;
                reach += (end - start - 1) * stride;
                if axis == self.along {
                    held_points = start..end;
                } else if end < wanted.end {
                    // Patches tile the panel, so wherever one begins, another ends.
                    own_cut = own_cut.into_iter().chain([(axis, end)]).min_by_key(off_centre);
                }
            }
            cut = own_cut;
            let stride = |axis: Option<&usize>| axis.map_or(0, |&axis| patch.strides[axis] * unit);
            let bytes = first * unit..(first + reach) * unit + element_bytes;
            segments.push(LineSegment {
                first_point: held_points.start,
                points: held_points.len(),
                start: memory.part(bytes).start().expose_provenance(),
                point_stride: stride(Some(&self.along)),
                field_stride: stride(self.fields.as_ref()),
                strides: std::array::from_fn(|level| stride(self.across.get(level))),
            });
        });
        cut
    }
}
