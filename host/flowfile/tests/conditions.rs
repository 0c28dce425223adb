//! Conditions: which are refused, and what the others come to.

mod common;

use common::World;
use lockgate_flowfile::{BoundValue, Kind};
use serde_json::json;

const INPUT: &str =
    "{ n: number, s: string, e: a | b, note?: string, l: [{ v: number, w?: number }] }";

/// Returns `true`, `false`, `error`, or the code that the condition is refused with. In the flow,
/// the node `bad` has failed, and `say` gave a text.
fn outcome(world: &World, condition: &str) -> String {
    let nodes = format!(
        "- {{ id: bad, check: x }}\n- {{ id: say, agent: reader }}\n\
         - {{ id: c, choice: [{{ when: {}, do: [] }}], default: [] }}",
        json!(condition)
    );
    world.flow("f", INPUT, &nodes, "say");
    let checked = match world.catalogue().check("f") {
        Ok(checked) => checked,
        Err(diagnostics) => return diagnostics[0].code.to_string(),
    };
    let Kind::Choice { cases, .. } = &checked.flow.nodes[2].kind else { panic!("no choice") };
    let lookup = |word: &str| match word {
        "input" => Some(BoundValue::Plain(
            json!({"n": 2, "s": "né", "e": "a", "l": [{"v": 1}, {"v": 2, "w": 5}]}),
        )),
        "bad" => Some(BoundValue::Node(
            json!({"ok": false, "error": {"kind": "timeout", "message": ""}}),
        )),
        _ => None,
    };
    cases[0].when.holds(&lookup).map_or("error".into(), |holds| holds.to_string())
}

#[test]
fn conditions() {
    let deep = format!("{}true{}", "(".repeat(100), ")".repeat(100));
    let chain = format!("true{}", " == true".repeat(240));
    let endless = format!("{}true{}", "[1, 2, 3, 4].all(x, ".repeat(15), ")".repeat(15));
    let cases: [(&str, &[&str]); 8] = [
        (
            "true",
            &[
                "input.n == 2.0 && input.n > -1 && input.n <= 2e0",
                "size(input.s) == 2 && input.l.size() == 2 && input.s == 'n\\u00e9' && input.s < \"z\"",
                "input.e in ['a'] && !(input.e in [])",
                "true || false && false",
                "bad.output.passed || true",
                "!bad.ok && bad.error.kind == 'timeout'",
                "!has(input.note) && has(input.s) && has(bad.error) && !has(bad.output)",
                "input.l.exists(x, x.w == 5)",
                "input.l.all(x, input.l.exists(y, y.v >= x.v))",
                &chain,
            ],
        ),
        (
            "false",
            &[
                "bad.ok && bad.output.passed",
                "bad.output.passed && false",
                "input.l.all(x, x.w == 0)",
                "[1, 2] != [1.0, 2]",
            ],
        ),
        (
            "error",
            &[
                "bad.output.passed",
                "bad.output.passed && true",
                "false || !bad.output.passed",
                "input.note == ''",
                "has(bad.output.passed)",
                "input.l.all(x, x.w == 5)",
                &endless,
            ],
        ),
        (
            "condition-syntax",
            &[
                "",
                "input.n + 1 > 2",
                "bad.ok ? true : false",
                "input.s.contains('n')",
                "input.l[0].v == 1",
                "input.n = 2",
                "has(input)",
                "(true",
                "'open",
                "input.note == null",
                "true true",
                "да",
                "size(",
                "'\\u12'",
                "1.",
                "[1].all(",
            ],
        ),
        (
            "condition-unknown-address",
            &["nope.ok", "input.nope", "diff == ''", "c.ok", "[1].all(x, true) && x == 1"],
        ),
        (
            "condition-type",
            &[
                "input.n",
                "input.n == '2'",
                "say == 'x'",
                "size(input.n) > 0",
                "1 in input.s",
                "true < false",
                "[1, 'a'] == []",
                "input.l.all(x, x.v)",
            ],
        ),
        (
            "condition-enum-value",
            &["'c' != input.e", "input.e in ['a', 'c']", "bad.error.kind == 'slow'"],
        ),
        ("limit-exceeded", &[&deep, &"!".repeat(100_000)]),
    ];
    let world = World::new();
    for (expected, conditions) in cases {
        for condition in conditions {
            assert_eq!(outcome(&world, condition), expected, "{condition}");
        }
    }
}
