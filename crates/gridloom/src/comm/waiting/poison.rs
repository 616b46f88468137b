//! Poisoning: a rank that fails alone tells all others, so that no wait hangs on it.

use std::thread;

use gridloom_mpi::fork;

use super::endpoint::EnteredCall;
use super::{interrupt, process};
use crate::comm::Communicator;
use crate::comm::tags::CollectiveKind;
use crate::error::require;
use crate::{Error, ErrorKind, Result};

impl Communicator {
    /// Runs this rank's part of a collective operation. If it fails or panics, the communicator is
    /// poisoned, so that the ranks that wait for this one get an error.
    pub(crate) fn collectively<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.size() == 1 {
            return operation();
        }
        self.require_own_process()?;
        if self.network().is_mpi() {
            process::count_mpi_caller();
        }
        // Dropping a handle while unwinding poisons the communicator.
        let _panic_guard = self.clone();
        let result = self.check().and_then(|()| operation());
        result.map_err(|error| self.poison(error))
    }

    /// Returns an error in a forked child, which shares this rank's shared memory but must not act
    /// as the rank.
    pub(crate) fn require_own_process(&self) -> Result<()> {
        require!(
            self.size() == 1 || self.0.fork_generation == fork::generation(),
            "a forked child is not a rank of its parent's communicator"
        );
        Ok(())
    }

    /// Runs a small collective, whose messages have the tag of its `kind`.
    pub(in crate::comm) fn small_collective<T>(
        &self,
        kind: CollectiveKind,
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

    /// Counts a collective call whose messages have `tag`, for the search for deadlocks. `variant`
    /// is a digest of the arguments that all ranks in the call must have in common.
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
        *entered = EnteredCall { count: entered.count + 1, variant, ..*entered };
        Ok(())
    }

    /// Tells every rank of a failure here, unless one is known already. Returns `cause`.
    pub(crate) fn poison(&self, cause: Error) -> Error {
        self.fail(format!("rank {} failed: {cause}", self.rank()));
        cause
    }

    /// Poisons the communicator with `message`, unless a failure is known already. Returns the
    /// error.
    pub(in crate::comm) fn fail(&self, message: String) -> Error {
        self.0.endpoint.fail(message.clone(), &[]);
        ErrorKind::Poisoned.error(message)
    }

    /// Receives the notices that have come, and returns an error if some rank has failed.
    pub(crate) fn check(&self) -> Result<()> {
        self.0.endpoint.check()
    }

    /// Poisons the communicator if the user has asked this rank to stop.
    pub(in crate::comm) fn require_uninterrupted(&self) -> Result<()> {
        match interrupt::is_requested() {
            true => Err(self.fail(format!("rank {} was interrupted", self.rank()))),
            false => Ok(()),
        }
    }

    pub(in crate::comm) fn poison_if_panicking(&self) {
        if thread::panicking() {
            self.fail(format!("rank {} panicked", self.rank()));
        }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.poison_if_panicking();
    }
}
