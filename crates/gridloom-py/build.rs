//! Hands maturin the library that `gridloom run` preloads. Cargo builds that as a dependency, so that the
//! core is compiled once for both, and maturin takes further files only from this script's folder.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

const LIBRARY: &str = "libgridloom_fftw.so";

fn main() {
    let link = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join(LIBRARY);
    let _ = fs::remove_file(&link);
    symlink(format!("../../../deps/{LIBRARY}"), link).expect("the folder is writable");
    println!("cargo::rerun-if-changed=build.rs");
}
