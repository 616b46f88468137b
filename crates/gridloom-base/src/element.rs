//! The element types of arrays, at compile time and at run time.

use std::fmt;

use bytemuck::Pod;
use num_complex::{Complex32, Complex64};

macro_rules! dtypes {
    ($($variant:ident, $name:literal, $code:literal, $size:literal $(, $type:ty)?;)*) => {
        /// An element type, as NumPy names it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Dtype {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Dtype {
            /// Every element type.
            #[doc(hidden)]
            pub const ALL: &[Dtype] = &[$(Dtype::$variant),*];

            /// The bytes of one element.
            #[inline]
            pub fn size(self) -> usize {
                match self { $(Dtype::$variant => $size,)* }
            }

            /// NumPy's letter for the family of this type.
            #[doc(hidden)]
            #[inline]
            pub fn code(self) -> char {
                match self { $(Dtype::$variant => $code,)* }
            }
        }

        impl fmt::Display for Dtype {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Dtype::$variant => $name,)* })
            }
        }

        $($(
            impl private::Sealed for $type {}
            impl Element for $type {
                const DTYPE: Dtype = Dtype::$variant;
            }
        )?)*
    };
}

dtypes! {
    Bool, "bool", 'b', 1;
    Int8, "int8", 'i', 1, i8;
    Int16, "int16", 'i', 2, i16;
    Int32, "int32", 'i', 4, i32;
    Int64, "int64", 'i', 8, i64;
    Uint8, "uint8", 'u', 1, u8;
    Uint16, "uint16", 'u', 2, u16;
    Uint32, "uint32", 'u', 4, u32;
    Uint64, "uint64", 'u', 8, u64;
    Float16, "float16", 'f', 2;
    Float32, "float32", 'f', 4, f32;
    Float64, "float64", 'f', 8, f64;
    Complex64, "complex64", 'c', 8, Complex32;
    Complex128, "complex128", 'c', 16, Complex64;
}

impl Dtype {
    /// Whether elements have an imaginary part.
    #[inline]
    pub fn is_complex(self) -> bool {
        self.code() == 'c'
    }

    /// The bytes of a real element, or of one part of a complex one.
    #[doc(hidden)]
    #[inline]
    pub fn part_size(self) -> usize {
        self.size() / if self.is_complex() { 2 } else { 1 }
    }
}

mod private {
    /// Keeps other crates from implementing `Element`.
    pub trait Sealed {}
}

/// A number that arrays can hold: the integers, `f32`, `f64` and their complex forms.
///
/// ```
/// use gridloom::{Complex32, Dtype, Element};
///
/// assert_eq!(Complex32::DTYPE, Dtype::Complex64);
/// assert_eq!((Dtype::Complex64.size(), Dtype::Complex64.is_complex()), (8, true));
/// ```
pub trait Element: Pod + Send + Sync + private::Sealed {
    /// This type's NumPy name.
    const DTYPE: Dtype;
}

/// An element that an FFT can take: `f32`, `f64`, `Complex32` or `Complex64`.
///
/// ```
/// use gridloom::{Complex64, Fft, Result, Sample};
///
/// fn modes<T: Sample>(points: usize) -> Result<usize> {
///     Ok(Fft::<T>::builder(&[points]).build()?.output().len())
/// }
/// assert_eq!((modes::<f32>(8)?, modes::<Complex64>(8)?), (5, 8));
/// # Ok::<(), gridloom::Error>(())
/// ```
pub trait Sample: Element {
    /// The complex type of the same precision.
    type Complex: Sample;
    /// The type of double precision that is real or complex as this one is.
    type Double: Sample;
}

impl Sample for f32 {
    type Complex = Complex32;
    type Double = f64;
}
impl Sample for f64 {
    type Complex = Complex64;
    type Double = f64;
}
impl Sample for Complex32 {
    type Complex = Complex32;
    type Double = Complex64;
}
impl Sample for Complex64 {
    type Complex = Complex64;
    type Double = Complex64;
}

/// An element that a gather-scatter can combine and a halo can accumulate: `f32`, `f64`, `i32`,
/// `i64`, `Complex32` or `Complex64`.
///
/// ```
/// use gridloom::{GatherScatter, Operator, Reducible, Result};
///
/// fn product<T: Reducible>(mut pair: [T; 2]) -> Result<T> {
///     GatherScatter::builder(&[1, 1]).build()?.apply(&mut pair, Operator::Mul)?;
///     Ok(pair[0])
/// }
/// assert_eq!((product([2, 3])?, product([0.5, 3.0])?), (6, 1.5));
/// # Ok::<(), gridloom::Error>(())
/// ```
pub trait Reducible: Element {}

impl Reducible for f32 {}
impl Reducible for f64 {}
impl Reducible for i32 {}
impl Reducible for i64 {}
impl Reducible for Complex32 {}
impl Reducible for Complex64 {}

/// The name of an element's type without its module, which may differ between the programs of a job.
pub fn type_name_of<T>() -> &'static str {
    std::any::type_name::<T>().rsplit("::").next().unwrap_or_default()
}
