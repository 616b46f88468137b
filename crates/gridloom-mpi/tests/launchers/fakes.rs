//! Libraries that imitate MPIs which cannot be installed here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gridloom_testkit::{Missing, run};
use tempfile::TempDir;

pub const CRAY: &[&str] = &["-DMPICH", "-DNAME=\"MPI VERSION : CRAY MPICH version 8.1\""];
pub const MPICH: &[&str] = &["-DMPICH", "-DNAME=\"fake MPICH\""];
pub const OPEN_MPI_4: &[&str] = &["-DOPEN_MPI", "-DNAME=\"fake Open MPI 4\""];
pub const OPEN_MPI_5: &[&str] = &["-DOPEN_MPI", "-DACCELERATORS", "-DNAME=\"fake Open MPI 5\""];
pub const OPEN_MPI_6: &[&str] = &["-DOPEN_MPI", "-DSTANDARD", "-DNAME=\"fake Open MPI 6\""];
pub const FOREIGN_ABI: &[&str] = &["-DNAME=\"another ABI\""];
pub const GPU_TRANSPORT: &[&str] = &["-DTRANSPORT"];

/// A folder of such libraries.
pub struct Fakes(TempDir);

impl Fakes {
    pub fn new() -> Result<Fakes, Missing> {
        Command::new("cc").arg("--version").output().map_err(|_| Missing("a C compiler".into()))?;
        let folder = tempfile::tempdir().unwrap();
        let declared = include_str!("../../src/functions.rs").lines();
        let names = declared.filter_map(|line| line.strip_prefix("    MPI_")?.split_once('('));
        let empty = |(name, _)| format!("__attribute__((weak)) int MPI_{name}() {{ return 0; }}\n");
        fs::write(folder.path().join("empty.c"), names.map(empty).collect::<String>()).unwrap();
        Ok(Fakes(folder))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn add(&self, file: &str, kind: &[&str]) -> PathBuf {
        let path = self.folder().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-Wl,-Bsymbolic", "-o"]).arg(&path).args(kind);
        compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launchers/fake.c"));
        compiler.args((kind != GPU_TRANSPORT).then(|| self.folder().join("empty.c")));
        run(compiler.arg("-ldl")).success();
        path
    }
}
