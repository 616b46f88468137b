//! A private communicator and the byte messages that travel on it.

use std::ffi::c_int;

use crate::abi::Handle;
use crate::{Error, Result, Runtime};

/// A communicator that gridloom owns, whose errors return instead of aborting.
pub struct Comm {
    runtime: &'static Runtime,
    handle: Handle,
    rank: usize,
    size: usize,
}

/// A message under way. Its memory belongs to MPI until [`Comm::test`] says otherwise.
pub struct Request(Handle);

impl Comm {
    /// Duplicates the caller's communicator. Collective.
    ///
    /// # Safety
    /// `comm` is a live communicator of this MPI.
    pub unsafe fn duplicate(runtime: &'static Runtime, comm: usize) -> Result<Comm> {
        let (original, mut is_inter) = (runtime.library.handle(comm), 0);
        // SAFETY: the caller vouches for the communicator.
        runtime.call(|mpi| unsafe { mpi.MPI_Comm_test_inter(original, &mut is_inter) })?;
        if is_inter != 0 {
            return Err(Error("an intercommunicator cannot be used; merge it first".into()));
        }
        let mut copy = Handle::UNSET;
        // SAFETY: as above.
        runtime.call(|mpi| unsafe { mpi.MPI_Comm_dup(original, &mut copy) })?;
        Comm::adopt(runtime, copy)
    }

    fn adopt(runtime: &'static Runtime, handle: Handle) -> Result<Comm> {
        let library = runtime.library;
        let errors_return = library.handle(library.constants().errors_return);
        let (mut rank, mut size) = (0, 0);
        // SAFETY: MPI has just made the communicator.
        unsafe {
            runtime.call(|mpi| mpi.MPI_Comm_set_errhandler(handle, errors_return))?;
            runtime.call(|mpi| mpi.MPI_Comm_rank(handle, &mut rank))?;
            runtime.call(|mpi| mpi.MPI_Comm_size(handle, &mut size))?;
        }
        Ok(Comm { runtime, handle, rank: rank as usize, size: size as usize })
    }

    /// This process's number.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Joins `mine` from the ranks of this node, in rank order. Collective, with equal lengths.
    pub fn gather_on_node(&self, mine: &[u8]) -> Result<Vec<u8>> {
        let library = self.runtime.library;
        let kind = library.constants().comm_type_shared;
        let info = library.handle(library.constants().info_null);
        let mut part = Handle::UNSET;
        // SAFETY: `self` keeps its communicator alive.
        self.runtime.call(|mpi| unsafe {
            mpi.MPI_Comm_split_type(self.handle, kind, 0, info, &mut part)
        })?;
        let node = Comm::adopt(self.runtime, part)?;
        let (count, byte) = (int(mine.len())?, self.byte());
        let mut all = vec![0; mine.len() * node.size];
        // SAFETY: `all` has room for `count` bytes from each rank.
        self.runtime.call(|mpi| unsafe {
            let (mine, all) = (mine.as_ptr(), all.as_mut_ptr());
            mpi.MPI_Allgather(mine, count, byte, all, count, byte, node.handle)
        })?;
        Ok(all)
    }

    /// Starts to send `len` bytes.
    ///
    /// # Safety
    /// The bytes stay valid and unchanged until the request completes.
    pub unsafe fn send(
        &self,
        data: *const u8,
        len: usize,
        peer: usize,
        tag: u16,
    ) -> Result<Request> {
        let (count, peer, byte) = (int(len)?, int(peer)?, self.byte());
        let mut request = Handle::UNSET;
        // SAFETY: the caller vouches for the memory.
        self.runtime.call(|mpi| unsafe {
            mpi.MPI_Isend(data, count, byte, peer, tag.into(), self.handle, &mut request)
        })?;
        Ok(Request(request))
    }

    /// Starts to receive at most `len` bytes from `peer`, or from anyone.
    ///
    /// # Safety
    /// The bytes stay valid and untouched until the request completes.
    pub unsafe fn receive(
        &self,
        data: *mut u8,
        len: usize,
        peer: Option<usize>,
        tag: u16,
    ) -> Result<Request> {
        let anyone = self.runtime.library.constants().any_source;
        let (count, peer, byte) = (int(len)?, peer.map_or(Ok(anyone), int)?, self.byte());
        let mut request = Handle::UNSET;
        // SAFETY: the caller vouches for the memory.
        self.runtime.call(|mpi| unsafe {
            mpi.MPI_Irecv(data, count, byte, peer, tag.into(), self.handle, &mut request)
        })?;
        Ok(Request(request))
    }

    /// Whether the request has completed.
    pub fn test(&self, request: &mut Request) -> Result<bool> {
        let (ignore, mut done) = (self.runtime.library.constants().status_ignore, 0);
        // SAFETY: the request is MPI's own, or the null request that MPI left on completing it.
        self.runtime.call(|mpi| unsafe { mpi.MPI_Test(&mut request.0, &mut done, ignore) })?;
        Ok(done != 0)
    }

    /// Whether a message with this tag waits, from any rank. Also lets MPI make progress.
    pub fn probe(&self, tag: u16) -> Result<bool> {
        let constants = self.runtime.library.constants();
        let (anyone, ignore, mut found) = (constants.any_source, constants.status_ignore, 0);
        // SAFETY: `self` keeps its communicator alive.
        self.runtime.call(|mpi| unsafe {
            mpi.MPI_Iprobe(anyone, tag.into(), self.handle, &mut found, ignore)
        })?;
        Ok(found != 0)
    }

    fn byte(&self) -> Handle {
        let library = self.runtime.library;
        library.handle(library.constants().byte)
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        // Collective in name only: the standard expects it to be local, and Open MPI and MPICH
        // just drop a reference. After finalization there is nothing left to free.
        // SAFETY: the communicator is ours and is not used again.
        let _ = self.runtime.call(|mpi| unsafe { mpi.MPI_Comm_free(&mut self.handle) });
    }
}

fn int(value: usize) -> Result<c_int> {
    c_int::try_from(value).map_err(|_| Error(format!("{value} is too large for an MPI count")))
}
