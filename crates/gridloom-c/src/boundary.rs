//! What crosses the boundary between C and Rust: pointers, dtypes, text and errors.
//!
//! `Out`, `List` and `Text` wrap the pointers that C passes. Rust code cannot make one, and the
//! header requires each to be null or valid for the length that is passed with it. So their methods
//! are safe, provided that they are given that length.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use gridloom::untyped::{Element, Memory, Notation};
use gridloom::{Dtype, Error, ErrorKind, Result};

const INTERNAL_ERROR: c_int = 7;
/// The kinds of error, in the order of the header's statuses from 1.
const ERROR_KINDS: [ErrorKind; 6] = {
    use ErrorKind::*;
    [InvalidArgument, File, Resources, Mpi, Poisoned, Cuda]
};
/// The dtypes, in the order of the header's codes from 1.
const DTYPES: [Dtype; 12] = {
    use Dtype::*;
    [
        Float32, Float64, Complex64, Complex128, Int32, Int64, Int8, Int16, Uint8, Uint16, Uint32,
        Uint64,
    ]
};
/// The code of a record is this plus its size in bytes.
const RECORD: c_int = 256;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static LAST_TEXT: RefCell<CString> = RefCell::default();
    /// The notation of the next call's messages. That call resets it, since a program may mix
    /// languages.
    static NEXT_NOTATION: Cell<Notation> = const { Cell::new(Notation::C) };
}

fn c_string(text: String) -> CString {
    CString::new(text.replace('\0', "")).expect("the zeros are removed")
}

/// Runs a function's body, and turns its error or its panic into a status. The caller's
/// floating-point traps are off meanwhile, and its flags stay as they were.
pub fn guard(body: impl FnOnce() -> Result<()>) -> c_int {
    gridloom::internal::masked(|| guard_unmasked(body))
}

/// Runs a function's body as [`guard`] does, but in the caller's floating-point environment, for
/// arithmetic on the caller's own data.
pub fn guard_unmasked(body: impl FnOnce() -> Result<()>) -> c_int {
    let body = || NEXT_NOTATION.take().during(body);
    let (status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => {
            let place = ERROR_KINDS.iter().position(|&kind| kind == error.kind());
            (place.map_or(INTERNAL_ERROR, |place| 1 + place as c_int), error.to_string())
        }
        Err(_) => {
            (INTERNAL_ERROR, "gridloom has a fault, which it has printed; please report it".into())
        }
    };
    // An exit handler may run after the thread's variables are gone.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(message)));
    status
}

/// Gives the messages of this thread's next call Fortran's order of axes, numbering and names.
#[unsafe(export_name = "gridloom_next_call_for_fortran")]
pub extern "C" fn next_call_is_from_fortran() {
    NEXT_NOTATION.set(Notation::Fortran);
}

/// Runs the body of a function that only Fortran calls as [`guard`] does, with Fortran's notation.
pub fn guard_fortran(body: impl FnOnce() -> Result<()>) -> c_int {
    next_call_is_from_fortran();
    guard(body)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_error_message() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub fn out_of_memory(bytes: usize, purpose: &str) -> Error {
    Error::new(ErrorKind::Resources, format!("cannot allocate {bytes} bytes for {purpose}"))
}

fn null(name: &str) -> Error {
    invalid(format!("{name} is null"))
}

/// A pointer through which a C function returns one value or several.
#[repr(transparent)]
pub struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    /// Refuses a null pointer. Collective calls check first, so that all ranks get the error.
    pub fn check(&self) -> Result<()> {
        self.first().map(drop)
    }

    fn first(&self) -> Result<NonNull<T>> {
        self.0.ok_or_else(|| null("the pointer for the result"))
    }

    pub fn put(&self, value: T) -> Result<()> {
        self.fill(1, [value].into_iter())
    }

    /// Writes `values`, for which the caller has given room for `len`.
    pub fn fill(&self, len: usize, values: impl ExactSizeIterator<Item = T>) -> Result<()> {
        if values.len() != len {
            return Err(invalid(format!("there are {} values, but room for {len}", values.len())));
        }
        for (index, value) in values.enumerate() {
            // SAFETY: the header requires room for `len` values, and `index` is less than that.
            unsafe { self.first()?.add(index).write(value) };
        }
        Ok(())
    }
}

impl Out<*const c_char> {
    /// Returns text that lasts until this thread asks for another.
    pub fn put_text(&self, text: String) -> Result<()> {
        let text = c_string(text);
        let kept = LAST_TEXT.try_with(|last| {
            last.replace(text.clone());
            last.borrow().as_ptr()
        });
        // In an exit handler the variable is gone, and the text lasts as long as the process.
        self.put(kept.unwrap_or_else(|_| text.into_raw()))
    }
}

/// A pointer to values that a C function reads.
#[repr(transparent)]
pub struct List<T>(Option<NonNull<T>>);

impl<T> List<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// Borrows the `len` values of the argument `name`. The pointer may be null if there are none.
    pub fn get(&self, name: &str, len: usize) -> Result<&[T]> {
        if len == 0 {
            return Ok(&[]);
        } else if len > isize::MAX as usize / 2 / size_of::<T>() {
            return Err(invalid(format!("{name} cannot have {len} entries")));
        }
        let first = self.0.ok_or_else(|| null(name))?;
        // SAFETY: the header requires a pointer that is not null to lead to `len` values, which last
        // until the C function returns.
        Ok(unsafe { std::slice::from_raw_parts(first.as_ptr(), len) })
    }
}

impl List<usize> {
    /// Borrows a list of axes or indices, and leaves negative entries for the library to name.
    pub fn at_most_axes(&self, name: &str, axes: usize) -> Result<&[usize]> {
        require_axes(axes).and_then(|()| self.get(name, axes))
    }

    /// Borrows a list with an entry for each of `axes`. C++ and Fortran pass negative entries in
    /// place of a list of another length.
    pub fn by_axis(&self, name: &str, axes: usize) -> Result<&[usize]> {
        require_axes(axes)?;
        let list = self.get(name, axes)?;
        if list.iter().any(|&entry| entry > isize::MAX as usize) {
            return Err(invalid(format!("{name} needs {axes} entries, none of them negative")));
        }
        Ok(list)
    }
}

pub fn require_axes(axes: usize) -> Result<()> {
    let too_many = || invalid(format!("an array must have 1 to {MAX_AXES} axes, not {axes}"));
    (axes <= MAX_AXES).then_some(()).ok_or_else(too_many)
}

/// The header's `GRIDLOOM_MAX_AXES`.
pub const MAX_AXES: usize = 8;

/// A pointer to a C string.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self, name: &str) -> Result<&OsStr> {
        // SAFETY: the header requires text that is not null to end with a zero byte.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        Ok(OsStr::from_bytes(text.ok_or_else(|| null(name))?.to_bytes()))
    }
}

/// Converts one of the header's dtype codes.
pub fn element(dtype: c_int) -> Result<Element> {
    if dtype > RECORD {
        return Ok(Element { bytes: (dtype - RECORD) as usize, dtype: None });
    }
    let known = DTYPES.get((dtype as usize).wrapping_sub(1));
    known.map(|&dtype| dtype.into()).ok_or_else(|| invalid(format!("{dtype} is no dtype")))
}

/// Returns the header's dtype code for an element.
pub fn code_of(element: Element) -> c_int {
    let place = DTYPES.iter().position(|&dtype| Some(dtype) == element.dtype);
    place.map_or(RECORD + element.bytes as c_int, |place| 1 + place as c_int)
}

/// The header's `gridloom_array`.
#[repr(C)]
pub struct Array {
    pub data: *const c_void,
    pub len: usize,
    pub dtype: c_int,
}

impl Array {
    pub fn memory(&self) -> Result<Memory> {
        let dtype = if self.dtype == 0 { None } else { element(self.dtype)?.dtype };
        Ok(Memory { address: self.data.expose_provenance(), elements: self.len, dtype })
    }

    /// Also compares a record's size with the plan's element, since a `Memory` cannot name a
    /// record.
    pub fn memory_for(&self, wanted: Option<Element>) -> Result<Memory> {
        match (element(self.dtype), wanted) {
            (Ok(given), Some(wanted)) if given.dtype.is_none() && given != wanted => {
                Err(invalid(format!("an array holds {given}, but must hold {wanted}")))
            }
            _ => self.memory(),
        }
    }
}

#[test]
fn a_panic_becomes_a_status() {
    assert_eq!(guard(|| panic!("on purpose")), INTERNAL_ERROR);
    assert!(LAST_ERROR.take().to_string_lossy().contains("gridloom has a fault"));
}
