//! Small collectives for set-up, and agreement on errors. They are built on messages, so that
//! they are the same on every backend and notice a failed rank.

use std::sync::Arc;

use bytemuck::Pod;

use super::{COLLECTIVE_TAG, Communicator, Transfers};
use crate::error::require;
use crate::memory::Buffer;
use crate::{Error, Result};

const MESSAGE_CAP: usize = 1 << 30;

impl Communicator {
    /// Every rank's `value`, in rank order. Collective; meant for a few numbers.
    pub fn all_gather<T: Pod>(&self, value: T) -> Result<Vec<T>> {
        let (rank, size, each) = (self.rank(), self.size(), size_of::<T>());
        // Bruck's algorithm: slot i holds the value of rank + i, and each round doubles the slots.
        let bytes = self.trade(bytemuck::bytes_of(&value), size * each, |transfers| {
            for held in doublings(size) {
                let more = held.min(size - held);
                transfers.receive(held * each..(held + more) * each, (rank + held) % size)?;
                transfers.send(0..more * each, (rank + size - held) % size)?;
                self.wait(|| transfers.test())?;
            }
            Ok(())
        })?;
        let slot = |i: usize| bytemuck::pod_read_unaligned(&bytes[i * each..][..each]);
        Ok((0..size).map(|r| slot((r + size - rank) % size)).collect())
    }

    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.all_gather(0u8).map(drop)
    }

    /// The bytes of rank `root`, on every rank.
    pub(crate) fn broadcast(&self, root: usize, bytes: &[u8]) -> Result<Vec<u8>> {
        let len = self.broadcast_exactly(root, &bytes.len().to_ne_bytes(), size_of::<usize>())?;
        self.broadcast_exactly(root, bytes, bytemuck::pod_read_unaligned(&len))
    }

    fn broadcast_exactly(&self, root: usize, bytes: &[u8], len: usize) -> Result<Vec<u8>> {
        let size = self.size();
        let place = (self.rank() + size - root) % size;
        self.trade(if place == 0 { bytes } else { &[] }, len, |transfers| {
            for informed in doublings(size) {
                if place < informed && place + informed < size {
                    transfers.send(0..len, (root + place + informed) % size)?;
                } else if (informed..2 * informed).contains(&place) {
                    transfers.receive(0..len, (root + place - informed) % size)?;
                }
                self.wait(|| transfers.test())?;
            }
            Ok(())
        })
    }

    /// Lets `rounds` work on a buffer of `len` bytes that begins with `first`, and returns it.
    fn trade(
        &self,
        first: &[u8],
        len: usize,
        rounds: impl FnOnce(&mut Transfers) -> Result<()>,
    ) -> Result<Vec<u8>> {
        self.collectively(|| {
            let buffer = Arc::new(Buffer::private(len)?);
            let start = buffer.span().part(0..first.len()).start();
            // SAFETY: the buffer is new, and `part` has checked its length.
            unsafe { start.copy_from_nonoverlapping(first.as_ptr(), first.len()) };
            let mut transfers = Transfers::new(self, &buffer, COLLECTIVE_TAG, MESSAGE_CAP);
            rounds(&mut transfers)?;
            // SAFETY: the rounds have waited for all their messages.
            Ok(unsafe { std::slice::from_raw_parts(start, len) }.to_vec())
        })
    }

    /// Makes a result that may differ between ranks fail on all of them or on none. Collective.
    ///
    /// Every rank gets the error of the lowest rank that failed. Use it after local work that
    /// can fail, such as allocating, and before the next collective call.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        self.agree_on(result, |rank, error| error.kind().error(format!("rank {rank}: {error}")))
    }

    /// As `agree`, for an error to which the number of the failing rank adds nothing.
    pub(crate) fn agree_quietly<T>(&self, result: Result<T>) -> Result<T> {
        self.agree_on(result, |_, error| error)
    }

    /// `attribute` rewords an error that only some ranks had.
    fn agree_on<T>(&self, result: Result<T>, attribute: fn(usize, Error) -> Error) -> Result<T> {
        let failed = self.all_gather(u8::from(result.is_err()))?;
        let Some(first) = failed.iter().position(|&flag| flag != 0) else {
            return result;
        };
        let mine = result.err().map(|e| e.to_bytes()).unwrap_or_default();
        let error = Error::from_bytes(&self.broadcast(first, &mine)?);
        Err(if failed.contains(&0) { attribute(first, error) } else { error })
    }

    /// An error on all ranks unless each named value is the same on all of them.
    pub(crate) fn require_same(&self, values: &[(&str, String)]) -> Result<()> {
        let texts: Vec<&str> = values.iter().map(|(_, value)| value.as_str()).collect();
        let reference = self.broadcast(0, texts.join("\0").as_bytes())?;
        let reference = String::from_utf8_lossy(&reference);
        let mut pairs = values.iter().zip(reference.split('\0'));
        self.agree(pairs.try_for_each(|((name, mine), first)| {
            require!(mine == first, "{name} is {mine}, but {first} on rank 0");
            Ok(())
        }))
    }
}

/// 1, 2, 4 and so on, below `limit`.
fn doublings(limit: usize) -> impl Iterator<Item = usize> {
    (0..).map(|round| 1 << round).take_while(move |&n| n < limit)
}
