//! What gridloom finds on this machine.

use gridloom_mpi::{Launcher, Library};

use crate::backend::cuda;
use crate::options;
use crate::{Communicator, Options, Result};

/// What gridloom would use here, for reports such as `gridloom info`. The texts are for people.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Machine {
    /// The MPI library with its ABI and file, or why there is none.
    pub mpi: Result<String>,
    /// The launcher that started this process, if one did.
    pub launcher: Option<String>,
    /// The instruction set of the tile copies.
    pub instruction_set: String,
    /// The model of each NVIDIA GPU that this process sees, or why it sees none.
    pub gpus: Result<Vec<String>>,
    /// The threads that this rank uses by default.
    pub threads: usize,
}

impl Machine {
    /// Looks around. Loads the MPI library if there is one, without initializing it.
    pub fn detect(comm: &Communicator) -> Result<Machine> {
        let library = Library::load(options::mpi_library().as_deref());
        let describe = |mpi: &Library| format!("{} ({}, {})", mpi.version(), mpi.abi(), mpi.path());
        Ok(Machine {
            mpi: library.map(describe).map_err(Into::into),
            launcher: Launcher::detect().map(|launcher| launcher.name.into()),
            instruction_set: options::chosen_simd()?.to_string(),
            gpus: cuda::gpu_models(),
            threads: Options::new().resolve(comm.node().cores)?.threads,
        })
    }
}
