//! Work that was paid for can be had, however the run ended.

use std::fs;

use serde_json::{Value, json};

use crate::flow_runs::{FLOW, case};
use crate::support::*;

const FOREVER: &str = "while :; do sleep 1; done";

fn diff(case: &Case, flags: &[&str]) -> String {
    case.lockgate(&[&["run", "diff", "last"], flags].concat()).ok().into()
}

#[test]
fn the_diff_is_from_the_file_as_it_was_read_whatever_the_user_does_next() {
    let case = Case::of_program(
        "echo run >> a; rm b; cat c; until [ -e go ]; do sleep 0.01; done; echo run > c",
    );
    case.program("flows/main/00-first", "cat a b c > $OUTPUT");
    ["a", "b", "c"].iter().for_each(|name| _ = case.file(&format!("repo/{name}"), "old\n"));
    let command = case.scripted("go", json!([]), &["--in", "repo"]);
    let running = case.spawn_command_until(command, "record.jsonl", "01-work");
    case.file("repo/c", "mine, and longer\n").file("repo/go", "");
    assert!(running.wait_with_output().unwrap().status.success());
    case.file("repo/a", "mine\n").file("repo/b", "mine\n");
    let patch = diff(&case, &[]);
    let lines = patch.lines().filter(|line| line.len() == 4).collect::<Vec<_>>();
    assert_eq!(lines, [" old", "+run", "-old", "-old", "+run"]);
}

#[test]
fn a_killed_runs_diff_has_its_stages_and_its_agents_finished_calls() {
    let case = Case::new();
    case.program("flows/main/00-first", "echo first >> a; echo gone > brief; : > $OUTPUT");
    case.file("repo/a", "old\n").mode("repo/a", 0o755);
    let replies = json!([bash("echo 1 > b"), bash("echo second > b; rm brief"), bash(FOREVER)]);
    let command = case.scripted("go", replies, &["--in", "repo"]);
    let running = case.spawn_command_until(command, "stages/01-work/1/session.jsonl", "while :");
    case.signalled(running, "KILL");
    let patch = diff(case.file("repo/a", "mine\n"), &[]);
    assert_has(&patch, "100755\n--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n old\n+first\n");
    assert!(patch.ends_with("+second\n") && !patch.contains("brief"), "{patch}");
    assert_has(case.lockgate(&["run", "show", "last"]).ok(), "2 files changed");
    assert_has(case.lockgate(&["run", "prune", "--keep", "0"]).ok(), "Kept");

    case.file("repo/a", "old\n");
    assert_has(case.lockgate(&["run", "apply", "last"]).ok(), "The run failed (crashed)");
    assert_eq!([case.read("repo/a"), case.read("repo/b")], ["old\nfirst\n", "second\n"]);
}

#[test]
fn a_crashed_run_with_no_checkpoint_has_the_diff_of_its_finished_stages() {
    let case = Case::of_program(FOREVER);
    case.program("flows/main/00-first", "echo first >> a; : > $OUTPUT").file("repo/a", "old\n");
    let command = case.scripted("go", json!([]), &["--in", "repo"]);
    let killed =
        case.signalled(case.spawn_command_until(command, "record.jsonl", "01-work"), "KILL");
    fs::remove_dir_all(killed.folder.unwrap().join("scratch")).unwrap();
    assert_has(diff(&case, &[]), " old\n+first\n");
}

fn copies(commands: [&str; 3]) -> (Case, Value) {
    let case =
        case("- { id: m, map: [a, b, c], copies: true, do: [{ id: w, agent: coder }] }", &["w"]);
    case.commit_repo();
    let replies =
        (1..).zip(commands).map(|(n, it)| (format!("m[{n}]/w"), json!([bash(it), "done"])));
    (case, Value::Object(replies.collect()))
}

#[test]
fn a_copy_that_did_not_land_is_named_and_printed_and_stops_the_apply() {
    let (case, replies) =
        copies(["sed -i s/1/one/ a.txt", "sed -i s/1/uno/ a.txt", "echo work > c"]);
    let ran = case.run_flow(FLOW, replies.clone(), &["--in", "repo", "--json", "--apply"]);
    let rows = ran.json()["data"]["notLanded"].clone();
    assert_eq!([&rows[0]["branch"], &rows[1]["branch"]], ["m[2]", "m[3]"]);
    assert_has(rows[1]["patch"].as_str().unwrap(), "--copy 'm[3]'");
    assert_has(&ran.stderr, "copy-not-landed");
    assert_eq!((ran.code, &*case.git_says(&["status", "--short"])), (1, ""));

    assert_has(
        case.run_flow(FLOW, replies, &["--in", "repo", "--quiet"]).stderr,
        "m[2]: a.txt was changed",
    );
    assert_has(diff(&case, &["--copy", "m[2]"]), "-1\n+uno\n");
    assert_has(diff(&case, &["--copy", "m[3]"]), "+work\n");
    assert_has(case.lockgate(&["run", "diff", "last", "--copy", "m[1]"]).stderr, "m[2], m[3]");
    case.lockgate(&["run", "verify", "last"]).ok();
    case.lockgate(&["run", "apply", "last"]).ok();
    assert_has(case.lockgate(&["run", "prune", "--keep", "0"]).ok(), "Kept");
}

#[test]
fn the_copies_of_a_run_that_is_stopped_or_killed_can_be_printed() {
    for signal in ["TERM", "KILL"] {
        let (case, replies) = copies(["echo one > b", "true", FOREVER]);
        let command = case.flow_command(FLOW, replies, &["--in", "repo"]);
        case.signalled(
            case.spawn_command_until(command, "stages/m[3]/w/1/session.jsonl", "while :"),
            signal,
        );
        let said = case.lockgate(&["run", "diff", "last"]).stderr;
        assert!(said.contains("m[1]: the run ended") && !said.contains("m[2]"), "{said}");
        assert_has(diff(&case, &["--copy", "m[1]"]), "+one\n");
    }
}

#[test]
fn a_large_file_that_a_killed_run_had_moved_is_not_lost() {
    let (case, content) = (Case::new(), "x".repeat(2 << 20));
    case.file("repo/old", &content);
    let command =
        case.scripted("go", json!([bash("mv old new"), bash(FOREVER)]), &["--in", "repo"]);
    let running = case.spawn_command_until(command, "stages/01-work/1/session.jsonl", "while :");
    case.signalled(running, "KILL");
    case.lockgate(&["run", "apply", "last"]).ok();
    assert!(case.read("repo/new") == content);
}

#[test]
fn one_copys_change_of_mode_lands_with_anothers_edit() {
    let (case, replies) = copies(["chmod +x a.txt", "sed -i s/1/one/ a.txt", "true"]);
    case.run_flow(FLOW, replies, &["--in", "repo"]).ok();
    assert_has(diff(&case, &[]), "new mode 100755");
    assert_has(diff(&case, &[]), "+one");
}
