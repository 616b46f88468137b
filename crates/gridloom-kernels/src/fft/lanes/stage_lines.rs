//! The lines of a tile as the first radix stage loads them and the last one stores them, which saves
//! each a copy through the work buffers.

use gridloom_base::memory::Span;

use super::access::LineGroup;
use super::side_by_side::{AHEAD_BYTES, prefetch_point};
use super::tile::LineVector;
use super::vector::{Point, Vector, lanes, unrolled};
use crate::fft::panel::{LineSegment, Origin, Panel, PanelSide};

/// The lanes of the only vectors that can gather: those in whose halves a complex point fits.
pub(super) const GATHERED_LANES: usize = 4;

/// What a stage needs of one vector of lines, as [`SideBySide`] and [`Gathered`] define it.
pub(super) type VectorPlace = [usize; GATHERED_LANES];

/// The addresses of a tile's complex points, in the order in which a radix stage uses them.
pub(super) struct AddressTables<'a> {
    side: &'a PanelSide<'a>,
    /// The index of each point in a table.
    indices: &'a [u32],
    /// The entries of a table, which are an even number. An odd last point is listed twice, so that a loop over
    /// pairs can pair it with itself.
    len: usize,
    /// One table after another.
    tables: &'a mut [usize],
    vectors: &'a mut [VectorPlace],
    /// Whether all segments have the same strides, so that the first table serves every vector.
    is_uniform: bool,
    /// The address of the points that no segment has, if there are any.
    spare: Option<usize>,
}

impl<'a> AddressTables<'a> {
    /// The entries that tables for so many vectors of so many points need.
    pub fn entries(vectors: usize, points: usize) -> usize {
        vectors * (points + 1 + GATHERED_LANES)
    }

    /// `room` has the [`entries`](Self::entries) for `vectors`. The points of a real side are its
    /// pairs, which must lie in one segment. If the side lacks points, `spare` has room for one point of
    /// all vectors, and takes their place.
    #[inline(always)]
    pub fn new(
        side: &'a PanelSide<'a>,
        indices: &'a [u32],
        room: &'a mut [usize],
        vectors: usize,
        spare: Option<Span>,
    ) -> Self {
        let (vectors, tables) = room.split_at_mut(vectors * GATHERED_LANES);
        let is_uniform = spare.is_none() && side.has_uniform_strides();
        let (vectors, spare) =
            (vectors.as_chunks_mut().0, spare.map(|it| it.start().expose_provenance()));
        let len = indices.len().next_multiple_of(2);
        let mut new = AddressTables { side, indices, len, tables, vectors, is_uniform, spare };
        if is_uniform {
            new.fill(0, Origin { line: 0, row: 0 }, 0);
        }
        new
    }

    /// Fills the table that begins at entry `start`, for the line at `origin`.
    #[inline(always)]
    fn fill(&mut self, start: usize, origin: Origin, field: usize) {
        let table = &mut self.tables[start..][..self.len];
        if let Some(spare) = self.spare {
            table.fill(spare);
        }
        for segment in self.side.segments {
            let mut address = segment.address(origin, field);
            let (indices, stride) = match segment.points > self.indices.len() {
                true => (self.indices, 2 * segment.point_stride),
                false => (&self.indices[segment.range()], segment.point_stride),
            };
            for &index in indices {
                table[index as usize] = address;
                address += stride;
            }
        }
        table[self.len - 1] = table[self.indices.len() - 1];
    }

    /// The addresses for a tile of full vectors whose lines lie side by side. If it `looks_ahead`, a
    /// loop over them prefetches.
    #[inline(always)]
    pub fn side_by_side<const IS_REAL: bool>(
        &mut self,
        tile: &[LineVector],
        looks_ahead: bool,
    ) -> SideBySide<'_, IS_REAL> {
        let first = self.side.segments[0];
        if self.is_uniform {
            for (place, vector) in self.vectors.iter_mut().zip(tile) {
                (place[0], place[1]) =
                    (0, first.address(vector.origin, vector.field) - first.start);
            }
            self.vectors[0][2] = tile.len();
        } else {
            self.fill_for_each_row(tile, &first);
        }
        SideBySide {
            tables: self.tables,
            vectors: &self.vectors[..tile.len()],
            looks_ahead,
            point_stride: first.point_stride,
        }
    }

    fn fill_for_each_row(&mut self, tile: &[LineVector], first: &LineSegment) {
        let (mut filled, mut first_line, mut first_vector) = (0, 0, 0);
        for (index, &LineVector { origin, field, .. }) in tile.iter().enumerate() {
            let is_alike =
                |other: &LineVector| (other.origin.row, other.field) == (origin.row, field);
            if !tile[..index].last().is_some_and(is_alike) {
                self.fill(filled, origin, field);
                (filled, first_line, first_vector) = (filled + self.len, origin.line, index);
            }
            self.vectors[first_vector][2] = index + 1 - first_vector;
            let place = &mut self.vectors[index];
            (place[0], place[1]) =
                (filled - self.len, (origin.line - first_line) * first.strides[0]);
        }
    }

    /// The addresses for a tile of full vectors of [`GATHERED_LANES`] lines. Panics unless the side
    /// has uniform strides.
    #[inline(always)]
    pub fn gathered(&mut self, panel: &Panel, tile: &[LineVector]) -> Gathered<'_> {
        assert!(self.is_uniform);
        let first = LineSegment { start: 0, ..self.side.segments[0] };
        for (place, &LineVector { origin, field, .. }) in self.vectors.iter_mut().zip(tile) {
            if origin.line + GATHERED_LANES <= panel.lines {
                let distance = first.address(origin, field);
                *place = std::array::from_fn(|line| distance + line * first.strides[0]);
            } else {
                *place =
                    std::array::from_fn(|line| first.address(panel.after(origin, line), field));
            }
        }
        Gathered { table: self.tables, vectors: &self.vectors[..tile.len()] }
    }
}

/// A tile's lines, for a radix stage that loads or stores them itself.
pub(super) trait StageLines {
    type Legs<const R: usize>: Legs;
    /// Whether one butterfly goes through many vectors, so that its twiddles are worth loading ahead.
    const REPEATS_BUTTERFLIES: bool;

    /// Takes each vector through `butterflies` butterflies of `R` points, which it reads if `LOAD`.
    /// `prepare` gets a butterfly's index. `visit` gets what that returns, the vector's work buffer, and
    /// the points.
    ///
    /// # Safety
    /// The lines have `butterflies * R` points.
    unsafe fn for_each<V: Vector, const R: usize, const LOAD: bool, Prepared>(
        &self,
        butterflies: usize,
        work: &LineGroup,
        prepare: impl Fn(usize) -> Prepared,
        visit: impl FnMut(&Prepared, *mut u8, Self::Legs<R>),
    );
}

/// The points of one butterfly in one vector of lines.
pub(super) trait Legs: Copy {
    /// # Safety
    /// The processor has `V`. The butterfly has this leg, whose point is readable.
    unsafe fn load<V: Vector>(&self, leg: usize) -> Point<V>;

    /// # Safety
    /// The butterfly has this leg, whose point is writable.
    unsafe fn store<V: Vector>(&self, leg: usize, point: Point<V>);
}

/// Lines that lie side by side. A stage takes each butterfly through all vectors, for the reason that
/// [`side_by_side`](super::side_by_side) gives.
pub(super) struct SideBySide<'a, const IS_REAL: bool> {
    tables: &'a [usize],
    /// For each vector, where its table begins and the bytes to add to the addresses there. The first
    /// vector of each table also has the number that share it.
    vectors: &'a [VectorPlace],
    looks_ahead: bool,
    /// If the lines are real, the bytes from the first real of a pair to the second.
    point_stride: usize,
}

/// The addresses are a copy, so that they stay in registers from one vector to the next.
#[derive(Clone, Copy)]
pub(super) struct ContiguousLegs<const R: usize, const IS_REAL: bool> {
    addresses: [usize; R],
    distance: usize,
    point_stride: usize,
}

impl<const IS_REAL: bool> StageLines for SideBySide<'_, IS_REAL> {
    type Legs<const R: usize> = ContiguousLegs<R, IS_REAL>;
    const REPEATS_BUTTERFLIES: bool = true;

    #[inline(always)]
    unsafe fn for_each<V: Vector, const R: usize, const LOAD: bool, Prepared>(
        &self,
        butterflies: usize,
        work: &LineGroup,
        prepare: impl Fn(usize) -> Prepared,
        mut visit: impl FnMut(&Prepared, *mut u8, ContiguousLegs<R, IS_REAL>),
    ) {
        let (tables, vectors) = (self.tables.as_ptr(), self.vectors.as_ptr_range());
        let lead = AHEAD_BYTES.div_ceil(R * size_of::<Point<V>>());
        // The last leg of the butterfly to prefetch next, and the vector. The other legs are taken to lie
        // as far ahead, which they do except where a segment ends.
        let (mut ahead, mut later, end) = match self.looks_ahead {
            true => {
                let count = self.vectors.len();
                (
                    lead / count * R + R - 1,
                    vectors.start.wrapping_add(lead % count),
                    butterflies * R,
                )
            }
            false => (0, vectors.start, 0),
        };
        let (&LineGroup { start, stride, .. }, point_stride) = (work, self.point_stride);
        for k in 0..butterflies {
            let (prepared, mut buffer, mut place) = (prepare(k), start, vectors.start);
            // SAFETY: `place` and `later` stay among the vectors, each of which counts those that share its
            // table. Each table has an entry for the R legs of every butterfly.
            unsafe {
                while place != vectors.end {
                    let [table, _, sharing, _] = *place;
                    let addresses = tables.add(table + k * R).cast::<[usize; R]>().read();
                    let last = place.add(sharing);
                    loop {
                        if ahead < end {
                            let (entry, distance) = (tables.add((*later)[0] + ahead), (*later)[1]);
                            let (addresses, distance) = match R {
                                // The two modes of a pair lie at opposite ends.
                                2 => (entry.sub(1).cast::<[usize; R]>().read(), distance),
                                _ => {
                                    (addresses, (*entry + distance).wrapping_sub(addresses[R - 1]))
                                }
                            };
                            let legs =
                                ContiguousLegs::<R, IS_REAL> { addresses, distance, point_stride };
                            unrolled!(leg < R => {
                                let [low, high] = legs.vectors::<V>(leg);
                                prefetch_point::<V, LOAD>(low.cast());
                                if IS_REAL {
                                    prefetch_point::<V, LOAD>(high.cast());
                                }
                            });
                            later = later.add(1);
                            if later == vectors.end {
                                (ahead, later) = (ahead + R, vectors.start);
                            }
                        }
                        visit(
                            &prepared,
                            buffer,
                            ContiguousLegs { addresses, distance: (*place)[1], point_stride },
                        );
                        (buffer, place) = (buffer.wrapping_add(stride), place.add(1));
                        if place == last {
                            break;
                        }
                    }
                }
            }
        }
    }
}

impl<const R: usize, const IS_REAL: bool> ContiguousLegs<R, IS_REAL> {
    /// The two vectors in memory that hold a leg's point.
    #[inline(always)]
    fn vectors<V>(&self, leg: usize) -> [*mut V; 2] {
        let low = self.addresses[leg].wrapping_add(self.distance) as *mut V;
        [low, low.wrapping_byte_add(if IS_REAL { self.point_stride } else { size_of::<V>() })]
    }
}

impl<const R: usize, const IS_REAL: bool> Legs for ContiguousLegs<R, IS_REAL> {
    #[inline(always)]
    unsafe fn load<V: Vector>(&self, leg: usize) -> Point<V> {
        let [low, high] = self.vectors::<V>(leg);
        // SAFETY: a point of a full vector of lines fills both vectors.
        let (low, high) = unsafe { (low.read_unaligned(), high.read_unaligned()) };
        let (re, im) = match IS_REAL {
            true => (low.swap_middle_quarters(), high.swap_middle_quarters()),
            false => V::unzip(low, high),
        };
        Point { re, im }
    }

    #[inline(always)]
    unsafe fn store<V: Vector>(&self, leg: usize, Point { re, im }: Point<V>) {
        let (low, high) = match IS_REAL {
            true => (re.swap_middle_quarters(), im.swap_middle_quarters()),
            false => V::zip(re, im),
        };
        let to = self.vectors::<V>(leg);
        // SAFETY: a point of a full vector of lines fills both vectors.
        unsafe {
            low.store::<false>(to[0]);
            high.store::<false>(to[1]);
        }
    }
}

/// Lines with any strides, whose points go into the halves of vectors one by one. A stage takes one
/// vector at a time, so that it uses each cache line up while that is in the L1 cache.
pub(super) struct Gathered<'a> {
    table: &'a [usize],
    /// For each vector, the bytes to add to the table's addresses for each of its lines.
    vectors: &'a [VectorPlace],
}

#[derive(Clone, Copy)]
pub(super) struct GatheredLegs {
    addresses: *const usize,
    distances: VectorPlace,
}

impl StageLines for Gathered<'_> {
    type Legs<const R: usize> = GatheredLegs;
    const REPEATS_BUTTERFLIES: bool = false;

    #[inline(always)]
    unsafe fn for_each<V: Vector, const R: usize, const LOAD: bool, Prepared>(
        &self,
        butterflies: usize,
        work: &LineGroup,
        prepare: impl Fn(usize) -> Prepared,
        mut visit: impl FnMut(&Prepared, *mut u8, GatheredLegs),
    ) {
        assert!(lanes::<V>() == GATHERED_LANES);
        let table = self.table.as_ptr();
        for (vector, &distances) in self.vectors.iter().enumerate() {
            let buffer = work.buffer(vector);
            for k in 0..butterflies {
                visit(
                    &prepare(k),
                    buffer,
                    GatheredLegs { addresses: table.wrapping_add(k * R), distances },
                );
            }
        }
    }
}

impl GatheredLegs {
    /// The point of this leg in each line.
    ///
    /// # Safety
    /// The butterfly has this leg.
    #[inline(always)]
    unsafe fn points(self, leg: usize) -> [*mut u8; GATHERED_LANES] {
        // SAFETY: the table has an entry for each leg.
        let (address, [a, b, c, d]) = (unsafe { *self.addresses.add(leg) }, self.distances);
        [(address + a) as _, (address + b) as _, (address + c) as _, (address + d) as _]
    }
}

impl Legs for GatheredLegs {
    #[inline(always)]
    unsafe fn load<V: Vector>(&self, leg: usize) -> Point<V> {
        // SAFETY: with four lanes, a line's point is half a vector.
        let (re, im) = unsafe {
            let [a, b, c, d] = self.points(leg);
            V::unzip(V::load_halves(a, b), V::load_halves(c, d))
        };
        Point { re, im }
    }

    #[inline(always)]
    unsafe fn store<V: Vector>(&self, leg: usize, point: Point<V>) {
        let (low, high) = V::zip(point.re, point.im);
        // SAFETY: with four lanes, a line's point is half a vector.
        unsafe {
            let [a, b, c, d] = self.points(leg);
            low.store_half(false, a);
            low.store_half(true, b);
            high.store_half(false, c);
            high.store_half(true, d);
        }
    }
}
