//! Asks MPI about a communicator of a Fortran program. For C, `dtfft.h` does that, but the module is
//! compiled without an MPI.

use std::ffi::c_int;

use gridloom::untyped;
use gridloom_mpi::{Abi, Library, loaded};

use crate::arguments::MpiComm;
use crate::code::{Code, Result, require};

/// `MPI_UNDEFINED`, which is the same in all three ABIs.
const UNDEFINED: c_int = -32766;

type Flag = extern "C" fn(&mut c_int) -> c_int;
/// A communicator is passed as a word. Where it is an `int`, MPI reads the register's lower half.
type Query = unsafe extern "C" fn(usize, &mut c_int) -> c_int;
type List = [c_int; 3];
type CartGet = unsafe extern "C" fn(usize, c_int, &mut List, &mut List, &mut List) -> c_int;

/// Returns a function of the MPI that the program has initialized.
///
/// # Safety
/// `F` is the function's type.
unsafe fn function<F: Copy>(name: &str) -> Result<F> {
    let found = loaded::objects().find_map(|object| {
        let mut has_begun = 0;
        // SAFETY: `MPI_Initialized` has this type, and may be called at any time.
        (unsafe { object.get::<Flag>("MPI_Initialized") }.ok()?)(&mut has_begun);
        // SAFETY: `F` is the function's type, and an MPI that has begun stays loaded.
        Some(*unsafe { object.get::<F>(name) }.ok().filter(|_| has_begun != 0)?)
    });
    found.ok_or(Code::MpiFinalized)
}

/// Describes the communicator that Fortran knows as `comm`, or else the world.
///
/// # Safety
/// `comm` is null or live while MPI runs.
pub unsafe fn describe(comm: Option<c_int>) -> Result<MpiComm> {
    // SAFETY: the fields have the standard's types of these functions.
    let (dims_create, finalized) =
        unsafe { (function("MPI_Dims_create")?, function("MPI_Finalized")?) };
    let library = Library::already_loaded().ok_or(Code::MpiFinalized)?;
    let handle = library.constants().comm_world;
    let mut mpi = MpiComm { handle, ndims: 0, dims: [1; 3], dims_create, finalized };
    mpi.require_running()?;
    if let Some(comm) = comm {
        // SAFETY: the communicator is null, which this refuses, or live.
        let converted = unsafe { untyped::MpiComm::from_fortran(comm) };
        mpi.handle = converted.or(Err(Code::InvalidCommType))?.handle();
    }
    let handle = mpi.handle;
    let ask = |name| -> Result<c_int> {
        let mut answer = 0;
        // SAFETY: each function that is named below is a `Query`, and the communicator is live.
        unsafe { function::<Query>(name)?(handle, &mut answer) };
        Ok(answer)
    };
    require(ask("MPI_Comm_test_inter")? == 0, Code::InvalidCommType)?;
    let cartesian = match library.abi() {
        Abi::OpenMpi => 1,
        Abi::Mpich => 2,
        Abi::Standard => 211,
    };
    mpi.ndims = match ask("MPI_Topo_test")? {
        UNDEFINED => 0,
        topology if topology == cartesian => ask("MPI_Cartdim_get")?,
        _ => -1,
    };
    if (1..=3).contains(&mpi.ndims) {
        let (mut periods, mut place) = ([0; 3], [0; 3]);
        // SAFETY: the communicator is Cartesian, and the lists have room for its dimensions.
        unsafe {
            let get = function::<CartGet>("MPI_Cart_get")?;
            get(handle, mpi.ndims, &mut mpi.dims, &mut periods, &mut place);
        }
    }
    Ok(mpi)
}
