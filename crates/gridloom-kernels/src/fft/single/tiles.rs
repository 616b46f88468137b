//! Taking a panel's lines to a transform of single lines: where they lie if they are contiguous,
//! and otherwise through a tile buffer on each side.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use gridloom_base::geometry::{Loop, spread_stride};
use gridloom_base::memory::{CACHE_LINE, PlanBytes, Span};
use num_complex::Complex;
use rustfft::FftNum;

use super::SingleLine;
use crate::KernelOptions;
use crate::copy::{StridedCopier, Traversal};
use crate::fft::lines::{LineSpec, LineTransform};
use crate::fft::panel::{LineSegment, Origin, Panel, PanelSide};
use crate::fft::prefetcher::{BURST_BYTES, BurstList};
use crate::fft::scratch::ScratchSize;
use crate::simd::CheckedSimd;

/// A larger tile would not stay in the cache.
const MOST_TILE_BYTES: usize = 512 << 10;
/// Non-temporal stores to part of a cache line are very slow. Only a run this long makes up for
/// them.
const LONG_RUN_BYTES: usize = 4 << 10;

pub(super) struct LineByLine<T> {
    single: Box<dyn SingleLine<T>>,
    /// The lines in a tile.
    tile_lines: usize,
    input: TileBuffer,
    output: TileBuffer,
    /// Whether the target is too large for any cache.
    is_streamed: bool,
    _tables: PlanBytes,
}

/// The layout of a tile's lines in a buffer, where each is contiguous.
struct TileBuffer {
    points: usize,
    element_bytes: usize,
    line_stride: usize,
    /// The points that are zero in a padded spectrum.
    zeros: Range<usize>,
    simd: CheckedSimd,
}

impl<T> LineByLine<T> {
    pub fn new(
        single: Box<dyn SingleLine<T>>,
        spec: &LineSpec,
        options: KernelOptions,
        _tables: PlanBytes,
    ) -> Self {
        let sides = [spec.source, spec.target];
        let [input, output] = std::array::from_fn(|side| {
            let (points, element_bytes) = (spec.points()[side], sides[side].element_bytes);
            TileBuffer {
                points,
                element_bytes,
                line_stride: spread_stride(points * element_bytes, CACHE_LINE),
                zeros: spec.zeros()[side].clone(),
                simd: options.simd.checked(),
            }
        });
        // Where lines lie side by side, a tile has enough for runs of whole cache lines.
        let for_runs = sides.iter().filter(|side| !side.faster_than(spec.along).is_empty());
        let for_runs = for_runs.map(|side| match side.exceeds_cache {
            true => BURST_BYTES / side.element_bytes,
            false => CACHE_LINE / side.element_bytes,
        });
        let line_bytes = input.line_stride.min(output.line_stride);
        let wanted = for_runs.fold(options.tile_bytes / line_bytes, usize::max);
        let lines = 1 << wanted.min(MOST_TILE_BYTES / line_bytes).max(1).ilog2();
        let (tile_lines, is_streamed) = (spec.lines().min(lines), spec.target.is_streamed);
        LineByLine { single, tile_lines, input, output, is_streamed, _tables }
    }

    fn tile_bytes(&self) -> [usize; 2] {
        [&self.input, &self.output].map(|buffer| self.tile_lines * buffer.line_stride)
    }

    /// Whether to write the target of `panel` with non-temporal stores.
    fn streams(&self, panel: &Panel) -> bool {
        let (target, element) = (&panel.target, self.output.element_bytes);
        let is_long = || target.segments.iter().all(|it| it.points * element >= LONG_RUN_BYTES);
        let has_whole_cache_lines = || match target.is_contiguous() {
            true => {
                let runs = |it: &LineSegment| {
                    [it.strides[0], it.strides[1], it.field_stride, it.points * element]
                };
                is_long() || target.is_aligned(runs)
            }
            false => target.is_aligned(|it| {
                let run = self.tile_lines.min(panel.lines) * element;
                [it.point_stride, it.strides[1], it.field_stride, run]
            }),
        };
        self.is_streamed && !panel.is_in_place() && has_whole_cache_lines()
    }
}

impl<T: FftNum> LineTransform for LineByLine<T> {
    fn scratch_size(&self) -> ScratchSize {
        let tiles: usize = self.tile_bytes().iter().sum();
        ScratchSize {
            bytes: tiles + self.single.scratch_len() * size_of::<Complex<T>>(),
            addresses: tiles.min(2 * MOST_TILE_BYTES) / BURST_BYTES * 2,
            upcoming: 0,
        }
    }

    unsafe fn apply(&self, panel: &Panel, mut work: Span, addresses: &mut [usize]) {
        let LineByLine { input, output, .. } = self;
        let Panel { source, target, .. } = panel;
        let [input_tile, output_tile] = self.tile_bytes().map(|bytes| work.take(bytes).address());
        let streams = self.streams(panel);
        let reads_directly = input.can_bypass(source);
        let writes_directly =
            output.can_bypass(target) && !streams && !(reads_directly && panel.is_in_place());
        let prefetches_target = target.exceeds_cache && !streams && !panel.is_in_place();
        let line_reals = [input, output].map(|it| it.points * it.element_bytes / size_of::<T>());

        let mut run_tile = |origin: Origin, field: usize| {
            let lines = self.tile_lines.min(panel.lines - origin.line);
            let (mut bursts, next) = (BurstList::new(addresses), panel.after(origin, lines));
            let sides = [(source, source.exceeds_cache, false), (target, prefetches_target, true)];
            for (side, is_wanted, is_written) in sides {
                if is_wanted && field == 0 {
                    bursts.add_lines(panel, side, next, lines, 1, is_written);
                }
            }
            let mut prefetcher = bursts.paced_over(lines);
            let lying = |side: &PanelSide| {
                (side.segments[0].address(origin, field), side.segments[0].strides[0])
            };
            let from = if reads_directly { lying(source) } else { (input_tile, input.line_stride) };
            let to =
                if writes_directly { lying(target) } else { (output_tile, output.line_stride) };
            // SAFETY: the caller lends the lines, and `work` with both tile buffers and the
            // transform's scratch. Lines are used where they lie only if they are whole and
            // contiguous, and never as both input and output.
            unsafe {
                let scratch = from_raw_parts_mut(work.start().cast(), self.single.scratch_len());
                if !reads_directly {
                    input.transfer::<true>(input_tile, source, (origin, field), lines, false);
                }
                for line in 0..lines {
                    prefetcher.issue(1);
                    let [from, to] = [from, to].map(|(start, stride)| start + line * stride);
                    input.clear(from);
                    let result = from_raw_parts_mut(to as *mut T, line_reals[1]);
                    let given = from_raw_parts(from as *const T, line_reals[0]);
                    self.single.transform(given, result, scratch);
                    output.clear(to);
                }
                if !writes_directly {
                    output.transfer::<false>(output_tile, target, (origin, field), lines, streams);
                }
            }
        };
        for row in 0..panel.rows {
            for line in (0..panel.lines).step_by(self.tile_lines) {
                (0..panel.fields).for_each(|field| run_tile(Origin { line, row }, field));
            }
        }
    }
}

impl TileBuffer {
    /// Whether the transform can use the lines of `side` where they lie.
    fn can_bypass(&self, side: &PanelSide) -> bool {
        side.segments[0].points == self.points && side.is_contiguous() && self.zeros.is_empty()
    }

    /// Zeroes the points of a padded spectrum that hold no mode.
    ///
    /// # Safety
    /// If there are such points, a line of the buffer begins at `line`, and nobody else uses it.
    unsafe fn clear(&self, line: usize) {
        if !self.zeros.is_empty() {
            let first = (line + self.zeros.start * self.element_bytes) as *mut u8;
            // SAFETY: the points lie within the line.
            unsafe { first.write_bytes(0, self.zeros.len() * self.element_bytes) };
        }
    }

    /// Copies `lines` lines of a field from `origin` on into the buffer at `tile` if `LOAD`, or
    /// else out of it. The copy uses non-temporal stores if it `streams`.
    ///
    /// # Safety
    /// The lines are valid and fit in the buffer. Nobody else writes the source or uses the target.
    unsafe fn transfer<const LOAD: bool>(
        &self,
        tile: usize,
        side: &PanelSide,
        (origin, field): (Origin, usize),
        lines: usize,
        streams: bool,
    ) {
        let traversal = Traversal::ShortSideInnermost.or_streaming(streams);
        for segment in side.segments {
            // Strides of an odd number of reals need a copy for each part of the complex numbers.
            let strides = segment.point_stride | segment.strides[0];
            let unit = 1 << (strides | self.element_bytes).trailing_zeros();
            let level = |count, stored: usize, buffered: usize| {
                let (from, to) = if LOAD { (stored, buffered) } else { (buffered, stored) };
                Loop { count, from: from / unit, to: to / unit }
            };
            let plane = [
                level(segment.points, segment.point_stride, self.element_bytes),
                level(lines, segment.strides[0], self.line_stride),
            ];
            let copier = StridedCopier { simd: self.simd, element_bytes: unit, traversal };
            for part in (0..self.element_bytes).step_by(unit) {
                let stored = segment.address(origin, field) + part;
                let buffered = tile + segment.first_point * self.element_bytes + part;
                let (from, to) = if LOAD { (stored, buffered) } else { (buffered, stored) };
                // SAFETY: the loops reach only the segment's points, in the lines and the buffer
                // that the caller lends.
                unsafe { copier.copy_plane(from as *const u8, to as *mut u8, plane) };
            }
        }
    }
}
