//! A running MPI: who initialized it, and which threads may call it.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use crate::abi::{Abi, Handle};
use crate::functions::{Functions, ReturnCode};
use crate::{Error, Library, Result, fork, job};

/// How long another thread's MPI call may hold up finalizing.
const FINALIZE_TIMEOUT: Duration = Duration::from_secs(1);

static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();

/// The initialized MPI of this process.
pub struct Runtime {
    pub(crate) library: &'static Library,
    /// Whether gridloom initialized MPI, and not the program.
    ours: bool,
    thread_level: c_int,
    /// Held during each MPI call, unless MPI has `MPI_THREAD_MULTIPLE`.
    call_lock: Mutex<()>,
    /// The fork generation of the process that MPI runs in.
    fork_generation: usize,
}

impl Runtime {
    /// Initializes MPI unless the program has.
    pub fn start(library: &'static Library) -> Result<&'static Runtime> {
        let runtime = RUNTIME.get_or_init(|| {
            refuse_finalized(library)?;
            let ours = !library.was_initialized();
            if ours {
                job::check_before_init(library)?;
            }
            let wanted = library.constants().thread_serialized;
            let (mpi, mut thread_level) = (&library.functions, 0);
            // SAFETY: MPI is initialized at most once, and may be without arguments.
            library.check(unsafe {
                if ours {
                    mpi.MPI_Init_thread(null_mut(), null_mut(), wanted, &mut thread_level)
                } else {
                    mpi.MPI_Query_thread(&mut thread_level)
                }
            })?;
            let runtime = Runtime {
                library,
                ours,
                thread_level,
                call_lock: Mutex::new(()),
                fork_generation: fork::generation(),
            };
            if ours {
                runtime.check_launcher()?;
            }
            Ok(runtime)
        });
        runtime.as_ref().map_err(Error::clone)
    }

    /// Fails if MPI's world has fewer ranks than the launcher started. One MPI's launcher with
    /// another's library starts many one-rank jobs and says nothing.
    pub fn check_launcher(&self) -> Result<()> {
        job::check_world_size(self.library, self.world_size()?)
    }

    /// The number of ranks in `MPI_COMM_WORLD`.
    pub fn world_size(&self) -> Result<usize> {
        // SAFETY: the world communicator is valid.
        Ok(unsafe { self.rank_and_size(self.world()) }?.1)
    }

    /// Whether `start` initialized MPI, so that finalizing it falls to gridloom.
    pub fn is_ours(&self) -> bool {
        self.ours
    }

    /// Whether MPI has `MPI_THREAD_MULTIPLE`.
    pub fn is_thread_multiple(&self) -> bool {
        self.thread_level >= self.library.constants().thread_multiple
    }

    /// The handle of `MPI_COMM_WORLD`.
    pub fn world(&self) -> usize {
        self.library.constants().comm_world
    }

    pub(crate) fn world_handle(&self) -> Handle {
        self.library.handle(self.world())
    }

    /// The handle of a communicator that C has passed by value, which must not be the null one. An `int`
    /// leaves the upper bits of its register undefined.
    pub fn comm_from_c(&self, word: usize) -> Result<usize> {
        let handle = if self.library.abi() == Abi::Mpich { word as u32 as usize } else { word };
        self.refuse_null(handle).map(|()| handle)
    }

    pub(crate) fn refuse_null(&self, comm: usize) -> Result<()> {
        if comm == 0 || comm == self.library.constants().comm_null {
            return Err(Error("the communicator is null".into()));
        }
        Ok(())
    }

    /// This process's number in `comm`, and the number of its ranks.
    ///
    /// # Safety
    /// `comm` is a live communicator of this MPI.
    pub unsafe fn rank_and_size(&self, comm: usize) -> Result<(usize, usize)> {
        let handle = self.library.handle(comm);
        // SAFETY: the communicator is live.
        unsafe {
            let rank = self.get(|mpi, rank| mpi.MPI_Comm_rank(handle, rank))?;
            Ok((rank as usize, self.get(|mpi, size| mpi.MPI_Comm_size(handle, size))? as usize))
        }
    }

    /// The C handle of a communicator that Fortran knows as `handle`.
    pub fn comm_from_fortran(&self, handle: i32) -> Result<usize> {
        let _guard = self.enter()?;
        self.library.comm_from_fortran(handle)
    }

    /// Finalizes MPI. Collective over the world.
    pub fn finalize(&self) -> Result<()> {
        // MPI itself may have called `exit`, from a call of ours that will never return.
        let (start, is_in_call) =
            (Instant::now(), || matches!(self.call_lock.try_lock(), Err(TryLockError::WouldBlock)));
        while is_in_call() {
            if start.elapsed() > FINALIZE_TIMEOUT {
                return Err(Error("MPI cannot be finalized from within one of its calls".into()));
            }
        }
        // The lock is not held: finalizing runs callbacks that free communicators.
        drop(self.enter()?);
        // SAFETY: MPI is running, and later calls are refused by `enter`.
        let returned = unsafe { self.library.functions.MPI_Finalize() };
        self.library.check(returned)
    }

    /// Whether MPI still runs in this process. After finalizing, and in a forked child, it does not
    /// and touches no memory any more.
    pub fn is_running_here(&self) -> bool {
        self.fork_generation == fork::generation() && !self.library.was_finalized()
    }

    /// Ends the whole job with status 1.
    pub fn abort(&self) -> ! {
        // SAFETY: the world communicator is valid.
        let _ = self.call(|mpi| unsafe { mpi.MPI_Abort(self.world_handle(), 1) });
        std::process::abort()
    }

    /// Makes one call, if this thread may, and turns its failure into an error.
    pub(crate) fn call(&self, call: impl FnOnce(&Functions) -> ReturnCode) -> Result<()> {
        let _guard = self.enter()?;
        self.library.check(call(&self.library.functions))
    }

    /// Makes one call that writes its result through a pointer, and returns that result.
    pub(crate) fn get<T: Default>(
        &self,
        call: impl FnOnce(&Functions, *mut T) -> ReturnCode,
    ) -> Result<T> {
        let mut result = T::default();
        self.call(|mpi| call(mpi, &mut result)).map(|()| result)
    }

    /// Checks that this thread may call MPI now, and takes the lock that the thread level needs.
    fn enter(&self) -> Result<Option<MutexGuard<'_, ()>>> {
        if self.fork_generation != fork::generation() {
            return Err(Error("a forked child cannot use its parent's MPI".into()));
        }
        let constants = self.library.constants();
        let guard = (!self.is_thread_multiple())
            .then(|| self.call_lock.lock().unwrap_or_else(PoisonError::into_inner));
        refuse_finalized(self.library)?;
        if self.thread_level < constants.thread_serialized {
            let mut is_main = 0;
            // SAFETY: allowed from any thread at any level.
            let returned = unsafe { self.library.functions.MPI_Is_thread_main(&mut is_main) };
            self.library.check(returned)?;
            if is_main == 0 {
                return Err(Error(
                    "only the thread that initialized MPI may use it; initialize MPI with \
                     MPI_THREAD_SERIALIZED or higher to call gridloom from other threads"
                        .into(),
                ));
            }
        }
        Ok(guard)
    }
}

fn refuse_finalized(library: &Library) -> Result<()> {
    if library.was_finalized() {
        return Err(Error("MPI has already been finalized".into()));
    }
    Ok(())
}
