//! Finding runs in a folder of runs.

use std::path::Path;
use std::{fs, io};

use crate::lock::Lock;
use crate::read::Run;

/// The ids of the runs under `runs`, newest first. No record is read.
pub fn run_ids(runs: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(runs) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut ids = Vec::new();
    for entry in entries {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            ids.extend(entry.file_name().into_string());
        }
    }
    // A run that is being pruned has such a name.
    ids.retain(|id| !id.starts_with('.'));
    ids.sort_unstable_by(|a, b| b.cmp(a));
    Ok(ids)
}

/// The second in which the run's folder was made, or `None` if `id` is some other name.
pub fn time_of_id(id: &str) -> Option<jiff::Timestamp> {
    let is_suffix =
        |suffix: &str| suffix.len() == 4 && suffix.bytes().all(|b| b.is_ascii_hexdigit());
    let (time, _) = id.rsplit_once('-').filter(|(_, suffix)| is_suffix(suffix))?;
    let time = jiff::civil::DateTime::strptime("%Y-%m-%dT%H-%M-%S", time).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}

/// The runs under `runs` that a process is still writing.
pub fn live_runs(runs: &Path) -> io::Result<Vec<Run>> {
    let folders = run_ids(runs)?.into_iter().map(|id| runs.join(id));
    Ok(folders
        .filter(|folder| Lock::is_held(folder))
        .map(|folder| Run::read_alone(&folder))
        .collect())
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("No run's id starts with {0}, and it is not a directory.")]
    Missing(String),
    #[error("{1} runs start with {0}. Give more of the id.")]
    Ambiguous(String, usize),
    #[error("The runs cannot be listed: {0}.")]
    Io(#[from] io::Error),
}

/// The one run whose id starts with `prefix`. `last` is the newest, and a word with a `/` is a
/// run's directory.
pub fn find_run(runs: &Path, prefix: &str) -> Result<Run, FindError> {
    let in_folder = || {
        let folder = Path::new(prefix).canonicalize().ok().filter(|folder| folder.is_dir());
        folder.map(|folder| Run::read(&folder)).ok_or_else(|| FindError::Missing(prefix.into()))
    };
    if prefix.contains('/') {
        return in_folder();
    }
    let mut ids = run_ids(runs)?;
    match prefix {
        // A folder with any other name may sort first, whatever its age.
        "last" => ids = Vec::from_iter(ids.into_iter().find(|id| time_of_id(id).is_some())),
        _ => ids.retain(|id| id.starts_with(prefix)),
    }
    match ids.as_slice() {
        [] => in_folder(),
        [id] => Ok(Run::read(&runs.join(id))),
        _ => Err(FindError::Ambiguous(prefix.into(), ids.len())),
    }
}
