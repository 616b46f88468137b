//! One rank's work in an operation, as plain data: steps between named buffers.

use std::fmt::Write;

use tinyvec::ArrayVec;

use super::arguments::Interface;
use crate::ByDirection;
use crate::backend::Pass;
use crate::exchange::{ExchangeSpec, Mode};

/// Data that steps read and write, with one array or one share of each message for every field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum StepBuffer {
    /// The caller's array that the run only reads.
    #[default]
    Source,
    /// The caller's array that the run writes.
    Target,
    /// An array of the plan's own, by its index in [`Steps::temporaries`].
    Temporary(usize),
    /// The pieces that an exchange is packing.
    Outbox,
    /// The pieces that have arrived in an exchange, by its index in [`ProgramSpec::exchanges`].
    Inbox(usize),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    Pass(PassStep),
    Exchange(ExchangeStep),
}

/// A pass, with the buffers that it runs on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PassStep {
    /// The pass's index in [`ProgramSpec::passes`].
    pub pass: usize,
    pub from: StepBuffer,
    pub to: StepBuffer,
    /// The further buffers that a fold reads, or that hold the rest of a transform's operand.
    pub also_uses: ArrayVec<[StepBuffer; 2]>,
}

/// An exchange, with the passes that its driver calls part by part while messages travel.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ExchangeStep {
    /// The exchange's index in [`ProgramSpec::exchanges`].
    pub exchange: usize,
    /// Fills the outbox.
    pub pack: PassStep,
    /// Empties each piece as it arrives. Without this, later steps read the inbox.
    pub unpack: Option<PassStep>,
    /// The work that needs no other rank, done whenever the exchange would otherwise wait.
    pub local: Option<PassStep>,
}

/// A run in one direction.
#[derive(Debug, Clone, Default)]
pub(crate) struct Steps {
    pub list: Vec<Step>,
    /// The bytes of one field in each temporary buffer.
    pub temporaries: Vec<usize>,
}

/// All that a [`Program`](super::Program) is bound from.
pub(crate) struct ProgramSpec {
    pub interface: Interface,
    pub passes: Vec<NamedPass>,
    /// The exchanges of the forward direction in order, and then those of the way back.
    pub exchanges: Vec<NamedExchange>,
    /// The backward list is empty if the operation has no way back.
    pub steps: ByDirection<Steps>,
    /// The steps of a run in place, if the operation has its own. Otherwise they are derived.
    pub steps_in_place: ByDirection<Option<Steps>>,
    /// How many fields go through the steps together, and so share each message.
    pub fields_together: usize,
    /// Whether to make room for runs in place now, instead of at the first one.
    pub reserves_in_place: bool,
}

pub(crate) struct NamedPass {
    pub pass: Pass,
    /// The stage of the report that the pass's time counts for. With none, it counts for its exchange.
    pub stage: Option<String>,
}

pub(crate) struct NamedExchange {
    /// What reports and error messages call the exchange, such as "forward exchange 2".
    pub name: String,
    /// The exchange's position in a forward run, which its way back shares.
    pub position: usize,
    pub spec: ExchangeSpec,
    pub mode: Mode,
}

impl PassStep {
    pub fn new(pass: usize, from: StepBuffer, to: StepBuffer) -> PassStep {
        PassStep { pass, from, to, also_uses: ArrayVec::new() }
    }

    pub fn uses(&self, buffer: StepBuffer) -> bool {
        self.from == buffer || self.to == buffer || self.also_uses.contains(&buffer)
    }
}

impl ExchangeStep {
    /// An exchange whose `pass` packs the buffer `from`, and whose pieces stay in the inbox.
    pub fn packing(exchange: usize, pass: usize, from: StepBuffer) -> ExchangeStep {
        let pack = PassStep::new(pass, from, StepBuffer::Outbox);
        ExchangeStep { exchange, pack, unpack: None, local: None }
    }
}

impl Step {
    pub fn exchange(&self) -> Option<usize> {
        if let Step::Exchange(step) = self { Some(step.exchange) } else { None }
    }

    pub fn passes(&self) -> impl Iterator<Item = &PassStep> {
        let all = match self {
            Step::Pass(pass) => [Some(pass), None, None],
            Step::Exchange(step) => [Some(&step.pack), step.unpack.as_ref(), step.local.as_ref()],
        };
        all.into_iter().flatten()
    }

    pub fn uses(&self, buffer: StepBuffer) -> bool {
        self.exchange().map(StepBuffer::Inbox) == Some(buffer)
            || self.passes().any(|pass| pass.uses(buffer))
    }
}

impl Steps {
    /// Adds a temporary buffer with this many bytes for each field.
    pub fn temporary(&mut self, bytes: usize) -> StepBuffer {
        self.temporaries.push(bytes);
        StepBuffer::Temporary(self.temporaries.len() - 1)
    }

    pub fn push_pass(&mut self, pass: usize, from: StepBuffer, to: StepBuffer) {
        self.list.push(Step::Pass(PassStep::new(pass, from, to)));
    }

    /// The indices of the exchanges, in order.
    pub fn exchanges(&self) -> impl Iterator<Item = usize> + Clone {
        self.list.iter().filter_map(Step::exchange)
    }

    /// Replaces each buffer of each pass by what `new_name` makes of it.
    pub fn rename(&mut self, new_name: impl Fn(StepBuffer) -> StepBuffer) {
        for step in &mut self.list {
            let passes = match step {
                Step::Pass(pass) => [Some(pass), None, None],
                Step::Exchange(step) => {
                    [Some(&mut step.pack), step.unpack.as_mut(), step.local.as_mut()]
                }
            };
            for PassStep { from, to, also_uses, .. } in passes.into_iter().flatten() {
                for buffer in [from, to].into_iter().chain(also_uses) {
                    *buffer = new_name(*buffer);
                }
            }
        }
    }

    /// A line for each pass, each beginning with a line break.
    pub fn describe(&self, pass_name: impl Fn(usize) -> String) -> String {
        let mut text = String::new();
        let mut line = |role: &str, step: Option<&PassStep>| {
            if let Some(PassStep { pass, from, to, also_uses }) = step {
                let also: String = also_uses.iter().map(|buffer| format!(", {buffer:?}")).collect();
                let line = format!("{role}{}: {from:?}{also} -> {to:?}", pass_name(*pass));
                write!(text, "\n    {}", line.to_lowercase()).expect("a string grows");
            }
        };
        for step in &self.list {
            match step {
                Step::Pass(pass) => line("", Some(pass)),
                Step::Exchange(ExchangeStep { exchange, pack, unpack, local }) => {
                    line(&format!("exchange into inbox({exchange}), packed by "), Some(pack));
                    line("  unpacked by ", unpack.as_ref());
                    line("  meanwhile ", local.as_ref());
                }
            }
        }
        text
    }
}

impl ProgramSpec {
    /// A spec with no steps yet, whose fields all go together.
    pub fn new(interface: Interface) -> ProgramSpec {
        ProgramSpec {
            fields_together: interface.fields.most_in_a_buffer(),
            interface,
            passes: Vec::new(),
            exchanges: Vec::new(),
            steps: ByDirection::default(),
            steps_in_place: ByDirection::default(),
            reserves_in_place: false,
        }
    }

    /// Returns the pass's index. `stage` is as in [`NamedPass`].
    pub fn add_pass(&mut self, pass: impl Into<Pass>, stage: Option<String>) -> usize {
        self.passes.push(NamedPass { pass: pass.into(), stage });
        self.passes.len() - 1
    }

    /// Returns the exchange's index.
    pub fn add_exchange(&mut self, exchange: NamedExchange) -> usize {
        self.exchanges.push(exchange);
        self.exchanges.len() - 1
    }
}
