//! The modes of compression, and their names.

use std::fmt;
use std::str::FromStr;

use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// How [zfp](https://zfp.io) compresses what travels between ranks.
///
/// Real and imaginary parts count as separate values. A piece of a message that would not shrink,
/// or that holds NaN or infinity, travels raw. As text: `lossless`, `rate:16`, `precision:24` or
/// `accuracy:1e-8`.
///
/// ```
/// use gridloom::{Communicator, Compression, Redistribute};
///
/// let ratios = Communicator::threads(2, |comm| {
///     let builder = Redistribute::<f64>::transpose(&[128, 128], 1, 0).comm(comm);
///     let mut plan = builder.compression(Compression::Accuracy(1e-6)).build()?;
///     let rows = plan.source().tabulate(|index| (0.01 * index[1] as f64).sin())?;
///     plan.run(&rows, &mut plan.allocate_target()?)?;
///     gridloom::Result::Ok(plan.report().exchanges[0].compression_ratio)
/// })?;
/// assert!(ratios[0].clone()? > Some(2.0));
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Compression {
    /// Every bit arrives.
    Lossless,
    /// About this many bits travel for each value, from 1 to 64.
    Rate(f64),
    /// This many bit planes of each block travel, from 1 to 64, which bounds the relative error.
    Precision(u32),
    /// No value that travels changes by more than this.
    Accuracy(f64),
}

impl Compression {
    /// Returns the mode, or an error if its parameter is out of range.
    #[doc(hidden)]
    pub fn checked(self) -> Result<Compression> {
        let (is_valid, rule) = match self {
            Compression::Lossless => (true, ""),
            Compression::Rate(bits) => ((1.0..=64.0).contains(&bits), "1 to 64 bits"),
            Compression::Precision(bits) => ((1..=64).contains(&bits), "1 to 64 bits"),
            Compression::Accuracy(error) => (error > 0.0 && error.is_finite(), "a positive error"),
        };
        require!(is_valid, "compression {self} is not valid: it takes {rule}");
        Ok(self)
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Compression::Lossless => write!(f, "lossless"),
            Compression::Rate(bits) => write!(f, "rate:{bits}"),
            Compression::Precision(bits) => write!(f, "precision:{bits}"),
            Compression::Accuracy(error) => write!(f, "accuracy:{error:e}"),
        }
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Compression> {
        let plain = text.trim().to_ascii_lowercase();
        let parsed = match plain.split_once(':').map(|(mode, value)| (mode.trim(), value.trim())) {
            None if plain == "lossless" => Some(Compression::Lossless),
            Some(("rate", bits)) => bits.parse().ok().map(Compression::Rate),
            Some(("precision", bits)) => bits.parse().ok().map(Compression::Precision),
            Some(("accuracy", error)) => error.parse().ok().map(Compression::Accuracy),
            _ => None,
        };
        let choices = "lossless, rate:BITS, precision:BITS, accuracy:ERROR";
        let unknown = || format!("unknown compression {text:?}; choose from {choices}");
        parsed.ok_or_else(|| ErrorKind::InvalidArgument.error(unknown()))?.checked()
    }
}
