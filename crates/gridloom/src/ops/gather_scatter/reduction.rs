//! What one run does, and to what kind of values.

use std::fmt;

use crate::error::require;
use crate::{Dtype, Operator, Result};

const MOST_COMPONENTS: usize = 1 << 20;

/// An [`Operator`], with how it applies. An operator alone stands for the plain case.
///
/// ```
/// use gridloom::{GatherScatter, Operator};
///
/// let mut plan = GatherScatter::builder(&[7, -7]).build()?;
/// let mut vectors = [1, 10, 2, 20];
/// plan.apply(&mut vectors, Operator::Add.transposed().interleaved(2))?;
/// assert_eq!(vectors, [3, 30, 2, 20]);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Reduction {
    pub(super) operator: Operator,
    pub(super) is_transposed: bool,
    pub(super) components: usize,
}

impl From<Operator> for Reduction {
    fn from(operator: Operator) -> Reduction {
        Reduction { operator, is_transposed: false, components: 1 }
    }
}

impl Reduction {
    /// Combines all members of each group, and writes only to the unflagged.
    pub fn transposed(self) -> Reduction {
        Reduction { is_transposed: true, ..self }
    }

    /// For arrays in which each entry has this many values side by side, each combined apart.
    pub fn interleaved(self, components: usize) -> Reduction {
        Reduction { components, ..self }
    }
}

impl Operator {
    /// See [`Reduction::transposed`].
    pub fn transposed(self) -> Reduction {
        Reduction::from(self).transposed()
    }

    /// See [`Reduction::interleaved`].
    pub fn interleaved(self, components: usize) -> Reduction {
        Reduction::from(self).interleaved(components)
    }
}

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
