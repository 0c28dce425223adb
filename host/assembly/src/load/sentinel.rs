//! Telling what a folder is from the capitalised file in it.

use lockgate_source::{Code, did_you_mean};

use super::AssemblyLoader;
use crate::snapshot::SnapshotEntry;

pub(super) const OF_FLOWS: [&str; 2] = ["FLOW.md", "DESCEND.md"];
pub(super) const OF_NODES: [&str; 5] =
    ["STAGE.md", "LOOP.md", "CHOOSE.md", "PARALLEL.md", "FANOUT.md"];

pub(super) enum Typed<'a> {
    By {
        sentinel: &'a SnapshotEntry,
        others: Vec<&'a SnapshotEntry>,
    },
    Untyped(Vec<&'a SnapshotEntry>),
    /// The folder's sentinels are reported already. Its other entries mean nothing until its type
    /// is known.
    Refused,
}

impl<'a> AssemblyLoader<'a> {
    /// Finds which of `allowed` the folder holds.
    pub(super) fn type_of(&mut self, folder: &SnapshotEntry, allowed: &[&str]) -> Typed<'a> {
        let (sentinels, others): (Vec<&SnapshotEntry>, _) = self
            .snapshot
            .entries(&folder.path)
            .into_iter()
            .partition(|entry| looks_like_sentinel(entry));
        let (known, unknown): (Vec<&SnapshotEntry>, Vec<&SnapshotEntry>) =
            sentinels.into_iter().partition(|entry| allowed.contains(&entry.name.as_str()));
        for entry in unknown.iter().filter(|entry| !entry.is_refused()) {
            let nearest = did_you_mean(&entry.name, allowed.iter().copied().chain(["README.md"]));
            let sentence = if nearest.is_empty() {
                format!(
                    "A name in capitals says what its folder is. Use {}, or write the name in lower case.",
                    allowed.join(" or ")
                )
            } else {
                format!(
                    "A name in capitals says what its folder is, and `{}` is not one that can stand here.{nearest}",
                    entry.name
                )
            };
            self.refuse(Code::SentinelUnknown, &entry.path, sentence);
        }
        match known[..] {
            [first, second, ..] => {
                let sentence = format!("It holds {} and {}. Keep one.", first.name, second.name);
                self.refuse(Code::SentinelDuplicate, &folder.path, sentence);
                Typed::Refused
            }
            _ if !unknown.is_empty() => Typed::Refused,
            [sentinel] => Typed::By { sentinel, others },
            [] => Typed::Untyped(others),
        }
    }

    pub(super) fn refuse_untyped(&mut self, folder: &SnapshotEntry, allowed: &[&str]) {
        let sentence = format!("Nothing says what this folder is. Add {}.", allowed.join(" or "));
        self.refuse(Code::SentinelMissing, &folder.path, sentence);
    }
}

/// Whether the entry is a Markdown file named in capitals, or is named like a sentinel in any case.
fn looks_like_sentinel(entry: &SnapshotEntry) -> bool {
    let in_capitals = entry.name.strip_suffix(".md").is_some_and(|stem| {
        stem.starts_with(|c: char| c.is_ascii_uppercase())
            && stem
                .chars()
                .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || "_-. ".contains(c))
    });
    let mut names = OF_FLOWS.iter().chain(&OF_NODES).chain(&["ASSEMBLY.md"]);
    !entry.is_folder() && (in_capitals || names.any(|name| name.eq_ignore_ascii_case(&entry.name)))
}
