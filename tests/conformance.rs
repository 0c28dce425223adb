//! The format's public corpus. Set `LOCKGATE_CONFORMANCE` to a folder with `accept/` and `refuse/`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::*;

#[test]
#[ignore = "needs the corpus, at LOCKGATE_CONFORMANCE"]
fn every_case_of_the_corpus_passes() {
    let corpus = std::env::var_os("LOCKGATE_CONFORMANCE").expect("LOCKGATE_CONFORMANCE is not set");
    let corpus = PathBuf::from(corpus);
    let cases = ["accept", "refuse"].into_iter().flat_map(|kind| {
        corpus.join(kind).read_dir().unwrap().map(move |entry| (kind, entry.unwrap().path()))
    });
    let results: Vec<_> =
        cases.map(|(kind, source)| (source.clone(), compare(kind, &source))).collect();
    let failures: Vec<_> =
        results.iter().filter(|(_, (seen, expected))| seen != expected).collect();
    assert!(!results.is_empty() && failures.is_empty(), "(seen, expected): {failures:#?}");
    writeln!(std::io::stderr(), "{} conformance cases agree", results.len()).unwrap();
}

/// What `assembly check` says, and what it should.
fn compare(kind: &str, source: &Path) -> (Vec<String>, Vec<String>) {
    let case = Case::empty();
    let prepare = r#"cp -RP "$1/." . && chmod -R u+w . && if [ -f prepare ]; then sh prepare; fi"#;
    let mut shell = Command::new("sh");
    assert!(
        shell
            .args(["-c", prepare, "sh"])
            .arg(source)
            .current_dir(case.path(""))
            .status()
            .unwrap()
            .success()
    );
    let mut command = case.command(&["assembly", "check"]);
    command
        .args(shlex::split(&case.read("invocation")).unwrap())
        .args(["--json", "--limit", "200"]);
    let ran = case.run(command.env("PATH", "/usr/bin").env("HOME", "/nowhere"));
    let expected: Vec<Value> = case
        .read("expected.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let (code, seen) = match kind {
        "accept" => (0, ran.json()["data"]["stages"].clone()),
        _ => (2, ran.json()["error"]["details"]["faults"].clone()),
    };
    let spelt = |rows: &[Value]| match kind {
        "accept" => rows.iter().map(Value::to_string).collect(),
        _ => Vec::from_iter(
            rows.iter()
                .map(|fault| format!("{} {}", fault["code"], fault["path"]))
                .collect::<BTreeSet<_>>(),
        ),
    };
    (
        seen.as_array().filter(|_| ran.code == code).map_or(vec![ran.stderr], |rows| spelt(rows)),
        spelt(&expected),
    )
}
