//! Configuring, creating and destroying plans.

use std::ffi::c_int;
use std::{array, mem, slice};

use gridloom::Communicator;

use super::{Out, Pencil, boundary, required};
use crate::address::Address;
use crate::arguments::{Extent, MpiComm, RawArguments, agree};
use crate::choices::{Executor, Family};
use crate::code::{Code, Result, require};
use crate::config::Config;
use crate::plan::Plan;
use crate::{fortran_comm, handles, report};

#[unsafe(no_mangle)]
extern "C" fn dtfft_create_config(config: Out<Config>) -> c_int {
    boundary(|| {
        required(config)?.write(Config::DEFAULT);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_set_config(config: Option<&Config>) -> c_int {
    boundary(|| required(config)?.make_current())
}

/// Serves all six `dtfft_create_plan_*` of the header. `pencil` is null unless it gives the extent.
#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_dtfft_create_plan(
    family: c_int,
    ndims: i8,
    dims: *const i32,
    pencil: *const Pencil,
    kinds: *const c_int,
    mpi: Option<&MpiComm>,
    precision: c_int,
    effort: c_int,
    executor: c_int,
    handle: Out<Address>,
) -> c_int {
    boundary(|| {
        let mpi = required(mpi)?;
        // SAFETY: the header requires `dims` to have `ndims` entries, and `pencil` to be set.
        let extent = unsafe { extent(ndims, dims, pencil) }
            .and_then(|extent| require(handle.is_some(), Code::InvalidUsage).map(|()| extent));
        // SAFETY: the header has taken the handle from a communicator that MPI has just accepted.
        // With an executor, it requires a kind for each axis.
        let made = unsafe { create(extent, kinds, mpi, [family, precision, effort, executor]) }?;
        required(handle)?.write(made);
        Ok(())
    })
}

/// Serves the Fortran module's `create`. `starts` is null if `counts` is the whole array's shape, and
/// `comm` is null for the world. `refusal` is an error that this rank has already met, or 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_dtfft_create_for_fortran(
    family: c_int,
    ndims: usize,
    starts: Option<&[i32; 3]>,
    counts: &[i32; 3],
    kinds: *const c_int,
    comm: Option<&c_int>,
    precision: c_int,
    effort: c_int,
    executor: c_int,
    refusal: c_int,
    handle: &mut Address,
) -> c_int {
    boundary(|| {
        // SAFETY: dtFFT's manual requires one of the program's communicators.
        let mpi = unsafe { fortran_comm::describe(comm.copied()) }?;
        let counts = *counts;
        let extent = starts.map_or(Extent::Whole(counts), |&starts| Extent::Own { starts, counts });
        let extent = require(handles::find(*handle).is_err(), Code::PlanIsCreated)
            .and(Code::from_c(refusal).map_or(Ok(()), Err))
            .and(require(matches!(ndims, 2 | 3), Code::InvalidNDimensions))
            .map(|()| (ndims, extent));
        // SAFETY: MPI has just accepted the communicator, and the module passes three kinds or none.
        *handle = unsafe { create(extent, kinds, &mpi, [family, precision, effort, executor]) }?;
        Ok(())
    })
}

/// Makes a plan, and returns its handle. Collective, also for a rank whose `extent` is an error.
///
/// # Safety
/// `mpi` has a live communicator. With an executor, `kinds` is null or has an entry for each axis.
unsafe fn create(
    extent: Result<(usize, Extent)>,
    kinds: *const c_int,
    mpi: &MpiComm,
    [family, precision, effort, executor]: [c_int; 4],
) -> Result<Address> {
    // SAFETY: the communicator is live.
    let comm = unsafe { Communicator::from_mpi(mpi.handle) }?;
    let given = extent.and_then(|(ndims, extent)| {
        let has_kinds = !kinds.is_null() && executor != Executor::None as c_int;
        // SAFETY: there is an executor, so there is a kind for each axis.
        let kinds = has_kinds.then(|| unsafe { slice::from_raw_parts(kinds, ndims) }.to_vec());
        let family = required(Family::from_c(family))?;
        Ok(RawArguments { family, ndims, extent, kinds, precision, effort, executor })
    });
    let plan = Plan::new(agree(given, mpi, &comm)?, *mpi, comm)?;
    if plan.config.enable_log.is_on() {
        report::print_plan(&plan);
    }
    Ok(handles::keep(plan))
}

/// Reads the number of axes and the extent. It reads no more than a program must set: not a
/// pencil's `dim` and `size`, nor an unused axis.
///
/// # Safety
/// `dims` is null or has `ndims` entries. `pencil` is null, or has its `ndims` and that many starts
/// and counts set.
unsafe fn extent(ndims: i8, dims: *const i32, pencil: *const Pencil) -> Result<(usize, Extent)> {
    // SAFETY: both pointers are checked for null, and only `ndims` entries of a list are read.
    unsafe {
        let read = |list: *const i32, ndims, unused| {
            array::from_fn(|axis| if axis < ndims { list.add(axis).read() } else { unused })
        };
        if pencil.is_null() {
            require(matches!(ndims, 2 | 3), Code::InvalidNDimensions)?;
            require(!dims.is_null(), Code::InvalidUsage)?;
            return Ok((ndims as usize, Extent::Whole(read(dims, ndims as usize, 1))));
        }
        let ndims = usize::from((*pencil).ndims);
        require(matches!(ndims, 2 | 3), Code::PencilNotInitialized)?;
        let starts = read((&raw const (*pencil).starts).cast(), ndims, 0);
        let counts = read((&raw const (*pencil).counts).cast(), ndims, 1);
        Ok((ndims, Extent::Own { starts, counts }))
    }
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_destroy(handle: Option<&mut Address>) -> c_int {
    boundary(|| {
        let plan = handles::take(mem::take(required(handle)?))?;
        plan.lock().mpi.require_running()
    })
}
