//! A resumed flow does a visit again if, and only if, what it read has changed.

use serde_json::{Value, json};

use crate::flow_runs::{FLOW, case, output, submits};
use crate::support::*;

/// The last node of each flow here, which has no reply the first time.
const END: &str = "- { id: end, agent: scout }";

fn resume(case: &Case, mut replies: Value, flags: &[&str]) -> Ran {
    replies["end"] = json!(["end"]);
    case.file("replies.json", replies.to_string());
    case.lockgate(
        &[&["run", "resume", "last", "--in", "repo", "--script", "replies.json"], flags].concat(),
    )
}

fn reads(path: &str, answer: &str) -> Value {
    json!([call("read", json!({ "path": path })), answer])
}

#[test]
fn a_check_runs_again_only_if_what_it_saw_has_changed() {
    for (script, path, content, is_redone) in [
        ("grep -q 1 a.txt", "a.txt", "bad", true),
        ("grep -q 1 a.txt", "other", "new", false),
        ("! [ -e stop ]", "stop", "", true),
        ("! grep -rq TODO sub", "sub/new", "TODO", true),
        ("[ -z \"$(find sub -type f -size +2c)\" ]", "sub/small", "large", true),
        ("[ -s link ]", "sub/small", "", true),
    ] {
        let case = case(&format!("- {{ id: t, check: t.sh }}\n{END}"), &["end"]);
        case.file("repo/t.sh", script).file("repo/sub/small", "1").link("repo/link", "sub/small");
        assert_eq!(case.run_flow(FLOW, json!({}), &["--in", "repo"]).column("check", "exit")[0], 0);
        let resumed = resume(case.file(&format!("repo/{path}"), content), json!({}), &[]);
        resumed.ok();
        assert_eq!(resumed.visits("not_carried") == ["t"], is_redone, "{script} {path}");
        assert_has(resumed.read("stages/t/1/1/output.json"), format!("\"passed\": {}", !is_redone));
    }
}

#[test]
fn an_agent_runs_again_for_a_file_or_a_value_and_not_for_the_same_answer() {
    let nodes = "- { id: a, agent: scout }\n- { id: b, agent: scout, reads: [a] }\n- { id: c, agent: scout }";
    for (answer, paid) in [("same", vec!["a", "a", "end"]), ("other", vec!["a", "a", "b", "end"])] {
        let case = case(&format!("{nodes}\n{END}"), &["a", "b", "c", "end"]);
        let first = json!({ "a": reads("a.txt", "same"), "b": ["b"], "c": ["c"] });
        case.run_flow(FLOW, first, &["--in", "repo"]);
        case.file("repo/a.txt", "edited");
        let resumed = resume(&case, json!({ "a": reads("a.txt", answer), "b": ["b"] }), &[]);
        assert_eq!(resumed.paid(), paid);
        case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
    }
}

#[test]
fn a_visit_runs_again_when_an_earlier_one_now_leaves_other_files() {
    for (look, again) in
        [("ls", "touch made more"), ("ls", "true"), ("[ -s made ]", "echo x > made")]
    {
        let nodes = format!("- {{ id: a, agent: coder }}\n- {{ id: b, agent: coder }}\n{END}");
        let case = case(&nodes, &["a", "b", "end"]);
        let b = json!([bash(look), "b"]);
        let first = json!({ "a": [bash("cat a.txt; touch made"), "a"], "b": b });
        case.run_flow(FLOW, first, &["--in", "repo"]);
        case.file("repo/a.txt", "edited");
        let resumed = resume(&case, json!({ "a": [bash(again), "a"], "b": b }), &[]);
        assert_eq!(resumed.visits("not_carried"), ["a", "b"], "{look}; {again}");
    }
}

#[test]
fn a_visit_that_remembered_or_read_the_diff_runs_again() {
    let nodes = "- { id: a, agent: scout, memory: flow }\n- { id: b, agent: scout, memory: flow }
- { id: review, agent: reviewer, reads: [diff] }";
    let case = case(&format!("{nodes}\n{END}"), &["a", "b", "review", "end"]);
    let replies = json!({ "a": reads("a.txt", "a"), "b": ["b"], "review": ["fine"] });
    case.commit_repo().run_flow(FLOW, replies.clone(), &["--in", "repo"]);
    let resumed = resume(case.file("repo/a.txt", "edited"), replies, &[]);
    assert_eq!(resumed.visits("not_carried"), ["a", "b", "review"]);
}

#[test]
fn a_question_is_asked_again_only_if_what_it_showed_has_changed() {
    let nodes = "- { id: a, agent: scout }
- { id: plain, ask: Go on, default: go }
- { id: showing, ask: Is it right, reads: [a], default: right }";
    for (answer, redone) in [("same", vec!["a"]), ("other", vec!["a", "showing"])] {
        let case = case(&format!("{nodes}\n{END}"), &["a", "end"]);
        case.run_flow(FLOW, json!({ "a": reads("a.txt", "same") }), &["--in", "repo"]);
        let resumed = resume(case.file("repo/a.txt", "edited"), json!({ "a": [answer] }), &[]);
        assert_eq!(resumed.visits("not_carried"), redone);
    }
}

#[test]
fn a_finished_commit_is_never_made_again() {
    let case = case(
        &format!("- {{ id: a, agent: coder }}\n- {{ id: c, commit: a }}\n{END}"),
        &["a", "end"],
    );
    let copies = |message| json!({ "a": [bash("cp a.txt b.txt"), message] });
    case.commit_repo().run_flow(FLOW, copies("First"), &["--in", "repo", "--allow-commit"]);
    let resumed = resume(case.file("repo/a.txt", "edited"), copies("Second"), &["--allow-commit"]);
    assert_eq!(
        (resumed.visits("not_carried"), resumed.visits("stage_carried")),
        (vec!["a".into()], vec!["c".into()])
    );
    assert_eq!(case.git_says(&["log", "--format=%s", "--branches"]), "First\nStart");
}

#[test]
fn a_branch_that_was_cut_runs_once_the_failure_that_cut_it_is_gone() {
    let branches =
        "{ x: [{ id: slow, agent: coder }], y: [{ id: f, agent: scout, output: { n: number } }] }";
    let block = format!(
        "- {{ id: p, fail-fast: true, copies: true, on-fail: continue, parallel: {branches} }}"
    );
    let case = case(
        &format!("{block}\n{END}\n- {{ id: z, ask: Done, default: done }}"),
        &["slow", "f", "end"],
    );
    let first = json!({ "slow": [bash("while :; do :; done")], "f": reads("a.txt", "prose") });
    assert_eq!(
        case.commit_repo().run_flow(FLOW, first, &["--in", "repo"]).ending_of("p/x/slow"),
        "cancelled"
    );
    let again = json!({ "slow": ["slow"], "f": submits(json!({ "n": 1 })) });
    let resumed = resume(case.file("repo/a.txt", "edited"), again, &[]);
    assert_eq!((resumed.ok(), &*resumed.ending_of("p/x/slow")), ("done", "ok"));
}

#[test]
fn an_item_of_a_list_that_has_changed_is_not_taken_for_the_old_one() {
    let nodes = "- { id: a, agent: scout, output: { all: [string] } }
- { id: m, map-from: a.output.all, max: 2, do: [{ id: w, agent: scout, reads: [item] }] }";
    let case = case(
        &format!("{nodes}\n{END}\n- {{ id: z, ask: Done, confirm: true, default: true }}"),
        &["a", "w", "end"],
    );
    let lists =
        |all: [&str; 2]| json!([reads("a.txt", "")[0], call("submit", json!({ "all": all }))]);
    case.run_flow(FLOW, json!({ "a": lists(["x", "y"]), "w": ["w"] }), &["--in", "repo"]);
    let resumed = resume(
        case.file("repo/a.txt", "edited"),
        json!({ "a": lists(["x", "z"]), "w": ["w"] }),
        &[],
    );
    assert_eq!(output(&resumed), json!({ "yes": true }));
    assert_eq!(resumed.visits("not_carried"), ["a", "m[2]/w"]);
}
