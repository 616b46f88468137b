//! The Fourier transform of a batch of lines: loading each vector of lines, its complex FFT, the
//! untangling of real lines, and storing the result.

use gridloom_base::Direction;

use super::access::{Contiguous, LineGroup, Load, SideBySide, copy};
use super::convolution::Convolution;
use super::real::Untangling;
use super::stages::{RadixStages, radices, storing_radices};
use super::transpose::transpose;
use super::vector::{Point, Vector, lanes};
use crate::fft::fourier::Fourier;
use crate::fft::lines::{Batch, LineTransform, Lines};
use crate::fft::prefetcher::Prefetcher;

/// The work buffers of a [`LineGroup`] take at most this, which leaves most of the L1 cache to the
/// lines themselves.
const GROUP_BYTES: usize = 10 << 10;

/// The algorithm for the complex FFT.
enum Algorithm<V: Vector> {
    RadixStages(RadixStages<V>),
    Convolution(Convolution<V>),
}

pub(super) struct FourierLanes<V: Vector> {
    algorithm: Algorithm<V>,
    /// For a backward real transform: turns the half spectrum into the complex FFT's input.
    untangling_before: Option<Untangling<V>>,
    /// For a forward real transform: turns the complex FFT's output into the half spectrum.
    untangling_after: Option<Untangling<V>>,
    /// The byte offset of each input point in a work buffer.
    pub input_offsets: Vec<u32>,
    /// The byte offset of each output point in a work buffer.
    pub output_offsets: Vec<u32>,
    /// The size of one vector's work buffer.
    bytes: usize,
    /// The most vectors in a [`LineGroup`]. It is a power of two, like the lines of a tile.
    most_vectors: usize,
}

impl<V: Vector> FourierLanes<V> {
    /// A real line must have an even length, and the complex FFT at least two points.
    pub fn new(line: Fourier, scale: f64) -> Self {
        let Fourier { length, is_real, direction } = line;
        let (points, own_scale) = if is_real { (length / 2, 1.0) } else { (length, scale) };
        let radices = if is_real { radices::<V>(points) } else { storing_radices::<V>(points) };
        let algorithm = match radices {
            Some(radices) => {
                Algorithm::RadixStages(RadixStages::new(radices, direction, own_scale))
            }
            None => Algorithm::Convolution(Convolution::new(points, direction, own_scale)),
        };
        let (inputs, outputs, bytes) = match &algorithm {
            Algorithm::RadixStages(it) => (&it.input_offsets, &it.output_offsets, it.bytes),
            Algorithm::Convolution(it) => (&it.input_offsets, &it.output_offsets, it.bytes()),
        };
        let (mut input_offsets, mut output_offsets) = (inputs.clone(), outputs.clone());
        let (mut untangling_before, mut untangling_after) = (None, None);
        if is_real {
            let (spectrum, untangling) = match direction {
                Direction::Forward => (&mut output_offsets, &mut untangling_after),
                Direction::Backward => (&mut input_offsets, &mut untangling_before),
            };
            // A half spectrum has one more point than the complex FFT.
            spectrum.push(bytes as u32);
            *untangling = Some(Untangling::new(line, scale));
        }
        let bytes = bytes + size_of::<Point<V>>();
        let most_vectors = 1 << (GROUP_BYTES / bytes).max(1).ilog2();
        FourierLanes {
            algorithm,
            untangling_before,
            untangling_after,
            input_offsets,
            output_offsets,
            bytes,
            most_vectors,
        }
    }

    /// Transforms a group of vectors. It reads `from`, or else the input points of the work
    /// buffers, and writes `to`, or else their output points.
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned for `V` and has `self.bytes` that nobody
    /// else uses. `from` and `to` are valid for whole vectors of lines. `from` needs an untangling
    /// or a radix stage to come first, and `to` needs [`Self::can_store_directly`].
    #[inline(always)]
    pub unsafe fn run(
        &self,
        group: LineGroup,
        from: Option<impl Load>,
        to: Option<SideBySide<false>>,
        prefetcher: &mut Prefetcher,
    ) {
        let (inputs, outputs) =
            (group.points(&self.input_offsets), group.points(&self.output_offsets));
        let vectors = group.vectors;
        let (before, after) = (&self.untangling_before, &self.untangling_after);
        // SAFETY: the offsets lie within `self.bytes`. The caller vouches for the processor, for
        // work buffers of that size, and for `from` and `to`.
        unsafe {
            match (before, from) {
                (Some(before), Some(from)) => before.run(vectors, from, inputs, prefetcher),
                (Some(before), None) => before.run(vectors, inputs, inputs, prefetcher),
                (None, _) => {}
            }
            let (read, written) =
                (from.filter(|_| before.is_none()), to.filter(|_| after.is_none()));
            match &self.algorithm {
                Algorithm::RadixStages(stages) => stages.run(read, written, group, prefetcher),
                Algorithm::Convolution(convolution) => (0..vectors)
                    .for_each(|vector| convolution.run(group.buffer(vector), prefetcher)),
            }
            match (after, to) {
                (Some(after), Some(to)) => after.run(vectors, outputs, to, prefetcher),
                (Some(after), None) => after.run(vectors, outputs, outputs, prefetcher),
                (None, _) => {}
            }
        }
    }

    /// Whether the first arithmetic can itself load lines that lie side by side.
    fn can_load_directly(&self) -> bool {
        let has_stage = matches!(self.algorithm, Algorithm::RadixStages(_));
        self.untangling_before.is_some() || (has_stage && self.untangling_after.is_none())
    }

    /// Whether the last arithmetic can itself store lines that lie side by side.
    fn can_store_directly(&self) -> bool {
        let has_later_stage =
            matches!(&self.algorithm, Algorithm::RadixStages(stages) if stages.count() > 1);
        self.untangling_after.is_some() || (has_later_stage && self.untangling_before.is_none())
    }

    /// Copies `count` lines from the `first` on into the work buffers if `LOAD`, or else out again.
    ///
    /// # Safety
    /// The processor has `V`. The lines are valid, and `group` has a work buffer for each vector.
    #[inline(always)]
    unsafe fn transfer<const LOAD: bool>(
        &self,
        lines: &Lines,
        first: usize,
        count: usize,
        group: LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        let (offsets, is_real) = match LOAD {
            true => (&self.input_offsets, self.untangling_after.is_some()),
            false => (&self.output_offsets, self.untangling_before.is_some()),
        };
        let (work, vectors, points) = (group.points(offsets), group.vectors, offsets.len());
        let (real, complex) =
            (SideBySide::<true>::new(lines, first), SideBySide::<false>::new(lines, first));
        let element_bytes = size_of::<V::Real>() * if is_real { 1 } else { 2 };
        // SAFETY: the processor has `V`, and the caller lends the lines and the work buffers.
        // `offsets` has an entry for each point of a line.
        unsafe {
            match (is_real, LOAD) {
                _ if lines.are_contiguous => {
                    transpose::<V, LOAD>(lines, first, count, element_bytes, work, prefetcher)
                }
                (true, true) => copy::<V>(vectors, points, real, work, prefetcher),
                (true, false) => copy::<V>(vectors, points, work, real, prefetcher),
                (false, true) => copy::<V>(vectors, points, complex, work, prefetcher),
                (false, false) => copy::<V>(vectors, points, work, complex, prefetcher),
            }
        }
    }
}

impl<V: Vector> LineTransform for FourierLanes<V> {
    fn lanes(&self) -> Option<usize> {
        Some(lanes::<V>())
    }

    fn scratch_bytes(&self) -> usize {
        self.most_vectors * self.bytes
    }

    unsafe fn apply(
        &self,
        Batch { from, to, lines, scratch }: &Batch,
        prefetcher: &mut Prefetcher,
    ) {
        let loads_directly = !from.are_contiguous && self.can_load_directly();
        let stores_directly = !to.are_contiguous && self.can_store_directly();
        let has_stage = matches!(self.algorithm, Algorithm::RadixStages(_));
        let loads_contiguous = from.are_contiguous && from.segments.len() == 1 && has_stage;
        let mut line = 0;
        while line < *lines {
            // A vector that is not full goes alone.
            let vectors = ((lines - line) / lanes::<V>()).min(self.most_vectors).max(1);
            let count = (vectors * lanes::<V>()).min(lines - line);
            let work = LineGroup { start: scratch.start(), stride: self.bytes, vectors };
            let written = stores_directly.then_some(SideBySide::new(to, line));
            // SAFETY: `plan` chose `V` for this processor. The batch lends the lines, and scratch
            // for `most_vectors` work buffers. `Contiguous` reads only full vectors.
            unsafe {
                if const { lanes::<V>() == 4 } && loads_contiguous && count >= 4 {
                    let read = Contiguous {
                        start: from.start(line),
                        stride: from.segments[0].line_stride,
                    };
                    self.run(work, Some(read), written, prefetcher);
                } else {
                    if !loads_directly {
                        self.transfer::<true>(from, line, count, work, prefetcher);
                    }
                    let read = loads_directly.then_some(SideBySide::<false>::new(from, line));
                    self.run(work, read, written, prefetcher);
                }
                if !stores_directly {
                    self.transfer::<false>(to, line, count, work, prefetcher);
                }
            }
            line += count;
        }
    }
}
