//! Resuming and replaying the runs of flow files.

use serde_json::{Value, json};

use crate::flow_runs::{FLOW, case, output, submits};
use crate::support::*;

fn resume(case: &Case, replies: Value) -> Ran {
    case.file("replies.json", replies.to_string());
    case.lockgate(&["run", "resume", "last", "--in", "repo", "--script", "replies.json"])
}

/// A scripted reply that keeps an agent busy for a moment.
fn dawdle() -> Value {
    bash("for i in $(seq 20000); do :; done")
}

#[test]
fn fail_fast_cuts_the_other_branches_and_a_resume_runs_them() {
    let case = case(
        "- { id: m, map: [a, b, c], fail-fast: true, do: [{ id: w, agent: scout, output: { n: number } }] }",
        &["w"],
    );
    let one = submits(json!({ "n": 1 }));
    let ran = case.run_flow(FLOW, json!({ "w": one, "m[2]/w": ["prose"] }), &[]);
    assert_eq!((ran.code, ran.paid()), (1, vec!["m[1]/w".into(), "m[2]/w".into()]));
    assert_eq!(ran.ending_of("m"), "child");
    case.lockgate(&["run", "replay", "last"]).ok();

    case.file("replies.json", json!({ "w": one }).to_string());
    let resumed = case.lockgate(&["run", "resume", "last", "--script", "replies.json"]);
    assert_eq!(output(&resumed)[2], json!({ "ok": true, "output": { "n": 1 }, "item": "c" }));
    assert_eq!(resumed.paid(), ["m[2]/w", "m[3]/w"]);
    case.lockgate(&["run", "replay", "last"]).ok();
}

#[test]
fn a_failure_that_the_flow_decided_is_not_resumed() {
    let list = "- { id: a, agent: scout, output: { all: [string], maybe?: boolean } }\n";
    let body = "do: [{ id: b, agent: scout }]";
    for (node, kind) in [
        (format!("- {{ id: x, map-from: a.output.all, max: 1, {body} }}"), "too-many"),
        (format!("- {{ id: x, loop: 'size(a.output.all) == 0', max: 2, {body} }}"), "unconverged"),
        (format!("- {{ id: x, loop: a.output.maybe, max: 2, {body} }}"), "condition"),
    ] {
        let case = case(&format!("{list}{node}"), &["a", "b"]);
        let ran = case.run_flow(
            FLOW,
            json!({ "a": submits(json!({ "all": ["1", "2"] })), "b": ["b"] }),
            &[],
        );
        assert_eq!((ran.code, &*ran.ending_of("x")), (1, kind));
        let resumed = case.lockgate(&["run", "resume", "last", "--script", "replies.json"]);
        assert_eq!((resumed.code, &resumed.folder), (2, &ran.folder));
        assert_has(&resumed.stderr, kind);
    }
}

#[test]
fn a_resume_runs_its_own_copy_and_keeps_to_the_branch() {
    let case = case(
        "- { id: a, agent: coder }\n- { id: c, commit: a }\n- { id: b, agent: coder }\n- { id: d, commit: b }",
        &["a", "b"],
    );
    let flags = ["--in", "repo", "--allow-commit"];
    let ran =
        case.commit_repo().run_flow(FLOW, json!({ "a": [bash("touch one"), "Add one"] }), &flags);
    assert_eq!(
        (ran.code, case.git_says(&["log", "--format=%s", "lockgate/go"])),
        (2, "Add one\nStart".into())
    );

    case.file(FLOW, "broken");
    case.file("replies.json", json!({ "b": [bash("touch two"), "Add two"] }).to_string());
    let resume = [&["run", "resume", "last", "--script", "replies.json"], &flags[..]].concat();
    let tip = case.git_says(&["rev-parse", "lockgate/go"]);
    case.git_says(&["branch", "-f", "lockgate/go", "main"]);
    assert_has(case.lockgate(&resume).stderr, "cannot go on with its branch");
    case.git_says(&["branch", "-f", "lockgate/go", &tip]);

    let resumed = case.lockgate(&resume);
    assert_eq!(output(&resumed)["branch"], "lockgate/go");
    assert_has(&resumed.stderr, "f.md has changed since the run started");
    assert_eq!(case.git_says(&["log", "--format=%s", "lockgate/go"]), "Add two\nAdd one\nStart");
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
    assert_eq!(case.git_says(&["branch", "--format=%(refname:short)"]), "lockgate/go\nmain");
}

#[test]
fn a_life_that_ends_early_loses_nothing_that_the_one_before_had_done() {
    let case =
        case("- { id: m, map: [a, b], do: [{ id: w, agent: coder, output: string }] }", &["w"]);
    let submit = |value| call("submit", json!({ "value": value }));
    let flags = ["--in", "repo"];
    let second = json!([bash("touch two"), submit("two")]);
    case.run_flow(FLOW, json!({ "w": ["prose"], "m[2]/w": second }), &flags);
    let early =
        ["run", "resume", "last", "--in", "repo", "--script", "replies.json", "--max-turns", "1"];
    case.file("replies.json", json!({ "w": [bash("true"), bash("true"), "prose"] }).to_string());
    assert_eq!(case.lockgate(&early).visits("stage_carried").len(), 0);
    let last = resume(&case, json!({ "w": [submit("one")] }));
    assert_eq!((&output(&last)[1]["output"], last.paid()), (&json!("two"), vec!["m[1]/w".into()]));
    assert_has(case.lockgate(&["run", "diff", "last"]).ok(), "b/two");
}

#[test]
fn a_visit_whose_file_now_differs_runs_again_and_one_that_did_not_read_it_is_carried() {
    let body = "[{ id: w, agent: coder, output: boolean }, { id: then, agent: scout }]";
    let case = case(&format!("- {{ id: m, map: [a, b], do: {body} }}"), &["w", "then"]);
    let log = json!([
        bash("echo x >> a.txt; echo >> log; wc -l < log >> a.txt"),
        call("submit", json!({ "value": true }))
    ]);
    let first = json!({ "m[1]/w": ["prose"], "w": log, "then": ["then"] });
    assert_eq!(case.run_flow(FLOW, first, &["--in", "repo"]).code, 1);
    let mine = json!([bash("echo mine >> a.txt"), call("submit", json!({ "value": true }))]);
    let resumed = resume(&case, json!({ "m[1]/w": mine, "w": log, "then": ["then"] }));
    resumed.ok();
    assert_eq!(resumed.visits("not_carried"), ["m[2]/w"]);
    assert_has(case.lockgate(&["run", "diff", "last"]).ok(), "+mine\n+x\n");
}

#[test]
fn obligations_keep_their_ids_whichever_verdict_came_first() {
    let both = "{ x: [{ id: slow, agent: coder, verdict: l }], y: [{ id: fast, agent: reviewer, verdict: l }] }";
    let looped = format!(
        "loop: 'size(l.ledger) == 0', max: 2, ledger: l, do: [{{ id: p, copies: true, parallel: {both} }}]"
    );
    let case = case(
        &format!("- {{ id: l, {looped} }}\n- {{ id: z, agent: scout }}"),
        &["slow", "fast", "z"],
    );
    let raise = call("verdict", json!({ "approved": false, "raised": ["this"] }));
    let close = |id| call("verdict", json!({ "approved": true, "resolved": [id] }));
    let replies = json!({
        "l#1/p/x/slow": [dawdle(), raise],
        "l#1/p/y/fast": [raise],
        "slow": [close("o2"), close("o1")],
        "fast": [close("o1"), close("o2")],
    });
    let ran = case.commit_repo().run_flow(FLOW, replies, &["--in", "repo"]);
    assert_eq!((ran.code, &*ran.ending_of("l")), (2, "ok"));
    assert_eq!(resume(&case, json!({ "z": ["end"] })).ok(), "end");
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
}

#[test]
fn work_that_is_cut_in_flight_leaves_a_whole_record_that_replays() {
    let branches = "{ x: [{ id: m, map: [a, b], do: [{ id: w, agent: lead }] }], y: [{ id: f, agent: coder, output: boolean }] }";
    let block = format!(
        "- {{ id: p, fail-fast: true, copies: true, on-fail: continue, parallel: {branches} }}"
    );
    let case =
        case(&format!("{block}\n- {{ id: z, agent: scout, reads: [p, diff] }}"), &["w", "f", "z"]);
    case.document("agents/lead.md", "name: lead\ndescription: d\ntools: subagent", "Lead.");
    let replies = json!({
        "w": [call("subagent", json!({ "agent": "coder", "task": "work" }))],
        "coder": [bash("touch half"), bash("while :; do :; done")],
        "f": [dawdle(), "prose"],
        "z": ["end"],
    });
    let ran = case.commit_repo().run_flow(FLOW, replies, &["--in", "repo"]);
    assert_eq!(ran.ok(), "end");
    assert_eq!([ran.ending_of("p/x/m[1]/w"), ran.ending_of("p/x/m[2]/w")], ["cancelled"; 2]);
    case.lockgate(&["run", "verify", "last"]).ok();
    let replayed = case.lockgate(&["run", "replay", "last", "--in", "repo"]);
    assert_eq!(replayed.code, 0, "{}{}", replayed.stdout, replayed.stderr);
}

#[test]
fn a_fault_of_the_host_s_ends_a_replay_as_it_ended_the_run() {
    let case = case(
        "- { id: x, agent: scout, on-fail: continue }\n- { id: y, agent: scout }",
        &["x", "y"],
    );
    let long = json!([{ "type": "text", "text": "x".repeat(7 << 20) }, call("ls", json!({}))[0]]);
    let ran = case.run_flow(FLOW, json!({ "x": vec![long; 5], "y": ["never"] }), &[]);
    assert_has(ran.ended(2, "fault"), "32 MiB");
    assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");
}
