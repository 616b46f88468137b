//! A started redistribution that keeps its arrays alive.

use std::fmt;
use std::sync::Arc;

use super::engine::{Engine, Ticket};
use crate::{Error, Result};

/// Ends a run before its arrays can go away.
pub(super) struct Guard {
    pub engine: Arc<Engine>,
    pub ticket: Ticket,
}

impl Guard {
    pub fn finish(self) -> Result<()> {
        self.engine.finish(self.ticket)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        match std::thread::panicking() {
            true => self.engine.abandon(self.ticket),
            // A failure has poisoned the communicator, so the next call reports it.
            false => drop(self.engine.finish(self.ticket)),
        }
    }
}

/// A redistribution in flight, from [`Redistribute::start`](super::Redistribute::start). It owns
/// the source and the target until it is finished; dropping it finishes it too.
#[must_use]
pub struct Pending<A, B> {
    pub(super) guard: Guard,
    /// Not a box, which would claim to be the only way to them.
    pub(super) arrays: Arc<(A, B)>,
}

impl<A, B> Pending<A, B> {
    /// Moves data on without waiting, and says whether [`finish`](Self::finish) would return at
    /// once.
    pub fn test(&self) -> Result<bool> {
        self.guard.engine.test(self.guard.ticket)
    }

    /// Waits until the target is complete, and returns the source and the target.
    pub fn finish(self) -> Result<(A, B)> {
        self.guard.finish()?;
        Ok(Arc::into_inner(self.arrays).expect("it is never cloned"))
    }
}

impl<A, B> fmt::Debug for Pending<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

/// A start that failed, with the arrays that it was given. `?` turns it into its [`Error`].
#[non_exhaustive]
pub struct Refused<A, B> {
    /// Why it failed.
    pub error: Error,
    /// The source.
    pub source: A,
    /// The target.
    pub target: B,
}

impl<A, B> From<Refused<A, B>> for Error {
    fn from(refused: Refused<A, B>) -> Error {
        refused.error
    }
}

impl<A, B> fmt::Debug for Refused<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<A, B> fmt::Display for Refused<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<A, B> std::error::Error for Refused<A, B> {}
