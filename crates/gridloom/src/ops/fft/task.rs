//! An FFT with the recipes that it may choose from, as the tuner sees it.

use super::Norm;
use super::problem::Problem;
use super::program::Program;
use super::recipe::{Recipe, Stage};
use crate::exchange::Context;
use crate::layout::Dims;
use crate::options::either;
use crate::pattern::layout_text;
use crate::tune::{Choices, Tunable, digest};
use crate::{Communicator, Compression, Engine, Layout, Permutation, Result, Schedule};

pub(super) struct Task {
    pub problem: Problem,
    /// Each with the input's grid, the most promising first.
    pub recipes: Vec<(Vec<usize>, Recipe)>,
    pub norm: Norm,
    pub compression: Option<Compression>,
    /// Those that all ranks have, at least one.
    pub engines: Vec<Engine>,
    pub pads_rows: bool,
    /// This rank's input and output, if the caller gave them.
    pub layouts: [Option<Layout>; 2],
}

impl Task {
    pub fn stages(&self, grid: &[usize]) -> &[Stage] {
        let found = self.recipes.iter().find(|(listed, _)| listed == grid);
        &found.expect("the grid is one of those offered").1.stages
    }

    /// The memory orders of this rank's input and output, where they are not the recipe's.
    pub fn own_orders(&self) -> [Option<Dims>; 2] {
        let order = |layout: &Layout| layout.order().iter().copied().collect();
        let [input, output] = self.layouts.each_ref().map(|layout| layout.as_ref().map(order));
        [input, if self.problem.output_like_input { input } else { output }]
    }

    /// The input and the output of `rank`, which is this one if the caller gave layouts.
    pub fn layouts(&self, stages: &[Stage], rank: usize) -> [Layout; 2] {
        let (first, last) = (&stages[0], &stages[stages.len() - 1]);
        // A last stage may stand in for the input's partition, and differ in its empty boxes.
        let end = if self.problem.output_like_input { first } else { last };
        let (ends, orders) = ([(first, first.before), (end, last.after)], self.own_orders());
        let [input, output] = [0, 1].map(|side| {
            let ((stage, form), order) = (ends[side], orders[side]);
            let chosen =
                || Layout::of_rank(form.shape, &stage.partition, rank, order.unwrap_or(form.order));
            self.layouts[side].clone().unwrap_or_else(chosen)
        });
        let rows = input.order()[input.order().len() - 1];
        let along = &self.problem.axes[rows];
        if !(self.pads_rows && along.is_halved && first.partition.is_whole(rows)) {
            return [input, output];
        }
        let padding = (2 * along.modes()).saturating_sub(along.points);
        [input.with_row_padding(padding).expect("the spectrum is as large"), output]
    }
}

impl Tunable for Task {
    type Program = Program;
    /// Both directions then use the order that the forward pass writes contiguously.
    const USUAL_PERMUTATIONS: [Permutation; 2] = [Permutation::Unpacking, Permutation::Packing];
    const TILE_BYTES: &[usize] = &[8 << 10, 16 << 10, 64 << 10, 128 << 10];
    /// The host's pass needs all its data, so it gains nothing from early arrivals.
    const POINTLESS_SCHEDULE: Option<Schedule> = Some(Schedule::Pipelined);

    fn description(&self, comm: &Communicator) -> Result<String> {
        let Problem { shape, order, input, whole_axes, output_like_input, .. } = &self.problem;
        let own = |side: usize| {
            self.layouts[side].as_ref().map(|layout| digest(comm, &layout_text(layout)))
        };
        let planned = input.as_ref().map_or("free".into(), |grid| grid.describe(shape.len()));
        let input = own(0).transpose()?.unwrap_or(format!("{planned} in order {order:?}"));
        let planned = if *output_like_input { "like the input" } else { "free" };
        let output =
            own(1).transpose()?.unwrap_or(format!("{planned} with axes {whole_axes:?} whole"));
        let compression = self.compression.map_or("none".into(), |how| how.to_string());
        let engines = Some(&self.engines).filter(|&engines| engines != &[Engine::Rustfft]);
        let engines = engines.map_or(String::new(), |all| format!(", engine {}", either(all)));
        let heading = self.problem.heading();
        Ok(format!("{heading}, input {input}, output {output}, compression {compression}{engines}"))
    }

    fn engines(&self) -> &[Engine] {
        &self.engines
    }

    fn permuted_bytes(&self) -> Option<usize> {
        Some(self.problem.spectrum().element_bytes)
    }

    fn grids(&self) -> Vec<Vec<usize>> {
        self.recipes.iter().map(|(grid, _)| grid.clone()).collect()
    }

    fn exchanges(&self, grid: &[usize]) -> usize {
        self.stages(grid).len() - 1
    }

    fn bind(&self, context: &Context, choices: &Choices) -> Result<Program> {
        Program::bind(context, self, choices)
    }
}
