//! The C functions that run, start, test and finish plans of every kind.

use std::ffi::{c_int, c_void};

use gridloom::untyped::{Action, Call, GhostSides, Plan, Side};
use gridloom::{CudaEvent, CudaStream, Operator, Pencil, Result};

use crate::boundary::{Array, List, MAX_AXES, Out, guard_unmasked, invalid};
use crate::handles::Handle;

/// The header's `GRIDLOOM_TRANSPOSED`.
const TRANSPOSED: c_int = 256;
/// The header's `GRIDLOOM_ONLY`.
const ONLY: c_int = 512;
/// The header's `GRIDLOOM_FORWARD`.
const FORWARD: c_int = 1;
/// The positions of the header's `GRIDLOOM_LOW(0)` and `GRIDLOOM_HIGH(0)` among an action's bits.
const SIDE_BITS: [usize; 2] = [10, 10 + MAX_AXES];
/// The pencils of the header's actions from `GRIDLOOM_X_TO_Y` on.
const TRANSPOSES: [(Pencil, Pencil); 6] = {
    use Pencil::{X, Y, Z};
    [(X, Y), (Y, X), (Y, Z), (Z, Y), (X, Z), (Z, X)]
};

/// Converts one of the header's actions. `sides` are a halo's, if the caller has chosen them.
pub fn action(code: c_int, components: usize, sides: Option<GhostSides>) -> Result<Action> {
    let apply = |operator: Operator| {
        let reduction = operator.interleaved(components);
        Action::Apply(if code & TRANSPOSED == 0 { reduction } else { reduction.transposed() })
    };
    Ok(match (code, code & !TRANSPOSED) {
        (1..=4 | 9..=14, _) if components != 1 => {
            return Err(invalid("only a gather-scatter takes components"));
        }
        (3, _) => Action::Update(sides),
        (4, _) => Action::Accumulate(sides),
        _ if sides.is_some() => return Err(invalid("only a halo's actions take sides")),
        (1, _) => Action::Forward,
        (2, _) => Action::Backward,
        (_, 5) => apply(Operator::Add),
        (_, 6) => apply(Operator::Mul),
        (_, 7) => apply(Operator::Min),
        (_, 8) => apply(Operator::Max),
        (9..=14, _) => {
            let (from, to) = TRANSPOSES[code as usize - 9];
            Action::Transpose(from, to)
        }
        _ => return Err(invalid(format!("{code} is no action"))),
    })
}

/// Checks a (low, high) pair for each axis against the plan's axes.
pub fn ghost_sides(plan: &Plan, pairs: &[(bool, bool)]) -> Result<GhostSides> {
    GhostSides::new(pairs, plan.layout(Side::Input)?.0.shape().len())
}

/// Converts an action of C's, whose code may also name a halo's sides.
fn action_with_sides(plan: &Plan, code: c_int, components: usize) -> Result<Action> {
    let own_code = code % ONLY;
    if own_code == code || ![3, 4].contains(&own_code) || code >> (SIDE_BITS[1] + MAX_AXES) != 0 {
        return action(code, components, None);
    }
    if code & ONLY == 0 {
        return Err(invalid("an action that names sides needs GRIDLOOM_ONLY"));
    }
    let pair = |axis: usize| SIDE_BITS.map(|first| code >> (first + axis) & 1 == 1).into();
    let (pairs, axes): ([(bool, bool); MAX_AXES], _) =
        (std::array::from_fn(pair), plan.layout(Side::Input)?.0.shape().len());
    if let Some(axis) = (axes..MAX_AXES).find(|&axis| pairs[axis] != (false, false)) {
        return Err(invalid(format!(
            "the action names a side of axis {axis}, but there are {axes} axes"
        )));
    }
    action(own_code, components, Some(ghost_sides(plan, &pairs[..axes])?))
}

fn run(
    plan: Handle<Plan>,
    (code, components): (c_int, usize),
    (from_count, from): (usize, List<Array>),
    (to_count, to): (usize, List<Array>),
    is_start: bool,
) -> c_int {
    let read = |plan: &Plan| -> Result<_> {
        let action = action_with_sides(plan, code, components)?;
        // A plan that takes records has the same element on both sides.
        let element = plan.layout(Side::Input).ok().map(|(_, element)| element);
        let sources = if action.has_sources() { from_count } else { 0 };
        let memories = |list: &[Array]| {
            list.iter().map(|array| array.memory_for(element)).collect::<Result<Vec<_>>>()
        };
        Ok((action, memories(from.get("from", sources)?)?, memories(to.get("to", to_count)?)?))
    };
    guard_unmasked(|| {
        plan.with(|plan| {
            let (action, from, to) = read(plan).map_err(|reason| plan.refuse(reason))?;
            // SAFETY: the header requires the arrays to stay valid, and to be left to the run, until it
            // returns or, after a start, until the finish.
            unsafe {
                plan.run(&Call { action, from: &from, to: &to, may_be_stacked: true, is_start })
            }
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_run(
    plan: Handle<Plan>,
    code: c_int,
    components: usize,
    count: usize,
    from: List<Array>,
    to: List<Array>,
) -> c_int {
    run(plan, (code, components), (count, from), (count, to), false)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_start(
    plan: Handle<Plan>,
    code: c_int,
    components: usize,
    count: usize,
    from: List<Array>,
    to: List<Array>,
) -> c_int {
    run(plan, (code, components), (count, from), (count, to), true)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_run_fields(
    plan: Handle<Plan>,
    from_count: usize,
    from: List<Array>,
    to_count: usize,
    to: List<Array>,
) -> c_int {
    run(plan, (FORWARD, 1), (from_count, from), (to_count, to), false)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_start_fields(
    plan: Handle<Plan>,
    from_count: usize,
    from: List<Array>,
    to_count: usize,
    to: List<Array>,
) -> c_int {
    run(plan, (FORWARD, 1), (from_count, from), (to_count, to), true)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_test(plan: Handle<Plan>, is_done: Out<bool>) -> c_int {
    guard_unmasked(|| plan.with(|plan| is_done.put(plan.test()?)))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_finish(plan: Handle<Plan>) -> c_int {
    guard_unmasked(|| plan.with(Plan::finish))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_on_stream(plan: Handle<Plan>, stream: *mut c_void) -> c_int {
    // SAFETY: the header requires a stream that lives until the next run has ended.
    let stream = unsafe { CudaStream::from_raw(stream) };
    guard_unmasked(|| plan.with(|plan| plan.on_stream(stream)))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_after_event(plan: Handle<Plan>, event: *mut c_void) -> c_int {
    // SAFETY: the header requires an event that lives until the next run has begun.
    let event = unsafe { CudaEvent::from_raw(event) };
    guard_unmasked(|| plan.with(|plan| plan.after(event)))
}
