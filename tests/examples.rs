//! The examples run as the README says.

use crate::support::*;

/// Runs `lockgate run start` with `words`, from the repository's root.
fn start(case: &Case, words: &str) -> Ran {
    let mut command = case.command(&["run", "start"]);
    case.run(
        command
            .args(words.split_whitespace())
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")),
    )
}

#[test]
fn the_readmes_first_command_is_sent_back_and_then_passes() {
    let readme = include_str!("../README.md").replace("\\\n", "");
    let words =
        readme.lines().find_map(|line| line.trim().strip_prefix("cargo run -- run start")).unwrap();
    let case = Case::empty();
    let ran = start(&case, words);
    assert_has(ran.ok(), "[APP-322]");
    assert_has(&ran.stderr, "01-draft: sent back by gate.sh: APP-322 is missing.");
}

#[test]
fn the_access_log_report_needs_no_model() {
    let case = Case::empty();
    let ran = start(&case, "./examples/access-log/report @examples/access-log/sample/access.log");
    assert_has(ran.ok(), "requests: 10\nerrors: 2\n");
    assert_has(&ran.stdout, "| `/search` | 4 | 2 | 4508 |");
    assert_has(
        start(&case, "./examples/access-log/report nonsense").ended(1, "rejected"),
        "Line 1 is not",
    );
}
