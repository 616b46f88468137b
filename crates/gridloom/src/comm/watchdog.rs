//! Waiting, and the optional limit on it, which turns a hang into an error that says who is missing.

use std::fmt;
use std::thread;
use std::time::{Duration, Instant};

use super::Communicator;
use crate::{ErrorKind, Result};

/// Polls before a wait starts to give its core away.
const EAGER_POLLS: usize = 64;
/// The time between two looks for a dead process on the node.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// More would not fit in a notice.
const MOST_NAMED_RANKS: usize = 16;

/// What a rank is waiting in, and for whom.
pub(crate) struct Stall {
    pub operation: String,
    pub ranks: Vec<usize>,
}

impl Stall {
    pub(super) fn in_collective(ranks: Vec<usize>) -> Stall {
        Stall { operation: "planning or another small collective call".into(), ranks }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut ranks = self.ranks.clone();
        ranks.sort_unstable();
        ranks.dedup();
        let named: Vec<_> = ranks.iter().take(MOST_NAMED_RANKS).map(usize::to_string).collect();
        write!(f, "in {}", self.operation)?;
        match (ranks.len(), named.join(", ")) {
            (0, _) => Ok(()),
            (1, rank) => write!(f, " for rank {rank}"),
            (..=MOST_NAMED_RANKS, all) => write!(f, " for ranks {all}"),
            (count, some) => write!(f, " for ranks {some} and {} more", count - named.len()),
        }
    }
}

impl Communicator {
    /// Polls `work` until it is `done`, some rank has failed, or the watchdog's limit has passed.
    pub(crate) fn wait<W>(
        &self,
        work: &mut W,
        mut done: impl FnMut(&mut W) -> Result<bool>,
        stall: impl Fn(&W) -> Stall,
    ) -> Result<()> {
        let watch = self.0.watchdog.map(|limit| (Instant::now(), limit));
        let (mut polls, mut last_look) = (0, None);
        while !done(work).map_err(|error| self.poison(error))? {
            let waited = watch.map(|(start, limit)| (start.elapsed(), limit));
            match (self.check(), waited) {
                // The first rank to give up may only have waited for another that waits.
                (Err(error), Some((time, limit))) if time > limit / 2 => {
                    let (rank, stall) = (self.rank(), stall(work));
                    return Err(error.kind().error(format!("{error}; rank {rank} waited {stall}")));
                }
                (Ok(()), Some((time, limit))) if time > limit => {
                    let (rank, stall) = (self.rank(), stall(work));
                    let message = format!("watchdog: rank {rank} waited over {limit:?} {stall}");
                    self.spread(message.clone());
                    return Err(ErrorKind::Poisoned.error(message));
                }
                (health, _) => health?,
            }
            self.advance_in_flight();
            polls += 1;
            if polls % EAGER_POLLS == 0
                && last_look.get_or_insert_with(Instant::now).elapsed() > LOOK_INTERVAL
            {
                last_look = None;
                if let Some(rank) = self.node().dead_rank() {
                    self.spread(format!("the process of rank {rank} has ended"));
                }
            }
            if polls > EAGER_POLLS {
                thread::yield_now();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ranks_are_counted_and_not_named() {
        let stall = |ranks| Stall { operation: "it".into(), ranks }.to_string();
        assert_eq!(stall(vec![3, 1, 3]), "in it for ranks 1, 3");
        assert!(stall((0..100).collect()).ends_with(" 14, 15 and 84 more"));
    }
}
