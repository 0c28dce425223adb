//! The `subflow` tool: a batch of calls out, and as much of each answer as fits back in.

use std::fs::File;
use std::io::{self, Read};

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::control::ToolSpec;
use lockgate_sdk::control::decisions::{self, SubflowCall, SubflowFailure, SubflowInput};
use lockgate_sdk::tools::spec;
use serde_json::json;

/// The most of one output that enters the conversation unasked.
const MAX_INLINE_BYTES: usize = 10_000;

pub fn tool() -> ToolSpec {
    let call = json!({
        "type": "object",
        "properties": {
            "flow": { "type": "string", "description": "A helper's name" },
            "input": { "type": "string", "description": "Its request" },
            "input-file": { "type": "string", "description": "Or a file that holds its request" },
        },
        "required": ["flow"],
    });
    let description = "Hand up to 32 requests to your helpers, which work on them at once. \
        A helper knows only its request. Each answer is also saved under $SUBFLOWS.";
    spec("subflow", description, json!({ "calls": { "type": "array", "items": call } }), &["calls"])
}

fn one_call(mut arguments: Arguments) -> Result<SubflowCall, String> {
    let flow = arguments.required(&["flow", "name", "helper"])?;
    let text = arguments.optional(&["input", "request"])?;
    let input = match (text, arguments.optional(&["input-file"])?) {
        (Some(text), None) => SubflowInput::Text(text),
        (None, Some(path)) => SubflowInput::File(path),
        _ => return Err("Give each call either `input` or `input-file`.".into()),
    };
    arguments.finish().map(|()| SubflowCall { flow, input })
}

pub fn call(mut arguments: Arguments) -> Result<String, String> {
    let calls = match arguments.optional::<Vec<Arguments>>(&["calls"])? {
        Some(calls) => arguments.finish().map(|()| calls)?,
        None => vec![arguments],
    };
    let calls = calls.into_iter().map(one_call).collect::<Result<Vec<_>, _>>()?;
    let answers = decisions::subflow(&calls)?.into_iter().zip(&calls).map(|(answer, call)| {
        let outcome = match answer.output {
            Ok(name) => {
                describe(&format!("{}/{name}", answer.number)).map_err(|error| error.to_string())?
            }
            Err(SubflowFailure { cause, reason }) => {
                format!("{}: {reason}", cause.as_deref().unwrap_or("not run"))
            }
        };
        Ok(format!("Call {} to {}: {outcome}", answer.number, call.flow))
    });
    Ok(answers.collect::<Result<Vec<_>, String>>()?.join("\n\n"))
}

/// The size of the output at `path` under `$SUBFLOWS`, and its text or the start of that.
fn describe(path: &str) -> io::Result<String> {
    let mut file = File::open(format!("{}/{path}", std::env::var("SUBFLOWS").unwrap_or_default()))?;
    let (mut start, mut bytes, mut lines, mut last) = (Vec::new(), 0, 0, b'\n');
    let mut buffer = vec![0; 1 << 16];
    while let chunk @ [.., end] = file.read(&mut buffer).map(|count| &buffer[..count])? {
        start.extend(chunk.iter().take(MAX_INLINE_BYTES - start.len()));
        bytes += chunk.len() as u64;
        lines += chunk.iter().filter(|byte| **byte == b'\n').count();
        last = *end;
    }
    let lines = lines + usize::from(last != b'\n');
    let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let shown = if text.len() as u64 == bytes {
        text.to_owned()
    } else {
        let marker = format!("\n[That is only the start. The rest is in $SUBFLOWS/{path}]");
        text[..text.floor_char_boundary(MAX_INLINE_BYTES - marker.len())].to_owned() + &marker
    };
    Ok(format!("success, $SUBFLOWS/{path} ({bytes} bytes, {lines} lines)\n{shown}"))
}
