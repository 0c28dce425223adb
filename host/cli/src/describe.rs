//! How the parts of a run are put into words, the same way in every command.

use lockgate_record::{
    Denial, Ending, EventTime, Run, RunStart, RunState, StageSummary, Summary, Tokens,
    UNSAFE_EXEC_WARNING, ViewChange, VisitEnd, VisitSummary,
};
use lockgate_workspace::{Changes, Unlanded};

use crate::text::{counted, indented, one_line};

const MAX_LISTED: usize = 10;
const MAX_QUOTE_CHARS: usize = 200;

pub fn milliseconds(start: Option<EventTime>, end: Option<EventTime>) -> Option<i64> {
    Some(end?.0.as_millisecond() - start?.0.as_millisecond())
}

pub fn duration(start: Option<EventTime>, end: Option<EventTime>) -> String {
    milliseconds(start, end).map_or("-".into(), time)
}

pub fn time(ms: i64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
    }
}

/// `+` marks a count that leaves out turns whose usage was not reported.
pub fn tokens(tokens: Tokens) -> String {
    match tokens {
        Tokens { total: 0, .. } => "-".into(),
        Tokens { total, partial: true } => format!("{total}+"),
        Tokens { total, partial: false } => total.to_string(),
    }
}

/// `12,400`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// `12,400 tokens`, or nothing if none were counted.
pub fn token_count(Tokens { total, partial }: Tokens) -> String {
    match total {
        0 => String::new(),
        _ => format!("{}{} tokens", grouped(total), if partial { "+" } else { "" }),
    }
}

/// The start of `text`'s first line.
pub fn quote(text: &str) -> String {
    let start: String =
        text.trim().lines().next().unwrap_or_default().chars().take(MAX_QUOTE_CHARS).collect();
    if start.len() < text.trim().len() { start + " …" } else { start }
}

/// The assembly and the flow that ran.
pub fn target(start: &RunStart) -> String {
    match &start.flow {
        Some(flow) => format!("{}/{flow}", start.assembly),
        None => start.assembly.clone(),
    }
}

pub fn stage_duration(stage: &StageSummary) -> String {
    duration(Some(stage.started_at), stage.ended_at)
}

/// The run's cause, or its state if it has no ending.
pub fn cause_or_state(run: &Run) -> String {
    run.summary.ending.as_ref().map_or(run.state.to_string(), |ending| ending.cause.to_string())
}

/// `cause: reason`, with any further lines of the reason set in.
pub fn ending(ending: &Ending) -> String {
    match ending.reason.as_deref().map(str::trim_end) {
        Some(reason) => format!("{}: {}", ending.cause, indented(reason).trim_start()),
        None => ending.cause.to_string(),
    }
}

/// The case that a choice took, by its name in the plan.
pub fn case(end: &VisitEnd) -> Option<String> {
    end.case
        .as_ref()
        .map(|case| if case == "default" { case.clone() } else { format!("case {case}") })
}

/// Whether it is a loop that gave up or ran out of iterations.
pub fn is_unconverged(visit: &VisitSummary) -> bool {
    visit.end.as_ref().is_some_and(|end| match &end.error {
        Some(error) => error.kind == "unconverged",
        None => end.converged == Some(false),
    })
}

/// What there is to say of a visit that ended, other than a failure.
pub fn outcome(visit: &VisitSummary) -> Option<String> {
    let end = visit.end.as_ref()?;
    match (case(end), &end.agent) {
        (Some(case), _) => Some(format!("chose {case}")),
        (_, Some(agent)) => Some(format!("by {agent}")),
        _ if is_unconverged(visit) => Some("not converged".into()),
        _ => (visit.is_red && end.ok).then(|| "did not pass".into()),
    }
}

/// Only the first copy that cannot land has a reason. Those after it are not tried.
pub fn not_landed(refused: Option<&str>) -> String {
    refused.map_or("not landed".into(), |why| format!("not landed: {}", quote(why)))
}

/// The files among `changes`, or if there are none the folders, as lines under a heading.
pub fn changed(changes: &[&ViewChange], place: &str) -> Vec<String> {
    let has_files = changes.iter().any(|change| change.is_of_file());
    let shown = changes.iter().filter(|change| change.is_of_file() == has_files);
    let lines: Vec<String> = shown
        .map(|change| match (&change.before, &change.after) {
            (None, _) => format!("{} (new)", change.path),
            (_, None) => format!("{} (removed)", change.path),
            _ => change.path.clone(),
        })
        .collect();
    let count = counted(lines.len(), if has_files { "file" } else { "folder" });
    listed(format!("{count} changed {place}:"), lines)
}

/// What the run left in its view and in its copies, and the commands for it, as lines.
pub fn pending_changes(run: &Run) -> Vec<String> {
    let is_over = matches!(run.state, RunState::Ended | RunState::Crashed);
    let Some(changes) = is_over.then(|| Changes::of(run).ok()).flatten() else { return Vec::new() };
    let mut lines = changed(&changes.all.iter().collect::<Vec<_>>(), "in the run's view");
    if !lines.is_empty() {
        lines.push(format!("To see the changes:  lockgate run diff {}", run.id));
        if changes.workspace.is_some() {
            lines.push(format!("To take them:        lockgate run apply {}", run.id));
        }
    }
    lines.extend(unlanded(run, &changes.unlanded));
    lines
}

/// Each copy whose work is not among the run's changes, with the command that prints it, as lines.
pub fn unlanded(run: &Run, copies: &[Unlanded]) -> Vec<String> {
    let heading = "The work of these branches did not land, and is not among the run's changes:";
    let lines = copies.iter().flat_map(|copy| {
        let why = copy.refused.as_deref().map_or("a branch before it did not land".into(), quote);
        [format!("  {}: {why}", copy.path), format!("    To see it: {}", copy_command(run, copy))]
    });
    let lines = lines.map(|line| one_line(&line));
    (!copies.is_empty()).then(|| heading.into()).into_iter().chain(lines).collect()
}

pub fn copy_command(run: &Run, copy: &Unlanded) -> String {
    shlex::try_join(["lockgate", "run", "diff", &run.id, "--copy", &copy.path]).unwrap_or_default()
}

/// Those that a flag would allow come first.
pub fn denials(summary: &Summary) -> impl Iterator<Item = &Denial> {
    let (liftable, others): (Vec<_>, _) =
        summary.denials.iter().partition(|denial| denial.allow.is_some());
    liftable.into_iter().chain(others)
}

/// The warning for the command lines of `--unsafe-exec`, if there are any.
pub fn unsafe_exec(lines: &[String]) -> Option<String> {
    let quoted: Vec<String> = lines.iter().map(|line| format!("`{}`", one_line(line))).collect();
    (!lines.is_empty()).then(|| {
        format!(
            "Warning: --unsafe-exec lets gates and hooks run {}. {UNSAFE_EXEC_WARNING}",
            quoted.join(", ")
        )
    })
}

/// What the run was denied, as lines.
pub fn denied(summary: &Summary) -> Vec<String> {
    let lines = denials(summary).map(|Denial { target, why, allow }| match allow {
        Some(flag) => format!("{target}: {why}. To allow it: {flag}"),
        None => format!("{target}: {why}"),
    });
    listed("Denied:".into(), lines.collect())
}

/// The first few `items` under `heading`, or nothing if there are none.
pub fn listed(heading: String, items: Vec<String>) -> Vec<String> {
    let shown = items.iter().take(MAX_LISTED).map(|item| format!("  {}", one_line(item)));
    let more =
        (items.len() > MAX_LISTED).then(|| format!("  and {} more", items.len() - MAX_LISTED));
    (!items.is_empty()).then_some(heading).into_iter().chain(shown).chain(more).collect()
}
