//! Memory that other ranks may read with one-sided calls.

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::abi::Handle;
use crate::comm::int;
use crate::{Comm, Request, Result, Runtime};

/// The windows not yet freed, oldest first. MPICH aborts if any is left when it is finalized.
static OPEN: Mutex<Vec<(&Runtime, Handle)>> = Mutex::new(Vec::new());

/// A window that is open for passive access by all ranks. One that is dropped without
/// [`free`](Self::free) is left to [`free_all`](Self::free_all).
pub struct Window {
    runtime: &'static Runtime,
    handle: Handle,
    address: usize,
    bytes: usize,
}

impl Comm {
    /// Whether a window made on this communicator can collide with one that the node's other ranks
    /// make at the same time. Open MPI before 5 names a window's backing file by a number that
    /// disjoint communicators can have in common.
    pub fn windows_can_collide(&self) -> Result<bool> {
        let version = self.runtime.library.version();
        let is_affected =
            ["Open MPI v3.", "Open MPI v4."].iter().any(|old| version.starts_with(old));
        Ok(is_affected && self.size() < self.runtime.world_size()?)
    }

    /// A window with `bytes` bytes on this rank. Collective.
    pub fn window(&self, bytes: usize) -> Result<Window> {
        let runtime = self.runtime;
        let constants = runtime.library.constants();
        let errors_return = runtime.library.handle(constants.errors_return);
        let (info, mut start, mut handle) = (self.no_info(), null_mut(), Handle::default());
        // SAFETY: `self` keeps its communicator alive, and the window is the one just made.
        unsafe {
            runtime.call(|mpi| {
                mpi.MPI_Win_allocate(bytes, 1, info, self.handle, &mut start, &mut handle)
            })?;
            open().push((runtime, handle));
            runtime.call(|mpi| mpi.MPI_Win_set_errhandler(handle, errors_return))?;
            runtime.call(|mpi| mpi.MPI_Win_lock_all(constants.mode_nocheck, handle))?;
        }
        Ok(Window { runtime, handle, address: start.expose_provenance(), bytes })
    }
}

impl Window {
    /// The size of this rank's memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// This rank's memory, which lasts until the window is freed or MPI is finalized.
    pub fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// Makes this rank's writes to its memory visible to those who read the window.
    pub fn sync(&self) -> Result<()> {
        // SAFETY: `self` keeps the window alive and locked.
        self.runtime.call(|mpi| unsafe { mpi.MPI_Win_sync(self.handle) })
    }

    /// Starts to read `len` bytes from `offset` in the memory of `peer`.
    ///
    /// # Safety
    /// The peer has those bytes, and `to` stays valid and untouched until the request completes.
    pub unsafe fn get(
        &self,
        to: *mut u8,
        len: usize,
        peer: usize,
        offset: usize,
    ) -> Result<Request> {
        let byte = self.runtime.library.handle(self.runtime.library.constants().byte);
        let (count, peer) = (int(len)?, int(peer)?);
        // SAFETY: `self` keeps the window alive and locked, `peer` has `len` bytes at `offset`, and
        // the caller keeps `to` until the request completes.
        let request = self.runtime.get(|mpi, request| unsafe {
            mpi.MPI_Rget(to, count, byte, peer, offset, count, byte, self.handle, request)
        })?;
        Ok(Request(request))
    }

    /// Frees the window. Collective; it waits for the other ranks.
    pub fn free(self) -> Result<()> {
        open().retain(|(_, other)| other.wide() != self.handle.wide());
        free(self.runtime, self.handle)
    }

    /// Frees the windows that are left, at the start of `MPI_Finalize`. Collective. The ranks made
    /// their windows together, so they can free them in the same order.
    pub fn free_all() {
        for (runtime, handle) in open().drain(..) {
            let _ = free(runtime, handle);
        }
    }
}

fn open() -> MutexGuard<'static, Vec<(&'static Runtime, Handle)>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn free(runtime: &Runtime, mut handle: Handle) -> Result<()> {
    // SAFETY: the window is locked, and is freed once.
    unsafe {
        runtime.call(|mpi| mpi.MPI_Win_unlock_all(handle))?;
        runtime.call(|mpi| mpi.MPI_Win_free(&mut handle))
    }
}
