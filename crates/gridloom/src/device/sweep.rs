//! The transform of one axis of a block: load a tile of lines, transform it, store it.
//!
//! Loading unpacks and storing packs, so neither is a sweep of its own. Where lines already lie
//! contiguous, the transform reads or writes them in place of the tile.

use super::copy::Mover;
use super::knob;
use super::lines::LineTransform;
use super::lookahead::Lookahead;
use super::storage::{Located, Storage};
use crate::layout::{Dims, Region, adjusted_strides, filled, grow};
use crate::memory::{CACHE_LINE, Span};
use crate::options::Simd;
use crate::pattern::{Loops, Patch, spread_stride};

/// Short lines are transformed together up to this size, to spread the cost of the call.
const BATCH_BYTES: usize = 2048;

/// The memory on one side of a sweep or a pass.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Side {
    /// The extents of the box.
    pub count: Dims,
    /// The axes from slowest to fastest.
    pub order: Dims,
    pub element_bytes: usize,
    /// Too large for the caches: prefetch from it, and stream to it.
    pub is_far: bool,
}

impl Side {
    /// The axes of more than one point, fastest first.
    pub(super) fn fastest_axes(&self) -> impl Iterator<Item = usize> + '_ {
        let axes = self.order.iter().rev().copied();
        axes.filter(|&axis| self.count[axis] > 1)
    }

    /// Widens `extent` until it covers contiguous runs of `bytes` here, as far as it can.
    pub(super) fn ensure_runs(&self, extent: &mut Dims, bytes: usize) {
        let mut run = self.element_bytes;
        for axis in self.fastest_axes() {
            extent[axis] = extent[axis].max(bytes.div_ceil(run).min(self.count[axis]));
            run *= extent[axis];
        }
    }

    /// Strides for a buffer of this `extent`, with `axis` contiguous and its rows spread over the
    /// cache sets.
    pub(super) fn buffer_strides(&self, extent: &Dims, axis: usize) -> Dims {
        let others = self.order.iter().copied().filter(|&other| other != axis);
        let order: Dims = others.chain([axis]).collect();
        let cache_line = CACHE_LINE / self.element_bytes;
        adjusted_strides(extent, &order, |_, stride| match stride / cache_line {
            0..8 => stride,
            _ => spread_stride(stride, cache_line),
        })
    }
}

/// One side of a sweep, and the tile that stands in for it.
struct Tile {
    side: Side,
    strides: Dims,
    bytes: usize,
    mover: Mover,
}

pub(super) struct Sweep {
    axis: usize,
    transform: Box<dyn LineTransform>,
    extent: Dims,
    /// The order in which tiles are visited.
    order: Dims,
    input: Tile,
    output: Tile,
    prefetch: usize,
}

impl Sweep {
    /// The extents of the tiles of a sweep along `axis`.
    pub fn tile_extent(axis: usize, source: &Side, sink: &Side) -> Dims {
        let mut extent = filled(1, source.count.len());
        extent[axis] = source.count[axis].max(sink.count[axis]).max(1);
        let element_bytes = source.element_bytes.max(sink.element_bytes);
        for (side, name) in [(source, "LR"), (sink, "SR")] {
            let bytes = |extent: &Dims| extent.iter().product::<usize>() * element_bytes;
            let wanted = if side.is_far {
                knob(name, 256)
            } else {
                knob("NR", 64)
            };
            let mut run = wanted;
            while run >= element_bytes {
                let mut wider = extent;
                side.ensure_runs(&mut wider, run);
                if bytes(&wider) <= knob("MT", 512) << 10 {
                    extent = wider;
                    break;
                }
                run /= 2;
            }
        }
        let lanes = Self::strided_side(axis, source, sink).fastest_axes();
        let lanes = lanes.filter(|&other| other != axis);
        grow(
            &mut extent,
            &source.count,
            lanes,
            (knob("TB", 16) << 10) / element_bytes,
        );
        extent
    }

    /// The side whose memory order decides which lines go together.
    pub fn strided_side<'a>(axis: usize, source: &'a Side, sink: &'a Side) -> &'a Side {
        match source.fastest_axes().next() {
            Some(fastest) if fastest == axis => sink,
            _ => source,
        }
    }

    pub fn new(
        axis: usize,
        transform: Box<dyn LineTransform>,
        (source, sink): (&Side, &Side),
        simd: Simd,
    ) -> Sweep {
        let extent = Self::tile_extent(axis, source, sink);
        let tile = |side: &Side, stream| {
            let mut extent = extent;
            extent[axis] = side.count[axis].max(1);
            let strides = side.buffer_strides(&extent, axis);
            let region = Region::whole(&extent);
            let len = Patch::new(region, strides).select(&region).end();
            Tile {
                side: *side,
                strides,
                bytes: (len * side.element_bytes).next_multiple_of(CACHE_LINE),
                mover: Mover {
                    simd,
                    element_bytes: side.element_bytes,
                    stream,
                },
            }
        };
        let contiguous = sink.fastest_axes().next() == Some(axis);
        let stream = sink.is_far && knob(if contiguous { "NTC" } else { "NTS" }, 1) == 1;
        let contiguous_in = source.fastest_axes().next() == Some(axis);
        Sweep {
            axis,
            transform,
            extent,
            order: Self::strided_side(axis, source, sink).order,
            input: tile(source, false),
            output: tile(sink, stream),
            prefetch: (source.is_far as usize * knob(if contiguous_in { "PFC" } else { "PFS" }, 1))
                | (sink.is_far && !stream) as usize * 2 * knob("PFW", 1),
        }
    }

    pub fn scratch_bytes(&self) -> usize {
        self.input.bytes + self.output.bytes + self.transform.scratch_bytes()
    }

    /// `region` with the length that the axis has before its transform.
    pub fn input_region(&self, region: &Region) -> Region {
        region.with_range(self.axis, 0..self.input.side.count[self.axis])
    }

    fn output_region(&self, region: &Region) -> Region {
        region.with_range(self.axis, 0..self.output.side.count[self.axis])
    }

    /// Transforms the lines of `block`.
    ///
    /// # Safety
    /// The memories are live, and nobody else uses this block's part of the sink or the scratch.
    pub unsafe fn run(&self, block: &Region, from: &Storage, to: &Storage, scratch: Span) {
        let (input_end, output_end) = (self.input.bytes, self.input.bytes + self.output.bytes);
        let work = scratch.part(output_end..self.scratch_bytes());
        let mut lookahead = Lookahead::default();
        let tiles = self.input_region(block).tiles(&self.extent, &self.order);
        let mut tiles = tiles.iter().peekable();
        while let Some(region) = tiles.next() {
            lookahead.clear();
            if let Some(next) = tiles.peek() {
                if self.prefetch & 1 != 0 {
                    lookahead.add(from, next, self.input.side.element_bytes);
                }
                if self.prefetch & 2 != 0 {
                    lookahead.add(
                        to,
                        &self.output_region(next),
                        self.output.side.element_bytes,
                    );
                }
            }
            let input = self.contiguous_lines(from, &region).unwrap_or_else(|| {
                let (patch, memory) = (
                    Patch::new(region, self.input.strides),
                    scratch.part(0..input_end),
                );
                from.for_each_part(&region, |part, source| {
                    // SAFETY: as promised.
                    unsafe {
                        self.input
                            .mover
                            .copy(&source, &Located::new(memory, &patch, part))
                    }
                });
                Located::new(memory, &patch, &region)
            });

            let region = self.output_region(&region);
            let direct = (!self.output.mover.stream).then(|| self.contiguous_lines(to, &region));
            // A pass in place must not write a line over itself.
            let direct = (direct.flatten()).filter(|to| to.memory.start() != input.memory.start());
            let patch = Patch::new(region, self.output.strides);
            let memory = scratch.part(input_end..output_end);
            let output = direct.unwrap_or_else(|| Located::new(memory, &patch, &region));
            // SAFETY: as promised.
            unsafe { self.transform_lines(&input, &output, work, &mut lookahead) };
            if direct.is_none() {
                to.for_each_part(&region, |part, target| {
                    // SAFETY: as promised.
                    unsafe {
                        self.output
                            .mover
                            .copy(&Located::new(memory, &patch, part), &target)
                    }
                });
            }
        }
    }

    /// The lines of `region`, if one patch holds them all, each contiguous.
    fn contiguous_lines(&self, storage: &Storage, region: &Region) -> Option<Located> {
        let mut found = None;
        storage.for_each_part(region, |part, located| {
            if located.selection.strides[self.axis] == 1 && part.count == region.count {
                found = Some(located);
            }
        });
        found
    }

    unsafe fn transform_lines(
        &self,
        input: &Located,
        output: &Located,
        work: Span,
        lookahead: &mut Lookahead,
    ) {
        let [from_bytes, to_bytes] = [&self.input, &self.output].map(|t| t.side.element_bytes);
        let [from_len, to_len] = [input, output].map(|side| side.selection.lengths[self.axis]);
        let mut lanes = input.selection.lengths;
        lanes[self.axis] = 1;
        let mut loops = Loops::new(&lanes, &input.selection.strides, &output.selection.strides);
        let inner = loops.take_inner();
        let gapless = inner.from == from_len && inner.to == to_len;
        let batch = if gapless {
            (BATCH_BYTES / (to_len * to_bytes)).max(1)
        } else {
            1
        };
        let dose = (lookahead.len() * batch).div_ceil(lanes.iter().product());
        let (from_start, to_start) = (input.start(from_bytes), output.start(to_bytes));
        for (from, to) in loops.offsets() {
            for line in (0..inner.count).step_by(batch) {
                lookahead.advance(dose);
                // SAFETY: `start` has checked the bounds, and the two sides are apart.
                unsafe {
                    let from = from_start.add((from + line * inner.from) * from_bytes);
                    let to = to_start.add((to + line * inner.to) * to_bytes);
                    self.transform
                        .apply(from, to, batch.min(inner.count - line), work);
                }
            }
        }
    }
}
