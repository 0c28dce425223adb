//! What a run left in its view of the workspace: keeping it, showing it and applying it.

mod apply;
pub(crate) mod patch;
mod risk;

pub use apply::ApplyError;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use lockgate_record::{Event, HostPaths, Run, Version, ViewChange, content_path, open_content};
use lockgate_sandbox::fs::{self, Difference, Hashed, Tree};

use crate::log::RunLog;

/// Records how `view` differs from the user's directory, with the content of both sides.
/// No budget refuses this, so that a run that has spent one loses no work.
pub(crate) fn keep(view: &Tree, log: &RunLog) -> io::Result<()> {
    let keep_content = |Hashed { file, sha256 }: Hashed| -> io::Result<String> {
        let path = content_path(&sha256);
        // A file that the user has changed since the run read it is no longer to be had.
        if !log.writer.has(&path) && file.sha256().is_ok_and(|now| now == sha256) {
            log.writer.keep(&path, file.reader())?;
        }
        Ok(sha256)
    };
    let keep_version = |version| -> io::Result<Version> {
        Ok(match version {
            fs::Version::Folder => Version::Folder,
            fs::Version::Link(target) => Version::Link { sha256: keep_content(target)? },
            fs::Version::File { content, mode } => {
                Version::File { sha256: keep_content(content)?, mode }
            }
        })
    };
    let mut changes = Vec::new();
    for Difference { path, before, after } in view.differences()? {
        let (before, after) = (before.map(keep_version), after.map(keep_version));
        changes.push(ViewChange { path, before: before.transpose()?, after: after.transpose()? });
    }
    if changes.is_empty() { Ok(()) } else { log.record(None, Event::Changes { changes }) }
}

/// The changes of a run that has ended.
pub struct Changes<'a> {
    /// In path order.
    pub all: &'a [ViewChange],
    /// The directory that the run had a view of.
    pub workspace: Option<PathBuf>,
    run: &'a Run,
}

impl<'a> Changes<'a> {
    /// A run can come from anywhere, so its paths are checked again.
    pub fn of(run: &'a Run) -> anyhow::Result<Self> {
        let all = run.summary.changes.as_slice();
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && !is_git(name);
        for ViewChange { path, .. } in all {
            ensure!(
                path.split('/').all(is_name),
                "its record names {path}, which no run can change"
            );
        }
        ensure!(all.is_sorted_by(|one, next| one.path < next.path), "its changes are out of order");
        Ok(Self {
            all,
            workspace: HostPaths::of(&run.folder)?
                .and_then(|paths| paths.workspace)
                .map(Into::into),
            run,
        })
    }

    /// Each changed path that some other program would act on, and what kind of file it is.
    pub fn risky(&self) -> Vec<(&'a str, &'static str)> {
        let risks = risk::Risks::new(self.workspace.as_deref());
        let files = self.all.iter().filter(|change| change.is_of_file());
        let risk_of = |change: &ViewChange| {
            risks.of(&change.path).or_else(|| self.may_unignore(change).then_some(risk::UNIGNORES))
        };
        files.filter_map(|change| Some((change.path.as_str(), risk_of(change)?))).collect()
    }

    /// Whether it takes a rule out of a `.gitignore`, or puts in a negation.
    fn may_unignore(&self, ViewChange { path, before, after }: &ViewChange) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        if !name.eq_ignore_ascii_case(".gitignore") {
            return false;
        }
        let text = |version: &Option<Version>| match version {
            Some(Version::File { sha256, .. }) => {
                io::read_to_string(self.content(sha256).ok()?).ok()
            }
            Some(Version::Link { .. }) => None,
            Some(Version::Folder) | None => Some(String::new()),
        };
        let (Some(old), Some(new)) = (text(before), text(after)) else { return true };
        let mut old_rules =
            old.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
        let mut added = new.lines().filter(|line| old_rules.next_if_eq(line).is_none());
        added.any(|line| line.contains('!') && !line.starts_with('#')) || old_rules.next().is_some()
    }

    fn content(&self, sha256: &str) -> anyhow::Result<File> {
        open_content(&self.run.folder, sha256)
    }
}

/// HFS+ takes no notice of zero-width characters in a name.
fn is_git(name: &str) -> bool {
    let is_unseen = |c| matches!(c, '\u{200C}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{206A}'..='\u{206F}' | '\u{FEFF}');
    name.replace(is_unseen, "").eq_ignore_ascii_case(".git")
}

pub(crate) fn is_in_git_data(path: &Path) -> bool {
    path.iter().any(|name| is_git(&name.to_string_lossy()))
}

/// Empty if `folder` is the top of a repository, or in none.
fn path_in_repository(folder: &Path) -> PathBuf {
    fs::repository_of(folder)
        .and_then(|top| folder.strip_prefix(top).ok())
        .unwrap_or(Path::new(""))
        .into()
}
