//! A number that names the type, operator and components of a gather-scatter's run. It begins every
//! message, so that ranks that apply different ones find out.

use std::fmt;

use crate::error::require;
use crate::{Dtype, Operator, Result};

const MOST_COMPONENTS: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Signature(pub u32);

impl Signature {
    /// `components` counts the values of one entry in all arrays together.
    pub fn checked(dtype: Dtype, operator: Operator, components: usize) -> Result<Signature> {
        require!(
            (1..=MOST_COMPONENTS).contains(&components),
            "an entry must have 1 to {MOST_COMPONENTS} components in all, not {components}"
        );
        require!(
            operator == Operator::Add || !dtype.is_complex(),
            "{dtype} values can only be added, not combined by {operator}"
        );
        Ok(Signature((components as u32) << 8 | (dtype as u32) << 2 | operator as u32))
    }

    /// None if the number is no signature, as in a message of another call.
    fn dtype(self) -> Option<Dtype> {
        Dtype::ALL.get((self.0 >> 2 & 63) as usize).copied()
    }

    /// The bytes of one entry in a message.
    pub fn record_bytes(self) -> usize {
        (self.0 >> 8) as usize * self.dtype().map_or(0, Dtype::size)
    }

    /// The values of an entry in words, such as `3 float64 an entry`.
    pub fn values(self) -> String {
        match (self.dtype(), self.0 >> 8) {
            (None, _) | (_, 0) => "something else".into(),
            (Some(dtype), 1) => dtype.to_string(),
            (Some(dtype), count) => format!("{count} {dtype} an entry"),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.record_bytes() > 0 {
            write!(f, "{} to ", Operator::ALL[(self.0 & 3) as usize])?;
        }
        f.write_str(&self.values())
    }
}
