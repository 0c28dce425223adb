//! A stage's slots, and the one table that says which guest may do what with each.

use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::Node;
use lockgate_record::{Kept, WORKSPACE};
use lockgate_sandbox::fs::{Access, File, Journal, Mount, Mounts, Overlay};
use lockgate_sandbox::{Call, Entropy};
use lockgate_workspace::CopyOrigin;

use crate::assembly::AssemblyExecutor;
use crate::directories::DeclaredSlot;
use crate::failure::{Failure, Outcome};
use crate::log::StageLog;
use crate::run::RunContext;

/// A request or a sealed output, on its way to a stage's `$INPUT`.
#[derive(Clone)]
pub(crate) struct Artifact {
    /// Without an extension.
    pub name: String,
    pub kept: Kept,
    pub file: Arc<File>,
}

impl Artifact {
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn file_name(&self) -> String {
        format!("{}.{}", self.name, self.kept.extension())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The agent's tools, and a stage's program.
    Worker,
    Before,
    Gate,
    /// The `success` and `failure` hooks.
    After,
}

pub(crate) struct Slots {
    pub input: Arc<Overlay>,
    pub tmp: Arc<Overlay>,
    pub skills: Arc<Overlay>,
    /// Only with a subflow in scope.
    pub subflows: Option<Arc<Overlay>>,
    pub view: Arc<Overlay>,
    /// Set when the view is a flow's copy.
    pub copy: Option<Arc<CopyOrigin>>,
    pub view_access: Access,
    /// `$PWD`, as a path inside the view.
    pub workdir: String,
    pub journal: Arc<Journal>,
    /// The output's name and its folder.
    output: Option<(String, Arc<Overlay>)>,
    declared: Arc<[DeclaredSlot]>,
    shares_tmp: bool,
    run_id: String,
}

impl Slots {
    /// A view and a `$TMP`, with no inputs and no `$OUTPUT`.
    pub fn new(
        shared: &RunContext,
        log: &StageLog,
        view: Arc<Overlay>,
        journal: Arc<Journal>,
    ) -> Self {
        let replayed_id = log.replay.as_ref().and_then(|replay| replay.run_id.clone());
        Self {
            input: Overlay::empty(&log.run.space),
            tmp: shared.new_tmp(&log.run),
            skills: Overlay::empty(&log.run.space),
            subflows: None,
            view,
            copy: None,
            view_access: Access::Write,
            workdir: String::new(),
            journal,
            shares_tmp: false,
            output: None,
            declared: shared.declared.clone(),
            run_id: replayed_id.unwrap_or_else(|| shared.run_id.clone()),
        }
    }

    /// Those of an assembly's node.
    pub(crate) fn bind(
        flow: &AssemblyExecutor,
        log: &StageLog,
        node: &Node,
        inputs: &[Artifact],
        has_subflows: bool,
    ) -> Outcome<Self> {
        let plain = Self::new(&flow.shared, log, flow.shared.view.clone(), flow.journal());
        let (space, Self { view, input, .. }) = (&flow.log.space, &plain);
        inputs.iter().try_for_each(|artifact| input.add(&artifact.file_name(), &artifact.file))?;
        let authored = node
            .stage()
            .and_then(|stage| stage.workdir.as_deref())
            .unwrap_or(&flow.inherited.workdir);
        let names: Vec<&str> =
            authored.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let workdir = names.join("/");
        if !view.is_folder(&workdir) {
            return Err(Failure::fault(format!(
                "{} works in {workdir}, which is not in the workspace's view.",
                node.id
            )));
        }
        let output = node.stage().map(|stage| format!("{}.{}", node.name, stage.extension()));
        Ok(Self {
            tmp: flow.tmp(),
            subflows: has_subflows.then(|| Overlay::empty(space)),
            workdir,
            shares_tmp: flow.flow().shares_tmp,
            output: output.map(|name| (name.clone(), Overlay::for_one_file(&name, space))),
            ..plain
        })
    }

    pub fn pwd(&self) -> String {
        format!("{WORKSPACE}/{}", self.workdir).trim_end_matches('/').into()
    }

    pub fn output_path(&self) -> Option<String> {
        self.output.as_ref().map(|(name, _)| format!("/output/{name}"))
    }

    pub fn set_output(&self, file: &File) -> Outcome<()> {
        Ok(self.output.iter().try_for_each(|(name, folder)| folder.add(name, file))?)
    }

    /// `$OUTPUT` as it is now, if it has been written.
    pub fn output_file(&self) -> Option<Arc<File>> {
        let (name, folder) = self.output.as_ref()?;
        Some(folder.file(name)?.snapshot())
    }

    /// Each slot's variable and guest path.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let own = [
            ("PWD", Some(self.pwd())),
            ("INPUT", Some("/input".into())),
            ("OUTPUT", self.output_path()),
            ("TMP", Some("/tmp".into())),
            ("SKILLS", Some("/skills".into())),
            ("SUBFLOWS", self.subflows.as_ref().map(|_| "/subflows".into())),
        ];
        let own = own.into_iter().filter_map(|(name, path)| Some((name.into(), path?)));
        own.chain(
            self.declared
                .iter()
                .map(|declared| (declared.variable.clone(), declared.value.clone())),
        )
    }

    /// For the host to act as the agent's tools would.
    pub fn workers_rights(&self) -> Call {
        self.grant(Call::bare(Entropy::fresh(), Duration::ZERO, Default::default()), Role::Worker)
    }

    /// Hands `call` the slots, with the rights of `role`.
    pub fn grant(&self, mut call: Call, role: Role) -> Call {
        use Access::{Read, Write};
        let (input, output) = match role {
            Role::Worker => (Read, Some(Write)),
            Role::Before => (Write, None),
            Role::Gate | Role::After => (Read, Some(Read)),
        };
        // A gate may build and test in `$PWD`, but on a fork, whose writes nobody keeps.
        let view = if role == Role::Gate { &self.view.fork() } else { &self.view };
        call.mounts = shared_mounts(view, self.view_access, &self.declared).collect();
        call.mounts.extend([
            // The record names what the stage received, so it must say what `before` made of that.
            Mount { journaled: input == Write, ..Mount::new("/input", &self.input, input) },
            Mount { journaled: self.shares_tmp, ..Mount::new("/tmp", &self.tmp, Write) },
            Mount::new("/skills", &self.skills, Read),
        ]);
        call.mounts.extend(self.subflows.iter().map(|tree| Mount::new("/subflows", tree, Read)));
        let output = self.output.as_ref().zip(output);
        call.mounts
            .extend(output.map(|((_, folder), access)| Mount::new("/output", folder, access)));
        let others = [("TMPDIR".into(), "/tmp".into()), ("BOT_RUN_ID".into(), self.run_id.clone())];
        call.env = self.variables().chain(others).collect();
        call.cwd = self.pwd();
        call.journal =
            if role == Role::Gate { Journal::for_verdict().into() } else { self.journal.clone() };
        call
    }
}

/// The mounts that every stage of a run has in common.
fn shared_mounts(
    view: &Arc<Overlay>,
    access: Access,
    declared: &[DeclaredSlot],
) -> impl Iterator<Item = Mount> {
    let declared =
        declared.iter().map(|slot| Mount::new(&slot.mount_point, &slot.tree, Access::Read));
    let mounts = [Mount::new(WORKSPACE, view, access)].into_iter().chain(declared);
    mounts.map(|mount| Mount { journaled: true, ..mount })
}

/// Whether a guest path is in one of those.
pub(crate) fn is_shared_path(path: &str) -> bool {
    path.starts_with(WORKSPACE) || path.starts_with("/slots/")
}

/// The paths inside the view that `journal` has seen written since this was last asked.
pub(crate) fn written(journal: &Journal) -> impl Iterator<Item = String> + use<> {
    let paths = journal.take_unsaved().into_iter();
    paths.filter_map(|path| Some(path.strip_prefix(WORKSPACE)?.strip_prefix('/')?.into()))
}

/// The mounts whose files can outlast a stage.
pub(crate) fn lasting_mounts(
    view: &Arc<Overlay>,
    declared: &[DeclaredSlot],
    tmp: &Arc<Overlay>,
    journal: Arc<Journal>,
) -> Mounts {
    let table = shared_mounts(view, Access::Write, declared).chain([Mount::new(
        "/tmp",
        tmp,
        Access::Write,
    )]);
    Mounts { table: table.collect(), journal }
}
