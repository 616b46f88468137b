//! Executing, transposing and reshaping.

use std::ffi::c_int;

use super::{Out, required, unmasked_boundary};
use crate::address::Address;
use crate::arrays::InOut;
use crate::code::Result;
use crate::handles;
use crate::plan::Plan;
use crate::route::Operation;

fn with_running_plan(handle: Address, body: impl FnOnce(&mut Plan) -> Result<()>) -> c_int {
    let run = |plan: &mut Plan| plan.mpi.require_running().and_then(|()| body(plan));
    unmasked_boundary(|| run(&mut handles::find(handle)?.lock()))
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
    with_running_plan(handle, |plan| {
        let checked = plan.checked_direction(direction, arrays, aux);
        plan.execute(plan.agreed(checked, "dtfft_execute", direction)?, arrays)
    })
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
    run(handle, "dtfft_transpose", Operation::Transpose, number, arrays, aux)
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
    start(handle, "dtfft_transpose_start", Operation::Transpose, number, arrays, aux, request)
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_transpose_end(handle: Address, request: Address) -> c_int {
    with_running_plan(handle, |plan| plan.end(Operation::Transpose, request))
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
    run(handle, "dtfft_reshape", Operation::Reshape, number, arrays, aux)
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
    start(handle, "dtfft_reshape_start", Operation::Reshape, number, arrays, aux, request)
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_reshape_end(handle: Address, request: Address) -> c_int {
    with_running_plan(handle, |plan| plan.end(Operation::Reshape, request))
}
