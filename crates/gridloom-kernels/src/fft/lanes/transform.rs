//! The planned transform of vectors of lines: its work buffers, and the sizes of its tiles.

use std::ops::Range;

use gridloom_base::memory::Span;

use super::access::LineGroup;
use super::fourier::FourierLanes;
use super::panel_run::PanelRun;
use super::short_lines::ShortLines;
use super::stage_lines::AddressTables;
use super::stages::Radices;
use super::tile::{LineVector, MOST_VECTORS, Tiling, tail_lines};
use super::trig::TrigLanes;
use super::vector::{Point, Vector, lanes};
use crate::KernelOptions;
use crate::fft::lines::{LineSpec, LineTransform, Tail};
use crate::fft::panel::{Panel, PanelSide};
use crate::fft::prefetcher::{BURST_BYTES, Prefetcher};
use crate::fft::scratch::ScratchSize;
use crate::pass_buffer::PassBuffer;

/// The run of each point that a tile aims at, where lines lie side by side outside the caches: if
/// the points compete for cache sets, and if they do not.
const LONG_RUN_BYTES: usize = 2 << 10;
const SHORT_RUN_BYTES: usize = 512;
/// Such a tile's work buffers take at most this, so that they stay in a core's own caches.
const MOST_TILE_BYTES: usize = 560 << 10;
/// They may take this to reach the short runs, since even shorter ones cost more than leaving those
/// caches does.
const MOST_SHORT_RUN_TILE_BYTES: usize = 2200 << 10;
/// The rows that are transformed before their [tails](LineTransform::tail) take about this.
const TAIL_BYTES: usize = 128 << 10;

pub(super) struct LaneTransform<V: Vector> {
    pub fourier: FourierLanes<V>,
    pub trig: Option<TrigLanes<V>>,
    pub input: Placement,
    pub output: Placement,
    /// The most fields of a panel.
    pub fields: usize,
    /// The size of one vector's work buffer.
    pub bytes: usize,
    pub tile_vectors: TileVectors,
    /// Whether the target is too large for any cache.
    pub is_streamed: bool,
}

/// The sizes of tiles, in vectors.
#[derive(Clone, Copy)]
pub(super) struct TileVectors {
    /// As many as have their work buffers in the L1 cache together.
    pub in_l1: usize,
    /// For runs of [`SHORT_RUN_BYTES`].
    pub short_runs: usize,
    /// For runs of [`LONG_RUN_BYTES`].
    pub long_runs: usize,
    /// The most in any tile.
    pub most: usize,
}

/// Where the reals of the input or of the output lie in the work buffers, as byte offsets.
pub(super) struct Placement {
    /// For one line.
    pub offsets: Vec<u32>,
    /// For the interleaved lines of all fields, from the first field's work buffer on.
    pub interleaved: Vec<u32>,
    /// The reals that are zero in a padded spectrum.
    pub zeros: Range<usize>,
    /// Whether a panel holds all points.
    pub is_complete: bool,
}

/// A transform's part of a thread's scratch.
pub(super) struct LaneScratch<'a> {
    /// A work buffer for each vector of a tile.
    pub work: Span,
    /// Room for one point of a tile, which stands in for the modes that a padded axis does not keep.
    pub spare: Span,
    pub tile: &'a mut [LineVector],
    /// Room for the [`AddressTables`] of the source and of the target.
    pub tables: [&'a mut [usize]; 2],
    pub bursts: &'a mut [usize],
}

impl<V: Vector> LaneTransform<V> {
    /// A transform for panels of up to so many `fields`, whose tiles take about `tile_bytes` where
    /// they need no long runs.
    pub fn new(
        spec: &LineSpec,
        fields: usize,
        KernelOptions { simd, tile_bytes }: KernelOptions,
    ) -> Self {
        let (line, scale, trig) = spec.decompose();
        let is_strided = |side: &PassBuffer| !side.faster_than(spec.along).is_empty();
        let fourier = FourierLanes::<V>::new(line, scale, Radices::new(simd));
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
            let has_all_points = sides[side].count[spec.along] == spec.points()[side];
            Placement {
                interleaved: points.filter(|_| fields > 1).flat_map(of_all_fields).collect(),
                offsets,
                zeros: zeros.start * parts[side]..zeros.end * parts[side],
                is_complete: zeros.is_empty() && has_all_points,
            }
        });

        let useful = (spec.lines().div_ceil(lanes::<V>() / 2)).min(MOST_VECTORS);
        let in_l1 = (tile_bytes / bytes).clamp(1, useful);
        let needs_runs = sides.iter().any(|side| side.exceeds_cache && is_strided(side));
        let vectors = |run_bytes: usize, most_bytes: usize| {
            let wanted = if needs_runs { run_bytes / size_of::<Point<V>>() } else { 0 };
            wanted.min(most_bytes / bytes).clamp(in_l1, useful)
        };
        let short_runs = vectors(SHORT_RUN_BYTES, MOST_SHORT_RUN_TILE_BYTES);
        let long_runs = vectors(LONG_RUN_BYTES, MOST_TILE_BYTES).max(short_runs);
        let most = Tiling::most_vectors(long_runs, fields);
        let tile_vectors = TileVectors { in_l1, short_runs, long_runs, most };
        let is_streamed = spec.target.is_streamed;
        LaneTransform { fourier, trig, input, output, fields, bytes, tile_vectors, is_streamed }
    }

    /// The entries of the scratch's table that go to the tile, to the addresses of one side, and to
    /// the bursts.
    #[inline(always)]
    fn table_entries(&self) -> [usize; 3] {
        let (vectors, reals) =
            (self.tile_vectors.most, [&self.input, &self.output].map(|it| it.offsets.len()));
        [
            vectors * size_of::<LineVector>() / size_of::<usize>(),
            AddressTables::entries(vectors, reals[0].max(reals[1]) / 2),
            vectors * ((reals[0] + reals[1]) * size_of::<V>() / BURST_BYTES + 4 * lanes::<V>()),
        ]
    }

    /// Transforms the lines in the work buffers, as many at a time as stay in the L1 cache. `skips`
    /// is as for [`FourierLanes::run`].
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned, and has `self.bytes` that nobody else uses.
    pub unsafe fn run(&self, work: &LineGroup, skips: [bool; 2], prefetcher: &mut Prefetcher) {
        let mut first = 0;
        while first < work.vectors {
            let vectors = self.tile_vectors.in_l1.min(work.vectors - first);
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
}

impl<V: Vector> LineTransform for LaneTransform<V> {
    fn scratch_size(&self) -> ScratchSize {
        let [tile, tables, bursts] = self.table_entries();
        let bytes = self.tile_vectors.most * (size_of::<Point<V>>() + self.bytes);
        ScratchSize { bytes, addresses: tile + 2 * tables + bursts, upcoming: 0 }
    }

    fn tail(&self, panel: &Panel) -> Option<Tail> {
        let ends_with_row =
            |side: &PanelSide| side.is_side_by_side() && !side.has_joined_rows(panel.lines);
        let lines = tail_lines(panel.lines, panel.rows, lanes::<V>());
        // Rows go together as far as they stay in the cache until their tails follow.
        let row_bytes = panel.lines * self.bytes / lanes::<V>();
        (lines > 0 && (ends_with_row(&panel.source) || ends_with_row(&panel.target))).then(|| {
            Tail { lines, rows: (TAIL_BYTES / row_bytes).max(1).next_multiple_of(lanes::<V>()) }
        })
    }

    unsafe fn apply(&self, panel: &Panel, work: Span, addresses: &mut [usize]) {
        let is_plain = self.trig.is_none() && self.input.is_complete && self.output.is_complete;
        if let Some(short_lines) = self.fourier.short_lines()
            && is_plain
            && !self.is_streamed
            && ShortLines::<V>::suits(panel)
        {
            // SAFETY: `plan` chose `V` for this processor, and the caller lends the lines.
            return unsafe { short_lines.run(panel) };
        }
        let [tile, tables, bursts] = self.table_entries();
        let (tile, rest) = addresses.split_at_mut(tile);
        let (input, rest) = rest.split_at_mut(tables);
        let (output, rest) = rest.split_at_mut(tables);
        let spare_bytes = self.tile_vectors.most * size_of::<Point<V>>();
        let scratch = LaneScratch {
            spare: work.part(0..spare_bytes),
            work: work.part(spare_bytes..work.len()),
            tile: bytemuck::cast_slice_mut(tile),
            tables: [input, output],
            bursts: &mut rest[..bursts],
        };
        // SAFETY: `plan` chose `V` for this processor, and the caller lends the lines and `work`.
        unsafe { PanelRun::new(self, panel).run(scratch) }
    }
}
