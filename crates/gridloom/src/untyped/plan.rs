//! Any plan, and its runs on raw memory.

use std::fmt;
use std::time::Duration;

use super::build::{Element, Remake};
use super::data::{Memory, require_apart};
use crate::error::require;
use crate::memory::Span;
use crate::ops::gather_scatter::Signature;
use crate::{
    Communicator, Complex64, CudaEvent, CudaStream, Device, Dtype, Error, ErrorKind, Fft,
    GatherScatter, Halo, Layout, Redistribute, Reduction, Result,
};

/// How long a rank with wrong arguments waits to hear that all have them. Ranks that needed nothing
/// from it may be waiting in the program's own MPI calls instead.
const PATIENCE: Duration = Duration::from_secs(5);

/// The types only stand in for those that the plans were made for.
#[expect(clippy::large_enum_variant, reason = "a plan holds very few")]
pub(super) enum Operation {
    Fft(Fft<f64>),
    Redistribute(Redistribute<u8>),
    Halo(Halo<u8>),
    Groups(GatherScatter),
}

/// Evaluates the same expression for whichever plan it is, or another for an FFT.
macro_rules! any {
    ($operation:expr, $plan:ident => $body:expr) => {
        any!($operation, $plan => $body, $plan => $body)
    };
    ($operation:expr, $plan:ident => $body:expr, $fft:pat => $for_fft:expr) => {
        match $operation {
            Operation::Fft($fft) => $for_fft,
            Operation::Redistribute($plan) => $body,
            Operation::Halo($plan) => $body,
            Operation::Groups($plan) => $body,
        }
    };
}
pub(super) use any;

pub struct Plan {
    comm: Communicator,
    /// The one that was asked for, and then those for other numbers of fields.
    operations: Vec<Operation>,
    current: usize,
    remake: Option<Remake>,
    /// Of the input, and of the output.
    elements: [Element; 2],
    /// The stream and the events for the next run.
    next: (Option<usize>, Vec<usize>),
    refuses_at_once: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Forward,
    Backward,
    Update,
    Accumulate,
    Apply(Reduction),
}

pub struct Call<'a> {
    pub action: Action,
    /// Empty for the actions that work in place.
    pub from: &'a [Memory],
    pub to: &'a [Memory],
    /// Whether a lone array holds all the plan's fields, one after another.
    pub may_be_stacked: bool,
    pub is_start: bool,
}

impl Plan {
    pub(super) fn of(comm: &Communicator, operation: Operation, elements: [Element; 2]) -> Plan {
        let (comm, operations) = (comm.clone(), vec![operation]);
        let next = Default::default();
        Plan { comm, operations, current: 0, remake: None, elements, next, refuses_at_once: false }
    }

    pub(super) fn remakable(comm: &Communicator, remake: Remake, element: Element) -> Result<Plan> {
        let plan = Plan::of(comm, remake(None)?, [element; 2]);
        // The operation knows only its size.
        comm.require_same(&[("the element", element.to_string())])?;
        Ok(Plan { remake: Some(remake), ..plan })
    }

    /// Makes [`refuse`](Self::refuse) poison the communicator without asking the other ranks.
    pub fn refusing_at_once(self) -> Plan {
        Plan { refuses_at_once: true, ..self }
    }

    pub(super) fn operation(&self) -> &Operation {
        &self.operations[self.current]
    }

    /// The input's if `side` is 0, and else the output's. A halo has the same for both.
    pub fn layout(&self, side: usize) -> Result<(&Layout, Element)> {
        let layouts = match self.operation() {
            Operation::Fft(fft) => [fft.input(), fft.output()],
            Operation::Redistribute(plan) => [plan.source(), plan.target()],
            Operation::Halo(halo) => [halo.layout(); 2],
            Operation::Groups(_) => return Err(invalid("a gather-scatter has no layout")),
        };
        Ok((layouts[side], self.elements[side]))
    }

    /// For what does not depend on its types.
    pub fn fft(&self) -> Result<&Fft<f64>> {
        match self.operation() {
            Operation::Fft(fft) => Ok(fft),
            _ => Err(invalid("the plan is no FFT")),
        }
    }

    pub fn gather_scatter(&self) -> Result<&GatherScatter> {
        match self.operation() {
            Operation::Groups(plan) => Ok(plan),
            _ => Err(invalid("the plan is no gather-scatter")),
        }
    }

    /// A transpose's process grid.
    pub fn grid(&self) -> Option<&[usize]> {
        if let Operation::Redistribute(plan) = self.operation() { plan.grid() } else { None }
    }

    /// Makes room in a gather-scatter for this many values an entry. Collective.
    pub fn reserve(&mut self, given: Result<(Element, usize)>) -> Result<()> {
        let Operation::Groups(plan) = &mut self.operations[self.current] else {
            return Err(invalid("the plan is no gather-scatter"));
        };
        let checked = |(element, components)| Ok((combinable(element)?.size(), components));
        // Only the size matters.
        match self.comm.agree(given.and_then(checked))? {
            (4, components) => plan.reserve::<f32>(components),
            (8, components) => plan.reserve::<f64>(components),
            (_, components) => plan.reserve::<Complex64>(components),
        }
    }

    pub fn device(&self) -> Device {
        any!(self.operation(), plan => plan.device())
    }

    pub fn workspace_bytes(&self) -> usize {
        any!(self.operation(), plan => plan.workspace_bytes())
    }

    /// Orders the next run on a stream, and behind an event.
    ///
    /// # Safety
    /// As for their `from_raw`.
    pub unsafe fn order(&mut self, stream: Option<usize>, event: Option<usize>) -> Result<()> {
        require!(
            self.device() != Device::Cpu,
            "a plan on the CPU cannot take a stream or an event"
        );
        self.next.0 = stream.or(self.next.0);
        self.next.1.extend(event);
        Ok(())
    }

    pub fn test(&self) -> Result<bool> {
        any!(self.operation(), plan => plan.test(), _ => Err(never_in_flight()))
    }

    pub fn finish(&mut self) -> Result<()> {
        any!(&mut self.operations[self.current], plan => plan.finish(), _ => Err(never_in_flight()))
    }

    pub fn is_in_flight(&self) -> bool {
        any!(self.operation(), plan => plan.is_in_flight(), _ => false)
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

    /// Collective.
    ///
    /// # Safety
    /// The arrays are valid during the call or, after a start, until the finish or until the plan is
    /// dropped. Meanwhile nothing else writes them, or reads what the run writes.
    pub unsafe fn run(&mut self, call: &Call) -> Result<()> {
        let (stream, events) = std::mem::take(&mut self.next);
        require!(!self.is_in_flight(), "the plan is in flight already; finish it first");
        let (dtype, [from, to]) = self.checked(call).map_err(|reason| self.refuse(reason))?;
        let is_stacked = call.may_be_stacked && to.len() == 1;
        self.select(Some(to.len()).filter(|_| !is_stacked))?;
        let (is_back, is_start) = (call.action == Action::Backward, call.is_start);
        let operation = &mut self.operations[self.current];
        any!(&mut *operation, plan => {
            stream.into_iter().try_for_each(|stream| plan.on_stream(CudaStream(stream)).map(drop))?;
            events.into_iter().try_for_each(|event| plan.after(CudaEvent(event)).map(drop))?;
        });
        // SAFETY: as promised, and the arrays have the plan's elements.
        unsafe {
            match (operation, call.action) {
                (Operation::Fft(fft), _) => fft.run_spans(is_back, [&from, &to], is_stacked),
                (Operation::Redistribute(plan), _) => {
                    plan.run_spans(is_back, [&from, &to], is_start)
                }
                (Operation::Halo(halo), action) => {
                    halo.run_spans(dtype.filter(|_| action == Action::Accumulate), &to, is_start)
                }
                (Operation::Groups(plan), Action::Apply(how)) => {
                    plan.run_spans((dtype.expect("it was checked"), how), &to, is_start)
                }
                _ => unreachable!("the action was checked"),
            }
        }
    }

    /// The type to combine, and the arrays.
    fn checked(&self, call: &Call) -> Result<(Option<Dtype>, [Vec<Span>; 2])> {
        let Call { action, from, to, .. } = *call;
        let (plan, serves) = match self.operation() {
            Operation::Fft(_) => ("an FFT", matches!(action, Action::Forward | Action::Backward)),
            Operation::Redistribute(_) => {
                ("a redistribution", matches!(action, Action::Forward | Action::Backward))
            }
            Operation::Halo(_) => ("a halo", matches!(action, Action::Update | Action::Accumulate)),
            Operation::Groups(_) => ("a gather-scatter", matches!(action, Action::Apply(_))),
        };
        require!(serves, "{plan} cannot take that action");
        require!(!call.is_start || self.fft().is_err(), "an FFT cannot be started, only run");
        let sources = if let Action::Forward | Action::Backward = action { to.len() } else { 0 };
        require!(!to.is_empty(), "a run needs at least one array");
        require!(
            from.len() == sources,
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
            Action::Apply(how) => _ = Signature::checked(combinable(elements[1])?, how, to.len())?,
            _ => {}
        }
        let (fields, batch) = (to.len(), self.fft().map_or(usize::MAX, Fft::batch));
        require!(fields <= batch, "{fields} fields are given, but the plan's batch is {batch}");
        let spans = |side: usize| -> Result<Vec<_>> {
            [from, to][side].iter().map(|array| array.span(elements[side])).collect()
        };
        let spans = [spans(0)?, spans(1)?];
        require_apart(&spans)?;
        if let (Ok(fft), true, [[from], [to]]) =
            (self.fft(), call.may_be_stacked, spans.each_ref().map(Vec::as_slice))
        {
            fft.require_same_room(if action == Action::Forward {
                [*from, *to]
            } else {
                [*to, *from]
            })?;
        }
        let is_shared = |(from, to): (&Span, &Span)| from.len() > 0 && from.start() == to.start();
        require!(
            self.fft().is_ok() || to.len() == 1 || !spans[0].iter().zip(&spans[1]).any(is_shared),
            "separate fields cannot be redistributed in place"
        );
        Ok((elements[1].dtype, spans))
    }

    /// Makes the operation for this many fields the current one, or else the first. Collective.
    fn select(&mut self, fields: Option<usize>) -> Result<()> {
        let (Some(remake), Some(fields)) = (&self.remake, fields) else {
            self.current = 0;
            return Ok(());
        };
        let serves = |operation: &Operation| match operation {
            Operation::Redistribute(plan) => plan.fields() == fields,
            Operation::Halo(halo) => halo.fields() == fields,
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
        any!(self.operation(), plan => plan.fmt(f))
    }
}

fn invalid(message: &str) -> Error {
    ErrorKind::InvalidArgument.error(message)
}

fn combinable(element: Element) -> Result<Dtype> {
    use Dtype::{Complex64, Complex128, Float32, Float64, Int32, Int64};
    let all = [Float32, Float64, Int32, Int64, Complex64, Complex128];
    let found = element.dtype.filter(|dtype| all.contains(dtype));
    found.ok_or_else(|| invalid(&format!("{element} cannot be combined")))
}

fn never_in_flight() -> Error {
    invalid("an FFT is never in flight")
}
