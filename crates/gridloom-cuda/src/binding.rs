//! Declaring a C library once: for calling it, and for a test that compares it with the header.

use std::ffi::{CStr, c_char, c_void};

/// A C pointer that is only passed on: a stream, an event, or a device address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// What this crate assumes of one of NVIDIA's libraries.
pub struct Interface {
    /// The headers that declare the library.
    pub headers: &'static [&'static str],
    /// The library's file names, newest first.
    pub files: &'static [&'static str],
    /// What the headers must declare.
    pub facts: Vec<Fact>,
}

/// One assumption about a header.
pub enum Fact {
    /// A function's name, and the types of its result and then its arguments. A type is `i` (integer) or
    /// `s` (structure) with its size, `*` before another type, or `v` for void and what is opaque.
    Function(&'static str, String),
    /// A C expression and its value.
    Value(&'static str, i64),
}

/// Writes a type in the notation of [`Fact::Function`]. The default is void.
pub(crate) trait Describe {
    fn description() -> String {
        "v".into()
    }
}

/// Implements [`Describe`] for types that are written as this letter and their size.
macro_rules! describe_types {
    ($letter:literal: $($type:ty),*) => {$(
        impl $crate::binding::Describe for $type {
            fn description() -> String {
                format!("{}{}", $letter, size_of::<$type>())
            }
        }
    )*};
}
pub(crate) use describe_types;
describe_types!("i": i8, u8, i32, u32, i64, u64, usize);

impl Describe for () {}
impl Describe for c_void {}

impl Describe for Handle {
    fn description() -> String {
        "*v".into()
    }
}

impl<T: Describe> Describe for *mut T {
    fn description() -> String {
        format!("*{}", T::description())
    }
}

impl<T: Describe> Describe for *const T {
    fn description() -> String {
        <*mut T>::description()
    }
}

impl<T: Describe> Describe for &mut T {
    fn description() -> String {
        <*mut T>::description()
    }
}

/// The type of a pointer to a C function.
macro_rules! function_type {
    (safe $($signature:tt)*) => { extern "C" fn $($signature)* };
    ($($signature:tt)*) => { unsafe extern "C" fn $($signature)* };
}
pub(crate) use function_type;

/// Declares the constants, and a table `Api` of the functions under their exported names. A function
/// is `#[safe]` if any arguments of its types, at any time, give at worst an error code.
macro_rules! binding {
    (
        $(const $constant:ident: $constant_type:ty = $value:expr;)*
        $($(#[$safe:ident])? fn $name:ident($($type:ty),*) -> $result:ty;)*
    ) => {
        $(
            #[allow(non_upper_case_globals)]
            pub(crate) const $constant: $constant_type = $value;
        )*

        #[allow(non_snake_case, clippy::unused_unit)]
        pub(crate) struct Api {
            $(pub $name: $crate::binding::function_type!($($safe)? ($($type),*) -> $result),)*
        }

        impl Api {
            fn find(library: &'static libloading::Library, title: &str) -> $crate::Result<Api> {
                let lacks = |name| $crate::Error::Failed(format!("{title} is too old: it lacks {name}"));
                // SAFETY: each signature is the one in NVIDIA's header, as a test checks, and the
                // library is never unloaded.
                unsafe {
                    Ok(Api {$(
                        $name: *library.get(stringify!($name)).map_err(|_| lacks(stringify!($name)))?,
                    )*})
                }
            }

            fn facts() -> Vec<$crate::Fact> {
                use $crate::binding::Describe;
                vec![
                    $($crate::Fact::Value(stringify!($constant), $constant as i64),)*
                    $($crate::Fact::Function(
                        stringify!($name),
                        [<$result>::description(), $(<$type>::description()),*].join(" "),
                    ),)*
                ]
            }
        }
    };
}
pub(crate) use binding;

/// Calls a function of an `Api` that has a method `check`, which turns its code into a result.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let api = $api;
        api.check(stringify!($name), (api.$name)($($argument),*))
    }};
}
pub(crate) use call;

/// Copies a C string. Null gives an empty one.
///
/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the pointer is not null here, so the caller vouches that it is a C string.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into()
}
