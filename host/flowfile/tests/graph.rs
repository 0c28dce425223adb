//! What a valid flow becomes, and the values that its schemas and addresses deal in.

mod common;

use common::World;
use lockgate_flowfile::{BoundValue, Kind, Pick, Resolution};
use serde_json::json;

const ROUTE: &str = "---
name: route
description: Sends a request to whoever suits it, then sums up
input: string
nodes:
  - id: sort
    agent: planner
    reads: [input]
    output: { who: scout | reviewer, job: string }
  - id: work
    agent-from: sort.output.who
    among: [scout, reviewer]
    reads: [sort.output.job]
  - id: sum
    agent: synthesiser
    reads: [input, work]
---

## sort
Say who should take this.

### Hint
Prefer the scout.

## work
Carry out the job.

## sum
Tell what came of it.
";

#[test]
fn a_flow_that_picks_its_agent() {
    let world = World::new();
    world.write("project/.pi/flows/route.md", ROUTE);
    let checked = world.checked("route");
    assert_eq!(checked.flow.file, ".pi/flows/route.md");
    assert_eq!(
        Vec::from_iter(checked.agents.keys()),
        ["planner", "reviewer", "scout", "synthesiser"]
    );
    let [sort, work, _] = &checked.flow.nodes[..] else { panic!("not three nodes") };
    assert_eq!(sort.output.to_string(), "{ who: scout | reviewer, job: string }");
    assert_eq!(work.line, Some(10));
    let (Kind::Agent(sort), Kind::Agent(work)) = (&sort.kind, &work.kind) else {
        panic!("no turns")
    };
    assert_eq!(sort.prose, "Say who should take this.\n\n### Hint\nPrefer the scout.");
    assert!(
        matches!(&work.agent, Pick::From { address, .. } if address.to_string() == "sort.output.who")
    );
}

#[test]
fn a_carry_is_what_its_sides_share_and_calls_are_listed_with_their_flows() {
    let checked = World::new().checked("build-attended");
    let nodes = checked.nodes();
    let (deliver, flows) = nodes.iter().find(|(node, _)| node.id == "deliver").unwrap();
    assert_eq!(Vec::from_iter(flows.iter().map(|flow| &flow.name)), ["build-attended", "build"]);
    let Kind::Loop(deliver) = &deliver.kind else { panic!("no loop") };
    let shared = &deliver.carry.as_ref().unwrap().shared;
    assert_eq!(shared.narrow(json!([{"id": "o1", "text": "fix"}])), json!([{"text": "fix"}]));
}

#[test]
fn schemas_say_where_a_value_is_off() {
    let long = "{ json-schema: { type: object, required: [n], properties: \
        { n: { type: integer, description: How many }, k: { enum: [a, b] } } } }";
    let question = json!({"question": "?", "options": [{"label": "x"}]});
    let world = World::new();
    for (schema, value, expected) in [
        ("{ a: [number], b?: x | y }", json!({"a": [1.5]}), ""),
        ("{ a: [number] }", json!({"a": [1, "2"]}), "`a[1]` must be a number, and is \"2\"."),
        ("{ a: { b: boolean } }", json!({"a": {}}), "`a.b` is missing."),
        ("{ a: string }", json!({"z": 1}), "The value takes no field `z`. Its fields: `a`."),
        ("Question", question, "`options` must be a list of 2 to 4, and is a list of 1."),
        (long, json!({"n": 1, "k": "c"}), "`k` must be one of `a`, `b`, and is \"c\"."),
    ] {
        world.flow("f", schema, "- { id: a, check: x }", "");
        assert_eq!(world.checked("f").flow.input.check(&value).err().unwrap_or_default(), expected);
    }
    let told = world.checked("f").flow.input.json_schema();
    assert_eq!(told["properties"]["n"], json!({"type": "integer", "description": "How many"}));
    assert_eq!(told["required"], json!(["n"]));
}

#[test]
fn addresses_find_values_failures_and_gaps() {
    let world = World::new();
    let nodes = "- { id: t, check: x }\n\
        - { id: p, parallel: { a: [{ id: c, ask: Q, options: [x, y] }], b: [{ id: d, check: x }] } }";
    let failed = json!({"ok": false, "error": {"kind": "timeout", "message": "slow"}});
    let branches = json!({"a": {"ok": true, "output": {"answered": false}}, "b": failed});
    let lookup = |word: &str| {
        Some(BoundValue::Node(if word == "t" {
            failed.clone()
        } else {
            json!({"ok": true, "output": branches})
        }))
    };
    for (address, expected) in [
        ("p", Resolution::Value(branches.clone())),
        ("p.output.a.output.answer", Resolution::Absent),
        ("p.output.b.output.passed", Resolution::Failed(failed.clone())),
        ("t", Resolution::Failed(failed.clone())),
        ("t.error.kind", Resolution::Value(json!("timeout"))),
    ] {
        world.flow(
            "f",
            "string",
            &format!("{nodes}\n- {{ id: z, ask: Q, reads: [{address}] }}"),
            "",
        );
        let checked = world.checked("f");
        let Kind::Ask(ask) = &checked.flow.nodes[2].kind else { panic!("no ask") };
        assert_eq!(ask.reads[0].read(&lookup), expected, "{address}");
    }
}
