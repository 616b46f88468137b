//! Cutting a block into sheets of tiles that differ only by a distance in memory, so that a sweep
//! looks up where a sheet lies once, and not for every tile.

use std::ops::Range;

use super::axis::Band;
use crate::geometry::Region;
use crate::memory::CACHE_LINE;
use crate::storage::Storage;

/// The three axes of a sheet, which has one point along all others.
#[derive(Debug, Clone, Copy)]
pub(super) struct SheetAxes {
    /// The transformed axis.
    pub along: usize,
    /// The axis along which the lines of a tile follow each other.
    pub across: Option<usize>,
    /// The axis along which rows of tiles follow each other.
    pub down: Option<usize>,
}

/// The stretch of all a sheet's lines that one patch holds. Strides count bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Part {
    pub first_point: usize,
    pub points: usize,
    pub start: usize,
    pub along: usize,
    pub across: usize,
    pub down: usize,
}

/// A tile's place in its sheet: its first line and its row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin {
    pub line: usize,
    pub row: usize,
}

impl Part {
    /// The bytes from the sheet's first tile to the one at `origin`.
    #[inline]
    pub fn distance(&self, origin: Origin) -> usize {
        origin.line * self.across + origin.row * self.down
    }

    /// This part, beginning with the tile at `origin`.
    #[inline]
    pub fn at(&self, origin: Origin) -> Part {
        Part { start: self.start + self.distance(origin), ..*self }
    }

    /// Enters its points of the first line in a list of the line's first few, or all.
    pub fn write_addresses(&self, addresses: &mut [usize]) {
        let own = addresses.iter_mut().skip(self.first_point).take(self.points);
        own.enumerate().for_each(|(point, address)| *address = self.start + point * self.along);
    }

    /// The cache lines that the first `lines` lines occupy, in the order of memory.
    pub fn cache_lines(&self, lines: usize) -> impl Iterator<Item = usize> {
        let mut loops = [(self.points, self.along), (lines, self.across)];
        loops.sort_by_key(|&(count, stride)| (count == 1, stride));
        let [(count, stride), (runs, run_stride)] = loops;
        let step = stride.max(CACHE_LINE);
        let (start, per_run) = (self.start, (count * stride).div_ceil(step));
        (0..runs)
            .flat_map(move |run| (0..per_run).map(move |i| start + run * run_stride + i * step))
    }
}

/// Turns parts of a padded axis's spectrum into parts of all its modes. There may be one more.
pub(super) fn spread(parts: &mut Vec<Part>, band: &Band, with_nyquist: bool) {
    let within = |part: Part, (stretch, distance): &(Range<usize>, usize)| {
        let first = part.first_point.max(stretch.start);
        let points = (part.first_point + part.points).min(stretch.end).saturating_sub(first);
        let start = part.start + (first - part.first_point) * part.along;
        Part { first_point: first + distance, points, start, ..part }
    };
    let stretches = band.stretches(with_nyquist);
    for index in 0..parts.len() {
        let [low, high] = stretches.each_ref().map(|stretch| within(parts[index], stretch));
        parts[index] = if low.points > 0 { low } else { high };
        parts.extend((low.points > 0 && high.points > 0).then_some(high));
    }
    parts.retain(|part| part.points > 0);
}

impl SheetAxes {
    /// The lines in a row of the sheet, and its rows.
    pub fn size(&self, sheet: &Region) -> (usize, usize) {
        let count = |axis: Option<usize>| axis.map_or(1, |axis| sheet.count[axis]);
        (count(self.across), count(self.down))
    }

    /// Lists the parts of `sheet`. If some patch holds only some of its lines, returns the axis
    /// and index of such a border, the one nearest the middle, at which to cut the sheet.
    pub fn find_parts(
        &self,
        sheet: &Region,
        (storage, element_bytes): (&Storage, usize),
        parts: &mut Vec<Part>,
    ) -> Option<(usize, usize)> {
        let mut cut: Option<(usize, usize)> = None;
        let off_centre = |&(axis, index): &(usize, usize)| {
            (axis, index.abs_diff(sheet.start[axis] + sheet.count[axis] / 2))
        };
        parts.clear();
        storage.for_each_part(sheet, |part, located| {
            for axis in self.across.into_iter().chain(self.down) {
                // Patches tile the sheet, so wherever one begins, another ends.
                let end = part.range(axis).end;
                if end < sheet.range(axis).end {
                    cut = cut.into_iter().chain([(axis, end)]).min_by_key(off_centre);
                }
            }
            let stride = |axis| located.selection.strides[axis] * element_bytes;
            parts.push(Part {
                first_point: part.start[self.along],
                points: part.count[self.along],
                start: located.start(element_bytes).expose_provenance(),
                along: stride(self.along),
                across: self.across.map_or(0, stride),
                down: self.down.map_or(0, stride),
            });
        });
        cut
    }
}
