//! The transform of one axis of a block: load a tile of lines, transform it, store it.
//!
//! Loading unpacks and storing packs, so neither is a sweep of its own. Where the transform can
//! reach the lines as they lie, it reads or writes them there instead of in a tile.

use std::mem::replace;

use super::axis::Axis;
use super::lines::{Batch, Direction, Line, LinePlanner, LineTransform, Lines};
use super::lookahead::Lookahead;
use super::scratch::{Lists, Needs};
use super::tile::Tile;
use super::tiling::{Origin, Part, SheetAxes, spread};
use crate::KernelOptions;
use crate::PassBuffer;
use crate::Result;
use crate::geometry::{Dims, Region, filled};
use crate::memory::{CACHE_LINE, Span};
use crate::storage::Storage;

/// A larger tile would not stay in the cache.
const MOST_TILE_BYTES: usize = 512 << 10;
/// Main memory is slow to read or write in shorter runs.
const FAR_RUN_BYTES: usize = 4 * CACHE_LINE;
/// Streaming a part of a cache line is very slow, which only so long a run makes up for.
const LONG_RUN_BYTES: usize = 4 << 10;

pub(super) struct Sweep {
    axes: SheetAxes,
    /// The order in which sheets are visited.
    order: Dims,
    transform: Box<dyn LineTransform>,
    /// The lines in a tile, and in a stretch: the tiles that are prefetched together.
    tile_lines: usize,
    stretch_lines: usize,
    input: Tile,
    output: Tile,
}

impl Sweep {
    pub fn new(
        (axis, task): (usize, Axis),
        (source, sink): (&PassBuffer, &PassBuffer),
        (direction, scale_power): (Direction, f64),
        planner: &mut LinePlanner,
        KernelOptions { simd, tile_bytes }: KernelOptions,
    ) -> Result<Sweep> {
        let strided = PassBuffer::strided(axis, source, sink);
        let across = strided.across(axis);
        let down = strided.fastest_axes().find(|&other| other != axis && Some(other) != across);
        let line = Line {
            axis: task,
            element_bytes: source.element_bytes,
            direction,
            scale_power,
            side_by_side: across.map_or(1, |across| source.count[across]),
        };
        let transform = planner.plan(line, simd)?;
        let lanes = transform.lanes();

        let line_bytes = task.points * source.element_bytes.min(sink.element_bytes);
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
        let run_bytes = |side: &PassBuffer| if side.is_far { FAR_RUN_BYTES } else { CACHE_LINE };
        let tile_lines = widened(lanes.unwrap_or(1), source, CACHE_LINE);
        let tile_lines = widened(tile_lines, sink, run_bytes(sink));
        let tile = |side: &PassBuffer, is_spectral: bool| {
            let band = task.band().filter(|_| is_spectral);
            let is_long = side.count[axis] * side.element_bytes >= CACHE_LINE;
            let is_contiguous = side.fastest_axes().next() == Some(axis);
            let lanes = lanes.filter(|_| !(transform.can_transpose() && is_contiguous && is_long));
            let side = (side, band, task.is_halved && !is_spectral);
            Tile::new(side, (axis, tile_lines.min(line.side_by_side)), lanes, simd)
        };
        let input = tile(source, direction == Direction::Backward);
        let output = tile(sink, direction == Direction::Forward);
        Ok(Sweep {
            axes: SheetAxes { along: axis, across, down },
            order: strided.order,
            transform,
            tile_lines,
            stretch_lines: widened(tile_lines, source, run_bytes(source)),
            input,
            output,
        })
    }

    pub fn needs(&self) -> Needs {
        let cache_lines = |tile: &Tile| {
            let bytes = self.stretch_lines * tile.points() * tile.element_bytes;
            if tile.is_far && bytes <= MOST_TILE_BYTES { 2 * bytes / CACHE_LINE } else { 0 }
        };
        Needs {
            bytes: self.input.bytes + self.output.bytes + self.transform.scratch_bytes(),
            addresses: self
                .transform
                .lanes()
                .map_or(0, |_| self.input.points().max(self.output.points())),
            prefetched_lines: cache_lines(&self.input) + cache_lines(&self.output),
        }
    }

    /// Transforms the lines of `block`, from the first storage into the second.
    ///
    /// # Safety
    /// The memories are live, and nobody else uses this block's part of the sink or the tiles.
    pub unsafe fn run(
        &self,
        block: &Region,
        storages: [&Storage; 2],
        tiles: Span,
        lists: &mut Lists,
    ) {
        let block = block.with_range(self.axes.along, 0..self.input.stored_points());
        let mut extent = filled(1, block.count.len());
        for axis in [self.axes.along].into_iter().chain(self.axes.across).chain(self.axes.down) {
            extent[axis] = block.count[axis];
        }
        for sheet in block.tiles(&extent, &self.order).iter() {
            // SAFETY: as promised.
            unsafe { self.run_sheet(sheet, storages, tiles, lists) };
        }
    }

    /// Cuts the sheet until each patch holds a part of all its lines, and vectors are full.
    unsafe fn run_sheet(
        &self,
        sheet: Region,
        [from, to]: [&Storage; 2],
        tiles: Span,
        lists: &mut Lists,
    ) {
        let output = sheet.with_range(self.axes.along, 0..self.output.stored_points());
        let (source, sink) = ((from, self.input.element_bytes), (to, self.output.element_bytes));
        let border = (self.axes.find_parts(&sheet, source, &mut lists.sources))
            .or_else(|| self.axes.find_parts(&output, sink, &mut lists.sinks))
            .or_else(|| self.end_of_full_vectors(&sheet));
        // SAFETY: as promised to `run`.
        unsafe {
            let Some(border) = border else {
                return self.run_tiles(self.axes.size(&sheet), tiles, lists);
            };
            for half in sheet.cut(border) {
                self.run_sheet(half, [from, to], tiles, lists);
            }
        }
    }

    fn end_of_full_vectors(&self, sheet: &Region) -> Option<(usize, usize)> {
        let (lanes, across) = self.transform.lanes().zip(self.axes.across)?;
        let (lines, left_over) = (sheet.count[across], sheet.count[across] % lanes);
        (lines > lanes && left_over > 0).then(|| (across, sheet.range(across).end - left_over))
    }

    /// Runs a sheet of `rows` rows of `lines` lines, whose parts are in `lists`.
    unsafe fn run_tiles(&self, (lines, rows): (usize, usize), tiles: Span, lists: &mut Lists) {
        let Lists { sources, sinks, addresses, prefetched } = lists;
        let after = |bytes| tiles.part(bytes..tiles.len());
        let (input_tile, output_tile) =
            (self.input.placed(tiles), self.output.placed(after(self.input.bytes)));
        let scratch =
            after(self.input.bytes + self.output.bytes).part(0..self.transform.scratch_bytes());
        let lanes = self.transform.lanes();

        if let Some(lanes) = lanes {
            // SAFETY: the tiles are this thread's. `run_sheet` has cut off the full vectors.
            unsafe { self.input.clear_spare_lanes(&input_tile, lines, lanes) };
        }
        if let Some(band) = &self.input.band {
            spread(sources, band, false);
            // SAFETY: as promised to `run`. No transform changes its input, so this lasts.
            unsafe { self.input.clear(&input_tile, band.cleared(false)) };
        }
        if let Some(band) = &self.output.band {
            spread(sinks, band, true);
        }
        let reads_directly = self.input.resembles(sources, lines, lanes);
        let overwrites_itself = reads_directly && sinks[0].start == sources[0].start;
        let is_aligned = self.output.is_aligned(sinks, lines);
        let is_long = |part: &Part| {
            part.along == self.output.element_bytes && part.points * part.along >= LONG_RUN_BYTES
        };
        // What has just been read is in the caches.
        let streams = self.output.is_streamed
            && !overwrites_itself
            && (is_aligned || sinks.iter().all(is_long));
        let writes_directly = self.output.resembles(sinks, lines, lanes)
            && match lanes {
                Some(_) => !streams || (is_aligned && self.output.are_apart),
                None => !streams && !overwrites_itself,
            };
        let tiles = [[input_tile], [output_tile]];
        let read = if reads_directly { &sources[..] } else { &tiles[0] };
        let written = if writes_directly { &sinks[..] } else { &tiles[1] };
        let [from, to] = addresses;
        let from = self.input.lines(read, from);
        let to = Lines { streams: writes_directly && streams, ..self.output.lines(written, to) };
        let (needs, stretch) = (self.needs(), self.stretch_lines.min(lines));
        prefetched.clear();
        let mut list = |parts: &[Part], is_wanted: bool| {
            let cache_lines = parts.iter().flat_map(|part| part.cache_lines(stretch));
            let room = if is_wanted { needs.prefetched_lines - prefetched.len() } else { 0 };
            cache_lines.take(room).for_each(|address| prefetched.push(address));
            prefetched.len()
        };
        let source_lines = list(sources, self.input.is_far);
        list(sinks, self.output.is_far && !streams && !overwrites_itself);

        let mut batch = Batch { from, to, lines, scratch };
        let mut run_tile = |origin: Origin, lookahead: &mut Lookahead| {
            let lines = self.tile_lines.min(lines - origin.line);
            batch.lines = lines;
            if reads_directly {
                batch.from.origin = origin;
            }
            if writes_directly {
                batch.to.origin = origin;
            }
            // SAFETY: as promised to `run`; `find_parts` has checked the parts' bounds.
            unsafe {
                if !reads_directly {
                    self.input.load(&input_tile, sources, origin, lines);
                }
                self.transform.apply(&batch, lookahead);
                if let Some(band) = &self.output.band {
                    self.output.clear(&output_tile, band.cleared(true));
                }
                if !writes_directly {
                    self.output.store(&output_tile, sinks, (origin, lines), streams);
                }
            }
        };
        let mut lead = 0;
        for row in 0..rows {
            for first in (0..lines).step_by(stretch) {
                // Past the sheet's end lies, most often, the next sheet.
                let next = match first + stretch {
                    line if line < lines || rows == 1 => Origin { line, row },
                    _ => Origin { line: 0, row: row + 1 },
                };
                // The sink's addresses make up for its other strides.
                let distance = sources[0].distance(next);
                let last_lead = replace(&mut lead, sinks[0].distance(next).wrapping_sub(distance));
                for address in &mut prefetched[source_lines..] {
                    *address = address.wrapping_add(lead).wrapping_sub(last_lead);
                }
                let mut lookahead = Lookahead::new(prefetched, distance);
                for line in (first..lines.min(first + stretch)).step_by(self.tile_lines) {
                    run_tile(Origin { line, row }, &mut lookahead);
                }
            }
        }
    }
}
