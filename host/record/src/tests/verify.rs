use std::path::PathBuf;

use super::*;
use crate::{RunWriter, Verification};

/// Writes and seals a flow's run that has `lines` between its start and its cancellation.
fn sealed(runs: &Path, lines: &[Value]) -> PathBuf {
    let writer = RunWriter::create(runs).unwrap();
    let request = writer.keep("request.txt", &b"Go."[..]).unwrap();
    let request = with(json!(request), json!({ "via": "argument" }));
    let start = with(flow_start("r"), json!({ "request": request }));
    writer.write("notes.txt", b"A note.").unwrap();
    for entry in entries(&[&[start], lines].concat()) {
        writer.append(entry.at.as_ref(), entry.event).unwrap();
    }
    writer.seal_with(None, entries(&[cancelled()]).remove(0).event).unwrap();
    writer.folder().into()
}

fn problems(folder: &Path) -> Vec<String> {
    let problems = Verification::of(&Run::read(folder)).unwrap().problems;
    problems.iter().map(|(path, problem)| format!("{path} {problem}")).collect()
}

fn external_call() -> Value {
    event("a", "external_call", json!({ "tool": "lookup" }))
}

#[test]
fn a_cancelled_run_with_an_external_call_is_whole() {
    let runs = tempfile::tempdir().unwrap();
    let folder = sealed(runs.path(), &[stage_start("a", 1), external_call()]);
    let verified = Verification::of(&Run::read(&folder)).unwrap();
    assert_eq!((verified.files, verified.problems.len()), (3, 0));
}

#[test]
fn each_file_that_was_added_altered_or_removed_is_named() {
    let runs = tempfile::tempdir().unwrap();
    let folder = sealed(runs.path(), &[]);
    fs::write(folder.join("extra.txt"), "").unwrap();
    fs::write(folder.join("request.txt"), "Stop.").unwrap();
    fs::remove_file(folder.join("notes.txt")).unwrap();
    assert_eq!(
        problems(&folder),
        ["extra.txt was added", "notes.txt is missing", "request.txt was altered"]
    );
}

#[test]
fn a_call_outside_its_stage_and_a_lost_child_are_named() {
    let runs = tempfile::tempdir().unwrap();
    let folder = sealed(runs.path(), &[child_start("each", 1, "a"), external_call()]);
    assert_eq!(
        problems(&folder),
        ["record.jsonl has line 3 out of place", "stages/each/1/1/subflows/1 is missing"]
    );
}
