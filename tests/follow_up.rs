//! Going on from a run's changes, and taking only some of them.

use serde_json::json;

use crate::support::*;

/// A case whose first run has failed, after it changed, made and removed files.
fn after_a_run() -> Case {
    let case = Case::of_program(
        "echo two >> a; mkdir -p new/deep; echo b > new/deep/b; echo c > new/c; chmod +x new/c; rm old; exit 1",
    );
    case.file("repo/a", "one\n").file("repo/old", "old\n").commit_repo();
    assert_eq!(case.start_in_repo(&[]).code, 1);
    case
}

fn stat(case: &Case) -> String {
    let printed = case.lockgate(&["run", "diff", "last", "--stat"]);
    Vec::from_iter(printed.ok().split_whitespace()).join(" ")
}

#[test]
fn a_run_on_top_of_another_has_the_changes_of_both_and_needs_it_no_more() {
    let case = after_a_run();
    let first = case.last_run().unwrap();
    case.sh(
        "stage.sh",
        "test -x new/c -a ! -e old && cat a > $OUTPUT; echo three >> a; rm new/deep/b",
    );
    assert_eq!(case.start_in_repo(&["--on-top-of", "last"]).ok(), "one\ntwo\n");
    std::fs::remove_dir_all(first).unwrap();
    assert_eq!(stat(&case), "a +2 -0 new/c +1 -0 old +0 -1 3 files changed, +3 -1");
    case.lockgate(&["run", "verify", "last"]).ok();
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
    case.lockgate(&["run", "apply", "last"]).ok();
    assert_eq!(case.read("repo/a"), "one\ntwo\nthree\n");
    assert_has(
        case.git_says(&["add", "-Av"]) + &case.git_says(&["ls-files", "-s", "new/c"]),
        "100755",
    );
}

#[test]
fn a_resume_starts_where_its_run_did_and_carries_the_work_that_read_those_files() {
    let case = after_a_run();
    case.sh("stage.sh", "ls new; cat a new/c > $OUTPUT");
    case.program("flows/main/02-last", "test -n \"$GO\" && cat $INPUT/* > $OUTPUT");
    assert_eq!(case.start_in_repo(&["--on-top-of", "last", "--env", "GO="]).code, 1);
    let resumed = case.lockgate(&["run", "resume", "last", "--in", "repo", "--env", "GO=1"]);
    assert_eq!((resumed.ok(), resumed.events("stage_carried").len()), ("one\ntwo\nc\n", 1));
    assert_has(stat(&case), "4 files changed");
}

#[test]
fn a_killed_run_on_top_of_another_keeps_the_changes_of_both() {
    let case = after_a_run();
    case.sh("stage.sh", "sleep 600");
    let command = case.scripted("go", json!([]), &["--in", "repo", "--on-top-of", "last"]);
    let runs = || {
        std::fs::read_dir(case.path("home/runs"))
            .unwrap()
            .flatten()
            .filter(|it| it.path().is_dir())
            .count()
    };
    let child = case.spawn_command_until(command, "record.jsonl", "on_top_of");
    assert_eq!(runs(), 2);
    case.signalled(child, "KILL");
    assert_has(stat(&case), "4 files changed");
}

#[test]
fn a_flow_goes_on_from_an_assemblys_run_and_an_edit_of_the_users_is_never_lost() {
    let case = after_a_run();
    let first = case.last_run().unwrap();
    case.lockgate(&["run", "apply", "last", "--", "a"]).ok();
    case.flow_file("main", "  - { id: a, agent: scout, reads: [diff] }", &["a"]);
    let flags = ["--on-top-of", first.to_str().unwrap(), "--in", "repo"];
    let ran = case.run_flow("flows/main.md", json!(["done"]), &flags);
    assert_has(ran.first_turn("a"), "+++ b/new/deep/b");
    assert!(stat(&case).starts_with("new/c"));
    assert_has(
        case.run_flow("explore", json!([]), &flags[..2]).stderr,
        "Give it again, with --in.",
    );
    case.file("repo/old", "edited since\n");
    assert_has(case.run_flow("flows/main.md", json!([]), &flags).stderr, "request-invalid  old\n");
}

#[test]
fn apply_takes_only_the_paths_that_it_is_given() {
    let case = after_a_run();
    case.file("repo/a", "a conflict that is not asked for\n");
    let apply = |paths: &[&str]| case.lockgate(&[&["run", "apply", "last", "--"], paths].concat());
    assert_has(apply(&["old", "ne"]).stderr, "changed nothing at `ne`");
    std::fs::create_dir(case.path("repo/docs")).unwrap();
    let mut from_docs = case.command(&["run", "apply", "last", "--", "."]);
    assert_has(
        case.run(from_docs.current_dir(case.path("repo/docs"))).stderr,
        "changed nothing at `.`",
    );
    assert!(case.path("repo/old").exists());
    apply(&["./repo/new/deep/", "old"]).ok();
    let exists = ["repo/new/deep/b", "repo/new/c", "repo/old"].map(|path| case.path(path).exists());
    assert_eq!(exists, [true, false, false]);
}

#[test]
fn a_hidden_path_is_not_taken_for_an_absent_one_nor_a_link_for_another() {
    let case = Case::of_program("mkdir build; echo o > build/o; rm .env link");
    case.file("repo/.gitignore", "build\n")
        .file("repo/.env", "A=1")
        .link("repo/link", ".gitignore");
    let first = case.start_in_repo(&["--reveal", ".env"]).folder.unwrap();
    case.lockgate(&["run", "apply", "last", "--", "build"]).ok();
    case.sh("stage.sh", ": > $OUTPUT");
    let on_top = |flags: &[&str]| {
        case.start_in_repo(&[&["--on-top-of", first.to_str().unwrap()], flags].concat())
    };
    assert_has(on_top(&[]).stderr, ".env\n  The earlier run changed it, and it is hidden now.");
    on_top(&["--reveal", ".env"]).ok();
    std::fs::remove_file(case.path("repo/link")).unwrap();
    case.link("repo/link", "elsewhere");
    assert_has(on_top(&["--reveal", ".env"]).stderr, "link\n  It has changed since");
}
