//! Choosing the kernel that transforms the lines of a sweep.

use std::path::PathBuf;

use gridloom_base::{Dtype, Engine, Kind, Result, memory};

use super::axis::Axis;
use super::engine::EnginePlanner;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use super::lanes;
use super::lines::{LineSpec, LineTransform};
use super::panel::PanelAxes;
use super::single;
use super::trig::Trig;
use crate::KernelOptions;

/// Makes line transforms of one precision that share their tables.
pub struct LinePlanner(Precision);

enum Precision {
    Single(EnginePlanner<f32>),
    Double(EnginePlanner<f64>),
}

impl LinePlanner {
    /// A planner for the precision of `dtype`. It fails unless the engine is built in or can be
    /// loaded from one of `folders`. With `measures`, a loaded engine times its own choices.
    pub fn new(
        dtype: Dtype,
        engine: Engine,
        measures: bool,
        folders: &[PathBuf],
    ) -> Result<LinePlanner> {
        Ok(LinePlanner(match dtype.part_size() {
            4 => Precision::Single(EnginePlanner::new(engine, measures, folders)?),
            _ => Precision::Double(EnginePlanner::new(engine, measures, folders)?),
        }))
    }

    /// A bound on what `plan` allocates.
    fn planning_bytes(&self, axis: &Axis) -> usize {
        let is_extended = matches!(axis.kind, Kind::Dct1 | Kind::Dst1);
        let length = if is_extended { axis.period() } else { axis.points };
        let fourier = match &self.0 {
            Precision::Single(planner) => planner.planning_bytes(length),
            Precision::Double(planner) => planner.planning_bytes(length),
        };
        fourier.saturating_add(if axis.kind == Kind::Fft { 0 } else { Trig::planning_bytes(axis) })
    }

    /// Chooses the kernel for a sweep, and the axes of its panels.
    pub(super) fn plan(
        &mut self,
        line: &LineSpec,
        options: KernelOptions,
    ) -> Result<(PanelAxes, Box<dyn LineTransform>)> {
        let _room = memory::set_aside(self.planning_bytes(&line.axis))?;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(with_lanes) = match self.0 {
            Precision::Single(EnginePlanner::RustFft(_)) => lanes::plan_f32(line, options),
            Precision::Double(EnginePlanner::RustFft(_)) => lanes::plan_f64(line, options),
            _ => None,
        } {
            return Ok(with_lanes);
        }
        match &mut self.0 {
            Precision::Single(planner) => single::plan(planner, line, options),
            Precision::Double(planner) => single::plan(planner, line, options),
        }
    }
}
