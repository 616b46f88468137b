//! dtFFT's choice of a process grid, and of each rank's position in it. Nothing here communicates.
//!
//! The grid is P1 × P2. A plan of two dimensions is one of three with a single z and P2 = 1.

use crate::boxes::{Lattice, Region, even_part};

/// On a GPU, the default grid has slabs only if each gets at least this many planes.
const MIN_PLANES_ON_GPU: usize = 32;
/// The thickness by which dtFFT judges the ways to divide bricks into pencils.
const THIN_PLANES: usize = 4;

/// The facts from which the process grid and all ranks' boxes follow.
pub struct GridRules<'a> {
    pub ndims: usize,
    pub shape: [usize; 3],
    /// Whether the plan is real-to-complex.
    pub halves_x: bool,
    pub allows_z_slab: bool,
    pub allows_y_slab: bool,
    pub reshapes_output: bool,
    pub is_on_gpu: bool,
    /// `MPI_Dims_create` in two dimensions, on which MPIs differ.
    pub factors: &'a dyn Fn(usize) -> [usize; 2],
}

/// A rank's place in the grid, and its X pencil.
pub struct Position {
    pub grid: [usize; 2],
    pub place: [usize; 2],
    pub pencil: Region,
}

impl GridRules<'_> {
    pub fn spectrum_shape(&self) -> [usize; 3] {
        let [nx, ny, nz] = self.shape;
        [if self.halves_x { nx / 2 + 1 } else { nx }, ny, nz]
    }

    /// Whether slabs that split y, and slabs that split z, would be thick enough.
    pub fn fitting_slabs(&self, ranks: usize) -> [bool; 2] {
        let [nx, ny, nz] = self.spectrum_shape();
        let needed = ranks * if self.is_on_gpu { MIN_PLANES_ON_GPU } else { 1 };
        [needed <= nx.min(ny), needed <= nz]
    }

    pub fn default_grid(&self, ranks: usize) -> [usize; 2] {
        let [splits_y, splits_z] = self.fitting_slabs(ranks);
        let prefers_y = splits_y && self.allows_y_slab && !self.allows_z_slab;
        match self.ndims {
            2 => [ranks, 1],
            _ if splits_z && !prefers_y => [1, ranks],
            _ if splits_y => [ranks, 1],
            _ => (self.factors)(ranks),
        }
    }

    pub fn even_position(&self, grid: [usize; 2], rank: usize) -> Position {
        let ([x, y, z], place) = (self.shape.map(|len| 0..len), [rank / grid[1], rank % grid[1]]);
        Position {
            grid,
            place,
            pencil: [x, even_part(&y, grid[0], place[0]), even_part(&z, grid[1], place[1])],
        }
    }

    /// Finds a rank's position from the program's `boxes`, which has one for each rank and forms
    /// `lattice`.
    pub fn position_among(&self, boxes: &[Region], lattice: &Lattice, rank: usize) -> Position {
        let [along_y, along_z] = self.division_of_bricks(lattice.ranks[0], &boxes[0]);
        let position = |([_, y, z], place): (&Region, &[usize; 3])| {
            let [at_y, at_z] = [place[0] / along_z, place[0] % along_z];
            Position {
                grid: [lattice.ranks[1] * along_y, lattice.ranks[2] * along_z],
                place: [place[1] * along_y + at_y, place[2] * along_z + at_z],
                pencil: [
                    0..self.shape[0],
                    even_part(y, along_y, at_y),
                    even_part(z, along_z, at_z),
                ],
            }
        };
        let mut positions: Vec<_> = boxes.iter().zip(&lattice.places).map(position).collect();
        // An empty pencil begins where its neighbour does, and dtFFT then orders them by rank.
        for along in 0..2 {
            let mut sorted: Vec<_> = positions.iter_mut().collect();
            sorted.sort_by_key(|position| {
                (position.place[1 - along], position.pencil[1 + along].start)
            });
            for (index, position) in sorted.into_iter().enumerate() {
                position.place[along] = index % position.grid[along];
            }
        }
        positions.swap_remove(rank)
    }

    /// The `ranks` bricks of a line along x become pencils by dividing their common range. Returns
    /// the number of parts along y and along z.
    fn division_of_bricks(&self, ranks: usize, first: &Region) -> [usize; 2] {
        let [_, y, z] = first.clone().map(|range| range.len());
        if self.ndims == 3 && z > THIN_PLANES * ranks {
            return [1, ranks];
        }
        if self.ndims == 2 || y > THIN_PLANES * ranks {
            return [ranks, 1];
        }
        let divides_all = |&factor: &usize| [ranks, y, z].iter().all(|n| n.is_multiple_of(factor));
        match (2..=y.min(z) / THIN_PLANES).find(divides_all) {
            Some(factor) => [factor.min(ranks / factor), factor.max(ranks / factor)],
            None => (self.factors)(ranks),
        }
    }
}
