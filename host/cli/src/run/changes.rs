//! `run diff` and `run apply`.

use std::io::{self, BufWriter, Seek, Write};

use lockgate_record::{Run, RunState, ViewChange};
use lockgate_runtime::{ApplyError, Changes, Home};
use serde_json::{Value, json};

use super::{read, words};
use crate::error::Error;
use crate::out::{self, Out, one_line};

pub fn diff(prefix: &str, home: &Home, out: &Out) -> Result<(), Error> {
    let run = read::find(prefix, home)?;
    let changes = changes_of(&run)?;
    let risky = changes.risky();
    if out.json {
        let risky: Value =
            risky.iter().map(|(path, kind)| json!({ "path": path, "kind": kind })).collect();
        let data = json!({ "run": run.id, "changes": changes.all, "needsForce": risky });
        return out::print_json(&out.document(data));
    }
    if !changes.all.iter().any(ViewChange::is_of_file) {
        out::note("The run changed no file.");
        return Ok(());
    }
    let spool = || -> io::Result<_> {
        let mut file = tempfile::tempfile()?;
        let mut patch = BufWriter::new(&mut file);
        let lacking = changes.write_patch(&mut patch)?;
        patch.flush()?;
        drop(patch);
        file.rewind().map(|()| (file, lacking))
    };
    let (patch, lacking) = spool().map_err(Error::io)?;
    out::print_output(patch)?;
    if !risky.is_empty() {
        out::note(&format!(
            "Other programs act on these, so read them closely:\n{}",
            listed(&risky)
        ));
    }
    if lacking.is_empty() {
        return Ok(());
    }
    let why = "it changed while the run was going, or the run's copy is damaged";
    let lacking: Vec<_> = lacking.into_iter().map(|path| (path, why)).collect();
    Err(Error::integrity(
        "content-missing",
        format!("the patch lacks these:\n{}", listed(&lacking)),
    ))
}

pub fn apply(prefix: &str, force: bool, home: &Home, out: &Out) -> Result<(), Error> {
    let run = read::find(prefix, home)?;
    let (paths, report) = apply_run(&run, force)?;
    out.answer(json!({ "run": run.id, "applied": paths }), || report)
}

/// Returns the paths that it changed, and the words for that.
pub(super) fn apply_run(run: &Run, force: bool) -> Result<(Vec<String>, String), Error> {
    let changes = changes_of(run)?;
    let applied = changes.apply(force).map_err(|error| explain(error, &run.id))?;
    let workspace = one_line(&changes.workspace.clone().unwrap_or_default().to_string_lossy());
    let report = match (changes.all, applied.as_slice()) {
        ([], _) => "The run changed nothing.".into(),
        (_, []) => format!("{workspace} has the run's changes already."),
        _ => words::changed(&applied, &format!("in {workspace}")).join("\n"),
    };
    Ok((applied.iter().map(|change| change.path.clone()).collect(), report))
}

fn changes_of(run: &Run) -> Result<Changes<'_>, Error> {
    if run.state != RunState::Ended {
        let message =
            format!("A run's changes are gathered when it ends, and this one is {}.", run.state);
        return Err(Error::nothing_found("run-not-ended", message));
    }
    let unusable = |error| format!("the run {} cannot be used: {error:#}", run.id);
    Changes::of(run).map_err(|error| Error::integrity("record-invalid", unusable(error)))
}

fn explain(error: ApplyError, run: &str) -> Error {
    let diff = format!("lockgate run diff {run}");
    match error {
        ApplyError::NoWorkspace => Error::nothing_found(
            "workspace-missing",
            format!("The run was given no directory with --in. To see its files: {diff}"),
        ),
        ApplyError::Conflicts(paths) => Error::nothing_found(
            "apply-conflict",
            format!(
                "Nothing was applied, because of these:\n{}\nTo merge by hand, start from: {diff}",
                listed(&paths)
            ),
        ),
        ApplyError::Risky(paths) => Error::nothing_found(
            "force-needed",
            format!(
                "Nothing was applied, because other programs act on these:\n{}\n\
                 Read them:  {diff}\nThen:       lockgate run apply {run} --force",
                listed(&paths)
            ),
        ),
        ApplyError::Unusable(error) => {
            Error::dependency("apply-failed", format!("nothing was applied: {error:#}"))
        }
        ApplyError::CutShort(error) => Error::dependency(
            "apply-incomplete",
            format!("{error:#}\nSome changes are in. Put that right, and apply again to finish."),
        ),
    }
}

fn listed(paths: &[(impl AsRef<str>, &str)]) -> String {
    let lines = paths.iter().map(|(path, why)| format!("  {}: {why}", one_line(path.as_ref())));
    lines.collect::<Vec<_>>().join("\n")
}
