//! Making communicators whose ranks are threads of this process, or this process alone.

use std::sync::Arc;
use std::time::Duration;
use std::{panic, thread};

use parking_lot::Mutex;

use super::omitted::IS_AMONG_THREAD_RANKS;
use crate::comm::network::Network;
use crate::comm::network::threads::ThreadRank;
use crate::comm::node::{Node, process_cores};
use crate::comm::waiting::endpoint::Endpoint;
use crate::comm::waiting::process::Process;
use crate::comm::{CommState, Communicator};
use crate::error::require;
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
        let node = Node::in_process(size);
        let join = |(rank, thread)| {
            let network = Network::Threads(thread);
            let state = Mutex::default();
            let endpoint = Endpoint { network, rank, size, id: 0, world_rank: rank, state };
            let mut shared = CommState::new(endpoint, Process::new(), node.clone());
            if seed.is_some() {
                shared.thresholds.probe = Duration::ZERO;
            }
            Communicator(Arc::new(shared))
        };
        ThreadRank::connected(size, seed).enumerate().map(join).collect()
    }
}

/// Works like [`Communicator::threads`], for tests: the ranks pause at random wherever they
/// communicate, and look for a deadlock even in the shortest waits.
pub fn threads_with_delays<R: Send>(
    ranks: usize,
    seed: u64,
    body: impl Fn(&Communicator) -> R + Sync,
) -> Result<Vec<R>> {
    Communicator::run_threads(ranks, Some(seed), body)
}
