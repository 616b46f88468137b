//! Checks that a Fortran array has the extents that a layout needs. The library checks only
//! lengths, which would let an array with its dimensions in another order pass.

use gridloom::untyped::Bounds;
use gridloom::{Layout, Result};

use super::section::{Placement, Section};
use crate::boundary::invalid;

/// Works out where the array's elements belong among the layout's, or refuses its extents.
/// `may_lack_ghosts` admits an array of the owned points alone.
pub fn placement(
    name: &dyn Fn() -> String,
    array: &Section,
    layout: &Layout,
    may_lack_ghosts: bool,
) -> Result<Placement> {
    // gfortran describes an array from 5 to 3 as one of assumed size.
    if layout.is_empty() && array.len == 0 {
        return Ok(array.packed());
    }
    array.require_known(name)?;
    let (given, stored) = (array.extents(), Bounds(layout).extents());
    if given.starts_with(&stored) {
        return Ok(array.packed());
    }
    // A contiguous array that does not lie as the layout does was allocated without its ghosts.
    let is_section = |owned: &Placement| array.has_strides_of(owned) || !array.is_contiguous();
    if may_lack_ghosts && let Some(owned) = interior(array, layout).filter(is_section) {
        return Ok(owned);
    }
    if is_flat(given, &stored) {
        return Ok(array.packed());
    }
    let axes = stored.len();
    let order: Vec<_> = layout.order().iter().rev().map(|axis| axes - axis).collect();
    Err(invalid(format!(
        "{} has the extents {given:?}, but must have {stored:?}{}: allocate it with the bounds {}{}",
        name(),
        if given.len() > axes { " before those that count fields" } else { "" },
        Bounds(layout),
        match order.is_sorted() {
            true => String::new(),
            false => format!(", along the axes {order:?}"),
        },
    )))
}

/// Tells whether the array is a buffer whose dimensions do not claim to be the layout's: it has
/// fewer, or a column for each field, or more that subdivide the layout's.
fn is_flat(given: &[usize], stored: &[usize]) -> bool {
    fn products(extents: &[usize]) -> impl Iterator<Item = usize> {
        (1..=extents.len()).map(|dimensions| extents[..dimensions].iter().product())
    }
    let subdivides = || products(stored).all(|size| products(given).any(|other| other == size));
    given.len() < stored.len().max(2)
        || given[0] == stored.iter().product::<usize>()
        || (given.len() > stored.len() && subdivides())
}

/// Places the array on the layout's owned points, if it has their extents. Further dimensions count
/// fields.
fn interior(array: &Section, layout: &Layout) -> Option<Placement> {
    let axes = || layout.order().iter().rev().copied();
    let (points, fields) = array.extents().split_at_checked(layout.order().len())?;
    let is_empty = points.contains(&0) && layout.count().contains(&0);
    if !is_empty && !axes().map(|axis| layout.count()[axis]).eq(points.iter().copied()) {
        return None;
    }
    let mut placement = Placement { offset: 0, strides: Default::default(), len: layout.len() };
    for (dimension, axis) in axes().enumerate() {
        placement.strides[dimension] = layout.strides()[axis];
        placement.offset += layout.ghosts()[axis].0 * layout.strides()[axis];
    }
    for (stride, &extent) in placement.strides[points.len()..].iter_mut().zip(fields) {
        (*stride, placement.len) = (placement.len, placement.len.checked_mul(extent)?);
    }
    Some(placement)
}

/// Tells whether the array has the layout's extents but for a longer last one, which a run in place
/// may need.
pub fn has_room(array: &Section, layout: &Layout) -> bool {
    let (given, stored) = (array.extents(), Bounds(layout).extents());
    let last = stored.len() - 1;
    given.starts_with(&stored[..last]) && given.get(last).is_some_and(|&n| n >= stored[last])
}

/// Places a gather-scatter's values, which may have any extents that do not contradict
/// `components`.
pub fn placement_of_values(
    name: &dyn Fn() -> String,
    array: &Section,
    entries: usize,
    components: usize,
) -> Result<Placement> {
    if entries == 0 && array.is_assumed_size() {
        return Ok(array.packed());
    }
    array.require_known(name)?;
    let given = array.extents();
    let leads = (0..given.len()).any(|end| given[..end].iter().product::<usize>() == components);
    if entries > 1 && given.len() > 1 && given.contains(&components) && !leads {
        return Err(invalid(format!(
            "{} has the extents {given:?}, but its {components} components must be the first \
             dimension: allocate it with the bounds (1:{components}, 1:{entries}), or give \
             gridloom_run an array for each",
            name()
        )));
    }
    Ok(array.packed())
}
