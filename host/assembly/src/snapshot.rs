//! An assembly's files, read once. What is checked, hashed, copied and run is these same bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use lockgate_source::{Code, Diagnostic, noted};
use sha2::{Digest, Sha256};

pub(crate) const FORMAT_ENTRIES: [&str; 6] =
    ["ASSEMBLY.md", "flows", "skills", "subflows", "README.md", "LICENSE"];
const BACKUP_EXTENSIONS: [&str; 11] =
    ["bak", "backup", "bck", "bkp", "old", "orig", "rej", "save", "swo", "swp", "tmp"];
const MAX_ENTRIES: usize = 100_000;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct SourceFile {
    pub bytes: Arc<[u8]>,
    pub executable: bool,
}

#[derive(Clone)]
pub(crate) struct SnapshotEntry {
    pub name: String,
    /// The entry's path, relative to the assembly's root.
    pub path: String,
    pub kind: EntryKind,
}

#[derive(Clone)]
pub(crate) enum EntryKind {
    File(SourceFile),
    Folder,
    /// The entry is reported already. It stays listed so that its absence is not reported too.
    Refused,
}

impl SnapshotEntry {
    pub fn file(&self) -> Option<&SourceFile> {
        match &self.kind {
            EntryKind::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, EntryKind::Folder)
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.kind, EntryKind::Refused)
    }

    /// Whether the entry is named like the copy that an editor, a merge or a file manager leaves.
    pub fn is_backup(&self) -> bool {
        let name = self.name.to_lowercase();
        let is_marked = |word: &str| BACKUP_EXTENSIONS.contains(&word);
        // As in `gate.sh.1`, `gate.sh_bak` and `gate.sh-e`.
        let goes_on = |ending| {
            let rest = name.rsplit_once(ending).map_or("", |(_, rest)| rest);
            rest.starts_with(['.', '_', '-']) && !rest.ends_with(".wasm")
        };
        let has_number_after = |mark| {
            name.split_once(mark).is_some_and(|(_, rest)| rest.starts_with(char::is_numeric))
        };
        name.ends_with('~')
            || name.starts_with('#') && name.ends_with('#')
            || name.split('.').skip(1).any(is_marked)
            || [".sh", ".py", ".js", ".wasm"].into_iter().any(goes_on)
            || [" (", "_backup_", "_base_", "_local_", "_remote_", ".sync-conflict-"]
                .into_iter()
                .any(has_number_after)
            || [" copy.", " copy ", " (copy)", "conflicted copy"].iter().any(|it| name.contains(it))
            || name.ends_with(" copy")
    }

    /// The name before the first dot, by which gates, hooks and programs are known.
    pub fn stem(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// Each folder's entries, in name order.
    folders: BTreeMap<String, Vec<SnapshotEntry>>,
    entry_count: usize,
    byte_count: u64,
}

impl Snapshot {
    /// Reads all that is visible under `root`. An assembly's limits apply, but its grammar does
    /// not.
    pub fn of_folder(root: &Path) -> Result<Self, Vec<Diagnostic>> {
        let mut snapshot = Self::default();
        let mut diagnostics = Vec::new();
        let read = snapshot.read(root, |_| true, &mut diagnostics);
        diagnostics.extend(read.err());
        for diagnostic in
            diagnostics.iter_mut().filter(|diagnostic| diagnostic.code != Code::PathMissing)
        {
            if !FORMAT_ENTRIES.contains(&diagnostic.path.split('/').next().unwrap_or_default()) {
                let sentence = "An install copies the whole folder, up to 256 MiB and with no links. \
                                Move this out, or use `lockgate assembly link`.";
                diagnostic.sentence = sentence.into();
            }
        }
        if diagnostics.is_empty() { Ok(snapshot) } else { Err(diagnostics) }
    }

    /// The format's own entries under `root`, which are what an assembly's hash covers.
    pub fn of_assembly(root: &Path, diagnostics: &mut Vec<Diagnostic>) -> Option<Self> {
        let mut snapshot = Self::default();
        let read = snapshot.read(root, |name| FORMAT_ENTRIES.contains(&name), diagnostics);
        noted(read, diagnostics).map(|()| snapshot)
    }

    /// Writes every folder and file into the existing folder `root`.
    pub fn write_to(&self, root: &Path) -> io::Result<()> {
        self.write_with(root, |path, file| file.write_new(&root.join(path), 0o644))
    }

    /// Makes every folder in the existing folder `root`, and has `write` make each file.
    pub fn write_with(
        &self,
        root: &Path,
        mut write: impl FnMut(&str, &SourceFile) -> io::Result<()>,
    ) -> io::Result<()> {
        self.folders.values().flatten().try_for_each(|entry| match entry.file() {
            None => fs::create_dir(root.join(&entry.path)),
            Some(file) => write(&entry.path, file),
        })
    }

    /// Reads the root's entries named by `wanted`, and all under them. Dot-entries are left out.
    /// An error is a limit or a folder that cannot be listed: nothing more is worth saying then.
    fn read(
        &mut self,
        root: &Path,
        wanted: impl Fn(&str) -> bool,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let mut unread = vec![String::new()];
        while let Some(folder) = unread.pop() {
            let names = visible_names(&root.join(&folder))
                .map_err(|error| Diagnostic::unreadable(&folder, error))?;
            for name in names.into_iter().filter(|name| !folder.is_empty() || wanted(name)) {
                let path =
                    if folder.is_empty() { name.clone() } else { format!("{folder}/{name}") };
                let kind = match self.read_entry(root, &path) {
                    Err(diagnostic) if diagnostic.code == Code::LimitExceeded => {
                        return Err(diagnostic);
                    }
                    read => noted(read, diagnostics).unwrap_or(EntryKind::Refused),
                };
                if let EntryKind::Folder = kind {
                    unread.push(path.clone());
                }
                self.folders.entry(folder.clone()).or_default().push(SnapshotEntry {
                    name,
                    path,
                    kind,
                });
            }
        }
        Ok(())
    }

    fn read_entry(&mut self, root: &Path, path: &str) -> Result<EntryKind, Diagnostic> {
        self.entry_count += 1;
        if self.entry_count > MAX_ENTRIES {
            return Err(too_big(path, &format!("{MAX_ENTRIES} files and folders")));
        }
        let refuse = |code, sentence| Err(Diagnostic::new(code, path, sentence));
        let found = match fs::symlink_metadata(root.join(path)) {
            Ok(found) => found,
            Err(_) if path.contains(char::REPLACEMENT_CHARACTER) => {
                return refuse(Code::EntryUnknown, "Its name is not UTF-8. Rename it.");
            }
            Err(error) => return Err(Diagnostic::unreadable(path, error)),
        };
        if found.is_symlink() {
            return refuse(Code::Symlink, "An assembly holds no links. Copy what it points to.");
        } else if found.is_dir() {
            return Ok(EntryKind::Folder);
        } else if !found.is_file() {
            return refuse(Code::EntryUnknown, "It is neither a file nor a folder. Remove it.");
        }
        self.byte_count = self.byte_count.saturating_add(found.len());
        if self.byte_count > MAX_BYTES {
            return Err(too_big(path, &format!("{} MiB", MAX_BYTES >> 20)));
        }
        let executable = found.permissions().mode() & 0o111 != 0;
        let mut bytes = Vec::with_capacity(found.len() as usize);
        let file = fs::File::open(root.join(path));
        file.and_then(|file| file.take(found.len()).read_to_end(&mut bytes))
            .map_err(|error| Diagnostic::unreadable(path, error))?;
        Ok(EntryKind::File(SourceFile { bytes: bytes.into(), executable }))
    }

    /// The folder's entries, less `README.md`, which is inert everywhere.
    pub(crate) fn entries(&self, folder: &str) -> Vec<&SnapshotEntry> {
        let entries = self.folders.get(folder).into_iter().flatten();
        entries.filter(|entry| entry.name != "README.md" || entry.is_folder()).collect()
    }

    /// Every file, with its path from the root.
    pub fn files(&self) -> impl Iterator<Item = (&str, &SourceFile)> {
        files_of(self.folders.values())
    }

    /// Every file under `folder`, with its path from the root.
    pub fn files_under(&self, folder: &str) -> impl Iterator<Item = (&str, &SourceFile)> {
        // `0` is the character after `/`.
        let deeper = self.folders.range(format!("{folder}/")..format!("{folder}0"));
        files_of(self.folders.get(folder).into_iter().chain(deeper.map(|(_, entries)| entries)))
    }

    /// The paths of the files that only one of the two has, or that differ.
    pub fn paths_unlike(&self, other: &Self) -> BTreeSet<String> {
        let [own, others] = [self, other].map(|snapshot| {
            let files = snapshot.files();
            files.map(|(path, file)| (path, &file.bytes, file.executable)).collect::<BTreeSet<_>>()
        });
        own.symmetric_difference(&others).map(|(path, ..)| (*path).into()).collect()
    }

    /// The format's hash of an assembly: one line for each file, in path order.
    pub fn hash(&self) -> String {
        let mut hasher = Sha256::new();
        for (path, file) in self.files().collect::<BTreeMap<_, _>>() {
            let mark = if file.executable { ":x" } else { "" };
            hasher.update(format!("{path}:{}{mark}\n", file.sha256()));
        }
        hex::encode(hasher.finalize())
    }
}

impl SourceFile {
    /// Makes the file at `path`. It gets the bits of `mode`, and the executable ones if it has those.
    pub fn write_new(&self, path: &Path, mode: u32) -> io::Result<()> {
        let mode = if self.executable { mode | 0o111 } else { mode };
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?
            .write_all(&self.bytes)
    }

    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.bytes))
    }
}

fn files_of<'a>(
    folders: impl Iterator<Item = &'a Vec<SnapshotEntry>>,
) -> impl Iterator<Item = (&'a str, &'a SourceFile)> {
    folders.flatten().filter_map(|entry| Some((entry.path.as_str(), entry.file()?)))
}

/// The names in `folder` that do not start with a dot, in order.
pub(crate) fn visible_names(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    let mut names = names.collect::<io::Result<Vec<String>>>()?;
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

fn too_big(path: &str, limit: &str) -> Diagnostic {
    let sentence = format!(
        "The assembly passes its limit of {limit} here. Move data to a declared slot, \
         or to a folder named under `folders`."
    );
    Diagnostic::new(Code::LimitExceeded, path, sentence)
}
