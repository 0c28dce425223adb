//! The `openai` provider, against a loopback server.

use serde_json::json;

use crate::support::*;

#[test]
fn a_conversation_goes_over_the_wire_with_its_tools_and_its_usage() {
    let server = Server::new([Answer::write("héllo 語"), Answer::text("done")]);
    let ran = server.start(&Case::new(), "go");
    assert_eq!(ran.ok(), "héllo 語");
    let body = &server.bodies()[1];
    let roles: Vec<_> =
        body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool"]);
    assert_eq!(
        (&body["model"], &body["messages"][3]["tool_call_id"]),
        (&json!("m1"), &json!("c1"))
    );
    let tools: Vec<_> =
        body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]).collect();
    assert_eq!(
        tools,
        ["read", "write", "edit", "ls", "find", "grep", "bash", "refuse", "fault", "clean-temp"]
    );
    let turn = &ran.events("turn")[0];
    assert_eq!(
        [&turn["input"], &turn["cache_read"], &turn["output"], &turn["total"]],
        [60, 40, 10, 110]
    );
}

#[test]
fn the_key_reaches_the_server_but_no_guest_and_no_file_of_the_run() {
    let case = Case::new();
    case.in_stage("gate.wasm", PROBE).sh("before", "env");
    let (head, tail) = Server::KEY.split_at(5);
    let echoed_in_pieces =
        Answer::deltas(&[json!({ "content": head }), json!({ "content": tail })], "stop");
    let server = Server::new([
        Answer::error(500, &format!("oops {}", Server::KEY)),
        Answer::call(
            "bash",
            json!({ "command": format!("env; echo {} | rev", Server::KEY) }),
            "tool_calls",
        ),
        Answer::write("out"),
        echoed_in_pieces,
    ]);
    let ran = server.start(&case, "env");
    ran.ok();
    assert_eq!(server.keys(), vec![format!("Bearer {}", Server::KEY); 4]);
    assert_has(ran.events("provider_retry")[0].to_string(), "oops [$MOCK_KEY]");
    let reversed: String = Server::KEY.chars().rev().collect();
    let sent = ("the requests".into(), json!(server.bodies()).to_string().into_bytes());
    for (path, bytes) in files_under(&case.path("home")).into_iter().chain([sent]) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(Server::KEY) && !text.contains(&reversed), "{path}");
    }
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Server::new([]);
    let server =
        Server::new([Answer::new(307, &format!("location: {}/x", elsewhere.base_url), "")]);
    assert_has(server.start(&Case::new(), "go").ended(2, "fault"), "HTTP 307");
    assert!(elsewhere.keys().is_empty());
}

#[test]
fn only_errors_that_may_clear_are_retried() {
    let unfinished =
        || Answer::events(&[json!({ "choices": [{ "delta": { "content": "half" } }] })]);
    let in_stream =
        Answer::events(&[json!({ "error": { "message": "overloaded" }, "choices": [] })]);
    let server = Server::new([
        unfinished(),
        Answer::error(429, "slow"),
        Answer::write("x"),
        in_stream,
        Answer::text(""),
    ]);
    let ran = server.start(&Case::new(), "go");
    ran.ok();
    assert_eq!(ran.column("provider_retry", "delay_ms"), json!([500, 0, 500]));

    let server = Server::new((0..9).map(|_| Answer::error(503, "busy")));
    assert_has(
        server.start(&Case::new(), "go").ended(2, "fault"),
        "`mock` (model m1) kept failing: HTTP 503: busy",
    );
    assert_eq!(server.keys().len(), 5);

    for (status, message, words) in [
        (401, "bad key", "needs a valid key"),
        (429, "insufficient_quota", "out of quota"),
        (400, "it exceeds the available context size", "so long a conversation"),
        (404, "no such model", "no such model"),
    ] {
        let server = Server::new([Answer::error(status, message)]);
        assert_has(server.start(&Case::new(), "go").ended(2, "fault"), words);
        assert_eq!(server.keys().len(), 1);
    }
}

#[test]
fn a_cut_off_turn_runs_nothing_and_is_not_a_finish() {
    let cut = Answer::call("write", json!({ "path": "$OUTPUT", "content": "partial" }), "length");
    let append = Answer::call("bash", json!({ "command": "echo whole >> $OUTPUT" }), "stop");
    let ran = Server::new([cut, append, Answer::text("done")]).start(&Case::new(), "go");
    assert_eq!(ran.ok(), "whole\n");
    assert_eq!(ran.column("turn", "stop"), json!(["length", "toolUse", "stop"]));
    assert!(ran.events("sent_back").is_empty());

    let endless = Server::new((0..9).map(|_| Answer::deltas(&[], "length")));
    assert_has(endless.start(&Case::new(), "go").ended(2, "fault"), "max-output-tokens");
    assert_eq!(endless.keys().len(), 5);
}

#[test]
fn odd_tool_calls_are_told_apart_and_echoed_as_valid_json() {
    let fragment = |id: &str, name: &str, arguments| json!({ "tool_calls": [{ "index": 0, "id": id, "function": { "name": name, "arguments": arguments } }] });
    let deltas = [
        json!({ "reasoning_content": "hmm" }),
        fragment("a", "bash", json!(r#"{"command":"#)),
        json!({ "tool_calls": [{ "function": { "arguments": r#""echo 1"}"# } }] }),
        fragment("", "write", json!({ "path": "$OUTPUT", "content": "x" })),
        fragment("c", "ls", json!("")),
        fragment("d", "ls", json!("{oops")),
    ];
    let server = Server::new([Answer::deltas(&deltas, "stop"), Answer::text("done")]);
    let ran = server.start(&Case::new(), "go");
    assert_eq!(
        ran.said("tool")[..3],
        ["1\n", "Wrote 1 bytes to $OUTPUT.", "[The folder is empty.]"]
    );
    assert_has(&ran.said("tool")[3], "{oops");
    let messages = &server.bodies()[1]["messages"];
    assert_eq!(messages[2]["reasoning_content"], "hmm");
    assert_eq!(messages[2]["tool_calls"][3]["function"]["arguments"], "{}");
    assert_eq!(
        [&messages[2]["tool_calls"][1]["id"], &messages[4]["tool_call_id"]],
        ["call_1_1"; 2]
    );
}

#[test]
fn a_model_that_refuses_an_effort_is_asked_without_one() {
    let refusal = Answer::error(400, "Unsupported parameter: 'reasoning_effort'");
    let server = Server::new([refusal, Answer::write("x"), Answer::text("done")]);
    server.start(&Case::new(), "go").ok();
    let efforts: Vec<_> =
        server.bodies().iter().map(|body| body["reasoning_effort"].clone()).collect();
    assert_eq!(efforts[..2], [json!("medium"), json!(null)]);
}
