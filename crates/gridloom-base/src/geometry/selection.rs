//! Strided elements of local memory, and the loops that walk two such selections together.

use std::cmp::Reverse;

use super::{Dims, MAX_AXES, Region, filled};

/// Strided elements, in logical axis order. All figures count elements.
#[derive(Debug, Clone, Copy)]
pub struct Selection {
    /// The position of the first element.
    pub offset: usize,
    /// The number of elements along each axis.
    pub lengths: Dims,
    /// The distance between neighbours along each axis.
    pub strides: Dims,
}

impl Selection {
    /// One past the last element of a selection that is not empty.
    #[inline]
    pub fn end(&self) -> usize {
        let steps = self.lengths.iter().zip(&self.strides);
        self.offset + 1 + steps.map(|(n, stride)| (n - 1) * stride).sum::<usize>()
    }

    /// The axes from slowest to fastest.
    #[inline]
    pub fn order(&self) -> Dims {
        let mut order: Dims = (0..self.lengths.len()).collect();
        order.sort_unstable_by_key(|&axis| (Reverse(self.strides[axis]), self.lengths[axis] == 1));
        order
    }
}

/// Where a box of the global array lies in some memory. Offsets and strides count elements.
#[derive(Debug, Clone, Copy)]
pub struct Patch {
    /// The points.
    pub region: Region,
    /// The position of the box's first point.
    pub offset: usize,
    /// The distance between neighbours along each axis.
    pub strides: Dims,
}

impl Patch {
    /// A patch that begins at the start of its memory.
    #[inline]
    pub fn new(region: Region, strides: Dims) -> Patch {
        Patch { region, offset: 0, strides }
    }

    /// A patch of `len` contiguous elements along one axis.
    #[inline]
    pub fn line(len: usize) -> Patch {
        Patch::new(Region::whole(&[len]), filled(1, 1))
    }

    /// One past the position of the last point. The patch must not be empty.
    #[inline]
    pub fn end(&self) -> usize {
        self.select(&self.region).end()
    }

    /// The elements of `part`, which lies inside this patch.
    #[inline]
    pub fn select(&self, part: &Region) -> Selection {
        let skipped = |axis| (part.start[axis] - self.region.start[axis]) * self.strides[axis];
        Selection {
            offset: self.offset + (0..self.strides.len()).map(skipped).sum::<usize>(),
            lengths: part.count,
            strides: self.strides,
        }
    }
}

/// One level of a [`Loops`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Loop {
    /// The number of iterations.
    pub count: usize,
    /// The step in the source, in elements.
    pub from: usize,
    /// The step in the target, in elements.
    pub to: usize,
}

impl Loop {
    /// A loop of one iteration, which counts as contiguous.
    pub const ONCE: Loop = Loop { count: 1, from: 1, to: 1 };
}

/// The fewest nested loops that visit two selections of one shape in step: unit axes dropped,
/// contiguous ones merged, and the smallest step of the target innermost.
#[derive(Debug, Clone, Copy)]
pub struct Loops {
    levels: [Loop; MAX_AXES],
    depth: usize,
}

impl Loops {
    /// The loops over `lengths`, with the strides `from` in the source and `to` in the target.
    #[inline]
    pub fn new(lengths: &[usize], from: &[usize], to: &[usize]) -> Loops {
        let mut levels = [Loop::ONCE; MAX_AXES];
        let mut found = 0;
        for ((&count, &from), &to) in lengths.iter().zip(from).zip(to) {
            if count != 1 {
                levels[found] = Loop { count, from, to };
                found += 1;
            }
        }
        levels[..found].sort_unstable_by_key(|level| level.to);
        let mut depth = found.min(1);
        for index in 1..found {
            let (level, inner) = (levels[index], &mut levels[depth - 1]);
            if level.from == inner.from * inner.count && level.to == inner.to * inner.count {
                inner.count *= level.count;
            } else {
                levels[depth] = level;
                depth += 1;
            }
        }
        Loops { levels, depth }
    }

    /// The loops, innermost first.
    #[inline]
    pub fn levels(&self) -> &[Loop] {
        &self.levels[..self.depth]
    }

    /// Removes the innermost loop that `wanted` accepts, for a kernel to run.
    #[inline]
    pub fn take(&mut self, wanted: impl Fn(&Loop) -> bool) -> Option<Loop> {
        let index = self.levels[..self.depth].iter().position(wanted)?;
        let level = self.levels[index];
        self.levels.copy_within(index + 1..self.depth, index);
        self.depth -= 1;
        Some(level)
    }

    /// Removes the innermost loop, which is a single step when none is left.
    #[inline]
    pub fn take_inner(&mut self) -> Loop {
        self.take(|_| true).unwrap_or(Loop::ONCE)
    }

    /// The offsets in the source and in the target at each iteration.
    #[inline]
    pub fn offsets(&self) -> impl Iterator<Item = (usize, usize)> {
        let levels = &self.levels[..self.depth];
        let mut index = [0; MAX_AXES];
        let (mut from, mut to) = (0, 0);
        (0..levels.iter().map(|level| level.count).product()).map(move |_: usize| {
            let current = (from, to);
            for (level, index) in levels.iter().zip(&mut index) {
                *index += 1;
                (from, to) = (from + level.from, to + level.to);
                if *index < level.count {
                    break;
                }
                *index = 0;
                (from, to) = (from - level.from * level.count, to - level.to * level.count);
            }
            current
        })
    }
}

/// Rounds `stride` up to an odd number of whole cache lines, each `cache_line` long in the stride's
/// unit. With a multiple of 4 KiB, all the points of a line would compete for one cache set.
#[inline]
pub fn spread_stride(stride: usize, cache_line: usize) -> usize {
    (stride.div_ceil(cache_line) | 1) * cache_line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unit_axes_are_dropped_and_contiguous_ones_merged() {
        let mut loops = Loops::new(&[2, 1, 3, 4], &[100, 7, 4, 1], &[12, 9, 4, 1]);
        let run = Loop { count: 12, ..Loop::ONCE };
        assert_eq!(loops.take_inner(), run);
        assert_eq!(loops.offsets().collect::<Vec<_>>(), [(0, 0), (100, 12)]);
    }

    #[test]
    fn a_permutation_is_walked_in_the_order_of_the_target() {
        let offsets: Vec<_> = Loops::new(&[2, 3], &[3, 1], &[1, 2]).offsets().collect();
        assert_eq!(offsets, [(0, 0), (3, 1), (1, 2), (4, 3), (2, 4), (5, 5)]);
    }
}
