//! Waiting for the ranks of an MPI communicator that gridloom has not used yet. There is no way to
//! send them probes, so this rank listens on the communicators that it has already.

use std::thread;
use std::time::Instant;

use gridloom_mpi::FirstUseBarrier;

use crate::comm::waiting::deadlock::{across_communicators, unanswered_probes};
use crate::comm::waiting::interrupt;
use crate::comm::waiting::process::{Process, has_several_mpi_callers};
use crate::comm::waiting::wait::{SEARCH_INTERVAL, thresholds};
use crate::{ErrorKind, Result};

const ACTIVITY: &str = "is in its first call on a communicator";
/// Stands for the new communicator, which has no id yet, in the list of a deadlock's communicators.
const UNUSED_COMM: u64 = u64::MAX;

/// Returns once all ranks have come, or one of them proves to be waiting for this rank elsewhere.
pub(super) fn await_all_ranks(barrier: &mut FirstUseBarrier) -> Result<()> {
    let (process, start) = (Process::of_mpi(), Instant::now());
    let (mut next_search, known_deadlocks) = (thresholds().probe, deadlocks(process).len());
    while !barrier.is_complete()? {
        process.in_flight.advance();
        if start.elapsed() > next_search {
            next_search = start.elapsed() + SEARCH_INTERVAL;
            let reported = || deadlocks(process).into_iter().nth(known_deadlocks);
            let interrupted = || interrupt::is_requested().then(|| "a rank was interrupted".into());
            if let Some(message) =
                find_mismatch(process, barrier)?.or_else(reported).or_else(interrupted)
            {
                // The barrier cannot be cancelled, so the program's own calls on it may now hang.
                process.abort_cause.get_or_init(|| message.clone());
                return Err(ErrorKind::Poisoned.error(message));
            }
        }
        thread::yield_now();
    }
    Ok(())
}

/// The errors of the deadlocks in a first use that other ranks have reported.
fn deadlocks(process: &Process) -> Vec<String> {
    let endpoints = process.endpoints();
    let states = endpoints.iter().map(|endpoint| endpoint.state.lock());
    let reported = states.filter(|state| state.deadlocked.contains(&UNUSED_COMM));
    reported.filter_map(|state| Some(state.poison.as_ref()?.to_string())).collect()
}

/// Reports a rank of the new communicator that will never come: one that has ended, or that is
/// blocked in a call which this rank has yet to enter. It cannot have come already, since no rank
/// gets past the barrier before all have.
fn find_mismatch(process: &Process, barrier: &FirstUseBarrier) -> Result<Option<String>> {
    for (inbound, probe) in unanswered_probes(process) {
        let wait = probe.last();
        if wait.blocks_process && !has_several_mpi_callers() && barrier.includes(wait.world_rank)? {
            let waits = [(inbound.world_rank, ACTIVITY), (wait.world_rank, &wait.activity)];
            let message = across_communicators(waits.into_iter());
            process.fail_deadlocked(&message, &[wait.call.comm, UNUSED_COMM]);
            return Ok(Some(message));
        }
    }
    for endpoint in process.endpoints() {
        let ended = endpoint.state.lock().ended.clone();
        for rank in ended {
            if barrier.includes(rank)? {
                let message = format!(
                    "world rank {rank} ended while other ranks still had work with it: world rank {} {ACTIVITY}",
                    endpoint.world_rank
                );
                process.fail_deadlocked(&message, &[endpoint.id, UNUSED_COMM]);
                return Ok(Some(message));
            }
        }
    }
    Ok(None)
}
