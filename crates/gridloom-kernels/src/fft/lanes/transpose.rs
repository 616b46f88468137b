//! Transposing contiguous lines into lanes and back, one cache line of each at a time.
//!
//! Vectors are loaded and stored in halves, so no shuffle has to cross the middle of a vector.

use gridloom_base::memory::CACHE_LINE;
use num_complex::Complex;

use super::access::{Location, WorkPoints};
use super::vector::{Vector, lanes, prefetch_count, simd_loop, unrolled};
use crate::fft::lines::Lines;
use crate::fft::prefetcher::Prefetcher;

const MOST_LANES: usize = 16;

/// Copies `count` lines from the `first` on into `work` if `LOAD`, or else out of it. They are a
/// whole number of vectors, or less than one.
///
/// # Safety
/// The processor has `V`, the lines are valid, and `work` has their points. Each segment is at
/// least a cache line long, and real lines are in one segment.
#[inline(always)]
pub(super) unsafe fn transpose<V: Vector, const LOAD: bool>(
    lines: &Lines,
    first: usize,
    count: usize,
    element_bytes: usize,
    work: WorkPoints,
    prefetcher: &mut Prefetcher,
) {
    let (vectors, count) = (count.div_ceil(lanes::<V>()), count.min(lanes::<V>()));
    for segment in lines.segments {
        let (start, stride) =
            ((segment.start + lines.distance(segment, first)) as *mut u8, segment.line_stride);
        let last = segment.points * element_bytes / size_of::<Complex<V::Real>>()
            - cache_line_points::<V>();
        let streams = lines.streams;
        // SAFETY: the processor has `V`. No cache line's worth starts after `last`, so each ends
        // within the segment; the final one may overlap the one before.
        unsafe {
            let work = work.skipping_to(segment.first_point);
            simd_loop!(V, prefetcher, vector < vectors => {
                let start = start.add(vector * lanes::<V>() * stride);
                for index in 0..=last.div_ceil(cache_line_points::<V>()) {
                    prefetcher.issue(prefetch_count::<V>(cache_line_points::<V>()));
                    let point = last.min(index * cache_line_points::<V>());
                    let work = work.vector::<V>(vector).skipping_to(point);
                    let start = start.add(point * size_of::<Complex<V::Real>>());
                    let all = lanes::<V>();
                    match (LOAD, count == all, streams) {
                        (true, true, _) => load::<V>(start, stride, all, work),
                        (true, false, _) => load::<V>(start, stride, count, work),
                        (false, true, true) => store::<V, true>(work, start, stride, all),
                        (false, true, false) => store::<V, false>(work, start, stride, all),
                        (false, false, _) => store::<V, false>(work, start, stride, count),
                    }
                }
            })
        }
    }
}

/// Transposes a cache line's worth of `count` lines, `stride` bytes apart, into the first points of
/// `work`.
///
/// # Safety
/// The processor has `V`, those bytes are readable, and `work` has those points.
#[inline(always)]
unsafe fn load<V: Vector>(start: *mut u8, stride: usize, count: usize, work: WorkPoints) {
    let (half, half_bytes) = (lanes::<V>() / 2, size_of::<V>() / 2);
    // SAFETY: the steps cover one cache line of each row. Spare lanes repeat the last line, so no
    // row past `count` is read.
    unsafe {
        unrolled!(step < steps::<V>() => {
            let row = |lane| start.add(line::<V>(lane).min(count - 1) * stride + step * half_bytes);
            let mut square = [V::load_halves(start, start); MOST_LANES / 2];
            unrolled!(lane < lanes::<V>() / 2 => {
                square[lane] = V::load_halves(row(lane), row(half + lane));
            });
            let square = transposed(square);
            unrolled!(index < lanes::<V>() / 2 => {
                work.real::<V>(step * half + index).write(square[index]);
            });
        });
    }
}

/// Transposes the first points of `work` into a cache line's worth of `count` lines, `stride` bytes
/// apart.
///
/// # Safety
/// `work` has those points, and those bytes are writable. With `STREAM` they are aligned.
#[inline(always)]
unsafe fn store<V: Vector, const STREAM: bool>(
    work: WorkPoints,
    start: *mut u8,
    stride: usize,
    count: usize,
) {
    let (half, half_bytes) = (lanes::<V>() / 2, size_of::<V>() / 2);
    // SAFETY: the steps cover one cache line of each row, and rows past `count` are skipped.
    unsafe {
        let mut squares = [[work.real::<V>(0).read(); MOST_LANES / 2]; 4];
        unrolled!(step < steps::<V>() => {
            unrolled!(index < lanes::<V>() / 2 => {
                squares[step][index] = work.real::<V>(step * half + index).read();
            });
            squares[step] = transposed(squares[step]);
        });
        // Line by line, so that a streamed cache line is complete before the next begins.
        unrolled!(lane < lanes::<V>() => if line::<V>(lane) < count {
            let to = start.add(line::<V>(lane) * stride);
            unrolled!(step < steps::<V>() => {
                let to = to.add(step * half_bytes);
                squares[step][lane % half].store_half::<STREAM>(lane >= half, to);
            });
        });
    }
}

/// The complex points in a cache line.
const fn cache_line_points<V: Vector>() -> usize {
    CACHE_LINE / size_of::<Complex<V::Real>>()
}

/// The half vectors in a cache line.
const fn steps<V>() -> usize {
    2 * CACHE_LINE / size_of::<V>()
}

/// The line that a lane holds.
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
