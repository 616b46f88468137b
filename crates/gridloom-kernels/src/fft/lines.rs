//! The interface between a sweep and the kernels: what to do to each line, and the transform that
//! does it.

use std::ops::Range;

use gridloom_base::memory::Span;
use gridloom_base::{Direction, Kind};
use rustfft::FftNum;

use super::axis::Axis;
use super::fourier::Fourier;
use super::panel::Panel;
use super::scratch::ScratchSize;
use super::trig::Trig;
use crate::pass_buffer::PassBuffer;

/// A one-dimensional transform with its element types erased, so that nothing above it is generic.
/// The transform takes lines in any layout.
pub(super) trait LineTransform: Send + Sync {
    fn scratch_size(&self) -> ScratchSize;

    /// How many lines at the end of each row are faster to transform across the rows, and how many
    /// rows that takes at a time. A half spectrum often has one line more than fills the vectors.
    fn tail(&self, _panel: &Panel) -> Option<Tail> {
        None
    }

    /// Transforms all lines of `panel`.
    ///
    /// # Safety
    /// The lines are valid and aligned for their elements, and their segments hold each stored
    /// point once. `work` and `addresses` are as large as `scratch_size` says, and `work` is aligned
    /// to a cache line. Nothing overlaps, except that a line may be written over itself.
    unsafe fn apply(&self, panel: &Panel, work: Span, addresses: &mut [usize]);
}

/// See [`LineTransform::tail`].
#[derive(Clone, Copy)]
pub(super) struct Tail {
    pub lines: usize,
    pub rows: usize,
}

/// What to do to each line of a block, and how the block lies before and after.
#[derive(Debug, Clone, Copy)]
pub(super) struct LineSpec {
    pub axis: Axis,
    /// The index of the transformed axis.
    pub along: usize,
    pub source: PassBuffer,
    pub target: PassBuffer,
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

    /// The points of the transform's input and of its output, with all modes of a padded axis.
    pub fn points(&self) -> [usize; 2] {
        self.direction.source_and_target([self.axis.points, self.axis.all_modes()])
    }

    /// The points of the input to zero before the transform, and those of the output after it.
    pub fn zeros(&self) -> [Range<usize>; 2] {
        let [from, to] = self.axis.bands(self.direction);
        [(from, false), (to, true)].map(|(band, truncates)| {
            band.map(|it| it.cleared(truncates)).filter(|it| !it.is_empty()).unwrap_or_default()
        })
    }

    /// The lines in a block.
    pub fn lines(&self) -> usize {
        self.source.count.iter().product::<usize>() / self.source.count[self.along]
    }
}
