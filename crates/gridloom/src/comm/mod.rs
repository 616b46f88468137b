//! The ranks that work together: this process alone, threads, or MPI's processes.

mod backend;
mod collective;
mod health;
mod mpi;
mod node;
mod team;
mod threads;
mod transfers;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use backend::Backend;
use health::Health;
pub(crate) use node::Node;
pub(crate) use team::Team;
pub(crate) use transfers::Transfers;

const COLLECTIVE_TAG: u16 = 0;
const NOTICE_TAG: u16 = 1;
const FIRST_PLAN_TAG: u16 = 2;
/// The least `MPI_TAG_UB` that the standard allows.
const LAST_TAG: u16 = 32767;

/// A group of ranks, seen from one of them. Cloning is cheap and gives the same group.
///
/// Calls marked collective must be made by every rank, in the same order. If a rank panics, or
/// fails in the middle of one, the communicator is *poisoned*: every rank's current and later
/// calls return [`ErrorKind::Poisoned`](crate::ErrorKind::Poisoned) instead of waiting.
///
/// ```
/// let comm = gridloom::Communicator::world()?; // MPI under mpirun, else this process alone
/// println!("rank {} of {}", comm.rank(), comm.size());
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Clone)]
pub struct Communicator(Arc<Shared>);

struct Shared {
    backend: Backend,
    rank: usize,
    size: usize,
    node: Node,
    health: Mutex<Health>,
    team: Mutex<Team>,
    tags_taken: AtomicUsize,
}

impl Shared {
    fn new(backend: Backend, rank: usize, size: usize, node: Node) -> Shared {
        Shared {
            backend,
            rank,
            size,
            node,
            health: Mutex::default(),
            team: Mutex::default(),
            tags_taken: AtomicUsize::new(0),
        }
    }
}

impl Communicator {
    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0.node
    }

    pub(crate) fn ranks_in_process(&self) -> usize {
        match self.0.backend {
            Backend::Threads(_) => self.size(),
            Backend::Mpi(_) => 1,
        }
    }

    /// The threads of this rank, which all its plans share.
    pub(crate) fn team(&self) -> &Mutex<Team> {
        &self.0.team
    }

    /// The next tag; all ranks must take their tags in the same order.
    ///
    /// Tags come round again, which is harmless: messages between two ranks keep their order.
    pub(crate) fn take_tag(&self) -> u16 {
        let taken = self.0.tags_taken.fetch_add(1, Ordering::Relaxed);
        FIRST_PLAN_TAG + (taken % usize::from(LAST_TAG - FIRST_PLAN_TAG + 1)) as u16
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
