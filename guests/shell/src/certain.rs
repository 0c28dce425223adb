//! The commands that a script cannot succeed without calling. Any doubt leaves a command out.

use std::collections::{BTreeMap, BTreeSet};

use bashkit::analysis::{AnalyzedCommand, analyze};
use bashkit::parser::{
    AssignmentValue, Command, CompoundCommand, ListOperator, Parser, SimpleCommand, Word, WordPart,
};

/// Commands after which a name may mean something else, or a failure may end well.
const CHANGE_THE_SHELL: [&str; 7] = [".", "alias", "eval", "hash", "return", "source", "trap"];

/// The names of the commands that every successful run of `script` calls.
pub fn certain_commands(script: &str) -> bashkit::Result<BTreeSet<String>> {
    // The analysis has the commands in the order of the text, whatever they are nested in.
    let all = analyze(script)?.commands;
    let after_doubt = all.iter().position(raises_doubt).map_or(&[][..], |at| &all[at..]);
    let mut walk = Walk::default();
    walk.commands(&Parser::new(script).parse()?.commands);
    // Any call after the doubt may be one of those that the walk has counted.
    for name in after_doubt.iter().filter_map(|command| command.name.as_ref()) {
        walk.calls.entry(name.clone()).and_modify(|count| *count = count.saturating_sub(1));
    }
    Ok(walk.calls.into_iter().filter(|(_, count)| *count > 0).map(|(name, _)| name).collect())
}

/// Whether the script may succeed at this command, or may find other programs after it.
fn raises_doubt(command: &AnalyzedCommand) -> bool {
    let is_failure = |code: &Option<String>| {
        code.as_ref().and_then(|code| code.parse::<u8>().ok()).is_some_and(|code| code != 0)
    };
    let names_path = |word: &Option<String>| word.as_ref().is_none_or(|it| it.starts_with("PATH"));
    command.assignments.iter().any(|name| name == "PATH")
        || match command.name.as_deref() {
            None => !command.is_assignment_only(),
            Some("exit") => !command.args.first().is_some_and(is_failure),
            Some("exec") => !command.args.is_empty(),
            Some("declare" | "export") => command.args.iter().any(names_path),
            Some(name) => CHANGE_THE_SHELL.contains(&name),
        }
}

/// Counts each call that no condition guards.
#[derive(Default)]
struct Walk {
    calls: BTreeMap<String, usize>,
}

impl Walk {
    fn commands(&mut self, commands: &[Command]) {
        commands.iter().for_each(|command| self.command(command));
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Pipeline(pipeline) => self.commands(&pipeline.commands),
            Command::List(list) => {
                self.command(&list.first);
                let mut is_reached = is_cd(&list.first);
                for (operator, next) in &list.rest {
                    let is_called = match operator {
                        ListOperator::And => is_reached,
                        ListOperator::Or => false,
                        ListOperator::Semicolon | ListOperator::Background => true,
                    };
                    if is_called {
                        self.command(next);
                    }
                    is_reached = is_called && is_cd(next);
                }
            }
            Command::Compound(CompoundCommand::If(choice), _) => self.commands(&choice.condition),
            Command::Compound(
                CompoundCommand::Subshell(inside) | CompoundCommand::BraceGroup(inside),
                _,
            ) => self.commands(inside),
            Command::Compound(..) | Command::Function(_) => {}
        }
    }

    fn simple(&mut self, command: &SimpleCommand) {
        let values = command.assignments.iter().filter_map(|it| match &it.value {
            AssignmentValue::Scalar(word) => Some(word),
            AssignmentValue::Array(_) => None,
        });
        for part in values.chain(&command.args).flat_map(|word| &word.parts) {
            if let WordPart::CommandSubstitution(inside) = part {
                self.commands(inside);
            }
        }
        if let Some(name) = literal(&command.name) {
            *self.calls.entry(name.into()).or_default() += 1;
        }
    }
}

/// In `cd web && npm test`, the first part is no condition that its author means to fail.
fn is_cd(command: &Command) -> bool {
    matches!(command, Command::Simple(simple) if literal(&simple.name) == Some("cd"))
}

fn literal(word: &Word) -> Option<&str> {
    match word.parts.as_slice() {
        [WordPart::Literal(text)] => Some(text),
        _ => None,
    }
}
