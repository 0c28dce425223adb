//! What each kind of node in a flow file does in a real run.

use serde_json::{Value, json};

use crate::support::*;

pub const FLOW: &str = "flows/f.md";

pub fn case(nodes: &str, agents: &[&str]) -> Case {
    let case = Case::empty();
    case.flow_file("f", nodes, agents).file("repo/a.txt", "1\n2\n3\n4\n5\n6\n7\n8\n");
    case
}

pub fn submits(value: Value) -> Value {
    json!([call("submit", value)])
}

pub fn output(ran: &Ran) -> Value {
    serde_json::from_str(ran.ok()).unwrap()
}

/// Makes `server` the provider `mock`.
pub fn add_provider(case: &Case, server: &Server) {
    let url = &server.base_url;
    case.file(
        "home/lockgate.yaml",
        format!("providers: {{ mock: {{ plugin: openai, base-url: '{url}' }} }}"),
    );
}

#[test]
fn a_typed_answer_picks_the_next_agent_and_each_turn_has_only_its_reads() {
    let case = case(
        "- { id: plan, agent: planner, reads: [input], output: { first: scout | reviewer, task: string } }
- { id: first, agent-from: plan.output.first, among: [scout, reviewer], reads: [plan.output.task] }
- { id: answer, agent: synthesiser, reads: [plan, first] }",
        &["plan", "first", "answer"],
    );
    let wrong = call("submit", json!({ "first": "coder", "task": "look" }));
    let right = call("submit", json!({ "first": "reviewer", "task": "look" }));
    let ran = case.run_flow(
        FLOW,
        json!({ "plan": [wrong, right], "first": ["seen"], "answer": ["so"] }),
        &[],
    );
    assert_eq!(ran.ok(), "so");
    assert_eq!(ran.column("visit_end", "agent"), json!(["planner", "reviewer", "synthesiser"]));
    assert!(ran.first_turn("first").starts_with("Do first.\n\n## plan.output.task\n\nlook\n\n"));
    assert_has(ran.first_turn("answer"), "## plan\n\n```json\n{\n  \"first\": \"reviewer\"");
    assert!(!ran.first_turn("answer").contains("## input"));
    for command in ["verify", "replay", "show", "output", "report"] {
        case.lockgate(&["run", command, "last"]).ok();
    }
}

#[test]
fn a_retry_names_the_failure_and_is_spent() {
    let case = case("- { id: a, agent: scout, output: [number], retry: 1 }", &["a"]);
    let ran = case.run_flow(FLOW, json!(["prose", call("submit", json!({ "value": [1] }))]), &[]);
    assert_eq!(output(&ran), json!([1]));
    assert_has(ran.read("stages/a/1/session.jsonl"), "Your last turn failed (schema)");

    let ran = case.run_flow(FLOW, json!(["prose", "prose", "never asked"]), &[]);
    assert_has(ran.ended(1, "exhausted"), "schema");
    assert_eq!(ran.paid(), ["a", "a"]);
    case.lockgate(&["run", "replay", "last"]).ok();
}

#[test]
fn a_cut_off_reply_fails_provider_and_a_failure_can_be_read() {
    let case = case(
        "- { id: a, agent: scout, on-fail: continue }\n- { id: b, agent: scout, reads: [a] }",
        &["a", "b"],
    );
    let server = Server::answering(|body| match body.to_string().contains("Do a.") {
        true => Answer::deltas(&[json!({ "content": "half" })], "length"),
        false => Answer::text("whole"),
    });
    add_provider(&case, &server);
    let ran = case.lockgate(&["flow", "run", FLOW, "go", "--model", "mock/some/model"]);
    assert_eq!((ran.ok(), &*ran.ending_of("a")), ("whole", "provider"));
    assert_has(ran.first_turn("b"), "\"ok\": false");
    assert_eq!(server.bodies()[0]["model"], "some/model");
    case.lockgate(&["run", "replay", "last"]).ok();
}

#[test]
fn an_agent_has_only_its_tools_and_may_have_to_call_one() {
    let case = case("- { id: a, agent: strict }", &["a"]);
    let keys = "name: strict\ndescription: d\ntools: read\nmustCallTool: true";
    case.document("agents/strict.md", keys, "Be strict.");
    let ran = case.run_flow(FLOW, json!(["no tool"]), &["--in", "repo"]);
    assert_eq!((ran.code, &*ran.ending_of("a")), (1, "no-tool"));

    let write = call("write", json!({ "path": "a.txt", "content": "x" }));
    let replies = json!([write, call("read", json!({ "path": "a.txt" })), "read it"]);
    let ran = case.run_flow(FLOW, replies, &["--in", "repo"]);
    assert_eq!((ran.ok(), ran.events("changes").len()), ("read it", 0));
    assert_has(ran.read("stages/a/1/system.txt"), "Be strict.");
}

#[test]
fn a_subagent_is_a_child_run_and_its_answer_comes_back() {
    let case = case("- { id: a, agent: lead }\n- { id: b, agent: scout }", &["a", "b"]);
    case.document("agents/lead.md", "name: lead\ndescription: d\ntools: subagent", "Lead.");
    let to = |agent| call("subagent", json!({ "agent": agent, "task": "find it" }));
    let replies =
        json!({ "a": [to("coder"), to("scout"), "led"], "scout": ["found it"], "b": ["end"] });
    let ran = case.run_flow(FLOW, replies, &[]);
    assert_eq!((ran.ok(), ran.column("subflow_call", "flow")), ("end", json!(["scout"])));
    assert_has(ran.read("stages/a/1/session.jsonl"), "found it");
    case.lockgate(&["run", "verify", "last"]).ok();
    case.lockgate(&["run", "replay", "last"]).ok();
}

#[test]
fn memory_keeps_one_conversation_for_its_scope() {
    let case = case(
        "- { id: a, agent: scout, memory: flow }\n- { id: b, agent: scout }\n- { id: c, agent: scout, memory: flow }",
        &["a", "b", "c"],
    );
    let server = Server::answering(|_| Answer::text("said"));
    add_provider(&case, &server);
    case.lockgate(&["flow", "run", FLOW, "go", "--model", "mock/m"]).ok();
    let lengths =
        server.bodies().into_iter().map(|body| body["messages"].as_array().unwrap().len());
    assert_eq!(lengths.collect::<Vec<_>>(), [2, 2, 4]);
    case.lockgate(&["run", "replay", "last"]).ok();
}

#[test]
fn a_check_is_read_at_launch_and_its_writes_are_thrown_away() {
    let case = case("- { id: a, agent: coder }\n- { id: t, check: t.sh }", &["a"]);
    case.file("repo/t.sh", "\u{FEFF}#!/bin/sh\necho $0 > left; seq 5000; echo red >&2; exit 75");
    let ran = case.run_flow(FLOW, json!([bash("echo true > t.sh"), "done"]), &["--in", "repo"]);
    let Value::Object(checked) = output(&ran) else { panic!() };
    let report = checked["report"].as_str().unwrap();
    assert_eq!((&checked["passed"], report.len()), (&json!(false), 8000));
    assert!(report.ends_with("5000\nred\n"));
    assert!(!case.lockgate(&["run", "diff", "last"]).ok().contains("b/left"));
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
}

#[test]
fn a_check_runs_as_a_gate_does() {
    let case = case("- { id: t, check: t.sh, timeout: 2s }", &[]);
    for (script, ending) in [
        ("true && cargo test || exit 1", "unavailable"),
        ("while :; do :; done", "timeout"),
        ("bash gone.sh", "unavailable"),
        ("curl --no-such-option x || exit 1", "unavailable"),
        ("[[ a == a ]]", "true"),
        ("false\necho on", "true"),
        ("#!/bin/sh -e\nfalse\necho on", "false"),
        ("#!/usr/bin/env -S bash -o pipefail\r\nfalse | cat\r\n", "false"),
    ] {
        case.file("repo/t.sh", script).mode("repo/t.sh", 0o644);
        let ran = case.run_flow(FLOW, json!([]), &["--in", "repo"]);
        let found =
            if ran.code == 0 { output(&ran)["passed"].to_string() } else { ran.ending_of("t") };
        assert_eq!(found, ending, "{script}");
    }
}

#[test]
fn a_check_that_nothing_here_can_run_refuses_the_flow() {
    let case = case("- { id: t, check: t }", &[]);
    for (script, cause) in [
        (b"#!/usr/bin/env python3\nprint(1)".as_slice(), "plugin install python3"),
        (b"\x7FELF\0\0", "native program"),
        (b"\xFF\xFEt\0r\0", "byte-order mark"),
    ] {
        let ran = case.file("repo/t", script).run_flow(FLOW, json!([]), &["--in", "repo"]);
        assert_eq!((ran.code, &ran.folder), (2, &None));
        assert_has(ran.stderr, cause);
    }
}

#[test]
fn copies_land_in_order_and_a_conflict_stops_the_landing() {
    let case = case(
        "- { id: m, map: [a, b, c, d], concurrency: 4, copies: true, do: [{ id: w, agent: coder }] }",
        &["w"],
    );
    let edit = |command| json!([bash(command), "done"]);
    let replies = json!({
        "m[1]/w": edit("sed -i s/1/one/ a.txt"),
        "m[2]/w": edit("grep -q one a.txt || sed -i s/8/eight/ a.txt"),
        "m[3]/w": edit("sed -i s/1/uno/ a.txt; touch c"),
        "m[4]/w": edit("touch d"),
    });
    let items = output(&case.commit_repo().run_flow(FLOW, replies, &["--in", "repo"]));
    assert_has(
        case.lockgate(&["run", "apply", "last"]).ok(),
        "m[4]: a branch before it did not land",
    );
    let landed = items.as_array().unwrap().iter().map(|item| item["landed"].clone());
    assert_eq!(Value::from_iter(landed), json!([true, true, false, false]));
    assert_has(items[2]["refused"].as_str().unwrap(), "a.txt");
    assert_eq!(case.read("repo/a.txt"), "one\n2\n3\n4\n5\n6\n7\neight\n");
    assert_eq!(case.git_says(&["status", "--short"]), " M a.txt");
}

#[test]
fn a_launch_is_refused_for_what_the_project_or_the_grants_lack() {
    let case = case("- { id: t, check: .env }\n- { id: q, ask: Why }\n- { id: c, commit: q }", &[]);
    case.file("repo/.env", "SECRET=1");
    let codes = |flags: &[&str]| {
        let ran = case.run_flow(FLOW, json!([]), &[flags, &["--json"]].concat());
        assert_eq!((ran.code, &ran.folder), (2, &None));
        let faults = ran.json()["error"]["details"]["faults"].clone();
        Value::from_iter(faults.as_array().unwrap().iter().map(|fault| fault["code"].clone()))
    };
    let with = |last| json!(["check-script-missing", "unattended-ask", last]);
    assert_eq!(codes(&["--in", "repo", "--allow-commit"]), with("not-a-repository"));
    case.commit_repo();
    assert_eq!(codes(&["--in", "repo"]), with("git-port-missing"));
}

#[test]
fn with_nobody_there_the_interview_writes_from_the_request() {
    let options = json!([{ "label": "Red" }, { "label": "Blue" }]);
    let question = json!({ "question": { "question": "Which?", "options": options } });
    let ran = Case::empty().run_flow(
        "interview",
        json!({ "next": submits(question), "spec": ["A spec"] }),
        &[],
    );
    assert_eq!((ran.ok(), ran.paid()), ("A spec", vec!["rounds#1/next".into(), "spec".into()]));
}

#[test]
fn a_tool_that_does_not_exist_refuses_the_run() {
    let case = case("- { id: a, agent: typo }", &["a"]);
    case.document("agents/typo.md", "name: typo\ndescription: d\ntools: read, wirte", "Go.");
    assert_has(
        case.run_flow(FLOW, json!([]), &[]).refused("not-runnable", "agents/typo.md"),
        "`wirte`. Did you mean `write`?",
    );
}

#[test]
fn a_condition_pays_for_the_size_of_what_it_reads() {
    let ten = "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]";
    let when = format!("{ten}.all(a, {ten}.all(b, {ten}.all(c, size(input) > 0)))");
    let case = case(
        &format!("- {{ id: c, loop: '{when}', max: 1, do: [{{ id: q, ask: Q, default: x }}] }}"),
        &[],
    );
    case.file("long", "x".repeat(1 << 20));
    case.lockgate(&["flow", "run", FLOW, "short"]).ok();
    assert_eq!(case.lockgate(&["flow", "run", FLOW, "@long"]).ending_of("c"), "condition");
}

#[test]
fn its_runs_are_listed_by_the_flows_name() {
    let case = case("- { id: look, agent: scout, reads: [input] }", &["look"]);
    case.run_flow(FLOW, json!({ "look": ["seen"] }), &[]).ok();
    let matched = |flow| case.lockgate(&["run", "list", "-j", "--flow", flow]).json();
    assert_eq!(matched("f")["summary"]["matched"], 1);
    assert_eq!(matched("other")["summary"]["matched"], 0);
}
