//! Prefetching the next tile a little at a time during the transform of this one, so that waiting
//! for memory overlaps the arithmetic.

use gridloom_base::memory::CACHE_LINE;

use super::panel::{Origin, Panel, PanelSide};
use crate::simd::{prefetch, prefetch_to_write};

/// The bytes that are prefetched from each listed address.
pub(super) const BURST_BYTES: usize = 4 * CACHE_LINE;
/// The bit that is set in the address of a burst that will be written. Elements are aligned, so it is
/// free.
const TO_WRITE: usize = 1;
/// A prefetcher counts visited points in these fractions.
const PARTS_OF_A_POINT: isize = 16;

/// The bursts that are still to be prefetched.
#[derive(Clone, Copy)]
pub(super) struct Prefetcher<'a> {
    bursts: &'a [usize],
    /// The visited points from one burst to the next, in [`PARTS_OF_A_POINT`].
    interval: isize,
    /// The same until the next burst.
    wait: isize,
}

/// Collects the bursts for a [`Prefetcher`], as far as its table has room.
pub(super) struct BurstList<'a> {
    table: &'a mut [usize],
    listed: usize,
}

impl<'a> BurstList<'a> {
    #[inline(always)]
    pub fn new(table: &'a mut [usize]) -> Self {
        BurstList { table, listed: 0 }
    }

    /// Lists `runs` runs of `bytes`, which begin `stride` apart.
    #[inline]
    fn add_runs(&mut self, start: usize, bytes: usize, runs: usize, stride: usize) {
        let are_near = stride < bytes + BURST_BYTES;
        let (runs, bytes) = if are_near { (1, (runs - 1) * stride + bytes) } else { (runs, bytes) };
        for run in 0..runs {
            let free = &mut self.table[self.listed..];
            let count = bytes.div_ceil(BURST_BYTES).min(free.len());
            for (index, burst) in free[..count].iter_mut().enumerate() {
                *burst = start + run * stride + index * BURST_BYTES;
            }
            self.listed += count;
        }
    }

    /// Lists `count` lines from `origin` on, of `fields` fields that each line interleaves. They may
    /// lie past the end of the panel.
    pub fn add_lines(
        &mut self,
        panel: &Panel,
        side: &PanelSide,
        mut origin: Origin,
        mut count: usize,
        fields: usize,
        is_written: bool,
    ) {
        while count > 0 {
            let lines = count.min(panel.lines - origin.line);
            for segment in side.segments {
                let (points, line_stride) = (segment.points, segment.strides[0]);
                let (step, element) = (segment.point_stride, side.element_bytes);
                for field in 0..panel.fields / fields {
                    match segment.address(origin, field) | if is_written { TO_WRITE } else { 0 } {
                        start if step == fields * element => {
                            self.add_runs(start, points * step, lines, line_stride)
                        }
                        start if line_stride == element => {
                            self.add_runs(start, lines * element, points, step)
                        }
                        _ => {}
                    }
                }
            }
            (origin, count) = (panel.after(origin, lines), count - lines);
        }
    }

    /// A prefetcher that is done once loops have visited so many points.
    #[inline(always)]
    pub fn paced_over(self, points: usize) -> Prefetcher<'a> {
        let bursts = &self.table[..self.listed];
        match bursts.len() {
            0 => Prefetcher::idle(),
            count => {
                let interval = (points * PARTS_OF_A_POINT as usize / count) as isize;
                Prefetcher { bursts, interval, wait: 0 }
            }
        }
    }
}

impl Prefetcher<'_> {
    /// A prefetcher with nothing to do.
    #[inline(always)]
    pub fn idle() -> Self {
        Prefetcher { bursts: &[], interval: 0, wait: isize::MAX }
    }

    /// Issues the prefetches that fall due while a loop visits so many points.
    #[inline(always)]
    pub fn issue(&mut self, points: usize) {
        self.wait -= points as isize * PARTS_OF_A_POINT;
        while self.wait < 0 {
            let [burst, rest @ ..] = self.bursts else {
                self.wait = isize::MAX;
                return;
            };
            for line in 0..BURST_BYTES / CACHE_LINE {
                let address = (burst + line * CACHE_LINE) as *const u8;
                if burst & TO_WRITE == 0 { prefetch(address) } else { prefetch_to_write(address) }
            }
            (self.bursts, self.wait) = (rest, self.wait + self.interval);
        }
    }
}
