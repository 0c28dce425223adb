//! Cutting what is too long out of messages, and saying so in its place.

use lockgate_sandbox::plugin::{Block, Content, Message};
use serde_json::Value;

use super::weight::Weight;

/// What is left of a long text or argument of the model's own.
const KEPT_BYTES: usize = 300;

/// Cuts the middle out of each text that has more than `most` bytes. Returns whether there was one.
pub(super) fn cut_to(content: &mut [Block], most: usize) -> bool {
    let mut is_cut = false;
    for block in content {
        let Block::Text(text) = block else { continue };
        if text.len() > most {
            *text = without_middle(text, most);
            is_cut = true;
        }
    }
    is_cut
}

/// Whole lines are kept where there are any, and the note says which, so that the model can ask for the rest.
fn without_middle(text: &str, most: usize) -> String {
    let head = &text[..text.floor_char_boundary(most / 4 * 3)];
    let head = head.rfind('\n').map_or(head, |end| &head[..=end]);
    let tail = &text[text.ceil_char_boundary(text.len() - most / 8)..];
    let tail = tail.split_once('\n').map_or(tail, |(_, rest)| rest);
    let line_at = |end: usize| text.as_bytes()[..end].iter().filter(|it| **it == b'\n').count() + 1;
    let (first, last) = (line_at(head.len()), line_at(text.len() - tail.len() - 1));
    format!(
        "{head}[Lines {first} to {last} of this result are left out, for lack of room. Ask for less at a time.]\n{tail}"
    )
}

/// Cuts each long text and argument of the model's own, such as the content of a file that it wrote.
pub(super) fn shorten_replies(messages: &mut [Message]) {
    for message in messages {
        let Message::Assistant(parts) = message else { continue };
        for part in parts {
            match &mut part.content {
                Content::Text(text) | Content::Reasoning(text) => shorten(text),
                Content::ToolCall(call) => {
                    let mut arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
                    shorten_strings(&mut arguments);
                    call.arguments = arguments.to_string();
                }
            }
        }
    }
}

fn shorten_strings(value: &mut Value) {
    match value {
        Value::String(text) => shorten(text),
        Value::Array(items) => items.iter_mut().for_each(shorten_strings),
        Value::Object(fields) => fields.values_mut().for_each(shorten_strings),
        _ => {}
    }
}

fn shorten(text: &mut String) {
    if text.len() > 2 * KEPT_BYTES {
        let start = &text[..text.floor_char_boundary(KEPT_BYTES)];
        *text = format!(
            "{start}[You gave all {} bytes of this. The rest is no longer shown.]",
            text.len()
        );
    }
}

/// The bytes of all the messages but the first, which has the task and any earlier summary.
pub(super) fn bytes_after_first(messages: &[Message]) -> usize {
    Weight::of_all(messages.get(1..).unwrap_or_default()).bytes()
}

/// Brings the messages after the first down to `most` bytes: by shortening the model's own words, and
/// then by dropping its oldest replies, each with what followed it. Returns whether they are now fewer.
pub(super) fn fit(messages: &mut Vec<Message>, most: usize) -> bool {
    let before = bytes_after_first(messages);
    if before <= most {
        return false;
    }
    shorten_replies(messages);
    let mut left = bytes_after_first(messages);
    let mut end = 1;
    while let Some(message) = messages.get(end)
        && (left > most || matches!(message, Message::ToolResults(_)))
    {
        left -= Weight::of(message).bytes();
        end += 1;
    }
    messages.drain(1..end);
    left < before
}
