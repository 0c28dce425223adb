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
    assert_eq!(ran.column("provider_retry", "rate_limited"), json!([null, true, null]));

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

#[test]
fn calls_with_no_index_are_told_apart_by_their_ids() {
    let fragment = |call| json!({ "tool_calls": [call] });
    let open = |id: &str| {
        fragment(
            json!({ "id": id, "function": { "name": "bash", "arguments": "{\"command\":" }, "extra_content": { "sig": id } }),
        )
    };
    let rest =
        |text: &str| fragment(json!({ "function": { "arguments": format!("\"{text}\"}}") } }));
    let server = Server::new([
        Answer::deltas(&[open("a"), rest("echo 1"), open("b"), rest("echo 2 > $OUTPUT")], "stop"),
        Answer::text(""),
    ]);
    let ran = server.start(&Case::new(), "go");
    assert_eq!((ran.ok(), &*ran.said("tool")[0]), ("2\n", "1\n"));
    assert_eq!(
        server.bodies()[1]["messages"][2]["tool_calls"][1]["extra_content"],
        json!({ "sig": "b" })
    );
}

#[test]
fn a_call_that_spent_the_cap_is_cut_off_whatever_its_label() {
    let server = Server::new([Answer::write("partial"), Answer::error(400, "stop")]);
    let ran = server.start_through(
        &Case::new(),
        "openai",
        "max-output-tokens: 10, options: { stream_options: null, seed: 1 }",
    );
    assert_has(&ran.said("tool")[0], "cut off");
    let body = &server.bodies()[1];
    assert_eq!(body["messages"][4], json!({ "role": "assistant", "content": "(No reply.)" }));
    assert_eq!(
        (&body["max_tokens"], &body["seed"], body.get("stream_options")),
        (&json!(10), &json!(1), None)
    );
}

#[test]
fn a_reply_that_the_server_aborted_is_thrown_away() {
    let aborted = Answer::call(
        "write",
        json!({ "path": "$OUTPUT", "content": "partial" }),
        "insufficient_system_resource",
    );
    let stopped = Answer::events(&[
        json!({ "choices": [{ "finish_reason": "stop" }], "x_groq": { "error": "over_capacity" } }),
    ]);
    let ran = Server::new([aborted, stopped]).start(&Case::new(), "go");
    assert_eq!((ran.events("provider_retry").len(), ran.said("tool").len()), (2, 0));
}

#[test]
fn the_last_usage_counts_and_none_is_not_zero() {
    let running = |tokens: u32, finish| json!({ "choices": [{ "finish_reason": finish }], "usage": { "prompt_tokens": 5, "completion_tokens": tokens } });
    let silent = Answer::events(&[json!({ "choices": [{ "finish_reason": "stop" }] })]);
    let server = Server::new([
        Answer::events(&[running(1, json!(null)), running(3, json!("stop"))]),
        silent,
    ]);
    let case = Case::new();
    let ran = server.start(case.stage("retries: 1", "Work."), "go");
    assert_eq!(ran.column("turn", "total"), json!([8, null]));
    assert_has(case.lockgate(&["run", "list"]).ok(), " 8+");
}

#[test]
fn signed_reasoning_is_joined_and_sent_back() {
    let detail = |more| json!({ "reasoning_details": [more] });
    let deltas = [
        detail(json!({ "type": "reasoning.text", "index": 0, "text": "a" })),
        detail(json!({ "type": "reasoning.text", "index": 0, "text": "b", "signature": "s" })),
        detail(json!({ "type": "reasoning.encrypted", "data": "e" })),
        json!({ "content": [{ "type": "text", "text": "listed" }] }),
    ];
    let server =
        Server::new([Answer::deltas(&deltas, "stop"), Answer::write("x"), Answer::text("")]);
    server.start(&Case::new(), "go").ok();
    let details = json!([{ "type": "reasoning.text", "index": 0, "text": "ab", "signature": "s" }, { "type": "reasoning.encrypted", "data": "e" }]);
    assert_eq!(
        server.bodies()[1]["messages"][2],
        json!({ "role": "assistant", "reasoning_details": details, "content": "listed" })
    );
}

#[test]
fn a_stalled_stream_and_a_dated_retry_after_are_retried() {
    let dated = Answer::new(503, "retry-after: Sun, 06 Nov 1994 08:49:37 GMT", "busy");
    let server = Server::new([
        dated,
        Answer::deltas(&[], "").stalling(),
        Answer::write("x"),
        Answer::text(""),
    ]);
    let ran = server.start_through(&Case::new(), "openai", "stall-timeout: 2");
    ran.ok();
    let delays = ran.column("provider_retry", "delay_ms");
    assert!(delays[0] == 0 && (750..=1250).contains(&delays[1].as_u64().unwrap()), "{delays}");
    assert_has(ran.column("provider_retry", "reason")[1].to_string(), "timed out");
}

#[test]
fn a_server_that_counts_far_less_than_it_was_sent_is_pointed_out() {
    let case = Case::new();
    let server = Server::new([Answer::write("x"), Answer::error(401, "no")]);
    let ran = server.start(case.stage("", &"Many words. ".repeat(3000)), "go");
    assert_has(&ran.stderr, "counted 100 tokens");
    assert_has(ran.ended(2, "fault"), "the intelligence `default`, since nothing names another");
}

#[test]
fn a_preset_needs_only_its_name_and_its_usual_variable() {
    let case = Case::new();
    for (name, plugin, key) in [
        ("anthropic", "anthropic", "ANTHROPIC_API_KEY"),
        ("google", "gemini", "GEMINI_API_KEY"),
        ("groq", "openai", "GROQ_API_KEY"),
    ] {
        case.lockgate(&["intelligence", "set", "default", "--provider", name, "--model", "m"]).ok();
        assert_has(case.lockgate(&["intelligence", "list"]).ok(), format!("${key} (not set)"));
        assert_eq!(
            case.lockgate(&["intelligence", "list", "--json"]).json()["data"][0]["plugin"],
            plugin
        );
        // With no key, this is refused before any connection is made.
        assert_has(
            case.lockgate(&["run", "start", "./bot/main", "go"]).stderr,
            format!("set ${key}"),
        );
    }
}

#[test]
fn an_intelligence_is_tested_with_one_call() {
    let (case, server) =
        (Case::new(), Server::new([Answer::text("Hi"), Answer::error(503, "busy")]));
    case.lockgate(&[
        "intelligence",
        "set",
        "a",
        "--provider",
        "p",
        "--model",
        "m",
        "--base-url",
        &server.base_url,
    ])
    .ok();
    assert_has(case.lockgate(&["intelligence", "test", "a"]).ok(), "with 110 tokens:\n  Hi");
    let failed = case.lockgate(&["intelligence", "test", "a"]);
    assert_eq!((failed.code, server.bodies().len()), (4, 2));
    assert_has(failed.stderr, "HTTP 503: busy");
    case.lockgate(&["intelligence", "test", "b"]).refused("intelligence-unresolved", "b");
}
