//! Distributed FFTs: `route` chooses partitions for a `problem`, and `recipe` the passes along them.
//! A `program` runs that as one rank's work: on the host `steps` as `passes`, on a GPU a `chain` as
//! `batches`. `task` offers all that to the tuner, and `preview` shows it without running it.

mod batches;
mod builder;
mod chain;
mod passes;
mod preview;
mod problem;
mod program;
mod recipe;
mod route;
mod steps;
mod task;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use builder::FftBuilder;
pub use preview::{Preview, PreviewStage};
use program::Program;
use recipe::{Stage, describe_pass};

use super::common::device_methods;
use crate::device::Direction;
use crate::device::cuda::Queue;
use crate::elements::{read, written};
use crate::layout::crossed;
use crate::options::choices;
use crate::tune::Timeable;
use crate::{
    Array, Compression, Dtype, Elements, ElementsMut, Layout, Method, Report, Result, Sample,
};

choices! {
    /// How a transform of N points is scaled, as in `numpy.fft`.
    pub enum Norm("norm") {
        /// The backward transform is divided by N.
        #[default]
        Backward = "backward",
        /// Both are divided by √N.
        Ortho = "ortho",
        /// The forward transform is divided by N.
        Forward = "forward",
        /// Neither is scaled, as in FFTW.
        None = "none",
    }
}

impl Norm {
    /// The power of its length by which each axis is divided. Dividing once at the end would
    /// overflow on values that NumPy transforms.
    fn power(self, direction: Direction) -> f64 {
        match (self, direction) {
            (Norm::Ortho, _) => 0.5,
            (Norm::Backward, Direction::Inverse) | (Norm::Forward, Direction::Forward) => 1.0,
            _ => 0.0,
        }
    }
}

/// A plan for the FFT over all axes of an array of `T` that is spread over some ranks.
///
/// For complex `T` it computes NumPy's `fftn` and `ifftn`; for real `T`, `rfftn` and `irfftn`,
/// which halve the last axis. Make it once and run it often: a run allocates nothing and leaves
/// its input unchanged. The spectrum has a layout of its own, which [`output`](Self::output)
/// describes.
///
/// ```
/// use gridloom::{Communicator, Complex64, Fft};
///
/// let comm = Communicator::world()?;
/// let mut fft = Fft::<f64>::builder(&[8, 12, 10]).comm(&comm).build()?;
/// let field = vec![1.0; fft.input().len()];
/// let mut spectrum = fft.output().zeros()?;
/// fft.forward(&field, &mut spectrum)?;
/// if fft.output().owner(&[0, 0, 0]) == Some(comm.rank()) {
///     assert_eq!(fft.output().view(&spectrum)?[[0, 0, 0]], Complex64::new(960.0, 0.0));
/// }
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Fft<T: Sample> {
    plan: Plan,
    sample: PhantomData<T>,
}

/// An [`Fft`] without its element type.
struct Plan {
    dtype: Dtype,
    norm: Norm,
    compression: Option<Compression>,
    stages: Vec<Stage>,
    program: Program,
    /// How the choices were made.
    report: Report,
}

impl<T: Sample> Fft<T> {
    /// Begins a plan for a global array of this shape, slowest axis first.
    pub fn builder(shape: &[usize]) -> FftBuilder<T> {
        FftBuilder::new(shape)
    }

    /// This rank's part of the array in physical space.
    pub fn input(&self) -> &Layout {
        &self.plan.program.layouts[0]
    }

    /// This rank's part of the spectrum.
    pub fn output(&self) -> &Layout {
        &self.plan.program.layouts[1]
    }

    /// Zeros for the field.
    pub fn allocate_input(&self) -> Result<Array<T>> {
        Array::zeros(self.input().len())
    }

    /// Zeros for the spectrum.
    pub fn allocate_output(&self) -> Result<Array<T::Complex>> {
        Array::zeros(self.output().len())
    }

    /// Transforms `field`, laid out as [`input`](Self::input), into `spectrum`, laid out as
    /// [`output`](Self::output). Collective.
    ///
    /// A slice of the wrong length is an error here and, if there are other ranks, poisons the
    /// communicator.
    pub fn forward(
        &mut self,
        field: &(impl Elements<T> + ?Sized),
        spectrum: &mut (impl ElementsMut<T::Complex> + ?Sized),
    ) -> Result<()> {
        // SAFETY: the slices are borrowed for the call, and have the plan's element types.
        unsafe { self.plan.program.run_on(0, [read(field), written(spectrum)]) }
    }

    /// The inverse of [`forward`](Self::forward). Collective.
    ///
    /// For real `T` it ignores the imaginary parts that symmetry forbids, as `irfftn` does.
    pub fn backward(
        &mut self,
        spectrum: &(impl Elements<T::Complex> + ?Sized),
        field: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        // SAFETY: as in `forward`.
        unsafe { self.plan.program.run_on(1, [written(field), read(spectrum)]) }
    }

    /// The methods that carry the data, each once; never [`Method::Auto`].
    pub fn methods(&self) -> Vec<Method> {
        let exchanges = self.report().exchanges;
        let is_used = |method: &Method| exchanges.iter().any(|exchange| exchange.method == *method);
        Method::ALL.iter().copied().filter(is_used).collect()
    }

    /// The threads that this rank uses. A small array gets fewer than were allowed.
    pub fn threads(&self) -> usize {
        self.plan.program.lowered.threads()
    }

    /// The bytes of staging and tiles that the plan needs on this rank.
    pub fn workspace_bytes(&self) -> usize {
        self.plan.program.workspace_bytes()
    }

    /// The plan's exchanges, its tuning, and what its runs have measured so far.
    pub fn report(&self) -> Report {
        let mut report = self.plan.report.clone();
        self.plan.program.fill(&mut report);
        report
    }

    fn queue(&self) -> Option<Arc<Queue>> {
        self.plan.program.staging.queue.clone()
    }

    device_methods!();
}

/// The recipe of the forward transform and the report, for people to read.
impl<T: Sample> fmt::Display for Fft<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { dtype, norm, compression, stages, program, .. } = &self.plan;
        let (shape, output) = (self.input().shape(), self.output());
        write!(f, "FFT of {} {dtype}, norm {norm}", crossed(shape))?;
        compression.map_or(Ok(()), |how| write!(f, ", compression {how}"))?;
        for (index, stage) in stages.iter().enumerate() {
            write!(
                f,
                "\n  {} on {}",
                describe_pass(&stage.axes),
                stage.partition.describe(shape.len())
            )?;
            if let Some(next) = stages.get(index + 1) {
                let [there, back] = [0, 1].map(|direction| program.exchange(direction, index));
                if there.crosses_ranks() {
                    write!(
                        f,
                        "\n  exchange among {} ranks by {}",
                        stage.group_size(next),
                        there.mode()
                    )?;
                    write!(f, "\n    and back by {}", back.mode())?;
                } else {
                    write!(f, "\n  stage within the rank")?;
                }
            }
            for axes in &stage.in_inbox {
                write!(f, "\n  {} in place", describe_pass(axes))?;
            }
        }
        writeln!(f, "\n  output {} in order {:?}", crossed(output.shape()), output.order())?;
        let resources = program.staging.resources(self.threads(), program.workspace_bytes());
        write!(f, "  {resources}{}", self.report())
    }
}

impl<T: Sample> fmt::Debug for Fft<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
