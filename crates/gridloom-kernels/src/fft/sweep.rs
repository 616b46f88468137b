//! A sweep: the transform of one axis of a block, panel by panel.
//!
//! Loading the lines unpacks messages and storing them packs messages, so neither takes a trip
//! through memory of its own.

use gridloom_base::Result;
use gridloom_base::geometry::Region;
use gridloom_base::memory::Span;

use super::axis::Band;
use super::lines::{LineSpec, LineTransform};
use super::panel::{LineSegment, Panel, PanelAxes, PanelSide, merge_levels, spread_over_modes};
use super::planner::LinePlanner;
use super::prefetcher::Upcoming;
use super::scratch::{ScratchSize, SweepTables};
use crate::KernelOptions;
use crate::pass_buffer::PassBuffer;
use crate::storage::Storage;

/// A planned sweep.
pub(super) struct Sweep {
    axes: PanelAxes,
    transform: Box<dyn LineTransform>,
    source: SweepSide,
    target: SweepSide,
}

/// What a sweep keeps of its source or its target.
struct SweepSide {
    /// The points of a line as it is stored.
    points: usize,
    /// The points that the side holds, unless it has the whole line.
    band: Option<Band>,
    element_bytes: usize,
    exceeds_cache: bool,
}

impl Sweep {
    pub fn new(
        spec: &LineSpec,
        planner: &mut LinePlanner,
        options: KernelOptions,
    ) -> Result<Sweep> {
        Ok(Sweep::with_transform(spec, planner.plan(spec, options)?))
    }

    /// A sweep by a transform that has been planned for `spec`, with panels of these `axes`.
    pub fn with_transform(
        spec: &LineSpec,
        (axes, transform): (PanelAxes, Box<dyn LineTransform>),
    ) -> Sweep {
        let side = |buffer: &PassBuffer, band| SweepSide {
            points: buffer.count[spec.along],
            band,
            element_bytes: buffer.element_bytes,
            exceeds_cache: buffer.exceeds_cache,
        };
        let [from, to] = spec.axis.bands(spec.direction);
        Sweep { axes, transform, source: side(&spec.source, from), target: side(&spec.target, to) }
    }

    /// The index of the transformed axis.
    #[inline]
    pub fn axis(&self) -> usize {
        self.axes.along
    }

    /// The points of a line in the source, and in the target.
    #[inline]
    pub fn points(&self) -> [usize; 2] {
        [self.source.points, self.target.points]
    }

    pub fn source_element_bytes(&self) -> usize {
        self.source.element_bytes
    }

    pub fn scratch_size(&self) -> ScratchSize {
        self.transform.scratch_size()
    }

    /// Transforms the lines of `block` from `source` into `target`, with `work` as the transform's
    /// scratch. Along the sweep's axis, `block` counts for nothing.
    ///
    /// # Safety
    /// All three memories are live and aligned for their elements. Nobody else writes the block in
    /// `source`, or uses `work` or the block in `target`. A line of the target overlaps no other
    /// line of the source.
    pub unsafe fn run(
        &self,
        block: &Region,
        source: &Storage,
        target: &Storage,
        work: Span,
        tables: &mut SweepTables,
    ) {
        let PanelAxes { along, fields, across } = &self.axes;
        let is_outside = |&axis: &usize| {
            block.count[axis] > 1
                && axis != *along
                && Some(axis) != *fields
                && !across.contains(&axis)
        };
        let mut panel = block.with_range(*along, 0..self.source.points.max(self.target.points));
        // SAFETY: each panel is a part of the block that the caller lends.
        unsafe {
            let Some(outer) = (0..block.count.len()).find(is_outside) else {
                return self.run_panel(&mut panel, source, target, work, tables);
            };
            for index in block.range(outer) {
                self.run(&panel.with_range(outer, index..index + 1), source, target, work, tables);
            }
        }
    }

    /// Cuts `panel` until every patch holds a segment of all its lines, and transforms each part.
    /// The contract is that of [`Self::run`], for the lines of `panel`.
    unsafe fn run_panel(
        &self,
        panel: &mut Region,
        source: &Storage,
        target: &Storage,
        work: Span,
        tables: &mut SweepTables,
    ) {
        let SweepTables { sources, targets, addresses, upcoming } = tables;
        let find = |side: &SweepSide, storage, segments: &mut _| {
            self.axes.find_segments(panel, side.points, storage, side.element_bytes, segments)
        };
        let border =
            find(&self.source, source, sources).or_else(|| find(&self.target, target, targets));
        if let Some((axis, index)) = border {
            let whole = panel.range(axis);
            for half in [whole.start..index, index..whole.end] {
                (panel.start[axis], panel.count[axis]) = (half.start, half.len());
                // SAFETY: each half is a part of the caller's panel.
                unsafe { self.run_panel(panel, source, target, work, tables) };
            }
            (panel.start[axis], panel.count[axis]) = (whole.start, whole.len());
            return;
        }

        self.source.band.iter().for_each(|band| spread_over_modes(sources, band, false));
        self.target.band.iter().for_each(|band| spread_over_modes(targets, band, true));
        let mut counts = self.axes.counts(panel);
        merge_levels(&mut counts, [sources, targets]);
        let [lines, rows, panels] = counts;
        let fields = self.axes.fields.map_or(1, |axis| panel.count[axis]);
        let tail =
            self.transform.tail(&self.panel([sources, targets], [fields, lines, rows], upcoming));
        let (body, step) = tail.map_or((lines, rows), |tail| (lines - tail.lines, tail.rows));
        for _ in 0..panels {
            let mut left = rows;
            while left > 0 {
                let count = step.min(left);
                // SAFETY: `find_segments` has checked the bounds of the lines, which the caller lends
                // with `work`.
                let mut apply = |segments: [&[_]; 2], lines, rows| unsafe {
                    self.transform.apply(
                        &self.panel(segments, [fields, lines, rows], upcoming),
                        work,
                        addresses,
                    )
                };
                apply([sources, targets], body, count);
                if body < lines {
                    change([sources, targets], |it| it.skip_and_swap(body));
                    apply([sources, targets], count, lines - body);
                    change([sources, targets], |it| it.undo_skip_and_swap(body));
                }
                change([sources, targets], |it| it.start += count * it.strides[1]);
                left -= count;
            }
            change([sources, targets], |it| {
                it.start = it.start - rows * it.strides[1] + it.strides[2]
            });
        }
    }

    #[inline(always)]
    fn panel<'a>(
        &self,
        segments: [&'a [LineSegment]; 2],
        [fields, lines, rows]: [usize; 3],
        upcoming: &'a Upcoming,
    ) -> Panel<'a> {
        let side = |&SweepSide { element_bytes, exceeds_cache, .. }: &SweepSide, segments| {
            PanelSide { segments, element_bytes, exceeds_cache }
        };
        let (source, target) = (side(&self.source, segments[0]), side(&self.target, segments[1]));
        Panel { source, target, fields, lines, rows, upcoming }
    }
}

#[inline(always)]
fn change(sides: [&mut [LineSegment]; 2], each: impl Fn(&mut LineSegment)) {
    sides.into_iter().for_each(|segments| segments.iter_mut().for_each(&each));
}
