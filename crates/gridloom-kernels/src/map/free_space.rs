//! The factors that solve (∇² − shift) p = f in free space, on a grid that zeros extend to at least
//! twice its length.
//!
//! The Green's function is minus the integral of exp(−shift·t) times the heat kernel over the time t.
//! The heat kernel is a product of one Gaussian for each axis. While these are too narrow to reach
//! their periodic images, their spectra are exp(−t k²), and the integral has a closed form. Later they
//! are wide enough to be sampled on the grid, and a quadrature takes over. Both parts are exact to
//! rounding for a source that the grid resolves, in a box of any proportions, and no rank needs
//! another's data.

use std::f64::consts::{PI, TAU};
use std::iter::zip;

use gridloom_base::Result;
use gridloom_base::geometry::{Dims, Region};
use gridloom_base::memory::{self, TryGrow};
use num_complex::Complex64;
use rustfft::FftPlanner;

use super::advance_index;
use crate::fft::Axis;

/// exp(−x) is below the rounding error from this x on.
const NEGLIGIBLE_EXPONENT: f64 = 39.0;
/// Gauss's rule of this order integrates any Gaussian from u to 2u to rounding.
const NODES: usize = 12;
/// Smaller values of a Gaussian's spectrum count as zero, so that no product is subnormal.
const LEAST_SPECTRAL_VALUE: f64 = 1e-30;
const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;

/// The spectrum of the Green's function, as the closed form plus a sum of separable terms.
pub struct FreeSpace {
    shift: f64,
    /// The time up to which the closed form holds.
    first_time: f64,
    /// The weight of each term.
    weights: Vec<f64>,
    axes: Vec<AxisSpectra>,
}

struct AxisSpectra {
    /// The square of each wavenumber.
    squares: Vec<f64>,
    /// For each term, the spectrum of its Gaussian.
    terms: Vec<Vec<f64>>,
}

/// A quadrature over the later times.
#[derive(Default)]
struct Quadrature {
    /// Each time, with its weight.
    nodes: Vec<(f64, f64)>,
    /// The part of the integral that is the same at all distances within the box.
    constant: f64,
}

impl FreeSpace {
    /// For 2 or 3 `axes` whose stored points span `lengths`, and a shift that is not negative.
    pub fn new(axes: &[Axis], lengths: &[f64], shift: f64) -> Result<FreeSpace> {
        let first_time = zip(axes, lengths).map(|(axis, &length)| sampling_time(axis, length));
        let first_time = first_time.fold(f64::INFINITY, f64::min);
        let Quadrature { nodes, constant } = Quadrature::new(first_time, lengths, shift)?;
        let period = |(axis, length): (&Axis, &f64)| {
            length * axis.points as f64 / axis.stored_points() as f64
        };
        let volume: f64 = zip(axes, lengths).map(period).product();
        let spectra =
            zip(axes, lengths).map(|(axis, &length)| AxisSpectra::new(axis, length, &nodes));
        Ok(FreeSpace {
            shift,
            first_time,
            weights: nodes.iter().map(|&(_, weight)| weight).chain([constant * volume]).collect(),
            axes: spectra.collect::<Result<_>>()?,
        })
    }

    /// Gives `store` the factors of each row of a box of modes, in the memory order `order`.
    pub fn tabulate(
        &self,
        modes: &Region,
        order: &Dims,
        mut store: impl FnMut(&[f64]),
    ) -> Result<()> {
        let (&fastest, slower) = order.split_last().expect("there are axes");
        let (along, range) = (&self.axes[fastest], modes.range(fastest));
        let (mut row, mut index) = (memory::zeros::<f64>(range.len())?, modes.start);
        for _ in 0..modes.volume() / range.len().max(1) {
            let others = || slower.iter().map(|&axis| (&self.axes[axis], index[axis]));
            let base = self.shift + others().map(|(axis, at)| axis.squares[at]).sum::<f64>();
            for (factor, own) in zip(&mut row, &along.squares[range.clone()]) {
                *factor = -self.closed_form(base + own);
            }
            for (term, &weight) in self.weights.iter().enumerate() {
                let weight =
                    others().fold(weight, |product, (axis, at)| product * axis.terms[term][at]);
                let own = &along.terms[term][range.clone()];
                zip(&mut row, own).for_each(|(factor, own)| *factor -= weight * own);
            }
            store(&row);
            advance_index(&mut index, modes, slower);
        }
        Ok(())
    }

    /// The integral of exp(−rate·t) up to the first time.
    fn closed_form(&self, rate: f64) -> f64 {
        match rate * self.first_time {
            ..f64::EPSILON => self.first_time,
            NEGLIGIBLE_EXPONENT.. => 1.0 / rate,
            exponent => -(-exponent).exp_m1() / rate,
        }
    }
}

/// The time from which an axis's Gaussian is sampled, because it would soon reach its periodic image.
/// On under 25 points it is not quite resolved by then, so this time makes the two errors equal.
fn sampling_time(axis: &Axis, length: f64) -> f64 {
    length * length / (4.0 * NEGLIGIBLE_EXPONENT).min(TAU * axis.stored_points() as f64)
}

impl AxisSpectra {
    /// The spectra at the times of `nodes`, followed by that of a constant.
    fn new(axis: &Axis, length: f64, nodes: &[(f64, f64)]) -> Result<AxisSpectra> {
        let (points, step) = (axis.points, length / axis.stored_points() as f64);
        let distances = || (0..points).map(|index| index.min(points - index) as f64);
        let squares = distances().map(|mode| (TAU * mode / (points as f64 * step)).powi(2));
        let mut new = AxisSpectra { squares: memory::collected(squares)?, terms: Vec::new() };
        let _room = memory::set_aside(8 * points * size_of::<Complex64>())?;
        let fft = FftPlanner::<f64>::new().plan_fft_forward(points);
        let flushed = |value: f64| if value.abs() < LEAST_SPECTRAL_VALUE { 0.0 } else { value };
        for &(time, _) in nodes {
            let spectrum = if time <= sampling_time(axis, length) {
                memory::collected(new.squares.iter().map(|square| flushed((-time * square).exp())))
            } else {
                let height = step / (4.0 * PI * time).sqrt();
                let gaussian = |cells: f64| height * (-(cells * step).powi(2) / (4.0 * time)).exp();
                let mut samples =
                    memory::collected(distances().map(gaussian).map(Complex64::from))?;
                fft.process(&mut samples);
                memory::collected(samples.iter().map(|mode| flushed(mode.re)))
            };
            new.terms.try_push(spectrum?)?;
        }
        new.terms.try_push(memory::collected((0..points).map(|mode| f64::from(mode == 0)))?)?;
        Ok(new)
    }
}

impl Quadrature {
    /// With t = `first_time` / u², it takes Gauss's rule over u from 1/2 to 1, from 1/4 to 1/2, and so on.
    fn new(first_time: f64, lengths: &[f64], shift: f64) -> Result<Quadrature> {
        let (rule, mut new) = (gauss_legendre(), Quadrature::default());
        let squared_diagonal: f64 = lengths.iter().map(|length| length * length).sum();
        let peak = |time: f64| (4.0 * PI * time).sqrt().powi(-(lengths.len() as i32));
        let mut start = first_time;
        while shift * start < NEGLIGIBLE_EXPONENT && (16.0 * start).is_finite() {
            // Without a shift, a Gaussian that is wider than the box is smooth down to u = 0.
            let is_last = shift == 0.0 && 4.0 * start >= squared_diagonal;
            let span = if is_last { 1.0 } else { 0.5 };
            for (place, weight) in rule {
                let u = 1.0 - span * place;
                let time = start / (u * u);
                let weight = span * weight * 2.0 * time / u * (-shift * time).exp();
                if squared_diagonal < f64::EPSILON * time {
                    new.constant += weight * peak(time);
                    continue;
                }
                new.nodes.try_push((time, weight))?;
                // In 2-d the integral diverges by a constant, which is taken out.
                if is_last && lengths.len() == 2 {
                    new.constant -= weight * peak(time);
                }
            }
            if is_last {
                // This constant leaves the Green's function ln(r) / 2π.
                if lengths.len() == 2 {
                    new.constant -= ((4.0 * start).ln() - EULER_GAMMA) / (4.0 * PI);
                }
                break;
            }
            start *= 4.0;
        }
        Ok(new)
    }
}

/// The places and weights of Gauss's rule on the interval from 0 to 1.
fn gauss_legendre() -> [(f64, f64); NODES] {
    let n = NODES as f64;
    let value_and_slope = |x: f64| {
        let next = |(before, last): (f64, f64), degree: usize| {
            let k = degree as f64;
            (last, ((2.0 * k - 1.0) * x * last - (k - 1.0) * before) / k)
        };
        let (before, last) = (2..=NODES).fold((1.0, x), next);
        (last, n * (x * last - before) / (x * x - 1.0))
    };
    std::array::from_fn(|index| {
        let newton = |x: f64, _| {
            let (value, slope) = value_and_slope(x);
            x - value / slope
        };
        let root = (0..6).fold((PI * (index as f64 + 0.75) / (n + 0.5)).cos(), newton);
        ((1.0 - root) / 2.0, 1.0 / ((1.0 - root * root) * value_and_slope(root).1.powi(2)))
    })
}
