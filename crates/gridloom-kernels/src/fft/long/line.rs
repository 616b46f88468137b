//! One long line in the source or the target, which is read and written in short runs of points.

use std::ops::Range;

use bytemuck::Pod;
use gridloom_base::geometry::Region;
use gridloom_base::memory::{CACHE_LINE, Span};

use crate::fft::Band;
use crate::{Storage, prefetch};

/// How many runs ahead a task prefetches.
const RUNS_AHEAD: isize = 8;

/// The points of a line that one patch holds.
#[derive(Debug, Clone)]
pub(super) struct Segment {
    points: Range<usize>,
    /// The address of the first point. The modes that a padded axis does not keep have none.
    start: Option<usize>,
    /// The bytes from one point to the next.
    stride: usize,
}

/// Finds the lines of a source or a target.
pub(super) struct LineFinder {
    pub axis: usize,
    /// The points that a line has in memory.
    pub points: usize,
    pub element_bytes: usize,
    /// The modes that the memory holds, if it is a truncated spectrum.
    pub band: Option<Band>,
}

impl LineFinder {
    /// The line that begins at the point `start`, and `skipped_bytes` into each element. Its points
    /// count among all modes of a padded axis.
    pub fn find<'a>(
        &self,
        storage: &Storage,
        start: &Region,
        skipped_bytes: usize,
        segments: &'a mut Vec<Segment>,
    ) -> Line<'a> {
        let all = [(0..self.points, 0), (0..0, 0)];
        segments.clear();
        for (stored, shift) in self.band.map_or(all, |band| band.kept_ranges(false)) {
            self.for_each_segment(
                storage,
                &start.with_range(self.axis, stored),
                |held, at, stride| {
                    let points = held.start + shift..held.end + shift;
                    segments.push(Segment { points, start: Some(at + skipped_bytes), stride });
                },
            );
        }
        let gap = self.band.map(|band| band.cleared(false));
        segments.extend(gap.map(|points| Segment { points, start: None, stride: 0 }));
        segments.sort_unstable_by_key(|segment| segment.points.end);
        Line { segments, is_reversed: false, ahead: RUNS_AHEAD }
    }

    /// Zeroes the Nyquist mode of a truncated line, which no [`Line`] reaches.
    ///
    /// # Safety
    /// The memory is live, and nobody else uses that mode.
    pub unsafe fn clear_nyquist(&self, storage: &Storage, start: &Region) {
        let Some([(low, _), (high, _)]) = self.band.map(|band| band.kept_ranges(false)) else {
            return;
        };
        let nyquist = start.with_range(self.axis, low.end..high.start);
        // SAFETY: the only segment is that mode, which the caller lends.
        self.for_each_segment(storage, &nyquist, |_, at, _| unsafe {
            (at as *mut u8).write_bytes(0, self.element_bytes)
        });
    }

    /// Calls `visit` with the points of `line` that each patch holds, the address of the first, and
    /// the bytes between them. Panics if a patch outgrows its memory.
    fn for_each_segment(
        &self,
        storage: &Storage,
        line: &Region,
        mut visit: impl FnMut(Range<usize>, usize, usize),
    ) {
        let unit = storage.stride_bytes(self.element_bytes);
        storage.for_each_patch(line, |patch, memory| {
            let Some(part) = patch.region.intersect(line) else { return };
            let held = patch.select(&part);
            let bytes = held.offset * unit..(held.end() - 1) * unit + self.element_bytes;
            let start = memory.part(bytes).start().expose_provenance();
            visit(part.range(self.axis), start, held.strides[self.axis] * unit);
        });
    }
}

/// Where the points of a line lie.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// All segments in order.
    segments: &'a [Segment],
    /// Whether points count from the end.
    is_reversed: bool,
    /// Each access prefetches the run that lies this many of its steps further on, unless it is 0.
    ahead: isize,
}

impl Line<'_> {
    /// This line, with its points counted from the end if `is_reversed`.
    #[inline(always)]
    pub fn reversed_if(self, is_reversed: bool) -> Self {
        Line { is_reversed, ..self }
    }

    /// This line, which prefetches only if `prefetches`.
    pub fn prefetching_if(self, prefetches: bool) -> Self {
        Line { ahead: if prefetches { self.ahead } else { 0 }, ..self }
    }

    /// This line, for a task whose runs begin `pitch` steps apart.
    pub fn with_pitch(self, pitch: usize) -> Self {
        Line { ahead: self.ahead * pitch as isize, ..self }
    }

    /// This line, for a task that visits its runs in descending order.
    #[inline(always)]
    pub fn descending(self) -> Self {
        Line { ahead: -self.ahead, ..self }
    }

    /// The line's memory, if it is one contiguous run of elements of this size.
    pub fn contiguous(&self, element_bytes: usize) -> Option<Span> {
        let [Segment { points, start, stride }] = self.segments else { return None };
        let span = Span::new((*start)? as *mut u8, points.len() * stride);
        (*stride == element_bytes).then_some(span)
    }

    /// Fills `values` from the points `first`, `first + step` and so on. A mode that is not kept
    /// is zero. Panics unless the line has those points.
    ///
    /// # Safety
    /// The line is valid for elements of type `E`, and nobody writes these.
    #[inline(always)]
    pub unsafe fn read<E: Pod>(&self, first: usize, step: isize, values: &mut [E]) {
        self.for_each_part(
            first,
            step,
            values.len(),
            #[inline(always)]
            |part, place| {
                let values = &mut values[part];
                let Some(place) = place else { return values.fill(E::zeroed()) };
                // SAFETY: the place has an element for each value, which the caller lends.
                unsafe { for_each_element(place, values, |element, value| *value = *element) }
            },
        );
    }

    /// Stores `values` in the points that [`Self::read`] would read, if they are kept.
    ///
    /// # Safety
    /// The line is valid for elements of type `E`, and nobody else uses these.
    #[inline(always)]
    pub unsafe fn write<E: Pod>(&self, first: usize, step: isize, values: &mut [E]) {
        self.for_each_part(
            first,
            step,
            values.len(),
            #[inline(always)]
            |part, place| {
                let (values, Some(place)) = (&mut values[part], place) else { return };
                // SAFETY: the place has an element for each value, which the caller lends.
                unsafe { for_each_element(place, values, |element, value| *element = *value) }
            },
        );
    }

    /// Cuts a run of `count` points at the segments' borders. Calls `visit` with each part's range
    /// in the run, and with its first address and its step in bytes.
    #[inline(always)]
    fn for_each_part(
        &self,
        first: usize,
        step: isize,
        count: usize,
        mut visit: impl FnMut(Range<usize>, Option<(usize, isize)>),
    ) {
        let mut done = 0;
        while done < count {
            let point = first.wrapping_add_signed(step * done as isize);
            let last = self.segments[self.segments.len() - 1].points.end - 1;
            let (point, signed) =
                if self.is_reversed { (last - point, -step) } else { (point, step) };
            let Segment { points, start, stride } =
                &self.segments[self.segments.partition_point(|it| it.points.end <= point)];
            let room = if signed > 0 { points.end - 1 - point } else { point - points.start };
            let part = done..count.min(done + room / step.unsigned_abs() + 1);
            let place = start
                .map(|start| (start + (point - points.start) * stride, signed * *stride as isize));
            if let Some((address, step)) = place.filter(|_| self.ahead != 0) {
                prefetch_run(address.wrapping_add_signed(self.ahead * step), step, part.len());
            }
            done = part.end;
            visit(part, place);
        }
    }
}

#[inline(always)]
fn prefetch_run(address: usize, step: isize, count: usize) {
    let bytes = (count - 1) * step.unsigned_abs();
    let (lowest, mut offset) = (if step < 0 { address.wrapping_sub(bytes) } else { address }, 0);
    while offset < bytes {
        prefetch(lowest.wrapping_add(offset) as *const u8);
        offset += step.unsigned_abs().max(CACHE_LINE);
    }
    prefetch(lowest.wrapping_add(bytes) as *const u8);
}

/// Calls `visit` with each value and the address of its element. The contiguous cases have loops of
/// their own, which the compiler vectorizes.
#[inline(always)]
fn for_each_element<E>(
    (address, step): (usize, isize),
    values: &mut [E],
    visit: impl Fn(*mut E, &mut E),
) {
    let (start, size) = (address as *mut E, size_of::<E>() as isize);
    let values = values.iter_mut().enumerate();
    if step == size {
        values.for_each(|(index, value)| visit(start.wrapping_add(index), value));
    } else if step == -size {
        values.for_each(|(index, value)| visit(start.wrapping_sub(index), value));
    } else {
        let element = |index: usize| start.wrapping_byte_offset(index as isize * step);
        values.for_each(|(index, value)| visit(element(index), value));
    }
}
