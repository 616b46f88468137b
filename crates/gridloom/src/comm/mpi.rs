//! MPI's processes as ranks.

use std::hash::{BuildHasher, RandomState};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use gridloom_mpi::{Arrival, Comm, Launcher, Library, Request, Runtime};
use parking_lot::Mutex;

use super::backend::{Backend, Way};
use super::notice::MOST_NOTICE_BYTES;
use super::tags::NOTICE_TAG;
use super::{Communicator, Endpoint, Node, Process, Shared, exit, first_use};
use crate::error::require;
use crate::memory::Span;
use crate::{Error, Result, options};

/// How long the notice of a failure may take to leave.
const NOTICE_PATIENCE: Duration = Duration::from_secs(2);

impl Communicator {
    /// All ranks of this job: MPI's if `mpirun` or the like started the process or the program
    /// has initialized MPI, and otherwise [`solo`](Self::solo). Collective.
    ///
    /// gridloom initializes MPI unless the program has, and then finalizes it when the process
    /// exits.
    pub fn world() -> Result<Communicator> {
        let running = || Library::already_loaded().is_some_and(Library::was_initialized);
        if Launcher::detect().is_none() && !running() {
            return Ok(Communicator::solo());
        }
        static FIRST_CALL: Once = Once::new();
        FIRST_CALL.call_once(|| {
            Library::already_loaded().iter().for_each(|_| exit::note_that_program_has_mpi())
        });
        let runtime = Runtime::start(Library::load(options::mpi_library().as_deref())?)?;
        exit::prepare(runtime)?;
        // SAFETY: the world lives as long as MPI.
        unsafe { Self::wrap(runtime, runtime.world()) }
    }

    /// The ranks of an `MPI_Comm` that the program already has, with the same numbers.
    /// Collective.
    ///
    /// gridloom works on a duplicate, made on first use. The original may be freed while plans
    /// still live.
    ///
    /// # Safety
    /// `handle` is a live `MPI_Comm` of the MPI in this process, cast to `usize`.
    pub unsafe fn from_mpi(handle: usize) -> Result<Communicator> {
        // SAFETY: the caller vouches for the handle.
        unsafe { Self::wrap(callers_runtime()?, handle) }
    }

    /// As [`from_mpi`](Self::from_mpi), for the integer by which Fortran knows a communicator.
    ///
    /// # Safety
    /// `handle` names a live communicator of the MPI in this process.
    pub unsafe fn from_mpi_fortran(handle: i32) -> Result<Communicator> {
        let runtime = callers_runtime()?;
        // SAFETY: the caller vouches for the handle.
        unsafe { Self::wrap(runtime, runtime.comm_from_fortran(handle)?) }
    }

    /// As [`from_mpi`](Self::from_mpi), for a communicator of the `mpi` crate. Collective.
    #[cfg(feature = "rsmpi")]
    pub fn from_rsmpi(comm: &impl mpi::topology::Communicator) -> Result<Communicator> {
        // Its handle must not be touched once MPI has ended.
        callers_runtime()?;
        // SAFETY: the crate keeps its communicator alive.
        unsafe { Self::from_mpi_fortran(mpi::ffi::RSMPI_Comm_c2f(comm.as_raw())) }
    }

    unsafe fn wrap(runtime: &'static Runtime, handle: usize) -> Result<Communicator> {
        let create = || -> Result<Shared> {
            if handle == runtime.world() {
                runtime.check_launcher()?;
            }
            // SAFETY: the caller vouches for the handle.
            let mut arrival = unsafe { Arrival::begin(runtime, handle) }?;
            first_use::await_all_ranks(&mut arrival)?;
            let comm = Comm::duplicate(arrival)?;
            let (rank, size) = (comm.rank(), comm.size());
            let node = Node::discover(rank, |mine| Ok(comm.gather_on_node(mine)?))?;
            let (mut id, world_rank) = (RandomState::new().hash_one(rank), comm.world_rank()?);
            comm.broadcast(bytemuck::bytes_of_mut(&mut id))?;
            let backend = Backend::Mpi(MpiRank { comm, asking: Mutex::default() });
            let endpoint =
                Endpoint { backend, rank, size, id, world_rank, state: Mutex::default() };
            // MPI has few contexts, so each new communicator helps to free the dropped ones.
            Process::of_mpi().free_closed();
            Ok(Shared::new(endpoint, Process::of_mpi().clone(), node))
        };
        // SAFETY: the caller vouches for the handle.
        unsafe { runtime.cached(handle, create) }.map(Communicator)
    }
}

fn callers_runtime() -> Result<&'static Runtime> {
    let library = Library::already_loaded().filter(|library| library.was_initialized());
    require!(
        library.is_some(),
        "an MPI communicator was given, but this process has not initialized MPI"
    );
    let runtime = Runtime::start(library.expect("just checked"))?;
    exit::note_that_program_has_mpi();
    exit::prepare(runtime).map(|()| runtime)
}

pub(super) fn version() -> String {
    Library::already_loaded().map(Library::version).unwrap_or_default()
}

pub(super) fn is_cuda_aware() -> bool {
    Library::already_loaded().is_some_and(Library::is_cuda_aware)
}

pub(super) fn is_open_mpi() -> bool {
    Library::already_loaded().is_some_and(Library::is_open_mpi)
}

pub(super) struct MpiRank {
    comm: Comm,
    asking: Mutex<Asking>,
}

/// Closing is a non-blocking consensus: a rank enters a barrier once all its synchronous sends have
/// been taken, so none is left when that barrier completes.
#[derive(Default)]
struct Asking {
    /// The notices that have not been taken, each with its receiver and its bytes.
    pending: Vec<(usize, Request, Arc<[u8]>)>,
    barrier: Option<Request>,
}

impl MpiRank {
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Ends the job, unless MPI has been finalized or this is a forked child.
    pub fn abort(&self, cause: &Error) {
        if self.comm.runtime().is_running_here() {
            exit::abort_job(self.comm.runtime(), &cause.to_string());
        }
    }

    pub fn ask(&self, peers: &mut dyn Iterator<Item = usize>, notice: Vec<u8>) -> Result<()> {
        // This forgets the notices that have been taken.
        self.unanswered()?;
        let (notice, mut asking) = (Arc::<[u8]>::from(notice), self.asking.lock());
        // Once the barrier has begun, the peers may free the communicator without looking again.
        if asking.barrier.is_some() {
            return Ok(());
        }
        for peer in peers {
            // SAFETY: `pending` keeps the bytes until the request has completed.
            let request = unsafe { self.comm.send_synchronously(&notice, peer, NOTICE_TAG) }?;
            asking.pending.push((peer, request, notice.clone()));
        }
        Ok(())
    }

    pub fn unanswered(&self) -> Result<Vec<usize>> {
        let (mut asking, mut outcome) = (self.asking.lock(), Ok(()));
        asking.pending.retain_mut(|(_, request, _)| {
            !self.test(request).inspect_err(|error| outcome = Err(error.clone())).unwrap_or(false)
        });
        let mut peers: Vec<_> = asking.pending.iter().map(|(peer, ..)| *peer).collect();
        peers.sort_unstable();
        peers.dedup();
        outcome.map(|()| peers)
    }

    pub fn close(&self) -> Result<bool> {
        // This forgets the notices that have been taken.
        self.unanswered()?;
        let Asking { pending, barrier } = &mut *self.asking.lock();
        match barrier {
            _ if !pending.is_empty() => Ok(false),
            Some(barrier) => self.test(barrier),
            none => self.test(none.insert(self.comm.start_barrier()?)),
        }
    }

    /// # Safety
    /// As for [`Backend::post`].
    pub unsafe fn post(&self, way: Way, data: Span, peer: usize, tag: u16) -> Result<Request> {
        // SAFETY: the caller vouches for the memory.
        Ok(unsafe {
            match way {
                Way::Send => self.comm.send(data.start(), data.len(), peer, tag),
                Way::Receive => self.comm.receive(data.start(), data.len(), Some(peer), tag),
            }
        }?)
    }

    pub fn test(&self, request: &mut Request) -> Result<bool> {
        Ok(self.comm.test(request)?)
    }

    pub fn notify(&self, peers: &mut dyn Iterator<Item = usize>, notice: &[u8]) -> bool {
        // Freed only if all sends complete, which one to a failed rank may never do.
        let notice = ManuallyDrop::new(notice.to_vec());
        // SAFETY: the memory is not changed, and outlives the sends.
        let send = |peer| unsafe { self.post(Way::Send, Span::of(&notice), peer, NOTICE_TAG) };
        let mut pending: Vec<_> = peers.flat_map(send).collect();
        let is_sent = !pending.is_empty();
        let start = Instant::now();
        while !pending.is_empty() && start.elapsed() < NOTICE_PATIENCE {
            pending.retain_mut(|request| self.test(request) != Ok(true));
        }
        if pending.is_empty() {
            drop(ManuallyDrop::into_inner(notice));
        }
        is_sent
    }

    pub fn take_notice(&self) -> Result<Option<Vec<u8>>> {
        if !self.comm.probe(NOTICE_TAG)? {
            return Ok(None);
        }
        // MPI keeps the memory if a call below fails.
        let mut notice = ManuallyDrop::new(vec![0; MOST_NOTICE_BYTES]);
        // SAFETY: the memory is freed or read only once the request is complete.
        let mut request =
            unsafe { self.comm.receive(notice.as_mut_ptr(), MOST_NOTICE_BYTES, None, NOTICE_TAG) }?;
        while !self.test(&mut request)? {}
        Ok(Some(ManuallyDrop::into_inner(notice)))
    }
}
