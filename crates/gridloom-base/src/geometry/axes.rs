//! Small values with one entry per axis. They live on the stack, so that using them allocates
//! nothing.

use tinyvec::ArrayVec;

use super::{AxisList, ByAxis};
use crate::Result;
use crate::error::require;

/// The most axes that an array can have.
pub const MAX_AXES: usize = 8;

/// A number for each axis, or a list of axes.
pub type Dims = ArrayVec<[usize; MAX_AXES]>;

/// The same number for each of `axes` axes.
#[inline]
pub fn filled(value: usize, axes: usize) -> Dims {
    Dims::from_array_len([value; MAX_AXES], axes)
}

/// Checks the global shape of an array.
pub fn checked_shape(shape: &[usize]) -> Result<Dims> {
    require!(
        (1..=MAX_AXES).contains(&shape.len()),
        "an array must have 1 to {MAX_AXES} axes, not {}",
        shape.len()
    );
    require!(
        checked_volume(shape).is_some(),
        "shape {:?} has too many elements to index",
        ByAxis(shape)
    );
    Ok(shape.iter().copied().collect())
}

/// The product of the lengths, unless it or a stride could overflow once counted in bytes.
pub fn checked_volume(lengths: &[usize]) -> Option<usize> {
    const LIMIT: usize = isize::MAX as usize / 64;
    let mut nonzero = lengths.iter().filter(|&&length| length > 0);
    let bound = nonzero.try_fold(1usize, |product, &length| product.checked_mul(length))?;
    (bound <= LIMIT).then(|| lengths.iter().product())
}

/// Checks a memory order: every axis once, slowest first.
pub fn checked_order(order: &[usize], axes: usize) -> Result<Dims> {
    require!(
        order.len() == axes && (0..axes).all(|axis| order.contains(&axis)),
        "order {:?} must list each of the {axes} axes once",
        AxisList { list: order, axes: order.len() }
    );
    Ok(order.iter().copied().collect())
}

/// The strides of a dense array whose axes lie in memory as `order` lists them, slowest first.
#[inline]
pub fn dense_strides(lengths: &[usize], order: &[usize]) -> Dims {
    adjusted_strides(lengths, order, |_, stride| stride)
}

/// The strides of an array in `order` that may have gaps. `widen(axis, stride)` gets the least
/// stride that an axis can have, and returns the one to use.
pub fn adjusted_strides(
    lengths: &[usize],
    order: &[usize],
    widen: impl Fn(usize, usize) -> usize,
) -> Dims {
    let mut strides = filled(0, lengths.len());
    let mut stride = 1;
    for &axis in order.iter().rev() {
        strides[axis] = widen(axis, stride);
        stride = strides[axis] * lengths[axis].max(1);
    }
    strides
}
