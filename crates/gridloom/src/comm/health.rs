//! Poisoning: a rank that fails alone tells all others, so that no wait hangs on it.

use std::thread;
use std::time::{Duration, Instant};

use gridloom_mpi::fork;

use super::endpoint::Entered;
use super::tags::Collective;
use super::{Communicator, interrupt, process};
use crate::error::require;
use crate::{Error, ErrorKind, Result};

impl Communicator {
    /// Runs one collective operation. Its failure here becomes an error for all who wait.
    pub(crate) fn collectively<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.size() == 1 {
            return operation();
        }
        self.require_own_process()?;
        if self.backend().is_mpi() {
            process::count_mpi_caller();
        }
        // Dropping a handle while unwinding poisons the communicator.
        let _panic_guard = self.clone();
        let result = self.check().and_then(|()| operation());
        result.map_err(|error| self.poison(error))
    }

    /// An error in a forked child, which shares this rank's segments but must not take its turns.
    pub(crate) fn require_own_process(&self) -> Result<()> {
        require!(
            self.size() == 1 || self.0.born_in == fork::generation(),
            "a forked child is not a rank of its parent's communicator"
        );
        Ok(())
    }

    /// Runs a small collective, whose messages have the tag of its `kind`.
    pub(super) fn small_collective<T>(
        &self,
        kind: Collective,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.require_uninterrupted()?;
        let is_busy = std::mem::replace(&mut self.0.endpoint.state.lock().is_in_collective, true);
        if is_busy && self.size() > 1 {
            let reason = "two threads are making collective calls on one communicator";
            return Err(self.poison(ErrorKind::InvalidArgument.error(reason)));
        }
        let result = self.collectively(|| self.enter(kind.tag(), 0).and_then(|()| work()));
        let mut state = self.0.endpoint.state.lock();
        state.is_in_collective = false;
        state.collectives += u64::from(result.is_ok());
        result
    }

    /// Counts a collective call whose messages have `tag`. All ranks in it have the same `variant`.
    pub(crate) fn enter(&self, tag: u16, variant: u64) -> Result<()> {
        if self.size() == 1 {
            return Ok(());
        }
        let mut state = self.0.endpoint.state.lock();
        if state.is_closing {
            let reason = format!("rank {} has ended, and its communicator with it", self.rank());
            return Err(ErrorKind::InvalidArgument.error(reason));
        }
        let entered = state.entered_mut(tag);
        *entered = Entered { count: entered.count + 1, variant, ..*entered };
        Ok(())
    }

    /// Tells every rank of a failure here, unless one is known already. Returns `cause`.
    pub(crate) fn poison(&self, cause: Error) -> Error {
        self.fail(format!("rank {} failed: {cause}", self.rank()));
        cause
    }

    /// Poisons the communicator with `message`, unless a failure is known already. Returns the error.
    pub(super) fn fail(&self, message: String) -> Error {
        self.0.endpoint.fail(message.clone(), &[]);
        ErrorKind::Poisoned.error(message)
    }

    /// An error if some rank has failed.
    pub(crate) fn check(&self) -> Result<()> {
        self.0.endpoint.check()
    }

    /// Poisons the communicator if the user has asked this rank to stop.
    pub(super) fn require_uninterrupted(&self) -> Result<()> {
        match interrupt::is_requested() {
            true => Err(self.fail(format!("rank {} was interrupted", self.rank()))),
            false => Ok(()),
        }
    }

    /// Opens collective work that each rank finds on its own to be needed, such as growing a plan.
    /// Ranks that find otherwise are in another call. `activity` follows "rank 3" in that error.
    pub(crate) fn meet_to_grow(&self, activity: String) -> Result<()> {
        self.while_doing(activity, || self.synchronize(Collective::Growth))
    }

    /// Ends a run whose arguments are wrong on this rank. The communicator stays usable only if all
    /// ranks refuse theirs within `patience`.
    pub(crate) fn meet_to_refuse(&self, reason: &Error, patience: Duration) {
        let complaint = format!("rank {} failed: {reason}", self.rank());
        *self.0.deadline.lock() = Some((Instant::now() + patience, complaint));
        // The caller returns `reason` either way.
        let _ =
            self.while_doing(format!("failed: {reason}"), || self.synchronize(Collective::Refusal));
        *self.0.deadline.lock() = None;
    }

    pub(super) fn notice_panic(&self) {
        if thread::panicking() {
            self.fail(format!("rank {} panicked", self.rank()));
        }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.notice_panic();
    }
}
