//! Choosing the distributions that an FFT goes through, by estimated cost. Pure geometry: it
//! times nothing, and its work does not grow with the size of the array.

use super::recipe::{Problem, Recipe};
use crate::layout::{Dims, Distribution, filled};

/// Only the slowest few axes are tried for a grid.
const GRID_AXES: usize = 4;
/// A less usual choice has to be this much cheaper, so that near ties give the expected layout.
const WORTHWHILE: f64 = 0.97;

/// The cheapest recipe from the input distribution, or from the best one if none is given.
pub(super) fn choose(problem: &Problem, input: Option<Distribution>, ranks: usize) -> Recipe {
    let mut best: Option<(f64, Recipe)> = None;
    let mut consider = |route: &[Distribution]| {
        let recipe = Recipe::along(problem, route);
        let cost = recipe.cost();
        if best.as_ref().is_none_or(|(least, _)| cost < least * WORTHWHILE) {
            best = Some((cost, recipe));
        }
    };
    for first in input.map_or_else(|| slabs_and_pencils(problem, ranks), |given| vec![given]) {
        extend(problem, &mut vec![first], problem.pending_axes(), &mut consider);
    }
    best.expect("every distribution has a route").1
}

/// The input distributions worth trying: slabs first, and slow axes before fast ones.
fn slabs_and_pencils(problem: &Problem, ranks: usize) -> Vec<Distribution> {
    let first_lines = problem.real_axis().or(problem.order.last().copied());
    let named = |axis: &usize| problem.output_like_input && problem.whole_axes.contains(axis);
    let mut axes: Dims = problem.order.into_iter().filter(|a| !named(a)).collect();
    if problem.shape.len() == 1 || axes.is_empty() {
        return vec![Distribution::new(&[ranks]).moved(0, None)];
    }
    if axes.len() > 1 {
        axes.retain(|&axis| Some(axis) != first_lines);
    }
    axes.sort_by_key(|&axis| problem.shape[axis] == 1);
    axes.truncate(GRID_AXES);

    let grid = |cuts: &[(usize, usize)]| {
        let mut grid = filled(1, problem.shape.len());
        cuts.iter().for_each(|&(axis, parts)| grid[axis] = parts);
        Distribution::new(&grid)
    };
    let mut found: Vec<_> = axes.iter().map(|&axis| grid(&[(axis, ranks)])).collect();
    let divisors = (2..=ranks.isqrt()).rev().filter(|&p| ranks.is_multiple_of(p));
    for (p, q) in divisors.flat_map(|p| [(p, ranks / p), (ranks / p, p)]) {
        for (index, &slow) in axes.iter().enumerate() {
            found.extend(axes[index + 1..].iter().map(|&fast| grid(&[(slow, p), (fast, q)])));
        }
    }
    found
}

/// Reports each way to continue `route` until no axis is `pending`. A step makes the last pending
/// axis whole by dividing one that is done or, if those are too short, another that is pending.
fn extend(
    problem: &Problem,
    route: &mut Vec<Distribution>,
    mut pending: Dims,
    report: &mut dyn FnMut(&[Distribution]),
) {
    let current = route[route.len() - 1];
    problem.take_ready(&mut pending, &current);
    let Some(&next) = pending.last() else {
        let output = match problem.output_like_input {
            true => route[0],
            false => with_named_axes_whole(problem, current),
        };
        let last_move = (output != current).then_some(output);
        return report(&route.iter().copied().chain(last_move).collect::<Vec<_>>());
    };
    let others = (0..problem.shape.len()).filter(|&axis| axis != next);
    let done = |axis: &usize| problem.shape[*axis] > 1 && !pending.contains(axis);
    let mut targets: Vec<_> = others.clone().filter(done).map(Some).collect();
    let lengths = problem.spectrum().shape;
    let has_room = |&axis: &usize| lengths[axis] >= current.parts(axis) * current.parts(next);
    if targets.is_empty() {
        targets = others.map(Some).collect();
    } else if !targets.iter().flatten().any(has_room) {
        let waiting = others.filter(|axis| pending.contains(axis));
        targets.extend(waiting.max_by_key(|&axis| lengths[axis] / current.parts(axis)).map(Some));
    }
    if targets.is_empty() {
        targets.push(None);
    }
    for target in targets {
        route.push(current.moved(next, target));
        extend(problem, route, pending, report);
        route.pop();
    }
}

fn with_named_axes_whole(problem: &Problem, start: Distribution) -> Distribution {
    let spectrum = problem.spectrum();
    problem.whole_axes.iter().fold(start, |current, &named| {
        let free = (0..problem.shape.len()).filter(|axis| !problem.whole_axes.contains(axis));
        let moved = free.map(|axis| current.moved(named, Some(axis)));
        let evenest = moved.min_by_key(|option| spectrum.largest_bytes(option));
        evenest.unwrap_or_else(|| current.moved(named, None))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Dtype;

    fn problem(shape: &[usize], dtype: Dtype) -> Problem {
        Problem {
            shape: shape.iter().copied().collect(),
            dtype,
            order: (0..shape.len()).collect(),
            whole_axes: Vec::new(),
            output_like_input: false,
            threads: 1,
        }
    }

    /// Each stage as its grid, its axes, and the axes of the passes in its inbox.
    fn stages(problem: &Problem, ranks: usize) -> Vec<String> {
        let recipe = choose(problem, None, ranks);
        let stages = recipe.stages.iter().map(|stage| {
            let grid = stage.distribution.describe(problem.shape.len());
            format!("{grid} {:?} {:?}", stage.axes, stage.in_inbox)
        });
        stages.collect()
    }

    #[test]
    fn slabs_take_two_passes_and_one_exchange() {
        for dtype in [Dtype::Float64, Dtype::Complex128] {
            let cube = problem(&[256; 3], dtype);
            assert_eq!(stages(&cube, 2), ["2x1x1 [2, 1] []", "1x2x1 [0] []"]);
            assert_eq!(stages(&cube, 1), ["1x1x1 [2, 1] []", "1x1x1 [0] []"]);
        }
    }

    #[test]
    fn planes_too_large_for_the_cache_still_take_one_exchange() {
        let cube = problem(&[2048; 3], Dtype::Complex128);
        assert_eq!(stages(&cube, 64), ["64x1x1 [2] [[1]]", "1x1x64 [0] []"]);
    }

    #[test]
    fn a_few_planes_per_rank_still_take_one_exchange() {
        let mut cube = problem(&[256; 3], Dtype::Float64);
        for (threads, ranks) in [(4, 32), (1, 256)] {
            cube.threads = threads;
            assert_eq!(choose(&cube, Some(Distribution::new(&[ranks])), ranks).stages.len(), 2);
        }
    }

    #[test]
    fn a_short_axis_leaves_no_rank_idle() {
        let flat = problem(&[2048, 2048, 2], Dtype::Complex128);
        for stage in choose(&flat, Some(Distribution::new(&[4, 4])), 16).stages {
            assert_eq!(stage.after.largest_bytes(&stage.distribution), 2048 * 2048 * 2);
        }
    }

    #[test]
    fn more_ranks_than_planes_get_pencils() {
        let cube = problem(&[2048; 3], Dtype::Complex128);
        let expected = ["128x128x1 [2] []", "128x1x128 [1] []", "1x128x128 [0] []"];
        assert_eq!(stages(&cube, 16384), expected);
    }

    #[test]
    fn a_short_leading_axis_is_not_the_one_split() {
        let flat = problem(&[2, 512, 512], Dtype::Float32);
        assert!(stages(&flat, 8)[0].starts_with("1x8x1"));
    }

    #[test]
    fn a_named_axis_is_kept_whole_without_another_exchange_where_that_can_be() {
        let mut cube = problem(&[64; 3], Dtype::Complex64);
        cube.whole_axes = vec![1];
        assert_eq!(stages(&cube, 4), ["4x1x1 [2, 1] []", "1x1x4 [0] []"]);
    }
}
