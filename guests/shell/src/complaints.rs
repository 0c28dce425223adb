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

/// What GNU `date` reads and bashkit's may not. Any other invalid date is the data's fault.
const DATE_WORDS: &str = "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat \
    sun year week day hour min sec utc gmt /";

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
        if LIMITS.iter().any(|limit| words.contains(limit)) {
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
        || ["directory", "denied", "file matches"].iter().any(|end| words.ends_with(end));
    (!is_echo).then(|| words.to_lowercase())
}

fn is_gap(command: &str, words: &str) -> bool {
    let is_unread = match command {
        "awk" => words.starts_with("cmd. line:") && words.contains(" ^ "),
        "sed" => words.starts_with("-e expression") || words.starts_with("file "),
        "jq" => words.starts_with("error: ") && !words.contains("could not open"),
        "date" | "touch" => words
            .split_once("invalid date")
            .is_some_and(|(_, date)| DATE_WORDS.split(' ').any(|word| date.contains(word))),
        _ => false,
    };
    is_unread || GAPS.iter().any(|gap| words.contains(gap))
}
