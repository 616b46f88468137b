//! A recipe bound to a device, transports and memory.

use super::arrays::{Arrays, Given};
use super::batches::Batches;
use super::passes::Passes;
use super::task::Task;
use crate::Direction;
use crate::backend::cuda::CudaBackend;
use crate::exchange::{Context, Exchange, Staging};
use crate::memory::{self, Span};
use crate::ops::flight::Fields;
use crate::pattern::Patch;
use crate::tune::{Choices, Timeable};
use crate::{Report, Result};

/// How a device runs a recipe. Directions are forward, then backward.
pub(super) trait Lowered: Send + Sync {
    /// Those of one direction, each with its position in the forward transform.
    fn exchanges(&self, direction: usize) -> Vec<(usize, &Exchange)>;

    /// What it usually needs of the workspace's spare part.
    fn spare_bytes(&self) -> usize {
        0
    }

    fn threads(&self) -> usize {
        1
    }

    /// The memory that it holds outside the workspace.
    fn bytes(&self) -> usize {
        0
    }

    /// Adds the exchanges of one direction, and the times of all its stages.
    fn fill(&self, direction: usize, report: &mut Report);

    /// From each of the first arrays to its second, which may begin where it does.
    ///
    /// # Safety
    /// As for [`Timeable::run_on`], and the arrays have the sizes of their layouts.
    unsafe fn run(
        &mut self,
        direction: usize,
        arrays: [(Patch, &[Span]); 2],
        staging: &mut Staging,
    ) -> Result<()>;
}

pub(super) const DIRECTIONS: [&str; 2] = ["forward", "backward"];

/// Adds an exchange and its times, but for the first `skipped`.
pub(super) fn report_exchange(
    report: &mut Report,
    (direction, position): (usize, usize),
    exchange: &Exchange,
    skipped: usize,
) {
    let name = format!("{} exchange {}", DIRECTIONS[direction], position + 1);
    let times = exchange.times().into_iter().skip(skipped);
    report.add_times(times.map(|(stage, time)| (format!("{name}: {stage}"), time)));
    report.exchanges.push(exchange.report(name));
}

pub(super) struct Program {
    pub arrays: Arrays,
    pub lowered: Box<dyn Lowered>,
    pub staging: Staging,
}

fn exchanges(lowered: &dyn Lowered) -> Vec<&Exchange> {
    (0..2).flat_map(|direction| lowered.exchanges(direction)).map(|(_, one)| one).collect()
}

impl Program {
    /// Collective.
    pub fn bind(context: &Context, task: &Task, choices: &Choices) -> Result<Program> {
        // The arrays, and a GPU's buffers, are listed field by field.
        let lists =
            || context.comm.agree(memory::set_aside(task.problem.batch * size_of::<[Span; 4]>()));
        let _room = (task.problem.batch > 1).then(lists).transpose()?;
        let layouts = task.layouts(task.stages(&choices.grid), context.comm.rank());
        let lowered: Box<dyn Lowered> = match CudaBackend::of(context.backend) {
            Some(queue) => Box::new(Batches::bind((context, &queue), task, choices, &layouts)?),
            None => Box::new(Passes::bind(context, task, choices, &layouts)?),
        };
        let sizes = [task.problem.field(), task.problem.spectrum()].map(|form| form.element_bytes);
        Ok(Program {
            staging: Staging::new(context, &exchanges(&*lowered), lowered.spare_bytes())?,
            arrays: Arrays::new(context, layouts, sizes, task.problem.batch)?,
            lowered,
        })
    }

    /// Collective.
    ///
    /// # Safety
    /// As for [`Timeable::run_on`].
    pub unsafe fn run(&mut self, direction: usize, given: Given) -> Result<()> {
        let Program { arrays, lowered, staging } = self;
        staging.require_free()?;
        staging.collectively(|staging| {
            arrays.take(given, staging)?;
            let side = |side: usize| (arrays.layouts[side].patch(), &arrays.fields[side][..]);
            // SAFETY: as promised, and just checked.
            unsafe { lowered.run(direction, [direction, 1 - direction].map(side), staging) }
        })
    }

    pub fn workspace_bytes(&self) -> usize {
        let own: usize = exchanges(&*self.lowered).into_iter().map(Exchange::own_bytes).sum();
        own + self.staging.bytes() + self.lowered.bytes()
    }

    /// The exchange at this position of the forward transform, or its way back.
    pub fn exchange(&self, direction: usize, position: usize) -> &Exchange {
        let mut all = self.lowered.exchanges(direction).into_iter();
        all.find(|&(other, _)| other == position).expect("the recipe has it").1
    }

    /// Adds its exchanges, and the times of those and of its passes.
    pub fn fill(&self, report: &mut Report) {
        (0..2).for_each(|direction| self.lowered.fill(direction, report));
    }
}

impl Timeable for Program {
    fn array_bytes(&self) -> [usize; 2] {
        self.arrays.bytes().map(|bytes| bytes * self.arrays.batch())
    }

    fn directions(&self) -> usize {
        2
    }

    fn crosses_ranks(&self, exchange: usize) -> bool {
        self.exchange(0, exchange).crosses_ranks()
    }

    unsafe fn run_on(&mut self, direction: Direction, arrays: [Span; 2]) -> Result<()> {
        // SAFETY: as promised.
        unsafe { self.run(direction as usize, Given::Apart(arrays.map(Fields::Stacked))) }
    }
}
