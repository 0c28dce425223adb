//! The `gemini` provider, against a loopback server.

use serde_json::{Value, json};

use crate::support::*;

fn reply(parts: &[Value], finish: &str) -> Answer {
    let chunks = parts.iter().map(|part| json!({ "candidates": [{ "content": { "parts": [part] } }], "usageMetadata": { "promptTokenCount": 50 } }));
    let usage = json!({ "promptTokenCount": 50, "cachedContentTokenCount": 30, "candidatesTokenCount": 4, "thoughtsTokenCount": 5 });
    let end = json!({ "candidates": [{ "finishReason": finish }], "usageMetadata": usage });
    Answer::events(&chunks.chain([end]).collect::<Vec<_>>())
}

#[test]
fn parallel_calls_go_back_in_one_message_with_each_signature_in_its_place() {
    let signed = json!({ "functionCall": { "name": "ls", "args": {} }, "thoughtSignature": "sig" });
    let plain = json!({ "functionCall": { "id": "own", "name": "write", "args": { "path": "$OUTPUT", "content": "語" } } });
    let first = reply(
        &[json!({ "text": "S" }), json!({ "text": "o" }), signed.clone(), plain.clone()],
        "STOP",
    );
    let server = Server::new([first, reply(&[], "STOP")]);
    let ran = server.start_through(&Case::new(), "gemini", "");
    assert_eq!(ran.ok(), "語");
    let body = &server.bodies()[1];
    assert_eq!(
        body["contents"][1],
        json!({ "role": "model", "parts": [{ "text": "So" }, signed, plain] })
    );
    let results = &body["contents"][2]["parts"];
    assert_eq!(
        results[0],
        json!({ "functionResponse": { "name": "ls", "response": { "output": "[The folder is empty.]" } } })
    );
    assert_eq!(results[1]["functionResponse"]["id"], "own");
    let tool = &body["tools"][0]["functionDeclarations"][0];
    assert_eq!(
        (&tool["parametersJsonSchema"]["type"], tool.get("parameters")),
        (&json!("object"), None)
    );
    assert_has(&server.heads()[0], "/v1/models/m1:streamGenerateContent?alt=sse\n");
    assert_has(&server.heads()[0], format!("x-goog-api-key: {}", Server::KEY));
    let turn = &ran.events("turn")[0];
    assert_eq!([&turn["input"], &turn["cache_read"], &turn["output"]], [20, 30, 9]);
}

#[test]
fn the_wait_is_read_from_the_body_and_a_daily_quota_or_a_bad_key_is_not_retried() {
    let error = |status, detail| {
        Answer::new(status, "a: b", json!({ "error": { "message": "no", "details": [detail] } }))
    };
    let daily = json!({ "violations": [{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }], "retryDelay": "1s" });
    let server = Server::new([error(429, json!({ "retryDelay": "0.5s" })), error(429, daily)]);
    let ran = server.start_through(&Case::new(), "gemini", "");
    assert_has(ran.ended(2, "fault"), "out of quota");
    let delay = ran.events("provider_retry")[0]["delay_ms"].as_u64().unwrap();
    assert!((300..=500).contains(&delay), "{delay}");
    let server = Server::new([error(400, json!({ "reason": "API_KEY_INVALID" }))]);
    assert_has(
        server.start_through(&Case::new(), "gemini", "").ended(2, "fault"),
        "needs a valid key",
    );
}

#[test]
fn an_older_model_gets_a_thinking_budget() {
    let server = Server::new([
        Answer::error(400, "Thinking level is not supported for this model."),
        reply(&[], "SAFETY"),
    ]);
    assert_has(server.start_through(&Case::new(), "gemini", "").ended(2, "fault"), "`SAFETY`");
    let thinking: Vec<_> = server
        .bodies()
        .iter()
        .map(|body| body["generationConfig"]["thinkingConfig"].clone())
        .collect();
    assert_eq!(thinking, [json!({ "thinkingLevel": "MEDIUM" }), json!({ "thinkingBudget": 8192 })]);
}
