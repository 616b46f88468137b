//! Turning contiguous lines into lanes and back, a cache line's worth of each at a time.
//!
//! Vectors are loaded and stored in halves, which does the step of a transpose that crosses them.

use num_complex::Complex;

use super::access::{Place, Work};
use super::vector::{Vector, dose, lanes, trip, unrolled};
use crate::fft::lines::Lines;
use crate::fft::lookahead::Lookahead;
use crate::memory::CACHE_LINE;

const MOST_LANES: usize = 16;

/// Moves `count` lines from the `first` on, whose elements have `element_bytes`, into `work` or out of
/// it. They are whole vectors, or less than one.
///
/// # Safety
/// The processor has `V`, `work` has the lines' points, and each part is at least a cache line long.
/// Real lines are in one part.
#[inline(always)]
pub(super) unsafe fn transpose<V: Vector, const INWARD: bool>(
    (lines, first, count): (&Lines, usize, usize),
    element_bytes: usize,
    work: Work,
    lookahead: &mut Lookahead,
) {
    let (vectors, count) = (count.div_ceil(lanes::<V>()), count.min(lanes::<V>()));
    for part in lines.parts {
        let (start, stride) = ((part.start + lines.distance(part, first)) as *mut u8, part.across);
        let last = part.points * element_bytes / size_of::<Complex<V::Real>>() - group::<V>();
        let streams = lines.streams;
        // SAFETY: as promised. The last group may overlap the one before.
        unsafe {
            let work = work.skipping_to(part.first_point);
            trip!(V, lookahead, vector < vectors => {
                let start = start.add(vector * lanes::<V>() * stride);
                for index in 0..=last.div_ceil(group::<V>()) {
                    lookahead.advance(dose::<V>(group::<V>()));
                    let point = last.min(index * group::<V>());
                    let work = work.vector::<V>(vector).skipping_to(point);
                    let start = start.add(point * size_of::<Complex<V::Real>>());
                    let all = lanes::<V>();
                    match (INWARD, count == all, streams) {
                        (true, true, _) => load::<V>((start, stride, all), work),
                        (true, false, _) => load::<V>((start, stride, count), work),
                        (false, true, true) => store::<V, true>(work, (start, stride, all)),
                        (false, true, false) => store::<V, false>(work, (start, stride, all)),
                        (false, false, _) => store::<V, false>(work, (start, stride, count)),
                    }
                }
            })
        }
    }
}

/// The first line, the bytes from each to the next, and their number.
type Rows = (*mut u8, usize, usize);

#[inline(always)]
unsafe fn load<V: Vector>((start, stride, count): Rows, work: Work) {
    let (half, half_bytes) = (lanes::<V>() / 2, size_of::<V>() / 2);
    // SAFETY: as promised to `transpose`. Spare lanes repeat the last line.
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

#[inline(always)]
unsafe fn store<V: Vector, const STREAM: bool>(work: Work, (start, stride, count): Rows) {
    let (half, half_bytes) = (lanes::<V>() / 2, size_of::<V>() / 2);
    // SAFETY: as promised to `transpose`.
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

/// The points of a line in a cache line.
const fn group<V: Vector>() -> usize {
    CACHE_LINE / size_of::<Complex<V::Real>>()
}

/// The halves of a vector in a cache line.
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
