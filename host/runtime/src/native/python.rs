//! Making Python's editable installs lead into a copy. They name the real directory.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{fs, io};

/// Fills the empty `folder` with a `sitecustomize.py` that moves paths from `real` to `copy`.
pub(crate) fn python_hook(folder: &Path, real: &Path, copy: &Path) -> io::Result<()> {
    fs::write(folder.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
    std::os::unix::fs::symlink(real, folder.join("real"))?;
    std::os::unix::fs::symlink(copy, folder.join("copy"))
}

/// The `PYTHONPATH` that runs the hook in `folder`, and goes on with the caller's `own`.
pub(crate) fn python_path(folder: &Path, own: Option<&OsStr>) -> OsString {
    let parts = [folder.as_os_str()].into_iter().chain(own.filter(|own| !own.is_empty()));
    Vec::from_iter(parts).join(":".as_ref())
}
