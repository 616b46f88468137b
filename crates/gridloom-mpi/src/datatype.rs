//! Derived datatypes that select strided bytes.

use crate::abi::Handle;
use crate::comm::int;
use crate::functions::{Functions, ReturnCode};
use crate::{Comm, Result, Runtime};

/// A datatype, freed when dropped. MPI keeps it for as long as a call still uses it.
pub struct Datatype {
    runtime: &'static Runtime,
    pub(crate) handle: Handle,
}

impl Comm {
    /// A run of `bytes` bytes.
    pub fn contiguous(&self, bytes: usize) -> Result<Datatype> {
        let (count, byte) = (int(bytes)?, self.byte());
        // SAFETY: the old type is predefined.
        derive(self.runtime, |mpi, new| unsafe { mpi.MPI_Type_contiguous(count, byte, new) })
    }
}

impl Datatype {
    /// `count` copies of this type, `stride` bytes apart.
    pub fn repeated(&self, count: usize, stride: usize) -> Result<Datatype> {
        let count = int(count)?;
        // SAFETY: `self` keeps the old type alive.
        derive(self.runtime, |mpi, new| unsafe {
            mpi.MPI_Type_create_hvector(count, 1, stride, self.handle, new)
        })
    }

    /// A copy of this type at each of these byte offsets.
    pub fn placed(&self, offsets: &[isize]) -> Result<Datatype> {
        let count = int(offsets.len())?;
        // SAFETY: `self` keeps the old type alive, and there are `count` offsets.
        derive(self.runtime, |mpi, new| unsafe {
            mpi.MPI_Type_create_hindexed_block(count, 1, offsets.as_ptr(), self.handle, new)
        })
    }

    /// This type with its extent set, so that the next element of an array begins `extent` bytes
    /// on.
    pub fn spaced(&self, extent: usize) -> Result<Datatype> {
        // SAFETY: `self` keeps the old type alive.
        derive(self.runtime, |mpi, new| unsafe {
            mpi.MPI_Type_create_resized(self.handle, 0, extent, new)
        })
    }

    /// Commits the type, so that messages can use it.
    pub fn committed(mut self) -> Result<Datatype> {
        // SAFETY: the type is ours.
        self.runtime.call(|mpi| unsafe { mpi.MPI_Type_commit(&mut self.handle) })?;
        Ok(self)
    }
}

/// Makes an MPI call that creates a type, and returns the type.
fn derive(
    runtime: &'static Runtime,
    create: impl FnOnce(&Functions, *mut Handle) -> ReturnCode,
) -> Result<Datatype> {
    Ok(Datatype { runtime, handle: runtime.get(create)? })
}

impl Drop for Datatype {
    fn drop(&mut self) {
        // SAFETY: the type is ours and is not used again.
        let _ = self.runtime.call(|mpi| unsafe { mpi.MPI_Type_free(&mut self.handle) });
    }
}
