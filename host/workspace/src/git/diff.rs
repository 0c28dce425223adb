//! A view against `HEAD` or an earlier commit, for an agent to read. Its paths are from the top of the workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use git2::{AttrCheckFlags, AttrValue, IndexEntry};
use lockgate_sandbox::fs::{Difference, File, FsError, FsNode, Overlay, PathVersion};

use super::config::GitConfig;
use super::patch::{Blob, MAX_TEXT_BYTES, write_text};
use super::{EXECUTABLE, FILE, LINK, Repository, RepositoryState};

const MAX_BYTES: usize = 60_000;
const CUT: &str = "[The diff is cut here: it is longer than 60,000 bytes.]\n";

/// One diff, as it is written.
struct Differ<'a> {
    repository: &'a Repository,
    state: RepositoryState,
    view: &'a Overlay,
    diff: Vec<u8>,
}

impl Repository {
    /// Compares `view` with its base, which is `HEAD` unless another was set, and leaves hidden files out. The diff is cut at 60,000 bytes
    /// with a line that says so.
    pub fn diff(&self, view: &Overlay) -> anyhow::Result<String> {
        let state = self.read(self.base)?;
        let mut paths = files_in(view)?;
        paths.extend(state.committed.iter().filter_map(|entry| self.in_view(&entry)));
        let changes = view.differences()?.into_iter().filter(Difference::is_of_file);
        let changes: BTreeMap<_, _> = changes.map(|change| (change.path.clone(), change)).collect();
        paths.retain(|path| !changes.contains_key(path));

        let mut differ = Differ { repository: self, state, view, diff: Vec::new() };
        // The run's own changes go first, so that the user's cannot push them past the cut.
        for shown in changes.keys().chain(&paths) {
            differ
                .add(shown, changes.get(shown))
                .with_context(|| format!("cannot compare {shown} with HEAD"))?;
            if differ.diff.len() > MAX_BYTES {
                break;
            }
        }
        Ok(cut(String::from_utf8(differ.diff)?))
    }

    fn in_view(&self, entry: &IndexEntry) -> Option<String> {
        let path = Path::new(OsStr::from_bytes(&entry.path));
        Some(path.strip_prefix(&self.within).ok()?.to_str()?.into())
    }
}

/// The paths of the view's files and links. As git does, it passes over a folder that it cannot
/// read.
fn files_in(view: &Overlay) -> Result<BTreeSet<String>, FsError> {
    let mut files = BTreeSet::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for (name, node) in unless_forbidden(view.list(&folder))?.unwrap_or_default() {
            let path = if folder.is_empty() { name } else { format!("{folder}/{name}") };
            match node {
                FsNode::Folder { .. } => folders.push(path),
                FsNode::File(_) | FsNode::Link(_) => _ = files.insert(path),
            }
        }
    }
    Ok(files)
}

/// Returns `None` if the system did not let this user read.
fn unless_forbidden<T>(read: Result<T, FsError>) -> Result<Option<T>, FsError> {
    match read {
        Err(FsError::Io(error)) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        read => read.map(Some),
    }
}

impl Differ<'_> {
    /// Adds the path `shown`, if it differs. `change` is what the run did to it.
    fn add(&mut self, shown: &str, change: Option<&Difference>) -> anyhow::Result<()> {
        let path = self.repository.within.join(shown);
        let committed = self.state.committed.get_path(&path, 0);
        let Some(node) = unless_forbidden(self.view.entry(shown))? else { return Ok(()) };
        let is_untouched = |old| change.is_none() && self.is_untouched(&path, old, node.as_ref());
        if committed.as_ref().is_some_and(is_untouched)
            || self.view.withholds(shown)
            || committed.is_none() && self.state.ignores.ignores(shown, false)?
        {
            return Ok(());
        }
        if let Some(FsNode::File(file)) = &node {
            match self.view.admit_to(shown, file) {
                Err(FsError::Secret { .. }) => return Ok(()),
                Err(FsError::Io(error))
                    if error.kind() == ErrorKind::PermissionDenied && committed.is_none() =>
                {
                    return Ok(());
                }
                admitted => _ = admitted?,
            }
        }
        let old = if self.repository.is_in_submodule(&self.state, shown)? {
            // `HEAD` does not have it, so only the run's own change can be shown.
            let Some(change) = change else { return Ok(()) };
            match &change.before {
                Some(PathVersion::File { content, .. }) => {
                    Some(self.file_blob(&path, &content.file, None, None)?)
                }
                _ => None,
            }
        } else {
            committed.map(|entry| self.committed_blob(&entry)).transpose()?
        };
        // A key that was committed, and has been taken out since, would show on the old side.
        let old_text = old.as_ref().and_then(|blob| blob.text.as_deref()).unwrap_or_default();
        match self.view.secret_in(shown, old_text.as_bytes())? {
            Some(secret) if !self.view.reveals(shown, secret) => Ok(()),
            _ => self.write_file(&path, shown, old, node, change),
        }
    }

    /// Whether the user's `node` is known, without reading it, to count as it was committed.
    fn is_untouched(&self, path: &Path, old: &IndexEntry, node: Option<&FsNode>) -> bool {
        let index = &self.state.staged;
        match (index.get(path), node) {
            // A sparse checkout has deleted nothing, and local settings that git overlooks are
            // private.
            (Some(staged), _) if staged.is_overlooked => true,
            (Some(staged), Some(FsNode::File(file))) if staged.id == old.id => {
                let is_known = |modified| index.vouches_for(staged, modified, file.size());
                file.modified_on_host().is_some_and(is_known)
                    && self.mode_of(file, Some(in_octal(old.mode)), None) == in_octal(old.mode)
            }
            _ => false,
        }
    }

    fn write_file(
        &mut self,
        path: &Path,
        shown: &str,
        mut old: Option<Blob>,
        node: Option<FsNode>,
        change: Option<&Difference>,
    ) -> anyhow::Result<()> {
        let is_link = |blob: &Blob| blob.mode == in_octal(LINK);
        // Guests are never shown a host path, and an absolute link is one.
        let is_absolute = |blob: &mut Blob| {
            is_link(blob) && blob.text.as_ref().is_none_or(|target| target.starts_with('/'))
        };
        let was_absolute = old.take_if(is_absolute).is_some();
        let new = match node {
            Some(FsNode::Link(Some(target))) if !was_absolute => {
                Some(self.text_blob(in_octal(LINK), &target)?)
            }
            Some(FsNode::Link(_)) => return Ok(()),
            Some(FsNode::File(file)) => Some(self.file_blob(path, &file, old.as_ref(), change)?),
            Some(FsNode::Folder { .. }) | None => None,
        };
        let pairs = match (old, new) {
            (Some(old), Some(new)) if is_link(&old) != is_link(&new) => {
                vec![(Some(old), None), (None, Some(new))]
            }
            (Some(old), Some(new)) if (&old.id, old.mode) == (&new.id, new.mode) => return Ok(()),
            pair => vec![pair],
        };
        for (old, new) in pairs {
            if !write_text(&mut self.diff, shown, old, new)? {
                writeln!(self.diff, "Binary files differ")?;
            }
        }
        Ok(())
    }

    fn committed_blob(&self, entry: &IndexEntry) -> anyhow::Result<Blob> {
        let git = &self.state.git;
        let size = git.odb()?.read_header(entry.id)?.0 as u64;
        let mode = in_octal(entry.mode);
        if size > MAX_TEXT_BYTES {
            return Ok(Blob { mode, id: entry.id.to_string(), text: None });
        }
        Ok(Blob::read(
            git.object_format(),
            mode,
            size,
            git.find_blob(entry.id)?.content(),
            MAX_TEXT_BYTES,
        )?)
    }

    /// Returns `file` with the line endings that git would store.
    fn file_blob(
        &self,
        path: &Path,
        file: &Arc<File>,
        old: Option<&Blob>,
        change: Option<&Difference>,
    ) -> anyhow::Result<Blob> {
        let git = &self.state.git;
        let mode = self.mode_of(file, old.map(|old| old.mode), change);
        let blob =
            Blob::read(git.object_format(), mode, file.size(), file.reader(), MAX_TEXT_BYTES)?;
        let has_crlf = |blob: &Blob| blob.text.as_ref().is_some_and(|text| text.contains("\r\n"));
        match &blob.text {
            Some(text)
                if has_crlf(&blob) && !old.is_some_and(has_crlf) && stores_lf(git, path)? =>
            {
                self.text_blob(mode, &text.replace("\r\n", "\n"))
            }
            _ => Ok(blob),
        }
    }

    /// The mode that git would store for `file`, which was committed with the mode `old`.
    /// `change` is what the run did to its path.
    fn mode_of(
        &self,
        file: &File,
        old: Option<&'static str>,
        change: Option<&Difference>,
    ) -> &'static str {
        let own = in_octal(if file.is_executable() { EXECUTABLE } else { FILE });
        let Some(old) = old.filter(|old| *old != own && *old != in_octal(LINK)) else { return own };
        if change.is_some_and(Difference::changes_executable_bit) {
            return own;
        }
        let trusts_disk = GitConfig::of(&self.state.git, &self.repository.environment)
            .ok()
            .and_then(|it| it.flag("core.fileMode"));
        // A file that a guest wrote keeps the mode of the one that it replaced.
        if file.modified_on_host().is_some() && trusts_disk != Some(false) { own } else { old }
    }

    fn text_blob(&self, mode: &'static str, text: &str) -> anyhow::Result<Blob> {
        let format = self.state.git.object_format();
        Ok(Blob::read(format, mode, text.len() as u64, text.as_bytes(), MAX_TEXT_BYTES)?)
    }
}

fn stores_lf(git: &git2::Repository, path: &Path) -> anyhow::Result<bool> {
    let attribute =
        |name| git.get_attr_bytes(path, name, AttrCheckFlags::default()).map(AttrValue::from_bytes);
    Ok(match (attribute("text")?, attribute("eol")?) {
        (AttrValue::False, _) => false,
        (AttrValue::Unspecified, AttrValue::Unspecified) => {
            let config = git.config()?;
            config.get_bool("core.autocrlf").unwrap_or(false)
                || config.get_string("core.autocrlf").is_ok_and(|value| value == "input")
        }
        _ => true,
    })
}

fn in_octal(mode: u32) -> &'static str {
    match mode {
        LINK => "120000",
        EXECUTABLE => "100755",
        _ => "100644",
    }
}

fn cut(mut diff: String) -> String {
    if diff.len() > MAX_BYTES {
        diff.truncate(diff.floor_char_boundary(MAX_BYTES - CUT.len() - 1));
        if !diff.ends_with('\n') {
            diff.push('\n');
        }
        diff.push_str(CUT);
    }
    diff
}
