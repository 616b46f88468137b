//! What all the communicators of an MPI process share. A thread rank counts as a process.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;

use super::endpoint::Endpoint;
use super::in_flight::InFlightList;

/// The live threads that have made a collective call over MPI.
static MPI_CALLERS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Process {
    pub in_flight: InFlightList,
    /// One for each communicator of several ranks that not all of them have closed.
    pub endpoints: Mutex<Vec<Arc<Endpoint>>>,
    /// A reason to think that other ranks will never reach their exit.
    pub abort_cause: OnceLock<String>,
}

impl Process {
    pub fn new() -> Arc<Process> {
        let in_flight = InFlightList::new();
        Arc::new(Process { in_flight, endpoints: Mutex::default(), abort_cause: OnceLock::new() })
    }

    pub fn of_mpi() -> &'static Arc<Process> {
        static PROCESS: LazyLock<Arc<Process>> = LazyLock::new(Process::new);
        &PROCESS
    }

    pub fn add(&self, endpoint: &Arc<Endpoint>) {
        self.endpoints.lock().push(endpoint.clone());
    }

    pub fn endpoints(&self) -> Vec<Arc<Endpoint>> {
        self.endpoints.lock().clone()
    }

    /// Poisons those of a deadlock's `comms` that this process belongs to.
    pub fn fail_deadlocked(&self, message: &str, comms: &[u64]) {
        for endpoint in self.endpoints().iter().filter(|endpoint| comms.contains(&endpoint.id)) {
            endpoint.fail(message.into(), comms);
        }
    }
}

/// Counts this thread among the callers of MPI until it ends.
pub(crate) fn count_mpi_caller() {
    struct Caller;
    impl Drop for Caller {
        fn drop(&mut self) {
            MPI_CALLERS.fetch_sub(1, Relaxed);
        }
    }
    thread_local!(static CALLER: Caller = {
        MPI_CALLERS.fetch_add(1, Relaxed);
        Caller
    });
    let _ = CALLER.try_with(|_| ());
}

/// Whether another thread may yet make a call that a waiting thread does not.
pub(crate) fn has_several_mpi_callers() -> bool {
    MPI_CALLERS.load(Relaxed) > 1
}
