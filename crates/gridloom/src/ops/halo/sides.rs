//! The sides of a box whose ghosts take part in a run.

use std::fmt;

use crate::Result;
use crate::error::require;
use crate::layout::{ByAxis, MAX_AXES};

/// A choice among the low and the high side of each axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GhostSides {
    axes: usize,
    pairs: [(bool, bool); MAX_AXES],
}

impl GhostSides {
    /// Takes a (low, high) pair for each of an array's `axes`, with the slowest axis first.
    pub fn new(pairs: &[(bool, bool)], axes: usize) -> Result<GhostSides> {
        require!(
            pairs.len() == axes && axes <= MAX_AXES,
            "the sides need a low and a high entry for each of the {axes} axes"
        );
        let pairs = std::array::from_fn(|axis| pairs.get(axis).copied().unwrap_or_default());
        Ok(GhostSides { axes, pairs })
    }

    pub(crate) fn pairs(&self) -> &[(bool, bool)] {
        &self.pairs[..self.axes]
    }

    /// Whether no side is left out.
    pub(crate) fn are_all(&self) -> bool {
        self.pairs().iter().all(|&(low, high)| low && high)
    }
}

impl fmt::Display for GhostSides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (low, high): (Vec<_>, Vec<_>) = self.pairs().iter().copied().unzip();
        write!(f, "low {:?} and high {:?}", ByAxis(&low), ByAxis(&high))
    }
}
