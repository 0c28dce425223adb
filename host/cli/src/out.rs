//! Writing to stdout and stderr. Text from a run never reaches a terminal as a control sequence.

use std::io::{self, IsTerminal, Read, Write};

use serde::Serialize;

use crate::error::Error;
use crate::json::{self, Envelope};
use crate::text::printable;

pub struct Out {
    pub json: bool,
    /// The command's name, as in `run.list`.
    pub operation: String,
}

impl Out {
    /// Prints `data` under `--json`, and otherwise what `text` makes.
    pub fn answer(&self, data: impl Serialize, text: impl FnOnce() -> String) -> Result<(), Error> {
        if self.json { self.print_data(data) } else { print(&text()) }
    }

    /// Prints the command's answer as JSON.
    pub fn print_data(&self, data: impl Serialize) -> Result<(), Error> {
        print_json(&Envelope::new(&self.operation, data))
    }

    /// Prints the error to stderr, and returns the exit code.
    pub fn fail(&self, error: &Error) -> u8 {
        if !self.json {
            note(&error.message);
        } else if let Ok(line) = json::line(&error.document(&self.operation)) {
            let _ = io::stderr().write_all(line.as_bytes());
        }
        error.exit()
    }
}

pub fn print(text: &str) -> Result<(), Error> {
    print_exact(format!("{}\n", printable(text)).as_bytes())
}

pub fn print_json(document: &impl Serialize) -> Result<(), Error> {
    print_exact(json::line(document).map_err(Error::io)?.as_bytes())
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
