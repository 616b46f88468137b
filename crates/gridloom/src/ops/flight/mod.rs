//! What the plans that are a single exchange share. Each supplies its [`Work`]; `program` runs that
//! against an exchange, and `engine` keeps a run going between its start and its finish.

mod engine;
mod fields;
mod pending;
mod program;

use std::sync::Arc;

use engine::{Engine, Flight, Ticket};
pub(super) use fields::{Fields, checked_fields};
pub(super) use pending::Guard;
pub use pending::{Pending, Refused, Started};
pub(super) use program::{Program, Work};

use crate::{ExchangeReport, Report, Result};

/// A public plan's hold on its engine.
pub(super) struct Handle<W: Work> {
    pub engine: Arc<Engine<W>>,
    /// The part of the report that says how the plan's choices were made.
    tuning: Arc<Report>,
    /// The last raw start through this handle, whose arrays are promised only while it lives.
    raw_start: Option<Ticket>,
}

impl<W: Work> Handle<W> {
    pub fn new(program: Program<W>, tuning: Report) -> Self {
        Handle { engine: Engine::new(program), tuning: Arc::new(tuning), raw_start: None }
    }

    pub fn shared(&self) -> Self {
        Handle { engine: self.engine.clone(), tuning: self.tuning.clone(), raw_start: None }
    }

    /// # Safety
    /// The job's arrays are kept as for [`Work::begin`] as long as the guard.
    pub unsafe fn start(&self, job: W::Job<'_>) -> Result<Guard> {
        // SAFETY: as promised.
        Ok(Guard { ticket: unsafe { self.engine.start(job) }?, flight: self.engine.clone() })
    }

    /// # Safety
    /// The same until `finish`, or until this is dropped.
    pub unsafe fn start_raw(&mut self, job: W::Job<'_>) -> Result<()> {
        // SAFETY: as promised.
        self.raw_start = Some(unsafe { self.engine.start(job) }?);
        Ok(())
    }

    /// # Safety
    /// As for `start_raw`.
    pub unsafe fn run_or_start(&mut self, job: W::Job<'_>, is_start: bool) -> Result<()> {
        // SAFETY: as promised.
        unsafe { if is_start { self.start_raw(job) } else { self.engine.run(job) } }
    }

    pub fn test(&self) -> Result<bool> {
        self.engine.test(self.engine.ticket()?)
    }

    pub fn finish(&self) -> Result<()> {
        self.engine.finish(self.engine.ticket()?)
    }

    pub fn report(&self) -> Report {
        let mut report = Report::clone(&self.tuning);
        self.engine.lock().program.fill(&mut report);
        report
    }

    /// The end of a recipe, each line beginning with a line break.
    pub fn summary(&self) -> String {
        let (report, state) = (self.report(), self.engine.lock());
        let Program { staging, work, .. } = &state.program;
        let resources = staging.resources(work.threads(), state.program.workspace_bytes());
        format!("\n  {resources}{report}")
    }

    /// A line on each exchange of a plan that has one message for each peer.
    pub fn messages(&self) -> String {
        let line = |exchange: &ExchangeReport| {
            let ExchangeReport { name, method, peers, messages, bytes, .. } = exchange;
            let more = match exchange.forwarded_bytes {
                0 => String::new(),
                forwarded => format!(", with {forwarded} bytes of others"),
            };
            format!(
                "\n  {name} by {method}: this rank sends {bytes} bytes to {peers} peers in \
                 {messages} messages{more}"
            )
        };
        self.report().exchanges.iter().map(line).collect()
    }
}

impl<W: Work> Drop for Handle<W> {
    fn drop(&mut self) {
        self.raw_start.into_iter().for_each(|ticket| self.engine.abandon(ticket));
    }
}

/// The public methods of a plan with a `handle`.
macro_rules! handle_methods {
    () => {
        /// Moves the data of all plans in flight on without waiting, and says whether this one
        /// has all that it waits for. An error if it is not in flight.
        pub fn test(&self) -> Result<bool> {
            self.handle.test()
        }

        /// Waits until the run is complete or, on a GPU, queued in full. An error if the plan is not in flight.
        pub fn finish(&mut self) -> Result<()> {
            self.handle.finish()
        }

        /// Whether a run has been started and not finished. No other can begin until it is.
        pub fn is_in_flight(&self) -> bool {
            self.handle.engine.lock().is_in_flight()
        }

        /// The threads that this rank uses. Little data gets fewer than were allowed.
        pub fn threads(&self) -> usize {
            $crate::ops::flight::Work::threads(&self.handle.engine.lock().program.work)
        }

        /// The bytes of staging and tiles that the plan needs on this rank.
        pub fn workspace_bytes(&self) -> usize {
            self.handle.engine.lock().program.workspace_bytes()
        }

        /// The plan's exchanges, its tuning, and what its runs have measured so far.
        pub fn report(&self) -> $crate::Report {
            self.handle.report()
        }

        fn backend(&self) -> std::sync::Arc<dyn $crate::backend::Backend> {
            self.handle.engine.lock().program.staging.backend.clone()
        }

        $crate::ops::common::device_methods!();
    };
}
pub(super) use handle_methods;
