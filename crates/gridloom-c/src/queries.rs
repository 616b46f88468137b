//! The C functions that ask a plan about itself.

use std::ffi::{c_char, c_int};

use gridloom::untyped::{Plan, Side};
use gridloom::{Error, ErrorKind, Layout, Pencil, Result};

use crate::boundary::{Out, code_of, element, guard, invalid};
use crate::handles::Handle;
use crate::layouts::LayoutBox;

pub fn checked_side(side: c_int) -> Result<Side> {
    match side {
        0 => Ok(Side::Input),
        1 => Ok(Side::Output),
        2..=4 => Ok(Side::Pencil(Pencil::ALL[side as usize - 2])),
        _ => Err(invalid(format!("{side} is no side"))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_layout(
    plan: Handle<Plan>,
    side: c_int,
    made: Out<Handle<Layout>>,
) -> c_int {
    guard(|| made.make(|_| plan.with(|plan| Ok(plan.layout(checked_side(side)?)?.0.clone()))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_box(plan: Handle<Plan>, side: c_int, found: Out<LayoutBox>) -> c_int {
    guard(|| plan.with(|plan| found.put(LayoutBox::of(plan.layout(checked_side(side)?)?.0))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_dtype(plan: Handle<Plan>, side: c_int, dtype: Out<c_int>) -> c_int {
    guard(|| plan.with(|plan| dtype.put(code_of(plan.layout(checked_side(side)?)?.1))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_workspace_bytes(plan: Handle<Plan>, bytes: Out<usize>) -> c_int {
    guard(|| plan.with(|plan| bytes.put(plan.workspace_bytes())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_describe(plan: Handle<Plan>, text: Out<*const c_char>) -> c_int {
    guard(|| plan.with(|plan| text.put_text(plan.to_string())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_report(plan: Handle<Plan>, json: Out<*const c_char>) -> c_int {
    guard(|| plan.with(|plan| json.put_text(plan.report_json())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_transpose_grid(plan: Handle<Plan>, len: usize, grid: Out<usize>) -> c_int {
    let other = || invalid("the plan is no transpose");
    guard(|| plan.with(|plan| grid.fill(len, plan.grid().ok_or_else(other)?.iter().copied())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_in_place_len(plan: Handle<Plan>, len: Out<usize>) -> c_int {
    guard(|| plan.with(|plan| len.put(plan.fft()?.in_place_len())))
}

/// Fills `values` with the list for `axis`, among the `lists` that an FFT has for its axes.
fn fill_for_axis<T>(
    plan: Handle<Plan>,
    axis: usize,
    len: usize,
    values: Out<T>,
    lists: impl FnOnce(&Plan) -> Result<Vec<Vec<T>>>,
) -> c_int {
    guard(|| {
        let list = plan.with(|plan| lists(plan))?.into_iter().nth(axis);
        values.fill(len, list.ok_or_else(|| invalid("the plan has no such axis"))?.into_iter())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_modes(
    plan: Handle<Plan>,
    axis: usize,
    len: usize,
    modes: Out<isize>,
) -> c_int {
    fill_for_axis(plan, axis, len, modes, |plan| plan.fft()?.try_modes())
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_wavenumbers(
    plan: Handle<Plan>,
    axis: usize,
    length: f64,
    len: usize,
    numbers: Out<f64>,
) -> c_int {
    fill_for_axis(plan, axis, len, numbers, |plan| {
        let fft = plan.fft()?;
        let refusal = |error: Error| match error.kind() {
            ErrorKind::InvalidArgument => {
                invalid(format!("length must be a positive number, not {length}"))
            }
            _ => error,
        };
        fft.wavenumbers(Some(&vec![length; fft.shape().len()])).map_err(refusal)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_weights(
    plan: Handle<Plan>,
    axis: usize,
    len: usize,
    weights: Out<f64>,
) -> c_int {
    fill_for_axis(plan, axis, len, weights, |plan| plan.fft()?.try_weights())
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gather_scatter_len(plan: Handle<Plan>, len: Out<usize>) -> c_int {
    guard(|| plan.with(|plan| len.put(plan.gather_scatter()?.flags().len())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gather_scatter_reserve(
    plan: Handle<Plan>,
    dtype: c_int,
    components: usize,
) -> c_int {
    guard(|| plan.with(|plan| plan.reserve(element(dtype).map(|element| (element, components)))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gather_scatter_flags(
    plan: Handle<Plan>,
    len: usize,
    flags: Out<bool>,
) -> c_int {
    guard(|| plan.with(|plan| flags.fill(len, plan.gather_scatter()?.flags().iter().copied())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gather_scatter_multiplicity(
    plan: Handle<Plan>,
    len: usize,
    members: Out<usize>,
) -> c_int {
    guard(|| {
        plan.with(|plan| members.fill(len, plan.gather_scatter()?.multiplicity()?.into_iter()))
    })
}
