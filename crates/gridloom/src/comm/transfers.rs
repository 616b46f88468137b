//! A set of messages in flight from or into one buffer.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Communicator;
use super::backend::{Request, Way};
use crate::Result;
use crate::memory::Buffer;

pub(crate) struct Transfers {
    comm: Communicator,
    buffer: Arc<Buffer>,
    tag: u16,
    max_message_bytes: usize,
    pending: VecDeque<Request>,
}

impl Transfers {
    pub fn new(comm: &Communicator, buffer: &Arc<Buffer>, tag: u16, cap: usize) -> Transfers {
        Transfers {
            comm: comm.clone(),
            buffer: buffer.clone(),
            tag,
            max_message_bytes: cap,
            pending: VecDeque::new(),
        }
    }

    /// Makes room for transfers of these lengths at once, so that posting does not allocate.
    pub fn reserve(&mut self, lengths: impl Iterator<Item = usize>) {
        let pieces = lengths.map(|len| len.div_ceil(self.max_message_bytes));
        self.pending.reserve(pieces.sum());
    }

    /// The bytes must not be written until `test` returns true.
    pub fn send(&mut self, bytes: Range<usize>, peer: usize) -> Result<()> {
        self.post(Way::Send, bytes, peer)
    }

    /// The bytes must not be touched until `test` returns true.
    pub fn receive(&mut self, bytes: Range<usize>, peer: usize) -> Result<()> {
        self.post(Way::Receive, bytes, peer)
    }

    fn post(&mut self, way: Way, bytes: Range<usize>, peer: usize) -> Result<()> {
        for start in bytes.clone().step_by(self.max_message_bytes) {
            let end = bytes.end.min(start + self.max_message_bytes);
            let piece = self.buffer.span().part(start..end);
            // SAFETY: the buffer outlives the request, if need be by leaking, and every other
            // way into it is itself `unsafe`.
            let request = unsafe { self.comm.0.backend.post(way, piece, peer, self.tag) }?;
            self.pending.push_back(request);
        }
        Ok(())
    }

    /// Whether everything posted so far has completed.
    pub fn test(&mut self) -> Result<bool> {
        while let Some(request) = self.pending.front_mut() {
            if !self.comm.0.backend.test(request)? {
                return Ok(false);
            }
            self.pending.pop_front();
        }
        Ok(true)
    }
}

impl Drop for Transfers {
    /// MPI cannot cancel a send, so memory that a failed exchange still uses is never freed.
    fn drop(&mut self) {
        if !self.pending.is_empty() {
            std::mem::forget(self.buffer.clone());
        }
    }
}
