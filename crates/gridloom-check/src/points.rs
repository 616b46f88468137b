//! Values that tell which point of a global array they belong to.

use gridloom::bytemuck::{self, Pod};
use gridloom::{Layout, Result};

use crate::wrong;

/// Calls `visit` with each owned point's place in memory and its position in the whole array. It
/// works from the layout's description alone, and uses none of the library's copies.
fn for_each_point(layout: &Layout, mut visit: impl FnMut(usize, usize)) {
    let (shape, count) = (layout.shape(), layout.count());
    let fastest = layout.order()[shape.len() - 1];
    let step = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let others = || (0..shape.len()).rev().filter(|&axis| axis != fastest);
    let place = |axis: usize, index| (layout.ghosts()[axis].0 + index) * layout.strides()[axis];
    let position = |axis: usize, index| (layout.start()[axis] + index) * step(axis);
    for mut row in 0..others().map(|axis| count[axis]).product() {
        let (mut first_place, mut first_position) = (place(fastest, 0), position(fastest, 0));
        for axis in others() {
            first_place += place(axis, row % count[axis]);
            first_position += position(axis, row % count[axis]);
            row /= count[axis];
        }
        let step = step(fastest);
        (0..count[fastest]).for_each(|i| visit(first_place + i, first_position + i * step));
    }
}

/// Scrambled bytes that differ between positions, and between salts.
fn value<T: Pod>(position: usize, salt: usize) -> T {
    let mut element = T::zeroed();
    let mut state = (position as u64) << 16 ^ salt as u64;
    for bytes in bytemuck::bytes_of_mut(&mut element).chunks_mut(8) {
        state = (state + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        state ^= state >> 32;
        bytes.iter_mut().zip(state.to_le_bytes()).for_each(|(byte, new)| *byte = new);
    }
    element
}

/// Writes the owned points, and nothing else.
pub fn fill<T: Pod>(layout: &Layout, array: &mut [T], salt: usize) {
    for_each_point(layout, |place, position| array[place] = value(position, salt));
}

/// An error unless every owned point has the bits that `fill` gives it.
pub fn verify<T: Pod>(layout: &Layout, array: &[T], salt: usize) -> Result<()> {
    let mut first_wrong = None;
    for_each_point(layout, |place, position| {
        if bytemuck::bytes_of(&array[place]) != bytemuck::bytes_of(&value::<T>(position, salt)) {
            first_wrong.get_or_insert(position);
        }
    });
    first_wrong.map_or(Ok(()), |at| Err(wrong(format!("wrong value at point {at} in C order"))))
}
