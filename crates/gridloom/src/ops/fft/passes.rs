//! A recipe on the host: its steps bound to kernels and transports, and the loop that runs them.

use parking_lot::Mutex;

use super::program::{DIRECTIONS, Lowered, report_exchange};
use super::recipe::describe_pass;
use super::steps::{Onward, Step, Steps};
use super::task::Task;
use crate::comm::Communicator;
use crate::device::{Direction, Kernels, LinePlanner, Needs, Pass, PassSpec, Scratch, Storage};
use crate::layout::{Dims, Region};
use crate::memory::Span;
use crate::pattern::{Patch, Slices};
use crate::timer::{Activity, Timer};
use crate::transport::{Context, Ends, Exchange, Staging, Traffic};
use crate::tune::Choices;
use crate::{Report, Result};

pub(super) struct Passes {
    comm: Communicator,
    /// Forward, then backward.
    directions: [Vec<BoundStep>; 2],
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
    position: usize,
    produced: (Region, Slices),
    arrived: Region,
    in_inbox: Vec<TimedPass>,
}

impl Passes {
    /// Collective.
    pub fn bind(context: &Context, task: &Task, choices: &Choices) -> Result<Passes> {
        let Context { comm, settings, .. } = *context;
        let (stages, rank) = (task.stages(&choices.grid), comm.rank());
        let mut planner = LinePlanner::new(task.problem.dtype);
        let kernels = Kernels { simd: settings.simd, tile_bytes: choices.tiling.bytes };
        let mut lower = |spec: &PassSpec| TimedPass {
            pass: Pass::new(spec, &mut planner, kernels, settings.threads),
            axes: spec.axes,
            timer: context.timer(Activity::Transform),
        };
        let mut patches = 1;
        let mut bind_step = |Step { pass, onward }| -> Result<BoundStep> {
            let pass = lower(&pass);
            let Some(Onward { cargo, mode, position, produced, arrived, in_inbox }) = onward else {
                return Ok(BoundStep { pass, onward: None });
            };
            patches = patches.max(cargo.pattern.pieces());
            let exchange = Exchange::bind(context, cargo, mode)?;
            let in_inbox = in_inbox.iter().map(&mut lower).collect();
            let onward = Some(BoundExchange { exchange, position, produced, arrived, in_inbox });
            Ok(BoundStep { pass, onward })
        };
        let mut bind_direction = |index: usize, direction| {
            let modes = choices.modes.iter().map(|modes| modes[index]);
            let modes = modes.map(|mode| (mode, !mode.needs_no_messages(comm, settings))).collect();
            let steps = Steps { task, stages, rank, direction, modes }.list();
            steps.into_iter().map(&mut bind_step).collect::<Result<Vec<_>>>()
        };
        let directions =
            [bind_direction(0, Direction::Forward)?, bind_direction(1, Direction::Inverse)?];

        let passes =
            || directions.iter().flatten().flat_map(BoundStep::passes).map(|timed| &timed.pass);
        let threads = passes().map(Pass::threads).fold(1, usize::max);
        let needs = passes().map(Pass::needs).fold(Needs::default(), Needs::max);
        let hired = comm.team().lock().grow(threads);
        let scratches = (0..threads).map(|_| Scratch::new(needs, patches).map(Mutex::new));
        let scratches = comm.agree(hired.and_then(|()| scratches.collect()))?;
        Ok(Passes { comm: comm.clone(), directions, scratches })
    }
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
            report.stage_times.push(time(&step.pass));
            if let Some(BoundExchange { exchange, position, in_inbox, .. }) = &step.onward {
                // Its packing is the pass above.
                report_exchange(report, (direction, *position), exchange, 1);
                report.stage_times.extend(in_inbox.iter().map(time));
            }
        }
    }

    unsafe fn run(
        &mut self,
        direction: usize,
        arrays: [(Patch, Span); 2],
        staging: &mut Staging,
    ) -> Result<()> {
        let [input, output] = arrays.each_ref().map(|(patch, array)| Storage::Array(patch, *array));
        let Passes { comm, scratches, directions } = self;
        let run = |timed: &TimedPass, region: &Region, source: &Storage, sink: &Storage| {
            // SAFETY: the caller vouches for the arrays. The driver hands out a place or an inbox
            // only while no peer and no message uses it.
            timed.timer.time(|| unsafe {
                timed.pass.run(region, (source, sink), scratches, &mut comm.team().lock())
            });
        };
        let mut lease = staging.lease(0)?;
        let mut holder: Option<&mut Exchange> = None;
        for BoundStep { pass, onward } in &mut directions[direction] {
            let source = holder.as_ref().map_or(input, |exchange| exchange.inbox());
            if let Some(BoundExchange {
                exchange,
                produced: (region, slices),
                arrived,
                in_inbox,
                ..
            }) = onward
            {
                let mut ends = Producer(|chunk, sink: &Storage| {
                    run(pass, &slices.chunk(region, chunk), &source, sink)
                });
                exchange.open(&mut lease, [&[], &[]])?;
                // SAFETY: the lease outlasts the wait, and the exchange touches no array.
                exchange.timed(|exchange| comm.wait(|| unsafe { exchange.advance(&mut ends) }))?;
                in_inbox
                    .iter()
                    .for_each(|pass| run(pass, arrived, &exchange.inbox(), &exchange.inbox()));
            } else {
                run(pass, &arrays[1].0.region, &source, &output);
            }
            let next = onward.as_mut().map(|onward| &mut onward.exchange);
            std::mem::replace(&mut holder, next).into_iter().try_for_each(Exchange::release)?;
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

impl<F: FnMut(usize, &Storage)> Ends for Producer<F> {
    fn produce(&mut self, chunk: usize, sends: &Traffic, _: &[(usize, usize)]) {
        self.0(chunk, &Storage::Messages { messages: &sends.messages, places: &sends.places });
    }
}
