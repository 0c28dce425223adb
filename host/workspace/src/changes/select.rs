//! Picking some of a run's changes by their paths.

use std::path::{Component, Path, PathBuf};

use lockgate_record::{Version, ViewChange};

use super::{Changes, path_in_repository};

impl Changes<'_> {
    /// Keeps only the changes at or under `paths`, with the new folders that lead to them. It returns
    /// a path that has no change, if there is one.
    pub fn select<'b>(
        &mut self,
        paths: &'b [PathBuf],
        current_folder: &Path,
    ) -> Result<(), &'b Path> {
        let is_under =
            |change: &ViewChange, chosen: &Path| Path::new(&change.path).starts_with(chosen);
        let chosen = paths.iter().map(|path| {
            let mut readings = self.readings_of(path, current_folder).into_iter();
            readings
                .find(|it| self.all.iter().any(|change| is_under(change, it)))
                .ok_or(path.as_path())
        });
        let chosen = chosen.collect::<Result<Vec<_>, _>>()?;
        self.all.retain(|change| {
            let leads_to = |path: &Path| {
                change.after == Some(Version::Folder) && path.starts_with(&change.path)
            };
            chosen.iter().any(|path| is_under(change, path) || leads_to(path))
        });
        Ok(())
    }

    /// What `typed` may mean in the workspace. It may start at the current folder, as for git, or at the
    /// top of the workspace or of its repository, as the paths in a report and a patch do.
    fn readings_of(&self, typed: &Path, current_folder: &Path) -> Vec<PathBuf> {
        let workspace = self.workspace.as_deref().unwrap_or("/".as_ref());
        let within = self.workspace.as_deref().map(path_in_repository).unwrap_or_default();
        let top = workspace.ancestors().nth(within.iter().count()).unwrap_or(workspace);
        // A path that means something here means nothing else.
        let is_from_here = current_folder.starts_with(workspace)
            && (typed.starts_with(".")
                || typed.starts_with("..")
                || current_folder.join(typed).symlink_metadata().is_ok());
        let starts = [current_folder, workspace, top]
            .into_iter()
            .take(if is_from_here { 1 } else { 3 })
            .filter(|_| !typed.as_os_str().is_empty());
        let whole = starts.map(|start| without_dots(&start.join(typed)));
        whole.filter_map(|path| Some(path.strip_prefix(workspace).ok()?.into())).collect()
    }
}

/// Resolves each `..` by the names alone, since the path need not exist.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}
