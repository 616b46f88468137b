//! The exchanges that have been started and not finished. Every wait advances all of them, so
//! ranks that finish them in different orders do not wait for each other in a circle.

use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

use super::Communicator;
use super::backend::Backend;
use crate::ErrorKind;

/// Starting this many plans at once allocates nothing.
const USUAL_IN_FLIGHT: usize = 16;

/// All the work of one thread rank, or of an MPI process on whichever communicator.
#[derive(Clone)]
pub(super) struct Flights(Arc<Mutex<Vec<Weak<dyn InFlight>>>>);

impl Flights {
    pub fn of(backend: &Backend) -> Flights {
        fn new() -> Flights {
            Flights(Arc::new(Mutex::new(Vec::with_capacity(USUAL_IN_FLIGHT))))
        }
        static OF_PROCESS: LazyLock<Flights> = LazyLock::new(new);
        match backend {
            Backend::Threads(_) => new(),
            Backend::Mpi(_) => OF_PROCESS.clone(),
        }
    }
}

/// Work that goes on between its start and its finish.
pub(crate) trait InFlight: Send + Sync {
    /// Does what can be done without waiting, unless that is being done already.
    fn advance(&self);
}

impl Communicator {
    pub(crate) fn add_in_flight(&self, work: Weak<dyn InFlight>) {
        self.0.in_flight.0.lock().push(work);
    }

    pub(crate) fn remove_in_flight(&self, work: &Weak<dyn InFlight>) {
        self.0.in_flight.0.lock().retain(|other| !other.ptr_eq(work));
    }

    pub(crate) fn advance_in_flight(&self) {
        // The list is not locked during the work, which changes it.
        let listed = |index| self.0.in_flight.0.lock().get(index).map(Weak::upgrade);
        (0..).map_while(listed).flatten().for_each(|work| work.advance());
    }

    pub(super) fn has_work_in_flight(&self) -> bool {
        !self.0.in_flight.0.lock().is_empty()
    }

    /// Gives up an exchange halfway, which poisons the communicator. If its messages use memory
    /// that is about to go back to the caller, they are stopped; MPI has only one way to do that.
    pub(crate) fn abandon(&self, memory_is_borrowed: bool) {
        if self.size() == 1 {
            return;
        }
        self.notice_panic();
        self.poison(ErrorKind::Poisoned.error("it left an exchange unfinished"));
        match &self.0.backend {
            Backend::Threads(rank) => rank.withdraw(),
            Backend::Mpi(rank) if memory_is_borrowed => rank.abort(&self.check().unwrap_err()),
            Backend::Mpi(_) => {}
        }
    }
}
