//! What guests may not have of a user's directory. This is where a secret is hidden.
//!
//! | A guest | If the path is | Decided in |
//! |---|---|---|
//! | cannot see or make it | git's data, or Lockgate's own | `filter.rs` |
//! | does not see it | ignored by git, in the workspace | `git/ignores.rs` |
//! | sees only its name | named as a file of credentials is | `secret_names.rs` |
//! | sees it, but cannot open it | a file with a private key or a provider's key | `secret_content.rs` |
//!
//! `revealed.rs` holds the operator's exceptions. The sandbox enforces the answers.

mod filter;
mod revealed;
mod secret_content;
mod secret_kind;
mod secret_names;

pub use revealed::Revealed;
pub use secret_content::ProviderKeys;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use lockgate_sandbox::fs::{Access, File, LowerDir};
use lockgate_source::Environment;

use crate::git::{Ignores, LetterCase, is_in_git_data};
use filter::{DirectoryFilter, GIT_DATA};
use secret_kind::SecretKind;

/// What a directory is shared as.
#[derive(Clone, Copy)]
pub enum Sharing {
    /// Guests can change their view of it, and do not see what git ignores.
    Workspace,
    /// Guests only read it, ignored files included.
    ReadOnly,
}

/// What one run adds to the rules that hold for every directory.
pub struct SharingRules<'a> {
    /// Nothing at or under these canonical paths can be shared.
    pub closed: &'a [PathBuf],
    /// These canonical paths do not exist for guests, where they lie inside a shared directory.
    pub absent: &'a [PathBuf],
    pub revealed: &'a Revealed,
    pub keys: &'a ProviderKeys,
    /// The variables that say where the user's git settings and global ignore rules are.
    pub environment: &'a Environment,
}

/// Opens the user's directory at `path`, so that guests have only what the rules allow.
pub fn open_directory(
    path: &Path,
    sharing: Sharing,
    rules: &SharingRules,
) -> anyhow::Result<Arc<LowerDir>> {
    let root = path.canonicalize()?;
    let is_ours = rules.closed.iter().any(|closed| root.starts_with(closed));
    ensure!(!is_ours, "it is part of the assembly, the home or the cache");
    ensure!(!is_in_git_data(&root), GIT_DATA);
    let (access, ignores) = match sharing {
        Sharing::Workspace => {
            (Access::Write, Some(Ignores::new(&root, LetterCase::Any, rules.environment)?))
        }
        Sharing::ReadOnly => (Access::Read, None),
    };
    let inside = rules.absent.iter().filter_map(|path| path.strip_prefix(&root).ok()?.to_str());
    let filter = DirectoryFilter {
        root: root.clone(),
        absent: inside.map(str::to_lowercase).collect(),
        ignores,
        revealed: rules.revealed.clone(),
        keys: rules.keys.clone(),
    };
    Ok(LowerDir::open(&root, Arc::new(filter), access)?)
}

/// Opens one file that the operator has named. Naming it grants it, unless it holds a provider's
/// key.
pub fn open_file(path: &Path, keys: &ProviderKeys) -> anyhow::Result<Arc<File>> {
    let file = File::from_host(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let secret = keys.scan(&name, file.reader(), |_| ())?;
    ensure!(secret != Some(SecretKind::ProviderKey), SecretKind::ProviderKey.reason());
    Ok(file)
}
