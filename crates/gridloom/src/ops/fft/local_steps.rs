//! The steps of a recipe without exchanges, for the host. Its passes work in the caller's target
//! wherever that can hold the data between them, and in temporary arrays otherwise.

use super::host_steps::{add_pass, pass_of, wire};
use super::in_place::interleaved_axes;
use super::planner::Planner;
use super::problem::Form;
use super::recipe::Stage;
use super::round_trip::Turn;
use crate::Direction;
use crate::backend::{BlockPass, Operand, Overlap};
use crate::exec::{PassStep, ProgramSpec, Step, StepBuffer, Steps};
use crate::geometry::{Dims, Patch, dense_strides};

/// One rank's view of a recipe whose stages all have the same partition.
pub(super) struct LocalSteps<'a> {
    planner: &'a Planner,
    /// The axes of each pass of the forward transform.
    groups: Vec<Dims>,
    /// The data after each pass but the last, as a temporary array would hold it.
    between: Vec<Operand>,
    field: Operand,
    spectrum: Operand,
}

/// A buffer, and how the data lies in it.
type Holder = (StepBuffer, Operand);

impl<'a> LocalSteps<'a> {
    /// `ends` are the rank's field and spectrum.
    pub fn new(planner: &'a Planner, stages: &[Stage], rank: usize, ends: [Operand; 2]) -> Self {
        let (mut groups, mut between) = (Vec::new(), Vec::new());
        for (index, stage) in stages.iter().enumerate() {
            groups.extend([stage.axes].into_iter().chain(stage.in_inbox.iter().copied()));
            if let Some(next) = stages.get(index + 1) {
                let Form { shape, order, element_bytes } = stage.after;
                let region = stage.partition.region(&shape, rank);
                let strides = wire(stage, next, &stage.after, 0).strides(&region.count);
                let operand = Operand::new(Patch::new(region, strides), order, element_bytes);
                between.resize(groups.len(), operand);
            }
        }
        LocalSteps { planner, groups, between, field: ends[0], spectrum: ends[1] }
    }

    pub fn add_to(&self, spec: &mut ProgramSpec) {
        let coincide = self.blocks_coincide();
        for direction in Direction::BOTH {
            let apart = self.apart(spec, direction, coincide);
            spec.steps[direction] = apart;
            // A pass of one sweep needs no second kernel to work in place.
            if self.groups.len() > 1 || (coincide && self.groups[0].len() > 1) {
                spec.steps_in_place[direction] = Some(self.in_place(spec, direction, coincide));
            }
        }
    }

    /// Adds the steps of a round trip, which works in temporary arrays.
    pub fn add_round_trip(&self, spec: &mut ProgramSpec, turn: &Turn) {
        let between = self.temporaries(&mut spec.steps.forward);
        let (there, back) = (turn.first, turn.first.opposite());
        let push = |spec: &mut ProgramSpec, (pass, [from, to]): (BlockPass, [_; 2]), direction| {
            let overlap = if from == to { Overlap::Always } else { pass.overlap };
            let pass = add_pass(spec, BlockPass { overlap, ..pass }, direction);
            spec.steps.forward.push_pass(pass, from, to);
        };
        let (mut earlier, mut later) = (self.passes(there, &between), self.passes(back, &between));
        let (before, [from, _]) = earlier.pop().expect("a recipe has a pass");
        let (after, [_, to]) = later.remove(0);
        earlier.into_iter().for_each(|pass| push(spec, pass, there));
        let (pass, from) = turn.join(spec, [before, after], from);
        push(spec, (pass, [from, to]), back);
        later.into_iter().for_each(|pass| push(spec, pass, back));
    }

    /// The steps of a run whose source must be kept.
    fn apart(&self, spec: &mut ProgramSpec, direction: Direction, coincide: bool) -> Steps {
        let mut steps = Steps::default();
        let (first, last) = (0, self.groups.len() - 1);
        let writes_first = if direction == Direction::Forward { first } else { last };
        let mut others = (first..=last).filter(|&index| index != writes_first);
        let target = match direction {
            _ if last == 0 || others.any(|index| self.is_padded(index)) => None,
            Direction::Forward => Some(self.spectrum),
            Direction::Backward if self.halved_axis().is_none() => Some(self.field),
            Direction::Backward => self.spectrum_in_field(),
        };
        let between = match target {
            Some(operand) => vec![(StepBuffer::Target, operand); last],
            None => self.temporaries(&mut steps),
        };
        let rest = target.and_then(|operand| operand.in_reals).map(|[_, rest]| {
            let reals = if rest.region.volume() == 0 { 0 } else { rest.end() + 1 };
            steps.temporary(reals * self.field.element_bytes)
        });
        for (pass, [from, to]) in self.passes(direction, &between) {
            let overlap = match from == to {
                true => Overlap::Always,
                false if last == 0 && coincide && self.groups[0].len() == 1 => Overlap::Maybe,
                false => Overlap::Never,
            };
            let pass = add_pass(spec, BlockPass { overlap, ..pass }, direction);
            let also_uses = rest.into_iter().collect();
            steps.list.push(Step::Pass(PassStep { pass, from, to, also_uses }));
        }
        steps
    }

    /// The steps of a run whose source and target begin at the same address.
    fn in_place(&self, spec: &mut ProgramSpec, direction: Direction, coincide: bool) -> Steps {
        let mut steps = Steps::default();
        let [_, spectrum] = direction.source_and_target([StepBuffer::Source, StepBuffer::Target]);
        let between = match coincide {
            true => vec![(spectrum, self.spectrum); self.between.len()],
            false => self.temporaries(&mut steps),
        };
        for (pass, [from, to]) in self.passes(direction, &between) {
            let overlap = if coincide || from == to { Overlap::Always } else { Overlap::Never };
            steps.push_pass(add_pass(spec, BlockPass { overlap, ..pass }, direction), from, to);
        }
        steps
    }

    /// The passes in the order of `direction`, each with the buffers that it reads and writes.
    /// `between` holds the data after each pass of the forward transform but the last.
    fn passes(
        &self,
        direction: Direction,
        between: &[Holder],
    ) -> Vec<(BlockPass, [StepBuffer; 2])> {
        let [field, spectrum] =
            direction.source_and_target([StepBuffer::Source, StepBuffer::Target]);
        let holders = [&[(field, self.field)], between, &[(spectrum, self.spectrum)]].concat();
        let pass = |(&axes, pair): (&Dims, &[Holder])| {
            let pass = pass_of(self.planner, axes, [pair[0].1, pair[1].1], direction);
            (pass, direction.source_and_target([pair[0].0, pair[1].0]))
        };
        let mut passes: Vec<_> = self.groups.iter().zip(holders.windows(2)).map(pass).collect();
        if direction == Direction::Backward {
            passes.reverse();
        }
        passes
    }

    /// Temporary arrays for the data between the passes. A pass that keeps the lengths stays in its
    /// array.
    fn temporaries(&self, steps: &mut Steps) -> Vec<Holder> {
        let mut holders: Vec<Holder> = Vec::new();
        for (index, &operand) in self.between.iter().enumerate() {
            let same = holders.last().copied().filter(|_| !self.is_padded(index));
            holders.push(same.unwrap_or_else(|| (steps.temporary(operand.bytes()), operand)));
        }
        holders
    }

    fn is_padded(&self, group: usize) -> bool {
        self.groups[group].iter().any(|&axis| self.planner.problem.axes[axis].is_padded())
    }

    fn halved_axis(&self) -> Option<usize> {
        self.planner.problem.real_axis()
    }

    fn interleaved_axes(&self) -> Option<Dims> {
        interleaved_axes(&self.planner.problem, &self.groups[0], &self.field)
    }

    /// Whether the field and the spectrum, in one memory, hold each block of every
    /// pass in the same place.
    fn blocks_coincide(&self) -> bool {
        let (ends, halved) = ([&self.field, &self.spectrum], self.halved_axis());
        let Some(interleaved) = self.interleaved_axes() else { return false };
        let is_alike = |[a, b]: [usize; 2]| a * ends[0].element_bytes == b * ends[1].element_bytes;
        let has_alike_strides = |axis: usize| is_alike(ends.map(|end| end.patch.strides[axis]));
        let is_within_row = |axis: usize| Some(axis) == halved || interleaved.contains(&axis);
        let has_one_point = |axis: usize| self.field.patch.region.count[axis] == 1;
        !self.groups[0].is_empty()
            && !(0..self.groups.len()).any(|group| self.is_padded(group))
            && halved.is_none_or(|axis| self.spectrum.faster_than(axis) == interleaved)
            && is_alike(ends.map(|end| end.patch.offset))
            && (0..self.field.order.len())
                .all(|axis| is_within_row(axis) || has_one_point(axis) || has_alike_strides(axis))
    }

    /// The data of the backward transform before its last pass, within the owned points of the real
    /// field. Each row has room for all modes but the last, which go to a small temporary array.
    fn spectrum_in_field(&self) -> Option<Operand> {
        let (halved, interleaved) = (self.halved_axis()?, self.interleaved_axes()?);
        let Patch { region, offset, mut strides } = self.field.patch;
        let mut reals = 1;
        for axis in interleaved.into_iter().chain([halved]) {
            // Ghosts within a row must keep their values.
            if strides[axis] != reals {
                return None;
            }
            (strides[axis], reals) = (2 * reals, reals * region.count[axis]);
        }
        let (whole, order) = (self.between[0].patch.region, self.field.order);
        let [low, last] = whole.cut(halved, whole.count[halved].max(1) - 1);
        let dense = dense_strides(&last.count, &order).into_iter().map(|stride| 2 * stride);
        let in_reals =
            Some([Patch { region: low, offset, strides }, Patch::new(last, dense.collect())]);
        Some(Operand { order, in_reals, ..self.between[0] })
    }
}
