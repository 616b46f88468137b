//! FFTW's advanced MPI interface, in whose terms the basic one is written.

use std::cell::Cell;
use std::ffi::{c_int, c_uint};

use gridloom::untyped::MpiComm;

use crate::blocks::LocalSize;
use crate::plan::Handle;
use crate::problem::{LAYOUT_FLAGS, Precision, Problem, Transform};
use crate::report::fatal;
use crate::{fftw, planner};

/// A pointer through which a C function returns a number.
pub type Out = *mut isize;

/// The interface in one precision, on one of the program's communicators.
#[derive(Clone, Copy)]
pub struct Advanced {
    precision: Precision,
    comm: MpiComm,
}

/// A list that C has given as a length and a pointer.
///
/// # Safety
/// Unless the pointer is null or the length not positive, the list is valid during `'a`.
pub unsafe fn list<'a, T>(length: c_int, first: *const T) -> &'a [T] {
    match length > 0 && !first.is_null() {
        // SAFETY: the caller vouches for the list.
        true => unsafe { std::slice::from_raw_parts(first, length as usize) },
        false => &[],
    }
}

thread_local! {
    /// Whether this thread is in one of FFTW's `local_size` functions. They call each other through this
    /// library, with blocks that stand for no data.
    static IS_ASKING_FFTW: Cell<bool> = const { Cell::new(false) };
}

/// The larger of `least` and FFTW's answer, unless FFTW itself is asking.
fn at_least(least: isize, ask_fftw: impl FnOnce() -> isize) -> isize {
    let is_nested = IS_ASKING_FFTW.replace(true);
    let answer = ask_fftw();
    IS_ASKING_FFTW.set(is_nested);
    if is_nested { answer } else { answer.max(least) }
}

impl Advanced {
    pub fn new(precision: Precision, comm: gridloom::Result<MpiComm>) -> Advanced {
        let comm =
            comm.unwrap_or_else(|error| fatal(format_args!("FFTW's MPI interface: {error}")));
        Advanced { precision, comm }
    }

    /// Calls FFTW's function of this name, whose only argument is the communicator.
    pub fn share_wisdom(self, name: &str) {
        // SAFETY: both functions for wisdom have this signature.
        let function = unsafe { fftw::function::<extern "C" fn(usize)>(self.precision, name) };
        function.into_iter().for_each(|function| function(self.comm.handle()));
    }

    fn own_size(self, shape: &[isize], fields: isize, blocks: [isize; 2]) -> LocalSize {
        let ranks = self.comm.rank_and_size();
        let ranks = ranks.unwrap_or_else(|error| fatal(format_args!("local_size: {error}")));
        LocalSize::new(shape, fields, blocks, ranks)
    }

    /// `local_size_many_transposed`, or with one block `local_size_many`. The plan may yet go to FFTW, so
    /// FFTW answers if it can. With some blocks it asks for less than a rank's own data, which is mended.
    ///
    /// # Safety
    /// `results` has two writable pointers for each block.
    pub unsafe fn local_size(
        self,
        shape: &[isize],
        fields: isize,
        blocks: &[isize],
        results: &[Out],
    ) -> isize {
        type Plain =
            unsafe extern "C" fn(c_int, *const isize, isize, isize, usize, Out, Out) -> isize;
        type Transposed = unsafe extern "C" fn(
            c_int,
            *const isize,
            isize,
            isize,
            isize,
            usize,
            Out,
            Out,
            Out,
            Out,
        ) -> isize;
        let (Advanced { precision, comm }, axes) = (self, shape.len() as c_int);
        let own = self.own_size(shape, fields, [blocks[0], blocks.get(1).copied().unwrap_or(0)]);
        let both = own.elements[0].max(own.elements[1]);
        // SAFETY: the functions have these signatures, and the caller lends the pointers.
        unsafe {
            write(results, &own);
            let (shape, comm) = (shape.as_ptr(), comm.handle());
            let by_fftw = match (blocks, results) {
                (&[block], &[a, b]) => fftw::function::<Plain>(precision, "mpi_local_size_many")
                    .map(|call| {
                        at_least(own.elements[0], || call(axes, shape, fields, block, comm, a, b))
                    }),
                (&[first, second], &[a, b, c, d]) => fftw::function::<Transposed>(
                    precision,
                    "mpi_local_size_many_transposed",
                )
                .map(|call| {
                    at_least(both, || call(axes, shape, fields, first, second, comm, a, b, c, d))
                }),
                _ => unreachable!("each block has two results"),
            };
            by_fftw.unwrap_or(both)
        }
    }

    /// `local_size_many_1d`. Without FFTW there will be no plan, and the blocks are the usual ones.
    ///
    /// # Safety
    /// The pointers are writable.
    pub unsafe fn local_size_1d(
        self,
        [points, fields]: [isize; 2],
        (sign, flags): (c_int, c_uint),
        results @ [a, b, c, d]: [Out; 4],
    ) -> isize {
        type Function =
            unsafe extern "C" fn(isize, isize, usize, c_int, c_uint, Out, Out, Out, Out) -> isize;
        // SAFETY: the function has this signature, and the caller lends the pointers.
        unsafe {
            if let Some(call) = fftw::function::<Function>(self.precision, "mpi_local_size_many_1d")
            {
                return at_least(0, || {
                    call(points, fields, self.comm.handle(), sign, flags, a, b, c, d)
                });
            }
            let own = self.own_size(&[points], fields, [0; 2]);
            write(&results, &own);
            own.elements[0]
        }
    }

    /// Any of the planners `plan_many_*`. Collective.
    ///
    /// # Safety
    /// The arrays at these addresses are as FFTW's planner needs them.
    pub unsafe fn plan(
        self,
        transform: Transform,
        shape: &[isize],
        [fields, first, second]: [isize; 3],
        arrays @ [input, output]: [usize; 2],
        flags: c_uint,
    ) -> Handle {
        let (Advanced { precision, comm }, layout_flags) = (self, flags & LAYOUT_FLAGS);
        let problem =
            Problem { precision, transform, shape, fields, blocks: [first, second], layout_flags };
        let name = format!("mpi_plan_many_{}", transform.name());
        // SAFETY: a bare address is as large as a function pointer.
        let address = unsafe { fftw::function::<usize>(precision, &name) };
        /// Calls FFTW's planner, with the arguments that lie before and after those that all planners have.
        macro_rules! call {
            ($address:expr, $($before:expr => $a:ty),*; $($after:expr => $b:ty),*) => {
                std::mem::transmute::<
                    usize,
                    extern "C" fn($($a,)* isize, isize, isize, usize, usize, usize, $($b,)* c_uint) -> Handle,
                >($address)($($before,)* fields, first, second, input, output, comm.handle(), $($after,)* flags)
            };
        }
        let (axes, lengths) = (shape.len() as c_int, shape.as_ptr());
        // SAFETY: each planner has this signature, and gets the arguments that the program gave.
        let by_fftw = |at: usize| unsafe {
            match transform {
                Transform::Complex { sign } => {
                    call!(at, axes => c_int, lengths => *const isize; sign => c_int)
                }
                Transform::RealToReal { kinds } => {
                    call!(at, axes => c_int, lengths => *const isize; kinds.as_ptr() => *const c_int)
                }
                Transform::Transpose => call!(at, shape[0] => isize, shape[1] => isize;),
                _ => call!(at, axes => c_int, lengths => *const isize;),
            }
        };
        planner::plan(&problem, arrays, comm, address.map(|at| move || by_fftw(at)))
    }
}

/// # Safety
/// The pointers are writable.
unsafe fn write(results: &[Out], size: &LocalSize) {
    for (result, &value) in results.iter().zip(size.blocks.as_flattened()) {
        // SAFETY: the caller lends the pointer.
        unsafe { result.write(value) };
    }
}
