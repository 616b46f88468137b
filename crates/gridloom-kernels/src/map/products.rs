//! Sums of pairwise products of fields, point by point.

use std::iter::zip;

use num_complex::Complex64;

use super::MapBlock;
use super::value::Value;

/// All terms go through this much of each field together, so that it stays in the L1 cache.
const STRIP_BYTES: usize = 2 << 10;

/// The product of a coefficient and two fields.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Term {
    /// The coefficient, which is real if the fields are.
    pub coefficient: Complex64,
    /// The indices of the two fields among the inputs.
    pub fields: [usize; 2],
}

/// Makes each output the sum of its row's terms.
#[inline(always)]
pub(super) fn sum<V: Value>(rows: &[Vec<Term>], block: &MapBlock, inputs: &[V], outputs: &mut [V]) {
    let (points, strip) = (block.region.volume(), STRIP_BYTES / size_of::<V>());
    for first in (0..points).step_by(strip) {
        let range = first..points.min(first + strip);
        for (terms, output) in zip(rows, outputs.chunks_mut(block.field_stride)) {
            let sums = &mut output[range.clone()];
            if terms.is_empty() {
                sums.fill(V::zeroed());
            }
            for (index, term) in terms.iter().enumerate() {
                let [a, b] =
                    term.fields.map(|field| &inputs[field * block.field_stride..][range.clone()]);
                let (c, each) = (V::nearest(term.coefficient), zip(&mut *sums, zip(a, b)));
                match index {
                    0 => each.for_each(|(sum, (&a, &b))| *sum = c * a * b),
                    _ => each.for_each(|(sum, (&a, &b))| *sum = *sum + c * a * b),
                }
            }
        }
    }
}
