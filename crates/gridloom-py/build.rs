//! Lays out the wheel's files for C and Fortran in this script's folder, from which maturin takes them:
//! what `scripts/install-c` installs without a compiler, and in `share/gridloom` that script with its
//! sources, for the parts that the user's compilers must make.

use std::fs;
use std::io::Result;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Cargo's name for each shared library, and the installed name. Cargo builds them as dependencies, so
/// that the core is compiled once for all.
const LIBRARIES: [(&str, &str); 2] =
    [("libgridloom_c.so", "libgridloom.so.0"), ("libgridloom_fftw.so", "libgridloom_fftw.so")];

fn main() -> Result<()> {
    let prefix = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    fs::remove_dir_all(&prefix)?;
    let sources = prefix.join("share/gridloom");
    copy_installer(&sources)?;

    // Cargo may not have built the libraries yet, so empty files are installed and then become links.
    let empty = prefix.join("empty");
    fs::create_dir(&empty)?;
    LIBRARIES.iter().try_for_each(|(built, _)| fs::write(empty.join(built), ""))?;
    let mut install = Command::new("bash");
    install.arg(sources.join("scripts/install-c")).arg(&prefix).arg(empty.join(LIBRARIES[0].0));
    let status = install.envs([("FC", "no-compiler"), ("CC", "no-compiler")]).status()?;
    assert!(status.success(), "scripts/install-c has failed");
    fs::remove_dir_all(empty)?;
    let lib = prefix.join("lib");
    for (built, installed) in LIBRARIES {
        fs::remove_file(lib.join(installed))?;
        symlink(format!("../../../../deps/{built}"), lib.join(installed))?;
    }

    // A wheel has no links, so a linker script leads `-lgridloom` to the library.
    fs::remove_file(lib.join("libgridloom.so"))?;
    fs::write(lib.join("libgridloom.so"), "INPUT(libgridloom.so.0)\n")
}

/// Copies the part of the repository that `scripts/install-c` reads.
fn copy_installer(to: &Path) -> Result<()> {
    let mut paths: Vec<PathBuf> =
        ["scripts/install-c", "scripts/cached-part"].map(PathBuf::from).into();
    std::env::set_current_dir("../..")?;
    paths.extend(entries("crates/gridloom-c".as_ref())?);
    for interface in entries("crates/compat".as_ref())? {
        paths.extend(entries(&interface)?);
    }
    for path in paths.iter().filter(|path| !path.ends_with("tests")) {
        println!("cargo::rerun-if-changed=../../{}", path.display());
        copy_all_but_rust(path, to)?;
    }
    fs::write(to.join("Cargo.toml"), format!("version = {:?}\n", env!("CARGO_PKG_VERSION")))
}

fn copy_all_but_rust(path: &Path, to: &Path) -> Result<()> {
    if path.is_dir() {
        return entries(path)?.iter().try_for_each(|entry| copy_all_but_rust(entry, to));
    }
    if path.extension().is_none_or(|ending| ending != "rs" && ending != "toml") {
        let copy = to.join(path);
        fs::create_dir_all(copy.parent().expect("it is in `to`"))?;
        fs::copy(path, copy)?;
    }
    Ok(())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}
