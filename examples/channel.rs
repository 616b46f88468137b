//! The pressure solve of a channel flow: ∇²p = f, periodic in x and y, with ∂p/∂z = 0 on two walls.
//!
//! ```sh
//! cargo run --release --example channel
//! mpirun -n 4 target/release/examples/channel
//! ```
//!
//! Values lie at the centres of cells. A finite-difference Laplacian over a halo checks the solve.

use std::f64::consts::TAU;

use gridloom::Boundary::{Neumann, Periodic};
use gridloom::{Communicator, Halo, Layout, Poisson, Result, Stencil};

const LENGTHS: [f64; 3] = [2.0 * TAU, TAU, 1.0];

/// A pressure with no mean and no slope at the walls, and its Laplacian.
fn exact([x, y, z]: [f64; 3]) -> (f64, f64) {
    let (wave, profile) = (x.sin().exp() * y.cos(), z * z * (3.0 - 2.0 * z) - 0.5);
    let along_walls = (x.cos().powi(2) - x.sin() - 1.0) * wave * profile;
    ((wave + 1.0) * profile, along_walls + (wave + 1.0) * (6.0 - 12.0 * z))
}

/// Root mean squares over the channel.
pub struct Errors {
    /// Of the second differences of the solution, less f.
    pub residual: f64,
    /// Of the solution, less the exact pressure.
    pub solution: f64,
}

/// Solves on a grid of `shape` cells. Collective.
pub fn solve(comm: &Communicator, shape: [usize; 3]) -> Result<Errors> {
    let spacing = [0, 1, 2].map(|axis| LENGTHS[axis] / shape[axis] as f64);
    let cells = Layout::split(&shape, &[comm.size()], comm)?.with_ghosts(&[(1, 1); 3])?;
    let global = |at: &[usize], axis: usize| cells.start()[axis] + at[axis];
    let centre =
        |at: &[usize]| [0, 1, 2].map(|axis| (global(at, axis) as f64 + 0.5) * spacing[axis]);
    let source = cells.tabulate(|at| exact(centre(at)).1)?;

    // The plan works on the arrays with their ghosts, and leaves those alone.
    let builder = Poisson::builder(&shape).lengths(&LENGTHS).layout(&cells).comm(comm);
    let builder = builder.boundaries(&[Periodic, Periodic, Neumann]).stencil(Stencil::Differences);
    let mut pressure: Vec<f64> = cells.zeros()?;
    builder.build()?.solve(&source, &mut pressure)?;

    Halo::builder(&cells)
        .periodic(&[true, true, false])
        .comm(comm)
        .build()?
        .update(&mut pressure)?;
    let residual = cells.tabulate(|at| {
        let here = cells.place(at);
        let second_difference = |axis: usize| {
            // Beyond a wall lies the mirror image of the cell.
            let step =
                |wall| if axis == 2 && global(at, 2) == wall { 0 } else { cells.strides()[axis] };
            let (below, above) = (pressure[here - step(0)], pressure[here + step(shape[2] - 1)]);
            (below - 2.0 * pressure[here] + above) / spacing[axis].powi(2)
        };
        (0..3).map(second_difference).sum::<f64>() - source[here]
    })?;
    let error = cells.tabulate(|at| pressure[cells.place(at)] - exact(centre(at)).0)?;
    let mut squares =
        [residual, error].map(|values| values.iter().map(|value| value * value).sum());
    comm.sum(&mut squares)?;
    let [residual, solution] =
        squares.map(|sum| (sum / shape.iter().product::<usize>() as f64).sqrt());
    Ok(Errors { residual, solution })
}

/// Shows the residual at rounding level, and the error falling with the square of the spacing.
pub fn main() -> Result<()> {
    let comm = Communicator::world()?;
    for n in [16, 32, 64, 128] {
        let Errors { residual, solution } = solve(&comm, [2 * n, n, n / 2])?;
        if comm.rank() == 0 {
            println!(
                "{}x{n}x{} cells: residual {residual:.1e}, error {solution:.3e}",
                2 * n,
                n / 2
            );
        }
    }
    Ok(())
}
