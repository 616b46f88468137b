//! A program between start and finish, when the plan, a pending value and any wait on the
//! communicator may all advance it.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::{Program, Work};
use crate::comm::InFlight;
use crate::error::require;
use crate::exchange::Claim;
use crate::{Communicator, Result};

pub(crate) struct Engine<W> {
    comm: Communicator,
    this: Weak<dyn InFlight>,
    state: Mutex<State<W>>,
}

pub(crate) struct State<W> {
    pub program: Program<W>,
    /// How many runs have been started.
    starts: u64,
    phase: Phase,
    /// Whether the caller has advanced the run since the progress thread last looked.
    is_attended: bool,
    claim: Option<Claim>,
    /// How the last start ended. After a failure the communicator allows no other.
    outcome: Result<()>,
}

enum Phase {
    None,
    UnderWay,
    /// It waits for its finish.
    Over(Result<()>),
}

/// Names one start.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u64);

/// What the holder of a ticket can do with any engine.
pub(crate) trait Flight: Send + Sync {
    /// Whether only the finish is left.
    fn test(&self, ticket: Ticket) -> Result<bool>;

    /// Only repeats the result if the ticket has been finished already.
    fn finish(&self, ticket: Ticket) -> Result<()>;

    /// Lets go of the arrays without waiting, which poisons the communicator if that is too early.
    fn abandon(&self, ticket: Ticket);
}

impl<W: Work> Engine<W> {
    pub fn new(program: Program<W>) -> Arc<Self> {
        let comm = program.comm.clone();
        let state = Mutex::new(State {
            program,
            starts: 0,
            phase: Phase::None,
            is_attended: false,
            claim: None,
            outcome: Ok(()),
        });
        Arc::new_cyclic(|this: &Weak<Self>| Engine { comm, this: this.clone(), state })
    }

    pub fn lock(&self) -> MutexGuard<'_, State<W>> {
        self.state.lock()
    }

    /// A whole run. Collective.
    ///
    /// # Safety
    /// The job's arrays are kept as for [`Work::begin`] during the call.
    pub unsafe fn run(&self, job: W::Job<'_>) -> Result<()> {
        let mut state = self.lock();
        state.require_idle()?;
        // SAFETY: as promised; `complete` ends the run or abandons it.
        unsafe { state.program.begin(job) }?;
        state.program.complete()
    }

    /// Collective.
    ///
    /// # Safety
    /// As for `run`, until the ticket is finished or abandoned.
    pub unsafe fn start(&self, job: W::Job<'_>) -> Result<Ticket> {
        let mut state = self.lock();
        state.require_idle()?;
        // SAFETY: as promised.
        unsafe { state.program.begin(job) }?;
        let is_over = state.program.advance()?;
        state.phase = if is_over { Phase::Over(Ok(())) } else { Phase::UnderWay };
        if !is_over {
            self.comm.add_in_flight(self.this.clone());
        }
        state.claim = Some(state.program.staging.claim());
        (state.starts, state.is_attended) = (state.starts + 1, true);
        self.comm.start_progress_thread();
        Ok(Ticket(state.starts))
    }

    /// The start that has not been finished.
    pub fn ticket(&self) -> Result<Ticket> {
        let state = self.lock();
        require!(state.is_in_flight(), "the plan is not in flight; start it first");
        Ok(Ticket(state.starts))
    }

    fn end(&self, ticket: Ticket, how: impl FnOnce(&mut Program<W>) -> Result<()>) -> Result<()> {
        let mut state = self.lock();
        if state.starts != ticket.0 {
            return Ok(());
        }
        self.comm.remove_in_flight(&self.this);
        let _claim = state.claim.take();
        match std::mem::replace(&mut state.phase, Phase::None) {
            Phase::Over(Err(error)) => state.outcome = Err(error),
            Phase::Over(Ok(())) | Phase::UnderWay => state.outcome = how(&mut state.program),
            Phase::None => {}
        }
        state.outcome.clone()
    }
}

impl<W: Work> Flight for Engine<W> {
    fn test(&self, ticket: Ticket) -> Result<bool> {
        self.comm.advance_in_flight();
        let mut state = self.lock();
        if matches!(state.phase, Phase::UnderWay) {
            state.program.watch();
        }
        match &state.phase {
            _ if state.starts != ticket.0 => Ok(true),
            Phase::UnderWay => Ok(false),
            Phase::Over(result) => result.clone().map(|()| true),
            Phase::None => state.outcome.clone().map(|()| true),
        }
    }

    fn finish(&self, ticket: Ticket) -> Result<()> {
        self.end(ticket, Program::complete)
    }

    fn abandon(&self, ticket: Ticket) {
        let _ =
            self.end(ticket, |program| if program.abandon() { self.comm.check() } else { Ok(()) });
    }
}

impl<W: Work> InFlight for Engine<W> {
    fn comm(&self) -> &Communicator {
        &self.comm
    }

    fn advance(&self, is_awaited: bool) {
        let Some(mut state) = self.state.try_lock().filter(|s| matches!(s.phase, Phase::UnderWay))
        else {
            return;
        };
        state.is_attended = true;
        if is_awaited {
            state.program.watch();
        }
        let progress = state.program.advance();
        if progress != Ok(false) {
            state.phase = Phase::Over(progress.map(drop));
            self.comm.remove_in_flight(&self.this);
        }
    }

    fn advance_if_neglected(&self) -> bool {
        self.state.try_lock().is_some_and(|mut state| {
            !std::mem::take(&mut state.is_attended) && state.program.advance_in_background()
        })
    }
}

impl<W> State<W> {
    pub fn is_in_flight(&self) -> bool {
        !matches!(self.phase, Phase::None)
    }

    pub fn require_idle(&self) -> Result<()> {
        require!(!self.is_in_flight(), "the plan is in flight already; finish it first");
        self.program.staging.require_free()
    }
}
