//! The C functions that run, start, test and finish plans of every kind.

use std::ffi::{c_int, c_void};

use gridloom::untyped::{Action, Call, Plan, Side};
use gridloom::{CudaEvent, CudaStream, Operator, Result};

use crate::boundary::{Array, List, Out, guard_unmasked, invalid};
use crate::handles::Handle;

/// The header's `GRIDLOOM_TRANSPOSED`.
const TRANSPOSED: c_int = 256;

/// Converts one of the header's actions.
pub fn action(code: c_int, components: usize) -> Result<Action> {
    let apply = |operator: Operator| {
        let reduction = operator.interleaved(components);
        Action::Apply(if code & TRANSPOSED == 0 { reduction } else { reduction.transposed() })
    };
    Ok(match (code, code & !TRANSPOSED) {
        (1..=4, _) if components != 1 => {
            return Err(invalid("only a gather-scatter takes components"));
        }
        (1, _) => Action::Forward,
        (2, _) => Action::Backward,
        (3, _) => Action::Update,
        (4, _) => Action::Accumulate,
        (_, 5) => apply(Operator::Add),
        (_, 6) => apply(Operator::Mul),
        (_, 7) => apply(Operator::Min),
        (_, 8) => apply(Operator::Max),
        _ => return Err(invalid(format!("{code} is no action"))),
    })
}

fn run(
    plan: Handle<Plan>,
    action: Result<Action>,
    (from_count, from): (usize, List<Array>),
    (to_count, to): (usize, List<Array>),
    is_start: bool,
) -> c_int {
    let read = |plan: &Plan| -> Result<_> {
        let action = action?;
        // A plan that takes records has the same element on both sides.
        let element = plan.layout(Side::Input).ok().map(|(_, element)| element);
        let sources = if let Action::Forward | Action::Backward = action { from_count } else { 0 };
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
    run(plan, action(code, components), (count, from), (count, to), false)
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
    run(plan, action(code, components), (count, from), (count, to), true)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_run_fields(
    plan: Handle<Plan>,
    from_count: usize,
    from: List<Array>,
    to_count: usize,
    to: List<Array>,
) -> c_int {
    run(plan, Ok(Action::Forward), (from_count, from), (to_count, to), false)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_start_fields(
    plan: Handle<Plan>,
    from_count: usize,
    from: List<Array>,
    to_count: usize,
    to: List<Array>,
) -> c_int {
    run(plan, Ok(Action::Forward), (from_count, from), (to_count, to), true)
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
