//! The `openai-responses` provider, against a loopback server.

use serde_json::{Value, json};

use crate::support::*;

fn response(output: &[Value], status: &str) -> Answer {
    let usage = json!({ "input_tokens": 50, "output_tokens": 9, "input_tokens_details": { "cached_tokens": 30, "cache_write_tokens": 5 } });
    let items =
        output.iter().map(|item| json!({ "type": "response.output_item.done", "item": item }));
    let end = json!({ "type": format!("response.{status}"), "response": { "status": status, "output": output, "usage": usage, "error": null } });
    Answer::events(&items.chain([end]).collect::<Vec<_>>())
}

fn writing() -> Value {
    let arguments = json!({ "path": "$OUTPUT", "content": "語" }).to_string();
    json!({ "type": "function_call", "id": "fc_1", "call_id": "c1", "name": "write", "status": "completed", "arguments": arguments })
}

#[test]
fn encrypted_reasoning_is_asked_for_and_sent_back() {
    let output = [
        json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed" }),
        json!({ "type": "message", "id": "m", "role": "assistant", "phase": "commentary", "content": [{ "type": "output_text", "text": "So" }] }),
        writing(),
    ];
    let unstored = json!({ "type": "reasoning", "id": "rs_0", "summary": [] });
    let server = Server::new([
        response(&[&[unstored], output.as_slice()].concat(), "completed"),
        response(&[], "completed"),
    ]);
    let ran = server.start_through(&Case::new(), "openai-responses", "");
    assert_eq!(ran.ok(), "語");
    let body = &server.bodies()[1];
    assert_eq!(body["input"].as_array().unwrap()[1..4], output);
    assert_eq!(
        [&body["input"][4]["type"], &body["input"][4]["call_id"]],
        ["function_call_output", "c1"]
    );
    assert_eq!(
        (&body["store"], &body["include"], &body["tools"][0]["strict"]),
        (&json!(false), &json!(["reasoning.encrypted_content"]), &json!(false))
    );
    assert_has(&server.heads()[0], "/v1/responses\n");
    let turn = &ran.events("turn")[0];
    assert_eq!(
        [&turn["input"], &turn["cache_read"], &turn["cache_write"], &turn["total"]],
        [15, 30, 5, 59]
    );
}

#[test]
fn a_cut_off_call_is_not_run_even_when_it_is_reported_as_completed() {
    for (status, keys) in [("incomplete", ""), ("completed", "max-output-tokens: 9")] {
        let server = Server::new([response(&[writing()], status)]);
        let ran = server.start_through(&Case::new(), "openai-responses", keys);
        assert_eq!(ran.said("tool"), ["!Not run: the reply was cut off."]);
    }
}

#[test]
fn failures_inside_the_stream_are_told_apart() {
    let failed = |code: &str| {
        Answer::events(&[
            json!({ "type": "response.failed", "response": { "error": { "code": code, "message": "words" } } }),
        ])
    };
    let server = Server::new([
        failed("server_error"),
        Answer::events(&[json!({ "type": "response.created" })]),
        failed("context_length_exceeded"),
    ]);
    let ran = server.start_through(&Case::new(), "openai-responses", "");
    assert_has(ran.ended(2, "fault"), "so long a conversation: words");
    assert_eq!(ran.events("provider_retry").len(), 2);
}
