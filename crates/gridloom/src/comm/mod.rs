//! The ranks that work together: this process alone, threads, or MPI's processes.

mod all_to_all;
mod backend;
mod bisection;
mod collective;
mod cores;
mod health;
mod in_flight;
mod kept;
mod memory_check;
mod mpi;
mod node;
mod poll;
mod router;
mod tags;
mod team;
mod threads;
mod transfers;
mod watchdog;
mod window;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) use all_to_all::{Blocks, Call, Strided, Style};
use backend::Backend;
pub(crate) use bisection::Stage;
pub(crate) use health::Cause;
use health::Health;
use in_flight::Flights;
pub(crate) use in_flight::InFlight;
pub(crate) use kept::Joint;
use kept::Kept;
pub(crate) use node::Node;
pub(crate) use poll::Poll;
pub(crate) use router::{Freight, Parcel};
pub(crate) use tags::Tag;
use tags::{COLLECTIVE_TAG, NOTICE_TAG, SUMMONS_TAG, Tags};
pub(crate) use team::Team;
pub use threads::threads_with_delays;
pub(crate) use transfers::Transfers;
pub(crate) use watchdog::Stall;
pub(crate) use window::Window;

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
    /// How long any one wait may take.
    watchdog: Option<Duration>,
    team: Mutex<Team>,
    tags: Mutex<Tags>,
    kept: Mutex<Vec<Kept>>,
    attachments: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    in_flight: Flights,
}

impl Shared {
    fn new(backend: Backend, rank: usize, size: usize, node: Node) -> Shared {
        Shared {
            in_flight: Flights::of(&backend),
            backend,
            rank,
            size,
            node,
            health: Mutex::default(),
            // A bad value is reported with the first plan, on all ranks.
            watchdog: crate::options::watchdog().unwrap_or_default(),
            team: Mutex::default(),
            tags: Mutex::default(),
            kept: Mutex::default(),
            attachments: Mutex::default(),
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

    /// Lets a test of thread ranks delay this one at random.
    pub(crate) fn dawdle(&self) {
        if let Backend::Threads(rank) = &self.0.backend {
            rank.dawdle();
        }
    }

    /// The threads of this rank, which all its plans share.
    pub(crate) fn team(&self) -> &Mutex<Team> {
        &self.0.team
    }

    pub(crate) fn is_same(&self, other: &Communicator) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether messages may lie in device memory, if MPI is `known` to allow that or else says so.
    pub(crate) fn takes_device_memory(&self, known: Option<bool>) -> bool {
        matches!(self.0.backend, Backend::Mpi(_)) && known.unwrap_or_else(mpi::is_cuda_aware)
    }

    /// The same for nonblocking collectives, which Open MPI's word does not cover.
    pub(crate) fn collectives_take_device_memory(&self, known: Option<bool>) -> bool {
        known.unwrap_or_else(|| !mpi::is_open_mpi())
    }

    /// The MPI library, or that the ranks are threads.
    pub(crate) fn carrier(&self) -> String {
        match &self.0.backend {
            Backend::Threads(_) => "threads".into(),
            Backend::Mpi(_) => mpi::version(),
        }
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
