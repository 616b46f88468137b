//! A recipe bound to kernels, transports and memory, and the loop that runs it.

use parking_lot::Mutex;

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
use crate::tune::{Choices, Timeable};
use crate::{Layout, Report, Result};

pub(super) struct Program {
    comm: Communicator,
    /// The field's, and the spectrum's.
    pub layouts: [Layout; 2],
    element_bytes: [usize; 2],
    /// Forward, then backward.
    directions: [Vec<BoundStep>; 2],
    staging: Staging,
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

impl Program {
    /// Collective.
    pub fn bind(context: &Context, task: &Task, choices: &Choices) -> Result<Program> {
        let Context { comm, settings, .. } = *context;
        let (stages, rank) = (task.stages(&choices.grid), comm.rank());
        let mut planner = LinePlanner::new(task.problem.dtype);
        let kernels = Kernels { simd: settings.simd, tile_bytes: choices.tile_bytes };
        let mut lower = |spec: &PassSpec| TimedPass {
            pass: Pass::new(spec, &mut planner, kernels, settings.threads),
            axes: spec.axes,
            timer: Timer::new(Activity::Transform, settings.time_stages),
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

        let staging = Staging::new(context, &exchanges(&directions).collect::<Vec<_>>(), 0)?;
        let passes =
            || directions.iter().flatten().flat_map(BoundStep::passes).map(|timed| &timed.pass);
        let threads = passes().map(Pass::threads).fold(1, usize::max);
        let needs = passes().map(Pass::needs).fold(Needs::default(), Needs::max);
        let hired = comm.team().lock().grow(threads);
        let scratches = (0..threads).map(|_| Scratch::new(needs, patches).map(Mutex::new));
        Ok(Program {
            scratches: comm.agree(hired.and_then(|()| scratches.collect()))?,
            comm: comm.clone(),
            layouts: task.layouts(stages, rank),
            element_bytes: [task.problem.field(), task.problem.spectrum()]
                .map(|form| form.element_bytes),
            directions,
            staging,
        })
    }

    pub fn threads(&self) -> usize {
        self.scratches.len()
    }

    pub fn workspace_bytes(&self) -> usize {
        let tiles: usize = self.scratches.iter().map(|scratch| scratch.lock().bytes()).sum();
        tiles
            + self.staging.bytes()
            + exchanges(&self.directions).map(Exchange::own_bytes).sum::<usize>()
    }

    /// The exchange at this position of the forward transform, or its way back.
    pub fn exchange(&self, direction: usize, position: usize) -> &Exchange {
        let mut all = self.directions[direction].iter().flat_map(|step| &step.onward);
        &all.find(|onward| onward.position == position).expect("the recipe has it").exchange
    }

    /// Adds its exchanges, and the times of those and of its passes.
    pub fn fill(&self, report: &mut Report) {
        for (steps, direction) in self.directions.iter().zip(["forward", "backward"]) {
            let time = |timed: &TimedPass| {
                (format!("{direction}: {}", describe_pass(&timed.axes)), timed.timer.total())
            };
            for step in steps {
                report.stage_times.push(time(&step.pass));
                if let Some(BoundExchange { exchange, position, in_inbox, .. }) = &step.onward {
                    let name = format!("{direction} exchange {}", position + 1);
                    // Its packing is the pass above.
                    let times = exchange.times().into_iter().skip(1);
                    report
                        .stage_times
                        .extend(times.map(|(stage, time)| (format!("{name}: {stage}"), time)));
                    report.stage_times.extend(in_inbox.iter().map(time));
                    report.exchanges.push(exchange.report(name));
                }
            }
        }
        report.stage_times.retain(|(_, time)| !time.is_zero());
    }

    /// # Safety
    /// As for [`Timeable::run_on`].
    unsafe fn run(&mut self, direction: usize, arrays: [Span; 2]) -> Result<()> {
        for (side, name) in ["the field", "the spectrum"].into_iter().enumerate() {
            self.layouts[side].check_len(name, arrays[side].len() / self.element_bytes[side])?;
        }
        let patches = self.layouts.each_ref().map(Patch::of);
        let [input, output] =
            [direction, 1 - direction].map(|side| Storage::Array(&patches[side], arrays[side]));
        let Program { comm, scratches, directions, staging, .. } = self;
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
                run(pass, &patches[1 - direction].region, &source, &output);
            }
            let next = onward.as_mut().map(|onward| &mut onward.exchange);
            std::mem::replace(&mut holder, next).into_iter().for_each(Exchange::release);
        }
        lease.end();
        Ok(())
    }
}

impl Timeable for Program {
    fn array_bytes(&self) -> [usize; 2] {
        [0, 1].map(|side| self.layouts[side].len() * self.element_bytes[side])
    }

    fn directions(&self) -> usize {
        2
    }

    fn crosses_ranks(&self, exchange: usize) -> bool {
        self.exchange(0, exchange).crosses_ranks()
    }

    unsafe fn run_on(&mut self, direction: usize, arrays: [Span; 2]) -> Result<()> {
        self.staging.require_free()?;
        // SAFETY: as promised.
        self.comm.clone().collectively(|| unsafe { self.run(direction, arrays) })
    }
}

impl BoundStep {
    fn passes(&self) -> impl Iterator<Item = &TimedPass> {
        std::iter::once(&self.pass).chain(self.onward.iter().flat_map(|onward| &onward.in_inbox))
    }
}

fn exchanges(directions: &[Vec<BoundStep>; 2]) -> impl Iterator<Item = &Exchange> {
    directions.iter().flatten().flat_map(|step| &step.onward).map(|onward| &onward.exchange)
}

/// A pass that writes each chunk into the messages. The next pass reads them where they arrive.
struct Producer<F>(F);

impl<F: FnMut(usize, &Storage)> Ends for Producer<F> {
    fn produce(&mut self, chunk: usize, sends: &Traffic, _: &[(usize, usize)]) {
        self.0(chunk, &Storage::Messages { messages: &sends.messages, places: &sends.places });
    }
}
