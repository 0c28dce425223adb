//! What a person sees on stderr while a run goes: the live view on a terminal, or else plain lines.

use std::sync::{Arc, mpsc};

use console::Term;
use lockgate_record::{
    ChildLink, Entry, Event, FlowVisit, HookKind, StageSummary, Summary, VisitErrorKind, stage_name,
};
use lockgate_runtime::{Observer, RunPreview, UserAnswer, UserPrompt};
use parking_lot::Mutex;

use super::live::LiveView;
use super::{frame, prompt};
use crate::describe::{self, quote};
use crate::out::{self, Out};
use crate::text::{counted, one_line};

/// Does the work of a run, and shows it as it goes.
pub fn following<T>(out: &Out, quiet: bool, work: impl FnOnce(Arc<dyn Observer>) -> T) -> T {
    let work = |observer: Arc<dyn Observer>| {
        let outcome = work(observer);
        prompt::wait_until_down();
        outcome
    };
    if out.json || quiet {
        return work(Arc::new(NoProgress));
    }
    if !frame::is_capable(&Term::stderr()) {
        return work(Arc::new(PlainProgress::default()));
    }
    let live = Arc::new(LiveView::default());
    std::thread::scope(|scope| {
        let (_going, over) = mpsc::channel();
        scope.spawn(|| live.keep_drawing(over));
        work(live.clone())
    })
}

/// Does work outside a run that may have to compile a guest.
pub fn watching<T>(out: &Out, work: impl FnOnce(&dyn Observer) -> T) -> T {
    if out.json { work(&Notices { json: true }) } else { work(&PlainProgress::default()) }
}

/// An observer that prints one line for each thing that has happened.
#[derive(Default)]
struct PlainProgress {
    /// The lines that wait while a prompt has the terminal. It is `None` when no prompt does.
    deferred: Mutex<Option<Vec<String>>>,
}

impl PlainProgress {
    fn say(&self, line: String) {
        match &mut *self.deferred.lock() {
            Some(deferred) => deferred.push(line),
            None => say(line),
        }
    }
}

impl Observer for PlainProgress {
    fn compiling(&self, guest: &str) {
        self.say(compiling(guest));
    }

    fn starting(&self, preview: &RunPreview) {
        opening(preview).into_iter().for_each(say);
    }

    fn recorded(&self, lineage: &[ChildLink], entry: &Entry, summary: &Summary) {
        if let Some(line) = progress_line(lineage, entry, summary) {
            self.say(line);
        }
    }

    fn can_ask(&self) -> bool {
        prompt::is_somebody_there()
    }

    fn ask(&self, question: &UserPrompt, is_over: &dyn Fn() -> bool) -> Option<UserAnswer> {
        prompt::ask(question, is_over, |is_aside| {
            let mut deferred = self.deferred.lock();
            deferred.take().into_iter().flatten().for_each(say);
            *deferred = is_aside.then(Vec::new);
        })
    }
}

/// An observer that shows no progress, but still asks a flow's questions.
struct NoProgress;

impl Observer for NoProgress {
    fn starting(&self, preview: &RunPreview) {
        Notices { json: true }.starting(preview);
    }

    fn can_ask(&self) -> bool {
        prompt::is_somebody_there()
    }

    fn ask(&self, question: &UserPrompt, is_over: &dyn Fn() -> bool) -> Option<UserAnswer> {
        prompt::ask(question, is_over, |_| {})
    }
}

/// An observer that prints only warnings and notes of compiling. Under `--json` it prints only the
/// warning of `--unsafe-exec`.
pub struct Notices {
    pub json: bool,
}

impl Observer for Notices {
    fn compiling(&self, guest: &str) {
        if !self.json {
            say(compiling(guest));
        }
    }

    fn starting(&self, preview: &RunPreview) {
        describe::unsafe_exec(&preview.unsafe_exec).into_iter().for_each(say);
    }
}

fn say(line: String) {
    out::note(&one_line(&line));
}

pub(super) fn compiling(guest: &str) -> String {
    format!("Compiling {guest}, once for this machine")
}

/// The lines that say, before a run starts, what it has access to.
pub fn opening(preview: &RunPreview) -> Vec<String> {
    let providers: Vec<String> =
        preview.providers.iter().map(|(name, url)| format!("{name} ({url})")).collect();
    let lines = [
        describe::unsafe_exec(&preview.unsafe_exec),
        preview.allow_exec.as_ref().map(|(programs, tier)| {
            format!("It may run {}, confined in the {tier} tier.", programs.join(", "))
        }),
        (!preview.allow_tool.is_empty()).then(|| {
            format!(
                "Its agents may call {}, which can send out whatever they read.",
                preview.allow_tool.join(", ")
            )
        }),
        preview.on_top_of.as_ref().map(|run| format!("Its view starts as the run {run} left it.")),
        (!preview.has_workspace).then(|| {
            "The run has no workspace, so it works in an empty directory. To give it one: --in DIR"
                .into()
        }),
        preview.asks_nobody.then(|| {
            "There is no terminal on stderr, so its questions take their defaults.".into()
        }),
        (!providers.is_empty())
            .then(|| format!("What its agents read can go to: {}", providers.join(", "))),
    ];
    lines.into_iter().flatten().collect()
}

/// The line for an event, if it is worth one.
pub fn progress_line(lineage: &[ChildLink], entry: &Entry, summary: &Summary) -> Option<String> {
    warning(lineage, entry).or_else(|| news(lineage, entry, summary))
}

/// The line for an event that the frame has no place for.
pub(super) fn warning(lineage: &[ChildLink], entry: &Entry) -> Option<String> {
    let message = match &entry.event {
        Event::ProviderRetry { rate_limited: true, reason, .. } => {
            format!("waiting for the rate limit: {}", quote(reason))
        }
        Event::SettingRefused { model, setting, used } => {
            format!("{model} refused the setting `{setting}`, which is now {used}")
        }
        Event::Compaction(compaction) => describe::compaction(compaction),
        Event::SkillSkipped { path, reason } => format!("{path} is not loaded: {}", quote(reason)),
        Event::ProviderRetry { delay_ms, reason, .. } => {
            format!("trying again in {delay_ms} ms: {}", quote(reason))
        }
        Event::NotCarried { reason } => format!("runs again: {}", quote(reason)),
        Event::PromptShortened { sent_bytes, counted_tokens } => format!(
            "the server counted {counted_tokens} tokens in {sent_bytes} bytes, so it may be \
             dropping part of the conversation. Raise its context size."
        ),
        Event::Hook { hook: HookKind::Failure, ran } if ran.exit != Some(0) => {
            format!("its failure hook failed too; see {}", ran.capture)
        }
        _ => return None,
    };
    Some(format!("{}: {message}", stage_name(lineage, entry.at.as_ref()?)))
}

/// The line for an event that the frame would show.
fn news(lineage: &[ChildLink], entry: &Entry, summary: &Summary) -> Option<String> {
    let at = entry.at.as_ref()?;
    let stage = summary.stage(at);
    let visit = summary.visits.get(at).and_then(|visit| visit.flow.as_ref());
    let message = match &entry.event {
        Event::SentBack { check, reason } => format!("sent back by {check}: {}", quote(reason)),
        Event::Chose { chose, reason, .. } => format!("chose {chose}: {}", quote(reason)),
        Event::CopyLanded { landed: false, refused, .. } => {
            describe::not_landed(refused.as_deref())
        }
        Event::VisitEnd(_) => visit_ending(visit?, stage)?,
        // The visit's ending follows, and is the true one.
        _ if visit.is_some() => return None,
        Event::StageCarried { .. } => "carried".into(),
        Event::StageEnd { ending, .. } => format!("{} ({})", ending.cause, figures(stage?)),
        _ => return None,
    };
    Some(format!("{}: {message}", stage_name(lineage, at)))
}

/// A container has a line only for what the lines of its contents do not tell.
fn visit_ending(visit: &FlowVisit, stage: Option<&StageSummary>) -> Option<String> {
    let error =
        visit.end.as_ref()?.error.as_ref().filter(|error| error.kind != VisitErrorKind::Child);
    let failure = error.map(|error| format!("{}: {}", error.kind, quote(&error.message)));
    Some(match (stage, failure) {
        (None, failure) => failure.or_else(|| describe::outcome(visit))?,
        (Some(_), None) if visit.is_carried() => "carried".into(),
        (Some(_), Some(failure)) if visit.is_carried() => format!("carried, {failure}"),
        (Some(stage), None) if visit.did_not_pass => format!("did not pass ({})", figures(stage)),
        (Some(stage), None) => format!("success ({})", figures(stage)),
        (Some(stage), Some(failure)) => format!("{failure} ({})", figures(stage)),
    })
}

fn figures(stage: &StageSummary) -> String {
    let attempts = (stage.at.retry > 1).then(|| counted(stage.at.retry, "attempt"));
    let tokens =
        (stage.tokens.total > 0).then(|| format!("{} tokens", describe::tokens(stage.tokens)));
    let facts = [describe::stage_duration(stage)].into_iter().chain(attempts).chain(tokens);
    let facts = facts.chain(describe::known_cost(stage.tokens));
    facts.collect::<Vec<_>>().join(", ")
}
