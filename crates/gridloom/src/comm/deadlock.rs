//! Finding ranks that make different calls, with no time limit, since a rank may rightly lag for hours.
//!
//! A rank that has waited a moment sends a probe, which names its call, to some of the ranks that it
//! waits for. A receiver that has not entered that call keeps the probe. If it comes to wait in
//! another call, it adds that call and passes the probe on. A probe that returns to a call that it
//! names already proves that the ranks' orders of calls contradict each other. Each link in it is a
//! fact about one rank's order of calls, so neither a late rank nor a stale probe can close a circle.
//! This is the edge chasing of Chandy, Misra and Haas, with calls as the vertices.

use std::collections::HashSet;
use std::sync::Arc;

use super::Communicator;
use super::endpoint::Endpoint;
use super::notice::{CallId, Notice, Probe, Wait};
use super::process::Process;
use crate::{Error, Result};

/// The most ranks that one probe goes to, so that a late rank costs O(P) messages and not O(P²).
const MOST_PROBED_RANKS: usize = 16;
const MISMATCH: &str = "ranks make different calls";

/// One wait's part in the search.
pub(super) struct Search {
    own: Wait,
    /// The first call of each probe that this wait has sent.
    sent: Vec<CallId>,
    /// The ranks that have been told of this wait.
    probed: HashSet<usize>,
}

impl Search {
    pub fn new(own: Wait) -> Search {
        Search { sent: vec![own.call], own, probed: HashSet::new() }
    }

    /// Tells the first of `awaited` of the wait, and so reaches further ranks as those deliver.
    /// Then passes on the probes that this wait holds up, or poisons the communicators of a deadlock.
    /// Probes of other communicators count only if the wait blocks its process.
    pub fn advance(
        &mut self,
        (process, endpoint): (&Process, &Endpoint),
        awaited: &[usize],
    ) -> Result<()> {
        let mut untold = probed_ranks(endpoint, awaited);
        untold.retain(|&rank| self.probed.insert(rank));
        let own = Probe { sender: endpoint.rank, waits: vec![self.own.clone()] };
        endpoint.ask(untold, Notice::Probe(own))?;
        let unanswered = unanswered_probes(process);
        for other in process.endpoints() {
            let state = other.state.lock();
            let (poison, deadlocked) = (state.poison.clone(), state.deadlocked.clone());
            drop(state);
            if let Some(cause) = poison.filter(|_| deadlocked.contains(&endpoint.id)) {
                endpoint.fail(cause.to_string(), &deadlocked);
            }
        }
        for (carrier, Probe { sender, mut waits }) in unanswered {
            if !self.own.blocks_process && waits[waits.len() - 1].call.comm != endpoint.id {
                continue;
            }
            if let Some(start) = waits.iter().position(|wait| wait.call == self.own.call) {
                waits[start] = self.own.clone();
                report_circle(process, &mut waits[start..]);
            } else if !self.sent.contains(&waits[0].call) {
                self.sent.push(waits[0].call);
                waits.push(self.own.clone());
                let from =
                    |by: &Endpoint| Notice::Probe(Probe { sender: by.rank, waits: waits.clone() });
                // The sender closes the most common circle, which has two calls.
                carrier.ask([sender], from(&carrier))?;
                endpoint.ask(probed_ranks(endpoint, awaited), from(endpoint))?;
            }
        }
        Ok(())
    }
}

/// The awaited ranks first. The others cover a rank that holds up an awaited one inside the same call.
pub(super) fn probed_ranks(endpoint: &Endpoint, awaited: &[usize]) -> Vec<usize> {
    let mut ranks = awaited.to_vec();
    ranks.sort_unstable_by_key(|&rank| (rank < endpoint.rank, rank));
    ranks.dedup();
    ranks.truncate(MOST_PROBED_RANKS);
    let others = endpoint.others().filter(|rank| !awaited.contains(rank));
    ranks.extend(others.take(MOST_PROBED_RANKS - ranks.len()));
    ranks
}

/// The probes whose last call this rank has yet to enter, each with the endpoint that it came to.
/// Drops the others, and reports those that prove a mismatch by themselves.
pub(super) fn unanswered_probes(process: &Process) -> Vec<(Arc<Endpoint>, Probe)> {
    let (endpoints, mut unanswered) = (process.endpoints(), Vec::new());
    for carrier in &endpoints {
        // A poisoned communicator reports its error in its own calls.
        let _ = carrier.check();
        let mut probes = std::mem::take(&mut carrier.state.lock().probes);
        probes.retain(|probe| {
            let home = endpoints.iter().find(|endpoint| endpoint.id == probe.last().call.comm);
            home.is_some_and(|home| is_unanswered(home, probe.last()))
        });
        unanswered.extend(probes.iter().map(|probe| (carrier.clone(), probe.clone())));
        carrier.state.lock().probes.extend(probes);
    }
    unanswered
}

/// Whether this rank has yet to enter the call of another rank's wait, and still can.
fn is_unanswered(home: &Endpoint, wait: &Wait) -> bool {
    let Wait { call, rank: other, activity, .. } = wait;
    let (mut state, rank) = (home.state.lock(), home.rank);
    let entered = state.entered(call.tag);
    let mismatch = if state.poison.is_some() {
        return false;
    } else if entered.count < call.count && state.is_closing {
        state.left_early = true;
        format!(
            "rank {rank} ended while other ranks still had work with it: rank {other} {activity}"
        )
    } else if entered.count == call.count && entered.variant != wait.variant {
        variants_differ((*other, activity), rank)
    } else {
        return entered.count.max(entered.announced) < call.count;
    };
    drop(state);
    home.fail(mismatch, &[]);
    false
}

/// Poisons those communicators of a circle of waits that this rank belongs to.
fn report_circle(process: &Process, circle: &mut [Wait]) {
    circle.sort_by_key(|wait| wait.world_rank);
    let comms: Vec<u64> = circle.iter().map(|wait| wait.call.comm).collect();
    let message = match comms.iter().all(|&comm| comm == comms[0]) {
        true => mismatch(circle.iter().map(|wait| (wait.rank, &*wait.activity))),
        false => across_communicators(circle.iter().map(|wait| (wait.world_rank, &*wait.activity))),
    };
    process.fail_deadlocked(&message, &comms);
}

/// The error for ranks of one communicator, each with its activity.
pub(super) fn mismatch<'a>(waits: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    let waits: Vec<_> =
        waits.into_iter().map(|(rank, activity)| format!("rank {rank} {activity}")).collect();
    format!("{MISMATCH}: {}", waits.join("; "))
}

/// The error for world ranks that wait on several communicators, each with its activity.
pub(super) fn across_communicators<'a>(waits: impl Iterator<Item = (usize, &'a str)>) -> String {
    let waits: Vec<_> =
        waits.map(|(rank, activity)| format!("world rank {rank} {activity}")).collect();
    format!("{MISMATCH}, on different communicators: {}", waits.join("; "))
}

/// The error for two ranks that are in the same call, but not in the same way.
fn variants_differ((a, activity): (usize, &str), b: usize) -> String {
    format!(
        "{MISMATCH}: rank {a} {activity}; so is rank {b}, but with another type, operator or number of \
         values, or after other runs"
    )
}

impl Communicator {
    /// Poisons the communicator because `peer` is in this rank's call, but not in the same way.
    pub(crate) fn report_variants(&self, activity: &str, peer: usize) -> Error {
        self.fail(variants_differ((self.rank(), activity), peer))
    }
}
