//! The C functions, which FFTW's manual documents. Macros write each for every precision and language.
//!
//! The callers vouch for what that manual asks of them: live communicators and plans, lists as long as the
//! rank of the transform, and arrays as long as `local_size` says.

mod advanced;
mod mpi;
mod serial;

use crate::problem::Precision;

/// Exports C functions, each with a name that is made of some parts.
macro_rules! export {
    ($([$($part:expr),*] fn($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!($($part),*))]
            #[allow(unsafe_op_in_unsafe_fn, reason = "the manual's contract covers the whole body")]
            unsafe extern "C" fn exported($($argument: $type),*) $(-> $result)? $body
        };
    )*};
}

/// As `export!`, for functions that are FFTW's own under an MPI that gridloom does not know.
macro_rules! export_for_known_mpi {
    ($([$($part:expr),*] fn($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        export! {$(
            [$($part),*] fn($($argument: $type),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                match crate::fftw::for_unknown_mpi::<Function>(concat!($($part),*)) {
                    Some(function) => function($($argument),*),
                    None => $body,
                }
            }
        )*}
    };
}

mpi::for_precision!("fftw", Precision::Double);
mpi::for_precision!("fftwf", Precision::Single);
mpi::for_precision!("fftwl", Precision::Long);

serial::for_precision!("fftw", "dfftw", Precision::Double);
serial::for_precision!("fftwf", "sfftw", Precision::Single);
