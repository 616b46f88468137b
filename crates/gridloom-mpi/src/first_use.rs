//! A non-blocking barrier on the caller's communicator, before the blocking calls that duplicate
//! it.

use std::ffi::c_int;

use crate::abi::Handle;
use crate::comm::{Request, int};
use crate::{Comm, Error, Result, Runtime};

/// A barrier that completes once all ranks of a communicator have come to use it.
pub struct FirstUseBarrier {
    runtime: &'static Runtime,
    comm: Handle,
    barrier: Request,
}

impl FirstUseBarrier {
    /// Starts the barrier. Collective, but it waits for no rank.
    ///
    /// # Safety
    /// `comm` is a communicator of this MPI that outlives the result.
    pub unsafe fn begin(runtime: &'static Runtime, comm: usize) -> Result<FirstUseBarrier> {
        let (comm, mut is_inter, mut barrier) = (runtime.library.handle(comm), 0, Handle::UNSET);
        // SAFETY: `comm` is live, and the call writes one integer.
        runtime.call(|mpi| unsafe { mpi.MPI_Comm_test_inter(comm, &mut is_inter) })?;
        if is_inter != 0 {
            return Err(Error("an intercommunicator cannot be used; merge it first".into()));
        }
        // SAFETY: `comm` is live, and the call writes one handle.
        runtime.call(|mpi| unsafe { mpi.MPI_Ibarrier(comm, &mut barrier) })?;
        Ok(FirstUseBarrier { runtime, comm, barrier: Request(barrier) })
    }

    /// Whether all ranks have come.
    pub fn is_complete(&mut self) -> Result<bool> {
        self.runtime.test(&mut self.barrier)
    }

    /// Whether this rank of `MPI_COMM_WORLD` is one of the communicator's.
    pub fn includes(&self, world_rank: usize) -> Result<bool> {
        let (runtime, world_rank) = (self.runtime, int(world_rank)?);
        let (mut groups, mut rank): (_, c_int) = ([Handle::UNSET; 2], 0);
        // SAFETY: both communicators are live, and the groups are used only until they are freed.
        unsafe {
            for (comm, group) in
                [runtime.library.handle(runtime.world()), self.comm].into_iter().zip(&mut groups)
            {
                runtime.call(|mpi| mpi.MPI_Comm_group(comm, group))?;
            }
            runtime.call(|mpi| {
                mpi.MPI_Group_translate_ranks(groups[0], 1, &world_rank, groups[1], &mut rank)
            })?;
            groups
                .iter_mut()
                .try_for_each(|group| runtime.call(|mpi| mpi.MPI_Group_free(group)))?;
        }
        // `MPI_UNDEFINED` is negative in every ABI.
        Ok(rank >= 0)
    }

    /// Duplicates the communicator. Collective; it blocks, so the barrier should be complete.
    pub fn duplicate_comm(self) -> Result<Comm> {
        let mut copy = Handle::UNSET;
        // SAFETY: `begin` requires the communicator to outlive `self`.
        self.runtime.call(|mpi| unsafe { mpi.MPI_Comm_dup(self.comm, &mut copy) })?;
        Comm::adopt(self.runtime, copy)
    }
}
