//! The arguments of an FFT plan, checked alike on every rank.

use std::marker::PhantomData;

use super::problem::{Problem, axes_of};
use super::task::Task;
use super::{Fft, Norm, Plan, Preview, route};
use crate::backend::{Axis, LinePlanner, Trig};
use crate::error::require;
use crate::layout::{
    AxisList, AxisNumber, ByAxis, Distribution, MAX_AXES, Partition, checked_order, checked_shape,
    comparable,
};
use crate::memory::Buffer;
use crate::ops::common::{Agreed, Common, common_arguments};
use crate::ops::flight::checked_fields;
use crate::options::{Settings, given};
use crate::pattern::Decomposition;
use crate::tune::{self, Tuned};
use crate::{
    Communicator, Compression, Device, Dtype, Engine, ErrorKind, Kind, Layout, Result, Sample,
};

/// A preview's time and memory grow with the ranks.
const MOST_PREVIEWED_RANKS: usize = 1 << 22;

/// The arguments of an [`Fft`], from [`Fft::builder`].
///
/// ```
/// let dealiased = gridloom::Fft::<f64>::builder(&[8, 8]).padded(&[12, 12]).batch(3).build()?;
/// assert_eq!(dealiased.input().shape(), [12, 12]);
/// assert_eq!(dealiased.output().shape(), [8, 5]);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct FftBuilder<T: Sample, S: Sample = <T as Sample>::Complex> {
    arguments: Arguments,
    /// The field's, and the spectrum's.
    dtypes: [Dtype; 2],
    sample: PhantomData<(T, S)>,
}

#[derive(Debug, Clone, Default)]
struct Arguments {
    shape: Vec<usize>,
    common: Common,
    kinds: Option<Vec<Kind>>,
    padded: Option<Vec<usize>>,
    batch: Option<usize>,
    pads_rows: bool,
    norm: Norm,
    grid: Option<Vec<usize>>,
    order: Option<Vec<usize>>,
    whole_axes: Vec<usize>,
    output_like_input: bool,
    /// The caller's input and output.
    layouts: [Option<Layout>; 2],
}

impl<T: Sample, S: Sample> FftBuilder<T, S> {
    pub(super) fn new(shape: &[usize]) -> Self {
        FftBuilder {
            arguments: Arguments { shape: shape.to_vec(), ..Arguments::default() },
            dtypes: [T::DTYPE, S::DTYPE],
            sample: PhantomData,
        }
    }

    /// For a plan that is only run on spans.
    pub(crate) fn of_types(self, dtypes: [Dtype; 2]) -> Self {
        FftBuilder { dtypes, ..self }
    }

    common_arguments!(arguments.common);

    /// The transform along each axis. Default: [`Kind::Fft`] along all.
    ///
    /// Real data halves the last axis of kind `fft`. With no such axis it stays real, and the plan
    /// must say so in its type, as `Fft<f64, f64>` does.
    pub fn kinds(mut self, kinds: &[Kind]) -> Self {
        self.arguments.kinds = Some(kinds.to_vec());
        self
    }

    /// The shape of the field, where Fourier axes may be longer than in the plan's shape, to
    /// dealias. The spectrum keeps the modes of the plan's shape, and scaling goes by this one. The
    /// Nyquist mode of an even axis that is padded is zero both ways.
    pub fn padded(mut self, shape: &[usize]) -> Self {
        self.arguments.padded = Some(shape.to_vec());
        self
    }

    /// The most fields in one run. They share each message. Default: 1.
    pub fn batch(mut self, fields: usize) -> Self {
        self.arguments.batch = Some(fields);
        self
    }

    /// Makes each row of a real field as long as its half spectrum, as FFTW does for a transform in
    /// place. It has no effect unless the halved axis is the fastest, and whole.
    pub fn pad_rows(mut self) -> Self {
        self.arguments.pads_rows = true;
        self
    }

    /// Which direction is scaled. Default: [`Norm::Backward`].
    pub fn norm(mut self, norm: Norm) -> Self {
        self.arguments.norm = norm;
        self
    }

    /// The ranks along the input's leading axes. Default: the slabs or pencils that look cheapest.
    pub fn grid(mut self, grid: &[usize]) -> Self {
        self.arguments.grid = Some(grid.to_vec());
        self
    }

    /// The input's axes from slowest to fastest in memory. Default: C order.
    pub fn order(mut self, order: &[usize]) -> Self {
        self.arguments.order = Some(order.to_vec());
        self
    }

    /// Axes that the output must not split. This may cost another exchange.
    pub fn whole_axes(mut self, axes: &[usize]) -> Self {
        self.arguments.whole_axes = axes.to_vec();
        self
    }

    /// Gives the output the input's distribution and memory order. On several ranks this costs
    /// another exchange.
    pub fn output_like_input(mut self) -> Self {
        self.arguments.output_like_input = true;
        self
    }

    /// This rank's own layout of the field, in place of `grid`, `order` and `pad_rows`. The ranks' boxes must
    /// hold each point once, and may be bricks or uneven.
    pub fn input(mut self, layout: &Layout) -> Self {
        self.arguments.layouts[0] = Some(layout.clone());
        self
    }

    /// This rank's own layout of the spectrum, in place of `whole_axes` and `output_like_input`.
    pub fn output(mut self, layout: &Layout) -> Self {
        self.arguments.layouts[1] = Some(layout.clone());
        self
    }

    /// Compresses what travels between ranks. Default: no compression.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.arguments.common.compression = Some((compression, self.dtypes[0]));
        self
    }

    /// The recipe that `estimate` would give on the CPUs of this many ranks, up to 2²², without making the
    /// plan. It needs no communicator, and takes no layouts.
    #[doc(hidden)]
    pub fn preview(&self, ranks: usize) -> Result<Preview> {
        let arguments = &self.arguments;
        require!(
            (1..=MOST_PREVIEWED_RANKS).contains(&ranks),
            "a preview is for 1 to {MOST_PREVIEWED_RANKS} ranks, not {ranks}"
        );
        require!(
            arguments.layouts.iter().all(Option::is_none),
            "a preview cannot take one rank's layouts"
        );
        let settings = arguments.common.options.resolve(1)?;
        let settings = Settings { device: Device::Cpu, ..settings };
        let problem = arguments.problem(self.dtypes, (Device::Cpu, settings.threads), ranks)?;
        Preview::new(&arguments.task(problem, ranks)?, &settings)
    }

    /// Makes the plan. Collective: it fails on all ranks or on none.
    pub fn build(self) -> Result<Fft<T, S>> {
        Ok(Fft { plan: self.arguments.build(self.dtypes)?, sample: PhantomData })
    }
}

impl Arguments {
    /// The types are the field's and the spectrum's.
    fn build(self, dtypes: [Dtype; 2]) -> Result<Plan> {
        let shape_of = |side: usize| self.layouts[side].as_ref().map(|it| ByAxis(it.shape()));
        let order = self.order.as_deref().map(|list| self.axis_list(list));
        let agreed = self.common.agree(&comparable(|| {
            [
                ("the operation", "an FFT".into()),
                ("shape", format!("{:?}", ByAxis(&self.shape))),
                ("dtype", dtypes[0].to_string()),
                ("the spectrum's dtype", dtypes[1].to_string()),
                ("kinds", given(&self.kinds.as_deref().map(ByAxis)).to_lowercase()),
                ("padded", given(&self.padded.as_deref().map(ByAxis))),
                ("batch", self.batch.unwrap_or(1).to_string()),
                ("pad_rows", self.pads_rows.to_string()),
                ("norm", self.norm.to_string()),
                ("grid", given(&self.grid.as_deref().map(ByAxis))),
                ("order", given(&order)),
                ("whole_axes", format!("{:?}", self.axis_list(&self.whole_axes))),
                ("output_like_input", self.output_like_input.to_string()),
                ("the input's shape", given(&shape_of(0))),
                ("the output's shape", given(&shape_of(1))),
            ]
        }))?;
        let (comm, device) = (&agreed.comm, agreed.settings.device);
        let mut problem = self.problem(dtypes, (device, agreed.most_threads), comm.size())?;
        self.add_layouts(&mut problem, comm)?;
        let mut task = self.task(problem, comm.size())?;
        let mut warnings = Vec::new();
        task.engines = installed_engines(&agreed, dtypes[0], &mut warnings)?;
        // Asking for the memory first refuses an impossible size at once.
        let stages = task.recipes[0].1.stages.iter();
        let boxes = stages.map(|stage| stage.after.largest_bytes(&stage.partition));
        if device == Device::Cpu {
            comm.agree(Buffer::private(boxes.fold(0, usize::max)))?;
        }
        let Tuned { program, choices, mut report } = tune::plan(&task, &agreed.context())?;
        report.warnings.extend(warnings);
        let stages = task.stages(&choices.grid).to_vec();
        let Task { problem, norm, compression, .. } = task;
        Ok(Plan { problem, norm, compression, engine: choices.engine, stages, program, report })
    }

    fn axis_list<'a>(&self, list: &'a [usize]) -> AxisList<'a> {
        AxisList { list, axes: self.shape.len() }
    }

    fn task(&self, problem: Problem, ranks: usize) -> Result<Task> {
        let is_whole =
            |&axis: &usize| problem.input.as_ref().is_none_or(|input| input.is_whole(axis));
        require!(
            !self.output_like_input || self.whole_axes.iter().all(is_whole),
            "the output cannot both keep the input's boxes and have axes {:?} whole",
            self.axis_list(&self.whole_axes)
        );
        Ok(Task {
            recipes: route::candidates(&problem, ranks),
            problem,
            norm: self.norm,
            compression: self.common.compression.map(|(how, _)| how.checked()).transpose()?,
            engines: vec![Engine::Rustfft],
            pads_rows: self.pads_rows,
            layouts: self.layouts.clone(),
        })
    }

    /// Collective.
    fn add_layouts(&self, problem: &mut Problem, comm: &Communicator) -> Result<()> {
        let gather = |layout: &Layout, name: &str, shape: &[usize]| {
            require!(
                layout.shape() == shape,
                "{name} has shape {:?}, but must have {:?}",
                ByAxis(layout.shape()),
                ByAxis(shape)
            );
            let holdings = Decomposition::gather(layout, comm)?;
            holdings.require_tiling(comm, name)?;
            let order = holdings.usual_order();
            Ok((holdings.partition(), order))
        };
        if let Some(input) = &self.layouts[0] {
            require!(
                self.grid.is_none() && self.order.is_none() && !self.pads_rows,
                "grid, order and pad_rows cannot be given together with the input's layout"
            );
            let (partition, order) = gather(input, "the input", &problem.field().shape)?;
            (problem.input, problem.order) = (Some(partition), order);
        }
        if let Some(output) = &self.layouts[1] {
            require!(
                self.whole_axes.is_empty() && !self.output_like_input,
                "whole_axes and output_like_input cannot be given together with the output's layout"
            );
            problem.output = Some(gather(output, "the output", &problem.spectrum().shape)?);
        }
        Ok(())
    }

    fn problem(
        &self,
        [dtype, spectrum_dtype]: [Dtype; 2],
        (device, threads): (Device, usize),
        ranks: usize,
    ) -> Result<Problem> {
        let shape = checked_shape(&self.shape)?;
        require!(
            !shape.contains(&0),
            "an FFT needs at least one point along each axis, but the shape is {:?}",
            ByAxis(&shape)
        );
        require!(
            self.whole_axes.iter().all(|&axis| axis < shape.len()),
            "whole_axes {:?} names an axis that shape {:?} does not have",
            self.axis_list(&self.whole_axes),
            ByAxis(&shape)
        );
        let grid = self.grid.as_ref().map(|grid| Distribution::checked(grid, shape.len(), ranks));
        let problem = Problem {
            shape,
            axes: self.axes(dtype)?,
            dtype,
            batch: self.batch.unwrap_or(1),
            order: match &self.order {
                Some(order) => checked_order(order, shape.len())?,
                None => (0..shape.len()).collect(),
            },
            input: grid.transpose()?.map(Partition::Grid),
            output: None,
            whole_axes: self.whole_axes.clone(),
            output_like_input: self.output_like_input,
            threads,
            device,
        };
        let widest = problem.widest();
        checked_fields(problem.batch, widest.element_bytes, widest.shape.iter().product())
            .map_err(|error| error.kind().error(format!("the batch does not fit: {error}")))?;
        let needed = problem.dtype_of(&widest);
        let stays_real = "real data with no axis of kind fft stays real, so ";
        require!(
            needed == spectrum_dtype,
            "{}the spectrum's type must be {needed}, not {spectrum_dtype}",
            if needed.is_complex() { "" } else { stays_real }
        );
        Ok(problem)
    }

    fn axes(&self, dtype: Dtype) -> Result<[Axis; MAX_AXES]> {
        let (shape, count) = (&self.shape, self.shape.len());
        let kinds = self.kinds.clone().unwrap_or(vec![Kind::Fft; count]);
        let padded = self.padded.as_ref().unwrap_or(shape);
        let (shown_shape, shown_padded) = (ByAxis(shape), ByAxis(padded));
        require!(kinds.len() == count, "{} kinds are given for {count} axes", kinds.len());
        require!(
            padded.len() == count,
            "the padded shape {shown_padded:?} must have {count} axes, as {shown_shape:?} has"
        );
        require!(
            padded.iter().zip(shape).all(|(long, short)| long >= short),
            "the padded shape {shown_padded:?} must be at least {shown_shape:?} along each axis"
        );
        checked_shape(padded)?;
        let axes = axes_of([shape, padded], &kinds, dtype);
        for (index, &Axis { kind, points, unpadded, .. }) in axes[..count].iter().enumerate() {
            let number = AxisNumber { axis: index, axes: count };
            require!(
                kind == Kind::Fft || points == unpadded,
                "axis {number:?} is of kind {kind}, but only one of kind fft can be padded"
            );
            require!(
                kind != Kind::Dct1 || points > 1,
                "axis {number:?} has one point, but kind dct1 needs at least two"
            );
            require!(
                [Kind::Fft, Kind::None].contains(&kind) || points <= Trig::MOST_POINTS,
                "axis {number:?} has {points} points, but kind {kind} takes at most {}",
                Trig::MOST_POINTS
            );
        }
        Ok(axes)
    }
}

/// Of those allowed, the ones that all ranks have. Collective.
fn installed_engines(
    agreed: &Agreed,
    dtype: Dtype,
    warnings: &mut Vec<String>,
) -> Result<Vec<Engine>> {
    let (allowed, built_in) = (&agreed.settings.engines, Engine::Rustfft);
    if agreed.settings.device != Device::Cpu || *allowed == [built_in] {
        require!(allowed.contains(&built_in), "engine {} needs device cpu", allowed[0]);
        return Ok(vec![built_in]);
    }
    let mut installed = Vec::new();
    for &engine in allowed {
        match agreed.comm.agree(LinePlanner::new(
            dtype,
            engine,
            false,
            &crate::options::engine_folders(),
        )) {
            Ok(_) => installed.push(engine),
            Err(error) if error.kind() == ErrorKind::Poisoned => return Err(error),
            Err(missing) => warnings.push(missing.to_string()),
        }
    }
    require!(!installed.is_empty(), "{}", warnings.join("; "));
    Ok(installed)
}
