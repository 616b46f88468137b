//! Tags that keep the messages of plans apart, also when several are in flight.

use std::collections::HashSet;

use super::Communicator;
use crate::{ErrorKind, Result};

pub(super) const COLLECTIVE_TAG: u16 = 0;
pub(super) const NOTICE_TAG: u16 = 1;
pub(super) const SUMMONS_TAG: u16 = 2;
const FIRST_PLAN_TAG: u16 = 3;
/// The least `MPI_TAG_UB` that the standard allows.
const LAST_TAG: u16 = 32767;

#[derive(Default)]
pub(super) struct Tags {
    held: HashSet<u16>,
    /// The tags that some rank held when they last came round.
    blocked: Vec<bool>,
    next: u16,
}

/// A tag that no other plan gets until all ranks have dropped it.
pub(crate) struct Tag {
    comm: Communicator,
    pub value: u16,
}

impl Communicator {
    /// Collective.
    pub(crate) fn take_tag(&self) -> Result<Tag> {
        if let Some(tag) = self.next_free_tag() {
            return Ok(tag);
        }
        let mut held = vec![false; usize::from(LAST_TAG) + 1];
        self.0.tags.lock().held.iter().for_each(|&tag| held[usize::from(tag)] = true);
        let blocked = self.any(&held)?;
        let mut tags = self.0.tags.lock();
        (tags.blocked, tags.next) = (blocked, 0);
        drop(tags);
        self.next_free_tag().ok_or_else(|| {
            ErrorKind::Resources.error("plans hold all tags of this communicator; drop some")
        })
    }

    fn next_free_tag(&self) -> Option<Tag> {
        let mut tags = self.0.tags.lock();
        let is_free = |&tag: &u16| tags.blocked.get(usize::from(tag)) != Some(&true);
        let value = (tags.next.max(FIRST_PLAN_TAG)..=LAST_TAG).find(is_free)?;
        tags.next = value + 1;
        tags.held.insert(value);
        Some(Tag { comm: self.clone(), value })
    }
}

impl Drop for Tag {
    fn drop(&mut self) {
        self.comm.0.tags.lock().held.remove(&self.value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_that_one_rank_still_holds_is_skipped_by_all() {
        let rank = |comm: &Communicator| {
            let _old = comm.take_tag().ok().filter(|_| comm.rank() == 1);
            let tags = (0..LAST_TAG - 2).map(|_| comm.take_tag().unwrap().value);
            tags.skip(usize::from(LAST_TAG) - 5).collect::<Vec<_>>()
        };
        let expected = [LAST_TAG - 1, LAST_TAG, FIRST_PLAN_TAG + 1];
        assert_eq!(Communicator::threads(3, rank).unwrap(), [expected; 3]);
    }
}
