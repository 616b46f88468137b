//! A matrix-free spectral-element solver for −∇²u = f in the unit cube, with u = 0 on the walls.
//!
//! ```sh
//! cargo run --release --example spectral_elements
//! mpirun -n 4 target/release/examples/spectral_elements
//! ```
//!
//! Each element keeps its own copy of the points that it shares. The operator works element by
//! element, and a gather-scatter then sums the copies. Points on the walls have flagged ids, so
//! the same call sets them to zero.

use std::f64::consts::PI;

use gridloom::{Communicator, GatherScatter, Operator, Result};

/// The elements along each edge of the cube.
const ELEMENTS: usize = 3;
const TOLERANCE: f64 = 1e-14;
const MOST_ITERATIONS: usize = 2000;

fn exact([x, y, z]: [f64; 3]) -> f64 {
    (PI * x).sin() * (2.0 * PI * y).sin() * (3.0 * PI * z).sin()
}

fn forcing(point: [f64; 3]) -> f64 {
    14.0 * PI * PI * exact(point)
}

/// One element along one axis, on Gauss-Lobatto-Legendre points.
struct Line {
    /// From 0 to 1.
    nodes: Vec<f64>,
    /// The diagonal of the mass matrix.
    mass: Vec<f64>,
    stiffness: Vec<Vec<f64>>,
}

impl Line {
    fn new(order: usize, length: f64) -> Line {
        let (n, points) = (order as f64, 0..=order);
        // The Legendre polynomials of this order and the one below.
        let legendre = |x: f64| {
            let next = |(p, below), k| (((2.0 * k + 1.0) * x * p - k * below) / (k + 1.0), p);
            (1..order).map(|k| k as f64).fold((x, 1.0), next)
        };
        let newton = |x: f64, _| x - (x - legendre(x).1 / legendre(x).0) / (n + 1.0);
        let root = |i| (0..30).fold(-(PI * i as f64 / n).cos(), newton);
        let x: Vec<f64> = points.clone().map(root).collect();
        let p: Vec<f64> = x.iter().map(|&x| legendre(x).0).collect();
        let mass: Vec<f64> = p.iter().map(|p| length / (n * (n + 1.0) * p * p)).collect();
        // Of the j-th Lagrange polynomial, at the i-th point.
        let slope = |i: usize, j: usize| match i == j {
            false => 2.0 / length * p[i] / (p[j] * (x[i] - x[j])),
            true if i.is_multiple_of(order) => x[i] * n * (n + 1.0) / (2.0 * length),
            true => 0.0,
        };
        let entry = |a, b| points.clone().map(|i| mass[i] * slope(i, a) * slope(i, b)).sum();
        let stiffness = points.clone().map(|a| points.clone().map(|b| entry(a, b)).collect());
        let nodes = x.iter().map(|x| (x + 1.0) / 2.0).collect();
        Line { nodes, stiffness: stiffness.collect(), mass }
    }

    /// The indices of an entry within its element.
    fn indices(&self, entry: usize) -> [usize; 3] {
        let n = self.nodes.len();
        [entry / (n * n) % n, entry / n % n, entry % n]
    }

    fn volume(&self, entry: usize) -> f64 {
        self.indices(entry).iter().map(|&i| self.mass[i]).product()
    }

    /// The weak Laplacian of each element on its own.
    fn laplacian(&self, u: &[f64], result: &mut [f64]) {
        let n = self.nodes.len();
        for (entry, result) in result.iter_mut().enumerate() {
            let along = |(i, stride): (usize, usize)| {
                let line = u[entry - i * stride..].iter().step_by(stride);
                self.stiffness[i].iter().zip(line).map(|(k, u)| k * u).sum::<f64>() / self.mass[i]
            };
            let axes = self.indices(entry).into_iter().zip([n * n, n, 1]);
            *result = self.volume(entry) * axes.map(along).sum::<f64>();
        }
    }
}

/// This rank's part of the solution.
pub struct Solution {
    /// For each entry of its elements.
    pub values: Vec<f64>,
    /// The largest on any rank.
    pub error: f64,
    iterations: usize,
}

/// Solves with polynomials of `order`, by conjugate gradients. Collective.
pub fn solve(comm: &Communicator, order: usize) -> Result<Solution> {
    let line = Line::new(order, 1.0 / ELEMENTS as f64);
    let (per_element, side) = ((order + 1).pow(3), ELEMENTS * order + 1);
    let first_element = |rank| rank * ELEMENTS.pow(3) / comm.size();
    let (mut ids, mut points) = (Vec::new(), Vec::new());
    for element in first_element(comm.rank())..first_element(comm.rank() + 1) {
        let corner = [ELEMENTS * ELEMENTS, ELEMENTS, 1].map(|step| element / step % ELEMENTS);
        for local in (0..per_element).map(|entry| line.indices(entry)) {
            let [i, j, k] = [0, 1, 2].map(|axis| corner[axis] * order + local[axis]);
            let id = 1 + ((i * side + j) * side + k) as i64;
            let is_on_wall = [i, j, k].iter().any(|index| index % (side - 1) == 0);
            ids.push(if is_on_wall { -id } else { id });
            let along = |axis: usize| corner[axis] as f64 + line.nodes[local[axis]];
            points.push([0, 1, 2].map(|axis| along(axis) / ELEMENTS as f64));
        }
    }
    let mut copies = GatherScatter::builder(&ids).comm(comm).build()?;

    let load = |(entry, &point)| line.volume(entry) * forcing(point);
    let mut residual: Vec<f64> = points.iter().enumerate().map(load).collect();
    copies.apply(&mut residual, Operator::Add)?;
    let (mut u, mut image) = (vec![0.0; ids.len()], vec![0.0; ids.len()]);
    let (mut direction, mut iterations) = (residual.clone(), 0);
    let mut squared = copies.dot(&residual, &residual)?;
    let goal = TOLERANCE * TOLERANCE * squared;
    while squared > goal && iterations < MOST_ITERATIONS {
        line.laplacian(&direction, &mut image);
        let step = squared / copies.apply_dot(&mut image, Operator::Add, &direction)?;
        u.iter_mut().zip(&direction).for_each(|(u, d)| *u += step * d);
        residual.iter_mut().zip(&image).for_each(|(r, a)| *r -= step * a);
        let before = std::mem::replace(&mut squared, copies.dot(&residual, &residual)?);
        direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + squared / before * *d);
        iterations += 1;
    }

    let errors = u.iter().zip(&points).map(|(u, &point)| (u - exact(point)).abs());
    let error = comm.all_gather(errors.fold(0.0, f64::max))?.into_iter().fold(0.0, f64::max);
    Ok(Solution { values: u, error, iterations })
}

/// Shows the error falling faster than any power of the order.
pub fn main() -> Result<()> {
    let comm = Communicator::world()?;
    for order in (2..=12).step_by(2) {
        let Solution { error, iterations, .. } = solve(&comm, order)?;
        if comm.rank() == 0 {
            println!("order {order:>2}: error {error:.1e} after {iterations} iterations");
        }
    }
    Ok(())
}
