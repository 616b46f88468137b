//! Distributed FFTs: `route` chooses distributions, `recipe` the passes along them, `steps` turns
//! those into one rank's work, and `program` binds and runs it.

mod builder;
mod program;
mod recipe;
mod route;
mod steps;

use std::fmt;
use std::marker::PhantomData;

pub use builder::FftBuilder;
use program::Program;
use recipe::Recipe;

use crate::device::Direction;
use crate::layout::{Dims, crossed};
use crate::memory::Span;
use crate::options::choices;
use crate::pattern::Patch;
use crate::{Communicator, Dtype, Layout, Method, Result, Sample};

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
    comm: Communicator,
    dtype: Dtype,
    norm: Norm,
    input: Layout,
    output: Layout,
    recipe: Recipe,
    program: Program,
}

impl<T: Sample> Fft<T> {
    /// Begins a plan for a global array of this shape, slowest axis first.
    pub fn builder(shape: &[usize]) -> FftBuilder<T> {
        FftBuilder::new(shape)
    }

    /// This rank's part of the array in physical space.
    pub fn input(&self) -> &Layout {
        &self.plan.input
    }

    /// This rank's part of the spectrum.
    pub fn output(&self) -> &Layout {
        &self.plan.output
    }

    /// Transforms `field`, laid out as [`input`](Self::input), into `spectrum`, laid out as
    /// [`output`](Self::output). Collective.
    ///
    /// A slice of the wrong length is an error here and, if there are other ranks, poisons the
    /// communicator.
    pub fn forward(&mut self, field: &[T], spectrum: &mut [T::Complex]) -> Result<()> {
        let (field, spectrum) =
            ((Span::of(field), field.len()), (Span::of_mut(spectrum), spectrum.len()));
        // SAFETY: the slices are borrowed for the call, and have the plan's element types.
        unsafe { self.plan.run(Direction::Forward, field, spectrum) }
    }

    /// The inverse of [`forward`](Self::forward). Collective.
    ///
    /// For real `T` it ignores the imaginary parts that symmetry forbids, as `irfftn` does.
    pub fn backward(&mut self, spectrum: &[T::Complex], field: &mut [T]) -> Result<()> {
        let (field, spectrum) =
            ((Span::of_mut(field), field.len()), (Span::of(spectrum), spectrum.len()));
        // SAFETY: as in `forward`.
        unsafe { self.plan.run(Direction::Inverse, field, spectrum) }
    }

    /// The methods that carry the data, each once; never [`Method::Auto`].
    pub fn methods(&self) -> Vec<Method> {
        vec![self.plan.program.method()]
    }

    /// The threads that this rank uses. A small array gets fewer than were allowed.
    pub fn threads(&self) -> usize {
        self.plan.program.threads()
    }

    /// The bytes of staging and tiles that the plan holds on this rank.
    pub fn workspace_bytes(&self) -> usize {
        self.plan.program.workspace_bytes()
    }
}

impl Plan {
    /// # Safety
    /// As for [`Program::run`]. Each array comes with its length in elements.
    unsafe fn run(
        &mut self,
        direction: Direction,
        field: (Span, usize),
        spectrum: (Span, usize),
    ) -> Result<()> {
        self.comm.collectively(|| {
            self.input.check_len("the field", field.1)?;
            self.output.check_len("the spectrum", spectrum.1)?;
            let field = (&Patch::of(&self.input), field.0);
            let spectrum = (&Patch::of(&self.output), spectrum.0);
            let (from, to) = match direction {
                Direction::Forward => (field, spectrum),
                Direction::Inverse => (spectrum, field),
            };
            // SAFETY: as promised.
            unsafe { self.program.run(direction, from, to) }
        })
    }
}

/// The recipe of the forward transform, for people to read.
impl<T: Sample> fmt::Display for Fft<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { input, output, recipe, program, .. } = &self.plan;
        let pass = |axes: &Dims| match axes[..] {
            [] => "copy".to_string(),
            _ => format!("transform axes {axes:?}"),
        };
        let (shape, dtype, norm) = (crossed(input.shape()), self.plan.dtype, self.plan.norm);
        writeln!(f, "FFT of {shape} {dtype}, norm {norm}")?;
        for (index, stage) in recipe.stages.iter().enumerate() {
            let grid = stage.distribution.describe(input.shape().len());
            writeln!(f, "  {} on grid {grid}", pass(&stage.axes))?;
            if let Some(next) = recipe.stages.get(index + 1) {
                match stage.distribution.group_size(&next.distribution) {
                    1 => writeln!(f, "  stage within the rank")?,
                    ranks => writeln!(f, "  exchange among {ranks} ranks by {}", program.method())?,
                }
            }
            for axes in &stage.in_inbox {
                writeln!(f, "  {} in place", pass(axes))?;
            }
        }
        writeln!(f, "  output {} in order {:?}", crossed(output.shape()), output.order())?;
        let mebibytes = program.workspace_bytes() as f64 / f64::from(1 << 20);
        write!(f, "  this rank: threads {}, workspace {mebibytes:.1} MiB", program.threads())
    }
}

impl<T: Sample> fmt::Debug for Fft<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
