//! One plan, checked in both directions, element by element, on poisoned and guarded arrays.

use gridloom::{
    Communicator, Complex32, Complex64, Compression, Dtype, Fft, Kind, Layout, Norm, Options,
    Sample, Workspace,
};
use gridloom_check::definition::period;
use gridloom_check::known_answer::Value;

use crate::guarded::{Calls, Guarded, Way};
use crate::reference::{self, Line, Whole};

/// A field and its spectrum, and another spectrum and its field, all unscaled.
pub struct Answers([Whole; 4]);

impl Answers {
    pub fn new(trial: &Trial, seed: u64) -> Answers {
        let (mut random, lines) = (fastrand::Rng::with_seed(seed), trial.lines());
        let field = reference::random(&trial.padded, trial.dtype.is_complex(), &mut random);
        let spectrum = reference::forward(&field, &lines);
        // Not the spectrum of any real field, so that the way back is checked on its own.
        let other = reference::random(spectrum.shape(), !trial.stays_real(), &mut random);
        let back = reference::backward(&other, &lines);
        Answers([field, spectrum, other, back])
    }

    /// Products of one line per axis, whose transforms are products too. Quick at any size.
    pub fn separable(trial: &Trial) -> Answers {
        let factor = |(axis, line): (usize, Line)| {
            let mut random = fastrand::Rng::with_seed(axis as u64);
            let field = reference::random(&[line.points], trial.dtype.is_complex(), &mut random);
            let spectrum = reference::forward(&field, &[line]);
            let (back, mut lengths) =
                (reference::backward(&spectrum, &[line]), vec![1; trial.shape.len()]);
            [field, spectrum, back].map(|factor| {
                lengths[axis] = factor.len();
                factor.to_shape(&lengths[..]).unwrap().into_owned()
            })
        };
        let multiply = |a: [Whole; 3], b: [Whole; 3]| [0, 1, 2].map(|index| &a[index] * &b[index]);
        let factors = trial.lines().into_iter().enumerate().map(factor);
        let [field, spectrum, back] = factors.reduce(multiply).unwrap();
        Answers([field, spectrum.clone(), spectrum, back])
    }
}

#[derive(Debug, Clone)]
pub struct Trial {
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub kinds: Vec<Kind>,
    pub padded: Vec<usize>,
    pub pads_rows: bool,
    pub batch: usize,
    /// The number of fields in a run, at most `batch`.
    pub fields: usize,
    /// How a run is given its fields.
    pub way: Way,
    pub norm: Norm,
    pub grid: Option<Vec<usize>>,
    pub order: Option<Vec<usize>>,
    pub output_order: Option<Vec<usize>>,
    pub whole_axes: Vec<usize>,
    pub output_like_input: bool,
    /// The layouts of all ranks, if they are the caller's.
    pub inputs: Option<Vec<Layout>>,
    pub outputs: Option<Vec<Layout>>,
    pub options: Options,
    pub compression: Option<Compression>,
    /// One that other plans may use too.
    pub workspace: Option<Workspace>,
    /// The cells before each array.
    pub guard: usize,
}

impl Trial {
    pub fn new(shape: &[usize], dtype: Dtype) -> Trial {
        Trial {
            shape: shape.to_vec(),
            dtype,
            kinds: vec![Kind::Fft; shape.len()],
            padded: shape.to_vec(),
            pads_rows: false,
            batch: 1,
            fields: 1,
            way: Way::Stacked,
            norm: Norm::Backward,
            grid: None,
            order: None,
            output_order: None,
            whole_axes: Vec::new(),
            output_like_input: false,
            inputs: None,
            outputs: None,
            options: Options::new(),
            compression: None,
            workspace: None,
            guard: 3,
        }
    }

    pub fn lines(&self) -> Vec<Line> {
        let last = self.kinds.iter().rposition(|&kind| kind == Kind::Fft);
        let line = |axis: usize| Line {
            kind: self.kinds[axis],
            unpadded: self.shape[axis],
            points: self.padded[axis],
            is_halved: !self.dtype.is_complex() && last == Some(axis),
            is_orthogonal: self.norm == Norm::Ortho,
        };
        (0..self.shape.len()).map(line).collect()
    }

    /// Whether both the field and its spectrum are real.
    pub fn stays_real(&self) -> bool {
        !self.dtype.is_complex() && !self.kinds.contains(&Kind::Fft)
    }

    /// The factors by which the norm scales the forward transform, and the backward one.
    fn scales(&self) -> [f64; 2] {
        let points: f64 = self.lines().iter().map(|line| period(line.kind, line.points)).product();
        match self.norm {
            Norm::Backward => [1.0, 1.0 / points],
            Norm::Ortho => [points.powf(-0.5); 2],
            Norm::Forward => [1.0 / points, 1.0],
            _ => [1.0; 2],
        }
    }

    /// The scaled forward or backward transform, by its definition.
    pub fn transformed(&self, whole: &Whole, is_forward: bool) -> Whole {
        let transform = if is_forward { reference::forward } else { reference::backward };
        transform(whole, &self.lines()) * self.scales()[usize::from(!is_forward)]
    }

    pub fn run(&self, comm: &Communicator) {
        self.run_against(&Answers::new(self, 0), comm);
    }

    pub fn run_against(&self, answers: &Answers, comm: &Communicator) {
        match (self.dtype, self.stays_real()) {
            (Dtype::Float32, true) => self.check::<f32, f32>(&mut self.plan(comm), answers),
            (Dtype::Float64, true) => self.check::<f64, f64>(&mut self.plan(comm), answers),
            (Dtype::Float32, _) => self.check::<f32, Complex32>(&mut self.plan(comm), answers),
            (Dtype::Float64, _) => self.check::<f64, Complex64>(&mut self.plan(comm), answers),
            (Dtype::Complex64, _) => {
                self.check::<Complex32, Complex32>(&mut self.plan(comm), answers)
            }
            _ => self.check::<Complex64, Complex64>(&mut self.plan(comm), answers),
        }
    }

    pub fn plan<T: Sample, S: Sample>(&self, comm: &Communicator) -> Fft<T, S> {
        let mut builder = Fft::builder(&self.shape).comm(comm).norm(self.norm);
        builder = builder.kinds(&self.kinds).padded(&self.padded).batch(self.batch);
        if self.pads_rows {
            builder = builder.pad_rows();
        }
        // In place, no test expects the padding to be kept.
        if self.way == Way::InPlace {
            builder = builder.overwrite_padding();
        }
        builder = builder.options(self.options.clone()).whole_axes(&self.whole_axes);
        builder = self.compression.into_iter().fold(builder, |builder, it| builder.compression(it));
        builder = self.workspace.iter().fold(builder, |builder, it| builder.workspace(it));
        builder = self.grid.iter().fold(builder, |builder, grid| builder.grid(grid));
        builder = self.output_order.iter().fold(builder, |builder, it| builder.output_order(it));
        builder = self.order.iter().fold(builder, |builder, order| builder.order(order));
        builder = self.inputs.iter().fold(builder, |builder, all| builder.input(&all[comm.rank()]));
        builder =
            self.outputs.iter().fold(builder, |builder, all| builder.output(&all[comm.rank()]));
        if self.output_like_input {
            builder = builder.output_like_input();
        }
        let fft = builder.build().unwrap();
        self.check_layouts(fft.input(), fft.output(), comm);
        fft
    }

    fn check_layouts(&self, input: &Layout, output: &Layout, comm: &Communicator) {
        for (layout, given) in [(input, &self.inputs), (output, &self.outputs)] {
            if let Some(given) = given {
                assert_eq!(format!("{layout:?}"), format!("{:?}", given[comm.rank()]));
                continue;
            }
            let held = comm.all_gather(layout.count().iter().product::<usize>()).unwrap();
            assert_eq!(
                held.iter().sum::<usize>(),
                layout.shape().iter().product::<usize>(),
                "{self:?}"
            );
            // An output in the caller's input boxes does not list them.
            if self.inputs.is_none() {
                let own = &layout.boxes().unwrap()[comm.rank()];
                assert!(own.iter().map(|range| &range.start).eq(layout.start()), "{self:?}");
                assert!(
                    own.iter().map(|range| range.len()).eq(layout.count().to_vec()),
                    "{self:?}"
                );
            }
        }
        if let Some(grid) = &self.grid {
            let asked = Layout::split(&self.padded, grid, comm).unwrap();
            assert_eq!(input.boxes(), asked.boxes(), "{self:?}");
        }
        assert!(self.output_order.as_ref().is_none_or(|it| it == output.order()), "{self:?}");
        assert!(self.order.as_ref().is_none_or(|order| order == input.order()), "{self:?}");
        let is_whole = |&axis: &usize| output.count()[axis] == output.shape()[axis];
        assert!(output.is_empty() || self.whole_axes.iter().all(is_whole), "{self:?}");
        if self.output_like_input {
            assert_eq!(input.order(), output.order(), "{self:?}");
            let range = |layout: &Layout, axis: usize| (layout.start()[axis], layout.count()[axis]);
            let unchanged =
                (0..self.shape.len()).filter(|&a| input.shape()[a] == output.shape()[a]);
            for axis in unchanged.filter(|_| self.inputs.is_none() || !input.count().contains(&0)) {
                assert_eq!(range(input, axis), range(output, axis), "{self:?}");
            }
        }
    }

    pub fn check<T: Value, S: Value>(&self, fft: &mut Fft<T, S>, answers: &Answers) {
        let Answers([field, spectrum, other_spectrum, other_field]) = answers;
        let (input, output) = (fft.input().clone(), fft.output().clone());
        let [forward_scale, backward_scale] = self.scales();

        let mut from = Guarded::holding(field, &input, self.fields, self.guard);
        let mut to = Guarded::poisoned(&output, self.fields, self.guard);
        let calls = Calls::<T, S, T, S>(
            |fft, from, to| fft.forward(from, to),
            |fft, from, to| fft.forward_fields(from, to),
            |fft, both| fft.forward_in_place(both),
        );
        calls.run(fft, self.way, &mut from, &mut to);
        to.assert_equals(&(spectrum * forward_scale), &("forward", self, &fft));
        from.assert_equals(field, &("the input of forward", self));

        let mut from = Guarded::holding(other_spectrum, &output, self.fields, self.guard);
        let mut to = Guarded::poisoned(&input, self.fields, self.guard);
        let calls = Calls::<T, S, S, T>(
            |fft, from, to| fft.backward(from, to),
            |fft, from, to| fft.backward_fields(from, to),
            |fft, both| fft.backward_in_place(both),
        );
        calls.run(fft, self.way, &mut from, &mut to);
        to.assert_equals(&(other_field * backward_scale), &("backward", self, &fft));
        from.assert_equals(other_spectrum, &("the input of backward", self));
    }
}
