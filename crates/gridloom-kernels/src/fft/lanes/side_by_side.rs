//! Lines that lie side by side, so that the same point of a vector of lines is contiguous.
//!
//! Each loop takes a few points through all vectors of a tile before it goes on to the next points.
//! It then follows a few long runs of memory at a time, whatever the stride between points. Taking
//! one vector at a time would touch a short run for each point, and with a stride that is a power of
//! two, all of those compete for the same cache sets.

use gridloom_base::memory::CACHE_LINE;

use super::access::LineGroup;
use super::tile::{LineVector, MOST_VECTORS};
use super::vector::{Point, Vector, lanes, simd_loop};
use crate::fft::panel::{LineSegment, Origin, PanelSide};
use crate::fft::prefetcher::Prefetcher;
use crate::simd::prefetch_near;

/// How far ahead of its loads or stores a loop prefetches.
const AHEAD_BYTES: usize = 2 << 10;
/// The points that a copy takes through all vectors together.
const COPIED_POINTS: usize = 8;

/// The addresses of a tile's complex points, in the order in which a radix stage uses them.
pub(super) struct AddressTables<'a> {
    side: &'a PanelSide<'a>,
    /// The index of each point in a table.
    indices: &'a [u32],
    /// One table after another.
    tables: &'a mut [usize],
    /// Whether all segments have the same strides, so that the first table serves every vector.
    is_uniform: bool,
    /// For each vector, where its table begins, and the bytes to add to the addresses there.
    vectors: [(usize, usize); MOST_VECTORS],
}

impl<'a> AddressTables<'a> {
    /// `tables` has room for the points of each vector of a tile.
    #[inline]
    pub fn new(side: &'a PanelSide<'a>, indices: &'a [u32], tables: &'a mut [usize]) -> Self {
        let strides = |segment: &LineSegment| (segment.strides[1], segment.field_stride);
        let is_uniform = side.segments.iter().all(|it| strides(it) == strides(&side.segments[0]));
        let vectors = [(0, 0); MOST_VECTORS];
        let mut new = AddressTables { side, indices, tables, is_uniform, vectors };
        if is_uniform {
            new.fill(0, 0, 0);
        }
        new
    }

    /// Fills the table that begins at entry `start`, for the first line of a row.
    #[inline]
    fn fill(&mut self, start: usize, row: usize, field: usize) {
        let table = &mut self.tables[start..][..self.indices.len()];
        for segment in self.side.segments {
            let mut address = segment.address(Origin { line: 0, row }, field);
            for &index in &self.indices[segment.range()] {
                table[index as usize] = address;
                address += segment.point_stride;
            }
        }
    }

    /// The addresses for `tile`, all of whose vectors are full. If it `looks_ahead`, a loop over
    /// them prefetches.
    #[inline]
    pub fn of(&mut self, tile: &[LineVector], looks_ahead: bool) -> SideBySide<'_> {
        let (first, mut filled) = (&self.side.segments[0], 0);
        for (index, &LineVector { origin, field, .. }) in tile.iter().enumerate() {
            if self.is_uniform {
                self.vectors[index] = (0, first.address(origin, field) - first.start);
                continue;
            }
            let is_alike = |other: &LineVector| (other.origin.row, other.field) == (origin.row, field);
            if !tile[..index].last().is_some_and(is_alike) {
                self.fill(filled, origin.row, field);
                filled += self.indices.len();
            }
            self.vectors[index] = (filled - self.indices.len(), origin.line * first.strides[0]);
        }
        SideBySide { tables: self.tables, vectors: &self.vectors[..tile.len()], looks_ahead }
    }
}

/// A tile's lines, for a radix stage that loads or stores them itself.
pub(super) struct SideBySide<'a> {
    tables: &'a [usize],
    vectors: &'a [(usize, usize)],
    looks_ahead: bool,
}

/// The points of one butterfly in one vector of lines.
#[derive(Clone, Copy)]
pub(super) struct Legs {
    addresses: *const usize,
    distance: usize,
}

impl SideBySide<'_> {
    /// Calls `visit` with the index of each of `butterflies` butterflies of `R` points, that of each
    /// vector, and the points.
    ///
    /// # Safety
    /// The lines have `butterflies * R` points.
    #[inline(always)]
    pub unsafe fn for_each<V: Vector, const R: usize>(
        &self,
        butterflies: usize,
        mut visit: impl FnMut(usize, usize, Legs),
    ) {
        let (tables, vectors, count) = (self.tables.as_ptr(), self.vectors, self.vectors.len());
        let step = |(k, vector): (usize, usize)| match vector + 1 {
            next if next == count => (k + 1, 0),
            next => (k, next),
        };
        // SAFETY: `step` keeps the vector's index below `count`, and each table has an entry for
        // each of the R points of every butterfly.
        let legs = |(k, vector): (usize, usize)| unsafe {
            let (table, distance) = *vectors.get_unchecked(vector);
            Legs { addresses: tables.add(table + k * R), distance }
        };
        let lead = AHEAD_BYTES.div_ceil(R * size_of::<Point<V>>());
        let (mut now, mut ahead) = ((0, 0), (butterflies, 0));
        if self.looks_ahead {
            ahead = (0..lead).fold(now, |position, _| step(position));
        }
        for _ in 0..butterflies * count {
            if ahead.0 < butterflies {
                for leg in 0..R {
                    // SAFETY: the butterfly has R legs.
                    prefetch_point::<V>(unsafe { legs(ahead).address::<V>(leg) }.cast());
                }
                ahead = step(ahead);
            }
            visit(now.0, now.1, legs(now));
            now = step(now);
        }
    }
}

#[inline(always)]
fn prefetch_point<V>(address: *const u8) {
    for line in 0..size_of::<Point<V>>() / CACHE_LINE {
        prefetch_near(address.wrapping_add(line * CACHE_LINE));
    }
}

impl Legs {
    /// # Safety
    /// The butterfly has this leg.
    #[inline(always)]
    unsafe fn address<V>(self, leg: usize) -> *mut V {
        // SAFETY: the table has an entry for each leg.
        (unsafe { *self.addresses.add(leg) } + self.distance) as *mut V
    }

    /// # Safety
    /// The processor has `V`. The butterfly has this leg, whose point is readable.
    #[inline(always)]
    pub unsafe fn load<V: Vector>(self, leg: usize) -> Point<V> {
        // SAFETY: a point of a full vector of lines is two contiguous vectors.
        let (re, im) = unsafe {
            let at = self.address::<V>(leg);
            V::unzip(at.read_unaligned(), at.add(1).read_unaligned())
        };
        Point { re, im }
    }

    /// # Safety
    /// The butterfly has this leg, whose point is writable, and aligned for `V` with `STREAM`.
    #[inline(always)]
    pub unsafe fn store<V: Vector, const STREAM: bool>(self, leg: usize, point: Point<V>) {
        let (low, high) = V::zip(point.re, point.im);
        // SAFETY: a point of a full vector of lines is two contiguous vectors.
        unsafe {
            let at = self.address::<V>(leg);
            low.store::<STREAM>(at);
            high.store::<STREAM>(at.add(1));
        }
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
