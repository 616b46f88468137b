//! How one run of a gather-scatter combines its values.

use crate::Operator;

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
    #[doc(hidden)]
    pub operator: Operator,
    #[doc(hidden)]
    pub is_transposed: bool,
    #[doc(hidden)]
    pub components: usize,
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
