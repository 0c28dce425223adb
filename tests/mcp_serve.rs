//! `mcp serve`, spoken to line by line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;

struct Session {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    progress: Vec<Value>,
}

impl Session {
    fn open(case: &Case, words: &[&str]) -> Self {
        let mut command = case.command(&[&["mcp", "serve"], words].concat());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut session = Self { server, lines, progress: Vec::new() };
        let client = json!({ "name": "test", "version": "1" });
        session.ask(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        );
        session.send(json!({ "method": "notifications/initialized" }));
        session
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": 1, "method": method, "params": params }));
        loop {
            let message: Value =
                serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            if message["id"] == 1 {
                return message["result"].clone();
            }
            self.progress.push(message["params"]["message"].clone());
        }
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask(
            "tools/call",
            json!({ "name": name, "arguments": arguments, "_meta": { "progressToken": "p" } }),
        )
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        self.server.wait().unwrap();
    }
}

#[test]
fn each_format_is_a_tool_that_returns_its_output_and_its_diff_and_applies_nothing() {
    let case = Case::of_program("cat $INPUT/* > $OUTPUT; echo two >> a; ! grep -q fail $OUTPUT");
    case.file("repo/a", "one\n").file("private", "canary").file("replies.json", r#"["Seen."]"#);
    case.flow_file("look", "  - { id: a, agent: scout }", &["a"]);
    let mut session = Session::open(
        &case,
        &["./bot/main", "flows/look.md", "--in", "repo", "--script", "replies.json"],
    );
    let tools = session.ask("tools/list", json!({}))["tools"].clone();
    assert_eq!([&tools[0]["name"], &tools[1]["name"]], ["bot-main", "look"]);

    let result =
        session.call("bot-main", json!({ "request": "@private" }))["structuredContent"].clone();
    assert_eq!([&result["cause"], &result["output"]], ["success", "@private"]);
    assert_has(result["diff"].as_str().unwrap(), " one\n+two\n");
    assert!(case.last_run().unwrap().ends_with(result["run"].as_str().unwrap()));
    assert_has(Value::from(session.progress.clone()).to_string(), "01-work: success");
    assert_eq!(case.read("repo/a"), "one\n");

    assert_eq!(
        session.call("look", json!({ "request": "x" }))["structuredContent"]["output"],
        "Seen."
    );
    assert_eq!(session.call("bot-main", json!({ "request": "fail" }))["isError"], true);
    assert_has(
        session.call("look", json!({ "request": "x", "in": "/" })).to_string(),
        "fixed at launch",
    );
}

#[test]
fn a_run_is_stopped_when_its_call_is_cancelled_or_its_client_hangs_up() {
    let case = Case::of_program("sleep 600");
    let mut session = Session::open(&case, &["./bot/main"]);
    let has = |text: &str| {
        let record =
            case.last_run().and_then(|run| std::fs::read_to_string(run.join("record.jsonl")).ok());
        record.is_some_and(|record| record.contains(text))
    };
    let call = |id| json!({ "id": id, "method": "tools/call", "params": { "name": "bot-main", "arguments": { "request": "x" } } });
    session.send(call(7));
    assert!(eventually(|| has("stage_start")));
    session.send(json!({ "method": "notifications/cancelled", "params": { "requestId": 7 } }));
    assert!(eventually(|| has("run_end")) && has("\"signal\""));
    session.send(call(8));
    assert!(eventually(|| has("stage_start") && !has("run_end")));
    drop(session);
    assert!(has("run_end"));
}

#[test]
fn what_would_refuse_every_call_refuses_the_launch() {
    let case = Case::of_program("true");
    for (words, fault) in [
        (&["./nowhere"][..], "assembly-unknown"),
        (&["./bot/main", "./bot/main"], "would have this name"),
        (&["./bot/main", "--apply"], "no option of this command"),
        (&["build", "--in", "repo"], "check-script-missing"),
    ] {
        let ran = case.lockgate(&[&["mcp", "serve"], words].concat());
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""));
        assert_has(&ran.stderr, fault);
    }
}
