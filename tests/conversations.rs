//! A conversation's system prompt and tools never change, as current models require.

use serde_json::{Value, json};

use crate::flow_runs::{FLOW, add_provider, case};
use crate::support::*;

fn calls(name: &str, arguments: Value) -> Answer {
    Answer::call(name, arguments, "tool_calls")
}

/// Asserts that each request only adds to the one before it, and returns the names of the tools.
#[track_caller]
fn tools_throughout(bodies: &[Value]) -> Vec<String> {
    for pair in bodies.windows(2) {
        assert_eq!(pair[0]["tools"], pair[1]["tools"]);
        let [earlier, later] = [0, 1].map(|at| pair[at]["messages"].as_array().unwrap());
        assert!(later.starts_with(earlier));
    }
    let tools = bodies[0]["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_loops_question_has_the_tools_of_the_work_and_each_is_open_only_in_its_time() {
    let case = Case::flow();
    case.tree(&[
        ("flows/main/01-loop/LOOP.md", "repeat: 2|Again?"),
        ("flows/main/01-loop/01-work.md", "|Work.\n\n## Checklist\n\n- Count"),
    ]);
    case.program("flows/main/02-end", "cat $INPUT/* > $OUTPUT");
    let mark = || calls("mark", json!({ "item": 1, "state": "done", "evidence": "counted" }));
    let answer = |word| calls("continue", json!({ "answer": word, "reason": "so" }));
    let server = Server::new([
        answer("continue"),
        Answer::write("draft"),
        mark(),
        Answer::text("done"),
        mark(),
        answer("stop"),
    ]);
    let ran = server.start(&case, "go");
    assert_eq!(ran.ok(), "draft");
    assert_eq!(ran.column("tool_call", "decision"), json!(["done", "stop"]));
    let tools = tools_throughout(&server.bodies());
    assert!(tools.contains(&"mark".into()) && tools.contains(&"continue".into()), "{tools:?}");
    let session = ran.read("stages/01-loop/01-work/1/session.jsonl");
    assert_has(&session, "there is no question yet");
    assert_has(&session, "the checklist has been accepted");
}

#[test]
fn nodes_that_share_a_memory_share_its_tools_however_each_answers() {
    let nodes = "- { id: first, agent: scout, memory: flow }
- { id: typed, agent: scout, memory: flow, output: { n: number } }
- { id: l, loop: judge.output.approved, max: 1, ledger: l, do: [{ id: judge, agent: scout, memory: flow, verdict: l }] }
- { id: last, agent: scout, memory: flow }";
    let case = case(nodes, &["first", "typed", "judge", "last"]);
    let server = Server::new([
        calls("submit", json!({ "n": 0 })),
        Answer::text("first"),
        calls("submit", json!({ "n": 1 })),
        calls("verdict", json!({ "approved": true })),
        Answer::text("last"),
    ]);
    add_provider(&case, &server);
    let ran = case.lockgate(&["flow", "run", FLOW, "go", "--model", "mock/m"]);
    assert_eq!(ran.ok(), "last");
    assert_eq!(ran.visits("tool_call"), ["typed", "l#1/judge"]);
    assert_eq!(
        tools_throughout(&server.bodies()),
        ["read", "ls", "find", "grep", "submit", "verdict"]
    );
    assert_has(ran.read("stages/first/1/session.jsonl"), "as the text of your reply");
}

#[test]
fn the_shipped_interview_keeps_its_tools() {
    let case = Case::empty();
    let server = Server::new([calls("submit", json!({ "settled": "all" })), Answer::text("spec")]);
    add_provider(&case, &server);
    assert_eq!(
        case.lockgate(&["flow", "run", "interview", "go", "--model", "mock/m"]).ok(),
        "spec"
    );
    assert!(tools_throughout(&server.bodies()).contains(&"submit".into()));
}

#[test]
fn a_reply_to_a_prompt_that_the_server_shortened_is_never_acted_on() {
    let case = Case::new();
    case.stage("", &"Many words. ".repeat(9000));
    let reply = json!({
        "choices": [{ "delta": { "content": "done" }, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": 4096, "completion_tokens": 1 },
    });
    let ran = Server::new([Answer::events(&[reply])]).start(&case, "go");
    assert_has(ran.ended(2, "fault"), "it counted 4096 tokens");
    case.lockgate(&["run", "replay", "last"]).ok();
}

#[test]
fn openai_speaks_responses_unless_it_is_given_a_plugin_or_a_server() {
    let url = ["--base-url", "http://127.0.0.1:1/v1"];
    for (changes, plugin) in [
        (&[&[][..]][..], "openai-responses"),
        (&[&["--key-env", "OTHER_KEY"]], "openai-responses"),
        (&[&["--plugin", "openai"], &[]], "openai"),
        (&[&url], "openai"),
        (&[&["--key-env", "OTHER_KEY"], &url], "openai"),
        (&[&["--plugin", "openai-responses", url[0], url[1]], &url], "openai-responses"),
    ] {
        let case = Case::empty();
        let set = ["intelligence", "set", "default", "--provider", "openai", "--model", "m"];
        changes.iter().for_each(|flags| _ = case.lockgate(&[&set, *flags].concat()).ok());
        let listed = case.lockgate(&["intelligence", "list", "--json"]).json();
        assert_eq!(listed["data"][0]["plugin"], plugin, "{changes:?}");
    }
}
