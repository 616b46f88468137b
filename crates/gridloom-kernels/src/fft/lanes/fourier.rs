//! The Fourier transform of vectors of lines in their work buffers: the complex FFT, and the steps
//! around it for real lines.

use gridloom_base::Direction;

use super::access::LineGroup;
use super::convolution::Convolution;
use super::real::{Untangling, mirror};
use super::short_lines::ShortLines;
use super::stage_lines::StageLines;
use super::stages::{Radices, RadixStages};
use super::vector::{Point, Vector, simd_loop};
use crate::fft::fourier::Fourier;
use crate::fft::prefetcher::Prefetcher;

/// The algorithm for the complex FFT.
enum Algorithm<V: Vector> {
    RadixStages(RadixStages<V>),
    Convolution(Convolution<V>),
}

/// How a line relates to the complex FFT.
enum Symmetry<V: Vector> {
    Complex,
    /// The FFT takes the pairs of a real line.
    EvenReal(Untangling<V>),
    /// The FFT takes the whole line. The offsets are those of the vectors that are zeroed before it.
    OddReal(Vec<u32>),
}

pub(super) struct FourierLanes<V: Vector> {
    algorithm: Algorithm<V>,
    symmetry: Symmetry<V>,
    direction: Direction,
    /// The byte offset in a work buffer of each real of the input.
    pub input_offsets: Vec<u32>,
    /// The byte offset in a work buffer of each real of the output.
    pub output_offsets: Vec<u32>,
    /// The size of one vector's work buffer.
    pub bytes: usize,
}

/// The first or the last loop of a transform, which can load or store the lines itself.
#[derive(Clone, Copy)]
pub(super) enum OuterLoop<'a, V: Vector> {
    RadixStage(&'a RadixStages<V>),
    Untangling(&'a Untangling<V>),
}

impl<'a, V: Vector> OuterLoop<'a, V> {
    /// The order in which the loop takes the points that it loads if `LOAD`, or else stores.
    #[inline(always)]
    pub fn legs<const LOAD: bool>(self) -> &'a [u32] {
        match self {
            OuterLoop::RadixStage(stages) if LOAD => &stages.input_legs,
            OuterLoop::RadixStage(stages) => &stages.output_legs,
            OuterLoop::Untangling(untangling) => &untangling.legs,
        }
    }

    /// Runs the first loop if `LOAD`, or else the last.
    ///
    /// # Safety
    /// As for [`FourierLanes::run`]. `lines` has a valid vector of lines for each work buffer, with its
    /// points in the order of [`legs`](Self::legs).
    #[inline(always)]
    pub unsafe fn run<const LOAD: bool>(
        self,
        lines: &impl StageLines,
        work: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the contract is the caller's, and `outer_loops` offers only loops that can reach the lines.
        unsafe {
            match self {
                OuterLoop::RadixStage(stages) if LOAD => stages.load_first(lines, work, prefetcher),
                OuterLoop::RadixStage(stages) => stages.store_last(work, lines, prefetcher),
                OuterLoop::Untangling(untangling) => {
                    untangling.run_with::<LOAD>(lines, work, prefetcher)
                }
            }
        }
    }
}

impl<V: Vector> Algorithm<V> {
    /// The byte offsets of the input points and of the output points, and the size of a work buffer.
    fn layout(&self) -> (&[u32], &[u32], usize) {
        match self {
            Algorithm::RadixStages(it) => (&it.input_offsets, &it.output_offsets, it.bytes),
            Algorithm::Convolution(it) => (&it.input_offsets, &it.output_offsets, it.bytes()),
        }
    }
}

impl<V: Vector> FourierLanes<V> {
    /// The line has at least two points.
    pub fn new(line: Fourier, scale: f64, radices: Radices) -> Self {
        let Fourier { length, is_real, direction } = line;
        let is_paired = is_real && length > 2 && length.is_multiple_of(2);
        let (points, own_scale) = if is_paired { (length / 2, 1.0) } else { (length, scale) };
        let small = match !is_real || own_scale != 1.0 {
            true => radices.with_last_stage(points),
            false => radices.of(points),
        };
        let direct = || {
            radices
                .with_large_prime(points)
                .filter(|_| !Convolution::<V>::beats_direct_dft(points, radices))
        };
        let algorithm = match small.or_else(direct) {
            Some(chosen) => Algorithm::RadixStages(RadixStages::new(chosen, direction, own_scale)),
            None => Algorithm::Convolution(Convolution::new(points, direction, own_scale, radices)),
        };

        let (inputs, outputs, bytes) = algorithm.layout();
        let [physical, spectral] = direction.source_and_target([inputs, outputs]);
        let imaginary = |&point: &u32| point + size_of::<V>() as u32;
        let both_parts =
            |points: &[u32]| points.iter().flat_map(|at| [*at, imaginary(at)]).collect::<Vec<_>>();
        let (symmetry, offsets) = if is_paired {
            // A half spectrum has one more point than the complex FFT.
            let modes = [spectral, &[bytes as u32]].concat();
            let offsets = [both_parts(physical), both_parts(&modes)];
            (Symmetry::EvenReal(Untangling::new(line, scale, modes)), offsets)
        } else if is_real {
            // Backward, the modes that are their own conjugates count as real.
            let real_points = match direction {
                Direction::Forward => physical,
                Direction::Backward => &spectral[..if length == 2 { 2 } else { 1 }],
            };
            let offsets = [physical.to_vec(), both_parts(&spectral[..length / 2 + 1])];
            (Symmetry::OddReal(real_points.iter().map(imaginary).collect()), offsets)
        } else {
            (Symmetry::Complex, [physical, spectral].map(both_parts))
        };
        let [input_offsets, output_offsets] = direction.source_and_target(offsets);
        // An odd number of points from one vector's buffer to the next spreads them over the cache.
        let bytes = ((bytes / size_of::<Point<V>>() + 1) | 1) * size_of::<Point<V>>();
        FourierLanes { algorithm, symmetry, direction, input_offsets, output_offsets, bytes }
    }

    /// The first loop if it can load the lines, and the last if it can store them.
    #[inline(always)]
    pub fn outer_loops(&self) -> [Option<OuterLoop<'_, V>>; 2] {
        let [first, last] = match &self.algorithm {
            Algorithm::RadixStages(stages) => [stages.can_load(), stages.can_store()]
                .map(|can| can.then_some(OuterLoop::RadixStage(stages))),
            Algorithm::Convolution(_) => [None; 2],
        };
        match (&self.symmetry, self.direction) {
            (Symmetry::Complex, _) => [first, last],
            (Symmetry::EvenReal(it), Direction::Forward) => {
                [first, Some(OuterLoop::Untangling(it))]
            }
            (Symmetry::EvenReal(it), Direction::Backward) => {
                [Some(OuterLoop::Untangling(it)), last]
            }
            (Symmetry::OddReal(_), _) => [None; 2],
        }
    }

    /// The one loop for all stages, if the lines are complex and short enough for that.
    #[inline(always)]
    pub fn short_lines(&self) -> Option<&ShortLines<V>> {
        match (&self.algorithm, &self.symmetry) {
            (Algorithm::RadixStages(stages), Symmetry::Complex) => stages.short_lines.as_ref(),
            _ => None,
        }
    }

    /// About how many points of a vector the loops of one transform visit.
    pub fn visited_points(&self) -> usize {
        let untangles = usize::from(matches!(self.symmetry, Symmetry::EvenReal(..)));
        match &self.algorithm {
            Algorithm::RadixStages(it) => it.input_offsets.len() * (it.count() + untangles),
            Algorithm::Convolution(it) => 2 * it.bytes() / size_of::<Point<V>>(),
        }
    }

    /// Transforms from the input offsets of each work buffer to its output offsets. `skips` says
    /// whether the caller runs the first and the last of the [`Self::outer_loops`] itself.
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned for `V` and has `self.bytes` that nobody
    /// else uses.
    pub unsafe fn run(&self, group: &LineGroup, mut skips: [bool; 2], prefetcher: &mut Prefetcher) {
        let is_forward = self.direction == Direction::Forward;
        let untangles_last = is_forward
            && matches!(self.symmetry, Symmetry::EvenReal(_))
            && !std::mem::take(&mut skips[1]);
        // SAFETY: the caller vouches for the processor and the work buffers, in which all offsets
        // lie.
        unsafe {
            match &self.symmetry {
                Symmetry::EvenReal(untangling) if !is_forward && !std::mem::take(&mut skips[0]) => {
                    untangling.run(group, prefetcher)
                }
                Symmetry::OddReal(zeros) => {
                    simd_loop!(V, prefetcher => { group.clear::<V>(zeros) });
                    if !is_forward {
                        mirror::<V>(group, self.algorithm.layout().0, prefetcher);
                    }
                }
                _ => {}
            }
            match &self.algorithm {
                Algorithm::RadixStages(all) => all.run(
                    group,
                    usize::from(skips[0])..all.count() - usize::from(skips[1]),
                    prefetcher,
                ),
                Algorithm::Convolution(convolution) => (0..group.vectors)
                    .for_each(|vector| convolution.run(group.buffer(vector), prefetcher)),
            }
            match &self.symmetry {
                Symmetry::EvenReal(untangling) if untangles_last => {
                    untangling.run(group, prefetcher)
                }
                // A convolution leaves rounding errors in the imaginary part of the mean.
                Symmetry::OddReal(_) if is_forward => group.clear::<V>(&self.output_offsets[1..2]),
                _ => {}
            }
        }
    }
}
