//! Values that tell which point of a global array they belong to.

use gridloom::bytemuck::{self, Pod};
use gridloom::{Layout, Result};

use crate::wrong;

/// Calls `visit` with the offset in memory, and the index in the whole array, of the first point of
/// each owned row along the fastest axis. It works from the layout's description alone, and uses none
/// of the library's copies.
pub(crate) fn for_each_row(layout: &Layout, mut visit: impl FnMut(usize, &[usize])) {
    let (mut count, mut index) = (layout.count().to_vec(), layout.start().to_vec());
    let along = &mut count[fastest_axis(layout)];
    *along = 1.min(*along);
    for mut row in 0..count.iter().product() {
        let mut offset = 0;
        for &axis in layout.order().iter().rev() {
            offset += (layout.ghosts()[axis].0 + row % count[axis]) * layout.strides()[axis];
            index[axis] = layout.start()[axis] + row % count[axis];
            row /= count[axis];
        }
        visit(offset, &index);
    }
}

pub(crate) fn fastest_axis(layout: &Layout) -> usize {
    layout.order()[layout.order().len() - 1]
}

/// Calls `visit` with each owned point's offset in memory and its position in the whole array.
fn for_each_point(layout: &Layout, mut visit: impl FnMut(usize, usize)) {
    let (shape, fastest) = (layout.shape(), fastest_axis(layout));
    let step: usize = shape[fastest + 1..].iter().product();
    for_each_row(layout, |offset, index| {
        let position = index.iter().zip(shape).fold(0, |before, (i, n)| before * n + i);
        (0..layout.count()[fastest]).for_each(|i| visit(offset + i, position + i * step));
    });
}

/// Scrambled bytes that differ between positions, and between salts.
fn value<T: Pod>(position: usize, salt: usize) -> T {
    let mut element = T::zeroed();
    let mut state = (position as u64) << 16 ^ salt as u64;
    for bytes in bytemuck::bytes_of_mut(&mut element).chunks_mut(8) {
        state = (state + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        state ^= state >> 32;
        bytes.copy_from_slice(&state.to_le_bytes()[..bytes.len()]);
    }
    element
}

/// Gives each owned point a value made from its position and `salt`, and writes nothing else.
pub fn fill<T: Pod>(layout: &Layout, array: &mut [T], salt: usize) {
    for_each_point(layout, |offset, position| array[offset] = value(position, salt));
}

/// Fails unless every owned point has the bits that `fill` gives it.
pub fn verify<T: Pod>(layout: &Layout, array: &[T], salt: usize) -> Result<()> {
    let mut first_wrong = None;
    for_each_point(layout, |offset, position| {
        if bytemuck::bytes_of(&array[offset]) != bytemuck::bytes_of(&value::<T>(position, salt)) {
            first_wrong.get_or_insert(position);
        }
    });
    first_wrong.map_or(Ok(()), |at| Err(wrong(format!("wrong value at point {at} in C order"))))
}
