//! How a [`MapPass`](super::MapPass) cuts its box into blocks, and each block into map blocks.

use gridloom_base::geometry::{Dims, Region, filled, grow};
use gridloom_base::memory::CACHE_LINE;

use super::map_pass::MapPassSpec;
use super::pass::{BLOCKS_PER_THREAD, LARGEST_BLOCK_BYTES, PassSpec};
use crate::pass_buffer::PassBuffer;

/// A map block has this many lines, over which each sweep spreads its set-up.
const LEAST_LINES: usize = 16;
/// The size that all fields of a block or a map block are grown to.
const WANTED_BYTES: usize = 64 << 10;
/// The contiguous runs that a map block aims at, if it lies in the source and the target themselves.
const RUN_BYTES: usize = 512;

/// The extents of a pass's blocks and map blocks, in the box that the map works on.
pub(super) struct Blocking {
    pub block: Dims,
    /// The usual extent of a map block.
    map_block: Dims,
    /// The last map block of a row may be this much larger. It takes a few points that are left over, such
    /// as the last mode of a half spectrum, since they would not fill a vector.
    pub widest_map_block: Dims,
    /// The axes of a map block from slowest to fastest.
    pub order: Dims,
}

impl Blocking {
    pub fn new(spec: &MapPassSpec, has_outer_sweeps: bool, threads: usize) -> Blocking {
        let PassSpec { axes, source, target: mapped, .. } = spec.before;
        let inner: Dims = spec.inner_axis().into_iter().collect();
        let lines = (mapped, LEAST_LINES * mapped.element_bytes);
        let (block, map_block) = if has_outer_sweeps {
            let runs = [(source, 2 * CACHE_LINE), (spec.target, 2 * CACHE_LINE)];
            let block = extent(spec, &mapped, &[&axes[..], &inner].concat(), &runs);
            (block, extent(spec, &PassBuffer { count: block, ..mapped }, &inner, &[lines]))
        } else {
            let runs = [lines, (source, RUN_BYTES), (spec.target, RUN_BYTES)];
            let map_block = extent(spec, &mapped, &inner, &runs);
            // Without outer sweeps, a block is only a thread's unit of work.
            let blocks = if threads > 1 { threads * BLOCKS_PER_THREAD } else { 1 };
            let share = mapped.count.iter().product::<usize>() / blocks;
            let (mut block, points) =
                (map_block, share.min(LARGEST_BLOCK_BYTES / mapped.element_bytes));
            grow(&mut block, &mapped.count, mapped.order.into_iter().rev(), points);
            (block, map_block)
        };
        let (mut widest_map_block, fastest) = (map_block, mapped.order[mapped.order.len() - 1]);
        widest_map_block[fastest] = block[fastest].min(map_block[fastest] + map_block[fastest] / 4);
        Blocking { block, map_block, widest_map_block, order: mapped.order }
    }

    /// The map blocks of a block.
    pub fn map_blocks(&self, block: Region) -> impl Iterator<Item = Region> {
        let axis = self.order[self.order.len() - 1];
        let (width, end) = (self.map_block[axis], block.range(axis).end);
        let (mut body, rest) = (block, block.count[axis] % width);
        if width + rest <= self.widest_map_block[axis].min(block.count[axis]) {
            body.count[axis] -= rest;
        }
        body.tiles(&self.map_block, &self.order).iter().map(move |tile| match tile.range(axis) {
            range if range.end == body.range(axis).end => tile.with_range(axis, range.start..end),
            _ => tile,
        })
    }
}

/// The extent of a part of `within` that is whole along `whole_axes`. For each memory in `runs`, it covers
/// contiguous runs of so many bytes there.
fn extent(
    spec: &MapPassSpec,
    within: &PassBuffer,
    whole_axes: &[usize],
    runs: &[(PassBuffer, usize)],
) -> Dims {
    let mut count = filled(1, within.count.len());
    whole_axes.iter().for_each(|&axis| count[axis] = within.count[axis]);
    let point_bytes = within.element_bytes * spec.mapped_fields();
    for &(side, run_bytes) in runs {
        let side = PassBuffer { count: within.count, ..side };
        side.widen_to_runs(&mut count, run_bytes, LARGEST_BLOCK_BYTES / point_bytes);
    }
    let others = within.order.into_iter().rev().filter(|axis| !whole_axes.contains(axis));
    grow(&mut count, &within.count, others, WANTED_BYTES / point_bytes);
    count
}
