//! Cosine and sine transforms of vectors of lines in their work buffers. A complex line counts as two
//! real lines.

use std::collections::BTreeSet;

use super::access::LineGroup;
use super::fourier::FourierLanes;
use super::vector::{Vector, simd_loop};
use crate::fft::fourier::rounded;
use crate::fft::prefetcher::Prefetcher;
use crate::fft::trig::{Sum, Trig};

/// The sparse matrices around a Fourier transform. In a work buffer the line follows that
/// transform's own bytes, first its real parts and then any imaginary ones. A matrix that only
/// permutes a real line becomes the offsets at which that is loaded or stored.
pub(super) struct TrigLanes<V: Vector> {
    before: Matrix<V>,
    after: Matrix<V>,
    /// The byte offset in a work buffer of each real of the input, and of the output.
    pub offsets: [Vec<u32>; 2],
    points: usize,
    /// The reals in an element: 1, or 2 for complex data.
    parts: usize,
}

/// One of the sparse matrices of a [`Trig`].
struct Matrix<V: Vector> {
    /// Each row, with the byte offsets of its terms as its indices, and the offset of its result.
    rows: Vec<(Sum<V::Real>, u32)>,
    has_second_terms: bool,
}

impl<V: Vector> TrigLanes<V> {
    pub fn new(core: &FourierLanes<V>, trig: Trig<V::Real>, parts: usize) -> Self {
        let points = trig.after.len();
        let offset = |index: usize| (core.bytes + index * size_of::<V>()) as u32;
        let line: Vec<_> = (0..points).map(offset).collect();
        let in_line = || (0..points * parts).map(|at| offset(at % parts * points + at / parts));
        let mut before = Matrix::new(&trig.before, &line, &core.input_offsets);
        let mut after = Matrix::new(&trig.after, &core.output_offsets, &line);
        let mut offsets = [in_line().collect::<Vec<_>>(), in_line().collect()];
        if parts == 1 && before.is_permutation(points) {
            before.rows.sort_unstable_by_key(|(sum, _)| sum.indices[0]);
            offsets[0] = before.rows.drain(..).map(|(_, result)| result).collect();
        }
        if parts == 1 && after.is_permutation(points) {
            offsets[1] = after.rows.drain(..).map(|(sum, _)| sum.indices[0]).collect();
        }
        TrigLanes { before, after, offsets, points, parts }
    }

    /// The bytes that the line adds to a work buffer.
    pub fn bytes(&self) -> usize {
        (self.points * self.parts).next_multiple_of(4) * size_of::<V>()
    }

    /// Transforms the line in each work buffer.
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned for `V`, and has the bytes of `core` and
    /// of the line, which nobody else uses.
    pub unsafe fn run(
        &self,
        core: &FourierLanes<V>,
        group: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        for part in 0..self.parts {
            let skipped = part * self.points * size_of::<V>();
            // SAFETY: the caller lends the work buffers, in which the matrices' offsets lie for
            // either part.
            unsafe {
                self.before.apply(group, [skipped, 0], prefetcher);
                core.run(group, [false; 2], prefetcher);
                self.after.apply(group, [0, skipped], prefetcher);
            }
        }
    }
}

impl<V: Vector> Matrix<V> {
    /// The matrix of `sums`, from the reals at the offsets `from` to those at `to`.
    fn new(sums: &[Sum<V::Real>], from: &[u32], to: &[u32]) -> Self {
        let placed =
            |sum: &Sum<_>| Sum { indices: sum.indices.map(|it| from[it as usize]), ..*sum };
        Matrix {
            rows: sums.iter().map(placed).zip(to.iter().copied()).collect(),
            has_second_terms: sums.iter().any(|sum| sum.weights[1] != rounded(0.0)),
        }
    }

    /// Whether the matrix only reorders so many reals.
    fn is_permutation(&self, points: usize) -> bool {
        let terms: BTreeSet<_> = self.rows.iter().map(|(sum, _)| sum.indices[0]).collect();
        [self.rows.len(), terms.len()] == [points; 2]
            && self.rows.iter().all(|(sum, _)| sum.weights == [rounded(1.0), rounded(0.0)])
    }

    /// Multiplies each vector of lines by the matrix. Its terms and its results lie so many bytes
    /// past their offsets.
    ///
    /// # Safety
    /// The processor has `V`, and each work buffer has an aligned, unshared vector at those places.
    unsafe fn apply(&self, group: &LineGroup, skipped: [usize; 2], prefetcher: &mut Prefetcher) {
        let (rows, has_second_terms) = (&self.rows[..], self.has_second_terms);
        // SAFETY: the processor has `V`, and the caller lends a vector at each offset.
        unsafe {
            simd_loop!(V, prefetcher => {
                let &LineGroup { start, stride, vectors } = group;
                let [from, to] = skipped.map(|bytes| start.add(bytes).cast::<V>());
                for (sum, result) in rows {
                    prefetcher.issue(vectors.div_ceil(2));
                    let [first, second] = sum.indices.map(|offset| from.byte_add(offset as usize));
                    let (a, b) = (V::splat(sum.weights[0]), V::splat(sum.weights[1]));
                    let (result, mut at) = (to.byte_add(*result as usize), 0);
                    while at < vectors * stride {
                        let mut value = *first.byte_add(at) * a;
                        if has_second_terms {
                            value = (*second.byte_add(at)).mul_add(b, value);
                        }
                        *result.byte_add(at) = value;
                        at += stride;
                    }
                }
            })
        }
    }
}
