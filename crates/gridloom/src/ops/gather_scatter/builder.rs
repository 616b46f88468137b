//! The arguments of a gather-scatter, checked alike on every rank.

use std::sync::Arc;

use super::lists::Lists;
use super::plan::GatherScatterPlan;
use super::problem::GatherScatterProblem;
use super::{GatherScatter, ids, lists};
use crate::Result;
use crate::error::require;
use crate::ops::common::{Common, common_arguments};
use crate::tune::{self, Tuned};

/// The arguments of a [`GatherScatter`], from [`GatherScatter::builder`] or
/// [`GatherScatter::from_lists`].
///
/// ```
/// let plan = gridloom::GatherScatter::builder(&[7, 8, 7]).unique().build()?;
/// assert_eq!(plan.flags(), [false, false, true]);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct GatherScatterBuilder<'a> {
    pub(crate) common: Common,
    connectivity: Connectivity<'a>,
    unique: bool,
}

/// How the caller has said which entries belong together.
#[derive(Debug, Clone)]
pub(super) enum Connectivity<'a> {
    Ids(&'a [i64]),
    /// The number of entries, and the sends and the receives unless there was no memory to copy them.
    Lists(usize, Result<Arc<[Lists; 2]>>),
}

impl<'a> GatherScatterBuilder<'a> {
    pub(super) fn new(connectivity: Connectivity<'a>) -> Self {
        GatherScatterBuilder { common: Common::default(), connectivity, unique: false }
    }

    common_arguments!(common);

    /// Flags all members of each group but one: the first by rank and index, among the unflagged
    /// if there are any. [`flags`](GatherScatter::flags) tells which.
    pub fn unique(mut self) -> Self {
        self.unique = true;
        self
    }

    /// Makes the plan. Collective: it fails on all ranks or on none.
    pub fn build(self) -> Result<GatherScatter> {
        let source = if let Connectivity::Ids(_) = self.connectivity { "ids" } else { "lists" };
        let agreed = self.common.agree(&[
            ("the operation", format!("a gather-scatter by {source}")),
            ("unique", self.unique.to_string()),
        ])?;
        let (comm, cap) = (&agreed.comm, agreed.settings.max_message_bytes);
        comm.require_given("a gather-scatter")?;
        let topology = match &self.connectivity {
            Connectivity::Ids(ids) => ids::topology(comm, ids, self.unique, cap)?,
            Connectivity::Lists(len, lists) => {
                require!(!self.unique, "unique needs ids, since lists flag nothing");
                lists::topology(comm, *len, &*comm.agree(lists.clone())?, cap)?
            }
        };
        let problem =
            GatherScatterProblem { topology: Arc::new(topology), record_bytes: size_of::<f64>() };
        let Tuned { program, choices, report } = tune::plan(&problem, &agreed.context())?;
        let plan = agreed.plan(program, report, || format!("gather-scatter by {source}"));
        Ok(GatherScatter { inner: GatherScatterPlan { plan, problem, choices, agreed, dot: None } })
    }
}
