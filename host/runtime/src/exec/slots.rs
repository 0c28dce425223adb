//! A stage's slots, and the one table that says which guest may do what with each.

use std::sync::Arc;
use std::time::Duration;

use lockgate_record::WORKSPACE;
use lockgate_sandbox::fs::{Access, File, Journal, Mount, Overlay};
use lockgate_sandbox::{Call, Entropy};
use lockgate_workspace::CopyOrigin;

use crate::directories::DeclaredSlot;
use crate::failure::Outcome;
use crate::files::{SharedFiles, shared_mounts};

/// What a guest does for its stage, which decides its rights.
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
    /// The inputs and outputs of the agent's subflow calls; `None` if it has no subflow to call.
    pub subflows: Option<Arc<Overlay>>,
    pub view: Arc<Overlay>,
    /// Where the view came from, if it is a flow's copy.
    pub copy: Option<Arc<CopyOrigin>>,
    pub view_access: Access,
    /// `$PWD`, as a path inside the view.
    pub workdir: String,
    pub journal: Arc<Journal>,
    /// The output's file name, and the folder that it is in.
    pub output: Option<(String, Arc<Overlay>)>,
    /// Whether `$TMP` outlasts the stage, so that its reads and writes must be recorded.
    pub shares_tmp: bool,
    declared: Arc<[DeclaredSlot]>,
}

impl Slots {
    /// Slots with a view and a `$TMP`, but no inputs and no `$OUTPUT`.
    pub fn new(files: &SharedFiles, view: Arc<Overlay>, journal: Arc<Journal>) -> Self {
        Self {
            input: Overlay::empty(&files.disk),
            tmp: files.new_tmp(),
            skills: Overlay::empty(&files.disk),
            subflows: None,
            view,
            copy: None,
            view_access: Access::Write,
            workdir: String::new(),
            journal,
            shares_tmp: false,
            output: None,
            declared: files.declared.clone(),
        }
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

    /// A call through which the host can act as the agent's tools would.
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
        call.env = self.variables().chain([("TMPDIR".into(), "/tmp".into())]).collect();
        call.cwd = self.pwd();
        call.journal =
            if role == Role::Gate { Journal::for_verdict().into() } else { self.journal.clone() };
        call
    }
}
