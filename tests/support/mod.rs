mod api;
mod case;
mod flow;
#[cfg(target_os = "linux")]
pub mod native;
mod processes;
mod server;

pub use api::Api;
pub use case::{Case, Ran, STAGE};
pub use processes::*;
pub use server::{Answer, Server};

use serde_json::{Value, json};

/// A command component that tries whatever the request's lines say.
pub const PROBE: &[u8] = include_bytes!("../fixtures/probe.wasm");
/// A typed gate whose verdict is whatever the output says.
pub const TYPED_GATE: &[u8] = include_bytes!("../fixtures/typed-gate.wasm");

/// A script that writes its inputs' names and contents to its output, on one line.
pub const SHOW_INPUTS: &str =
    r#"for f in $INPUT/*; do printf '%s(%s)' "${f##*/}" "$(cat "$f")"; done > $OUTPUT"#;

/// A scripted reply that calls one tool.
pub fn call(name: &str, arguments: Value) -> Value {
    json!([{ "type": "toolCall", "id": "call", "name": name, "arguments": arguments }])
}

pub fn write(content: &str) -> Value {
    call("write", json!({ "path": "$OUTPUT", "content": content }))
}

pub fn bash(command: &str) -> Value {
    call("bash", json!({ "command": command }))
}

/// The replies of an agent that writes `content` and stops.
pub fn writes(content: &str) -> Value {
    json!([write(content), "done"])
}

/// Every file under `folder`, by its path from there.
pub fn files_under(folder: &std::path::Path) -> std::collections::BTreeMap<String, Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| {
        let path = entry.path().strip_prefix(folder).unwrap().to_string_lossy().into_owned();
        (path, std::fs::read(entry.path()).unwrap())
    });
    files.collect()
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, wanted: impl AsRef<str>) {
    let (text, wanted) = (text.as_ref(), wanted.as_ref());
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

pub fn git(folder: &std::path::Path, words: &[&str]) {
    let ran = std::process::Command::new("git")
        .args(words)
        .current_dir(folder)
        .env_remove("GIT_DIR")
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}
