//! The functions of `fftw3.h` and of FFTW's legacy Fortran interface that take a plan. Each passes FFTW's own
//! plans on. All other serial functions are left undefined, so that the program reaches FFTW's directly.

use std::ffi::{CString, c_char, c_int};

use crate::plan::{Handle, Plan};
use crate::problem::Precision;
use crate::report::fatal;
use crate::{fftw, planner};

/// A plan as an argument. C passes it by value, and legacy Fortran by reference.
pub trait PlanArgument: Copy {
    fn handle(self) -> Handle;
}

impl PlanArgument for Handle {
    #[inline]
    fn handle(self) -> Handle {
        self
    }
}

impl PlanArgument for &Handle {
    #[inline]
    fn handle(self) -> Handle {
        *self
    }
}

pub fn plan_with_nthreads(precision: Precision, threads: c_int) {
    planner::set_threads(precision, threads.max(1) as usize);
    // SAFETY: the function has this signature.
    let function =
        unsafe { fftw::function::<extern "C" fn(c_int)>(precision, "plan_with_nthreads") };
    function.into_iter().for_each(|function| function(threads));
}

pub fn refuse_split_arrays() {
    fatal(format_args!("an MPI plan cannot run on split real and imaginary arrays"))
}

pub fn text_of(plan: &Plan) -> CString {
    CString::new(plan.description()).unwrap_or_default()
}

/// A copy of the text that the caller frees with `free`.
pub fn allocated(text: CString) -> *mut c_char {
    // SAFETY: the text is a C string.
    unsafe { libc::strdup(text.as_ptr()) }
}

/// Exports functions whose body runs if the argument after `where` is gridloom's plan, which it finds
/// under the name after `as`. Otherwise FFTW's function of the same name gets the call.
macro_rules! export_for_plans {
    ($([$($part:expr),*] fn($($argument:ident: $type:ty),*) $(-> $result:ty)?
       where $given:ident as $plan:ident $body:block)*) => {
        export! {$(
            [$($part),*] fn($($argument: $type),*) $(-> $result)? {
                use crate::fftw::PlanFunction;
                static FFTW: PlanFunction = PlanFunction::new(concat!($($part),*));
                let handle = serial::PlanArgument::handle($given);
                if let Some($plan) = handle.ours() {
                    return $body;
                }
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                std::mem::transmute::<usize, Function>(FFTW.address(handle))($($argument),*)
            }
        )*}
    };
}
pub(super) use export_for_plans;

/// The functions that run a plan on new arrays.
macro_rules! executes {
    ([$($prefix:expr),*], $suffix:literal, $Plan:ty) => {
        serial::executes!(@one [$($prefix,)* "execute_dft", $suffix], $Plan);
        serial::executes!(@one [$($prefix,)* "execute_dft_r2c", $suffix], $Plan);
        serial::executes!(@one [$($prefix,)* "execute_dft_c2r", $suffix], $Plan);
        serial::executes!(@one [$($prefix,)* "execute_r2r", $suffix], $Plan);
    };
    (@one [$($part:expr),*], $Plan:ty) => {
        serial::export_for_plans! {
            [$($part),*] fn(given: $Plan, from: usize, to: usize) where given as plan {
                (*plan).execute([from, to])
            }
        }
    };
}
pub(super) use executes;

/// The functions whose names and other arguments are alike in C and in legacy Fortran.
macro_rules! for_both_languages {
    ($prefix:literal, $suffix:literal, $Plan:ty) => {
        serial::executes!([$prefix, "_"], $suffix, $Plan);
        serial::export_for_plans! {
            [$prefix, "_execute", $suffix] fn(given: $Plan) where given as plan {
                (*plan).execute((*plan).arrays)
            }
            [$prefix, "_flops", $suffix]
            fn(given: $Plan, add: *mut f64, multiply: *mut f64, fused: *mut f64) where given as plan {
                (*add, *multiply, *fused) = ((*plan).flops(), 0.0, 0.0);
            }
            [$prefix, "_print_plan", $suffix] fn(given: $Plan) where given as plan {
                libc::printf(c"%s".as_ptr(), serial::text_of(&*plan).as_ptr());
            }
            [$prefix, "_execute_split_dft", $suffix]
            fn(given: $Plan, a: usize, b: usize, c: usize, d: usize) where given as _plan {
                serial::refuse_split_arrays()
            }
            [$prefix, "_execute_split_dft_r2c", $suffix]
            fn(given: $Plan, a: usize, b: usize, c: usize) where given as _plan {
                serial::refuse_split_arrays()
            }
            [$prefix, "_execute_split_dft_c2r", $suffix]
            fn(given: $Plan, a: usize, b: usize, c: usize) where given as _plan {
                serial::refuse_split_arrays()
            }
        }
        export! {
            [$prefix, "_destroy_plan", $suffix] fn(given: $Plan) {
                use crate::fftw::PlanFunction;
                static FFTW: PlanFunction = PlanFunction::new(concat!($prefix, "_destroy_plan", $suffix));
                match serial::PlanArgument::handle(given) {
                    // A null plan may be destroyed, also where there is no FFTW.
                    handle if handle.is_null() => {}
                    handle => match handle.ours() {
                        Some(plan) => Box::from_raw(plan).destroy(),
                        None => std::mem::transmute::<usize, extern "C" fn($Plan)>(FFTW.address(handle))(given),
                    },
                }
            }
        }
    };
}
pub(super) use for_both_languages;

/// The legacy Fortran functions for compilers that append `$suffix` to a name.
macro_rules! for_fortran {
    ($prefix:literal, $suffix:literal) => {
        serial::for_both_languages!($prefix, $suffix, &crate::plan::Handle);
        serial::export_for_plans! {
            [$prefix, "_cost", $suffix]
            fn(cost: *mut f64, given: &crate::plan::Handle) where given as plan {
                *cost = (*plan).flops();
            }
            [$prefix, "_estimate_cost", $suffix]
            fn(cost: *mut f64, given: &crate::plan::Handle) where given as plan {
                *cost = (*plan).flops();
            }
        }
    };
}
pub(super) use for_fortran;

macro_rules! for_precision {
    ($prefix:literal, $fortran_prefix:literal, $precision:expr) => {
        serial::for_both_languages!($prefix, "", crate::plan::Handle);
        serial::for_fortran!($fortran_prefix, "_");
        serial::for_fortran!($fortran_prefix, "__");
        serial::export_for_plans! {
            [$prefix, "_cost"] fn(given: crate::plan::Handle) -> f64 where given as plan {
                (*plan).flops()
            }
            [$prefix, "_estimate_cost"] fn(given: crate::plan::Handle) -> f64 where given as plan {
                (*plan).flops()
            }
            [$prefix, "_fprint_plan"]
            fn(given: crate::plan::Handle, file: *mut libc::FILE) where given as plan {
                libc::fputs(serial::text_of(&*plan).as_ptr(), file);
            }
            [$prefix, "_sprint_plan"]
            fn(given: crate::plan::Handle) -> *mut std::ffi::c_char where given as plan {
                serial::allocated(serial::text_of(&*plan))
            }
        }
        export! {
            [$prefix, "_plan_with_nthreads"] fn(threads: std::ffi::c_int) {
                serial::plan_with_nthreads($precision, threads)
            }
        }
    };
}
pub(super) use for_precision;
