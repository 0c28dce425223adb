//! The run's changes as a commit. Only objects and the run's own branch are written.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{bail, ensure};
use git2::{AttrCheckFlags, Commit, IndexEntry, IndexTime, Oid};
use lockgate_sandbox::fs::{Difference, Tree, Version};

use super::branch::author;
use super::{Branch, EXECUTABLE, FILE, LINK, Repository};
use super::{files_of, is_ignored, is_in_submodule};
use crate::changes::is_in_git_data;

impl Repository {
    /// Commits the run's changes in `view`. Without a `branch`, it opens `lockgate/<slug of title>` at `HEAD`.
    /// Returns the branch, and whether there was anything new to commit.
    pub fn commit(
        &self,
        view: &Tree,
        branch: Option<&Branch>,
        title: &str,
        message: &str,
    ) -> anyhow::Result<(Branch, bool)> {
        let git = self.git()?;
        let (mut branch, base, parent) = match branch {
            None => {
                let head = self.head(&git)?;
                (Branch::named_after(&git, title)?, head.clone(), head)
            }
            Some(branch) => {
                let tip = branch.checked_tip(&git)?;
                ensure!(
                    !branch.is_checked_out(&git)?,
                    "{} is checked out, so a commit would move it under your files",
                    branch.name
                );
                (branch.clone(), branch.base(&git)?, tip)
            }
        };
        // Built on the base each time, so that a change which the run has undone goes away.
        let tree = git.find_tree(self.write_tree(&git, base.as_ref(), view)?)?;
        if let Some(head) = parent.as_ref().filter(|_| branch.tip.is_empty()) {
            branch.open_at(&git, head.id())?;
        }
        if parent.as_ref().map_or(tree.is_empty(), |parent| parent.tree_id() == tree.id()) {
            return Ok((branch, false));
        }
        let message = git2::message_prettify(message.replace('\0', ""), None)?;
        let (author, parents) = (author(&git)?, Vec::from_iter(&parent));
        branch.advance(&git, git.commit(None, &author, &author, &message, &tree, &parents)?)?;
        Ok((branch, true))
    }

    fn write_tree(
        &self,
        git: &git2::Repository,
        base: Option<&Commit>,
        view: &Tree,
    ) -> anyhow::Result<Oid> {
        let mut files = files_of(base)?;
        let mut added = Vec::new();
        for Difference { path: shown, before, after } in view.differences()? {
            let is_file =
                |version: &Option<Version>| !matches!(version, None | Some(Version::Folder));
            if !is_file(&before) && !is_file(&after) {
                continue;
            }
            let path = self.within.join(&shown);
            ensure!(!may_be_git_data(&shown), "{shown} could be taken for git's own data");
            ensure!(!is_in_submodule(&files, &path), "{shown} is in a submodule");
            let old_mode = files.get_path(&path, 0).map(|entry| entry.mode);
            let Some(Version::File { content, mode }) = after else {
                files.remove_path(&path)?;
                continue;
            };
            if old_mode.is_none() && is_ignored(git, &path)? {
                continue;
            }
            if let Some(filter) = filter_of(git, &path)? {
                bail!(
                    "{shown} would be stored without `{filter}`, which git would apply to it. \
                     Take the changes with `run apply`, and commit them yourself"
                );
            }
            // Git's mode is the true one, where the disk keeps none.
            let on_disk = if mode & 0o100 == 0 { FILE } else { EXECUTABLE };
            let mode = old_mode.filter(|mode| *mode != LINK).unwrap_or(on_disk);
            // Given the path, the library converts line endings as git would. It starts no program.
            let mut blob = git.blob_writer(Some(&path))?;
            io::copy(&mut content.file.reader(), &mut blob)?;
            added.push(entry(&path, blob.commit()?, mode));
        }
        for entry in added {
            files.add(&entry)?;
        }
        Ok(files.write_tree_to(git)?)
    }
}

/// An encoding, or a filter such as git-crypt's, without which a secret would be committed in the clear.
fn filter_of(git: &git2::Repository, path: &Path) -> Result<Option<String>, git2::Error> {
    let (attribute, config) =
        (|key| git.get_attr(path, key, AttrCheckFlags::default()), git.config()?);
    let is_set_up = |name: &&str| {
        ["clean", "process"]
            .iter()
            .any(|key| config.get_entry(&format!("filter.{name}.{key}")).is_ok())
    };
    let filter = attribute("filter")?.filter(is_set_up).map(|name| format!("filter={name}"));
    let encoding = attribute("working-tree-encoding")?.filter(|name| {
        name.starts_with(char::is_alphanumeric) && !name.eq_ignore_ascii_case("utf-8")
    });
    Ok(filter.or(encoding.map(|name| format!("working-tree-encoding={name}"))))
}

fn entry(path: &Path, id: Oid, mode: u32) -> IndexEntry {
    let never = IndexTime::new(0, 0);
    IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().into(),
    }
}

/// A commit travels, so the names that Windows reads as `.git` count too.
fn may_be_git_data(path: &str) -> bool {
    let is_alias = |name: &str| {
        let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
        name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("git~1")
    };
    is_in_git_data(Path::new(path)) || path.split(['/', '\\']).any(is_alias)
}
