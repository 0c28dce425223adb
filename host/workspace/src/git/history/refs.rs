//! Where a history starts from: `HEAD`, the branches and the tags. Stashes, notes and reflogs are not
//! among them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use git2::{ObjectType, Oid};
use lockgate_record::sha256_of;

const KEPT: [&str; 3] = ["refs/heads/", "refs/remotes/", "refs/tags/"];
const OF_RUNS: &str = "refs/heads/lockgate/";

pub(super) struct Refs {
    /// The text of the file `HEAD`.
    pub head: String,
    /// Each ref that leads to a commit.
    pub targets: BTreeMap<String, Oid>,
    /// The objects of annotated tags.
    pub tags: Vec<Oid>,
    /// The commits that the refs and `HEAD` lead to.
    pub tips: Vec<Oid>,
    /// The commits whose parents a shallow clone lacks.
    pub shallow: BTreeSet<Oid>,
}

impl Refs {
    pub fn read(git: &git2::Repository) -> anyhow::Result<Self> {
        let head = git.find_reference("HEAD")?;
        let text = match head.symbolic_target_bytes() {
            Some(branch) => format!("ref: {}\n", String::from_utf8_lossy(branch)),
            None => format!("{}\n", head.peel_to_commit()?.id()),
        };
        let shallow = fs::read_to_string(git.commondir().join("shallow")).unwrap_or_default();
        let shallow =
            shallow.lines().filter_map(|id| Oid::from_str_ext(id, git.object_format()).ok());
        let mut refs = Self {
            head: text,
            targets: BTreeMap::new(),
            tags: Vec::new(),
            tips: head.peel_to_commit().iter().map(git2::Commit::id).collect(),
            shallow: shallow.collect(),
        };
        // Git passes over a broken ref too.
        for reference in git.references()?.flatten() {
            let name = String::from_utf8_lossy(reference.name_bytes()).into_owned();
            let target = reference.resolve().ok().and_then(|direct| direct.target());
            // A tag can name a tree or a file, which no rule could judge without its path.
            if let (Some(target), Ok(tip)) = (target, reference.peel(ObjectType::Commit))
                && KEPT.iter().any(|start| name.starts_with(start))
            {
                let chain = std::iter::successors(git.find_tag(target).ok(), |tag| {
                    git.find_tag(tag.target_id()).ok()
                });
                refs.tags.extend(chain.map(|tag| tag.id()));
                refs.tips.push(tip.id());
                refs.targets.insert(name, target);
            }
        }
        Ok(refs)
    }

    pub fn sha256(&self) -> anyhow::Result<String> {
        let users = self.targets.iter().filter(|(name, _)| !name.starts_with(OF_RUNS));
        let lines: String = users.map(|(name, id)| format!("{id} {name}\n")).collect();
        Ok(sha256_of((lines + &self.head).as_bytes())?)
    }
}
