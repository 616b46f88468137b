//! Poisson's equation: the stencil applied to the answer, exact eigenfunctions, and a Gaussian's potential.

use std::f64::consts::{PI, TAU};

use fastrand::Rng;
use gridloom::Boundary::{
    self, Dirichlet, DirichletNeumann, Free, Neumann, NeumannDirichlet, Periodic,
};
use gridloom::ndarray::{Dimension, IxDyn};
use gridloom::{
    Communicator, Complex32, Complex64, Effort, Layout, Options, Poisson, PoissonBuilder, Result,
    Stencil, bytemuck,
};
use gridloom_check::known_answer::Value;
use gridloom_check::layouts;
use gridloom_check::placed::PlacedSlice;

use crate::agreement::assert_fails;
use crate::fft::random_trial;
use crate::guarded::Way;
use crate::maps::{Mapped, root_mean_square, run};
use crate::reference::{self, Whole};
use crate::settings::trials;

impl<T: Value> Mapped<T> for Poisson<T> {
    fn layout(&self) -> &Layout {
        self.layout()
    }
    fn run(&mut self, source: &PlacedSlice<T>, target: &mut PlacedSlice<T>) -> Result<()> {
        self.solve(source, target)
    }
    fn run_in_place(&mut self, array: &mut PlacedSlice<T>) -> Result<()> {
        self.solve_in_place(array)
    }
    fn run_fields(
        &mut self,
        from: &[&PlacedSlice<T>],
        to: &mut [&mut PlacedSlice<T>],
    ) -> Result<()> {
        self.solve(from[0], to[0])
    }
}

/// The whole solution, on every rank.
fn solved<T: Value>(plan: &mut Poisson<T>, f: &Whole, way: Way, comm: &Communicator) -> Whole {
    let (own, layout) = (run(plan, std::slice::from_ref(f), 1, way).remove(0), plan.layout());
    let mut whole = Whole::zeros(f.shape());
    let range = |axis: usize| layout.start()[axis]..layout.start()[axis] + layout.count()[axis];
    whole.slice_each_axis_mut(|axis| range(axis.axis.index()).into()).assign(&own);
    comm.sum(bytemuck::cast_slice_mut(whole.as_slice_mut().unwrap())).unwrap();
    whole
}

/// Whether the low wall is Dirichlet, and whether the high one is.
fn is_dirichlet(boundary: Boundary) -> [bool; 2] {
    [DirichletNeumann, NeumannDirichlet].map(|mixed| [Dirichlet, mixed].contains(&boundary))
}

#[derive(Debug)]
struct Cells {
    shape: Vec<usize>,
    boundaries: Vec<Boundary>,
    /// The faces along each axis, from 0 to its length.
    faces: Vec<Vec<f64>>,
    stretched: Option<usize>,
}

impl Cells {
    fn random(random: &mut Rng, shape: Vec<usize>, may_stretch: bool) -> Cells {
        let all =
            [Periodic, Periodic, Neumann, Neumann, Dirichlet, DirichletNeumann, NeumannDirichlet];
        let choices = &all[..if random.bool() { 4 } else { 7 }];
        let boundaries = Vec::from_iter(shape.iter().map(|_| *random.choice(choices).unwrap()));
        let stretched = Some(random.usize(..shape.len()))
            .filter(|&it| may_stretch && boundaries[it] != Periodic);
        let faces = shape.iter().enumerate().map(|(axis, &cells)| {
            let length = 0.5 + 2.0 * random.f64();
            let jitter = |face| if stretched == Some(axis) && face % cells > 0 { 0.7 } else { 0.0 };
            let mut place =
                |face| (face as f64 + jitter(face) * (random.f64() - 0.5)) * length / cells as f64;
            (0..=cells).map(&mut place).collect()
        });
        Cells { faces: faces.collect(), shape, boundaries, stretched }
    }

    fn lengths(&self) -> Vec<f64> {
        self.faces.iter().map(|faces| faces[faces.len() - 1]).collect()
    }

    /// A builder with the random layout and options of an FFT's trial.
    fn builder<T: Value>(&self, random: &mut Rng, comm: &Communicator) -> PoissonBuilder<T> {
        let trial = random_trial(random, self.shape.clone(), comm.size());
        let mut builder = Poisson::builder(&self.shape).comm(comm).options(trial.options);
        builder = builder.lengths(&self.lengths()).boundaries(&self.boundaries);
        builder =
            self.stretched.iter().fold(builder, |it, &axis| it.faces(axis, &self.faces[axis]));
        if random.bool() {
            return builder.layout(&layouts::tiling(random, &self.shape, comm.size())[comm.rank()]);
        }
        builder = trial.grid.iter().fold(builder, |builder, grid| builder.grid(grid));
        trial.order.iter().fold(builder, |builder, order| builder.order(order))
    }

    fn is_singular(&self, shift: f64) -> bool {
        shift == 0.0 && self.boundaries.iter().all(|&it| is_dirichlet(it) == [false; 2])
    }

    fn width(&self, axis: usize, cell: usize) -> f64 {
        self.faces[axis][cell + 1] - self.faces[axis][cell]
    }

    /// The mean over the volume.
    fn mean(&self, whole: &Whole) -> Complex64 {
        let volume =
            |at: IxDyn| (0..at.ndim()).map(|axis| self.width(axis, at[axis])).product::<f64>();
        let integral: Complex64 = whole.indexed_iter().map(|(at, value)| value * volume(at)).sum();
        integral / self.lengths().iter().product::<f64>()
    }

    /// Finite volumes, with a mirrored ghost cell beyond each wall.
    fn laplacian(&self, p: &Whole) -> Whole {
        Whole::from_shape_fn(p.shape(), |at| {
            let outward_slope = |axis: usize, side: usize| {
                let (cells, boundary, mut next) =
                    (self.shape[axis], self.boundaries[axis], at.clone());
                let is_wall = boundary != Periodic && at[axis] == side * (cells - 1);
                if !is_wall {
                    next[axis] = (at[axis] + [cells - 1, 1][side]) % cells;
                }
                let sign = if is_wall && is_dirichlet(boundary)[side] { -1.0 } else { 1.0 };
                let distance = (self.width(axis, at[axis]) + self.width(axis, next[axis])) / 2.0;
                (p[&next] * sign - p[&at]) / distance
            };
            let along = |axis| {
                (outward_slope(axis, 0) + outward_slope(axis, 1)) / self.width(axis, at[axis])
            };
            (0..at.ndim()).map(along).sum()
        })
    }

    /// A random product of waves that meet the boundary conditions, with its eigenvalue.
    fn eigenfunction(&self, random: &mut Rng) -> (Whole, f64) {
        let wave = |axis: usize| {
            let (cells, [low, high]) = (self.shape[axis], is_dirichlet(self.boundaries[axis]));
            let (half_waves, phase) = match self.boundaries[axis] {
                Periodic => (2.0 * random.usize(..cells.div_ceil(2)) as f64, random.f64()),
                _ => (
                    random.usize(..cells) as f64 + (f64::from(low) + f64::from(high)) / 2.0,
                    f64::from(low) * PI / 2.0,
                ),
            };
            (half_waves * PI / self.lengths()[axis], phase)
        };
        let waves = Vec::from_iter((0..self.shape.len()).map(wave));
        let values = Whole::from_shape_fn(&self.shape[..], |at| {
            let centre = |axis: usize| self.faces[axis][at[axis]] + self.width(axis, 0) / 2.0;
            let factors =
                waves.iter().enumerate().map(|(axis, (k, phase))| (k * centre(axis) - phase).cos());
            factors.product::<f64>().into()
        });
        (values, -waves.iter().map(|(k, _)| k * k).sum::<f64>())
    }
}

fn random_shape(random: &mut Rng) -> Vec<usize> {
    let axes = random.choice([1, 2, 2, 3, 3, 3, 3, 4]).unwrap();
    (0..axes).map(|_| random.usize(1..=[60, 40, 18, 7][axes - 1])).collect()
}

fn random_way(random: &mut Rng) -> Way {
    if random.bool() { Way::Stacked } else { Way::InPlace }
}

fn epsilon<T: Value>() -> f64 {
    if T::DTYPE.part_size() == 4 { f32::EPSILON.into() } else { f64::EPSILON }
}

fn largest(whole: &Whole) -> f64 {
    whole.iter().map(|value| value.norm()).fold(0.0, f64::max)
}

/// Calls a generic function with a random one of the four types.
macro_rules! with_any_type {
    ($random:expr, $function:ident($($argument:expr),*)) => {
        match $random.u8(..6) {
            0 => $function::<f32>($($argument),*),
            1 => $function::<Complex32>($($argument),*),
            2 => $function::<Complex64>($($argument),*),
            _ => $function::<f64>($($argument),*),
        }
    };
}

fn check_differences<T: Value>(cells: &Cells, random: &mut Rng, comm: &Communicator) {
    let mut plan = cells.builder::<T>(random, comm).stencil(Stencil::Differences).build().unwrap();
    let f = reference::random(&cells.shape, T::DTYPE.is_complex(), random);
    let narrowest =
        |axis: usize| (0..cells.shape[axis]).map(|it| cells.width(axis, it)).fold(1.0, f64::min);
    let diagonal: f64 = (0..f.ndim()).map(|axis| 4.0 / narrowest(axis).powi(2)).sum();
    for shift in [0.0, 30.0 * random.f64(), 0.0] {
        plan.set_shift(shift).unwrap();
        let p = solved(&mut plan, &f, random_way(random), comm);
        let ignored = if cells.is_singular(shift) { cells.mean(&f) } else { Complex64::ZERO };
        let residual = cells.laplacian(&p) - &p * shift - &f + ignored;
        let rounding = 20.0 * epsilon::<T>() * (largest(&p) + 1e-2);
        assert!(
            largest(&residual) < rounding * (diagonal + shift),
            "{} {cells:?} {plan:?}",
            largest(&residual)
        );
        assert!(
            !cells.is_singular(shift) || cells.mean(&p).norm() < rounding,
            "{cells:?} {plan:?}"
        );
    }
}

pub fn the_stencil_gives_the_source_back(comm: &Communicator) {
    let random = &mut Rng::with_seed(comm.size() as u64);
    for _ in 0..trials((240 / comm.size()).max(20)) {
        let shape = random_shape(random);
        let cells = Cells::random(random, shape, true);
        with_any_type!(random, check_differences(&cells, random, comm));
    }
}

/// Larger channels take several passes and blocks.
pub fn larger_channels_are_solved(comm: &Communicator) {
    let random = &mut Rng::with_seed(comm.size() as u64);
    for axis in 0..3 {
        let cells = std::iter::repeat_with(|| Cells::random(random, vec![50, 44, 36], true))
            .find(|it| it.stretched == Some(axis));
        check_differences::<f64>(&cells.unwrap(), random, comm);
    }
}

fn check_eigenfunctions<T: Value>(cells: &Cells, random: &mut Rng, comm: &Communicator) {
    let shift = random.choice([0.0, 0.0, 2.5, -0.11]).unwrap();
    let mut plan = cells.builder::<T>(random, comm).shift(shift).build().unwrap();
    let (mut f, mut exact) = (Whole::zeros(&cells.shape[..]), Whole::zeros(&cells.shape[..]));
    for _ in 0..3 {
        let (wave, eigenvalue) = cells.eigenfunction(random);
        exact += &(&wave * if eigenvalue == shift { 0.0 } else { 1.0 / (eigenvalue - shift) });
        f += &wave;
    }
    let error = solved(&mut plan, &f, random_way(random), comm) - exact;
    assert!(largest(&error) < 400.0 * epsilon::<T>(), "{} {cells:?} {plan:?}", largest(&error));
}

pub fn waves_are_divided_by_their_eigenvalues(comm: &Communicator) {
    let random = &mut Rng::with_seed(comm.size() as u64);
    for _ in 0..trials((120 / comm.size()).max(20)) {
        let shape = random_shape(random);
        let cells = Cells::random(random, shape, false);
        with_any_type!(random, check_eigenfunctions(&cells, random, comm));
    }
}

/// The potential of a unit charge with the density exp(−r² / a²), at r² = `x` a².
fn potential(axes: usize, a: f64, x: f64) -> f64 {
    const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;
    let r = a * x.sqrt();
    let (mut term, mut harmonic, mut sum) = ((-x).exp(), 0.0, 0.0);
    match axes {
        2 if x > 40.0 => r.ln() / TAU,
        // ln(r) + E₁(x) / 2, by the series of the entire exponential integral.
        2 => {
            for n in (1..200).map(f64::from) {
                (term, harmonic) = (term * x / n, harmonic + 1.0 / n);
                sum += term * harmonic;
            }
            ((sum - EULER_GAMMA) / 2.0 + a.ln()) / TAU
        }
        _ if x > 40.0 => -1.0 / (2.0 * TAU * r),
        // erf(√x) / r, by its series.
        _ => {
            for n in (1..200).map(f64::from) {
                (sum, term) = (sum + term, term * 2.0 * x / (2.0 * n + 1.0));
            }
            -sum / (TAU * PI.sqrt() * a)
        }
    }
}

fn check_gaussian<T: Value>(shape: &[usize], random: &mut Rng, comm: &Communicator) {
    // The cells are about 0.1 wide, and the Gaussian fades to 1e-11 at both the walls and the Nyquist modes.
    let (a, steps) = (0.32, Vec::from_iter(shape.iter().map(|_| 0.095 + 0.005 * random.f64())));
    let faces = shape
        .iter()
        .zip(&steps)
        .map(|(&cells, step)| (0..=cells).map(|it| it as f64 * step).collect());
    let (boundaries, faces) = (vec![Free; shape.len()], faces.collect());
    let cells = Cells { shape: shape.to_vec(), boundaries, faces, stretched: None };
    let x = Whole::from_shape_fn(shape, |at| {
        let offset = |axis: usize| (at[axis] as f64 + 0.5 - 17.1) * steps[axis] / a;
        (0..at.ndim()).map(|axis| offset(axis).powi(2)).sum::<f64>().into()
    });
    let f = x.mapv(|x| (-x).exp() / (PI.sqrt() * a).powi(shape.len() as i32));
    let mut plan = cells.builder::<T>(random, comm).build().unwrap();
    let exact = x.mapv(|x| Complex64::from(potential(shape.len(), a, x.re)));
    let error = solved(&mut plan, &f, random_way(random), comm) - exact;
    let tolerance = 1e-11 + 10.0 * epsilon::<T>();
    assert!(largest(&error) < tolerance, "{} {plan:?}", largest(&error));

    // The density is its own potential for the source that the operator makes of it.
    plan.set_shift(3.0).unwrap();
    let source = &f * &x.mapv(|x| (4.0 * x - 2.0 * shape.len() as f64) / (a * a) - 3.0);
    let error = solved(&mut plan, &source, random_way(random), comm) - &f;
    assert!(root_mean_square(&error) < 100.0 * tolerance, "{} {plan:?}", root_mean_square(&error));
}

pub fn free_space_gives_a_gaussians_potential(comm: &Communicator) {
    let random = &mut Rng::with_seed(comm.size() as u64);
    for _ in 0..trials(18 / comm.size().min(3)) {
        let axes = if random.u8(..3) == 0 { 3 } else { 2 };
        let mut shape = Vec::from_iter((0..axes).map(|_| random.usize(34..=39)));
        shape[random.usize(..axes)] += random.usize(..[300, 20][axes - 2]);
        with_any_type!(random, check_gaussian(&shape, random, comm));
    }
}

/// On slabs, only the axis that has been transformed is doubled when the data travels.
pub fn free_space_sends_no_padding(comm: &Communicator) {
    let builder = Poisson::<f64>::builder(&[48; 3]).boundaries(&[Free; 3]).grid(&[comm.size()]);
    let plan = builder.options(Options::new().threads(1)).comm(comm).build().unwrap();
    let mut sent = [plan.report().exchanges.iter().map(|it| it.bytes as f64).sum()];
    comm.sum(&mut sent).unwrap();
    assert!(sent[0] <= f64::from(2 * 48 * 48 * 49 * 16), "{sent:?} {plan:?}");
}

/// The tuner times the whole solve, and the result still solves.
pub fn tuning_keeps_the_answer(comm: &Communicator) {
    let random = &mut Rng::with_seed(1);
    let cells = Cells::random(random, vec![12, 10, 14], false);
    let builder = Poisson::<f64>::builder(&cells.shape)
        .boundaries(&cells.boundaries)
        .lengths(&cells.lengths());
    let options = Options::new()
        .effort(Effort::Patient)
        .allowed_methods(&[gridloom::Method::Shared, gridloom::Method::P2p]);
    let mut plan = builder.shift(1.0).options(options).comm(comm).build().unwrap();
    assert!(comm.size() == 1 || !plan.report().trials.is_empty());
    let (wave, eigenvalue) = cells.eigenfunction(random);
    assert!(
        largest(&(solved(&mut plan, &wave, Way::Stacked, comm) * (eigenvalue - 1.0) - wave))
            < 1e-12
    );
}

pub fn bad_arguments_are_named(comm: &Communicator) {
    let builder = || Poisson::<f64>::builder(&[4, 3]).comm(comm);
    let channel = || builder().boundaries(&[Periodic, Neumann]).stencil(Stencil::Differences);
    let (faces, free) = ([0.0, 1.0, 2.0, 4.0], || builder().boundaries(&[Free; 2]));
    let line = Layout::split(&[12], &[comm.size()], comm).unwrap();
    for (builder, expected) in [
        (builder().lengths(&[1.0, 0.0]), "must be a positive number"),
        (builder().boundaries(&[Neumann]), "1 boundaries are given for 2 axes"),
        (builder().boundaries(&[Free, Neumann]), "either all boundaries must be free"),
        (builder().shift(f64::NAN), "shift must be finite"),
        (builder().layout(&line), "the layout has shape [12], but must have [4, 3]"),
        (Poisson::builder(&[4, 0]).comm(comm), "each axis needs at least one cell"),
        (Poisson::builder(&[4]).boundaries(&[Free]).comm(comm), "2 or 3 axes, not 1"),
        (free().stencil(Stencil::Differences), "free space needs the stencil spectral"),
        (free().shift(-1.0), "must not be negative"),
        (channel().faces(1, &faces).shift(-1.0), "must not be negative"),
        (
            channel().faces(1, &faces).stencil(Stencil::Spectral),
            "faces need the stencil differences",
        ),
        (channel().faces(0, &faces), "axis 0 is periodic"),
        (channel().faces(2, &faces), "faces are given for axis 2, but there are 2 axes"),
        (channel().faces(1, &faces[1..]), "it needs 4 faces, not 3"),
        (channel().faces(1, &[0.0, 1.0, 1.0, 2.0]), "face 1 is at 1 and face 2 at 1"),
        (channel().faces(1, &[0.0, 1.0, 2.0, f64::INFINITY]), "must be finite and increase"),
    ] {
        assert_fails(comm, builder.build(), expected);
    }
    let mut plan = channel().faces(1, &faces).build().unwrap();
    assert_fails(comm, plan.set_shift(-2.0), "shift is -2");
    if comm.size() > 1 {
        let own = f64::from(comm.rank() == 1);
        assert_fails(
            comm,
            channel().faces(1, &[0.0, 1.0, 2.0, 3.0 + own]).build(),
            "rank 1: faces is",
        );
        assert_fails(comm, plan.set_shift(own), "rank 1: shift is 1, but 0 on rank 0");
    }
    assert_eq!(plan.shift(), 0.0);
}
