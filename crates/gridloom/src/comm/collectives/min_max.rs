//! The least and the greatest of one number over the ranks. Unlike the small collectives, this
//! allocates nothing, so a run can use it.

use std::mem::ManuallyDrop;

use super::small::doublings;
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::Transfers;
use crate::comm::tags::Tag;
use crate::memory::Span;

/// A reusable all-reduce that finds the minimum and the maximum.
pub(crate) struct MinMax {
    comm: Communicator,
    transfers: Transfers,
    /// The extremes known so far, and those last received. MPI cannot cancel a send, so a failure
    /// leaks the box and leaves `None`.
    slots: Option<Box<[[usize; 2]; 2]>>,
    tag: Tag,
    /// The words that follow "rank 3" in an error about a rank that waits here.
    activity: String,
}

impl MinMax {
    /// Collective.
    pub fn new(comm: &Communicator, activity: String) -> Result<MinMax> {
        let (tag, len) = (comm.take_tag()?, size_of::<[usize; 2]>());
        let transfers = Transfers::new(comm, tag.value, len).with_room([len; 2].into_iter());
        Ok(MinMax { comm: comm.clone(), transfers, slots: Some(Box::default()), tag, activity })
    }

    /// The least and the greatest of the ranks' values, among those that have one. Collective.
    pub fn extremes(&mut self, value: Option<usize>) -> Result<[usize; 2]> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        self.tag.enter(0)?;
        let mut slots = ManuallyDrop::new(self.slots.take().unwrap_or_default());
        let [known, received] = &mut **slots;
        *known = value.map_or([usize::MAX, 0], |value| [value; 2]);
        for distance in doublings(size) {
            let sent = Span::of(&known[..]);
            // SAFETY: the slots are left alone until the wait succeeds, and leaked if it fails.
            unsafe {
                self.transfers.receive(Span::of_mut(received), (rank + distance) % size)?;
                self.transfers.send(sent, sent.len(), (rank + size - distance) % size)?;
            }
            self.transfers.wait(|| self.activity.clone())?;
            *known = [known[0].min(received[0]), known[1].max(received[1])];
        }
        let extremes = *known;
        self.slots = Some(ManuallyDrop::into_inner(slots));
        Ok(extremes)
    }
}
