//! What the host asks of a mount table, and does to it, to carry a stage's work into another run.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read};

use sha2::{Digest, Sha256};

use super::changes::Node;
use super::journal::Held;
use super::mounts::{Mounts, absolute};
use super::tree::Tree;
use super::{FsError, FsResult, join};

impl Mounts {
    /// What is at `path`. A path that leads through a link, or cannot be read, holds nothing.
    pub fn held(&self, path: &str) -> Held {
        let node = self.plain_node(path);
        if node.is_none() {
            self.note_failure(path, &ErrorKind::NotFound.into());
        }
        match node {
            Some(Node::File(file))
                if self
                    .read(path, &file)
                    .inspect_err(|error| self.note_failure(path, error))
                    .is_err() =>
            {
                Held::Nothing
            }
            node => Held::of(node.as_ref()).unwrap_or(Held::Nothing),
        }
    }

    /// What is at `path`, as far as can be told without reading it.
    pub fn outline(&self, path: &str) -> String {
        outline(self.plain_node(path).as_ref())
    }

    /// The names in the folder at `path`, if it is one.
    pub fn names(&self, path: &str) -> BTreeSet<String> {
        self.list(path).unwrap_or_default().into_iter().map(|(name, _)| name).collect()
    }

    /// What the shared directory has at `path`, whatever the run has changed. See `Tree::in_base`.
    pub fn in_base(&self, path: &str) -> String {
        self.mount_of(path)
            .map(|(mount, inner)| mount.tree.in_base(inner, path.ends_with('/')))
            .unwrap_or_default()
    }

    fn plain_node(&self, path: &str) -> Option<Node> {
        let (found, node) = self.node(&absolute("/", path).ok()?, false).ok()?;
        (found == path).then_some(node)
    }

    /// Makes `path` a file with this content and mode, and the folders that lead to it.
    pub fn restore_file(
        &self,
        path: &str,
        mut content: impl Read,
        mode: Option<u32>,
    ) -> FsResult<()> {
        self.restore_folder(path.rsplit_once('/').unwrap_or_default().0)?;
        if !matches!(self.plain_node(path), Some(Node::File(_))) {
            self.discard(path)?;
        }
        let (file, space) = self.write(&absolute("/", path)?)?;
        file.resize(0, &space)?;
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = content.read(&mut buffer)? {
            file.write(None, &buffer[..count], &space)?;
        }
        mode.into_iter().for_each(|mode| file.set_mode(mode));
        Ok(())
    }

    /// Makes `path` a folder, and those that lead to it.
    pub fn restore_folder(&self, path: &str) -> FsResult<()> {
        let path = absolute("/", path)?;
        for end in path.match_indices('/').map(|(at, _)| at).skip(1).chain([path.len()]) {
            if !matches!(self.plain_node(&path[..end]), Some(Node::Folder { .. })) {
                self.discard(&path[..end])?;
                self.make_folder(&path[..end])?;
            }
        }
        Ok(())
    }

    /// Removes the file, the link or the empty folder at `path`, if there is one.
    pub fn discard(&self, path: &str) -> FsResult<()> {
        self.plain_node(path)
            .map_or(Ok(()), |node| self.remove(path, matches!(node, Node::Folder { .. })))
    }

    /// Removes all that is in the mount `at`.
    pub fn empty(&self, at: &str) -> FsResult<()> {
        let (mount, _) = self.mount_of(at).ok_or(FsError::from(ErrorKind::NotFound))?;
        mount.tree.walk("")?.iter().rev().try_for_each(|(path, _)| self.discard(&join(at, path)))
    }
}

impl Tree {
    /// The outline of what `path` leads to in the base, or with `as_listing`, a hash of the names there.
    pub(super) fn in_base(&self, path: &str, as_listing: bool) -> String {
        let (base, path) = (self.unchanged(), path.trim_end_matches('/'));
        if !as_listing {
            return match base.find(path, true) {
                Ok(found) if found.path != path => format!("a link to {}", found.path),
                found => outline(found.ok().and_then(|found| found.node).as_ref()),
            };
        }
        let entries =
            base.list(path).unwrap_or_default().into_iter().map(|(name, node)| match node {
                Node::File(file) => format!("{name}/{}\0", file.size().min(1)),
                Node::Folder { .. } => format!("{name}/\0"),
                Node::Link(target) => format!("{name}//{}\0", target.unwrap_or_default()),
            });
        hex::encode(Sha256::digest(String::from_iter(entries)))
    }
}

fn outline(node: Option<&Node>) -> String {
    match node {
        None => "nothing".into(),
        Some(Node::Folder { .. }) => "folder".into(),
        Some(Node::Link(_)) => "link".into(),
        Some(Node::File(file)) => format!("{} bytes", file.size()),
    }
}
