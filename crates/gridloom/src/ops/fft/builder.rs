//! The arguments of an FFT plan, checked alike on every rank.

use std::marker::PhantomData;

use super::problem::Problem;
use super::task::Task;
use super::{Fft, Norm, Plan, Preview, route};
use crate::error::require;
use crate::layout::{Distribution, Partition, checked_order, checked_shape};
use crate::memory::Buffer;
use crate::ops::common::{Common, common_arguments};
use crate::ops::holdings::Holdings;
use crate::options::{Settings, given};
use crate::tune::{self, Tuned};
use crate::{Communicator, Compression, Device, Dtype, Layout, Result, Sample};

/// A preview's time and memory grow with the ranks.
const MOST_PREVIEWED_RANKS: usize = 1 << 22;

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
    common: Common,
    norm: Norm,
    grid: Option<Vec<usize>>,
    order: Option<Vec<usize>>,
    whole_axes: Vec<usize>,
    output_like_input: bool,
    /// The caller's input and output.
    layouts: [Option<Layout>; 2],
}

impl<T: Sample> FftBuilder<T> {
    pub(super) fn new(shape: &[usize]) -> Self {
        FftBuilder {
            arguments: Arguments { shape: shape.to_vec(), ..Arguments::default() },
            sample: PhantomData,
        }
    }

    common_arguments!(arguments.common);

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

    /// This rank's own layout of the field, in place of `grid` and `order`. The ranks' boxes must
    /// hold each point once, and may be bricks or uneven.
    pub fn input(mut self, layout: &Layout) -> Self {
        self.arguments.layouts[0] = Some(layout.clone());
        self
    }

    /// This rank's own layout of the spectrum, in place of `whole_axes` and `output_like_input`.
    pub fn output(mut self, layout: &Layout) -> Self {
        self.arguments.layouts[1] = Some(layout.clone());
        self
    }

    /// Compresses what travels between ranks. Default: no compression.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.arguments.common.compression = Some((compression, T::DTYPE));
        self
    }

    /// The recipe that `estimate` would give on the CPUs of this many ranks, up to 2²², without making the
    /// plan. It needs no communicator, and takes no layouts.
    pub fn preview(&self, ranks: usize) -> Result<Preview> {
        let arguments = &self.arguments;
        require!(
            (1..=MOST_PREVIEWED_RANKS).contains(&ranks),
            "a preview is for 1 to {MOST_PREVIEWED_RANKS} ranks, not {ranks}"
        );
        require!(
            arguments.layouts.iter().all(Option::is_none),
            "a preview cannot take one rank's layouts"
        );
        let settings = arguments.common.options.resolve(1)?;
        let settings = Settings { device: Device::Cpu, ..settings };
        let problem = arguments.problem(T::DTYPE, (Device::Cpu, settings.threads), ranks)?;
        Ok(Preview::new(&arguments.task(problem, ranks)?, &settings))
    }

    /// Makes the plan. Collective: it fails on all ranks or on none.
    pub fn build(self) -> Result<Fft<T>> {
        Ok(Fft { plan: self.arguments.build(T::DTYPE)?, sample: PhantomData })
    }
}

impl Arguments {
    fn build(self, dtype: Dtype) -> Result<Plan> {
        let shapes =
            self.layouts.each_ref().map(|layout| given(&layout.as_ref().map(Layout::shape)));
        let [input_shape, output_shape] = shapes;
        let agreed = self.common.agree(&[
            ("the operation", "an FFT".into()),
            ("shape", format!("{:?}", self.shape)),
            ("dtype", dtype.to_string()),
            ("norm", self.norm.to_string()),
            ("grid", given(&self.grid)),
            ("order", given(&self.order)),
            ("whole_axes", format!("{:?}", self.whole_axes)),
            ("output_like_input", self.output_like_input.to_string()),
            ("the input's shape", input_shape),
            ("the output's shape", output_shape),
        ])?;
        let (comm, device) = (&agreed.comm, agreed.settings.device);
        let mut problem = self.problem(dtype, (device, agreed.most_threads), comm.size())?;
        self.add_layouts(&mut problem, comm)?;
        let task = self.task(problem, comm.size())?;
        // Asking for the memory first refuses an impossible size at once, and before RustFFT,
        // which aborts if its tables do not fit.
        let element_bytes = task.problem.spectrum().element_bytes;
        let tables = self.shape.iter().map(|n| 2 * n * element_bytes);
        let stages = task.recipes[0].1.stages.iter();
        let boxes = stages.map(|stage| stage.after.largest_bytes(&stage.partition));
        if device == Device::Cpu {
            comm.agree(Buffer::private(tables.chain(boxes).fold(0, usize::max)))?;
        }
        let Tuned { program, choices, report } = tune::plan(&task, &agreed.context())?;
        let stages = task.stages(&choices.grid).to_vec();
        Ok(Plan { dtype, norm: self.norm, compression: task.compression, stages, program, report })
    }

    fn task(&self, problem: Problem, ranks: usize) -> Result<Task> {
        let is_whole =
            |&axis: &usize| problem.input.as_ref().is_none_or(|input| input.is_whole(axis));
        require!(
            !self.output_like_input || self.whole_axes.iter().all(is_whole),
            "the output cannot both keep the input's boxes and have axes {:?} whole",
            self.whole_axes
        );
        Ok(Task {
            recipes: route::candidates(&problem, ranks),
            problem,
            norm: self.norm,
            compression: self.common.compression.map(|(how, _)| how.checked()).transpose()?,
            layouts: self.layouts.clone(),
        })
    }

    /// Collective.
    fn add_layouts(&self, problem: &mut Problem, comm: &Communicator) -> Result<()> {
        let gather = |layout: &Layout, name: &str, shape: &[usize]| {
            require!(
                layout.shape() == shape,
                "{name} has shape {:?}, but must have {shape:?}",
                layout.shape()
            );
            let holdings = Holdings::gather(layout, comm)?;
            holdings.require_tiling(comm, name)?;
            let order = holdings.usual_order();
            Ok((holdings.partition(), order))
        };
        if let Some(input) = &self.layouts[0] {
            require!(
                self.grid.is_none() && self.order.is_none(),
                "grid and order cannot be given together with the input's layout"
            );
            let (partition, order) = gather(input, "the input", &problem.shape)?;
            (problem.input, problem.order) = (Some(partition), order);
        }
        if let Some(output) = &self.layouts[1] {
            require!(
                self.whole_axes.is_empty() && !self.output_like_input,
                "whole_axes and output_like_input cannot be given together with the output's layout"
            );
            problem.output = Some(gather(output, "the output", &problem.spectrum().shape)?);
        }
        Ok(())
    }

    fn problem(
        &self,
        dtype: Dtype,
        (device, threads): (Device, usize),
        ranks: usize,
    ) -> Result<Problem> {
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
        let grid = self.grid.as_ref().map(|grid| Distribution::checked(grid, shape.len(), ranks));
        Ok(Problem {
            shape,
            dtype,
            order: match &self.order {
                Some(order) => checked_order(order, shape.len())?,
                None => (0..shape.len()).collect(),
            },
            input: grid.transpose()?.map(Partition::Grid),
            output: None,
            whole_axes: self.whole_axes.clone(),
            output_like_input: self.output_like_input,
            threads,
            device,
        })
    }
}
