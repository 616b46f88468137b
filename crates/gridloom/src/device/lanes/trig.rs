//! Cosine and sine transforms of lines that lie side by side. A complex line counts as two real ones.

use super::Lanes;
use super::access::{Store, Work};
use super::vector::{Point, Vector, lanes};
use crate::device::lines::{Batch, Direction, LineTransform, Rows, rounded};
use crate::device::lookahead::Lookahead;
use crate::device::trig::{Sum, Trig};

pub(super) struct TrigLanes<V: Vector> {
    core: Lanes<V>,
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
    pub fn new(core: Lanes<V>, trig: Trig<V::Real>, parts: usize) -> Self {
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

    fn can_gather(&self) -> bool {
        false
    }

    fn scratch_bytes(&self) -> usize {
        2 * (self.core.points + 1) * size_of::<Point<V>>()
    }

    unsafe fn apply(&self, Batch { from, to, lines, scratch, .. }: Batch, ahead: &mut Lookahead) {
        let Lanes { points, rounds, real } = &self.core;
        let input = Work(Rows { start: scratch.start(), stride: size_of::<Point<V>>() });
        let output = Work(Rows { start: input.address(points + 1), ..input.0 });
        let real_with = |direction| real.as_ref().filter(|real| real.direction == direction);
        let vectors = (lines * self.parts).div_ceil(lanes::<V>());
        for column in (0..vectors).map(|vector| vector * size_of::<V>()) {
            // SAFETY: as promised. The tables' indices lie within a line, and within the core's output.
            unsafe {
                let point = |j| from.addresses.get_unchecked(j) + from.distance + column;
                self.before.apply(point, Rows { stride: size_of::<V>(), ..input.0 });
                if let Some(real) = real_with(Direction::Inverse) {
                    real.untangle(*points, input, input, ahead);
                }
                rounds.run(input, output, output, ahead);
                if let Some(real) = real_with(Direction::Forward) {
                    real.untangle(*points, output, output, ahead);
                }
                let first = output.address(0).expose_provenance();
                let to = Rows { start: to.start.add(column), ..to };
                self.after.apply(|index| first + index * size_of::<V>(), to);
            }
        }
    }
}

impl<V: Vector> Matrix<V> {
    #[target_feature(enable = "avx2,fma")]
    unsafe fn apply(&self, address: impl Fn(usize) -> usize, to: Rows) {
        // SAFETY: as promised to `LineTransform::apply`.
        unsafe {
            let load = |index: u32| (address(index as usize) as *const V).read_unaligned();
            for (row, Sum { indices, weights }) in self.sums.iter().enumerate() {
                let mut value = load(indices[0]) * V::splat(weights[0]);
                if self.has_second_terms {
                    value = load(indices[1]).mul_add(V::splat(weights[1]), value);
                }
                to.start.add(row * to.stride).cast::<V>().write_unaligned(value);
            }
        }
    }
}
