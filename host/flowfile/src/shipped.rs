//! The flows and agents that are built into the program.

use std::path::Path;

macro_rules! embed {
    ($($path:literal,)*) => { &[$(($path, include_bytes!(concat!("../shipped/", $path)))),*] };
}

const FILES: &[(&str, &[u8])] = embed![
    "agents/auditor.md",
    "agents/coder.md",
    "agents/committer.md",
    "agents/interviewer.md",
    "agents/planner.md",
    "agents/reviewer.md",
    "agents/scout.md",
    "agents/synthesiser.md",
    "flows/build-attended.md",
    "flows/build.md",
    "flows/explore.md",
    "flows/interview.md",
    "flows/review.md",
    "flows/split.md",
];

pub fn file(path: &Path) -> Option<&'static [u8]> {
    FILES.iter().find(|(name, _)| Path::new(name) == path).map(|(_, bytes)| *bytes)
}

pub fn names(folder: &Path) -> impl Iterator<Item = &'static str> {
    FILES.iter().filter_map(move |(name, _)| Path::new(name).strip_prefix(folder).ok()?.to_str())
}
