//! Where Python's package installer puts shared libraries, such as FFTW, MKL and NVIDIA's.

use std::env;
use std::path::{Path, PathBuf};

/// The `lib` folders beside the running program and those on the path, where pip puts libraries.
pub fn python_folders() -> impl Iterator<Item = PathBuf> {
    // Unlike `current_exe`, this does not follow the link out of a virtual environment.
    let own = env::args_os().next().and_then(|name| Some(Path::new(&name).parent()?.to_owned()));
    let listed: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let programs = own.into_iter().chain(listed.into_iter().filter(|folder| folder.is_absolute()));
    programs.filter(|folder| folder.ends_with("bin")).map(|bin| bin.with_file_name("lib"))
}
