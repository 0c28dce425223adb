//! Writing to stdout and stderr. Text from a run never reaches a terminal as a control sequence.

use std::io::{self, IsTerminal, Read, Write};

use serde_json::{Value, json};

use crate::error::Error;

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

/// `text` with line ends and tabs, and every other control character spelt out.
pub fn printable(text: &str) -> String {
    replace_controls(&text.replace("\r\n", "\n"), |c| c.escape_default().to_string())
}

fn replace_controls(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        match (c.is_control() && !matches!(c, '\n' | '\t')) || reorders {
            true => safe.push_str(&spell(c)),
            false => safe.push(c),
        }
    }
    safe
}

/// `text` on one line, so that it cannot pass for a line of ours.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', " ")
}

pub fn indented(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

/// Rows in aligned columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let width = |cell: &String| unicode_width::UnicodeWidthStr::width(cell.as_str());
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| width(&row[at])).max().unwrap_or(0));
    let lines = rows.iter().map(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, most)| cell.clone() + &" ".repeat(most - width(cell) + 2));
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// `1 file`, `2 files`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
