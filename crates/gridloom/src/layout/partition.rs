//! The boxes of all ranks: those of a process grid, or any that the caller chose.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Dims, Distribution, Region};

/// How an array is divided into disjoint boxes, one for each rank.
#[derive(Debug, Clone)]
pub(crate) enum Partition {
    Grid(Distribution),
    Boxes(Arc<Boxes>),
}

/// Boxes that the caller chose, and that form no process grid.
#[derive(Debug)]
pub(crate) struct Boxes {
    shape: Dims,
    /// Each rank's box.
    regions: Vec<Region>,
    /// The axes that no box divides.
    whole_axes: Dims,
    /// The rank whose box has the most points.
    fullest: usize,
}

impl Partition {
    /// The partition into `regions`, which hold each point of `shape` once. It is a grid if they
    /// form one.
    pub fn of(shape: Dims, regions: Vec<Region>) -> Partition {
        let held = || regions.iter().filter(|region| region.volume() > 0);
        let starts = |axis| held().map(|region| region.start[axis]).collect::<HashSet<_>>().len();
        let parts: Dims = (0..shape.len()).map(starts).collect();
        let is_grid = parts.iter().fold(1usize, |n, &p| n.saturating_mul(p)) == regions.len();
        let boxes = Partition::Boxes(Arc::new(Boxes {
            shape,
            whole_axes: (0..shape.len()).filter(|&axis| parts[axis] == 1).collect(),
            fullest: (0..regions.len()).max_by_key(|&rank| regions[rank].volume()).unwrap_or(0),
            regions,
        }));
        let grid = Partition::Grid(Distribution::new(&parts));
        if is_grid && grid.has_the_boxes_of(&boxes, &shape) { grid } else { boxes }
    }

    pub fn grid(&self) -> Option<Distribution> {
        match self {
            Partition::Grid(grid) => Some(*grid),
            Partition::Boxes(_) => None,
        }
    }

    pub fn ranks(&self) -> usize {
        match self {
            Partition::Grid(grid) => grid.ranks(),
            Partition::Boxes(boxes) => boxes.regions.len(),
        }
    }

    /// Whether every box spans all of `axis`.
    pub fn is_whole(&self, axis: usize) -> bool {
        match self {
            Partition::Grid(grid) => grid.is_whole(axis),
            Partition::Boxes(boxes) => boxes.whole_axes.contains(&axis),
        }
    }

    /// The box of `rank`. If `shape` is not the one that the caller's boxes were given for, their
    /// borders are scaled in proportion.
    pub fn region(&self, shape: &[usize], rank: usize) -> Region {
        let boxes = match self {
            Partition::Grid(grid) => return grid.region(shape, rank),
            Partition::Boxes(boxes) => boxes,
        };
        let changed = (0..shape.len()).filter(|&axis| shape[axis] != boxes.shape[axis]);
        changed.fold(boxes.regions[rank], |region, axis| {
            let (new, old) = (shape[axis] as u128, boxes.shape[axis] as u128);
            let scaled = |border: usize| (border as u128 * new / old) as usize;
            let range = region.range(axis);
            region.with_range(axis, scaled(range.start)..scaled(range.end))
        })
    }

    /// The extents of the fullest box.
    pub fn largest(&self, shape: &[usize]) -> Dims {
        match self {
            Partition::Grid(grid) => grid.largest(shape),
            Partition::Boxes(boxes) => {
                self.region(shape, boxes.fullest).count.iter().map(|&n| n.max(1)).collect()
            }
        }
    }

    /// Whether each rank holds the same points in both partitions.
    pub fn has_the_boxes_of(&self, other: &Partition, shape: &[usize]) -> bool {
        let held = |partition: &Partition, rank| {
            Some(partition.region(shape, rank)).filter(|region| region.volume() > 0)
        };
        match (self, other) {
            (Partition::Grid(ours), Partition::Grid(theirs)) if ours == theirs => true,
            (Partition::Boxes(ours), Partition::Boxes(theirs)) if Arc::ptr_eq(ours, theirs) => true,
            _ => (0..self.ranks()).rev().all(|rank| held(self, rank) == held(other, rank)),
        }
    }

    /// The number of ranks that a rank exchanges data with on the way to `other`, itself included.
    /// The number is exact for a transpose, and otherwise estimated from the sizes of the boxes.
    pub fn group_size(&self, other: &Partition, shape: &[usize]) -> usize {
        if let (Partition::Grid(ours), Partition::Grid(theirs)) = (self, other)
            && let Some(ranks) = ours.group_size(theirs)
        {
            return ranks;
        } else if self.has_the_boxes_of(other, shape) {
            return 1;
        }
        let (ours, theirs) = (self.largest(shape), other.largest(shape));
        let overlaps = |a: &Dims, b: &Dims| -> usize {
            a.iter().zip(b).map(|(&a, &b)| a.div_ceil(b.max(1))).product()
        };
        overlaps(&ours, &theirs).max(overlaps(&theirs, &ours)).max(2).min(self.ranks())
    }

    /// The partition as text, as in `grid 2x3x1`.
    pub fn describe(&self, axes: usize) -> String {
        match self {
            Partition::Grid(grid) => format!("grid {}", grid.describe(axes)),
            Partition::Boxes(_) => "the caller's boxes".into(),
        }
    }
}
