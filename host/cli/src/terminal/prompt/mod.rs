//! Putting a flow's question to the person at the terminal.

mod keys;
mod layout;

use std::io::{IsTerminal, Write, stderr};

use console::Term;
use lockgate_runtime::{PromptForm, UserAnswer, UserPrompt};
use parking_lot::Mutex;

use self::keys::{KeyPress, Keyboard};
use super::frame;
use crate::text::one_line;

const PROMPT: &str = "> ";

/// This is locked while a prompt is shown.
static TERMINAL: Mutex<()> = Mutex::new(());

pub fn is_somebody_there() -> bool {
    stderr().is_terminal() && keys::terminal().is_some()
}

/// Waits until no prompt is shown. A run does not wait for a prompt that it has cancelled, and the
/// process must not end while one has the terminal.
pub fn wait_until_down() {
    drop(TERMINAL.lock());
}

/// Does the work of `Observer::ask`. `set_aside` is told when the caller must keep off stderr, and
/// when that ends.
pub fn ask(
    prompt: &UserPrompt,
    is_over: &dyn Fn() -> bool,
    set_aside: impl Fn(bool),
) -> Option<UserAnswer> {
    let _terminal = TERMINAL.lock();
    if !is_somebody_there() || is_over() {
        return None;
    }
    set_aside(true);
    let answer = show(prompt, is_over);
    set_aside(false);
    answer
}

fn show(prompt: &UserPrompt, is_over: &dyn Fn() -> bool) -> Option<UserAnswer> {
    let keys = Keyboard::open()?;
    let lines = layout::lines(prompt, width(), frame::has_colour(&Term::stderr()));
    write(&(lines.join("\n") + "\n"));
    let mut line = InputLine::default();
    let answer = read_answer(&prompt.form, &keys, &mut line, is_over);
    match answer {
        None => line.show("– no longer asked"),
        Some(UserAnswer::Declined) => line.show("– declined"),
        Some(_) => {}
    }
    write("\n\n");
    answer
}

fn read_answer(
    form: &PromptForm,
    keys: &Keyboard,
    line: &mut InputLine,
    is_over: &dyn Fn() -> bool,
) -> Option<UserAnswer> {
    let mut typed = Vec::new();
    while !is_over() {
        let text = String::from_utf8_lossy(&typed).into_owned();
        let room = width().saturating_sub(PROMPT.len());
        line.show(&format!("{PROMPT}{}", layout::tail(&one_line(&text), room)));
        match keys.next().ok()? {
            KeyPress::Byte(byte) => typed.push(byte),
            // All the bytes of one character.
            KeyPress::Backspace => while typed.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
            KeyPress::Clear => typed.clear(),
            KeyPress::Escape => return Some(UserAnswer::Declined),
            KeyPress::Enter => match answer_in(text.trim(), form) {
                Some(answer) => return Some(answer),
                None => typed.clear(),
            },
            KeyPress::Nothing => {}
        }
    }
    None
}

/// The answer that `text` gives, or `None` if the prompt does not accept it.
fn answer_in(text: &str, form: &PromptForm) -> Option<UserAnswer> {
    match form {
        PromptForm::Text => Some(UserAnswer::Typed(text.into())),
        PromptForm::Confirm => match text.to_lowercase().as_str() {
            "y" | "yes" => Some(UserAnswer::Confirmed(true)),
            "n" | "no" => Some(UserAnswer::Confirmed(false)),
            _ => None,
        },
        PromptForm::Options { options, takes_text, enough } => {
            match text.parse::<usize>().ok().and_then(|number| number.checked_sub(1)) {
                Some(at) if at < options.len() => Some(UserAnswer::Picked(at)),
                Some(at) if at == options.len() && enough.is_some() => Some(UserAnswer::Declined),
                _ => (*takes_text && !text.is_empty()).then(|| UserAnswer::Typed(text.into())),
            }
        }
    }
}

/// The line that the cursor is on. It is drawn without escape sequences, for any terminal.
#[derive(Default)]
struct InputLine {
    shown: String,
}

impl InputLine {
    fn show(&mut self, text: &str) {
        match text.strip_prefix(&self.shown) {
            Some(more) => write(more),
            None => write(&format!("\r{}\r{text}", " ".repeat(frame::columns(&self.shown)))),
        }
        self.shown = text.into();
    }
}

/// The usable width. It leaves out the last column, since some terminals wrap when that is written.
fn width() -> usize {
    usize::from(Term::stderr().size().1).saturating_sub(1)
}

fn write(text: &str) {
    let _ = stderr().write_all(text.as_bytes());
}
