//! A box of global indices.

use std::fmt;
use std::ops::Range;

use super::{Dims, filled};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Region {
    pub start: Dims,
    pub count: Dims,
}

impl Region {
    pub fn whole(shape: &[usize]) -> Region {
        Region { start: filled(0, shape.len()), count: shape.iter().copied().collect() }
    }

    #[inline]
    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.count[axis]
    }

    pub fn ranges(&self) -> Vec<Range<usize>> {
        (0..self.count.len()).map(|axis| self.range(axis)).collect()
    }

    #[inline]
    pub fn with_range(mut self, axis: usize, range: Range<usize>) -> Region {
        self.start[axis] = range.start;
        self.count[axis] = range.len();
        self
    }

    #[inline]
    pub fn volume(&self) -> usize {
        self.count.iter().product()
    }

    /// The common part, unless it is empty.
    #[inline]
    pub fn intersect(&self, other: &Region) -> Option<Region> {
        let mut common = *self;
        for axis in 0..self.count.len() {
            let (ours, theirs) = (self.range(axis), other.range(axis));
            let (start, end) = (ours.start.max(theirs.start), ours.end.min(theirs.end));
            if start >= end {
                return None;
            }
            common.start[axis] = start;
            common.count[axis] = end - start;
        }
        Some(common)
    }

    /// Cuts the box into tiles of at most `extent`, numbered so that the last axis of `order`
    /// varies fastest.
    pub fn tiles(&self, extent: &Dims, order: &Dims) -> Tiles {
        let along = self.count.iter().zip(extent);
        Tiles {
            region: *self,
            extent: *extent,
            order: *order,
            along: along.map(|(n, step)| n.div_ceil(*step)).collect(),
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.ranges())
    }
}

/// The tiles of a [`Region`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tiles {
    region: Region,
    extent: Dims,
    order: Dims,
    along: Dims,
}

impl Tiles {
    pub fn len(&self) -> usize {
        self.along.iter().product()
    }

    pub fn get(&self, mut index: usize) -> Option<Region> {
        if index >= self.len() {
            return None;
        }
        let mut tile = self.region;
        for &axis in self.order.iter().rev().filter(|&&a| self.along[a] > 1) {
            let skip = index % self.along[axis] * self.extent[axis];
            index /= self.along[axis];
            tile.start[axis] += skip;
            tile.count[axis] = self.extent[axis].min(tile.count[axis] - skip);
        }
        Some(tile)
    }

    pub fn iter(self) -> impl Iterator<Item = Region> {
        (0..).map_while(move |index| self.get(index))
    }
}

/// Doubles `extent`, within `limit`, along `axes` in turn while it spans at most `volume` elements.
pub(crate) fn grow(
    extent: &mut Dims,
    limit: &[usize],
    axes: impl IntoIterator<Item = usize>,
    volume: usize,
) {
    for axis in axes {
        let factor = volume / extent.iter().product::<usize>();
        extent[axis] = (extent[axis] << factor.max(1).ilog2()).min(limit[axis].max(1));
    }
}
