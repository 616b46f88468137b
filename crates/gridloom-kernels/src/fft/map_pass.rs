//! A pass that transforms, applies a [`Map`], and transforms back, so that the data between the two
//! transforms never leaves the caches.
//!
//! It works at two sizes. A *block* is whole along all axes of the pass, and goes through the *outer*
//! sweeps, with a buffer for each field. Within it, a *map block* is whole only along the *inner* axis:
//! the one that the map couples, or else the last one transformed. That smaller box goes through the
//! inner sweep, the map, and the inner sweep back. Meanwhile the next one is prefetched.

use std::sync::Arc;

use gridloom_base::Result;
use gridloom_base::geometry::{Dims, Patch, Region, Tiles, dense_strides};
use gridloom_base::memory::{CACHE_LINE, Span};

use super::lines::LineSpec;
use super::map_blocks::Blocking;
use super::pass::PassSpec;
use super::planner::LinePlanner;
use super::prefetcher::{BURST_BYTES, BurstList};
use super::scratch::{ScratchSize, SweepTables};
use super::sweep::Sweep;
use crate::copy::{StridedCopier, Traversal};
use crate::map::{Map, MapBlock};
use crate::pass_buffer::PassBuffer;
use crate::storage::{Located, Storage};
use crate::{CACHED_BYTES, KernelOptions, LEAST_BYTES_PER_THREAD};

/// More than this would not wait in a core's own caches.
const MOST_PREFETCHED_BYTES: usize = 512 << 10;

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
    /// The outer sweeps, in the order of the way to the map.
    outer: Vec<SweepPair>,
    /// The inner sweep. With none, map blocks are copied.
    inner: Option<SweepPair>,
    copier_in: StridedCopier,
    copier_out: StridedCopier,
    blocking: Blocking,
    /// The extent of a block in the source and the target.
    stored_block: Dims,
    /// The transformed axes.
    axes: Dims,
    /// The size of one of the map's values.
    element_bytes: usize,
    /// The strides of a field's block buffer.
    buffer_strides: Dims,
    /// The size of that buffer, which only outer sweeps need.
    buffer_bytes: usize,
    /// Whether the pass prefetches its map blocks in the source.
    prefetches_source: bool,
    /// Whether it does in the target.
    prefetches_target: bool,
    threads: usize,
}

/// The transform of one axis on the way to the map, and on the way back.
struct SweepPair {
    there: Sweep,
    back: Sweep,
}

/// The storage of each field of the source or of the target.
pub type FieldStorage<'a> = &'a dyn Fn(usize) -> Storage<'a>;

impl MapPassSpec {
    pub(super) fn inner_axis(&self) -> Option<usize> {
        self.map.coupled_axis().or(self.before.axes.last().copied())
    }

    /// The fields that a map block holds.
    pub(super) fn mapped_fields(&self) -> usize {
        if self.map.works_in_place() { 1 } else { self.map.inputs + self.map.outputs }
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
        let blocking = Blocking::new(spec, outer_sweeps > 0, threads);
        let (block, map_block) = (blocking.block, blocking.widest_map_block);
        // The extent of a box after only `swept` sweeps, given its extent at the map.
        let extent_after = |swept: usize, mut extent: Dims| {
            axes[swept..].iter().for_each(|&axis| extent[axis] = source.count[axis]);
            extent
        };
        let longest = |axis| {
            (1..=outer_sweeps).map(|swept| extent_after(swept, block)[axis]).fold(1, usize::max)
        };
        let cached = PassBuffer { exceeds_cache: false, is_streamed: false, ..mapped };
        let buffer = PassBuffer {
            count: (0..block.len()).map(longest).collect(),
            order: source.order,
            element_bytes: source.element_bytes.max(mapped.element_bytes),
            ..cached
        };
        let fastest = buffer.fastest_axes().next();
        let whole_axes = axes.into_iter().chain(spec.map.coupled_axis());
        let strided: Dims = whole_axes.filter(|&axis| Some(axis) != fastest).collect();
        let (buffer_strides, buffer_bytes) = buffer.buffer(&strided);
        // By the time of the inner sweep, the other fields have displaced a buffer from the caches.
        let exceeds_cache = buffer_bytes * spec.map.inputs > CACHED_BYTES / 4;
        let displaced = PassBuffer { exceeds_cache, ..buffer };

        // In place, reading the source has brought the block into the cache.
        let mut target = match is_in_place {
            true => PassBuffer { exceeds_cache: false, is_streamed: false, ..spec.target },
            false => spec.target,
        };
        // Inner sweeps see too little of the source and the target to prefetch them, so the pass does.
        let prefetches_source = outer_sweeps == 0 && source.exceeds_cache;
        let prefetches_target = outer_sweeps == 0 && target.exceeds_cache && !target.is_streamed;
        let source =
            PassBuffer { exceeds_cache: source.exceeds_cache && !prefetches_source, ..source };
        target.exceeds_cache &= !prefetches_target;
        // A tile of an inner sweep takes all lines of a map block.
        let field_bytes = map_block.iter().product::<usize>() * mapped.element_bytes;
        let wide_tiles = KernelOptions { tile_bytes: field_bytes + field_bytes / 8, ..kernels };

        // A pair of sweeps leads from `from` to `middle`, and back from there to `to`.
        let mut pair = |index: usize| -> Result<SweepPair> {
            let (extent, middle, outside, kernels) = match index < outer_sweeps {
                true => (block, buffer, buffer, kernels),
                false => (map_block, cached, displaced, wide_tiles),
            };
            let middle = PassBuffer { count: extent_after(index + 1, extent), ..middle };
            let [from, to] = if index == 0 { [source, target] } else { [outside; 2] }
                .map(|side| PassBuffer { count: extent_after(index, extent), ..side });
            let (along, scale_power) = (axes[index], spec.before.scale_power);
            let axis = all_axes[along];
            let there =
                LineSpec { axis, along, source: from, target: middle, direction, scale_power };
            let (direction, scale_power) = (direction.opposite(), spec.scale_power_after);
            let back = LineSpec { source: middle, target: to, direction, scale_power, ..there };
            let there = Sweep::new(&there, planner, kernels)?;
            Ok(SweepPair { there, back: Sweep::new(&back, planner, kernels)? })
        };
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
            outer: (0..outer_sweeps).map(&mut pair).collect::<Result<_>>()?,
            inner: has_inner_sweep.then(|| pair(outer_sweeps)).transpose()?,
            copier_in: copier(false),
            copier_out: copier(target.is_streamed && outer_sweeps == 0),
            blocking,
            stored_block: extent_after(0, block),
            axes,
            element_bytes: mapped.element_bytes,
            buffer_strides,
            buffer_bytes: if outer_sweeps > 0 { buffer_bytes } else { 0 },
            prefetches_source,
            prefetches_target,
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

    /// The bytes of all block buffers, of a map block's inputs and of its outputs, and of the map's scratch.
    fn scratch_parts(&self) -> [usize; 4] {
        let (map, count) = (&self.map, self.blocking.widest_map_block);
        let field_bytes = count.iter().product::<usize>() * self.element_bytes;
        [
            self.buffer_bytes * map.inputs.max(map.outputs),
            field_bytes * map.inputs,
            if map.works_in_place() { 0 } else { field_bytes * map.outputs },
            map.scratch_bytes(&count),
        ]
        .map(|bytes| bytes.next_multiple_of(CACHE_LINE))
    }

    /// The size of the scratch that each thread needs, in whole cache lines.
    pub fn scratch_size(&self) -> ScratchSize {
        let sweeps = self.outer.iter().chain(&self.inner).flat_map(|it| [&it.there, &it.back]);
        let sweeps = sweeps.map(Sweep::scratch_size).fold(ScratchSize::default(), ScratchSize::max);
        let own: usize = self.scratch_parts().iter().sum();
        let bytes = own + sweeps.bytes.next_multiple_of(CACHE_LINE);
        ScratchSize { bytes, upcoming: MOST_PREFETCHED_BYTES / BURST_BYTES, ..sweeps }
    }

    /// The blocks of `region`, a part of the target that is whole along the axes of the pass.
    pub fn blocks(&self, region: &Region) -> Tiles {
        region.tiles(&self.stored_block, &self.blocking.order)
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
        self.axes.iter().for_each(|&axis| mapped.count[axis] = self.blocking.block[axis]);
        let mut buffered = Patch::new(block, self.buffer_strides);
        for &axis in &self.axes {
            buffered.region.count[axis] = block.count[axis].max(mapped.count[axis]);
        }
        let buffer = |field: usize| {
            let bytes = self.buffer_bytes;
            Storage::Array(&buffered, buffers.part(field * bytes..(field + 1) * bytes))
        };
        let outer = &self.outer;

        // SAFETY: the caller lends the block in the source and the target, and the scratch, whose parts
        // are separate. Each part of the target is written after all fields there have been read.
        unsafe {
            for field in 0..self.map.inputs {
                let mut region = block;
                for (index, SweepPair { there: sweep, .. }) in outer.iter().enumerate() {
                    let from = if index == 0 { source(field) } else { buffer(field) };
                    sweep.run(&region, &from, &buffer(field), work, tables);
                    region.count[sweep.axis()] = sweep.points()[1];
                }
            }
            let from = |field| if outer.is_empty() { source(field) } else { buffer(field) };
            let to = |field| if outer.is_empty() { target(field) } else { buffer(field) };
            let mut regions = self.blocking.map_blocks(mapped).peekable();
            while let Some(region) = regions.next() {
                tables.upcoming.replace(self.steps(&region), |bursts| {
                    self.list_upcoming(bursts, (&region, regions.peek()), [&from, &to])
                });
                self.run_map_block(region, [&from, &to], [inputs, outputs, scratch, work], tables);
                tables.upcoming.prefetch(usize::MAX);
            }
            for field in 0..self.map.outputs {
                let mut region = mapped;
                self.inner.iter().for_each(|it| region.count[it.back.axis()] = it.back.points()[1]);
                for (index, SweepPair { back: sweep, .. }) in outer.iter().enumerate().rev() {
                    let to = if index == 0 { target(field) } else { buffer(field) };
                    sweep.run(&region, &buffer(field), &to, work, tables);
                    region.count[sweep.axis()] = sweep.points()[1];
                }
            }
        }
    }

    /// The steps over which a map block spreads its prefetching: the lines of its sweeps, or else its points.
    fn steps(&self, region: &Region) -> usize {
        let fields = self.map.inputs + self.map.outputs;
        let lines = |inner: &SweepPair| region.volume() / region.count[inner.there.axis()];
        self.inner.as_ref().map_or(region.volume(), |inner| lines(inner) * fields)
    }

    /// Lists what the `present` map block will write to `to`, and what the `next` one will read.
    fn list_upcoming(
        &self,
        bursts: &mut BurstList,
        (present, next): (&Region, Option<&Region>),
        [from, to]: [FieldStorage; 2],
    ) {
        let mut list = |storage: FieldStorage, mut region: Region, fields, is_written| {
            let mut element_bytes = self.element_bytes;
            if let Some(SweepPair { there, .. }) = &self.inner {
                region.count[there.axis()] = there.points()[0];
                element_bytes = there.source_element_bytes();
            }
            for field in 0..fields {
                for_each_part(&storage(field), &region, |stored, _| {
                    bursts.add_elements(stored, element_bytes, is_written)
                });
            }
        };
        if self.prefetches_target {
            list(to, *present, self.map.outputs, true);
        }
        if let Some(next) = next {
            if self.prefetches_source {
                list(from, *next, self.map.inputs, false);
            }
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
        let (map, order, element_bytes) = (&self.map, self.blocking.order, self.element_bytes);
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
                    Some(inner) => inner.there.run(
                        &region,
                        &from(field),
                        &Storage::Array(&patch, memory),
                        work,
                        tables,
                    ),
                    None => for_each_part(&from(field), &region, |stored, part| {
                        self.copier_in.copy(stored, &Located::new(memory, &patch, part))
                    }),
                }
            }
            map.apply(&block, scratch, self.copier_in.simd, |points| {
                tables.upcoming.prefetch(points)
            });
            for (field, memory) in outputs.split(map.outputs).enumerate() {
                match &self.inner {
                    Some(inner) => inner.back.run(
                        &region,
                        &Storage::Array(&patch, memory),
                        &to(field),
                        work,
                        tables,
                    ),
                    None => for_each_part(&to(field), &region, |stored, part| {
                        self.copier_out.copy(&Located::new(memory, &patch, part), stored)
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
