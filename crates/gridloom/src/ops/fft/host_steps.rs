//! A recipe as steps for the host, whose transforms read and write any order and any messages. So
//! each pass unpacks the exchange before it as it reads, and packs the next as it writes.

use gridloom_kernels::{CACHED_BYTES, COMPRESSED_EDGE, COMPRESSED_HEADER_BYTES, STREAMED_BYTES};

use super::local_steps::LocalSteps;
use super::planner::{Planner, exchange_name, stage_name};
use super::problem::Form;
use super::recipe::Stage;
use crate::backend::{BlockOperation, BlockPass, Operand, Overlap, Parts};
use crate::exchange::{ExchangeSpec, Mode};
use crate::exec::{ExchangeStep, Interface, NamedExchange, ProgramSpec, Step, StepBuffer};
use crate::geometry::{Dims, Patch, dense_strides};
use crate::memory::CACHE_LINE;
use crate::pattern::{ChunkCuts, Chunking, Wire, redistribution};
use crate::{ByDirection, Direction, Permutation, Result};

/// A chunk keeps the ring small, yet gives each peer a piece that is worth its latency.
const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 2 << 20..=16 << 20;
const PIECE_BYTES: usize = 128 << 10;
const CHUNK_BYTES_PER_THREAD: usize = 512 << 10;
/// Chunks do not cut contiguous runs shorter than this.
const LEAST_RUN_BYTES: usize = 1024;
/// Chunks grow until the next pass finds this many bytes of neighbouring lines in each piece, as long
/// as `LEAST_CHUNKS` are left.
const LEAST_BYTES_OF_LINES: usize = 32 << 10;
const LEAST_CHUNKS: usize = 4;
/// Keeps the pattern of a huge array small.
const MOST_CHUNKS: usize = 1024;

/// One rank's view of a recipe.
pub(super) struct HostSteps<'a> {
    pub planner: &'a Planner,
    pub stages: &'a [Stage],
    pub rank: usize,
    /// How each exchange runs, in the order of the forward transform.
    pub modes: &'a [ByDirection<Mode>],
    /// Whether a mode's data travels as messages, so that chunks and shared messages can pay.
    pub uses_messages: &'a dyn Fn(&Mode) -> bool,
}

impl HostSteps<'_> {
    pub fn spec(&self) -> Result<ProgramSpec> {
        let mut spec = ProgramSpec::new(self.planner.interface(self.stages, self.rank));
        let has_peers = self.stages[0].partition.ranks() > 1;
        // With no messages to share, fields that go together would only crowd the caches.
        if !(has_peers && self.modes.iter().flat_map(ByDirection::iter).any(self.uses_messages)) {
            let bytes = self.stages.iter().map(|stage| stage.after.largest_bytes(&stage.partition));
            spec.fields_together =
                (CACHED_BYTES / bytes.fold(1, usize::max)).clamp(1, spec.fields_together);
        }
        if self.stages.iter().all(|stage| stage.is_in_first_partition) {
            let ends = self.ends(&spec.interface);
            LocalSteps::new(self.planner, self.stages, self.rank, ends).add_to(&mut spec);
        } else {
            Direction::BOTH.into_iter().try_for_each(|it| self.add_steps(&mut spec, it))?;
        }
        Ok(spec)
    }

    fn add_steps(&self, spec: &mut ProgramSpec, direction: Direction) -> Result<()> {
        let (mut from, last) = (StepBuffer::Source, self.stages.len() - 1);
        for turn in 0..=last {
            let index = if direction == Direction::Forward { turn } else { last - turn };
            let operands = self.operands(&spec.interface, index, direction);
            let mut pass = pass_of(self.planner, self.stages[index].axes, operands, direction);
            if turn == last {
                let pass = add_pass(spec, pass, direction);
                spec.steps[direction].push_pass(pass, from, StepBuffer::Target);
                break;
            }
            let position = if direction == Direction::Forward { index } else { index - 1 };
            let (exchange, cuts) = self.exchange(position, direction, spec.fields_together)?;
            pass.parts = Parts::Chunks(cuts);
            let (exchange, pass) = (spec.add_exchange(exchange), add_pass(spec, pass, direction));
            spec.steps[direction]
                .list
                .push(Step::Exchange(ExchangeStep::packing(exchange, pass, from)));
            from = StepBuffer::Inbox(exchange);

            let [_, receiver] = self.sender_and_receiver(position, direction);
            let inbox = self.operand(&self.wire_form(position, direction), receiver);
            for &axes in &self.stages[position].in_inbox {
                let pass = pass_of(self.planner, axes, [inbox; 2], direction);
                let pass =
                    add_pass(spec, BlockPass { overlap: Overlap::Always, ..pass }, direction);
                spec.steps[direction].push_pass(pass, from, from);
            }
        }
        Ok(())
    }

    fn sender_and_receiver(&self, position: usize, direction: Direction) -> [&Stage; 2] {
        direction.source_and_target([&self.stages[position], &self.stages[position + 1]])
    }

    /// The array in an exchange's messages. It has the order in which the pass that does not permute
    /// has its lines contiguous.
    fn wire_form(&self, position: usize, direction: Direction) -> Form {
        let sender_permutes = self.modes[position][direction].permutation == Permutation::Packing;
        let is_later = sender_permutes == (direction == Direction::Forward);
        let order = self.stages[position + usize::from(is_later)].after.order;
        Form { order, ..self.stages[position].after }
    }

    /// This rank's box of `form` in a stage's partition, as messages hold it.
    fn operand(&self, form: &Form, stage: &Stage) -> Operand {
        let region = stage.partition.region(&form.shape, self.rank);
        let patch = Patch::new(region, dense_strides(&region.count, &form.order));
        Operand { is_in_messages: true, ..Operand::new(patch, form.order, form.element_bytes) }
    }

    /// The caller's field and spectrum.
    fn ends(&self, Interface { input, output, .. }: &Interface) -> [Operand; 2] {
        let (first, last) = (&self.stages[0], &self.stages[self.stages.len() - 1]);
        let input = input.as_ref().expect("an FFT has an input");
        [(input, first, first.before), (output, last, last.after)].map(|(array, stage, form)| {
            // The caller's empty box may lie elsewhere than the stage's.
            let mut operand = Operand::of(&array.layout, array.element_bytes);
            operand.patch.region = stage.partition.region(&form.shape, self.rank);
            operand
        })
    }

    /// What a stage reads and what it writes in the forward transform: messages, or the caller's arrays.
    fn operands(&self, interface: &Interface, index: usize, direction: Direction) -> [Operand; 2] {
        let (stage, [field, spectrum]) = (&self.stages[index], self.ends(interface));
        let in_messages = |form: Form, position: usize| {
            self.operand(&Form { order: self.wire_form(position, direction).order, ..form }, stage)
        };
        let is_last = index + 1 == self.stages.len();
        [
            if index == 0 { field } else { in_messages(stage.before, index - 1) },
            if is_last { spectrum } else { in_messages(stage.after, index) },
        ]
    }

    /// An exchange, and the chunks in which its sender packs it.
    fn exchange(
        &self,
        position: usize,
        direction: Direction,
        fields: usize,
    ) -> Result<(NamedExchange, ChunkCuts)> {
        let (problem, mode) = (&self.planner.problem, self.modes[position][direction]);
        let (earlier, later) = (&self.stages[position], &self.stages[position + 1]);
        let [sender, receiver] = self.sender_and_receiver(position, direction);
        let (form, peers) = (self.wire_form(position, direction), earlier.group_size(later));
        let compression = self.planner.compression.map(|how| (how, problem.dtype_of(&form)));
        let mut cuts = ChunkCuts::WHOLE;
        if mode.wants_pieces() && (self.uses_messages)(&mode) && peers > 1 {
            let edge = compression.map_or(1, |_| COMPRESSED_EDGE);
            let next_lines = if direction == Direction::Forward {
                receiver.axes.first()
            } else {
                receiver.axes.last()
            };
            let thickness = |axis| match next_lines {
                Some(&along) if along != axis => {
                    lines_together(receiver, &form, along, axis).max(edge)
                }
                _ => edge,
            };
            cuts = chunks(sender, &form, peers, problem.threads, thickness);
        }
        let header = compression.map_or(0, |_| COMPRESSED_HEADER_BYTES / form.element_bytes);
        let wire = wire(earlier, later, &form, header);
        let region = |stage: &Stage, rank| stage.partition.region(&form.shape, rank);
        let (source, target) = (|rank| region(sender, rank), |rank| region(receiver, rank));
        let place = (self.rank, sender.partition.ranks());
        let pattern =
            redistribution(place, source, target, |_, _| wire, Chunking::ChunkCuts(cuts))?;
        let element_bytes = form.element_bytes;
        let spec = ExchangeSpec {
            pattern,
            element_bytes,
            fields,
            arrays: None,
            compression,
            inbox_slot: 0,
        };
        Ok((NamedExchange { name: exchange_name(position, direction), position, spec, mode }, cuts))
    }
}

/// The pass over `axes`. These and the operands are given as the forward transform has them.
pub(super) fn pass_of(
    planner: &Planner,
    mut axes: Dims,
    operands: [Operand; 2],
    direction: Direction,
) -> BlockPass {
    if direction == Direction::Backward {
        axes.reverse();
    }
    let transform = |index| BlockOperation::Transform(planner.transform(index, direction));
    let [source, target] = direction.source_and_target(operands);
    BlockPass {
        operations: axes.into_iter().map(transform).collect(),
        ..BlockPass::copy(source, target)
    }
}

pub(super) fn add_pass(spec: &mut ProgramSpec, pass: BlockPass, direction: Direction) -> usize {
    let name = stage_name(&pass, direction);
    spec.add_pass(pass, Some(name))
}

/// The order of the points in messages. The strides that a sweep will follow are padded, so that a
/// line does not fall into one cache set.
pub(super) fn wire(earlier: &Stage, later: &Stage, form: &Form, header: usize) -> Wire {
    let next_lines = later.axes.first().or(later.after.order.last());
    let ends = [earlier.axes.last(), next_lines];
    let swept = || earlier.in_inbox.iter().flatten().chain(ends.into_iter().flatten());
    Wire {
        order: form.order,
        other_order: form.order,
        strided_axes: form.order.into_iter().filter(|a| swept().any(|b| a == b)).collect(),
        aligns_rows: form.largest_bytes(&earlier.partition) > STREAMED_BYTES
            && !(earlier.axes.is_empty() || later.axes.is_empty()),
        cache_line: CACHE_LINE / form.element_bytes,
        header,
    }
}

/// How many lines `along` an axis a piece should have side by side `across` another. The receiver
/// transforms each piece's lines on their own, and this many, a power of two, fill the widest vectors
/// and outweigh the search for the piece.
fn lines_together(receiver: &Stage, form: &Form, along: usize, across: usize) -> usize {
    let count = receiver.partition.largest(&form.shape);
    let bytes = (LEAST_BYTES_OF_LINES / count[along].max(1)).max(2 * CACHE_LINE);
    let lines = (bytes / form.element_bytes).min(count[across] / LEAST_CHUNKS);
    1 << lines.max(1).ilog2()
}

/// Cuts the sender's box along the slowest axis that it does not transform and that gives chunks small
/// enough. Their step is a multiple of that axis's `thickness`.
fn chunks(
    sender: &Stage,
    form: &Form,
    peers: usize,
    threads: usize,
    thickness: impl Fn(usize) -> usize,
) -> ChunkCuts {
    let count = sender.partition.largest(&form.shape);
    let wanted = (peers * PIECE_BYTES).clamp(*CHUNK_BYTES.start(), *CHUNK_BYTES.end());
    let wanted = wanted.max(threads * CHUNK_BYTES_PER_THREAD);
    let slice_bytes = |axis: usize| (form.largest_bytes(&sender.partition) / count[axis]).max(1);
    let is_free = |axis: &usize| count[*axis] > 1 && !sender.axes.contains(axis);
    let free_axes = form.order.into_iter().filter(is_free);
    let Some(axis) = free_axes.min_by_key(|&axis| slice_bytes(axis).max(wanted)) else {
        return ChunkCuts::WHOLE;
    };
    let faster = form.order.iter().rev().take_while(|&&other| other != axis);
    let run_bytes = faster.map(|&other| count[other]).product::<usize>() * form.element_bytes;
    let least_step = LEAST_RUN_BYTES.div_ceil(run_bytes.max(1));
    let block_bytes = sender.axes.iter().map(|&a| count[a]).product::<usize>() * form.element_bytes;
    // Every thread should have a block of each chunk.
    let step = wanted.max(threads.saturating_mul(block_bytes)) / slice_bytes(axis);
    let step = step.max(count[axis].div_ceil(MOST_CHUNKS));
    ChunkCuts { axis, step: step.next_multiple_of(least_step.next_multiple_of(thickness(axis))) }
}
