//! Combining one small value over the ranks, in about log P steps. Unlike the small collectives, this
//! allocates nothing, so a run can use it.

use bytemuck::Pod;

use super::small::doublings;
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::{OwnedTransfers, Transfers};
use crate::comm::tags::Tag;

/// A reusable all-reduce by recursive doubling. All ranks combine in one order, and so get the same bits.
pub(crate) struct AllReduce<T> {
    /// The result so far, and then the value last received.
    slots: OwnedTransfers<T>,
    tag: Tag,
    /// The words that follow "rank 3" in an error about a rank that waits here.
    activity: String,
}

impl<T: Pod> AllReduce<T> {
    /// Collective.
    pub fn new(comm: &Communicator, activity: String) -> Result<AllReduce<T>> {
        let (tag, len) = (comm.take_tag()?, size_of::<T>());
        let transfers = Transfers::new(comm, tag.value, len).with_room([len; 2].into_iter());
        Ok(AllReduce { slots: OwnedTransfers::new(vec![T::zeroed(); 2], transfers), tag, activity })
    }

    /// Combines the values of all ranks. Collective.
    pub fn reduce(&mut self, mut value: T, combine: impl Fn(T, T) -> T) -> Result<T> {
        let (rank, size) = (self.tag.comm().rank(), self.tag.comm().size());
        self.tag.enter(0)?;
        // Only a power of two of the ranks can pair up. Each of the others has a proxy among them.
        let paired = 1 << size.ilog2();
        if rank >= paired {
            return self.swap(Some(value), rank - paired, true);
        }
        let client = Some(rank + paired).filter(|&client| client < size);
        if let Some(client) = client {
            value = combine(value, self.swap(None, client, true)?);
        }
        for partner in doublings(paired).map(|distance| rank ^ distance) {
            let theirs = self.swap(Some(value), partner, true)?;
            value = if rank < partner { combine(value, theirs) } else { combine(theirs, value) };
        }
        client.map(|client| self.swap(Some(value), client, false)).transpose()?;
        Ok(value)
    }

    /// Sends `peer` a value if there is one, and returns the peer's if this rank `receives` one.
    fn swap(&mut self, sent: Option<T>, peer: usize, receives: bool) -> Result<T> {
        let activity = || self.activity.clone();
        let own = &mut self.slots.wait(activity)?[0];
        *own = sent.unwrap_or(*own);
        if receives {
            self.slots.receive(1..2, peer)?;
        }
        if sent.is_some() {
            self.slots.send(0..1, peer)?;
        }
        Ok(self.slots.wait(activity)?[1])
    }
}

impl AllReduce<[usize; 2]> {
    /// The least and the greatest of the ranks' values, among those that have one. Collective.
    pub fn extremes(&mut self, value: Option<usize>) -> Result<[usize; 2]> {
        let own = value.map_or([usize::MAX, 0], |value| [value; 2]);
        self.reduce(own, |a, b| [a[0].min(b[0]), a[1].max(b[1])])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rank_counts_once_and_all_get_the_same_bits() {
        for ranks in 1..=9 {
            let rank = |comm: &Communicator| {
                let mut sums = AllReduce::new(comm, "is in a test".into()).unwrap();
                let own = [(1 << (2 * comm.rank())) as f64, 0.1 / (1 + comm.rank()) as f64];
                [(); 2].map(|()| sums.reduce(own, |a, b| [a[0] + b[0], a[1] + b[1]]).unwrap())
            };
            let all = Communicator::threads(ranks, rank).unwrap().concat();
            assert_eq!(all[0][0], ((1 << (2 * ranks)) / 3) as f64);
            assert!(all.iter().all(|sums| *sums == all[0]));
        }
    }
}
