//! The first thing in which a replay differs from its record. Each pair is the record's, then the replay's.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use lockgate_record::{
    CheckKind, CheckRun, CheckSource, Ending, Event, FEEDBACK_BYTES, RecordedStage, Run,
    RunHistory, Version, content_path, excerpt, open_in, sha256_of,
};
use serde::Serialize;
use similar::TextDiff;

/// Longer files are compared, but not shown.
const MAX_SHOWN_BYTES: u64 = 4 << 20;

#[derive(Debug, Serialize)]
pub struct ReplayDifference {
    /// The stage that differs; `None` if the difference is in the run as a whole.
    pub stage: Option<String>,
    /// `prompt`, `output`, `verdict`, `ending`, `stage` or `changes`.
    pub kind: &'static str,
    pub sentence: String,
    /// A diff, or the text behind a verdict.
    pub detail: String,
}

impl ReplayDifference {
    fn new(kind: &'static str, sentence: String, detail: String) -> Self {
        Self {
            stage: None,
            kind,
            sentence,
            detail: excerpt(detail.trim_end().as_bytes(), FEEDBACK_BYTES),
        }
    }

    fn at(self, stage: &RecordedStage) -> Self {
        Self { stage: Some(stage.name()), ..self }
    }
}

/// `prompts_as_they_were` has the prompts that the stored run's own workflow gives today. It is
/// `None` if the workflow is not edited, since Lockgate's own wording may change with a release.
pub(super) fn first_difference(
    runs: [&Run; 2],
    [before, now]: [&RunHistory; 2],
    prompts_as_they_were: Option<&RunHistory>,
) -> Option<ReplayDifference> {
    let in_both = before.stages.iter().find_map(|old| {
        let new = now.stage(&old.lineage, &old.at)?;
        let unedited =
            prompts_as_they_were.map(|it| it.stage(&old.lineage, &old.at).unwrap_or(old));
        let in_prompts = unedited.and_then(|unedited| prompts([unedited, new]));
        in_prompts.or_else(|| steps([old, new])).map(|found| found.at(old))
    });
    let ending = || endings(runs.map(|run| run.summary.ending.as_ref()));
    // Which waiting branches start before a sibling fails is a matter of timing.
    let [failed, failed_now] =
        runs.map(|run| run.summary.failed_at.as_ref().map(|at| at.stage.as_str()));
    let container = failed.filter(|_| failed == failed_now).and_then(|stage| stage.split_once('/'));
    let only_in = |one: &RunHistory, other: &RunHistory, sentence: &str| {
        let mut stages = one
            .stages
            .iter()
            .filter(|stage| container.is_none_or(|(entry, _)| stage.root_entry() != entry));
        let stage = stages.find(|stage| other.stage(&stage.lineage, &stage.at).is_none())?;
        Some(ReplayDifference::new("stage", sentence.into(), String::new()).at(stage))
    };
    in_both
        .or_else(|| only_in(now, before, "It ran, and the record has no such stage."))
        .or_else(|| only_in(before, now, "It did not run, and it did in the record."))
        .or_else(ending)
        .or_else(|| changes(runs))
}

/// Whether any stage of both has another prompt in one than in the other.
pub(super) fn have_other_prompts(before: &RunHistory, now: &RunHistory) -> bool {
    before.stages.iter().any(|old| {
        now.stage(&old.lineage, &old.at).is_some_and(|new| prompts([old, new]).is_some())
    })
}

fn prompts(pair: [&RecordedStage; 2]) -> Option<ReplayDifference> {
    ["system.txt", "first-turn.txt"].into_iter().find_map(|name| {
        let detail = file_diff(
            pair.map(|stage| (&*stage.run_folder, format!("{}/{name}", stage.at.stage_folder()))),
        )?;
        Some(ReplayDifference::new(
            "prompt",
            "The prompt has changed, so the recorded replies no longer answer it.".into(),
            detail,
        ))
    })
}

/// A check, a hook or a program that ran.
struct ProgramRun<'a> {
    attempt: u32,
    name: String,
    exit: Option<u8>,
    capture: &'a str,
    is_check: bool,
}

impl ProgramRun<'_> {
    fn verdict(&self) -> &'static str {
        match self.exit {
            Some(0) => "passed",
            Some(75) => "was blocked",
            None | Some(126 | 127) => "broke",
            Some(_) => "said no",
        }
    }
}

fn steps_of(stage: &RecordedStage) -> Vec<ProgramRun<'_>> {
    let steps = stage.entries.iter().filter_map(CheckRun::of).map(|run| ProgramRun {
        attempt: run.at.retry,
        name: run.source.file().unwrap_or_else(|| run.source.kind_name()),
        exit: run.exit,
        capture: run.capture,
        is_check: matches!(run.source, CheckSource::Check { .. }),
    });
    steps.collect()
}

fn steps(pair: [&RecordedStage; 2]) -> Option<ReplayDifference> {
    let [old, new] = pair.map(steps_of);
    // What real tests print has their timings in it, so a flow's check that ran them goes by its verdict.
    let is_native_report = pair[1].native_calls().next().is_some()
        && pair[1].events().any(|it| matches!(it, Event::Check { check: CheckKind::Script, .. }));
    let verdict = |was: &ProgramRun, is: &ProgramRun| {
        (was.verdict() != is.verdict()).then(|| {
            let (said_by, run) = if is.exit == Some(0) { (was, pair[0]) } else { (is, pair[1]) };
            let sentence = format!(
                "Attempt {}: {} {}. In the record {} {}.",
                is.attempt,
                is.name,
                is.verdict(),
                if was.name == is.name { "it" } else { &was.name },
                was.verdict()
            );
            ReplayDifference::new(
                "verdict",
                sentence,
                text_of(&run.run_folder, said_by.capture).unwrap_or_default(),
            )
        })
    };
    for (position, was) in old.iter().enumerate() {
        let mut same_attempt = new.iter().filter(|is| is.attempt == was.attempt);
        let twin = same_attempt.clone().find(|is| is.name == was.name);
        // Gates may have come or gone, so the attempt as a whole is judged by its last check.
        let is_last_check = was.is_check
            && !old[position + 1..].iter().any(|next| next.is_check && next.attempt == was.attempt);
        let last = same_attempt.rfind(|is| is.is_check).filter(|_| is_last_check);
        let output = || {
            let is_compared = was.name == "output" && twin.is_some() && !is_native_report;
            is_compared.then(|| outputs(pair, was.attempt)).flatten()
        };
        let found =
            twin.and_then(|is| verdict(was, is)).or_else(output).or_else(|| verdict(was, last?));
        if found.is_some() {
            return found;
        }
    }
    endings(pair.map(RecordedStage::ending))
}

fn outputs(pair: [&RecordedStage; 2], attempt: u32) -> Option<ReplayDifference> {
    let detail = file_diff(pair.map(|stage| {
        let extension = stage.output().map_or("", |output| output.extension());
        (&*stage.run_folder, format!("{}/{attempt}/output.{extension}", stage.at.stage_folder()))
    }))?;
    Some(ReplayDifference::new("output", format!("Attempt {attempt}: the output differs."), detail))
}

fn endings([was, is]: [Option<&Ending>; 2]) -> Option<ReplayDifference> {
    let (was, is) = was.zip(is).filter(|(was, is)| (was.cause, was.exit) != (is.cause, is.exit))?;
    let sentence =
        format!("It ended as `{}`. In the record it ended as `{}`.", is.cause, was.cause);
    Some(ReplayDifference::new(
        "ending",
        sentence,
        is.reason.clone().or(was.reason.clone()).unwrap_or_default(),
    ))
}

fn changes(runs: [&Run; 2]) -> Option<ReplayDifference> {
    let left = runs.map(|run| {
        let after = run.summary.changes.iter().map(|change| {
            let content = change.after.as_ref().map(|after| match after {
                Version::File { sha256, .. } | Version::Link { sha256 } => content_path(sha256),
                Version::Folder => String::new(),
            });
            (&change.path, content)
        });
        after.collect::<BTreeMap<_, _>>()
    });
    let paths: BTreeSet<_> = left.iter().flat_map(BTreeMap::keys).collect();
    let path = paths.into_iter().find(|path| left[0].get(*path) != left[1].get(*path))?;
    let files = [0, 1].map(|side| {
        (&*runs[side].folder, left[side].get(path).cloned().flatten().unwrap_or_default())
    });
    Some(ReplayDifference::new(
        "changes",
        format!("It left {path} otherwise than the record did."),
        file_diff(files).unwrap_or_default(),
    ))
}

/// How two runs' files differ, if they do.
fn file_diff(files: [(&Path, String); 2]) -> Option<String> {
    let [was, is] = files.each_ref().map(|(run, path)| open_in(run, path).and_then(sha256_of).ok());
    (was != is).then(|| {
        let [was, is] = files.map(|(run, path)| text_of(run, &path).unwrap_or_default());
        let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&was, &is);
        diff.unified_diff().context_radius(2).header("recorded", "replayed").to_string()
    })
}

fn text_of(run: &Path, path: &str) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    open_in(run, path)?.take(MAX_SHOWN_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
