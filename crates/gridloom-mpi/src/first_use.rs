//! A non-blocking barrier on the caller's communicator, before the blocking calls that duplicate
//! it.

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
        let comm = runtime.library.handle(comm);
        // SAFETY: `comm` is live, and the call writes one integer.
        if runtime.get(|mpi, is_inter| unsafe { mpi.MPI_Comm_test_inter(comm, is_inter) })? != 0 {
            return Err(Error("an intercommunicator cannot be used; merge it first".into()));
        }
        // SAFETY: `comm` is live, and the call writes one handle.
        let barrier = runtime.get(|mpi, request| unsafe { mpi.MPI_Ibarrier(comm, request) })?;
        Ok(FirstUseBarrier { runtime, comm, barrier: Request(barrier) })
    }

    /// Whether all ranks have come.
    pub fn is_complete(&mut self) -> Result<bool> {
        self.runtime.test(&mut self.barrier)
    }

    /// Whether this rank of `MPI_COMM_WORLD` is one of the communicator's.
    pub fn includes(&self, world_rank: usize) -> Result<bool> {
        let (runtime, world_rank) = (self.runtime, int(world_rank)?);
        // SAFETY: both communicators are live, and the groups are used only until they are freed.
        unsafe {
            let group_of = |comm| runtime.get(|mpi, group| mpi.MPI_Comm_group(comm, group));
            let (world, own) = (group_of(runtime.world_handle())?, group_of(self.comm)?);
            let rank = runtime
                .get(|mpi, rank| mpi.MPI_Group_translate_ranks(world, 1, &world_rank, own, rank))?;
            for mut group in [world, own] {
                runtime.call(|mpi| mpi.MPI_Group_free(&mut group))?;
            }
            // `MPI_UNDEFINED` is negative in every ABI.
            Ok(rank >= 0)
        }
    }

    /// Duplicates the communicator. Collective; it blocks, so the barrier should be complete.
    pub fn duplicate_comm(self) -> Result<Comm> {
        // SAFETY: `begin` requires the communicator to outlive `self`.
        Comm::create(self.runtime, |mpi, copy| unsafe { mpi.MPI_Comm_dup(self.comm, copy) })
    }
}
