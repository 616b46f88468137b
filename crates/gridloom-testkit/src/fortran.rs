//! The Fortran compilers that tests use, each with its own installation of the library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Missing, Mpi, repository, run};

/// One of Debian's Fortran compilers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    /// GCC's.
    Gfortran,
    /// LLVM's.
    Flang,
}

/// Returns a command for a program that is installed.
pub fn tool(name: &str) -> Result<Command, Missing> {
    Command::new(name).arg("--version").output().map_err(|_| Missing(name.into()))?;
    Ok(Command::new(name))
}

impl Compiler {
    fn name(self) -> &'static str {
        match self {
            Compiler::Gfortran => "gfortran",
            Compiler::Flang => "flang-22",
        }
    }

    /// The flags that make every warning an error. flang has no `-Wall`.
    pub fn strict(self) -> &'static str {
        match self {
            Compiler::Gfortran => "-Wall -Wextra -Werror -pedantic -std=f2018",
            Compiler::Flang => "-Werror -pedantic -std=f2018",
        }
    }

    /// The same, with the compiler's checks at run time.
    pub fn checked(self) -> String {
        let checks = if self == Compiler::Gfortran { "-fcheck=all,no-array-temps" } else { "" };
        format!("{} {checks}", self.strict())
    }

    /// Installs the library once for this compiler and this test program, and returns its prefix. The prefix
    /// is moved, which must do no harm.
    pub fn prefix(self) -> Result<PathBuf, Missing> {
        static PREFIXES: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
        tool(self.name())?;
        let install = || {
            let program = env::current_exe().unwrap();
            let [first, prefix] =
                ["first", "moved"].map(|it| program.with_extension(format!("{self:?}-{it}")));
            let mut install = Command::new(repository().join("scripts/install-c"));
            install.arg(&first).arg(program.with_file_name("libgridloom_c.so"));
            if self == Compiler::Flang {
                install.env("CFI_CC", "cc -I/usr/lib/llvm-22/include/flang");
            }
            run(install.env("FC", self.name()).env("FFLAGS", self.checked())).success();
            let _ = fs::remove_dir_all(&prefix);
            fs::rename(first, &prefix).unwrap();
            prefix
        };
        Ok(PREFIXES[self as usize].get_or_init(install).clone())
    }

    /// The flags with which pkg-config compiles and links an installed package.
    pub fn package(self, name: &str) -> Result<String, Missing> {
        let mut ask = tool("pkg-config")?;
        ask.env("PKG_CONFIG_PATH", self.prefix()?.join("lib/pkgconfig"));
        Ok(run(ask.args(["--cflags", "--libs", name])).success())
    }

    /// Compiles a program against an MPI and a package, and returns the folder that holds it as `a.out`.
    pub fn compile(
        self,
        mpi: Mpi,
        package: &str,
        sources: impl IntoIterator<Item = impl AsRef<Path>>,
        flags: &str,
    ) -> Result<TempDir, Missing> {
        let folder = tempfile::tempdir().unwrap();
        let mut wrapper = Command::new(mpi.wrapper("mpifort")?);
        let (mut compiler, own_flags) = if self == Compiler::Gfortran {
            (wrapper, "-ffree-line-length-none".into())
        } else {
            // Debian's wrappers and modules are for gfortran, but its libraries serve any compiler.
            let shown = run(wrapper.arg("-show")).success();
            let libraries = shown.split_whitespace().filter(|word| word.starts_with("-l"));
            let package = if mpi == Mpi::Mpich { "mpich" } else { "ompi-c" };
            let headers = run(tool("pkg-config")?.args(["--cflags-only-I", package])).success();
            let mut modules = tool(self.name())?;
            modules
                .current_dir(&folder)
                .args(["-c", concat!(env!("CARGO_MANIFEST_DIR"), "/src/flang_mpi.F90")]);
            run(modules.arg(format!("-D{mpi:?}")).args(headers.split_whitespace())).success();
            // In programs, flang warns of arrays that are no targets, which a blocking call does not need, and
            // overlooks the uses of `c_loc` and of implied loops.
            let flags = "-Wno-non-target-passed-to-target -Wno-used-undefined-variable -Wno-unused-variable flang_mpi.o";
            (tool(self.name())?, format!("{flags} {}", libraries.collect::<Vec<_>>().join(" ")))
        };
        let flags = format!("{flags} {} {own_flags}", self.package(package)?);
        compiler.current_dir(&folder).args(sources.into_iter().map(|it| it.as_ref().to_owned()));
        run(compiler.args(flags.split_whitespace())).success();
        Ok(folder)
    }
}
