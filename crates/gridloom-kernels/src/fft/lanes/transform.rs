//! The transform of a panel: cutting it into tiles, and loading, transforming and storing each in
//! the way that suits the layout of each side.

use std::ops::Range;

use gridloom_base::memory::Span;

use super::access::LineGroup;
use super::fourier::FourierLanes;
use super::side_by_side;
use super::stage_lines::{AddressTables, GATHERED_LANES};
use super::stages::RadixStages;
use super::tile::{LineVector, MOST_VECTORS, Tiling};
use super::transpose::{can_transpose, copy_singly, transpose};
use super::trig::TrigLanes;
use super::vector::{Point, Vector, lanes, simd_loop};
use crate::fft::lines::{LineSpec, LineTransform};
use crate::fft::panel::{LineSegment, Origin, Panel, PanelSide};
use crate::fft::prefetcher::{BURST_BYTES, BurstList, Prefetcher};
use crate::fft::scratch::ScratchSize;

/// The run of each point that a tile aims at, where lines lie side by side outside the caches.
const FAR_RUN_BYTES: usize = 2 << 10;
/// Such a tile's work buffers take at most this, so that they stay in a core's own caches.
const FAR_TILE_BYTES: usize = 560 << 10;

/// The legs of a butterfly in longer lines would crowd the sets of the L1 cache while it gathers.
const MOST_GATHERED_POINTS: usize = 256;
/// The entries of a table of addresses that a [`LineVector`] takes.
const VECTOR_ENTRIES: usize = size_of::<LineVector>() / size_of::<usize>();

pub(super) struct LaneTransform<V: Vector> {
    fourier: FourierLanes<V>,
    trig: Option<TrigLanes<V>>,
    input: Placement,
    output: Placement,
    /// The most fields of a panel.
    fields: usize,
    /// The size of one vector's work buffer.
    bytes: usize,
    /// The vectors whose work buffers stay in the L1 cache together.
    near_vectors: usize,
    /// The vectors of a tile that gives long runs.
    far_vectors: usize,
    /// The most vectors in any tile.
    most_vectors: usize,
    /// Whether the target is too large for any cache.
    is_streamed: bool,
}

/// Where the reals of the input or of the output lie in the work buffers, as byte offsets.
struct Placement {
    /// For one line.
    offsets: Vec<u32>,
    /// For the interleaved lines of all fields, from the first field's work buffer on.
    interleaved: Vec<u32>,
    /// The reals that are zero in a padded spectrum.
    zeros: Range<usize>,
    /// Whether a panel holds all points.
    is_complete: bool,
}

/// How the lines of one side of a panel get into the lanes, or out of them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    SideBySide,
    /// Contiguous runs, each with the lines of so many fields. Some segments may still go singly.
    Transposed(usize),
    Singly,
}

/// What all tiles of a panel have in common.
struct PanelRun<'a> {
    panel: &'a Panel<'a>,
    from: Access,
    to: Access,
    /// Whether to write with non-temporal stores.
    streams: bool,
}

/// The radix stages, with the addresses at which the first loads full vectors or the last stores them.
type OuterStage<'a, V> = (&'a RadixStages<V>, AddressTables<'a>);

/// The tables that the tiles of a panel fill in turn.
struct PanelTables<'a, V: Vector> {
    first_stage: Option<OuterStage<'a, V>>,
    last_stage: Option<OuterStage<'a, V>>,
    bursts: &'a mut [usize],
}

impl<V: Vector> LaneTransform<V> {
    /// A transform for panels of up to so many `fields`, whose tiles take about `tile_bytes` where
    /// they need no long runs.
    pub fn new(spec: &LineSpec, fields: usize, tile_bytes: usize) -> Self {
        let (line, scale, trig) = spec.decompose();
        let is_strided = !spec.target.faster_than(spec.along).is_empty();
        let stores_lines = trig.is_none() && is_strided;
        let fourier = FourierLanes::<V>::new(line, scale, stores_lines);
        let sides = [&spec.source, &spec.target];
        let parts = sides.map(|side| side.element_bytes / size_of::<V::Real>());
        let trig = trig.map(|trig| TrigLanes::new(&fourier, trig, parts[0]));
        let bytes = fourier.bytes + trig.as_ref().map_or(0, TrigLanes::bytes);
        let [input, output] = std::array::from_fn(|side| {
            let own = [&fourier.input_offsets, &fourier.output_offsets][side];
            let offsets = trig.as_ref().map_or(own, |trig| &trig.offsets[side]).clone();
            let of_all_fields = |point: &[u32]| {
                let of_field = |field| point.iter().map(move |at| at + (field * bytes) as u32);
                (0..fields).flat_map(of_field).collect::<Vec<_>>()
            };
            let (points, zeros) = (offsets.chunks(parts[side]), &spec.zeros()[side]);
            Placement {
                interleaved: points.filter(|_| fields > 1).flat_map(of_all_fields).collect(),
                offsets,
                zeros: zeros.start * parts[side]..zeros.end * parts[side],
                is_complete: zeros.is_empty() && sides[side].count[spec.along] == spec.points()[side],
            }
        });

        let most = (spec.lines().div_ceil(lanes::<V>() / 2)).min(MOST_VECTORS);
        let near_vectors = (crate::knob("NEAR", tile_bytes + tile_bytes / 2) / bytes).clamp(1, most);
        let is_far = |side: &&crate::PassBuffer| {
            side.exceeds_cache && !side.faster_than(spec.along).is_empty()
        };
        let for_runs = (crate::knob("RUN", FAR_RUN_BYTES) / size_of::<Point<V>>()).min(crate::knob("FAR", FAR_TILE_BYTES) / bytes).min(most);
        let far_vectors = if sides.iter().any(is_far) { for_runs } else { 0 }.max(near_vectors);
        let is_streamed = spec.target.is_streamed;
        LaneTransform {
            fourier,
            trig,
            input,
            output,
            fields,
            bytes,
            near_vectors,
            far_vectors,
            most_vectors: Tiling::most_vectors(far_vectors, fields),
            is_streamed,
        }
    }

    /// The bytes of the work buffers for one vector of each field.
    pub fn least_bytes(&self) -> usize {
        self.fields * self.bytes
    }

    /// The most vectors in a tile, the entries of the address tables of one side, and those of the
    /// list of bursts.
    #[inline(always)]
    fn table_lengths(&self) -> [usize; 3] {
        let vectors = self.most_vectors;
        let reals = self.input.offsets.len() + self.output.offsets.len();
        let bursts = vectors * (reals * size_of::<V>() / BURST_BYTES + 4 * lanes::<V>());
        let points = self.input.offsets.len().min(self.output.offsets.len()) / 2;
        [vectors, AddressTables::entries(vectors, points), bursts]
    }

    /// The size of one point of a tile, which stands in for the modes that a padded axis does not keep.
    #[inline(always)]
    fn spare_bytes(&self) -> usize {
        self.most_vectors * size_of::<Point<V>>()
    }

    /// Whether a radix stage can itself reach the lines of a side that has this `access`.
    #[inline(always)]
    fn is_reached_by_stage(&self, side: &PanelSide, access: Access, placement: &Placement) -> bool {
        let is_complex = side.element_bytes == 2 * size_of::<V::Real>();
        let gathers = || {
            lanes::<V>() == GATHERED_LANES
                && placement.is_complete
                && placement.offsets.len() <= 2 * MOST_GATHERED_POINTS
                && side.has_uniform_strides()
                && (is_complex || (side.segments.len() == 1 && side.is_contiguous()))
        };
        self.trig.is_none()
            && if access == Access::SideBySide { is_complex } else { gathers() }
    }

    fn access(&self, panel: &Panel, side: &PanelSide) -> Access {
        let fills_lanes =
            2 * panel.lines >= lanes::<V>() || side.has_joined_rows(panel.lines);
        let transposes = |fields: usize| {
            side.segments.iter().any(|it| can_transpose::<V>(it, fields, side.element_bytes))
        };
        if side.is_side_by_side() && fills_lanes {
            Access::SideBySide
        } else if transposes(1) {
            Access::Transposed(1)
        } else if panel.fields == self.fields && transposes(self.fields) {
            Access::Transposed(self.fields)
        } else {
            Access::Singly
        }
    }

    /// Whether to write with non-temporal stores, which are fast only for whole cache lines.
    fn streams(&self, panel: &Panel, to: Access) -> bool {
        let target = &panel.target;
        let is_aligned = || match to {
            Access::SideBySide => {
                let rows = |it: &LineSegment| if panel.rows == 1 { 0 } else { it.strides[1] };
                target.is_aligned(|it| [it.point_stride, rows(it), it.field_stride])
            }
            Access::Transposed(fields) => target.is_aligned(|it| {
                let field_stride = if fields == 1 { it.field_stride } else { 0 };
                [it.strides[0], it.strides[1], field_stride, it.points * it.point_stride]
            }),
            Access::Singly => false,
        };
        // Lines that have just been read are in the cache, where ordinary stores are faster.
        self.is_streamed && !panel.is_in_place() && is_aligned()
    }

    /// A prefetcher for the contiguous lines of the tile at `next`, which keeps pace with `tile`.
    /// `skips` is as for [`FourierLanes::run`].
    #[inline(always)]
    fn prefetcher<'a>(
        &self,
        PanelRun { panel, from, to, streams }: &PanelRun,
        (tile, next): (&[LineVector], Origin),
        skips: [bool; 2],
        table: &'a mut [usize],
    ) -> Prefetcher<'a> {
        let mut bursts = BurstList::new(table);
        let wants_target = !streams && !panel.is_in_place();
        let sides = [(&panel.source, from, true), (&panel.target, to, wants_target)];
        for (side, &access, is_wanted) in sides {
            if let (Access::Transposed(fields), true) = (access, is_wanted && side.exceeds_cache) {
                bursts.add_lines(panel, side, next, tile.len() / panel.fields * lanes::<V>(), fields);
            }
        }
        let copies = skips.iter().filter(|&&is_skipped| !is_skipped).count();
        let other_loops = copies + usize::from(self.trig.is_some());
        let points = self.fourier.visited_points() + other_loops * self.input.offsets.len() / 2;
        bursts.paced_over(tile.len() * points)
    }

    /// Transforms one tile. `next` is the position of the tile after it.
    ///
    /// # Safety
    /// As for [`LineTransform::apply`], and `work` has a buffer for each vector of the tile.
    #[inline]
    unsafe fn run_tile(
        &self,
        run: &PanelRun,
        PanelTables { first_stage, last_stage, bursts }: &mut PanelTables<V>,
        (tile, next): (&[LineVector], Origin),
        work: *mut u8,
    ) {
        let is_full = tile.iter().all(|vector| vector.lines == lanes::<V>());
        let mut first_stage = first_stage.as_mut().filter(|_| is_full);
        let mut last_stage = last_stage.as_mut().filter(|_| is_full);
        let skips = [first_stage.is_some(), last_stage.is_some()];
        let prefetcher = &mut self.prefetcher(run, (tile, next), skips, bursts);

        // Only lines that lie side by side need the whole tile at once. On the other side a few
        // vectors go at a time, which keeps them in the L1 cache and spreads the traffic to memory.
        let [loads_all, stores_all] = [run.from, run.to].map(|it| it == Access::SideBySide);
        let step = if loads_all == stores_all { tile.len() } else { self.near_vectors.next_multiple_of(run.panel.fields) };
        let whole = &LineGroup { start: work, stride: self.bytes, vectors: tile.len() };
        let mut done = 0;
        // SAFETY: `plan` chose `V` for this processor, and the caller lends the lines and the work
        // buffers. Vectors that overlap are all loaded before any is stored.
        unsafe {
            while done < tile.len() {
                let part = &tile[done..tile.len().min(done + step)];
                let group = &LineGroup { start: whole.buffer(done), vectors: part.len(), ..*whole };
                let (is_first, is_last) = (done == 0, done + part.len() == tile.len());
                if is_first || !loads_all {
                    let (lines, work) = if loads_all { (tile, whole) } else { (part, group) };
                    self.load(run, first_stage.as_deref_mut(), lines, work, prefetcher);
                }
                self.transform(group, skips, prefetcher);
                if is_last || !stores_all {
                    let (lines, work) = if stores_all { (tile, whole) } else { (part, group) };
                    self.store(run, last_stage.as_deref_mut(), lines, work, prefetcher);
                }
                done += part.len();
            }
        }
    }

    /// Loads vectors of lines, by the first stage if that is given. The contract is that of
    /// [`Self::run_tile`].
    #[inline(always)]
    unsafe fn load(
        &self,
        &PanelRun { panel, from, .. }: &PanelRun,
        stage: Option<&mut OuterStage<V>>,
        tile: &[LineVector],
        work: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the source has the access that its layout allows, and a stage gets full vectors.
        unsafe {
            match stage {
                Some((stages, tables)) if from == Access::SideBySide => {
                    let lines = tables.side_by_side(tile, panel.source.exceeds_cache);
                    stages.load_first(&lines, work, prefetcher)
                }
                Some((stages, tables)) => {
                    if const { lanes::<V>() == GATHERED_LANES } {
                        stages.load_first(&tables.gathered(panel, tile), work, prefetcher)
                    }
                }
                None => self.transfer::<true>(panel, from, tile, work, false, prefetcher),
            }
        }
    }

    /// Stores vectors of lines, by the last stage if that is given. The contract is that of
    /// [`Self::run_tile`].
    #[inline(always)]
    unsafe fn store(
        &self,
        &PanelRun { panel, to, streams, .. }: &PanelRun,
        stage: Option<&mut OuterStage<V>>,
        tile: &[LineVector],
        work: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the target has the access and the alignment that its layout allows, and a stage
        // gets full vectors.
        unsafe {
            match stage {
                Some((stages, tables)) if to == Access::SideBySide => {
                    let lines = tables.side_by_side(tile, panel.target.exceeds_cache);
                    stages.store_last(work, &lines, prefetcher);
                    let reals = &self.output.zeros;
                    side_by_side::clear(&panel.target, tile, reals.start / 2..reals.end / 2);
                }
                Some((stages, tables)) => {
                    if const { lanes::<V>() == GATHERED_LANES } {
                        stages.store_last(work, &tables.gathered(panel, tile), prefetcher)
                    }
                }
                None => self.transfer::<false>(panel, to, tile, work, streams, prefetcher),
            }
        }
    }

    /// Transforms the lines in the work buffers, as many at a time as stay in the L1 cache. `skips`
    /// is as for [`FourierLanes::run`].
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned, and has `self.bytes` that nobody else uses.
    unsafe fn transform(
        &self,
        work: &LineGroup,
        skips: [bool; 2],
        prefetcher: &mut Prefetcher,
    ) {
        let mut first = 0;
        while first < work.vectors {
            let vectors = self.near_vectors.min(work.vectors - first);
            let group = &LineGroup { start: work.buffer(first), vectors, stride: self.bytes };
            // SAFETY: the group is a part of the caller's work buffers.
            unsafe {
                match &self.trig {
                    Some(trig) => trig.run(&self.fourier, group, prefetcher),
                    None => self.fourier.run(group, skips, prefetcher),
                }
            }
            first += vectors;
        }
    }

    /// Copies a tile from the source into the work buffers if `LOAD`, or else from those into the
    /// target. The contract is that of [`Self::run_tile`].
    unsafe fn transfer<const LOAD: bool>(
        &self,
        panel: &Panel,
        access: Access,
        tile: &[LineVector],
        work: &LineGroup,
        streams: bool,
        prefetcher: &mut Prefetcher,
    ) {
        let (side, placement) =
            if LOAD { (&panel.source, &self.input) } else { (&panel.target, &self.output) };
        let offsets = &placement.offsets[..];
        let zeros = &offsets[placement.zeros.clone()];
        // SAFETY: the processor has `V`, `access` describes the lines, and all offsets lie in the
        // work buffers.
        unsafe {
            if !zeros.is_empty() {
                simd_loop!(V, prefetcher => { work.clear::<V>(zeros) });
            }
            if access == Access::SideBySide {
                return match !LOAD && streams && tile.iter().all(|it| it.lines == lanes::<V>()) {
                    true => side_by_side::stream::<V>(side, tile, offsets, work, prefetcher),
                    false => side_by_side::copy::<V, LOAD>(side, tile, offsets, work, prefetcher),
                };
            }
            let parts = side.element_bytes / size_of::<V::Real>();
            for segment in side.segments {
                let reals = |each: usize| segment.first_point * each..segment.range().end * each;
                match access {
                    Access::Transposed(fields)
                        if can_transpose::<V>(segment, fields, side.element_bytes) =>
                    {
                        let all = if fields == 1 { offsets } else { &placement.interleaved };
                        let run = (fields, &all[reals(fields * parts)]);
                        transpose::<V, LOAD>(panel, segment, tile, run, work, streams, prefetcher)
                    }
                    _ => {
                        let line = (parts, &offsets[reals(parts)]);
                        copy_singly::<V, LOAD>(panel, segment, tile, line, work)
                    }
                }
            }
        }
    }
}

impl<V: Vector> LineTransform for LaneTransform<V> {
    fn scratch_size(&self) -> ScratchSize {
        let [vectors, tables, bursts] = self.table_lengths();
        let addresses = vectors * VECTOR_ENTRIES + 2 * tables + bursts;
        ScratchSize { bytes: self.spare_bytes() + vectors * self.bytes, addresses }
    }

    unsafe fn apply(&self, panel: &Panel, work: Span, addresses: &mut [usize]) {
        let Panel { source, target, lines, rows, .. } = panel;
        let (from, to) = (self.access(panel, source), self.access(panel, target));
        let streams = self.streams(panel, to);
        let (reads_rows, writes_rows) = (from == Access::SideBySide, to == Access::SideBySide);

        let [vectors, table_length, burst_length] = self.table_lengths();
        let (tile, rest) = addresses.split_at_mut(vectors * VECTOR_ENTRIES);
        let (input_table, rest) = rest.split_at_mut(table_length);
        let (output_table, rest) = rest.split_at_mut(table_length);
        let [first, last] = self.fourier.outer_stages();
        let first = first
            .filter(|it| it.can_load() && self.is_reached_by_stage(source, from, &self.input));
        let last = last.filter(|it| {
            it.can_store() && self.is_reached_by_stage(target, to, &self.output) && !streams
        });
        let (spare, work) = (work.part(0..self.spare_bytes()), work.part(self.spare_bytes()..work.len()));
        let tables = |side, legs, placement: &Placement, room| {
            AddressTables::new(side, legs, room, vectors, (!placement.is_complete).then_some(spare))
        };
        if first.is_some() && !self.input.is_complete {
            // SAFETY: the caller lends the work memory, of which this is a part.
            unsafe { spare.as_mut_slice().fill(0) };
        }
        let run = PanelRun { panel, from, to, streams };
        let mut tables = PanelTables {
            first_stage: first.map(|it| (it, tables(source, &it.input_legs, &self.input, input_table))),
            last_stage: last.map(|it| (it, tables(target, &it.output_legs, &self.output, output_table))),
            bursts: &mut rest[..burst_length],
        };

        let ends_with_row = (reads_rows && !source.has_joined_rows(*lines))
            || (writes_rows && !target.has_joined_rows(*lines));
        let is_far = (reads_rows && source.exceeds_cache)
            || (writes_rows && target.exceeds_cache);
        let length = if ends_with_row { *lines } else { lines * rows };
        let whole = Tiling {
            lanes: lanes::<V>(),
            run: length,
            first: 0,
            taken: length,
            overlaps: (reads_rows || writes_rows || first.or(last).is_some()) && length > lanes::<V>(),
            vectors: (if is_far { self.far_vectors } else { self.near_vectors })
                .min(vectors - self.fields + 1 - panel.fields),
        };
        // An overlapping vector would stream parts of cache lines, so the rest is left to the end.
        let rest = if whole.overlaps && writes_rows && streams { length % lanes::<V>() } else { 0 };
        let parts = [(0, length - rest), (length - rest, rest)];
        for (first, taken) in parts.into_iter().filter(|&(_, taken)| taken > 0) {
            Tiling { first, taken, ..whole }.for_each(panel, bytemuck::cast_slice_mut(tile), |tile, next| {
                let work = work.part(0..tile.len() * self.bytes).start();
                // SAFETY: the caller lends the lines, and `part` has checked the work buffers.
                unsafe { self.run_tile(&run, &mut tables, (tile, next), work) }
            });
        }
    }
}
