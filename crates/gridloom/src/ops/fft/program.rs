//! A recipe bound to kernels, transports and memory, and the loop that runs it.

use parking_lot::Mutex;

use super::Norm;
use super::recipe::{Problem, Recipe};
use super::steps::{Place, Step, steps};
use crate::comm::Communicator;
use crate::device::{Direction, LinePlanner, Needs, Pass, PassSpec, Scratch, Storage};
use crate::layout::Region;
use crate::memory::Span;
use crate::options::Settings;
use crate::pattern::Patch;
use crate::transport::{self, Channel};
use crate::{Method, Result};

/// Exchanges alternate between two inboxes, since a pass reads one while it fills the next.
const CHANNELS: usize = 2;

pub(super) struct Program {
    comm: Communicator,
    method: Method,
    channels: Vec<Channel>,
    /// Forward, then backward.
    directions: [Vec<BoundStep>; 2],
    /// One for each thread.
    scratches: Vec<Mutex<Scratch>>,
}

struct BoundStep {
    pass: Pass,
    onward: Option<BoundExchange>,
}

struct BoundExchange {
    channel: usize,
    index: usize,
    arrived: Region,
    in_inbox: Vec<Pass>,
}

impl Program {
    /// Collective.
    pub fn bind(
        comm: &Communicator,
        (problem, recipe): (&Problem, &Recipe),
        norm: Norm,
        method: Method,
        settings: &Settings,
    ) -> Result<Program> {
        let place = Place {
            rank: comm.rank(),
            ranks: comm.size(),
            uses_messages: transport::uses_messages(method, comm, settings),
        };
        let mut planner = LinePlanner::new(problem.dtype);
        let mut lower =
            |spec: &PassSpec| Pass::new(spec, &mut planner, settings.simd, settings.threads);
        let mut patterns: [Vec<_>; CHANNELS] = Default::default();
        let mut bind_step = |Step { pass, onward }| BoundStep {
            pass: lower(&pass),
            onward: onward.map(|onward| {
                let channel = onward.position % CHANNELS;
                patterns[channel].push((onward.pattern, onward.element_bytes));
                BoundExchange {
                    channel,
                    index: patterns[channel].len() - 1,
                    arrived: onward.arrived,
                    in_inbox: onward.in_inbox.iter().map(&mut lower).collect(),
                }
            }),
        };
        let directions = [Direction::Forward, Direction::Inverse].map(|direction| {
            let steps = steps((problem, recipe), place, direction, norm.power(direction));
            steps.into_iter().map(&mut bind_step).collect::<Vec<_>>()
        });

        let patches =
            patterns.iter().flatten().map(|(pattern, _)| pattern.pieces()).fold(1, usize::max);
        let used = patterns.into_iter().filter(|patterns| !patterns.is_empty());
        let channels = used.map(|patterns| Channel::bind(comm, method, patterns, settings));
        let channels = channels.collect::<Result<_>>()?;
        let threads = passes(&directions).map(Pass::threads).fold(1, usize::max);
        let needs = passes(&directions).map(Pass::needs).fold(Needs::default(), Needs::max);
        let hired = comm.team().lock().grow(threads);
        let scratches = (0..threads).map(|_| Scratch::new(needs, patches).map(Mutex::new));
        Ok(Program {
            scratches: comm.agree(hired.and_then(|()| scratches.collect()))?,
            comm: comm.clone(),
            method,
            channels,
            directions,
        })
    }

    pub fn method(&self) -> Method {
        self.method
    }

    pub fn threads(&self) -> usize {
        self.scratches.len()
    }

    pub fn workspace_bytes(&self) -> usize {
        let tiles: usize = self.scratches.iter().map(|scratch| scratch.lock().bytes()).sum();
        tiles + self.channels.iter().map(Channel::workspace_bytes).sum::<usize>()
    }

    /// # Safety
    /// Both arrays stay valid for the call, the output exclusively, and are aligned for their
    /// elements.
    pub unsafe fn run(
        &mut self,
        direction: Direction,
        input: (&Patch, Span),
        output: (&Patch, Span),
    ) -> Result<()> {
        let mut team = self.comm.team().lock();
        let mut run = |pass: &Pass, region: &Region, source: &Storage, sink: &Storage| {
            // SAFETY: the caller vouches for the arrays. The driver hands out a place or an inbox
            // only while no peer and no message uses it.
            unsafe { pass.run(region, (source, sink), &self.scratches, &mut team) }
        };
        let mut idle: [Option<&mut Channel>; CHANNELS] = Default::default();
        for (slot, channel) in idle.iter_mut().zip(&mut self.channels) {
            *slot = Some(channel);
        }
        let mut holder: Option<(usize, &mut Channel)> = None;
        for step in &self.directions[usize::from(direction == Direction::Inverse)] {
            let source = match &holder {
                Some((_, channel)) => channel.inbox(),
                None => Storage::Array(input.0, input.1),
            };
            let mut next = None;
            if let Some(onward) = &step.onward {
                let channel = idle[onward.channel].take().expect("channels alternate");
                channel
                    .exchange(onward.index, |chunk, sink| run(&step.pass, chunk, &source, sink))?;
                for pass in &onward.in_inbox {
                    run(pass, &onward.arrived, &channel.inbox(), &channel.inbox());
                }
                next = Some((onward.channel, channel));
            } else {
                run(&step.pass, &output.0.region, &source, &Storage::Array(output.0, output.1));
            }
            if let Some((slot, consumed)) = std::mem::replace(&mut holder, next) {
                consumed.release();
                idle[slot] = Some(consumed);
            }
        }
        Ok(())
    }
}

fn passes(directions: &[Vec<BoundStep>; 2]) -> impl Iterator<Item = &Pass> {
    directions.iter().flatten().flat_map(|step| {
        let in_inbox = step.onward.iter().flat_map(|onward| &onward.in_inbox);
        std::iter::once(&step.pass).chain(in_inbox)
    })
}
