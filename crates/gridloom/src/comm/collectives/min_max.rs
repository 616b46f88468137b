//! The least and the greatest of one number over the ranks. Unlike the small collectives, this
//! allocates nothing, so a run can use it.

use super::small::doublings;
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::{OwnedTransfers, Transfers};
use crate::comm::tags::Tag;

/// A reusable all-reduce that finds the minimum and the maximum.
pub(crate) struct MinMax {
    comm: Communicator,
    /// The extremes known so far, and then those last received.
    slots: OwnedTransfers<[usize; 2]>,
    tag: Tag,
    /// The words that follow "rank 3" in an error about a rank that waits here.
    activity: String,
}

impl MinMax {
    /// Collective.
    pub fn new(comm: &Communicator, activity: String) -> Result<MinMax> {
        let (tag, len) = (comm.take_tag()?, size_of::<[usize; 2]>());
        let transfers = Transfers::new(comm, tag.value, len).with_room([len; 2].into_iter());
        let slots = OwnedTransfers::new(vec![[0; 2]; 2], transfers);
        Ok(MinMax { comm: comm.clone(), slots, tag, activity })
    }

    /// The least and the greatest of the ranks' values, among those that have one. Collective.
    pub fn extremes(&mut self, value: Option<usize>) -> Result<[usize; 2]> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        self.tag.enter(0)?;
        let activity = || self.activity.clone();
        let mut known = value.map_or([usize::MAX, 0], |value| [value; 2]);
        for distance in doublings(size) {
            self.slots.wait(activity)?[0] = known;
            self.slots.receive(1..2, (rank + distance) % size)?;
            self.slots.send(0..1, (rank + size - distance) % size)?;
            let [least, greatest] = self.slots.wait(activity)?[1];
            known = [known[0].min(least), known[1].max(greatest)];
        }
        Ok(known)
    }
}
