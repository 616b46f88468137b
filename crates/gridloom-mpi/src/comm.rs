//! A private communicator and the byte messages that travel on it.

use std::ffi::c_int;

use gridloom_base::memory::Span;

use crate::abi::Handle;
use crate::functions::{Functions, ReturnCode};
use crate::{Error, Result, Runtime};

/// A communicator that gridloom owns, whose errors return instead of aborting.
pub struct Comm {
    pub(crate) runtime: &'static Runtime,
    pub(crate) handle: Handle,
    rank: usize,
    size: usize,
}

/// A message under way. Its memory belongs to MPI until [`Comm::test`] says otherwise.
pub struct Request(pub(crate) Handle);

/// A persistent request: a message that can be sent or received many times.
pub struct Persistent {
    runtime: &'static Runtime,
    handle: Handle,
}

impl Comm {
    /// Makes an MPI call that creates a communicator, and takes ownership of it.
    pub(crate) fn create(
        runtime: &'static Runtime,
        call: impl FnOnce(&Functions, *mut Handle) -> ReturnCode,
    ) -> Result<Comm> {
        let handle = runtime.get(call)?;
        let library = runtime.library;
        let errors_return = library.handle(library.constants().errors_return);
        // SAFETY: MPI has just made the communicator.
        unsafe {
            runtime.call(|mpi| mpi.MPI_Comm_set_errhandler(handle, errors_return))?;
            let rank = runtime.get(|mpi, rank| mpi.MPI_Comm_rank(handle, rank))? as usize;
            let size = runtime.get(|mpi, size| mpi.MPI_Comm_size(handle, size))? as usize;
            Ok(Comm { runtime, handle, rank, size })
        }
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
        let (kind, info) = (self.runtime.library.constants().comm_type_shared, self.no_info());
        // SAFETY: `self` keeps its communicator alive.
        let node = Comm::create(self.runtime, |mpi, node| unsafe {
            mpi.MPI_Comm_split_type(self.handle, kind, 0, info, node)
        })?;
        let (count, byte) = (int(mine.len())?, self.byte());
        let mut all = vec![0; mine.len() * node.size];
        // SAFETY: `all` has room for `count` bytes from each rank.
        self.runtime.call(|mpi| unsafe {
            let (mine, all) = (mine.as_ptr(), all.as_mut_ptr());
            mpi.MPI_Allgather(mine, count, byte, all, count, byte, node.handle)
        })?;
        Ok(all)
    }

    /// This process's number in `MPI_COMM_WORLD`.
    pub fn world_rank(&self) -> Result<usize> {
        let world = self.runtime.world_handle();
        // SAFETY: the world communicator is valid.
        Ok(self.runtime.get(|mpi, rank| unsafe { mpi.MPI_Comm_rank(world, rank) })? as usize)
    }

    /// Overwrites `data` with that of rank 0. Collective, with equal lengths.
    pub fn broadcast(&self, data: &mut [u8]) -> Result<()> {
        let (count, byte) = (int(data.len())?, self.byte());
        // SAFETY: `data` has `count` bytes, and the call blocks until they are written.
        self.runtime
            .call(|mpi| unsafe { mpi.MPI_Bcast(data.as_mut_ptr(), count, byte, 0, self.handle) })
    }

    /// Starts a barrier, whose request completes once all ranks have started theirs.
    pub fn start_barrier(&self) -> Result<Request> {
        // SAFETY: `self` keeps its communicator alive.
        self.begin(|mpi, request| unsafe { mpi.MPI_Ibarrier(self.handle, request) })
    }

    /// Starts to send `data`. The request of a synchronous send completes only once `peer` has
    /// begun to receive it.
    ///
    /// # Safety
    /// The bytes stay valid and unchanged until the request completes.
    pub unsafe fn send(
        &self,
        data: Span,
        peer: usize,
        tag: u16,
        is_synchronous: bool,
    ) -> Result<Request> {
        let (count, peer, byte) = (int(data.len())?, int(peer)?, self.byte());
        let send = if is_synchronous { Functions::MPI_Issend } else { Functions::MPI_Isend };
        // SAFETY: the caller keeps the bytes valid and unchanged until the request completes.
        self.begin(|mpi, request| unsafe {
            send(mpi, data.start(), count, byte, peer, tag.into(), self.handle, request)
        })
    }

    /// Starts to receive a message that fits in `data`, from `peer` or from anyone.
    ///
    /// # Safety
    /// The bytes stay valid and untouched until the request completes.
    pub unsafe fn receive(&self, data: Span, peer: Option<usize>, tag: u16) -> Result<Request> {
        let anyone = self.runtime.library.constants().any_source;
        let (count, peer, byte) = (int(data.len())?, peer.map_or(Ok(anyone), int)?, self.byte());
        // SAFETY: the caller keeps the bytes valid and untouched until the request completes.
        self.begin(|mpi, request| unsafe {
            mpi.MPI_Irecv(data.start(), count, byte, peer, tag.into(), self.handle, request)
        })
    }

    /// Prepares to send `memory`, or to receive into it, again and again.
    pub fn persistent(
        &self,
        is_send: bool,
        memory: Span,
        peer: usize,
        tag: u16,
    ) -> Result<Persistent> {
        let (data, len, tag) = (memory.start(), memory.len(), tag.into());
        let (count, peer, byte) = (int(len)?, int(peer)?, self.byte());
        // SAFETY: the memory is not touched before `Persistent::start`.
        let Request(handle) = self.begin(|mpi, request| unsafe {
            match is_send {
                true => mpi.MPI_Send_init(data, count, byte, peer, tag, self.handle, request),
                false => mpi.MPI_Recv_init(data, count, byte, peer, tag, self.handle, request),
            }
        })?;
        Ok(Persistent { runtime: self.runtime, handle })
    }

    /// Makes an MPI call that creates a request, and returns the request.
    pub(crate) fn begin(
        &self,
        call: impl FnOnce(&Functions, *mut Handle) -> ReturnCode,
    ) -> Result<Request> {
        self.runtime.get(call).map(Request)
    }

    /// Whether the request has completed.
    pub fn test(&self, request: &mut Request) -> Result<bool> {
        self.runtime.test(request)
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

    /// The MPI that this communicator belongs to.
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    pub(crate) fn byte(&self) -> Handle {
        let library = self.runtime.library;
        library.handle(library.constants().byte)
    }

    pub(crate) fn no_info(&self) -> Handle {
        let library = self.runtime.library;
        library.handle(library.constants().info_null)
    }
}

impl Runtime {
    pub(crate) fn test(&self, request: &mut Request) -> Result<bool> {
        let (ignore, mut done) = (self.library.constants().status_ignore, 0);
        // SAFETY: the request is MPI's own, or the null request that MPI left on completing it.
        self.call(|mpi| unsafe { mpi.MPI_Test(&mut request.0, &mut done, ignore) })?;
        Ok(done != 0)
    }
}

impl Persistent {
    /// Sends or receives once more.
    ///
    /// # Safety
    /// The request from the last `start` has completed. Until the new one has, `self` lives, and
    /// the message's memory stays valid and free of conflicting use.
    pub unsafe fn start(&mut self) -> Result<Request> {
        // SAFETY: the persistent request is inactive, and the caller keeps its memory until it
        // completes again.
        self.runtime.call(|mpi| unsafe { mpi.MPI_Start(&mut self.handle) })?;
        Ok(Request(self.handle))
    }
}

impl Drop for Persistent {
    fn drop(&mut self) {
        // SAFETY: the request is ours and is not used again.
        let _ = self.runtime.call(|mpi| unsafe { mpi.MPI_Request_free(&mut self.handle) });
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        // `MPI_Comm_free` is collective in name only: the standard expects it to be local, and Open
        // MPI and MPICH just drop a reference. After finalization there is nothing left to free.
        // SAFETY: the communicator is ours and is not used again.
        let _ = self.runtime.call(|mpi| unsafe { mpi.MPI_Comm_free(&mut self.handle) });
    }
}

/// Converts a count or a rank to MPI's `int`.
pub(crate) fn int(value: usize) -> Result<c_int> {
    c_int::try_from(value).map_err(|_| Error(format!("{value} is too large for an MPI count")))
}
