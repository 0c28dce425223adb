//! A folder that holds `flows/`, `agents/` and `skills/`, and the care taken in reading it.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_source::Code;

use crate::problem::Problem;
use crate::shipped;

/// The label of a run's own copy of its sources.
pub const SNAPSHOT: &str = "snapshot";
/// The label of such a copy from a run of the first edition of the rules.
pub const FIRST_SNAPSHOT: &str = "first snapshot";

#[derive(Clone)]
pub struct SearchRoot {
    pub label: &'static str,
    /// The folder on disk, or `None` for the shipped files.
    pub root: Option<PathBuf>,
    /// The root as people are shown it.
    pub shown: PathBuf,
    /// The folder under the root that holds flows, if there is one.
    pub flows: Option<&'static str>,
    /// Whether links are held to rules, because a stranger may have made them.
    pub confined: bool,
    /// The folder that such a link may lead into, and the judge of what it leads to there.
    pub project: Option<(PathBuf, LinkRule)>,
}

/// Says what a view of the project at the first path would make of the second, which is inside it.
pub type LinkRule = Arc<dyn Fn(&Path, &Path) -> LinkTarget + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub enum LinkTarget {
    Shown,
    Ignored,
    /// It is a secret, or lies outside the project.
    Withheld,
}

/// Whether `name` can be one visible part of a path.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\', '\0'])
}

/// Returns `path` with its links resolved, or as it is if it does not exist.
pub fn resolved(path: &Path) -> PathBuf {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

impl SearchRoot {
    pub fn shipped() -> Self {
        let shown = "shipped".into();
        Self {
            label: "shipped",
            root: None,
            shown,
            flows: Some("flows"),
            confined: true,
            project: None,
        }
    }

    /// A place on disk. Every read is refused if `root` has a link in it, so the caller must
    /// resolve the part that it trusts.
    pub fn folder(label: &'static str, root: PathBuf, shown: PathBuf) -> Self {
        Self { label, root: Some(root), shown, flows: Some("flows"), confined: true, project: None }
    }

    /// The folder `name` of this place, as a place of its own.
    pub fn inside(&self, label: &'static str, name: &str) -> Self {
        let root = self.root.as_ref().map(|root| root.join(name));
        Self { label, root, shown: self.shown.join(name), ..self.clone() }
    }

    pub fn show(&self, path: &Path) -> String {
        self.shown.join(path).display().to_string()
    }

    /// Whether anything is at `path`, readable or not.
    pub fn holds(&self, path: &Path) -> bool {
        match &self.root {
            None => shipped::file(path).is_some(),
            Some(root) => root.join(path).symlink_metadata().is_ok(),
        }
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.locate(path).is_ok_and(|path| path.is_dir())
    }

    /// Whether `path` goes through a link to something that a view of the project would not show.
    pub fn has_hidden_link(&self, path: &Path) -> bool {
        let plain = self.root.as_ref().filter(|_| self.confined).map(|root| root.join(path));
        let real = plain.and_then(|plain| fs::canonicalize(&plain).ok().filter(|it| *it != plain));
        real.is_some_and(|real| self.judge(&real) != LinkTarget::Shown)
    }

    fn judge(&self, real: &Path) -> LinkTarget {
        let Some((top, rule)) = &self.project else { return LinkTarget::Ignored };
        real.strip_prefix(top).map_or(LinkTarget::Withheld, |inside| rule(top, inside))
    }

    /// The visible names in a folder, in order.
    pub fn names(&self, folder: &Path) -> Vec<String> {
        let mut names: Vec<String> = match &self.root {
            None => shipped::names(folder).map(String::from).collect(),
            Some(_) => {
                let entries = self.locate(folder).and_then(fs::read_dir).into_iter().flatten();
                entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect()
            }
        };
        names.retain(|name| is_plain_name(name));
        names.sort();
        names
    }

    /// The names of a folder's Markdown files, without `.md`.
    pub fn stems(&self, folder: &str) -> Vec<String> {
        let names = self.names(Path::new(folder));
        names.iter().filter_map(|name| name.strip_suffix(".md").map(String::from)).collect()
    }

    /// Reads a file of at most `most` bytes. If it cannot be read, the problem has `code`.
    pub fn read(&self, path: &Path, most: usize, code: Code) -> Result<Arc<[u8]>, Problem> {
        let bytes = self.bytes(path, most as u64 + 1);
        let bytes =
            bytes.map_err(|why| Problem::new(code, format!("It cannot be read: {why}.")))?;
        if bytes.len() > most {
            let message = format!("It is larger than the limit of {} MiB.", most >> 20);
            return Err(Problem::new(Code::LimitExceeded, message));
        }
        Ok(bytes.into())
    }

    fn bytes(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        if self.root.is_none() {
            return Ok(shipped::file(path).ok_or(io::ErrorKind::NotFound)?.into());
        }
        let path = self.locate(path)?;
        // Opening a pipe would wait for ever.
        if !path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        let root = self.root.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let plain = root.join(path);
        let real = fs::canonicalize(&plain)?;
        if !self.confined || real == plain {
            return Ok(real);
        }
        let is_in_ignored_folder = || {
            let top = path.iter().next().map_or(root.clone(), |name| root.join(name));
            !top.is_symlink() && self.judge(&top) != LinkTarget::Shown
                || self.judge(root) != LinkTarget::Shown
        };
        let why = match self.judge(&real) {
            LinkTarget::Shown => return Ok(real),
            // Git may ignore the whole place, which is read all the same.
            LinkTarget::Ignored if real.starts_with(root) && is_in_ignored_folder() => {
                return Ok(real);
            }
            _ if self.project.as_ref().is_some_and(|(top, _)| real.starts_with(top)) => {
                "a link leads to a file that is hidden from agents".into()
            }
            _ => format!("a link leads out of {}", Path::new(".").join(&self.shown).display()),
        };
        Err(io::Error::other(why))
    }
}
