//! The checks, hooks and programs that a run's events tell of, and its checklist marks.

use crate::event::{Attempt, CheckKind, Entry, Event, HookKind, ToolDecision};

/// The control tool with which an agent marks an item of its checklist.
const MARK_TOOL: &str = "mark";

/// One time that a check, a hook or a program ran.
pub struct CheckRun<'a> {
    pub at: &'a Attempt,
    pub source: CheckSource<'a>,
    /// The exit code, or `None` if it broke or ran out of time.
    pub exit: Option<u8>,
    /// The path, in the run, of what the check printed.
    pub capture: &'a str,
    /// The hash of the file that ran. A check of the host's own has none.
    pub sha256: Option<&'a str>,
}

/// What ran. A `file` is a path in the workflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckSource<'a> {
    Check { kind: &'a CheckKind, file: Option<&'a str> },
    Hook(&'a HookKind),
    Program { file: &'a str },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckVerdict {
    Passed,
    Failed {
        exit: u8,
    },
    /// The check broke or ran out of time, and so decided nothing.
    Broke,
}

impl<'a> CheckRun<'a> {
    pub fn of(entry: &'a Entry) -> Option<Self> {
        let at = entry.at.as_ref()?;
        let (source, ran) = match &entry.event {
            Event::Check { check, file, exit, capture, sha256 } => {
                let source = CheckSource::Check { kind: check, file: file.as_deref() };
                return Some(Self { at, source, exit: *exit, capture, sha256: sha256.as_deref() });
            }
            Event::Hook { hook, ran } => (CheckSource::Hook(hook), ran),
            Event::Program { file, ran } => (CheckSource::Program { file }, ran),
            _ => return None,
        };
        Some(Self { at, source, exit: ran.exit, capture: &ran.capture, sha256: Some(&ran.sha256) })
    }

    pub fn verdict(&self) -> CheckVerdict {
        match self.exit {
            Some(0) => CheckVerdict::Passed,
            Some(exit) => CheckVerdict::Failed { exit },
            None => CheckVerdict::Broke,
        }
    }
}

impl CheckSource<'_> {
    /// The word that `run check` selects it by: `hook`, `program`, or the kind of check.
    pub fn kind_name(&self) -> String {
        match self {
            Self::Check { kind, .. } => kind.to_string(),
            Self::Hook(_) => "hook".into(),
            Self::Program { .. } => "program".into(),
        }
    }

    /// The path of a gate or a program, or the name of a hook.
    pub fn file(&self) -> Option<String> {
        match self {
            Self::Check { file, .. } => file.map(Into::into),
            Self::Hook(hook) => Some(hook.to_string()),
            Self::Program { file } => Some((*file).into()),
        }
    }

    /// The last segment of [`Self::file`].
    pub fn file_name(&self) -> Option<String> {
        self.file()?.rsplit('/').next().map(Into::into)
    }
}

/// An agent's mark on one item of its checklist.
pub struct ChecklistMark<'a> {
    pub at: &'a Attempt,
    pub decision: &'a ToolDecision,
}

impl<'a> ChecklistMark<'a> {
    pub fn of(entry: &'a Entry) -> Option<Self> {
        match &entry.event {
            Event::ToolCall(decision) if decision.tool == MARK_TOOL => {
                Some(Self { at: entry.at.as_ref()?, decision })
            }
            _ => None,
        }
    }
}
