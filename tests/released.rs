//! The runs that a release stored, in `fixtures/released`. They are never recorded again.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::*;

const EXAMPLES: [&str; 5] = ["access-log", "digest", "explain", "release-notes", "triage"];

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/released").join(name)
}

#[track_caller]
fn opens_whole(case: &Case, name: &str, flags: &[&str]) {
    let run = stored(name);
    let run = run.to_str().unwrap();
    case.lockgate(&["run", "verify", run]).ok();
    assert_has(case.lockgate(&["run", "show", run]).ok(), "Ending");
    case.lockgate(&["run", "report", run, "--out", "report.html"]).ok();
    assert_has(case.read("report.html"), "</html>");
    let replayed = case.lockgate(&[&["run", "replay", run], flags].concat());
    assert_eq!(replayed.code, 0, "{name}: {}{}", replayed.stdout, replayed.stderr);
}

#[test]
fn each_examples_run_verifies_shows_reports_and_replays() {
    EXAMPLES.iter().for_each(|name| opens_whole(&Case::empty(), name, &[]));
}

/// Its assembly has a backup among its gates, a Windows-1252 stage and an unmarked `## Checklist:`.
#[test]
fn no_stricter_rule_applies_to_a_stored_runs_own_assembly() {
    let case = Case::empty();
    opens_whole(&case, "lenient-assembly", &[]);
    let run = stored("lenient-assembly");
    let target = run.join("assembly/main");
    assert_eq!(case.lockgate(&["assembly", "plan", target.to_str().unwrap()]).code, 2);
    case.file("replies.json", writes("again").to_string());
    let resume =
        ["run", "resume", run.to_str().unwrap(), "--from", "work", "--script", "replies.json"];
    assert_eq!(case.lockgate(&resume).ok(), "again");
}

/// One check passed only because its `-e` was dropped, and one that could not run was red.
#[test]
fn a_stored_flows_checks_replay_as_they_ran_and_a_resume_judges_them_again() {
    let case = Case::empty();
    case.file("repo/strict.sh", "#!/bin/sh -e\nfalse\necho fine\n")
        .file("repo/lost.sh", "bash gone.sh\n");
    opens_whole(&case, "lenient-checks", &["--in", "repo"]);
    case.file("replies.json", json!({ "end": ["end"] }).to_string());
    let run = stored("lenient-checks");
    let resumed = case.lockgate(&[
        "run",
        "resume",
        run.to_str().unwrap(),
        "--in",
        "repo",
        "--script",
        "replies.json",
    ]);
    assert_has(resumed.read("stages/strict/1/1/output.json"), "\"passed\": false");
    assert_eq!(
        (resumed.visits("stage_carried"), &*resumed.ending_of("lost")),
        (vec!["first".into()], "unavailable")
    );
}

#[test]
fn a_stored_copy_that_did_not_land_can_be_printed() {
    let run = stored("unlanded-copy");
    let printed = Case::empty().lockgate(&["run", "diff", run.to_str().unwrap(), "--copy", "m[2]"]);
    assert_has(printed.ok(), "-old\n+two\n");
}

/// Its agent made calls that the tools refused or took in part, and repeated one ten times. Its
/// prompt lacks a workspace skill that is now loaded.
#[test]
fn a_stored_run_passes_against_an_edited_gate_though_tools_and_prompts_have_changed() {
    let case = Case::empty();
    case.file("repo/mixed.txt", "a\r\nb\nc\n");
    case.file("repo/a.txt", "one\n")
        .file("repo/skills/tidy/SKILL.md", "---\ndescription: Use when: asked\n---\n");
    opens_whole(&case, "loose-calls", &["--in", "repo"]);
    let run = stored("loose-calls");
    for (path, bytes) in files_under(&run.join("assembly")) {
        case.file(&format!("bot/{path}"), bytes);
    }
    let replay = || {
        case.lockgate(&[
            "run",
            "replay",
            run.to_str().unwrap(),
            "--in",
            "repo",
            "--against",
            "./bot",
        ])
    };
    case.sh("gate.sh", "grep -q one a.txt && [ -s $1 ]");
    replay().ok();
    case.stage("local-context: use", "Do other work.");
    let differing = replay();
    assert_has(&differing.stdout, "+Do other work.");
    assert!(!differing.stdout.contains("+- tidy"), "{}", differing.stdout);
}
