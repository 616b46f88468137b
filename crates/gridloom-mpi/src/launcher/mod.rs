//! Which launcher started this process, and the process's place in the job, from the environment.

mod slurm;

pub(crate) use slurm::SRUN;

use crate::Abi;
use crate::environment::{is_set, number, text};

/// The advice that ends every message about a launcher that cannot be used.
pub(crate) const HOW_TO_RUN_ALONE: &str = "to run this process alone, set GRIDLOOM_LAUNCHER=none";

/// The launcher of this process. Each number is `None` where the launcher does not give it.
#[derive(Debug, Clone, Default)]
pub struct Launcher {
    /// The launcher's family, for messages.
    pub name: &'static str,
    /// This process's number in the job.
    pub rank: Option<usize>,
    /// How many ranks the launcher started.
    pub ranks: Option<usize>,
    /// This process's number among the job's ranks on its node.
    pub node_rank: Option<usize>,
    /// How many ranks the launcher started on this node.
    pub node_ranks: Option<usize>,
    /// The ABI of the MPI that the launcher belongs to. A batch system's launcher belongs to none.
    pub(crate) abi: Option<Abi>,
    /// The reason, if there is one, why no MPI could join this process to the others.
    pub(crate) obstacle: Option<String>,
}

impl Launcher {
    /// Finds the launcher from the environment alone. `None` if this process was started by hand,
    /// or `GRIDLOOM_LAUNCHER` is `none`.
    pub fn detect() -> Option<Self> {
        let unknown = || Launcher { name: "an unknown launcher", ..Launcher::default() };
        match text("GRIDLOOM_LAUNCHER").map(|choice| choice.to_lowercase()).as_deref() {
            None | Some("auto") => Self::from_variables(),
            Some("none") => None,
            Some("mpi") => {
                Some(Launcher { obstacle: None, ..Self::from_variables().unwrap_or_else(unknown) })
            }
            Some(other) => Some(Launcher {
                obstacle: Some(format!(
                    "GRIDLOOM_LAUNCHER={other:?} is not valid: choose from auto, none, mpi"
                )),
                ..unknown()
            }),
        }
    }

    /// A lower bound on the job's ranks. If it is over 1, this process is one of several.
    pub fn least_ranks(&self) -> usize {
        let above_rank = self.rank.map_or(1, |rank| rank.saturating_add(1));
        self.ranks.unwrap_or(1).max(above_rank).max(self.least_node_ranks())
    }

    /// A lower bound on the job's ranks on this node.
    pub fn least_node_ranks(&self) -> usize {
        self.node_ranks.unwrap_or(1).max(self.node_rank.map_or(1, |rank| rank.saturating_add(1)))
    }

    /// The ABI whose libraries are tried first. Open MPI speaks PMIx, and the MPICH family PMI.
    pub(crate) fn preferred_abi(&self) -> Abi {
        let is_pmi = ["PMI_RANK", "PMI_SIZE", "PMI_FD", "PMI_PORT", "PALS_APID"].map(is_set);
        let is_pmi = is_pmi.contains(&true) && !is_set("PMIX_RANK");
        self.abi.unwrap_or(if is_pmi { Abi::Mpich } else { Abi::OpenMpi })
    }

    /// An MPI's own launcher often runs inside a batch system's, whose variables it passes on, so
    /// the inner one is looked for first.
    fn from_variables() -> Option<Self> {
        let found = |family: &Family| family.launcher();
        if let Some(launcher) = INNER.iter().find_map(found) {
            return Some(launcher);
        }
        if let Some(step) = slurm::step() {
            // Each task of the step may be a `torchrun` with several processes.
            if let Some(inner) = without_mpi().filter(|it| it.least_ranks() > step.least_ranks()) {
                return Some(inner);
            }
            // A step of one task is usually an interactive shell, which MPI could serve only once.
            return Some(step).filter(|step| step.least_ranks() > 1);
        }
        OUTER.iter().find_map(found).or_else(without_mpi)
    }
}

/// The variables by which one kind of launcher is known. In each list, the first that is set
/// counts.
struct Family {
    name: &'static str,
    abi: Option<Abi>,
    /// Variables of which any one shows that this launcher started the process.
    markers: &'static [&'static str],
    rank: &'static [&'static str],
    ranks: &'static [&'static str],
    node_rank: &'static [&'static str],
    node_ranks: fn() -> Option<usize>,
}

/// A launcher that is known only by the PMI protocol. Other families take their defaults from it.
const PMI: Family = Family {
    name: "a PMI launcher",
    abi: None,
    markers: &["PMI_SIZE", "PMI_RANK", "PMI_FD", "PMI_PORT"],
    rank: &["PMI_RANK", "PMI_ID", "PMIX_RANK"],
    ranks: &["PMI_SIZE"],
    node_rank: &["PMI_LOCAL_RANK"],
    node_ranks: || number("PMI_LOCAL_SIZE"),
};

/// A launcher that is known only by the PMIx protocol.
const PMIX: Family = Family {
    name: "a PMIx launcher",
    abi: None,
    markers: &["PMIX_RANK", "PMIX_NAMESPACE"],
    rank: &["PMIX_RANK"],
    ranks: &[],
    node_rank: &[],
    node_ranks: || None,
};

/// The launchers that may run inside a step of Slurm's.
const INNER: &[Family] = &[
    Family {
        name: "Open MPI's mpirun",
        abi: Some(Abi::OpenMpi),
        markers: &["OMPI_COMM_WORLD_SIZE"],
        rank: &["OMPI_COMM_WORLD_RANK"],
        ranks: &["OMPI_COMM_WORLD_SIZE"],
        node_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        node_ranks: || number("OMPI_COMM_WORLD_LOCAL_SIZE"),
    },
    Family {
        name: "MVAPICH's mpirun_rsh",
        abi: Some(Abi::Mpich),
        markers: &["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
        rank: &["MV2_COMM_WORLD_RANK"],
        ranks: &["MV2_COMM_WORLD_SIZE"],
        node_rank: &["MV2_COMM_WORLD_LOCAL_RANK"],
        node_ranks: || number("MV2_COMM_WORLD_LOCAL_SIZE"),
    },
    Family {
        name: "an MPICH-style mpiexec",
        abi: Some(Abi::Mpich),
        markers: &["MPI_LOCALRANKID"],
        node_rank: &["MPI_LOCALRANKID"],
        node_ranks: || number("MPI_LOCALNRANKS"),
        ..PMI
    },
    Family { name: "PRRTE's prterun", markers: &["PRTE_LAUNCHED"], ..PMIX },
    Family {
        name: "Flux",
        abi: None,
        markers: &["FLUX_TASK_RANK"],
        rank: &["FLUX_TASK_RANK"],
        ranks: &["FLUX_JOB_SIZE"],
        node_rank: &["FLUX_TASK_LOCAL_ID"],
        node_ranks: || number("FLUX_JOB_SIZE")?.checked_div(number("FLUX_JOB_NNODES")?),
    },
];

/// The launchers whose variables `srun` sets too, or that never run inside it.
const OUTER: &[Family] = &[
    Family {
        name: "Cray's mpiexec",
        abi: Some(Abi::Mpich),
        markers: &["PALS_RANKID"],
        rank: &["PALS_RANKID"],
        node_rank: &["PALS_LOCAL_RANKID"],
        node_ranks: || number("PALS_LOCAL_SIZE"),
        ..PMI
    },
    Family {
        name: "Cray's aprun",
        abi: Some(Abi::Mpich),
        markers: &["ALPS_APP_PE"],
        rank: &["ALPS_APP_PE"],
        ..PMI
    },
    Family {
        name: "IBM's jsrun",
        abi: Some(Abi::OpenMpi),
        markers: &["JSM_NAMESPACE_RANK"],
        rank: &["JSM_NAMESPACE_RANK"],
        ranks: &["JSM_NAMESPACE_SIZE"],
        node_rank: &["JSM_NAMESPACE_LOCAL_RANK"],
        node_ranks: || number("JSM_NAMESPACE_LOCAL_SIZE"),
    },
    PMI,
    PMIX,
];

impl Family {
    fn launcher(&self) -> Option<Launcher> {
        let first = |variables: &[&str]| variables.iter().copied().find_map(number);
        self.markers.iter().copied().any(is_set).then(|| Launcher {
            name: self.name,
            rank: first(self.rank),
            ranks: first(self.ranks),
            node_rank: first(self.node_rank),
            node_ranks: (self.node_ranks)(),
            abi: self.abi,
            obstacle: None,
        })
    }
}

/// `torchrun` and its like number their processes, but give MPI no way to find the others.
fn without_mpi() -> Option<Launcher> {
    let (rank, ranks) = (number("RANK")?, number("WORLD_SIZE").filter(|&ranks| ranks > 1)?);
    Some(Launcher {
        name: "a launcher that sets RANK and WORLD_SIZE",
        rank: Some(rank),
        ranks: Some(ranks),
        node_rank: number("LOCAL_RANK"),
        node_ranks: number("LOCAL_WORLD_SIZE"),
        abi: None,
        obstacle: Some(format!(
            "RANK and WORLD_SIZE say that this is one of {ranks} processes, but no launcher of \
             MPI's started them; use mpirun or srun, or, {HOW_TO_RUN_ALONE}"
        )),
    })
}
