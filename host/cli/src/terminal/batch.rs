//! A batch's progress: a bar on a terminal, and otherwise a line now and then.

use std::time::{Duration, Instant};

use console::Term;
use lockgate_batch::{ItemResult, Progress};

use super::frame::is_capable;
use crate::describe::{self, grouped};
use crate::out;
use crate::text::one_line;

const BAR_CELLS: usize = 20;
const FRAME_TIME: Duration = Duration::from_millis(100);
const LINE_TIME: Duration = Duration::from_secs(10);
/// The results have the rest.
const SHOWN_FAILURES: usize = 10;

pub struct BatchBar {
    is_quiet: bool,
    terminal: Option<Term>,
    started: Instant,
    shown_at: Instant,
    /// How many items this start has finished, and how many of those failed.
    finished: usize,
    failures: usize,
}

/// As in `120 of 1,000 done, 3 failed, $0.42 spent`.
pub fn batch_counts(Progress { items, done, failed, dollars }: Progress) -> String {
    let [items, done, failed] = [items, done, failed].map(|count| grouped(count as u64));
    format!("{done} of {items} done, {failed} failed, {} spent", describe::dollars(dollars))
}

impl BatchBar {
    pub fn new(is_quiet: bool) -> Self {
        let terminal = Some(Term::stderr()).filter(|term| !is_quiet && is_capable(term));
        Self {
            is_quiet,
            terminal,
            started: Instant::now(),
            shown_at: Instant::now(),
            finished: 0,
            failures: 0,
        }
    }

    /// `result` is that of the item which has just finished. There is none before the first.
    pub fn show(&mut self, progress: Progress, result: Option<&ItemResult>) {
        self.finished += usize::from(result.is_some());
        let failure = result.filter(|it| !it.is_success() && self.failures < SHOWN_FAILURES);
        let pause = if self.terminal.is_some() { FRAME_TIME } else { LINE_TIME };
        let is_due = result.is_none() || self.shown_at.elapsed() > pause;
        if self.is_quiet || !is_due && failure.is_none() {
            return;
        }
        self.clear();
        if let Some(ItemResult { id, cause, reason, .. }) = failure {
            self.failures += 1;
            out::note(&one_line(&format!(
                "{id}: {cause}: {}",
                describe::quote(reason.as_deref().unwrap_or_default())
            )));
        }
        let line = batch_counts(progress) + &self.time_left(progress).unwrap_or_default();
        match &self.terminal {
            Some(term) => {
                let full = BAR_CELLS * progress.done / progress.items.max(1);
                let line = format!("{}{} {line}", "█".repeat(full), "░".repeat(BAR_CELLS - full));
                let width = usize::from(term.size().1).saturating_sub(1);
                // A terminal that has gone is no reason to stop the work.
                let _ = term.write_str(&console::truncate_str(&line, width, ""));
            }
            None if is_due => out::note(&line),
            None => return,
        }
        self.shown_at = Instant::now();
    }

    fn time_left(&self, Progress { items, done, .. }: Progress) -> Option<String> {
        let each = self.started.elapsed().checked_div(self.finished.try_into().ok()?)?;
        let left = each.checked_mul((items - done).try_into().ok()?)?;
        Some(format!(", about {} left", lockgate_runtime::short_time(left.as_secs().max(1))))
    }

    pub fn clear(&self) {
        self.terminal.iter().for_each(|term| _ = term.clear_line());
    }
}
