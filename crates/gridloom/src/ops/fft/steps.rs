//! A recipe from one rank's point of view, in one direction: what each pass does, and the
//! pattern of each exchange.

use super::recipe::{Form, Problem, Recipe, Stage};
use crate::device::{Direction, PassSpec, Side};
use crate::layout::{Dims, Distribution, Region};
use crate::memory::CACHE_LINE;
use crate::pattern::{Chunking, Pattern, Wire, redistribution};

/// A larger box does not stay in a core's own caches from one pass to the next.
const CACHED_BYTES: usize = 1 << 20;
/// A chunk keeps the ring small, yet gives each peer a message worth its latency.
const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 1 << 20..=16 << 20;
const PIECE_BYTES: usize = 128 << 10;
const CHUNK_BYTES_PER_THREAD: usize = 512 << 10;
/// Chunks do not cut contiguous runs shorter than this.
const LEAST_RUN_BYTES: usize = 1024;

/// Where a rank stands.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub rank: usize,
    pub ranks: usize,
    /// Whether some data travels as messages, so that chunks pay.
    pub uses_messages: bool,
}

/// A pass, and the exchange that it feeds unless it is the last.
pub(super) struct Step {
    pub pass: PassSpec,
    pub onward: Option<Onward>,
}

pub(super) struct Onward {
    pub pattern: Pattern,
    pub element_bytes: usize,
    /// The exchange's position in the forward transform.
    pub position: usize,
    /// The box that arrives, and the passes to run on it in place.
    pub arrived: Region,
    pub in_inbox: Vec<PassSpec>,
}

pub(super) fn steps(
    (problem, recipe): (&Problem, &Recipe),
    place: Place,
    direction: Direction,
    scale_power: f64,
) -> Vec<Step> {
    let forward = direction == Direction::Forward;
    let side = |form: &Form, distribution: &Distribution| Side {
        count: distribution.region(&form.shape, place.rank).count,
        order: form.order,
        element_bytes: form.element_bytes,
        is_far: form.largest_bytes(distribution) > CACHED_BYTES,
    };
    let pass = |mut axes: Dims, mut sides: [Side; 2]| {
        if !forward {
            axes.reverse();
            sides.reverse();
        }
        PassSpec { axes, source: sides[0], sink: sides[1], direction, scale_power }
    };
    let onward = |position: usize| {
        let [earlier, later] = [0, 1].map(|offset| &recipe.stages[position + offset]);
        let (from, to) = if forward { (earlier, later) } else { (later, earlier) };
        let form = &earlier.after;
        let region = |stage: &Stage, rank| stage.distribution.region(&form.shape, rank);
        let peers = from.distribution.group_size(&to.distribution);
        let chunking = match place.uses_messages && peers > 1 {
            true => chunking(from, form, peers, problem.threads),
            false => Chunking::WHOLE,
        };
        let (source, target) = (|rank| region(from, rank), |rank| region(to, rank));
        let wire = wire(earlier, later);
        let in_place = |&axes: &Dims| pass(axes, [side(form, &to.distribution); 2]);
        Onward {
            pattern: redistribution((place.rank, place.ranks), source, target, &wire, chunking),
            element_bytes: form.element_bytes,
            position,
            arrived: region(to, place.rank),
            in_inbox: earlier.in_inbox.iter().map(in_place).collect(),
        }
    };
    let step = |(index, stage): (usize, &Stage)| {
        let sides = [&stage.before, &stage.after].map(|form| side(form, &stage.distribution));
        let exchange = if forward { Some(index) } else { index.checked_sub(1) };
        Step {
            pass: pass(stage.axes, sides),
            onward: (exchange.filter(|position| position + 1 < recipe.stages.len())).map(onward),
        }
    };
    let mut steps: Vec<Step> = recipe.stages.iter().enumerate().map(step).collect();
    if !forward {
        steps.reverse();
    }
    steps
}

/// Both directions use the order that the forward pass writes contiguously.
fn wire(earlier: &Stage, later: &Stage) -> Wire {
    let next_lines = later.axes.first().or(later.after.order.last());
    let ends = [earlier.axes.last(), next_lines];
    let swept = || earlier.in_inbox.iter().flatten().chain(ends.into_iter().flatten());
    let strided_axes =
        earlier.after.order.into_iter().filter(|a| swept().any(|b| a == b)).collect();
    Wire {
        order: earlier.after.order,
        strided_axes,
        cache_line: CACHE_LINE / earlier.after.element_bytes,
    }
}

/// Cuts the producer's box along the slowest axis that it does not transform and that gives
/// chunks small enough.
fn chunking(producer: &Stage, form: &Form, peers: usize, threads: usize) -> Chunking {
    let count = producer.distribution.largest(&form.shape);
    let wanted = (peers * PIECE_BYTES).clamp(*CHUNK_BYTES.start(), *CHUNK_BYTES.end());
    let wanted = wanted.max(threads * CHUNK_BYTES_PER_THREAD);
    let slice_bytes = |axis: usize| form.largest_bytes(&producer.distribution) / count[axis];
    let free = |axis: &usize| count[*axis] > 1 && !producer.axes.contains(axis);
    let free_axes = form.order.into_iter().filter(free);
    let Some(axis) = free_axes.min_by_key(|&axis| slice_bytes(axis).max(wanted)) else {
        return Chunking::WHOLE;
    };
    let faster = form.order.iter().rev().take_while(|&&other| other != axis);
    let run_bytes = faster.map(|&other| count[other]).product::<usize>() * form.element_bytes;
    let least_step = LEAST_RUN_BYTES.div_ceil(run_bytes);
    let block_bytes =
        producer.axes.iter().map(|&a| count[a]).product::<usize>() * form.element_bytes;
    // Every thread should have a block of each chunk.
    let step = wanted.max(threads.saturating_mul(block_bytes)) / slice_bytes(axis);
    Chunking { axis, step: step.max(1).next_multiple_of(least_step) }
}
