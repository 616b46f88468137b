//! The bounds with which `gridloom_allocate` allocates an array.

use std::ffi::c_int;

use gridloom::untyped::{Bounds, Plan};
use gridloom::{Error, ErrorKind, Layout, Result};

use crate::boundary::{List, Out, guard_fortran, invalid};
use crate::handles::Handle;
use crate::queries::checked_side;

/// The first and the last index along each of an array's `dimensions`.
fn bounds(
    layout: &Layout,
    dimensions: usize,
    fields: Option<c_int>,
    is_local: bool,
) -> Result<Vec<[i64; 2]>> {
    let in_memory = layout.order().iter().rev().zip(Bounds(layout).extents());
    let range = |(&axis, extent): (&usize, usize)| {
        let before = if is_local { 0 } else { layout.start()[axis] };
        let lower = before as i64 + 1 - layout.ghosts()[axis].0 as i64;
        [lower, lower + extent as i64 - 1]
    };
    let mut ranges: Vec<_> = in_memory.map(range).collect();
    let axes = ranges.len();
    if dimensions == 1 + usize::from(fields.is_some()) && axes > 1 {
        ranges = vec![[1, layout.len() as i64]];
    }
    match fields {
        Some(..0) => return Err(invalid("fields cannot be negative")),
        Some(fields) => ranges.push([1, fields.into()]),
        None => {}
    }
    if ranges.len() != dimensions {
        return Err(invalid(format!(
            "array has {dimensions} dimensions, but needs {axes} for the axes, and one more if fields is given"
        )));
    }
    Ok(ranges)
}

/// Gives the bounds for a side of `plan` or, if `side` is null, for `layout`. `fields` may be null too.
#[unsafe(no_mangle)]
extern "C" fn gridloom_bounds_for_fortran(
    plan: Handle<Plan>,
    side: List<c_int>,
    layout: Handle<Layout>,
    fields: List<c_int>,
    is_local: c_int,
    dimensions: usize,
    lower: Out<i64>,
    upper: Out<i64>,
) -> c_int {
    guard_fortran(|| {
        let of_plan = |plan: &Plan, side| match (checked_side(side)?, plan.gather_scatter()) {
            (_, Ok(plan)) => Layout::new(&[plan.flags().len()], &[0], &[plan.flags().len()]),
            (side, _) => Ok(plan.layout(side)?.0.clone()),
        };
        let [side, fields] = [side, fields].map(|it| it.get("", 1).ok().map(|given| given[0]));
        let layout =
            side.map_or_else(|| layout.cloned(), |side| plan.with(|it| of_plan(it, side)))?;
        let ranges = bounds(&layout, dimensions, fields, is_local != 0)?;
        lower.fill(dimensions, ranges.iter().map(|range| range[0]))?;
        upper.fill(dimensions, ranges.iter().map(|range| range[1]))
    })
}

/// Records that Fortran has failed to allocate an array, and returns the status for that.
#[unsafe(no_mangle)]
extern "C" fn gridloom_out_of_memory_for_fortran(elements: f64) -> c_int {
    guard_fortran(|| {
        Err(Error::new(
            ErrorKind::Resources,
            format!("cannot allocate an array of {elements} elements"),
        ))
    })
}
