//! A recipe on the host: its steps bound to kernels and transports, and the loop that runs them.

use parking_lot::Mutex;

use super::arrays::are_in_place;
use super::problem::Problem;
use super::program::{DIRECTIONS, Lowered, report_exchange};
use super::recipe::describe_pass;
use super::steps::{Onward, Step, Steps};
use super::task::Task;
use crate::backend::timer::{Activity, Timer};
use crate::backend::{
    Axis, CACHED_BYTES, Direction, KernelOptions, LinePlanner, Needs, Pass, PassSpec, Scratch,
    Storage,
};
use crate::comm::Communicator;
use crate::exchange::{Context, Exchange, Lease, Messages, Mode, Packer, Staging};
use crate::layout::{Dims, Region};
use crate::memory::Span;
use crate::pattern::{Patch, Slices};
use crate::tune::Choices;
use crate::{Effort, Layout, Report, Result};

pub(super) struct Passes {
    comm: Communicator,
    /// Forward, then backward.
    directions: [Vec<BoundStep>; 2],
    /// The most fields that travel together.
    fields: usize,
    /// Whether the arrays can share their memory, with no copy of the source.
    works_in_place: bool,
    /// One for each thread.
    scratches: Vec<Mutex<Scratch>>,
}

struct BoundStep {
    pass: TimedPass,
    onward: Option<BoundExchange>,
}

struct TimedPass {
    pass: Pass,
    axes: Dims,
    timer: Timer,
}

struct BoundExchange {
    exchange: Exchange,
    element_bytes: usize,
    position: usize,
    produced: (Region, Slices),
    arrived: Region,
    in_inbox: Vec<TimedPass>,
}

impl Passes {
    /// Collective.
    pub fn bind(
        context: &Context,
        task: &Task,
        choices: &Choices,
        layouts: &[Layout; 2],
    ) -> Result<Passes> {
        let Context { comm, settings, .. } = *context;
        let (stages, rank) = (task.stages(&choices.grid), comm.rank());
        let uses_messages = |mode: &Mode| !mode.needs_no_messages(comm, settings);
        // With no messages to share, fields that go together would only crowd the caches.
        let bytes = stages.iter().map(|stage| stage.after.largest_bytes(&stage.partition));
        let fields = match comm.size() > 1
            && choices.modes.iter().flat_map(|both| both.iter()).any(uses_messages)
        {
            true => task.problem.batch,
            false => (CACHED_BYTES / bytes.fold(1, usize::max)).clamp(1, task.problem.batch),
        };
        let [forward, backward] = Direction::BOTH.map(|direction| {
            let modes =
                choices.modes.iter().map(|both| (both[direction], uses_messages(&both[direction])));
            let (cache_bytes, modes) = (settings.cache_bytes, modes.collect());
            Steps { task, stages, rank, direction, cache_bytes, fields, modes }.list()
        });
        let (mut lowered, steps) = comm.agree(forward.and_then(|forward| {
            let steps = [forward, backward?];
            Ok((lower(context, task, choices, &steps)?.into_iter(), steps))
        }))?;
        let mut next_pass = || lowered.next().expect("they come in this order");
        let mut patches = 1;
        let mut bind_step = |Step { onward, .. }| -> Result<BoundStep> {
            let pass = next_pass();
            let Some(Onward { cargo, mode, position, produced, arrived, in_inbox }) = onward else {
                return Ok(BoundStep { pass, onward: None });
            };
            patches = patches.max(cargo.pattern.pieces());
            let element_bytes = cargo.element_bytes;
            let onward = Some(BoundExchange {
                exchange: Exchange::bind(context, cargo, mode)?,
                element_bytes,
                position,
                produced,
                arrived,
                in_inbox: in_inbox.iter().map(|_| next_pass()).collect(),
            });
            Ok(BoundStep { pass, onward })
        };
        let mut bind_all =
            |steps: Vec<Step>| steps.into_iter().map(&mut bind_step).collect::<Result<Vec<_>>>();
        let [forward, backward] = steps;
        let directions = [bind_all(forward)?, bind_all(backward)?];

        let passes =
            || directions.iter().flatten().flat_map(BoundStep::passes).map(|timed| &timed.pass);
        let threads = passes().map(Pass::threads).fold(1, usize::max);
        let needs = passes().map(Pass::needs).fold(Needs::default(), Needs::max);
        let hired = comm.team().lock().grow(threads);
        let scratches = (0..threads).map(|_| Scratch::new(needs, patches).map(Mutex::new));
        let scratches = comm.agree(hired.and_then(|()| scratches.collect()))?;
        // With an exchange, the source has been read before the target is written.
        let works_in_place = stages.len() > 1 || lines_coincide(&task.problem, layouts);
        Ok(Passes { comm: comm.clone(), directions, fields, works_in_place, scratches })
    }

    /// Takes fields that travel together through all steps.
    ///
    /// # Safety
    /// As for [`Lowered::run`].
    unsafe fn run_together(
        &mut self,
        direction: usize,
        [(input, sources), (output, targets)]: [(&Patch, &[Span]); 2],
        lease: &mut Lease,
    ) -> Result<()> {
        let Passes { comm, scratches, directions, .. } = self;
        let run = |timed: &TimedPass, region: &Region, source: &Storage, sink: &Storage| {
            // SAFETY: the caller vouches for the arrays. The driver hands out a place or an inbox
            // only while no peer and no message uses it.
            let blocks = timed.pass.blocks(region);
            timed.timer.time(|| {
                comm.team().lock().share(timed.pass.threads(), blocks.len(), &|member, tasks| {
                    let scratch = &mut scratches[member].lock();
                    for block in tasks.filter_map(|task| blocks.get(task)) {
                        // SAFETY: each block goes to one thread.
                        unsafe { timed.pass.run_block(block, source, sink, scratch) };
                    }
                    gridloom_kernels::fence();
                })
            });
        };
        let (fields, mut holder) = (0..sources.len(), None::<&mut Exchange>);
        for BoundStep { pass, onward } in &mut directions[direction] {
            let source = |field: usize| match &holder {
                Some(exchange) => exchange.inbox().storage(field),
                None => Storage::Array(input, sources[field]),
            };
            if let Some(onward) = onward {
                let BoundExchange { exchange, produced: (region, slices), arrived, .. } = onward;
                let number = onward.position + 1;
                let mut ends = Producer(|chunk, sends: &Messages| {
                    let chunk = slices.chunk(region, chunk);
                    fields.clone().for_each(|f| run(pass, &chunk, &source(f), &sends.storage(f)));
                });
                exchange.narrow(onward.element_bytes, fields.len());
                exchange.open(lease, [&[], &[]])?;
                let step = format_args!("{} exchange {}", DIRECTIONS[direction], number);
                // SAFETY: the lease outlasts the wait, and the exchange touches no array.
                exchange.timed(|exchange| unsafe { exchange.complete(comm, step, &mut ends) })?;
                for inbox in fields.clone().map(|field| exchange.inbox().storage(field)) {
                    onward.in_inbox.iter().for_each(|pass| run(pass, arrived, &inbox, &inbox));
                }
            } else {
                for (field, &target) in targets.iter().enumerate() {
                    run(pass, &output.region, &source(field), &Storage::Array(output, target));
                }
            }
            let next = onward.as_mut().map(|onward| &mut onward.exchange);
            std::mem::replace(&mut holder, next).into_iter().try_for_each(Exchange::release)?;
        }
        Ok(())
    }
}

/// The kernels of each step's pass, each followed by those in its inbox.
fn lower(
    context: &Context,
    task: &Task,
    choices: &Choices,
    steps: &[Vec<Step>; 2],
) -> Result<Vec<TimedPass>> {
    let settings = context.settings;
    let measures = settings.effort != Effort::Estimate;
    let mut planner = LinePlanner::new(
        task.problem.dtype,
        choices.engine,
        measures,
        &crate::options::engine_folders(),
    )?;
    let kernels = KernelOptions { simd: settings.simd, tile_bytes: choices.tiling.bytes };
    let specs = steps.iter().flatten().flat_map(|Step { pass, onward }| {
        std::iter::once(pass).chain(onward.iter().flat_map(|onward| &onward.in_inbox))
    });
    let lower = |spec: &PassSpec| {
        let pass = Pass::new(spec, &mut planner, kernels, settings.threads)?;
        Ok(TimedPass { pass, axes: spec.axes, timer: context.timer(Activity::Transform) })
    };
    specs.map(lower).collect()
}

/// Whether a pass from one layout to the other, in one memory, writes each line where it has read it.
fn lines_coincide(problem: &Problem, layouts: &[Layout; 2]) -> bool {
    let sizes = [problem.field(), problem.spectrum()].map(|form| form.element_bytes);
    let coincides = |(index, axis): (usize, &Axis)| {
        let strides = layouts.each_ref().map(|layout| layout.strides()[index]);
        let is_alike = strides[0] * sizes[0] == strides[1] * sizes[1];
        axis.band().is_none() && if axis.is_halved { strides == [1; 2] } else { is_alike }
    };
    !problem.pending_axes().is_empty()
        && layouts[0].offset() * sizes[0] == layouts[1].offset() * sizes[1]
        && problem.axes().iter().enumerate().all(coincides)
}

impl Lowered for Passes {
    fn exchanges(&self, direction: usize) -> Vec<(usize, &Exchange)> {
        let all = self.directions[direction].iter().flat_map(|step| &step.onward);
        all.map(|onward| (onward.position, &onward.exchange)).collect()
    }

    fn threads(&self) -> usize {
        self.scratches.len()
    }

    fn bytes(&self) -> usize {
        self.scratches.iter().map(|scratch| scratch.lock().bytes()).sum()
    }

    fn fill(&self, direction: usize, report: &mut Report) {
        let time = |timed: &TimedPass| {
            let name = format!("{}: {}", DIRECTIONS[direction], describe_pass(&timed.axes));
            (name, timed.timer.total())
        };
        for step in &self.directions[direction] {
            report.add_times([time(&step.pass)]);
            if let Some(BoundExchange { exchange, position, in_inbox, .. }) = &step.onward {
                // Its packing is the pass above.
                report_exchange(report, (direction, *position), exchange, 1);
                report.add_times(in_inbox.iter().map(time));
            }
        }
    }

    unsafe fn run(
        &mut self,
        direction: usize,
        [(input, sources), (output, targets)]: [(Patch, &[Span]); 2],
        staging: &mut Staging,
    ) -> Result<()> {
        let copies = !self.works_in_place && are_in_place(sources, targets);
        let mut lease = staging.lease(if copies { sources[0].len() } else { 0 })?;
        let (together, copy) = (if copies { 1 } else { self.fields }, [lease.spare()]);
        for (mut sources, targets) in sources.chunks(together).zip(targets.chunks(together)) {
            // SAFETY: as promised, and the spare part is this run's.
            unsafe {
                if copies {
                    copy[0].copy_from(sources[0]);
                    sources = &copy;
                }
                self.run_together(direction, [(&input, sources), (&output, targets)], &mut lease)?;
            }
        }
        lease.end()
    }
}

impl BoundStep {
    fn passes(&self) -> impl Iterator<Item = &TimedPass> {
        std::iter::once(&self.pass).chain(self.onward.iter().flat_map(|onward| &onward.in_inbox))
    }
}

/// A pass that writes each chunk into the messages. The next pass reads them where they arrive.
struct Producer<F>(F);

impl<F: FnMut(usize, &Messages)> Packer for Producer<F> {
    fn pack(&mut self, chunk: usize, sends: &Messages, _: &[(usize, usize)]) {
        self.0(chunk, sends);
    }
}
