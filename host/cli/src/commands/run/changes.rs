//! `run diff` and `run apply`.

use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;

use lockgate_record::{Run, Version, ViewChange};
use lockgate_runtime::{Environment, Runtime};
use lockgate_workspace::{ApplyError, Changes};

use super::{read, stat};
use crate::describe;
use crate::error::Error;
use crate::json::run::{NotLanded, RiskyPath, RunApplied, RunDiff};
use crate::out::{self, Out};
use crate::text::one_line;

pub fn diff(
    prefix: &str,
    copy: Option<&str>,
    as_stat: bool,
    runtime: &Runtime,
    out: &Out,
) -> Result<(), Error> {
    let run = read::find(prefix, runtime.home())?;
    let changes = changes_of(&run)?;
    let shown = copy.map_or(Ok(&changes.all), |copy| changes_in_copy(&changes, copy))?;
    let risky = changes.risky(shown, runtime.environment());
    let stat = as_stat.then(|| stat::of(&changes, shown)).transpose()?;
    if out.json {
        return out.print_data(RunDiff {
            stat: stat.as_deref(),
            run: &run.id,
            changes: shown,
            needs_force: risky.iter().map(|&(path, kind)| RiskyPath { path, kind }).collect(),
            not_landed: NotLanded::of(&run, &changes.unlanded),
        });
    }
    if copy.is_none() {
        describe::unlanded(&run, &changes.unlanded).iter().for_each(|line| out::note(line));
    }
    if !shown.iter().any(ViewChange::is_of_file) {
        out::note("The run changed no file.");
        return Ok(());
    }
    if let Some(stat) = stat {
        return out::print(&stat::text(&stat));
    }
    let spool = || -> io::Result<_> {
        let mut file = tempfile::tempfile()?;
        let mut patch = BufWriter::new(&mut file);
        let lacking = changes.write_patch(shown, &mut patch)?;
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
    let unshown: Vec<_> = shown.iter().filter_map(unshown_mode).collect();
    if !unshown.is_empty() {
        out::note(&format!("A patch cannot show these changes of mode:\n{}", unshown.join("\n")));
    }
    if lacking.is_empty() {
        return Ok(());
    }
    let why = "the run's copy of it is missing or damaged";
    let lacking: Vec<_> = lacking.into_iter().map(|path| (path, why)).collect();
    Err(Error::integrity(
        "content-missing",
        format!("the patch lacks these:\n{}", listed(&lacking)),
    ))
}

/// A line about a change of a file's mode, if git's one executable bit cannot show that change.
fn unshown_mode(ViewChange { path, before, after }: &ViewChange) -> Option<String> {
    let (Some(Version::File { mode: was, .. }), Some(Version::File { mode, .. })) = (before, after)
    else {
        return None;
    };
    let changed = was ^ mode;
    let is_shown = changed == 0 || changed & 0o100 != 0 && changed & !0o111 == 0;
    (!is_shown).then(|| format!("  {}: {was:o} becomes {mode:o}", one_line(path)))
}

fn changes_in_copy<'a>(changes: &'a Changes, path: &str) -> Result<&'a Vec<ViewChange>, Error> {
    let found = changes.unlanded.iter().find(|copy| copy.path == path);
    found.map(|copy| &copy.changes).ok_or_else(|| {
        let paths: Vec<_> = changes.unlanded.iter().map(|copy| one_line(&copy.path)).collect();
        let message = match paths.as_slice() {
            [] => "The run has no copy whose work did not land.".into(),
            _ => format!("--copy takes one of those that did not land: {}.", paths.join(", ")),
        };
        Error::nothing_found("copy-missing", message)
    })
}

pub fn apply(
    prefix: &str,
    force: bool,
    only: &[PathBuf],
    runtime: &Runtime,
    out: &Out,
) -> Result<(), Error> {
    let run = read::find(prefix, runtime.home())?;
    let mut changes = changes_of(&run)?;
    if !only.is_empty() {
        changes.select(only, &std::env::current_dir().map_err(Error::io)?).map_err(|path| {
            let path = one_line(&path.to_string_lossy());
            let message = format!("Nothing was applied, because the run changed nothing at `{path}`. See: lockgate run diff {} --stat", run.id);
            Error::nothing_found("path-unchanged", message)
        })?;
    }
    let (paths, report) = apply_changes(&run, &changes, force, only, runtime.environment(), out)?;
    let ending = describe::cause_or_state(&run);
    let not_landed = NotLanded::of(&run, &changes.unlanded);
    let data = RunApplied { run: &run.id, applied: &paths, run_ending: &ending, not_landed };
    let mut lines = vec![report];
    if run.summary.ending.as_ref().is_none_or(|ending| !ending.is_success()) {
        lines.push(format!(
            "The run failed ({ending}), so its work may be unfinished or unchecked."
        ));
    }
    lines.extend(describe::unlanded(&run, &changes.unlanded));
    out.answer(data, || lines.join("\n"))
}

/// Does `--apply` for a run that succeeded, and returns the message to print.
pub(super) fn apply_whole(
    run: &Run,
    force: bool,
    environment: &Environment,
    out: &Out,
) -> Result<String, Error> {
    let changes = changes_of(run)?;
    if changes.unlanded.is_empty() {
        return Ok(apply_changes(run, &changes, force, &[], environment, out)?.1);
    }
    let message = format!(
        "Nothing was applied, because the run's changes are not whole.\n{}\n\
         To take those that did land: lockgate run apply {}",
        describe::unlanded(run, &changes.unlanded).join("\n"),
        run.id
    );
    Err(Error::nothing_found("copy-not-landed", message))
}

/// Applies the changes, and returns the paths that changed and the message to print.
fn apply_changes(
    run: &Run,
    changes: &Changes,
    force: bool,
    only: &[PathBuf],
    environment: &Environment,
    out: &Out,
) -> Result<(Vec<String>, String), Error> {
    let workspace = one_line(&changes.workspace.clone().unwrap_or_default().to_string_lossy());
    let on_wait = || {
        if !out.json {
            out::note(&format!("Waiting for another command that is using {workspace}."));
        }
    };
    let applied = changes
        .apply(force, environment, on_wait)
        .map_err(|error| explain(error, &run.id, only))?;
    let report = match (changes.all.as_slice(), applied.as_slice()) {
        ([], _) => "The run changed nothing.".into(),
        (_, []) => format!("{workspace} has the run's changes already."),
        _ => describe::changed(&applied, &format!("in {workspace}")).join("\n"),
    };
    Ok((applied.iter().map(|change| change.path.clone()).collect(), report))
}

fn changes_of(run: &Run) -> Result<Changes<'_>, Error> {
    if !run.state.is_over() {
        let message =
            format!("A run's changes can be had once it is over, and this one is {}.", run.state);
        return Err(Error::nothing_found("run-not-ended", message));
    }
    let unusable = |error| format!("the run {} cannot be used: {error:#}", run.id);
    Changes::of(run).map_err(|error| Error::integrity("record-invalid", unusable(error)))
}

fn explain(error: ApplyError, run: &str, only: &[PathBuf]) -> Error {
    let paths = only
        .iter()
        .map(|path| format!(" {}", shlex::try_quote(&path.to_string_lossy()).unwrap_or_default()));
    let chosen = if only.is_empty() {
        String::new()
    } else {
        one_line(&format!(" --{}", String::from_iter(paths)))
    };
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
                 Read them:  {diff}\nThen:       lockgate run apply {run} --force{chosen}",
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
