//! Which paths git ignores in a user's directory. Each folder's rules are read when first needed.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use lockgate_source::Environment;
use parking_lot::Mutex;

use super::checkout::Checkout;
use super::index::Index;

pub struct Ignores {
    root: PathBuf,
    case: LetterCase,
    environment: Environment,
    folders: Mutex<HashMap<String, Arc<FolderRules>>>,
    /// Whether the repository around the directory ignores all of it.
    pub is_left_out: bool,
}

/// How a rule is compared with a path.
#[derive(Clone, Copy, PartialEq)]
pub enum LetterCase {
    /// Case counts, as it does for git. This decides what a diff or a commit holds.
    AsWritten,
    /// A rule matches in any case too, so that a view on a disk that takes no notice of case hides
    /// the same files.
    Any,
}

#[derive(Clone, Default)]
struct FolderRules {
    /// The patterns that hold in this folder, the weakest first.
    rules: Vec<Arc<Patterns>>,
    is_ignored: bool,
    repository: Option<Arc<Tracked>>,
}

/// The patterns of one folder's ignore files.
struct Patterns {
    as_written: Gitignore,
    in_any_case: Gitignore,
}

struct Tracked {
    checkout: Checkout,
    environment: Environment,
    /// The index is read only once some path has matched a rule.
    index: OnceLock<Result<Index, String>>,
}

impl Ignores {
    /// Reads the rules for the canonical `root`. The rules of the repository around it count too.
    pub fn new(root: &Path, case: LetterCase, environment: &Environment) -> anyhow::Result<Self> {
        let marked = root.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
        let top = Checkout::around(root)?.map_or(marked.into(), |checkout| checkout.top);
        let way: Vec<_> = root.ancestors().take_while(|folder| folder.starts_with(&top)).collect();
        let mut folder = Arc::<FolderRules>::default();
        let mut is_left_out = false;
        for path in way.into_iter().rev() {
            // Sharing an ignored folder by name is a grant of it, so only its own rules hold there.
            if folder.ignores(path, true)? {
                folder = Arc::default();
                is_left_out = true;
            }
            folder = folder.enter(path, case, environment)?;
        }
        let folders = HashMap::from([("".into(), folder)]).into();
        Ok(Self { root: root.into(), case, environment: environment.clone(), folders, is_left_out })
    }

    /// Whether `path`, or a folder that holds it, is ignored. What git tracks never is.
    pub fn ignores(&self, path: &str, is_folder: bool) -> anyhow::Result<bool> {
        let folder = self.folder(folder_of(path))?;
        let has_rules = folder.is_ignored || !folder.rules.is_empty();
        Ok(has_rules && folder.ignores(&self.root.join(path), is_folder)?)
    }

    /// The top of the innermost repository that `path` is in.
    pub fn repository_of(&self, path: &str) -> anyhow::Result<Option<PathBuf>> {
        let folder = self.folder(folder_of(path))?;
        Ok(folder.repository.as_ref().map(|tracked| tracked.checkout.top.clone()))
    }

    fn folder(&self, path: &str) -> anyhow::Result<Arc<FolderRules>> {
        let mut folders = self.folders.lock();
        if let Some(folder) = folders.get(path) {
            return Ok(folder.clone());
        }
        let mut known = path;
        let mut unread = Vec::new();
        while !folders.contains_key(known) {
            unread.push(known);
            known = folder_of(known);
        }
        let mut folder = folders[known].clone();
        for path in unread.into_iter().rev() {
            folder = folder.enter(&self.root.join(path), self.case, &self.environment)?;
            folders.insert(path.into(), folder.clone());
        }
        Ok(folder)
    }
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}

impl FolderRules {
    /// Returns the rules of the subfolder at `path`.
    fn enter(
        mut self: Arc<Self>,
        path: &Path,
        case: LetterCase,
        environment: &Environment,
    ) -> anyhow::Result<Arc<Self>> {
        let is_ignored = self.matches(path, true);
        let has_git_data = path.join(".git").exists();
        let checkout = if has_git_data { Checkout::nested_at(path)? } else { None };
        if is_ignored && (checkout.is_none() || !self.tracks(path)?) {
            Arc::make_mut(&mut self).is_ignored = true;
            return Ok(self);
        }
        // These rules hold even where the rest of git's data is gone.
        let mut files = Vec::from_iter(has_git_data.then(|| path.join(".git/info/exclude")));
        if let Some(checkout) = checkout {
            files = checkout.exclude_files(environment)?;
            let own = Arc::make_mut(&mut self);
            own.repository = Some(
                Tracked { checkout, environment: environment.clone(), index: OnceLock::new() }
                    .into(),
            );
            own.is_ignored = false;
        }
        files.push(path.join(".gitignore"));
        files.retain(|file| file.is_file());
        if !files.is_empty() {
            let read = |file: &PathBuf| {
                fs::read(file).with_context(|| format!("{} cannot be read", file.display()))
            };
            let texts = files.iter().map(read).collect::<anyhow::Result<Vec<_>>>()?;
            let as_written = rules_in(path, &texts, false)?;
            let in_any_case = match case {
                LetterCase::Any => rules_in(path, &texts, true)?,
                LetterCase::AsWritten => Gitignore::empty(),
            };
            Arc::make_mut(&mut self).rules.push(Patterns { as_written, in_any_case }.into());
        }
        Ok(self)
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> anyhow::Result<bool> {
        Ok(self.matches(path, is_folder) && !self.tracks(path)?)
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let by = |pick: fn(&Patterns) -> &Gitignore| {
            let verdicts = self.rules.iter().map(|rules| pick(rules).matched(path, is_folder));
            verdicts.rev().find(|verdict| !verdict.is_none()).is_some_and(|last| last.is_ignore())
        };
        self.is_ignored || by(|rules| &rules.as_written) || by(|rules| &rules.in_any_case)
    }

    /// Whether git tracks `path`, or something under it.
    fn tracks(&self, path: &Path) -> anyhow::Result<bool> {
        let Some(Tracked { checkout, environment, index }) = self.repository.as_deref() else {
            return Ok(false);
        };
        let read = || Index::read(&checkout.open(environment)?);
        let index = index.get_or_init(|| read().map_err(|error| format!("{error:#}")));
        let index = index.as_ref().map_err(|why| anyhow!("{why}"))?;
        index.tracks(path.strip_prefix(&checkout.top)?, || checkout.open(environment))
    }
}

fn rules_in(folder: &Path, texts: &[Vec<u8>], in_any_case: bool) -> anyhow::Result<Gitignore> {
    let mut rules = GitignoreBuilder::new(folder);
    rules.case_insensitive(in_any_case)?;
    for text in texts {
        for line in String::from_utf8_lossy(text).trim_start_matches('\u{FEFF}').lines() {
            // The library would read braces as alternatives, and git does not.
            let plain = line.replace("\\{", "{").replace("\\}", "}");
            // Git passes over a pattern that it cannot read, too.
            let _ = rules.add_line(None, &plain.replace('{', "\\{").replace('}', "\\}"));
        }
    }
    Ok(rules.build()?)
}
