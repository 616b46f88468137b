//! Checks that peers are in the same run, by small messages between their hosts. Where the data itself
//! never reaches a host, ranks in different calls would otherwise hang a GPU's stream or take each
//! other's data.

use crate::Result;
use crate::comm::{Communicator, Tag, Transfers};
use crate::memory::Span;

/// What the ranks in one run must have in common: a number from the driver, and the operation's
/// signature.
pub(super) type Digest = [u64; 2];

pub(super) struct HostCheck {
    /// Each rank that this one sends to or receives from, once.
    peers: Vec<usize>,
    /// The digest of each peer, and then this rank's.
    digests: Vec<Digest>,
    transfers: Transfers,
    _tag: Tag,
}

impl HostCheck {
    /// Collective.
    pub fn new(comm: &Communicator, mut peers: Vec<usize>) -> Result<HostCheck> {
        peers.sort_unstable();
        peers.dedup();
        let (tag, bytes) = (comm.take_tag()?, size_of::<Digest>());
        let transfers = Transfers::new(comm, tag.value, bytes)
            .with_room(std::iter::repeat_n(bytes, 2 * peers.len()));
        Ok(HostCheck { digests: vec![[0; 2]; peers.len() + 1], peers, transfers, _tag: tag })
    }

    /// Sends this rank's digest to its peers, and begins to receive theirs.
    ///
    /// # Safety
    /// `self` is leaked unless `is_complete` returns true before it is dropped or begun again.
    pub unsafe fn begin(&mut self, digest: Digest) -> Result<()> {
        let (own, theirs) = self.digests.split_last_mut().expect("it has this rank's");
        *own = digest;
        let own = Span::of(own);
        for (&peer, room) in self.peers.iter().zip(theirs) {
            // SAFETY: the digests stay in place, and are not touched until all messages are complete.
            unsafe {
                self.transfers.receive(Span::of_mut(room), peer)?;
                self.transfers.send(own, own.len(), peer)?;
            }
        }
        Ok(())
    }

    /// Whether the digests of all peers have come.
    pub fn is_complete(&mut self) -> Result<bool> {
        self.transfers.test()
    }

    /// Once the check is complete, a peer whose run differs from this rank's.
    pub fn differing_peer(&self) -> Option<usize> {
        let own = self.digests.last();
        self.peers
            .iter()
            .zip(&self.digests)
            .find(|(_, theirs)| Some(*theirs) != own)
            .map(|(&peer, _)| peer)
    }

    /// The peers with which a digest is still under way.
    pub fn awaited(&self) -> Vec<usize> {
        self.transfers.pending_peers()
    }
}
