//! A program between a start and its finish, when its plan, a request and any wait of the process may
//! all advance it.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::arguments::Run;
use super::program::Program;
use super::run::{Pace, SliceObserver};
use super::usage::Usage;
use crate::comm::InFlight;
use crate::error::require;
use crate::exchange::Claim;
use crate::{Communicator, Error, ErrorKind, Result};

/// Owns a program, and lets one caller at a time advance it.
pub(super) struct Executor {
    comm: Communicator,
    this: Weak<dyn InFlight>,
    state: Mutex<ExecutorState>,
    /// Where the time of the caller's calls is added up, if this rank prints a report.
    usage: Option<Arc<Usage>>,
}

pub(super) struct ExecutorState {
    pub program: Program,
    /// The number of the latest start.
    latest: StartNumber,
    phase: Phase,
    /// Whether the caller has advanced the run since the progress thread last looked.
    is_attended: bool,
    /// Keeps other plans out of the workspace from the start to the finish.
    claim: Option<Claim>,
    /// How the latest start ended. After a failure the communicator allows no other.
    outcome: Result<()>,
}

enum Phase {
    Idle,
    /// A started run waits for other ranks.
    Waiting,
    /// A started run waits only for its finish.
    Over(Result<()>),
}

/// Counts a program's starts, so that an old request cannot finish a later run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StartNumber(u64);

impl Executor {
    pub fn new(program: Program, usage: Option<Arc<Usage>>) -> Arc<Executor> {
        let comm = program.comm.clone();
        let state = Mutex::new(ExecutorState {
            program,
            latest: StartNumber(0),
            phase: Phase::Idle,
            is_attended: false,
            claim: None,
            outcome: Ok(()),
        });
        Arc::new_cyclic(|this: &Weak<Executor>| Executor { comm, this: this.clone(), state, usage })
    }

    pub fn lock(&self) -> MutexGuard<'_, ExecutorState> {
        self.state.lock()
    }

    /// Counts `call` and the `runs` that it begins for the report at the exit.
    fn measure<R>(&self, runs: u64, call: impl FnOnce() -> R) -> R {
        Usage::measure(self.usage.as_deref(), runs, call)
    }

    /// A whole run. Collective.
    pub fn run(&self, run: Run, observer: SliceObserver) -> Result<()> {
        let mut state = self.lock();
        state.require_idle()?;
        self.measure(1, || {
            // SAFETY: the arrays are borrowed for this call, and a finish ends the run or abandons it.
            unsafe { state.program.begin(run, false) }?;
            state.program.advance_observed(Pace::Finish, observer).map(drop)
        })
    }

    /// Begins a run, and does all that needs no waiting. Collective.
    ///
    /// # Safety
    /// The run's arrays stay borrowed until the start is finished or abandoned.
    pub unsafe fn start(&self, run: Run) -> Result<StartNumber> {
        let mut state = self.lock();
        state.require_idle()?;
        let is_over = self.measure(1, || {
            // SAFETY: the caller keeps the arrays borrowed for as long as the run lasts.
            unsafe { state.program.begin(run, true) }?;
            state.program.advance(Pace::Test)
        })?;
        state.phase = if is_over { Phase::Over(Ok(())) } else { Phase::Waiting };
        if !is_over {
            self.comm.add_in_flight(self.this.clone());
        }
        state.claim = Some(state.program.staging.claim());
        (state.latest, state.is_attended) = (StartNumber(state.latest.0 + 1), true);
        self.comm.start_progress_thread();
        Ok(state.latest)
    }

    /// The start that has not been finished.
    pub fn unfinished_start(&self) -> Result<StartNumber> {
        let state = self.lock();
        require!(state.is_in_flight(), "the plan is not in flight; start it first");
        Ok(state.latest)
    }

    /// Advances all runs of the process, and returns whether this one waits only for its finish.
    pub fn test(&self, start: StartNumber) -> Result<bool> {
        self.measure(0, || self.comm.advance_in_flight());
        let mut state = self.lock();
        if matches!(state.phase, Phase::Waiting) {
            state.program.watch();
        }
        match &state.phase {
            _ if state.latest != start => Ok(true),
            Phase::Waiting => Ok(false),
            Phase::Over(result) => result.clone().map(|()| true),
            Phase::Idle => state.outcome.clone().map(|()| true),
        }
    }

    /// Waits for the run's end. If the start has been finished already, it only repeats the result.
    pub fn finish(&self, start: StartNumber) -> Result<()> {
        self.end(start, |program| self.measure(0, || program.advance(Pace::Finish).map(drop)))
    }

    /// Lets go of the arrays without waiting, which poisons the communicator if that is too early.
    pub fn abandon(&self, start: StartNumber) {
        let _ =
            self.end(start, |program| if program.abandon() { self.comm.check() } else { Ok(()) });
    }

    fn end(&self, start: StartNumber, how: impl FnOnce(&mut Program) -> Result<()>) -> Result<()> {
        let mut state = self.lock();
        if state.latest != start {
            return Ok(());
        }
        self.comm.remove_in_flight(&self.this);
        let _claim = state.claim.take();
        match std::mem::replace(&mut state.phase, Phase::Idle) {
            Phase::Waiting if state.program.progress.is_none() => {
                state.outcome = Err(lost_to_a_panic())
            }
            Phase::Over(Err(error)) => state.outcome = Err(error),
            Phase::Over(Ok(())) | Phase::Waiting => state.outcome = how(&mut state.program),
            Phase::Idle => {}
        }
        state.outcome.clone()
    }
}

impl InFlight for Executor {
    fn comm(&self) -> &Communicator {
        &self.comm
    }

    fn advance(&self, is_awaited: bool) {
        let is_waiting = |state: &MutexGuard<ExecutorState>| matches!(state.phase, Phase::Waiting);
        let Some(mut state) = self.state.try_lock().filter(is_waiting) else { return };
        state.is_attended = true;
        if is_awaited {
            state.program.watch();
        }
        let is_over = match state.program.progress {
            Some(_) => state.program.advance(Pace::Test),
            None => Err(lost_to_a_panic()),
        };
        if is_over != Ok(false) {
            state.phase = Phase::Over(is_over.map(drop));
            self.comm.remove_in_flight(&self.this);
        }
    }

    fn advance_if_neglected(&self) -> bool {
        self.state.try_lock().is_some_and(|mut state| {
            !std::mem::take(&mut state.is_attended) && state.program.advance_in_background()
        })
    }
}

/// The error of a started run that a panic has abandoned, in another call or on the progress thread.
fn lost_to_a_panic() -> Error {
    ErrorKind::Poisoned.error("a panic has ended the run before it was complete")
}

impl ExecutorState {
    pub fn is_in_flight(&self) -> bool {
        !matches!(self.phase, Phase::Idle)
    }

    /// An error if this plan, or another in its workspace, is in flight.
    pub fn require_idle(&self) -> Result<()> {
        require!(!self.is_in_flight(), "the plan is in flight already; finish it first");
        self.program.staging.require_free()
    }
}

/// One started run. Dropping the request ends the run, so that its arrays can go away afterwards.
pub(super) struct Request {
    pub executor: Arc<Executor>,
    pub start: StartNumber,
}

impl Request {
    pub fn test(&self) -> Result<bool> {
        self.executor.test(self.start)
    }

    pub fn finish(self) -> Result<()> {
        self.executor.finish(self.start)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        match std::thread::panicking() {
            true => self.executor.abandon(self.start),
            // A failure has poisoned the communicator, so the next call reports it.
            false => drop(self.executor.finish(self.start)),
        }
    }
}
