//! A recipe from one rank's point of view, in one direction: what each pass does, and the
//! pattern of each exchange.

use gridloom_kernels::{COMPRESSED_EDGE, COMPRESSED_HEADER_BYTES};

use super::problem::Form;
use super::recipe::Stage;
use super::task::Task;
use crate::backend::{CACHED_BYTES, Direction, PassBuffer, PassSpec, STREAMED_BYTES};
use crate::exchange::{ExchangeSpec, INBOX_SLOTS, Mode};
use crate::layout::{Dims, Region};
use crate::memory::CACHE_LINE;
use crate::pattern::{Chunking, Slices, Wire, redistribution};
use crate::{Permutation, Result};

/// A chunk keeps the ring small, yet gives each peer a message worth its latency.
const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 2 << 20..=16 << 20;
const PIECE_BYTES: usize = 128 << 10;
const CHUNK_BYTES_PER_THREAD: usize = 512 << 10;
/// Chunks do not cut contiguous runs shorter than this.
const LEAST_RUN_BYTES: usize = 1024;
/// Chunks grow so that the consumer finds this much of a sheet in each piece, while there are so many.
const LEAST_PART_BYTES: usize = 32 << 10;
const LEAST_CHUNKS: usize = 4;
/// Keeps the pattern of a huge array small.
const MOST_CHUNKS: usize = 1024;

/// A pass, and the exchange that it feeds unless it is the last.
pub(super) struct Step {
    pub pass: PassSpec,
    pub onward: Option<Onward>,
}

pub(super) struct Onward {
    pub cargo: ExchangeSpec,
    pub mode: Mode,
    /// The exchange's position in the forward transform.
    pub position: usize,
    /// The box that the pass fills, and its chunks.
    pub produced: (Region, Slices),
    /// The box that arrives, and the passes to run on it in place.
    pub arrived: Region,
    pub in_inbox: Vec<PassSpec>,
}

/// One rank's view of a recipe in one direction.
pub(super) struct Steps<'a> {
    pub task: &'a Task,
    pub stages: &'a [Stage],
    pub rank: usize,
    pub direction: Direction,
    /// This rank's part of the cache that cores share.
    pub cache_bytes: usize,
    /// Those that travel together.
    pub fields: usize,
    /// For each exchange: its mode, and whether data travels as messages, so that chunks can pay.
    pub modes: Vec<(Mode, bool)>,
}

impl Steps<'_> {
    /// In the order of execution.
    pub fn list(&self) -> Result<Vec<Step>> {
        let step = |(index, stage): (usize, &Stage)| {
            let [input, output] = self.task.own_orders();
            let before =
                index.checked_sub(1).map_or(input, |exchange| Some(self.wire_order(exchange)));
            let after =
                if index < self.modes.len() { Some(self.wire_order(index)) } else { output };
            let sides = [(stage.before, before), (stage.after, after)];
            let sides =
                sides.map(|(form, order)| self.side(&form, order.unwrap_or(form.order), stage));
            let exchange = if self.is_forward() { Some(index) } else { index.checked_sub(1) };
            let onward = exchange.filter(|&e| e < self.modes.len()).map(|e| self.onward(e));
            Ok(Step { pass: self.pass(stage.axes, sides), onward: onward.transpose()? })
        };
        let mut steps = self.stages.iter().enumerate().map(step).collect::<Result<Vec<_>>>()?;
        if !self.is_forward() {
            steps.reverse();
        }
        Ok(steps)
    }

    fn is_forward(&self) -> bool {
        self.direction == Direction::Forward
    }

    /// The order in which the pass that does not permute has its lines contiguous.
    fn wire_order(&self, exchange: usize) -> Dims {
        let sender_permutes = self.modes[exchange].0.permutation == Permutation::Packing;
        self.stages[exchange + usize::from(sender_permutes == self.is_forward())].after.order
    }

    fn side(&self, form: &Form, order: Dims, stage: &Stage) -> PassBuffer {
        let bytes = form.largest_bytes(&stage.partition);
        // Ranks may share no cache with their peers, so they stream unless both sides fit.
        let kept_bytes = self.cache_bytes / if stage.partition.ranks() > 1 { 2 } else { 1 };
        PassBuffer {
            count: stage.partition.region(&form.shape, self.rank).count,
            order,
            element_bytes: form.element_bytes,
            is_far: bytes > CACHED_BYTES,
            is_streamed: bytes > kept_bytes.max(STREAMED_BYTES),
        }
    }

    /// Axes and sides are given as the forward transform has them.
    fn pass(&self, mut axes: Dims, mut sides: [PassBuffer; 2]) -> PassSpec {
        if !self.is_forward() {
            axes.reverse();
            sides.reverse();
        }
        let (direction, scale_power) = (self.direction, self.task.norm.power(self.direction));
        let tasks = self.task.problem.axes;
        PassSpec { axes, tasks, source: sides[0], sink: sides[1], direction, scale_power }
    }

    fn onward(&self, position: usize) -> Result<Onward> {
        let [earlier, later] = [0, 1].map(|offset| &self.stages[position + offset]);
        let (from, to) = if self.is_forward() { (earlier, later) } else { (later, earlier) };
        let form = Form { order: self.wire_order(position), ..earlier.after };
        let ((mode, uses_messages), peers) = (self.modes[position], earlier.group_size(later));
        let dtype = self.task.problem.dtype_of(&form);
        let compression = self.task.compression.map(|compression| (compression, dtype));
        let mut slices = Slices::WHOLE;
        if mode.wants_pieces() && uses_messages && peers > 1 {
            let edge = compression.map_or(1, |_| COMPRESSED_EDGE);
            let next_lines = if self.is_forward() { to.axes.first() } else { to.axes.last() };
            let thickness = |axis| match next_lines {
                Some(&along) if along != axis => lines_together(to, &form, [along, axis]).max(edge),
                _ => edge,
            };
            slices = chunking(from, &form, peers, self.task.problem.threads, thickness);
        }
        let header = compression.map_or(0, |_| COMPRESSED_HEADER_BYTES / form.element_bytes);
        let wire = wire(earlier, later, &form, header);
        let region = |stage: &Stage, rank| stage.partition.region(&form.shape, rank);
        let (source, target) = (|rank| region(from, rank), |rank| region(to, rank));
        let place = (self.rank, from.partition.ranks());
        let in_place = |&axes: &Dims| self.pass(axes, [self.side(&form, form.order, to); 2]);
        Ok(Onward {
            cargo: ExchangeSpec {
                pattern: redistribution(
                    place,
                    source,
                    target,
                    |_, _| wire,
                    Chunking::Slices(slices),
                )?,
                element_bytes: form.element_bytes,
                fields: self.fields,
                arrays: None,
                compression,
                inbox_slot: position % INBOX_SLOTS,
            },
            mode,
            position,
            produced: (region(from, self.rank), slices),
            arrived: region(to, self.rank),
            in_inbox: earlier.in_inbox.iter().map(in_place).collect(),
        })
    }
}

fn wire(earlier: &Stage, later: &Stage, form: &Form, header: usize) -> Wire {
    let next_lines = later.axes.first().or(later.after.order.last());
    let ends = [earlier.axes.last(), next_lines];
    let swept = || earlier.in_inbox.iter().flatten().chain(ends.into_iter().flatten());
    Wire {
        order: form.order,
        other_order: form.order,
        strided_axes: form.order.into_iter().filter(|a| swept().any(|b| a == b)).collect(),
        cache_line: CACHE_LINE / form.element_bytes,
        header,
    }
}

/// The consumer takes the lines of each piece on their own. This many, a power of two, fill the
/// widest vectors and outweigh the search for their piece.
fn lines_together(consumer: &Stage, form: &Form, [along, across]: [usize; 2]) -> usize {
    let count = consumer.partition.largest(&form.shape);
    let bytes = (LEAST_PART_BYTES / count[along].max(1)).max(2 * CACHE_LINE);
    let lines = (bytes / form.element_bytes).min(count[across] / LEAST_CHUNKS);
    1 << lines.max(1).ilog2()
}

/// Cuts the producer's box along the slowest axis that it does not transform and that gives
/// chunks small enough. Their step is a multiple of that axis's `thickness`.
fn chunking(
    producer: &Stage,
    form: &Form,
    peers: usize,
    threads: usize,
    thickness: impl Fn(usize) -> usize,
) -> Slices {
    let count = producer.partition.largest(&form.shape);
    let wanted = (peers * PIECE_BYTES).clamp(*CHUNK_BYTES.start(), *CHUNK_BYTES.end());
    let wanted = wanted.max(threads * CHUNK_BYTES_PER_THREAD);
    let slice_bytes = |axis: usize| (form.largest_bytes(&producer.partition) / count[axis]).max(1);
    let free = |axis: &usize| count[*axis] > 1 && !producer.axes.contains(axis);
    let free_axes = form.order.into_iter().filter(free);
    let Some(axis) = free_axes.min_by_key(|&axis| slice_bytes(axis).max(wanted)) else {
        return Slices::WHOLE;
    };
    let faster = form.order.iter().rev().take_while(|&&other| other != axis);
    let run_bytes = faster.map(|&other| count[other]).product::<usize>() * form.element_bytes;
    let least_step = LEAST_RUN_BYTES.div_ceil(run_bytes.max(1));
    let block_bytes =
        producer.axes.iter().map(|&a| count[a]).product::<usize>() * form.element_bytes;
    // Every thread should have a block of each chunk.
    let step = wanted.max(threads.saturating_mul(block_bytes)) / slice_bytes(axis);
    let step = step.max(count[axis].div_ceil(MOST_CHUNKS));
    Slices { axis, step: step.next_multiple_of(least_step.next_multiple_of(thickness(axis))) }
}
