//! An FFT as data: passes over the axes that are whole, with an exchange between each two.
//! A recipe is the same on all ranks, and the backward transform is the recipe read backwards.

use super::chain;
use super::problem::{Form, Problem};
use crate::Device;
use crate::layout::{Dims, Partition};

/// Any group of axes this small is transformed in one pass.
const SMALL_BLOCK_BYTES: usize = 256 << 10;
/// A larger block would not stay in any cache.
const LARGEST_BLOCK_BYTES: usize = 8 << 20;
/// With fewer blocks than this, the threads' buffers approach another copy of the data.
const BLOCKS_PER_THREAD: usize = 4;
/// How far a block must reach along the contiguous axis when that is not transformed.
const LANES: usize = 8;

/// One pass, as the forward transform runs it.
#[derive(Debug, Clone)]
pub(super) struct Stage {
    pub partition: Partition,
    /// In the order of the host's execution; none for a plain copy.
    pub axes: Dims,
    pub before: Form,
    pub after: Form,
    /// Further passes, over axes that are whole on both sides of the exchange that follows. In
    /// either direction they run in place in its inbox, and so need no staging of their own.
    pub in_inbox: Vec<Dims>,
}

impl Stage {
    /// Among how many ranks data travels on the way to the next stage.
    pub fn group_size(&self, next: &Stage) -> usize {
        self.partition.group_size(&next.partition, &self.after.shape)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Recipe {
    pub stages: Vec<Stage>,
}

impl Recipe {
    /// The passes along a route in which every axis is whole at some point.
    pub fn along(problem: &Problem, route: &[Partition]) -> Recipe {
        let mut stages: Vec<Stage> = Vec::new();
        let mut pending = problem.pending_axes();
        let mut form = problem.field();
        for (index, partition) in route.iter().enumerate() {
            let ready = problem.take_ready(&mut pending, partition);
            let grouped = |blocks| group_axes(problem, ready, &form.order, partition, blocks);
            let fits_one_stage = |groups: &Vec<Dims>| {
                let mut later = groups.iter().skip(1).flatten();
                route.get(index + 1).is_some_and(|next| later.all(|&axis| next.is_whole(axis)))
            };
            // Fewer, larger blocks are better than another stage with its own inbox.
            let tried = [BLOCKS_PER_THREAD, 1].map(grouped).into_iter().find(fits_one_stage);
            let needs_two_stages = tried.is_none();
            let mut groups = tried.unwrap_or_else(|| grouped(BLOCKS_PER_THREAD)).into_iter();
            let first = groups.next().unwrap_or_default();
            // The second comes after an exchange within the rank.
            let second = needs_two_stages.then(|| groups.next_back()).flatten();
            let second = second.map(|axes| (axes, Vec::new()));
            for (axes, in_inbox) in [(first, groups.collect())].into_iter().chain(second) {
                let before = form;
                if !axes.is_empty() {
                    form = Form { order: form.order, ..problem.spectrum() };
                }
                if !problem.output_like_input {
                    // The transformed axes become the fastest, so that lines are stored whole.
                    let others = form.order.into_iter().filter(|axis| !axes.contains(axis));
                    form.order = others.chain(axes).collect();
                }
                stages.push(Stage {
                    partition: partition.clone(),
                    axes,
                    before,
                    after: form,
                    in_inbox,
                });
            }
        }
        if let Some(((_, order), last)) = problem.output.as_ref().zip(stages.last_mut()) {
            last.after.order = *order;
        }
        Recipe { stages }
    }

    /// An estimate of the slowest rank's time, in units of a byte's trip through a pass.
    pub fn cost(&self) -> f64 {
        const IN_PLACE_PASS: f64 = 0.7;
        const EXTRA_INBOX: f64 = 0.5;
        const MESSAGE: f64 = 4096.0;
        let bytes = |stage: &Stage| stage.after.largest_bytes(&stage.partition) as f64;
        let passes = |stage: &Stage| 1.0 + IN_PLACE_PASS * stage.in_inbox.len() as f64;
        let exchange = |pair: &[Stage]| match pair[0].group_size(&pair[1]) {
            1 => EXTRA_INBOX * bytes(&pair[0]),
            ranks => bytes(&pair[0]) + MESSAGE * ranks as f64,
        };
        let passes: f64 = self.stages.iter().map(|s| bytes(s) * passes(s)).sum();
        passes + self.stages.windows(2).map(exchange).sum::<f64>()
    }
}

/// A pass over these axes, in words.
pub(super) fn describe_pass(axes: &[usize]) -> String {
    match axes {
        [] => "copy".into(),
        _ => format!("transform axes {axes:?}"),
    }
}

/// Packs axes, fastest first, into as few groups as have blocks that stay in the caches.
fn group_axes(
    problem: &Problem,
    axes: Dims,
    order: &Dims,
    split: &Partition,
    blocks_per_thread: usize,
) -> Vec<Dims> {
    if problem.device == Device::Cuda {
        // One pass, in the order in which cuFFT wants them to lie.
        let groups = chain::groups(problem, &axes, order);
        return vec![groups.iter().rev().flat_map(|group| group.axes).collect()];
    }
    let spectrum = problem.spectrum();
    let count = split.largest(&spectrum.shape);
    let share = spectrum.largest_bytes(split) / (problem.threads * blocks_per_thread);
    let budget = share.clamp(SMALL_BLOCK_BYTES, LARGEST_BLOCK_BYTES);
    let contiguous = order.iter().copied().rfind(|&axis| count[axis] > 1);
    let block_bytes = |group: &Dims| {
        let across = contiguous.filter(|axis| !group.contains(axis));
        let lanes = across.map_or(1, |axis| count[axis].min(LANES));
        group.iter().map(|&axis| count[axis]).product::<usize>() * lanes * spectrum.element_bytes
    };

    let mut sorted: Dims = order.iter().rev().copied().filter(|a| axes.contains(a)).collect();
    sorted.sort_by_key(|&axis| Some(axis) != problem.real_axis());
    let mut groups: Vec<Dims> = Vec::new();
    for axis in sorted {
        let joined = |group: &Dims| group.iter().copied().chain([axis]).collect();
        match groups.last_mut() {
            Some(group) if block_bytes(&joined(group)) <= budget => group.push(axis),
            _ => groups.push(joined(&Dims::new())),
        }
    }
    groups
}
