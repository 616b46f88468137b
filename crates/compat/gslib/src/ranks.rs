//! The communicator of a set-up.

use std::ffi::c_void;

use gridloom::untyped::MpiComm;
use gridloom::{Communicator, Result};
use gridloom_mpi::{Abi, Library};

use crate::call::{Call, invalid, note_rank};

/// The `struct ranks` of `names.c`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Ranks {
    /// Where Fortran's integer or the `MPI_Comm` of a `struct comm` lies. In a `struct comm`, this is the
    /// first place after the rank and the size, which suits a pointer too.
    handle: *const c_void,
    /// The number of ranks, as the caller gives it.
    size: i64,
}

impl Ranks {
    /// The communicator, and on all its ranks or on none, the set-up's other `arguments`. Collective.
    ///
    /// # Safety
    /// `handle` is null, or leads to a live or null communicator. With one rank and no MPI it may lead to anything.
    pub unsafe fn agree<T>(self, call: &Call, arguments: Result<T>) -> Result<(Communicator, T)> {
        // SAFETY: the caller vouches for the handle.
        let comm = unsafe { self.communicator(call) }?;
        note_rank(comm.rank());
        let (given, size) = (self.size, comm.size());
        let arguments = comm.agree(match given == size as i64 {
            true => arguments,
            false => Err(invalid(format!("np is {given}, but the communicator's size is {size}"))),
        })?;
        Ok((comm, arguments))
    }

    /// # Safety
    /// The handle is as [`agree`](Self::agree) needs.
    unsafe fn communicator(self, call: &Call) -> Result<Communicator> {
        if self.handle.is_null() {
            return Err(invalid("the communicator is null"));
        }
        // A gslib that was built without MPI leaves the handle of a `struct comm` unset.
        if self.size == 1 && !call.is_fortran() {
            return Ok(Communicator::solo());
        }
        let Some(mpi) = Library::already_loaded().filter(|mpi| mpi.was_initialized()) else {
            return Ok(Communicator::solo());
        };
        // SAFETY: the handle has the type that this language and ABI give it, and is live or null.
        let given = unsafe {
            match (call.is_fortran(), mpi.abi()) {
                (true, _) => MpiComm::from_fortran(self.handle.cast::<i32>().read()),
                (_, Abi::Mpich) => MpiComm::from_c(self.handle.cast::<u32>().read() as usize),
                _ => MpiComm::from_c(self.handle.cast::<usize>().read()),
            }
        };
        given?.communicator()
    }
}
