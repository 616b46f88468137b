//! One plan, checked in both directions, element by element, on poisoned and guarded arrays.

use gridloom::ndarray::Zip;
use gridloom::{
    Communicator, Complex, Complex32, Complex64, Dtype, Element, Fft, Layout, Norm, Options, Sample,
};

use gridloom_check::known_answer::Value;
use gridloom_check::placed::{Ordered, Part, Placed};

use crate::reference::{self, Whole};

/// An array between guard cells, at an alignment that varies with `guard`.
pub struct Guarded<T> {
    memory: Vec<T>,
    guard: usize,
}

impl<T: Value> Guarded<T> {
    pub fn poisoned(layout: &Layout, guard: usize) -> Self {
        let poison = T::narrowed(Complex::new(f64::NAN, f64::NAN));
        Guarded { memory: vec![poison; layout.len() + 2 * guard], guard }
    }

    pub fn holding(whole: &Whole, layout: &Layout, guard: usize) -> Self {
        let mut array = Self::poisoned(layout, guard);
        let values = reference::part(whole, layout).mapv(T::narrowed);
        layout.view_mut(array.data()).unwrap().assign(&values);
        array
    }

    pub fn data(&mut self) -> &mut [T] {
        let end = self.memory.len() - self.guard;
        &mut self.memory[self.guard..end]
    }

    /// Lets `run` go from this array to another, on the plan's device.
    fn run<U: Value, S: Sample>(
        &mut self,
        to: &mut Guarded<U>,
        fft: &mut Fft<S>,
        run: impl FnOnce(&mut Fft<S>, &Part<T>, &mut Part<U>) -> gridloom::Result<()>,
    ) {
        let mut source = Placed::new(fft.device(), &mut self.memory).unwrap();
        let mut target = Placed::new(fft.device(), &mut to.memory).unwrap();
        run(fft.ordered().unwrap(), &source.within(self.guard), &mut target.within(to.guard))
            .unwrap();
        source.fetch().and(target.fetch()).unwrap();
    }

    /// Every element must be within the tolerance of `whole`, relative to its root mean square.
    #[track_caller]
    pub fn assert_equals(&mut self, whole: &Whole, layout: &Layout, what: &dyn std::fmt::Debug) {
        let guards = [&self.memory[..self.guard], &self.memory[self.memory.len() - self.guard..]];
        assert!(guards.concat().iter().all(|cell| cell.widened().is_nan()), "guards of {what:?}");
        let written = self.data().iter().filter(|cell| !cell.widened().is_nan()).count();
        assert!(written <= layout.count().iter().product(), "ghosts of {what:?}");
        let squares: f64 = whole.iter().map(Complex::norm_sqr).sum();
        let relative = if T::Complex::DTYPE.size() == 8 { 5e-6 } else { 5e-14 };
        let tolerance = relative * (squares / whole.len() as f64).sqrt();
        let actual = layout.view(self.data()).unwrap();
        Zip::from(&actual).and(&reference::part(whole, layout)).for_each(|actual, expected| {
            let actual = actual.widened();
            assert!(
                (actual - expected).norm() <= tolerance,
                "{actual} is not {expected}: {what:?}"
            );
        });
    }
}

/// A field and its spectrum, and another spectrum and its field, all unscaled.
pub struct Answers([Whole; 4]);

impl Answers {
    pub fn new(shape: &[usize], is_complex: bool, seed: u64) -> Answers {
        let mut random = fastrand::Rng::with_seed(seed);
        let field = reference::random(shape, is_complex, &mut random);
        let spectrum = reference::forward(&field, is_complex);
        // Not the spectrum of any real field, so that the way back is checked on its own.
        let other = reference::random(spectrum.shape(), true, &mut random);
        let back = reference::backward(&other, shape, is_complex);
        Answers([field, spectrum, other, back])
    }

    /// Products of one line per axis, whose transforms are products too. Quick at any size.
    pub fn separable(shape: &[usize], is_complex: bool) -> Answers {
        let factor = |axis: usize| {
            let is_halved = !is_complex && axis + 1 == shape.len();
            let mut random = fastrand::Rng::with_seed(axis as u64);
            let line = reference::random(&[shape[axis]], is_complex, &mut random);
            let mut lengths = vec![1; shape.len()];
            [reference::forward(&line, !is_halved), line].map(|factor| {
                lengths[axis] = factor.len();
                factor.to_shape(&lengths[..]).unwrap().into_owned()
            })
        };
        let multiply = |[a, b]: [Whole; 2], [c, d]: [Whole; 2]| [&a * &c, &b * &d];
        let [spectrum, field] = (0..shape.len()).map(factor).reduce(multiply).unwrap();
        let back = &field * field.len() as f64;
        Answers([field, spectrum.clone(), spectrum, back])
    }
}

#[derive(Debug, Clone)]
pub struct Trial {
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub norm: Norm,
    pub grid: Option<Vec<usize>>,
    pub order: Option<Vec<usize>>,
    pub whole_axes: Vec<usize>,
    pub output_like_input: bool,
    /// The layouts of all ranks, if they are the caller's.
    pub inputs: Option<Vec<Layout>>,
    pub outputs: Option<Vec<Layout>>,
    pub options: Options,
    /// The cells before each array.
    pub guard: usize,
}

impl Trial {
    pub fn new(shape: &[usize], dtype: Dtype) -> Trial {
        Trial {
            shape: shape.to_vec(),
            dtype,
            norm: Norm::Backward,
            grid: None,
            order: None,
            whole_axes: Vec::new(),
            output_like_input: false,
            inputs: None,
            outputs: None,
            options: Options::new(),
            guard: 3,
        }
    }

    pub fn run(&self, comm: &Communicator) {
        self.run_against(&Answers::new(&self.shape, self.dtype.is_complex(), 0), comm);
    }

    pub fn run_against(&self, answers: &Answers, comm: &Communicator) {
        match self.dtype {
            Dtype::Float32 => self.check(&mut self.plan::<f32>(comm), answers),
            Dtype::Float64 => self.check(&mut self.plan::<f64>(comm), answers),
            Dtype::Complex64 => self.check(&mut self.plan::<Complex32>(comm), answers),
            _ => self.check(&mut self.plan::<Complex64>(comm), answers),
        }
    }

    pub fn plan<T: Sample>(&self, comm: &Communicator) -> Fft<T> {
        let mut builder = Fft::builder(&self.shape).comm(comm).norm(self.norm);
        builder = builder.options(self.options.clone()).whole_axes(&self.whole_axes);
        builder = self.grid.iter().fold(builder, |builder, grid| builder.grid(grid));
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
            let held = comm.all_gather(layout.len()).unwrap();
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
            let asked = Layout::split(&self.shape, grid, comm).unwrap();
            assert_eq!(input.boxes(), asked.boxes(), "{self:?}");
        }
        assert!(self.order.as_ref().is_none_or(|order| order == input.order()), "{self:?}");
        let is_whole = |&axis: &usize| output.count()[axis] == output.shape()[axis];
        assert!(output.is_empty() || self.whole_axes.iter().all(is_whole), "{self:?}");
        if self.output_like_input {
            let unhalved = ..self.shape.len() - usize::from(!self.dtype.is_complex());
            assert_eq!(input.order(), output.order(), "{self:?}");
            if self.inputs.is_none() || !input.count().contains(&0) {
                assert_eq!(input.start()[unhalved], output.start()[unhalved], "{self:?}");
                assert_eq!(input.count()[unhalved], output.count()[unhalved], "{self:?}");
            }
        }
    }

    pub fn check<T: Value<Complex: Value>>(&self, fft: &mut Fft<T>, answers: &Answers) {
        let Answers([field, spectrum, other_spectrum, other_field]) = answers;
        let (input, output) = (fft.input().clone(), fft.output().clone());
        let points = field.len() as f64;
        let (forward_scale, backward_scale) = match self.norm {
            Norm::Backward => (1.0, 1.0 / points),
            Norm::Ortho => (points.powf(-0.5), points.powf(-0.5)),
            Norm::Forward => (1.0 / points, 1.0),
            _ => (1.0, 1.0),
        };

        let mut from = Guarded::holding(field, &input, self.guard);
        let mut to = Guarded::poisoned(&output, self.guard);
        from.run(&mut to, fft, |fft, from, to| fft.forward(from, to));
        to.assert_equals(&(spectrum * forward_scale), &output, &("forward", self, &fft));
        from.assert_equals(field, &input, &("the input of forward", self));

        let mut from = Guarded::holding(other_spectrum, &output, self.guard);
        let mut to = Guarded::poisoned(&input, self.guard);
        from.run(&mut to, fft, |fft, from, to| fft.backward(from, to));
        to.assert_equals(&(other_field * backward_scale), &input, &("backward", self, &fft));
        from.assert_equals(other_spectrum, &output, &("the input of backward", self));
    }
}
