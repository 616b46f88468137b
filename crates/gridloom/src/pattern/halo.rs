//! Which points of one box the ghost cells around another stand for, periodic images included.

use std::ops::Range;

use crate::layout::{Dims, MAX_AXES, Region, filled};

/// The global array, as its ghosts see it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Domain {
    pub shape: Dims,
    pub periodic: [bool; MAX_AXES],
    /// Whether ghosts that lie outside the box along several axes count.
    pub corners: bool,
}

/// A box with the ghosts that it wants filled.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame {
    pub owned: Region,
    pub order: Dims,
    /// Below and above each axis.
    pub widths: [[usize; 2]; MAX_AXES],
}

/// Points of the array, and the ghosts that stand for them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Image {
    pub points: Region,
    /// Counted from the frame's lowest corner.
    pub first_ghost: Dims,
}

/// A box of ghosts. Its indices may lie outside the array.
type Slab = [Range<i64>; MAX_AXES];

impl Frame {
    /// Its ghosts in two slabs for each axis. Those of the slower axes take the corners, which
    /// keeps their rows long.
    fn slabs(&self, corners: bool) -> impl Iterator<Item = Slab> {
        let slab = move |position: usize, side: usize| {
            let mut slab = Slab::default();
            for (other, &axis) in self.order.iter().enumerate() {
                let [start, end] = [self.owned.start[axis], self.owned.range(axis).end];
                let [start, end] = [start, end].map(|index| index as i64);
                let [low, high] = self.widths[axis].map(|width| width as i64);
                slab[axis] = match (other.cmp(&position), side) {
                    (std::cmp::Ordering::Equal, 0) => start - low..start,
                    (std::cmp::Ordering::Equal, _) => end..end + high,
                    (std::cmp::Ordering::Greater, _) if corners => start - low..end + high,
                    _ => start..end,
                };
            }
            slab
        };
        (0..2 * self.order.len()).map(move |index| slab(index / 2, index % 2))
    }
}

impl Domain {
    /// By how many periods `source` can be shifted along `axis` to meet `wanted`.
    fn shifts(&self, axis: usize, wanted: &Range<i64>, source: &Region) -> Range<i64> {
        if wanted.is_empty() || source.count[axis] == 0 {
            return 0..0;
        }
        let (period, held) = (self.shape[axis] as i64, source.range(axis));
        let first = (wanted.start - held.end as i64).div_euclid(period) + 1;
        let end = (wanted.end - held.start as i64 - 1).div_euclid(period) + 1;
        if self.periodic[axis] { first..end } else { first.max(0)..end.min(1) }
    }

    /// The number of those shifts along each axis.
    fn repeats(&self, slab: &Slab, source: &Region) -> Dims {
        (0..self.shape.len()).map(|axis| self.shifts(axis, &slab[axis], source).count()).collect()
    }

    /// How many [`images`](Self::images) there are.
    pub fn count(&self, frame: &Frame, source: &Region) -> usize {
        let in_slab = |slab| self.repeats(&slab, source).iter().product::<usize>();
        frame.slabs(self.corners).map(in_slab).sum()
    }

    /// The parts of `source` that the ghosts of `frame` stand for. Both ranks get the same list.
    pub fn images(&self, frame: &Frame, source: &Region) -> impl Iterator<Item = Image> {
        frame.slabs(self.corners).flat_map(move |slab| {
            let ones = filled(1, self.shape.len());
            let choices = Region::whole(&self.repeats(&slab, source)).tiles(&ones, &frame.order);
            choices.iter().map(move |choice| {
                let mut image = Image { points: *source, first_ghost: ones };
                for (axis, wanted) in slab.iter().enumerate().take(self.shape.len()) {
                    let periods =
                        self.shifts(axis, wanted, source).start + choice.start[axis] as i64;
                    let (shift, held) = (periods * self.shape[axis] as i64, source.range(axis));
                    let start = (wanted.start - shift).max(held.start as i64);
                    let end = (wanted.end - shift).min(held.end as i64);
                    let corner = frame.owned.start[axis] as i64 - frame.widths[axis][0] as i64;
                    image.points = image.points.with_range(axis, start as usize..end as usize);
                    image.first_ghost[axis] = (start + shift - corner) as usize;
                }
                image
            })
        })
    }
}
