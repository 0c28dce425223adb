//! Subflow calls, `DESCEND`, and the assembly's own agent.

use serde_json::{Value, json};

use crate::support::*;

const ECHO: &str = "cp $INPUT/* $OUTPUT";

fn helper<'a>(case: &'a Case, folder: &str, script: &str) -> &'a Case {
    case.tree(&[(&format!("{folder}/FLOW.md"), &format!("description: From {folder}|"))]);
    case.program(&format!("{folder}/1-do"), script)
}

fn batch(calls: Value) -> Value {
    call("subflow", json!({ "calls": calls }))
}

fn ask(flow: &str) -> Value {
    batch(json!([{ "flow": flow, "input": "x" }]))
}

/// Makes the calls, and then writes a listing of `$SUBFLOWS` as the output.
fn calling(case: &Case, calls: &[Value], flags: &[&str]) -> Ran {
    let end = [bash("cd $SUBFLOWS; echo $(find . -type f | sort) > $OUTPUT"), json!("done")];
    case.start_with("the request", [calls, &end].concat().into(), flags)
}

#[test]
fn calls_are_numbered_across_batches_and_land_as_typed_pairs() {
    let case = Case::new();
    helper(&case, "subflows/echo", ECHO).tree(&[("subflows/echo/1-do/schema.md", "")]);
    let first = batch(
        json!([{ "flow": "echo", "input": "one\ntwo" }, { "flow": "other", "input-file": "/nowhere" }]),
    );
    let ran = calling(
        &case,
        &[first, batch(json!([{ "flow": "echo", "input-file": "${SUBFLOWS}/1/output.md" }]))],
        &[],
    );
    assert_eq!(ran.ok(), "./1/input.txt ./1/output.md ./3/input.md ./3/output.md\n");
    assert_has(
        &ran.said("tool")[0],
        "Call 1 to echo: success, $SUBFLOWS/1/output.md (7 bytes, 2 lines)\none\ntwo\n\nCall 2 to other: not run: There is no such helper.",
    );
    let calls = ran.events("subflow_call");
    assert_eq!(
        (&calls[0]["input"]["text"], &calls[1]["input"], &calls[1]["started"]),
        (&json!("one\ntwo"), &json!(null), &json!(false))
    );
    assert_eq!(calls[2]["input"]["path"], "stages/01-work/1/1/subflows/3/request.md");
    assert_eq!(ran.read("stages/01-work/1/1/subflows/3/stages/1-do/1/1/output.md"), "one\ntwo");
}

#[test]
fn the_narrowest_scope_wins_and_entry_flows_are_never_in_it() {
    let case = Case::new();
    for folder in [
        "subflows/a",
        "subflows/b",
        "subflows/main",
        "flows/main/subflows/b",
        "flows/main/subflows/c",
        "flows/main/01-work/subflows/c",
        "flows/entry",
    ] {
        helper(&case, folder, ECHO);
    }
    let ran = case.tree(&[("flows/main/02-next.md", "|Next.")]).start(json!([
        write("x"),
        "done",
        write("x"),
        "done"
    ]));
    let helpers =
        "# Helpers\n\n- a: From subflows/a\n- b: From flows/main/subflows/b\n- c: From flows/main/";
    assert_has(ran.read("stages/01-work/1/system.txt"), format!("{helpers}01-work/subflows/c\n\n"));
    assert_has(ran.read("stages/02-next/1/system.txt"), format!("{helpers}subflows/c\n\n"));
}

#[test]
fn an_input_file_cannot_reach_outside_the_callers_slots() {
    let case = Case::new();
    helper(&case, "subflows/echo", ECHO).file("secret.txt", "CANARY").file("repo/.env", "CANARY");
    case.file("repo/odd.a-b", "x")
        .file("repo/big", vec![b'x'; (4 << 20) + 1])
        .link("repo/out.txt", "../secret.txt");
    let host_path = case.path("secret.txt").display().to_string();
    let paths = [
        host_path.as_str(),
        "../secret.txt",
        "$INPUT/../../secret.txt",
        "out.txt",
        "$PWD/.env",
        "$BOT_HOME/x",
        "$TMP",
        "odd.a-b",
        "big",
    ];
    let ran = calling(
        &case,
        &[batch(paths.iter().map(|path| json!({ "flow": "echo", "input-file": path })).collect())],
        &["--in", "repo"],
    );
    assert_eq!(ran.ok(), "\n");
    assert_eq!(ran.said("tool")[0].matches("not run").count(), paths.len());
}

#[test]
fn at_most_ten_thousand_bytes_of_an_answer_enter_the_conversation() {
    let case = Case::new();
    helper(&case, "subflows/echo", ECHO);
    let of_size = |text: String| batch(json!([{ "flow": "echo", "input": text }]));
    let ran = calling(&case, &[of_size("x".repeat(10_000)), of_size("語".repeat(3334))], &[]);
    let shown: Vec<String> = ran.said("tool")[..2]
        .iter()
        .map(|result| result.split_once('\n').unwrap().1.into())
        .collect();
    assert_eq!(shown[0], "x".repeat(10_000));
    assert!(
        (9_990..=10_000).contains(&shown[1].len()) && shown[1].ends_with("$SUBFLOWS/2/output.txt]")
    );
}

#[test]
fn a_failed_child_or_a_bad_batch_is_only_an_answer() {
    let case = Case::new();
    helper(&case, "subflows/no", "echo in its own words; exit 1");
    let too_many = batch(vec![json!({ "flow": "no", "input": "x" }); 33].into());
    let ran = calling(&case, &[too_many, batch(json!([{ "flow": "no" }])), ask("no")], &[]);
    assert_eq!(ran.ok(), "./1/input.txt\n");
    assert!(ran.said("tool")[..2].iter().all(|result| result.starts_with('!')));
    assert_eq!(ran.said("tool")[2], "Call 1 to no: rejected: in its own words\n");
}

#[test]
fn children_run_at_once_off_the_parents_clock_and_inherit_only_pwd_and_slots() {
    let case = Case::new();
    let meet = "touch $(cat $INPUT/*); until [ -e a ] && [ -e b ]; do sleep 0.01; done; sleep 2.2; echo $PWD $(cat $KB) > $OUTPUT";
    helper(&case, "subflows/slow", meet)
        .stage("workdir: sub", "Work.")
        .file("repo/sub/x", "")
        .file("kb", "facts");
    case.tree(&[("ASSEMBLY.md", "timeout: 60\nslots: { kb: d }|")]);
    let both = batch(json!([{ "flow": "slow", "input": "a" }, { "flow": "slow", "input": "b" }]));
    let ran = calling(&case, &[both], &["--in", "repo", "--kb", "kb", "--timeout", "2"]);
    ran.ok();
    assert_eq!(ran.said("tool")[0].matches("/workspace/sub facts").count(), 2);
    assert_has(&ran.stderr, "2 files changed");
}

/// The `depth` of each call down the chain of first calls.
fn depths(ran: &Ran) -> Vec<u64> {
    let (mut folder, mut depths) = (String::new(), Vec::new());
    while let Some(call) =
        ran.lines(&format!("{folder}record.jsonl")).iter().find(|line| line["child"].is_string())
    {
        folder += &format!("{}/", call["child"].as_str().unwrap());
        depths.push(call["depth"].as_u64().unwrap());
    }
    depths
}

#[test]
fn a_descend_calls_itself_down_to_max_depth() {
    let case = Case::new();
    std::fs::remove_file(case.path("bot/flows/main/FLOW.md")).unwrap();
    let script = json!({ "01-work": [ask("main"), write("x"), "done"] });
    for (max_depth, expected) in [(1, vec![]), (3, vec![2, 3]), (11, (2..=11).collect())] {
        case.tree(&[(
            "flows/main/DESCEND.md",
            &format!("description: d\nmax-depth: {max_depth}|"),
        )]);
        let ran = case.start(script.clone());
        assert_eq!((ran.ok(), depths(&ran)), ("x", expected));
    }
}

#[test]
fn a_chain_of_flows_stops_at_ten_calls_and_another_flow_restarts_a_descent() {
    let case = Case::new();
    case.tree(&[
        ("subflows/ping/DESCEND.md", "description: d\nmax-depth: 1|"),
        ("subflows/ping/1-ping.md", "|Call."),
        ("subflows/pong/FLOW.md", "description: d|"),
        ("subflows/pong/1-pong.md", "|Call."),
    ]);
    let calls = |flow| json!([ask(flow), write("x"), "done"]);
    let ran = case.start(
        json!({ "01-work": calls("ping"), "1-ping": calls("pong"), "1-pong": calls("ping") }),
    );
    assert_eq!((ran.ok(), depths(&ran)), ("x", (1..=10).collect()));
}

#[test]
fn with_no_flow_named_the_assemblys_agent_can_call_every_flow_and_root_subflow() {
    let case = Case::new();
    helper(&case, "subflows/echo", ECHO);
    let script = json!({ "assembly": [ask("main"), ask("echo"), bash("cat $SUBFLOWS/*/output.txt > $OUTPUT"), "done"], "01-work": writes("from main ") });
    let ran = case
        .file("s.json", script.to_string())
        .lockgate(&["run", "start", "./bot", "go", "--script", "s.json"]);
    assert_eq!(ran.ok(), "from main x");
    assert_eq!(ran.read("stages/assembly/1/system.txt").matches("The purpose.").count(), 1);
}

#[test]
fn a_runs_tokens_include_its_childrens() {
    let case = Case::new();
    case.tree(&[("subflows/s/FLOW.md", "description: d|"), ("subflows/s/1-a.md", "|Work.")]);
    let calls =
        Answer::call("subflow", json!({ "calls": [{ "flow": "s", "input": "x" }] }), "tool_calls");
    let server = Server::new([
        calls,
        Answer::write("a"),
        Answer::text("done"),
        Answer::write("b"),
        Answer::text("done"),
    ]);
    assert_has(&server.start(&case, "go").stderr, "550 tokens");
    let row = &case.lockgate(&["run", "list", "-j"]).json()["data"][0];
    assert_eq!((&row["tokens"], &row["tokensStatus"]), (&json!(550), &json!("complete")));
}

#[test]
fn an_input_file_can_be_in_any_of_the_callers_slots() {
    let case = Case::new();
    helper(&case, "subflows/echo", ECHO).file("repo/a.txt", "1").file("kb/b.txt", "2");
    case.tree(&[
        ("ASSEMBLY.md", "slots: { kb: Notes }|"),
        ("flows/main/skills/s/SKILL.md", "description: d|"),
        ("flows/main/skills/s/c.txt", "3"),
    ]);
    let paths = ["$PWD/a.txt", "$KB/b.txt", "$SKILLS/s/c.txt", "$OUTPUT"];
    let calls =
        batch(paths.iter().map(|path| json!({ "flow": "echo", "input-file": path })).collect());
    let replies = json!([write("4"), calls, bash("cat $SUBFLOWS/*/output.txt > $OUTPUT"), "done"]);
    assert_eq!(case.start_with("go", replies, &["--in", "repo", "--kb", "kb"]).ok(), "1234");
}
