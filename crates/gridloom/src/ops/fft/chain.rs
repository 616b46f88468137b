//! A recipe as one rank's chain of steps on a GPU. cuFFT takes dense arrays whose fastest axes it
//! transforms, so moves and exchanges put the data in those orders, and scale it on the way.

use gridloom_cuda::fft::{Batch, Kind, MOST_AXES};

use super::problem::{Form, Problem};
use super::recipe::Stage;
use crate::layout::{Dims, dense_strides};
use crate::memory::CACHE_LINE;
use crate::pattern::Patch;

/// What one call of cuFFT transforms.
pub(super) struct Group {
    /// As they lie in memory, slowest first.
    pub axes: Dims,
    /// The memory order that this needs.
    pub order: Dims,
}

/// Those of the forward transform, which begins with the real axis.
pub(super) fn groups(problem: &Problem, axes: &[usize], order: &Dims) -> Vec<Group> {
    let mut sorted: Vec<_> = order.iter().copied().filter(|axis| axes.contains(axis)).collect();
    sorted.sort_by_key(|&axis| Some(axis) == problem.real_axis());
    let group = |axes: &[usize]| Group {
        axes: axes.iter().copied().collect(),
        order: order.iter().filter(|axis| !axes.contains(axis)).chain(axes).copied().collect(),
    };
    sorted.rchunks(MOST_AXES).map(group).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Buffer {
    Input,
    Output,
    /// The first or the second in the workspace.
    Spare(usize),
}

/// Where the data lies between two steps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub buffer: Buffer,
    pub patch: Patch,
    pub element_bytes: usize,
}

impl Place {
    fn lies_like(&self, other: &Patch) -> bool {
        let Patch { region, offset, strides } = &self.patch;
        let steps = strides.iter().zip(&other.strides).zip(&region.count);
        *offset == other.offset && steps.into_iter().all(|((a, b), &count)| a == b || count == 1)
    }
}

#[derive(Debug, Clone)]
pub(super) enum Action {
    Transform(Batch, Dims),
    /// With a factor. It works in place only if it does not permute.
    Move(f64),
    /// By its position in the forward transform, with the factors of its two ends.
    Exchange(usize, [f64; 2]),
}

#[derive(Debug, Clone)]
pub(super) struct Step {
    pub action: Action,
    pub from: Place,
    pub to: Place,
}

pub(super) struct Chain {
    pub steps: Vec<Step>,
    /// Where the data is.
    at: Place,
    /// The scaling of the transforms since the last move.
    owed: f64,
}

/// One rank's transform in one direction.
#[derive(Clone, Copy)]
pub(super) struct Course<'a> {
    pub problem: &'a Problem,
    pub stages: &'a [Stage],
    pub rank: usize,
    pub is_forward: bool,
    /// Of its length, by which each axis is divided.
    pub scale_power: f64,
    /// What it reads, and what it writes.
    pub ends: [Patch; 2],
}

impl Course<'_> {
    fn dense(&self, form: &Form, order: &Dims, stage: &Stage) -> Place {
        let region = stage.partition.region(&form.shape, self.rank);
        let patch = Patch::new(region, dense_strides(&region.count, order));
        Place { buffer: Buffer::Spare(0), patch, element_bytes: form.element_bytes }
    }

    /// cuFFT itself may use the caller's arrays only if they are `aligned` for a complex number.
    pub fn chain(&self, aligned: bool) -> Chain {
        let (problem, is_forward) = (self.problem, self.is_forward);
        let first = if is_forward { problem.field() } else { problem.spectrum() };
        let (patch, element_bytes) = (self.ends[0], first.element_bytes);
        let at = Place { buffer: Buffer::Input, patch, element_bytes };
        let mut chain = Chain { steps: Vec::new(), at, owed: 1.0 };
        let count = self.stages.len();
        for turn in 0..count {
            let index = if is_forward { turn } else { count - 1 - turn };
            let stage = &self.stages[index];
            if turn > 0 {
                let form = if is_forward { &stage.before } else { &stage.after };
                let factors = [std::mem::replace(&mut chain.owed, 1.0), 1.0];
                let action = Action::Exchange(index - usize::from(is_forward), factors);
                chain.push(action, self.dense(form, &form.order, stage));
            }
            let mut groups = groups(problem, &stage.axes, &stage.after.order);
            if !is_forward {
                groups.reverse();
            }
            groups.iter().for_each(|group| self.transform(&mut chain, stage, group, aligned));
        }
        chain.bring_to(self.ends[1], chain.at.buffer != Buffer::Input && aligned);
        chain.settle();
        chain
    }

    fn transform(&self, chain: &mut Chain, stage: &Stage, group: &Group, aligned: bool) {
        let Course { problem, is_forward, .. } = *self;
        let is_real = problem.real_axis().is_some_and(|axis| group.axes.contains(&axis));
        let kind = match (is_real, is_forward) {
            (false, _) => Kind::Complex,
            (true, true) => Kind::RealToComplex,
            (true, false) => Kind::ComplexToReal,
        };
        let forms =
            [if is_real { problem.field() } else { problem.spectrum() }, problem.spectrum()];
        let mut places = forms.map(|form| self.dense(&form, &group.order, stage));
        let lengths: Vec<_> = group.axes.iter().map(|&axis| problem.shape[axis]).collect();
        let points: usize = lengths.iter().product();
        let count = places[0].patch.region.volume() / points;
        if !is_forward {
            places.reverse();
        }
        let can_read_input = aligned && kind != Kind::ComplexToReal;
        chain.bring_to(places[0].patch, chain.at.buffer != Buffer::Input || can_read_input);
        let batch = Batch { kind, is_double: problem.dtype.part_size() == 8, lengths, count };
        chain.push(Action::Transform(batch, group.axes), places[1]);
        chain.owed /= (points as f64).powf(self.scale_power);
    }
}

impl Chain {
    fn push(&mut self, action: Action, to: Place) {
        self.steps.push(Step { action, from: std::mem::replace(&mut self.at, to), to });
    }

    /// Lets the data lie as `patch` says: where it is, if it does so already and `may_stay`.
    fn bring_to(&mut self, patch: Patch, may_stay: bool) {
        let wanted = Place { buffer: Buffer::Spare(0), patch, ..self.at };
        match self.steps.last_mut() {
            Some(Step { action: Action::Exchange(..), to, .. }) => {
                (*to, self.at) = (wanted, wanted)
            }
            _ if may_stay && self.at.lies_like(&patch) => {}
            _ => {
                let factor = std::mem::replace(&mut self.owed, 1.0);
                self.push(Action::Move(factor), wanted);
            }
        }
    }

    /// Gives out the buffers from the end, so that as many steps as can work in the output, and
    /// lets the last move do the scaling that is left.
    fn settle(&mut self) {
        let mut buffer = Buffer::Output;
        for Step { action, from, to } in self.steps.iter_mut().rev() {
            to.buffer = buffer;
            buffer = match action {
                _ if from.buffer == Buffer::Input => Buffer::Input,
                Action::Transform(Batch { kind: Kind::Complex, .. }, _) => buffer,
                _ => Buffer::Spare(usize::from(buffer == Buffer::Spare(0))),
            };
            from.buffer = buffer;
            if let Action::Move(factor) | Action::Exchange(_, [_, factor]) = action {
                *factor *= std::mem::replace(&mut self.owed, 1.0);
            }
        }
        if self.owed != 1.0 {
            self.at.buffer = Buffer::Output;
            self.push(Action::Move(self.owed), self.at);
        }
    }

    /// The sizes of the two spare buffers.
    pub fn spare_bytes(&self) -> [usize; 2] {
        [0, 1].map(|index| {
            let places = self.steps.iter().map(|step| step.to);
            let places = places.filter(|place| place.buffer == Buffer::Spare(index));
            let bytes = places.map(|place| place.patch.region.volume() * place.element_bytes);
            bytes.fold(0, usize::max).next_multiple_of(4 * CACHE_LINE)
        })
    }
}
