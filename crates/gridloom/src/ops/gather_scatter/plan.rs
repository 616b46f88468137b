//! A gather-scatter's plan, which grows when a run has wider values than it has room for.

use std::fmt;

use super::dot::DotProduct;
use super::problem::GatherScatterProblem;
use crate::exec::{Fields, Plan, Run, RunArrays, Signature, Writable};
use crate::ops::common::Agreed;
use crate::tune::{self, Choices};
use crate::{Direction, Dtype, Operator, Reduction, Result};

pub(crate) struct GatherScatterPlan {
    pub plan: Plan,
    pub(super) problem: GatherScatterProblem,
    /// The tuner's choices and the common arguments, with which the plan is bound again when it grows.
    pub(super) choices: Choices,
    pub(super) agreed: Agreed,
    pub(super) dot: Option<DotProduct>,
}

impl GatherScatterPlan {
    /// Makes room for so many values of `dtype` for each entry. Collective.
    pub fn reserve(&mut self, dtype: Dtype, components: usize) -> Result<()> {
        let signature = Signature::checked(dtype, Operator::Add, components);
        let bytes = self.agreed.comm.agree(signature)?.record_bytes();
        self.agreed.comm.require_same(&[("an entry's size", format!("{bytes} bytes"))])?;
        self.grow(bytes)
    }

    /// The run that applies `how` to the fields, of which the first has `first_bytes`. If the plan needs
    /// more room for it, this is collective and makes that room. The run itself reports any bad argument.
    pub fn prepare<'a>(
        &mut self,
        dtype: Dtype,
        how: Reduction,
        fields: Fields<'a, Writable<'a>>,
        first_bytes: usize,
    ) -> Result<Run<'a>> {
        let components = how.components.saturating_mul(fields.len());
        let signature = Signature::checked(dtype, how.operator, components).unwrap_or_default();
        let topology = &self.problem.topology;
        // Where no entry is flagged, the transposed run is the forward one.
        let is_transposed = how.is_transposed && topology.tables.len() > 1;
        // Components that the arrays do not have must not be given memory.
        if signature.record_bytes() > self.problem.record_bytes
            && first_bytes == topology.flags.len() * how.components * dtype.size()
        {
            self.plan.require_idle()?;
            let comm = &self.agreed.comm;
            comm.meet_to_grow(
                self.agreed.context().name.activity(format!("applying {signature}")),
            )?;
            comm.require_same(&[("the run", signature.to_string())])?;
            self.grow(signature.record_bytes())?;
        }
        let direction = if is_transposed { Direction::Backward } else { Direction::Forward };
        Ok(Run { reduction: Some((dtype, how)), ..Run::new(direction, RunArrays::Updated(fields)) })
    }

    /// Collective.
    fn grow(&mut self, record_bytes: usize) -> Result<()> {
        if record_bytes > self.problem.record_bytes {
            self.plan.require_idle()?;
            let wider = GatherScatterProblem { record_bytes, ..self.problem.clone() };
            self.plan.replace_program(tune::rebind(&wider, &self.agreed.context(), &self.choices)?);
            self.problem = wider;
        }
        Ok(())
    }
}

impl fmt::Display for GatherScatterPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topology = &self.problem.topology;
        let tables = topology.tables.iter().flat_map(|tables| tables.all());
        let mebibytes =
            tables.map(|table| table.bytes()).sum::<usize>() as f64 / f64::from(1 << 20);
        let entries = topology.flags.len();
        write!(
            f,
            "gather-scatter of {entries} entries on this rank, with {mebibytes:.1} MiB of indices"
        )?;
        write!(f, "{}{}", self.plan.describe_messages(), self.plan.describe_resources())
    }
}
