//! The answers that the sandbox gets when it asks about a path of a user's directory.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lockgate_sandbox::fs::{PathFilter, Protection, Secret};

use super::revealed::Revealed;
use super::secret_content::{ProviderKeys, is_source_name};
use super::secret_kind::SecretKind;
use super::secret_names::is_secret_name;
use crate::git::Ignores;

pub(super) const GIT_DATA: &str = "it is git's own data";
const LOCKGATES_OWN: &str = "it belongs to the assembly, the home or the cache";
const HOLDS_PROTECTED: &str = "it holds git's data, the assembly, the home or the cache";

/// The rules for one directory. Those that go by name hold in any letter case, and whether or not
/// the path exists.
pub(super) struct DirectoryFilter {
    /// The directory's own name counts too, so that sharing `.aws` itself opens nothing.
    pub root: PathBuf,
    /// Lockgate's own paths, in lower case and relative to the directory.
    pub absent: Vec<String>,
    /// This is `None` for a directory that is shared with its ignored files.
    pub ignores: Option<Ignores>,
    pub revealed: Revealed,
    pub keys: ProviderKeys,
}

impl PathFilter for DirectoryFilter {
    fn protection(&self, path: &str) -> Option<Protection> {
        let reason = if name_of(path).eq_ignore_ascii_case(".git") {
            GIT_DATA
        } else if !self.absent.is_empty() && self.absent.contains(&path.to_lowercase()) {
            LOCKGATES_OWN
        } else {
            return None;
        };
        Some(Protection { reason, reason_for_holder: HOLDS_PROTECTED })
    }

    fn hides(&self, path: &str, is_folder: bool) -> io::Result<bool> {
        Ok(self.ignores(path, is_folder)? && !self.revealed.shows(path, is_folder))
    }

    fn reason_for_hiding(&self) -> &'static str {
        "git ignores it"
    }

    fn secret_by_name(&self, path: &str) -> Option<Secret> {
        // A program such as `id_rsa_test.go` is source, but `.env.js` holds settings.
        let is_source = is_source_name(path) && !name_of(path).starts_with('.');
        let is_secret = !is_source && is_secret_name(&self.root.join(path));
        is_secret.then(|| SecretKind::WellKnownName.into())
    }

    fn secret_by_content(
        &self,
        path: &str,
        content: &mut dyn Read,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Option<Secret>> {
        Ok(self.keys.scan(path, content, sink)?.map(Secret::from))
    }

    fn secret_in(&self, path: &str, content: &[u8]) -> Option<Secret> {
        self.keys.scan_whole(path, content).map(Secret::from)
    }

    fn reveals(&self, path: &str) -> bool {
        self.revealed.opens(path)
    }

    fn ignores(&self, path: &str, is_folder: bool) -> io::Result<bool> {
        let Some(ignores) = &self.ignores else { return Ok(false) };
        ignores.ignores(path, is_folder).map_err(|error| without_host_path(&error, &self.root))
    }
}

fn name_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The error's text can reach the record, which holds no path of this machine.
fn without_host_path(error: &anyhow::Error, root: &Path) -> io::Error {
    let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
    let kind = cause.filter(|kind| *kind == io::ErrorKind::PermissionDenied);
    let text = format!("{error:#}").replace(&*root.to_string_lossy(), "$PWD");
    io::Error::new(kind.unwrap_or(io::ErrorKind::Other), text)
}
