//! Executing, transposing and reshaping.

use std::ffi::c_int;

use super::{Out, required, unmasked_boundary};
use crate::address::Address;
use crate::arrays::InOut;
use crate::choices::Run;
use crate::code::{Code, Result};
use crate::handles;
use crate::plan::Plan;
use crate::route::Operation::{self, Reshape, Transpose};
use crate::storage::Storage;

fn with_running_plan(handle: Address, body: impl FnOnce(&mut Plan) -> Result<()>) -> c_int {
    let run = |plan: &mut Plan| plan.mpi.require_running().and_then(|()| body(plan));
    unmasked_boundary(|| run(&mut handles::find(handle)?.lock()))
}

fn execute(handle: Address, direction: c_int, arrays: InOut, aux: Address) -> c_int {
    with_running_plan(handle, |plan| {
        let checked = plan.checked_direction(direction, arrays, aux);
        plan.execute(plan.agreed(checked, "dtfft_execute", direction)?, arrays)
    })
}

fn run(
    handle: Address,
    function: &str,
    operation: Operation,
    number: c_int,
    arrays: InOut,
    aux: Address,
) -> c_int {
    with_running_plan(handle, |plan| {
        let checked = plan.checked_route(operation, number, arrays, aux);
        plan.run(plan.agreed(checked, function, number)?, arrays)
    })
}

fn start(
    handle: Address,
    function: &str,
    operation: Operation,
    number: c_int,
    arrays: InOut,
    aux: Address,
    request: Out<Address>,
) -> c_int {
    with_running_plan(handle, |plan| {
        let request = required(request).map(|request| request.write(Address::NULL));
        let checked = request
            .and_then(|request| Ok((request, plan.checked_route(operation, number, arrays, aux)?)));
        let (request, route) = plan.agreed(checked, function, number)?;
        *request = plan.start(route, arrays)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dtfft_execute(
    handle: Address,
    source: Address,
    target: Address,
    direction: c_int,
    aux: Address,
) -> c_int {
    // SAFETY: the header requires arrays of the allocation size, which the program leaves to the run.
    let arrays = unsafe { InOut::new(source, target) };
    execute(handle, direction, arrays, aux)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dtfft_transpose(
    handle: Address,
    source: Address,
    target: Address,
    number: c_int,
    aux: Address,
) -> c_int {
    // SAFETY: the header requires arrays of the allocation size, which the program leaves to the run.
    let arrays = unsafe { InOut::new(source, target) };
    run(handle, "dtfft_transpose", Transpose, number, arrays, aux)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dtfft_transpose_start(
    handle: Address,
    source: Address,
    target: Address,
    number: c_int,
    aux: Address,
    request: Out<Address>,
) -> c_int {
    // SAFETY: the header requires arrays of the allocation size, which the program leaves to the run.
    let arrays = unsafe { InOut::new(source, target) };
    start(handle, "dtfft_transpose_start", Transpose, number, arrays, aux, request)
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_transpose_end(handle: Address, request: Address) -> c_int {
    with_running_plan(handle, |plan| plan.end(Transpose, request))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dtfft_reshape(
    handle: Address,
    source: Address,
    target: Address,
    number: c_int,
    aux: Address,
) -> c_int {
    // SAFETY: the header requires arrays of the allocation size, which the program leaves to the run.
    let arrays = unsafe { InOut::new(source, target) };
    run(handle, "dtfft_reshape", Reshape, number, arrays, aux)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dtfft_reshape_start(
    handle: Address,
    source: Address,
    target: Address,
    number: c_int,
    aux: Address,
    request: Out<Address>,
) -> c_int {
    // SAFETY: the header requires arrays of the allocation size, which the program leaves to the run.
    let arrays = unsafe { InOut::new(source, target) };
    start(handle, "dtfft_reshape_start", Reshape, number, arrays, aux, request)
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_reshape_end(handle: Address, request: Address) -> c_int {
    with_running_plan(handle, |plan| plan.end(Reshape, request))
}

/// Serves the Fortran module's calls on arrays, whose sizes and types it knows. Each list of sizes
/// has the fields of a [`Storage`]. `refusal` is an error that this rank has already met, or 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_dtfft_run_for_fortran(
    handle: Address,
    function: c_int,
    number: c_int,
    source: Address,
    source_sizes: &[usize; 3],
    target: Address,
    target_sizes: &[usize; 3],
    aux: Address,
    refusal: c_int,
    request: Out<Address>,
) -> c_int {
    let storage = [source_sizes, target_sizes].map(|&[bytes, element_bytes, part_bytes]| Storage {
        bytes,
        element_bytes,
        part_bytes,
    });
    // SAFETY: the sizes are from the compiler's descriptors. Where those have none, dtFFT's manual
    // requires the allocation size. The program leaves the arrays to the run.
    let arrays = unsafe { InOut::described(source, target, storage, Code::from_c(refusal)) };
    let run = |name, operation| run(handle, name, operation, number, arrays, aux);
    let start = |name, operation| start(handle, name, operation, number, arrays, aux, request);
    match Run::from_c(function) {
        Some(Run::Execute) => execute(handle, number, arrays, aux),
        Some(Run::Transpose) => run("dtfft_transpose", Transpose),
        Some(Run::Reshape) => run("dtfft_reshape", Reshape),
        Some(Run::TransposeStart) => start("dtfft_transpose_start", Transpose),
        Some(Run::ReshapeStart) => start("dtfft_reshape_start", Reshape),
        None => Code::InvalidUsage as c_int,
    }
}
