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
    /// How values are combined.
    #[doc(hidden)]
    pub operator: Operator,
    /// Whether [`transposed`](Self::transposed) was called.
    #[doc(hidden)]
    pub is_transposed: bool,
    /// The values in each entry.
    #[doc(hidden)]
    pub components: usize,
}

impl From<Operator> for Reduction {
    fn from(operator: Operator) -> Reduction {
        Reduction { operator, is_transposed: false, components: 1 }
    }
}

impl Reduction {
    /// Combines all members of each group, and writes only to the unflagged members.
    pub fn transposed(self) -> Reduction {
        Reduction { is_transposed: true, ..self }
    }

    /// Takes each entry as `components` values side by side, and combines each component on its
    /// own.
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
