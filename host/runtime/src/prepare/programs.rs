//! Refusing a gate or a check that is sure to call a missing program, before any agent is paid.

use std::collections::HashMap;

use lockgate_assembly::{Program, ProgramKind};
use lockgate_source::{Code, Diagnostic};

use super::Prepared;
use crate::guests::foreign_commands;

impl Prepared {
    /// A diagnostic for each of `judges` that cannot pass in this run.
    pub(super) async fn missing_programs(&self, judges: &[Program]) -> Vec<Diagnostic> {
        let mut by_content: HashMap<&str, Vec<String>> = HashMap::new();
        let mut diagnostics = Vec::new();
        for judge in judges {
            if !by_content.contains_key(judge.sha256.as_str()) {
                by_content.insert(&judge.sha256, self.missing_in(judge).await);
            }
            let missing = &by_content[judge.sha256.as_str()];
            if !missing.is_empty() {
                let sentence = format!(
                    "It calls `{}`, which the sandbox does not have. To run this machine's, confined, \
                     add:\n--allow-exec {}",
                    missing.join("` and `"),
                    missing.join(","),
                );
                diagnostics.push(Diagnostic::new(Code::NotRunnable, &judge.path, sentence));
            }
        }
        diagnostics
    }

    /// A script that the shell cannot read has none, and says what is wrong when it runs.
    async fn missing_in(&self, judge: &Program) -> Vec<String> {
        let ProgramKind::Script { interpreter, .. } = &judge.kind else { return Vec::new() };
        let is_replaced =
            |name: &str| self.natives.has(name) || self.guests.pins.contains_key(name);
        let Some(shell) =
            self.guests.interpreter(interpreter).ok().filter(|_| !is_replaced(interpreter))
        else {
            return Vec::new();
        };
        let is_there = |name: &String| {
            name == "curl"
                || is_replaced(name)
                || self.granted.unconfined.commands.iter().any(|argv| argv.first() == Some(name))
        };
        let commands = foreign_commands(&shell, judge).await.unwrap_or_default().into_iter();
        commands.filter(|it| it.is_certain).map(|it| it.name).filter(|it| !is_there(it)).collect()
    }
}
