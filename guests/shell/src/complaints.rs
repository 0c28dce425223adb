//! Telling from a command's own stderr that it did not do its work.
//!
//! The patched bashkit hands over every complaint before it is redirected.

use crate::fault::{CANNOT_RUN, stop, unsupported};
use crate::session::Caller;

const LIMITS: [&str; 9] = [
    "limit exceeded",
    "exceeds limit",
    "exceeds max",
    "nesting too deep",
    "output truncated",
    "too big",
    "too large",
    "too many rules",
    "dd limit",
];

const GAPS: [&str; 12] = [
    "invalid option",
    "unrecognized option",
    "unrecognized flag",
    "unknown option",
    "unknown predicate",
    "unexpected argument",
    "not yet implemented",
    "not supported",
    "unsupported",
    "unavailable",
    "parsing error",
    "not defined",
];

/// How complaints that repeat a script's data or a file's name end.
const ECHOES: [&str; 7] =
    ["directory", "denied", "file matches", "exists", "expected", "invalid number", "open or read"];

/// The starts of the words that GNU `date` reads and bashkit's may not.
const DATE_WORDS: &str = "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat \
    sun year week day hour min sec utc gmt ago next last am pm";

/// `report` is a command's name, or `syntax`, and then the lines that it wrote.
pub fn judge(report: &str, caller: Caller) {
    let Some((command, complaint)) = report.split_once('\n') else { return };
    if command == "syntax" && caller == Caller::Script {
        stop(CANNOT_RUN, complaint);
    }
    let command = match command {
        "egrep" | "fgrep" => "grep",
        "gawk" | "mawk" | "nawk" => "awk",
        "gunzip" if complaint.starts_with("gzip: ") => "gzip",
        other => other,
    };
    for line in complaint.lines() {
        let Some(words) = own_words(command, line) else { continue };
        if LIMITS.iter().any(|limit| unquoted(&words).contains(limit)) {
            stop(CANNOT_RUN, &format!("{line}\nThat is a limit of the sandbox's shell."));
        }
        // An agent reads the complaint and tries another way.
        if caller == Caller::Script && is_gap(command, &words) {
            unsupported(command, line);
        }
    }
}

/// The line in lower case, unless it only repeats a script's message or a file's name.
fn own_words(command: &str, line: &str) -> Option<String> {
    let line = line.strip_prefix("bash: ").unwrap_or(line);
    // That is how clap starts a line, but awk and jq print what their programs say.
    let of_clap = line.strip_prefix("error: ").filter(|_| !matches!(command, "awk" | "jq"));
    let words = line.strip_prefix(&format!("{command}: ")).or(of_clap)?;
    let is_echo = words.starts_with("error (at ")
        || [": disorder: ", "No such file"].iter().any(|part| words.contains(part))
        || ECHOES.iter().any(|end| words.ends_with(end));
    (!is_echo).then(|| words.to_lowercase())
}

fn is_gap(command: &str, words: &str) -> bool {
    let is_unread = match command {
        "awk" => words.starts_with("cmd. line:") && words.contains(" ^ "),
        "sed" => words.starts_with("-e expression") || words.starts_with("file "),
        "jq" => words.starts_with("error: ") && !words.contains("could not open"),
        "date" | "touch" => {
            words.split_once("invalid date").is_some_and(|(_, date)| may_be_a_date(date))
        }
        _ => false,
    };
    is_unread || GAPS.iter().any(|gap| unquoted(words).contains(gap))
}

/// What is in quotes is the script's data.
fn unquoted(words: &str) -> String {
    let is_quote = |c| "'‘’".contains(c);
    match (words.split_once(is_quote), words.rsplit_once(is_quote)) {
        (Some((before, _)), Some((_, after))) => format!("{before} {after}"),
        _ => words.into(),
    }
}

/// Any other invalid date is the data's fault.
fn may_be_a_date(text: &str) -> bool {
    let parts = |is_part: fn(&char) -> bool| {
        text.split(move |c| !is_part(&c)).filter(|part| !part.is_empty())
    };
    let mut words = parts(char::is_ascii_alphabetic).peekable();
    if words.peek().is_some() {
        return words.all(|word| DATE_WORDS.split(' ').any(|start| word.starts_with(start)));
    }
    let numbers: Vec<u32> =
        parts(char::is_ascii_digit).filter_map(|part| part.parse().ok()).collect();
    text.contains('/')
        && matches!(numbers[..], [1..=12, 1..=31, ..] | [32..=9999, 1..=12, 1..=31, ..])
}
