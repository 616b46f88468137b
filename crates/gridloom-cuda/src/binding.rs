//! Declaring a C library once: for calling it, and for a test that compares it with the header.

use std::ffi::{CStr, c_char, c_void};

/// A C pointer that is only passed on: a stream, an event, a context, or a device address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// What is assumed of one library.
pub struct Interface {
    /// The headers that declare it.
    pub headers: &'static [&'static str],
    /// The library's file names, newest first.
    pub files: &'static [&'static str],
    /// What they must say.
    pub facts: Vec<Fact>,
}

/// One assumption.
pub enum Fact {
    /// A symbol, and the forms of its result and then its arguments. A form is `i` or `s` with the
    /// size of an integer or a structure, `*` before another form, or `v` for what is opaque.
    Function(&'static str, String),
    /// A C expression and its value.
    Value(&'static str, i64),
}

pub(crate) trait Form {
    fn form() -> String;
}

macro_rules! forms {
    ($letter:literal: $($type:ty),*) => {$(
        impl $crate::binding::Form for $type {
            fn form() -> String {
                format!("{}{}", $letter, size_of::<$type>())
            }
        }
    )*};
}
pub(crate) use forms;
forms!("i": i8, u8, i32, u32, i64, u64, usize);

impl Form for () {
    fn form() -> String {
        "v".into()
    }
}

impl Form for c_void {
    fn form() -> String {
        "v".into()
    }
}

impl Form for Handle {
    fn form() -> String {
        "*v".into()
    }
}

impl<T: Form> Form for *mut T {
    fn form() -> String {
        format!("*{}", T::form())
    }
}

impl<T: Form> Form for *const T {
    fn form() -> String {
        <*mut T>::form()
    }
}

/// Declares the constants, and a table `Api` of the functions under their exported names.
macro_rules! binding {
    (
        $(const $constant:ident: $constant_type:ty = $value:expr;)*
        $(fn $name:ident($($type:ty),*) -> $result:ty;)*
    ) => {
        $(
            #[allow(non_upper_case_globals)]
            pub(crate) const $constant: $constant_type = $value;
        )*

        #[allow(non_snake_case, clippy::unused_unit)]
        pub(crate) struct Api {
            $(pub $name: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        impl Api {
            fn find(library: &'static libloading::Library, title: &str) -> $crate::Result<Api> {
                let lacks = |name| $crate::Error::Failed(format!("{title} is too old: it lacks {name}"));
                // SAFETY: a test compares these signatures with the header.
                unsafe {
                    Ok(Api {$(
                        $name: *library.get(stringify!($name)).map_err(|_| lacks(stringify!($name)))?,
                    )*})
                }
            }

            fn facts() -> Vec<$crate::Fact> {
                use $crate::binding::Form;
                vec![
                    $($crate::Fact::Value(stringify!($constant), $constant as i64),)*
                    $($crate::Fact::Function(
                        stringify!($name),
                        [<$result>::form(), $(<$type>::form()),*].join(" "),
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

/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> String {
    // SAFETY: as promised.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into()
}
