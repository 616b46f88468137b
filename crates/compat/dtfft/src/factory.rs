//! Makes gridloom's plans with the element types that a dtFFT plan has at run time.

use gridloom::{
    Communicator, Complex32, Complex64, Engine, ErrorKind, Fft, Norm, Redistribute, Result, Sample,
    Workspace,
};

use crate::arguments::Arguments;
use crate::choices::{Executor, Family, Precision};
use crate::decomposition::Decomposition;
use crate::route::Route;
use crate::runner::{Runner, layout};

/// Its methods are collective.
pub struct Factory<'a> {
    pub comm: &'a Communicator,
    pub arguments: &'a Arguments,
    pub boxes: &'a Decomposition,
    pub workspace: &'a Workspace,
}

impl Factory<'_> {
    /// From the plan's input straight to its output.
    pub fn transform(&self) -> Result<Box<dyn Runner>> {
        let build = match (self.arguments.family, self.arguments.precision) {
            (Family::C2c, Precision::Single) => Self::transform_of::<Complex32, Complex32>,
            (Family::C2c, Precision::Double) => Self::transform_of::<Complex64, Complex64>,
            (Family::R2c, Precision::Single) => Self::transform_of::<f32, Complex32>,
            (Family::R2c, Precision::Double) => Self::transform_of::<f64, Complex64>,
            (Family::R2r, Precision::Single) => Self::transform_of::<f32, f32>,
            (Family::R2r, Precision::Double) => Self::transform_of::<f64, f64>,
        };
        let engine = match self.arguments.executor {
            Executor::Fftw3 => Engine::Fftw,
            Executor::Mkl => Engine::Mkl,
            _ => return build(self, Engine::Rustfft),
        };
        // A missing engine is refused on all ranks, before anything is timed.
        match build(self, engine) {
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                build(self, Engine::Rustfft)
            }
            built => built,
        }
    }

    fn transform_of<T: Sample, S: Sample>(&self, engine: Engine) -> Result<Box<dyn Runner>> {
        let (input, travel) = (layout(self.boxes, self.boxes.input())?, &self.arguments.transposes);
        let kinds: Vec<_> = self.arguments.kinds.iter().rev().copied().collect();
        let mut builder = Fft::<T, S>::builder(input.shape())
            .comm(self.comm)
            .workspace(self.workspace)
            .options(travel.options.clone().engine(engine))
            .kinds(&kinds)
            .norm(Norm::None)
            .input(&input)
            .output(&layout(self.boxes, self.boxes.output)?);
        if let Some(compression) = travel.compression {
            builder = builder.compression(compression);
        }
        Ok(Box::new(builder.build()?))
    }

    pub fn mover(&self, route: Route) -> Result<Box<dyn Runner>> {
        let is_complex = self.arguments.family == Family::C2c || self.boxes.is_halved(route.from);
        match (is_complex, self.arguments.precision) {
            (true, Precision::Single) => self.mover_of::<Complex32>(route),
            (true, Precision::Double) => self.mover_of::<Complex64>(route),
            (false, Precision::Single) => self.mover_of::<f32>(route),
            (false, Precision::Double) => self.mover_of::<f64>(route),
        }
    }

    fn mover_of<T: Sample>(&self, route: Route) -> Result<Box<dyn Runner>> {
        let (source, target) = (layout(self.boxes, route.from)?, layout(self.boxes, route.to)?);
        let travel = self.arguments.travel(route.operation());
        let mut builder = Redistribute::<T>::builder(&source, &target)
            .comm(self.comm)
            .workspace(self.workspace)
            .options(travel.options.clone());
        if let Some(compression) = travel.compression {
            builder = builder.compression(compression);
        }
        Ok(Box::new(builder.build()?))
    }
}
