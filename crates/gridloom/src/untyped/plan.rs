//! A plan of any operation, and its runs on raw memory.

use std::fmt;
use std::time::Duration;

use super::build::{Element, Remake};
use super::data::{Memory, require_apart};
use crate::error::require;
use crate::exec::{self, Fields, Readable, Run, RunArrays, Signature, Writable};
use crate::memory::Span;
use crate::ops::fft::FftPlan;
use crate::ops::halo::{self, HaloPlan};
use crate::ops::redistribute::RedistributePlan;
use crate::ops::solvers::{MapPlan, PoissonPlan};
use crate::{
    Communicator, CudaEvent, CudaStream, Device, Direction, Dtype, Error, ErrorKind, GatherScatter,
    Layout, Reduction, Result,
};

/// How long a rank with wrong arguments waits to hear that all have them. Ranks that needed nothing
/// from it may be waiting in the program's own MPI calls instead.
const PATIENCE: Duration = Duration::from_secs(5);

#[expect(clippy::large_enum_variant, reason = "a plan holds very few")]
pub(super) enum Operation {
    Fft(FftPlan),
    Redistribute(RedistributePlan),
    Halo(HaloPlan),
    GatherScatter(GatherScatter),
    /// A convolution, a sum of products, or the caller's own map.
    Mapped(MapPlan),
    Poisson(PoissonPlan),
}

impl Operation {
    /// The plan, if it has a map.
    pub fn mapped(&self) -> Option<&MapPlan> {
        match self {
            Operation::Mapped(map) | Operation::Poisson(PoissonPlan { map, .. }) => Some(map),
            _ => None,
        }
    }

    pub fn plan(&self) -> &exec::Plan {
        match self {
            Operation::Fft(fft) => &fft.plan,
            Operation::Redistribute(redistribute) => &redistribute.plan,
            Operation::Halo(halo) => &halo.plan,
            Operation::GatherScatter(gather_scatter) => &gather_scatter.inner.plan,
            Operation::Mapped(map) | Operation::Poisson(PoissonPlan { map, .. }) => &map.plan,
        }
    }

    fn plan_mut(&mut self) -> &mut exec::Plan {
        match self {
            Operation::Fft(fft) => &mut fft.plan,
            Operation::Redistribute(redistribute) => &mut redistribute.plan,
            Operation::Halo(halo) => &mut halo.plan,
            Operation::GatherScatter(gather_scatter) => &mut gather_scatter.inner.plan,
            Operation::Mapped(map) | Operation::Poisson(PoissonPlan { map, .. }) => &mut map.plan,
        }
    }
}

/// A plan of any operation, whose element type was chosen at run time.
pub struct Plan {
    pub(super) comm: Communicator,
    /// The operation that was asked for, and then its copies for other numbers of fields.
    pub(super) operations: Vec<Operation>,
    /// The index of the operation of the latest run.
    current: usize,
    remake: Option<Remake>,
    /// The element of the input, and that of the output.
    elements: [Element; 2],
    next_stream: Option<CudaStream>,
    next_events: Vec<CudaEvent>,
    refuses_at_once: bool,
}

/// One of a plan's two layouts. A halo and a plan with a map have the same layout on both sides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// An FFT's field, or a redistribution's source.
    Input,
    /// An FFT's spectrum, or a redistribution's target.
    Output,
}

impl Side {
    /// Returns the other side.
    pub fn opposite(self) -> Side {
        if self == Side::Input { Side::Output } else { Side::Input }
    }
}

/// What a run does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// An FFT or a redistribution goes from its input to its output, or a plan with a map runs.
    Forward,
    /// An FFT or a redistribution goes from its output back to its input.
    Backward,
    /// A halo fills its ghosts.
    Update,
    /// A halo adds its ghosts to the points that they stand for.
    Accumulate,
    /// A gather-scatter combines its groups.
    Apply(Reduction),
}

impl Action {
    /// Returns the side of the plan that the action writes.
    pub fn written_side(self) -> Side {
        if self == Action::Backward { Side::Input } else { Side::Output }
    }
}

/// The arguments of one run.
pub struct Call<'a> {
    /// What the run does.
    pub action: Action,
    /// The arrays to read. Empty for the actions that work in place.
    pub from: &'a [Memory],
    /// The arrays to write.
    pub to: &'a [Memory],
    /// Whether a lone array holds all the plan's fields, one after another.
    pub may_be_stacked: bool,
    /// Whether only to start the run, which [`Plan::finish`] then ends.
    pub is_start: bool,
}

impl Plan {
    pub(super) fn of(comm: &Communicator, operation: Operation, elements: [Element; 2]) -> Plan {
        let (comm, operations) = (comm.clone(), vec![operation]);
        Plan {
            comm,
            operations,
            current: 0,
            remake: None,
            elements,
            next_stream: None,
            next_events: Vec::new(),
            refuses_at_once: false,
        }
    }

    pub(super) fn remakable(comm: &Communicator, remake: Remake, element: Element) -> Result<Plan> {
        let operation = remake(None)?;
        Ok(Plan { remake: Some(remake), ..Plan::of(comm, operation, [element; 2]) })
    }

    /// Makes [`refuse`](Self::refuse) poison the communicator without asking the other ranks.
    pub fn refusing_at_once(self) -> Plan {
        Plan { refuses_at_once: true, ..self }
    }

    pub(super) fn operation(&self) -> &Operation {
        &self.operations[self.current]
    }

    /// Returns the layout and the element on one side. A gather-scatter has no layout.
    pub fn layout(&self, side: Side) -> Result<(&Layout, Element)> {
        let layouts = match self.operation() {
            Operation::Fft(fft) => [fft.input(), fft.output()],
            Operation::Redistribute(plan) => plan.source_and_target(),
            Operation::Halo(halo) => [&halo.layout; 2],
            Operation::Mapped(map) | Operation::Poisson(PoissonPlan { map, .. }) => {
                [map.layout(); 2]
            }
            Operation::GatherScatter(_) => return Err(invalid("a gather-scatter has no layout")),
        };
        Ok((layouts[side as usize], self.elements[side as usize]))
    }

    /// The plan as an FFT, or an error if it is none.
    pub fn fft(&self) -> Result<&FftPlan> {
        match self.operation() {
            Operation::Fft(fft) => Ok(fft),
            _ => Err(invalid("the plan is no FFT")),
        }
    }

    /// The plan as a gather-scatter, or an error if it is none.
    pub fn gather_scatter(&self) -> Result<&GatherScatter> {
        match self.operation() {
            Operation::GatherScatter(plan) => Ok(plan),
            _ => Err(invalid("the plan is no gather-scatter")),
        }
    }

    /// A transpose's process grid.
    pub fn grid(&self) -> Option<&[usize]> {
        if let Operation::Redistribute(plan) = self.operation() { plan.grid() } else { None }
    }

    /// Makes room in a gather-scatter for this many values an entry. Collective.
    pub fn reserve(&mut self, given: Result<(Element, usize)>) -> Result<()> {
        let Operation::GatherScatter(plan) = &mut self.operations[self.current] else {
            return Err(invalid("the plan is no gather-scatter"));
        };
        let checked = |(element, components)| Ok((combinable(element)?, components));
        let (dtype, components) = self.comm.agree(given.and_then(checked))?;
        plan.inner.reserve(dtype, components)
    }

    /// The device on which the plan's arrays must lie.
    pub fn device(&self) -> Device {
        self.operation().plan().backend.device()
    }

    /// The bytes of staging and tiles that the plan needs on this rank.
    pub fn workspace_bytes(&self) -> usize {
        self.operation().plan().workspace_bytes()
    }

    /// Orders the next run of a plan on a GPU on this stream, in place of the plan's own.
    pub fn on_stream(&mut self, stream: CudaStream) -> Result<()> {
        self.require_gpu().map(|()| self.next_stream = Some(stream))
    }

    /// Makes the next run of a plan on a GPU wait for an event that has been recorded.
    pub fn after(&mut self, event: CudaEvent) -> Result<()> {
        self.require_gpu().map(|()| self.next_events.push(event))
    }

    fn require_gpu(&self) -> Result<()> {
        require!(
            self.device() != Device::Cpu,
            "a plan on the CPU cannot take a stream or an event"
        );
        Ok(())
    }

    /// Advances all plans in flight without waiting, and says whether this one has all its data.
    pub fn test(&self) -> Result<bool> {
        self.operation().plan().test()
    }

    /// Waits until the started run is complete or, on a GPU, queued in full.
    pub fn finish(&mut self) -> Result<()> {
        self.operation().plan().finish()
    }

    /// Whether a run has been started and not finished.
    pub fn is_in_flight(&self) -> bool {
        self.operation().plan().is_in_flight()
    }

    /// Ends a run whose arguments are wrong on this rank. If they are wrong on all, the communicator
    /// stays usable; otherwise it is poisoned, and the others get an error too. Collective.
    pub fn refuse(&self, reason: Error) -> Error {
        if self.refuses_at_once {
            return self.comm.poison(reason);
        }
        self.comm.meet_to_refuse(&reason, PATIENCE);
        reason
    }

    /// Runs or starts the plan. Collective.
    ///
    /// # Safety
    /// The arrays are valid during the call or, after a start, until the finish or until the plan is
    /// dropped. Meanwhile nothing else writes them, or reads what the run writes.
    pub unsafe fn run(&mut self, call: &Call) -> Result<()> {
        let (stream, events) = (self.next_stream.take(), std::mem::take(&mut self.next_events));
        require!(!self.is_in_flight(), "the plan is in flight already; finish it first");
        let (dtype, [from, to]) = self.checked(call).map_err(|reason| self.refuse(reason))?;
        let is_stacked = call.may_be_stacked && to.len() == 1;
        self.select(Some(to.len()).filter(|_| !is_stacked))?;
        let operation = &mut self.operations[self.current];

        // SAFETY: the caller leaves the arrays to the run, and `checked` has found them aligned and apart.
        let (readable, writable) = unsafe {
            (|&span: &Span| Readable::from_raw(span), |&span: &Span| Writable::from_raw(span))
        };
        let (mut each_source, mut each_target) =
            (from.iter().map(readable), to.iter().map(writable));
        let is_mapped = operation.mapped().is_some();
        let counts_fields = is_mapped || matches!(operation, Operation::Fft(_));
        let is_one_array = is_stacked || (to.len() == 1 && !counts_fields);
        let targets = if is_one_array {
            Fields::Stacked(writable(&to[0]))
        } else {
            Fields::Separate(&mut each_target)
        };
        let combined = || dtype.expect("it was checked");
        let run = match (&mut *operation, call.action) {
            (Operation::GatherScatter(plan), Action::Apply(how)) => {
                plan.inner.prepare(combined(), how, targets, to[0].len())?
            }
            _ if is_mapped => {
                let sources = match call.may_be_stacked && from.len() == 1 {
                    true => Fields::Stacked(readable(&from[0])),
                    false => Fields::Separate(&mut each_source),
                };
                Run::new(Direction::Forward, RunArrays::Apart(sources, targets))
            }
            (_, Action::Update) => halo::update(targets),
            (_, Action::Accumulate) => halo::accumulation(combined(), targets),
            (operation, action) => {
                let direction = match operation {
                    _ if action == Action::Forward => Direction::Forward,
                    Operation::Redistribute(plan) => plan.reverse_direction()?,
                    _ => Direction::Backward,
                };
                let (source, target) = (&from[0], &to[0]);
                // One field and its spectrum may each be given with just their own length.
                let has_own_lengths = match operation {
                    Operation::Fft(fft) => {
                        field_bytes(fft, direction) == [source.len(), target.len()]
                    }
                    _ => false,
                };
                let arrays = if !is_one_array {
                    RunArrays::Apart(Fields::Separate(&mut each_source), targets)
                } else if source.start() == target.start() && !has_own_lengths {
                    let longer = if source.len() > target.len() { source } else { target };
                    RunArrays::InPlace(writable(longer))
                } else {
                    RunArrays::Apart(Fields::Stacked(readable(source)), targets)
                };
                Run::new(direction, arrays)
            }
        };

        let plan = operation.plan_mut();
        stream.into_iter().try_for_each(|stream| plan.backend.set_next_stream(stream))?;
        events.into_iter().try_for_each(|event| plan.backend.add_next_event(event))?;
        // SAFETY: after a start, the caller keeps the arrays until the finish or until the plan is dropped.
        if call.is_start { unsafe { plan.start_raw(run) } } else { plan.run(run) }
    }

    /// Checks a call on this rank alone. Returns the type of the values, and the memory of `from` and `to`.
    fn checked(&self, call: &Call) -> Result<(Option<Dtype>, [Vec<Span>; 2])> {
        let Call { action, from, to, .. } = *call;
        let (plan, serves) = match self.operation() {
            Operation::Fft(_) => ("an FFT", matches!(action, Action::Forward | Action::Backward)),
            Operation::Redistribute(_) => {
                ("a redistribution", matches!(action, Action::Forward | Action::Backward))
            }
            Operation::Halo(_) => ("a halo", matches!(action, Action::Update | Action::Accumulate)),
            Operation::GatherScatter(_) => ("a gather-scatter", matches!(action, Action::Apply(_))),
            Operation::Mapped(_) => ("a plan with a map", action == Action::Forward),
            Operation::Poisson(_) => ("a Poisson solver", action == Action::Forward),
        };
        require!(serves, "{plan} cannot take that action");
        let sources = if let Action::Forward | Action::Backward = action { to.len() } else { 0 };
        if let Some(fields) = self.mapped_fields() {
            for (verb, given, needed) in
                [("reads", from.len(), fields[0]), ("writes", to.len(), fields[1])]
            {
                require!(
                    given == needed || (given == 1 && call.may_be_stacked),
                    "the plan {verb} {needed} fields, but {given} arrays are given for that"
                );
            }
        }
        require!(!to.is_empty(), "a run needs at least one array");
        require!(
            from.len() == sources || self.mapped_fields().is_some(),
            "{} arrays to write need {sources} to read, not {}",
            to.len(),
            from.len()
        );
        let mut elements = self.elements;
        match action {
            Action::Backward => elements.reverse(),
            Action::Apply(_) => {
                elements[1] = to[0]
                    .dtype
                    .ok_or(invalid("the values need a dtype that can be combined"))?
                    .into()
            }
            _ => {}
        }
        match action {
            Action::Accumulate => _ = combinable(elements[1])?,
            Action::Apply(how) => {
                _ = Signature::checked(
                    combinable(elements[1])?,
                    how.operator,
                    how.components.saturating_mul(to.len()),
                )?
            }
            _ => {}
        }
        let (fields, batch) = (to.len(), self.fft().map_or(usize::MAX, FftPlan::batch));
        require!(fields <= batch, "{fields} fields are given, but the plan's batch is {batch}");
        let spans = |side: usize| -> Result<Vec<_>> {
            [from, to][side].iter().map(|array| array.span(elements[side])).collect()
        };
        let spans = [spans(0)?, spans(1)?];
        require_apart(&spans)?;
        if let (Ok(fft), true, [[from], [to]]) =
            (self.fft(), call.may_be_stacked, spans.each_ref().map(Vec::as_slice))
        {
            let direction =
                if action == Action::Forward { Direction::Forward } else { Direction::Backward };
            require_same_room(fft, direction.source_and_target([*from, *to]))?;
        }
        let is_shared = |(from, to): (&Span, &Span)| from.len() > 0 && from.start() == to.start();
        require!(
            !matches!(self.operation(), Operation::Redistribute(_))
                || to.len() == 1
                || !spans[0].iter().zip(&spans[1]).any(is_shared),
            "separate fields cannot be redistributed in place"
        );
        Ok((elements[1].dtype, spans))
    }

    /// Selects the operation for this many fields, and makes it if need be. With no number, selects the
    /// one that was asked for. Collective.
    fn select(&mut self, fields: Option<usize>) -> Result<()> {
        let (Some(remake), Some(fields)) = (&self.remake, fields) else {
            self.current = 0;
            return Ok(());
        };
        let serves = |operation: &Operation| match operation {
            Operation::Redistribute(plan) => plan.fields() == fields,
            Operation::Halo(halo) => halo.fields == fields,
            _ => true,
        };
        if !self.operations.iter().any(serves) {
            self.comm.meet_to_grow(format!("is in its first run with {fields} fields"))?;
            self.operations.push(remake(Some(fields))?);
        }
        self.current = self.operations.iter().position(serves).expect("it was just made");
        Ok(())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.operation() {
            Operation::Fft(fft) => fft.fmt(f),
            Operation::Redistribute(redistribute) => redistribute.fmt(f),
            Operation::Halo(halo) => halo.fmt(f),
            Operation::GatherScatter(gather_scatter) => gather_scatter.fmt(f),
            Operation::Mapped(map) | Operation::Poisson(PoissonPlan { map, .. }) => map.fmt(f),
        }
    }
}

pub(super) fn invalid(message: &str) -> Error {
    ErrorKind::InvalidArgument.error(message)
}

fn combinable(element: Element) -> Result<Dtype> {
    use Dtype::{Complex64, Complex128, Float32, Float64, Int32, Int64};
    let all = [Float32, Float64, Int32, Int64, Complex64, Complex128];
    let found = element.dtype.filter(|dtype| all.contains(dtype));
    found.ok_or_else(|| invalid(&format!("{element} cannot be combined")))
}

/// The bytes of one field in an FFT's source, and in its target.
fn field_bytes(fft: &FftPlan, direction: Direction) -> [usize; 2] {
    direction.source_and_target([fft.field().bytes(), fft.interface.output.bytes()])
}

/// Several fields in place lie equally far apart on both sides, so both must name the same memory.
fn require_same_room(fft: &FftPlan, [field, spectrum]: [Span; 2]) -> Result<()> {
    let room = fft.in_place_len() * fft.interface.output.element_bytes;
    let [field_bytes, spectrum_bytes] = field_bytes(fft, Direction::Forward);
    let holds_one = (field_bytes..=room).contains(&field.len())
        && (spectrum_bytes..=room).contains(&spectrum.len());
    require!(
        field.start() != spectrum.start() || field.len() == spectrum.len() || holds_one,
        "in place, each field and its spectrum take {room} bytes, but the fields have {} and the spectra {}",
        field.len(),
        spectrum.len()
    );
    Ok(())
}
