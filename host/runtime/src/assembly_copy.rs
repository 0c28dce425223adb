//! A run's own copy of its assembly. A large file that a recent run has too is stored once for both.

use std::cell::LazyCell;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use lockgate_assembly::{Snapshot, SourceFile};
use lockgate_record::{open_in, run_ids};

/// A smaller file costs less to write than to look for.
const MIN_SHARED_BYTES: usize = 256 << 10;
const RECENT_RUNS: usize = 32;

/// Writes `assembly` into the new `folder` of the directory `run`.
pub(crate) fn copy_assembly(assembly: &Snapshot, run: &Path, folder: &str) -> io::Result<()> {
    let runs = run.parent().unwrap_or(run);
    let recent = LazyCell::new(|| run_ids(runs).unwrap_or_default());
    fs::create_dir(run.join(folder))?;
    assembly.write_with(&run.join(folder), |path, file| {
        let path = format!("{folder}/{path}");
        if file.bytes.len() < MIN_SHARED_BYTES {
            return file.write_new(&run.join(path), 0o644);
        }
        let is_linked = recent.iter().take(RECENT_RUNS).map(|id| runs.join(id)).any(|earlier| {
            holds(&earlier, &path, file).unwrap_or(false)
                && fs::hard_link(earlier.join(&path), run.join(&path)).is_ok()
        });
        // It is read-only, since an edit would show in every run that shares it.
        if is_linked { Ok(()) } else { file.write_new(&run.join(path), 0o444) }
    })
}

/// Whether `run` has just that `file` at `path`, in a form that can be shared.
fn holds(run: &Path, path: &str, file: &SourceFile) -> io::Result<bool> {
    let mut theirs = open_in(run, path)?;
    let found = theirs.metadata()?;
    let is_alike = found.len() == file.bytes.len() as u64
        && found.permissions().readonly()
        && (found.permissions().mode() & 0o111 != 0) == file.executable;
    let mut bytes = Vec::new();
    Ok(is_alike && theirs.read_to_end(&mut bytes).map(|_| *bytes == *file.bytes)?)
}
