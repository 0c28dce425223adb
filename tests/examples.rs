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
fn the_release_notes_are_sent_back_and_then_pass() {
    let sample = "examples/release-notes/sample";
    let words = format!(
        "./examples/release-notes/write @{sample}/changes.txt --script {sample}/replies.json"
    );
    let ran = start(&Case::empty(), &words);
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

/// Runs an example on its sample request, with its sample replies.
fn scripted(example: &str, flow: &str) -> Ran {
    let sample = format!("examples/{example}/sample");
    start(
        &Case::empty(),
        &format!(
            "./examples/{example}/{flow} @{sample}/request.txt --script {sample}/replies.json"
        ),
    )
}

#[test]
fn triage_assesses_in_parallel_chooses_and_polishes_in_a_loop() {
    let ran = scripted("triage", "report");
    assert_has(ran.ok(), "10:30 UTC");
    assert_eq!(ran.events("chose")[0]["chose"], "urgent");
    assert_eq!(ran.events("loop_done")[0]["repeats"], 2);
}

#[test]
fn digest_fans_out_to_a_subflow() {
    let ran = scripted("digest", "week");
    assert_eq!(ran.ok().lines().filter(|line| line.starts_with("- ")).count(), 3);
    assert_eq!(
        ran.column("subflow_call", "item"),
        serde_json::json!(["note-10", "note-11", "note-12"])
    );
}

#[test]
fn explain_descends_into_smaller_questions() {
    let ran = scripted("explain", "question");
    assert_has(ran.ok(), "scatters");
    assert_eq!(ran.column("subflow_call", "depth"), serde_json::json!([2, 2]));
}
