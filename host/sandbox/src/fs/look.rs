//! What a stage found at a path that it asked about and did not read.

use std::fmt;

use super::node::FsNode;

/// After a mount point, this stands for every file of that mount. No real path ends in it.
pub const ALL_BELOW: &str = "//";

const LINK_TO: &str = "a link to ";
const BYTES: &str = " bytes";
const EXECUTABLE: &str = ", executable";

/// What a stage found at one path.
#[derive(Clone, Default, PartialEq)]
pub struct Look {
    /// What the shared directory itself has there.
    pub in_lower: PathSummary,
    /// What the view has, if earlier work has made that differ.
    pub in_view: Option<PathSummary>,
}

/// What can be known of a path without reading a file.
///
/// The record holds it as text. `Display` writes that text, and `From<&str>` reads it back.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum PathSummary {
    /// No mount holds the path.
    #[default]
    Unmounted,
    Nothing,
    Folder,
    /// The path is a link that was not followed.
    Link,
    /// The path leads through a link to this other path.
    LinkTo(String),
    File {
        size: u64,
        is_executable: bool,
    },
    /// The path is a folder that was listed, and its entries have this hash.
    Entries {
        sha256: String,
    },
    /// The stage asked about more paths than the journal holds.
    TooManyPaths,
    /// A record has this text, which this version does not write. It matches nothing that is found.
    Unknown(String),
}

impl Look {
    /// Returns the look as a Lockgate whose guests saw no modes would have recorded it.
    pub fn without_mode(self) -> Self {
        let plain = |summary| match summary {
            PathSummary::File { size, .. } => PathSummary::File { size, is_executable: false },
            other => other,
        };
        Self { in_lower: plain(self.in_lower), in_view: self.in_view.map(plain) }
    }

    pub(super) fn is_executable(&self) -> bool {
        let seen = self.in_view.as_ref().unwrap_or(&self.in_lower);
        matches!(seen, PathSummary::File { is_executable: true, .. })
    }
}

impl PathSummary {
    pub(super) fn of(node: Option<&FsNode>) -> Self {
        match node {
            None => Self::Nothing,
            Some(FsNode::Folder { .. }) => Self::Folder,
            Some(FsNode::Link(_)) => Self::Link,
            Some(FsNode::File(file)) => {
                Self::File { size: file.size(), is_executable: file.is_executable() }
            }
        }
    }

    fn parse_file(text: &str) -> Option<Self> {
        let (size, rest) = text.split_once(BYTES)?;
        let file = Self::File { size: size.parse().ok()?, is_executable: rest == EXECUTABLE };
        // Another spelling, such as `+1 bytes`, would not be written back as it was.
        (file.to_string() == text).then_some(file)
    }
}

impl fmt::Display for PathSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unmounted => Ok(()),
            Self::Nothing => formatter.write_str("nothing"),
            Self::Folder => formatter.write_str("folder"),
            Self::Link => formatter.write_str("link"),
            Self::LinkTo(path) => write!(formatter, "{LINK_TO}{path}"),
            Self::File { size, is_executable: false } => write!(formatter, "{size}{BYTES}"),
            Self::File { size, is_executable: true } => {
                write!(formatter, "{size}{BYTES}{EXECUTABLE}")
            }
            Self::TooManyPaths => formatter.write_str("too many paths to list"),
            Self::Entries { sha256: text } | Self::Unknown(text) => formatter.write_str(text),
        }
    }
}

impl From<&str> for PathSummary {
    fn from(text: &str) -> Self {
        let is_hash = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        match text {
            "" => Self::Unmounted,
            "nothing" => Self::Nothing,
            "folder" => Self::Folder,
            "link" => Self::Link,
            "too many paths to list" => Self::TooManyPaths,
            _ if is_hash => Self::Entries { sha256: text.into() },
            _ => match text.strip_prefix(LINK_TO) {
                Some(path) => Self::LinkTo(path.into()),
                None => Self::parse_file(text).unwrap_or_else(|| Self::Unknown(text.into())),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PathSummary;

    #[test]
    fn a_summary_is_read_back_as_the_record_spells_it() {
        let hash = "0f".repeat(32);
        for (text, summary) in [
            ("", PathSummary::Unmounted),
            ("nothing", PathSummary::Nothing),
            ("folder", PathSummary::Folder),
            ("link", PathSummary::Link),
            ("a link to 1 bytes, executable", PathSummary::LinkTo("1 bytes, executable".into())),
            ("0 bytes", PathSummary::File { size: 0, is_executable: false }),
            ("12 bytes, executable", PathSummary::File { size: 12, is_executable: true }),
            (&hash, PathSummary::Entries { sha256: hash.clone() }),
            ("too many paths to list", PathSummary::TooManyPaths),
            ("012 bytes", PathSummary::Unknown("012 bytes".into())),
            ("1 bytes, sticky", PathSummary::Unknown("1 bytes, sticky".into())),
        ] {
            assert_eq!(PathSummary::from(text), summary);
            assert_eq!(summary.to_string(), text);
        }
    }
}
