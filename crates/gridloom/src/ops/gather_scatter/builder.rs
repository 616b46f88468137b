//! The arguments of a gather-scatter, and a gather-scatter as the tuner sees it.

use std::sync::Arc;

use super::groups::{Groups, Uploaded};
use super::lists::Lists;
use super::tables::Topology;
use super::{GatherScatter, ids, lists};
use crate::error::require;
use crate::exchange::{Context, ExchangeSpec};
use crate::ops::common::{Common, common_arguments};
use crate::ops::flight::{Handle, Program};
use crate::tune::{self, Choices, Tunable, Tuned, digest};
use crate::{Communicator, Result};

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
    common: Common,
    given: Given<'a>,
    unique: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Given<'a> {
    Ids(&'a [i64]),
    /// The number of entries, and the sends and the receives unless there was no memory to copy them.
    Lists(usize, Result<Arc<[Lists; 2]>>),
}

impl<'a> GatherScatterBuilder<'a> {
    pub(super) fn new(given: Given<'a>) -> Self {
        GatherScatterBuilder { common: Common::default(), given, unique: false }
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
        let source = if let Given::Ids(_) = self.given { "ids" } else { "lists" };
        let agreed = self.common.agree(&[
            ("the operation", format!("a gather-scatter by {source}")),
            ("unique", self.unique.to_string()),
        ])?;
        let (comm, cap) = (&agreed.comm, agreed.settings.max_message_bytes);
        comm.require_given("a gather-scatter")?;
        let topology = match &self.given {
            Given::Ids(ids) => ids::topology(comm, ids, self.unique, cap)?,
            Given::Lists(len, lists) => {
                require!(!self.unique, "unique needs ids, since lists flag nothing");
                lists::topology(comm, *len, &*comm.agree(lists.clone())?, cap)?
            }
        };
        let uploaded = crate::backend::cuda::CudaBackend::of(agreed.context().backend)
            .map(|cuda| comm.agree(Uploaded::new(&cuda, &topology)));
        let problem = Problem {
            topology: Arc::new(topology),
            uploaded: uploaded.transpose()?.map(Arc::new),
            record_bytes: size_of::<f64>(),
        };
        let Tuned { program, choices, report } = tune::plan(&problem, &agreed.context())?;
        Ok(GatherScatter { handle: Handle::new(program, report), problem, choices, agreed })
    }
}

#[derive(Clone)]
pub(super) struct Problem {
    pub topology: Arc<Topology>,
    pub uploaded: Option<Arc<Uploaded>>,
    /// The most that the values of one entry may take.
    pub record_bytes: usize,
}

impl Tunable for Problem {
    type Program = Program<Groups>;
    const IS_FLAT: bool = true;

    fn description(&self, comm: &Communicator) -> Result<String> {
        let sends = self.topology.tables.iter().flat_map(|tables| &tables.sends);
        let messages = sends.map(|(peer, records)| format!(" {peer}:{records}"));
        let own = self.topology.flags.len().to_string() + &messages.collect::<String>();
        Ok(format!("gather-scatter with entries and messages {}", digest(comm, &own)?))
    }

    fn bind(&self, context: &Context, choices: &Choices) -> Result<Self::Program> {
        let Problem { ref topology, record_bytes, .. } = *self;
        let cargos =
            topology.tables.iter().map(|t| Ok(ExchangeSpec::flat(t.pattern(), record_bytes)));
        let pool_len = topology.tables.iter().map(|tables| tables.pool_len).fold(0, usize::max);
        let work = Groups::new(context.comm, self, context.settings.threads);
        let mut program = Program::bind(context, choices, cargos, pool_len * record_bytes, work)?;
        program.exchanges.iter_mut().try_for_each(|one| one.compare_signatures(context.comm))?;
        Ok(program)
    }
}
