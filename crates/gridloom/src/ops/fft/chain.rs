//! A recipe as one rank's chain of steps on a GPU. cuFFT takes dense arrays whose fastest axes it
//! transforms, so moves and exchanges put the data in those orders, and scale, pad and truncate it on
//! the way.

use gridloom_cuda::fft::{self, Batch, MOST_AXES};
use tinyvec::ArrayVec;

use super::problem::{Form, Problem};
use super::recipe::Stage;
use crate::Kind;
use crate::backend::cuda::TransformSpec;
use crate::backend::{Band, Direction};
use crate::layout::{Dims, Region, dense_strides};
use crate::memory::CACHE_LINE;
use crate::pattern::Patch;

/// What one call of cuFFT transforms.
#[derive(Debug, Clone)]
pub(super) struct Group {
    /// As they lie in memory, slowest first.
    pub axes: Dims,
    /// The memory order that this needs.
    pub order: Dims,
}

/// Those of the forward transform, which begins with the real axis.
pub(super) fn groups(problem: &Problem, axes: &[usize], order: &Dims) -> Vec<Group> {
    let ordered = order.iter().copied().filter(|axis| axes.contains(axis));
    let (mut fourier, others): (Vec<_>, Vec<_>) =
        ordered.partition(|&axis| problem.axes[axis].kind == Kind::Fft);
    fourier.sort_by_key(|&axis| problem.axes[axis].is_halved);
    let group = |axes: &[usize]| Group {
        axes: axes.iter().copied().collect(),
        order: order.iter().filter(|axis| !axes.contains(axis)).chain(axes).copied().collect(),
    };
    fourier.rchunks(MOST_AXES).chain(others.rchunks(1)).map(group).collect()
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
    /// The padded axes along which it has all modes, of which the rest of the chain knows only some.
    pub bands: ArrayVec<[(usize, Band); MOST_AXES]>,
}

impl Place {
    fn new(buffer: Buffer, patch: Patch, element_bytes: usize) -> Place {
        Place { buffer, patch, element_bytes, bands: ArrayVec::new() }
    }

    /// Where the points lie that a move reads, if `truncating`, or else writes.
    pub fn patches(self, truncating: bool) -> impl Iterator<Item = Patch> + Clone {
        (0..1 << self.bands.len()).map(move |corner: usize| {
            let narrow = |patch: Patch, (bit, &(axis, band)): (usize, &(usize, Band))| {
                band.patches(&patch, axis, truncating)[corner >> bit & 1]
            };
            self.bands.iter().enumerate().fold(self.patch, narrow)
        })
    }

    /// The slabs of its patch that must be zeroed for that move. They overlap.
    pub fn cleared(&self, truncating: bool) -> impl Iterator<Item = Region> {
        let slab = move |&(axis, band): &(usize, Band)| {
            self.patch.region.with_range(axis, band.cleared(truncating))
        };
        self.bands.iter().map(slab)
    }

    fn lies_like(&self, other: &Place) -> bool {
        let Patch { region, offset, strides } = &self.patch;
        let steps = strides.iter().zip(&other.patch.strides).zip(&region.count);
        self.bands.len() + other.bands.len() == 0
            && *offset == other.patch.offset
            && steps.into_iter().all(|((a, b), &count)| a == b || count == 1)
    }
}

#[derive(Debug, Clone)]
pub(super) enum Action {
    Transform(TransformSpec, Dims),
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
    /// Of its period, by which each axis is divided.
    pub scale_power: f64,
    /// What it reads, and what it writes.
    pub ends: [Patch; 2],
}

impl Course<'_> {
    fn dense(&self, form: &Form, order: &Dims, stage: &Stage) -> Place {
        let region = stage.partition.region(&form.shape, self.rank);
        let patch = Patch::new(region, dense_strides(&region.count, order));
        Place::new(Buffer::Spare(0), patch, form.element_bytes)
    }

    /// cuFFT itself may use the caller's arrays only if they are `aligned` for a complex number.
    /// Arrays that are `in_place` begin at the same address.
    pub fn chain(&self, aligned: bool, in_place: bool) -> Chain {
        let (problem, is_forward) = (self.problem, self.is_forward);
        let first = if is_forward { problem.field() } else { problem.spectrum() };
        let at = Place::new(Buffer::Input, self.ends[0], first.element_bytes);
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
            let with_form = |form: &mut Form, group| {
                let Group { axes, .. }: &Group = group;
                Some((group, std::mem::replace(form, problem.transformed(*form, axes))))
            };
            let mut groups: Vec<_> = stage.groups.iter().scan(stage.before, with_form).collect();
            if !is_forward {
                groups.reverse();
            }
            groups.into_iter().for_each(|group| self.transform(&mut chain, stage, group, aligned));
        }
        let end = Place::new(Buffer::Spare(0), self.ends[1], chain.at.element_bytes);
        chain.bring_to(end, chain.at.buffer != Buffer::Input && aligned);
        chain.settle();
        if in_place {
            chain.protect_input();
        }
        chain
    }

    /// The group comes with the form that it has in physical space.
    fn transform(&self, chain: &mut Chain, stage: &Stage, group: (&Group, Form), aligned: bool) {
        let (Course { problem, is_forward, scale_power, .. }, (group, physical)) = (*self, group);
        let mut spectral = problem.transformed(physical, &group.axes);
        group.axes.iter().for_each(|&axis| spectral.shape[axis] = problem.axes[axis].all_modes());
        let mut places = [physical, spectral].map(|form| self.dense(&form, &group.order, stage));
        let lengths: Vec<_> = group.axes.iter().map(|&axis| physical.shape[axis]).collect();
        let points: usize = lengths.iter().product();
        let count = places[0].patch.region.volume() / points;
        // An empty box need not be whole along any axis.
        let band = |&axis: &usize| Some((axis, problem.axes[axis].band().filter(|_| count > 0)?));
        places[1].bands = group.axes.iter().filter_map(band).collect();
        let (axis, part_bytes) =
            (problem.axes[group.axes[lengths.len() - 1]], problem.dtype.part_size());
        let kind = match (axis.is_halved, is_forward) {
            (false, _) => fft::Kind::Complex,
            (true, true) => fft::Kind::RealToComplex,
            (true, false) => fft::Kind::ComplexToReal,
        };
        if !is_forward {
            places.reverse();
        }
        let can_read_input = aligned && kind != fft::Kind::ComplexToReal;
        chain.bring_to(places[0], chain.at.buffer != Buffer::Input || can_read_input);
        let is_double = part_bytes == 8;
        let spec = if axis.kind == Kind::Fft {
            chain.owed /= (points as f64).powf(scale_power);
            TransformSpec::Fourier(Batch { kind, is_double, lengths, count })
        } else {
            let direction = if is_forward { Direction::Forward } else { Direction::Backward };
            let parts = physical.element_bytes / part_bytes;
            TransformSpec::Trig { axis, direction, scale_power, is_double, parts, lines: count }
        };
        chain.push(Action::Transform(spec, group.axes), places[1]);
    }
}

impl Chain {
    fn push(&mut self, action: Action, to: Place) {
        self.steps.push(Step { action, from: std::mem::replace(&mut self.at, to), to });
    }

    /// Lets the data lie as `wanted` says: where it is, if it does so already and `may_stay`.
    fn bring_to(&mut self, wanted: Place, may_stay: bool) {
        match self.steps.last_mut() {
            Some(Step { action: Action::Exchange(..), to, .. }) => {
                (*to, self.at) = (wanted, wanted)
            }
            _ if may_stay && self.at.lies_like(&wanted) => {}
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
                Action::Transform(spec, _) if spec.can_work_in_place() => buffer,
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

    /// Only the first step reads the input, so only that one must not write over it.
    fn protect_input(&mut self) {
        let Step { action, from, to } = &mut self.steps[0];
        let is_safe = matches!(action, Action::Transform(spec, _) if spec.can_work_in_place());
        if to.buffer == Buffer::Output && !is_safe {
            let input = std::mem::replace(from, Place { buffer: Buffer::Spare(0), ..*from });
            let copy = Step { action: Action::Move(1.0), from: input, to: *from };
            self.steps.insert(0, copy);
        }
    }

    /// The sizes of the two spare buffers, for one field.
    pub fn spare_bytes(&self) -> [usize; 2] {
        [0, 1].map(|index| {
            let places = self.steps.iter().map(|step| step.to);
            let places = places.filter(|place| place.buffer == Buffer::Spare(index));
            let places = places.filter(|place| place.patch.region.volume() > 0);
            let bytes = places.map(|place| place.patch.end() * place.element_bytes);
            bytes.fold(0, usize::max).next_multiple_of(4 * CACHE_LINE)
        })
    }
}
