//! Moving lines that do not lie side by side into lanes and back. Contiguous lines are transposed,
//! one cache line of each at a time, and all others are copied real by real.
//!
//! Vectors are loaded and stored in halves, so no shuffle has to cross the middle of a vector.

use std::mem::MaybeUninit;

use gridloom_base::memory::CACHE_LINE;

use super::access::LineGroup;
use super::tile::LineVector;
use super::vector::{Vector, lanes, simd_loop, unrolled};
use crate::fft::panel::{LineSegment, Panel};
use crate::fft::prefetcher::Prefetcher;

const MOST_LANES: usize = 16;
/// The bytes of each line that get their non-temporal stores together.
const STREAMED_RUN_BYTES: usize = 16 * CACHE_LINE;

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
/// a buffer for each vector.
#[inline(always)]
pub(super) unsafe fn copy<V: Vector, const LOAD: bool>(
    panel: &Panel,
    segment: &LineSegment,
    tile: &[LineVector],
    (fields, offsets): (usize, &[u32]),
    work: &LineGroup,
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
                    let next = squares(done);
                    if LOAD { next.load::<V>(steps) } else { next.store::<V>(steps) }
                    done += whole;
                }
                while done < offsets.len() {
                    let last = squares(done.min(offsets.len() - half));
                    if LOAD { last.load::<V>(1) } else { last.store::<V>(1) }
                    done += half;
                }
                index += fields;
            }
        })
    }
}

/// As [`copy`] out of the work buffers, but with non-temporal stores. Those are fast only at
/// consecutive addresses, so a part of each line is put together in the L1 cache first.
///
/// # Safety
/// As for [`copy`], and the runs consist of whole cache lines.
#[inline(always)]
pub(super) unsafe fn stream<V: Vector>(
    panel: &Panel,
    segment: &LineSegment,
    tile: &[LineVector],
    (fields, offsets): (usize, &[u32]),
    work: &LineGroup,
    prefetcher: &mut Prefetcher,
) {
    // An odd number of cache lines spreads the parts over the cache sets.
    const PITCH: usize = STREAMED_RUN_BYTES + CACHE_LINE;
    #[repr(C, align(64))]
    struct Parts([[u8; PITCH]; MOST_LANES]);
    // SAFETY: the processor has `V`. Each part lies within the runs, and is written to `parts` before
    // it is read there. The offsets lie in the work buffers.
    unsafe {
        simd_loop!(V, prefetcher => {
            let (real_bytes, mut parts) = (size_of::<V::Real>(), MaybeUninit::<Parts>::uninit());
            let first_part = parts.as_mut_ptr().expose_provenance();
            let staged = std::array::from_fn(|line| first_part + line * PITCH);
            let mut index = 0;
            while index < tile.len() {
                let starts = line_starts::<V>(panel, segment, &tile[index]);
                for (part, offsets) in offsets.chunks(STREAMED_RUN_BYTES / real_bytes).enumerate() {
                    let bytes = offsets.len() * real_bytes;
                    for cache_line in 0..bytes / CACHE_LINE {
                        let squares = Squares {
                            starts: &staged,
                            lines: lanes::<V>(),
                            skipped: cache_line * CACHE_LINE,
                            offsets: offsets.as_ptr().add(cache_line * CACHE_LINE / real_bytes),
                            work: work.buffer(index),
                        };
                        prefetcher.issue(CACHE_LINE / real_bytes / 2);
                        squares.store::<V>(most_steps::<V>());
                    }
                    for (&from, &to) in staged.iter().zip(&starts).take(tile[index].lines) {
                        let (from, to) = (from as *const V, (to + part * STREAMED_RUN_BYTES) as *mut V);
                        for at in 0..bytes / size_of::<V>() {
                            from.add(at).read().store::<true>(to.add(at));
                        }
                    }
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
    /// The half vectors are writable, and their reals have offsets.
    #[inline(always)]
    unsafe fn store<V: Vector>(&self, steps: usize) {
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
            // Line by line, since consecutive stores to one cache line are the fastest.
            unrolled!(index < lanes::<V>() => if index < self.lines {
                let (lane, start) = (line::<V>(index), self.half::<V>(index, 0));
                unrolled!(step < most_steps::<V>() => if step < steps {
                    let to = start.add(step * size_of::<V>() / 2);
                    squares[step][lane % half].store_half(lane >= half, to);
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
