//! Prefetching the next tile in small doses between the transforms of this one, so that waiting
//! for memory overlaps the arithmetic.

use super::simd::prefetch;
use super::storage::Storage;
use crate::layout::Region;
use crate::memory::CACHE_LINE;
use crate::pattern::Loops;

/// A tile in more patches than this is prefetched only in part.
const MOST_GROUPS: usize = 32;

/// Runs of cache lines at equal distances.
#[derive(Clone, Copy, Default)]
struct Rows {
    start: usize,
    stride: usize,
    rows: usize,
    lines_per_row: usize,
}

#[derive(Default)]
pub(super) struct Lookahead {
    groups: [Rows; MOST_GROUPS],
    count: usize,
    /// The group being prefetched, and how far its first row has come.
    current: usize,
    lines_done: usize,
    total_lines: usize,
}

impl Lookahead {
    pub fn clear(&mut self) {
        (self.count, self.current, self.lines_done, self.total_lines) = (0, 0, 0, 0);
    }

    /// Queues the memory of `region`.
    pub fn add(&mut self, storage: &Storage, region: &Region, element_bytes: usize) {
        storage.for_each_part(region, |_, located| {
            let strides = &located.selection.strides;
            let mut loops = Loops::new(&located.selection.lengths, strides, strides);
            let run = loops.take(|level| level.to == 1).map_or(1, |run| run.count);
            let rows = loops.take_inner();
            let first = located.start(element_bytes).addr();
            for (offset, _) in loops.offsets().take(MOST_GROUPS - self.count) {
                let start = first + offset * element_bytes;
                let group = Rows {
                    start,
                    stride: rows.to * element_bytes,
                    rows: rows.count,
                    lines_per_row: (start % CACHE_LINE + run * element_bytes).div_ceil(CACHE_LINE),
                };
                self.groups[self.count] = group;
                self.count += 1;
                self.total_lines += group.rows * group.lines_per_row;
            }
        });
    }

    /// The cache lines that have been queued.
    pub fn len(&self) -> usize {
        self.total_lines
    }

    /// Prefetches the next `lines` cache lines.
    #[inline]
    pub fn advance(&mut self, mut lines: usize) {
        while lines > 0 && self.current < self.count {
            let group = &mut self.groups[self.current];
            let end = group.lines_per_row.min(self.lines_done + lines);
            for line in self.lines_done..end {
                prefetch((group.start + line * CACHE_LINE) as *const u8);
            }
            lines -= end - self.lines_done;
            self.lines_done = end;
            if end == group.lines_per_row {
                self.lines_done = 0;
                group.start += group.stride;
                group.rows -= 1;
                self.current += usize::from(group.rows == 0);
            }
        }
    }
}
