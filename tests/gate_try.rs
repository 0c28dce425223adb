//! `gate try`.

use serde_json::json;

use crate::support::*;

const GATE: &str = "#!/bin/sh\necho \"saw $(cat \"$1\")\"\n\
    case $(cat \"$1\") in good) ;; stuck) exit 75;; broken) pytest;; slow) sleep 30;; *) exit 1;; esac";

#[test]
fn each_verdict_has_its_word_and_exit_code_and_no_run_is_left() {
    let case = Case::empty();
    case.file("my check.sh", GATE);
    for (output, code, verdict, words) in [
        ("good", 0, "pass", "saw good"),
        ("bad", 1, "reject", "saw bad"),
        ("stuck", 75, "blocked", "saw stuck"),
        ("broken", 2, "fault", "pytest: command not found"),
        ("slow", 2, "timeout", "`timeout` is 2 s"),
    ] {
        case.file("out.md", output);
        let timeout = if output == "slow" { "2" } else { "60" };
        let ran = case.lockgate(&["gate", "try", "my check.sh", "out.md", "--timeout", timeout]);
        assert_eq!((ran.code, ran.stdout.lines().next()), (code, Some(verdict)), "{}", ran.stderr);
        assert_has(&ran.stdout, words);
    }
    assert!(!case.path("home").exists());
}

#[test]
fn a_typed_gate_reads_the_input_folder() {
    let case = Case::empty();
    case.file("g.wasm", TYPED_GATE).file("out", "reject /input/deep/a.txt");
    case.file("given/deep/a.txt", "Say more.");
    let ran = case.lockgate(&["gate", "try", "g.wasm", "out", "--input", "given", "--json"]);
    assert_eq!(
        ran.json()["data"],
        json!({ "verdict": "reject", "text": "Say more.", "denials": [] })
    );
}

#[test]
fn a_gate_in_an_assembly_gets_its_stages_slots_and_a_throwaway_view() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "slots: { notes: Some notes }", "The purpose.");
    case.document("bot/skills/s/SKILL.md", "description: d", "").stage("workdir: sub", "Work.");
    case.in_stage("schema.json", "{}").file("repo/sub/f", "mine").file("repo/sub/.env", "K=1");
    case.sh(
        "gate/01-a.sh",
        "echo $1 $PWD $(ls $SKILLS) $(cat $NOTES f); echo x > f; cat .env; true",
    );
    case.file("n.txt", "noted ").file("out", "{}");
    let gate = format!("{STAGE}/gate/01-a.sh");
    case.lockgate(&["gate", "try", &gate, "out", "--in", "repo"])
        .refused("slot-missing", "--notes");
    let ran = case.lockgate(&["gate", "try", &gate, "out", "--in", "repo", "--notes", "n.txt"]);
    assert_has(ran.ok(), "pass\n  /output/work.json /workspace/sub s noted mine\n");
    assert_has(&ran.stderr, "--reveal sub/.env");
    assert_eq!(case.read("repo/sub/f"), "mine");
}

#[test]
fn what_a_run_would_refuse_is_refused_by_the_path_that_was_typed() {
    let case = Case::empty();
    case.file("out", "x").file("a.py", "#!/usr/bin/env python3\n").file("b.wasm", "no");
    case.file("c.sh", "#!/bin/sh\n").mode("c.sh", 0o644);
    let tried = |gate, output| case.lockgate(&["gate", "try", gate, output]);
    assert_has(
        tried("a.py", "out").refused("not-runnable", "a.py"),
        "lockgate plugin install python3",
    );
    tried("b.wasm", "out").refused("not-runnable", "b.wasm");
    assert_has(tried("c.sh", "out").refused("not-runnable", "c.sh"), "chmod +x");
    tried("absent", "out").refused("path-missing", "absent");
    tried("c.sh", "absent").refused("path-missing", "absent");
}
