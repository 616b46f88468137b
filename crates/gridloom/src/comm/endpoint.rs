//! This rank's end of a communicator: the part that hears notices from other ranks. It outlives the
//! communicator's last plan until all ranks have closed theirs, so that no notice is left unreceived
//! and a rank that waits for this one learns that it has left.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backend::Backend;
use super::notice::{CallId, Failure, Notice, Probe, Wait, shortened};
use crate::{Error, ErrorKind, Result};

/// How long this rank goes on with a collective that a failed rank had completed. The failed rank has
/// sent all its messages for it, so it ends soon unless the ranks' calls differ.
const COMPLETION_GRACE: Duration = Duration::from_secs(5);
/// Several waits must fit in one probe.
const MOST_ACTIVITY_CHARS: usize = 400;

pub(super) struct Endpoint {
    pub backend: Backend,
    pub rank: usize,
    pub size: usize,
    /// Names the communicator. The same on all its ranks.
    pub id: u64,
    /// This rank's number in the whole job, for messages about several communicators.
    pub world_rank: usize,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The error that every call returns once some rank has failed.
    pub poison: Option<Error>,
    /// Whether this rank found the failure itself.
    pub found_failure: bool,
    /// Another rank's failure, which this one has yet to act on, and when it was heard.
    heard_failure: Option<(Failure, Instant)>,
    /// The ids of all communicators that a reported deadlock runs through.
    pub deadlocked: Vec<u64>,
    /// The notice of a failure on a thread that may not call MPI.
    unsent: Option<Vec<u8>>,
    /// The number of small collectives that this rank has completed.
    pub collectives: u64,
    pub is_in_collective: bool,
    /// By tag, the last call that this rank has entered.
    entered: Vec<Entered>,
    /// Probes from ranks that wait in calls which this one may not have entered.
    pub probes: Vec<Probe>,
    pub roll_calls_heard: u64,
    /// The world ranks of some processes that have reached `MPI_Finalize`.
    pub ended: Vec<usize>,
    /// Whether this rank will make no further call.
    pub is_closing: bool,
    /// Whether it closed while another rank was waiting for it.
    pub left_early: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Entered {
    pub count: u64,
    /// The count that started runs will reach.
    pub announced: u64,
    /// As [`Wait::variant`].
    pub variant: u64,
}

impl State {
    pub fn entered(&self, tag: u16) -> Entered {
        self.entered.get(usize::from(tag)).copied().unwrap_or_default()
    }

    pub fn entered_mut(&mut self, tag: u16) -> &mut Entered {
        let index = usize::from(tag);
        if index >= self.entered.len() {
            self.entered.resize(index + 1, Entered::default());
        }
        &mut self.entered[index]
    }

    fn hear(&mut self, notice: Notice, comm: u64) {
        match notice {
            Notice::Failure(failure) => {
                self.deadlocked.extend(&failure.deadlocked);
                let completed = failure.collectives;
                let (first, _) = self.heard_failure.get_or_insert((failure, Instant::now()));
                first.collectives = first.collectives.min(completed);
            }
            Notice::Probe(probe) => {
                // A rank that is always late never waits, so its old probes must go here.
                let mut probes = std::mem::take(&mut self.probes);
                let is_past =
                    |CallId { comm: of, tag, count }| of == comm && count < self.entered(tag).count;
                probes.retain(|old| !is_past(old.last().call) && !old.repeats(&probe));
                probes.push(probe);
                self.probes = probes;
            }
            Notice::RollCall => self.roll_calls_heard += 1,
            Notice::Ended(rank) => self.ended.push(rank),
        }
    }

    /// A failure does not break off a small collective that the failed rank had completed. Otherwise
    /// a plan that it has made, or an error that it has agreed on, would reach only some ranks.
    fn accept_failure(&mut self) {
        let can_complete = |(failure, heard): &(Failure, Instant)| {
            self.is_in_collective
                && self.collectives < failure.collectives
                && heard.elapsed() < COMPLETION_GRACE
        };
        if let Some((failure, _)) = self.heard_failure.take_if(|heard| !can_complete(heard)) {
            self.poison.get_or_insert(ErrorKind::Poisoned.error(failure.message));
        }
    }
}

impl Endpoint {
    /// Takes in the notices that have come. An error if some rank has failed.
    pub fn check(&self) -> Result<()> {
        let mut state = self.state.lock();
        while let Some(bytes) = self.backend.take_notice()? {
            state.hear(Notice::from_bytes(&bytes)?, self.id);
        }
        state.accept_failure();
        state.unsent = state.unsent.take().and_then(|notice| self.tell_all(notice));
        state.poison.clone().map_or(Ok(()), Err)
    }

    /// Poisons the communicator on all ranks, unless a failure is known already. `deadlocked` lists
    /// the communicators of a deadlock.
    pub fn fail(&self, message: String, deadlocked: &[u64]) {
        let mut state = self.state.lock();
        if state.poison.is_none() && self.size > 1 {
            state.poison = Some(ErrorKind::Poisoned.error(&message));
            state.found_failure = true;
            let (collectives, deadlocked) = (state.collectives, deadlocked.to_vec());
            let failure = Failure { message, collectives, deadlocked };
            state.unsent = self.tell_all(Notice::Failure(failure).into_bytes());
        }
    }

    /// Gives the notice back if it could not be sent.
    fn tell_all(&self, notice: Vec<u8>) -> Option<Vec<u8>> {
        (!self.backend.notify(&mut self.others(), &notice)).then_some(notice)
    }

    /// Sends a notice that each of `peers` must take before the communicator can be freed.
    pub fn ask(&self, peers: impl IntoIterator<Item = usize>, notice: Notice) -> Result<()> {
        self.backend.ask(&mut peers.into_iter(), notice.into_bytes())
    }

    /// All other ranks, from the next one on and round the end.
    pub fn others(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        (self.rank + 1..self.size).chain(0..self.rank)
    }

    /// Describes this rank's wait in the last call that it has entered with `tag`.
    pub fn wait_in(&self, tag: u16, activity: &str, blocks_process: bool) -> Wait {
        let Entered { count, variant, .. } = self.state.lock().entered(tag);
        let (call, activity) =
            (CallId { comm: self.id, tag, count }, shortened(activity, MOST_ACTIVITY_CHARS));
        Wait {
            call,
            variant,
            rank: self.rank,
            world_rank: self.world_rank,
            blocks_process,
            activity,
        }
    }
}
