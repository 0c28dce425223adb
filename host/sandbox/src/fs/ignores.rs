//! Which paths git ignores in a user's directory. Each folder's rules are read when first needed.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use super::split;

pub(super) struct Ignores {
    root: PathBuf,
    folders: Mutex<HashMap<String, Arc<Folder>>>,
}

#[derive(Clone, Default)]
struct Folder {
    /// The weakest first.
    rules: Vec<Arc<Gitignore>>,
    is_ignored: bool,
}

impl Ignores {
    /// `root` is canonical. The rules of the repository around it count too.
    pub fn new(root: &Path) -> io::Result<Self> {
        let mut top = Folder::default();
        let mut way = vec![root];
        if let Some(repository) = repository_of(root) {
            let global = ignore::gitignore::gitconfig_excludes_path();
            top.rules.extend(read_rules(repository, global)?);
            way = root.ancestors().take_while(|folder| folder.starts_with(repository)).collect();
        }
        for (depth, folder) in way.into_iter().rev().enumerate() {
            // Sharing an ignored folder by name is a grant of it, so only its own rules hold there.
            if depth > 0 && top.ignores(folder, true) {
                top.rules.clear();
            }
            top.rules.extend(own_rules(folder)?);
        }
        Ok(Self { root: root.into(), folders: HashMap::from([("".into(), top.into())]).into() })
    }

    /// Whether `path`, or a folder that holds it, is ignored.
    pub fn covers(&self, path: &str, is_folder: bool) -> io::Result<bool> {
        Ok(self.folder(split(path).0)?.ignores(&self.root.join(path), is_folder))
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
            let on_host = self.root.join(path);
            if folder.ignores(&on_host, true) {
                folder = Folder { rules: Vec::new(), is_ignored: true }.into();
            } else if let Some(own) = own_rules(&on_host)? {
                Arc::make_mut(&mut folder).rules.push(own);
            }
            folders.insert(path.into(), folder.clone());
        }
        Ok(folder)
    }
}

impl Folder {
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(path, is_folder));
        self.is_ignored || verdicts.find(|found| !found.is_none()).is_some_and(|m| m.is_ignore())
    }
}

/// The top of the git repository that `folder` is in.
pub fn repository_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

fn own_rules(folder: &Path) -> io::Result<Option<Arc<Gitignore>>> {
    read_rules(folder, [git_data(folder).join("info/exclude"), folder.join(".gitignore")])
}

/// In a worktree or a submodule, `.git` is a file that says where the data is.
fn git_data(folder: &Path) -> PathBuf {
    let named_in = |file: PathBuf| fs::read_to_string(Some(file).filter(|f| f.is_file())?).ok();
    let pointer = named_in(folder.join(".git")).unwrap_or_default();
    let own = folder.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim));
    own.join(named_in(own.join("commondir")).unwrap_or_default().trim())
}

fn read_rules(
    folder: &Path,
    files: impl IntoIterator<Item = PathBuf>,
) -> io::Result<Option<Arc<Gitignore>>> {
    let mut rules = GitignoreBuilder::new(folder);
    rules.case_insensitive(true).map_err(io::Error::other)?;
    for file in files.into_iter().filter(|file| file.is_file()) {
        let bytes = fs::read(file)?;
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}').lines() {
            // Git passes over a pattern that it cannot read, too.
            let _ = rules.add_line(None, line);
        }
    }
    let rules = rules.build().map_err(io::Error::other)?;
    Ok((!rules.is_empty()).then(|| rules.into()))
}
