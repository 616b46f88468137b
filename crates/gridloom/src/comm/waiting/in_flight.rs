//! The exchanges that have been started and not finished. Every wait advances all of them, so
//! ranks that finish them in different orders do not wait for each other in a circle.

use std::sync::Weak;

use parking_lot::Mutex;

use crate::ErrorKind;
use crate::comm::Communicator;
use crate::comm::network::Network;

/// Starting this many plans at once allocates nothing.
const USUAL_IN_FLIGHT: usize = 16;

/// Work that goes on between its start and its finish.
pub(crate) trait InFlight: Send + Sync {
    fn comm(&self) -> &Communicator;

    /// Advances the work without waiting, unless another call is advancing it. If the caller is
    /// polling for it (`is_awaited`), this also looks for a deadlock.
    fn advance(&self, is_awaited: bool);

    /// Advances the work on the progress thread, if nothing else has since that thread's last call.
    /// Returns true if it did and the work is still incomplete.
    fn advance_if_neglected(&self) -> bool;
}

/// The work in flight on all communicators of one process.
pub(crate) struct InFlightList(Mutex<Vec<Weak<dyn InFlight>>>);

impl InFlightList {
    pub fn new() -> InFlightList {
        InFlightList(Mutex::new(Vec::with_capacity(USUAL_IN_FLIGHT)))
    }

    pub fn advance(&self) {
        self.for_each(|work| work.advance(false));
    }

    pub fn for_each(&self, visit: impl Fn(&dyn InFlight)) {
        // The list is not locked during a visit, since work that finishes removes itself.
        let listed = |index| self.0.lock().get(index).map(Weak::upgrade);
        (0..).map_while(listed).flatten().for_each(|work| visit(&*work));
    }

    /// Poisons the communicator of all work that is left when the rank ends.
    pub fn fail_all(&self) {
        let all = self.0.lock().clone();
        for work in all.iter().flat_map(Weak::upgrade) {
            let comm = work.comm();
            comm.fail(format!("rank {} ended with an exchange in flight", comm.rank()));
        }
    }
}

impl Communicator {
    pub(crate) fn add_in_flight(&self, work: Weak<dyn InFlight>) {
        self.0.process.in_flight.0.lock().push(work);
    }

    pub(crate) fn remove_in_flight(&self, work: &Weak<dyn InFlight>) {
        self.0.process.in_flight.0.lock().retain(|other| !other.ptr_eq(work));
    }

    /// Advances the work in flight on all communicators of this process.
    pub(crate) fn advance_in_flight(&self) {
        self.0.process.in_flight.advance();
    }

    /// Advances all work in flight, for a loop that waits for work of this communicator. That work
    /// also looks for a deadlock.
    pub(crate) fn await_in_flight(&self) {
        self.0.process.in_flight.for_each(|work| work.advance(work.comm().is_same(self)));
    }

    /// Gives up an exchange halfway, which poisons the communicator. If its messages use memory
    /// that is about to go back to the caller, they must stop, and under MPI only aborting the job
    /// stops them.
    pub(crate) fn abandon(&self, memory_is_borrowed: bool) {
        if self.size() == 1 {
            return;
        }
        self.poison_if_panicking();
        self.poison(ErrorKind::Poisoned.error("it left an exchange unfinished"));
        match self.network() {
            Network::Threads(rank) => rank.withdraw(),
            Network::Mpi(rank) if memory_is_borrowed => rank.abort(&self.check().unwrap_err()),
            Network::Mpi(_) => {}
        }
    }
}
