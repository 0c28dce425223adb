//! Writing to stdout and stderr. Text from a run never reaches a terminal as a control sequence.

use std::io::{self, IsTerminal, Read, Write};

use serde_json::{Value, json};

use crate::error::Error;
use crate::text::{printable, replace_controls};

pub struct Out {
    pub json: bool,
    /// The command's words, as in `run.list`.
    pub operation: String,
}

impl Out {
    pub fn document(&self, data: Value) -> Value {
        json!({ "schemaVersion": 1, "kind": format!("bot.{}", self.operation), "data": data })
    }

    /// Prints `data` under `--json`, and otherwise what `text` makes.
    pub fn answer(&self, data: Value, text: impl FnOnce() -> String) -> Result<(), Error> {
        if self.json { print_json(&self.document(data)) } else { print(&text()) }
    }
}

pub fn print(text: &str) -> Result<(), Error> {
    print_exact(format!("{}\n", printable(text)).as_bytes())
}

pub fn print_json(document: &Value) -> Result<(), Error> {
    print_exact(json_line(document).as_bytes())
}

/// Prints a run's output: exactly, unless a terminal would act on it.
pub fn print_output(mut output: impl Read) -> Result<(), Error> {
    if !io::stdout().is_terminal() {
        return print_exact(output);
    }
    let mut bytes = Vec::new();
    output.read_to_end(&mut bytes).map_err(Error::io)?;
    print(String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']))
}

pub fn print_exact(mut bytes: impl Read) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    match io::copy(&mut bytes, &mut stdout).and_then(|_| stdout.flush()) {
        // A reader such as `head` has had all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::io(error)),
        _ => Ok(()),
    }
}

/// Prints to stderr. If that fails there is nobody left to tell.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// JSON escapes the C0 controls, but would pass the others through.
pub fn json_line(document: &Value) -> String {
    let escaped = replace_controls(&document.to_string(), |c| format!("\\u{:04x}", u32::from(c)));
    escaped + "\n"
}
