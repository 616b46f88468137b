//! What differs between the three binary interfaces: the width of handles and the constants.

use std::ffi::c_int;
use std::fmt;

use crate::Result;

/// The largest `MPI_MAX_ERROR_STRING` or `MPI_MAX_LIBRARY_VERSION_STRING` of any ABI.
pub(crate) const LONGEST_STRING: usize = 8192;

/// A binary interface of MPI.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    /// Open MPI 3 to 5: handles are addresses of exported objects.
    OpenMpi,
    /// MPICH, Intel MPI, MVAPICH and Cray MPICH: handles are integers.
    Mpich,
    /// The standard ABI of MPI 5: handles are small numbers of pointer width.
    Standard,
}

impl fmt::Display for Abi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Abi::OpenMpi => "Open MPI ABI",
            Abi::Mpich => "MPICH ABI",
            Abi::Standard => "MPI-5 standard ABI",
        })
    }
}

/// Room for a handle of either width, so that MPI can write one through a pointer. A narrow handle
/// lies in the first bytes.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Handle(usize);

impl Handle {
    /// The lowest bit of a narrow handle within the word.
    const NARROW_SHIFT: u32 =
        if cfg!(target_endian = "big") { usize::BITS - c_int::BITS } else { 0 };

    pub(crate) fn new(abi: Abi, value: usize) -> Self {
        match abi {
            Abi::Mpich => Handle((value as u32 as usize) << Handle::NARROW_SHIFT),
            Abi::OpenMpi | Abi::Standard => Handle(value),
        }
    }

    /// The handle as the MPICH ABI passes it.
    pub(crate) fn narrow(self) -> c_int {
        (self.0 >> Handle::NARROW_SHIFT) as c_int
    }

    /// The handle as Open MPI and the standard ABI pass it.
    pub(crate) fn wide(self) -> usize {
        self.0
    }
}

/// The values of `mpi.h` that gridloom needs, each named as there without `MPI_`.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Constants {
    pub comm_world: usize,
    pub comm_self: usize,
    pub comm_null: usize,
    pub byte: usize,
    pub info_null: usize,
    pub errors_return: usize,
    pub comm_null_copy_fn: usize,
    pub status_ignore: usize,
    pub any_source: c_int,
    pub comm_type_shared: c_int,
    pub mode_nocheck: c_int,
    pub thread_serialized: c_int,
    pub thread_multiple: c_int,
}

impl Constants {
    /// The constants of `abi`. `address_of` looks up a symbol, since Open MPI's handles are
    /// addresses.
    pub(crate) fn of(abi: Abi, address_of: impl Fn(&str) -> Result<usize>) -> Result<Self> {
        Ok(match abi {
            Abi::OpenMpi => Constants {
                comm_world: address_of("ompi_mpi_comm_world")?,
                comm_self: address_of("ompi_mpi_comm_self")?,
                comm_null: address_of("ompi_mpi_comm_null")?,
                byte: address_of("ompi_mpi_byte")?,
                info_null: address_of("ompi_mpi_info_null")?,
                errors_return: address_of("ompi_mpi_errors_return")?,
                comm_null_copy_fn: address_of("OMPI_C_MPI_COMM_NULL_COPY_FN")?,
                status_ignore: 0,
                any_source: -1,
                comm_type_shared: 0,
                mode_nocheck: 1,
                thread_serialized: 2,
                thread_multiple: 3,
            },
            Abi::Mpich => Constants {
                comm_world: 0x4400_0000,
                comm_self: 0x4400_0001,
                comm_null: 0x0400_0000,
                byte: 0x4c00_010d,
                info_null: 0x1c00_0000,
                errors_return: 0x5400_0001,
                comm_null_copy_fn: 0,
                status_ignore: 1,
                any_source: -2,
                comm_type_shared: 1,
                mode_nocheck: 1024,
                thread_serialized: 2,
                thread_multiple: 3,
            },
            Abi::Standard => Constants {
                comm_world: 0x101,
                comm_self: 0x102,
                comm_null: 0x100,
                byte: 0x247,
                info_null: 0x130,
                errors_return: 0x143,
                comm_null_copy_fn: 0,
                status_ignore: 0,
                any_source: -1,
                comm_type_shared: 221,
                mode_nocheck: 1024,
                thread_serialized: 2048,
                thread_multiple: 4096,
            },
        })
    }
}
