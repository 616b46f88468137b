//! The real MPIs that tests run under, launched so that they stay on this host.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::NamedTempFile;

use crate::{Missing, environment, run};

/// An MPI installation and the way to launch it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mpi {
    /// Debian's Open MPI, over shared memory.
    OpenMpi,
    /// Debian's Open MPI over loopback TCP, with shared memory off in MPI and in gridloom.
    OpenMpiTcp,
    /// Debian's MPICH.
    Mpich,
    /// Debian's MPICH, pretending that the ranks are on two nodes.
    MpichNodes,
    /// MPICH 5 through its traditional library, found beside its launcher.
    Mpich5,
    /// MPICH 5 through the MPI-5 standard ABI.
    StandardAbi,
}

impl Mpi {
    /// Every installation and way to launch it.
    pub const ALL: [Mpi; 6] =
        [Mpi::OpenMpi, Mpi::OpenMpiTcp, Mpi::Mpich, Mpi::MpichNodes, Mpi::Mpich5, Mpi::StandardAbi];

    /// One installation for each ABI.
    pub const ABIS: [Mpi; 3] = [Mpi::OpenMpi, Mpi::Mpich, Mpi::StandardAbi];

    /// The command that starts `program` on `ranks` ranks.
    pub fn launch(self, ranks: usize, program: impl AsRef<OsStr>) -> Result<Command, Missing> {
        let mut command = Command::new(self.tool("mpiexec")?);
        if let Mpi::OpenMpi | Mpi::OpenMpiTcp = self {
            command
                .args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"])
                .env("OMPI_MCA_mpi_yield_when_idle", "1")
                .env("OMPI_MCA_pml", "ob1")
                .env("OMPI_MCA_btl", "self,vader")
                .env("OMPI_MCA_oob_tcp_if_include", "lo");
        } else {
            command
                .args(["-launcher", "fork", "-hosts", "127.0.0.1"])
                .arg("-genv")
                .args([OsStr::new("LD_PRELOAD"), yielding_library()?.as_ref()])
                .env("UCX_TLS", "self,sm")
                .env("FI_PROVIDER", "shm");
        }
        if self == Mpi::OpenMpiTcp {
            command
                .env("OMPI_MCA_btl", "self,tcp")
                .env("OMPI_MCA_btl_tcp_if_include", "lo")
                .env("GRIDLOOM_RANKS_PER_NODE", "1");
        }
        if self == Mpi::MpichNodes {
            command.env("MPIR_CVAR_NUM_CLIQUES", "2");
        }
        if self == Mpi::StandardAbi {
            command.env("GRIDLOOM_LIBMPI", self.library());
        }
        command.arg("-n").arg(ranks.to_string()).arg(program);
        Ok(command)
    }

    /// Compiles C against this MPI's header and library.
    pub fn compile(self, arguments: &[&str], output: &Path) -> Result<(), Missing> {
        let compiler = self.wrapper("mpicc")?;
        let compiled = run(Command::new(compiler).args(arguments).arg("-o").arg(output));
        if compiled.stderr.contains("mpi.h: No such file") {
            return Err(Missing(format!("the headers of {self:?}")));
        }
        compiled.success();
        Ok(())
    }

    /// The compiler wrapper `mpicc`, `mpicxx` or `mpifort`.
    pub fn wrapper(self, name: &str) -> Result<PathBuf, Missing> {
        self.tool(&if self == Mpi::StandardAbi { format!("{name}_abi") } else { name.into() })
    }

    /// The library, as `GRIDLOOM_LIBMPI` would name it.
    pub fn library(self) -> PathBuf {
        match self {
            Mpi::OpenMpi | Mpi::OpenMpiTcp => "libmpi.so.40".into(),
            Mpi::Mpich | Mpi::MpichNodes => "libmpich.so.12".into(),
            Mpi::Mpich5 => environment().join("lib/libmpi.so.12"),
            Mpi::StandardAbi => environment().join("lib/libmpi_abi.so.1"),
        }
    }

    /// The path of this installation's program `name`, such as `mpiexec`.
    fn tool(self, name: &str) -> Result<PathBuf, Missing> {
        let on_path = |suffix| {
            let path = env::var_os("PATH").unwrap_or_default();
            let file = format!("{name}.{suffix}");
            env::split_paths(&path).find_map(|folder| existing(folder.join(&file)))
        };
        let (found, package) = match self {
            Mpi::OpenMpi | Mpi::OpenMpiTcp => (on_path("openmpi"), "Debian's Open MPI"),
            Mpi::Mpich | Mpi::MpichNodes => (on_path("mpich"), "Debian's MPICH"),
            Mpi::Mpich5 | Mpi::StandardAbi => {
                (existing(environment().join("bin").join(name)), "MPICH 5")
            }
        };
        found.ok_or(Missing(package.into()))
    }
}

/// The library that makes MPICH's waiting ranks yield their core, compiled from `yield.c` on first
/// use. Open MPI has an option for that.
fn yielding_library() -> Result<&'static Path, Missing> {
    static LIBRARY: OnceLock<Option<PathBuf>> = OnceLock::new();
    let compile = || {
        let folder = env::current_exe().ok()?.parent()?.to_owned();
        let (draft, library) = (NamedTempFile::new_in(&folder).ok()?, folder.join("yield.so"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/yield.c");
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", source, "-o"]).arg(draft.path());
        compiler.status().ok().filter(|status| status.success())?;
        // Another test program may be running with the file.
        draft.persist(&library).ok().map(|_| library)
    };
    LIBRARY.get_or_init(compile).as_deref().ok_or(Missing("a C compiler".into()))
}

fn existing(path: PathBuf) -> Option<PathBuf> {
    path.exists().then_some(path)
}
