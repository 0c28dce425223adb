//! What a guest cannot reach. Every canary is a file or a loopback socket of the test's own.

use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

const GATE_CAPTURE: &str = "stages/01-work/1/1/checks/gate.txt";

/// Has a gate try each line, and asserts that every one fails and the output is untouched.
fn gate_fails_at(case: &Case, lines: &[&str]) -> Ran {
    let request = format!("read /output/work.txt\nwrite /tmp/own x\n{}", lines.join("\n"));
    let ran = case.in_stage("gate.wasm", PROBE).start_with(&request, writes("mine"), &[]);
    assert_eq!(ran.ok(), "mine");
    assert_has(ran.read(GATE_CAPTURE), "work.txt: ok \"mine\"\nwrite /tmp/own x: ok");
    for line in lines {
        assert_has(ran.read(GATE_CAPTURE), format!("{line}: failed"));
    }
    ran
}

#[test]
fn a_gate_cannot_change_what_it_judges() {
    let ran = gate_fails_at(
        &Case::new(),
        &[
            "write /output/work.txt forged",
            "truncate /output/work.txt",
            "remove /output/work.txt",
            "rename /output/work.txt /tmp/moved",
            "rename /input/request.txt /output/work.txt",
            "link /output/work.txt /tmp/alias",
            "write /tmp/../output/work.txt forged",
            "write /input/request.txt forged",
        ],
    );
    let denials = &ran.events("denied")[0]["denials"];
    assert_has(denials.to_string(), r#"{"target":"/output/work.txt","why":"it is read-only"}"#);
}

#[test]
fn a_gate_cannot_read_outside_its_slots() {
    let outside = tempfile::tempdir().unwrap();
    let canary = outside.path().join("canary").display().to_string();
    std::fs::write(&canary, "CANARY").unwrap();
    let lines = [
        format!("read {canary}"),
        format!("read ../../../../../..{canary}"),
        format!("read /input/../../../..{canary}"),
        format!("write {canary} changed"),
        "read ../bot/ASSEMBLY.md".into(),
    ];
    gate_fails_at(&Case::new(), &lines.each_ref().map(String::as_str));
    assert_eq!(std::fs::read_to_string(canary).unwrap(), "CANARY");
}

#[test]
fn a_gate_cannot_open_a_socket_or_make_a_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let lines = [format!("connect {address}"), format!("post http://{address}/")];
    let ran = gate_fails_at(&Case::new(), &lines.each_ref().map(String::as_str));
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    let denials = ran.events("denied")[0].to_string();
    assert_has(&denials, "a socket");
    assert_has(&denials, format!("http://{address}/"));
}

#[test]
fn a_gate_sees_its_slots_and_no_host_variable() {
    let case = Case::new();
    case.in_stage("gate.wasm", PROBE);
    let ran = case.run(case.scripted("args\nenv", writes("out"), &[]).env("HOST_ONLY", "CANARY"));
    let id = ran.folder.as_ref().unwrap().file_name().unwrap().display();
    let expected = format!(
        "[\"/output/work.txt\"]\nPWD=/workspace\nINPUT=/input\nOUTPUT=/output/work.txt\nTMP=/tmp\n\
         SKILLS=/skills\nTMPDIR=/tmp\nBOT_RUN_ID={id}\n"
    );
    assert_eq!(ran.read(GATE_CAPTURE), expected);
}

#[test]
fn an_agent_cannot_find_its_gate_or_the_home_even_when_they_are_shared() {
    let case = Case::new();
    case.sh("gate.sh", "# GATE-CANARY")
        .file("home/config.yaml", "# HOME-CANARY")
        .file("notes", "A-CANARY");
    for shared in [".", "bot", "home"] {
        let look =
            bash("grep -rh '[A-Z]-CANARY' /workspace /input /skills /script /tmp 2>/dev/null");
        let ran = case.start_with("go", json!([look, write("out"), "done"]), &["--in", shared]);
        let seen = &ran.said("tool")[0];
        assert_eq!(seen.contains("A-CANARY"), shared == ".", "{seen}");
        assert!(!seen.contains("GATE-") && !seen.contains("HOME-"), "{seen}");
    }
}

#[test]
fn a_directory_inside_the_assembly_or_the_runs_cannot_be_shared() {
    let case = Case::new();
    case.file("home/runs/.keep", "");
    for shared in ["bot/flows", STAGE, "home/runs"] {
        case.start_with("go", writes("x"), &["--in", shared]).refused("path-missing", shared);
    }
}

#[test]
fn the_agent_cannot_write_its_input_its_skills_or_beside_its_output() {
    let case = Case::new();
    case.document("bot/skills/s/SKILL.md", "description: A skill", "");
    let paths = ["$INPUT/request.txt", "$SKILLS/s/SKILL.md", "/output/other.txt", "/etc/x", "/x"];
    let tries = paths.map(|path| call("write", json!({ "path": path, "content": "x" })));
    let ran = case.start([tries.as_slice(), &[write("out"), json!("done")]].concat().into());
    assert_eq!(
        ran.said("tool").iter().filter(|result| result.starts_with('!')).count(),
        paths.len()
    );
    assert!(ran.events("files").is_empty());
}

#[test]
fn tmp_max_bytes_counts_holes_and_is_named() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "tmp-max-bytes: 1000", "").in_stage("gate.wasm", PROBE);
    case.start_with("write-at /tmp/a 999", writes("out"), &[]).ok();
    let reason = case.start_with("write-at /tmp/a 1000", writes("out"), &[]).ended(2, "fault");
    assert_has(&reason, "the limit of 1000 bytes on $TMP (tmp-max-bytes)");
    assert_has(
        case.start_with("write-at big 9000000000", writes("out"), &[]).ended(2, "fault"),
        "4 GiB",
    );
}

#[test]
fn a_guests_text_cannot_drive_the_terminal() {
    let case = Case::new();
    case.sh("gate.sh", r"printf 'a\033[2Jb\302\233c'; exit 75");
    let ran = case.start(writes("out"));
    assert_has(&ran.stderr, r"blocked: a\u{1b}[2Jb\u{9b}c");
    for words in [
        ["run", "show", "last"].as_slice(),
        &["run", "events", "last"],
        &["run", "events", "last", "-j"],
    ] {
        assert!(!case.lockgate(words).ok().contains(['\u{1b}', '\u{9b}']));
    }
}
