//! Comparing one number between the ranks, as part of a run. It allocates nothing.

use super::small::doublings;
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::Transfers;
use crate::comm::tags::Tag;
use crate::memory::Span;

pub(crate) struct Poll {
    comm: Communicator,
    transfers: Transfers,
    /// The least and the greatest number known, and those last heard. MPI cannot cancel a send, so
    /// a failure leaks them.
    slots: Option<Box<[[usize; 2]; 2]>>,
    tag: Tag,
    /// What follows "rank 3" in a message about a rank that waits here.
    activity: String,
}

impl Poll {
    /// Collective.
    pub fn new(comm: &Communicator, activity: String) -> Result<Poll> {
        let (tag, len) = (comm.take_tag()?, size_of::<[usize; 2]>());
        let transfers = Transfers::new(comm, tag.value, len).with_room([len; 2].into_iter());
        Ok(Poll { comm: comm.clone(), transfers, slots: Some(Box::default()), tag, activity })
    }

    /// The least and the greatest of the ranks' values. Collective.
    pub fn extremes(&mut self, value: Option<usize>) -> Result<[usize; 2]> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        self.tag.enter(0)?;
        let slots = Box::leak(self.slots.take().unwrap_or_default());
        let [known, heard] = &mut *slots;
        *known = value.map_or([usize::MAX, 0], |value| [value; 2]);
        for distance in doublings(size) {
            let sent = Span::of(&known[..]);
            // SAFETY: the slots are left alone until both messages are complete.
            unsafe {
                self.transfers.receive(Span::of_mut(heard), (rank + distance) % size)?;
                self.transfers.send(sent, sent.len(), (rank + size - distance) % size)?;
            }
            self.transfers.wait(|| self.activity.clone())?;
            *known = [known[0].min(heard[0]), known[1].max(heard[1])];
        }
        let extremes = *known;
        // SAFETY: they came from a box, and no message is left.
        self.slots = Some(unsafe { Box::from_raw(slots) });
        Ok(extremes)
    }
}
