//! Moving lines that do not lie side by side into lanes and back. Contiguous lines are transposed,
//! one cache line of each at a time, and all others are copied real by real.
//!
//! Vectors are loaded and stored in halves, so no shuffle has to cross the middle of a vector.

use gridloom_base::memory::CACHE_LINE;

use super::access::LineGroup;
use super::tile::LineVector;
use super::vector::{Vector, lanes, simd_loop, unrolled};
use crate::fft::panel::{LineSegment, Panel};
use crate::fft::prefetcher::Prefetcher;

const MOST_LANES: usize = 16;

/// The address at which `segment` begins in each line of a vector. Spare lanes repeat the last line.
#[inline(always)]
fn line_starts<V: Vector>(
    panel: &Panel,
    segment: &LineSegment,
    vector: &LineVector,
) -> [usize; MOST_LANES] {
    let (mut starts, mut origin) = ([0; MOST_LANES], vector.origin);
    if origin.line + lanes::<V>() <= panel.lines && vector.lines == lanes::<V>() {
        let first = segment.address(origin, vector.field);
        unrolled!(line < lanes::<V>() => starts[line] = first + line * segment.strides[0]);
        return starts;
    }
    for (line, start) in starts[..lanes::<V>()].iter_mut().enumerate() {
        *start = segment.address(origin, vector.field);
        origin = panel.after(origin, usize::from(line + 1 < vector.lines));
    }
    starts
}

/// Whether `segment` interleaves the lines of so many fields in runs that are long enough to be
/// transposed.
#[inline(always)]
pub(super) fn can_transpose<V>(segment: &LineSegment, fields: usize, element_bytes: usize) -> bool {
    segment.is_contiguous(fields, element_bytes)
        && segment.points * segment.point_stride >= size_of::<V>() / 2
}

/// Copies a segment of a tile into the work buffers if `LOAD`, or else out of them. Each contiguous
/// run holds the lines of so many `fields`, and `offsets` gives the place of each of its reals, from
/// the work buffer of the first field on.
///
/// # Safety
/// The processor has `V`. The lines are valid and [can be transposed](can_transpose), and `work` has
/// a buffer for each vector. If the copy `streams`, the runs consist of whole cache lines.
#[inline(always)]
pub(super) unsafe fn transpose<V: Vector, const LOAD: bool>(
    panel: &Panel,
    segment: &LineSegment,
    tile: &[LineVector],
    (fields, offsets): (usize, &[u32]),
    work: &LineGroup,
    streams: bool,
    prefetcher: &mut Prefetcher,
) {
        // SAFETY: the processor has `V`. Each square lies within the runs, since the last one moves
        // back to end where they do, and the offsets lie in the work buffers.
        unsafe {
            simd_loop!(V, prefetcher => {
                let (half, whole) = (lanes::<V>() / 2, CACHE_LINE / size_of::<V::Real>());
                let mut index = 0;
                while index < tile.len() {
                    let starts = line_starts::<V>(panel, segment, &tile[index]);
                    let squares = |first: usize| Squares {
                        starts: &starts,
                        lines: tile[index].lines,
                        skipped: first * size_of::<V::Real>(),
                        offsets: offsets.as_ptr().add(first),
                        work: work.buffer(index),
                    };
                    let (steps, mut done) = (whole / half, 0);
                    while done + whole <= offsets.len() {
                        prefetcher.issue(whole / 2);
                        match (LOAD, streams) {
                            (true, _) => squares(done).load::<V>(steps),
                            (false, true) => squares(done).store::<V, true>(steps),
                            (false, false) => squares(done).store::<V, false>(steps),
                        }
                        done += whole;
                    }
                    while done < offsets.len() {
                        let last = squares(done.min(offsets.len() - half));
                        if LOAD { last.load::<V>(1) } else { last.store::<V, false>(1) }
                        done += half;
                    }
                    index += fields;
                }
            })
        }
}

/// Consecutive half vectors of each of a vector's lines, up to a cache line's worth.
struct Squares<'a> {
    starts: &'a [usize; MOST_LANES],
    /// The lines that are not spare.
    lines: usize,
    /// The bytes from the start of each line to the first half vector.
    skipped: usize,
    /// The place of each real in `work`.
    offsets: *const u32,
    work: *mut u8,
}

impl Squares<'_> {
    #[inline(always)]
    fn half<V>(&self, line: usize, step: usize) -> *mut u8 {
        (self.starts[line] + self.skipped + step * size_of::<V>() / 2) as *mut u8
    }

    /// # Safety
    /// This real has an offset, which lies in the work buffer.
    #[inline(always)]
    unsafe fn real<V>(&self, index: usize) -> *mut V {
        // SAFETY: the caller vouches for the offset.
        unsafe { self.work.add(*self.offsets.add(index) as usize).cast() }
    }

    /// Transposes `steps` half vectors of each line into the work buffer.
    ///
    /// # Safety
    /// The processor has `V`, those bytes are readable, and their reals have offsets.
    #[inline(always)]
    unsafe fn load<V: Vector>(&self, steps: usize) {
        let half = lanes::<V>() / 2;
        // SAFETY: the loops stay within `steps` half vectors and their reals.
        unsafe {
            unrolled!(step < most_steps::<V>() => if step < steps {
                let row = |lane| self.half::<V>(line::<V>(lane), step);
                let mut square = [V::load_halves(row(0), row(0)); MOST_LANES / 2];
                unrolled!(lane < lanes::<V>() / 2 => {
                    square[lane] = V::load_halves(row(lane), row(half + lane));
                });
                let square = transposed(square);
                unrolled!(index < lanes::<V>() / 2 => {
                    self.real::<V>(step * half + index).write(square[index]);
                });
            });
        }
    }

    /// Transposes the work buffer into `steps` half vectors of each line.
    ///
    /// # Safety
    /// Those bytes are writable, and aligned with `STREAM`. Their reals have offsets.
    #[inline(always)]
    unsafe fn store<V: Vector, const STREAM: bool>(&self, steps: usize) {
        let half = lanes::<V>() / 2;
        // SAFETY: the loops stay within `steps` half vectors and their reals.
        unsafe {
            let mut squares = [[self.real::<V>(0).read(); MOST_LANES / 2]; 4];
            unrolled!(step < most_steps::<V>() => if step < steps {
                unrolled!(index < lanes::<V>() / 2 => {
                    squares[step][index] = self.real::<V>(step * half + index).read();
                });
                squares[step] = transposed(squares[step]);
            });
            // Line by line, so that a streamed cache line is complete before the next begins.
            unrolled!(index < lanes::<V>() => if index < self.lines {
                let (lane, start) = (line::<V>(index), self.half::<V>(index, 0));
                unrolled!(step < most_steps::<V>() => if step < steps {
                    let to = start.add(step * size_of::<V>() / 2);
                    squares[step][lane % half].store_half::<STREAM>(lane >= half, to);
                });
            });
        }
    }
}

/// Copies a segment with any strides into the work buffers if `LOAD`, or else out of them. `offsets`
/// gives the place there of each real of the segment, whose points have so many `parts`.
///
/// # Safety
/// The lines are valid, and `work` has a buffer for each vector.
pub(super) unsafe fn copy_singly<V: Vector, const LOAD: bool>(
    panel: &Panel,
    segment: &LineSegment,
    tile: &[LineVector],
    (parts, offsets): (usize, &[u32]),
    work: &LineGroup,
) {
    for (index, vector) in tile.iter().enumerate() {
        let starts = line_starts::<V>(panel, segment, vector);
        for (point, offsets) in offsets.chunks(parts).enumerate() {
            for (part, &offset) in offsets.iter().enumerate() {
                let skipped = point * segment.point_stride + part * size_of::<V::Real>();
                let reals = work.buffer(index).wrapping_add(offset as usize).cast::<V::Real>();
                unrolled!(index < lanes::<V>() => if LOAD || index < vector.lines {
                    let stored = (starts[index] + skipped) as *mut V::Real;
                    // SAFETY: the real lies in one of the lines, and the lane in the work buffer.
                    unsafe {
                        let lane = reals.add(line::<V>(index));
                        if LOAD { *lane = *stored } else { *stored = *lane }
                    }
                });
            }
        }
    }
}

/// The half vectors in a cache line.
const fn most_steps<V>() -> usize {
    2 * CACHE_LINE / size_of::<V>()
}

/// The line that a lane holds, and also the lane that holds a line.
#[inline(always)]
fn line<V: Vector>(lane: usize) -> usize {
    let quarter = lanes::<V>() / 4;
    [0, 2, 1, 3][lane / quarter] * quarter + lane % quarter
}

/// Unzipping n vectors log₂ n times transposes each of their halves.
#[inline(always)]
fn transposed<V: Vector>(mut rows: [V; MOST_LANES / 2]) -> [V; MOST_LANES / 2] {
    let pairs = lanes::<V>() / 4;
    for _ in 0..=pairs.ilog2() {
        let old = rows;
        for pair in 0..pairs {
            (rows[pair], rows[pairs + pair]) = V::unzip(old[2 * pair], old[2 * pair + 1]);
        }
    }
    rows
}
