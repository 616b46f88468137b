//! The communicator of a call that was given none. It is this process alone, which in a job of
//! several ranks usually means that the caller has forgotten the argument.

use std::cell::Cell;
use std::sync::Arc;

use gridloom_mpi::{Launcher, Library, Runtime};

use crate::comm::Communicator;
use crate::error::require;
use crate::{Error, ErrorKind, Result};

thread_local! {
    /// Whether this thread is one of several thread ranks.
    pub(super) static IS_AMONG_THREAD_RANKS: Cell<bool> = const { Cell::new(false) };
}

const ADVICE: &str = "this process is one of several ranks, but no `comm` was given; pass the world's \
                      communicator, or a solo one for this rank alone";

/// A solo communicator that remembers that the caller gave none, so that errors can say so.
pub fn omitted_communicator() -> Communicator {
    let mut comm = Communicator::solo();
    Arc::get_mut(&mut comm.0).expect("the communicator is new").is_omitted = true;
    comm
}

impl Communicator {
    /// Refuses a forgotten communicator for an `operation` that would give a wrong result without
    /// one.
    pub(crate) fn require_given(&self, operation: &str) -> Result<()> {
        require!(!self.seems_forgotten(), "{operation} would be local: {ADVICE}");
        Ok(())
    }

    /// Adds advice about the missing argument to an error that may come of having only one rank.
    pub(crate) fn blame_omission(&self, error: Error) -> Error {
        match error.kind() == ErrorKind::InvalidArgument && self.seems_forgotten() {
            true => error.kind().error(format!("{error}; {ADVICE}")),
            false => error,
        }
    }

    fn seems_forgotten(&self) -> bool {
        self.0.is_omitted && is_one_of_several_ranks()
    }
}

fn is_one_of_several_ranks() -> bool {
    let running = Library::already_loaded().filter(|library| library.was_initialized());
    let world_size = running.and_then(|library| Runtime::start(library).ok()?.world_size().ok());
    let launched = || Launcher::detect().is_some_and(|launcher| launcher.least_ranks() > 1);
    IS_AMONG_THREAD_RANKS.get() || world_size.map_or_else(launched, |ranks| ranks > 1)
}
