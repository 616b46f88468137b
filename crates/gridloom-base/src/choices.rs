//! Options that choose among named values: the macro that declares one, and the options that
//! kernels take.

/// Declares an option's choices with the names that commands and variables use for them.
/// The names are in lower case, and are read in any case and with blanks around them.
#[macro_export]
macro_rules! choices {
    (
        $(#[$doc:meta])* pub enum $type:ident($what:literal) {
            $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $type {
            /// Every choice.
            pub const ALL: &[$type] = &[$($type::$variant),*];
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $($type::$variant => $name,)* })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($name => Ok($type::$variant),)*
                    _ => Err($crate::ErrorKind::InvalidArgument.error(format!(
                        "unknown {} {text:?}; choose from {}", $what, [$($name),*].join(", ")
                    ))),
                }
            }
        }
    };
}

choices! {
    /// The transform along one axis, as in `scipy.fft`. The backward transform is its inverse.
    ///
    /// ```
    /// use gridloom::{Fft, Kind};
    ///
    /// let mut cosine = Fft::<f64, f64>::builder(&[2]).kinds(&[Kind::Dct1]).build()?;
    /// let mut modes = [0.0; 2];
    /// cosine.forward(&[3.0, 1.0], &mut modes)?;
    /// assert_eq!(modes, [4.0, 2.0]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub enum Kind("kind") {
        /// The Fourier transform.
        #[default]
        Fft = "fft",
        /// No transform: the axis is left as it is.
        None = "none",
        /// Cosine, type I: even about both end points. It needs two points or more.
        Dct1 = "dct1",
        /// Cosine, type II: even about both walls, which lie half a step beyond the end points.
        Dct2 = "dct2",
        /// Cosine, type III, the inverse of type II.
        Dct3 = "dct3",
        /// Cosine, type IV: even about the first wall, and odd about the last.
        Dct4 = "dct4",
        /// Sine, type I: odd about the points one step beyond both ends.
        Dst1 = "dst1",
        /// Sine, type II: odd about both walls.
        Dst2 = "dst2",
        /// Sine, type III, the inverse of type II.
        Dst3 = "dst3",
        /// Sine, type IV: odd about the first wall, and even about the last.
        Dst4 = "dst4",
    }
}

choices! {
    /// What transforms an FFT's lines on the host.
    ///
    /// ```
    /// use gridloom::{Engine, Fft, Options};
    ///
    /// let options = Options::new().allowed_engines(&[Engine::Mkl, Engine::Rustfft]);
    /// let fft = Fft::<f64>::builder(&[16, 16]).options(options).build()?;
    /// assert!(matches!(fft.engine(), Some(Engine::Mkl | Engine::Rustfft)));
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub enum Engine("engine") {
        /// RustFFT and gridloom's own kernels, which are built in.
        #[default]
        Rustfft = "rustfft",
        /// FFTW 3, loaded at run time.
        Fftw = "fftw",
        /// Intel's MKL, loaded at run time.
        Mkl = "mkl",
    }
}

choices! {
    /// How a gather-scatter combines values. Integers wrap, and a NaN gives NaN.
    pub enum Operator("operator") {
        /// The sum; the identity is 0.
        #[default]
        Add = "add",
        /// The product; the identity is 1.
        Mul = "mul",
        /// The least; the identity is infinity, or the largest integer.
        Min = "min",
        /// The greatest; the identity is minus infinity, or the smallest integer.
        Max = "max",
    }
}
