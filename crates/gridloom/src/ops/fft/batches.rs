//! A recipe on a GPU: its chains bound to cuFFT, kernels and transports, and the loop that queues
//! them.

use std::sync::Arc;

use gridloom_cuda::fft;
use gridloom_cuda::kernels::Part;

use super::arrays::are_in_place;
use super::chain::{Action, Buffer, Chain, Course, Place, Step};
use super::mover::Mover;
use super::program::{DIRECTIONS, Lowered, report_exchange};
use super::recipe::describe_pass;
use super::task::Task;
use crate::backend::Direction;
use crate::backend::StreamRole;
use crate::backend::cuda::{CudaBackend, CudaCopier, Transform, TransformSpec, part_of};
use crate::backend::timer::{Activity, Timer};
use crate::exchange::{Context, Exchange, Packer, Staging};
use crate::layout::Dims;
use crate::memory::{CACHE_LINE, Span};
use crate::ops::reshape::Reshape;
use crate::pattern::Decomposition;
use crate::pattern::Patch;
use crate::tune::Choices;
use crate::{Communicator, Layout, Report, Result};

pub(super) struct Batches {
    comm: Communicator,
    queue: Arc<CudaBackend>,
    copier: CudaCopier,
    part: Part,
    complex_bytes: usize,
    directions: [Way; 2],
    transforms: Vec<(TransformSpec, Transform)>,
    batch: usize,
    /// The fields of each spare buffer, during a run.
    spares: [Vec<Span>; 2],
}

struct Way {
    /// By whether the arrays are aligned for cuFFT, and whether they are in place.
    chains: [[Chain; 2]; 2],
    /// By position.
    exchanges: Vec<Exchange>,
    /// For each group of axes, and with none for the moves.
    timers: Vec<(Dims, Timer)>,
}

impl Way {
    fn usual_chain(&self) -> &Chain {
        &self.chains[1][0]
    }
}

impl Batches {
    /// Collective.
    pub fn bind(
        (context, queue): (&Context, &Arc<CudaBackend>),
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
                scale_power: task.norm.power([Direction::Forward, Direction::Backward][index]),
                ends: [index, 1 - index].map(|side| layouts[side].patch()),
            };
            let chains =
                [false, true].map(|aligned| [false, true].map(|same| course.chain(aligned, same)));
            let bind = |position| exchange(context, task, choices, (index, position));
            let groups = chains[0][0].steps.iter().filter_map(|step| match step.action {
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
            batch: problem.batch,
            spares: [(); 2].map(|()| Vec::with_capacity(problem.batch)),
        })
    }

    /// The two buffers, and the transforms' work area.
    fn spare_parts(&self, chain: &Chain, fields: usize) -> [usize; 3] {
        let work = self.transforms.iter().map(|(_, one)| one.work_bytes()).fold(0, usize::max);
        let [first, second] = chain.spare_bytes();
        [fields * first, fields * second, work.next_multiple_of(CACHE_LINE)]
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
        let nearest = if later == 0 { stage.groups.last() } else { stage.groups.first() };
        let order = nearest.map_or(stage.after.order, |group| group.order);
        Decomposition::of(form.shape, &stage.partition, order)
    };
    let sides = [direction, 1 - direction].map(side);
    let reshape = Reshape {
        element_bytes: form.element_bytes,
        fields: problem.batch,
        compression: task.compression.map(|how| (how, problem.dtype_of(&form))),
        threads: 1,
    };
    // On a GPU no transport looks into the arrays.
    let (arrays, mode) = ([Patch::line(0); 2], choices.modes[position][Direction::BOTH[direction]]);
    Exchange::bind(context, reshape.cargo(context, sides.each_ref(), arrays, mode)?, mode)
}

/// One for each that differs and is not empty.
fn transforms(
    queue: &CudaBackend,
    directions: &[Way; 2],
) -> Result<Vec<(TransformSpec, Transform)>> {
    fft::require(queue.gpu)?;
    let mut all: Vec<(TransformSpec, Transform)> = Vec::new();
    for step in directions.iter().flat_map(|way| &way.usual_chain().steps) {
        if let Action::Transform(spec, _) = &step.action
            && !spec.is_empty()
            && all.iter().all(|(known, _)| known != spec)
        {
            all.push((spec.clone(), Transform::new(queue.gpu, spec)?));
        }
    }
    Ok(all)
}

impl Lowered for Batches {
    fn exchanges(&self, direction: usize) -> Vec<(usize, &Exchange)> {
        self.directions[direction].exchanges.iter().enumerate().collect()
    }

    fn spare_bytes(&self) -> usize {
        let bytes = |way: &Way| self.spare_parts(way.usual_chain(), self.batch).iter().sum();
        self.directions.iter().map(bytes).fold(0, usize::max)
    }

    fn fill(&self, direction: usize, report: &mut Report) {
        let way @ Way { exchanges, timers, .. } = &self.directions[direction];
        let name = |axes: &Dims| format!("{}: {}", DIRECTIONS[direction], describe_pass(axes));
        report.add_times(timers.iter().map(|(axes, timer)| (name(axes), timer.total())));
        for step in &way.usual_chain().steps {
            if let Action::Exchange(position, _) = step.action {
                report_exchange(report, (direction, position), &exchanges[position], 0);
            }
        }
    }

    unsafe fn run(
        &mut self,
        direction: usize,
        [(_, inputs), (_, outputs)]: [(Patch, &[Span]); 2],
        staging: &mut Staging,
    ) -> Result<()> {
        let is_aligned =
            |array: &Span| array.len() == 0 || array.address().is_multiple_of(self.complex_bytes);
        let aligned = usize::from(inputs.iter().chain(outputs).all(is_aligned));
        let (in_place, fields) = (usize::from(are_in_place(inputs, outputs)), inputs.len());
        let sizes = self.spare_parts(&self.directions[direction].chains[aligned][in_place], fields);
        let mut lease = staging.lease(sizes.iter().sum())?;
        let mut free = lease.spare();
        let [first, second, work] = sizes.map(|bytes| free.take(bytes));
        let Batches { comm, queue, copier, part, directions, transforms, spares, .. } = self;
        for (list, memory) in spares.iter_mut().zip([first, second]) {
            list.clear();
            list.extend(memory.split(fields));
        }
        let memory = |place: &Place| match place.buffer {
            Buffer::Input => inputs,
            Buffer::Output => outputs,
            Buffer::Spare(index) => &spares[index][..],
        };
        let Way { chains, exchanges, timers } = &mut directions[direction];
        let timer = |axes: &[usize]| {
            &timers.iter().find(|(own, _)| own[..] == *axes).expect("it is listed").1
        };
        for Step { action, from, to } in &chains[aligned][in_place].steps {
            let ends = |factors| {
                let (copier, part) = (copier.for_elements(from.element_bytes), *part);
                let arrays = [from, to].map(|place| (*place, memory(place)));
                Mover::begin(copier, arrays, (part, factors))
            };
            match *action {
                Action::Move(factor) => timer(&[]).time(|| ends([factor, 1.0]).do_local_work()),
                Action::Exchange(position, factors) => {
                    let (exchange, mut ends) = (&mut exchanges[position], ends(factors));
                    exchange.narrow(from.element_bytes, fields);
                    exchange.open(&mut lease, [&[], &[]])?;
                    let step = format_args!("{} exchange {}", DIRECTIONS[direction], position + 1);
                    exchange.timed(|exchange| {
                        // SAFETY: the lease outlasts the wait, and only kernels touch the arrays.
                        unsafe { exchange.complete(comm, step, &mut ends) }
                    })?;
                    exchange.join()?;
                    exchange.release()?;
                }
                Action::Transform(ref spec, axes) => {
                    let Some((_, transform)) = transforms.iter().find(|(one, _)| one == spec)
                    else {
                        continue;
                    };
                    let sense = [Direction::Forward, Direction::Backward][direction];
                    let run = |(from, to): (&Span, &Span)| {
                        let all = [*from, *to, work].map(Span::address);
                        // SAFETY: the chain gives it only dense and aligned arrays of its sizes.
                        unsafe { transform.run(queue.stream(StreamRole::Caller), all, sense) }
                    };
                    timer(&axes).time(|| memory(from).iter().zip(memory(to)).try_for_each(run))?;
                }
            }
        }
        lease.end()
    }
}
