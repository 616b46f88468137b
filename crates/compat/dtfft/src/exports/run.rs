//! Executing, transposing and reshaping.

use std::ffi::c_int;

use super::{Out, required, unmasked_boundary};
use crate::code::Result;
use crate::handles;
use crate::plan::Plan;
use crate::route::Operation;
use crate::runner::Arrays;

fn with_running_plan(handle: usize, body: impl FnOnce(&mut Plan) -> Result<()>) -> c_int {
    let run = |plan: &mut Plan| plan.ranks.require_running().and_then(|()| body(plan));
    unmasked_boundary(|| run(&mut handles::find(handle)?.lock()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dtfft_execute(
    handle: usize,
    source: usize,
    target: usize,
    direction: c_int,
    aux: usize,
) -> c_int {
    // SAFETY: that is what the header asks of the arrays.
    let arrays = unsafe { Arrays::new(source, target) };
    with_running_plan(handle, |plan| {
        let checked = plan.checked_direction(direction, arrays, aux);
        plan.execute(plan.agreed(checked, "dtfft_execute", direction)?, arrays)
    })
}

/// The blocking call of an operation, its start and its end.
macro_rules! moves {
    ($operation:expr, $run:ident, $start:ident, $end:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $run(
            handle: usize,
            source: usize,
            target: usize,
            number: c_int,
            aux: usize,
        ) -> c_int {
            // SAFETY: that is what the header asks of the arrays.
            let arrays = unsafe { Arrays::new(source, target) };
            with_running_plan(handle, |plan| {
                let checked = plan.checked_route($operation, number, arrays, aux);
                plan.run(plan.agreed(checked, stringify!($run), number)?, arrays)
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $start(
            handle: usize,
            source: usize,
            target: usize,
            number: c_int,
            aux: usize,
            request: Out<usize>,
        ) -> c_int {
            // SAFETY: as above.
            let arrays = unsafe { Arrays::new(source, target) };
            with_running_plan(handle, |plan| {
                let checked = required(request).map(|at| at.write(0)).and_then(|request| {
                    Ok((request, plan.checked_route($operation, number, arrays, aux)?))
                });
                let (request, route) = plan.agreed(checked, stringify!($start), number)?;
                *request = plan.start(route, arrays)?;
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(handle: usize, request: usize) -> c_int {
            with_running_plan(handle, |plan| plan.end($operation, request))
        }
    };
}

moves!(Operation::Transpose, dtfft_transpose, dtfft_transpose_start, dtfft_transpose_end);
moves!(Operation::Reshape, dtfft_reshape, dtfft_reshape_start, dtfft_reshape_end);
