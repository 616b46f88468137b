//! The arguments that all plans have, and the ranks' agreement on them.

use crate::options::{Settings, given};
use crate::transport::Context;
use crate::{Communicator, Compression, Dtype, Options, Result, Workspace};

#[derive(Debug, Clone, Default)]
pub(super) struct Common {
    pub comm: Option<Communicator>,
    pub options: Options,
    pub workspace: Option<Workspace>,
    pub compression: Option<(Compression, Dtype)>,
}

/// From here on the arguments are the same everywhere, and so is any error about them.
pub(super) struct Agreed {
    pub comm: Communicator,
    pub settings: Settings,
    workspace: Workspace,
    /// The most threads of any rank.
    pub most_threads: usize,
}

impl Common {
    /// Compares these arguments, and the operation's `own`, between the ranks. Collective.
    pub fn agree(&self, own: &[(&str, String)]) -> Result<Agreed> {
        let comm = self.comm.clone().unwrap_or_else(Communicator::solo);
        let settings = comm.agree(self.options.resolve(comm.node().cores))?;
        let compression = self.compression.map(|(how, dtype)| format!("{how} of {dtype}"));
        let common = [
            ("compression", compression.unwrap_or_else(|| given(&self.compression))),
            ("workspace", Workspace::kind(self.workspace.as_ref())),
        ];
        comm.require_same(&[own, &common, &settings.shared_by_ranks()].concat())?;
        self.compression.map(|(compression, _)| compression.checked()).transpose()?;
        self.workspace.iter().try_for_each(|workspace| workspace.require_one_each(&comm))?;
        Ok(Agreed {
            most_threads: comm.largest(settings.threads)?,
            workspace: self.workspace.clone().unwrap_or_default(),
            comm,
            settings,
        })
    }
}

/// The public methods of a builder whose [`Common`] is at this path.
macro_rules! common_arguments {
    ($($field:ident).+) => {
        /// The ranks that work together. Default: this process alone.
        pub fn comm(mut self, comm: &$crate::Communicator) -> Self {
            self.$($field).+.comm = Some(comm.clone());
            self
        }

        /// The method, effort and other options common to all plans.
        pub fn options(mut self, options: $crate::Options) -> Self {
            self.$($field).+.options = options;
            self
        }

        /// Stages data in this workspace. Default: in one of the plan's own.
        pub fn workspace(mut self, workspace: &$crate::Workspace) -> Self {
            self.$($field).+.workspace = Some(workspace.clone());
            self
        }
    };
}
pub(super) use common_arguments;

impl Agreed {
    pub fn context(&self) -> Context<'_> {
        Context { comm: &self.comm, settings: &self.settings, workspace: &self.workspace }
    }
}
