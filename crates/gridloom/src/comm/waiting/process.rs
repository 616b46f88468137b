//! What all the communicators of an MPI process share. A thread rank counts as a process.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;

use super::endpoint::Endpoint;
use super::in_flight::InFlightList;

/// The number of live threads that have made a collective call over MPI.
static MPI_CALLERS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Process {
    pub in_flight: InFlightList,
    /// The endpoint of each communicator of several ranks, until all its ranks have closed it.
    pub endpoints: Mutex<Vec<Arc<Endpoint>>>,
    /// A failure after which other ranks may never reach their exit. If they do not, this rank's
    /// exit aborts the job with this message.
    pub abort_cause: OnceLock<String>,
}

impl Process {
    pub fn new() -> Arc<Process> {
        let in_flight = InFlightList::new();
        Arc::new(Process { in_flight, endpoints: Mutex::default(), abort_cause: OnceLock::new() })
    }

    /// The state that all MPI communicators of this process share.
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

    /// Poisons each communicator of this process whose id is in `comms`, the ids of a deadlock.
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

/// Whether several threads make collective calls, so that one thread's wait does not block the
/// process.
pub(crate) fn has_several_mpi_callers() -> bool {
    MPI_CALLERS.load(Relaxed) > 1
}
