//! `LOCKGATE_LOG`.

use serde_json::json;

use crate::support::*;

#[test]
fn the_log_follows_a_run_and_holds_no_key_and_no_content() {
    let case = Case::new();
    case.file("repo/a.txt", "content-canary").sh("gate", "cat a.txt");
    let server = Server::new([
        Answer::error(500, &format!("error-canary {}", Server::KEY)),
        Answer::call("read", json!({ "path": "a.txt" }), "tool_calls"),
        Answer::write("output-canary"),
        Answer::text("reply-canary"),
    ]);
    let entry = format!("plugin: openai, base-url: '{}', key-env: MOCK_KEY", server.base_url);
    case.file("home/lockgate.yaml", format!("providers:\n  mock: {{ {entry} }}\n"));
    case.file("home/config.yaml", "intelligences:\n  default: { model: m, reasoning: low }\n");
    let words = ["run", "start", "./bot/main", "request-canary", "--in", "repo", "--quiet"];
    let mut command = case.command(&words);
    let ran = case.run(command.env("MOCK_KEY", Server::KEY).env("LOCKGATE_LOG", "trace"));
    assert_eq!(ran.ok(), "output-canary");
    for line in ["tool=\"read\"", "a program ended", "event=\"stage_end\"", "cause=success"] {
        assert_has(&ran.stderr, line);
    }
    assert!(!ran.stderr.contains("canary"), "{}", ran.stderr);
}

#[test]
fn nothing_is_logged_unless_a_level_is_named() {
    let case = Case::of_program("echo hi > $OUTPUT");
    let words = ["run", "start", "./bot/main", "go", "--quiet"];
    assert_eq!(case.lockgate(&words).stderr, "");
    let ran = case.run(case.command(&words).env("LOCKGATE_LOG", "loud"));
    assert_has(&ran.stderr, "$LOCKGATE_LOG must be error, warn, info, debug or trace");
}
