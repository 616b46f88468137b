//! The file that a save makes or replaces.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::require_regular;

/// The most symbolic links that are followed, as in the kernel.
const MOST_LINKS: usize = 40;
/// Endings that name a format which is not `.npy`.
const OTHER_FORMATS: &str = "h5 hdf5 he5 h4 hdf hdf4 nc nc4 cdf netcdf zarr bp cgns silo grib grb \
    grib2 grb2 fits nii mrc raw vtk vti vtr vts vtu vtp vtkhdf pvti pvtr pvts pvtu xdmf xmf plt \
    npz mat jld2 pkl pickle pt pth safetensors parquet arrow feather csv tsv txt json xml yaml yml \
    xls xlsx png jpg jpeg tif tiff svg pdf zip tar tgz gz bz2 xz zst lz4 7z";
/// Endings of temporary files. The ending before such a one, or before a number, names the format.
const TEMPORARY: &str = "tmp temp part new bak";

/// Where a path leads on this rank.
#[derive(Debug, Clone)]
pub(super) struct Target {
    /// The absolute path with links resolved, since renaming onto a link would replace the link and
    /// not its file.
    pub path: PathBuf,
    pub folder: PathBuf,
}

impl Target {
    pub fn of(given: &Path) -> io::Result<Target> {
        let mut path = std::path::absolute(given)?;
        for _ in 0..MOST_LINKS {
            let Ok(link) = fs::read_link(&path) else {
                break;
            };
            path.pop();
            path.push(link);
        }
        if let Some(ending) = other_format(given).or_else(|| other_format(&path)) {
            return Err(io::Error::other(format!(
                "the name says .{ending}, but this call writes only .npy files; end it in .npy"
            )));
        }
        let folder = match path.as_os_str().as_bytes().ends_with(b"/") {
            true => path.clone(),
            false => path.parent().unwrap_or(&path).into(),
        };
        Ok(Target { path, folder })
    }

    /// Checks that the file may be made or replaced, and returns the permissions of one that
    /// exists.
    pub fn check(&self) -> io::Result<Option<Permissions>> {
        let existing = match fs::metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if let Some(existing) = &existing {
            require_regular(existing)?;
            // Renaming would succeed even on a file that is write-protected.
            File::options().write(true).open(&self.path)?;
        }
        if !self.folder.exists() {
            let folder = self.folder.display();
            return Err(io::Error::other(format!("the folder {folder} does not exist")));
        }
        Ok(existing.map(|existing| existing.permissions()))
    }
}

/// The ending that names a format other than `.npy`, as in `u.h5` or `u.h5.0001`.
fn other_format(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let lists = |list: &str, ending: &str| list.split(' ').any(|each| each == ending);
    let names_none = |it: &str| lists(TEMPORARY, it) || it.bytes().all(|b| b.is_ascii_digit());
    let ending = name.split_once('.')?.1.rsplit('.').find(|ending| !names_none(ending))?;
    lists(OTHER_FORMATS, ending).then(|| ending.into())
}
