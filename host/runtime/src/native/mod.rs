//! The programs of `--allow-exec`, and what this machine needs to run them confined.

mod copies;
mod installed;
mod layout;
mod machine;
mod paths;
mod python;

pub(crate) use copies::{CommandsCopy, CopyLease};
pub(crate) use machine::{Machine, NativeRequest, SlotView};
pub(crate) use paths::names_path;
pub(crate) use python::{python_hook, python_path};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_assembly::{Program, ProgramKind};
use lockgate_confine::{Confinement, Project, Toolchain, Trials};
use lockgate_record::{GrantKind, RecordedStage, WORKSPACE};
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::{ProviderKeys, Repository, is_in_git_data, real, repository_folders};
use sha2::{Digest, Sha256};

use crate::directories::SharedPaths;
use crate::grants::ExecGrant;
use crate::runtime::Runtime;
use copies::{Copies, Spare, copy_folder_of};

/// What an operator can do about a machine that has neither tier.
pub const WHAT_TO_ENABLE: &str = "Allow unprivileged user namespaces on Linux 5.12 or later (on \
    Ubuntu: `sysctl kernel.apparmor_restrict_unprivileged_userns=0`), or use Linux 6.12 or later \
    with `landlock` in its `lsm=` list. A container's seccomp profile must allow one or the other.";

/// The native programs of one run.
#[derive(Default)]
pub(crate) struct NativePrograms {
    /// The names that guests can call. In a replay, the record answers for those that are not granted.
    pub names: Vec<String>,
    /// This is `None` if no program is granted.
    pub machine: Option<Arc<Machine>>,
}

impl NativePrograms {
    /// Finds the granted programs, and a way to confine them. `recorded` are the names that a
    /// replay's stored run had. This blocks.
    pub fn prepare(
        runtime: &Runtime,
        grant: &ExecGrant,
        recorded: &[String],
        paths: &SharedPaths,
        keys: &ProviderKeys,
    ) -> Result<Self, Diagnostic> {
        let has_grant = !grant.programs.is_empty() || !grant.standing_programs.is_empty();
        let machine = has_grant.then(|| find_machine(runtime, grant, paths, keys)).transpose()?;
        let mut names = machine.as_ref().map(|it| it.programs.clone()).unwrap_or_default();
        names.extend_from_slice(recorded);
        names.sort();
        names.dedup();
        Ok(Self { names, machine: machine.map(Arc::new) })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// Whether `program` is a script whose shebang names one of these.
    pub fn interprets(&self, program: &Program) -> bool {
        matches!(&program.kind, ProgramKind::Script { interpreter, .. } if self.has(interpreter))
    }

    /// Why a resume cannot reuse `stage`, if its commands had anything beside the view that is not
    /// known to be the same now.
    pub fn changed_for(&self, stage: &RecordedStage) -> Option<String> {
        stage.native_calls().find_map(|call| {
            let program = call.command.first()?;
            let Some(machine) = self.machine.as_ref().filter(|it| it.programs.contains(program))
            else {
                return Some(format!("it ran `{program}`, which this run is not granted"));
            };
            if call.history != machine.refs_sha256 {
                return Some("git's branches, tags or index are not as it had them".into());
            }
            let mut installed = call.installed.iter();
            let (name, _) = installed.find(|(name, then)| machine.fingerprint(name) != **then)?;
            Some(format!("`{name}` is not installed as it was"))
        })
    }
}

fn find_machine(
    runtime: &Runtime,
    grant: &ExecGrant,
    paths: &SharedPaths,
    keys: &ProviderKeys,
) -> Result<Machine, Diagnostic> {
    let refuse = |sentence: String| {
        Diagnostic::new(Code::NotRunnable, GrantKind::AllowExec.to_string(), sentence)
    };
    let environment = &runtime.environment;
    let mut copies = Copies::create(environment)
        .map_err(|error| refuse(format!("No temporary folder can be made: {error}.")))?;
    let launcher =
        runtime.helper.launcher().map_err(|it| refuse(format!("It cannot work: {it}.")))?;
    let confinement =
        Confinement::find(&launcher, copies.folder()).map_err(|it| refuse(no_tier(&it)))?;
    let project = project(runtime, paths, &grant.readable, copies.folder())?;

    // The home grants a program for every project, and need not find it in each.
    let is_found =
        |program: &&String| is_in_view(program) || Toolchain::has(program, &project, environment);
    let standing = grant.standing_programs.iter().filter(is_found);
    let programs: Vec<String> = grant.programs.iter().chain(standing).cloned().collect();
    let installed: Vec<String> = programs.iter().filter(|it| !is_in_view(it)).cloned().collect();
    let toolchain = Toolchain::find(&installed, &project, environment);
    let toolchain = toolchain.map_err(|error| refuse(error.to_string()))?;
    let programs: Vec<String> = programs.iter().map(|it| Toolchain::name_of(it).into()).collect();

    let with_history =
        project.workspace.as_deref().filter(|_| programs.iter().any(|it| it == "git"));
    let unusable =
        |error: anyhow::Error| refuse(format!("The repository cannot be used: {error:#}"));
    let repository = with_history.map(|folder| Repository::find(folder, environment));
    let repository = repository.transpose().map_err(unusable)?.flatten();
    let refs_sha256 =
        repository.as_ref().map(Repository::refs_sha256).transpose().map_err(unusable)?;
    let within = repository.iter().flat_map(Repository::within);
    let workspace_folder =
        within.fold(copy_folder_of(WORKSPACE), |top, name| format!("{top}/{}", name.display()));
    // What a spare says of secrets holds only for these rules and these keys.
    let owner = format!(
        "{:?}",
        (env!("CARGO_PKG_VERSION"), keys.sha256(), &project.workspace, &workspace_folder)
    );
    copies.spare = project.workspace.as_ref().map(|_| Spare {
        path: runtime.home.cache.join("copies").join(hex::encode(Sha256::digest(owner))),
        folder: workspace_folder.clone(),
    });
    Ok(Machine {
        workspace_folder,
        programs,
        launcher,
        confinement,
        toolchain,
        project,
        repository,
        refs_sha256,
        history: Default::default(),
        fingerprints: Default::default(),
        history_cache: runtime.home.cache.join("history"),
        copies,
    })
}

/// Whether a granted program is a file of the view, such as `./gradlew`.
fn is_in_view(program: &str) -> bool {
    program.contains('/') && !program.starts_with('/')
}

fn no_tier(Trials { namespaces, landlock, .. }: &Trials) -> String {
    let [namespaces, landlock] =
        [namespaces, landlock].map(|trial| trial.clone().err().unwrap_or_default());
    format!(
        "This machine cannot confine a native program, so none is run.\n\
         Namespaces: {namespaces}.\nLandlock: {landlock}.\n{WHAT_TO_ENABLE}"
    )
}

fn project(
    runtime: &Runtime,
    paths: &SharedPaths,
    readable: &[PathBuf],
    copies: &Path,
) -> Result<Project, Diagnostic> {
    let workspace = paths.workspace.as_deref().map(real);
    let own = paths.own_paths(runtime);
    let mut hidden = own.absent;
    hidden.extend(workspace.iter().flat_map(|folder| repository_folders(folder)));
    hidden.push(copies.into());
    let readable: Vec<PathBuf> = readable.iter().map(|folder| real(folder)).collect();
    for folder in &readable {
        let is_ours = own.closed.iter().any(|closed| folder.starts_with(closed));
        let sentence = if !folder.exists() {
            "It does not exist."
        } else if is_ours
            || is_in_git_data(folder)
            || hidden.iter().chain(&workspace).any(|it| it == folder)
        {
            "Commands cannot be shown the real repository, git's data, the assembly, the home or the cache."
        } else {
            continue;
        };
        let sentence = format!("{sentence} Give --exec-read another folder.");
        return Err(Diagnostic::new(Code::PathMissing, folder.to_string_lossy(), sentence));
    }
    // A slot's folder has the view's rules, unless the operator has named it here too.
    hidden
        .extend(paths.slots.iter().map(|(_, path)| real(path)).filter(|it| !readable.contains(it)));
    Ok(Project { workspace, hidden, readable })
}

impl Runtime {
    /// Tries each way of confining a native program on this machine. This blocks.
    pub fn try_confinement(&self) -> anyhow::Result<Trials> {
        let copies = Copies::create(&self.environment)?;
        Ok(Trials::run(&self.helper.launcher()?, copies.folder()))
    }
}
