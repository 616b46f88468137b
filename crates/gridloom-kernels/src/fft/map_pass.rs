//! A pass that transforms, applies a [`Map`], and transforms back, so that the data between the two
//! transforms never leaves the caches.
//!
//! It works at two sizes. A *block* is whole along all axes of the pass, and goes through the *outer*
//! sweeps, with a buffer for each field. Within it, a *map block* is whole only along the *inner* axis:
//! the one that the map couples, or else the last one transformed. That smaller box goes through the
//! inner sweep, the map, and the inner sweep back. Meanwhile the next one is prefetched.

use std::sync::Arc;

use gridloom_base::Result;
use gridloom_base::geometry::{Dims, Patch, Region, Tiles, dense_strides, filled, grow};
use gridloom_base::memory::{CACHE_LINE, Span};

use super::lines::LineSpec;
use super::pass::{BLOCKS_PER_THREAD, LARGEST_BLOCK_BYTES, PassSpec};
use super::planner::LinePlanner;
use super::prefetcher::{BURST_BYTES, BurstList};
use super::scratch::{ScratchSize, SweepTables};
use super::sweep::Sweep;
use crate::copy::{StridedCopier, Traversal};
use crate::map::{Map, MapBlock};
use crate::pass_buffer::PassBuffer;
use crate::storage::{Located, Storage};
use crate::{CACHED_BYTES, KernelOptions, LEAST_BYTES_PER_THREAD};

/// A map block has this many lines, over which each sweep spreads its set-up.
const LEAST_LINES: usize = 16;
/// The size that all fields of a block or a map block are grown to.
const WANTED_BYTES: usize = 64 << 10;
/// More than this would not wait in a core's own caches.
const MOST_PREFETCHED_BYTES: usize = 512 << 10;
/// The contiguous runs that a map block aims at, if it lies in the source and the target themselves.
const RUN_BYTES: usize = 512;

/// What a [`MapPass`] is to do.
pub struct MapPassSpec {
    /// The transforms before the map. Their target is the box that the map works on, in the order of
    /// its blocks.
    pub before: PassSpec,
    /// The memory that the pass writes, which holds the same points as the source.
    pub target: PassBuffer,
    /// The scaling of the transforms after the map, as in [`PassSpec::scale_power`].
    pub scale_power_after: f64,
    /// The map.
    pub map: Arc<Map>,
}

/// A planned pass. Any number of threads may run its blocks at once, each with its own scratch.
pub struct MapPass {
    map: Arc<Map>,
    /// The outer sweeps before the map, and those after it.
    outer: [Vec<Sweep>; 2],
    /// The inner sweep before the map and after it. With none, map blocks are copied.
    inner: Option<[Sweep; 2]>,
    /// The copy into a map block, and the copy out of it.
    copiers: [StridedCopier; 2],
    /// The extents of a block in the target, and where the map works on it.
    block_extents: [Dims; 2],
    /// The axes along which those differ.
    axes: Dims,
    /// The strides of a field's block buffer, and its bytes. Without outer sweeps it has none.
    buffer: (Dims, usize),
    /// The extent and the order of a map block.
    map_block: PassBuffer,
    /// Whether to prefetch what a map block is read from, and what it is written to.
    prefetches: [bool; 2],
    threads: usize,
}

/// The storage of each field of the source or of the target.
pub type FieldStorage<'a> = &'a dyn Fn(usize) -> Storage<'a>;

impl MapPassSpec {
    fn inner_axis(&self) -> Option<usize> {
        self.map.coupled_axis().or(self.before.axes.last().copied())
    }

    /// The fields that a map block holds.
    fn mapped_fields(&self) -> usize {
        if self.map.works_in_place() { 1 } else { self.map.inputs + self.map.outputs }
    }

    /// The extent of a part of `within` that is whole along `axes`, and has runs of `run_bytes` on
    /// these `sides`.
    fn extent(
        &self,
        within: &PassBuffer,
        axes: impl Iterator<Item = usize> + Clone,
        sides: &[(PassBuffer, usize)],
    ) -> Dims {
        let mut count = filled(1, within.count.len());
        axes.clone().for_each(|axis| count[axis] = within.count[axis]);
        let point_bytes = within.element_bytes * self.mapped_fields();
        for &(side, run_bytes) in sides {
            let side = PassBuffer { count: within.count, ..side };
            side.widen_to_runs(&mut count, run_bytes, LARGEST_BLOCK_BYTES / point_bytes);
        }
        let others = within.order.into_iter().rev().filter(|&it| axes.clone().all(|a| a != it));
        grow(&mut count, &within.count, others, WANTED_BYTES / point_bytes);
        count
    }

    /// The extents of a block and of a map block, where the map works on them. Without outer sweeps, a
    /// block is only a unit of work, of which there should be so many `blocks`.
    fn extents(&self, has_outer_sweeps: bool, blocks: usize) -> (Dims, Dims) {
        let PassSpec { axes, source, target: mapped, .. } = self.before;
        let (inner, lanes) =
            (self.inner_axis().into_iter(), (mapped, LEAST_LINES * mapped.element_bytes));
        if has_outer_sweeps {
            let sides = [(source, 2 * CACHE_LINE), (self.target, 2 * CACHE_LINE)];
            let count = self.extent(&mapped, axes.iter().copied().chain(inner.clone()), &sides);
            return (count, self.extent(&PassBuffer { count, ..mapped }, inner, &[lanes]));
        }
        let map_block =
            self.extent(&mapped, inner, &[lanes, (source, RUN_BYTES), (self.target, RUN_BYTES)]);
        let share = mapped.count.iter().product::<usize>() / blocks;
        let (mut count, axes) = (map_block, mapped.order.into_iter().rev());
        grow(
            &mut count,
            &mapped.count,
            axes,
            share.min(LARGEST_BLOCK_BYTES / mapped.element_bytes),
        );
        (count, map_block)
    }
}

impl MapPass {
    /// Plans a pass for up to `threads` threads. An empty box needs none. The processor must have
    /// `kernels.simd`, or this panics.
    pub fn new(
        spec: &MapPassSpec,
        planner: &mut LinePlanner,
        kernels: KernelOptions,
        threads: usize,
    ) -> Result<Option<MapPass>> {
        let PassSpec { axes, all_axes, source, target: mapped, direction, is_in_place, .. } =
            spec.before;
        if source.count.contains(&0) {
            return Ok(None);
        }
        let has_inner_sweep = !axes.is_empty() && spec.map.coupled_axis().is_none();
        let outer_sweeps = axes.len() - usize::from(has_inner_sweep);
        let (block, map_block) = spec
            .extents(outer_sweeps > 0, if threads > 1 { threads * BLOCKS_PER_THREAD } else { 1 });
        // A box of this `extent` where the map works on it, after only `swept` sweeps.
        let after = |swept: usize, mut extent: Dims| {
            axes[swept..].iter().for_each(|&axis| extent[axis] = source.count[axis]);
            extent
        };
        let longest =
            |axis| (1..=outer_sweeps).map(|swept| after(swept, block)[axis]).fold(1, usize::max);
        let cached = PassBuffer { exceeds_cache: false, is_streamed: false, ..mapped };
        let buffer = PassBuffer {
            count: (0..block.len()).map(longest).collect(),
            order: source.order,
            element_bytes: source.element_bytes.max(mapped.element_bytes),
            ..cached
        };
        // In place, reading the source has brought the block into the cache.
        let target = match is_in_place {
            true => PassBuffer { exceeds_cache: false, is_streamed: false, ..spec.target },
            false => spec.target,
        };

        let fastest = buffer.fastest_axes().next();
        let whole_axes = axes.into_iter().chain(spec.map.coupled_axis());
        let strided: Dims = whole_axes.filter(|&axis| Some(axis) != fastest).collect();
        let (strides, buffer_bytes) = buffer.buffer(&strided);
        // Inner sweeps see too little of the source and the target to prefetch them, so the pass does.
        let prefetches = [source, target].map(|it| outer_sweeps == 0 && it.exceeds_cache);
        let prefetches = [prefetches[0], prefetches[1] && !target.is_streamed];
        let ends =
            [(source, prefetches[0]), (target, prefetches[1])].map(|(side, is_prefetched)| {
                PassBuffer { exceeds_cache: side.exceeds_cache && !is_prefetched, ..side }
            });
        // By the time of the inner sweep, the other fields have displaced a buffer from the caches.
        let displaced = PassBuffer {
            exceeds_cache: buffer_bytes * spec.map.inputs > CACHED_BYTES / 4,
            ..buffer
        };
        // A tile of an inner sweep takes all lines of a map block.
        let field_bytes = map_block.iter().product::<usize>() * mapped.element_bytes;
        let wide_tiles = KernelOptions { tile_bytes: field_bytes + field_bytes / 4, ..kernels };

        let mut both_ways = |index: usize| {
            let (extent, near, far, kernels) = match index < outer_sweeps {
                true => (block, buffer, buffer, kernels),
                false => (map_block, cached, displaced, wide_tiles),
            };
            let far = if index == 0 { ends } else { [far; 2] };
            let near = PassBuffer { count: after(index + 1, extent), ..near };
            let [from, to] = far.map(|side| PassBuffer { count: after(index, extent), ..side });
            let (along, scale_power) = (axes[index], spec.before.scale_power);
            let axis = all_axes[along];
            let there =
                LineSpec { axis, along, source: from, target: near, direction, scale_power };
            let (direction, scale_power) = (direction.opposite(), spec.scale_power_after);
            let back = LineSpec { source: near, target: to, direction, scale_power, ..there };
            Ok([Sweep::new(&there, planner, kernels)?, Sweep::new(&back, planner, kernels)?])
        };
        let mut outer = [Vec::new(), Vec::new()];
        for index in 0..outer_sweeps {
            let [there, back]: [Sweep; 2] = both_ways(index)?;
            outer[0].push(there);
            outer[1].insert(0, back);
        }
        let inner: Result<_> = has_inner_sweep.then(|| both_ways(outer_sweeps)).transpose();

        let copier = |is_streamed| StridedCopier {
            simd: kernels.simd.checked(),
            element_bytes: mapped.element_bytes,
            traversal: Traversal::ShortSideInnermost.or_streaming(is_streamed),
        };
        let points: usize = mapped.count.iter().product();
        let bytes = points.saturating_mul(mapped.element_bytes * spec.mapped_fields());
        let blocks = Region::whole(&mapped.count).tiles(&block, &mapped.order).len();
        Ok(Some(MapPass {
            map: spec.map.clone(),
            outer,
            inner: inner?,
            copiers: [false, target.is_streamed && outer_sweeps == 0].map(copier),
            block_extents: [after(0, block), block],
            axes,
            buffer: (strides, if outer_sweeps > 0 { buffer_bytes } else { 0 }),
            map_block: PassBuffer { count: map_block, ..cached },
            prefetches,
            threads: threads.min(blocks).min(bytes / LEAST_BYTES_PER_THREAD).max(1),
        }))
    }

    /// The threads that the pass has enough work for.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The bytes of the map's tables.
    pub fn bytes(&self) -> usize {
        self.map.bytes()
    }

    /// The fastest axis of a map block, and the most points that a last one takes beyond its extent. So
    /// few, like the one further mode of a half spectrum, would fill no vector on their own.
    fn sliver(&self) -> (usize, usize) {
        let axis = self.map_block.order[self.map_block.order.len() - 1];
        (axis, self.map_block.count[axis] / 4)
    }

    /// The map blocks of a block.
    fn map_blocks(&self, block: Region) -> impl Iterator<Item = Region> {
        let (PassBuffer { count, order, .. }, (axis, sliver)) = (self.map_block, self.sliver());
        let (mut body, end) = (block, block.range(axis).end);
        let rest = block.count[axis] % count[axis];
        if rest <= sliver && rest < block.count[axis] {
            body.count[axis] -= rest;
        }
        body.tiles(&count, &order).iter().map(move |tile| match tile.range(axis) {
            range if range.end == body.range(axis).end => tile.with_range(axis, range.start..end),
            _ => tile,
        })
    }

    /// The bytes of all block buffers, of a map block's inputs and of its outputs, and of the map's scratch.
    fn scratch_parts(&self) -> [usize; 4] {
        let (map, PassBuffer { mut count, element_bytes, .. }) = (&self.map, self.map_block);
        let (axis, sliver) = self.sliver();
        count[axis] += sliver;
        let field_bytes = count.iter().product::<usize>() * element_bytes;
        [
            self.buffer.1 * map.inputs.max(map.outputs),
            field_bytes * map.inputs,
            if map.works_in_place() { 0 } else { field_bytes * map.outputs },
            map.scratch_bytes(&count),
        ]
        .map(|bytes| bytes.next_multiple_of(CACHE_LINE))
    }

    /// The size of the scratch that each thread needs, in whole cache lines.
    pub fn scratch_size(&self) -> ScratchSize {
        let sweeps = self.outer.iter().flatten().chain(self.inner.iter().flatten());
        let sweeps = sweeps.map(Sweep::scratch_size).fold(ScratchSize::default(), ScratchSize::max);
        let own: usize = self.scratch_parts().iter().sum();
        let bytes = own + sweeps.bytes.next_multiple_of(CACHE_LINE);
        ScratchSize { bytes, upcoming: MOST_PREFETCHED_BYTES / BURST_BYTES, ..sweeps }
    }

    /// The blocks of `region`, a part of the target that is whole along the axes of the pass.
    pub fn blocks(&self, region: &Region) -> Tiles {
        region.tiles(&self.block_extents[0], &self.map_block.order)
    }

    /// Fills one of the [`blocks`](Self::blocks) in all fields of the target. A thread calls
    /// [`fence`](crate::fence) after its last block.
    ///
    /// # Safety
    /// The memories are live and aligned for their elements. Nobody else writes the source or uses this
    /// block of the target or `work`, which has the [scratch's bytes](Self::scratch_size) from the start
    /// of a cache line. A field of the target overlaps the source only by holding each point where
    /// one field of the source does.
    pub unsafe fn run_block(
        &self,
        block: Region,
        [source, target]: [FieldStorage; 2],
        mut work: Span,
        tables: &mut SweepTables,
    ) {
        let [buffers, inputs, outputs, scratch] =
            self.scratch_parts().map(|bytes| work.take(bytes));
        let mut mapped = block;
        self.axes.iter().for_each(|&axis| mapped.count[axis] = self.block_extents[1][axis]);
        let mut buffered = Patch::new(block, self.buffer.0);
        for &axis in &self.axes {
            buffered.region.count[axis] = block.count[axis].max(mapped.count[axis]);
        }
        let buffer = |field: usize| {
            let bytes = self.buffer.1;
            Storage::Array(&buffered, buffers.part(field * bytes..(field + 1) * bytes))
        };
        let [before, after] = &self.outer;

        // SAFETY: the caller lends the block in the source and the target, and the scratch, whose parts
        // are separate. Each part of the target is written after all fields there have been read.
        unsafe {
            for field in 0..self.map.inputs {
                let mut region = block;
                for (index, sweep) in before.iter().enumerate() {
                    let from = if index == 0 { source(field) } else { buffer(field) };
                    sweep.run(&region, &from, &buffer(field), work, tables);
                    region.count[sweep.axis()] = sweep.points()[1];
                }
            }
            let from = |field| if before.is_empty() { source(field) } else { buffer(field) };
            let to = |field| if after.is_empty() { target(field) } else { buffer(field) };
            let mut regions = self.map_blocks(mapped).peekable();
            while let Some(region) = regions.next() {
                tables.upcoming.replace(self.work(&region), |bursts| {
                    self.list_upcoming(bursts, (&region, regions.peek()), [&from, &to])
                });
                self.run_map_block(region, [&from, &to], [inputs, outputs, scratch, work], tables);
                tables.upcoming.prefetch(usize::MAX);
            }
            for field in 0..self.map.outputs {
                let mut region = mapped;
                self.inner.iter().for_each(|[_, it]| region.count[it.axis()] = it.points()[1]);
                for (index, sweep) in after.iter().enumerate() {
                    let to = if index + 1 == after.len() { target(field) } else { buffer(field) };
                    sweep.run(&region, &buffer(field), &to, work, tables);
                    region.count[sweep.axis()] = sweep.points()[1];
                }
            }
        }
    }

    /// The work over which a map block spreads its prefetching: the lines of its sweeps, or else its points.
    fn work(&self, region: &Region) -> usize {
        let fields = self.map.inputs + self.map.outputs;
        let lines = |[sweep, _]: &[Sweep; 2]| region.volume() / region.count[sweep.axis()];
        self.inner.as_ref().map_or(region.volume(), |inner| lines(inner) * fields)
    }

    /// Lists what the `present` map block will write to `to`, and what the `next` one will read.
    fn list_upcoming(
        &self,
        bursts: &mut BurstList,
        (present, next): (&Region, Option<&Region>),
        [from, to]: [FieldStorage; 2],
    ) {
        let sides =
            [(to, Some(present), self.map.outputs, true), (from, next, self.map.inputs, false)];
        for (storage, region, fields, is_written) in sides {
            let Some(mut region) =
                region.copied().filter(|_| self.prefetches[usize::from(is_written)])
            else {
                continue;
            };
            let mut element_bytes = self.map_block.element_bytes;
            if let Some([sweep, _]) = &self.inner {
                (region.count[sweep.axis()], element_bytes) =
                    (sweep.points()[0], sweep.source_element_bytes());
            }
            for field in 0..fields {
                for_each_part(&storage(field), &region, |stored, _| {
                    bursts.add_elements(stored, element_bytes, is_written)
                });
            }
        }
        if let Some(next) = next {
            self.map.for_each_table(next, |table, bytes| bursts.add_elements(table, bytes, false));
        }
    }

    /// Takes the points of `region` from all fields of `from`, through the map, to all fields of `to`.
    /// The contract is that of [`Self::run_block`].
    unsafe fn run_map_block(
        &self,
        region: Region,
        [from, to]: [FieldStorage; 2],
        [inputs, outputs, scratch, work]: [Span; 4],
        tables: &mut SweepTables,
    ) {
        let (map, PassBuffer { order, element_bytes, .. }) = (&self.map, self.map_block);
        let patch = Patch::new(region, dense_strides(&region.count, &order));
        let field_bytes = region.volume() * element_bytes;
        let inputs = inputs.part(0..map.inputs * field_bytes);
        let outputs =
            if map.works_in_place() { inputs } else { outputs.part(0..map.outputs * field_bytes) };
        let field_stride = region.volume();
        let block = MapBlock { region, order, field_stride, inputs, outputs, stream: None };

        // SAFETY: the caller lends the region in `from` and `to`, and the four parts of the scratch.
        unsafe {
            for (field, memory) in inputs.split(map.inputs).enumerate() {
                match &self.inner {
                    Some([sweep, _]) => sweep.run(
                        &region,
                        &from(field),
                        &Storage::Array(&patch, memory),
                        work,
                        tables,
                    ),
                    None => for_each_part(&from(field), &region, |stored, part| {
                        self.copiers[0].copy(stored, &Located::new(memory, &patch, part))
                    }),
                }
            }
            map.apply(&block, scratch, self.copiers[0].simd, |points| {
                tables.upcoming.prefetch(points)
            });
            for (field, memory) in outputs.split(map.outputs).enumerate() {
                match &self.inner {
                    Some([_, sweep]) => sweep.run(
                        &region,
                        &Storage::Array(&patch, memory),
                        &to(field),
                        work,
                        tables,
                    ),
                    None => for_each_part(&to(field), &region, |stored, part| {
                        self.copiers[1].copy(&Located::new(memory, &patch, part), stored)
                    }),
                }
            }
        }
    }
}

/// Calls `visit` with each part of `region` where `storage` holds it, and with that part's indices.
fn for_each_part(storage: &Storage, region: &Region, mut visit: impl FnMut(&Located, &Region)) {
    storage.for_each_patch(region, |patch, stored| {
        if let Some(common) = patch.region.intersect(region) {
            visit(&Located::new(stored, patch, &common), &common);
        }
    });
}
