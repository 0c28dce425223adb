//! What particular vendors and gateways require.

use serde_json::{Value, json};

use crate::support::*;

/// Writes its output and stops, unless `refusal` has words against the request.
fn picky(refusal: impl Fn(&Value) -> Option<&'static str> + Send + 'static) -> Server {
    Server::answering(move |body| match refusal(body) {
        Some(words) => Answer::error(400, words),
        None if body.to_string().contains("tool_call_id") => Answer::text("done"),
        None => Answer::write("x"),
    })
}

fn two_stages() -> Case {
    let case = Case::new();
    case.document("bot/flows/main/02-more.md", "", "Work.");
    case
}

#[test]
fn a_refused_effort_is_sent_once_and_what_was_used_is_recorded() {
    let of_mistral = "reasoning_effort='medium' is not supported. Must be one of ('none', 'high')";
    let of_openai =
        "Function tools with reasoning_effort are not supported in /v1/chat/completions.";
    for (taken, words, used, requests) in [
        (json!(null), "\"m1\" does not support thinking", "unset", 5),
        (json!("high"), of_mistral, "high", 5),
        (json!("none"), of_openai, "none", 6),
    ] {
        let server = picky(move |body| (body["reasoning_effort"] != taken).then_some(words));
        let case = two_stages();
        server.serve(&case, "openai", "", "");
        let ran = case.start_live(&[]);
        assert_eq!((ran.ok(), server.bodies().len()), ("x", requests));
        assert_eq!(ran.column("setting_refused", "used"), json!([used]));
        assert_has(
            ran.events("stage_start")[1].to_string(),
            format!(r#""reasoning","value":"{used}""#),
        );
    }
}

#[test]
fn azure_gets_its_query_its_key_header_and_its_name_for_the_cap() {
    let words = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
    let (case, server) = (Case::new(), picky(move |body| body.get("max_tokens").map(|_| words)));
    let set = ["intelligence", "set", "default", "--provider", "azure", "--model", "m"];
    assert_has(case.lockgate(&set).stderr, "needs --base-url");
    let url = format!("{}/deployments/m?api-version=2024-10-21", server.base_url);
    case.lockgate(&[&set[..], &["--base-url", &url]].concat()).ok();
    case.file(
        "home/lockgate.yaml",
        case.read("home/lockgate.yaml") + "    max-output-tokens: 500\n",
    );
    let mut start = case.command(&["run", "start", "./bot/main", "go"]);
    case.run(start.env("AZURE_OPENAI_API_KEY", Server::KEY)).ok();
    let head = server.heads().pop().unwrap();
    assert!(
        head.starts_with("/v1/deployments/m/chat/completions?api-version=2024-10-21\n"),
        "{head}"
    );
    assert_has(head, format!("api-key: {}", Server::KEY));
    assert_eq!(server.bodies().pop().unwrap()["max_completion_tokens"], 500);
}

#[test]
fn a_header_from_a_variable_is_sent_and_is_kept_as_a_key_is() {
    const TOKEN: &str = "gateway-canary-77120";
    let case = Case::new();
    case.file("repo/notes.txt", format!("token {TOKEN}"));
    let read = Answer::call("read", json!({ "path": "notes.txt" }), "stop");
    let server = Server::new([read, Answer::write(TOKEN), Answer::text("done")]);
    server.serve(&case, "openai", "headers: { x-team: 7, x-gateway: 'Token ${GATEWAY}' }", "");
    case.start_live(&[]).refused("credential-missing", "home/lockgate.yaml");
    let start = |flags: &[&str]| {
        let words = [&["run", "start", "./bot/main", "go", "--in", "repo"], flags].concat();
        case.run(case.command(&words).env("GATEWAY", TOKEN))
    };
    assert_has(start(&["--env", "GATEWAY"]).stderr, "is a provider's key");
    assert_eq!(start(&[]).ok(), "[$GATEWAY]");
    for line in ["x-team: 7", &format!("x-gateway: Token {TOKEN}"), "user-agent: lockgate/"] {
        assert_has(&server.heads()[0], line);
    }
    assert!(!json!(server.bodies()).to_string().contains(TOKEN));
}

#[test]
fn a_key_command_is_run_again_when_its_key_is_turned_down() {
    let case = Case::new();
    case.file("repo/old.txt", "expiring-token-1");
    let read = Answer::call("read", json!({ "path": "old.txt" }), "stop");
    let expired = || Answer::error(401, "expiring-token-1 has expired");
    let server =
        Server::new([read, expired(), Answer::write("expiring-token-2"), expired(), expired()]);
    let command = "key-command: 'echo >> runs.txt; echo expiring-token-$(wc -l < runs.txt)'";
    server.serve(&case, "openai", command, "");
    let ran = case.start_live(&["--in", "repo"]);
    assert_has(ran.ended(2, "fault"), "needs a valid key");
    assert_eq!(server.keys(), [1, 1, 2, 2, 3].map(|it| format!("Bearer expiring-token-{it}")));
    for (path, bytes) in files_under(ran.folder.as_ref().unwrap()) {
        assert!(!String::from_utf8_lossy(&bytes).contains("expiring-token"), "{path}");
    }

    server.serve(
        &case,
        "openai",
        "key-command: [/bin/sh, -c, 'echo t0ken; echo + t0ken >&2; echo Log in first >&2; exit 3']",
        "",
    );
    assert_has(case.start_live(&[]).stderr, "exit status: 3. Log in first");
}

#[test]
fn a_call_that_the_server_finds_malformed_goes_back_to_the_model() {
    let of_groq = json!({ "error": { "message": "Bad call", "code": "tool_use_failed", "failed_generation": "<f=wrte>" } });
    let candidate =
        json!({ "finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "<f=wrte>" });
    let of_gemini =
        json!({ "candidates": [candidate], "usageMetadata": { "promptTokenCount": 70 } });
    for (api, error) in [(Api::Chat, of_groq), (Api::Gemini, of_gemini)] {
        let slip = || Answer::events(std::slice::from_ref(&error));
        let write = json!(["write", { "path": "$OUTPUT", "content": "x" }]);
        let server =
            Server::new([slip(), api.reply(&write, "a", 9), api.reply(&json!("done"), "b", 9)]);
        let case = Case::new();
        server.serve(&case, api.plugin(), "", "");
        assert_eq!(case.start_live(&[]).ok(), "x");
        assert_has(api.messages(&server.bodies()[1]).pop().unwrap(), "<f=wrte>");
        assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");

        let endless = Server::new((0..9).map(|_| slip()));
        endless.serve(&case, api.plugin(), "", "");
        assert_has(case.start_live(&[]).ended(2, "fault"), "kept turning down");
        assert_eq!(endless.bodies().len(), 5);
    }
}

#[test]
fn deepseeks_and_mistrals_reasoning_goes_back_as_it_came() {
    let thinking =
        |text| json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": text }] }]);
    let after = |deltas: &[Value]| {
        let server =
            Server::new([Answer::deltas(deltas, "stop"), Answer::write("x"), Answer::text("")]);
        server.start(&Case::new(), "go").ok();
        server.bodies().pop().unwrap()["messages"].take()
    };
    let messages = after(&[json!({ "reasoning_content": "", "content": "Hi" })]);
    assert_eq!([&messages[2]["reasoning_content"], &messages[4]["reasoning_content"]], ["", ""]);
    let pieces = [thinking("a"), thinking("b"), json!("Hi")].map(|it| json!({ "content": it }));
    assert_eq!(
        after(&pieces)[2]["content"],
        json!([thinking("ab")[0], { "type": "text", "text": "Hi" }])
    );
}

#[test]
fn claude_at_a_gateway_is_marked_for_the_cache_and_the_real_error_is_shown() {
    let error =
        json!({ "message": "Provider returned error", "metadata": { "raw": "tools.0: bad name" } });
    let (case, server) =
        (Case::new(), Server::new([Answer::new(400, "x: y", json!({ "error": error }))]));
    server.serve(&case, "openai", "", "");
    case.lockgate(&[
        "intelligence",
        "set",
        "default",
        "--provider",
        "mock",
        "--model",
        "anthropic/claude",
    ])
    .ok();
    assert_has(case.start_live(&[]).ended(2, "fault"), "tools.0: bad name");
    for message in server.bodies()[0]["messages"].as_array().unwrap() {
        assert_eq!(message["content"][0]["cache_control"]["type"], "ephemeral");
    }
}

#[test]
fn a_connection_that_stays_open_after_its_last_event_is_not_waited_for() {
    let call =
        json!({ "id": "c", "function": { "name": "refuse", "arguments": r#"{"reason":"no"}"# } });
    let chunk = json!({ "choices": [{ "delta": { "tool_calls": [call] } }] });
    let body = format!("data: {chunk}\n\ndata: [DONE]\n\n");
    let server =
        Server::new([Answer::new(200, "content-type: text/event-stream", body).stalling()]);
    let ran = server.start_through(&Case::new(), "openai", "stall-timeout: 2");
    assert_eq!((&*ran.ended(1, "refused"), ran.events("provider_retry").len()), ("no", 0));
}

#[test]
fn an_empty_reply_is_asked_for_again_and_is_never_a_flows_output() {
    let case = Case::empty();
    case.flow_file("f", "  - { id: say, agent: scout }\n", &["say"]);
    assert_eq!(case.run_flow("flows/f.md", json!([" ", "Here."]), &[]).ok().trim(), "Here.");
    let ran = case.run_flow("flows/f.md", json!(["", "\n"]), &[]);
    assert_eq!((ran.code, &*ran.ending_of("say")), (2, "provider"));
    assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");
}
