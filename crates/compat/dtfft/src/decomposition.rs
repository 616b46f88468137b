//! The boxes that dtFFT gives a rank at each stage. Nothing here communicates.

use crate::boxes::{Lattice, Region, even_part, volume};
use crate::choices::Stage;
use crate::grid::{GridRules, Position};

/// One rank's box at each stage of a plan.
#[derive(Debug)]
pub struct Decomposition {
    pub ndims: usize,
    pub grid: [usize; 2],
    pub is_z_slab: bool,
    pub is_y_slab: bool,
    pub output: Stage,
    halves_x: bool,
    /// The shape of the field, and the shape of its spectrum.
    shapes: [[usize; 3]; 2],
    regions: Vec<(Stage, Region)>,
}

impl Decomposition {
    /// Divides the array into even pencils, on a Cartesian communicator's grid or else the default
    /// one.
    pub fn even(rules: &GridRules, grid: Option<[usize; 2]>, ranks: usize, rank: usize) -> Self {
        // The last resort of the default grid is no Y-slab, even if it has that shape.
        let allows_y_slab =
            rules.allows_y_slab && (grid.is_some() || rules.fitting_slabs(ranks)[0]);
        let grid = grid.unwrap_or_else(|| rules.default_grid(ranks));
        Decomposition::new(
            &GridRules { allows_y_slab, ..*rules },
            rules.even_position(grid, rank),
            None,
        )
    }

    /// Derives the pencils from the program's `boxes`, which has one for each rank and tiles the
    /// shape.
    pub fn from_boxes(rules: &GridRules, boxes: &[Region], rank: usize) -> Self {
        let own = boxes[rank].clone();
        if let Some(lattice) = Lattice::find(boxes) {
            let bricks = (lattice.ranks[0] > 1).then_some((own, lattice.ranks[rules.ndims - 1]));
            return Decomposition::new(rules, rules.position_among(boxes, &lattice, rank), bricks);
        }
        // dtFFT has no answer for these, as when idle ranks give a box of no size.
        let position = rules.even_position(rules.default_grid(boxes.len()), rank);
        if boxes.iter().any(|region| volume(region) > 0 && region[0].len() < rules.shape[0]) {
            return Decomposition::new(rules, position, Some((own, 1)));
        }
        let mut all = Decomposition::new(rules, position, None);
        all.replace_x_pencil(own);
        all
    }

    /// For a plan made from bricks, `bricks` has this rank's brick and the number of bricks along
    /// the last axis.
    fn new(rules: &GridRules, position: Position, bricks: Option<(Region, usize)>) -> Self {
        let Position { grid, place, pencil } = position;
        let spectrum = rules.spectrum_shape();
        let [x, y, z] = spectrum.map(|len| 0..len);
        let own_x = even_part(&x, grid[0], place[0]);
        let mut regions = vec![
            (Stage::XPencils, pencil.clone()),
            (Stage::YPencils, [own_x.clone(), y.clone(), pencil[2].clone()]),
        ];
        if rules.halves_x {
            regions.push((Stage::XPencilsFourier, [x, pencil[1].clone(), pencil[2].clone()]));
        }
        if rules.ndims == 3 {
            regions.push((Stage::ZPencils, [own_x, even_part(&y, grid[1], place[1]), z]));
        }
        let is_z_slab = rules.ndims == 3 && rules.allows_z_slab && grid[0] == 1;
        let is_y_slab = rules.ndims == 3 && rules.allows_y_slab && grid[1] == 1 && !is_z_slab;
        let mut output =
            if rules.ndims == 2 || is_y_slab { Stage::YPencils } else { Stage::ZPencils };
        if let Some((own, group)) = bricks {
            // Neighbours in the grid pool the axis before the last, and split the last.
            let (last, pooled) = (rules.ndims - 1, rules.ndims - 2);
            let mut brick = regions[if rules.ndims == 2 { 1 } else { regions.len() - 1 }].1.clone();
            let first = place[pooled] / group * group;
            let part = |index| even_part(&(0..spectrum[pooled]), grid[pooled], index);
            brick[pooled] = part(first).start..part(first + group - 1).end;
            brick[last] = even_part(&brick[last], group, place[pooled] - first);
            regions.extend([(Stage::XBricks, own), (Stage::ZBricks, brick)]);
            if rules.reshapes_output && group > 1 && !is_z_slab {
                output = Stage::ZBricks;
            }
        }
        let (ndims, halves_x, shapes) = (rules.ndims, rules.halves_x, [rules.shape, spectrum]);
        Decomposition { ndims, grid, is_z_slab, is_y_slab, output, halves_x, shapes, regions }
    }

    fn replace_x_pencil(&mut self, own: Region) {
        let modes = if volume(&own) > 0 { self.shapes[1][0] } else { 0 };
        for (stage, region) in &mut self.regions {
            match stage {
                Stage::XPencils => *region = own.clone(),
                Stage::XPencilsFourier => *region = [0..modes, own[1].clone(), own[2].clone()],
                _ => {}
            }
        }
    }

    /// Returns this rank's box at a stage, or `None` if the plan has no such stage.
    pub fn region(&self, wanted: Stage) -> Option<&Region> {
        self.regions.iter().find_map(|(stage, region)| (*stage == wanted).then_some(region))
    }

    pub fn has_bricks(&self) -> bool {
        self.region(Stage::XBricks).is_some()
    }

    pub fn input(&self) -> Stage {
        if self.has_bricks() { Stage::XBricks } else { Stage::XPencils }
    }

    /// The pencil that transposes begin with.
    pub fn first_pencil(&self) -> Stage {
        if self.halves_x { Stage::XPencilsFourier } else { Stage::XPencils }
    }

    pub fn last_pencil(&self) -> Stage {
        if self.ndims == 2 { Stage::YPencils } else { Stage::ZPencils }
    }

    /// Tells whether a real-to-complex plan has complex numbers at this stage.
    pub fn is_halved(&self, stage: Stage) -> bool {
        self.halves_x && stage >= Stage::XPencilsFourier
    }

    pub fn shape(&self, stage: Stage) -> &[usize] {
        &self.shapes[usize::from(self.is_halved(stage))][..self.ndims]
    }

    /// The axes from fastest to slowest in memory.
    pub fn order(&self, stage: Stage) -> Vec<usize> {
        let fastest = match stage {
            Stage::XBricks | Stage::XPencils | Stage::XPencilsFourier => 0,
            Stage::YPencils => 1,
            Stage::ZPencils | Stage::ZBricks => self.ndims - 1,
        };
        (0..self.ndims).map(|step| (fastest + step) % self.ndims).collect()
    }

    /// Returns the size of the largest box, in elements of the input's type.
    pub fn allocation(&self) -> usize {
        let elements = |(stage, region): &(Stage, Region)| {
            volume(region) << usize::from(self.is_halved(*stage))
        };
        self.regions.iter().map(elements).fold(0, usize::max)
    }
}
