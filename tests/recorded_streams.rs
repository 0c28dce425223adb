//! Responses that other projects recorded from the vendors. They are kept outside this repository:
//! `LOCKGATE_RECORDED_STREAMS` names their folder, whose `index.json` says what each one holds.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

#[test]
#[ignore = "needs the recordings, at LOCKGATE_RECORDED_STREAMS"]
fn each_is_read_as_its_index_says() {
    let folder = std::env::var("LOCKGATE_RECORDED_STREAMS").expect("the variable is not set");
    let read = |file: &str| std::fs::read_to_string(Path::new(&folder).join(file)).unwrap();
    let index: Vec<Value> = serde_json::from_str(&read("index.json")).unwrap();
    assert!(!index.is_empty());
    for entry in index {
        let [file, plugin, kind] = ["file", "plugin", "ct"].map(|key| entry[key].as_str().unwrap());
        let server = Server::new([Answer::new(200, &format!("content-type: {kind}"), read(file))]);
        let ran = server.start_through(&Case::new(), plugin, "");
        let session = ran.lines("stages/01-work/1/session.jsonl");
        let reply = session.iter().find(|line| line["role"] == "assistant");
        let expected = &entry["expect"];
        assert_eq!(reply.is_none(), expected["error"] == true, "{file}: {}", ran.stderr);
        let Some(reply) = reply else { continue };

        let turn = &ran.events("turn")[0];
        let found = json!({
            "text": joined(reply, "text"),
            "thinking": joined(reply, "reasoning"),
            "calls": calls(reply),
            "total": turn["total"],
            "cache_read": turn["cache_read"],
        });
        for (key, value) in found.as_object().unwrap() {
            assert!(
                expected.get(key).is_none_or(|wanted| wanted == value),
                "{file}: {key} is {value}"
            );
        }
        assert_eq!(
            turn["stop"],
            if found["calls"] == json!([]) { "stop" } else { "toolUse" },
            "{file}"
        );
        let sent_back = server.bodies()[1].to_string();
        for signature in expected["signatures"].as_array().unwrap() {
            assert!(sent_back.contains(signature.as_str().unwrap()), "{file}: a signature is lost");
        }
    }
}

fn parts<'a>(reply: &'a Value, kind: &str) -> impl Iterator<Item = &'a Value> {
    reply["parts"].as_array().unwrap().iter().filter(move |part| part["type"] == kind)
}

fn joined(reply: &Value, kind: &str) -> String {
    parts(reply, kind).map(|part| part["text"].as_str().unwrap()).collect()
}

/// Each call's name and arguments.
fn calls(reply: &Value) -> Value {
    let calls = parts(reply, "tool_call").map(|call| {
        let arguments = Some(call["arguments"].as_str().unwrap()).filter(|it| !it.is_empty());
        json!([call["name"], serde_json::from_str::<Value>(arguments.unwrap_or("{}")).unwrap()])
    });
    calls.collect()
}
