//! Instances share a pool of address space, and no run can tell.

use std::process::Command;

use serde_json::json;

use crate::support::*;

/// A gate that traps unless its memory is as new, and then scribbles on its data and its heap.
/// The heap is larger than the part that the pool wipes in place.
fn scribbler(more_fields: &str) -> Vec<u8> {
    let text = format!(
        r#"(module (memory (export "memory") 160) {more_fields} (data (i32.const 0) "\07")
          (func $scribble (param $at i32) (param $new i32)
            (if (i32.ne (i32.load (local.get $at)) (local.get $new)) (then unreachable))
            (i32.store (local.get $at) (i32.const 42)))
          (func (export "_start") (local $at i32)
            (call $scribble (i32.const 0) (i32.const 7))
            (loop $pages
              (local.set $at (i32.add (local.get $at) (i32.const 4096)))
              (call $scribble (local.get $at) (i32.const 0))
              (br_if $pages (i32.lt_u (local.get $at) (i32.const 10000000))))))"#
    );
    wat::parse_str(text).unwrap()
}

fn scribbling(more_fields: &str) -> Case {
    let case = Case::new();
    for number in 0..5 {
        case.in_stage(&format!("gate/{number}.wasm"), scribbler(more_fields));
    }
    case
}

#[test]
fn no_call_sees_the_memory_of_the_one_before() {
    let ran = scribbling("").start(writes("x"));
    assert_eq!((ran.ok(), ran.events("gate_start").len()), ("x", 5));
}

#[test]
fn a_guest_with_more_tables_than_the_pool_takes_still_runs() {
    assert_eq!(scribbling(&"(table 1 funcref)".repeat(8)).start(writes("x")).ok(), "x");
}

#[test]
fn more_guests_than_the_pool_has_places_run_at_once() {
    let case = Case::flow();
    case.tree(&[("ASSEMBLY.md", "timeout: 120|"), ("flows/main/1-all/PARALLEL.md", "|")]);
    let meet = "until [ $(ls | wc -l) = 40 ]; do sleep 0.2; done; echo > $OUTPUT";
    for half in ["a", "b"] {
        let folder = format!("flows/main/1-all/{half}");
        case.tree(&[(&format!("{folder}/1-all/PARALLEL.md"), "|")]);
        for branch in (0..20).map(|number| format!("{half}{number}")) {
            case.program(&format!("{folder}/1-all/{branch}"), &format!("touch {branch}; {meet}"));
        }
        case.program(&format!("{folder}/2-end"), "echo > $OUTPUT");
    }
    case.program("flows/main/2-end", "ls | wc -l > $OUTPUT");
    assert_eq!(case.start(json!([])).ok(), "40\n");
}

#[test]
fn a_process_with_limited_mappings_keeps_them_for_its_guests() {
    let case = Case::flow();
    case.program("flows/main/1-work", "echo x > $OUTPUT");
    // A guest with this limit runs outside the pool. 133 GiB would hold the pool, but not both.
    let start = case.scripted("go", json!([]), &["--max-memory", "5GiB"]);
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -v $((133 << 20)) && exec \"$@\"", "sh"]);
    limited.arg(start.get_program()).args(start.get_args()).current_dir(case.path(""));
    limited.envs(start.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert_eq!(case.run(&mut limited).ok(), "x\n");
}
