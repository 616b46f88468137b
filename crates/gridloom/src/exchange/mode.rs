//! The choices that the tuner makes for one exchange.

use std::fmt;

use crate::{Method, Permutation, Schedule};

/// How one exchange runs. Nothing in it is `auto`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mode {
    pub method: Method,
    pub schedule: Schedule,
    pub permutation: Permutation,
    /// Whether MPI's requests are made once and restarted in each run.
    pub persistent: bool,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Mode { method, schedule, permutation, persistent } = self;
        let persistent = if *persistent { ", persistent" } else { "" };
        write!(f, "{method}, {schedule}, permuted while {permutation}{persistent}")
    }
}
