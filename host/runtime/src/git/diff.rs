//! A view against `HEAD`, for an agent to read. Its paths are from the top of the workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use git2::{AttrCheckFlags, AttrValue, Index, IndexEntry, IndexEntryExtendedFlag, IndexEntryFlag};
use lockgate_sandbox::fs::{File, Node, Tree};

use super::{EXECUTABLE, LINK, Repository, files_of, is_ignored, is_in_submodule};
use crate::changes::patch::{Blob, MAX_TEXT_BYTES, write_text};

const MAX_BYTES: usize = 60_000;
const CUT: &str = "[The diff is cut here: it is longer than 60,000 bytes.]\n";

impl Repository {
    /// `view` against `HEAD`, hidden files left out, cut at 60,000 bytes with a line that says so.
    pub fn diff(&self, view: &Tree) -> anyhow::Result<String> {
        let git = self.git()?;
        let committed = files_of(self.head(&git)?.as_ref())?;
        let mut nodes: BTreeMap<String, Option<Node>> =
            committed.iter().filter_map(|entry| Some((self.in_view(&entry)?, None))).collect();
        let files =
            view.walk("")?.into_iter().filter(|(_, node)| !matches!(node, Node::Folder { .. }));
        nodes.extend(files.map(|(path, node)| (path, Some(node))));

        // The run's own changes go first, so that the user's cannot push them past the cut.
        let changed: BTreeSet<_> = view.differences()?.into_iter().map(|one| one.path).collect();
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_key(|(path, _)| !changed.contains(path));

        let staged = Staged::of(&git);
        let mut diff = Vec::new();
        for (shown, node) in nodes {
            let path = self.within.join(&shown);
            let old = committed.get_path(&path, 0);
            let is_spared = !changed.contains(&shown)
                && old
                    .as_ref()
                    .zip(staged.as_ref())
                    .is_some_and(|(old, staged)| staged.vouches_for(&path, old, node.as_ref()));
            if is_spared
                || view.withholds(&shown)
                || is_in_submodule(&committed, &path)
                || old.is_none() && is_ignored(&git, &path)?
            {
                continue;
            }
            write_file(&mut diff, &git, &path, &shown, old, node)
                .with_context(|| format!("cannot compare {shown} with HEAD"))?;
            if diff.len() > MAX_BYTES {
                break;
            }
        }
        Ok(cut(String::from_utf8(diff)?))
    }

    fn in_view(&self, entry: &IndexEntry) -> Option<String> {
        let path = Path::new(OsStr::from_bytes(&entry.path));
        Some(path.strip_prefix(&self.within).ok()?.to_str()?.into())
    }
}

/// The user's index, which spares reading the files that have not been touched.
struct Staged {
    index: Index,
    written: SystemTime,
}

impl Staged {
    fn of(git: &git2::Repository) -> Option<Self> {
        let written = git.path().join("index").metadata().ok()?.modified().ok()?;
        Some(Self { index: git.index().ok()?, written })
    }

    /// Whether the user's `node` is known to be as it was committed.
    fn vouches_for(&self, path: &Path, old: &IndexEntry, node: Option<&Node>) -> bool {
        let Some(entry) = self.index.get_path(path, 0).filter(|entry| entry.id == old.id) else {
            return false;
        };
        // A sparse checkout has deleted nothing, and local settings that git is told to overlook are private.
        if IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree()
            || IndexEntryFlag::from_bits_truncate(entry.flags).is_valid()
        {
            return true;
        }
        match node {
            Some(Node::File(file)) => {
                let seconds = Duration::from_secs(entry.mtime.seconds().cast_unsigned().into());
                let nanoseconds = Duration::from_nanos(entry.mtime.nanoseconds().into());
                let noted = SystemTime::UNIX_EPOCH + seconds + nanoseconds;
                // A file as new as the index may have changed again within the same tick.
                file.modified_on_host() == Some(noted)
                    && noted < self.written
                    && file.size() as u32 == entry.file_size
            }
            _ => false,
        }
    }
}

fn write_file(
    diff: &mut Vec<u8>,
    git: &git2::Repository,
    path: &Path,
    shown: &str,
    old: Option<IndexEntry>,
    node: Option<Node>,
) -> anyhow::Result<()> {
    let is_link = |blob: &Blob| blob.mode == spelt(LINK);
    let mut old = old.map(|entry| committed_blob(git, &entry)).transpose()?;
    // Guests are never shown a host path, and an absolute link is one.
    let is_absolute = |blob: &mut Blob| {
        is_link(blob) && blob.text.as_ref().is_none_or(|target| target.starts_with('/'))
    };
    let was_absolute = old.take_if(is_absolute).is_some();
    let new = match node {
        Some(Node::Link(Some(target))) if !was_absolute => Some(text_blob(spelt(LINK), &target)?),
        Some(Node::Link(_)) => return Ok(()),
        Some(Node::File(file)) => Some(file_blob(git, path, &file, old.as_ref())?),
        Some(Node::Folder { .. }) | None => None,
    };
    let pairs = match (old, new) {
        (Some(old), Some(new)) if is_link(&old) != is_link(&new) => {
            vec![(Some(old), None), (None, Some(new))]
        }
        (Some(old), Some(new)) if old.id == new.id => return Ok(()),
        pair => vec![pair],
    };
    for (old, new) in pairs {
        if !write_text(diff, shown, old, new)? {
            writeln!(diff, "Binary files differ")?;
        }
    }
    Ok(())
}

fn committed_blob(git: &git2::Repository, entry: &IndexEntry) -> anyhow::Result<Blob> {
    let (size, mode) = (git.odb()?.read_header(entry.id)?.0 as u64, spelt(entry.mode));
    if size > MAX_TEXT_BYTES {
        return Ok(Blob { mode, id: entry.id.to_string(), text: None });
    }
    Ok(Blob::read(mode, size, git.find_blob(entry.id)?.content())?)
}

/// `file` with the line endings that git would store.
fn file_blob(
    git: &git2::Repository,
    path: &Path,
    file: &File,
    old: Option<&Blob>,
) -> anyhow::Result<Blob> {
    let mode = if file.is_executable() { spelt(EXECUTABLE) } else { spelt(super::FILE) };
    let blob = Blob::read(mode, file.size(), file.reader())?;
    let has_crlf = |blob: &Blob| blob.text.as_ref().is_some_and(|text| text.contains("\r\n"));
    match &blob.text {
        Some(text) if has_crlf(&blob) && !old.is_some_and(has_crlf) && stores_lf(git, path)? => {
            text_blob(mode, &text.replace("\r\n", "\n"))
        }
        _ => Ok(blob),
    }
}

fn text_blob(mode: &'static str, text: &str) -> anyhow::Result<Blob> {
    Ok(Blob::read(mode, text.len() as u64, text.as_bytes())?)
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

fn spelt(mode: u32) -> &'static str {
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
