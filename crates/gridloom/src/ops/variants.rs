//! The variants of a plan, such as those for other sides or numbers of fields. Each is made in the first
//! run that needs it.

use crate::{Communicator, Result};

/// Plans of type `P`, each with the key that says which runs it serves.
pub(crate) struct Variants<K, P>(pub Vec<(K, P)>);

impl<K: PartialEq, P> Variants<K, P> {
    /// Returns the index of the plan for `key`. If there is none yet, the ranks meet and `make` it, and
    /// `run` says what the key stands for, in the words that follow "its first". Collective.
    pub fn find_or_make(
        &mut self,
        comm: &Communicator,
        key: K,
        run: impl FnOnce(&K) -> String,
        make: impl FnOnce(&K) -> Result<P>,
    ) -> Result<usize> {
        if let Some(index) = self.0.iter().position(|(known, _)| *known == key) {
            return Ok(index);
        }
        comm.meet_to_grow(format!("is in its first {}", run(&key)))?;
        let plan = make(&key)?;
        self.0.push((key, plan));
        Ok(self.0.len() - 1)
    }
}
