//! Each diagnostic of a flow: its code, its place and its line.

mod common;

use common::{World, brief, flow};
use lockgate_flowfile::LaunchConditions;

/// Each row has nodes, which start on line 6, the ids that have a section, and the diagnostics.
#[rustfmt::skip]
const NODES: &[(&str, &str, &str)] = &[
    ("- { id: a, flow: nope, input: input }", "", "unknown-flow a.flow 6"),
    ("- { id: a, flow: broken, input: input }", "", "broken-flow a.flow 6"),
    ("- { id: a, flow: f, input: input }", "", "call-cycle a.flow 6"),
    ("- { id: a, flow: back, input: input }", "", "call-cycle a.flow 6"),
    ("- { id: a, flow: typed, input: input }", "", "flow-input-mismatch a.input 6"),
    ("- { id: a, flow: typed }", "", "missing-key a.input 6"),
    ("- { check: x.sh }", "", "missing-key nodes[1].id 6"),
    ("- id: a\n  check: x.sh\n  reads:\n  - input", "", "unknown-key a.reads 8"),
    ("- { id: a, agent: reader, retry: -1, timeout: 5 }", "a", "key-type a.retry 6, key-type a.timeout 6"),
    ("- { id: a, check: ../x.sh, on-fail: stop }", "", "key-type a.check 6, key-type a.on-fail 6"),
    ("- { id: a, map-from: input, max: 2, do: [] }", "", "key-type a.map-from 6, key-type a.do 6"),
    ("- { id: a, agnet: reader }\n- { id: b, check: x, commit: a }", "a", "node-kind a 6, node-kind b 7"),
    ("- { id: q, agent: reader, output: Question }\n- { id: a, ask: Q, ask-from: q }", "q", "twin-keys a.ask-from 7"),
    ("- { id: a-b, agent: reader }", "a-b", "invalid-id a-b.id 6"),
    ("- { id: item, check: x }\n- { id: loop, check: x }", "", "reserved-id item.id 6, reserved-id loop.id 7"),
    ("- { id: a, check: x }\n- { id: a, check: x }", "", "duplicate-id a.id 7"),
    ("- { id: a, agent: nobody }", "a", "unknown-agent a.agent 6"),
    ("- { id: a, agent: nameless }", "a", "broken-agent a.agent 6"),
    ("- { id: a, agent: blind }", "a", "skills-without-read a.agent 6"),
    ("- { id: a, agent: lost }", "a", "unknown-skill a.agent 6"),
    ("- { id: a, agent: shy }", "a", "skill-hidden a.agent 6"),
    ("- id: a\n  agent: reader\n  reads:\n  - input\n  - b\n- { id: b, check: x }", "a", "unknown-address a.reads 10"),
    ("- { id: m, map: [x], do: [{ id: b, check: x }] }\n- { id: a, ask: Q, reads: [b, item] }", "", "unknown-address a.reads 7, unknown-address a.reads 7"),
    ("- { id: l, loop: true, max: 2, do: [{ id: a, ask: Q, reads: [l.previous.b.output.no] }, { id: b, check: x }] }", "", "unknown-address a.reads 6"),
    ("- { id: a, agent: reader }\n- { id: b, commit: a.output.x }\n- { id: c, commit: a..b }", "a", "invalid-address b.commit 7, invalid-address c.commit 8"),
    ("- { id: a, agent: reader, among: [reader] }", "a", "among-without-from a.among 6"),
    ("- { id: a, agent: reader, output: reader | writer }\n- { id: b, agent-from: a, among: [reader] }", "a b", "among-mismatch b.among 7"),
    ("- { id: a, agent: reader, memory: x, verdict: y }", "a", "unknown-scope a.memory 6, unknown-scope a.verdict 6"),
    ("- { id: a, agent: reader, memory: flow, output: string }\n- { id: b, agent: reader, memory: flow }\n- { id: c, agent: reader, memory: flow, output: number }", "a b c", "memory-output-mismatch c.output 8"),
    ("- { id: l, loop: true, max: 2, carry: { first: input, next: b }, do: [{ id: b, check: x }] }", "", "carry-mismatch l.carry 6"),
    ("- { id: m, map: [x], ledger: m, do: [{ id: a, agent: reader, verdict: m, output: string }] }", "a", "verdict-with-output a.output 6"),
    ("- { id: p, parallel: { x: [{ id: a, agent: writer }], y: [{ id: b, check: x }] } }", "a", "copies-needed p.copies 6"),
    ("- { id: m, map: [x], concurrency: 2, do: [{ id: a, flow: world, input: item }] }", "", "copies-needed m.copies 6"),
    ("- { id: a, check: x, retry: 1 }", "", "retry-refused a.retry 6"),
    ("- { id: m, map: [x], copies: true, do: [{ id: a, commit: item }] }", "", "commit-in-copies a.commit 6"),
    ("- { id: m, map: [x], copies: true, do: [{ id: a, flow: world, input: item }] }", "", "commit-in-copies m/a/save.commit 6"),
    ("- { id: m, map: [x], copies: true, do: [{ id: a, agent: reader, memory: flow }, { id: b, agent: reader, memory: m }] }", "a b", "memory-outside-copies a.memory 6"),
    ("- { id: a, ask: Q, confirm: true, options: [x, y] }\n- { id: b, ask: Q, enough: Stop }", "", "ask-form-conflict a.confirm 6, ask-form-conflict b.enough 7"),
    ("- { id: a, ask: Q, options: [x] }", "", "ask-options-count a.options 6"),
    ("- { id: a, ask: Q, options: [x, { label: x }] }", "", "ask-options-duplicate a.options 6"),
    ("- { id: a, ask: Q, options: [Yes, No], default: Maybe }", "", "ask-default-mismatch a.default 6"),
    ("- { id: plan, agent: reader }", "plna", "section-missing plan 6, section-unknown plna 8"),
    ("- { id: a, agent: reader }", "a a", "section-duplicate a 10"),
    ("- { id: a, check: x }", "a", "section-not-agent a 8"),
    ("- id: a\n  agent: reader\n  output:\n    x: strng\n    y: [a, b]", "a", "schema-invalid a.output 9, schema-invalid a.output 10"),
    ("- { id: a, agent: reader, output: { json-schema: { type: string, pattern: x } } }", "a", "schema-invalid a.output 6"),
    ("- { id: l, loop: 1 + 1 == 2, max: 2, do: [{ id: b, check: x }] }", "", "condition-syntax l.loop 6"),
    ("- { id: l, loop: c.ok, give-up: b.output, max: 2, do: [{ id: b, check: x }] }", "", "condition-unknown-address l.loop 6, condition-type l.give-up 6"),
    ("- { id: a, ask: Q, options: [x, y] }\n- { id: c, choice: [{ when: a.output.answer == 'z', do: [] }], default: [] }", "", "condition-enum-value c.when 7"),
    ("- { id: q, agent: reader, output: Question }\n- { id: a, ask-from: q }\n- { id: c, choice: [{ when: a.output.answer == 'z', do: [] }], default: [] }", "q", "condition-free-string c.when 8"),
    ("- id: a\n  check: x\n  check: y", "", "yaml-syntax  8"),
    ("- id: a\n  check: x\n bad: y", "", "yaml-syntax  8"),
];

fn world() -> World {
    let world = World::new();
    world.flow("broken", "string", "- { id: a }", "");
    world.flow("back", "string", "- { id: a, flow: f, input: input }", "");
    world.flow("typed", "{ n: number }", "- { id: a, check: x }", "");
    world.flow("world", "string", "- { id: save, commit: input }", "");
    world.write("home/agents/nameless.md", "---\ndescription: x\n---\n");
    world.agent("blind", "tools: ls\nskills: tidy");
    world.agent("lost", "skills: tidi");
    world.agent("shy", "skills: [quiet]");
    world.write("home/skills/a/SKILL.md", "---\nname: tidy\ndescription: x\n---\n");
    let quiet = "---\nname: quiet\ndescription: x\ndisable-model-invocation: true\n---\n";
    world.write("home/agents/shy/skills/b/SKILL.md", quiet);
    world
}

#[test]
fn diagnostics_of_nodes() {
    let world = world();
    let wrong = NODES.iter().filter_map(|(nodes, sections, expected)| {
        world.flow("f", "string", nodes, sections);
        let diagnostics = world.diagnostics("f");
        (brief(&diagnostics) != *expected).then(|| format!("{nodes}\n{diagnostics:#?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn diagnostics_of_files() {
    let one = |name| flow(name, "string", "- { id: a, agent: reader }", "");
    let cases = [
        ("f", "Only prose.".into(), "not-a-flow  1"),
        ("f", "---\n---\n".into(), "not-a-flow  1"),
        ("f", one("g") + "## a\nx", "name-mismatch name 2"),
        ("resume", one("resume") + "## a\nx", "reserved-name name 2"),
        ("f", one("f") + "## a\n\n", "section-empty a 8"),
        ("f", one("f") + "\n# Title\n## a\nx", "body-preamble body 9"),
        ("f", one("f") + "## a\n````\n```\n## b\n````\n<tag>\n## c\nx", "section-unknown c 14"),
        (
            "f",
            one("f").replace("input:", "inptu:") + "## a\nx",
            "missing-key input 1, unknown-key inptu 4",
        ),
    ];
    let world = World::new();
    for (name, text, expected) in cases {
        world.write(&format!("home/flows/{name}.md"), &text);
        assert_eq!(brief(&world.diagnostics(name)), expected, "{text}");
    }
    assert_eq!(brief(&world.diagnostics("absent")), "unknown-flow  0");
}

#[test]
fn messages_name_what_was_meant() {
    let world = world();
    for (nodes, words) in [
        ("- { id: a, flow: biuld, input: input }", "Did you mean `build`?"),
        ("- { id: a, flow: back, input: input }", "f -> back -> f"),
        ("- { id: a, flow: broken, input: input }", "broken.md:6 a (node-kind)"),
        ("- { id: a, agent: lost }", "Did you mean `tidy`?"),
        ("- { id: a, check: x, timeuot: 1s }", "Did you mean `timeout`?"),
        ("- { id: a, check: x }\n- { id: b, commit: a.report }", "Did you mean `a.output.report`?"),
    ] {
        world.flow("f", "string", nodes, "");
        let diagnostics = world.diagnostics("f");
        assert!(diagnostics[0].sentence.contains(words), "{diagnostics:?}");
    }
}

#[test]
fn diagnostics_of_the_launch() {
    let world = world();
    let nodes = "- { id: t, check: x.sh }\n\
        - { id: q, ask: Q, reads: [diff] }\n\
        - { id: m, map: [x], copies: true, do: [{ id: r, ask: Q, default: '' }] }\n\
        - { id: c, flow: world, input: input }";
    world.flow("f", "string", nodes, "");
    let checked = world.checked("f");
    let ready = LaunchConditions {
        has_script: &|_| Ok(()),
        has_workspace: true,
        is_repository: true,
        may_commit: true,
        somebody_there: true,
    };
    assert!(checked.diagnostics_at(&ready).is_empty());
    let no_git =
        "not-a-repository q.reads 7, not-a-repository m.copies 8, not-a-repository c/save.commit 9";
    let nowhere = format!("check-script-missing t.check 6, {no_git}");
    for (launch, expected, words) in [
        (
            LaunchConditions { has_script: &|_| Err("gone".into()), ..ready },
            "check-script-missing t.check 6",
            "gone",
        ),
        (
            LaunchConditions { may_commit: false, ..ready },
            "git-port-missing c/save.commit 9",
            "--allow-commit",
        ),
        (
            LaunchConditions { somebody_there: false, ..ready },
            "unattended-ask q.ask 7",
            "`default`",
        ),
        (LaunchConditions { is_repository: false, ..ready }, no_git, "--in"),
        (LaunchConditions { has_workspace: false, ..ready }, &nowhere, "--in"),
    ] {
        let diagnostics = checked.diagnostics_at(&launch);
        assert_eq!(brief(&diagnostics), expected);
        assert!(
            diagnostics.iter().all(|diagnostic| diagnostic.sentence.contains(words)),
            "{diagnostics:?}"
        );
    }
}
