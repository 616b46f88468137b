//! Boxes of global indices, and cutting them into tiles.

use std::fmt;
use std::ops::Range;

use super::{Dims, Notation, filled};

/// A box of points of the global array.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Region {
    /// The first index along each axis.
    pub start: Dims,
    /// The number of points along each axis.
    pub count: Dims,
}

impl Region {
    /// The box of all points of an array.
    #[inline]
    pub fn whole(shape: &[usize]) -> Region {
        Region { start: filled(0, shape.len()), count: shape.iter().copied().collect() }
    }

    /// The indices along `axis`.
    #[inline]
    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.count[axis]
    }

    /// The indices along each axis.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        (0..self.count.len()).map(|axis| self.range(axis)).collect()
    }

    /// This box with other indices along `axis`.
    #[inline]
    pub fn with_range(mut self, axis: usize, range: Range<usize>) -> Region {
        self.start[axis] = range.start;
        self.count[axis] = range.len();
        self
    }

    /// The number of points.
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

    /// Cuts the box in two along `axis`. The second part begins at `index`.
    #[inline]
    pub fn cut(&self, axis: usize, index: usize) -> [Region; 2] {
        let range = self.range(axis);
        [range.start..index, index..range.end].map(|range| self.with_range(axis, range))
    }

    /// Some box within this one that none of `others` reaches, if there is any. `others` must not
    /// overlap each other.
    pub fn uncovered(&self, others: impl Iterator<Item = Region>) -> Option<Region> {
        let mut gap = *self;
        let mut parts: Vec<Region> = others.filter_map(|other| gap.intersect(&other)).collect();
        let is_short = |region: &Region, parts: &[Region]| {
            let within = parts.iter().filter_map(|part| part.intersect(region));
            within.map(|part| part.volume()).sum::<usize>() < region.volume()
        };
        if !is_short(&gap, &parts) {
            return None;
        }
        // Cutting at the median border about halves the parts that are left.
        for axis in (0..gap.count.len()).cycle() {
            let ends = parts.iter().flat_map(|part| [part.start[axis], part.range(axis).end]);
            let inside = |&end: &usize| gap.start[axis] < end && end < gap.range(axis).end;
            let mut borders: Vec<usize> = ends.filter(inside).collect();
            borders.sort_unstable();
            if let Some(&border) = borders.get(borders.len() / 2) {
                let [low, high] = gap.cut(axis, border);
                gap = if is_short(&low, &parts) { low } else { high };
                parts = parts.iter().filter_map(|part| gap.intersect(part)).collect();
            } else if parts.is_empty() {
                break;
            }
        }
        Some(gap)
    }

    /// Cuts the box into tiles of at most `extent`, numbered so that the last axis of `order`
    /// varies fastest.
    #[inline]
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
        if Notation::current() == Notation::C {
            return write!(f, "{:?}", self.ranges());
        }
        let bounds = |range: &Range<usize>| format!("{}:{}", range.start + 1, range.end);
        write!(f, "({})", self.ranges().iter().rev().map(bounds).collect::<Vec<_>>().join(", "))
    }
}

/// The tiles of a [`Region`].
#[derive(Debug, Clone, Copy)]
pub struct Tiles {
    region: Region,
    extent: Dims,
    order: Dims,
    /// The number of tiles along each axis.
    along: Dims,
}

impl Tiles {
    /// The number of tiles.
    #[inline]
    pub fn len(&self) -> usize {
        self.along.iter().product()
    }

    /// The tile with this index, or `None` past the last.
    #[inline]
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

    /// All tiles in order.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Region> {
        (0..).map_while(move |index| self.get(index))
    }
}

/// Widens `extent` until it covers contiguous runs of `run` elements, in a box of `count` that lies
/// in `order`.
#[inline]
pub fn widened(mut extent: Dims, count: &Dims, order: &Dims, run: usize) -> Dims {
    let mut covered = 1;
    for &axis in order.iter().rev() {
        extent[axis] = extent[axis].max(run.div_ceil(covered).min(count[axis]));
        covered *= extent[axis];
    }
    extent
}

/// The extent of the tile of at most `volume` elements whose contiguous runs are longest in all
/// these memory orders. It has at least `edge` points along each axis, as far as the box has that
/// many.
#[inline]
pub fn tile_extent(count: &Dims, orders: &[Dims], edge: usize, volume: usize) -> Dims {
    let fits = |extent: &Dims| extent.iter().product::<usize>() <= volume;
    if fits(count) {
        return count.iter().map(|&n| n.max(1)).collect();
    }
    let mut extent: Dims = count.iter().map(|&n| n.min(edge)).collect();
    for run in (1..=volume.max(1).ilog2()).map(|doublings| 1 << doublings) {
        for order in orders {
            match widened(extent, count, order, run) {
                wider if fits(&wider) => extent = wider,
                _ => return extent,
            }
        }
    }
    extent
}

/// Doubles `extent`, within `limit`, along `axes` in turn while it spans at most `volume` elements.
pub fn grow(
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
