//! Panels: the parts of a block within which every tile has the same layout in memory.
//!
//! A block may lie in several patches, such as the pieces of messages. A *panel* is a
//! two-dimensional array of the block's lines that patch borders cut only along the transformed
//! axis, into *segments*. The tiles of a panel then differ only by an offset, so a sweep looks up
//! the patches once for a panel, and not for every tile.

use std::ops::Range;

use gridloom_base::geometry::Region;
use gridloom_base::memory::CACHE_LINE;

use super::axis::KeptModes;
use crate::storage::Storage;

/// The three axes of a panel, which has one point along all others.
#[derive(Debug, Clone, Copy)]
pub(super) struct PanelAxes {
    /// The transformed axis.
    pub along: usize,
    /// The axis along which the lines of a tile follow each other.
    pub across: Option<usize>,
    /// The axis along which rows of tiles follow each other.
    pub down: Option<usize>,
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
    pub line_stride: usize,
    pub row_stride: usize,
}

/// The position of a tile in its panel: its row, and its first line in that row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin {
    pub line: usize,
    pub row: usize,
}

impl LineSegment {
    /// The bytes from the panel's first tile to the one at `origin`.
    #[inline]
    pub fn distance(&self, origin: Origin) -> usize {
        origin.line * self.line_stride + origin.row * self.row_stride
    }

    /// This segment, beginning with the tile at `origin`.
    #[inline]
    pub fn at(&self, origin: Origin) -> LineSegment {
        LineSegment { start: self.start + self.distance(origin), ..*self }
    }

    /// Writes the addresses of the segment's points in the first line to a table that is indexed by
    /// point. Points past the end of the table are skipped.
    pub fn write_addresses(&self, addresses: &mut [usize]) {
        let own = addresses.iter_mut().skip(self.first_point).take(self.points);
        own.enumerate()
            .for_each(|(point, address)| *address = self.start + point * self.point_stride);
    }

    /// The cache lines that the first `lines` lines occupy, in the order of memory.
    pub fn cache_lines(&self, lines: usize) -> impl Iterator<Item = usize> {
        let mut loops = [(self.points, self.point_stride), (lines, self.line_stride)];
        loops.sort_by_key(|&(count, stride)| (count == 1, stride));
        let [(count, stride), (runs, run_stride)] = loops;
        let step = stride.max(CACHE_LINE);
        let (start, per_run) = (self.start, (count * stride).div_ceil(step));
        (0..runs)
            .flat_map(move |run| (0..per_run).map(move |i| start + run * run_stride + i * step))
    }
}

/// Renumbers the segments of a truncated spectrum, so that their points count among all modes of
/// the padded axis. A segment that spans the gap becomes two.
pub(super) fn spread_over_modes(
    segments: &mut Vec<LineSegment>,
    band: &KeptModes,
    with_nyquist: bool,
) {
    let within = |segment: LineSegment, (range, distance): &(Range<usize>, usize)| {
        let first = segment.first_point.max(range.start);
        let points = (segment.first_point + segment.points).min(range.end).saturating_sub(first);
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

impl PanelAxes {
    /// The lines in a row of the panel, and the number of rows.
    pub fn size(&self, panel: &Region) -> (usize, usize) {
        let count = |axis: Option<usize>| axis.map_or(1, |axis| panel.count[axis]);
        (count(self.across), count(self.down))
    }

    /// Lists the segments of `panel` in `storage`. If a patch holds only some of the lines, the
    /// panel must be cut first: the result is then the axis and index of the patch border nearest
    /// its middle.
    pub fn find_segments(
        &self,
        panel: &Region,
        storage: &Storage,
        element_bytes: usize,
        segments: &mut Vec<LineSegment>,
    ) -> Option<(usize, usize)> {
        let mut cut: Option<(usize, usize)> = None;
        let off_centre = |&(axis, index): &(usize, usize)| {
            (axis, index.abs_diff(panel.start[axis] + panel.count[axis] / 2))
        };
        segments.clear();
        storage.for_each_part(panel, |held, located| {
            for axis in self.across.into_iter().chain(self.down) {
                // Patches tile the panel, so wherever one begins, another ends.
                let end = held.range(axis).end;
                if end < panel.range(axis).end {
                    cut = cut.into_iter().chain([(axis, end)]).min_by_key(off_centre);
                }
            }
            let stride = |axis| located.selection.strides[axis] * element_bytes;
            segments.push(LineSegment {
                first_point: held.start[self.along],
                points: held.count[self.along],
                start: located.start(element_bytes).expose_provenance(),
                point_stride: stride(self.along),
                line_stride: self.across.map_or(0, stride),
                row_stride: self.down.map_or(0, stride),
            });
        });
        cut
    }
}
