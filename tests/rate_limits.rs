//! Waiting out a provider's rate limit.

use serde_json::json;

use crate::support::*;

fn refusal(header: &str, message: &str) -> Answer {
    Answer::new(429, header, json!({ "error": { "message": message } }))
}

#[test]
fn agents_keep_trying_for_longer_than_a_fault_would_be_tried() {
    let case = Case::flow();
    case.document("bot/flows/main/01-all/PARALLEL.md", "", "");
    for number in 0..12 {
        case.document(&format!("bot/flows/main/01-all/b{number}.md"), "", "Work.");
    }
    case.program("flows/main/02-end", SHOW_INPUTS);
    let mut requests = 0;
    let server = Server::answering(move |body| {
        requests += 1;
        match body["messages"].as_array().unwrap().len() {
            _ if requests <= 12 || requests % 16 == 0 => refusal("x: y", "Rate limit exceeded"),
            2 => Answer::write("x"),
            _ => Answer::text("done"),
        }
    });
    server.serve(&case, "openai", "", "");
    let ran = case.start_live(&[]);
    assert_eq!(ran.ok().matches("(x)").count(), 12);
    assert_has(&ran.stderr, "waiting for the rate limit: HTTP 429");
    assert!(!ran.events("rate_limit_wait").is_empty());
}

#[test]
fn a_wait_is_taken_from_a_header_or_from_the_errors_words() {
    let in_stream = json!({ "type": "error", "code": "rate_limit_exceeded", "message": "Please try again in 1m0.5s." });
    for (plugin, answer) in [
        ("openai", refusal("retry-after: 60", "Slow down")),
        ("openai", refusal("retry-after-ms: 60000", "Slow down")),
        ("openai", refusal("x: y", "Please retry after 60 seconds.")),
        ("openai-responses", Answer::events(&[in_stream])),
        (
            "openai",
            Answer::new(
                402,
                "retry-after: 60",
                json!({ "error": { "code": "in_flight_budget_exhausted" } }),
            ),
        ),
    ] {
        let (case, server) = (Case::new(), Server::new([answer]));
        server.serve(&case, plugin, "", "");
        let ran = case.start_live(&["--timeout", "30"]);
        assert_has(
            ran.ended(2, "fault"),
            "will take no request in the time that the agent has left",
        );
        let retry = &ran.events("provider_retry")[0];
        assert!((50_000..=60_500).contains(&retry["delay_ms"].as_u64().unwrap()), "{retry}");
        assert_eq!(server.bodies().len(), 1);
    }
}

#[test]
fn a_signal_ends_the_wait() {
    let (case, server) = (Case::new(), Server::new([refusal("retry-after: 300", "Slow down")]));
    server.serve(&case, "openai", "", "");
    let command = case.command(&["run", "start", "./bot/main", "go"]);
    let child = case.spawn_command_until(command, "record.jsonl", "rate_limit_wait");
    case.signalled(child, "INT").ended(130, "signal");
}

#[test]
fn an_overloaded_server_and_a_daily_limit_with_a_wait_are_waited_for() {
    let busy = (0..5).map(|_| Answer::error(529, "Overloaded"));
    let daily = refusal("x: y", "Limit reached on tokens per day. Please try again in 10ms.");
    let answers = [daily, Answer::write("x")].into_iter().chain(busy).chain([Answer::text("done")]);
    let (case, server) = (Case::new(), Server::new(answers));
    server.serve(&case, "openai", "", "");
    assert_eq!(case.start_live(&[]).ok(), "x");
}
