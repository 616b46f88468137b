//! Finding NVIDIA's libraries, which come from the system, a toolkit or Python's wheels.

use std::env;
use std::error::Error as _;
use std::path::{Path, PathBuf};

use glob::Pattern;
use gridloom_base::python::python_folders;
use libloading::Library;

use crate::{Error, Result};

/// Where the user wants things to be looked for and kept.
#[derive(Debug, Clone, Default)]
pub struct Places {
    /// Folders of libraries, which come before all others.
    pub libraries: Vec<PathBuf>,
    /// The folder of compiled kernels, if they are kept.
    pub kernel_cache: Option<PathBuf>,
}

impl Places {
    /// The first of these files that loads, and its folder unless the system's loader found it.
    /// It is never unloaded.
    pub(crate) fn open(
        &self,
        files: &[&str],
        (title, remedy): (&str, &str),
    ) -> Result<(&'static Library, Option<PathBuf>)> {
        let loaders = [PathBuf::new()];
        let mut problem = format!("cannot find {title} ({})", files.join(" or "));
        for folder in self.libraries.iter().cloned().chain(loaders).chain(usual_folders()) {
            let is_by_loader = folder.as_os_str().is_empty();
            for path in files.iter().map(|file| folder.join(file)) {
                match load(&path) {
                    Ok(library) => {
                        return Ok((library, Some(folder).filter(|_| !is_by_loader)));
                    }
                    Err(error) if !is_by_loader && path.exists() => {
                        let cause = error.source().unwrap_or(&error);
                        problem = format!("cannot load {title}: {cause}");
                    }
                    Err(_) => {}
                }
            }
        }
        Err(Error::Failed(format!("{problem}; {remedy}")))
    }
}

pub(crate) fn remedy(wheel: &str) -> String {
    format!("pip install {wheel}, or name its folder in GRIDLOOM_CUDA_PATH")
}

fn load(path: &Path) -> Result<&'static Library, libloading::Error> {
    // SAFETY: the initializers of NVIDIA's libraries have no requirements.
    Ok(Box::leak(Box::new(unsafe { Library::new(path) }?)))
}

/// Loads the parts that a library asks the loader for by name, and so would not find beside itself.
pub(crate) fn preload(folder: Option<&Path>, pattern: &str) {
    for part in folder.into_iter().flat_map(|folder| matches(folder, pattern)) {
        let _ = load(&part);
    }
}

/// What matches `pattern` in `folder`.
fn matches(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = format!("{}/{pattern}", Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten()
}

/// Those of toolkits, and then of wheels.
fn usual_folders() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let toolkits = named.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    toolkits
        .filter(|t| t.is_absolute())
        .flat_map(|t| [t.join("lib64"), t.join("lib")])
        .chain(python_folders().flat_map(|lib| matches(&lib, "python3*/*-packages/nvidia/*/lib")))
}
