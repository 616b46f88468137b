//! Which candidates each effort tries. One choice is varied at a time, against the best so far.

use super::contest::{Arena, Scoring};
use super::{Choices, Tunable, constrained, estimate, schedules, usual_choices};
use crate::backend::Tiling;
use crate::exchange::{Context, Mode, Workspace};
use crate::layout::crossed;
use crate::{ByDirection, Effort, Permutation, Report, Result};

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

    let method = best.modes.first().map_or(settings.methods[0], |modes| modes.forward.method);
    let on_grid = |grid: &Vec<usize>| {
        (format!("grid {}", crossed(grid)), usual_choices(problem, settings, method, grid))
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
            let tiled = |tiling: Tiling| (tiling.to_string(), Choices { tiling, ..best.clone() });
            let tilings =
                context.backend.tilings(context.comm, T::TILE_BYTES, problem.permuted_bytes())?;
            let candidates = tilings.into_iter().map(tiled).collect();
            best = arena.contest(best, candidates, Scoring::Together)?;
        }
    }
    Ok(arena.close(best))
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
fn label(exchange: usize, exchanges: usize, modes: ByDirection<Mode>) -> String {
    let ByDirection { forward, backward } = modes.map(|mode| {
        let persistent = if mode.persistent { " persistent" } else { "" };
        [
            format!("{}{persistent}", mode.method),
            mode.schedule.to_string(),
            mode.permutation.to_string(),
        ]
    });
    let both = |(a, b): (String, String)| if a == b { a } else { format!("{a}/{b}") };
    let words: Vec<_> = forward.into_iter().zip(backward).map(both).collect();
    let place = if exchanges > 1 { format!("exchange {}: ", exchange + 1) } else { String::new() };
    place + &words.join(", ")
}
