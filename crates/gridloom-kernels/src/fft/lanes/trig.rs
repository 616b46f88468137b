//! Cosine and sine transforms of lines that lie side by side. A complex line counts as two real ones.

use super::access::{LineGroup, SideBySide};
use super::fourier::FourierLanes;
use super::vector::{Vector, lanes, trip};
use crate::fft::lines::{Batch, LineTransform, Lines, rounded};
use crate::fft::lookahead::Lookahead;
use crate::fft::trig::{Sum, Trig};

pub(super) struct TrigLanes<V: Vector> {
    core: FourierLanes<V>,
    before: Matrix<V>,
    after: Matrix<V>,
    /// The reals of an element.
    parts: usize,
}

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

    unsafe fn apply(&self, Batch { from, to, lines, scratch }: &Batch, ahead: &mut Lookahead) {
        let convoy = LineGroup::of_one(scratch.start());
        let [input, output] = self.core.places.each_ref().map(|places| convoy.at(places));
        let vectors = (lines * self.parts).div_ceil(lanes::<V>());
        for column in (0..vectors).map(|vector| vector * size_of::<V>()) {
            // SAFETY: as promised. The tables' indices lie within a line, and within the core's.
            unsafe {
                let rows = |lines: &Lines| {
                    let (addresses, distance) =
                        (lines.addresses.as_ptr(), lines.distance(&lines.parts[0], 0));
                    move |row| (*addresses.add(row) + distance + column) as *mut V
                };
                self.before.apply(rows(from), |index| input.real(index), ahead);
                self.core.run(convoy, (None::<SideBySide<false>>, None), ahead);
                self.after.apply(|index| output.real(index), rows(to), ahead);
            }
        }
    }
}

impl<V: Vector> Matrix<V> {
    unsafe fn apply(
        &self,
        from: impl Fn(usize) -> *mut V,
        to: impl Fn(usize) -> *mut V,
        lookahead: &mut Lookahead,
    ) {
        let (sums, has_second_terms) = (&self.sums[..], self.has_second_terms);
        // SAFETY: as promised to `LineTransform::apply`.
        unsafe {
            trip!(V, lookahead => {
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
