//! Making a plan's choices: by estimate, by timing candidates, or from the saved results of that.

mod arrays;
mod contest;
mod file;
mod key;
mod saved;
mod search;

pub(crate) use key::digest;

use crate::backend::Tiling;
use crate::exchange::{Context, Mode, carrier};
use crate::exec::{Program, ProgramSpec};
use crate::floats::masked;
use crate::options::Settings;
use crate::{
    ByDirection, Communicator, Device, Direction, Effort, Engine, ErrorKind, Method, Permutation,
    Report, Result, Schedule,
};

/// All that tuning may choose.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Choices {
    /// Empty if the caller has fixed it.
    pub grid: Vec<usize>,
    /// How each exchange runs, in the order of the forward direction.
    pub modes: Vec<ByDirection<Mode>>,
    pub tiling: Tiling,
    pub engine: Engine,
}

/// An operation with its arguments. All its answers are the same on all ranks.
pub(crate) trait Tunable {
    /// Which side of an exchange permutes the axes, unless the settings or the tuner say otherwise.
    const USUAL_PERMUTATIONS: ByDirection<Permutation> =
        ByDirection { forward: Permutation::Packing, backward: Permutation::Packing };
    /// The usual size first.
    const TILE_BYTES: &[usize] = &[64 << 10];
    /// A schedule that cannot win on the host.
    const POINTLESS_SCHEDULE: Option<Schedule> = None;
    /// Whether each message is one piece in an order of its own, which leaves only the method to
    /// choose.
    const IS_FLAT: bool = false;

    /// Tells this problem from all others. Collective.
    fn description(&self, comm: &Communicator) -> Result<String>;

    /// The size of the elements that it may permute, if it may.
    fn permuted_bytes(&self) -> Option<usize> {
        None
    }

    /// The grids worth timing, at least one, the most promising first.
    fn grids(&self) -> Vec<Vec<usize>> {
        vec![Vec::new()]
    }

    /// The same for engines.
    fn engines(&self) -> &[Engine] {
        &[Engine::Rustfft]
    }

    fn exchanges(&self, _grid: &[usize]) -> usize {
        1
    }

    /// This rank's steps for these choices. Collective.
    fn spec(&self, context: &Context, choices: &Choices) -> Result<ProgramSpec>;

    /// Collective. An error says why these choices cannot serve.
    fn bind(&self, context: &Context, choices: &Choices) -> Result<Program> {
        Program::bind(context, self.spec(context, choices)?, choices.tiling, choices.engine)
    }
}

/// A bound operation, its choices, and the part of a report that says how they were made.
pub(crate) struct Tuned {
    pub program: Program,
    pub choices: Choices,
    pub report: Report,
}

/// Binds the best choices that the settings' effort finds. Collective.
pub(crate) fn plan<T: Tunable>(problem: &T, context: &Context) -> Result<Tuned> {
    masked(|| choose(problem, context))
}

fn choose<T: Tunable>(problem: &T, context: &Context) -> Result<Tuned> {
    let Context { comm, settings, .. } = *context;
    comm.free_dropped()?;
    let mut report = Report::default();
    let store = saved::Store::open(problem, context)?;
    let mut bound = None;
    if let Some(store) = &store {
        bound = store.load(problem, context, &mut report.warnings)?;
        report.was_loaded = bound.is_some();
    }
    if bound.is_none() && settings.effort != Effort::Estimate {
        let found = search::best(problem, context, &mut report)?;
        comm.free_dropped()?;
        // What served in a workspace of the tuner's own may still decline the caller's.
        match unless_declined(problem.bind(context, &found.choices))? {
            Ok(program) => {
                if let Some(store) = store.filter(|_| found.is_worth_saving) {
                    store.save(&found, context, &mut report.warnings)?;
                }
                bound = Some((program, found.choices));
            }
            Err(reason) => report.warnings.push(format!("the tuned choices declined: {reason}")),
        }
    }
    let (program, choices) = match bound {
        Some(bound) => bound,
        None => estimate(problem, context, &problem.grids()[0])?,
    };
    report.warnings.iter().filter(|_| comm.rank() == 0).for_each(|w| tracing::warn!("{w}"));
    Ok(Tuned { program, choices, report })
}

/// Binds a problem that has grown with the choices made for it, or else by estimate. Collective.
pub(crate) fn rebind<T: Tunable>(
    problem: &T,
    context: &Context,
    choices: &Choices,
) -> Result<Program> {
    context.comm.free_dropped()?;
    let anew = |_| estimate(problem, context, &choices.grid).map(|(program, _)| program);
    masked(|| unless_declined(problem.bind(context, choices))?.or_else(anew))
}

/// The schedules worth timing, the usual one first.
fn schedules<T: Tunable>(method: Method, device: Device) -> impl Iterator<Item = Schedule> {
    let all = if T::IS_FLAT { &[Schedule::Plain] } else { carrier(method).schedules };
    let pointless = T::POINTLESS_SCHEDULE.filter(|_| device == Device::Cpu);
    all.iter().copied().filter(move |&schedule| Some(schedule) != pointless)
}

/// Binds the first allowed method that serves, with its usual settings. Collective.
fn estimate<T: Tunable>(
    problem: &T,
    context: &Context,
    grid: &[usize],
) -> Result<(Program, Choices)> {
    let mut refusals = Vec::new();
    for &method in &context.settings.methods {
        let choices = usual_choices(problem, context.settings, method, grid);
        match unless_declined(problem.bind(context, &choices))? {
            Ok(program) => return Ok((program, choices)),
            Err(reason) if !refusals.contains(&reason) => refusals.push(reason),
            Err(_) => {}
        }
    }
    let reasons: Vec<_> = refusals.iter().map(ToString::to_string).collect();
    // A method that lacked only resources suits the arguments, whatever the others say of them.
    let lack = refusals.iter().find(|reason| reason.kind() == ErrorKind::Resources);
    Err(lack.unwrap_or(&refusals[0]).kind().error(reasons.join("; ")))
}

fn usual_choices<T: Tunable>(
    problem: &T,
    settings: &Settings,
    method: Method,
    grid: &[usize],
) -> Choices {
    let modes = ByDirection::new(|direction| usual_mode::<T>(settings, method, direction));
    Choices {
        grid: grid.to_vec(),
        modes: vec![modes; problem.exchanges(grid)],
        tiling: Tiling { bytes: T::TILE_BYTES[0], shape: None },
        engine: problem.engines()[0],
    }
}

/// A method with what the settings fix, and otherwise with what is usual.
pub(crate) fn usual_mode<T: Tunable>(
    settings: &Settings,
    method: Method,
    direction: Direction,
) -> Mode {
    let usual = Mode {
        method,
        schedule: schedules::<T>(method, settings.device).next().expect("each method has one"),
        permutation: T::USUAL_PERMUTATIONS[direction],
        persistent: false,
    };
    constrained(usual, settings)
}

/// `mode`, with whatever the settings fix put in.
fn constrained(mut mode: Mode, settings: &Settings) -> Mode {
    if settings.schedule != Schedule::Auto {
        mode.schedule = settings.schedule;
    }
    if settings.permutation != Permutation::Auto {
        mode.permutation = settings.permutation;
    }
    mode.persistent = settings.persistent_requests.unwrap_or(mode.persistent)
        && carrier(mode.method).can_be_persistent;
    mode
}

/// Tells a refusal, after which something else can be tried, from a failed communicator.
fn unless_declined<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Poisoned => Err(error),
        other => Ok(other),
    }
}
