//! What crosses the boundary: pointers, dtypes, text and errors.
//!
//! Only a C caller makes these pointer types, and the header says what it promises of them. So their
//! methods are safe.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use gridloom::untyped::{Element, Memory, Notation};
use gridloom::{Dtype, Error, ErrorKind, Result};

const INTERNAL_ERROR: c_int = 7;
/// From 1.
const KINDS: [ErrorKind; 6] = {
    use ErrorKind::*;
    [InvalidArgument, File, Resources, Mpi, Poisoned, Cuda]
};
/// From 1.
const DTYPES: [Dtype; 12] = {
    use Dtype::*;
    [
        Float32, Float64, Complex64, Complex128, Int32, Int64, Int8, Int16, Uint8, Uint16, Uint32,
        Uint64,
    ]
};
/// A record's bytes are added to it.
const RECORD: c_int = 256;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static LAST_TEXT: RefCell<CString> = RefCell::default();
    /// The notation of the next call's messages. It is reset then, since a program may mix the languages.
    static NEXT_NOTATION: Cell<Notation> = const { Cell::new(Notation::C) };
}

fn c_string(text: String) -> CString {
    CString::new(text.replace('\0', "")).expect("it has no zeros")
}

/// Runs a function's body, and turns its error or its panic into a status. The caller's
/// floating-point traps are off meanwhile, and its flags stay as they were.
pub fn guard(body: impl FnOnce() -> Result<()>) -> c_int {
    gridloom::internal::masked(|| guard_unmasked(body))
}

/// As `guard`, in the caller's floating-point environment, for work on the caller's own data.
pub fn guard_unmasked(body: impl FnOnce() -> Result<()>) -> c_int {
    let body = || NEXT_NOTATION.take().during(body);
    let (status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => {
            let place = KINDS.iter().position(|&kind| kind == error.kind());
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

/// [`guard`] for a function that only the Fortran module calls.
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

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    /// An error if it is null, to ask before work that other ranks share.
    pub fn check(&self) -> Result<()> {
        self.0.map(drop).ok_or_else(|| null("the pointer for the result"))
    }

    pub fn put(&self, value: T) -> Result<()> {
        self.check()?;
        // SAFETY: as the caller has promised.
        self.0.into_iter().zip([value]).for_each(|(place, value)| unsafe { place.write(value) });
        Ok(())
    }

    /// For one that has room for `len` values.
    pub fn fill(&self, len: usize, values: impl ExactSizeIterator<Item = T>) -> Result<()> {
        if values.len() != len {
            return Err(invalid(format!("there are {} values, but room for {len}", values.len())));
        }
        // SAFETY: as the caller has promised.
        let at = |index| Out(self.0.map(|first| unsafe { first.add(index) }));
        values.enumerate().try_for_each(|(index, value)| at(index).put(value))
    }

    pub fn as_list(&self) -> List<T> {
        List(self.0)
    }
}

impl Out<*const c_char> {
    /// The text lasts until this thread asks for another.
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

/// Values that follow each other.
#[repr(transparent)]
pub struct List<T>(Option<NonNull<T>>);

impl<T> List<T> {
    /// It may be null if there are none.
    pub fn get(&self, name: &str, len: usize) -> Result<&[T]> {
        if len == 0 {
            return Ok(&[]);
        } else if len > isize::MAX as usize / 2 / size_of::<T>() {
            return Err(invalid(format!("{name} cannot have {len} entries")));
        }
        let first = self.0.ok_or_else(|| null(name))?;
        // SAFETY: as the caller has promised.
        Ok(unsafe { std::slice::from_raw_parts(first.as_ptr(), len) })
    }
}

impl List<usize> {
    /// A list of axes or of indices, where a negative entry is for the library to name.
    pub fn short(&self, name: &str, axes: usize) -> Result<&[usize]> {
        require_axes(axes).and_then(|()| self.get(name, axes))
    }

    /// A list with an entry for each axis, whose number cannot be trusted yet. C++ and Fortran pass
    /// negative entries for one of another length.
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
    let too_many = || invalid(format!("an array must have 1 to {MOST_AXES} axes, not {axes}"));
    (axes <= MOST_AXES).then_some(()).ok_or_else(too_many)
}

pub const MOST_AXES: usize = 8;

#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self, name: &str) -> Result<&OsStr> {
        // SAFETY: as the caller has promised.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        Ok(OsStr::from_bytes(text.ok_or_else(|| null(name))?.to_bytes()))
    }
}

pub fn element(dtype: c_int) -> Result<Element> {
    if dtype > RECORD {
        return Ok(Element { bytes: (dtype - RECORD) as usize, dtype: None });
    }
    let known = DTYPES.get((dtype as usize).wrapping_sub(1));
    known.map(|&dtype| dtype.into()).ok_or_else(|| invalid(format!("{dtype} is no dtype")))
}

pub fn code_of(element: Element) -> c_int {
    let place = DTYPES.iter().position(|&dtype| Some(dtype) == element.dtype);
    place.map_or(RECORD + element.bytes as c_int, |place| 1 + place as c_int)
}

/// `gridloom_array`.
#[repr(C)]
pub struct Array {
    pub address: usize,
    pub len: usize,
    pub dtype: c_int,
}

impl Array {
    pub fn memory(&self) -> Result<Memory> {
        let dtype = if self.dtype == 0 { None } else { element(self.dtype)?.dtype };
        Ok(Memory { address: self.address, elements: self.len, dtype })
    }

    /// A `Memory` cannot tell a record from whatever the plan takes, so this compares them.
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
