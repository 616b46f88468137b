//! Which candidates each effort tries. One choice is varied at a time, against the best so far.

use gridloom_cuda::Limits;
use gridloom_cuda::kernels::TileShape;

use super::contest::{Arena, Scoring};
use super::{Choices, Timeable, Tunable, constrained, estimate, schedules, usual_choices};
use crate::exchange::{Context, Mode, Tiling, Workspace};
use crate::layout::shape_text;
use crate::{Effort, Permutation, Report, Result};

pub(super) struct Found {
    pub choices: Choices,
    /// False if nothing could be timed.
    pub is_worth_saving: bool,
    pub ran_out_of_time: bool,
}

/// Collective.
pub(super) fn best<T: Tunable>(
    problem: &T,
    context: &Context,
    report: &mut Report,
) -> Result<Found> {
    // Candidates share one workspace, which is not the caller's, since they overwrite it.
    let workspace =
        if context.workspace.is_borrowing() { Workspace::borrowing() } else { Workspace::new() };
    let context = &Context { workspace: &workspace, ..*context };
    let (settings, grids) = (context.settings, problem.grids());
    let mut arena = Arena::new(problem, context, report);
    let (_, mut best) = estimate(problem, context, &grids[0])?;

    let method = best.modes.first().map_or(settings.methods[0], |modes| modes[0].method);
    let on_grid = |grid: &Vec<usize>| {
        (format!("grid {}", shape_text(grid)), usual_choices(problem, settings, method, grid))
    };
    best = arena.contest(best, grids.iter().map(on_grid).collect(), Scoring::Together)?;

    if settings.effort.includes(Effort::Patient) {
        let by = |&engine| (format!("engine {engine}"), Choices { engine, ..best.clone() });
        let candidates = problem.engines().iter().map(by).collect();
        best = arena.contest(best, candidates, Scoring::Together)?;
    }
    // With no grid to choose, the least effort goes to the method.
    if settings.effort.includes(Effort::Patient) || T::IS_FLAT {
        let program = problem.bind(context, &best)?;
        let crossing: Vec<_> =
            (0..best.modes.len()).filter(|&e| program.crosses_ranks(e)).collect();
        drop(program);
        for &exchange in &crossing {
            let pairs = |&method| {
                schedules::<T>(method, settings.device).map(move |schedule| (method, schedule))
            };
            let changes = settings.methods.iter().flat_map(pairs);
            let changes =
                changes.map(|(method, schedule)| move |mode| Mode { method, schedule, ..mode });
            best = vary(&mut arena, best, exchange, changes)?;
        }
        if settings.effort.includes(Effort::Exhaustive) {
            for &exchange in &crossing {
                let changes = [Permutation::Packing, Permutation::Unpacking];
                let changes = changes.map(|permutation| move |mode| Mode { permutation, ..mode });
                if !T::IS_FLAT {
                    best = vary(&mut arena, best, exchange, changes)?;
                }
                let persist = |mode: Mode| Mode {
                    persistent: !mode.needs_no_messages(context.comm, settings),
                    ..mode
                };
                best = vary(&mut arena, best, exchange, [persist])?;
            }
            let tiled = |(label, tiling)| (label, Choices { tiling, ..best.clone() });
            let candidates = tilings(problem, context)?.into_iter().map(tiled).collect();
            best = arena.contest(best, candidates, Scoring::Together)?;
        }
    }
    Ok(arena.close(best))
}

/// The usual one first. Collective.
fn tilings<T: Tunable>(problem: &T, context: &Context) -> Result<Vec<(String, Tiling)>> {
    let Some(queue) = context.queue else {
        let sized = |&bytes: &usize| {
            (format!("tiles of {} KiB", bytes >> 10), Tiling { bytes, shape: None })
        };
        return Ok(T::TILE_BYTES.iter().map(sized).collect());
    };
    let own = queue.gpu.limits;
    let all = context.comm.all_gather([own.threads_per_block, own.shared_bytes_per_block])?;
    let [threads_per_block, shared_bytes_per_block] =
        [0, 1].map(|index| all.iter().map(|limits| limits[index]).fold(usize::MAX, usize::min));
    let limits = Limits { threads_per_block, shared_bytes_per_block, ..own };
    let shapes = problem.permuted_bytes().map(|bytes| TileShape::candidates(bytes, &limits));
    let shaped = |shape: TileShape| {
        (shape.to_string(), Tiling { bytes: T::TILE_BYTES[0], shape: Some(shape) })
    };
    Ok(shapes.into_iter().flatten().map(shaped).collect())
}

/// Lets each direction of one exchange take the best of these changes to its mode.
fn vary<T: Tunable>(
    arena: &mut Arena<T>,
    best: Choices,
    exchange: usize,
    changes: impl IntoIterator<Item = impl Fn(Mode) -> Mode>,
) -> Result<Choices> {
    let settings = arena.context.settings;
    let changed = |change| best.modes[exchange].map(change).map(|mode| constrained(mode, settings));
    let mut candidates: Vec<(String, Choices)> = Vec::new();
    for modes in [best.modes[exchange]].into_iter().chain(changes.into_iter().map(changed)) {
        let mut choices = best.clone();
        choices.modes[exchange] = modes;
        if candidates.iter().all(|(_, other)| *other != choices) {
            candidates.push((label(exchange, best.modes.len(), modes), choices));
        }
    }
    arena.contest(best, candidates, Scoring::ByDirection(exchange))
}

/// Names what the two directions have in common once.
fn label(exchange: usize, exchanges: usize, modes: [Mode; 2]) -> String {
    let [there, back] = modes.map(|mode| {
        let persistent = if mode.persistent { " persistent" } else { "" };
        [
            format!("{}{persistent}", mode.method),
            mode.schedule.to_string(),
            mode.permutation.to_string(),
        ]
    });
    let both = |(a, b): (String, String)| if a == b { a } else { format!("{a}/{b}") };
    let words: Vec<_> = there.into_iter().zip(back).map(both).collect();
    let place = if exchanges > 1 { format!("exchange {}: ", exchange + 1) } else { String::new() };
    place + &words.join(", ")
}
