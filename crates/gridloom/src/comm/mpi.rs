//! MPI's processes as ranks, and the end of an MPI that gridloom initialized.

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gridloom_mpi::{Comm, Launcher, Library, Request, Runtime};

use super::backend::{Backend, Way};
use super::{Communicator, NOTICE_TAG, Node, Shared};
use crate::error::require;
use crate::memory::Span;
use crate::{Error, ErrorKind, Result, options};

/// Short enough for every MPI to send without the receiver's help.
const NOTICE_BYTES: usize = 512;
const NOTICE_PATIENCE: Duration = Duration::from_secs(2);

/// The world of an MPI that gridloom must finalize, and the process that initialized it.
static OUR_WORLD: OnceLock<(&Runtime, Communicator, u32)> = OnceLock::new();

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
        let runtime = Runtime::start(Library::load(options::mpi_library().as_deref())?)?;
        // SAFETY: the world lives as long as MPI.
        let world = unsafe { Self::wrap(runtime, runtime.world()) }?;
        if runtime.is_ours() && OUR_WORLD.set((runtime, world.clone(), std::process::id())).is_ok()
        {
            // SAFETY: the handler does not unwind.
            unsafe { libc::atexit(finalize) };
        }
        Ok(world)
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
            let comm = unsafe { Comm::duplicate(runtime, handle) }?;
            let (rank, size) = (comm.rank(), comm.size());
            let node = Node::discover(rank, |mine| Ok(comm.gather_on_node(mine)?))?;
            Ok(Shared::new(Backend::Mpi(MpiRank(comm)), rank, size, node))
        };
        // SAFETY: as above.
        unsafe { runtime.cached(handle, create) }.map(Communicator)
    }
}

fn callers_runtime() -> Result<&'static Runtime> {
    let library = Library::already_loaded().filter(|library| library.was_initialized());
    require!(
        library.is_some(),
        "an MPI communicator was given, but this process has not initialized MPI"
    );
    Ok(Runtime::start(library.expect("just checked"))?)
}

/// Finalizing waits for all ranks, so a failed job skips it and lets the launcher end the rest.
extern "C" fn finalize() {
    // A forked child inherits this handler, but is no rank.
    let ours = OUR_WORLD.get().filter(|(.., process)| *process == std::process::id());
    let Some((runtime, world, _)) = ours else { return };
    match world.depart() {
        Err(cause) if cause.kind() == ErrorKind::Poisoned => {
            // MPICH's launcher reports the status of the first rank to exit, which may be the one
            // that left early believing that all was well.
            announce_end(&cause);
            // SAFETY: both may be called from an exit handler.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(1);
            }
        }
        _ => drop(runtime.finalize()),
    }
}

/// MPICH's launcher drops the output that it has not read when it hears that a job ends, so the
/// message goes in one write, and this waits until it has left the pipe.
fn announce_end(cause: &Error) {
    let _ = io::stderr().write_all(format!("gridloom: ending the job: {cause}\n").as_bytes());
    let is_unread = || {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the call writes one integer, or fails.
        unsafe { libc::ioctl(libc::STDERR_FILENO, libc::FIONREAD, &raw mut bytes) };
        bytes > 0
    };
    let start = Instant::now();
    while is_unread() && start.elapsed() < NOTICE_PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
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

pub(super) struct MpiRank(Comm);

impl MpiRank {
    pub fn comm(&self) -> &Comm {
        &self.0
    }

    /// Ends the job, unless MPI has been finalized.
    pub fn abort(&self, cause: &Error) {
        if !self.0.is_finalized() {
            announce_end(cause);
            self.0.abort();
        }
    }

    /// # Safety
    /// As for [`Backend::post`].
    pub unsafe fn post(&self, way: Way, data: Span, peer: usize, tag: u16) -> Result<Request> {
        // SAFETY: the caller vouches for the memory.
        Ok(unsafe {
            match way {
                Way::Send => self.0.send(data.start(), data.len(), peer, tag),
                Way::Receive => self.0.receive(data.start(), data.len(), Some(peer), tag),
            }
        }?)
    }

    pub fn test(&self, request: &mut Request) -> Result<bool> {
        Ok(self.0.test(request)?)
    }

    pub fn notify(&self, peers: &mut dyn Iterator<Item = usize>, notice: &[u8]) -> bool {
        // Freed only if all sends complete, which one to a failed rank may never do.
        let notice = ManuallyDrop::new(notice[..notice.len().min(NOTICE_BYTES)].to_vec());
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
        if !self.0.probe(NOTICE_TAG)? {
            return Ok(None);
        }
        // MPI keeps the memory if a call below fails.
        let mut notice = ManuallyDrop::new(vec![0; NOTICE_BYTES]);
        // SAFETY: the memory is freed or read only once the request is complete.
        let mut request =
            unsafe { (self.0).receive(notice.as_mut_ptr(), NOTICE_BYTES, None, NOTICE_TAG) }?;
        while !self.test(&mut request)? {}
        Ok(Some(ManuallyDrop::into_inner(notice)))
    }
}
