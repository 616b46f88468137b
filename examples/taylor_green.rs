//! A pseudo-spectral Navier-Stokes solver for the Taylor-Green vortex in a periodic (2π)³ box.
//!
//! ```sh
//! cargo run --release --example taylor_green                # 32³ points, to time 0.1
//! mpirun -n 4 target/release/examples/taylor_green 128 9    # 128³ points, to time 9
//! ```
//!
//! It steps ∂u/∂t = P(u × ω) + ν∇²u with classical Runge-Kutta, where ω is the curl of u and P
//! removes the divergence. The plan keeps 2/3 of the modes along each axis and pads them to the grid,
//! which dealiases the product. At the end it draws the energy spectrum into `spectrum.svg`.

use std::error::Error;
use std::f64::consts::TAU;

use gridloom::{Array, Communicator, Complex64, Fft, Norm, Result};

const VISCOSITY: f64 = 0.000625;
/// For up to 128 points. Finer grids take shorter steps.
const STEP: f64 = 0.01;

/// The three components of a vector field follow each other in one array.
struct Flow {
    fft: Fft<f64>,
    /// For each of this rank's modes.
    wavevectors: Vec<[f64; 3]>,
    weights: Vec<f64>,
    /// Velocity and vorticity.
    spectra: Array<Complex64>,
    fields: Array<f64>,
}

fn get<T: Copy>(vectors: &[T], index: usize) -> [T; 3] {
    [0, 1, 2].map(|component| vectors[component * vectors.len() / 3 + index])
}

fn set<T: Copy>(vectors: &mut [T], index: usize, vector: [T; 3]) {
    (0..3).for_each(|component| vectors[component * vectors.len() / 3 + index] = vector[component]);
}

fn cross<T: Copy + std::ops::Mul<f64, Output = T> + std::ops::Sub<Output = T>>(
    a: [f64; 3],
    b: [T; 3],
) -> [T; 3] {
    [(1, 2), (2, 0), (0, 1)].map(|(i, j)| b[j] * a[i] - b[i] * a[j])
}

fn squared(k: [f64; 3]) -> f64 {
    k.iter().map(|k| k * k).sum()
}

impl Flow {
    fn new(comm: &Communicator, points: usize) -> Result<Flow> {
        let modes = 2 * (points.saturating_sub(1) / 3) + 1;
        let builder = Fft::builder(&[modes; 3]).padded(&[points; 3]).batch(6);
        let fft = builder.norm(Norm::Forward).comm(comm).build()?;
        let (k, weights) = (fft.wavenumbers(None)?, fft.weights());
        Ok(Flow {
            wavevectors: fft.output().tabulate(|at| [0, 1, 2].map(|axis| k[axis][at[axis]]))?,
            weights: fft.output().tabulate(|at| weights[2][at[2]])?,
            spectra: fft.allocate_output()?,
            fields: fft.allocate_input()?,
            fft,
        })
    }

    fn initial_velocity(&mut self) -> Result<Vec<Complex64>> {
        let grid = self.fft.input();
        let vectors = grid.tabulate(|at| {
            let position = |axis: usize| (grid.start()[axis] + at[axis]) as f64;
            let [x, y, z] = [0, 1, 2].map(|axis| TAU * position(axis) / grid.shape()[axis] as f64);
            [x.sin() * y.cos() * z.cos(), -x.cos() * y.sin() * z.cos(), 0.0]
        })?;
        let field: Vec<_> = (0..3).flat_map(|c| vectors.iter().map(move |u| u[c])).collect();
        let mut velocity = vec![Complex64::ZERO; 3 * self.wavevectors.len()];
        self.fft.forward(&field, &mut velocity).map(|()| velocity)
    }

    /// Sets `rate` to ∂u/∂t.
    fn rate(&mut self, velocity: &[Complex64], rate: &mut [Complex64]) -> Result<()> {
        let (copy, vorticity) = self.spectra.split_at_mut(velocity.len());
        copy.copy_from_slice(velocity);
        for (mode, &k) in self.wavevectors.iter().enumerate() {
            set(vorticity, mode, cross(k, get(velocity, mode)).map(|w| Complex64::I * w));
        }
        self.fft.backward(&self.spectra, &mut self.fields)?;
        let points = self.fft.input().len();
        let (u, vorticity) = self.fields.split_at_mut(3 * points);
        for point in 0..points {
            set(u, point, cross(get(u, point), get(vorticity, point)));
        }
        self.fft.forward(u, rate)?;
        for (mode, &k) in self.wavevectors.iter().enumerate() {
            let (force, u) = (get(rate, mode), get(velocity, mode));
            let pressure = (0..3).map(|c| force[c] * k[c]).sum::<Complex64>() / squared(k).max(1.0);
            let change = |c: usize| force[c] - pressure * k[c] - VISCOSITY * squared(k) * u[c];
            set(rate, mode, [0, 1, 2].map(change));
        }
        Ok(())
    }

    fn advance(&mut self, velocity: &mut [Complex64], step: f64) -> Result<()> {
        let (start, mut trial, mut rate) =
            (velocity.to_vec(), velocity.to_vec(), velocity.to_vec());
        for (weight, reach) in [(1.0, 0.5), (2.0, 0.5), (2.0, 1.0), (1.0, 0.0)] {
            self.rate(&trial, &mut rate)?;
            for i in 0..velocity.len() {
                velocity[i] += weight / 6.0 * step * rate[i];
                trial[i] = start[i] + reach * step * rate[i];
            }
        }
        Ok(())
    }

    fn statistics(&self, velocity: &[Complex64], comm: &Communicator) -> Result<Statistics> {
        // The enstrophy comes first, and then the energy by the nearest whole |k|.
        let mut sums = vec![0.0; 1 + self.fft.shape()[0]];
        for (mode, (&k, weight)) in self.wavevectors.iter().zip(&self.weights).enumerate() {
            let half_square = |v: [Complex64; 3]| weight * squared(v.map(Complex64::norm)) / 2.0;
            sums[0] += half_square(cross(k, get(velocity, mode)));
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
    let mut velocity = flow.initial_velocity()?;
    let steps = (end / STEP * points.div_ceil(128) as f64 - 1e-9).ceil() as usize;
    for step in 1..=steps {
        flow.advance(&mut velocity, end / steps as f64)?;
        if step.is_multiple_of(steps.div_ceil(20)) || step == steps {
            let Statistics { energy, enstrophy, .. } = flow.statistics(&velocity, comm)?;
            let (time, percent) = (end * step as f64 / steps as f64, 100 * step / steps);
            if comm.rank() == 0 {
                println!(
                    "{percent:>3}%  time {time:.3}  energy {energy:.12}  enstrophy {enstrophy:.12}"
                );
            }
        }
    }
    flow.statistics(&velocity, comm)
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
