//! Lines that lie side by side, so that the same point of a vector of lines is contiguous.
//!
//! Each loop takes a few points through all vectors of a tile before it goes on to the next points.
//! It then follows a few long runs of memory at a time, whatever the stride between points. Taking
//! one vector at a time would touch a short run for each point, and with a stride that is a power of
//! two, all of those compete for the same cache sets.

use gridloom_base::memory::CACHE_LINE;

use super::access::LineGroup;
use super::tile::LineVector;
use super::vector::{Point, Vector, lanes, simd_loop};
use crate::fft::panel::PanelSide;
use crate::fft::prefetcher::Prefetcher;
use crate::simd::prefetch_near;

/// The points that a copy takes through all vectors together.
const COPIED_POINTS: usize = 8;

/// Starts to load one complex point of a vector of lines.
#[inline(always)]
pub(super) fn prefetch_point<V>(address: *const u8) {
    for line in 0..size_of::<Point<V>>() / CACHE_LINE {
        prefetch_near(address.wrapping_add(line * CACHE_LINE));
    }
}

/// Copies a tile into the work buffers if `LOAD`, or else out of them. `offsets` gives the place of
/// each real of a line there. Spare lanes are loaded with zeros.
///
/// # Safety
/// The processor has `V`. The lines are valid and lie side by side, and `work` has a buffer for each
/// vector. If the copy `streams`, each point of a full vector is aligned for `V`.
pub(super) unsafe fn copy<V: Vector, const LOAD: bool>(
    side: &PanelSide,
    tile: &[LineVector],
    offsets: &[u32],
    work: &LineGroup,
    streams: bool,
    prefetcher: &mut Prefetcher,
) {
    let (element_bytes, looks_ahead) = (side.element_bytes, side.exceeds_cache && !streams);
    let parts = element_bytes / size_of::<V::Real>();
    for segment in side.segments {
        let offsets = &offsets[segment.first_point * parts..][..segment.points * parts];
        let stride = segment.point_stride;
        // SAFETY: the processor has `V`. The loops reach the segment's points in each vector's own
        // lines, and the offsets lie in its work buffer.
        unsafe {
            simd_loop!(V, prefetcher => {
                for chunk in 0..segment.points.div_ceil(COPIED_POINTS) {
                    let offsets = &offsets[chunk * COPIED_POINTS * parts..];
                    let offsets = &offsets[..offsets.len().min(COPIED_POINTS * parts)];
                    let start = |vector: &LineVector, chunk: usize| {
                        segment.address(vector.origin, vector.field) + chunk * COPIED_POINTS * stride
                    };
                    for (index, vector) in tile.iter().enumerate() {
                        prefetcher.issue(COPIED_POINTS);
                        if looks_ahead {
                            let next = tile.get(index + 1).map(|next| start(next, chunk));
                            let next = next.unwrap_or_else(|| start(&tile[0], chunk + 1));
                            for point in 0..COPIED_POINTS {
                                prefetch_point::<V>((next + point * stride) as *const u8);
                            }
                        }
                        let run = Run {
                            start: start(vector, chunk),
                            stride,
                            bytes: vector.lines * element_bytes,
                            offsets,
                            work: work.buffer(index),
                        };
                        match (vector.lines == lanes::<V>(), streams && !LOAD) {
                            (true, false) => run.copy::<V, LOAD, true, false>(parts),
                            (true, true) => run.copy::<V, LOAD, true, true>(parts),
                            (false, _) => run.copy::<V, LOAD, false, false>(parts),
                        }
                    }
                }
            })
        }
    }
}

/// A few points of one vector of lines.
struct Run<'a> {
    /// The address of the first point.
    start: usize,
    stride: usize,
    /// The bytes of each point.
    bytes: usize,
    /// The place of each real of the points in `work`.
    offsets: &'a [u32],
    work: *mut u8,
}

impl Run<'_> {
    /// Copies points of so many `parts` each, under the contract of [`copy`]. They fill a whole
    /// vector of lines if `IS_FULL`.
    #[inline(always)]
    unsafe fn copy<V: Vector, const LOAD: bool, const IS_FULL: bool, const STREAM: bool>(
        &self,
        parts: usize,
    ) {
        let low_bytes = self.bytes.min(size_of::<V>());
        let bytes = [low_bytes, self.bytes - low_bytes];
        let at = |point: usize, half: usize| {
            ((self.start + point * self.stride) as *mut V).wrapping_add(half)
        };
        // SAFETY: a point has `self.bytes` in memory, and each offset is a vector's in `work`.
        unsafe {
            let work = |offset: u32| self.work.add(offset as usize).cast::<V>();
            let load = std::convert::identity(
                #[inline(always)]
                |point, half: usize| match IS_FULL {
                    true => at(point, half).read_unaligned(),
                    false => V::load_first(at(point, half), bytes[half]),
                },
            );
            let store = std::convert::identity(
                #[inline(always)]
                |point, half: usize, value: V| match IS_FULL {
                    true => value.store::<STREAM>(at(point, half)),
                    false => value.store_first(at(point, half), bytes[half]),
                },
            );
            if parts == 1 {
                for (point, &offset) in self.offsets.iter().enumerate() {
                    match LOAD {
                        true => work(offset).write(load(point, 0).swap_middle_quarters()),
                        false => store(point, 0, work(offset).read().swap_middle_quarters()),
                    }
                }
                return;
            }
            for (point, &[re, im]) in self.offsets.as_chunks().0.iter().enumerate() {
                if LOAD {
                    (*work(re), *work(im)) = V::unzip(load(point, 0), load(point, 1));
                } else {
                    let (low, high) = V::zip(*work(re), *work(im));
                    store(point, 0, low);
                    store(point, 1, high);
                }
            }
        }
    }
}
