//! Which of gslib's functions the program has called, and how an error ends it.

use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gridloom::{Error, ErrorKind, Result};

/// A launcher kills all ranks once one has exited, so each leaves the others this long to print the error.
const TIME_TO_PRINT: Duration = Duration::from_millis(200);

/// This process's rank in the latest set-up, by which gslib's errors name it.
static RANK: AtomicUsize = AtomicUsize::new(0);

/// The `struct call` of `names.c`.
#[repr(C)]
pub struct Call {
    name: *const c_char,
    /// gslib's function that ends the program, if gslib is linked.
    die: Option<extern "C" fn(status: c_int)>,
    is_fortran: c_int,
    /// The sizes of gslib's `sint` and `slong`.
    pub integer_bytes: c_int,
    pub id_bytes: c_int,
}

impl Call {
    /// Whether handles, types and operators have Fortran's numbers.
    pub fn is_fortran(&self) -> bool {
        self.is_fortran != 0
    }

    /// Runs the body of a C function. An error ends the program, as in gslib.
    #[inline]
    pub fn serve<T>(&self, body: impl FnOnce() -> Result<T>) -> T {
        let result = catch_unwind(AssertUnwindSafe(body));
        let result = result.unwrap_or_else(|_| Err(invalid("gridloom has panicked")));
        result.unwrap_or_else(|error| self.fail(&error))
    }

    #[cold]
    fn fail(&self, error: &Error) -> ! {
        // SAFETY: `names.c` gives a string literal.
        let name = unsafe { CStr::from_ptr(self.name) }.to_string_lossy();
        print_line(&format!("ERROR (proc {:04}, gridloom): {name}: {error}", RANK.load(Relaxed)));
        gridloom::internal::exit_in_failure(&error.to_string());
        std::thread::sleep(TIME_TO_PRINT);
        self.die.inspect(|die| die(1));
        std::process::exit(1)
    }
}

pub fn note_rank(rank: usize) {
    RANK.store(rank, Relaxed);
}

pub fn invalid(message: impl Into<String>) -> Error {
    ErrorKind::InvalidArgument.error(message)
}

/// Prints through C's standard output, as gslib does, so that the line keeps its place among the program's.
pub fn print_line(line: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let line = CString::new(format!("{line}\n").replace('\0', " ")).expect("it has no zero byte");
    // SAFETY: the line ends in a zero byte, and the stream is the C library's own.
    unsafe {
        libc::fputs(line.as_ptr(), stdout);
        libc::fflush(stdout);
    }
}
