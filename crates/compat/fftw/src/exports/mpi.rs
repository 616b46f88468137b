//! The functions of `fftw3-mpi.h`, and those that `fftw3-mpi.f03` binds to.

use crate::problem::Precision;
use crate::{fftw, group};

pub fn init(precision: Precision) {
    gridloom::internal::masked(|| fftw::load_mpi_library(precision));
    call_if_present(precision, "mpi_init");
}

pub fn cleanup(precision: Precision) {
    gridloom::internal::masked(group::free_unused);
    call_if_present(precision, "mpi_cleanup");
}

/// Calls one of FFTW's functions that take no arguments.
fn call_if_present(precision: Precision, name: &str) {
    // SAFETY: the function has this signature.
    unsafe { fftw::function::<extern "C" fn()>(precision, name) }.into_iter().for_each(|it| it());
}

/// The 37 functions for C and the 31 for Fortran whose names begin with `$prefix`.
macro_rules! for_precision {
    ($prefix:literal, $precision:expr) => {
        export! {
            [$prefix, "_mpi_init"] fn() { mpi::init($precision) }
            [$prefix, "_mpi_cleanup"] fn() { mpi::cleanup($precision) }
        }
        serial::executes!([$prefix, "_mpi_"], "", crate::plan::Handle);
        mpi::with_communicator!($prefix, $precision, "", usize, from_c);
        mpi::with_communicator!($prefix, $precision, "_f03", i32, from_fortran);
    };
}
pub(super) use for_precision;

/// The functions that take a communicator, which has the type `$Comm`.
macro_rules! with_communicator {
    ($prefix:literal, $precision:expr, $suffix:literal, $Comm:ty, $read:ident) => {
        const _: () = {
            use std::ffi::{c_int, c_uint};

            use advanced::{Advanced, Out, list};
            use gridloom::untyped::MpiComm;

            use crate::plan::Handle;
            use crate::problem::Transform::*;

            /// The length of an axis, or another count.
            type N = isize;
            /// The address of an array.
            type At = usize;
            /// One field in FFTW's default blocks.
            const BASIC: [N; 3] = [1, 0, 0];

            /// # Safety
            /// The communicator is live.
            unsafe fn on(comm: $Comm) -> Advanced {
                // SAFETY: the caller vouches for the communicator.
                Advanced::new($precision, unsafe { MpiComm::$read(comm) })
            }

            export_for_known_mpi! {
                [$prefix, "_mpi_gather_wisdom", $suffix] fn(comm: $Comm) {
                    on(comm).share_wisdom("mpi_gather_wisdom")
                }
                [$prefix, "_mpi_broadcast_wisdom", $suffix] fn(comm: $Comm) {
                    on(comm).share_wisdom("mpi_broadcast_wisdom")
                }

                [$prefix, "_mpi_local_size_many_transposed", $suffix]
                fn(axes: c_int, n: *const N, fields: N, block0: N, block1: N, comm: $Comm,
                   count0: Out, start0: Out, count1: Out, start1: Out) -> N {
                    let results = [count0, start0, count1, start1];
                    on(comm).local_size(list(axes, n), fields, &[block0, block1], &results)
                }
                [$prefix, "_mpi_local_size_transposed", $suffix]
                fn(axes: c_int, n: *const N, comm: $Comm,
                   count0: Out, start0: Out, count1: Out, start1: Out) -> N {
                    on(comm).local_size(list(axes, n), 1, &[0, 0], &[count0, start0, count1, start1])
                }
                [$prefix, "_mpi_local_size_2d_transposed", $suffix]
                fn(n0: N, n1: N, comm: $Comm,
                   count0: Out, start0: Out, count1: Out, start1: Out) -> N {
                    on(comm).local_size(&[n0, n1], 1, &[0, 0], &[count0, start0, count1, start1])
                }
                [$prefix, "_mpi_local_size_3d_transposed", $suffix]
                fn(n0: N, n1: N, n2: N, comm: $Comm,
                   count0: Out, start0: Out, count1: Out, start1: Out) -> N {
                    on(comm).local_size(&[n0, n1, n2], 1, &[0, 0], &[count0, start0, count1, start1])
                }
                [$prefix, "_mpi_local_size_many", $suffix]
                fn(axes: c_int, n: *const N, fields: N, block: N, comm: $Comm,
                   count: Out, start: Out) -> N {
                    on(comm).local_size(list(axes, n), fields, &[block], &[count, start])
                }
                [$prefix, "_mpi_local_size", $suffix]
                fn(axes: c_int, n: *const N, comm: $Comm, count: Out, start: Out) -> N {
                    on(comm).local_size(list(axes, n), 1, &[0], &[count, start])
                }
                [$prefix, "_mpi_local_size_2d", $suffix]
                fn(n0: N, n1: N, comm: $Comm, count: Out, start: Out) -> N {
                    on(comm).local_size(&[n0, n1], 1, &[0], &[count, start])
                }
                [$prefix, "_mpi_local_size_3d", $suffix]
                fn(n0: N, n1: N, n2: N, comm: $Comm, count: Out, start: Out) -> N {
                    on(comm).local_size(&[n0, n1, n2], 1, &[0], &[count, start])
                }
                [$prefix, "_mpi_local_size_many_1d", $suffix]
                fn(n0: N, fields: N, comm: $Comm, sign: c_int, flags: c_uint,
                   count_in: Out, start_in: Out, count_out: Out, start_out: Out) -> N {
                    let results = [count_in, start_in, count_out, start_out];
                    on(comm).local_size_1d([n0, fields], (sign, flags), results)
                }
                [$prefix, "_mpi_local_size_1d", $suffix]
                fn(n0: N, comm: $Comm, sign: c_int, flags: c_uint,
                   count_in: Out, start_in: Out, count_out: Out, start_out: Out) -> N {
                    let results = [count_in, start_in, count_out, start_out];
                    on(comm).local_size_1d([n0, 1], (sign, flags), results)
                }

                [$prefix, "_mpi_plan_many_transpose", $suffix]
                fn(n0: N, n1: N, fields: N, block0: N, block1: N, from: At, to: At, comm: $Comm,
                   flags: c_uint) -> Handle {
                    on(comm).plan(Transpose, &[n0, n1], [fields, block0, block1], [from, to], flags)
                }
                [$prefix, "_mpi_plan_transpose", $suffix]
                fn(n0: N, n1: N, from: At, to: At, comm: $Comm, flags: c_uint) -> Handle {
                    on(comm).plan(Transpose, &[n0, n1], BASIC, [from, to], flags)
                }

                [$prefix, "_mpi_plan_many_dft", $suffix]
                fn(axes: c_int, n: *const N, fields: N, block_in: N, block_out: N, from: At, to: At,
                   comm: $Comm, sign: c_int, flags: c_uint) -> Handle {
                    let many = [fields, block_in, block_out];
                    on(comm).plan(Complex { sign }, list(axes, n), many, [from, to], flags)
                }
                [$prefix, "_mpi_plan_dft", $suffix]
                fn(axes: c_int, n: *const N, from: At, to: At, comm: $Comm, sign: c_int,
                   flags: c_uint) -> Handle {
                    on(comm).plan(Complex { sign }, list(axes, n), BASIC, [from, to], flags)
                }
                [$prefix, "_mpi_plan_dft_1d", $suffix]
                fn(n0: N, from: At, to: At, comm: $Comm, sign: c_int, flags: c_uint) -> Handle {
                    on(comm).plan(Complex { sign }, &[n0], BASIC, [from, to], flags)
                }
                [$prefix, "_mpi_plan_dft_2d", $suffix]
                fn(n0: N, n1: N, from: At, to: At, comm: $Comm, sign: c_int,
                   flags: c_uint) -> Handle {
                    on(comm).plan(Complex { sign }, &[n0, n1], BASIC, [from, to], flags)
                }
                [$prefix, "_mpi_plan_dft_3d", $suffix]
                fn(n0: N, n1: N, n2: N, from: At, to: At, comm: $Comm, sign: c_int,
                   flags: c_uint) -> Handle {
                    on(comm).plan(Complex { sign }, &[n0, n1, n2], BASIC, [from, to], flags)
                }

                [$prefix, "_mpi_plan_many_r2r", $suffix]
                fn(axes: c_int, n: *const N, fields: N, block_in: N, block_out: N, from: At, to: At,
                   comm: $Comm, kinds: *const c_int, flags: c_uint) -> Handle {
                    let (kinds, many) = (list(axes, kinds), [fields, block_in, block_out]);
                    on(comm).plan(RealToReal { kinds }, list(axes, n), many, [from, to], flags)
                }
                [$prefix, "_mpi_plan_r2r", $suffix]
                fn(axes: c_int, n: *const N, from: At, to: At, comm: $Comm, kinds: *const c_int,
                   flags: c_uint) -> Handle {
                    let kinds = list(axes, kinds);
                    on(comm).plan(RealToReal { kinds }, list(axes, n), BASIC, [from, to], flags)
                }
                [$prefix, "_mpi_plan_r2r_2d", $suffix]
                fn(n0: N, n1: N, from: At, to: At, comm: $Comm, kind0: c_int, kind1: c_int,
                   flags: c_uint) -> Handle {
                    let kinds = &[kind0, kind1];
                    on(comm).plan(RealToReal { kinds }, &[n0, n1], BASIC, [from, to], flags)
                }
                [$prefix, "_mpi_plan_r2r_3d", $suffix]
                fn(n0: N, n1: N, n2: N, from: At, to: At, comm: $Comm, kind0: c_int, kind1: c_int,
                   kind2: c_int, flags: c_uint) -> Handle {
                    let kinds = &[kind0, kind1, kind2];
                    on(comm).plan(RealToReal { kinds }, &[n0, n1, n2], BASIC, [from, to], flags)
                }
            }
            mpi::real_planners!($prefix, "dft_r2c", $suffix, $Comm, RealToComplex);
            mpi::real_planners!($prefix, "dft_c2r", $suffix, $Comm, ComplexToReal);
        };
    };
}
pub(super) use with_communicator;

/// The planners of one direction of the real transform. They use the names that `with_communicator` defines.
macro_rules! real_planners {
    ($prefix:literal, $name:literal, $suffix:literal, $Comm:ty, $transform:expr) => {
        export_for_known_mpi! {
            [$prefix, "_mpi_plan_many_", $name, $suffix]
            fn(axes: c_int, n: *const N, fields: N, block_in: N, block_out: N, from: At, to: At,
               comm: $Comm, flags: c_uint) -> Handle {
                let many = [fields, block_in, block_out];
                on(comm).plan($transform, list(axes, n), many, [from, to], flags)
            }
            [$prefix, "_mpi_plan_", $name, $suffix]
            fn(axes: c_int, n: *const N, from: At, to: At, comm: $Comm, flags: c_uint) -> Handle {
                on(comm).plan($transform, list(axes, n), BASIC, [from, to], flags)
            }
            [$prefix, "_mpi_plan_", $name, "_2d", $suffix]
            fn(n0: N, n1: N, from: At, to: At, comm: $Comm, flags: c_uint) -> Handle {
                on(comm).plan($transform, &[n0, n1], BASIC, [from, to], flags)
            }
            [$prefix, "_mpi_plan_", $name, "_3d", $suffix]
            fn(n0: N, n1: N, n2: N, from: At, to: At, comm: $Comm, flags: c_uint) -> Handle {
                on(comm).plan($transform, &[n0, n1, n2], BASIC, [from, to], flags)
            }
        }
    };
}
pub(super) use real_planners;
