//! The functions that ask a plan about itself. None of them communicates.

use std::ffi::c_int;

use gridloom::{Method, Schedule};

use super::{Out, Pencil, required, with_plan};
use crate::address::Address;
use crate::backend::Backend;
use crate::boxes::volume;
use crate::choices::Stage;
use crate::code::{Code, Result, require};
use crate::plan::Plan;
use crate::report;
use crate::route::Operation;

/// Writes the `value` that a getter computes from a plan.
fn get<T>(handle: Address, result: Out<T>, value: impl FnOnce(&Plan) -> Result<T>) -> c_int {
    let Some(result) = result else { return Code::InvalidUsage as c_int };
    with_plan(handle, |plan| value(plan).map(|value| _ = result.write(value)))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_element_size(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| Ok(plan.element_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_alloc_size(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| Ok(plan.boxes.allocation()))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_alloc_bytes(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| Ok(plan.boxes.allocation() * plan.element_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_aux_size(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| Ok(aux(plan)))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_aux_bytes(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| Ok(aux(plan) * plan.element_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_aux_size_transpose(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| Ok(aux_of(plan, Operation::Transpose)))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_aux_bytes_transpose(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| Ok(aux_of(plan, Operation::Transpose) * plan.element_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_aux_size_reshape(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| with_bricks(plan, aux_of(plan, Operation::Reshape)))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_aux_bytes_reshape(handle: Address, result: Out<usize>) -> c_int {
    get(handle, result, |plan| {
        with_bricks(plan, aux_of(plan, Operation::Reshape) * plan.element_bytes())
    })
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_z_slab_enabled(handle: Address, result: Out<bool>) -> c_int {
    get(handle, result, |plan| Ok(plan.boxes.is_z_slab))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_y_slab_enabled(handle: Address, result: Out<bool>) -> c_int {
    get(handle, result, |plan| Ok(plan.boxes.is_y_slab))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_executor(handle: Address, result: Out<c_int>) -> c_int {
    get(handle, result, |plan| Ok(plan.arguments.executor as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_precision(handle: Address, result: Out<c_int>) -> c_int {
    get(handle, result, |plan| Ok(plan.arguments.precision as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_backend(handle: Address, result: Out<c_int>) -> c_int {
    get(handle, result, |plan| Ok(plan.backend(Operation::Transpose) as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_reshape_backend(handle: Address, result: Out<c_int>) -> c_int {
    get(handle, result, |plan| with_bricks(plan, plan.backend(Operation::Reshape) as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_platform(handle: Address, result: Out<c_int>) -> c_int {
    get(handle, result, |plan| Ok(plan.config.platform))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_stream(handle: Address, result: Out<Address>) -> c_int {
    get(handle, result, |plan| required(plan.config.is_on_gpu().then_some(plan.config.stream)))
}

/// Returns the size of `aux` for an operation. gridloom never uses `aux`, but programs pass its
/// size to `dtfft_mem_alloc`, which refuses zero.
fn aux_of(plan: &Plan, operation: Operation) -> usize {
    // A program that names no backend gets the sizes of dtFFT's default one, as a single rank does.
    let backend =
        match (plan.arguments.exchange_options(operation).backend, plan.backend(operation)) {
            (Some(Backend::None), _) | (_, Backend::None) => Backend::Datatype,
            (_, backend) => backend,
        };
    let arrays = match (backend.counterpart(), operation) {
        ((.., Schedule::Fused), _) => 2,
        ((.., Schedule::Pipelined), _) => 1,
        ((_, Method::Datatype, _), _) | (_, Operation::Transpose) => 0,
        (_, Operation::Reshape) => 1,
    };
    arrays * plan.boxes.allocation()
}

fn aux(plan: &Plan) -> usize {
    let reshapes = with_bricks(plan, aux_of(plan, Operation::Reshape)).unwrap_or(0);
    plan.boxes.allocation() + reshapes.max(aux_of(plan, Operation::Transpose))
}

/// Returns `value` if the plan was made from bricks, and so can reshape.
fn with_bricks<T>(plan: &Plan, value: T) -> Result<T> {
    require(plan.boxes.has_bricks(), Code::ReshapeNotSupported).map(|()| value)
}

fn pencil_of(plan: &Plan, stage: Stage) -> Result<Pencil> {
    let region = plan.boxes.region(stage).ok_or(Code::InvalidLayout)?;
    let order = plan.boxes.order(stage);
    let (mut starts, mut counts) = ([0; 3], [0; 3]);
    for (place, &axis) in order.iter().enumerate() {
        (starts[place], counts[place]) = (region[axis].start as i32, region[axis].len() as i32);
    }
    let (dim, ndims) = (order[0] as u8 + 1, order.len() as u8);
    Ok(Pencil { dim, ndims, starts, counts, size: volume(region) })
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_pencil(handle: Address, layout: c_int, pencil: Out<Pencil>) -> c_int {
    with_plan(handle, |plan| {
        let pencil = required(pencil)?;
        pencil.write(pencil_of(plan, Stage::from_c(layout).ok_or(Code::InvalidLayout)?)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dtfft_get_local_sizes(
    handle: Address,
    in_starts: *mut i32,
    in_counts: *mut i32,
    out_starts: *mut i32,
    out_counts: *mut i32,
    alloc_size: Out<usize>,
) -> c_int {
    with_plan(handle, |plan| {
        let lists = [in_starts, in_counts, out_starts, out_counts];
        require(
            alloc_size.is_some() || lists.iter().any(|list| !list.is_null()),
            Code::InvalidUsage,
        )?;
        let (input, output) =
            (pencil_of(plan, plan.boxes.input())?, pencil_of(plan, plan.boxes.output)?);
        let values = [input.starts, input.counts, output.starts, output.counts];
        for (list, values) in lists.into_iter().zip(values).filter(|(list, _)| !list.is_null()) {
            // SAFETY: the header requires a list that is not null to have room for each axis.
            unsafe { list.copy_from_nonoverlapping(values.as_ptr(), plan.boxes.ndims) };
        }
        if let Some(alloc_size) = alloc_size {
            alloc_size.write(plan.boxes.allocation());
        }
        Ok(())
    })
}

fn give_list(list: &[i32], len: Out<i8>, start: Out<*const i32>) -> Result<()> {
    require(len.is_some() || start.is_some(), Code::InvalidUsage)?;
    if let Some(len) = len {
        len.write(list.len() as i8);
    }
    if let Some(start) = start {
        start.write(list.as_ptr());
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_dims(handle: Address, ndims: Out<i8>, dims: Out<*const i32>) -> c_int {
    with_plan(handle, |plan| give_list(&plan.dims, ndims, dims))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_grid_dims(handle: Address, ndims: Out<i8>, dims: Out<*const i32>) -> c_int {
    with_plan(handle, |plan| give_list(&plan.grid, ndims, dims))
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_report(handle: Address) -> c_int {
    with_plan(handle, |plan| {
        report::print_plan(plan);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_report_compression(handle: Address) -> c_int {
    with_plan(handle, |plan| report::print_compression(plan))
}
