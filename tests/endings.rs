//! What each way for a guest to end means for a gate, a hook, a program stage and a tool.

use serde_json::json;

use crate::support::*;

/// Each way to break, as the probe's request, and what the reason says of it.
const BREAKAGES: [(&str, &str); 5] = [
    ("exit 126", "exit 126"),
    ("exit 127", "exit 127"),
    ("panic", "crashed"),
    ("allocate 600", "the limit of 512 MiB on memory"),
    ("flood 17", "the limit of 16 MiB on output"),
];
const SLOW: [&str; 2] = ["spin", "sleep 100000"];
const HOOKS: [&str; 2] = ["before.wasm", "success.wasm"];

/// Runs a stage that has the probe as `file`.
fn probing(file: &str, request: &str) -> Ran {
    let flags: &[&str] = if SLOW.contains(&request) { &["--timeout", "2"] } else { &[] };
    let replies = json!([write("out"), "done", "done", "done"]);
    Case::new().in_stage(file, PROBE).start_with(request, replies, flags)
}

fn trapping(file: &str) -> Ran {
    let module = r#"(module (memory (export "memory") 1) (func (export "_start") unreachable))"#;
    Case::new().in_stage(file, wat::parse_str(module).unwrap()).start(writes("out"))
}

#[test]
fn exit_0_passes_a_gate_and_goes_on_from_a_hook() {
    for file in ["gate.wasm"].iter().chain(&HOOKS) {
        assert_eq!(probing(file, "print noise\nexit 0").ok(), "out", "{file}");
    }
}

#[test]
fn exit_0_sends_a_programs_output_to_the_checks() {
    let ran = probing("stage.wasm", "print noise\nwrite /output/work.txt made");
    assert_eq!(ran.ok(), "made");
    assert_has(ran.read("stages/01-work/1/1/program.txt"), "noise");
    assert!(ran.events("turn").is_empty());
    assert_has(probing("stage.wasm", "exit 0").ended(1, "exhausted"), "Nothing was written");

    let case = Case::new();
    case.sh("stage.sh", "echo x > $OUTPUT").sh("gate", "echo no good; exit 1");
    let ran = case.start(json!([]));
    assert_eq!(ran.ended(1, "exhausted"), "no good\n");
    assert_eq!(ran.events("program").len(), 1);
}

#[test]
fn exit_75_with_output_blocks_a_gate_or_a_program_and_rejects_for_a_hook() {
    for (file, cause) in [
        ("gate.wasm", "blocked"),
        ("stage.wasm", "blocked"),
        (HOOKS[0], "rejected"),
        (HOOKS[1], "rejected"),
    ] {
        let ran = probing(file, "print the registry is down\nexit 75");
        assert_eq!(ran.ended(1, cause), "the registry is down\n");
        assert!(ran.events("sent_back").is_empty());
    }
}

#[test]
fn a_silent_75_is_an_ordinary_failure() {
    assert_has(probing("gate.wasm", "exit 75").ended(1, "exhausted"), "gave no reason");
    assert_has(probing("stage.wasm", "exit 75").ended(1, "rejected"), "exited with code 75");
}

#[test]
fn another_exit_code_sends_back_for_a_gate_and_rejects_otherwise() {
    let ran = probing("gate.wasm", "print not yet\nexit 3");
    assert_eq!(ran.ended(1, "exhausted"), "not yet\n");
    assert_eq!(ran.column("sent_back", "retry"), json!([1, 2]));
    for file in ["stage.wasm"].iter().chain(&HOOKS) {
        assert_eq!(probing(file, "print no\nexit 3").ended(1, "rejected"), "no\n");
    }
}

#[test]
fn a_broken_gate_hook_or_program_is_a_fault() {
    for file in ["gate.wasm", "stage.wasm"].iter().chain(&HOOKS) {
        for (request, words) in BREAKAGES {
            let reason = probing(file, request).ended(2, "fault");
            assert_has(&reason, words);
            assert_has(&reason, format!("01-work/{file}"));
        }
        assert_has(trapping(file).ended(2, "fault"), "unreachable");
    }
}

#[test]
fn an_endless_loop_and_a_long_sleep_end_a_gate_at_the_timeout() {
    for request in SLOW {
        assert_has(probing("gate.wasm", request).ended(2, "timeout"), "gate.wasm ran out of time");
    }
}

#[test]
fn a_hook_out_of_time_exits_2() {
    for (file, request) in HOOKS.into_iter().zip(SLOW) {
        assert_has(probing(file, request).ended(2, "timeout"), file);
    }
}

#[test]
fn a_program_out_of_time_exits_1() {
    for request in SLOW {
        assert_has(
            probing("stage.wasm", request).ended(1, "timeout"),
            "stage.wasm ran out of time",
        );
    }
}

#[test]
fn a_script_that_loops_or_sleeps_ends_at_the_timeout() {
    for script in ["while true; do :; done", "sleep 100000"] {
        let ran = Case::new().stage("timeout: 1", "").sh("stage.sh", script).start(json!([]));
        ran.ended(1, "timeout");
    }
}

/// What the agent is told of each command. The stage must go on after all of them.
fn tool_results(commands: &[serde_json::Value]) -> Vec<String> {
    let replies = [commands, &[write("out"), json!("done")]].concat();
    let ran = Case::new().start(replies.into());
    assert_eq!(ran.ok(), "out");
    ran.said("tool")[..commands.len()].to_vec()
}

#[test]
fn an_exit_code_is_a_tools_result() {
    let results = tool_results(&[bash("echo a"), bash("echo b; exit 75"), bash("echo c; exit 3")]);
    assert_eq!(results, ["a\n", "b\n[Exit code 75.]", "c\n[Exit code 3.]"]);
}

#[test]
fn a_broken_tool_is_an_error_for_the_agent() {
    let results = tool_results(&[
        bash("exit 126"),
        bash("no-such-program"),
        bash("x=0123456789abcdef; while true; do x=$x$x; done"),
        bash("x=$(seq 1 200000); while true; do echo \"$x\"; done"),
    ]);
    for (result, words) in
        results.iter().zip(["126", "127", "512 MiB on memory", "16 MiB on output"])
    {
        assert!(result.starts_with('!'), "{result}");
        assert_has(result, words);
    }
}

#[test]
fn a_tool_out_of_time_is_an_error_for_the_agent() {
    let slow = |command| call("bash", json!({ "command": command, "timeout": 0.5 }));
    for result in tool_results(&[slow("sleep 1000"), slow("while true; do :; done")]) {
        assert_eq!(result, "![The tool ran out of time.]");
    }
}

#[test]
fn a_tool_cannot_outlast_the_agents_clock() {
    let ran = Case::new().stage("timeout: 1", "Work.").start(json!([bash("sleep 1000"), "done"]));
    assert_has(ran.ended(1, "timeout"), "The agent ran out of time");
}

#[test]
fn blocked_arrives_from_every_kind_of_gate_and_a_relative_path_means_pwd() {
    let module = wat::parse_str(include_str!("fixtures/blocked.wat")).unwrap();
    let gates: [(&str, &[u8]); 4] = [
        ("gate.sh", b"#!/bin/sh\ncat note.txt\nexit 75\n"),
        ("gate.wasm", &module),
        ("gate.wasm", PROBE),
        ("gate.wasm", TYPED_GATE),
    ];
    for (name, gate) in gates {
        for (keys, note) in [("", "at the root"), ("workdir: sub", "in the workdir")] {
            let case = Case::new();
            case.stage(keys, "Work.").in_stage(name, gate);
            case.file("repo/note.txt", "at the root").file("repo/sub/note.txt", "in the workdir");
            let ran = case.start_with(
                "read note.txt\nexit 75",
                writes("blocked note.txt"),
                &["--in", "repo"],
            );
            assert_has(ran.ended(1, "blocked"), note);
        }
    }
}

#[test]
fn a_typed_gate_rejects_passes_and_faults() {
    let case = Case::new();
    case.in_stage("gate.wasm", TYPED_GATE);
    let ran =
        case.start(json!([write("reject /input/request.txt"), "done", write("pass"), "done"]));
    assert_eq!(ran.ok(), "pass");
    assert!(ran.said("user")[1].ends_with("\n\nthe request"));
    assert_has(case.start(writes("nonsense")).ended(2, "fault"), "no verdict for nonsense");
}

#[test]
fn a_module_whose_heap_is_all_of_its_memory_does_not_write_over_the_adapter() {
    let module = r#"(module
        (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
        (memory (export "memory") 1)
        (func $sbrk (result i32) (return (i32.shl (memory.size) (i32.const 16))))
        (func (export "_start")
            (drop (call $sizes (i32.const 0) (i32.const 4)))
            (memory.fill (i32.const 0) (i32.const 255) (call $sbrk))
            (drop (call $sizes (i32.const 0) (i32.const 4)))))"#;
    Case::new().in_stage("gate.wasm", wat::parse_str(module).unwrap()).start(writes("out")).ok();
}
