//! The arguments of an FFT plan, checked alike on every rank.

use std::marker::PhantomData;

use super::program::Program;
use super::recipe::Problem;
use super::{Fft, Norm, route};
use crate::error::require;
use crate::layout::{Distribution, checked_order, checked_shape};
use crate::memory::Buffer;
use crate::transport::first_that_serves;
use crate::{Communicator, Dtype, Layout, Options, Result, Sample};

/// The arguments of an [`Fft`], from [`Fft::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct FftBuilder<T: Sample> {
    arguments: Arguments,
    sample: PhantomData<T>,
}

#[derive(Debug, Clone, Default)]
struct Arguments {
    shape: Vec<usize>,
    comm: Option<Communicator>,
    options: Options,
    norm: Norm,
    grid: Option<Vec<usize>>,
    order: Option<Vec<usize>>,
    whole_axes: Vec<usize>,
    output_like_input: bool,
}

impl<T: Sample> FftBuilder<T> {
    pub(super) fn new(shape: &[usize]) -> Self {
        FftBuilder {
            arguments: Arguments { shape: shape.to_vec(), ..Arguments::default() },
            sample: PhantomData,
        }
    }

    /// The ranks that share the array. Default: this process alone.
    pub fn comm(mut self, comm: &Communicator) -> Self {
        self.arguments.comm = Some(comm.clone());
        self
    }

    /// The method, threads and other options common to all plans.
    pub fn options(mut self, options: Options) -> Self {
        self.arguments.options = options;
        self
    }

    /// Which direction is scaled. Default: [`Norm::Backward`].
    pub fn norm(mut self, norm: Norm) -> Self {
        self.arguments.norm = norm;
        self
    }

    /// The ranks along the input's leading axes. Default: the slabs or pencils that look cheapest.
    pub fn grid(mut self, grid: &[usize]) -> Self {
        self.arguments.grid = Some(grid.to_vec());
        self
    }

    /// The input's axes from slowest to fastest in memory. Default: C order.
    pub fn order(mut self, order: &[usize]) -> Self {
        self.arguments.order = Some(order.to_vec());
        self
    }

    /// Axes that the output must not split. This may cost another exchange.
    pub fn whole_axes(mut self, axes: &[usize]) -> Self {
        self.arguments.whole_axes = axes.to_vec();
        self
    }

    /// Gives the output the input's distribution and memory order. On several ranks this costs
    /// another exchange.
    pub fn output_like_input(mut self) -> Self {
        self.arguments.output_like_input = true;
        self
    }

    /// Makes the plan. Collective: it fails on all ranks or on none.
    pub fn build(self) -> Result<Fft<T>> {
        Ok(Fft { plan: self.arguments.build(T::DTYPE)?, sample: PhantomData })
    }
}

impl Arguments {
    fn build(self, dtype: Dtype) -> Result<super::Plan> {
        let comm = self.comm.clone().unwrap_or_else(Communicator::solo);
        let settings = comm.agree(self.options.resolve(comm.node().cores))?;
        let given = |value: &Option<Vec<usize>>| match value {
            Some(list) => format!("{list:?}"),
            None => "unset".into(),
        };
        let own = [
            ("the operation", "an FFT".into()),
            ("shape", format!("{:?}", self.shape)),
            ("dtype", dtype.to_string()),
            ("norm", self.norm.to_string()),
            ("grid", given(&self.grid)),
            ("order", given(&self.order)),
            ("whole_axes", format!("{:?}", self.whole_axes)),
            ("output_like_input", self.output_like_input.to_string()),
        ];
        comm.require_same(&[&own[..], &settings.shared_by_ranks()].concat())?;

        // From here on the arguments are the same everywhere, and so is any error about them.
        let threads = comm.all_gather(settings.threads)?.into_iter().fold(1, usize::max);
        let problem = self.problem(dtype, threads)?;
        let input = self.distribution(comm.size())?;
        let recipe = route::choose(&problem, input, comm.size());
        // Asking for the memory first refuses an impossible size at once, and before RustFFT,
        // which aborts if its tables do not fit.
        let tables = problem.shape.iter().map(|n| 2 * n * problem.spectrum().element_bytes);
        let boxes = recipe.stages.iter().map(|s| s.after.largest_bytes(&s.distribution));
        comm.agree(Buffer::private(tables.chain(boxes).fold(0, usize::max)))?;
        let program = first_that_serves(settings.method, |method| {
            Program::bind(&comm, (&problem, &recipe), self.norm, method, &settings)
        })?;
        let (first, last) = (&recipe.stages[0], &recipe.stages[recipe.stages.len() - 1]);
        let [input, output] = [(first, first.before), (last, last.after)].map(|(stage, form)| {
            Layout::of_rank(form.shape, stage.distribution, comm.rank(), form.order)
        });
        Ok(super::Plan { comm, dtype, norm: self.norm, input, output, recipe, program })
    }

    fn problem(&self, dtype: Dtype, threads: usize) -> Result<Problem> {
        let shape = checked_shape(&self.shape)?;
        require!(
            !shape.contains(&0),
            "an FFT needs at least one point along each axis, but the shape is {shape:?}"
        );
        require!(
            self.whole_axes.iter().all(|&axis| axis < shape.len()),
            "whole_axes {:?} names an axis that shape {shape:?} does not have",
            self.whole_axes
        );
        Ok(Problem {
            shape,
            dtype,
            order: match &self.order {
                Some(order) => checked_order(order, shape.len())?,
                None => (0..shape.len()).collect(),
            },
            whole_axes: self.whole_axes.clone(),
            output_like_input: self.output_like_input,
            threads,
        })
    }

    fn distribution(&self, ranks: usize) -> Result<Option<Distribution>> {
        let Some(grid) = &self.grid else {
            return Ok(None);
        };
        let distribution = Distribution::checked(grid, self.shape.len(), ranks)?;
        require!(
            !self.output_like_input || self.whole_axes.iter().all(|&a| distribution.is_whole(a)),
            "the output cannot both keep grid {grid:?} and have axes {:?} whole",
            self.whole_axes
        );
        Ok(Some(distribution))
    }
}
