//! A stage's slots, and the one table that says which guest may do what with each.

use std::sync::Arc;

use lockgate_assembly::Node;
use lockgate_record::Kept;
use lockgate_sandbox::Call;
use lockgate_sandbox::fs::{Access, File, Journal, Mount, Tree};

use crate::directories::Declared;
use crate::failure::{Failure, Outcome};
use crate::walk::FlowRun;

pub(super) const WORKSPACE: &str = "/workspace";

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
pub(super) enum Role {
    /// The agent's tools, and a stage's program.
    Worker,
    Before,
    Gate,
    /// The `success` and `failure` hooks.
    After,
}

pub(super) struct Slots {
    pub input: Arc<Tree>,
    pub tmp: Arc<Tree>,
    pub skills: Arc<Tree>,
    /// Only with a subflow in scope.
    pub subflows: Option<Arc<Tree>>,
    pub view: Arc<Tree>,
    /// `$PWD`, as a path inside the view.
    pub workdir: String,
    pub journal: Arc<Journal>,
    /// The output's name and its folder.
    output: Option<(String, Arc<Tree>)>,
    declared: Arc<[Declared]>,
    run_id: String,
}

impl Slots {
    pub fn bind(
        flow: &FlowRun,
        node: &Node,
        inputs: &[Artifact],
        has_subflows: bool,
    ) -> Outcome<Self> {
        let (space, view) = (&flow.log.space, flow.shared.view.clone());
        let input = Tree::empty(space);
        inputs.iter().try_for_each(|artifact| input.add(&artifact.file_name(), &artifact.file))?;
        let authored =
            node.stage().and_then(|stage| stage.workdir.as_deref()).unwrap_or(&flow.workdir);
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
            input,
            tmp: flow.tmp(),
            skills: Tree::empty(space),
            subflows: has_subflows.then(|| Tree::empty(space)),
            view,
            workdir,
            journal: Arc::default(),
            output: output.map(|name| (name.clone(), Tree::for_one_file(&name, space))),
            declared: flow.shared.declared.clone(),
            run_id: flow.shared.run_id.clone(),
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
        let journaled = |mount| Mount { journaled: true, ..mount };
        call.mounts = vec![
            journaled(Mount::new(WORKSPACE, view, Write)),
            // The record names what the stage received, so it must say what `before` made of that.
            Mount { journaled: input == Write, ..Mount::new("/input", &self.input, input) },
            Mount::new("/tmp", &self.tmp, Write),
            Mount::new("/skills", &self.skills, Read),
        ];
        call.mounts.extend(self.subflows.iter().map(|tree| Mount::new("/subflows", tree, Read)));
        let output = self.output.as_ref().zip(output);
        call.mounts
            .extend(output.map(|((_, folder), access)| Mount::new("/output", folder, access)));
        call.mounts.extend(self.declared.iter().map(|Declared { mount_point, tree, .. }| {
            journaled(Mount::new(mount_point, tree, Read))
        }));
        let others = [("TMPDIR".into(), "/tmp".into()), ("BOT_RUN_ID".into(), self.run_id.clone())];
        call.env = self.variables().chain(others).collect();
        call.cwd = self.pwd();
        if role != Role::Gate {
            call.journal = self.journal.clone();
        }
        call
    }
}
