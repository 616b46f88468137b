//! What one run does, and to what kind of values.

use std::fmt;

use crate::error::require;
use crate::{Dtype, Operator, Reduction, Result};

const MOST_COMPONENTS: usize = 1 << 20;

/// What the records of a run are. It leads every message, so that ranks that differ find out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Signature(pub u32);

impl Signature {
    pub fn checked(dtype: Dtype, reduction: Reduction, arrays: usize) -> Result<Signature> {
        let (operator, components) =
            (reduction.operator, reduction.components.saturating_mul(arrays));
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

    fn dtype(self) -> Option<Dtype> {
        Dtype::ALL.get((self.0 >> 2 & 63) as usize).copied()
    }

    pub fn record_bytes(self) -> usize {
        (self.0 >> 8) as usize * self.dtype().map_or(0, Dtype::size)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.dtype(), self.0 >> 8, Operator::ALL[(self.0 & 3) as usize]) {
            (None, ..) | (_, 0, _) => f.write_str("something else"),
            (Some(dtype), 1, operator) => write!(f, "{operator} to {dtype}"),
            (Some(dtype), count, operator) => write!(f, "{operator} to {count} {dtype} an entry"),
        }
    }
}
