//! Lines that lie side by side, so that the same point of a vector of lines is contiguous.
//!
//! Each loop takes a few points through all vectors of a tile before it goes on to the next points.
//! It then follows a few long runs of memory at a time, whatever the stride between points. Taking
//! one vector at a time would touch a short run for each point, and with a stride that is a power of
//! two, all of those compete for the same cache sets.

use std::ops::Range;

use gridloom_base::memory::CACHE_LINE;

use super::access::LineGroup;
use super::tile::{LineVector, MOST_TILE_VECTORS};
use super::vector::{Point, Vector, lanes, simd_loop};
use crate::fft::panel::{LineSegment, PanelSide};
use crate::fft::prefetcher::Prefetcher;
use crate::simd::{prefetch_near, prefetch_to_write};

/// How far ahead of its loads or stores a loop prefetches.
pub(super) const AHEAD_BYTES: usize = 2 << 10;
/// The points that a copy takes through all vectors together.
const COPIED_POINTS: usize = 8;

/// Prefetches one complex point of a vector of lines, to be read if `LOAD` and else to be written.
#[inline(always)]
pub(super) fn prefetch_point<V, const LOAD: bool>(address: *const u8) {
    for line in 0..size_of::<Point<V>>() / CACHE_LINE {
        let address = address.wrapping_add(line * CACHE_LINE);
        if LOAD { prefetch_near(address) } else { prefetch_to_write(address) }
    }
}

/// Copies a tile into the work buffers if `LOAD`, or else out of them. `offsets` gives the place of
/// each real of a line there. Spare lanes are loaded with zeros. If the copy `looks_ahead`, it
/// prefetches.
///
/// # Safety
/// The processor has `V`. The lines are valid and lie side by side, and `work` has a buffer for each
/// vector.
pub(super) unsafe fn copy<V: Vector, const LOAD: bool>(
    side: &PanelSide,
    tile: &[LineVector],
    offsets: &[u32],
    work: &LineGroup,
    looks_ahead: bool,
    prefetcher: &mut Prefetcher,
) {
    let element_bytes = side.element_bytes;
    let parts = element_bytes / size_of::<V::Real>();
    let per_cache_line = if parts * size_of::<V>() < CACHE_LINE { 2 } else { 1 };
    let lead = (AHEAD_BYTES / (COPIED_POINTS * size_of::<V>()) / parts).min(tile.len());
    for segment in side.segments {
        let offsets = &offsets[segment.first_point * parts..][..segment.points * parts];
        let stride = segment.point_stride;
        // SAFETY: the processor has `V`. The loops reach the segment's points in each vector's own
        // lines, and the offsets lie in its work buffer.
        unsafe {
            simd_loop!(V, prefetcher => {
                let (starts, chunk_bytes) = (&starts(segment, tile)[..tile.len()], COPIED_POINTS * stride);
                let (mut rest, mut skipped) = (offsets, 0);
                while !rest.is_empty() {
                    let offsets;
                    (offsets, rest) = rest.split_at(rest.len().min(COPIED_POINTS * parts));
                    for (index, (start, vector)) in starts.iter().zip(tile).enumerate() {
                        prefetcher.issue(COPIED_POINTS);
                        if looks_ahead && index & (per_cache_line - 1) == 0 {
                            let later = match starts.get(index + lead) {
                                Some(later) => later + skipped,
                                None => starts[index + lead - tile.len()] + skipped + chunk_bytes,
                            };
                            for point in 0..COPIED_POINTS {
                                prefetch_point::<V, LOAD>((later + point * stride) as *const u8);
                            }
                        }
                        let (start, work) = (start + skipped, work.buffer(index));
                        let run = Run { start, stride, bytes: vector.lines * element_bytes, offsets, work };
                        // With a constant number of points, the compiler unrolls the loop.
                        match (vector.lines == lanes::<V>(), parts, offsets.len()) {
                            (true, 1, COPIED_POINTS) => {
                                Run { offsets: &offsets[..COPIED_POINTS], ..run }.copy::<V, LOAD, true>(1)
                            }
                            (true, ..) => run.copy::<V, LOAD, true>(parts),
                            (false, ..) => run.copy::<V, LOAD, false>(parts),
                        }
                    }
                    skipped += chunk_bytes;
                }
            })
        }
    }
}

/// The address at which `segment` begins in each vector of a tile.
#[inline(always)]
fn starts(segment: &LineSegment, tile: &[LineVector]) -> [usize; MOST_TILE_VECTORS] {
    let mut starts = [0; MOST_TILE_VECTORS];
    for (start, vector) in starts.iter_mut().zip(tile) {
        *start = segment.address(vector.origin, vector.field);
    }
    starts
}

/// Copies a tile of full vectors out of the work buffers with non-temporal stores, one point of all
/// vectors at a time. Those stores are fast only at consecutive addresses.
///
/// # Safety
/// As for [`copy`], and each point of a vector is aligned for `V`.
pub(super) unsafe fn stream<V: Vector>(
    side: &PanelSide,
    tile: &[LineVector],
    offsets: &[u32],
    work: &LineGroup,
    prefetcher: &mut Prefetcher,
) {
    let parts = side.element_bytes / size_of::<V::Real>();
    for segment in side.segments {
        let offsets = &offsets[segment.first_point * parts..][..segment.points * parts];
        // SAFETY: the processor has `V`. The loops reach the segment's points in each vector's own
        // lines, and the offsets lie in its work buffer.
        unsafe {
            simd_loop!(V, prefetcher => {
                let (starts, &LineGroup { start, stride, .. }) = (starts(segment, tile), work);
                let point_stride = segment.point_stride;
                for (point, offsets) in offsets.chunks(parts).enumerate() {
                    prefetcher.issue(tile.len());
                    let (mut buffer, skipped) = (start, point * point_stride);
                    for start in &starts[..tile.len()] {
                        let (to, real) = ((start + skipped) as *mut V, |offset: u32| *buffer.add(offset as usize).cast::<V>());
                        if let [re, im] = *offsets {
                            let (low, high) = V::zip(real(re), real(im));
                            low.store::<true>(to);
                            high.store::<true>(to.add(1));
                        } else {
                            real(offsets[0]).swap_middle_quarters().store::<true>(to);
                        }
                        buffer = buffer.wrapping_add(stride);
                    }
                }
            })
        }
    }
}

/// Zeroes these points of a tile's lines, as far as the side has them.
///
/// # Safety
/// The lines are writable, and lie side by side.
#[inline]
pub(super) unsafe fn clear(side: &PanelSide, tile: &[LineVector], points: Range<usize>) {
    for point in points {
        for segment in side.segments.iter().filter(|segment| segment.range().contains(&point)) {
            let skipped = (point - segment.first_point) * segment.point_stride;
            for &LineVector { origin, field, lines } in tile {
                let at = (segment.address(origin, field) + skipped) as *mut u8;
                // SAFETY: the point of a vector's lines is contiguous.
                unsafe { at.write_bytes(0, lines * side.element_bytes) };
            }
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
    unsafe fn copy<V: Vector, const LOAD: bool, const IS_FULL: bool>(&self, parts: usize) {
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
                    true => value.store::<false>(at(point, half)),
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
