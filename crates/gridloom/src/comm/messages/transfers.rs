//! A queue of messages in flight, each split so that no part exceeds the message cap.

use std::collections::VecDeque;

use gridloom_mpi::Persistent;

use super::window::Window;
use crate::Result;
use crate::comm::Communicator;
use crate::comm::network::{Network, Request, Side};
use crate::comm::waiting::wait::Stall;
use crate::memory::Span;

/// The messages with one tag that this rank has posted and not yet seen complete.
pub(crate) struct Transfers {
    comm: Communicator,
    tag: u16,
    /// The most bytes in one part of a message.
    cap: usize,
    /// The parts that have not been seen to complete, oldest first.
    pending: VecDeque<PendingPart>,
    /// The number of parts posted since the last `restart`.
    parts_posted: usize,
    /// The number of whole messages completed since the last `restart`.
    completed: usize,
    /// If persistent requests are wanted, the request of each part of the last run. It is started
    /// again if the part's memory is the same.
    persistent: Option<Vec<(Span, Persistent)>>,
}

struct PendingPart {
    request: Request,
    peer: usize,
    /// Whether this is the last part of its message.
    is_last: bool,
}

impl Transfers {
    pub fn new(comm: &Communicator, tag: u16, cap: usize) -> Transfers {
        Transfers {
            comm: comm.clone(),
            tag,
            cap,
            pending: VecDeque::new(),
            parts_posted: 0,
            completed: 0,
            persistent: None,
        }
    }

    /// Makes room for messages of these lengths at once, so that posting does not allocate.
    pub fn with_room(mut self, lengths: impl Iterator<Item = usize>) -> Transfers {
        self.pending.reserve(lengths.map(|len| self.parts(len)).sum());
        self
    }

    /// Uses persistent requests if `wanted`. The messages must then be all sends or all receives,
    /// with one peer.
    pub fn persistent(mut self, wanted: bool) -> Transfers {
        self.persistent = wanted.then(|| Vec::with_capacity(self.pending.capacity()));
        self
    }

    /// An upper bound on the memory that a growing queue allocates for `bytes` in parts of `cap`.
    pub fn queue_bytes(bytes: usize, cap: usize) -> usize {
        (bytes / cap).saturating_mul(4 * size_of::<PendingPart>())
    }

    fn parts(&self, len: usize) -> usize {
        len.div_ceil(self.cap).max(1)
    }

    /// Resets the counts for a new run. No message may be pending.
    pub fn restart(&mut self) {
        (self.parts_posted, self.completed) = (0, 0);
    }

    /// Starts to send the first `len` bytes of `buffer`. The receiver's buffer has the length of
    /// `buffer`, so that both sides cut the message into the same number of parts.
    ///
    /// # Safety
    /// The bytes stay valid and unchanged until the message has completed.
    pub unsafe fn send(&mut self, buffer: Span, len: usize, peer: usize) -> Result<()> {
        // SAFETY: `part` lies in `buffer`, which the caller leaves unchanged until completion.
        self.queue(buffer, len, peer, |this, _, part| unsafe { this.post(Side::Send, part, peer) })
    }

    /// Starts to receive a message into `buffer`.
    ///
    /// # Safety
    /// The bytes stay valid and untouched until the message has completed.
    pub unsafe fn receive(&mut self, buffer: Span, peer: usize) -> Result<()> {
        // SAFETY: `part` lies in `buffer`, which the caller leaves untouched until completion.
        self.queue(buffer, buffer.len(), peer, |this, _, part| unsafe {
            this.post(Side::Receive, part, peer)
        })
    }

    /// Starts to fill `to` from `address` in the window of `peer`.
    ///
    /// # Safety
    /// `peer` has published as many bytes at `address` as `to` has. Until the read has completed,
    /// `peer` leaves them unchanged, and `to` stays valid and untouched.
    pub unsafe fn get(
        &mut self,
        to: Span,
        window: &Window,
        peer: usize,
        address: usize,
    ) -> Result<()> {
        // SAFETY: `part` lies `skip` bytes into `to`, so it reads only bytes that `peer` has
        // published, and the caller keeps both until completion.
        self.queue(to, to.len(), peer, |_, skip, part| unsafe {
            window.get(part, peer, address + skip)
        })
    }

    /// Cuts the first `len` bytes of `buffer` into parts, and has `begin` start each one, given its
    /// offset.
    fn queue(
        &mut self,
        buffer: Span,
        len: usize,
        peer: usize,
        mut begin: impl FnMut(&mut Self, usize, Span) -> Result<Request>,
    ) -> Result<()> {
        let parts = self.parts(buffer.len());
        for index in 0..parts {
            let [start, end] = [index, index + 1].map(|edge| len.min(edge * self.cap));
            let request = begin(self, start, buffer.part(start..end))?;
            self.pending.push_back(PendingPart { request, peer, is_last: index + 1 == parts });
            self.parts_posted += 1;
        }
        Ok(())
    }

    /// # Safety
    /// `part` stays valid, and free of conflicting use, until the request completes.
    unsafe fn post(&mut self, side: Side, part: Span, peer: usize) -> Result<Request> {
        let (network, index) = (self.comm.network(), self.parts_posted);
        let (Network::Mpi(rank), Some(requests)) = (network, &mut self.persistent) else {
            // SAFETY: the caller keeps `part` until the request completes.
            return unsafe { network.post(side, part, peer, self.tag) };
        };
        let prepare = || rank.comm().persistent(side == Side::Send, part, peer, self.tag);
        match requests.get_mut(index) {
            Some((old, _)) if *old == part => {}
            Some(stale) => *stale = (part, prepare()?),
            None => requests.push((part, prepare()?)),
        }
        // SAFETY: the request was made for `part`, which the caller keeps. Its last use is
        // complete, since each index is used once between restarts and nothing is pending at one.
        Ok(Request::Mpi(unsafe { requests[index].1.start() }?))
    }

    /// How many messages have completed, counting in the order in which they were posted.
    pub fn completed(&mut self) -> Result<usize> {
        while let Some(PendingPart { request, is_last, .. }) = self.pending.front_mut() {
            if !self.comm.network().test(request)? {
                break;
            }
            self.completed += usize::from(*is_last);
            self.pending.pop_front();
        }
        Ok(self.completed)
    }

    /// Whether everything posted so far has completed.
    pub fn test(&mut self) -> Result<bool> {
        self.completed().map(|_| self.is_idle())
    }

    /// Whether everything posted so far has been seen to complete.
    pub(super) fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// The peers of the messages that may not have completed.
    pub fn pending_peers(&self) -> Vec<usize> {
        self.pending.iter().map(|part| part.peer).collect()
    }

    /// Waits until everything posted so far has completed. `activity` describes the call that has
    /// been entered with this tag, unless the rank has named its call.
    pub(in crate::comm) fn wait(&mut self, activity: impl Fn() -> String) -> Result<()> {
        let stall = |this: &Self| Stall {
            tag: this.tag,
            activity: this.comm.named_activity().unwrap_or_else(&activity),
            ranks: this.pending_peers(),
        };
        self.comm.clone().wait(self, Self::test, stall)
    }
}
