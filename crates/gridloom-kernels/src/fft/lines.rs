//! The interface between a sweep and the kernels: a batch of lines, and the transform that takes
//! it.

use gridloom_base::memory::Span;
use gridloom_base::{Direction, Kind};
use rustfft::FftNum;

use super::axis::Axis;
use super::fourier::Fourier;
use super::panel::{LineSegment, Origin};
use super::prefetcher::Prefetcher;
use super::trig::Trig;

/// Where the lines of a tile lie: at `origin` in the segments of a panel or a tile buffer.
#[derive(Debug)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
pub(super) struct Lines<'a> {
    pub segments: &'a [LineSegment],
    pub origin: Origin,
    /// Whether each line is contiguous in each segment. Otherwise the lines lie side by side, with
    /// room for a whole number of vectors, and all segments have the same line and row strides.
    pub are_contiguous: bool,
    /// For lines side by side, the address of every point of the panel's first line.
    pub addresses: &'a [usize],
    /// Whether to write with non-temporal stores. The lines are then contiguous, and consist of
    /// whole cache lines.
    pub streams: bool,
}

impl Lines<'_> {
    /// The bytes from the panel's first line to `line` of this tile, in `segment`.
    #[inline(always)]
    pub fn distance(&self, segment: &LineSegment, line: usize) -> usize {
        segment.distance(self.origin) + line * segment.line_stride
    }

    /// The address at which `line` of this tile begins in the first segment.
    #[inline(always)]
    pub fn start(&self, line: usize) -> *mut u8 {
        (self.segments[0].start + self.distance(&self.segments[0], line)) as *mut u8
    }
}

/// The lines of one call to a transform. It is passed by reference, since copying what has just
/// been written stalls a processor until all its earlier stores are done.
#[derive(Debug)]
pub(super) struct Batch<'a> {
    pub from: Lines<'a>,
    pub to: Lines<'a>,
    pub lines: usize,
    pub scratch: Span,
}

/// A one-dimensional transform with its element types erased, so that nothing above it is generic.
pub(super) trait LineTransform: Send + Sync {
    /// How many lines a vector holds. `None` means one line at a time, and each line must then be
    /// contiguous and in one segment.
    fn lanes(&self) -> Option<usize>;

    /// Whether a transform with lanes also takes contiguous lines, in segments of at least a cache
    /// line. Real lines must be in one segment.
    fn can_transpose(&self) -> bool {
        true
    }

    fn scratch_bytes(&self) -> usize;

    /// Transforms the batch, and issues some of the prefetches on the way.
    ///
    /// # Safety
    /// The lines are valid, aligned for their elements, and in a layout that this transform takes.
    /// The scratch has `scratch_bytes`, aligned to a cache line. Nothing overlaps, except that a
    /// transform with lanes may write its lines over themselves.
    unsafe fn apply(&self, batch: &Batch, prefetcher: &mut Prefetcher);
}

/// What to do to each line.
#[derive(Debug, Clone, Copy)]
pub(super) struct LineSpec {
    pub axis: Axis,
    /// The size of the input's elements.
    pub element_bytes: usize,
    pub direction: Direction,
    /// Each line is divided by this power of its period.
    pub scale_power: f64,
}

impl LineSpec {
    /// Returns the Fourier transform to run, the factor that scales it, and for a cosine or sine
    /// transform the matrices around it.
    pub fn decompose<T: FftNum>(&self) -> (Fourier, f64, Option<Trig<T>>) {
        let LineSpec { axis, direction, scale_power, .. } = *self;
        if axis.kind != Kind::Fft {
            let trig = Trig::new(&axis, direction, scale_power);
            return (trig.core, 1.0, Some(trig.rounded()));
        }
        let fourier = Fourier { length: axis.points, is_real: axis.is_halved, direction };
        (fourier, (axis.points as f64).powf(-scale_power), None)
    }
}
