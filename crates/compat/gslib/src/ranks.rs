//! The communicator of a set-up.

use std::ffi::c_void;

use gridloom::untyped::MpiComm;
use gridloom::{Communicator, Result};
use gridloom_mpi::{Abi, Library};

use crate::call::{Call, invalid, note_rank};

/// The `struct ranks` of `names.c`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct GivenRanks {
    /// Where Fortran's integer or the `MPI_Comm` of a `struct comm` lies.
    handle: *const c_void,
    /// The number of ranks, as the caller gives it.
    size: i64,
}

pub struct Ranks {
    pub comm: Communicator,
    /// The program's `MPI_Comm`, or 0 without MPI.
    handle: usize,
}

/// The bytes of a `struct comm`, for any `uint` and any MPI.
pub type StructComm = [u64; 3];

impl GivenRanks {
    /// The ranks, and on all of them or on none, the set-up's other `arguments`. Collective.
    ///
    /// # Safety
    /// `handle` is null, or leads to a live or null communicator. With one rank in C, or with no MPI, it may
    /// lead to any value.
    pub unsafe fn agree<T>(self, call: &Call, arguments: Result<T>) -> Result<(Ranks, T)> {
        // SAFETY: the caller vouches for the handle.
        let ranks = unsafe { self.read(call) }?;
        note_rank(ranks.comm.rank());
        let (given, size) = (self.size, ranks.comm.size());
        let arguments = ranks.comm.agree(match given == size as i64 {
            true => arguments,
            false => Err(invalid(format!("np is {given}, but the communicator's size is {size}"))),
        })?;
        Ok((ranks, arguments))
    }

    /// # Safety
    /// The handle is as [`agree`](Self::agree) needs.
    unsafe fn read(self, call: &Call) -> Result<Ranks> {
        if self.handle.is_null() {
            return Err(invalid("the communicator is null"));
        }
        let Some(mpi) = Library::already_loaded().filter(|mpi| mpi.was_initialized()) else {
            return Ok(Ranks { comm: Communicator::solo(), handle: 0 });
        };
        // SAFETY: the handle has the type that this language and ABI give it, and is used only if it is live or null.
        unsafe {
            let handle = match (call.is_fortran(), mpi.abi()) {
                (true, _) => MpiComm::from_fortran(self.handle.cast::<i32>().read())?.handle(),
                (_, Abi::Mpich) => self.handle.cast::<u32>().read() as usize,
                _ => self.handle.cast::<usize>().read(),
            };
            // A gslib that was built without MPI leaves the handle of a `struct comm` unset.
            let is_alone = self.size == 1 && !call.is_fortran();
            let comm = if is_alone {
                Communicator::solo()
            } else {
                MpiComm::from_c(handle)?.communicator()?
            };
            Ok(Ranks { comm, handle })
        }
    }
}

impl Ranks {
    /// The rank, the size and the `MPI_Comm`. Low bytes come first, so a word can hold a shorter number.
    pub fn as_struct(&self, call: &Call) -> StructComm {
        let [rank, size, handle] =
            [self.comm.rank(), self.comm.size(), self.handle].map(|number| number as u64);
        if call.integer_bytes == 8 { [rank, size, handle] } else { [rank | size << 32, handle, 0] }
    }
}
