//! Distributed FFTs: `route` chooses partitions for a `problem`, and `recipe` the passes along them.
//! A `program` runs that as one rank's work: on the host `steps` as `passes`, on a GPU a `chain` as
//! `batches`. `task` offers all that to the tuner, and `preview` shows it without running it.

mod arrays;
mod batches;
mod builder;
mod chain;
mod modes;
mod mover;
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

use arrays::Given;
pub use builder::FftBuilder;
pub use preview::{Preview, PreviewStage};
use problem::Problem;
use program::Program;
use recipe::{Stage, describe_pass};

use super::common::device_methods;
use super::flight::Fields;
use crate::arrays::{read, written};
use crate::backend::Direction;
use crate::backend::cuda::Queue;
use crate::error::require;
use crate::layout::shape_text;
use crate::memory::Span;
use crate::tune::Timeable;
use crate::{
    Array, Compression, Device, Elements, ElementsMut, Engine, Kind, Layout, Report, Result, Sample,
};
use gridloom_base::choices;

choices! {
    /// How a transform of N points is scaled, as in `numpy.fft`. A cosine or sine axis counts
    /// with its period, as in `scipy.fft`, where `ortho` also makes it orthogonal.
    ///
    /// ```
    /// use gridloom::{Complex64, Fft, Norm};
    ///
    /// let mut fft = Fft::<f64>::builder(&[4]).norm(Norm::Forward).build()?;
    /// let mut modes = [Complex64::ZERO; 3];
    /// fft.forward(&[1.0, 2.0, 3.0, 6.0], &mut modes)?;
    /// assert_eq!(modes[0].re, 3.0); // The mean
    /// # Ok::<(), gridloom::Error>(())
    /// ```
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
    /// The power of its period by which each axis is divided. Dividing once at the end would
    /// overflow on values that NumPy transforms.
    fn power(self, direction: Direction) -> f64 {
        match (self, direction) {
            (Norm::Ortho, _) => 0.5,
            (Norm::Backward, Direction::Backward) | (Norm::Forward, Direction::Forward) => 1.0,
            _ => 0.0,
        }
    }
}

/// A plan for transforming an array of `T`, spread over some ranks, into a spectrum of `S`.
///
/// For complex `T` it computes NumPy's `fftn` and `ifftn`; for real `T`, `rfftn` and `irfftn`,
/// which halve the last axis. Its [builder](FftBuilder) adds other kinds of transform, batches and
/// dealiasing. Make it once and run it often: a run allocates nothing and leaves its input
/// unchanged. The spectrum has a layout of its own, which [`output`](Self::output) describes.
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
pub struct Fft<T: Sample, S: Sample = <T as Sample>::Complex> {
    plan: Plan,
    sample: PhantomData<(T, S)>,
}

/// An [`Fft`] without its element types.
struct Plan {
    problem: Problem,
    norm: Norm,
    compression: Option<Compression>,
    engine: Engine,
    stages: Vec<Stage>,
    program: Program,
    /// How the choices were made.
    report: Report,
}

impl<T: Sample, S: Sample> Fft<T, S> {
    /// Begins a plan for a global array of this shape, slowest axis first.
    pub fn builder(shape: &[usize]) -> FftBuilder<T, S> {
        FftBuilder::new(shape)
    }

    /// This rank's part of the array in physical space.
    pub fn input(&self) -> &Layout {
        &self.plan.program.arrays.layouts[0]
    }

    /// This rank's part of the spectrum.
    pub fn output(&self) -> &Layout {
        &self.plan.program.arrays.layouts[1]
    }

    /// Zeros for all fields of a batch.
    pub fn allocate_input(&self) -> Result<Array<T>> {
        Array::zeros(self.batch() * self.input().len())
    }

    /// Zeros for their spectra.
    pub fn allocate_output(&self) -> Result<Array<S>> {
        Array::zeros(self.batch() * self.output().len())
    }

    /// Zeros for both, to run in place.
    pub fn allocate_in_place(&self) -> Result<Array<S>> {
        Array::zeros(self.batch() * self.in_place_len())
    }

    /// The elements that hold either one field or its spectrum.
    pub fn in_place_len(&self) -> usize {
        self.plan.program.arrays.in_place_len()
    }

    /// The field at the start of an array for running in place. Its spectrum is the first
    /// `output().len()` elements.
    pub fn field_in<'a>(&self, array: &'a mut [S]) -> Result<&'a mut [T]> {
        let (len, needed) = (array.len(), self.in_place_len());
        require!(
            len >= needed,
            "the array has {len} elements, but a field in place takes {needed}"
        );
        Ok(&mut bytemuck::cast_slice_mut(array)[..self.input().len()])
    }

    /// Transforms `field`, laid out as [`input`](Self::input), into `spectrum`, laid out as
    /// [`output`](Self::output). Both may hold up to [`batch`](Self::batch) fields, one after
    /// another, and as many on every rank. Collective.
    ///
    /// A slice of the wrong length is an error here and, if there are other ranks, poisons the
    /// communicator.
    pub fn forward(
        &mut self,
        field: &(impl Elements<T> + ?Sized),
        spectrum: &mut (impl ElementsMut<S> + ?Sized),
    ) -> Result<()> {
        // SAFETY: the slices are borrowed for the call, and have the plan's element types.
        unsafe { self.plan.program.run_on(0, [read(field), written(spectrum)]) }
    }

    /// The inverse of [`forward`](Self::forward). Collective.
    ///
    /// For real `T` it ignores the imaginary parts that symmetry forbids, as `irfftn` does.
    pub fn backward(
        &mut self,
        spectrum: &(impl Elements<S> + ?Sized),
        field: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        // SAFETY: as in `forward`.
        unsafe { self.plan.program.run_on(1, [written(field), read(spectrum)]) }
    }

    /// As [`forward`](Self::forward), with an array for each field.
    pub fn forward_fields(
        &mut self,
        fields: &[&(impl Elements<T> + ?Sized)],
        spectra: &mut [&mut (impl ElementsMut<S> + ?Sized)],
    ) -> Result<()> {
        let fields = Fields::Separate(&mut fields.iter().map(|field| read(*field)));
        let spectra = Fields::Separate(&mut spectra.iter_mut().map(|spectrum| written(*spectrum)));
        // SAFETY: as in `forward`.
        unsafe { self.plan.program.run(0, Given::Apart([fields, spectra])) }
    }

    /// As [`backward`](Self::backward), with an array for each field.
    pub fn backward_fields(
        &mut self,
        spectra: &[&(impl Elements<S> + ?Sized)],
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
    ) -> Result<()> {
        let fields = Fields::Separate(&mut fields.iter_mut().map(|field| written(*field)));
        let spectra = Fields::Separate(&mut spectra.iter().map(|spectrum| read(*spectrum)));
        // SAFETY: as in `forward`.
        unsafe { self.plan.program.run(1, Given::Apart([fields, spectra])) }
    }

    /// As [`forward`](Self::forward), with field and spectrum both at the start of `array`, which
    /// has [`in_place_len`](Self::in_place_len) elements for each field.
    pub fn forward_in_place(&mut self, array: &mut (impl ElementsMut<S> + ?Sized)) -> Result<()> {
        // SAFETY: as in `forward`.
        unsafe { self.plan.program.run(0, Given::InPlace(written(array))) }
    }

    /// The inverse of [`forward_in_place`](Self::forward_in_place).
    pub fn backward_in_place(&mut self, array: &mut (impl ElementsMut<S> + ?Sized)) -> Result<()> {
        // SAFETY: as in `forward`.
        unsafe { self.plan.program.run(1, Given::InPlace(written(array))) }
    }

    /// Several fields in place lie equally far apart on both sides, so both name the same memory.
    pub(crate) fn require_same_room(&self, [field, spectrum]: [Span; 2]) -> Result<()> {
        let (arrays, lens) = (&self.plan.program.arrays, [field.len(), spectrum.len()]);
        let holds_one =
            |side: usize| (arrays.bytes()[side]..=arrays.in_place_bytes()).contains(&lens[side]);
        require!(
            field.start() != spectrum.start()
                || lens[0] == lens[1]
                || (holds_one(0) && holds_one(1)),
            "in place, each field and its spectrum take {} bytes, but the fields have {} and the spectra {}",
            arrays.in_place_bytes(),
            lens[0],
            lens[1]
        );
        Ok(())
    }

    /// From the first arrays to the second, which may begin at the same addresses. Collective.
    ///
    /// # Safety
    /// As for [`Timeable::run_on`].
    pub(crate) unsafe fn run_spans(
        &mut self,
        is_backward: bool,
        mut arrays: [&[Span]; 2],
        is_stacked: bool,
    ) -> Result<()> {
        arrays.rotate_left(is_backward.into());
        let [mut fields, mut spectra] = arrays.map(|side| side.iter().copied());
        let [field, spectrum] = arrays.map(|side| side[0]);
        let is_one_field = [field.len(), spectrum.len()] == self.plan.program.arrays.bytes();
        let given = if !is_stacked {
            Given::Apart([Fields::Separate(&mut fields), Fields::Separate(&mut spectra)])
        } else if field.start() == spectrum.start() && !is_one_field {
            Given::InPlace(if field.len() > spectrum.len() { field } else { spectrum })
        } else {
            Given::Apart([field, spectrum].map(Fields::Stacked))
        };
        // SAFETY: as promised.
        unsafe { self.plan.program.run(is_backward.into(), given) }
    }

    /// The shape that the plan was made for, without padding.
    pub fn shape(&self) -> &[usize] {
        &self.plan.problem.shape
    }

    /// The transform along each axis.
    pub fn kinds(&self) -> Vec<Kind> {
        self.plan.problem.axes().iter().map(|axis| axis.kind).collect()
    }

    /// The most fields in one run.
    pub fn batch(&self) -> usize {
        self.plan.problem.batch
    }

    /// What transforms the lines, unless cuFFT does.
    pub fn engine(&self) -> Option<Engine> {
        (self.device() == Device::Cpu).then_some(self.plan.engine)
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
impl<T: Sample, S: Sample> fmt::Display for Fft<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { problem, norm, compression, engine, stages, program, .. } = &self.plan;
        let (shape, output) = (self.input().shape(), self.output());
        write!(f, "{}, norm {norm}", problem.heading())?;
        if *engine != Engine::Rustfft {
            write!(f, ", engine {engine}")?;
        }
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
        writeln!(f, "\n  output {} in order {:?}", shape_text(output.shape()), output.order())?;
        let resources = program.staging.resources(self.threads(), program.workspace_bytes());
        write!(f, "  {resources}{}", self.report())
    }
}

impl<T: Sample, S: Sample> fmt::Debug for Fft<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
