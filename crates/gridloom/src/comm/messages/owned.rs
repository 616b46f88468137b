//! Messages from and into a buffer that their queue owns, which makes them safe to post.

use std::ops::Range;

use bytemuck::Pod;

use super::Transfers;
use crate::Result;
use crate::memory::Span;

/// A buffer and its messages in flight. It lends the buffer out only when none is pending.
///
/// Between two loans, the ranges that are received into must ascend, and lie after all that are sent.
/// A message that breaks this rule panics, so no two messages conflict.
pub(crate) struct OwnedTransfers<T> {
    buffer: Vec<T>,
    transfers: Transfers,
    /// Where the first range begins that has been received into since the last loan.
    first_received: Option<usize>,
    /// Where the highest range ends that a message has used since the last loan.
    used_end: usize,
}

impl<T: Pod> OwnedTransfers<T> {
    pub fn new(buffer: Vec<T>, transfers: Transfers) -> OwnedTransfers<T> {
        OwnedTransfers { buffer, transfers, first_received: None, used_end: 0 }
    }

    /// Starts to send a range of the buffer's elements.
    pub fn send(&mut self, range: Range<usize>, peer: usize) -> Result<()> {
        assert!(self.first_received.is_none_or(|first| range.end <= first));
        let bytes = self.occupy(range);
        // SAFETY: no receive uses the range, and the buffer is neither lent nor freed while a message
        // is pending.
        unsafe { self.transfers.send(bytes, bytes.len(), peer) }
    }

    /// Starts to receive into a range of the buffer's elements.
    pub fn receive(&mut self, range: Range<usize>, peer: usize) -> Result<()> {
        assert!(self.used_end <= range.start);
        self.first_received.get_or_insert(range.start);
        let bytes = self.occupy(range);
        // SAFETY: no other message uses the range, and the buffer is neither lent nor freed while a
        // message is pending.
        unsafe { self.transfers.receive(bytes, peer) }
    }

    fn occupy(&mut self, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= self.buffer.len());
        self.used_end = self.used_end.max(range.end);
        // A slice of the buffer would invalidate the pointers of the pending messages.
        let start = self.buffer.as_mut_ptr().wrapping_add(range.start);
        Span::new(start.cast(), range.len() * size_of::<T>())
    }

    /// Lends out the buffer if all messages have completed.
    pub fn test(&mut self) -> Result<Option<&mut Vec<T>>> {
        Ok(self.transfers.test()?.then(|| self.lend()))
    }

    /// Waits for all messages, as [`Transfers::wait`] does, and lends out the buffer.
    pub(in crate::comm) fn wait(&mut self, activity: impl Fn() -> String) -> Result<&mut Vec<T>> {
        self.transfers.wait(activity).map(|()| self.lend())
    }

    fn lend(&mut self) -> &mut Vec<T> {
        assert!(self.transfers.is_idle());
        (self.first_received, self.used_end) = (None, 0);
        &mut self.buffer
    }

    /// The peers of the messages that may not have completed.
    pub fn pending_peers(&self) -> Vec<usize> {
        self.transfers.pending_peers()
    }
}

impl<T> Drop for OwnedTransfers<T> {
    /// MPI cannot cancel a send, so a buffer that messages may still use is leaked.
    fn drop(&mut self) {
        if !self.transfers.is_idle() {
            std::mem::forget(std::mem::take(&mut self.buffer));
        }
    }
}
