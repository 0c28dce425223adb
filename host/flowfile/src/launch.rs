//! The diagnostics that depend on where and how a flow is started.

use lockgate_source::{Code, Diagnostic};

use crate::flat::flatten;
use crate::{Checked, Form, Kind, Map, Node};

/// What is available to a flow where it is started.
pub struct LaunchConditions<'a> {
    pub has_script: &'a dyn Fn(&str) -> Result<(), String>,
    pub has_workspace: bool,
    pub is_repository: bool,
    pub may_commit: bool,
    pub somebody_there: bool,
}

impl Checked {
    /// Whether some node commits, works in copies or reads `diff`.
    pub fn uses_git(&self) -> bool {
        flatten(&self.flow.nodes).iter().any(|flat| use_of_git(flat.node).is_some())
    }

    pub fn commits(&self) -> bool {
        flatten(&self.flow.nodes).iter().any(|flat| matches!(flat.node.kind, Kind::Commit { .. }))
    }

    /// What the flow needs and `launch` lacks, in line order.
    pub fn diagnostics_at(&self, launch: &LaunchConditions) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for flat in flatten(&self.flow.nodes) {
            // A callee's lines are in another file, so its diagnostics go on the line of the call.
            let (owner, line) = match flat.calls.first() {
                Some(call) => (&flat.address, call.line),
                None => (&flat.node.id, flat.node.line),
            };
            diagnostics.extend(launch.lacks(flat.node).into_iter().map(|(code, key, message)| {
                Diagnostic::new(code, &self.flow.file, message)
                    .at_line(line)
                    .at_key(format!("{owner}.{key}"))
            }));
        }
        diagnostics.sort_by_key(|diagnostic| diagnostic.line);
        diagnostics
    }
}

impl LaunchConditions<'_> {
    /// What `node` needs and this launch lacks, each as a code, a key and a message.
    fn lacks(&self, node: &Node) -> Vec<(Code, &'static str, String)> {
        let mut lacks = Vec::new();
        match &node.kind {
            Kind::Check { script, .. } => {
                let found = if self.has_workspace {
                    (self.has_script)(script)
                } else {
                    Err("there is no workspace, so name one with `--in`".into())
                };
                if let Err(why) = found {
                    let message = format!("`{script}` cannot run: {}.", why.trim_end_matches('.'));
                    lacks.push((Code::CheckScriptMissing, "check", message));
                }
            }
            Kind::Commit { .. } if !self.may_commit => {
                let message = "This flow commits. Pass `--allow-commit` to let it.";
                lacks.push((Code::GitPortMissing, "commit", message.into()));
            }
            Kind::Ask(ask)
                if !self.somebody_there && ask.default.is_none() && ask.enough.is_none() =>
            {
                let key = if matches!(ask.form, Form::From(_)) { "ask-from" } else { "ask" };
                let message = "Nobody is there to answer. Run it with stderr on a terminal, or add a `default`.";
                lacks.push((Code::UnattendedAsk, key, message.into()));
            }
            _ => {}
        }
        if let Some((key, what)) =
            use_of_git(node).filter(|_| !self.has_workspace || !self.is_repository)
        {
            let fix = if self.has_workspace {
                "The folder given to `--in` is not in one."
            } else {
                "Name one with `--in`."
            };
            lacks.push((
                Code::NotARepository,
                key,
                format!("{what} needs a git repository. {fix}"),
            ));
        }
        lacks
    }
}

fn use_of_git(node: &Node) -> Option<(&'static str, &'static str)> {
    match &node.kind {
        Kind::Commit { .. } => Some(("commit", "A commit")),
        Kind::Parallel { together, .. } | Kind::Map(Map { together, .. }) if together.copies => {
            Some(("copies", "`copies: true`"))
        }
        _ => {
            let read = node.addresses().into_iter().find(|(_, it)| it.first_word() == "diff");
            read.map(|(key, _)| (key, "Reading `diff`"))
        }
    }
}
