//! Transforms of lines that are too long for one thread's cache, or too few to keep all threads
//! busy.
//!
//! A [`LongPass`] views a line as a matrix, and transforms it in two or three *phases*. A phase
//! consists of independent tasks, each of which takes a few rows or columns through short
//! transforms (`short`). Between phases the line lies in a work array, which is the only memory
//! that is as large as the line.
//!
//! A length with two factors of similar size takes the four-step algorithm (`four_step`), and any
//! other takes Bluestein's (`convolution`). Both reach the line through `ends`, which turns every
//! kind of transform into a Fourier transform while it reads and writes runs of points (`line`).

mod convolution;
mod ends;
mod four_step;
mod line;
mod roots;
mod short;
mod trig;

use std::array::from_fn;
use std::ops::Range;

use bytemuck::Pod;
use gridloom_base::geometry::{Dims, Region, filled};
use gridloom_base::memory::{self, Buffer, Span};
use gridloom_base::{Dtype, Kind, Result};
use rustfft::FftNum;

use self::convolution::Convolution;
use self::ends::Ends;
use self::four_step::FourStep;
use self::line::{Line, LineFinder, Segment};
use self::short::{ShortPass, ShortPlanner, is_fast};
use super::{Axis, LinePlanner, PassSpec, Scratch, ScratchSize};
use crate::{CACHED_BYTES, KernelOptions, LEAST_BYTES_PER_THREAD, PassBuffer, Storage};

/// A shorter line is faster to transform whole, on one thread.
const LEAST_POINTS: usize = 1 << 14;
/// So is a line of up to this size, in a Fourier transform of a length with small factors.
const MOST_FAST_LINE_BYTES: usize = 256 << 10;
/// This many lines are enough to share among threads whole, if each fits in the cache. The choice
/// does not count the threads, so that the results do not depend on them.
const MANY_LINES: usize = 16;
/// The most lines in a bundle in single precision, and twice as many as in double. Each line needs
/// a work array.
const MOST_BUNDLE_LINES: usize = 8;
/// The runs that a task moves for one line of a bundle, before it turns to the next.
const RUNS_PER_TURN: usize = 4;

/// The transform of one long line, with its precision erased.
trait Algorithm: Send + Sync {
    /// For each phase, the short transforms whose blocks are its tasks.
    fn phases(&self) -> Vec<&ShortPass>;

    fn scratch_size(&self) -> ScratchSize;

    /// The size of the work array, in whole cache lines.
    fn work_bytes(&self) -> usize;

    /// Fills some rows of the tile for a block of the first phase, unless `transform` reads the
    /// source itself.
    ///
    /// # Safety
    /// The source is valid, and nobody writes it.
    unsafe fn load(&self, source: Line, block: usize, rows: Range<usize>, tile: &mut [u8]);

    /// Takes one block through a phase.
    ///
    /// # Safety
    /// The lines are valid, and nobody else writes the source. All blocks of the earlier phases are
    /// done, and the target and the work array are used only for other blocks of this phase.
    unsafe fn transform(&self, phase: usize, block: usize, memory: BlockMemory);

    /// Stores some rows of the tile after a block of the last phase, unless `transform` has
    /// written the target itself.
    ///
    /// # Safety
    /// The target is valid, and is used only for other blocks of that phase.
    unsafe fn store(&self, target: Line, block: usize, rows: Range<usize>, tile: &mut [u8]);
}

/// All that a block of one line reads and writes.
struct BlockMemory<'a> {
    source: Line<'a>,
    target: Line<'a>,
    work: Span,
    /// Room for a block of any of the short transforms.
    tile: &'a mut [u8],
    scratch: &'a mut Scratch,
}

/// A planned pass along one axis of long lines.
pub struct LongPass {
    algorithm: Box<dyn Algorithm>,
    source: LineFinder,
    target: LineFinder,
    /// The extent of a *group*: the lines that go through the phases together.
    group_extent: Dims,
    group_order: Dims,
    /// The lines in a *bundle*: those of a group that share cache lines, and so share their tasks.
    bundle_lines: usize,
    /// The lines in a line of elements. A cosine or sine transform of complex data has two.
    parts: usize,
    /// For each phase, the tasks of one bundle.
    blocks: Vec<usize>,
    /// The rows of a tile in the first and the last phase.
    tile_rows: [usize; 2],
    tile_bytes: usize,
    threads: usize,
}

/// Tasks that any threads may do in any order, once those of the phase before are done.
#[derive(Debug, Clone, Copy)]
pub struct Phase {
    /// The number of tasks.
    pub tasks: usize,
    index: usize,
    group: Region,
}

/// The memory in which one thread does the tasks of a [`LongPass`].
pub struct LongScratch {
    /// A tile for each line of a bundle.
    tiles: Buffer,
    short: Scratch,
    /// For each line of a bundle, its segments in the source and in the target.
    segments: Vec<[Vec<Segment>; 2]>,
}

impl LongScratch {
    /// The bytes allocated.
    pub fn bytes(&self) -> usize {
        let segments: usize = self.segments.iter().flatten().map(Vec::capacity).sum();
        self.tiles.len() + self.short.bytes() + segments * size_of::<Segment>()
    }
}

impl LongPass {
    /// Whether a `LongPass` suits `spec` better than a [`TransformPass`](super::TransformPass).
    pub fn suits(spec: &PassSpec) -> bool {
        let &[axis] = &spec.axes[..] else { return false };
        let Axis { kind, points, implied_zeros, .. } = spec.all_axes[axis];
        let lines = Region::whole(&spec.source.count).with_range(axis, 0..1).volume();
        let line_bytes = points * spec.source.element_bytes.min(spec.target.element_bytes);
        let is_short = points < LEAST_POINTS
            || (kind == Kind::Fft && line_bytes <= MOST_FAST_LINE_BYTES && is_fast(points));
        !is_short
            && implied_zeros == 0
            && spec.overlapping_axes().is_empty()
            && !spec.source.count.contains(&0)
            && (lines < MANY_LINES || line_bytes > CACHED_BYTES)
    }

    /// Plans a pass that it [`suits`](Self::suits), in the precision of `dtype` and of `planner`,
    /// for up to `threads` threads.
    pub fn new(
        spec: &PassSpec,
        dtype: Dtype,
        planner: &mut LinePlanner,
        kernels: KernelOptions,
        threads: usize,
    ) -> Result<LongPass> {
        assert!(LongPass::suits(spec));
        let (along, real_bytes) = (spec.axes[0], dtype.part_size());
        let axis = spec.all_axes[along];
        // A line that cannot have a work array fails before its length is factored.
        drop(memory::set_aside(axis.points * real_bytes)?);
        let algorithm = match real_bytes {
            4 => plan::<f32>(spec, &mut ShortPlanner { planner, kernels }),
            _ => plan::<f64>(spec, &mut ShortPlanner { planner, kernels }),
        }?;

        let parts = if axis.kind == Kind::Fft { 1 } else { spec.source.element_bytes / real_bytes };
        let is_source_strided = spec.source.fastest_axes().next() != Some(along);
        let strided = if is_source_strided { &spec.source } else { &spec.target };
        let faster_axes = strided.fastest_axes().take_while(|&axis| axis != along);
        let side_by_side: usize = faster_axes.map(|axis| strided.count[axis]).product();
        let bundle_lines = (side_by_side * parts).min(MOST_BUNDLE_LINES * 4 / real_bytes);
        // A thread with a bundle of its own keeps small work arrays in its cache between phases.
        let is_cached = bundle_lines * algorithm.work_bytes() <= 2 * CACHED_BYTES;
        let mut wanted = bundle_lines / parts * if is_cached { threads } else { 1 };
        let mut group_extent = filled(1, strided.count.len());
        for axis in strided.fastest_axes().filter(|&axis| axis != along) {
            group_extent[axis] = strided.count[axis].min(wanted);
            wanted /= group_extent[axis];
        }

        let (phases, lines) = (algorithm.phases(), group_extent.iter().product::<usize>() * parts);
        let blocks = Vec::from_iter(phases.iter().map(|pass| pass.blocks()));
        let tasks = blocks.iter().copied().fold(1, usize::max) * lines.div_ceil(bundle_lines);
        let useful_threads = tasks.min(lines * algorithm.work_bytes() / LEAST_BYTES_PER_THREAD);
        let finder = |side: &PassBuffer, band| LineFinder {
            axis: along,
            points: side.count[along],
            element_bytes: side.element_bytes,
            band,
        };
        let [from, to] = axis.bands(spec.direction);
        Ok(LongPass {
            source: finder(&spec.source, from),
            target: finder(&spec.target, to),
            tile_rows: [phases[0].length, phases[phases.len() - 1].length],
            tile_bytes: phases.iter().map(|pass| pass.tile_bytes()).fold(0, usize::max),
            algorithm,
            bundle_lines,
            group_extent,
            group_order: strided.order,
            parts,
            blocks,
            threads: threads.min(useful_threads).max(1),
        })
    }

    /// The threads that the pass has enough work for.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The size of the work memory, which all threads share.
    pub fn work_bytes(&self) -> usize {
        self.group_extent.iter().product::<usize>() * self.parts * self.algorithm.work_bytes()
    }

    /// Allocates one thread's scratch. `patches` is the most patches that a source or target has.
    pub fn scratch(&self, patches: usize) -> Result<LongScratch> {
        // The gap in a padded spectrum is a segment too, and may cut another in two.
        let both = |_| Ok([memory::reserved(patches + 2)?, memory::reserved(patches + 2)?]);
        Ok(LongScratch {
            tiles: Buffer::for_plan(self.bundle_lines * self.tile_bytes)?,
            short: Scratch::new(self.algorithm.scratch_size(), 1)?,
            segments: (0..self.bundle_lines).map(both).collect::<Result<_>>()?,
        })
    }

    /// The phases that fill `region`, a part of the target that is whole along the transformed
    /// axis.
    pub fn phases(&self, region: &Region) -> impl Iterator<Item = Phase> {
        let starts = region.with_range(self.target.axis, 0..1);
        starts.tiles(&self.group_extent, &self.group_order).iter().flat_map(move |group| {
            let bundles = (group.volume() * self.parts).div_ceil(self.bundle_lines);
            let phase = move |(index, blocks)| Phase { tasks: bundles * blocks, index, group };
            self.blocks.iter().enumerate().map(phase)
        })
    }

    /// Does one of a phase's tasks. A thread calls [`fence`](crate::fence) after its last task of
    /// each phase.
    ///
    /// # Safety
    /// The memories are live and aligned for their elements, and `work` is aligned to a cache line.
    /// All tasks of the earlier phases are done. Nobody else writes the source, and only the other
    /// tasks of this phase use `work` or the region in the target. Source and target do not
    /// overlap, or else they hold each line in the same place.
    pub unsafe fn run_task(
        &self,
        phase: &Phase,
        task: usize,
        [source, target]: [&Storage; 2],
        work: Span,
        LongScratch { tiles, short, segments }: &mut LongScratch,
    ) {
        let (algorithm, blocks) = (&*self.algorithm, self.blocks[phase.index]);
        let (first, block) = (task / blocks * self.bundle_lines, task % blocks);
        let count = self.bundle_lines.min(phase.group.volume() * self.parts - first);
        let starts = phase.group.tiles(&filled(1, phase.group.count.len()), &self.group_order);
        let start = |line: usize| starts.get(line / self.parts).expect("the group has this line");
        let mut segments = segments[..count].iter_mut();
        let lines: [_; MOST_BUNDLE_LINES] = from_fn(|index| {
            let ([sources, targets], line) = (segments.next()?, first + index);
            let skipped_bytes = line % self.parts * self.source.element_bytes / self.parts;
            let found = [
                self.source.find(source, &start(line), skipped_bytes, sources),
                self.target.find(target, &start(line), skipped_bytes, targets),
            ];
            // The lines between the first and the last have no cache lines of their own.
            Some(found.map(|line| line.prefetching_if(index == 0 || index + 1 == count)))
        });
        let lines = || lines.iter().flatten().copied();
        let turns = |rows: usize| {
            let each = if count > 1 { RUNS_PER_TURN } else { rows };
            (0..rows).step_by(each).map(move |row| row..rows.min(row + each))
        };
        let work_bytes = algorithm.work_bytes();
        // SAFETY: the tiles belong to the scratch, which is borrowed exclusively. The caller lends
        // the lines, each of which has its own part of `work`. No block writes a Nyquist mode.
        unsafe {
            let tiles = tiles.span().as_mut_slice();
            for rows in turns(self.tile_rows[0]).take_while(|_| phase.index == 0) {
                for ([source, _], tile) in lines().zip(tiles.chunks_mut(self.tile_bytes)) {
                    algorithm.load(source, block, rows.clone(), tile);
                }
            }
            let tiled = lines().zip(tiles.chunks_mut(self.tile_bytes));
            for (line, ([source, target], tile)) in (first..).zip(tiled) {
                let work = work.part(line * work_bytes..(line + 1) * work_bytes);
                let memory = BlockMemory { source, target, work, tile, scratch: short };
                algorithm.transform(phase.index, block, memory);
            }
            if phase.index + 1 < self.blocks.len() {
                return;
            }
            for rows in turns(self.tile_rows[1]) {
                for ([_, target], tile) in lines().zip(tiles.chunks_mut(self.tile_bytes)) {
                    algorithm.store(target, block, rows.clone(), tile);
                }
            }
            for line in (first..first + count).filter(|_| block == 0) {
                self.target.clear_nyquist(target, &start(line));
            }
        }
    }
}

fn plan<T: FftNum + Pod>(
    spec: &PassSpec,
    planner: &mut ShortPlanner,
) -> Result<Box<dyn Algorithm>> {
    let axis = spec.all_axes[spec.axes[0]];
    let scale = (axis.period() as f64).powf(-spec.scale_power);
    let ends = Ends::<T>::new(&axis, spec.direction, spec.scale_power == 0.5)?;
    Ok(match four_step::factors(ends.core) {
        Some(factors) => Box::new(FourStep::new(ends, factors, scale, spec, planner)?),
        None => Box::new(Convolution::new(ends, scale, planner)?),
    })
}
