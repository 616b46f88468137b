//! The transform of one panel: cutting it into tiles, and loading, transforming and storing each in
//! the way that suits the layout of each side.

use super::access::LineGroup;
use super::fourier::OuterLoop;
use super::side_by_side;
use super::stage_lines::{AddressTables, GATHERED_LANES};
use super::tile::{LineVector, Tiling};
use super::transform::{LaneScratch, LaneTransform, Placement};
use super::transpose::{self, can_transpose};
use super::vector::{Vector, lanes, simd_loop};
use crate::fft::panel::{LineSegment, Origin, Panel, PanelSide};
use crate::fft::prefetcher::{BurstList, Prefetcher};

/// The legs of a butterfly in longer lines would crowd the sets of the L1 cache while it gathers.
const MOST_GATHERED_POINTS: usize = 256;

/// What all tiles of a panel have in common.
pub(super) struct PanelRun<'a, V: Vector> {
    transform: &'a LaneTransform<V>,
    panel: &'a Panel<'a>,
    source: SideAccess<'a>,
    target: SideAccess<'a>,
    /// Whether to write with non-temporal stores.
    streams: bool,
    /// The vectors that a tile aims at.
    vectors: usize,
}

/// How a panel's source is read, or its target written.
struct SideAccess<'a> {
    lines: &'a PanelSide<'a>,
    placement: &'a Placement,
    access: Access,
    prefetch: Prefetch,
}

/// How the lines of one side of a panel get into the lanes, or out of them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    SideBySide,
    /// Contiguous runs, each with the lines of so many fields. Some segments may still go singly.
    Transposed(usize),
    Singly,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Prefetch {
    Nothing,
    /// All loops of a tile prefetch the next tile's lines, a little at a time.
    NextTile,
    /// The loop that loads or stores the lines prefetches just ahead of itself.
    JustAhead,
}

/// A first loop with the addresses at which it loads full vectors, or a last one with those at which it stores.
type AddressedLoop<'a, V> = (OuterLoop<'a, V>, AddressTables<'a>);

impl Access {
    /// `fields` is the most that the transform has been planned for.
    #[inline(always)]
    fn of<V: Vector>(panel: &Panel, side: &PanelSide, fields: usize) -> Access {
        let fills_lanes = || 2 * panel.lines >= lanes::<V>() || side.has_joined_rows(panel.lines);
        let transposes = |fields: usize| {
            side.segments.iter().any(|it| can_transpose::<V>(it, fields, side.element_bytes))
        };
        if side.is_side_by_side() && fills_lanes() {
            Access::SideBySide
        } else if transposes(1) {
            Access::Transposed(1)
        } else if panel.fields == fields && transposes(fields) {
            Access::Transposed(fields)
        } else {
            Access::Singly
        }
    }

    /// Whether the target is written in whole cache lines, as non-temporal stores must be.
    fn fills_cache_lines(self, Panel { target, rows, .. }: &Panel) -> bool {
        let row_stride = |it: &LineSegment| if *rows == 1 { 0 } else { it.strides[1] };
        match self {
            Access::SideBySide => {
                target.is_aligned(|it| [it.point_stride, row_stride(it), it.field_stride])
            }
            Access::Transposed(fields) => target.is_aligned(|it| {
                let field_stride = if fields == 1 { it.field_stride } else { 0 };
                [it.strides[0], row_stride(it), field_stride, it.points * it.point_stride]
            }),
            Access::Singly => false,
        }
    }
}

impl SideAccess<'_> {
    #[inline(always)]
    fn is_side_by_side(&self) -> bool {
        self.access == Access::SideBySide
    }

    /// Whether an outer loop can itself reach the lines.
    #[inline(always)]
    fn suits_an_outer_loop<V: Vector>(&self) -> bool {
        let SideAccess { lines, placement, .. } = self;
        let is_complex = lines.element_bytes == 2 * size_of::<V::Real>();
        if self.is_side_by_side() {
            return is_complex || (lines.segments.len() == 1 && placement.is_complete);
        }
        lanes::<V>() == GATHERED_LANES
            && placement.is_complete
            && placement.offsets.len() <= 2 * MOST_GATHERED_POINTS
            && lines.has_uniform_strides()
            && (is_complex || (lines.segments.len() == 1 && lines.is_contiguous()))
    }
}

impl<'a, V: Vector> PanelRun<'a, V> {
    #[inline(always)]
    pub fn new(transform: &'a LaneTransform<V>, panel: &'a Panel<'a>) -> Self {
        let from = Access::of::<V>(panel, &panel.source, transform.fields);
        let to = Access::of::<V>(panel, &panel.target, transform.fields);
        // Lines that have just been read are in the cache, where ordinary stores are faster.
        let streams = transform.is_streamed && !panel.is_in_place() && to.fills_cache_lines(panel);
        let is_mixed = (from == Access::SideBySide) != (to == Access::SideBySide);
        // A whole tile can wait in the cache only if its points do not compete for the same sets.
        let can_wait = |side: &PanelSide| side.has_near_points() || (is_mixed && side.is_spread());
        let side = |lines: &'a PanelSide, placement, access, is_read: bool| {
            let prefetch = match access {
                _ if !lines.exceeds_cache => Prefetch::Nothing,
                Access::SideBySide if !can_wait(lines) => Prefetch::JustAhead,
                _ if is_read => Prefetch::NextTile,
                _ => Prefetch::Nothing,
            };
            SideAccess { lines, placement, access, prefetch }
        };
        let source = side(&panel.source, &transform.input, from, true);
        let target = side(&panel.target, &transform.output, to, !streams && !panel.is_in_place());
        let sizes = &transform.tile_vectors;
        let wanted = |side: &SideAccess| match side.prefetch {
            Prefetch::JustAhead => sizes.long_runs,
            _ if side.is_side_by_side() && side.lines.exceeds_cache => {
                panel.lines.div_ceil(lanes::<V>()).clamp(sizes.in_l1, sizes.short_runs)
            }
            _ => sizes.in_l1,
        };
        let vectors = wanted(&source).max(wanted(&target));
        PanelRun { transform, panel, source, target, streams, vectors }
    }

    /// Transforms all lines.
    ///
    /// # Safety
    /// The processor has `V`, and the rest is as for
    /// [`LineTransform::apply`](crate::fft::lines::LineTransform::apply).
    #[inline(always)]
    pub unsafe fn run(&self, scratch: LaneScratch) {
        let LaneScratch { work, spare, tile, tables: [input_room, output_room], bursts } = scratch;
        let PanelRun { transform, panel, source, target, streams, .. } = self;
        let [first, last] =
            if transform.trig.is_none() { transform.fourier.outer_loops() } else { [None; 2] };
        let first = first.filter(|_| source.suits_an_outer_loop::<V>());
        let last = last.filter(|_| target.suits_an_outer_loop::<V>() && !streams);
        if first.is_some() && !source.placement.is_complete {
            // SAFETY: the caller lends the scratch.
            unsafe { spare.as_mut_slice().fill(0) };
        }
        let tables = |side: &SideAccess<'a>, legs, room| {
            let spare = (!side.placement.is_complete).then_some(spare);
            AddressTables::new(side.lines, legs, room, transform.tile_vectors.most, spare)
        };
        let mut stages = [
            first.map(|outer| (outer, tables(source, outer.legs::<true>(), input_room))),
            last.map(|outer| (outer, tables(target, outer.legs::<false>(), output_room))),
        ];

        let ends_with_row =
            |side: &SideAccess| side.is_side_by_side() && !side.lines.has_joined_rows(panel.lines);
        let rows = if ends_with_row(source) || ends_with_row(target) { 1 } else { panel.rows };
        let (run, lanes) = (panel.lines * rows, lanes::<V>());
        let wants_full_vectors =
            source.is_side_by_side() || target.is_side_by_side() || first.or(last).is_some();
        let overlaps = wants_full_vectors && run > lanes;
        let room = transform.tile_vectors.most - transform.fields + 1 - panel.fields;
        let whole =
            Tiling { lanes, run, first: 0, taken: run, overlaps, vectors: self.vectors.min(room) };
        // An overlapping vector would stream parts of cache lines, so the rest is left to the end.
        let rest = if overlaps && target.is_side_by_side() && *streams { run % lanes } else { 0 };
        for (first, taken) in [(0, run - rest), (run - rest, rest)] {
            if taken > 0 {
                Tiling { first, taken, ..whole }.for_each(panel, tile, |tile, next| {
                    let work = work.part(0..tile.len() * transform.bytes).start();
                    // SAFETY: the caller lends the lines, and `part` has checked the work buffers.
                    unsafe { self.run_tile(&mut stages, bursts, (tile, next), work) }
                });
            }
        }
    }

    /// A prefetcher for the tile at `next`, which keeps pace with `tile`. `copies` is the number of
    /// sides that no outer loop reaches.
    #[inline(always)]
    fn prefetcher<'b>(
        &self,
        (tile, next): (&[LineVector], Origin),
        copies: usize,
        table: &'b mut [usize],
    ) -> Prefetcher<'b> {
        let (mut bursts, transform) = (BurstList::new(table), self.transform);
        for (side, is_written) in [(&self.source, false), (&self.target, true)] {
            if side.prefetch == Prefetch::NextTile {
                let fields = if let Access::Transposed(fields) = side.access { fields } else { 1 };
                let lines = tile.len() / self.panel.fields * lanes::<V>();
                bursts.add_lines(self.panel, side.lines, next, lines, fields, is_written);
            }
        }
        bursts.add_share(self.panel.upcoming, tile.len() * lanes::<V>());
        let other_loops = copies + usize::from(transform.trig.is_some());
        let others = other_loops * transform.input.offsets.len() / 2;
        bursts.paced_over(tile.len() * (transform.fourier.visited_points() + others))
    }

    /// Transforms one tile. `next` is the position of the tile after it.
    ///
    /// # Safety
    /// As for [`Self::run`], and `work` has a buffer for each vector of the tile.
    #[inline]
    unsafe fn run_tile(
        &self,
        [first_loop, last_loop]: &mut [Option<AddressedLoop<V>>; 2],
        bursts: &mut [usize],
        (tile, next): (&[LineVector], Origin),
        work: *mut u8,
    ) {
        let is_full = tile.iter().all(|vector| vector.lines == lanes::<V>());
        let mut first_loop = first_loop.as_mut().filter(|_| is_full);
        let mut last_loop = last_loop.as_mut().filter(|_| is_full);
        let skips = [first_loop.is_some(), last_loop.is_some()];
        let copies = skips.iter().filter(|&&is_skipped| !is_skipped).count();
        let prefetcher = &mut self.prefetcher((tile, next), copies, bursts);

        // Only lines that lie side by side need the whole tile at once. On the other side a few
        // vectors go at a time, which keeps them in the L1 cache and spreads the traffic to memory.
        let (loads_all, stores_all) =
            (self.source.is_side_by_side(), self.target.is_side_by_side());
        let step = match loads_all == stores_all {
            true => tile.len(),
            false => self.transform.tile_vectors.in_l1.next_multiple_of(self.panel.fields),
        };
        let whole = &LineGroup { start: work, stride: self.transform.bytes, vectors: tile.len() };
        let mut done = 0;
        while done < tile.len() {
            let part = &tile[done..tile.len().min(done + step)];
            let group = &LineGroup { start: whole.buffer(done), vectors: part.len(), ..*whole };
            // SAFETY: the caller lends the lines and the work buffers. Vectors that overlap are all
            // loaded before any is stored.
            unsafe {
                if done == 0 || !loads_all {
                    let (lines, work) = if loads_all { (tile, whole) } else { (part, group) };
                    self.transfer::<true>(first_loop.as_deref_mut(), lines, work, prefetcher);
                }
                self.transform.run(group, skips, prefetcher);
                done += part.len();
                if done == tile.len() || !stores_all {
                    let (lines, work) = if stores_all { (tile, whole) } else { (part, group) };
                    self.transfer::<false>(last_loop.as_deref_mut(), lines, work, prefetcher);
                }
            }
        }
    }

    /// Loads vectors of lines if `LOAD`, or else stores them, by the outer loop if that is given. The
    /// contract is that of [`Self::run_tile`].
    #[inline(always)]
    unsafe fn transfer<const LOAD: bool>(
        &self,
        stage: Option<&mut AddressedLoop<V>>,
        tile: &[LineVector],
        work: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        let side = if LOAD { &self.source } else { &self.target };
        let (is_real, looks_ahead) = (
            side.lines.element_bytes == size_of::<V::Real>(),
            side.prefetch == Prefetch::JustAhead,
        );
        // SAFETY: the side has the access that its layout allows, and an outer loop gets full vectors.
        unsafe {
            match stage {
                Some((outer, tables)) if side.is_side_by_side() && is_real => outer.run::<LOAD>(
                    &tables.side_by_side::<true>(tile, looks_ahead),
                    work,
                    prefetcher,
                ),
                Some((outer, tables)) if side.is_side_by_side() => {
                    outer.run::<LOAD>(
                        &tables.side_by_side::<false>(tile, looks_ahead),
                        work,
                        prefetcher,
                    );
                    if !LOAD {
                        let zeros = &side.placement.zeros;
                        side_by_side::clear(side.lines, tile, zeros.start / 2..zeros.end / 2);
                    }
                }
                Some((outer, tables)) => {
                    if const { lanes::<V>() == GATHERED_LANES } {
                        outer.run::<LOAD>(&tables.gathered(self.panel, tile), work, prefetcher)
                    }
                }
                None => self.copy::<LOAD>(side, tile, work, prefetcher),
            }
        }
    }

    /// Copies vectors of lines from `side` into the work buffers if `LOAD`, or else from those into
    /// `side`. The contract is that of [`Self::run_tile`].
    unsafe fn copy<const LOAD: bool>(
        &self,
        &SideAccess { lines, placement, access, prefetch }: &SideAccess,
        tile: &[LineVector],
        work: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        let (panel, streams, offsets) = (self.panel, !LOAD && self.streams, &placement.offsets[..]);
        let zeros = &offsets[placement.zeros.clone()];
        // SAFETY: the processor has `V`, `access` describes the lines, and all offsets lie in the
        // work buffers. A target that is streamed is aligned.
        unsafe {
            if !zeros.is_empty() {
                simd_loop!(V, prefetcher => { work.clear::<V>(zeros) });
            }
            if access == Access::SideBySide {
                let looks_ahead = prefetch == Prefetch::JustAhead;
                return match streams && tile.iter().all(|it| it.lines == lanes::<V>()) {
                    true => side_by_side::stream::<V>(lines, tile, offsets, work, prefetcher),
                    false => side_by_side::copy::<V, LOAD>(
                        lines,
                        tile,
                        offsets,
                        work,
                        looks_ahead,
                        prefetcher,
                    ),
                };
            }
            let parts = lines.element_bytes / size_of::<V::Real>();
            for segment in lines.segments {
                let reals = |each: usize| segment.first_point * each..segment.range().end * each;
                match access {
                    Access::Transposed(fields)
                        if can_transpose::<V>(segment, fields, lines.element_bytes) =>
                    {
                        let all = if fields == 1 { offsets } else { &placement.interleaved };
                        let run = (fields, &all[reals(fields * parts)]);
                        match streams {
                            true => {
                                transpose::stream::<V>(panel, segment, tile, run, work, prefetcher)
                            }
                            false => transpose::copy::<V, LOAD>(
                                panel, segment, tile, run, work, prefetcher,
                            ),
                        }
                    }
                    _ => {
                        let line = (parts, &offsets[reals(parts)]);
                        transpose::copy_singly::<V, LOAD>(panel, segment, tile, line, work)
                    }
                }
            }
        }
    }
}
