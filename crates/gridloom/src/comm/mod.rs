//! The ranks that work together: this process alone, threads, or MPI's processes.

mod all_to_all;
mod backend;
mod bisection;
mod collective;
mod cores;
mod deadlock;
mod endpoint;
mod exit;
mod first_use;
mod health;
mod in_flight;
mod interrupt;
mod kept;
mod memory_check;
mod mpi;
mod node;
mod notice;
mod omitted;
mod poll;
mod pool;
mod process;
mod progress;
mod router;
mod tags;
mod team;
mod threads;
mod transfers;
mod wait;
mod window;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use all_to_all::{Blocks, Call, Strided, Style};
use backend::Backend;
pub(crate) use bisection::Stage;
use endpoint::Endpoint;
pub use exit::exit_in_failure;
pub(crate) use exit::finalize_before_cuda;
pub(crate) use in_flight::InFlight;
pub use interrupt::set_interrupt_hook;
use kept::DeferredFree;
pub(crate) use kept::GpuResource;
pub(crate) use node::Node;
pub use omitted::omitted_communicator;
pub(crate) use poll::Poll;
use pool::Pool;
use process::Process;
pub(crate) use router::{Freight, Parcel};
pub(crate) use tags::Tag;
use tags::Tags;
pub(crate) use team::Team;
pub use threads::threads_with_delays;
pub(crate) use transfers::Transfers;
pub(crate) use wait::{Stall, Watch};
pub use wait::{Thresholds, change_wait_thresholds};
pub(crate) use window::Window;

/// A group of ranks, seen from one of them. Cloning is cheap and gives the same group.
///
/// Calls marked collective must be made by every rank, in the same order. If ranks wait for each other
/// in different calls, or one panics, ends early or fails in the middle of a call, the communicator is
/// *poisoned*: every rank's current and later calls return
/// [`ErrorKind::Poisoned`](crate::ErrorKind::Poisoned) instead of waiting.
///
/// ```
/// let comm = gridloom::Communicator::world()?; // MPI under mpirun, else this process alone
/// println!("rank {} of {}", comm.rank(), comm.size());
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Clone)]
pub struct Communicator(Arc<Shared>);

struct Shared {
    endpoint: Arc<Endpoint>,
    process: Arc<Process>,
    /// The fork generation of the process that is this rank.
    born_in: usize,
    node: Node,
    /// Whether this stands in for a communicator that the caller did not give.
    is_omitted: bool,
    /// How long any one wait may take.
    watchdog: Option<Duration>,
    thresholds: Thresholds,
    /// When the present wait gives up, and with what message.
    deadline: Mutex<Option<(Instant, String)>>,
    /// What follows "rank 3" in a message about the present call, if that has been named.
    activity: Mutex<Option<String>>,
    /// The number of plans that have been begun.
    plans: AtomicUsize,
    team: Mutex<Team>,
    tags: Mutex<Tags>,
    kept: Mutex<Vec<DeferredFree>>,
    attachments: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Shared {
    fn new(endpoint: Endpoint, process: Arc<Process>, node: Node) -> Shared {
        let endpoint = Arc::new(endpoint);
        if endpoint.size > 1 {
            process.add(&endpoint);
        }
        let ranks_in_process = if endpoint.backend.is_mpi() { 1 } else { endpoint.size };
        Shared {
            team: Mutex::new(Team::new(Pool::of_process(), ranks_in_process, node.cores)),
            endpoint,
            process,
            born_in: gridloom_mpi::fork::generation(),
            node,
            is_omitted: false,
            // A bad value is reported with the first plan, on all ranks.
            watchdog: crate::options::watchdog().unwrap_or_default(),
            thresholds: wait::thresholds(),
            deadline: Mutex::default(),
            activity: Mutex::default(),
            plans: AtomicUsize::new(0),
            tags: Mutex::default(),
            kept: Mutex::default(),
            attachments: Mutex::default(),
        }
    }
}

impl Drop for Shared {
    /// Later calls on other communicators, or the rank's exit, complete the closing.
    fn drop(&mut self) {
        self.endpoint.state.lock().is_closing = true;
    }
}

impl Communicator {
    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.endpoint.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.endpoint.size
    }

    fn backend(&self) -> &Backend {
        &self.0.endpoint.backend
    }

    /// Numbers a new plan from 1, so that messages can tell equal plans apart.
    pub(crate) fn next_plan_number(&self) -> usize {
        self.0.plans.fetch_add(1, Relaxed) + 1
    }

    /// Has messages say `activity` of this rank during `work`, as in "is making an FFT", unless an
    /// enclosing call has named another.
    pub(crate) fn while_doing<T>(
        &self,
        activity: impl Into<String>,
        work: impl FnOnce() -> T,
    ) -> T {
        if self.size() == 1 || self.0.activity.lock().is_some() {
            return work();
        }
        *self.0.activity.lock() = Some(activity.into());
        let result = work();
        *self.0.activity.lock() = None;
        result
    }

    fn named_activity(&self) -> Option<String> {
        self.0.activity.lock().clone()
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0.node
    }

    pub(crate) fn ranks_in_process(&self) -> usize {
        match self.backend() {
            Backend::Threads(_) => self.size(),
            Backend::Mpi(_) => 1,
        }
    }

    /// Lets a test of thread ranks delay this one at random.
    pub(crate) fn dawdle(&self) {
        if let Backend::Threads(rank) = self.backend() {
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
        matches!(self.backend(), Backend::Mpi(_)) && known.unwrap_or_else(mpi::is_cuda_aware)
    }

    /// The same for nonblocking collectives, which Open MPI's word does not cover.
    pub(crate) fn collectives_take_device_memory(&self, known: Option<bool>) -> bool {
        known.unwrap_or_else(|| !mpi::is_open_mpi())
    }

    /// The MPI library, or that the ranks are threads.
    pub(crate) fn carrier(&self) -> String {
        match self.backend() {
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
