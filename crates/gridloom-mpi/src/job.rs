//! The checks that MPI can join the job that the launcher started, and afterwards that it has.

use crate::environment::is_set;
use crate::launcher::{HOW_TO_RUN_ALONE, SRUN};
use crate::{Error, Launcher, Library, Result, cray};

/// Returns an error if initializing MPI would hang, abort or start a job of one rank.
pub(crate) fn check_before_init(library: &Library) -> Result<()> {
    let launcher = Launcher::detect().unwrap_or_default();
    if let Some(obstacle) = launcher.obstacle {
        return Err(Error(obstacle));
    }
    // Open MPI 4 ends the process in `MPI_Init` here, unless it was built for Slurm's old PMI-1,
    // so the advice cannot wait for an error.
    let has_protocol = ["PMIX_RANK", "PMI_RANK"].into_iter().any(is_set);
    let is_first_task = launcher.name == SRUN && launcher.rank == Some(0);
    if is_first_task && !has_protocol && library.is_open_mpi_before_5() {
        eprintln!(
            "gridloom: this Slurm step has neither PMIx nor PMI-2; if Open MPI fails to start, give \
             srun --mpi=pmix, or, {HOW_TO_RUN_ALONE}"
        );
    }
    cray::require_gpu_transport(&library.version())
}

/// Returns an error if MPI's world of `size` ranks is smaller than the launcher's job.
pub(crate) fn check_world_size(library: &Library, size: usize) -> Result<()> {
    let Some(launcher) = Launcher::detect().filter(|found| size < found.least_ranks()) else {
        return Ok(());
    };
    let (name, ranks) = (launcher.name, launcher.least_ranks());
    let bound = if launcher.ranks == Some(ranks) { "" } else { "at least " };
    let remedy = match name {
        SRUN => {
            "give srun the protocol that this MPI speaks, as --mpi=pmix or --mpi=pmi2, or set \
             GRIDLOOM_LIBMPI to another library"
        }
        _ => {
            "the launcher belongs to another MPI; use this library's launcher, or set \
             GRIDLOOM_LIBMPI to the launcher's library"
        }
    };
    Err(Error(format!(
        "{name} started {bound}{ranks} ranks but {} ({}) sees {size}: {remedy}; \
         {HOW_TO_RUN_ALONE}",
        library.version(),
        library.path(),
    )))
}
