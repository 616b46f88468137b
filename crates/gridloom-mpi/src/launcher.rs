//! Which launcher started this process, and so which MPI library belongs with it.

use std::path::PathBuf;
use std::{env, fs};

const OPEN_MPI: &[&str] = &["libmpi.so.40"];
const MPICH: &[&str] = &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi_abi.so.1"];
const ANY: &[&str] = &[
    "libmpi.so.40",
    "libmpi.so.12",
    "libmpich.so.12",
    "libmpi_cray.so.12",
    "libmpi_abi.so.1",
    "libmpi.so",
];

/// The launcher of this process, as its environment tells.
#[derive(Debug, Clone, Copy)]
pub struct Launcher {
    /// The launcher's family, for messages.
    pub name: &'static str,
    /// How many ranks it started, where it says so.
    pub ranks: Option<usize>,
    libraries: &'static [&'static str],
}

impl Launcher {
    /// `None` when this process was started by hand.
    pub fn detect() -> Option<Self> {
        let number = |variable| env::var(variable).ok()?.parse::<usize>().ok();
        let launcher = |name, ranks, libraries| Some(Launcher { name, ranks, libraries });
        // A step of one task is usually an interactive shell, not an MPI job.
        let slurm_tasks = number("SLURM_STEP_NUM_TASKS").filter(|&tasks| tasks > 1);
        if let ranks @ Some(_) = number("OMPI_COMM_WORLD_SIZE") {
            launcher("Open MPI's mpirun", ranks, OPEN_MPI)
        } else if let ranks @ Some(_) = number("PMI_SIZE") {
            launcher("an MPICH-style mpiexec", ranks, MPICH)
        } else if slurm_tasks.is_some() {
            launcher("Slurm's srun", slurm_tasks, ANY)
        } else if number("PALS_RANKID").is_some() {
            launcher("Cray's mpiexec", None, MPICH)
        } else if number("PMIX_RANK").is_some() {
            launcher("a PMIx launcher", None, ANY)
        } else {
            None
        }
    }
}

/// The libraries to try, best first: those installed beside the launcher, then the system's.
pub(crate) fn library_candidates() -> Vec<PathBuf> {
    let Some(launcher) = Launcher::detect() else {
        return ANY.iter().map(PathBuf::from).collect();
    };
    let parent = format!("/proc/{}/exe", std::os::unix::process::parent_id());
    let folder = fs::read_link(parent)
        .ok()
        .and_then(|program| Some(program.parent()?.parent()?.join("lib")));
    let beside = folder
        .iter()
        .flat_map(|folder| launcher.libraries.iter().map(|name| folder.join(name)))
        .filter(|path| path.exists());
    beside.chain(launcher.libraries.iter().map(PathBuf::from)).collect()
}
