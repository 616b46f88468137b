//! A sweep: the transform of one axis of a block. It loads a tile of lines, transforms it and
//! stores it.
//!
//! Loading unpacks messages and storing packs them, so neither takes a trip through memory of its
//! own. Where the transform can use the lines as they lie, it bypasses the tile buffers.

use std::mem::replace;
use std::slice;

use gridloom_base::geometry::{Dims, Region, filled};
use gridloom_base::memory::{CACHE_LINE, Span};
use gridloom_base::{Direction, Result};

use super::lines::{Batch, LineSpec, LineTransform, Lines};
use super::panel::{LineSegment, Origin, PanelAxes, spread_over_modes};
use super::planner::LinePlanner;
use super::prefetcher::Prefetcher;
use super::scratch::{ScratchSize, SweepTables};
use super::tile::TileBuffer;
use crate::KernelOptions;
use crate::pass_buffer::PassBuffer;
use crate::storage::Storage;

/// A larger tile would not stay in the cache.
const MOST_TILE_BYTES: usize = 512 << 10;
/// Main memory is slow to read or write in shorter runs.
const FAR_RUN_BYTES: usize = 4 * CACHE_LINE;
/// Non-temporal stores to part of a cache line are very slow. Only a run this long makes up for
/// them.
const LONG_RUN_BYTES: usize = 4 << 10;

/// A planned sweep: its kernel, the size of its tiles, and the tile buffer of each side.
pub(super) struct Sweep {
    axes: PanelAxes,
    /// The order in which panels are visited, slowest axis first.
    order: Dims,
    transform: Box<dyn LineTransform>,
    /// The lines in a tile.
    tile_lines: usize,
    /// The lines in a prefetch group: the consecutive tiles of a row that are prefetched together.
    group_lines: usize,
    input: TileBuffer,
    output: TileBuffer,
}

impl Sweep {
    pub fn new(
        axis: usize,
        source: &PassBuffer,
        target: &PassBuffer,
        spec: LineSpec,
        planner: &mut LinePlanner,
        KernelOptions { simd, tile_bytes }: KernelOptions,
    ) -> Result<Sweep> {
        let simd = simd.checked();
        let strided = PassBuffer::strided(axis, source, target);
        let across = strided.across(axis);
        let down = strided.fastest_axes().find(|&other| other != axis && Some(other) != across);
        let side_by_side = across.map_or(1, |across| source.count[across]);
        let transform = planner.plan(spec, side_by_side, simd)?;
        let LineSpec { axis: task, direction, .. } = spec;
        let lanes = transform.lanes();

        let line_bytes = task.points * source.element_bytes.min(target.element_bytes);
        // Doubles a number of lines until they fill a tile, and cover runs of `run_bytes` on a side
        // where they lie side by side.
        let widened = |mut lines: usize, side: &PassBuffer, run_bytes: usize| {
            let is_strided = side.fastest_axes().next() == across;
            let is_short = |lines| is_strided && lines * side.element_bytes < run_bytes;
            while (lines * line_bytes < tile_bytes || is_short(lines))
                && 2 * lines * line_bytes <= MOST_TILE_BYTES
            {
                lines *= 2;
            }
            lines
        };
        let run_bytes =
            |side: &PassBuffer| if side.exceeds_cache { FAR_RUN_BYTES } else { CACHE_LINE };
        let tile_lines = widened(lanes.unwrap_or(1), source, CACHE_LINE);
        let tile_lines = widened(tile_lines, target, run_bytes(target));
        let tile = |side: &PassBuffer, is_spectral: bool| {
            let band = task.band().filter(|_| is_spectral);
            let is_long = side.count[axis] * side.element_bytes >= CACHE_LINE;
            let is_contiguous = side.fastest_axes().next() == Some(axis);
            let lanes = lanes.filter(|_| !(transform.can_transpose() && is_contiguous && is_long));
            let is_real = task.is_halved && !is_spectral;
            TileBuffer::new(side, axis, band, is_real, tile_lines.min(side_by_side), lanes, simd)
        };
        let input = tile(source, direction == Direction::Backward);
        let output = tile(target, direction == Direction::Forward);
        Ok(Sweep {
            axes: PanelAxes { along: axis, across, down },
            order: strided.order,
            transform,
            tile_lines,
            group_lines: widened(tile_lines, source, run_bytes(source)),
            input,
            output,
        })
    }

    pub fn scratch_size(&self) -> ScratchSize {
        let cache_lines = |tile: &TileBuffer| {
            let bytes = self.group_lines * tile.points() * tile.element_bytes;
            if tile.exceeds_cache && bytes <= MOST_TILE_BYTES { 2 * bytes / CACHE_LINE } else { 0 }
        };
        ScratchSize {
            bytes: self.input.bytes + self.output.bytes + self.transform.scratch_bytes(),
            addresses: self
                .transform
                .lanes()
                .map_or(0, |_| self.input.points().max(self.output.points())),
            prefetched_lines: cache_lines(&self.input) + cache_lines(&self.output),
        }
    }

    /// Transforms the lines of `block` from `source` into `target`. `buffers` is the memory for the
    /// tile buffers and the transform's scratch.
    ///
    /// # Safety
    /// All three memories are live and aligned for their elements. Nobody else writes the block in
    /// `source`, or uses `buffers` or the block in `target`. A line of the target overlaps no other
    /// line of the source.
    pub unsafe fn run(
        &self,
        block: &Region,
        source: &Storage,
        target: &Storage,
        buffers: Span,
        tables: &mut SweepTables,
    ) {
        let block = block.with_range(self.axes.along, 0..self.input.stored_points());
        let mut extent = filled(1, block.count.len());
        for axis in [self.axes.along].into_iter().chain(self.axes.across).chain(self.axes.down) {
            extent[axis] = block.count[axis];
        }
        for panel in block.tiles(&extent, &self.order).iter() {
            // SAFETY: the panel is a part of the block that the caller lends.
            unsafe { self.run_panel(panel, source, target, buffers, tables) };
        }
    }

    /// Cuts `panel` until every patch holds a segment of all its lines and vectors are full, and
    /// transforms each part. The contract is that of [`Self::run`], for the lines of `panel`.
    unsafe fn run_panel(
        &self,
        panel: Region,
        source: &Storage,
        target: &Storage,
        buffers: Span,
        tables: &mut SweepTables,
    ) {
        let output = panel.with_range(self.axes.along, 0..self.output.stored_points());
        let (source_bytes, target_bytes) = (self.input.element_bytes, self.output.element_bytes);
        let border = (self.axes.find_segments(&panel, source, source_bytes, &mut tables.sources))
            .or_else(|| self.axes.find_segments(&output, target, target_bytes, &mut tables.targets))
            .or_else(|| self.end_of_full_vectors(&panel));
        // SAFETY: each half is a part of the caller's panel. Without a border, `tables` lists the
        // panel's own segments.
        unsafe {
            let Some((axis, index)) = border else {
                let (lines, rows) = self.axes.size(&panel);
                return self.run_tiles(lines, rows, buffers, tables);
            };
            for half in panel.cut(axis, index) {
                self.run_panel(half, source, target, buffers, tables);
            }
        }
    }

    /// The axis and index at which to cut off the lines that do not fill a last vector.
    fn end_of_full_vectors(&self, panel: &Region) -> Option<(usize, usize)> {
        let (lanes, across) = self.transform.lanes().zip(self.axes.across)?;
        let (lines, left_over) = (panel.count[across], panel.count[across] % lanes);
        (lines > lanes && left_over > 0).then(|| (across, panel.range(across).end - left_over))
    }

    /// Transforms a panel of `rows` rows of `lines` lines, whose segments are in `tables`. The
    /// contract is that of [`Self::run`], for the lines in those segments.
    unsafe fn run_tiles(&self, lines: usize, rows: usize, buffers: Span, tables: &mut SweepTables) {
        let SweepTables { sources, targets, read_addresses, write_addresses, prefetched } = tables;
        let after = |bytes| buffers.part(bytes..buffers.len());
        let (input_tile, output_tile) =
            (self.input.placed(buffers), self.output.placed(after(self.input.bytes)));
        let scratch =
            after(self.input.bytes + self.output.bytes).part(0..self.transform.scratch_bytes());
        let lanes = self.transform.lanes();

        if let Some(lanes) = lanes {
            // SAFETY: the tile buffers are this thread's. `run_panel` has cut off the full vectors,
            // so a panel with spare lanes has no other lines.
            unsafe { self.input.clear_spare_lanes(&input_tile, lines, lanes) };
        }
        if let Some(band) = &self.input.band {
            spread_over_modes(sources, band, false);
            // SAFETY: the tile buffers are this thread's, and hold all modes. No transform changes
            // its input, so the zeros last for the whole panel.
            unsafe { self.input.clear(&input_tile, band.cleared(false)) };
        }
        if let Some(band) = &self.output.band {
            spread_over_modes(targets, band, true);
        }

        // Decide for the whole panel whether the transform bypasses each tile buffer.
        let reads_directly = self.input.can_bypass(sources, lines, lanes);
        let overwrites_itself = reads_directly && targets[0].start == sources[0].start;
        let is_aligned = self.output.is_aligned(targets, lines);
        let is_long = |segment: &LineSegment| {
            segment.point_stride == self.output.element_bytes
                && segment.points * segment.point_stride >= LONG_RUN_BYTES
        };
        // Lines that have just been read are in the cache, where ordinary stores are faster.
        let streams = self.output.is_streamed
            && !overwrites_itself
            && (is_aligned || targets.iter().all(is_long));
        let writes_directly = self.output.can_bypass(targets, lines, lanes)
            && match lanes {
                Some(_) => !streams || (is_aligned && self.output.are_contiguous),
                None => !streams && !overwrites_itself,
            };
        let read = if reads_directly { &sources[..] } else { slice::from_ref(&input_tile) };
        let written = if writes_directly { &targets[..] } else { slice::from_ref(&output_tile) };
        let from = self.input.lines(read, read_addresses);
        let to = Lines {
            streams: writes_directly && streams,
            ..self.output.lines(written, write_addresses)
        };

        // List the cache lines of the first prefetch group. The others lie at a distance from it.
        let (needs, group_lines) = (self.scratch_size(), self.group_lines.min(lines));
        prefetched.clear();
        let mut list = |segments: &[LineSegment], is_wanted: bool| {
            let cache_lines = segments.iter().flat_map(|segment| segment.cache_lines(group_lines));
            let room = if is_wanted { needs.prefetched_lines - prefetched.len() } else { 0 };
            cache_lines.take(room).for_each(|address| prefetched.push(address));
            prefetched.len()
        };
        let source_entries = list(sources, self.input.exceeds_cache);
        list(targets, self.output.exceeds_cache && !streams && !overwrites_itself);

        let mut batch = Batch { from, to, lines, scratch };
        let mut run_tile = |origin: Origin, prefetcher: &mut Prefetcher| {
            let lines = self.tile_lines.min(lines - origin.line);
            batch.lines = lines;
            if reads_directly {
                batch.from.origin = origin;
            }
            if writes_directly {
                batch.to.origin = origin;
            }
            // SAFETY: `find_segments` has checked the bounds of the lines, which the caller lends
            // with the tile buffers. The transform bypasses a buffer only for a layout that it
            // accepts.
            unsafe {
                if !reads_directly {
                    self.input.transfer::<true>(&input_tile, sources, origin, lines, false);
                }
                self.transform.apply(&batch, prefetcher);
                if let Some(band) = &self.output.band {
                    self.output.clear(&output_tile, band.cleared(true));
                }
                if !writes_directly {
                    self.output.transfer::<false>(&output_tile, targets, origin, lines, streams);
                }
            }
        };
        let mut shift = 0;
        for row in 0..rows {
            for first in (0..lines).step_by(group_lines) {
                // The next panel most often lies just past the end of this one.
                let next = match first + group_lines {
                    line if line < lines || rows == 1 => Origin { line, row },
                    _ => Origin { line: 0, row: row + 1 },
                };
                // The prefetcher adds the source's distance to every address. The target has other
                // strides, so its addresses are shifted by the difference.
                let distance = sources[0].distance(next);
                let last_shift =
                    replace(&mut shift, targets[0].distance(next).wrapping_sub(distance));
                for address in &mut prefetched[source_entries..] {
                    *address = address.wrapping_add(shift).wrapping_sub(last_shift);
                }
                let mut prefetcher = Prefetcher::new(prefetched, distance);
                for line in (first..lines.min(first + group_lines)).step_by(self.tile_lines) {
                    run_tile(Origin { line, row }, &mut prefetcher);
                }
            }
        }
    }
}
