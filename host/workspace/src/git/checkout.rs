//! A working tree, and the git data that belongs to it.
//!
//! The data is read with libraries that start no program. So a repository's hooks, filters and file
//! monitor never run, and one of another owner is as safe to read as the user's own.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use git2::ObjectFormat;
use lockgate_source::Environment;

use super::config::GitConfig;
use super::config_files::{in_xdg_folder, use_files_of};
use super::index::Index;

#[derive(Clone)]
pub struct Checkout {
    /// The top of the working tree.
    pub top: PathBuf,
    /// `.git`, or the folder that such a file names.
    data: PathBuf,
}

/// What a folder's `.git` is.
enum Marker {
    Nothing,
    Data(PathBuf),
    /// The marker stands for git data at this path, which is missing or not whole.
    Broken(PathBuf),
}

impl Checkout {
    /// The checkout that the canonical `folder` is in.
    pub fn around(folder: &Path) -> anyhow::Result<Option<Self>> {
        for top in folder.ancestors() {
            match marker_in(top)? {
                Marker::Nothing => {}
                Marker::Data(data) => return Ok(Some(Self { top: top.into(), data })),
                Marker::Broken(data) => bail!(
                    "git's data in {} is missing or not whole, so the files that git ignores \
                     cannot be told. Make it available, or share a copy without `.git`",
                    data.display()
                ),
            }
        }
        Ok(None)
    }

    /// The checkout whose top is `folder`. As in git, a `.git` that leads nowhere makes none.
    pub fn nested_at(folder: &Path) -> anyhow::Result<Option<Self>> {
        Ok(match marker_in(folder)? {
            Marker::Data(data) => Some(Self { top: folder.into(), data }),
            Marker::Nothing | Marker::Broken(_) => None,
        })
    }

    /// The library's handle, which cannot be shared between threads.
    pub(super) fn open(&self, environment: &Environment) -> anyhow::Result<git2::Repository> {
        let open = || {
            // Unlike the library's other ways in, this one does not refuse another owner's
            // repository.
            let mut git = git2::Repository::open_bare(&self.data)?;
            git.set_workdir(&self.top, false)?;
            use_files_of(environment, &git)?;
            Ok(git)
        };
        open().map_err(|error: git2::Error| {
            anyhow::anyhow!(
                "git's data in {} cannot be read: {}",
                self.data.display(),
                error.message()
            )
        })
    }

    pub(super) fn into_folders(self) -> Vec<PathBuf> {
        // A worktree's own data is inside that of its main repository.
        let common = self.data.ancestors().filter(|folder| folder.join("objects").is_dir());
        let common = common.take(1).filter_map(|data| data.canonicalize().ok());
        let with_tree =
            common.map(|it| if it.ends_with(".git") { it.with_file_name("") } else { it });
        with_tree.chain([self.top.clone()]).collect()
    }

    pub fn object_format(&self) -> anyhow::Result<ObjectFormat> {
        Ok(git2::Repository::open_bare(&self.data)?.object_format())
    }

    /// The folder that git runs hooks from.
    pub fn hooks(&self, environment: &Environment) -> anyhow::Result<PathBuf> {
        let git = self.open(environment)?;
        let named = GitConfig::of(&git, environment)?.path("core.hooksPath")?;
        Ok(named.map_or_else(|| git.commondir().join("hooks"), |path| self.top.join(path)))
    }

    /// The files of ignore rules that hold for the whole working tree, the weakest first.
    pub(super) fn exclude_files(&self, environment: &Environment) -> anyhow::Result<Vec<PathBuf>> {
        let git = self.open(environment)?;
        Index::check_header(&git)?;
        let usual = || in_xdg_folder("ignore", environment);
        let named = GitConfig::of(&git, environment)?
            .path("core.excludesFile")?
            .map(|path| self.top.join(path));
        Ok(named.or_else(usual).into_iter().chain([git.commondir().join("info/exclude")]).collect())
    }

    /// Whether git's data is in the working tree, or points back to it as a worktree's and a
    /// submodule's do. Otherwise a `.git` file in a stranger's folder could name any repository.
    pub(super) fn owns(&self, git: &git2::Repository) -> bool {
        let real = |path: &Path| git.path().join(path).canonicalize().unwrap_or_default();
        let own = real(git.path());
        let common = real(git.commondir());
        let is_worktree = fs::read_to_string(own.join("gitdir"))
            .is_ok_and(|path| real(path.trim_end().as_ref()).parent() == Some(&self.top));
        let is_submodule = (git.config().and_then(|config| config.get_path("core.worktree")))
            .is_ok_and(|path| real(&path) == self.top);
        common.starts_with(&self.top) || own.starts_with(&common) && (is_worktree || is_submodule)
    }

    /// Whether git itself would write to the repository. Objects that another user writes can lock
    /// its owner out.
    pub fn may_be_written(&self, environment: &Environment) -> anyhow::Result<bool> {
        let owner = self.data.metadata()?.uid();
        let user = rustix::process::geteuid();
        let is_sudoer = user.is_root() && environment.text("SUDO_UID") == Some(&owner.to_string());
        let names_it = |safe: &String| match safe.strip_suffix('*') {
            Some("") => true,
            Some(folder) => self.top.starts_with(folder),
            None => Path::new(safe).canonicalize().is_ok_and(|safe| safe == self.top),
        };
        let safe = GitConfig::of(&self.open(environment)?, environment)?
            .operators_values("safe.directory")?;
        Ok(owner == user.as_raw() || is_sudoer || safe.iter().any(names_it))
    }
}

fn marker_in(folder: &Path) -> anyhow::Result<Marker> {
    let marker = folder.join(".git");
    let has_head = |data: &Path| {
        let found = data.join("HEAD").try_exists();
        found.with_context(|| format!("git's data in {} cannot be read", data.display()))
    };
    let Ok(found) = marker.metadata() else { return Ok(Marker::Nothing) };
    if found.is_dir() {
        let has_head = has_head(&marker)?;
        // A folder that only has the name is no repository to git either.
        if !marker.join("objects").exists() {
            return Ok(Marker::Nothing);
        }
        return Ok(if has_head { Marker::Data(marker) } else { Marker::Broken(marker) });
    } else if !found.is_file() {
        return Ok(Marker::Nothing);
    }
    let text = match fs::read(&marker) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Marker::Nothing),
        text => text.with_context(|| format!("{} cannot be read", marker.display()))?,
    };
    let Some(named) = text.strip_prefix(b"gitdir:") else { return Ok(Marker::Nothing) };
    let data = folder.join(OsStr::from_bytes(named.trim_ascii()));
    Ok(if has_head(&data)? { Marker::Data(data) } else { Marker::Broken(data) })
}
