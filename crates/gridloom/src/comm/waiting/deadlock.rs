//! Finding ranks that make different calls, with no time limit, since a rank may rightly lag for
//! hours.
//!
//! A rank that has waited a moment sends a probe, which names its call, to some of the ranks that
//! it waits for. A receiver that has not entered that call keeps the probe. If it comes to wait in
//! another call, it adds that call and passes the probe on. A probe that returns to a call that it
//! names already proves that the ranks' orders of calls contradict each other. Each link in it is a
//! fact about one rank's order of calls, so neither a late rank nor a stale probe can close a
//! cycle. This is the edge chasing of Chandy, Misra and Haas, with calls as the vertices.

use std::collections::HashSet;
use std::sync::Arc;

use super::endpoint::Endpoint;
use super::notice::{CallId, Notice, Probe, Wait};
use super::process::Process;
use crate::comm::Communicator;
use crate::{Error, Result};

/// The most ranks that one probe goes to, so that a late rank costs O(P) messages and not O(P²).
const MOST_PROBED_RANKS: usize = 16;
const MISMATCH: &str = "ranks make different calls";

/// One wait's part in the search.
pub(crate) struct DeadlockSearch {
    /// The wait that this rank is in.
    own: Wait,
    /// The first call of each probe that this wait has sent.
    sent: Vec<CallId>,
    /// The ranks that have been sent this wait's own probe.
    probed: HashSet<usize>,
}

impl DeadlockSearch {
    pub fn new(own: Wait) -> DeadlockSearch {
        DeadlockSearch { sent: vec![own.call], own, probed: HashSet::new() }
    }

    /// Takes one step of the search. It probes the first ranks of `awaited`, and so reaches later
    /// ones as the first deliver their messages. Then it passes on the probes that this wait holds
    /// up, or poisons the communicators of a deadlock if a probe has come back. Probes about other
    /// communicators count only if the wait blocks its process.
    pub fn advance(
        &mut self,
        process: &Process,
        endpoint: &Endpoint,
        awaited: &[usize],
    ) -> Result<()> {
        let mut unprobed = probed_ranks(endpoint, awaited);
        unprobed.retain(|&rank| self.probed.insert(rank));
        let own = Probe { sender: endpoint.rank, waits: vec![self.own.clone()] };
        endpoint.notify_tracked(unprobed, Notice::Probe(own))?;
        let unanswered = unanswered_probes(process);
        // A deadlock that another communicator has heard of may run through this one too.
        for other in process.endpoints() {
            let state = other.state.lock();
            let (poison, deadlocked) = (state.poison.clone(), state.deadlocked.clone());
            drop(state);
            if let Some(cause) = poison.filter(|_| deadlocked.contains(&endpoint.id)) {
                endpoint.fail(cause.to_string(), &deadlocked);
            }
        }
        for (inbound, Probe { sender, mut waits }) in unanswered {
            if !self.own.blocks_process && waits[waits.len() - 1].call.comm != endpoint.id {
                continue;
            }
            if let Some(start) = waits.iter().position(|wait| wait.call == self.own.call) {
                waits[start] = self.own.clone();
                report_cycle(process, &mut waits[start..]);
            } else if !self.sent.contains(&waits[0].call) {
                self.sent.push(waits[0].call);
                waits.push(self.own.clone());
                let from =
                    |by: &Endpoint| Notice::Probe(Probe { sender: by.rank, waits: waits.clone() });
                // Most cycles have two calls, so the probe's sender is the likeliest to close it.
                inbound.notify_tracked([sender], from(&inbound))?;
                endpoint.notify_tracked(probed_ranks(endpoint, awaited), from(endpoint))?;
            }
        }
        Ok(())
    }
}

/// The ranks that a probe goes to: the awaited ones first, and then others, since one of those may
/// hold up an awaited rank inside the same call.
pub(crate) fn probed_ranks(endpoint: &Endpoint, awaited: &[usize]) -> Vec<usize> {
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
pub(crate) fn unanswered_probes(process: &Process) -> Vec<(Arc<Endpoint>, Probe)> {
    let (endpoints, mut unanswered) = (process.endpoints(), Vec::new());
    for inbound in &endpoints {
        // A poisoned communicator reports its error in its own calls.
        let _ = inbound.check();
        let mut probes = std::mem::take(&mut inbound.state.lock().probes);
        probes.retain(|probe| {
            let endpoint_of_call =
                endpoints.iter().find(|endpoint| endpoint.id == probe.last().call.comm);
            endpoint_of_call
                .is_some_and(|endpoint_of_call| is_unanswered(endpoint_of_call, probe.last()))
        });
        unanswered.extend(probes.iter().map(|probe| (inbound.clone(), probe.clone())));
        inbound.state.lock().probes.extend(probes);
    }
    unanswered
}

/// Whether this rank has yet to enter the call of another rank's wait, and still can. It poisons
/// the communicator if this rank has ended, or has entered the call with other arguments.
fn is_unanswered(endpoint_of_call: &Endpoint, wait: &Wait) -> bool {
    let Wait { call, rank: other, activity, .. } = wait;
    let (mut state, rank) = (endpoint_of_call.state.lock(), endpoint_of_call.rank);
    let entered = state.entered(call.tag);
    let mismatch = if state.poison.is_some() {
        return false;
    } else if entered.count < call.count && state.is_closing {
        state.left_early = true;
        format!(
            "rank {rank} ended while other ranks still had work with it: rank {other} {activity}"
        )
    } else if entered.count == call.count && entered.variant != wait.variant {
        variants_differ(*other, activity, rank)
    } else {
        return entered.count.max(entered.announced) < call.count;
    };
    drop(state);
    endpoint_of_call.fail(mismatch, &[]);
    false
}

/// Poisons this rank's communicators that a cycle of waits runs through.
fn report_cycle(process: &Process, cycle: &mut [Wait]) {
    cycle.sort_by_key(|wait| wait.world_rank);
    let comms: Vec<u64> = cycle.iter().map(|wait| wait.call.comm).collect();
    let message = match comms.iter().all(|&comm| comm == comms[0]) {
        true => mismatch(cycle.iter().map(|wait| (wait.rank, &*wait.activity))),
        false => across_communicators(cycle.iter().map(|wait| (wait.world_rank, &*wait.activity))),
    };
    process.fail_deadlocked(&message, &comms);
}

/// The error for ranks of one communicator, each with its activity.
pub(crate) fn mismatch<'a>(waits: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    let waits: Vec<_> =
        waits.into_iter().map(|(rank, activity)| format!("rank {rank} {activity}")).collect();
    format!("{MISMATCH}: {}", waits.join("; "))
}

/// The error for world ranks that wait on several communicators, each with its activity.
pub(crate) fn across_communicators<'a>(waits: impl Iterator<Item = (usize, &'a str)>) -> String {
    let waits: Vec<_> =
        waits.map(|(rank, activity)| format!("world rank {rank} {activity}")).collect();
    format!("{MISMATCH}, on different communicators: {}", waits.join("; "))
}

/// The error for ranks `a` and `b` that are in the same call with different arguments.
fn variants_differ(a: usize, activity: &str, b: usize) -> String {
    format!(
        "{MISMATCH}: rank {a} {activity}; so is rank {b}, but with another type, operator or number of \
         values, or after other runs"
    )
}

impl Communicator {
    /// Poisons the communicator because `peer` is in this rank's call, but with other arguments.
    pub(crate) fn report_variants(&self, activity: &str, peer: usize) -> Error {
        self.fail(variants_differ(self.rank(), activity, peer))
    }
}
