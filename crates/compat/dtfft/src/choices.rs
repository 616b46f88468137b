//! The header's small enumerations. C may pass any number for one, so they arrive as integers.

use gridloom::Kind;

/// Declares an enumeration with the header's numbers and, if they are given, a text for each.
macro_rules! c_enum {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $value:literal;)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $type {
            $($variant = $value,)*
        }

        impl $type {
            pub const ALL: &[$type] = &[$($type::$variant),*];

            pub fn from_c(value: std::ffi::c_int) -> Option<$type> {
                $type::ALL.iter().copied().find(|&known| known as std::ffi::c_int == value)
            }
        }
    };
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $value:literal, $text:literal;)* }) => {
        c_enum! { $(#[$doc])* $type { $($variant = $value;)* } }

        impl $type {
            pub fn text(self) -> &'static std::ffi::CStr {
                match self { $($type::$variant => $text,)* }
            }
        }
    };
}
pub(crate) use c_enum;

c_enum! {
    /// What a plan transforms: complex to complex, real to complex, or real to real.
    Family { C2c = 0; R2c = 1; R2r = 2; }
}

c_enum! {
    Precision { Single = 0, c"Single"; Double = 1, c"Double"; }
}

c_enum! {
    Effort { Estimate = 0; Measure = 1; Patient = 2; Exhaustive = 3; }
}

c_enum! {
    Executor {
        None = 0, c"None";
        Fftw3 = 1, c"FFTW3";
        Mkl = 2, c"MKL";
        Cufft = 3, c"CUFFT";
        Vkfft = 4, c"VKFFT";
    }
}

c_enum! {
    Direction { Forward = 11; Backward = 12; }
}

c_enum! {
    /// The calls on arrays, as `fortran/runs.f90` numbers them.
    Run { Execute = 0; Transpose = 1; Reshape = 2; TransposeStart = 3; ReshapeStart = 4; }
}

c_enum! {
    Platform { Host = 1; Cuda = 2; }
}

c_enum! {
    TransposeMode { Pack = 15; Unpack = 16; }
}

c_enum! {
    AccessMode { Write = -1; Read = 1; }
}

c_enum! {
    CompressionMode { Lossless = 1; FixedRate = 2; FixedPrecision = 3; FixedAccuracy = 4; }
}

c_enum! {
    /// The header's `dtfft_layout_t`: the places where data can be on its way.
    Stage { XBricks = 1; XPencils = 2; XPencilsFourier = 3; YPencils = 4; ZPencils = 5; ZBricks = 6; }
}

pub fn kind_from_c(value: std::ffi::c_int) -> Option<Kind> {
    use Kind::*;
    let from_3_on = [Dct1, Dct3, Dct2, Dct4, Dst1, Dst3, Dst2, Dst4];
    from_3_on.into_iter().zip(3..).find_map(|(kind, number)| (number == value).then_some(kind))
}
