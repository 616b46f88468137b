//! A thread that advances started runs which their caller has left alone for a while. The caller
//! may be blocked in an MPI call of its own, for a rank that is waiting for such a run's data.

use std::cell::Cell;
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::process::Process;
use crate::comm::Communicator;
use crate::comm::network::Network;

/// How often the thread looks for a run that has been left alone.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
/// How often the thread advances a run that has been left alone.
const BUSY_INTERVAL: Duration = Duration::from_millis(1);

/// Whether MPI is about to end. The thread holds the lock while it works.
static IS_STOPPED: Mutex<bool> = Mutex::new(false);

impl Communicator {
    /// Starts the progress thread, unless it runs already or the ranks are threads.
    pub(crate) fn start_progress_thread(&self) {
        static STARTED: OnceLock<()> = OnceLock::new();
        if self.size() > 1 && self.network().is_mpi() {
            // Without the thread, runs still advance in the caller's own calls.
            let builder = || thread::Builder::new().name("gridloom progress".into());
            STARTED.get_or_init(|| drop(builder().spawn(advance_neglected_runs)));
        }
    }

    /// Whether any thread may call MPI while the program is in an MPI call.
    pub(crate) fn is_thread_multiple(&self) -> bool {
        matches!(self.network(), Network::Mpi(rank) if rank.comm().runtime().is_thread_multiple())
    }
}

/// Stops the progress thread, and returns once it has made its last MPI call.
pub(crate) fn stop() {
    *IS_STOPPED.lock() = true;
}

fn advance_neglected_runs() {
    let is_busy = Cell::new(false);
    loop {
        thread::sleep(if is_busy.take() { BUSY_INTERVAL } else { IDLE_INTERVAL });
        let is_stopped = IS_STOPPED.lock();
        if *is_stopped {
            return;
        }
        Process::of_mpi()
            .in_flight
            .for_each(|work| is_busy.set(work.advance_if_neglected() | is_busy.get()));
    }
}
