//! What all the communicators of an MPI process share. A thread rank counts as a process.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use parking_lot::Mutex;

use super::InFlight;
use super::deadlock::unanswered_probes;
use super::endpoint::Endpoint;

/// Starting this many plans at once allocates nothing.
const USUAL_IN_FLIGHT: usize = 16;

/// The live threads that have made a collective call over MPI.
static MPI_CALLERS: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Process {
    pub in_flight: Mutex<Vec<Weak<dyn InFlight>>>,
    /// One for each communicator of several ranks that not all of them have closed.
    endpoints: Mutex<Vec<Arc<Endpoint>>>,
    /// A reason to think that other ranks will never reach their exit.
    pub fatal: OnceLock<String>,
}

impl Process {
    pub fn new() -> Arc<Process> {
        let in_flight = Mutex::new(Vec::with_capacity(USUAL_IN_FLIGHT));
        Arc::new(Process { in_flight, endpoints: Mutex::default(), fatal: OnceLock::new() })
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

    /// Moves the closing of endpoints on without waiting, and frees those that all ranks have closed.
    /// Returns whether any endpoint is left.
    pub fn free_closed(&self) -> bool {
        unanswered_probes(self);
        let is_closed = |endpoint: &mut Arc<Endpoint>| {
            // An endpoint whose MPI fails has nothing to wait for.
            endpoint.state.lock().is_closing && endpoint.backend.close() != Ok(false)
        };
        let mut endpoints = self.endpoints.lock();
        for closed in endpoints.extract_if(.., is_closed) {
            if closed.backend.is_mpi() && closed.state.lock().poison.is_some() {
                // MPI would hand its unreceived messages to the next communicator with that context.
                std::mem::forget(closed);
            }
        }
        !endpoints.is_empty()
    }
}

/// Counts this thread among the callers of MPI until it ends.
pub(super) fn count_mpi_caller() {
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
pub(super) fn has_several_mpi_callers() -> bool {
    MPI_CALLERS.load(Relaxed) > 1
}
