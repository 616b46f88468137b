//! Threads as ranks. A send completes only when its receive is posted, the strictest behaviour
//! that MPI allows, so code that cannot deadlock here does not depend on MPI's buffering.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{panic, thread};

use fastrand::Rng;
use parking_lot::Mutex;

use super::backend::{Backend, Way};
use super::cores::process_cores;
use super::omitted::IS_AMONG_THREAD_RANKS;
use super::tags::FIRST_PLAN_TAG;
use super::{Communicator, Endpoint, Node, Process, Shared};
use crate::error::require;
use crate::memory::Span;
use crate::{ErrorKind, Result};

const MOST_RANKS: usize = 1024;

impl Communicator {
    /// This process alone: one rank that uses its share of the cores. Needs no MPI.
    pub fn solo() -> Communicator {
        Self::thread_ranks(1, None).remove(0)
    }

    /// Runs `body` on `ranks` threads that act as ranks, and returns their results in rank order.
    ///
    /// If a rank panics or returns early, those that wait for it get an error; a panic is then
    /// passed on to the caller. At most 1,024 ranks.
    ///
    /// ```
    /// let seen = gridloom::Communicator::threads(3, |comm| comm.all_gather(comm.rank() * 10))?;
    /// assert_eq!(seen[1], Ok(vec![0, 10, 20]));
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn threads<R: Send>(
        ranks: usize,
        body: impl Fn(&Communicator) -> R + Sync,
    ) -> Result<Vec<R>> {
        Self::run_threads(ranks, None, body)
    }

    fn run_threads<R: Send>(
        ranks: usize,
        seed: Option<u64>,
        body: impl Fn(&Communicator) -> R + Sync,
    ) -> Result<Vec<R>> {
        require!(
            (1..=MOST_RANKS).contains(&ranks),
            "threads can act as 1 to {MOST_RANKS} ranks, not {ranks}"
        );
        let cores = process_cores();
        thread::scope(|scope| {
            let mut running = Vec::new();
            for comm in Self::thread_ranks(ranks, seed) {
                let (own, body) = (comm.clone(), &body);
                let builder = thread::Builder::new().name(format!("rank {}", comm.rank()));
                let started = builder.spawn_scoped(scope, move || {
                    cores.bind_this_thread();
                    IS_AMONG_THREAD_RANKS.set(ranks > 1);
                    let result = body(&own);
                    own.end_thread_rank();
                    result
                });
                running.push(started.map_err(|error| {
                    let message = format!("cannot start {ranks} threads as ranks: {error}");
                    comm.poison(ErrorKind::Resources.error(message))
                })?);
            }
            let results = running.into_iter().map(|rank| rank.join());
            Ok(results
                .map(|result| result.unwrap_or_else(|payload| panic::resume_unwind(payload)))
                .collect())
        })
    }

    fn thread_ranks(size: usize, seed: Option<u64>) -> Vec<Communicator> {
        let mailboxes: Arc<[Mutex<Mailbox>]> = (0..size).map(|_| Mutex::default()).collect();
        let (node, open) = (Node::in_process(size), Arc::new(AtomicUsize::new(size)));
        let mut random = seed.map(Rng::with_seed);
        let join = |rank| {
            let backend = Backend::Threads(ThreadRank {
                rank,
                mailboxes: mailboxes.clone(),
                withdrawn: false.into(),
                open: open.clone(),
                is_closed: false.into(),
                delays: random.as_mut().map(|random| Mutex::new(random.fork())),
            });
            let state = Mutex::default();
            let endpoint = Endpoint { backend, rank, size, id: 0, world_rank: rank, state };
            let mut shared = Shared::new(endpoint, Process::new(), node.clone());
            if seed.is_some() {
                shared.thresholds.probe = Duration::ZERO;
            }
            Communicator(Arc::new(shared))
        };
        (0..size).map(join).collect()
    }
}

/// As [`Communicator::threads`], with ranks that pause at random wherever they meet, and that look
/// for a deadlock in the shortest waits.
pub fn threads_with_delays<R: Send>(
    ranks: usize,
    seed: u64,
    body: impl Fn(&Communicator) -> R + Sync,
) -> Result<Vec<R>> {
    Communicator::run_threads(ranks, Some(seed), body)
}

pub(super) struct ThreadRank {
    rank: usize,
    mailboxes: Arc<[Mutex<Mailbox>]>,
    withdrawn: AtomicBool,
    /// The number of ranks that have not closed their endpoints.
    open: Arc<AtomicUsize>,
    is_closed: AtomicBool,
    delays: Option<Mutex<Rng>>,
}

/// Everything on its way to one rank.
#[derive(Default)]
struct Mailbox {
    /// Sends and receives that wait for their match, oldest first, by sender and way.
    waiting: HashMap<usize, [VecDeque<Posting>; 2]>,
    postings: u64,
    /// Each notice with its sender.
    notices: VecDeque<(usize, Vec<u8>)>,
}

struct Posting {
    number: u64,
    tag: u16,
    data: Span,
}

/// Names a posting, which is complete once it has left its queue.
pub(super) struct Ticket {
    sender: usize,
    receiver: usize,
    way: Way,
    number: u64,
}

impl ThreadRank {
    pub fn dawdle(&self) {
        match self.delays.as_ref().map(|random| random.lock().u64(..50_000)) {
            Some(microseconds @ ..300) => thread::sleep(Duration::from_micros(microseconds)),
            Some(..5_000) => thread::yield_now(),
            _ => {}
        }
    }

    /// # Safety
    /// As for [`Backend::post`].
    pub unsafe fn post(&self, way: Way, data: Span, peer: usize, tag: u16) -> Result<Ticket> {
        self.dawdle();
        let (sender, receiver, other_way) = match way {
            Way::Send => (self.rank, peer, Way::Receive),
            Way::Receive => (peer, self.rank, Way::Send),
        };
        let mut mailbox = self.mailboxes[receiver].lock();
        mailbox.postings += 1;
        let number = mailbox.postings;
        let queues = mailbox.waiting.entry(sender).or_default();
        let others = &mut queues[other_way as usize];
        if let Some(position) = others.iter().position(|other| other.tag == tag) {
            let other = &others[position];
            let (from, to) = match way {
                Way::Send => (data, other.data),
                Way::Receive => (other.data, data),
            };
            let fits =
                if tag < FIRST_PLAN_TAG { from.len() == to.len() } else { from.len() <= to.len() };
            require!(fits, "ranks {sender} and {receiver} made different collective calls");
            others.remove(position);
            // SAFETY: both sides keep their memory until they take the lock and find it matched.
            unsafe { to.start().copy_from_nonoverlapping(from.start(), from.len()) };
        } else {
            queues[way as usize].push_back(Posting { number, tag, data });
        }
        Ok(Ticket { sender, receiver, way, number })
    }

    pub fn test(&self, ticket: &Ticket) -> bool {
        let mailbox = self.mailboxes[ticket.receiver].lock();
        let queue = &mailbox.waiting[&ticket.sender][ticket.way as usize];
        let found = queue.binary_search_by_key(&ticket.number, |posting| posting.number);
        found.is_err() && !self.withdrawn.load(Ordering::Relaxed)
    }

    /// Takes back all that this rank has posted. Nothing completes afterwards.
    pub fn withdraw(&self) {
        self.withdrawn.store(true, Ordering::Relaxed);
        for (receiver, mailbox) in self.mailboxes.iter().enumerate() {
            let waiting = &mut mailbox.lock().waiting;
            if let Some(queues) = waiting.get_mut(&self.rank) {
                queues[Way::Send as usize].clear();
            }
            if receiver == self.rank {
                waiting.values_mut().for_each(|queues| queues[Way::Receive as usize].clear());
            }
        }
    }

    pub fn notify(&self, peer: usize, notice: &[u8]) {
        let mut mailbox = self.mailboxes[peer].lock();
        mailbox.notices.push_back((self.rank, notice.to_vec()));
    }

    pub fn unanswered(&self) -> Vec<usize> {
        let holds_ours = |peer: &usize| {
            self.mailboxes[*peer].lock().notices.iter().any(|(sender, _)| *sender == self.rank)
        };
        (0..self.mailboxes.len()).filter(holds_ours).collect()
    }

    pub fn close(&self) -> bool {
        if !self.is_closed.swap(true, Ordering::Relaxed) {
            self.open.fetch_sub(1, Ordering::Relaxed);
        }
        self.open.load(Ordering::Relaxed) == 0
    }

    pub fn take_notice(&self) -> Option<Vec<u8>> {
        self.dawdle();
        self.mailboxes[self.rank].lock().notices.pop_front().map(|(_, notice)| notice)
    }
}
