//! Why a run failed.

use lockgate_record::{Attempt, Cause, Event, Run, RunState};

use super::trace::Trace;
use super::trace::Visit;

/// The check, hook or program whose answer ended a stage.
pub struct Objector<'a> {
    /// `hook`, `program`, or the kind of check.
    pub kind: &'a str,
    /// A gate's or a program's path in the assembly, or a hook's name.
    pub file: Option<&'a str>,
    pub capture: &'a str,
    pub at: &'a Attempt,
}

pub fn objector<'a>(trace: &Trace, visit: &'a Visit) -> Option<Objector<'a>> {
    // A flow has no gates, and its checks fail nothing by saying no.
    let stage = trace.summary.stage(&visit.at).filter(|_| !trace.summary.is_of_flow_file())?;
    let could_be = [Cause::Exhausted, Cause::Rejected, Cause::Blocked];
    stage.ending.as_ref().filter(|ending| could_be.contains(&ending.cause))?;
    visit.entries.iter().rev().find_map(|entry| {
        let (kind, file, exit, capture) = match &entry.event {
            Event::Check { check, file, exit, capture, .. } => {
                (&**check, file.as_deref(), *exit, capture)
            }
            Event::Program { file, ran } => ("program", Some(&**file), ran.exit, &ran.capture),
            Event::Hook { hook, ran } if hook != "failure" => {
                ("hook", Some(&**hook), ran.exit, &ran.capture)
            }
            _ => return None,
        };
        let at = entry.at.as_ref().filter(|_| exit != Some(0))?;
        Some(Objector { kind, file, capture, at })
    })
}

/// Where and how the run failed, and the reason as it was given.
pub fn diagnosis<'a>(run: &'a Run, trace: &Trace) -> Option<(String, &'a str)> {
    let Some(ending) = &run.summary.ending else {
        let words = "The run's process died before it could close the record.";
        return (run.state == RunState::Crashed).then(|| (words.into(), ""));
    };
    let (cause, reason) = (ending.cause, ending.reason.as_deref().unwrap_or_default());
    let Some((trace, visit)) = trace.culprit() else {
        return (cause != Cause::Success).then(|| (format!("The run ended as {cause}:"), reason));
    };
    let place = format!("{}{} ended as {cause}", trace.label, visit.at.identity());
    let heading = match objector(trace, visit) {
        Some(Objector { kind: "hook", file: Some(hook), .. }) => {
            format!("{place}. The {hook} hook said:")
        }
        Some(Objector { file: Some(file), .. }) => {
            format!("{place}. {} said:", file.rsplit('/').next()?)
        }
        Some(Objector { kind, .. }) => format!("{place}. The {kind} check said:"),
        None => format!("{place}:"),
    };
    Some((heading, reason))
}
