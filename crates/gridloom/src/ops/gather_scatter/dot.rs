//! Dot products that count each group once.
//!
//! A product can follow a run in the same sweep. Each segment of the array is then summed as soon as the
//! run's local work has written it for the last time, while it is still in the cache.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable};

use super::plan::GatherScatterPlan;
use super::tables::Tables;
use crate::backend::{DotKernel, DotOperands, SEGMENT_ENTRIES};
use crate::comm::AllReduce;
use crate::error::require;
use crate::exec::{Fields, Readable, Signature, Writable};
use crate::{Complex64, Direction, Dtype, Operator, Reduction, Result, memory};

/// What a plan's first dot product sets up.
pub(super) struct DotProduct {
    kernel: Box<dyn DotKernel>,
    sums: AllReduce<PartialSum>,
    /// For the tables of each direction.
    orders: Vec<SegmentOrder>,
}

/// The sum of some ranks, with the least and the greatest of their signatures.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PartialSum {
    parts: [f64; 2],
    signatures: [u32; 2],
}

/// The order in which a run completes the segments.
struct SegmentOrder {
    segments: Vec<u32>,
    /// For each of those, how many blocks of the local table must be done. A segment that waits for messages
    /// needs more than there are.
    needed_blocks: Vec<usize>,
    blocks: usize,
}

impl SegmentOrder {
    fn new(tables: &Tables, entries: usize) -> Result<SegmentOrder> {
        let mut needed = memory::zeros::<usize>(entries.div_ceil(SEGMENT_ENTRIES))?;
        let blocks = tables.local.blocks();
        for block in 0..blocks {
            for &entry in tables.local.writes_of_block(block).flatten() {
                needed[entry as usize / SEGMENT_ENTRIES] = block + 1;
            }
        }
        for &entry in tables.unpack.writes().flatten() {
            needed[entry as usize / SEGMENT_ENTRIES] = usize::MAX;
        }
        let mut segments = memory::collected(0..needed.len() as u32)?;
        segments.sort_unstable_by_key(|&segment| (needed[segment as usize], segment));
        needed.sort_unstable();
        Ok(SegmentOrder { segments, needed_blocks: needed, blocks })
    }

    /// How many segments are complete after `done` of the local work's `slices`.
    fn complete(&self, done: usize, slices: usize) -> usize {
        self.needed_blocks.partition_point(|&needed| needed <= done * self.blocks / slices)
    }
}

impl GatherScatterPlan {
    /// The sum of conj(a) b over all ranks. Collective.
    pub fn dot(
        &mut self,
        dtype: Dtype,
        components: usize,
        arrays: [Readable; 2],
    ) -> Result<Complex64> {
        let operands = DotOperands { arrays: arrays.map(|array| array.span()), dtype, components };
        let signature = self.begin_dot(operands)?;
        let dot = self.dot.as_mut().expect("it has been set up");
        let own = self.agreed.comm.collectively(|| {
            self.plan.backend.begin_run()?;
            // SAFETY: the arrays are borrowed, and `begin_dot` has checked them.
            unsafe { dot.kernel.total(operands, &dot.orders[0].segments) }
        })?;
        dot.sum_over_ranks(own, signature)
    }

    /// Applies `how` to the values, and returns their dot product with `other`. Collective.
    pub fn apply_dot(
        &mut self,
        dtype: Dtype,
        how: Reduction,
        values: Writable,
        other: Readable,
    ) -> Result<Complex64> {
        let arrays = [values.span(), other.span()];
        let operands = DotOperands { arrays, dtype, components: how.components };
        let signature = self.begin_dot(operands)?;
        let run = self.prepare(dtype, how, Fields::Stacked(values), values.bytes())?;
        let dot = self.dot.as_mut().expect("it has been set up");
        let order = &dot.orders[usize::from(run.direction == Direction::Backward)];
        let summed = Cell::new(0);
        self.plan.run_observed(run, &|done, slices| {
            let complete = order.complete(done, slices);
            let segments = &order.segments[summed.replace(complete)..complete];
            // SAFETY: `begin_dot` has checked the arrays, and the run writes nothing between its slices.
            unsafe { dot.kernel.sum_ahead(operands, segments) }
        })?;
        // SAFETY: the arrays are still borrowed, and a GPU orders the sum behind the run.
        let total = || unsafe { dot.kernel.total(operands, &order.segments[summed.get()..]) };
        let own = self.agreed.comm.collectively(total)?;
        dot.sum_over_ranks(own, signature)
    }

    /// Checks the operands on this rank alone, and returns their signature.
    pub fn check_dot(
        &self,
        DotOperands { arrays, dtype, components }: DotOperands,
    ) -> Result<Signature> {
        let signature = Signature::checked(dtype, Operator::Add, components)?;
        let entries = self.problem.topology.flags.len();
        for (name, array) in ["the first array", "the second array"].into_iter().zip(arrays) {
            let len = array.len() / dtype.size();
            require!(
                len == entries * components,
                "{name} has {len} values, but the plan has {entries} entries{}",
                if components == 1 {
                    String::new()
                } else {
                    format!(" of {components} components")
                }
            );
            self.plan.backend.require_reachable(name, array)?;
        }
        Ok(signature)
    }

    /// Checks the operands, and sets up the plan's first dot product. Collective.
    fn begin_dot(&mut self, operands: DotOperands) -> Result<Signature> {
        self.plan.require_idle()?;
        let (context, topology) = (self.agreed.context(), &self.problem.topology);
        let signature = context.comm.collectively(|| self.check_dot(operands))?;
        if self.dot.is_none() {
            let activity = context.name.activity("taking a dot product");
            context.comm.meet_to_grow(activity.clone())?;
            let own = topology.counted().and_then(|counted| {
                let order = |tables| SegmentOrder::new(tables, counted.len());
                let orders = topology.tables.iter().map(order).collect::<Result<_>>()?;
                Ok((
                    orders,
                    context.backend.clone().dot_kernel(context.comm, context.settings, counted)?,
                ))
            });
            context.comm.require_same(&[("the call", activity.clone())])?;
            let (orders, kernel) = context.comm.agree(own)?;
            self.dot =
                Some(DotProduct { kernel, sums: AllReduce::new(context.comm, activity)?, orders });
        }
        Ok(signature)
    }
}

impl DotProduct {
    /// Collective.
    fn sum_over_ranks(&mut self, parts: [f64; 2], signature: Signature) -> Result<Complex64> {
        let add = |a: PartialSum, b: PartialSum| PartialSum {
            parts: [0, 1].map(|part| a.parts[part] + b.parts[part]),
            signatures: [
                a.signatures[0].min(b.signatures[0]),
                a.signatures[1].max(b.signatures[1]),
            ],
        };
        let all = self.sums.reduce(PartialSum { parts, signatures: [signature.0; 2] }, add)?;
        let [least, greatest] = all.signatures.map(Signature);
        require!(
            least == greatest,
            "the ranks take a dot product of different values: {} and {}",
            least.values(),
            greatest.values()
        );
        // An empty sum is −0, and adding makes it +0.
        Ok(Complex64::new(all.parts[0] + 0.0, all.parts[1] + 0.0))
    }
}
