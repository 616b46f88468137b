//! The C functions that make plans with a map between two transforms.

use std::ffi::{c_int, c_void};

use gridloom::untyped::{
    Between, ForeignBlock, Index, MapFunction, Plan, Subject, foreign_function,
};
use gridloom::{Result, Space};

use crate::boundary::{Array, List, Out, element, guard, invalid};
use crate::communicators::Comm;
use crate::handles::Handle;
use crate::options::Options;
use crate::plans::create;

/// Far more outputs than any plan can have.
const MOST_ROWS: usize = 1 << 21;

/// Makes a plan from an FFT. `between` reads the other arguments, and all ranks get its error.
pub fn around(
    fft: Handle<Plan>,
    made: Out<Handle<Plan>>,
    between: impl FnOnce(&Plan) -> Result<Between>,
) -> c_int {
    guard(|| {
        made.make(|result_check| {
            // SAFETY: the header requires factors that are valid for their length during the call.
            fft.with(|fft| unsafe { fft.around(result_check.and_then(|()| between(fft))) })
                .map(Plan::refusing_at_once)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_convolution(
    fft: Handle<Plan>,
    inputs: usize,
    outputs: usize,
    factors: List<Array>,
    made: Out<Handle<Plan>>,
) -> c_int {
    around(fft, made, |_| {
        Ok(Between::Convolution {
            inputs,
            outputs,
            factors: factors.get("factors", 1)?[0].memory()?,
        })
    })
}

/// The header's `gridloom_term`.
#[repr(C)]
pub struct Term {
    output: usize,
    coefficient: f64,
    first: usize,
    second: usize,
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_products(
    fft: Handle<Plan>,
    inputs: usize,
    outputs: usize,
    count: usize,
    terms: List<Term>,
    made: Out<Handle<Plan>>,
) -> c_int {
    around(fft, made, |_| {
        if outputs > MOST_ROWS {
            return Err(invalid(format!("outputs cannot be {}", outputs.cast_signed())));
        }
        let mut rows = vec![Vec::new(); outputs];
        for &Term { output, coefficient, first, second } in terms.get("terms", count)? {
            let missing = || {
                invalid(format!("a term names output {:?}, but there are {outputs}", Index(output)))
            };
            rows.get_mut(output).ok_or_else(missing)?.push((coefficient.into(), first, second));
        }
        Ok(Between::Products { inputs, rows })
    })
}

/// Reads the arguments of a map.
pub fn map(
    space: c_int,
    [inputs, outputs]: [usize; 2],
    function: Option<MapFunction>,
) -> Result<Between> {
    let space = match space {
        0 => Space::Spectral,
        1 => Space::Physical,
        _ => return Err(invalid(format!("{space} is no space"))),
    };
    let function = function.ok_or_else(|| invalid("the function is null"))?;
    Ok(Between::Map { space, inputs, outputs, function })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_map(
    fft: Handle<Plan>,
    space: c_int,
    inputs: usize,
    outputs: usize,
    function: Option<extern "C" fn(&ForeignBlock, *const c_void, *mut c_void, *mut c_void)>,
    context: *mut c_void,
    made: Out<Handle<Plan>>,
) -> c_int {
    // SAFETY: the header requires a function that several threads may call while the plan lasts.
    let function = function.map(|function| unsafe { foreign_function(function, context) });
    around(fft, made, |_| map(space, [inputs, outputs], function))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_poisson(
    comm: Comm,
    axes: usize,
    shape: List<usize>,
    dtype: c_int,
    options: Options,
    made: Out<Handle<Plan>>,
) -> c_int {
    create(comm, options, made, || {
        Ok(Subject::Poisson { shape: shape.by_axis("shape", axes)?, element: element(dtype)? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_poisson_set_shift(plan: Handle<Plan>, shift: f64) -> c_int {
    guard(|| plan.with(|plan| plan.set_shift(shift)))
}
