//! A dry run's script.

mod common;

use common::{World, brief};
use lockgate_flowfile::{Answers, Checked, ErrorKind};
use serde_json::json;

const NODES: &str = "\
- id: m
  map: [x, y]
  do:
  - id: l
    loop: judge.output.approved
    max: 2
    ledger: l
    do: [{ id: say, agent: reader, retry: 1 }, { id: judge, agent: reader, verdict: l }]
- { id: p, parallel: { a: [{ id: t, check: x }], b: [{ id: q, ask: Q, options: [x, y] }] } }
- { id: c, flow: sub, input: input }";

fn checked() -> Checked {
    let world = World::new();
    world.flow("sub", "string", "- { id: n, agent: reader, output: [number] }", "n");
    world.flow("f", "string", NODES, "say judge");
    world.checked("f")
}

#[test]
fn diagnostics_of_a_script() {
    let checked = checked();
    for (script, expected) in [
        ("", ""),
        ("m/l/say: [a, b, c, { fail: schema }]\nc: [[1]]\np/b/q: { fail: stopped }", ""),
        ("say: a\nm/l: a", "answer-unknown-node say 1, answer-unknown-node m/l 2"),
        (
            "m[1]/l/say: a\np/a/q: a",
            "answer-unknown-node m[1]/l/say 1, answer-unknown-node p/a/q 2",
        ),
        ("m[3]/l#1/say: a", "answer-past-max m[3]/l#1/say 1"),
        ("m[1]/l#1/say: [a, b, c]", "answer-past-max m[1]/l#1/say 1"),
        ("m/l/say: [a, b, c, d, e]", "answer-past-max m/l/say 1"),
        ("m/l/say:\n- a\n- 1", "answer-off-schema m/l/say 3"),
        ("p/a/t: { passed: true }", "answer-off-schema p/a/t 1"),
        ("p/b/q: { answered: false }", "answer-off-schema p/b/q 1"),
        ("p/b/q: { answered: true }", "answer-off-schema p/b/q 1"),
        ("m/l/say: { fail: no-tool }", "answer-fail-kind m/l/say 1"),
        ("p/b/q: { fail: timeout }", "answer-fail-kind p/b/q 1"),
        ("c/n: [[1]]\nc: { fail: child }", "answer-flow-overlap c 2"),
    ] {
        let diagnostics =
            Answers::check(&checked, "a.yaml", script.as_bytes()).err().unwrap_or_default();
        assert_eq!(brief(&diagnostics), expected, "{script}");
    }
    let diagnostics = Answers::check(&checked, "a.yaml", b"say: a").err().unwrap();
    assert!(diagnostics[0].sentence.ends_with("Did you mean `m/l/say`?"), "{diagnostics:?}");
}

#[test]
fn a_path_wins_and_iterations_share_a_list_but_items_do_not() {
    let script = json!({
        "m/l/say": ["one", {"fail": "timeout"}],
        "m[2]/l#2/say": "exact",
        "m/l/judge": {"approved": true, "resolved": ["o1", {"id": "o2", "how": "fixed"}]},
    });
    let mut answers = Answers::check(&checked(), "a.json", script.to_string().as_bytes()).unwrap();
    for (path, address, expected) in [
        ("m[1]/l#1/say", "m/l/say", Some(Ok(json!("one")))),
        ("m[2]/l#1/say", "m/l/say", Some(Ok(json!("one")))),
        ("m[1]/l#2/say", "m/l/say", Some(Err(ErrorKind::Timeout))),
        ("m[1]/l#2/say", "m/l/say", None),
        ("m[2]/l#2/say", "m/l/say", Some(Ok(json!("exact")))),
        (
            "m[1]/l#1/judge",
            "m/l/judge",
            Some(Ok(json!({"approved": true, "resolved": ["o1", "o2"]}))),
        ),
        ("c", "c", None),
    ] {
        assert_eq!(answers.next(path, address), expected, "{path}");
    }
}
