//! Prefetching the next tile a little at a time during the transform of this one, so that waiting
//! for memory overlaps the arithmetic.

use std::cell::Cell;

use gridloom_base::Result;
use gridloom_base::geometry::Dims;
use gridloom_base::memory::{CACHE_LINE, zeros};

use super::panel::{Origin, Panel, PanelSide};
use crate::simd::{prefetch, prefetch_to_write};
use crate::storage::Located;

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
    /// The visited points until the next burst, in the same unit.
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

    /// Lists some elements, in the order of their addresses.
    pub fn add_elements(&mut self, elements: &Located, element_bytes: usize, is_written: bool) {
        let (lengths, strides) = (&elements.selection.lengths, &elements.selection.strides);
        let mut axes: Dims = (0..lengths.len()).filter(|&axis| lengths[axis] > 1).collect();
        axes.sort_unstable_by_key(|&axis| strides[axis]);
        let step = |axis: usize| (lengths[axis], strides[axis] * element_bytes);
        let (bytes, slower) = match axes[..] {
            [axis, ref slower @ ..] if strides[axis] == 1 => {
                (lengths[axis] * element_bytes, slower)
            }
            _ => (element_bytes, &axes[..]),
        };
        let (runs, stride) = slower.first().map_or((1, 0), |&axis| step(axis));
        let slowest = || slower.iter().skip(1).map(|&axis| step(axis));
        // A run shares its first cache line with the elements before it, which have been fetched.
        // Adding an even number leaves room for `TO_WRITE`.
        let start = elements.start(element_bytes).addr() + CACHE_LINE - 2;
        let start = start | if is_written { TO_WRITE } else { 0 };
        for mut index in 0..slowest().map(|(length, _)| length).product() {
            let mut first = start;
            for (length, stride) in slowest() {
                (first, index) = (first + index % length * stride, index / length);
            }
            self.add_runs(first, bytes, runs, stride);
        }
    }

    /// Lists the share of the `upcoming` bursts that goes with so many `steps`.
    #[inline(always)]
    pub fn add_share(&mut self, upcoming: &Upcoming, steps: usize) {
        if upcoming.taken.get() < upcoming.listed {
            let (share, free) = (upcoming.take(steps), &mut self.table[self.listed..]);
            let count = share.len().min(free.len());
            free[..count].copy_from_slice(&share[..count]);
            self.listed += count;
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
            prefetch_burst(burst);
            (self.bursts, self.wait) = (rest, self.wait + self.interval);
        }
    }
}

#[inline(always)]
fn prefetch_burst(burst: &usize) {
    for line in 0..BURST_BYTES / CACHE_LINE {
        let address = (burst + line * CACHE_LINE) as *const u8;
        if burst & TO_WRITE == 0 { prefetch(address) } else { prefetch_to_write(address) }
    }
}

/// The bursts that a pass will need after its present sweeps. Each of their tiles prefetches a share.
pub(super) struct Upcoming {
    table: Vec<usize>,
    listed: usize,
    taken: Cell<usize>,
    /// The steps over which the bursts that are left are spread.
    steps_left: Cell<usize>,
}

impl Upcoming {
    /// An empty list with room for so many `bursts`.
    pub fn new(bursts: usize) -> Result<Upcoming> {
        Ok(Upcoming { table: zeros(bursts)?, listed: 0, taken: 0.into(), steps_left: 0.into() })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.table[..])
    }

    /// Replaces the bursts by those that `list` adds, to be spread over so many `steps`.
    pub fn replace(&mut self, steps: usize, list: impl FnOnce(&mut BurstList)) {
        let mut bursts = BurstList::new(&mut self.table);
        list(&mut bursts);
        (self.listed, self.taken, self.steps_left) = (bursts.listed, 0.into(), steps.into());
    }

    #[inline]
    fn take(&self, steps: usize) -> &[usize] {
        let (left, steps_left) =
            (&self.table[self.taken.get()..self.listed], self.steps_left.get());
        let count = if steps < steps_left { left.len() * steps / steps_left } else { left.len() };
        self.steps_left.set(steps_left.saturating_sub(steps));
        self.taken.set(self.taken.get() + count);
        &left[..count]
    }

    /// Prefetches the share of so many `steps` at once.
    #[inline]
    pub fn prefetch(&self, steps: usize) {
        self.take(steps).iter().for_each(prefetch_burst);
    }
}
