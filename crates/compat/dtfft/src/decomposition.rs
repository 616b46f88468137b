//! The boxes that dtFFT gives a rank at each stage. Nothing here communicates.

use crate::boxes::{Block, Lattice, share, volume};
use crate::choices::Stage;
use crate::grid::{Rules, Seat};

/// One rank's boxes.
#[derive(Debug)]
pub struct Decomposition {
    pub ndims: usize,
    pub grid: [usize; 2],
    pub is_z_slab: bool,
    pub is_y_slab: bool,
    pub output: Stage,
    halves_x: bool,
    /// Of the field, and of its spectrum.
    shapes: [[usize; 3]; 2],
    blocks: Vec<(Stage, Block)>,
}

impl Decomposition {
    /// Even pencils, on a Cartesian communicator's grid or else the default one.
    pub fn even(rules: &Rules, grid: Option<[usize; 2]>, ranks: usize, rank: usize) -> Self {
        // The last resort of the default grid is no Y-slab, even if it has that shape.
        let allows_y_slab =
            rules.allows_y_slab && (grid.is_some() || rules.fitting_slabs(ranks)[0]);
        let grid = grid.unwrap_or_else(|| rules.default_grid(ranks));
        Decomposition::new(&Rules { allows_y_slab, ..*rules }, rules.even_seat(grid, rank), None)
    }

    /// `boxes` has each rank's own, and they tile the shape.
    pub fn from_boxes(rules: &Rules, boxes: &[Block], rank: usize) -> Self {
        let own = boxes[rank].clone();
        if let Some(lattice) = Lattice::find(boxes) {
            let bricks = (lattice.ranks[0] > 1).then_some((own, lattice.ranks[rules.ndims - 1]));
            return Decomposition::new(rules, rules.seat_among(boxes, &lattice, rank), bricks);
        }
        // dtFFT has no answer for these, as when idle ranks give a box of no size.
        let seat = rules.even_seat(rules.default_grid(boxes.len()), rank);
        if boxes.iter().any(|block| volume(block) > 0 && block[0].len() < rules.shape[0]) {
            return Decomposition::new(rules, seat, Some((own, 1)));
        }
        let mut all = Decomposition::new(rules, seat, None);
        all.replace_x_pencil(own);
        all
    }

    /// `bricks` is this rank's, and their number along the last axis.
    fn new(rules: &Rules, seat: Seat, bricks: Option<(Block, usize)>) -> Self {
        let Seat { grid, place, pencil } = seat;
        let spectrum = rules.spectrum_shape();
        let [x, y, z] = spectrum.map(|len| 0..len);
        let own_x = share(&x, grid[0], place[0]);
        let mut blocks = vec![
            (Stage::XPencils, pencil.clone()),
            (Stage::YPencils, [own_x.clone(), y.clone(), pencil[2].clone()]),
        ];
        if rules.halves_x {
            blocks.push((Stage::XPencilsFourier, [x, pencil[1].clone(), pencil[2].clone()]));
        }
        if rules.ndims == 3 {
            blocks.push((Stage::ZPencils, [own_x, share(&y, grid[1], place[1]), z]));
        }
        let is_z_slab = rules.ndims == 3 && rules.allows_z_slab && grid[0] == 1;
        let is_y_slab = rules.ndims == 3 && rules.allows_y_slab && grid[1] == 1 && !is_z_slab;
        let mut output =
            if rules.ndims == 2 || is_y_slab { Stage::YPencils } else { Stage::ZPencils };
        if let Some((own, group)) = bricks {
            // Neighbours in the grid pool the axis before the last, and split the last.
            let (last, pooled) = (rules.ndims - 1, rules.ndims - 2);
            let mut brick = blocks[if rules.ndims == 2 { 1 } else { blocks.len() - 1 }].1.clone();
            let first = place[pooled] / group * group;
            let part = |index| share(&(0..spectrum[pooled]), grid[pooled], index);
            brick[pooled] = part(first).start..part(first + group - 1).end;
            brick[last] = share(&brick[last], group, place[pooled] - first);
            blocks.extend([(Stage::XBricks, own), (Stage::ZBricks, brick)]);
            if rules.reshapes_output && group > 1 && !is_z_slab {
                output = Stage::ZBricks;
            }
        }
        let (ndims, halves_x, shapes) = (rules.ndims, rules.halves_x, [rules.shape, spectrum]);
        Decomposition { ndims, grid, is_z_slab, is_y_slab, output, halves_x, shapes, blocks }
    }

    fn replace_x_pencil(&mut self, own: Block) {
        let modes = if volume(&own) > 0 { self.shapes[1][0] } else { 0 };
        for (stage, block) in &mut self.blocks {
            match stage {
                Stage::XPencils => *block = own.clone(),
                Stage::XPencilsFourier => *block = [0..modes, own[1].clone(), own[2].clone()],
                _ => {}
            }
        }
    }

    /// `None` if the plan has no such stage.
    pub fn block(&self, wanted: Stage) -> Option<&Block> {
        self.blocks.iter().find_map(|(stage, block)| (*stage == wanted).then_some(block))
    }

    pub fn has_bricks(&self) -> bool {
        self.block(Stage::XBricks).is_some()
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

    /// Whether a real-to-complex plan has complex numbers here.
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

    /// The largest box, in elements of the input's type.
    pub fn allocation(&self) -> usize {
        let elements =
            |(stage, block): &(Stage, Block)| volume(block) << usize::from(self.is_halved(*stage));
        self.blocks.iter().map(elements).fold(0, usize::max)
    }
}
