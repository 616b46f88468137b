//! The options that every plan takes, and the `GRIDLOOM_*` variables that give their defaults.

use std::env;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use crate::error::require;
use crate::{ErrorKind, Result};

const DEFAULT_MESSAGE_BYTES: usize = 1 << 30;
/// MPI counts are 32-bit.
const LARGEST_MESSAGE_BYTES: usize = i32::MAX as usize;
const MOST_THREADS: usize = 4096;

/// Declares an option's choices with the names that commands and variables use for them.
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

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $($type::$variant => $name,)* })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text {
                    $($name => Ok($type::$variant),)*
                    _ => Err($crate::ErrorKind::InvalidArgument.error(format!(
                        "unknown {} {text:?}; choose from {}", $what, [$($name),*].join(", ")
                    ))),
                }
            }
        }
    };
}
pub(crate) use choices;

choices! {
    /// How data travels between ranks.
    pub enum Method("method") {
        /// `shared` where it can be had, else `p2p`.
        #[default]
        Auto = "auto",
        /// The sender writes into the receiver's shared memory; messages travel between nodes.
        Shared = "shared",
        /// Point-to-point messages, each chunk sent while the next is computed.
        P2p = "p2p",
    }
}

choices! {
    /// The instruction set of gridloom's own kernels.
    pub enum Simd("instruction set") {
        /// Plain Rust, for any processor.
        #[default]
        Portable = "portable",
        /// AVX2 and FMA on x86-64.
        Avx2 = "avx2",
        /// NEON on AArch64.
        Neon = "neon",
    }
}

impl Simd {
    pub(crate) fn is_available(self) -> bool {
        match self {
            Simd::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Simd::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "aarch64")]
            Simd::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }

    /// The instruction sets of this processor, best last.
    pub(crate) fn available() -> impl Iterator<Item = Simd> {
        let all = [Simd::Portable, Simd::Avx2, Simd::Neon];
        all.into_iter().filter(|simd| simd.is_available())
    }

    /// `GRIDLOOM_SIMD`, else the best that the processor has.
    pub(crate) fn chosen() -> Result<Simd> {
        let best = Simd::available().last().unwrap_or_default();
        let simd = variable("GRIDLOOM_SIMD")?.unwrap_or(best);
        require!(simd.is_available(), "GRIDLOOM_SIMD: this processor does not have {simd}");
        Ok(simd)
    }
}

/// The options that every plan takes.
///
/// An option left unset comes from its `GRIDLOOM_*` variable, else from its default. All but
/// `threads` must be the same on every rank.
///
/// ```
/// use gridloom::{Fft, Method, Options};
///
/// let options = Options::new().method(Method::P2p).threads(1);
/// let fft = Fft::<f64>::builder(&[16, 16]).options(options).build()?;
/// assert_eq!(fft.threads(), 1);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Options {
    method: Option<Method>,
    threads: Option<usize>,
    max_message_bytes: Option<usize>,
    ranks_per_node: Option<usize>,
}

impl Options {
    /// Every option unset.
    pub fn new() -> Self {
        Self::default()
    }

    /// How data travels between ranks (`GRIDLOOM_METHOD`). Default: `auto`.
    #[must_use]
    pub fn method(mut self, method: Method) -> Self {
        self.method = Some(method);
        self
    }

    /// The most threads that this rank uses (`GRIDLOOM_THREADS`). Default: the cores that it may
    /// run on, shared fairly with the other ranks of its node.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Longer messages travel in pieces (`GRIDLOOM_MAX_MESSAGE_BYTES`). Default: 1 GiB.
    #[must_use]
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.max_message_bytes = Some(bytes);
        self
    }

    /// Lets only groups of this many consecutive ranks share memory, as if each group had a node
    /// of its own (`GRIDLOOM_RANKS_PER_NODE`). Default: the real nodes.
    #[must_use]
    pub fn ranks_per_node(mut self, ranks: usize) -> Self {
        self.ranks_per_node = Some(ranks);
        self
    }

    /// Fills in what is unset and checks the values. `cores` is this rank's share of its node.
    pub(crate) fn resolve(&self, cores: usize) -> Result<Settings> {
        let method = self.method.or(variable("GRIDLOOM_METHOD")?);
        let threads = count("threads", self.threads, MOST_THREADS)?;
        let bytes = self.max_message_bytes;
        let bytes = count("max_message_bytes", bytes, LARGEST_MESSAGE_BYTES)?;
        let ranks = count("ranks_per_node", self.ranks_per_node, usize::MAX)?;
        Ok(Settings {
            method: method.unwrap_or_default(),
            threads: threads.unwrap_or(cores),
            max_message_bytes: bytes.unwrap_or(DEFAULT_MESSAGE_BYTES),
            ranks_per_node: ranks,
            simd: Simd::chosen()?,
        })
    }
}

/// [`Options`] with every value decided and checked.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub method: Method,
    pub threads: usize,
    pub max_message_bytes: usize,
    pub ranks_per_node: Option<usize>,
    pub simd: Simd,
}

impl Settings {
    /// The values that must not differ between ranks.
    pub fn shared_by_ranks(&self) -> [(&'static str, String); 3] {
        [
            ("method", self.method.to_string()),
            ("max_message_bytes", self.max_message_bytes.to_string()),
            ("ranks_per_node", format!("{:?}", self.ranks_per_node)),
        ]
    }
}

/// The MPI library that the user has named.
pub(crate) fn mpi_library() -> Option<PathBuf> {
    let path = env::var_os("GRIDLOOM_LIBMPI");
    path.filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// A positive option, or else the variable of the same name.
fn count(option: &str, given: Option<usize>, most: usize) -> Result<Option<usize>> {
    let name = format!("GRIDLOOM_{}", option.to_uppercase());
    let from_variable = variable::<NonZeroUsize>(&name)?.map(NonZeroUsize::get);
    let source = if given.is_some() { option } else { &name };
    let value = given.or(from_variable);
    if let Some(value) = value {
        require!(value > 0, "{source} must be at least 1");
        require!(value <= most, "{source} is {value}; the limit is {most}");
    }
    Ok(value)
}

/// An empty variable counts as unset, as job scripts often leave them.
fn variable<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let text = env::var_os(name).unwrap_or_default();
    let text = text.to_string_lossy();
    let parsed = (!text.is_empty()).then(|| text.parse());
    parsed.transpose().map_err(|error| {
        ErrorKind::InvalidArgument.error(format!("{name}={text:?} is not valid: {error}"))
    })
}
