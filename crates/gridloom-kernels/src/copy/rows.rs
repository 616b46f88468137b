//! Copying the same boxes again and again, as a halo does. The boxes are cut into slices of a few
//! rows once, and the slices are sorted by address. So boxes that share cache lines, such as the two
//! faces across the fastest axis, take their turns while those lines are in the cache.

use std::ops::Range;

use gridloom_base::Result;
use gridloom_base::geometry::{Loop, Loops, Selection};
use gridloom_base::memory::{CACHE_LINE, Span, TryGrow};

use super::strided::{ROWS_AHEAD, copy_run};
use crate::STREAMED_BYTES;
use crate::simd::{self, CheckedSimd, InstructionSet, Kernel, Simd};

/// The most rows in a slice.
const SLICE_ROWS: usize = 32;
/// The most bytes in a slice, so that threads can share even a single long row.
const SLICE_BYTES: usize = 64 << 10;
/// The hardware prefetches longer rows by itself, and only those are worth streaming.
const SHORT_ROW_BYTES: usize = 8 * CACHE_LINE;

/// A planned copy of boxes between two memories.
pub struct RowCopies {
    simd: CheckedSimd,
    slices: Vec<Slice>,
    /// The bytes that the source and the target must have.
    ends: [usize; 2],
    is_streamed: bool,
}

/// Some rows of one box. All numbers count bytes, but for the number of rows.
#[derive(Clone, Copy)]
struct Slice {
    from: usize,
    to: usize,
    row_bytes: usize,
    rows: Loop,
}

impl RowCopies {
    /// Plans the copy of each box from its first place to its second. No target may overlap another
    /// box. Panics if the processor lacks `simd`.
    pub fn new(
        boxes: impl Iterator<Item = [Selection; 2]>,
        element_bytes: usize,
        simd: Simd,
    ) -> Result<RowCopies> {
        let (mut slices, mut ends, mut bytes) = (Vec::new(), [0; 2], 0);
        for [from, to] in boxes.filter(|[from, _]| !from.lengths.contains(&0)) {
            ends = [ends[0].max(from.end() * element_bytes), ends[1].max(to.end() * element_bytes)];
            bytes += from.lengths.iter().product::<usize>() * element_bytes;
            let mut loops = Loops::new(&from.lengths, &from.strides, &to.strides);
            let contiguous = loops.take(|level| (level.from, level.to) == (1, 1));
            let row_bytes = contiguous.map_or(1, |level| level.count) * element_bytes;
            // Slices of very few rows would make the list larger than the boxes.
            let longest = loops.levels().iter().map(|level| level.count).max().unwrap_or(1);
            let inner = loops.take(|level| level.count >= longest.min(SLICE_ROWS / 4));
            let Loop { count, from: read, to: written } = inner.unwrap_or(Loop::ONCE);
            let rows = Loop { count, from: read * element_bytes, to: written * element_bytes };
            for (read, written) in loops.offsets() {
                let [from, to] =
                    [from.offset + read, to.offset + written].map(|at| at * element_bytes);
                Slice { from, to, row_bytes, rows }.cut().try_for_each(|it| slices.try_push(it))?;
            }
        }
        // Of the two memories, the larger one is the array, in which the boxes are interleaved.
        slices.sort_unstable_by_key(|slice| if ends[0] > ends[1] { slice.from } else { slice.to });
        Ok(RowCopies {
            simd: simd.checked(),
            slices,
            ends,
            is_streamed: bytes > STREAMED_BYTES / 2,
        })
    }

    /// The number of slices, any of which threads may copy at once.
    pub fn slices(&self) -> usize {
        self.slices.len()
    }

    /// The bytes allocated.
    pub fn bytes(&self) -> usize {
        self.slices.capacity() * size_of::<Slice>()
    }

    /// Copies some slices. A thread calls [`fence`](crate::fence) after its last. Panics if a box
    /// reaches past its memory.
    ///
    /// # Safety
    /// Both memories are live. Nobody else writes the slices' sources or uses their targets.
    pub unsafe fn run(&self, slices: Range<usize>, source: Span, target: Span) {
        let (from, to) =
            (source.part(0..self.ends[0]).start(), target.part(0..self.ends[1]).start());
        let kernel = Slices { slices: &self.slices[slices], from, to, streams: self.is_streamed };
        // SAFETY: `part` has checked that all boxes lie in the memories, which the caller lends.
        unsafe { simd::dispatch(self.simd, kernel) }
    }
}

impl Slice {
    /// Cuts the rows into slices within the limits.
    fn cut(self) -> impl Iterator<Item = Slice> {
        let Slice { from, to, row_bytes, rows } = self;
        let step = (SLICE_BYTES / row_bytes).clamp(1, SLICE_ROWS);
        (0..rows.count).step_by(step).flat_map(move |row| {
            (0..row_bytes).step_by(SLICE_BYTES).map(move |skipped| Slice {
                from: from + row * rows.from + skipped,
                to: to + row * rows.to + skipped,
                row_bytes: SLICE_BYTES.min(row_bytes - skipped),
                rows: Loop { count: step.min(rows.count - row), ..rows },
            })
        })
    }

    /// Calls `copy` with both ends of each row. If it `prefetches`, that is for later rows.
    #[inline(always)]
    fn for_each_row(
        &self,
        Slices { from, to, .. }: &Slices,
        prefetches: bool,
        copy: impl Fn(*const u8, *mut u8),
    ) {
        let (mut from, mut to) = (from.wrapping_add(self.from), to.wrapping_add(self.to));
        let Slice { row_bytes, rows, .. } = *self;
        for _ in 0..rows.count {
            let mut skipped = 0;
            while prefetches && skipped < row_bytes {
                simd::prefetch(from.wrapping_add(ROWS_AHEAD * rows.from + skipped));
                simd::prefetch(to.wrapping_add(ROWS_AHEAD * rows.to + skipped));
                skipped += CACHE_LINE;
            }
            copy(from, to);
            (from, to) = (from.wrapping_add(rows.from), to.wrapping_add(rows.to));
        }
    }

    /// Copies rows of `N` to `2 * N` bytes, as two moves that overlap.
    ///
    /// # Safety
    /// The rows have such a length, and are valid on both sides.
    #[inline(always)]
    unsafe fn copy_short<const N: usize>(&self, memories: &Slices) {
        let last = self.row_bytes - N;
        // SAFETY: both moves lie in the row, which has at least `N` bytes.
        self.for_each_row(
            memories,
            true,
            #[inline(always)]
            |from, to| unsafe {
                to.copy_from_nonoverlapping(from, N);
                to.add(last).copy_from_nonoverlapping(from.add(last), N);
            },
        );
    }
}

/// Slices with the memories that their offsets count in.
struct Slices<'a> {
    slices: &'a [Slice],
    from: *const u8,
    to: *mut u8,
    streams: bool,
}

impl Kernel for Slices<'_> {
    #[inline(always)]
    unsafe fn run<I: InstructionSet>(self) {
        for slice in self.slices {
            let is_short = slice.row_bytes <= SHORT_ROW_BYTES;
            // SAFETY: the slices are valid, and each arm has rows of the length that it needs.
            unsafe {
                match slice.row_bytes {
                    ..=2 => slice.copy_short::<1>(&self),
                    3..=4 => slice.copy_short::<2>(&self),
                    5..=8 => slice.copy_short::<4>(&self),
                    9..=16 => slice.copy_short::<8>(&self),
                    17..=32 => slice.copy_short::<16>(&self),
                    33..=CACHE_LINE => slice.copy_short::<32>(&self),
                    bytes => slice.for_each_row(
                        &self,
                        is_short,
                        #[inline(always)]
                        |from, to| copy_run::<I>(from, to, bytes, self.streams && !is_short),
                    ),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use gridloom_base::geometry::{Patch, Region, dense_strides, filled};

    use super::*;

    #[test]
    fn rows_of_every_length_reach_exactly_their_targets() {
        let mut random = fastrand::Rng::with_seed(5);
        // The last two shapes have rows that are cut, and enough bytes to be streamed.
        let lengths = (1..=140).map(|row| [3, 40, row]).chain([[1, 2, 70_001], [2, 50, 5_003]]);
        for (count, simd) in lengths.zip(Vec::from_iter(Simd::available()).into_iter().cycle()) {
            let size = if count[2] > 140 { 8 } else { random.choice([1, 1, 4, 24]).unwrap() };
            let region = Region::whole(&count);
            let order = if count[2] % 7 == 0 { [2, 0, 1] } else { [0, 1, 2] };
            let [from, to] =
                [(3, [0, 1, 2]), (random.usize(..2), order)].map(|(gap, order)| Patch {
                    region,
                    offset: gap,
                    strides: dense_strides(&count.map(|length| length + gap), &order),
                });
            let halves =
                region.cut(2, count[2] / 3).map(|half| [from, to].map(|it| it.select(&half)));
            let copies = RowCopies::new(halves.into_iter(), size, simd).unwrap();

            let mut source = vec![0; from.end() * size];
            random.fill(&mut source);
            let mut actual = vec![0xAA_u8; to.end() * size + CACHE_LINE];
            let mut expected = actual.clone();
            for point in region.tiles(&filled(1, 3), &(0..3).collect()).iter() {
                let [i, j] = [from, to].map(|patch| patch.select(&point).offset * size);
                expected[j..][..size].copy_from_slice(&source[i..][..size]);
            }
            // SAFETY: both vectors are live and unshared.
            unsafe { copies.run(0..copies.slices(), Span::of(&source), Span::of_mut(&mut actual)) };
            simd::fence();
            assert!(actual == expected, "{count:?} of {size} bytes with {simd}");
        }
    }
}
