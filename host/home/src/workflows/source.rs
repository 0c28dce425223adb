//! Fetching a workflow from a folder or a git repository, without running anything of it.

use std::path::{Component, Path};

use lockgate_assembly::Snapshot;
use lockgate_source::{Code, Diagnostic, Environment};
use lockgate_workspace::{CloneError, clone_into, is_bare_repository, without_git_suffix};

use super::{Refusable, WorkflowFormat, flow_files, refusal, trouble};

pub(super) struct WorkflowSource {
    /// An absolute path, or else a location to hand to `git clone`.
    location: String,
    subdir: Option<String>,
}

pub(super) struct Fetched {
    pub snapshot: Snapshot,
    /// A flow's name. An assembly has none of its own.
    pub own_name: Option<String>,
    /// The commit that the pin stood for.
    pub commit: Option<String>,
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

    /// With a `pin`, a folder is cloned too, so that only what that commit has is taken.
    pub fn fetch(
        &self,
        format: &WorkflowFormat,
        pin: Option<&str>,
        environment: &Environment,
    ) -> Refusable<Fetched> {
        let local = Path::new(&self.location);
        if local.exists() && pin.is_none() {
            return self.read(local, format);
        } else if !local.exists() && (local.is_absolute() || self.location.starts_with('.')) {
            return Err(refusal(Code::PathMissing, &self.location, "It does not exist."));
        }
        let unusable = |error| trouble(&std::env::temp_dir(), error);
        // A flow looks for agents in the folder above its own too, which must not be a shared one.
        let above = tempfile::tempdir().map_err(unusable)?;
        let clone = above.path().join("clone");
        std::fs::create_dir(&clone).map_err(unusable)?;
        let commit = clone_into(&clone, &self.location, pin, environment)
            .map_err(|error| self.explain(error))?;
        Ok(Fetched { commit: pin.map(|_| commit), ..self.read(&clone, format)? })
    }

    fn read(&self, root: &Path, format: &WorkflowFormat) -> Refusable<Fetched> {
        let shown = without_login(&self.to_string());
        let refuse = |code, sentence| Err(refusal(code, &shown, sentence));
        let Ok(path) = self
            .subdir
            .iter()
            .fold(root.to_owned(), |root, inside| root.join(inside))
            .canonicalize()
        else {
            return refuse(Code::PathMissing, "The source has no such folder or file.");
        };
        if !root.canonicalize().is_ok_and(|root| path.starts_with(root)) {
            refuse(Code::RequestInvalid, "That folder is a link that leaves the source.")
        } else if is_bare_repository(&path) {
            refuse(Code::AssemblyUnknown, "It is a bare git repository. Give it as file:///PATH.")
        } else if let WorkflowFormat::Flow(link_rule) = format {
            let (name, snapshot) = flow_files::read(&path, &shown, link_rule)?;
            Ok(Fetched { snapshot, own_name: Some(name), commit: None })
        } else if path.join("ASSEMBLY.md").is_file() {
            Ok(Fetched { snapshot: Snapshot::of_folder(&path)?, own_name: None, commit: None })
        } else if path.extension().is_some_and(|it| it == "md")
            || !flow_files::flows_in(&path).is_empty()
        {
            refuse(
                Code::AssemblyUnknown,
                "No ASSEMBLY.md is there. For a flow file, use `lockgate flow install`.",
            )
        } else {
            refuse(
                Code::AssemblyUnknown,
                "No ASSEMBLY.md is there. Name a folder inside it with `#`.",
            )
        }
    }

    fn explain(&self, error: CloneError) -> Vec<Diagnostic> {
        match error {
            CloneError::GitMissing => refusal(
                Code::ToolMissing,
                "git",
                "That source is not a folder, so it must be cloned. Install git.",
            ),
            CloneError::GitFailed(output) => {
                let sentence = format!(
                    "It is neither a folder nor a repository that git can clone:\n{output}"
                );
                refusal(Code::PathMissing, &without_login(&self.location), &sentence)
            }
            CloneError::NoSuchCommit => refusal(
                Code::ValueInvalid,
                "--ref",
                "The source has no such tag, branch or commit.",
            ),
            CloneError::Unwritable { path, error } => trouble(&path, error),
        }
    }
}

pub(super) fn without_login(source: &str) -> String {
    let web = source.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"));
    let login = web.and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    login.map_or(source.into(), |(login, _)| source.replacen(&format!("{login}@"), "", 1))
}
