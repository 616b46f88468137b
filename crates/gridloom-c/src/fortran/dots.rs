//! Dot products of Fortran's arrays, through contiguous copies where sections need them.

use std::ffi::c_int;

use gridloom::untyped::{DotCall, Plan};
use gridloom::{Device, Result};

use super::argument::Argument;
use super::extents::placement_of_values;
use super::runs::checked_components;
use super::section::Section;
use crate::boundary::{Out, guard_unmasked, invalid, next_call_is_from_fortran};
use crate::dots::applied;
use crate::handles::Handle;

fn argument<'a>(
    plan: &Plan,
    name: &str,
    array: &'a Section,
    components: usize,
) -> Result<Argument<'a>> {
    let entries = plan.gather_scatter()?.flags().len();
    let placement = placement_of_values(&|| name.into(), array, entries, components)?;
    let mut argument = Argument::new(array, placement);
    if !array.is_contiguous() {
        if plan.device() != Device::Cpu {
            return Err(invalid(format!(
                "{name} is not contiguous, and a plan on a GPU cannot copy it"
            )));
        }
        argument.make_copy(name, true)?;
    }
    Ok(argument)
}

/// Takes a dot product, after the action `code` on the first array if `is_applied`. `product` gets the real
/// and the imaginary part.
#[unsafe(no_mangle)]
extern "C" fn gridloom_dot_for_fortran(
    plan: Handle<Plan>,
    is_applied: bool,
    code: c_int,
    components: c_int,
    first: &Section,
    second: &Section,
    product: Out<f64>,
) -> c_int {
    let prepare = |plan: &Plan| -> Result<_> {
        let components = checked_components(components)?;
        let names = if is_applied { ["values", "other"] } else { ["a", "b"] };
        let mut first = argument(plan, names[0], first, components)?;
        let mut second = argument(plan, names[1], second, components)?;
        let own = first.contiguous().memory()?;
        let arrays = [own, second.contiguous().memory_for(own.dtype.map(Into::into))?];
        let applied = is_applied.then(|| applied(code)).transpose()?;
        Ok((DotCall { arrays, components, applied }, [first, second]))
    };
    next_call_is_from_fortran();
    guard_unmasked(|| {
        plan.with(|plan| {
            let (mut call, mut arguments) = prepare(plan).map_err(|reason| plan.refuse(reason))?;
            // The copy of a section that is given twice must not keep its values from before the action.
            if first.has_the_elements_of(second) {
                call.arrays[1] = call.arrays[0];
            }
            // SAFETY: the arrays are the caller's, or copies that outlive the call.
            let sum = unsafe { plan.dot(call) }?;
            if is_applied {
                // SAFETY: the caller gave the first array to be written.
                unsafe { arguments[0].write_back() };
            }
            product.fill(2, [sum.re, sum.im].into_iter())
        })
    })
}
