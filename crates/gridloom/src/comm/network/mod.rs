//! What a communicator needs from below: byte messages, matched in order by peer and tag, and
//! notices, which arrive unasked.

pub(super) mod mpi;
pub(super) mod threads;

use mpi::MpiRank;
use threads::{PostingId, ThreadRank};

use crate::Result;
use crate::memory::Span;

/// Short enough for every MPI to send without the receiver's help.
pub(crate) const MOST_NOTICE_BYTES: usize = 3072;

/// Which way a message goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Send,
    Receive,
}

pub(crate) enum Network {
    Threads(ThreadRank),
    Mpi(MpiRank),
}

pub(crate) enum Request {
    Done,
    Threads(PostingId),
    Mpi(gridloom_mpi::Request),
}

impl Network {
    /// # Safety
    /// The memory stays valid, and free of conflicting use, until `test` returns true.
    pub unsafe fn post(&self, side: Side, data: Span, peer: usize, tag: u16) -> Result<Request> {
        // SAFETY: the caller's promise is what both need.
        Ok(unsafe {
            match self {
                Network::Threads(rank) => Request::Threads(rank.post(side, data, peer, tag)?),
                Network::Mpi(rank) => Request::Mpi(rank.post(side, data, peer, tag)?),
            }
        })
    }

    pub fn test(&self, request: &mut Request) -> Result<bool> {
        match (self, request) {
            (_, Request::Done) => Ok(true),
            (Network::Threads(rank), Request::Threads(id)) => Ok(rank.test(id)),
            (Network::Mpi(rank), Request::Mpi(request)) => rank.test(request),
            _ => unreachable!("a request stays with its communicator"),
        }
    }

    /// Tells `peers` something without waiting for them, as well as can be done. False if MPI refuses.
    pub fn notify(&self, peers: &mut dyn Iterator<Item = usize>, notice: &[u8]) -> bool {
        match self {
            Network::Threads(rank) => {
                peers.for_each(|peer| rank.notify(peer, notice));
                true
            }
            Network::Mpi(rank) => rank.notify(peers, notice),
        }
    }

    /// Sends `peers` a notice without waiting, and notes when each has taken it.
    pub fn notify_tracked(
        &self,
        peers: &mut dyn Iterator<Item = usize>,
        notice: Vec<u8>,
    ) -> Result<()> {
        match self {
            Network::Threads(rank) => {
                peers.for_each(|peer| rank.notify(peer, &notice));
                Ok(())
            }
            Network::Mpi(rank) => rank.notify_tracked(peers, notice),
        }
    }

    /// The ranks that have yet to take a notice from [`notify_tracked`](Self::notify_tracked), ascending.
    pub fn yet_to_receive(&self) -> Result<Vec<usize>> {
        match self {
            Network::Threads(rank) => Ok(rank.yet_to_receive()),
            Network::Mpi(rank) => rank.yet_to_receive(),
        }
    }

    /// Says that this rank asks nothing more, and returns whether all ranks have said so. It does not
    /// wait, and is called until it returns true.
    pub fn close(&self) -> Result<bool> {
        match self {
            Network::Threads(rank) => Ok(rank.close()),
            Network::Mpi(rank) => rank.close(),
        }
    }

    pub fn is_mpi(&self) -> bool {
        matches!(self, Network::Mpi(_))
    }

    /// A notice that has come, possibly with zeros after it. Also lets messages make progress.
    pub fn take_notice(&self) -> Result<Option<Vec<u8>>> {
        match self {
            Network::Threads(rank) => Ok(rank.take_notice()),
            Network::Mpi(rank) => rank.take_notice(),
        }
    }
}
