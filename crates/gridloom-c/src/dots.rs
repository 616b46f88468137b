//! The C functions for a gather-scatter's dot products.

use std::ffi::c_int;

use gridloom::untyped::{Action, DotCall, Memory, Plan};
use gridloom::{Operator, Reduction, Result};

use crate::boundary::{Array, List, Out, guard_unmasked, invalid};
use crate::handles::Handle;
use crate::runs::action;

/// Reads the action that precedes a product: its operator, and whether it is transposed.
pub fn applied(code: c_int) -> Result<(Operator, bool)> {
    match action(code, 1, None)? {
        Action::Apply(Reduction { operator, is_transposed, .. }) => Ok((operator, is_transposed)),
        _ => Err(invalid("a gather-scatter cannot take that action")),
    }
}

fn dot(
    plan: Handle<Plan>,
    code: Option<c_int>,
    components: usize,
    arrays: [List<Array>; 2],
    [real, imaginary]: [Out<f64>; 2],
) -> c_int {
    let read = || -> Result<DotCall> {
        real.check()?;
        let first = arrays[0].get("the first array", 1)?[0].memory()?;
        let second: Memory =
            arrays[1].get("the second array", 1)?[0].memory_for(first.dtype.map(Into::into))?;
        Ok(DotCall { arrays: [first, second], components, applied: code.map(applied).transpose()? })
    };
    guard_unmasked(|| {
        plan.with(|plan| {
            let call = read().map_err(|reason| plan.refuse(reason))?;
            // SAFETY: the header requires both arrays to be valid, and to be left to the call.
            let product = unsafe { plan.dot(call) }?;
            real.put(product.re)?;
            imaginary.check().map_or(Ok(()), |()| imaginary.put(product.im))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_dot(
    plan: Handle<Plan>,
    components: usize,
    a: List<Array>,
    b: List<Array>,
    real: Out<f64>,
    imaginary: Out<f64>,
) -> c_int {
    dot(plan, None, components, [a, b], [real, imaginary])
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_apply_dot(
    plan: Handle<Plan>,
    code: c_int,
    components: usize,
    values: List<Array>,
    other: List<Array>,
    real: Out<f64>,
    imaginary: Out<f64>,
) -> c_int {
    dot(plan, Some(code), components, [values, other], [real, imaginary])
}
