//! A recipe on a GPU: its chains bound to cuFFT, kernels and transports, and the loop that queues
//! them.

use std::sync::Arc;

use gridloom_cuda::fft::{self, Batch, Kind, Plan};
use gridloom_cuda::kernels::{self, Part, SymmetryKernel};

use super::chain::{Action, Buffer, Chain, Course, Place, Step};
use super::program::{DIRECTIONS, Lowered, report_exchange};
use super::recipe::describe_pass;
use super::task::Task;
use crate::device::cuda::{CudaCopier, Queue, Track, part_of};
use crate::device::{Direction, Located};
use crate::layout::Dims;
use crate::memory::{CACHE_LINE, Span};
use crate::ops::holdings::Holdings;
use crate::ops::reshape::Reshape;
use crate::pattern::Patch;
use crate::timer::{Activity, Timer};
use crate::transport::{Context, Ends, Exchange, Staging, Traffic};
use crate::tune::Choices;
use crate::{Communicator, Layout, Report, Result};

/// cuFFT's work area wants the alignment of an allocation, which lent memory may lack.
const WORK_ALIGNMENT: usize = 256;

pub(super) struct Batches {
    comm: Communicator,
    queue: Arc<Queue>,
    copier: CudaCopier,
    part: Part,
    complex_bytes: usize,
    directions: [Way; 2],
    transforms: Vec<Transform>,
}

struct Way {
    /// For arrays that are not aligned for cuFFT, and for those that are.
    chains: [Chain; 2],
    /// By position.
    exchanges: Vec<Exchange>,
    /// For each group of axes, and with none for the moves.
    timers: Vec<(Dims, Timer)>,
}

struct Transform {
    batch: Batch,
    plan: Plan,
    symmetry: Option<SymmetryKernel>,
}

impl Batches {
    /// Collective.
    pub fn bind(
        (context, queue): (&Context, &Arc<Queue>),
        task: &Task,
        choices: &Choices,
        layouts: &[Layout; 2],
    ) -> Result<Batches> {
        let (comm, problem, stages) = (context.comm, &task.problem, task.stages(&choices.grid));
        let way = |index: usize| -> Result<Way> {
            let course = Course {
                problem,
                stages,
                rank: comm.rank(),
                is_forward: index == 0,
                scale_power: task.norm.power([Direction::Forward, Direction::Inverse][index]),
                ends: [index, 1 - index].map(|side| Patch::of(&layouts[side])),
            };
            let chains = [false, true].map(|aligned| course.chain(aligned));
            let bind = |position| exchange(context, task, choices, (index, position));
            let groups = chains[0].steps.iter().filter_map(|step| match step.action {
                Action::Transform(_, axes) => Some((axes, context.timer(Activity::Transform))),
                _ => None,
            });
            Ok(Way {
                timers: groups.chain([(Dims::new(), context.timer(Activity::Copy))]).collect(),
                exchanges: (0..stages.len() - 1).map(bind).collect::<Result<_>>()?,
                chains,
            })
        };
        let (directions, complex_bytes) = ([way(0)?, way(1)?], problem.spectrum().element_bytes);
        Ok(Batches {
            comm: comm.clone(),
            queue: queue.clone(),
            copier: comm.agree(CudaCopier::new(queue, complex_bytes, choices.tiling.shape))?,
            part: part_of(problem.dtype),
            complex_bytes,
            transforms: comm.agree(transforms(queue, &directions))?,
            directions,
        })
    }

    /// The two buffers, and cuFFT's work area.
    fn spare_parts(&self, chain: &Chain) -> [usize; 3] {
        let work = self.transforms.iter().map(|one| one.plan.work_bytes).fold(0, usize::max);
        let ([first, second], room) = (chain.spare_bytes(), work.min(1) * WORK_ALIGNMENT);
        [first, second, (work + room).next_multiple_of(CACHE_LINE)]
    }
}

/// Collective.
fn exchange(
    context: &Context,
    task: &Task,
    choices: &Choices,
    (direction, position): (usize, usize),
) -> Result<Exchange> {
    let (problem, pair) = (&task.problem, &task.stages(&choices.grid)[position..]);
    let form = pair[0].after;
    let side = |later: usize| {
        let stage = &pair[later];
        let groups = super::chain::groups(problem, &stage.axes, &stage.after.order);
        let nearest = if later == 0 { groups.last() } else { groups.first() };
        let order = nearest.map_or(stage.after.order, |group| group.order);
        Holdings::of(form.shape, &stage.partition, order)
    };
    let sides = [direction, 1 - direction].map(side);
    let reshape = Reshape {
        element_bytes: form.element_bytes,
        fields: 1,
        compression: task.compression.map(|how| (how, problem.dtype_of(&form))),
        threads: 1,
    };
    // On a GPU no transport looks into the arrays.
    let (arrays, mode) = ([Patch::line(0); 2], choices.modes[position][direction]);
    Exchange::bind(context, reshape.cargo(context, sides.each_ref(), arrays, mode)?, mode)
}

/// One for each batch that differs and is not empty.
fn transforms(queue: &Queue, directions: &[Way; 2]) -> Result<Vec<Transform>> {
    fft::require(queue.gpu)?;
    let mut all: Vec<Transform> = Vec::new();
    for step in directions.iter().flat_map(|way| &way.chains[0].steps) {
        if let Action::Transform(batch, _) = &step.action
            && batch.count > 0
            && all.iter().all(|known| known.batch != *batch)
        {
            let is_to_real = batch.kind == Kind::ComplexToReal;
            let symmetry =
                is_to_real.then(|| SymmetryKernel::load(queue.gpu, batch)).transpose()?;
            all.push(Transform {
                batch: batch.clone(),
                plan: Plan::new(queue.gpu, batch)?,
                symmetry,
            });
        }
    }
    Ok(all)
}

impl Lowered for Batches {
    fn exchanges(&self, direction: usize) -> Vec<(usize, &Exchange)> {
        self.directions[direction].exchanges.iter().enumerate().collect()
    }

    fn spare_bytes(&self) -> usize {
        let bytes = |way: &Way| self.spare_parts(&way.chains[1]).iter().sum();
        self.directions.iter().map(bytes).fold(0, usize::max)
    }

    fn fill(&self, direction: usize, report: &mut Report) {
        let Way { chains, exchanges, timers } = &self.directions[direction];
        let name = |axes: &Dims| format!("{}: {}", DIRECTIONS[direction], describe_pass(axes));
        report.stage_times.extend(timers.iter().map(|(axes, timer)| (name(axes), timer.total())));
        for step in &chains[0].steps {
            if let Action::Exchange(position, _) = step.action {
                report_exchange(report, (direction, position), &exchanges[position], 0);
            }
        }
    }

    unsafe fn run(
        &mut self,
        direction: usize,
        [(_, input), (_, output)]: [(Patch, Span); 2],
        staging: &mut Staging,
    ) -> Result<()> {
        let is_aligned =
            |array: Span| array.len() == 0 || array.address().is_multiple_of(self.complex_bytes);
        let variant = usize::from(is_aligned(input) && is_aligned(output));
        let sizes = self.spare_parts(&self.directions[direction].chains[variant]);
        let mut lease = staging.lease(sizes.iter().sum())?;
        let mut free = lease.spare();
        let [first, second, work] = sizes.map(|bytes| free.take(bytes));
        let memory = |place: &Place| match place.buffer {
            Buffer::Input => input,
            Buffer::Output => output,
            Buffer::Spare(index) => [first, second][index],
        };
        let Batches { comm, queue, copier, part, directions, transforms, .. } = self;
        let Way { chains, exchanges, timers } = &mut directions[direction];
        let timer = |axes: &[usize]| {
            &timers.iter().find(|(own, _)| own[..] == *axes).expect("it is listed").1
        };
        for Step { action, from, to } in &chains[variant].steps {
            let ends = |factors| Mover {
                copier: copier.for_elements(from.element_bytes),
                part: *part,
                arrays: [from, to].map(|place| (place.patch, memory(place))),
                factors,
                has_own_left: true,
            };
            match *action {
                Action::Move(factor) => timer(&[]).time(|| ends([factor, 1.0]).work_alone()),
                Action::Exchange(position, factors) => {
                    let (exchange, mut ends) = (&mut exchanges[position], ends(factors));
                    exchange.open(&mut lease, [&[], &[]])?;
                    // SAFETY: the lease outlasts the wait, and only kernels touch the arrays.
                    let mut advance =
                        |exchange: &mut Exchange| unsafe { exchange.advance(&mut ends) };
                    exchange.timed(|exchange| comm.wait(|| advance(exchange)))?;
                    exchange.empty(|_| Ok(()))?;
                    exchange.release()?;
                }
                Action::Transform(ref batch, axes) => {
                    let Some(transform) = transforms.iter().find(|one| one.batch == *batch) else {
                        continue;
                    };
                    let [from, to] = [from, to].map(|place| memory(place).address());
                    let all = [from, to, work.address().next_multiple_of(WORK_ALIGNMENT)];
                    let stream = queue.stream(Track::Caller);
                    // SAFETY: the chain gives cuFFT only dense and aligned arrays of its sizes.
                    timer(&axes).time(|| unsafe {
                        transform.symmetry.iter().try_for_each(|one| one.launch(stream, from))?;
                        transform.plan.run(stream, all, direction == 0)
                    })?;
                }
            }
        }
        lease.end()
    }
}

/// A move or an exchange. What stays on the rank takes both factors at once.
struct Mover {
    copier: CudaCopier,
    part: Part,
    arrays: [(Patch, Span); 2],
    factors: [f64; 2],
    has_own_left: bool,
}

impl Mover {
    fn launch(&self, pairs: impl Iterator<Item = (Located, Located)> + Clone, factor: f64) {
        let action = if factor == 1.0 {
            kernels::Action::Keep
        } else {
            kernels::Action::Scale(self.part, factor)
        };
        // SAFETY: as promised to `run`, and the driver hands out a place only while it is free.
        unsafe { self.copier.launch(pairs, action) }
    }
}

impl Ends for Mover {
    fn produce(&mut self, _: usize, sends: &Traffic, pieces: &[(usize, usize)]) {
        let (patch, array) = self.arrays[0];
        self.launch(sends.beside(pieces, patch, &[array]), self.factors[0]);
    }

    fn consume(&mut self, receives: &Traffic, pieces: &[(usize, usize)]) {
        let (patch, arrays) = (self.arrays[1].0, [self.arrays[1].1]);
        let pairs = receives.beside(pieces, patch, &arrays).map(|(array, place)| (place, array));
        self.launch(pairs, self.factors[1]);
    }

    fn has_work_alone(&self) -> bool {
        self.has_own_left
    }

    fn work_alone(&mut self) {
        self.has_own_left = false;
        let own = self.arrays[0].0.region.intersect(&self.arrays[1].0.region);
        let pair = |own| self.arrays.map(|(patch, array)| Located::new(array, &patch, &own)).into();
        self.launch(own.map(pair).into_iter(), self.factors[0] * self.factors[1]);
    }
}
