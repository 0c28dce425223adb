//! The shell as the agent's `bash` tool.

use std::sync::{Arc, Mutex};

use bashkit::ExecOptions;
use lockgate_sdk::programs;
use lockgate_sdk::tool::{Guest, ToolSpec};
use lockgate_sdk::tools::{MAX_BYTES, MAX_LINES, parse, spec};
use serde::Deserialize;
use serde_json::json;

use crate::fault::{self, CANNOT_RUN, Caller, NOT_FOUND};
use crate::{Shell, session};

#[derive(Deserialize)]
struct Arguments {
    command: String,
}

impl Guest for Shell {
    fn describe() -> Vec<ToolSpec> {
        let properties = json!({
            "command": { "type": "string" },
            "timeout": { "type": "number", "description": "In seconds" },
        });
        vec![spec("bash", &description(), properties, &["command"])]
    }

    fn call(_name: String, arguments: String) -> Result<String, String> {
        fault::watch(Caller::Agent);
        let Arguments { command } = parse(&arguments)?;
        let printed = Arc::new(Mutex::new(Vec::new()));
        let sink = printed.clone();
        // An interpreter may trust the agent's own folders, as a gate's must not.
        let builder = session::builder().env("LOCKGATE_AGENT", "1");
        let code = session::run(builder, &command, ExecOptions::new(), move |bytes| {
            sink.lock().expect("there is one thread").extend_from_slice(bytes);
        });
        let shown = tail(&String::from_utf8_lossy(&printed.lock().expect("there is one thread")));
        match code {
            0 if shown.is_empty() => Ok("[No output.]".into()),
            0 => Ok(shown),
            CANNOT_RUN | NOT_FOUND => Err(format!("{shown}[Exit code {code}.]")),
            code => Ok(format!("{shown}[Exit code {code}.]")),
        }
    }
}

fn description() -> String {
    let added: String = programs::interpreters().iter().map(|name| format!("{name}, ")).collect();
    format!(
        "Run a command in a fresh bash, in $PWD. It has {added}grep, rg, sed, awk, jq, diff, patch, \
        find, xargs, tar, bc and coreutils, and runs .wasm files. It has no network, git, compiler \
        or other program."
    )
}

/// The end of `text`, where errors and totals are.
fn tail(text: &str) -> String {
    let by_bytes = text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES));
    let by_lines = text.rmatch_indices('\n').nth(MAX_LINES).map_or(0, |(at, _)| at + 1);
    match by_bytes.max(by_lines) {
        0 => text.into(),
        start => format!("[The first {start} bytes are left out.]\n{}", &text[start..]),
    }
}
