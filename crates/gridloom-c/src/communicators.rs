//! The C functions for communicators, and for the operations that need only a communicator.

use std::ffi::{c_int, c_void};
use std::ptr;

use gridloom::{Communicator, untyped};

use crate::boundary::{List, Out, guard, guard_unmasked, invalid, out_of_memory};
use crate::handles::Handle;

pub type Comm = Handle<Communicator>;

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_world(made: Out<Comm>) -> c_int {
    guard(|| made.make(|_| Communicator::world()))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_solo(made: Out<Comm>) -> c_int {
    guard(|| made.make(|_| Ok(Communicator::solo())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_from_handle(handle: usize, made: Out<Comm>) -> c_int {
    // SAFETY: the header requires a live `MPI_Comm` of the MPI that the program links.
    guard(|| made.make(|_| unsafe { Communicator::from_mpi(handle) }))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_from_fortran(handle: c_int, made: Out<Comm>) -> c_int {
    // SAFETY: the header requires the Fortran handle of a live communicator.
    guard(|| made.make(|_| unsafe { Communicator::from_mpi_fortran(handle) }))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_threads(
    ranks: usize,
    body: Option<extern "C" fn(Comm, *mut c_void)>,
    argument: *mut c_void,
) -> c_int {
    guard_unmasked(|| {
        let body = body.ok_or_else(|| invalid("the function is null"))?;
        // A pointer cannot be shared between threads, but its address can.
        let argument = argument.expose_provenance();
        let rank = |comm: &Communicator| {
            let handle = Handle::new(comm.clone());
            body(handle, ptr::with_exposed_provenance_mut(argument));
            let _ = handle.destroy();
        };
        Communicator::threads(ranks, rank).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_rank(comm: Comm, rank: Out<usize>) -> c_int {
    guard(|| rank.put(comm.cloned()?.rank()))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_size(comm: Comm, size: Out<usize>) -> c_int {
    guard(|| size.put(comm.cloned()?.size()))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_route(
    comm: Comm,
    records: List<u8>,
    count: usize,
    record_bytes: usize,
    ranks: List<usize>,
    arrived: Out<*mut c_void>,
    arrived_count: Out<usize>,
) -> c_int {
    guard(|| {
        let comm = comm.cloned()?;
        let given = || {
            arrived.check().and(arrived_count.check())?;
            // C++ passes null for ranks whose number is not that of the records.
            let ranks =
                ranks.get("ranks", count).map_err(|_| invalid("each record needs a rank"))?;
            Ok((records.get("records", count.saturating_mul(record_bytes))?, record_bytes, ranks))
        };
        let bytes = untyped::route(&comm, given())?;
        // SAFETY: `malloc` has no preconditions.
        let copy = unsafe { libc::malloc(bytes.len().max(1)) };
        let failure = || out_of_memory(bytes.len(), "the records that arrived");
        // SAFETY: the new allocation has room for all of `bytes`.
        let filled = (!copy.is_null())
            .then(|| unsafe { copy.copy_from(bytes.as_ptr().cast(), bytes.len()) });
        // SAFETY: `copy` is null or from `malloc`, and has not been given to the caller.
        comm.agree(filled.ok_or_else(failure)).inspect_err(|_| unsafe { libc::free(copy) })?;
        arrived.put(copy).and(arrived_count.put(bytes.len() / record_bytes))
    })
}
