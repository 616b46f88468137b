//! Reductions, broadcasts, gathers, scatters and sums over shells of Fortran's arrays.

use std::ffi::c_int;

use gridloom::untyped::{self, Plan};
use gridloom::{Error, Layout, Result};

use super::argument::Argument;
use super::extents::placement;
use super::section::Section;
use crate::boundary::{
    List, Out, element, guard_fortran, guard_unmasked, invalid, next_call_is_from_fortran,
};
use crate::collectives::{operator, part, root_call, shell_sums};
use crate::communicators::Comm;
use crate::handles::Handle;

/// Reduces the values with the action `code` or, if that is 0, broadcasts them from `root`.
#[unsafe(no_mangle)]
extern "C" fn gridloom_share_for_fortran(
    comm: Comm,
    code: c_int,
    root: c_int,
    values: &Section,
) -> c_int {
    next_call_is_from_fortran();
    guard_unmasked(|| {
        let (comm, mut argument) = (comm.cloned()?, Argument::list("values", values));
        let memory = argument
            .as_mut()
            .map_err(|error| error.clone())
            .and_then(|it| it.contiguous().memory());
        // SAFETY: the memory is the array that the caller gave to be written, or the copy that `argument` holds.
        unsafe {
            match code {
                0 => untyped::broadcast(
                    &comm,
                    memory.and_then(|it| Ok((it, element(values.dtype)?, root as usize))),
                ),
                _ => untyped::reduce(&comm, memory.and_then(|it| Ok((it, operator(code)?)))),
            }?;
            argument?.write_back();
        }
        Ok(())
    })
}

/// Makes the argument for an array of `layout`, or of its owned points alone.
fn laid_out<'a>(name: &str, array: &'a Section, layout: &Layout) -> Result<Argument<'a>> {
    let mut argument = Argument::new(array, placement(&|| name.into(), array, layout, true)?);
    if argument.is_interior() || !array.is_contiguous() {
        argument.make_copy(name, true)?;
    }
    Ok(argument)
}

/// Makes the argument for the root's array. It is flat, or has the part's lengths, of which it may leave out the 1s.
fn on_root<'a>(whole: &'a Section, lengths: Vec<usize>) -> Result<Argument<'a>> {
    let long = |extents: &[usize]| extents.iter().copied().filter(|&n| n != 1).collect::<Vec<_>>();
    let given = whole.extents();
    if given.len() > 1 && long(given) != long(&lengths) {
        return Err(invalid(format!("whole has the extents {given:?}, but must have {lengths:?}")));
    }
    Argument::list("whole", whole)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gather_for_fortran(
    comm: Comm,
    layout: Handle<Layout>,
    is_scatter: bool,
    array: &Section,
    whole: &Section,
    root: c_int,
    start: List<usize>,
    count: List<usize>,
) -> c_int {
    guard_fortran(|| {
        let (comm, layout, root, mut arguments) =
            (comm.cloned()?, layout.cloned(), root as usize, Vec::new());
        let mut given = || {
            let layout = layout.as_ref().map_err(Error::clone)?;
            let wrong = |_| {
                invalid(
                    "first and last must have an entry for each axis, and be a box within the shape",
                )
            };
            let part = part(layout, &start, &count).map_err(wrong)?;
            arguments.push(laid_out("array", array, layout)?);
            if comm.rank() == root {
                let lengths = part.as_ref().map_or(layout.shape().to_vec(), |part| {
                    part.iter().map(|it| it.len()).collect()
                });
                arguments.push(on_root(whole, lengths.into_iter().rev().collect())?);
            }
            let arrays: Vec<_> = arguments.iter_mut().map(Argument::contiguous).collect();
            root_call(layout, &arrays[0], arrays.get(1), part, root)
        };
        // SAFETY: the memory is that of the caller's arrays or of the copies in `arguments`, and the caller gave
        // the target to be written.
        unsafe {
            untyped::gather_or_scatter(&comm, is_scatter, given())?;
            arguments
                .get_mut(usize::from(!is_scatter))
                .into_iter()
                .for_each(|target| target.write_back());
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_shell_sums_for_fortran(
    plan: Handle<Plan>,
    a: &Section,
    b: &Section,
    lengths: List<f64>,
    width: f64,
    len: usize,
    sums: Out<f64>,
) -> c_int {
    guard_fortran(|| {
        plan.with(|plan| {
            let layout = plan.fft()?.output();
            let mut arguments =
                [("spectrum", a), ("other", b)].map(|(name, it)| laid_out(name, it, layout));
            let [a, b] = arguments
                .each_mut()
                .map(|it| it.as_mut().map_err(|error| error.clone())?.contiguous().memory());
            shell_sums(plan, a.and_then(|a| Ok([a, b?])), (lengths, width), (len, sums))
        })
    })
}
