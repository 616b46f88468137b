//! A pseudo-spectral Navier-Stokes solver for the Taylor-Green vortex in a periodic (2π)³ box.
//!
//! ```sh
//! cargo run --release --example taylor_green                # 32³ points, to time 0.1
//! mpirun -n 4 target/release/examples/taylor_green 128 9    # 128³ points, to time 9
//! ```
//!
//! It steps ∂u/∂t = P(u × ω) + ν∇²u with classical Runge-Kutta, where ω is the curl of u and P
//! removes the divergence. The FFT keeps 2/3 of the modes along each axis, so its products are
//! dealiased. At the end it draws the energy spectrum into `spectrum.svg`.

use std::error::Error;
use std::f64::consts::TAU;

use gridloom::{Communicator, Complex64, Fft, Norm, Products, Result};

const VISCOSITY: f64 = 0.000625;
/// For up to 128 points. Finer grids take shorter steps.
const STEP: f64 = 0.01;
/// The terms of u × ω, for the three components of u followed by those of ω.
const CROSS: [[(f64, usize, usize); 2]; 3] =
    [[(1.0, 1, 5), (-1.0, 2, 4)], [(1.0, 2, 3), (-1.0, 0, 5)], [(1.0, 0, 4), (-1.0, 1, 3)]];

/// The three components of a vector field follow each other in one array.
struct Flow {
    cross: Products<Complex64>,
    /// For each of this rank's modes.
    wavevectors: Vec<[f64; 3]>,
    weights: Vec<f64>,
    /// The velocity, followed by room for its curl.
    state: Vec<Complex64>,
}

fn get<T: Copy>(vectors: &[T], index: usize) -> [T; 3] {
    [0, 1, 2].map(|component| vectors[component * vectors.len() / 3 + index])
}

fn set<T: Copy>(vectors: &mut [T], index: usize, vector: [T; 3]) {
    (0..3).for_each(|component| vectors[component * vectors.len() / 3 + index] = vector[component]);
}

fn curl(k: [f64; 3], u: [Complex64; 3]) -> [Complex64; 3] {
    [(1, 2), (2, 0), (0, 1)].map(|(i, j)| Complex64::I * (u[j] * k[i] - u[i] * k[j]))
}

fn squared(k: [f64; 3]) -> f64 {
    k.iter().map(|k| k * k).sum()
}

impl Flow {
    fn new(comm: &Communicator, points: usize) -> Result<Flow> {
        let modes = 2 * (points.saturating_sub(1) / 3) + 1;
        let builder = Fft::<f64>::builder(&[modes; 3]).padded(&[points; 3]).norm(Norm::Forward);
        let mut fft = builder.comm(comm).build()?;
        let (k, weights, grid) = (fft.wavenumbers(None)?, fft.weights(), fft.input().clone());
        let (mut state, len) = (vec![Complex64::ZERO; 6 * fft.output().len()], fft.output().len());
        for c in 0..2 {
            let u = grid.tabulate(|at| {
                let [x, y, z] =
                    [0, 1, 2].map(|a| TAU * (grid.start()[a] + at[a]) as f64 / points as f64);
                [x.sin() * y.cos(), -x.cos() * y.sin()][c] * z.cos()
            })?;
            fft.forward(&u, &mut state[c * len..][..len])?;
        }
        Ok(Flow {
            cross: Products::new(&fft, 6, &CROSS)?,
            wavevectors: fft.output().tabulate(|at| [0, 1, 2].map(|axis| k[axis][at[axis]]))?,
            weights: fft.output().tabulate(|at| weights[2][at[2]])?,
            state,
        })
    }

    fn advance(&mut self, step: f64) -> Result<()> {
        let start = self.state[..3 * self.weights.len()].to_vec();
        let (mut end, mut forces) = (start.clone(), start.clone());
        for (weight, reach) in [(1.0, 0.5), (2.0, 0.5), (2.0, 1.0), (1.0, 0.0)] {
            let (velocity, vorticity) = self.state.split_at_mut(start.len());
            for (mode, &k) in self.wavevectors.iter().enumerate() {
                set(vorticity, mode, curl(k, get(velocity, mode)));
            }
            self.cross.apply(&self.state, &mut forces)?;
            for (mode, &k) in self.wavevectors.iter().enumerate() {
                let force = get(&forces, mode);
                let pressure =
                    (0..3).map(|c| force[c] * k[c]).sum::<Complex64>() / squared(k).max(1.0);
                for (c, i) in (mode..start.len()).step_by(self.weights.len()).enumerate() {
                    let rate = force[c] - pressure * k[c] - VISCOSITY * squared(k) * self.state[i];
                    end[i] += weight / 6.0 * step * rate;
                    self.state[i] =
                        if reach > 0.0 { start[i] + reach * step * rate } else { end[i] };
                }
            }
        }
        Ok(())
    }

    fn statistics(&self, comm: &Communicator) -> Result<Statistics> {
        // The enstrophy comes first, and then the energy by the nearest whole |k|.
        let mut sums = vec![0.0; 1 + self.cross.layout().shape()[0]];
        let velocity = &self.state[..self.state.len() / 2];
        for (mode, (&k, weight)) in self.wavevectors.iter().zip(&self.weights).enumerate() {
            let half_square = |v: [Complex64; 3]| weight * squared(v.map(Complex64::norm)) / 2.0;
            sums[0] += half_square(curl(k, get(velocity, mode)));
            sums[1 + squared(k).sqrt().round() as usize] += half_square(get(velocity, mode));
        }
        comm.sum(&mut sums)?;
        Ok(Statistics { enstrophy: sums.remove(0), energy: sums.iter().sum(), spectrum: sums })
    }
}

/// Means over the box, the same on all ranks.
pub struct Statistics {
    /// Of |u|² / 2.
    pub energy: f64,
    /// Of |ω|² / 2.
    pub enstrophy: f64,
    /// The energy at each |k|.
    pub spectrum: Vec<f64>,
}

/// Runs on a grid of `points`³ until time `end`, and shows its progress. Collective.
pub fn simulate(comm: &Communicator, points: usize, end: f64) -> Result<Statistics> {
    let mut flow = Flow::new(comm, points)?;
    let steps = (end / STEP * points.div_ceil(128) as f64 - 1e-9).ceil() as usize;
    for step in 1..=steps {
        flow.advance(end / steps as f64)?;
        if step.is_multiple_of(steps.div_ceil(20)) || step == steps {
            let Statistics { energy, enstrophy, .. } = flow.statistics(comm)?;
            let (time, percent) = (end * step as f64 / steps as f64, 100 * step / steps);
            if comm.rank() == 0 {
                println!(
                    "{percent:>3}%  time {time:.3}  energy {energy:.12}  enstrophy {enstrophy:.12}"
                );
            }
        }
    }
    flow.statistics(comm)
}

/// The spectrum on logarithmic axes, as SVG.
pub fn plot(spectrum: &[f64]) -> String {
    const DECADES: i32 = 20;
    let x = |k: usize| 70.0 + 500.0 * (k as f64).log(spectrum.len().max(2) as f64);
    let y = |energy: f64| 40.0 - 320.0 * energy.log10() / f64::from(DECADES);
    let shown = (1..spectrum.len()).filter(|&k| spectrum[k] > 0.1f64.powi(DECADES));
    let curve: String = shown.map(|k| format!("{:.1},{:.1} ", x(k), y(spectrum[k]))).collect();
    let label =
        |x: f64, y: f64, text: String| format!("<text x='{x:.1}' y='{y:.1}'>{text}</text>\n");
    let across =
        (0..=spectrum.len().ilog2()).map(|n| label(x(1 << n), 378.0, (1 << n).to_string()));
    let down =
        (0..=DECADES).step_by(4).map(|n| label(45.0, y(0.1f64.powi(n)) + 4.0, format!("1e{}", -n)));
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 600 410' font-family='sans-serif' \
         font-size='13' text-anchor='middle'>\n<rect width='600' height='410' fill='white'/>\n\
         <rect x='70' y='40' width='500' height='320' fill='none' stroke='gray'/>\n\
         <text x='320' y='24'>Energy spectrum E(k)</text><text x='320' y='400'>wavenumber k</text>\n\
         {}<polyline points='{curve}' fill='none' stroke='steelblue' stroke-width='2'/>\n</svg>\n",
        across.chain(down).collect::<String>()
    )
}

/// The arguments are the points along each axis, and the time at which to stop.
pub fn main() -> std::result::Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let points = arguments.next().map_or(Ok(32), |text| text.parse())?;
    let end = arguments.next().map_or(Ok(0.1), |text| text.parse())?;
    let comm = Communicator::world()?;
    let Statistics { spectrum, .. } = simulate(&comm, points, end)?;
    if comm.rank() == 0 {
        std::fs::write("spectrum.svg", plot(&spectrum))?;
        println!("the energy spectrum is in spectrum.svg");
    }
    Ok(())
}
