//! The limits that OpenMP's and Slurm's variables put on the default number of threads.

use std::env;
use std::num::NonZeroUsize;

/// The most threads of a rank. `OMP_NUM_THREADS` lists a number for each level, outermost first.
pub(super) fn openmp_threads() -> Option<usize> {
    ["OMP_NUM_THREADS", "OMP_THREAD_LIMIT"].into_iter().filter_map(first_count).min()
}

/// The cores that Slurm has granted this process, which it need not have bound it to.
pub(crate) fn slurm_cores() -> Option<usize> {
    first_count("SLURM_CPUS_PER_TASK")
}

/// The first number in a variable's list. The variable is not gridloom's, so a bad value is ignored
/// and left for its owner to report.
fn first_count(name: &str) -> Option<usize> {
    env::var(name).ok()?.split(',').next()?.trim().parse().ok().map(NonZeroUsize::get)
}
