//! A program between start and finish, when the plan, a pending value and any wait on the
//! communicator may all advance it.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::copies::Arrays;
use super::program::Program;
use crate::comm::InFlight;
use crate::error::require;
use crate::transport::Claim;
use crate::{Communicator, Result};

pub(super) struct Engine {
    comm: Communicator,
    this: Weak<dyn InFlight>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub program: Program,
    /// How many runs have been started.
    starts: u64,
    flight: Flight,
    claim: Option<Claim>,
    /// How the last start ended. After a failure the communicator allows no other.
    outcome: Result<()>,
}

enum Flight {
    None,
    UnderWay,
    /// It waits for its finish.
    Over(Result<()>),
}

/// Names one start.
#[derive(Clone, Copy)]
pub(super) struct Ticket(u64);

impl Engine {
    pub fn new(comm: Communicator, program: Program) -> Arc<Engine> {
        let state = Mutex::new(State {
            program,
            starts: 0,
            flight: Flight::None,
            claim: None,
            outcome: Ok(()),
        });
        Arc::new_cyclic(|this: &Weak<Engine>| Engine { comm, this: this.clone(), state })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// A whole run. Collective.
    ///
    /// # Safety
    /// The arrays stay valid for the call, the source unchanged and the target untouched.
    pub unsafe fn run(&self, direction: usize, arrays: Arrays) -> Result<()> {
        let mut state = self.lock();
        state.require_idle()?;
        // SAFETY: as promised; `complete` ends the run or abandons it.
        unsafe { state.program.begin(direction, arrays) }?;
        state.program.complete()
    }

    /// Collective.
    ///
    /// # Safety
    /// As for `run`, until the ticket is finished or abandoned.
    pub unsafe fn start(&self, direction: usize, arrays: Arrays) -> Result<Ticket> {
        let mut state = self.lock();
        state.require_idle()?;
        // SAFETY: as promised.
        unsafe { state.program.begin(direction, arrays) }?;
        let is_over = state.program.advance()?;
        state.flight = if is_over { Flight::Over(Ok(())) } else { Flight::UnderWay };
        if !is_over {
            self.comm.add_in_flight(self.this.clone());
        }
        state.claim = Some(state.program.staging.claim());
        state.starts += 1;
        Ok(Ticket(state.starts))
    }

    /// The start that has not been finished.
    pub fn ticket(&self) -> Result<Ticket> {
        let state = self.lock();
        require!(state.is_in_flight(), "the plan is not in flight; start it first");
        Ok(Ticket(state.starts))
    }

    /// Whether only the finish is left.
    pub fn test(&self, ticket: Ticket) -> Result<bool> {
        self.comm.advance_in_flight();
        let state = self.lock();
        match &state.flight {
            _ if state.starts != ticket.0 => Ok(true),
            Flight::UnderWay => Ok(false),
            Flight::Over(result) => result.clone().map(|()| true),
            Flight::None => state.outcome.clone().map(|()| true),
        }
    }

    /// Only repeats the result if the ticket has been finished already.
    pub fn finish(&self, ticket: Ticket) -> Result<()> {
        self.end(ticket, Program::complete)
    }

    /// Lets go of the arrays without waiting, which poisons the communicator if that is too early.
    pub fn abandon(&self, ticket: Ticket) {
        let _ = self.end(ticket, |program| {
            program.abandon();
            self.comm.check()
        });
    }

    fn end(&self, ticket: Ticket, how: impl FnOnce(&mut Program) -> Result<()>) -> Result<()> {
        let mut state = self.lock();
        if state.starts != ticket.0 {
            return Ok(());
        }
        self.comm.remove_in_flight(&self.this);
        let _claim = state.claim.take();
        match std::mem::replace(&mut state.flight, Flight::None) {
            Flight::Over(result) => state.outcome = result,
            Flight::UnderWay => state.outcome = how(&mut state.program),
            Flight::None => {}
        }
        state.outcome.clone()
    }
}

impl InFlight for Engine {
    fn advance(&self) {
        let Some(mut state) =
            self.state.try_lock().filter(|s| matches!(s.flight, Flight::UnderWay))
        else {
            return;
        };
        let progress = state.program.advance();
        if progress != Ok(false) {
            state.flight = Flight::Over(progress.map(drop));
            self.comm.remove_in_flight(&self.this);
        }
    }
}

impl State {
    pub fn is_in_flight(&self) -> bool {
        !matches!(self.flight, Flight::None)
    }

    fn require_idle(&self) -> Result<()> {
        require!(!self.is_in_flight(), "the plan is in flight already; finish it first");
        self.program.staging.require_free()
    }
}
