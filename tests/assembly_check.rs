//! `assembly check`: each refusal, the rows, and the limits.

use serde_json::{Value, json};

use crate::support::*;

const HOME: &str = "intelligences: { default: { provider: p, model: m, reasoning: low } }";
const WORK: &str = "|Work.";
const SH: &str = "#!/bin/sh\n";
const FAN: &str = "items: i\nsubflow: s\nwidth: 1\nmax-items: 2|";

type Files<'a> = &'a [(&'a str, &'a str)];

fn check(case: &Case, words: &[&str]) -> Value {
    case.file("home/config.yaml", HOME)
        .lockgate(&[&["assembly", "check", "-j"], words].concat())
        .json()
}

/// The faults as `code path`, with `flows/main/` left off.
fn faults(case: &Case, words: &[&str]) -> String {
    let faults =
        check(case, words)["error"]["details"]["faults"].as_array().cloned().unwrap_or_default();
    let spelt = faults.iter().map(|fault| format!("{} {}", fault["code"], fault["path"]));
    spelt.collect::<Vec<_>>().join(", ").replace('"', "").replace("flows/main/", "")
}

/// Each row's files go into a flow that ends in a sound stage. A path that starts with `/` is from
/// the root, and any other from the flow.
#[track_caller]
fn assert_faults(rows: &[(Files, &str)]) {
    for (files, expected) in rows {
        let case = Case::flow();
        case.tree(&[("flows/main/9-last.md", WORK)]);
        for (path, content) in *files {
            case.tree(&[(
                &path.strip_prefix('/').map_or(format!("flows/main/{path}"), Into::into),
                content,
            )]);
        }
        assert_eq!(faults(&case, &["./bot/main"]), *expected, "{files:?}");
    }
}

#[test]
fn sentinels_and_frontmatter() {
    assert_faults(&[
        (&[("1-a/gate.sh", SH)], "sentinel-missing 1-a"),
        (&[("/flows/other/1-a.md", WORK)], "sentinel-missing flows/other"),
        (&[("1-a/STAGE.md", WORK), ("1-a/LOOP.md", "|")], "sentinel-duplicate 1-a"),
        (&[("DESCEND.md", "|")], "sentinel-duplicate flows/main"),
        (&[("1-a/loop.md", "|"), ("1-a/junk", "")], "sentinel-unknown 1-a/loop.md"),
        (&[("1-a/FLOW.md", "|")], "sentinel-unknown 1-a/FLOW.md"),
        (&[("1-a.md", "|<!-- only this -->")], "body-missing 1-a.md"),
        (&[("1-a.md", "No fence.")], "frontmatter-invalid 1-a.md"),
        (&[("1-a.md", "- a list|x")], "frontmatter-invalid 1-a.md"),
        (&[("1-a.md", "retries: 1\nretries: 2\nodd: 1|x")], "frontmatter-invalid 1-a.md"),
        (&[("1-a.md", "access: {}|x")], "key-unknown 1-a.md"),
        (&[("FLOW.md", "|")], "key-missing FLOW.md"),
        (
            &[("FLOW.md", "description: \"a\\nb\"\nworkdir: x|")],
            "value-invalid FLOW.md, key-unknown FLOW.md",
        ),
        (
            &[("1-a.md", "timeout: '5'|x"), ("2-b.md", "workdir: a/../..|x")],
            "value-invalid 1-a.md, value-invalid 2-b.md",
        ),
        (&[("1-a.md", "intelligence: other|x")], "intelligence-unresolved 1-a.md"),
        (
            &[
                ("/flows/unrun/FLOW.md", "description: d|"),
                ("/flows/unrun/1-a.md", "intelligence: other|x"),
            ],
            "",
        ),
        (
            &[("/flows/d/DESCEND.md", "description: d\nmax-depth: 12|"), ("/flows/d/1-a.md", WORK)],
            "value-invalid flows/d/DESCEND.md",
        ),
    ]);
}

#[test]
fn stage_folders() {
    let stage = ("1-a/STAGE.md", WORK);
    let program = ("1-a/stage.sh", SH);
    assert_faults(&[
        (&[stage, ("1-a/schema.json", "{}"), ("1-a/schema.md", "")], "schema-duplicate 1-a"),
        (&[stage, ("1-a/schema.json", r#"{"type": 1}"#)], "schema-invalid 1-a/schema.json"),
        (
            &[stage, ("1-a/schema.json", r#"{"$ref": "file:///other.json"}"#)],
            "schema-invalid 1-a/schema.json",
        ),
        (&[stage, ("1-a/schema.md", "n: number|")], "schema-invalid 1-a/schema.md"),
        (&[stage, ("1-a/schema.yaml", "")], "entry-unknown 1-a/schema.yaml"),
        (&[stage, ("1-a/gate.sh", SH), ("1-a/gate/a", SH)], "gate-conflict 1-a"),
        (&[stage, ("1-a/gate.py", SH), ("1-a/gate.sh", SH)], "gate-conflict 1-a"),
        (
            &[stage, ("1-a/gate/notes", "text"), ("1-a/gate/README.md", "")],
            "not-runnable 1-a/gate/notes",
        ),
        (&[stage, ("1-a/skills/s/x", "")], "skill-invalid 1-a/skills/s"),
        (&[stage, ("1-a/skills/s/SKILL.md", "name: s|")], "key-missing 1-a/skills/s/SKILL.md"),
        (
            &[stage, ("1-a/subflows/", ""), ("skills", "")],
            "folder-empty 1-a/subflows, entry-unknown skills",
        ),
        (&[stage, program, ("1-a/stage.wasm", "")], "hook-duplicate 1-a/stage.wasm"),
        (
            &[("1-a/STAGE.md", "|# Checklist\n- a"), program, ("1-a/subflows/", "")],
            "entry-unknown 1-a/STAGE.md, entry-unknown 1-a/subflows",
        ),
    ]);
}

#[test]
fn containers() {
    let repeat = ("1-c/LOOP.md", "repeat: 2|");
    let parallel = ("1-c/PARALLEL.md", "|");
    let choose = ("1-c/CHOOSE.md", "|- `a` one\n- `b` two");
    let (a, b, step) = (("1-c/a.md", WORK), ("1-c/b.md", WORK), ("1-c/1-s.md", WORK));
    assert_faults(&[
        (&[choose, a], "alternative-mismatch 1-c/CHOOSE.md"),
        (&[choose, a, b, ("1-c/c/1-s.md", WORK)], "alternative-mismatch 1-c/c"),
        (&[("1-c/CHOOSE.md", "|- `a`"), a], "chooser-invalid 1-c"),
        (&[("1-c/CHOOSE.md", "|"), a, b], "body-missing 1-c/CHOOSE.md"),
        (&[choose], "folder-empty 1-c"),
        (&[choose, a, ("1-c/b/", "")], "folder-empty 1-c/b"),
        (&[choose, a, ("1-c/2-b.md", WORK)], "branch-numbered 1-c/2-b.md"),
        (&[("1-c/PARALLEL.md", "|Words."), a], "body-unexpected 1-c/PARALLEL.md"),
        (&[("1-c/PARALLEL.md", "width: 33|"), a], "value-invalid 1-c/PARALLEL.md"),
        (&[parallel, ("1-c/a/PARALLEL.md", "|"), ("1-c/a/x.md", WORK)], "tail-container 1-c/a"),
        (
            &[parallel, ("1-c/a/1-l/LOOP.md", "repeat: 1|"), ("1-c/a/1-l/1-s.md", WORK)],
            "tail-container 1-c/a/1-l",
        ),
        (&[parallel, a, ("1-c/a/STAGE.md", WORK)], "input-collision 9-last.md"),
        (
            &[repeat, step, ("1-c/gate.sh", SH), ("1-c/schema.md", "")],
            "container-check 1-c/gate.sh, container-check 1-c/schema.md",
        ),
        (&[("1-c/LOOP.md", "repeat: 2|## Checklist\n- x"), step], "container-check 1-c/LOOP.md"),
        (&[("1-c/LOOP.md", "repeat: 2\nworkdir: x|"), step], "key-unknown 1-c/LOOP.md"),
        (&[repeat, step, ("1-c/subflows/", "")], "entry-unknown 1-c/subflows"),
        (
            &[repeat, step, ("1-c/0-l/LOOP.md", "repeat: 2|"), ("1-c/0-l/1-t.md", WORK)],
            "loop-nested 1-c/0-l",
        ),
        (&[repeat, ("1-c/1-request.md", WORK)], "input-collision 1-c/1-request.md"),
        (
            &[choose, a, b, ("2-l/LOOP.md", "repeat: 2|"), ("2-l/1-b.md", WORK)],
            "input-collision 2-l/1-b.md",
        ),
        (
            &[
                ("1-c/LOOP.md", "repeat: 2|Again?"),
                ("1-c/1-p/STAGE.md", "|"),
                ("1-c/1-p/stage", SH),
            ],
            "body-unexpected 1-c/LOOP.md",
        ),
    ]);
    let case = Case::new();
    case.tree(&[("flows/main/0-c/PARALLEL.md", "|")]);
    (0..33).for_each(|branch| _ = case.tree(&[(&format!("flows/main/0-c/b{branch}.md"), WORK)]));
    assert_eq!(faults(&case, &["./bot/main"]), "value-invalid 0-c/PARALLEL.md");
}

#[test]
fn fan_outs() {
    let helper = [("subflows/s/FLOW.md", "description: d|"), ("subflows/s/1-a.md", WORK)];
    let lister = [("1-l/STAGE.md", WORK), ("1-l/schema.json", "{}")];
    let with = |more: Files<'static>| [&helper, &lister, more].concat();
    assert_faults(&[
        (&with(&[("2-f/FANOUT.md", FAN), ("2-f/README.md", "")]), ""),
        (&with(&[("0-f/FANOUT.md", FAN)]), "value-invalid 0-f/FANOUT.md"),
        (&with(&[("2-t.md", WORK), ("3-f/FANOUT.md", FAN)]), "value-invalid 3-f/FANOUT.md"),
        (
            &with(&[("2-f/FANOUT.md", FAN), ("3-p/PARALLEL.md", "|"), ("3-p/a.md", WORK)]),
            "value-invalid 2-f/FANOUT.md",
        ),
        (&with(&[("10-f/FANOUT.md", FAN)]), "tail-container 10-f"),
        (&with(&[("subflows/s/0-f/FANOUT.md", FAN)]), "sentinel-unknown subflows/s/0-f/FANOUT.md"),
        (
            &with(&[("2-p/PARALLEL.md", "|"), ("2-p/f/FANOUT.md", FAN)]),
            "sentinel-unknown 2-p/f/FANOUT.md",
        ),
        (&with(&[("2-f/FANOUT.md", FAN), ("2-f/1-a.md", WORK)]), "entry-unknown 2-f/1-a.md"),
        (
            &with(&[("2-f/FANOUT.md", "items: i\nsubflow: s\nwidth: 3\nmax-items: 2|")]),
            "value-invalid 2-f/FANOUT.md",
        ),
        (
            &with(&[("2-f/FANOUT.md", "items: i\nsubflow: s\nwidth: 1\nretries: 2|")]),
            "key-missing 2-f/FANOUT.md, key-unknown 2-f/FANOUT.md",
        ),
        (
            &with(&[("2-f/FANOUT.md", "items: i\nsubflow: s\nwidth: 1\nmax-items: 1|Words.")]),
            "body-unexpected 2-f/FANOUT.md",
        ),
        (&[&lister, [("2-f/FANOUT.md", FAN)].as_slice()].concat(), "value-invalid 2-f/FANOUT.md"),
    ]);
}

#[test]
fn structure_and_the_root() {
    let manifest = |keys| ("/ASSEMBLY.md", keys);
    assert_faults(&[
        (&[("09-a.md", WORK)], "number-duplicate 9-last.md"),
        (&[("a.md", WORK), ("notes.txt", "")], "number-missing a.md, entry-unknown notes.txt"),
        (&[("1234567890-a.md", WORK)], "number-invalid 1234567890-a.md"),
        (
            &[
                (".hidden/STAGE.md", ""),
                ("README.md", ""),
                ("/LICENSE", ""),
                ("/flows/README.md", ""),
            ],
            "",
        ),
        (&[("LICENSE", ""), ("/data/x", "")], "entry-unknown data, entry-unknown LICENSE"),
        (&[manifest("folders: [data, absent]|"), ("/data/ASSEMBLY.md", "")], ""),
        (&[manifest("strict: false|"), ("/Makefile", "")], ""),
        (
            &[manifest("strict: no|"), ("/Makefile", "")],
            "value-invalid ASSEMBLY.md, entry-unknown Makefile",
        ),
        (&[manifest("folders: [flows]|")], "value-invalid ASSEMBLY.md"),
        (&[manifest("folders: [data]|"), ("/data", "")], "value-invalid ASSEMBLY.md"),
        (&[manifest("slots: { kb: d }|")], "slot-missing --kb"),
        (&[manifest("slots: { kb: d, KB: d }|")], "slot-reserved ASSEMBLY.md"),
        (&[manifest("slots: { tmp: d }|")], "slot-reserved ASSEMBLY.md"),
        (&[manifest("slots: { script: d }|")], "slot-reserved ASSEMBLY.md"),
        (&[manifest("slots: { a-b: d }|")], "slot-reserved ASSEMBLY.md"),
        (&[manifest("slots: { bot_home: d }|")], "slot-reserved ASSEMBLY.md"),
    ]);
    let case = Case::flow();
    case.link("bot/flows/main/1-a.md", "FLOW.md");
    assert_eq!(faults(&case, &["./bot/main"]), "symlink 1-a.md");
    std::fs::remove_file(case.path("bot/ASSEMBLY.md")).unwrap();
    assert_has(faults(&case, &["./bot/main"]), "assembly-incomplete ASSEMBLY.md");
}

#[test]
fn the_command_line() {
    let case = Case::new();
    case.tree(&[("subflows/main/FLOW.md", "description: d|"), ("subflows/main/1-a.md", WORK)]);
    assert_eq!(faults(&case, &["./bot/main"]), "");
    assert_eq!(faults(&case, &["./bot"]), "input-collision subflows/main");
    assert_eq!(faults(&case, &["./bot/main", "--timeout"]), "request-invalid --timeout");
    assert_eq!(faults(&case, &["./bot/main", "--intelligence"]), "request-invalid --intelligence");
    assert_eq!(faults(&case, &["./bot/main", "--verbose"]), "key-unknown --verbose");
    assert_eq!(faults(&case, &["a/../b"]), "request-invalid a/../b");
    case.tree(&[("main/ASSEMBLY.md", "|")]);
    assert_eq!(faults(&case, &["./bot/main"]), "request-invalid ./bot/main");
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let doubling: String =
        (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
    let case = Case::new();
    case.stage(&format!("k0: &k0 x\n{doubling}"), "Work.");
    assert_has(
        case.lockgate(&["assembly", "check", "./bot/main"])
            .refused("limit-exceeded", "flows/main/01-work/STAGE.md"),
        "aliases",
    );
    case.stage(&format!("# {}", "x".repeat(1 << 20)), "Work.");
    assert_has(
        case.lockgate(&["assembly", "check", "./bot/main"])
            .refused("limit-exceeded", "flows/main/01-work/STAGE.md"),
        "1 MiB",
    );
    std::fs::File::create(case.path("bot/flows/big")).unwrap().set_len(1 << 40).unwrap();
    assert_has(
        case.lockgate(&["assembly", "check", "./bot/main"]).refused("limit-exceeded", "flows/big"),
        "256 MiB",
    );
}

#[test]
fn nesting_as_deep_as_paths_allow_is_checked_planned_and_run() {
    let case = Case::flow();
    let mut folder = "flows/main/1-c".to_owned();
    // Each level takes two bytes of the 4,096 that a path has.
    while folder.len() < 3800 {
        case.tree(&[
            (&format!("{folder}/CHOOSE.md"), "|- `a`\n- `b`"),
            (&format!("{folder}/b.md"), WORK),
        ]);
        folder += "/a";
    }
    case.tree(&[(&format!("{folder}.md"), WORK), ("flows/main/2-end.md", WORK)]);
    let levels = folder.matches("/a").count();
    assert_eq!(check(&case, &["./bot/main"])["summary"]["matched"], 2 * levels + 3);
    assert_has(case.lockgate(&["assembly", "plan", "./bot/main", "--mermaid"]).ok(), "2-end");
    let select = call("select", json!({ "name": "a", "reason": "deeper" }));
    let replies =
        [vec![select; levels], vec![write("deep"), json!("done"), write("out"), json!("done")]]
            .concat();
    assert_eq!(
        case.start_with("go", replies.into(), &["--json"]).json()["data"]["output"]["content"],
        "out"
    );
}

#[test]
fn rows_come_a_page_at_a_time_and_a_program_has_no_model() {
    let case = Case::flow();
    (1..=24).for_each(|number| _ = case.program(&format!("flows/main/{number}-s{number}"), "true"));
    let first = check(&case, &["./bot/main"]);
    let second = check(&case, &["./bot/main", "--after", first["page"]["next"].as_str().unwrap()]);
    let row = &second["data"]["stages"][0];
    assert_eq!(
        (&row["stage"], &row["files"]),
        (&json!("20-s20"), &json!(["STAGE.md", "stage.sh"]))
    );
    assert_eq!(
        Vec::from_iter(row["options"].as_object().unwrap().keys()),
        ["timeout", "retries", "local-context"]
    );
    assert_eq!(
        case.start(json!([])).events("run_start")[0]["assembly_hash"],
        first["data"]["hash"]
    );
}

#[test]
fn a_flow_that_calls_itself_says_how_it_differs_as_a_child() {
    let case = Case::empty();
    case.tree(&[
        ("ASSEMBLY.md", "|"),
        ("flows/d/DESCEND.md", "description: d\nmax-depth: 2|"),
        ("flows/d/1-a.md", WORK),
    ]);
    let row = &check(&case, &["./bot/d", "--retries", "0"])["data"]["stages"][1];
    assert_eq!(
        (&row["input"], &row["child_input"]),
        (&json!(["request.txt"]), &json!(["request.<runtime>"]))
    );
    assert_eq!(
        [&row["options"]["retries"]["from"], &row["child_options"]["retries"]["from"]],
        ["command", "default"]
    );
}
