//! Going through every tree of a history, and leaving out what the view hides.
//!
//! A file is left out if its path is hidden now, or if its content is a secret. Content that once
//! stood at a hidden path is left out under every other name too, unless the view shows it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::ensure;
use git2::{ErrorCode, ObjectType, Oid};
use lockgate_record::sha256_of;
use lockgate_sandbox::fs::{Listed, LowerListing, Overlay};

use super::cache::CleanBlobs;
use super::install::StagedFile;
use super::refs::Refs;

const MAX_OBJECTS: usize = 5_000_000;
const MAX_PATHS: usize = 500_000;
const MAX_PATH_BYTES: usize = 1024;
/// A larger version of a file would have to be held in memory to be searched, so it is left out.
const MAX_BLOB_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Filtered {
    /// All that the pack is to hold.
    pub objects: BTreeSet<Oid>,
    /// The content of each tree that the real repository may not have.
    pub new_trees: BTreeMap<Oid, Vec<u8>>,
    /// For each commit's tree that has lost something, the tree that stands in for it.
    pub replaced: BTreeMap<Oid, Oid>,
    pub staged: Vec<StagedFile>,
}

pub(super) struct TreeFilter<'a> {
    git: &'a git2::Repository,
    /// The workspace's path from the top, with a `/` after it unless it is empty.
    within: String,
    view: &'a Overlay,
    listing: &'a LowerListing,
    clean: &'a mut CleanBlobs,
    should_stop: &'a dyn Fn() -> bool,
    /// What is known of each path of the workspace.
    paths: HashMap<String, PathFacts>,
    /// How many versions `paths` has in all.
    versions: usize,
    /// The content that has stood at a hidden path.
    tainted: HashSet<Oid>,
    /// The content that is left out under any name.
    banned: HashSet<Oid>,
    missing: HashSet<Oid>,
    /// What each tree has become at each path. `None` means that nothing is left of it.
    trees: HashMap<(Oid, String), Option<Oid>>,
    result: Filtered,
}

struct PathFacts {
    is_hidden: bool,
    /// Whether each version may be shown, going by its content.
    versions: HashMap<Oid, bool>,
}

impl<'a> TreeFilter<'a> {
    pub fn new(
        git: &'a git2::Repository,
        within: &Path,
        view: &'a Overlay,
        listing: &'a LowerListing,
        clean: &'a mut CleanBlobs,
        should_stop: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            git,
            within: within.iter().map(|name| format!("{}/", name.display())).collect(),
            view,
            listing,
            clean,
            should_stop,
            paths: HashMap::new(),
            versions: 0,
            tainted: HashSet::new(),
            banned: HashSet::new(),
            missing: HashSet::new(),
            trees: HashMap::new(),
            result: Filtered::default(),
        }
    }

    pub fn run(mut self, refs: &Refs, staged: Vec<StagedFile>) -> anyhow::Result<Filtered> {
        let (commits, roots) = self.commits(refs)?;
        self.filter_all(&roots, &staged)?;
        self.banned = self.kept_though_tainted()?;
        if !self.banned.is_empty() {
            self.trees.clear();
            self.result = Filtered::default();
            self.filter_all(&roots, &staged)?;
        }
        let Filtered { objects, replaced, .. } = &mut self.result;
        // A tree that is shown whole as some folder hides nothing, and that folder must keep it.
        replaced.retain(|real, _| !objects.contains(real));
        objects.retain(|id| !self.missing.contains(id));
        objects.extend(commits.into_iter().chain(refs.tags.iter().copied()));
        Ok(self.result)
    }

    /// Every commit, and each one's tree.
    fn commits(&self, refs: &Refs) -> anyhow::Result<(HashSet<Oid>, BTreeSet<Oid>)> {
        let mut commits = HashSet::new();
        let mut roots = BTreeSet::new();
        let mut unread = refs.tips.clone();
        while let Some(id) = unread.pop() {
            if commits.insert(id) {
                self.check_progress(commits.len())?;
                let commit = self.git.find_commit(id)?;
                roots.insert(commit.tree_id());
                unread.extend(commit.parent_ids().filter(|_| !refs.shallow.contains(&id)));
            }
        }
        Ok((commits, roots))
    }

    fn check_progress(&self, count: usize) -> anyhow::Result<()> {
        ensure!(count <= MAX_OBJECTS, "it passes the limit of {MAX_OBJECTS} objects");
        ensure!(!(self.should_stop)(), "the call was stopped");
        Ok(())
    }

    fn filter_all(&mut self, roots: &BTreeSet<Oid>, staged: &[StagedFile]) -> anyhow::Result<()> {
        for &root in roots {
            let kept = self.tree(root, "")?.map_or_else(|| self.add_tree(Vec::new()), Ok)?;
            self.result.replaced.extend((kept != root).then_some((root, kept)));
        }
        for file in staged {
            if self.keeps(&file.path, file.id, file.is_submodule())? {
                self.result.staged.push(file.clone());
            }
        }
        Ok(())
    }

    /// Filters the tree `id`, whose entries' paths start with `folder`.
    fn tree(&mut self, id: Oid, folder: &str) -> anyhow::Result<Option<Oid>> {
        let key = (id, folder.to_owned());
        if let Some(known) = self.trees.get(&key) {
            return Ok(*known);
        }
        self.check_progress(self.trees.len().max(self.result.objects.len()))?;
        ensure!(folder.len() < MAX_PATH_BYTES, "it has a path of more than {MAX_PATH_BYTES} bytes");
        let tree = self.git.find_tree(id)?;
        let mut content = Vec::new();
        let mut is_whole = true;
        for entry in &tree {
            let path = str::from_utf8(entry.name_bytes()).map(|name| format!("{folder}{name}"));
            let kept = match (path, entry.kind()) {
                (Ok(path), Some(ObjectType::Tree)) => {
                    let inside = path + "/";
                    let matters =
                        inside.starts_with(&self.within) || self.within.starts_with(&inside);
                    if matters { self.tree(entry.id(), &inside)? } else { None }
                }
                (Ok(path), kind) => {
                    let is_submodule = kind == Some(ObjectType::Commit);
                    self.keeps(&path, entry.id(), is_submodule)?.then_some(entry.id())
                }
                (Err(_), _) => None,
            };
            is_whole &= kept == Some(entry.id());
            if let Some(kept) = kept {
                content.extend(format!("{:o} ", entry.filemode_raw()).bytes());
                content.extend([entry.name_bytes(), b"\0", kept.as_bytes()].concat());
            }
        }
        let kept = if is_whole {
            self.result.objects.insert(id);
            Some(id)
        } else if content.is_empty() {
            None
        } else {
            Some(self.add_tree(content)?)
        };
        self.trees.insert(key, kept);
        Ok(kept)
    }

    fn add_tree(&mut self, content: Vec<u8>) -> anyhow::Result<Oid> {
        let id = Oid::hash_object_ext(ObjectType::Tree, &content, self.git.object_format())?;
        self.result.objects.insert(id);
        self.result.new_trees.insert(id, content);
        Ok(id)
    }

    /// Whether the history may have `id` at `path`, which is from the top. If so, it is packed.
    fn keeps(&mut self, path: &str, id: Oid, is_submodule: bool) -> anyhow::Result<bool> {
        let Some(path) = path.strip_prefix(&self.within) else { return Ok(false) };
        if !self.paths.contains_key(path) {
            ensure!(self.paths.len() < MAX_PATHS, "it passes the limit of {MAX_PATHS} paths");
            let is_hidden = self.listing.withheld.contains_key(path) || self.view.withholds(path);
            self.paths.insert(path.into(), PathFacts { is_hidden, versions: HashMap::new() });
        }
        let facts = &self.paths[path];
        if facts.is_hidden {
            self.tainted.insert(id);
            return Ok(false);
        } else if is_submodule {
            return Ok(true);
        }
        let is_shown = match facts.versions.get(&id) {
            Some(known) => *known,
            None => {
                self.versions += 1;
                let is_shown = self.may_show(path, id)?;
                self.paths.get_mut(path).map(|facts| facts.versions.insert(id, is_shown));
                is_shown
            }
        };
        let is_kept = is_shown && !self.banned.contains(&id);
        self.result.objects.extend(is_kept.then_some(id));
        Ok(is_kept)
    }

    /// Whether the view would show a file at `path` with the content `id`.
    fn may_show(&mut self, path: &str, id: Oid) -> anyhow::Result<bool> {
        self.check_progress(self.versions)?;
        if self.clean.has(id, path) {
            return Ok(true);
        } else if self.git.odb()?.read_header(id).is_ok_and(|(size, _)| size > MAX_BLOB_BYTES) {
            return Ok(false);
        }
        let blob = match self.git.find_blob(id) {
            // A partial clone has not fetched it. Git will say so when it is asked for.
            Err(error) if error.code() == ErrorCode::NotFound => {
                self.missing.insert(id);
                return Ok(true);
            }
            blob => blob?,
        };
        let Some(secret) = self.view.secret_by_content(path, blob.content())? else {
            self.clean.add(id, path);
            return Ok(true);
        };
        let is_revealed = self.view.reveals(path, secret);
        self.tainted.extend((!is_revealed).then_some(id));
        Ok(is_revealed)
    }

    fn kept_though_tainted(&self) -> anyhow::Result<HashSet<Oid>> {
        let files = self.listing.entries().values();
        let shown = files
            .filter_map(|it| if let Listed::File(file) = it { Some(&file.sha256) } else { None });
        let shown: HashSet<&String> = shown.collect();
        let mut banned = HashSet::new();
        for id in self.tainted.iter().filter(|id| self.result.objects.contains(id)) {
            let Ok(blob) = self.git.find_blob(*id) else { continue };
            if blob.size() > 0 && !shown.contains(&sha256_of(blob.content())?) {
                banned.insert(*id);
            }
        }
        Ok(banned)
    }
}
