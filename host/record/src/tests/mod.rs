//! Tests of the read model, on records that are written out here.

mod history;
mod outline;
mod search;
mod session;
mod summary;
mod verify;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::{Attempt, Entry, RECORD_FILE, Run, Summary};

fn at(stage: &str) -> Attempt {
    Attempt { stage: stage.into(), repeat: None, retry: 1 }
}

/// `line` with the members of `more` added or replaced.
fn with(mut line: Value, more: Value) -> Value {
    line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    line
}

/// An event of the first attempt of `stage`.
fn event(stage: &str, name: &str, fields: Value) -> Value {
    with(json!({ "stage": stage, "retry": 1, "event": name }), fields)
}

fn run_start(id: &str) -> Value {
    json!({
        "record": 1, "event": "run_start", "runtime": "test", "run": id, "assembly": "bot",
        "assembly_hash": "", "installation_id": "",
        "request": { "path": "request.txt", "sha256": "", "bytes": 0, "via": "argument" },
    })
}

fn flow_start(id: &str) -> Value {
    with(run_start(id), json!({ "flow_file": true }))
}

fn ending(cause: &str) -> Value {
    json!({ "exit": u8::from(cause != "success"), "cause": cause })
}

fn run_end(cause: &str) -> Value {
    with(json!({ "event": "run_end" }), ending(cause))
}

/// The ending of a run that a library caller cancelled. No `signal` event comes before it.
fn cancelled() -> Value {
    with(
        run_end("signal"),
        json!({ "exit": 130, "reason": "The run was cancelled.", "stopped": true }),
    )
}

fn stage_start(stage: &str, order: u64) -> Value {
    let fields =
        json!({ "order": order, "received": [], "options": [], "slots": {}, "skills": [] });
    event(stage, "stage_start", fields)
}

fn stage_end(stage: &str, order: u64, cause: &str) -> Value {
    event(stage, "stage_end", with(json!({ "order": order }), ending(cause)))
}

fn turn_without_counts(stage: &str) -> Value {
    event(stage, "turn", json!({ "provider": "p", "model": "m", "stop": "stop" }))
}

fn turn(stage: &str, input: u64, output: u64) -> Value {
    let counts = json!({ "input": input, "output": output, "cache_read": 0, "cache_write": 0, "total": input + output });
    with(turn_without_counts(stage), counts)
}

fn gate(stage: &str, exit: Option<u8>) -> Value {
    let fields = json!({ "check": "gate", "file": "flows/main/gate.sh", "exit": exit, "capture": "gate.txt" });
    event(stage, "check", fields)
}

fn child_start(stage: &str, call: u32, item: &str) -> Value {
    event(stage, "child_start", json!({ "call": call, "flow": "worker", "item": item }))
}

/// The lines, each one second after the one before it.
fn timed(lines: &[Value]) -> impl Iterator<Item = Value> {
    let time = |second| json!({ "ts": format!("2027-01-05T09:00:{second:02}.000Z") });
    lines.iter().enumerate().map(move |(second, line)| with(line.clone(), time(second)))
}

fn entries(lines: &[Value]) -> Vec<Entry> {
    timed(lines).map(|line| serde_json::from_value(line).unwrap()).collect()
}

fn fold(lines: &[Value]) -> Summary {
    let mut summary = Summary::default();
    entries(lines).iter().for_each(|entry| summary.add(entry));
    summary
}

fn write_log(path: &Path, lines: &[Value]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, timed(lines).map(|line| format!("{line}\n")).collect::<String>()).unwrap();
}

/// Writes a record into `folder`, and reads the run back.
fn stored(folder: &Path, lines: &[Value]) -> Run {
    write_log(&folder.join(RECORD_FILE), lines);
    let run = Run::read(folder);
    assert_eq!(run.problem, None);
    run
}

/// A run whose stage `plan` passed, and whose fan-out `each` failed at the second of its two items.
fn failed_fanout(folder: &Path) -> Run {
    let passed = [
        run_start("root"),
        stage_start("work", 3),
        turn("work", 10, 1),
        stage_end("work", 4, "success"),
        run_end("success"),
    ];
    let hook = json!({ "hook": "failure", "exit": 3, "capture": "hook.txt", "sha256": "" });
    let failed = [
        run_start("root"),
        stage_start("work", 5),
        turn("work", 20, 2),
        gate("work", Some(1)),
        event("work", "hook", hook),
        stage_end("work", 6, "exhausted"),
        event("work", "run_end", ending("exhausted")),
    ];
    stored(&folder.join(at("each").child_folder(1)), &passed);
    stored(&folder.join(at("each").child_folder(2)), &failed);
    let done = with(json!({ "concurrent": 1, "selected": "b" }), ending("exhausted"));
    stored(
        folder,
        &[
            run_start("root"),
            stage_start("plan", 1),
            turn("plan", 100, 0),
            stage_end("plan", 2, "success"),
            child_start("each", 1, "a"),
            child_start("each", 2, "b"),
            event("each", "fanout_done", done),
            event("each", "run_end", ending("exhausted")),
        ],
    )
}
