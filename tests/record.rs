//! What a run leaves behind, however it ends.

use std::os::unix::fs::PermissionsExt;
use std::process::Child;

use serde_json::json;

use crate::support::*;

const SHA256_OF_A: &str = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb";
const SHA256_OF_B: &str = "3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d";

#[test]
fn the_record_has_reads_and_writes_with_hashes_and_no_host_path() {
    let case = Case::new();
    case.file("repo/read", "a")
        .file("repo/changed", "a")
        .file("repo/gone", "b")
        .file("repo/judged", "b");
    case.sh("gate.sh", "cat judged changed; echo x > discarded");
    let work = bash("cat read; printf b > changed; rm gone; echo x > brief; rm brief");
    let repo = case.path("repo").display().to_string();
    let ran = case.start_with("go", json!([work, write("out"), "done"]), &["--in", &repo]);
    let files = &ran.events("files")[0];
    let read = json!([
        { "path": "/workspace/judged", "sha256": SHA256_OF_B },
        { "path": "/workspace/read", "sha256": SHA256_OF_A },
    ]);
    let changed = json!([
        { "path": "/workspace/changed", "before": SHA256_OF_A, "after": SHA256_OF_B },
        { "path": "/workspace/gone", "before": SHA256_OF_B, "after": null },
    ]);
    assert_eq!((&files["read"], &files["changed"]), (&read, &changed));
    assert_eq!(ran.read(&format!("files/{SHA256_OF_B}")), "b");
    assert_eq!(ran.lines("record.jsonl")[0]["record"], 1);
    assert_eq!(ran.read("assembly/ASSEMBLY.md"), case.read("bot/ASSEMBLY.md"));
    for (path, bytes) in files_under(ran.folder.as_ref().unwrap()) {
        assert_eq!(
            String::from_utf8_lossy(&bytes).contains("a case "),
            path == "host.json",
            "{path}"
        );
    }
}

#[test]
fn each_guest_call_has_its_own_recorded_clock_and_seed() {
    let case = Case::new();
    let ran = case.in_stage("gate.wasm", PROBE).start_with("now", writes("out"), &[]);
    let calls = ran.events("guest_call");
    let seeds: std::collections::HashSet<_> =
        calls.iter().map(|call| call["seed"].as_str()).collect();
    assert_eq!(seeds.len(), calls.len());
    let gate = calls.last().unwrap();
    assert_eq!((&gate["guest"], &gate["stage"]), (&json!("gate.wasm"), &json!("01-work")));
    let seconds = gate["clock_ms"].as_u64().unwrap() / 1000;
    assert_eq!(ran.read("stages/01-work/1/1/checks/gate.txt"), format!("now: ok {seconds}\n"));
}

#[test]
fn runs_and_the_cache_are_owner_only_in_an_open_home() {
    let case = Case::new();
    case.file("home/config.yaml", "").mode("home", 0o755).in_stage("stage.wasm", PROBE);
    let mut command = case.scripted("write /output/work.txt x", json!([]), &[]);
    let ran = case.run(command.env("XDG_CACHE_HOME", case.path("cache")));
    assert_has(&ran.stderr, "Compiling flows/main/01-work/stage.wasm");
    let compiled = case.path("cache/lockgate").read_dir().unwrap().next().unwrap().unwrap().path();
    for folder in [ran.folder.unwrap(), compiled.clone()] {
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    assert!(!case.run(&mut command).stderr.contains("Compiling"));
    std::fs::set_permissions(compiled, PermissionsExt::from_mode(0o777)).unwrap();
    assert_has(case.run(&mut command).stderr, "others can write to it");
}

/// Starts a run whose second stage waits in its gate, and returns once it is there.
fn waiting_run(case: &Case) -> Child {
    case.document("bot/flows/main/00-first.md", "", "First.");
    case.sh("gate.sh", "sleep 1000").sh("failure.sh", "true");
    let replies =
        json!([write("sealed"), "done", bash("echo x > $TMP/f"), write("draft"), "done", "done"]);
    case.spawn_until(replies, "record.jsonl", r#""guest":"gate.sh""#)
}

#[test]
fn a_signal_ends_the_run_with_a_whole_record_and_no_failure_hook() {
    for (name, code) in [("HUP", 129), ("INT", 130), ("TERM", 143)] {
        let case = Case::new();
        let ran = case.signalled(waiting_run(&case), name);
        ran.ended(code, "signal");
        assert_eq!(ran.column("signal", "name"), json!([format!("SIG{name}")]));
        assert_eq!(ran.column("stage_end", "judged"), json!([true, false]));
        assert!(ran.events("hook").is_empty());
        let left = files_under(&case.path("home/runs"));
        assert!(!left.keys().any(|path| path.contains("scratch") || path.ends_with(".lock")));
    }
}

#[test]
fn a_signal_during_a_failure_hook_ends_the_run_but_not_the_stage() {
    let case = Case::new();
    case.sh("stage", "exit 1").sh("failure", "sleep 1000");
    let ran =
        case.signalled(case.spawn_until(json!([]), "record.jsonl", r#""guest":"failure""#), "INT");
    ran.ended(130, "signal");
    assert_eq!(ran.column("stage_end", "cause"), json!(["rejected"]));
}

#[test]
fn a_killed_run_is_crashed_and_keeps_what_it_sealed() {
    let case = Case::new();
    let child = waiting_run(&case);
    let state = || case.lockgate(&["run", "list", "--json"]).json()["data"][0]["state"].clone();
    assert_eq!(state(), "running");
    case.signalled(child, "KILL");
    assert_eq!(state(), "crashed");
    assert_eq!(case.lockgate(&["run", "output", "last", "00-first"]).ok(), "sealed");
    assert_eq!(case.lockgate(&["run", "output", "last"]).code, 1);
}

#[test]
fn a_damaged_run_is_never_read_as_success() {
    let case = Case::new();
    let ran = case.start(writes("out"));
    let (folder, record) = (ran.folder.clone().unwrap(), ran.read("record.jsonl"));
    std::fs::write(folder.join("stages/01-work/1/1/output.txt"), "forged").unwrap();
    let output = case.lockgate(&["run", "output", "last", "--raw"]);
    assert_eq!((output.code, output.stdout.as_str()), (5, ""));

    let damaged = [
        (record.trim_end().to_owned(), "crashed"),
        (record.replace("\"record\":1", "\"record\":2"), "bad-version"),
        (record.replacen("\n", "\noops\n", 1), "bad-record"),
        (String::new(), "incomplete"),
    ];
    for (text, state) in damaged {
        std::fs::write(folder.join("record.jsonl"), text).unwrap();
        let row = &case.lockgate(&["run", "list", "-j"]).json()["data"][0];
        assert_eq!((&row["state"], &row["cause"]), (&json!(state), &json!(null)));
    }
}
