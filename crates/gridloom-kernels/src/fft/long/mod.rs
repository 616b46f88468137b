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

use bytemuck::Pod;
use gridloom_base::geometry::{Dims, Region, filled};
use gridloom_base::memory::{self, Buffer, Span};
use gridloom_base::{Direction, Dtype, Kind, Result};
use rustfft::FftNum;

use self::convolution::Convolution;
use self::ends::Ends;
use self::four_step::FourStep;
use self::line::{Line, LineFinder, Segment};
use self::short::{ShortPass, ShortPlanner};
use super::{LinePlanner, PassSpec, Scratch, ScratchSize};
use crate::{CACHED_BYTES, KernelOptions, LEAST_BYTES_PER_THREAD, PassBuffer, Storage};

/// A shorter line is faster to transform whole, on one thread.
const LEAST_POINTS: usize = 1 << 14;
/// This many lines are enough to share among threads whole, if each fits in the cache. The choice
/// does not count the threads, so that the results do not depend on them.
const MANY_LINES: usize = 16;
/// The most lines that go through a phase together because they share cache lines. Each needs a
/// work array.
const MOST_GROUP_LINES: usize = 4;

/// The Fourier transform of one long line, with its precision erased.
trait Algorithm: Send + Sync {
    /// For each phase, the short transforms whose blocks are its tasks.
    fn phases(&self) -> Vec<&ShortPass>;

    fn scratch_size(&self) -> ScratchSize;

    /// The size of the work array, in whole cache lines.
    fn work_bytes(&self) -> usize;

    /// Does one task. Only the first phase reads the source, and only the last writes the target.
    ///
    /// # Safety
    /// The lines are valid, and nobody else writes the source. All tasks of the earlier phases are
    /// done, and the target and the work array are used only by other tasks of this phase.
    unsafe fn run(&self, phase: usize, block: usize, memory: TaskMemory);
}

/// All that one task reads and writes.
struct TaskMemory<'a> {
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
    /// The extent of a group: the lines that go through the phases together.
    group_extent: Dims,
    group_order: Dims,
    /// The lines in a line of elements. A cosine or sine transform of complex data has two.
    parts: usize,
    /// For each phase, the tasks of one line.
    blocks: Vec<usize>,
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
    tile: Buffer,
    short: Scratch,
    sources: Vec<Segment>,
    targets: Vec<Segment>,
}

impl LongScratch {
    /// The bytes allocated.
    pub fn bytes(&self) -> usize {
        let segments = self.sources.capacity() + self.targets.capacity();
        self.tile.len() + self.short.bytes() + segments * size_of::<Segment>()
    }
}

impl LongPass {
    /// Whether a `LongPass` suits `spec` better than a [`TransformPass`](super::TransformPass).
    pub fn suits(spec: &PassSpec) -> bool {
        let &[axis] = &spec.axes[..] else { return false };
        let points = spec.all_axes[axis].points;
        let lines = Region::whole(&spec.source.count).with_range(axis, 0..1).volume();
        let line_bytes = points * spec.source.element_bytes.min(spec.target.element_bytes);
        points >= LEAST_POINTS && lines > 0 && (lines < MANY_LINES || line_bytes > CACHED_BYTES)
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
        let strided = PassBuffer::strided(along, &spec.source, &spec.target);
        let mut group_extent = filled(1, strided.count.len());
        if let Some(across) = strided.fastest_axes().next() {
            group_extent[across] = strided.count[across].min(MOST_GROUP_LINES / parts);
        }
        group_extent[along] = 1;
        let lines = group_extent.iter().product::<usize>() * parts;
        let blocks = Vec::from_iter(algorithm.phases().into_iter().map(ShortPass::blocks));
        let useful_threads = (blocks.iter().fold(1, |most, &each| each.max(most)) * lines)
            .min(lines * algorithm.work_bytes() / LEAST_BYTES_PER_THREAD);
        let finder = |side: &PassBuffer, is_spectrum: bool| LineFinder {
            axis: along,
            points: side.count[along],
            element_bytes: side.element_bytes,
            band: axis.band().filter(|_| is_spectrum),
        };
        Ok(LongPass {
            source: finder(&spec.source, spec.direction == Direction::Backward),
            target: finder(&spec.target, spec.direction == Direction::Forward),
            algorithm,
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
        let tile_bytes = self.algorithm.phases().into_iter().map(ShortPass::tile_bytes);
        // The gap in a padded spectrum is a segment too, and may cut another in two.
        let segments = || memory::reserved(patches + 2);
        Ok(LongScratch {
            tile: Buffer::for_plan(tile_bytes.fold(0, usize::max))?,
            short: Scratch::new(self.algorithm.scratch_size(), 1)?,
            sources: segments()?,
            targets: segments()?,
        })
    }

    /// The phases that fill `region`, a part of the target that is whole along the transformed
    /// axis.
    pub fn phases(&self, region: &Region) -> impl Iterator<Item = Phase> {
        let starts = region.with_range(self.target.axis, 0..1);
        starts.tiles(&self.group_extent, &self.group_order).iter().flat_map(move |group| {
            let lines = group.volume() * self.parts;
            let phase = move |(index, blocks)| Phase { tasks: lines * blocks, index, group };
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
        LongScratch { tile, short, sources, targets }: &mut LongScratch,
    ) {
        // Consecutive tasks take the same block of each line, while its cache lines are at hand.
        let lines = phase.group.volume() * self.parts;
        let (block, line) = (task / lines, task % lines);
        let starts = phase.group.tiles(&filled(1, phase.group.count.len()), &self.group_order);
        let start = starts.get(line / self.parts).expect("the group has this line");
        let skipped_bytes = line % self.parts * self.source.element_bytes / self.parts;
        let work_bytes = self.algorithm.work_bytes();
        // SAFETY: the tile belongs to the scratch, which is borrowed exclusively. The caller lends
        // the lines, each of which has its own part of `work`, and no task writes a Nyquist mode
        // that is cleared.
        unsafe {
            if block == 0 && phase.index + 1 == self.blocks.len() {
                self.target.clear_nyquist(target, &start);
            }
            let memory = TaskMemory {
                source: self.source.find(source, &start, skipped_bytes, sources),
                target: self.target.find(target, &start, skipped_bytes, targets),
                work: work.part(line * work_bytes..(line + 1) * work_bytes),
                tile: tile.span().as_mut_slice(),
                scratch: short,
            };
            self.algorithm.run(phase.index, block, memory);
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
