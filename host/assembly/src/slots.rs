//! The slots that an assembly declares, and the paths that a run supplies for them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use lockgate_source::{Code, Diagnostic, Environment};

use crate::check_context::CheckContext;
use crate::edition::Edition;
use crate::keys::KeyReader;

/// The variables that Lockgate sets for guests.
pub const RUNTIME_VARIABLES: [&str; 10] = [
    "INPUT",
    "OUTPUT",
    "TMP",
    "SKILLS",
    "SUBFLOWS",
    "PWD",
    "TMPDIR",
    "BOT_RUN_ID",
    "CAUSE",
    "REASON",
];

/// A slot is supplied as a flag, so it cannot be named like one that Lockgate has or has set aside.
pub const RESERVED_FLAGS: [&str; 22] = [
    "after",
    "against",
    "apply",
    "correlation",
    "deadline",
    "env",
    "force",
    "from",
    "help",
    "home",
    "in",
    "input",
    "intelligence",
    "json",
    "junit",
    "limit",
    "mermaid",
    "quiet",
    "retries",
    "reveal",
    "script",
    "timeout",
];

#[derive(Clone)]
pub struct Slot {
    pub name: String,
    pub description: String,
}

impl Slot {
    pub fn variable(&self) -> String {
        self.name.to_ascii_uppercase()
    }
}

pub(crate) fn declared(keys: &mut KeyReader, context: &CheckContext) -> Vec<Slot> {
    let slots = keys.take("slots", "a table of names, each with a description", |slots| {
        let slots = slots.as_object()?.iter().map(|(name, description)| {
            let description = description.as_str().filter(|text| !text.trim().is_empty())?;
            Some(Slot { name: name.clone(), description: description.trim().into() })
        });
        slots.collect::<Option<Vec<Slot>>>()
    });
    let mut taken = BTreeSet::new();
    for slot in slots.iter().flatten() {
        let was_free = context.edition < Edition::SECOND && slot.name == "force";
        if let Some(why) =
            why_reserved(slot, &context.environment, &mut taken).filter(|_| !was_free)
        {
            let sentence = format!("Rename the slot `{}`: {why}.", slot.name);
            keys.diagnostics.push(Diagnostic::new(Code::SlotReserved, "ASSEMBLY.md", sentence));
        }
    }
    slots.unwrap_or_default()
}

fn why_reserved(
    slot: &Slot,
    environment: &Environment,
    taken: &mut BTreeSet<String>,
) -> Option<String> {
    let variable = slot.variable();
    let is_identifier = variable.starts_with(|c: char| !c.is_ascii_digit())
        && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_identifier {
        Some("a name is letters, digits and `_`, and does not start with a digit".into())
    } else if RUNTIME_VARIABLES.contains(&variable.as_str()) {
        Some(format!("${variable} is Lockgate's own"))
    } else if RESERVED_FLAGS.contains(&slot.name.as_str()) {
        Some(format!("--{} is Lockgate's own", slot.name))
    } else if environment.get(&variable).is_some() {
        Some(format!("${variable} is set in the environment"))
    } else if !taken.insert(variable.clone()) {
        Some(format!("another slot is ${variable} too"))
    } else {
        None
    }
}

/// Returns the slots whose paths exist, and reports each of the others.
pub(crate) fn supplied(
    given: Vec<(Slot, Option<String>)>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<(Slot, PathBuf)> {
    let mut supplied = Vec::new();
    for (slot, path) in given {
        let flag = format!("--{}", slot.name);
        match path {
            Some(path) if std::fs::exists(&path).unwrap_or(false) => {
                supplied.push((slot, path.into()))
            }
            Some(path) => {
                let sentence = format!("It does not exist. Give {flag} a path that does.");
                diagnostics.push(Diagnostic::new(Code::PathMissing, path, sentence));
            }
            None => {
                let sentence =
                    format!("Add {flag} PATH: {}.", slot.description.trim_end_matches('.'));
                diagnostics.push(Diagnostic::new(Code::SlotMissing, flag, sentence));
            }
        }
    }
    supplied
}
