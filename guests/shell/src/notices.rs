//! Telling from bashkit's own messages that a command did not do its work.
//!
//! bashkit reports these with an exit code, which a pipeline or an `if !` would turn into a verdict.
//! It has no hook for them, so a message that is redirected to a file is missed.

const CAPS: [&str; 7] = [
    "awk: output limit exceeded",
    "awk: fatal: format width",
    "awk: fatal: getline",
    "expand: output exceeds byte limit",
    "find: output size limit exceeded",
    "numfmt: output limit",
    ": printf: format width",
];

/// Whether a command stopped at one of bashkit's limits that cannot be lifted.
pub fn is_cap(line: &str) -> bool {
    CAPS.iter().any(|words| line.contains(words))
}

/// Whether the script at `path` named a program that is missing, or is not a shell script.
pub fn is_missing_program(line: &str, path: &str, script: &str) -> bool {
    let of_script = line.strip_prefix(path).and_then(|rest| rest.strip_prefix(": line "));
    let Some((_, notice)) = of_script.and_then(|rest| rest.split_once(": ")) else { return false };
    // A redirection from a missing file reads the same, and is the script's own business.
    let is_called = |name: &str| {
        let analysis = bashkit::analysis::analyze(script);
        name.contains("bin/") || analysis.is_ok_and(|found| found.command_names().contains(&name))
    };
    notice.ends_with(": command not found")
        || notice.contains(": parse error")
        || notice.strip_suffix(": No such file or directory").is_some_and(is_called)
}
