//! The `anthropic` provider, against a loopback server.

use serde_json::{Value, json};

use crate::support::*;

/// Each block is its start and then its deltas.
fn message(blocks: &[&[Value]], stop: &str) -> Answer {
    let usage = json!({ "input_tokens": 3, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 7, "output_tokens": 1 });
    let mut events = vec![
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "ping" }),
    ];
    for (index, block) in blocks.iter().enumerate() {
        events.push(
            json!({ "type": "content_block_start", "index": index, "content_block": block[0] }),
        );
        events.extend(
            block[1..].iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
    }
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 9, "input_tokens": null } }));
    Answer::events(&events)
}

/// As llama.cpp sends it, with no `input`.
fn tool(name: &str, arguments: &str) -> [Value; 2] {
    [
        json!({ "type": "tool_use", "id": name, "name": name }),
        json!({ "type": "input_json_delta", "partial_json": arguments }),
    ]
}

const WRITE: &str = r#"{"path": "$OUTPUT", "content": "語"}"#;

#[test]
fn thinking_goes_back_unchanged_and_in_order_with_the_cache_marked() {
    let thinking = json!({ "type": "thinking", "thinking": "", "signature": "" });
    let redacted = json!({ "type": "redacted_thinking", "data": "xyz" });
    let first = message(
        &[
            &[
                thinking.clone(),
                json!({ "thinking": "hm" }),
                json!({ "thinking": "m" }),
                json!({ "signature": "s1" }),
            ],
            std::slice::from_ref(&redacted),
            &[json!({ "type": "text", "text": "" })],
            &[thinking, json!({ "signature": "s2" })],
            &tool("ls", ""),
            &tool("write", WRITE),
        ],
        "tool_use",
    );
    let server = Server::new([first, message(&[], "end_turn")]);
    let ran = server.start_through(&Case::new(), "anthropic", "");
    assert_eq!(ran.ok(), "語");
    let body = &server.bodies()[1];
    let expected = json!([
        { "type": "thinking", "thinking": "hmm", "signature": "s1" },
        redacted,
        { "type": "thinking", "thinking": "", "signature": "s2" },
        { "type": "tool_use", "id": "ls", "name": "ls", "input": {} },
        { "type": "tool_use", "id": "write", "name": "write", "input": { "path": "$OUTPUT", "content": "語" } },
    ]);
    assert_eq!(body["messages"][1]["content"], expected);
    let last = &body["messages"][2]["content"][1];
    assert_eq!(
        [
            &last["tool_use_id"],
            &last["cache_control"]["type"],
            &body["system"][0]["cache_control"]["type"]
        ],
        ["write", "ephemeral", "ephemeral"]
    );
    assert_eq!(
        [&body["thinking"]["type"], &body["output_config"]["effort"]],
        ["adaptive", "medium"]
    );
    for line in
        ["/v1/messages\n", "anthropic-version: 2023-06-01", &format!("x-api-key: {}", Server::KEY)]
    {
        assert_has(&server.heads()[0], line);
    }
    let turn = &ran.events("turn")[0];
    assert_eq!(
        [&turn["input"], &turn["cache_read"], &turn["cache_write"], &turn["output"]],
        [3, 40, 7, 9]
    );
}

#[test]
fn overload_and_a_broken_stream_are_retried_and_a_cut_off_call_is_not_run() {
    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let server = Server::new([
        Answer::new(529, "retry-after: 0", &overloaded),
        Answer::events(&[overloaded]),
        message(&[&tool("write", WRITE)], "max_tokens"),
        Answer::events(&[json!({ "type": "message_start" })]),
        message(&[], "refusal"),
    ]);
    let ran = server.start_through(&Case::new(), "anthropic", "");
    assert_has(ran.ended(2, "fault"), "`refusal`");
    assert_eq!(
        (ran.events("provider_retry").len(), ran.said("tool")),
        (3, vec!["!Not run: the reply was cut off.".into()])
    );
}

#[test]
fn no_message_that_goes_back_ends_in_thinking() {
    let thinking = [json!({ "type": "thinking", "thinking": "hm", "signature": "s" })];
    let server = Server::new([message(&[&thinking], "max_tokens")]);
    server.start_through(&Case::new(), "anthropic", "");
    let messages = server.bodies()[1]["messages"].clone();
    assert_eq!([&messages[0]["role"], &messages[1]["role"]], ["user", "user"]);
}

#[test]
fn an_older_model_gets_a_thinking_budget() {
    let answers = [
        Answer::error(400, "adaptive thinking is not supported on this model"),
        Answer::error(400, "Your credit balance is too low"),
    ];
    let server = Server::new(answers);
    assert_has(
        server.start_through(&Case::new(), "anthropic", "").ended(2, "fault"),
        "out of quota",
    );
    let body = &server.bodies()[1];
    assert_eq!(
        (&body["thinking"], body.get("output_config")),
        (&json!({ "type": "enabled", "budget_tokens": 8192 }), None)
    );
}
