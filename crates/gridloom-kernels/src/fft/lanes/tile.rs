//! Tiles: the vectors of a panel's lines that are loaded, transformed and stored together.

use crate::fft::panel::{Origin, Panel};

/// The most vectors that a tile aims at.
pub(super) const MOST_VECTORS: usize = 32;
/// The longest axis whose lines are transposed as interleaved fields.
pub(super) const MOST_FIELDS: usize = 16;
/// A bound on [`Tiling::most_vectors`].
pub(super) const MOST_TILE_VECTORS: usize = MOST_VECTORS + 2 * MOST_FIELDS;

/// Up to a vector of consecutive lines of one field. They may continue in the following rows.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct LineVector {
    pub origin: Origin,
    pub field: usize,
    pub lines: usize,
}

/// Which of a panel's lines to put in tiles. The lines come in runs, which no vector spans.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub lanes: usize,
    /// The lines in a run: those of a row, or of the whole panel.
    pub run: usize,
    /// The first line to take from each run.
    pub first: usize,
    /// The number of lines to take from each run.
    pub taken: usize,
    /// Whether the last vector of a run is made full by overlapping the one before. The two then
    /// share a tile, so that a transform in place loads both before it stores either.
    pub overlaps: bool,
    /// The vectors at which a tile ends, give or take the fields and an overlapping vector.
    pub vectors: usize,
}

impl Tiling {
    /// The most vectors in a tile that aims at `vectors`, with so many fields.
    pub fn most_vectors(vectors: usize, fields: usize) -> usize {
        vectors.next_multiple_of(fields) + fields
    }

    /// Calls `visit` with each tile, in which the fields of the same lines follow each other, and
    /// with the position after it. `tile` has room for the [most vectors](Self::most_vectors).
    #[inline(always)]
    pub fn for_each(
        &self,
        panel: &Panel,
        tile: &mut [LineVector],
        mut visit: impl FnMut(&[LineVector], Origin),
    ) {
        let mut filled = 0;
        let runs = if self.run == panel.lines { panel.rows } else { 1 };
        for row in 0..runs {
            let mut origin = panel.after(Origin { line: 0, row }, self.first);
            let mut left = self.taken;
            while left > 0 {
                let lines = left.min(self.lanes);
                for field in 0..panel.fields {
                    tile[filled + field] = LineVector { origin, field, lines };
                }
                (filled, left) = (filled + panel.fields, left - lines);
                let is_short = self.overlaps && (1..self.lanes).contains(&left);
                let overlap = if is_short { self.lanes - left } else { 0 };
                (origin, left) = (panel.after(origin, lines - overlap), left + overlap);
                if !is_short && (filled >= self.vectors || (left == 0 && row + 1 == runs)) {
                    visit(&tile[..std::mem::take(&mut filled)], origin);
                }
            }
        }
    }
}

/// The lines at the end of each of so many `rows` of `lines` that are better put in vectors across the
/// rows. Such a vector takes about as long as 1 + `lanes`/4 ordinary ones, and saves one of those in
/// each of its rows.
#[inline(always)]
pub(super) fn tail_lines(lines: usize, rows: usize, lanes: usize) -> usize {
    let rest = lines % lanes;
    let pays =
        lines > lanes && lines < 12 * lanes && rest * rows.div_ceil(lanes) * (1 + lanes / 4) < rows;
    if pays { rest } else { 0 }
}
