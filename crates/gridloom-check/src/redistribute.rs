//! One redistribution, run through every call that a plan offers and checked bit for bit.

use fastrand::Rng;
use gridloom::{Communicator, Layout, Options, Redistribute, Result};

use crate::placed::{Ordered, Placed};
use crate::{Failure, layouts, points, wrong};

const POISON: u8 = 0xa5;

/// A redistribution's arguments for all ranks, and the calls to check.
#[derive(Debug, Clone)]
pub struct RedistributeCase {
    /// Each rank's source layout.
    pub sources: Vec<Layout>,
    /// Each rank's target layout.
    pub targets: Vec<Layout>,
    /// The size of an element: one of 1, 2, 3, 4, 8, 16, 24 and 100.
    pub element_bytes: usize,
    /// How many arrays move together.
    pub fields: usize,
    /// The option `max_message_bytes`, unless it has its default.
    pub cap: Option<usize>,
    /// The calls to make, each on new arrays. If the plan has a reverse, every second one goes back.
    pub calls: Vec<Call>,
}

/// One of the calls that run a redistribution.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Call {
    Run,
    SeparateFields,
    InPlace,
    Overlap,
    StartAndPoll,
}

const CALLS: [Call; 5] =
    [Call::Run, Call::SeparateFields, Call::InPlace, Call::Overlap, Call::StartAndPoll];

impl RedistributeCase {
    /// One field of 8-byte elements, there and back through every call.
    pub fn between(sources: Vec<Layout>, targets: Vec<Layout>) -> RedistributeCase {
        RedistributeCase {
            sources,
            targets,
            element_bytes: 8,
            fields: 1,
            cap: None,
            calls: CALLS.repeat(2),
        }
    }

    /// A small random case with any number of axes, uneven boxes and often tiny messages.
    pub fn small(random: &mut Rng, ranks: usize) -> RedistributeCase {
        let axes = random.choice([1, 2, 2, 3, 3, 3, 4, 5, 8]).expect("there are choices");
        let longest = [300, 50, 16, 8, 5, 4, 3, 3][axes - 1];
        // A large job needs more points to give its ranks some.
        let scale = (ranks as f64 / 16.0).max(1.0).powf(1.0 / axes as f64);
        let shape: Vec<_> =
            (0..axes).map(|_| (random.usize(1..=longest) as f64 * scale) as usize).collect();
        let sources = layouts::tiling(random, &shape, ranks);
        let is_scattered = random.u8(..5) == 0 && ranks <= 64;
        let targets =
            if is_scattered { layouts::scattered } else { layouts::tiling }(random, &shape, ranks);
        let element_bytes = random.choice([1, 2, 3, 4, 8, 16, 24, 100]).expect("there are choices");
        let fields = random.choice([1, 1, 2, 3]).expect("there are choices");
        let bytes = shape.iter().product::<usize>() * element_bytes * fields;
        let cap = random.bool().then(|| bytes / (8 * ranks) + random.usize(1..100));
        let calls = (0..3).map(|_| CALLS[random.usize(..CALLS.len())]).collect();
        RedistributeCase { sources, targets, element_bytes, fields, cap, calls }
    }

    /// A random case of about 3 MB a rank: enough for pieces, rings, threads and streaming.
    pub fn large(random: &mut Rng, ranks: usize) -> RedistributeCase {
        let element_bytes = random.choice([4, 8, 16, 24]).expect("there are choices");
        let (axes, fields) = (random.usize(2..=3), random.usize(1..=2));
        let points = 3e6 * ranks as f64 / (element_bytes * fields) as f64;
        let side = points.powf(1.0 / axes as f64) as usize;
        let shape: Vec<_> = (0..axes).map(|_| random.usize(side * 7 / 8..side * 9 / 8)).collect();
        let [sources, targets] = [(); 2].map(|()| layouts::tiling(random, &shape, ranks));
        let cap = random.bool().then(|| random.usize(50_000..200_000));
        let calls = (0..2).map(|_| CALLS[random.usize(..CALLS.len())]).collect();
        RedistributeCase { sources, targets, element_bytes, fields, cap, calls }
    }

    /// Makes the plan, and checks each of the calls. Collective.
    pub fn check(&self, comm: &Communicator, options: Options) -> std::result::Result<(), Failure> {
        match self.element_bytes {
            1 => self.check_with::<1>(comm, options),
            2 => self.check_with::<2>(comm, options),
            3 => self.check_with::<3>(comm, options),
            4 => self.check_with::<4>(comm, options),
            8 => self.check_with::<8>(comm, options),
            16 => self.check_with::<16>(comm, options),
            24 => self.check_with::<24>(comm, options),
            _ => self.check_with::<100>(comm, options),
        }
    }

    fn check_with<const N: usize>(
        &self,
        comm: &Communicator,
        options: Options,
    ) -> std::result::Result<(), Failure> {
        let (source, target) = (&self.sources[comm.rank()], &self.targets[comm.rank()]);
        let options = self.cap.into_iter().fold(options, Options::max_message_bytes);
        let builder =
            Redistribute::<[u8; N]>::builder(source, target).comm(comm).fields(self.fields);
        let mut plan = builder.options(options).build().map_err(Failure::Declined)?;
        for (run, &call) in self.calls.iter().enumerate() {
            let checked = run_once(&mut plan, call, self.fields, run);
            comm.agree(
                checked
                    .map_err(|error| wrong(format!("{error}, in run {run} ({call:?}) of {plan}"))),
            )?;
            plan = plan.reversed().unwrap_or(plan);
        }
        Ok(())
    }
}

/// Fields between guard cells, at an alignment that changes from run to run.
#[derive(Clone, PartialEq)]
struct Guarded<const N: usize> {
    memory: Vec<[u8; N]>,
    guard: usize,
}

impl<const N: usize> Guarded<N> {
    fn poisoned(len: usize, run: usize) -> Self {
        Guarded { memory: vec![[POISON; N]; len + 2 * (run + 1)], guard: run + 1 }
    }

    /// Fills the owned points of each field.
    fn filled(mut self, layout: &Layout, fields: usize) -> Self {
        for field in 0..fields {
            let salt = self.guard * fields + field;
            points::fill(layout, &mut self.memory[self.guard + field * layout.len()..], salt);
        }
        self
    }
}

/// Checks one call. Owned points must arrive, and every other byte of both arrays stay as it was.
fn run_once<const N: usize>(
    plan: &mut Redistribute<[u8; N]>,
    call: Call,
    fields: usize,
    run: usize,
) -> Result<()> {
    let (from, to) = (plan.source().clone(), plan.target().clone());
    let room = if call == Call::InPlace { from.len().max(to.len()) } else { from.len() };
    let original = Guarded::poisoned(fields * room, run).filled(&from, fields);
    let mut source = original.clone();
    let mut target = if call == Call::InPlace {
        original.clone()
    } else {
        Guarded::poisoned(fields * to.len(), run)
    };
    let expected = target.clone().filled(&to, fields);
    let (device, guard) = (plan.device(), run + 1);
    let mut placed =
        [Placed::new(device, &mut source.memory)?, Placed::new(device, &mut target.memory)?];
    let [from, mut to] = placed.each_mut().map(|array| array.within(guard));
    let plan = plan.ordered()?;
    match call {
        Call::Run => plan.run(&from, &mut to)?,
        Call::InPlace => plan.run_in_place(&mut to)?,
        Call::Overlap => plan.overlap(&from, &mut to, |plan| plan.test().map(drop))?,
        Call::StartAndPoll => {
            // SAFETY: `pending` owns both slices, and is gone before `placed` is used again.
            let pending = unsafe { plan.start(from.detached(), to.detached()) }?;
            while !pending.test()? {
                std::thread::yield_now();
            }
            pending.finish()?;
        }
        Call::SeparateFields => {
            let (sources, mut targets) = (from.fields(fields), to.fields(fields));
            plan.run_fields(&Vec::from_iter(&sources), &mut Vec::from_iter(&mut targets))?;
        }
    }
    placed.into_iter().try_for_each(|mut array| array.fetch().map(drop))?;
    if source != original {
        return Err(wrong("the source was changed".into()));
    }
    let differing = target.memory.iter().zip(&expected.memory).position(|(a, b)| a != b);
    let place = |index: usize| index as isize - target.guard as isize;
    differing.map_or(Ok(()), |index| {
        Err(wrong(format!("element {} of the target is wrong", place(index))))
    })
}
