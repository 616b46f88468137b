//! The tuning file: JSON with a version, and an entry for each problem and machine.
//!
//! Names stay text here, so that rewriting the file keeps entries that this release cannot use.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;
const MOST_BYTES: u64 = 16 << 20;

/// The part of the file that every version has.
#[derive(Serialize, Deserialize)]
struct Heading {
    gridloom_tuning_version: u64,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    gridloom_tuning_version: u64,
    entries: Vec<Entry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub problem: String,
    pub machine: String,
    pub effort: String,
    /// The time limit, if it cut the search short.
    pub stopped_after_seconds: Option<f64>,
    pub grid: Vec<usize>,
    pub tile_bytes: usize,
    /// The edge, rows and padding of a GPU's tiles, if they were timed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_tile: Option<[usize; 3]>,
    /// The FFT engine, unless it is the built-in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// For each exchange, its forward mode and then its backward one.
    pub exchanges: Vec<[SavedMode; 2]>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SavedMode {
    pub method: String,
    pub schedule: String,
    pub permutation: String,
    pub persistent_requests: bool,
}

/// Why a file gave no entries.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("is damaged ({0})")]
    Damaged(#[from] serde_json::Error),
    #[error("has format version {0}, and this release reads only version {VERSION}")]
    OtherVersion(u64),
    #[error("is not a plain file of at most {MOST_BYTES} bytes")]
    Unsuitable,
    #[error("is read-only")]
    ReadOnly,
    #[error("cannot be used: {0}")]
    Io(#[from] io::Error),
}

/// A file that is absent or blank has no entries.
pub(super) fn read(path: &Path) -> Result<Vec<Entry>, Unusable> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Ok(file) if !file.is_file() || file.len() > MOST_BYTES => return Err(Unusable::Unsuitable),
        other => other?,
    };
    let bytes = fs::read(path)?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    if json.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    match serde_json::from_slice::<Heading>(json)?.gridloom_tuning_version {
        VERSION => Ok(serde_json::from_slice::<Contents>(json)?.entries),
        other => Err(Unusable::OtherVersion(other)),
    }
}

/// Adds an entry. It replaces any for the same problem and machine, unless the old search was complete
/// and the new one was not. The file changes whole or not at all. A damaged file is first moved aside,
/// and its new name is returned.
pub(super) fn update(path: &Path, entry: Entry) -> Result<Option<PathBuf>, Unusable> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // Jobs take turns where the file system has locks; without them a result may be lost.
    let turn = File::open(folder)?;
    let _ = turn.lock();
    let found = read(&path);
    let is_damaged = matches!(found, Err(Unusable::Damaged(_)));
    let mut entries = if is_damaged { Vec::new() } else { found? };
    let outranks =
        |old: &Entry| old.stopped_after_seconds.is_none() && entry.stopped_after_seconds.is_some();
    entries.retain(|old| {
        (&old.problem, &old.machine) != (&entry.problem, &entry.machine) || outranks(old)
    });
    entries.push(entry);

    let mut builder = tempfile::Builder::new();
    let mut draft = builder
        .prefix(".gridloom-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    if let Ok(old) = fs::metadata(&path) {
        if old.permissions().readonly() {
            return Err(Unusable::ReadOnly);
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    let text =
        serde_json::to_string_pretty(&Contents { gridloom_tuning_version: VERSION, entries })?;
    writeln!(draft, "{text}")?;
    draft.as_file().sync_all()?;
    let aside = is_damaged.then(|| move_aside(&path)).transpose()?;
    draft.persist(&path).map_err(|failed| failed.error)?;
    Ok(aside)
}

/// Keeps a damaged file under a new name, since it may be some other file that was named by mistake.
fn move_aside(path: &Path) -> io::Result<PathBuf> {
    let name = |number: usize| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".damaged-{number}"));
        PathBuf::from(name)
    };
    let free = (1..).map(name).find(|name| !name.exists()).expect("some number is free");
    fs::rename(path, &free).map(|()| free)
}
