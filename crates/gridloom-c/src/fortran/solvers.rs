//! Makes convolutions from Fortran's arrays, and gives a map's blocks Fortran's order of axes.

use std::ffi::{c_int, c_void};

use gridloom::Block;
use gridloom::untyped::{Between, Plan, foreign_function};

use super::argument::Argument;
use super::extents::placement;
use super::section::Section;
use crate::boundary::{MAX_AXES, Out, next_call_is_from_fortran};
use crate::handles::Handle;
use crate::solvers::{around, map};

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_convolution_for_fortran(
    fft: Handle<Plan>,
    inputs: usize,
    outputs: usize,
    factors: &Section,
    made: Out<Handle<Plan>>,
) -> c_int {
    // This holds the copy of the factors, if they need one.
    let mut argument = None;
    next_call_is_from_fortran();
    around(fft, made, |fft| {
        let placement = placement(&|| "factors".into(), factors, fft.fft()?.output(), true)?;
        let argument = argument.insert(Argument::new(factors, placement));
        if argument.is_interior() || !factors.is_contiguous() {
            argument.make_copy("factors", true)?;
        }
        Ok(Between::Convolution { inputs, outputs, factors: argument.contiguous().memory()? })
    })
}

/// The module's `gridloom_block`.
#[repr(C)]
pub struct FortranBlock {
    axes: c_int,
    first: [c_int; MAX_AXES],
    last: [c_int; MAX_AXES],
    order: [c_int; MAX_AXES],
    strides: [usize; MAX_AXES],
    len: usize,
    field_stride: usize,
    stream: *mut c_void,
}

impl From<&Block<'_, ()>> for FortranBlock {
    fn from(block: &Block<()>) -> FortranBlock {
        let axes = block.count().len();
        // Entries beyond the axes describe an axis of one point.
        let reversed = |value: &dyn Fn(usize) -> usize| {
            std::array::from_fn(|entry| axes.checked_sub(entry + 1).map_or(1, value))
        };
        let numbers = |value: &dyn Fn(usize) -> usize| reversed(value).map(|it| it as c_int);
        FortranBlock {
            axes: axes as c_int,
            first: numbers(&|axis| block.start()[axis] + 1),
            last: numbers(&|axis| block.start()[axis] + block.count()[axis]),
            order: numbers(&|place| axes - block.order()[place]),
            strides: reversed(&|axis| block.strides()[axis]),
            len: block.points(),
            field_stride: block.field_stride(),
            stream: block.stream().unwrap_or_default(),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_map_for_fortran(
    fft: Handle<Plan>,
    space: c_int,
    inputs: usize,
    outputs: usize,
    function: Option<extern "C" fn(&FortranBlock, *const c_void, *mut c_void, *mut c_void)>,
    context: *mut c_void,
    made: Out<Handle<Plan>>,
) -> c_int {
    // SAFETY: the module requires a subroutine that several threads may call while the plan lasts.
    let function = function.map(|function| unsafe { foreign_function(function, context) });
    next_call_is_from_fortran();
    around(fft, made, |_| map(space, [inputs, outputs], function))
}
