//! A queue of messages in flight, each split so that no part exceeds the message cap.

use std::collections::VecDeque;

use gridloom_mpi::Persistent;

use super::window::Window;
use crate::Result;
use crate::comm::Communicator;
use crate::comm::network::{Network, Request, Side};
use crate::comm::waiting::wait::Stall;
use crate::memory::Span;

pub(crate) struct Transfers {
    comm: Communicator,
    tag: u16,
    cap: usize,
    /// Each part, its peer, and whether it ends its message.
    pending: VecDeque<(Request, usize, bool)>,
    /// Both count from the last `restart`.
    parts_posted: usize,
    completed: usize,
    /// A request for each part of the last run, to be started again if the part is the same.
    persistent: Option<Vec<(Span, Persistent)>>,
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

    /// Uses persistent requests. All messages must then go one way, with one peer.
    pub fn persistent(mut self, wanted: bool) -> Transfers {
        self.persistent = wanted.then(|| Vec::with_capacity(self.pending.capacity()));
        self
    }

    /// A bound on what queues allocate for the parts into which `cap` cuts `bytes`, as they grow.
    pub fn queue_bytes(bytes: usize, cap: usize) -> usize {
        (bytes / cap).saturating_mul(4 * size_of::<(Request, usize, bool)>())
    }

    fn parts(&self, len: usize) -> usize {
        len.div_ceil(self.cap).max(1)
    }

    /// Begins to count anew; nothing may be pending.
    pub fn restart(&mut self) {
        (self.parts_posted, self.completed) = (0, 0);
    }

    /// Sends the first `len` bytes of `room`, which is as long as the receiver's.
    ///
    /// # Safety
    /// The bytes stay valid and unchanged until the message has completed.
    pub unsafe fn send(&mut self, room: Span, len: usize, peer: usize) -> Result<()> {
        // SAFETY: as promised.
        self.queue((room, len), peer, |this, _, part| unsafe { this.post(Side::Send, part, peer) })
    }

    /// # Safety
    /// The bytes stay valid and untouched until the message has completed.
    pub unsafe fn receive(&mut self, room: Span, peer: usize) -> Result<()> {
        // SAFETY: as promised.
        self.queue((room, room.len()), peer, |this, _, part| unsafe {
            this.post(Side::Receive, part, peer)
        })
    }

    /// Fills `to` from the window of `peer`.
    ///
    /// # Safety
    /// As for [`Window::get`].
    pub unsafe fn get(
        &mut self,
        to: Span,
        window: &Window,
        peer: usize,
        address: usize,
    ) -> Result<()> {
        // SAFETY: as promised.
        self.queue((to, to.len()), peer, |_, skip, part| unsafe {
            window.get(part, peer, address + skip)
        })
    }

    fn queue(
        &mut self,
        (room, len): (Span, usize),
        peer: usize,
        mut begin: impl FnMut(&mut Self, usize, Span) -> Result<Request>,
    ) -> Result<()> {
        let parts = self.parts(room.len());
        for index in 0..parts {
            let [start, end] = [index, index + 1].map(|edge| len.min(edge * self.cap));
            let request = begin(self, start, room.part(start..end))?;
            self.pending.push_back((request, peer, index + 1 == parts));
            self.parts_posted += 1;
        }
        Ok(())
    }

    unsafe fn post(&mut self, side: Side, part: Span, peer: usize) -> Result<Request> {
        let (network, index) = (self.comm.network(), self.parts_posted);
        let (Network::Mpi(rank), Some(kept)) = (network, &mut self.persistent) else {
            // SAFETY: as promised to `send` or `receive`.
            return unsafe { network.post(side, part, peer, self.tag) };
        };
        let prepare = || {
            let memory = (part.start(), part.len());
            rank.comm().persistent(side == Side::Send, memory, peer, self.tag)
        };
        match kept.get_mut(index) {
            Some((old, _)) if *old == part => {}
            Some(stale) => *stale = (part, prepare()?),
            None => kept.push((part, prepare()?)),
        }
        // SAFETY: as above, and each request is started once between restarts.
        Ok(Request::Mpi(unsafe { kept[index].1.start() }?))
    }

    /// How many messages have completed, counting in the order in which they were posted.
    pub fn completed(&mut self) -> Result<usize> {
        while let Some((request, _, ends_message)) = self.pending.front_mut() {
            if !self.comm.network().test(request)? {
                break;
            }
            self.completed += usize::from(*ends_message);
            self.pending.pop_front();
        }
        Ok(self.completed)
    }

    /// Whether everything posted so far has completed.
    pub fn test(&mut self) -> Result<bool> {
        self.completed().map(|_| self.pending.is_empty())
    }

    /// The peers of the messages that may not have completed.
    pub fn pending_peers(&self) -> Vec<usize> {
        self.pending.iter().map(|&(_, peer, _)| peer).collect()
    }

    /// Waits until everything posted so far has completed. `activity` describes the call that has been
    /// entered with this tag, unless the rank has named its call.
    pub(in crate::comm) fn wait(&mut self, activity: impl Fn() -> String) -> Result<()> {
        let stall = |this: &Self| Stall {
            tag: this.tag,
            activity: this.comm.named_activity().unwrap_or_else(&activity),
            ranks: this.pending_peers(),
        };
        self.comm.clone().wait(self, Self::test, stall)
    }
}
