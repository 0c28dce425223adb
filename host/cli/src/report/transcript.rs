//! A stage's conversation, from its `session.jsonl`.

use std::io::{BufRead, BufReader, Read};

use lockgate_record::{
    Attempt, Entry, Event, MaybeForeign, PartContent, SessionMessage, SessionPart, ViewedLine,
    tool_arguments,
};
use maud::{Markup, html};

use super::excerpt::{ExcerptReader, Text};
use crate::describe;
use crate::text::counted;

const MAX_READ_BYTES: u64 = 64 << 20;
const MAX_MESSAGES: usize = 1000;

/// Shows a stage's conversation, or nothing if the stage has no agent.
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
        messages.push(match ViewedLine::parse(&line) {
            Some(line) => message(&line, &path, reader),
            None => html! { p.cut { "A message is damaged or too large: " (Text(&path)) } },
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

fn message(line: &ViewedLine, path: &str, reader: &mut ExcerptReader) -> Markup {
    let mut bubble = |class: &str, who: &str, text: &str| {
        html! { div.message.(class) { span.who { (Text(who)) } div { (reader.text(text, path)) } } }
    };
    let message = match line {
        MaybeForeign::Known(line) => &line.message,
        // A line with no text of its own is shown whole, so that nothing in it is hidden.
        MaybeForeign::Foreign(json) if json.text().is_empty() => {
            return bubble("user", "user", &json.to_string());
        }
        MaybeForeign::Foreign(json) => return bubble("user", "user", json.text()),
    };
    let (text, images) = match message {
        SessionMessage::User { text, images } => (bubble("user", "user", text), images.as_slice()),
        SessionMessage::Tool { name, text, is_error: true, .. } => {
            return bubble("failed", &format!("{name} fails"), text);
        }
        SessionMessage::Tool { name, text, images, .. } => {
            (bubble("tool", name, text), &images[..])
        }
        SessionMessage::Compaction { text, compaction } => {
            let text =
                format!("The conversation was {}.\n\n{text}", describe::compaction(compaction));
            return bubble("unfinished", "compaction", text.trim_end());
        }
        SessionMessage::Assistant { parts, .. } => {
            return html! { @for (who, text) in parts.iter().map(labelled) { (bubble("agent", &who, &text)) } };
        }
    };
    html! { (text) @for image in images { div.message { span {} div { (reader.kept(image)) } } } }
}

/// The label and the text of one part of a reply.
fn labelled(part: &MaybeForeign<SessionPart>) -> (String, String) {
    let content = match part {
        MaybeForeign::Known(part) => &part.content,
        MaybeForeign::Foreign(json) => return ("agent".into(), json.text().into()),
    };
    match content {
        PartContent::Text { text } => ("agent".into(), text.clone()),
        PartContent::Reasoning { text } => ("thinks".into(), text.clone()),
        PartContent::ToolCall { name, arguments, .. } => {
            (format!("calls {name}"), argument_lines(arguments))
        }
    }
}

/// Each argument as `name: value`, so that a script or a file's content reads as it was written.
fn argument_lines(json: &str) -> String {
    let Some(arguments) = tool_arguments(json) else { return json.into() };
    let lines = arguments.iter().map(|(name, value)| format!("{name}: {value}"));
    lines.collect::<Vec<_>>().join("\n")
}
