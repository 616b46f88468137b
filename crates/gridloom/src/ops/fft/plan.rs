//! An FFT's plan without its element types.

use std::fmt;
use std::sync::Arc;

use super::RoundTrip;
use super::planner::Planner;
use super::recipe::describe_pass;
use crate::exec::{ArraySpec, Interface, Plan};
use crate::layout::shape_text;
use crate::ops::common::Common;
use crate::tune::Choices;
use crate::{Device, Direction, Engine, Kind, Layout};

/// What an [`Fft`](crate::Fft) can tell about itself, whatever its element types.
pub struct FftPlan {
    pub(crate) plan: Plan,
    pub(crate) interface: Interface,
    pub(super) planner: Arc<Planner>,
    pub(crate) choices: Choices,
    /// The arguments that plans made from this one take over.
    pub(crate) common: Common,
    /// The plan's number among those of its communicator.
    pub(crate) number: usize,
}

impl FftPlan {
    /// The transform in direction `first`, and back. See [`RoundTrip::keeps_boxes`].
    pub(crate) fn round_trip(&self, first: Direction, keeps_boxes: bool) -> RoundTrip {
        RoundTrip { planner: self.planner.clone(), first, keeps_boxes }
    }

    /// The plan's arguments in words.
    pub(crate) fn heading(&self) -> String {
        self.planner.problem.heading()
    }

    pub(crate) fn field(&self) -> &ArraySpec {
        self.interface.input.as_ref().expect("an FFT has an input")
    }

    /// This rank's part of the array in physical space.
    pub fn input(&self) -> &Layout {
        &self.field().layout
    }

    /// This rank's part of the spectrum.
    pub fn output(&self) -> &Layout {
        &self.interface.output.layout
    }

    /// The elements of the spectrum's type that hold either one field or its spectrum.
    pub fn in_place_len(&self) -> usize {
        self.interface.in_place_len()
    }

    /// The shape that the plan was made for, without padding.
    pub fn shape(&self) -> &[usize] {
        &self.planner.problem.shape
    }

    /// The transform along each axis.
    pub fn kinds(&self) -> Vec<Kind> {
        self.planner.problem.axes().iter().map(|axis| axis.kind).collect()
    }

    /// The most fields in one run.
    pub fn batch(&self) -> usize {
        self.planner.problem.batch
    }

    /// What transforms the lines, unless a GPU's library does.
    pub fn engine(&self) -> Option<Engine> {
        (self.planner.problem.device == Device::Cpu).then_some(self.choices.engine)
    }
}

/// The recipe of the forward transform and the report, for people to read.
impl fmt::Display for FftPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FftPlan { plan, planner, choices: Choices { engine, grid, .. }, .. } = self;
        let (Planner { problem, norm, compression, .. }, stages) =
            (&**planner, planner.stages(grid));
        write!(f, "{}, norm {norm}", problem.heading())?;
        if *engine != Engine::Rustfft {
            write!(f, ", engine {engine}")?;
        }
        compression.map_or(Ok(()), |how| write!(f, ", compression {how}"))?;
        for (index, stage) in stages.iter().enumerate() {
            let partition = stage.partition.describe(problem.shape.len());
            write!(f, "\n  {} on {partition}", describe_pass(&stage.axes))?;
            let is_local = stages.iter().all(|stage| stage.is_in_first_partition);
            if let Some(next) = stages.get(index + 1).filter(|_| !is_local) {
                match Direction::BOTH.map(|direction| plan.mode_between_ranks(direction, index)) {
                    [Some(there), Some(back)] => {
                        write!(
                            f,
                            "\n  exchange among {} ranks by {there}",
                            stage.group_size(next)
                        )?;
                        write!(f, "\n    and back by {back}")?;
                    }
                    _ => write!(f, "\n  stage within the rank")?,
                }
            }
            for axes in &stage.in_inbox {
                write!(f, "\n  {} in place", describe_pass(axes))?;
            }
        }
        write!(
            f,
            "\n  output {} in order {:?}",
            shape_text(self.output().shape()),
            self.output().order()
        )?;
        f.write_str(&plan.describe_resources())
    }
}
