//! What a person sees on stderr while a run goes.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use lockgate_record::{Attempt, Entry, Event, Summary};
use lockgate_runtime::{Child, Observer, Reach};

use super::words;
use crate::out::{self, Out, counted, one_line};

const MAX_QUOTE_CHARS: usize = 200;

/// Finished work is a plain line. On a terminal, a spinner under those lines says what is running.
pub struct Progress {
    spinner: ProgressBar,
    streamed_chars: AtomicUsize,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let spinner = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        Self { spinner, streamed_chars: 0.into() }
    }

    pub fn finish(&self) {
        self.spinner.finish_and_clear();
    }

    fn show(&self, activity: String) {
        if std::io::stderr().is_terminal() {
            self.spinner.set_message(one_line(&activity));
            self.spinner.enable_steady_tick(Duration::from_millis(100));
        }
    }

    fn say(&self, line: String) {
        self.spinner.suspend(|| out::note(&one_line(&line)));
    }
}

impl Observer for Progress {
    fn compiling(&self, guest: &str) {
        self.say(compiling(guest));
        self.show("compiling".into());
    }

    fn starting(&self, reach: &Reach) {
        words::unsafe_exec(&reach.unsafe_exec).into_iter().for_each(|line| self.say(line));
        if !reach.has_workspace {
            self.say(
                "No directory is shared, so the run works in an empty one. To share one: --in DIR"
                    .into(),
            );
        }
        let providers: Vec<String> =
            reach.providers.iter().map(|(name, url)| format!("{name} ({url})")).collect();
        if !providers.is_empty() {
            self.say(format!("What its agents read can go to: {}", providers.join(", ")));
        }
    }

    fn recorded(&self, lineage: &[Child], entry: &Entry, summary: &Summary) {
        let Some(stage) = entry.at.as_ref().and_then(|at| summary.stage(at)) else { return };
        let within: String =
            lineage.iter().map(|child| format!("{}[{}] ", child.flow, child.item)).collect();
        let name = within + &stage.at.identity();
        match &entry.event {
            Event::GuestCall { guest, .. } => {
                self.streamed_chars.store(0, Relaxed);
                self.show(format!("{name}: {guest}"));
            }
            Event::ProviderRetry { delay_ms, reason, .. } => {
                self.say(format!("{name}: trying again in {delay_ms} ms: {}", quote(reason)));
            }
            Event::PromptShortened { sent_bytes, counted_tokens } => self.say(format!(
                "{name}: the server counted {counted_tokens} tokens in {sent_bytes} bytes, so it may be \
                 dropping part of the conversation. Raise its context size."
            )),
            Event::SentBack { check, reason } => {
                self.say(format!("{name}: sent back by {check}: {}", quote(reason)));
            }
            Event::Chose { chose, reason, .. } => {
                self.say(format!("{name}: chose {chose}: {}", quote(reason)))
            }
            Event::Hook { hook, ran } if hook == "failure" && ran.exit != Some(0) => {
                self.say(format!("{name}: its failure hook failed too; see {}", ran.capture));
            }
            Event::StageEnd { ending, .. } => {
                let attempts = (stage.at.retry > 1).then(|| counted(stage.at.retry, "attempt"));
                let tokens = (stage.tokens.total > 0)
                    .then(|| format!("{} tokens", words::tokens(stage.tokens)));
                let facts: Vec<String> = [words::stage_duration(stage)]
                    .into_iter()
                    .chain(attempts)
                    .chain(tokens)
                    .collect();
                self.say(format!("{name}: {} ({})", ending.cause, facts.join(", ")));
            }
            _ => {}
        }
    }

    fn streamed(&self, at: &Attempt, text: &str) {
        let before = self.streamed_chars.fetch_add(text.chars().count(), Relaxed);
        self.show(format!("{}: the model is writing ({before} characters)", at.identity()));
    }
}

/// The start of `text`'s first line.
fn quote(text: &str) -> String {
    let start: String =
        text.trim().lines().next().unwrap_or_default().chars().take(MAX_QUOTE_CHARS).collect();
    if start.len() < text.trim().len() { start + " …" } else { start }
}

/// Says only what must be said. Under `--json` that is the warning of `--unsafe-exec` alone.
pub struct Notices {
    pub json: bool,
}

impl Observer for Notices {
    fn compiling(&self, guest: &str) {
        if !self.json {
            out::note(&one_line(&compiling(guest)));
        }
    }

    fn starting(&self, reach: &Reach) {
        words::unsafe_exec(&reach.unsafe_exec).iter().for_each(|line| out::note(line));
    }
}

fn compiling(guest: &str) -> String {
    format!("Compiling {guest}, once for this machine")
}

/// Does work outside a run that may have to compile a guest.
pub fn watching<T>(out: &Out, work: impl FnOnce(&dyn Observer) -> T) -> T {
    let progress = Progress::new();
    let outcome = work(if out.json { &Notices { json: true } } else { &progress });
    progress.finish();
    outcome
}
