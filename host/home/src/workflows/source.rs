//! Fetching an assembly from a folder or a git repository, without running anything of it.

use std::path::{Component, Path};

use lockgate_assembly::Snapshot;
use lockgate_source::{Code, Diagnostic, Environment};
use lockgate_workspace::{CloneError, clone_into, is_bare_repository, without_git_suffix};

use super::{Refusable, refusal, trouble};

pub(super) struct WorkflowSource {
    /// An absolute path, or else a location to hand to `git clone`.
    location: String,
    subdir: Option<String>,
}

impl std::fmt::Display for WorkflowSource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let subdir = self.subdir.as_ref().map(|subdir| format!("#{subdir}"));
        write!(formatter, "{}{}", self.location, subdir.unwrap_or_default())
    }
}

impl WorkflowSource {
    pub fn parse(typed: &str) -> Refusable<Self> {
        // A folder may have a `#` in its own name.
        let split = typed.rsplit_once('#').filter(|_| !Path::new(typed).exists());
        let (location, subdir) =
            split.map_or((typed, None), |(location, subdir)| (location, Some(subdir)));
        let stays_inside = |subdir: &str| {
            Path::new(subdir)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        if !subdir.is_none_or(stays_inside) || typed.contains(char::is_control) {
            return Err(refusal(
                Code::RequestInvalid,
                typed,
                "What follows `#` must be a folder inside the source.",
            ));
        }
        let real =
            Path::new(location).canonicalize().map(|path| path.to_string_lossy().into_owned());
        let subdir = subdir
            .map(|subdir| subdir.trim_end_matches('/').to_owned())
            .filter(|subdir| !subdir.is_empty());
        Ok(Self { location: real.unwrap_or_else(|_| location.into()), subdir })
    }

    pub fn default_name(&self) -> String {
        let path = self.subdir.as_ref().unwrap_or(&self.location).trim_end_matches('/');
        without_git_suffix(path).rsplit(['/', ':']).next().unwrap_or_default().into()
    }

    pub fn fetch(&self, environment: &Environment) -> Refusable<Snapshot> {
        let local = Path::new(&self.location);
        if local.exists() {
            return self.read(local);
        } else if local.is_absolute() || self.location.starts_with('.') {
            return Err(refusal(Code::PathMissing, &self.location, "It does not exist."));
        }
        let clone = tempfile::tempdir().map_err(|error| trouble(&std::env::temp_dir(), error))?;
        clone_into(clone.path(), &self.location, environment)
            .map_err(|error| self.explain(error))?;
        self.read(clone.path())
    }

    fn read(&self, root: &Path) -> Refusable<Snapshot> {
        let refuse =
            |code, sentence| Err(refusal(code, &without_login(&self.to_string()), sentence));
        let Ok(folder) = root.join(self.subdir.as_deref().unwrap_or(".")).canonicalize() else {
            return refuse(Code::PathMissing, "The source has no such folder.");
        };
        if !root.canonicalize().is_ok_and(|root| folder.starts_with(root)) {
            refuse(Code::RequestInvalid, "That folder is a link that leaves the source.")
        } else if is_bare_repository(&folder) {
            refuse(Code::AssemblyUnknown, "It is a bare git repository. Give it as file:///PATH.")
        } else if !folder.join("ASSEMBLY.md").is_file() {
            refuse(
                Code::AssemblyUnknown,
                "No ASSEMBLY.md is there. Name a folder inside it with `#`.",
            )
        } else {
            Snapshot::of_folder(&folder)
        }
    }

    fn explain(&self, error: CloneError) -> Vec<Diagnostic> {
        match error {
            CloneError::GitMissing => refusal(
                Code::ToolMissing,
                "git",
                "That source is no folder, so it needs git. Install it.",
            ),
            CloneError::GitFailed(output) => {
                let sentence = format!(
                    "It is neither a folder nor a repository that git can clone:\n{output}"
                );
                refusal(Code::PathMissing, &without_login(&self.location), &sentence)
            }
            CloneError::Unwritable { path, error } => trouble(&path, error),
        }
    }
}

pub(super) fn without_login(source: &str) -> String {
    let web = source.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"));
    let login = web.and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    login.map_or(source.into(), |(login, _)| source.replacen(&format!("{login}@"), "", 1))
}
