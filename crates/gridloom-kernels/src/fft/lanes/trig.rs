//! Cosine and sine transforms of lines that lie side by side. A complex line counts as two real
//! lines.

use super::access::{LineGroup, SideBySide};
use super::fourier::FourierLanes;
use super::vector::{Vector, lanes, simd_loop};
use crate::fft::fourier::rounded;
use crate::fft::lines::{Batch, LineTransform, Lines};
use crate::fft::prefetcher::Prefetcher;
use crate::fft::trig::{Sum, Trig};

pub(super) struct TrigLanes<V: Vector> {
    core: FourierLanes<V>,
    before: Matrix<V>,
    after: Matrix<V>,
    /// The reals in an element: 1, or 2 for complex data.
    parts: usize,
}

/// One of the sparse matrices of a [`Trig`].
struct Matrix<V: Vector> {
    sums: Vec<Sum<V::Real>>,
    has_second_terms: bool,
}

impl<V: Vector> TrigLanes<V> {
    pub fn new(core: FourierLanes<V>, trig: Trig<V::Real>, parts: usize) -> Self {
        let matrix = |sums: Vec<Sum<V::Real>>| Matrix {
            has_second_terms: sums.iter().any(|sum| sum.weights[1] != rounded(0.0)),
            sums,
        };
        TrigLanes { core, before: matrix(trig.before), after: matrix(trig.after), parts }
    }
}

impl<V: Vector> LineTransform for TrigLanes<V> {
    fn lanes(&self) -> Option<usize> {
        Some(lanes::<V>())
    }

    fn can_transpose(&self) -> bool {
        false
    }

    fn scratch_bytes(&self) -> usize {
        self.core.scratch_bytes()
    }

    unsafe fn apply(
        &self,
        Batch { from, to, lines, scratch }: &Batch,
        prefetcher: &mut Prefetcher,
    ) {
        let group = LineGroup::of_one(scratch.start());
        let [input, output] = [&self.core.input_offsets, &self.core.output_offsets]
            .map(|offsets| group.points(offsets));
        let vectors = (lines * self.parts).div_ceil(lanes::<V>());
        for column in (0..vectors).map(|vector| vector * size_of::<V>()) {
            // SAFETY: `plan` chose `V` for this processor. The batch lends whole vectors of lines
            // side by side, and the core's work buffer. The matrices index only within a line and
            // within that buffer.
            unsafe {
                let rows = |lines: &Lines| {
                    let (addresses, distance) =
                        (lines.addresses.as_ptr(), lines.distance(&lines.segments[0], 0));
                    move |row| (*addresses.add(row) + distance + column) as *mut V
                };
                self.before.apply(rows(from), |index| input.real(index), prefetcher);
                self.core.run(group, None::<SideBySide<false>>, None, prefetcher);
                self.after.apply(|index| output.real(index), rows(to), prefetcher);
            }
        }
    }
}

impl<V: Vector> Matrix<V> {
    /// Multiplies a vector of lines by the matrix. `from` and `to` give the address of each real.
    ///
    /// # Safety
    /// The processor has `V`. `from` is readable at each of the matrix's indices, and `to` is
    /// writable at each of its rows.
    unsafe fn apply(
        &self,
        from: impl Fn(usize) -> *mut V,
        to: impl Fn(usize) -> *mut V,
        prefetcher: &mut Prefetcher,
    ) {
        let (sums, has_second_terms) = (&self.sums[..], self.has_second_terms);
        // SAFETY: the processor has `V`, and the caller lends a vector at each index and each row.
        unsafe {
            simd_loop!(V, prefetcher => {
                for (row, &Sum { indices: [first, second], weights }) in sums.iter().enumerate() {
                    let mut value = from(first as usize).read_unaligned() * V::splat(weights[0]);
                    if has_second_terms {
                        let term = from(second as usize).read_unaligned();
                        value = term.mul_add(V::splat(weights[1]), value);
                    }
                    to(row).write_unaligned(value);
                }
            })
        }
    }
}
