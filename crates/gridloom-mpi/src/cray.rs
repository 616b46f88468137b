//! Cray MPICH's GPU transport library, which Cray's compilers link into a program beside MPI.

use std::env;
use std::path::PathBuf;

use crate::environment::number;
use crate::search::open;
use crate::{Error, Result, loaded};

const PREFIX: &str = "libmpi_gtl_";
/// The endings of the library's name for NVIDIA's, AMD's and Intel's GPUs. Each loads only where
/// that maker's runtime is installed.
const SUFFIXES: [&str; 3] = ["cuda.so", "hsa.so", "ze.so"];

/// Loads the transport library if `MPICH_GPU_SUPPORT_ENABLED` asks for one and none is there yet.
pub(crate) fn load_gpu_transport() -> Result<()> {
    let is_there = || loaded::paths().iter().any(|path| path.to_string_lossy().contains(PREFIX));
    if number("MPICH_GPU_SUPPORT_ENABLED").unwrap_or(0) == 0 || is_there() {
        return Ok(());
    }
    let own = env::var_os("CRAY_MPICH_ROOTDIR").map(|root| PathBuf::from(root).join("gtl/lib"));
    let mut first_failure = None;
    for folder in own.into_iter().chain([PathBuf::new()]) {
        for suffix in SUFFIXES {
            match open(&folder.join(format!("{PREFIX}{suffix}"))) {
                Ok(transport) => {
                    // MPI looks the transport up by name, so it stays loaded.
                    transport.into_raw();
                    return Ok(());
                }
                Err(cause) => first_failure = first_failure.or(Some(cause)),
            }
        }
    }
    Err(Error(format!(
        "MPICH_GPU_SUPPORT_ENABLED is set, but Cray's GPU transport library cannot be loaded ({}); \
         put its folder in LD_LIBRARY_PATH, or set MPICH_GPU_SUPPORT_ENABLED=0",
        first_failure.unwrap_or_default()
    )))
}

/// Returns an error if this is Cray MPICH and its transport library cannot be loaded, since it
/// would abort in `MPI_Init`. Other MPIs need none.
pub(crate) fn require_gpu_transport(mpi_version: &str) -> Result<()> {
    let is_crays = mpi_version.to_uppercase().contains("CRAY MPICH");
    if is_crays { load_gpu_transport() } else { Ok(()) }
}
