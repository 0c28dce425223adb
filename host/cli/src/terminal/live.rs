//! The live view: the plan on a terminal, drawn again in place as the run fills it in.

use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use console::Term;
use lockgate_record::{
    Attempt, ChildLink, Entry, EventTime, Outline, Plan, RowState, RunTree, Summary,
};
use lockgate_runtime::{Observer, RunPreview, UserAnswer, UserPrompt};
use parking_lot::Mutex;

use super::fit::fitted;
use super::frame::{self, FrameLine, Unfold};
use super::{progress, prompt};
use crate::describe;
use crate::text::one_line;

const FRAME_TIME: Duration = Duration::from_millis(100);
/// After a slow frame it rests this many times as long, so that drawing cannot hold up the run.
const REST: u32 = 20;

#[derive(Default)]
pub struct LiveView {
    plan: Mutex<Plan>,
    tree: Mutex<RunTree>,
    drawn: Mutex<DrawnFrame>,
    streamed_chars: AtomicU64,
}

impl LiveView {
    /// Draws until the other end of `over` is dropped, and leaves the last frame behind.
    pub fn keep_drawing(&self, over: Receiver<()>) {
        let mut pause = FRAME_TIME;
        while over.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let began = Instant::now();
            self.draw(Some(EventTime::now()));
            pause = FRAME_TIME.max(began.elapsed() * REST);
        }
        self.draw(None);
    }

    fn draw(&self, now: Option<EventTime>) {
        let term = Term::stderr();
        let (height, width) = term.size();
        // The cursor needs a line, and some terminals wrap as soon as the last column is written.
        let height = usize::from(height).saturating_sub(1);
        let width = usize::from(width).saturating_sub(1);
        let lines = self.lines(now, height);
        let painted = frame::paint(&lines, width, frame::has_colour(&term));
        self.drawn.lock().replace("", painted);
    }

    fn lines(&self, now: Option<EventTime>, height: usize) -> Vec<FrameLine> {
        let plan = self.plan.lock();
        let tree = self.tree.lock();
        if tree.summary.start.is_none() {
            return Vec::new();
        }
        let outline = Outline::new(&plan, &tree, now);
        let is_going = outline.root().state == RowState::Running;
        let mut lines = if is_going {
            fitted(&outline, Unfold::Unsettled, height)
        } else {
            // The output or the failure is printed next, and should not push the top out of sight.
            fitted(&outline, Unfold::All, height - height / 4)
        };
        let streamed = self.streamed_chars.load(Relaxed);
        if let Some(top) = lines.first_mut().filter(|_| is_going && streamed > 0) {
            top.note += &format!(", {} characters streamed", describe::grouped(streamed));
        }
        lines
    }

    /// Prints a line that stays, above the frame.
    fn say(&self, line: String) {
        let mut drawn = self.drawn.lock();
        let frame = drawn.shown.clone();
        drawn.replace(&format!("{}{CLEAR_REST}\n", one_line(&line)), frame);
    }
}

impl Observer for LiveView {
    fn compiling(&self, guest: &str) {
        self.say(progress::compiling(guest));
    }

    fn starting(&self, preview: &RunPreview) {
        progress::opening(preview).into_iter().for_each(|line| self.say(line));
        *self.plan.lock() = preview.plan.clone();
    }

    fn recorded(&self, lineage: &[ChildLink], entry: &Entry, _: &Summary) {
        progress::warning(lineage, entry).into_iter().for_each(|line| self.say(line));
        self.tree.lock().add(lineage, entry);
    }

    fn can_ask(&self) -> bool {
        prompt::is_somebody_there()
    }

    fn ask(&self, question: &UserPrompt, is_over: &dyn Fn() -> bool) -> Option<UserAnswer> {
        prompt::ask(question, is_over, |is_aside| self.drawn.lock().set_aside(is_aside))
    }

    fn streamed(&self, _: &Attempt, text: &str) {
        self.streamed_chars.fetch_add(text.chars().count() as u64, Relaxed);
    }
}

const CLEAR_REST: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

/// The frame that is on stderr now. The cursor is on the line under it.
#[derive(Default)]
struct DrawnFrame {
    shown: Vec<String>,
    /// The lines that wait while a prompt has the terminal. It is `None` when no prompt does.
    deferred: Option<String>,
}

impl DrawnFrame {
    /// Gives the terminal to a prompt, or takes it back. Either way the frame is erased until the
    /// next one is drawn.
    fn set_aside(&mut self, is_aside: bool) {
        let deferred = self.deferred.take().unwrap_or_default();
        self.replace(&deferred, Vec::new());
        self.deferred = is_aside.then(String::new);
    }

    /// Writes `above` and then `frame` over the old frame, in one write so that nothing flickers.
    fn replace(&mut self, above: &str, frame: Vec<String>) {
        if let Some(deferred) = &mut self.deferred {
            return deferred.push_str(above);
        }
        if above.is_empty() && frame == self.shown {
            return;
        }
        // A window that was made narrower has wrapped the old lines.
        let width = usize::from(Term::stderr().size().1).max(1);
        let rows =
            |line: &String| frame::columns(&console::strip_ansi_codes(line)).div_ceil(width).max(1);
        let up = match self.shown.iter().map(rows).sum::<usize>() {
            0 => String::new(),
            rows => format!("\x1b[{rows}A"),
        };
        let lines: String = frame.iter().map(|line| format!("{line}{CLEAR_REST}\n")).collect();
        let _ =
            std::io::stderr().write_all(format!("\r{up}{above}{lines}{CLEAR_BELOW}").as_bytes());
        self.shown = frame;
    }
}
