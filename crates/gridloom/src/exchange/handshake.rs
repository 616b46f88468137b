//! How a sender and a receiver take turns in shared memory.
//!
//! Exchanges take numbered turns in an inbox. A counter holds a turn and a count of pieces within it,
//! and only grows, so no rank ever has to reset one. A sender writes only once the receiver has
//! released the turn before and, in a ring, has emptied the piece whose place it takes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, Ordering};

use super::state::MessageProgress;

/// Leaves 2⁴⁰ turns.
const COUNT_BITS: u32 = 24;

/// An atomic word: the processor's, or that of the model checker below.
pub(super) trait Word {
    fn read(&self, order: Ordering) -> u64;
    fn write(&self, value: u64, order: Ordering);
}

impl Word for AtomicU64 {
    fn read(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn write(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }
}

/// Also publishes this thread's earlier writes, and ends its earlier reads.
fn set(counter: &impl Word, turn: u64, count: usize) {
    let value = turn << COUNT_BITS | count as u64;
    // A store takes the cache line from the rank that polls it, even if it changes nothing.
    if counter.read(Relaxed) != value {
        counter.write(value, Release);
    }
}

/// The count, if it is of this turn.
fn get(counter: &impl Word, turn: u64) -> Option<usize> {
    let value = counter.read(Acquire);
    (value >> COUNT_BITS == turn).then_some((value & ((1 << COUNT_BITS) - 1)) as usize)
}

/// Lets all senders overwrite what they have written in this turn.
pub(super) fn release(released: &impl Word, turn: u64) {
    set(released, turn, 0);
}

/// One sender's way into one inbox, in one turn.
pub(super) struct Channel<'a, W = AtomicU64> {
    pub turn: u64,
    /// The last turn that the receiver has finished.
    pub released: &'a W,
    /// The pieces that the sender has written, and the exchange that they are of.
    pub ready: &'a W,
    pub purpose: &'a W,
    /// The pieces that the receiver has emptied.
    pub consumed: &'a W,
}

/// The sender's side.
impl<W: Word> Channel<'_, W> {
    /// Enters in `stream` which places have become free.
    pub fn find_room(&self, stream: &mut MessageProgress) {
        stream.is_held = stream.is_held && get(self.released, self.turn - 1).is_none();
        if stream.has_ring() {
            stream.freed = get(self.consumed, self.turn).unwrap_or(stream.freed);
        }
    }

    pub fn announce(&self, pieces: usize, purpose: u64) {
        self.purpose.write(purpose, Relaxed);
        set(self.ready, self.turn, pieces);
    }
}

/// The receiver's side.
impl<W: Word> Channel<'_, W> {
    pub fn arrived(&self) -> usize {
        get(self.ready, self.turn).unwrap_or(0)
    }

    /// Valid once a piece has arrived.
    pub fn purpose(&self) -> u64 {
        self.purpose.read(Relaxed)
    }

    /// Whether the sender has yet to hear of places that have become free.
    pub fn has_news(&self, stream: &MessageProgress) -> bool {
        stream.has_ring() && get(self.consumed, self.turn) != Some(stream.freed)
    }

    pub fn acknowledge(&self, stream: &MessageProgress) {
        set(self.consumed, self.turn, stream.freed);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use loom::cell::UnsafeCell;
    use loom::thread::{spawn, yield_now};

    use super::super::state::BufferKind;
    use super::*;

    /// Loom's word, with the orderings that it is asked for if `FAITHFUL`.
    #[derive(Default)]
    struct Modelled<const FAITHFUL: bool>(loom::sync::atomic::AtomicU64);

    impl<const FAITHFUL: bool> Word for Modelled<FAITHFUL> {
        fn read(&self, order: Ordering) -> u64 {
            self.0.load(if FAITHFUL { order } else { Relaxed })
        }

        fn write(&self, value: u64, order: Ordering) {
            self.0.store(value, if FAITHFUL { order } else { Relaxed });
        }
    }

    #[derive(Default)]
    struct Inbox<W> {
        words: [W; 4],
        places: [UnsafeCell<(u64, usize)>; 2],
    }

    impl<W> Inbox<W> {
        fn channel(&self, turn: u64) -> Channel<'_, W> {
            let [released, ready, purpose, consumed] = &self.words;
            Channel { turn, released, ready, purpose, consumed }
        }
    }

    /// Two turns, in every interleaving and with every stale read that the memory model allows.
    fn explore<W: Word + Default + 'static>(pieces: usize, depth: usize) {
        let stream = move |is_held| MessageProgress {
            peer: 0,
            is_own: false,
            home: BufferKind::Segment,
            bytes: 0..0,
            pieces: 0..pieces,
            first_round: 0,
            depth,
            posted: 0,
            done: 0,
            taken: 0,
            freed: 0,
            is_held,
        };
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let inbox = Arc::new(Inbox::<W>::default());
            let target = inbox.clone();
            spawn(move || {
                for turn in 1..=2 {
                    let (channel, mut stream) = (target.channel(turn), stream(true));
                    for piece in 0..pieces {
                        channel.find_room(&mut stream);
                        while stream.room() <= piece {
                            yield_now();
                            channel.find_room(&mut stream);
                        }
                        // SAFETY: loom stops an access that races.
                        target.places[piece % depth].with_mut(|at| unsafe { *at = (turn, piece) });
                        channel.announce(piece + 1, 10 * turn);
                    }
                }
            });
            for turn in 1..=2 {
                let (channel, mut stream) = (inbox.channel(turn), stream(false));
                for piece in 0..pieces {
                    while channel.arrived() <= piece {
                        yield_now();
                    }
                    // SAFETY: as above.
                    let found = inbox.places[piece % depth].with(|at| unsafe { *at });
                    assert_eq!((found, channel.purpose()), ((turn, piece), 10 * turn));
                    stream.freed = piece + 1;
                    if channel.has_news(&stream) {
                        channel.acknowledge(&stream);
                    }
                }
                release(channel.released, turn);
            }
        });
    }

    #[test]
    fn no_place_is_read_and_written_at_once() {
        for (pieces, depth) in [(1, 1), (2, 2), (2, 1), (3, 2)] {
            explore::<Modelled<true>>(pieces, depth);
        }
    }

    #[test]
    #[should_panic(expected = "Causality violation")]
    fn the_model_finds_fault_with_relaxed_orderings() {
        explore::<Modelled<false>>(2, 1);
    }
}
