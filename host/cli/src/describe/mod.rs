//! How the parts of a run are put into words, the same way in every command.

pub mod diagnosis;
pub mod outline;

use lockgate_record::{
    Compaction, Cost, Denial, Ending, EventTime, FlowVisit, ResumeChain, Run, StageSummary,
    Summary, TokenCounts, UNSAFE_EXEC_WARNING, ViewChange,
};
use lockgate_workspace::{Changes, Unlanded};

use crate::text::{counted, indented, one_line};

const MAX_LISTED: usize = 10;
const MAX_QUOTE_CHARS: usize = 200;

pub fn milliseconds(start: Option<EventTime>, end: Option<EventTime>) -> Option<i64> {
    Some(end?.milliseconds_since(start?))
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

/// A count of tokens for a table. `+` marks one that leaves out turns whose usage was not reported.
pub fn tokens(tokens: TokenCounts) -> String {
    match tokens {
        TokenCounts { total: 0, .. } => "-".into(),
        TokenCounts { total, partial: true, .. } => format!("{total}+"),
        TokenCounts { total, .. } => total.to_string(),
    }
}

/// `$0.0123` or `$12.30`, if any of the cost is known. `+` marks one that leaves out some replies.
pub fn known_cost(tokens: TokenCounts) -> Option<String> {
    let known = tokens.spend.dollars().filter(|_| tokens.replies > 0)?;
    Some(dollars(known) + if tokens.spend.partial { "+" } else { "" })
}

pub fn dollars(amount: f64) -> String {
    match amount {
        // An empty sum is a zero with a sign.
        0.0 | 1.0.. => format!("${:.2}", amount.abs()),
        // A cost that is not zero never reads as zero.
        ..0.0001 => "<$0.0001".into(),
        _ => format!("${amount:.4}"),
    }
}

/// The cost, or `unknown` if tokens were used at a price that is not known. It is `None` if none were.
pub fn cost(tokens: TokenCounts) -> Option<String> {
    known_cost(tokens).or((tokens.total > 0).then(|| "unknown".into()))
}

/// As [`cost`], for a place where no heading says what it is.
pub fn cost_phrase(tokens: TokenCounts) -> Option<String> {
    known_cost(tokens).or(cost(tokens).map(|unknown| format!("cost {unknown}")))
}

/// What a compaction did, as a phrase.
pub fn compaction(compaction: &Compaction) -> String {
    let cleared = format!("clearing {}", counted(compaction.cleared, "tool result"));
    let how = match (compaction.cleared, compaction.summarised) {
        (0, _) => "a summary".into(),
        (_, true) => format!("{cleared} and a summary"),
        (_, false) => cleared,
    };
    let [before, after] = [compaction.tokens_before, compaction.tokens_after].map(grouped);
    format!("compacted from about {before} to {after} tokens, by {how}")
}

/// A number with its thousands grouped: `12,400`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// `12,400 tokens`, or nothing if none were counted.
pub fn token_count(TokenCounts { total, partial, .. }: TokenCounts) -> String {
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

/// The phrase for how a visit ended, unless it failed or there is nothing to add.
pub fn outcome(visit: &FlowVisit) -> Option<String> {
    let end = visit.end.as_ref()?;
    match (end.case_name(), &end.agent) {
        (Some(case), _) => Some(format!("chose {case}")),
        (_, Some(agent)) => Some(format!("by {agent}")),
        _ if visit.is_unconverged() => Some("not converged".into()),
        _ => (visit.did_not_pass && end.ok).then(|| "did not pass".into()),
    }
}

/// The phrase for a copy that did not land, with the reason if it has one.
pub fn not_landed(refused: Option<&str>) -> String {
    refused.map_or("not landed".into(), |why| format!("not landed: {}", quote(why)))
}

/// `2 (1 partial), 4.1 s and 900 tokens in all`, if the chain has more than one run.
pub fn resume_chain(chain: &ResumeChain) -> Option<String> {
    let Cost { count, wall_ms, tokens } = Some(chain.total()).filter(|total| total.count > 1)?;
    let partial = match chain.runs().filter(|run| run.summary.ending.is_none()).count() {
        0 => String::new(),
        partial => format!(" ({partial} partial)"),
    };
    let cost = known_cost(tokens).map(|cost| format!(" ({cost})")).unwrap_or_default();
    let tokens = token_count(TokenCounts { partial: false, ..tokens }) + &cost;
    let and = if tokens.is_empty() { "" } else { " and " };
    Some(format!("{count}{partial}, {}{and}{tokens} in all", time(wall_ms)))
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
    let Some(changes) = run.state.is_over().then(|| Changes::of(run).ok()).flatten() else {
        return Vec::new();
    };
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

/// The run's denials. Those that a flag would allow come first.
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
