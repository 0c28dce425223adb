//! A stage's conversation, from its `session.jsonl`.

use std::io::{BufRead, BufReader, Read};

use lockgate_record::{Attempt, Entry, Event};
use maud::{Markup, html};
use serde_json::Value;

use super::excerpt::{ExcerptReader, Text};
use crate::text::counted;

const MAX_READ_BYTES: u64 = 64 << 20;
const MAX_MESSAGES: usize = 1000;

/// Nothing for a stage that has no agent.
pub fn transcript(at: &Attempt, entries: &[Entry], reader: &mut ExcerptReader) -> Markup {
    let system = entries.iter().find_map(|entry| match &entry.event {
        Event::Prompt { system, .. } => Some(system),
        _ => None,
    });
    let Some(system) = system else { return html! {} };
    let path = at.session_path();
    let Some(file) = reader.open(&path) else { return reader.file(&path) };
    let mut lines = BufReader::new(file.take(MAX_READ_BYTES)).split(b'\n').map_while(Result::ok);
    let mut messages = Vec::new();
    while messages.len() < MAX_MESSAGES
        && !reader.is_full()
        && let Some(line) = lines.next()
    {
        messages.push(match serde_json::from_slice(&line) {
            Ok(line) => message(&line, &path, reader),
            Err(_) => html! { p.cut { "A message is damaged or too large: " (Text(&path)) } },
        });
    }
    let left_out = lines.count();
    html! {
        details {
            summary { "Transcript: " (counted(messages.len() + left_out, "message")) }
            details { summary { "System prompt" } (reader.file(system)) }
            @for message in messages { (message) }
            @if left_out > 0 { p.cut { "Left out: " (counted(left_out, "more message")) " in " (Text(&path)) } }
        }
    }
}

fn message(line: &Value, path: &str, reader: &mut ExcerptReader) -> Markup {
    let mut bubble = |class: &str, who: &str, text: &str| {
        html! { div.message.(class) { span.who { (Text(who)) } div { (reader.text(text, path)) } } }
    };
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    html! {
        @match line["role"].as_str() {
            Some("assistant") => @for part in line["parts"].as_array().into_iter().flatten() {
                @match part["type"].as_str() {
                    Some("tool_call") => (bubble("agent", &format!("calls {}", word(&part["name"])), &arguments(&part["arguments"]))),
                    Some("reasoning") => (bubble("agent", "thinks", &word(&part["text"]))),
                    _ => (bubble("agent", "agent", &word(&part["text"]))),
                }
            },
            Some("tool") if line["is_error"] == true => (bubble("failed", &format!("{} fails", word(&line["name"])), &word(&line["text"]))),
            Some("tool") => (bubble("tool", &word(&line["name"]), &word(&line["text"]))),
            _ => (bubble("user", "user", &word(&line["text"]))),
        }
    }
}

/// One `name: value` for each, so that a script or a file's content reads as it was written.
fn arguments(arguments: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let text = plain(arguments);
    let Ok(Value::Object(members)) = serde_json::from_str(&text) else { return text };
    let lines = members.iter().map(|(name, value)| format!("{name}: {}", plain(value)));
    lines.collect::<Vec<_>>().join("\n")
}
