//! The operator's budgets for a whole run. Hitting one is a fault that names its flag.

use serde_json::{Value, json};

use crate::support::*;

/// A stage whose agent calls `count` children at once, each an agent that does `work`.
fn parent(case: &Case, count: usize, work: Value) -> Value {
    case.tree(&[("subflows/s/FLOW.md", "description: d|"), ("subflows/s/1-child.md", "|Work.")]);
    let calls = vec![json!({ "flow": "s", "input": "x" }); count];
    json!({ "01-work": [call("subflow", json!({ "calls": calls })), write("x"), "done"], "1-child": work })
}

#[test]
fn tokens_end_the_run_and_no_further_request_is_made() {
    let (case, server) = (Case::new(), Server::new([(); 9].map(|()| Answer::write("x"))));
    case.file("home/lockgate.yaml", "limits:\n  max-tokens: 250\n");
    assert_has(server.start(&case, "go").ended(2, "fault"), "250 on tokens (--max-tokens)");
    assert_eq!(server.bodies().len(), 3);
}

#[test]
fn a_child_that_spends_the_budget_ends_its_parent_too() {
    for (flags, work, words) in [
        (["--max-turns", "4"], vec![write("x"); 9].into(), "4 on model replies (--max-turns)"),
        (["--max-stages", "2"], writes("x"), "2 on stage runs (--max-stages)"),
        (["--deadline", "2"], json!([bash("sleep 200")]), "2 s on time (--deadline)"),
        (
            ["--max-disk", "1MiB"],
            json!([bash("seq 400000 > a"), write("x"), "done"]),
            "1 MiB on the run's files (--max-disk)",
        ),
    ] {
        let case = Case::new();
        case.file("home/lockgate.yaml", "limits: { max-turns: 99, max-disk: 1GB, deadline: 1h }");
        let ran = case.start_with("go", parent(&case, 2, work), &flags);
        assert_has(ran.ended(2, "fault"), words);
    }
}

#[test]
fn with_one_seat_children_take_turns_and_their_parent_does_not_block_them() {
    let case = Case::new();
    let alone = bash("[ -e busy ] && echo clash >> clashes; touch busy; sleep 0.05; rm busy");
    let ran = case.start_with(
        "go",
        parent(&case, 4, json!([alone, write("x"), "done"])),
        &["--max-agents", "1"],
    );
    assert_eq!(ran.ok(), "x");
    assert_eq!(ran.column("subflow_call", "cause"), json!(vec!["success"; 4]));
    assert!(ran.events("changes").is_empty(), "{}", ran.stderr);
}

#[test]
fn memory_is_capped_for_each_guest_and_for_all() {
    let case = Case::new();
    case.in_stage("gate.wasm", PROBE);
    case.start_with("allocate 600", writes("x"), &["--max-memory", "1GiB"]).ok();
    for flag in ["--max-memory", "--max-total-memory"] {
        assert_has(
            case.start_with("allocate 70", writes("x"), &[flag, "64MiB"]).ended(2, "fault"),
            flag,
        );
    }
}

#[test]
fn empty_files_and_the_record_count_against_the_disk() {
    let case = Case::new();
    case.in_stage("gate.wasm", PROBE);
    let flags = ["--max-disk", "1MiB"];
    assert_has(
        case.start_with("make-files 300", writes("x"), &flags).ended(2, "fault"),
        "--max-disk",
    );
    case.in_stage("success.wasm", PROBE);
    assert_has(case.start_with("flood 2", writes("x"), &flags).ended(2, "fault"), "--max-disk");
}

#[test]
fn an_agent_that_overfills_tmp_ends_its_stage() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "tmp-max-bytes: 1000", "");
    let ran = case.start(json!([bash("seq 1000 > $TMP/a"), write("x"), "done"]));
    assert_has(ran.ended(2, "fault"), "tmp-max-bytes");
}

#[test]
fn a_compile_that_takes_too_long_is_killed_before_the_run() {
    let case = Case::new();
    let slow = "(func (param i32) (loop (br_if 0 (local.get 0))))".repeat(30_000);
    let module =
        format!(r#"(module (memory (export "memory") 1) {slow} (func (export "_start")))"#);
    case.in_stage("gate.wasm", wat::parse_str(module).unwrap());
    let ran = case.start_with("go", writes("x"), &["--max-compile-time", "50ms"]);
    assert_has(ran.refused("limit-exceeded", "flows/main/01-work/gate.wasm"), "--max-compile-time");
}

#[test]
fn a_budget_that_means_nothing_is_refused() {
    let case = Case::new();
    for flags in [["--max-agents", "0"], ["--max-disk", "lots"], ["--deadline", "soon"]] {
        let ran = case.start_with("go", writes("x"), &flags);
        assert_eq!((ran.code, &ran.folder), (2, &None));
        assert_has(ran.stderr, flags[0]);
    }
    case.file("home/lockgate.yaml", "limits: { max-token: 5 }");
    assert_has(case.start(writes("x")).stderr, "max-token");
}

#[test]
fn changes_too_big_for_a_stages_record_end_the_run_but_are_not_lost() {
    let case = Case::new();
    case.file("repo/a", "").in_stage("stage.wasm", PROBE);
    let request = "resize a 700000\nwrite /output/work.txt x";
    let ran = case.start_with(request, json!([]), &["--in", "repo", "--max-disk", "1MiB"]);
    assert_has(ran.ended(2, "fault"), "--max-disk");
    case.lockgate(&["run", "apply", "last"]).ok();
    assert_eq!(case.read("repo/a").len(), 700_000);
}
