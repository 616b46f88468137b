//! `gridloom run`: starts a program with the library that serves FFTW's MPI interface preloaded.

use std::convert::Infallible;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::arguments::RunArguments;

const LIBRARY: &str = "libgridloom_fftw.so";

/// Replaces this process by the program. The library lies in the command's `home` folder, or in
/// the `lib` beside that.
pub fn run(arguments: &RunArguments, home: &Path) -> Result<Infallible> {
    let library = match &arguments.library {
        Some(path) => path.canonicalize().with_context(|| format!("cannot open {path:?}")),
        None => installed(home),
    }?;
    // The loader splits its list of libraries at colons and blanks, and that of folders only at colons.
    let has = |byte: u8| library.as_os_str().as_bytes().contains(&byte);
    ensure!(!has(b':'), "the loader cannot preload {library:?}, since the path has a colon");
    let (program, rest) = arguments.program.split_first().expect("the parser requires one");
    let mut command = Command::new(program);
    let mut prepend = |name: &str, first: &OsStr| {
        let earlier = env::var_os(name).filter(|list| !list.is_empty());
        let list: Vec<OsString> = [first.into()].into_iter().chain(earlier).collect();
        command.env(name, list.join(OsStr::new(":")));
    };
    match library.parent().zip(library.file_name()).filter(|_| has(b' ')) {
        Some((folder, name)) => {
            prepend("LD_LIBRARY_PATH", folder.as_os_str());
            prepend("LD_PRELOAD", name);
        }
        None => prepend("LD_PRELOAD", library.as_os_str()),
    }
    Err(command.args(rest).exec()).with_context(|| format!("cannot run {program:?}"))
}

fn installed(home: &Path) -> Result<PathBuf> {
    let prefix = home.parent().unwrap_or(home);
    let found =
        [home.join(LIBRARY), prefix.join("lib").join(LIBRARY)].into_iter().find(|it| it.exists());
    found.with_context(|| {
        format!("there is no {LIBRARY} in {home:?}; install it with `scripts/install-c {}`, or name it with --library", prefix.display())
    })
}
