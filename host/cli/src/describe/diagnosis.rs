//! Why a run failed.

use lockgate_record::{CheckSource, Run, RunState, RunTree, stage_name};

/// A heading that says where and how the run failed, and the reason as it was given.
pub fn diagnosis<'a>(run: &'a Run, tree: &RunTree) -> Option<(String, &'a str)> {
    let Some(ending) = &run.summary.ending else {
        let heading = "The run's process died before it could close the record.";
        return (run.state == RunState::Crashed).then(|| (heading.into(), ""));
    };
    let cause = ending.cause;
    let reason = ending.reason.as_deref().unwrap_or_default();
    let Some((tree, visit)) = tree.failed_visit() else {
        return (!ending.is_success()).then(|| (format!("The run ended as {cause}:"), reason));
    };
    let place = format!("{} ended as {cause}", stage_name(&tree.lineage, &visit.at));
    let heading = match tree.failed_check(visit).map(|check| check.source) {
        Some(CheckSource::Hook(hook)) => format!("{place}. The {hook} hook said:"),
        Some(CheckSource::Check { kind, file: None }) => format!("{place}. The {kind} check said:"),
        Some(source) => format!("{place}. {} said:", source.file_name()?),
        None => format!("{place}:"),
    };
    Some((heading, reason))
}
