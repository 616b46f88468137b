//! Waiting that cannot hang on a failed rank.
//!
//! A rank that fails alone tells all others, and every wait watches for that. A rank that ends
//! tells only its successor how many collective operations it joined; whoever has begun more
//! knows that it waits in vain, and tells the rest.

use std::thread;
use std::time::Duration;

use super::Communicator;
use crate::{Error, ErrorKind, Result};

const FAILED: u8 = 1;
const DEPARTED: u8 = 2;
/// Polls before a wait starts to give its core away.
const EAGER_POLLS: usize = 64;
/// A rank that has finished should not take a core from those that have not.
const DEPARTURE_POLL: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(super) struct Health {
    poison: Option<Error>,
    operations: u64,
    predecessor_left_after: Option<u64>,
}

impl Communicator {
    /// Runs one collective operation. Its failure here becomes an error for all who wait.
    pub(crate) fn collectively<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.size() == 1 {
            return operation();
        }
        // Dropping a handle while unwinding poisons the communicator.
        let _panic_guard = self.clone();
        self.0.health.lock().operations += 1;
        let result = self.check().and_then(|()| operation());
        result.map_err(|error| self.poison(error))
    }

    /// Polls until `done` says so, or until some rank has failed.
    pub(crate) fn wait(&self, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut polls = 0;
        while !done().map_err(|error| self.poison(error))? {
            self.check()?;
            self.advance_in_flight();
            polls += 1;
            if polls > EAGER_POLLS {
                thread::yield_now();
            }
        }
        Ok(())
    }

    /// Tells every rank of a failure here, unless one is known already. Returns `cause`.
    pub(crate) fn poison(&self, cause: Error) -> Error {
        self.spread(format!("rank {} failed: {cause}", self.rank()));
        cause
    }

    fn spread(&self, message: String) {
        let mut health = self.0.health.lock();
        if health.poison.is_none() && self.size() > 1 {
            let mut others = (0..self.size()).filter(|&rank| rank != self.rank());
            let notice = [&[FAILED], message.as_bytes()].concat();
            self.0.backend.notify(&mut others, &notice);
            health.poison = Some(ErrorKind::Poisoned.error(message));
        }
    }

    /// An error if some rank has failed.
    pub(crate) fn check(&self) -> Result<()> {
        let mut health = self.0.health.lock();
        while let Some(notice) = self.0.backend.take_notice()? {
            if let [DEPARTED, rest @ ..] = &notice[..] {
                health.predecessor_left_after = Some(bytemuck::pod_read_unaligned(&rest[..8]));
            } else if health.poison.is_none() {
                let message = String::from_utf8_lossy(&notice[1..]);
                health.poison = Some(ErrorKind::Poisoned.error(message.trim_end_matches('\0')));
            }
        }
        let abandoned = (health.predecessor_left_after).is_some_and(|n| n < health.operations);
        if abandoned && health.poison.is_none() {
            drop(health);
            let predecessor = (self.rank() + self.size() - 1) % self.size();
            self.spread(format!(
                "rank {predecessor} ended while other ranks still had work with it"
            ));
            return self.check();
        }
        health.poison.clone().map_or(Ok(()), Err)
    }

    /// Says that this rank will join no further operation, and waits for its predecessor to say
    /// the same: an operation that needed nothing from that rank may have hidden its absence.
    pub(super) fn depart(&self) -> Result<()> {
        if self.size() == 1 {
            return Ok(());
        }
        if self.has_work_in_flight() {
            self.spread(format!("rank {} ended with an exchange in flight", self.rank()));
        }
        self.check()?;
        let notice = [&[DEPARTED][..], &self.0.health.lock().operations.to_ne_bytes()].concat();
        let successor = (self.rank() + 1) % self.size();
        self.0.backend.notify(&mut [successor].into_iter(), &notice);
        while self.0.health.lock().predecessor_left_after.is_none() {
            thread::sleep(DEPARTURE_POLL);
            self.check()?;
        }
        Ok(())
    }

    pub(super) fn notice_panic(&self) {
        if thread::panicking() {
            self.spread(format!("rank {} panicked", self.rank()));
        }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.notice_panic();
    }
}
