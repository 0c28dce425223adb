//! Writing a `.git` folder for a copy. It has no remote's address, hook or setting that runs a program.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use git2::{
    IndexEntry, IndexEntryExtendedFlag, IndexTime, ObjectFormat, Oid, TreeWalkMode, TreeWalkResult,
};
use lockgate_sandbox::fs::{Listed, Listing};

use super::GitHistory;
use super::filter::Filtered;
use super::refs::Refs;
use crate::git::config::GitConfig;
use crate::git::index::Index;
use crate::git::{LINK, Repository, SUBMODULE};

/// The settings that decide whether a file counts as changed, each with the values that it may have.
const CARRIED: [(&str, &[&str]); 3] =
    [("autocrlf", &["true", "input"]), ("eol", &["crlf", "lf"]), ("fileMode", &["false"])];

/// An entry of the user's index.
#[derive(Clone)]
pub(super) struct StagedFile {
    /// Its path from the top.
    pub path: String,
    pub id: Oid,
    mode: u32,
    is_overlooked: bool,
    /// The time and the size at which the user's file is known to have that content.
    known_at: Option<(SystemTime, u32)>,
}

impl StagedFile {
    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE
    }
}

/// The user's index, with each folder of a sparse one spelt out if it bears on `within`.
pub(super) fn staged_files(
    git: &git2::Repository,
    within: &Path,
) -> anyhow::Result<Vec<StagedFile>> {
    let index = Index::read(git)?;
    let mut files = Vec::new();
    for (path, staged) in index.entries() {
        let Some(text) = path.to_str() else { continue };
        let file = |path: String, id, mode| StagedFile {
            path,
            id,
            mode,
            is_overlooked: staged.is_overlooked,
            known_at: index.known_at(staged),
        };
        if !staged.is_folder {
            files.push(file(text.into(), staged.id, staged.mode));
        } else if path.starts_with(within) {
            git.find_tree(staged.id)?.walk(TreeWalkMode::PreOrder, |folder, entry| {
                let path = Path::new(text)
                    .join(folder)
                    .join(&*String::from_utf8_lossy(entry.name_bytes()));
                let is_file = entry.kind() != Some(git2::ObjectType::Tree);
                files.extend(is_file.then(|| {
                    file(path.display().to_string(), entry.id(), entry.filemode() as u32)
                }));
                TreeWalkResult::Ok
            })?;
        }
    }
    Ok(files)
}

/// All of a `.git` folder but its objects.
pub(super) struct Setup {
    format: ObjectFormat,
    within: String,
    config: String,
    /// The other files, each by its name.
    files: [(&'static str, String); 3],
    excludes: String,
    staged: Vec<StagedFile>,
}

impl Setup {
    pub fn new(
        repository: &Repository,
        git: &git2::Repository,
        refs: Refs,
        filtered: &mut Filtered,
    ) -> anyhow::Result<Self> {
        let replacements =
            filtered.replaced.iter().map(|(real, own)| (format!("refs/replace/{real}"), *own));
        let all: BTreeMap<String, Oid> = refs.targets.into_iter().chain(replacements).collect();
        let lines = all.iter().map(|(name, id)| format!("{id} {name}\n"));
        let packed = String::from("# pack-refs with: sorted \n") + &String::from_iter(lines);
        let shallow = refs.shallow.iter().filter(|id| filtered.objects.contains(id));
        let shallow = shallow.map(|id| format!("{id}\n")).collect();
        Ok(Self {
            format: git.object_format(),
            within: repository.within.iter().map(|name| format!("{}/", name.display())).collect(),
            config: config(git, &GitConfig::of(git, &repository.environment)?)?,
            files: [("HEAD", refs.head), ("packed-refs", packed), ("shallow", shallow)],
            excludes: excludes(repository)?,
            staged: std::mem::take(&mut filtered.staged),
        })
    }

    /// Makes `data` a repository with no refs and no objects.
    pub fn write_frame(&self, data: &Path) -> std::io::Result<()> {
        let folders = ["info", "objects/info", "objects/pack", "refs/heads", "refs/tags"];
        folders.into_iter().try_for_each(|folder| fs::create_dir_all(data.join(folder)))?;
        fs::write(data.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(data.join("config"), &self.config)
    }
}

fn config(git: &git2::Repository, real: &GitConfig) -> anyhow::Result<String> {
    let mut config = String::from(
        "[user]\nname = Lockgate\nemail = lockgate@localhost\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[core]\n",
    );
    for (name, values) in CARRIED {
        let value = real.text(&format!("core.{name}"))?.map(|value| value.to_lowercase());
        if let Some(value) = value.filter(|value| values.contains(&value.as_str())) {
            writeln!(config, "{name} = {value}")?;
        }
    }
    config += match git.object_format() {
        ObjectFormat::Sha256 => {
            "repositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
        }
        _ => "repositoryFormatVersion = 0\n",
    };
    Ok(config)
}

/// The ignore rules that hold in the workspace but are written outside it. Only those for a name at any
/// depth are taken, since the others spell out paths that are not the workspace's.
fn excludes(repository: &Repository) -> anyhow::Result<String> {
    let Repository { checkout, within, environment, .. } = repository;
    let mut files = checkout.exclude_files(environment)?;
    let above: Vec<&Path> = within.ancestors().skip(1).collect();
    files.extend(above.iter().rev().map(|folder| checkout.top.join(folder).join(".gitignore")));
    // A link could lead to any file of the user's.
    files.retain(|file| file.is_file() && !(file.is_symlink() && file.starts_with(&checkout.top)));
    let texts = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect::<Vec<_>>();
    let is_taken = |line: &&str| {
        !line.starts_with('#')
            && (above.is_empty() || !line.trim_end().trim_end_matches('/').contains('/'))
    };
    let lines = texts.iter().flat_map(|text| text.lines()).filter(is_taken);
    Ok(lines.chain(["__pycache__/"]).map(|line| format!("{line}\n")).collect())
}

impl GitHistory {
    /// Makes a new `.git` in `top`, under which the workspace is copied as `listing` has it. `objects` is
    /// where commands have [`Self::objects`], and git is to overlook the workspace's paths `ignored`.
    pub(crate) fn install<'a>(
        &self,
        top: &Path,
        objects: &Path,
        listing: &Listing,
        ignored: impl Iterator<Item = &'a str>,
    ) -> anyhow::Result<()> {
        let Setup { format, within, files, excludes, staged, .. } = &self.setup;
        let data = top.join(".git");
        self.setup.write_frame(&data)?;
        let mut filled = files.iter().filter(|(_, text)| !text.is_empty());
        filled.try_for_each(|(name, text)| fs::write(data.join(name), text))?;
        fs::write(data.join("objects/info/alternates"), format!("{}\n", objects.display()))?;
        let ignored =
            ignored.map(|path| format!("/{}\n", globset::escape(&format!("{within}{path}"))));
        fs::write(data.join("info/exclude"), excludes.clone() + &String::from_iter(ignored))?;
        let mut index = git2::Index::open_ext(&data.join("index"), *format)?;
        for file in staged {
            let listed = file.path.strip_prefix(within).and_then(|path| listing.get(path));
            index.add(&index_entry(file, listed, top))?;
        }
        Ok(index.write()?)
    }
}

fn index_entry(file: &StagedFile, listed: Option<&Listed>, top: &Path) -> IndexEntry {
    // The copy lacks a link that leaves the workspace, and has another form of an absolute one.
    let is_other_link =
        file.mode == LINK && !matches!(listed, Some(Listed::Link(it)) if !it.starts_with("./"));
    let is_skipped = file.is_overlooked || is_other_link;
    let mut entry = crate::git::index::entry(Path::new(&file.path), file.id, file.mode);
    entry.flags_extended =
        if is_skipped { IndexEntryExtendedFlag::SKIP_WORKTREE.bits() } else { 0 };
    // With the copy's own stamp in the index, git does not read a file that is known to be unchanged.
    if let Some(Listed::File(listed)) = listed
        && file.known_at.is_some()
        && file.known_at == listed.origin.map(|it| (it.modified, listed.size() as u32))
        && let Ok(found) = top.join(&file.path).symlink_metadata()
        && found.modified().ok() == listed.origin.map(|origin| origin.modified)
    {
        entry.ctime = IndexTime::new(found.ctime() as i32, found.ctime_nsec() as u32);
        entry.mtime = IndexTime::new(found.mtime() as i32, found.mtime_nsec() as u32);
        entry.dev = found.dev() as u32;
        entry.ino = found.ino() as u32;
        entry.uid = found.uid();
        entry.gid = found.gid();
        entry.file_size = found.len() as u32;
    }
    entry
}
