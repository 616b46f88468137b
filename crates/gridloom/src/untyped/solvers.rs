//! The plans with a map: reading their arguments, and what only they can do.

use gridloom_kernels::map::{MapBlock, Term};

use super::arguments::{Arguments, Value, wrong_kind};
use super::build::{Element, for_all};
use super::data::Memory;
use super::plan::{Operation, Plan, invalid};
use crate::error::require;
use crate::ops::common::Common;
use crate::ops::fft::FftPlan;
use crate::ops::solvers::{self, GivenFactors, MapPlan, PoissonArguments};
use crate::{Block, Communicator, Complex64, Result, Space};

/// A function that fills the outputs of a block, through its [addresses](Block::addresses).
pub type MapFunction = Box<dyn Fn(&Block<()>) + Send + Sync>;

/// What a plan that is made from an FFT does between its two transforms.
#[expect(missing_docs, reason = "the fields are the arguments of the typed plans")]
pub enum Between {
    /// As for [`Convolution::with_matrices`](crate::Convolution::with_matrices). The factors must name
    /// their dtype.
    Convolution { inputs: usize, outputs: usize, factors: Memory },
    /// As for [`Products::new`](crate::Products::new).
    Products { inputs: usize, rows: Vec<Vec<(Complex64, usize, usize)>> },
    /// As for [`Map::spectral`](crate::Map::spectral) and [`Map::physical`](crate::Map::physical).
    Map { space: Space, inputs: usize, outputs: usize, function: MapFunction },
}

impl Plan {
    /// Makes a plan from this one, which must be an FFT. A binding's own failure to read its arguments goes
    /// in `given`, so that all ranks get it. Collective.
    ///
    /// # Safety
    /// A convolution's factors are valid, and nothing writes them during the call.
    pub unsafe fn around(&self, given: Result<Between>) -> Result<Plan> {
        let read = |between| {
            let factors = match &between {
                Between::Convolution { factors, .. } => Some(given_factors(factors)?),
                _ => None,
            };
            Ok((self.fft()?, between, factors))
        };
        let comm = self.comm();
        let (fft, between, factors): (&FftPlan, _, _) =
            comm.while_doing("is making a plan", || comm.agree(given.and_then(read)))?;
        let plan = match between {
            // SAFETY: the caller lends the factors, whose alignment has been checked.
            Between::Convolution { inputs, outputs, .. } => unsafe {
                solvers::convolution(fft, [inputs, outputs], factors.expect("they were read"))
            },
            Between::Products { inputs, rows } => {
                let term = |(coefficient, i, j)| Term { coefficient, fields: [i, j] };
                let rows = rows.into_iter().map(|row| row.into_iter().map(term).collect());
                solvers::products(fft, inputs, rows.collect())
            }
            Between::Map { space, inputs, outputs, function } => {
                let erased = Box::new(move |block: &MapBlock| function(&Block::new(block)));
                solvers::callback(fft, space, [inputs, outputs], erased)
            }
        }?;
        let elements = [plan.dtype.into(); 2];
        Ok(Plan::of(comm, Operation::Mapped(plan), elements))
    }

    /// The ranks of the plan.
    pub fn comm(&self) -> &Communicator {
        &self.comm
    }

    /// The number of fields that a run reads, and the number that it writes, if the plan has a map.
    pub fn mapped_fields(&self) -> Option<[usize; 2]> {
        self.operation().mapped().map(|plan: &MapPlan| plan.fields)
    }

    /// Changes the shift of a Poisson solver. Collective.
    pub fn set_shift(&mut self, shift: f64) -> Result<()> {
        match self.operation_mut() {
            Operation::Poisson(poisson) => poisson.set_shift(shift),
            _ => Err(invalid("the plan is no Poisson solver")),
        }
    }
}

fn given_factors(factors: &Memory) -> Result<GivenFactors> {
    let dtype = factors.dtype.ok_or(invalid("the factors must name their dtype"))?;
    Element::from(dtype).sample("a convolution")?;
    Ok(GivenFactors { memory: factors.span(dtype.into())?, dtype })
}

pub(super) fn poisson(
    common: Common,
    shape: &[usize],
    element: Element,
    arguments: &mut Arguments,
) -> Result<PoissonArguments> {
    let axes = shape.len();
    let (faces, stretched) = (arguments.list("faces")?, arguments.axes("stretched_axis", axes)?);
    require!(
        stretched.as_ref().map(Vec::len) == faces.as_ref().map(|_| 1),
        "faces must be given together with one stretched_axis"
    );
    Ok(PoissonArguments {
        common,
        lengths: for_all(arguments.by_axis("lengths")?, axes),
        boundaries: for_all(arguments.by_axis("boundaries")?, axes),
        stencil: arguments.one("stencil")?.unwrap_or_default(),
        faces: stretched.map(|list| list[0]).zip(faces),
        shift: arguments.one("shift")?.unwrap_or_default(),
        layout: match arguments.take("layout") {
            Some(Value::Layout(layout)) => Some(*layout),
            Some(_) => return Err(wrong_kind("layout", "a layout")),
            None => None,
        },
        grid: arguments.by_axis("grid")?,
        order: arguments.axes("order", axes)?,
        ..PoissonArguments::new(shape, element.sample("a Poisson solver")?)
    })
}
