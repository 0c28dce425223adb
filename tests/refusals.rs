//! Bad input gets a refusal that names the file and the fix, and leaves no run.

use serde_json::json;

use crate::support::*;

#[test]
fn a_program_that_cannot_run_is_refused_before_the_run() {
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let programs: [(&str, Vec<u8>, &str); 10] = [
        ("gate.wasm", b"not wasm".into(), "not valid WebAssembly"),
        ("gate.wasm", PROBE[..PROBE.len() / 2].into(), "not valid WebAssembly"),
        (
            "gate.wasm",
            wat(r#"(component (import "acme:db/query" (instance (export "q" (func)))))"#),
            "acme:db/query",
        ),
        ("gate.wasm", wat(r#"(module (import "env" "system" (func)))"#), "`system` from `env`"),
        ("gate.wasm", wat("(component)"), "not a WASI command or a Lockgate gate"),
        ("before.wasm", TYPED_GATE.into(), "not a WASI command."),
        ("gate", b"\x7FELF\x02\x01\x01".into(), "native program"),
        ("gate.py", b"#!/usr/bin/env python3\n".into(), "no interpreter `python3`"),
        ("gate.sh", b"\xEF\xBB\xBF#!/bin/sh\n".into(), "byte-order mark"),
        ("gate.sh", b"#!/bin/sh\r# It always fails.\rexit 1\r".into(), "a lone CR"),
    ];
    for (name, bytes, words) in programs {
        let case = Case::new();
        case.in_stage(name, bytes).mode(&format!("{STAGE}/{name}"), 0o755);
        assert_has(
            case.start(writes("x")).refused("not-runnable", &format!("flows/main/01-work/{name}")),
            words,
        );
    }
}

#[test]
fn a_malformed_assembly_shows_every_fault_with_its_line() {
    let case = Case::new();
    case.stage("retries: 1\ntimout: 5", "Work.").document(
        "bot/flows/main/02-next/Stage.md",
        "",
        "Next.",
    );
    let ran = case.start(writes("x"));
    assert_has(
        ran.refused("key-unknown", "flows/main/01-work/STAGE.md"),
        "STAGE.md:3\n  `timout` is not a key here. Did you mean `timeout`?",
    );
    assert_has(
        ran.refused("sentinel-unknown", "flows/main/02-next/Stage.md"),
        "Did you mean `STAGE.md`?",
    );
    let error = &case.start_with("go", json!([]), &["--json"]).json()["error"];
    assert_eq!(
        (&error["cause"], &error["operation"]),
        (&json!("run-refused"), &json!("run.start"))
    );
    assert_eq!(error["details"]["refusals"].as_array().unwrap().len(), 2);
}

#[test]
fn with_no_model_the_refusal_prints_the_command_that_sets_one() {
    let ran = Case::new().lockgate(&["run", "start", "./bot/main", "go"]);
    let message = ran.refused("intelligence-unresolved", "flows/main/01-work/STAGE.md");
    assert_has(message, "lockgate intelligence set default --provider PROVIDER --model MODEL");
}

#[test]
fn a_provider_that_cannot_be_used_is_refused_before_the_run() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let provider = |more| {
        format!("providers: {{ p: {{ plugin: openai, base-url: 'http://{closed}/v1', {more} }} }}")
    };
    for (settings, code, path, words) in [
        (provider(""), "provider-unreachable", "home/lockgate.yaml", "Start the server"),
        (provider("key-env: UNSET"), "credential-missing", "home/lockgate.yaml", "set $UNSET"),
        (provider("key: x"), "frontmatter-invalid", "home/lockgate.yaml", "`key`"),
        (String::new(), "model-unresolved", "home/config.yaml", "no provider `p`"),
    ] {
        let case = Case::new();
        case.file(
            "home/config.yaml",
            "intelligences: { default: { provider: p, model: m, reasoning: low } }",
        );
        let ran = case.file("home/lockgate.yaml", settings).lockgate(&[
            "run",
            "start",
            "./bot/main",
            "go",
        ]);
        assert_has(ran.refused(code, path), words);
    }
}

#[test]
fn a_bad_script_exits_4_and_names_the_reply() {
    let case = Case::new();
    for (script, words) in [
        ("[", "not JSON"),
        ("7", "must be an array"),
        (r#"["ok", [{"type": "toolCall", "name": "ls"}]]"#, "reply 2 must be"),
    ] {
        let ran = case.file("s.json", script).lockgate(&[
            "run",
            "start",
            "./bot/main",
            "go",
            "--script",
            "s.json",
        ]);
        assert_eq!((ran.code, &ran.folder), (4, &None));
        assert_has(&ran.stderr, words);
    }
}

#[test]
fn a_bad_command_line_names_the_word() {
    let case = Case::new();
    case.sh("stage", "true").file("big.txt", vec![b'x'; (4 << 20) + 1]);
    for (words, code, path) in [
        ("./bot/main", "request-invalid", "request"),
        ("./bot/main one two", "request-invalid", "two"),
        ("./bot/main @big.txt", "request-invalid", "big.txt"),
        ("./bot/main @absent.md", "path-missing", "absent.md"),
        ("./bot/main go --in nowhere", "path-missing", "nowhere"),
        ("./bot/main go --provider m", "key-unknown", "--provider"),
        ("./bot/main go --timeout 0", "value-invalid", "--timeout"),
        ("./bot/mane go", "flow-unknown", "flows/mane"),
        ("bot/main go", "assembly-unknown", "bot/main"),
    ] {
        case.lockgate(&["run", "start"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())
            .refused(code, path);
    }
}

#[test]
fn a_bad_key_hides_no_fault_of_the_wiring() {
    let case = Case::flow();
    case.tree(&[
        ("flows/main/1-l/LOOP.md", "repeat: 2|"),
        ("flows/main/1-l/1-request.md", "|Work."),
        ("flows/main/2-x/STAGE.md", "foo: 1|Work."),
        ("flows/main/2-x/schema.json", "junk"),
        ("flows/main/3-y.md", "|Work."),
        ("flows/main/4-fan/FANOUT.md", "items: a\nsubflow: s\nwidth: 1\nmax-items: 1|"),
        ("flows/main/5-end.md", "|Work."),
    ]);
    let ran = case.start(json!([]));
    ran.refused("key-unknown", "flows/main/2-x/STAGE.md");
    ran.refused("input-collision", "flows/main/1-l/1-request.md");
    ran.refused("value-invalid", "flows/main/4-fan/FANOUT.md");
}
