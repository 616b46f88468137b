//! A box of hexahedral elements, dealt out to ranks: the mesh that gather-scatter is measured on.

use std::fmt;
use std::ops::Range;

use anyhow::{Result, ensure};
use gridloom_check::numbers::scrambled;

use crate::arguments::{Lengths, MeshArguments, Shuffle, brick_grid};

/// The limit on elements and on ranks, since every rank lists all elements.
const MOST_ELEMENTS: usize = 1 << 24;
/// The most points along an element's edge.
const MOST_POINTS: usize = 64;

pub struct Hexahedra {
    /// The number of elements along each axis.
    shape: [usize; 3],
    /// The number of points along each edge of an element.
    points: usize,
    shuffle: Shuffle,
    grid: Vec<usize>,
    /// The rank that has each element, with the elements in C order.
    owners: Vec<usize>,
    /// The elements, rank after rank, in the order in which each rank stores its own.
    elements: Vec<usize>,
}

impl Hexahedra {
    pub fn new(
        Lengths(shape): &Lengths,
        grid: Option<&Lengths>,
        mesh: &MeshArguments,
        ranks: usize,
    ) -> Result<Hexahedra> {
        ensure!(shape.len() == 3, "a box of hexahedra has 3 axes, but the shape is {shape:?}");
        let count = shape.iter().fold(1, |count: usize, &n| count.saturating_mul(n));
        ensure!(count <= MOST_ELEMENTS, "shape {shape:?} has over {MOST_ELEMENTS} hexahedra");
        ensure!(
            ranks <= MOST_ELEMENTS,
            "hexahedra go to at most {MOST_ELEMENTS} ranks, not {ranks}"
        );
        let MeshArguments { points, shuffle } = *mesh;
        ensure!((2..=MOST_POINTS).contains(&points), "--points must be 2 to {MOST_POINTS}");
        let (grid, shape) = (brick_grid(shape, grid, ranks)?, [shape[0], shape[1], shape[2]]);
        let brick = |element| {
            let at = coordinates(element, shape);
            (0..3).fold(0, |rank, axis| rank * grid[axis] + at[axis] * grid[axis] / shape[axis])
        };
        let mut owners: Vec<usize> = (0..count).map(brick).collect();
        let mut elements: Vec<usize> = (0..count).collect();
        if shuffle != Shuffle::None {
            elements.sort_by_cached_key(|&element| scrambled([element]));
        }
        if shuffle == Shuffle::AcrossRanks {
            elements
                .iter()
                .enumerate()
                .for_each(|(i, &element)| owners[element] = i * ranks / count);
        }
        elements.sort_by_key(|&element| owners[element]);
        Ok(Hexahedra { shape, points, shuffle, grid, owners, elements })
    }

    fn elements_of(&self, rank: usize) -> &[usize] {
        let before = |rank| self.elements.partition_point(|&element| self.owners[element] < rank);
        &self.elements[before(rank)..before(rank + 1)]
    }

    /// The number of entries on `rank`: one for each point of each of its elements.
    pub fn len(&self, rank: usize) -> usize {
        self.elements_of(rank).len() * self.points.pow(3)
    }

    /// The element and the global point of each of a rank's entries.
    pub fn entries(&self, rank: usize) -> impl Iterator<Item = (usize, [usize; 3])> {
        let order = self.points - 1;
        self.elements_of(rank).iter().flat_map(move |&element| {
            let lines = coordinates(element, self.shape).map(|e| e * order..(e + 1) * order + 1);
            product(lines).map(move |point| (element, point))
        })
    }

    /// The gather-scatter id of a global point.
    pub fn id(&self, point: [usize; 3]) -> i64 {
        1 + position(point, self.shape.map(|n| n * (self.points - 1) + 1)) as i64
    }

    /// The elements that contain `point`.
    pub fn around(&self, point: [usize; 3]) -> impl Iterator<Item = usize> + Clone {
        let order = self.points - 1;
        let along = |axis: usize| {
            point[axis].saturating_sub(1) / order..self.shape[axis].min(point[axis] / order + 1)
        };
        product([0, 1, 2].map(along)).map(|element| position(element, self.shape))
    }

    /// Each other rank that shares points with `rank`, and how many.
    pub fn shared_points(&self, rank: usize) -> Vec<(usize, usize)> {
        let (order, mut shared) = (self.points - 1, Vec::new());
        for &element in self.elements_of(rank) {
            let corner = coordinates(element, self.shape);
            // One point stands for a whole face, edge or vertex.
            for part in product([0..3, 0..3, 0..3]) {
                let count = part.iter().map(|&i| if i == 1 { order - 1 } else { 1 }).product();
                let point = [0, 1, 2].map(|axis| corner[axis] * order + [0, 1, order][part[axis]]);
                let holders = self.around(point).map(|other| (self.owners[other], other));
                let is_first_here = holders.clone().all(|(r, other)| r != rank || other >= element);
                let firsts = holders.clone().filter(|&(owner, other)| {
                    owner != rank && holders.clone().all(|(r, e)| r != owner || e >= other)
                });
                if count > 0 && is_first_here {
                    shared.extend(firsts.map(|(owner, _)| (owner, count)));
                }
            }
        }
        shared.sort_unstable();
        let total = |run: &[(usize, usize)]| (run[0].0, run.iter().map(|(_, count)| count).sum());
        shared.chunk_by(|a, b| a.0 == b.0).map(total).collect()
    }
}

/// The indices of the item at `position` in an array of this shape in C order.
fn coordinates(position: usize, [_, b, c]: [usize; 3]) -> [usize; 3] {
    [position / (b * c), position / c % b, position % c]
}

fn position([i, j, k]: [usize; 3], [_, b, c]: [usize; 3]) -> usize {
    (i * b + j) * c + k
}

/// All triples of indices from three ranges, in C order.
fn product(ranges: [Range<usize>; 3]) -> impl Iterator<Item = [usize; 3]> + Clone {
    let [a, b, c] = ranges.map(|range| (range.start, range.end));
    (a.0..a.1).flat_map(move |i| (b.0..b.1).flat_map(move |j| (c.0..c.1).map(move |k| [i, j, k])))
}

impl fmt::Display for Hexahedra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([a, b, c], grid) = (self.shape, Lengths(self.grid.clone()));
        write!(f, "{a}x{b}x{c} hexahedra of {}³ points, ", self.points)?;
        match self.shuffle {
            Shuffle::None => write!(f, "on grid {grid}"),
            Shuffle::WithinRanks => write!(f, "on grid {grid}, shuffled within the ranks"),
            Shuffle::AcrossRanks => {
                write!(f, "shuffled across {} ranks", self.grid.iter().product::<usize>())
            }
        }
    }
}
