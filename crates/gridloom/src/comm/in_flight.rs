//! The exchanges that have been started and not finished. Every wait advances all of them, so
//! ranks that finish them in different orders do not wait for each other in a circle.

use std::sync::Weak;

use super::Communicator;
use super::backend::Backend;
use super::process::Process;
use crate::ErrorKind;

/// Work that goes on between its start and its finish.
pub(crate) trait InFlight: Send + Sync {
    fn comm(&self) -> &Communicator;

    /// Does what can be done without waiting, unless that is being done already. Work that
    /// `is_awaited` also looks for a deadlock.
    fn advance(&self, is_awaited: bool);

    /// Moves data from the progress thread, if nothing has advanced the work since that thread's last
    /// call. Returns true if it moved data and the work is still incomplete.
    fn advance_if_neglected(&self) -> bool;
}

impl Process {
    pub fn advance_in_flight(&self) {
        self.each_in_flight(|work| work.advance(false));
    }

    pub fn each_in_flight(&self, visit: impl Fn(&dyn InFlight)) {
        // The list is not locked during the work, which changes it.
        let listed = |index| self.in_flight.lock().get(index).map(Weak::upgrade);
        (0..).map_while(listed).flatten().for_each(|work| visit(&*work));
    }
}

impl Communicator {
    pub(crate) fn add_in_flight(&self, work: Weak<dyn InFlight>) {
        self.0.process.in_flight.lock().push(work);
    }

    pub(crate) fn remove_in_flight(&self, work: &Weak<dyn InFlight>) {
        self.0.process.in_flight.lock().retain(|other| !other.ptr_eq(work));
    }

    /// Advances the work in flight on all communicators of this process.
    pub(crate) fn advance_in_flight(&self) {
        self.0.process.advance_in_flight();
    }

    /// As `advance_in_flight`, for a loop that waits for work of this communicator.
    pub(crate) fn await_in_flight(&self) {
        self.0.process.each_in_flight(|work| work.advance(work.comm().is_same(self)));
    }

    /// Gives up an exchange halfway, which poisons the communicator. If its messages use memory
    /// that is about to go back to the caller, they are stopped; MPI has only one way to do that.
    pub(crate) fn abandon(&self, memory_is_borrowed: bool) {
        if self.size() == 1 {
            return;
        }
        self.notice_panic();
        self.poison(ErrorKind::Poisoned.error("it left an exchange unfinished"));
        match self.backend() {
            Backend::Threads(rank) => rank.withdraw(),
            Backend::Mpi(rank) if memory_is_borrowed => rank.abort(&self.check().unwrap_err()),
            Backend::Mpi(_) => {}
        }
    }
}
