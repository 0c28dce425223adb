//! Conversations that outgrow their model's context window.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::*;

const SUMMARY: &str = "I have read many parts.";
const SEND_BACK: &str = "Say which part is the oldest.";
const TASK: &str = "Write what your instructions ask for";

fn tokens_in(body: &Value) -> usize {
    body.to_string().len() / 4
}

fn read_call(number: usize) -> Value {
    json!(["read", { "path": "parts.txt", "offset": number % 50 * 40 + 1, "limit": 40 }])
}

fn write_call(content: &str) -> Value {
    json!(["write", { "path": "$OUTPUT", "content": content }])
}

/// A stage whose gate sends back any output but `good`, and a file of which a call reads 2 kB.
fn case() -> Case {
    let case = Case::new();
    let lines =
        (0..2000).map(|n| format!("Part {n} of the machine was made in the year {}.\n", n * 7));
    case.file("repo/parts.txt", lines.collect::<String>());
    case.sh("gate.sh", &format!("grep -q good $1 || {{ echo '{SEND_BACK}'; exit 1; }}"));
    case
}

/// What an agent says that is sent back at once, and then makes `calls` calls before it passes.
fn long_work(calls: usize) -> impl Iterator<Item = Value> + Send {
    let first = [write_call("bad"), json!("done")];
    first.into_iter().chain((0..calls).map(read_call)).chain([write_call("good"), json!("done")])
}

/// A server that refuses a prompt past `window`, and a signature whose history has changed.
fn strict_server(
    api: Api,
    window: usize,
    overflow: &'static str,
    mut said: impl Iterator<Item = Value> + Send + 'static,
) -> Server {
    let mut signed: HashMap<String, Vec<String>> = HashMap::new();
    Server::answering(move |body| {
        let (messages, whole) = (api.messages(body), body.to_string());
        if tokens_in(body) > window {
            return Answer::error(400, overflow);
        } else if signed
            .iter()
            .any(|(it, before)| whole.contains(it) && !messages.starts_with(before))
        {
            return Answer::error(400, "a signature does not match the messages before it");
        }
        let signature = format!("<signature {}>", signed.len());
        signed.insert(signature.clone(), messages);
        let said = if api.forbids_tools(body) { json!(SUMMARY) } else { said.next().unwrap() };
        api.reply(&said, &signature, tokens_in(body))
    })
}

#[track_caller]
fn replays(case: &Case) {
    assert_has(case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok(), "same");
}

#[test]
fn two_hundred_calls_fit_a_small_window_through_each_adapter_and_replay() {
    for api in Api::ALL {
        let case = case();
        let server = strict_server(api, 30_000, "past the context window", long_work(200));
        server.serve(&case, api.plugin(), "", "models:\n  mock/m1: { context-window: 30000 }\n");
        let ran = case.start_live(&["--in", "repo"]);
        assert_eq!(ran.ok(), "good", "{api:?}");
        let bodies = server.bodies();
        assert!(bodies.iter().all(|body| tokens_in(body) <= 30_000), "{api:?}");
        assert_eq!(ran.events("turn").len(), bodies.len());
        let summarised = ran.column("compaction", "summarised");
        assert_eq!(summarised[0], false, "{api:?}");
        assert!(summarised.as_array().unwrap().contains(&json!(true)), "{api:?}");
        for kept in [TASK, SEND_BACK, SUMMARY] {
            assert_has(bodies.last().unwrap().to_string(), kept);
        }
        assert_has(&ran.stderr, "compacted from about");
        assert_has(case.lockgate(&["run", "show", "last"]).ok(), "compactions");
        assert_has(case.lockgate(&["run", "session", "last", "--limit", "500"]).ok(), SUMMARY);
        replays(&case);
    }
}

#[test]
fn an_overflow_is_compacted_and_a_window_that_it_names_is_kept_to() {
    let named = "This model's maximum context length is 8,000 tokens. However, you asked for more.";
    for (overflow, refusals) in [(named, 1..=1), ("the prompt is past the context window", 2..=9)] {
        let (case, server) = (case(), strict_server(Api::Chat, 8000, overflow, long_work(40)));
        server.serve(&case, "openai", "", "");
        assert_eq!(case.start_live(&["--in", "repo"]).ok(), "good");
        let refused = server.bodies().iter().filter(|body| tokens_in(body) > 8000).count();
        assert!(refusals.contains(&refused), "{refused}");
        replays(&case);
    }
}

#[test]
fn one_result_that_is_larger_than_the_window_is_cut_and_says_where() {
    let said = [json!(["read", { "path": "parts.txt" }]), write_call("good"), json!("done")];
    let (case, server) = (case(), strict_server(Api::Chat, 4096, "context size", said.into_iter()));
    server.serve(&case, "openai", "", "");
    assert_eq!(case.start_live(&["--in", "repo"]).ok(), "good");
    let last = server.bodies().pop().unwrap().to_string();
    assert_has(&last, "Part 0 of");
    assert_has(&last, "of this result are left out");
}

/// As Ollama does, it drops the oldest messages that do not fit, and counts the rest.
#[test]
fn no_reply_to_a_silently_shortened_prompt_is_used() {
    let mut said = long_work(30);
    let server = Server::answering(move |body| {
        let mut seen = body.clone();
        while tokens_in(&seen) > 4096 {
            seen["messages"].as_array_mut().unwrap().remove(1);
        }
        let said = match () {
            () if Api::Chat.forbids_tools(body) => json!(SUMMARY),
            () if seen != *body => json!(["refuse", { "reason": "I have no task." }]),
            () => said.next().unwrap(),
        };
        Api::Chat.reply(&said, "", tokens_in(&seen))
    });
    let case = case();
    case.lockgate(&[
        "intelligence",
        "set",
        "default",
        "--provider",
        "ollama",
        "--model",
        "m",
        "--base-url",
        &server.base_url,
    ])
    .ok();
    let ran = case.start_live(&["--in", "repo"]);
    assert_eq!((ran.ok(), ran.events("prompt_shortened").len()), ("good", 1));
    replays(&case);
}

#[test]
fn three_compactions_that_free_no_room_are_a_fault() {
    let first = Api::Chat.reply(&read_call(0), "", 1500);
    let refusals = (0..20).map(|_| Answer::error(400, "past the context window"));
    let (case, server) = (case(), Server::new([first].into_iter().chain(refusals)));
    server.serve(&case, "openai", "", "");
    let ran = case.start_live(&["--in", "repo"]);
    assert_has(ran.ended(2, "fault"), "3 compactions in a row freed no room");
    assert_eq!(ran.events("compaction").len(), 3);
    replays(&case);
}

#[test]
fn a_summary_counts_against_the_budgets() {
    let (case, server) = (case(), strict_server(Api::Chat, 3000, "", long_work(40)));
    server.serve(&case, "openai", "", "models:\n  mock/m1: { context-window: 3000 }\n");
    let ran = case.start_live(&["--in", "repo", "--max-turns", "30"]);
    assert_has(ran.ended(2, "fault"), "--max-turns");
    assert!(ran.events("turn").iter().any(|turn| turn["summary"] == true));
    assert_eq!(server.bodies().len(), 30);
}

#[test]
fn a_flows_agent_keeps_its_present_task_and_its_memory_goes_on_from_the_summary() {
    let reads = |answer: &str| (0..30).map(read_call).chain([json!(answer)]);
    let (case, server) =
        (case(), strict_server(Api::Anthropic, 3000, "", reads("one").chain(reads("two"))));
    let agent = |id| format!("  - {{ id: {id}, agent: scout, memory: flow }}\n");
    case.flow_file("f", &(agent("first") + &agent("second")), &["first", "second"]);
    server.serve(&case, "anthropic", "", "models:\n  mock/m1: { context-window: 3000 }\n");
    assert_eq!(
        case.lockgate(&["flow", "run", "flows/f.md", "go", "--in", "repo"]).ok().trim(),
        "two"
    );
    let last = server.bodies().pop().unwrap().to_string();
    assert!(
        last.contains("Do second.") && last.contains(SUMMARY) && !last.contains("Do first."),
        "{last}"
    );
    replays(&case);
}

#[test]
fn a_write_that_is_larger_than_the_window_is_shortened_and_the_earlier_turns_stay() {
    let long = json!(["write", { "path": "long.txt", "content": "Many words. ".repeat(4000) }]);
    let said =
        [json!(["bash", { "command": "echo early" }]), long, write_call("good"), json!("done")];
    let (case, server) = (case(), strict_server(Api::Chat, 4096, "", said.into_iter()));
    server.serve(&case, "openai", "", "models:\n  mock/m1: { context-window: 4096 }\n");
    assert_eq!(case.start_live(&["--in", "repo"]).ok(), "good");
    let bodies = server.bodies();
    assert!(Api::Chat.forbids_tools(&bodies[2]));
    assert_has(bodies[2].to_string(), "echo early");
    for body in &bodies[2..] {
        assert_has(body.to_string(), "You gave all 48000 bytes of this");
    }
}

#[test]
fn neither_padding_nor_a_constant_count_is_taken_for_a_shortened_prompt() {
    let padded =
        |body: &Value| body.to_string().split_whitespace().map(|it| it.len() / 4 + 1).sum();
    let counts: [fn(&Value) -> usize; 2] = [padded, |_| 1500];
    for (count, line) in counts
        .into_iter()
        .zip([format!("| a{}|\n", " ".repeat(200)), "Some more words.\n".repeat(12)])
    {
        let case = case();
        case.file("repo/table.md", line.repeat(160));
        let mut said = [
            json!(["ls", {}]),
            json!(["read", { "path": "table.md" }]),
            write_call("good"),
            json!("done"),
        ]
        .into_iter();
        let server =
            Server::answering(move |body| Api::Chat.reply(&said.next().unwrap(), "", count(body)));
        server.serve(&case, "openai", "", "");
        let ran = case.start_live(&["--in", "repo"]);
        assert_eq!((ran.ok(), ran.events("compaction").len()), ("good", 0));
    }
}

#[test]
fn each_servers_words_for_an_overflow_are_known() {
    for words in [
        "prompt token count of 9000 exceeds the limit of 8192",
        "Your request exceeded model token limit: 8192",
        "Range of input length should be [1, 8192]",
        "`inputs` tokens + `max_new_tokens` must be <= 8192",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192",
        "prompt is too long: 9000 tokens > 8192 maximum",
    ] {
        let (case, server) = (Case::new(), Server::new([Answer::error(400, words)]));
        server.serve(&case, "openai", "", "");
        assert_has(case.start_live(&[]).ended(2, "fault"), "cannot take so long a conversation");
    }
}
