//! Configuring, creating and destroying plans.

use std::ffi::c_int;
use std::{array, mem, slice};

use gridloom::Communicator;

use super::{Out, Pencil, boundary, required};
use crate::arguments::{Extent, Given, Ranks, agree};
use crate::choices::{Executor, Family};
use crate::code::{Code, Result, require};
use crate::config::Config;
use crate::plan::Plan;
use crate::{handles, report};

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

/// Behind all six `dtfft_create_plan_*` of the header. `pencil` is null unless it gives the extent.
#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_dtfft_create_plan(
    family: c_int,
    ndims: i8,
    dims: *const i32,
    pencil: *const Pencil,
    kinds: *const c_int,
    ranks: Option<&Ranks>,
    precision: c_int,
    effort: c_int,
    executor: c_int,
    handle: Out<usize>,
) -> c_int {
    boundary(|| {
        let ranks = required(ranks)?;
        // SAFETY: the header has made it from a communicator that MPI has just accepted.
        let comm = unsafe { Communicator::from_mpi(ranks.handle) }?;
        // SAFETY: the pointers are as the header says.
        let given = unsafe { extent(ndims, dims, pencil) }.and_then(|(ndims, extent)| {
            require(handle.is_some(), Code::InvalidUsage)?;
            let has_kinds = !kinds.is_null() && executor != Executor::None as c_int;
            // SAFETY: there is one for each axis.
            let kinds = has_kinds.then(|| unsafe { slice::from_raw_parts(kinds, ndims) }.to_vec());
            let family = required(Family::from_c(family))?;
            Ok(Given { family, ndims, extent, kinds, precision, effort, executor })
        });
        let plan = Plan::new(agree(given, ranks, &comm)?, *ranks, comm)?;
        if plan.config.log.is_on() {
            report::print_plan(&plan);
        }
        required(handle)?.write(handles::keep(plan));
        Ok(())
    })
}

/// Reads no more than a program must set: not a pencil's `dim` and `size`, nor an unused axis.
///
/// # Safety
/// Each pointer is null or as the header says.
unsafe fn extent(ndims: i8, dims: *const i32, pencil: *const Pencil) -> Result<(usize, Extent)> {
    // SAFETY: as promised; a list has an entry for each axis.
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
extern "C" fn dtfft_destroy(handle: Option<&mut usize>) -> c_int {
    boundary(|| {
        let plan = handles::take(mem::take(required(handle)?))?;
        plan.lock().ranks.require_running()
    })
}
