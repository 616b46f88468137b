//! One of the program's own MPI communicators, before gridloom has duplicated it.

use gridloom_mpi::Runtime;

use super::mpi::{callers_runtime, duplicate};
use crate::Result;
use crate::comm::Communicator;

/// An `MPI_Comm` of the program, for a layer that serves another library's interface. Unlike a
/// [`Communicator`], it can be asked for its ranks without a collective call.
#[derive(Clone, Copy)]
pub struct MpiComm {
    runtime: &'static Runtime,
    handle: usize,
}

impl MpiComm {
    /// Takes an `MPI_Comm` that C has passed by value. Where that is an `int`, the upper bits of
    /// `handle` do not count.
    ///
    /// # Safety
    /// `handle` is the null communicator of the MPI in this process, or one that is live whenever the
    /// result is used.
    pub unsafe fn from_c(handle: usize) -> Result<MpiComm> {
        let runtime = callers_runtime()?;
        Ok(MpiComm { runtime, handle: runtime.comm_from_c(handle)? })
    }

    /// Takes the integer by which Fortran knows a communicator.
    ///
    /// # Safety
    /// The communicator is as [`from_c`](Self::from_c) needs.
    pub unsafe fn from_fortran(handle: i32) -> Result<MpiComm> {
        // SAFETY: the C handle is of the same communicator.
        unsafe { MpiComm::from_c(callers_runtime()?.comm_from_fortran(handle)?) }
    }

    /// The `MPI_Comm`, to pass by value to a C function.
    pub fn handle(self) -> usize {
        self.handle
    }

    /// This rank's number, and the number of ranks.
    pub fn rank_and_size(self) -> Result<(usize, usize)> {
        // SAFETY: the communicator is live, and `from_c` has refused the null one.
        Ok(unsafe { self.runtime.rank_and_size(self.handle) }?)
    }

    /// Whether several threads may be in MPI's calls at once.
    pub fn is_thread_multiple(self) -> bool {
        self.runtime.is_thread_multiple()
    }

    /// The communicator that [`Communicator::from_mpi`] gives. Collective.
    pub fn communicator(self) -> Result<Communicator> {
        // SAFETY: the communicator is live.
        unsafe { Communicator::from_mpi(self.handle) }
    }

    /// A new communicator of the same ranks, whose calls never meet those of another. Collective.
    pub fn private_communicator(self) -> Result<Communicator> {
        // SAFETY: the communicator is live, and `from_c` has refused the null one.
        let state = unsafe { duplicate(self.runtime, self.handle) }?;
        Ok(Communicator(state.into()))
    }
}
