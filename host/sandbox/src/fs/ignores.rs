//! Which paths git ignores in a user's directory. Each folder's rules are read when first needed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use parking_lot::Mutex;

use super::git::{self, git_path, repository_of};
use super::split;

pub(super) struct Ignores {
    root: PathBuf,
    folders: Mutex<HashMap<String, Arc<Folder>>>,
}

#[derive(Clone, Default)]
struct Folder {
    /// The weakest first.
    rules: Vec<Arc<Rules>>,
    is_ignored: bool,
    repository: Option<Arc<Repository>>,
}

/// One folder's patterns: as they are written, and in any letter case.
type Rules = [Gitignore; 2];

struct Repository {
    top: PathBuf,
    /// Relative to the top. Listed only once some path has matched a rule.
    tracked: OnceLock<BTreeSet<PathBuf>>,
}

impl Ignores {
    /// `root` is canonical. The rules of the repository around it count too.
    pub fn new(root: &Path) -> io::Result<Self> {
        let top = repository_of(root).unwrap_or(root);
        let way: Vec<_> = root.ancestors().take_while(|folder| folder.starts_with(top)).collect();
        let mut folder = Arc::<Folder>::default();
        for path in way.into_iter().rev() {
            // Sharing an ignored folder by name is a grant of it, so only its own rules hold there.
            if folder.matches(path, true) && !folder.tracks(path) {
                folder = Arc::default();
            }
            folder = folder.enter(path)?;
        }
        Ok(Self { root: root.into(), folders: HashMap::from([("".into(), folder)]).into() })
    }

    /// Whether `path`, or a folder that holds it, is ignored. What git tracks never is.
    pub fn covers(&self, path: &str, is_folder: bool) -> io::Result<bool> {
        let (folder, path) = (self.folder(split(path).0)?, self.root.join(path));
        Ok(folder.matches(&path, is_folder) && !folder.tracks(&path))
    }

    fn folder(&self, path: &str) -> io::Result<Arc<Folder>> {
        let mut folders = self.folders.lock();
        let (mut known, mut unread) = (path, Vec::new());
        while !folders.contains_key(known) {
            unread.push(known);
            known = split(known).0;
        }
        let mut folder = folders[known].clone();
        for path in unread.into_iter().rev() {
            folder = folder.enter(&self.root.join(path))?;
            folders.insert(path.into(), folder.clone());
        }
        Ok(folder)
    }
}

impl Folder {
    /// The state of its subfolder at `path`.
    fn enter(mut self: Arc<Self>, path: &Path) -> io::Result<Arc<Self>> {
        if self.matches(path, true) {
            Arc::make_mut(&mut self).is_ignored = true;
            return Ok(self);
        }
        let mut files = Vec::new();
        if path.join(".git").exists() {
            let global = git_path(path, &["config", "--path", "--get", "core.excludesFile"]);
            let own = git_path(path, &["rev-parse", "--git-path", "info/exclude"]);
            files.extend(global.or_else(gitconfig_excludes_path));
            files.push(own.unwrap_or_else(|| path.join(".git/info/exclude")));
            let repository = Repository { top: path.into(), tracked: OnceLock::new() };
            Arc::make_mut(&mut self).repository = Some(repository.into());
        }
        files.push(path.join(".gitignore"));
        files.retain(|file| file.is_file());
        if !files.is_empty() {
            let rules = [read_rules(path, &files, false)?, read_rules(path, &files, true)?];
            Arc::make_mut(&mut self).rules.push(rules.into());
        }
        Ok(self)
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let by = |reading: usize| {
            let verdicts = self.rules.iter().map(|rules| rules[reading].matched(path, is_folder));
            verdicts.rev().find(|verdict| !verdict.is_none()).is_some_and(|last| last.is_ignore())
        };
        self.is_ignored || by(0) || by(1)
    }

    /// Whether git tracks `path`, or something under it.
    fn tracks(&self, path: &Path) -> bool {
        let Some(Repository { top, tracked }) = self.repository.as_deref() else { return false };
        let tracked = tracked.get_or_init(|| {
            let listing = git::ask(top, &["ls-files", "-z"]).unwrap_or_default();
            listing.split(|byte| *byte == 0).map(|path| OsStr::from_bytes(path).into()).collect()
        });
        path.strip_prefix(top).is_ok_and(|path| {
            tracked.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path))
        })
    }
}

fn read_rules(folder: &Path, files: &[PathBuf], in_any_case: bool) -> io::Result<Gitignore> {
    let mut rules = GitignoreBuilder::new(folder);
    rules.case_insensitive(in_any_case).map_err(io::Error::other)?;
    for file in files {
        let bytes = fs::read(file)?;
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}').lines() {
            // The library would read braces as alternatives, and git does not.
            let plain = line.replace("\\{", "{").replace("\\}", "}");
            // Git passes over a pattern that it cannot read, too.
            let _ = rules.add_line(None, &plain.replace('{', "\\{").replace('}', "\\}"));
        }
    }
    rules.build().map_err(io::Error::other)
}
