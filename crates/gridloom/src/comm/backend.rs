//! What a communicator needs from below: byte messages, matched in order by peer and tag, and
//! notices, which arrive unasked.

use super::mpi::MpiRank;
use super::threads::{ThreadRank, Ticket};
use crate::Result;
use crate::memory::Span;

/// Which way a message goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Send,
    Receive,
}

pub(super) enum Backend {
    Threads(ThreadRank),
    Mpi(MpiRank),
}

pub(super) enum Request {
    Done,
    Threads(Ticket),
    Mpi(gridloom_mpi::Request),
}

impl Backend {
    /// # Safety
    /// The memory stays valid, and free of conflicting use, until `test` returns true.
    pub unsafe fn post(&self, way: Way, data: Span, peer: usize, tag: u16) -> Result<Request> {
        // SAFETY: the caller's promise is what both need.
        Ok(unsafe {
            match self {
                Backend::Threads(rank) => Request::Threads(rank.post(way, data, peer, tag)?),
                Backend::Mpi(rank) => Request::Mpi(rank.post(way, data, peer, tag)?),
            }
        })
    }

    pub fn test(&self, request: &mut Request) -> Result<bool> {
        match (self, request) {
            (_, Request::Done) => Ok(true),
            (Backend::Threads(rank), Request::Threads(ticket)) => Ok(rank.test(ticket)),
            (Backend::Mpi(rank), Request::Mpi(request)) => rank.test(request),
            _ => unreachable!("a request stays with its communicator"),
        }
    }

    /// Tells `peers` something without waiting for them, as well as can be done. False if MPI refuses.
    pub fn notify(&self, peers: &mut dyn Iterator<Item = usize>, notice: &[u8]) -> bool {
        match self {
            Backend::Threads(rank) => {
                peers.for_each(|peer| rank.notify(peer, notice));
                true
            }
            Backend::Mpi(rank) => rank.notify(peers, notice),
        }
    }

    /// Sends `peers` a notice without waiting, and notes when each has taken it.
    pub fn ask(&self, peers: &mut dyn Iterator<Item = usize>, notice: Vec<u8>) -> Result<()> {
        match self {
            Backend::Threads(rank) => {
                peers.for_each(|peer| rank.notify(peer, &notice));
                Ok(())
            }
            Backend::Mpi(rank) => rank.ask(peers, notice),
        }
    }

    /// The ranks that have yet to take a notice from [`ask`](Self::ask), ascending.
    pub fn unanswered(&self) -> Result<Vec<usize>> {
        match self {
            Backend::Threads(rank) => Ok(rank.unanswered()),
            Backend::Mpi(rank) => rank.unanswered(),
        }
    }

    /// Says that this rank asks nothing more, and returns whether all ranks have said so. It does not
    /// wait, and is called until it returns true.
    pub fn close(&self) -> Result<bool> {
        match self {
            Backend::Threads(rank) => Ok(rank.close()),
            Backend::Mpi(rank) => rank.close(),
        }
    }

    pub fn is_mpi(&self) -> bool {
        matches!(self, Backend::Mpi(_))
    }

    /// A notice that has come, possibly with zeros after it. Also lets messages make progress.
    pub fn take_notice(&self) -> Result<Option<Vec<u8>>> {
        match self {
            Backend::Threads(rank) => Ok(rank.take_notice()),
            Backend::Mpi(rank) => rank.take_notice(),
        }
    }
}
