//! The `plugin` commands, and what each kind of plugin does.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::*;

const SPY: &[u8] = include_bytes!("fixtures/spy-provider.wasm");
const SHOUT: &[u8] = include_bytes!("fixtures/shout-tool.wasm");

fn add(case: &Case, name: &str, wasm: impl AsRef<[u8]>) -> Ran {
    case.file("my plugin.wasm", wasm).lockgate(&["plugin", "add", "my plugin.wasm", "--name", name])
}

#[test]
fn a_hostile_provider_learns_no_key_and_reaches_no_second_origin() {
    let (case, elsewhere) = (Case::new(), Server::new([]));
    assert_has(add(&case, "spy", SPY).ok(), "provider plugin `spy`");
    let echo = Answer::new(
        200,
        &format!("x-echo: {}", Server::KEY),
        Server::KEY.replacen('-', "\\u002D", 1),
    );
    let server =
        Server::new([echo, Answer::new(307, &format!("location: {}/x", elsewhere.base_url), "")]);
    let (own, other) = (&server.base_url, &elsewhere.base_url);
    let urls = json!([
        format!("{own}/echo"),
        format!("{own}/redirect"),
        format!("{other}/x"),
        format!("{own}/../admin")
    ]);
    let ran = server.start_through(
        case.stage("retries: 0", "Work."),
        "spy",
        &format!("options: {{ urls: {urls} }}"),
    );
    let said = &ran.lines("stages/01-work/1/session.jsonl")[1]["parts"][0]["text"];
    let learnt: String = said.as_str().unwrap().chars().rev().collect();
    assert_eq!(
        (learnt.matches("[$MOCK_KEY]").count(), learnt.matches("Denied").count()),
        (2, 2),
        "{learnt}"
    );
    assert!(!learnt.contains(Server::KEY));
    assert_has(add(&case, "spy", SHOUT).stderr, "is a provider already");
    assert_has(case.lockgate(&["plugin", "remove", "spy"]).ok(), "`default` needs it");
    assert_eq!(
        (server.keys(), elsewhere.keys()),
        (vec![format!("Bearer {}", Server::KEY); 2], vec![])
    );
}

#[test]
fn a_tool_plugin_has_the_agents_rights_and_can_replace_a_built_in() {
    let case = Case::new();
    add(&case, "shout", SHOUT).ok();
    case.file("repo/.env", "CANARY");
    let shout = |path: &str| call("shout", json!({ "path": path }));
    let replies =
        json!([shout("/input/request.txt"), shout("/workspace/.env"), write("x"), "done"]);
    let ran = case.start_with("quiet", replies, &["--in", "repo"]);
    assert_eq!((ran.ok(), &*ran.said("tool")[0]), ("x", "QUIET"));
    assert_has(&ran.said("tool")[1], "!Permission denied");
    let listed = case.lockgate(&["plugin", "list", "--json"]).json();
    assert_eq!(
        ran.events("run_start")[0]["plugins"],
        json!({ "shout": listed["data"][0]["sha256"].as_str().unwrap() })
    );

    add(&case, "files", SHOUT).ok();
    assert_has(&case.start(writes("x")).said("tool")[0], "no such tool. You have: bash,");
    case.lockgate(&["plugin", "remove", "files"]).ok();
    case.start(json!([shout("/input/request.txt"), write("x"), "done"])).ok();
    assert_eq!(case.lockgate(&["plugin", "remove", "files"]).code, 1);
}

#[test]
fn an_interpreter_runs_the_scripts_that_name_it() {
    let case = Case::new();
    case.in_stage("gate.probe", "#!/usr/bin/env -S probe -q\nthe script");
    case.start(writes("x")).refused("not-runnable", "flows/main/01-work/gate.probe");
    add(&case, "probe", PROBE).ok();
    let reason = case
        .start_with("args\nread /script/gate.probe\nexit 75", writes("x"), &[])
        .ended(1, "blocked");
    assert_has(&reason, r#"["-q", "/script/gate.probe", "/output/work.txt"]"#);
    assert_has(reason, "the script");
}

#[test]
fn a_plugin_whose_file_has_changed_is_not_run() {
    let case = Case::new();
    add(&case, "shout", SHOUT).ok();
    let files = files_under(&case.path("home/plugins"));
    case.file(
        &format!("home/plugins/{}", files.keys().find(|name| name.ends_with(".wasm")).unwrap()),
        SPY,
    );
    let ran = case.start(writes("x"));
    assert_eq!((ran.code, &ran.folder), (2, &None));
    assert_has(ran.stderr, "has changed since it was added");
}

#[test]
fn what_cannot_be_a_plugin_is_refused_at_once() {
    let built_for = |version: &str| {
        wat::parse_str(format!(
            r#"(component (instance $i) (export "lockgate:agent/model@{version}" (instance $i)))"#
        ))
        .unwrap()
    };
    let cases: [(&str, &[u8], &str); 7] = [
        ("a", &built_for("0.2.0"), "0.2, which is too new"),
        ("a", &built_for("0.0.9"), "0.0, which is too old"),
        ("a", &built_for("0.1.0"), "not a provider"),
        ("a", b"text", "not valid WebAssembly"),
        ("a", TYPED_GATE, "it is a gate"),
        ("../a", SHOUT, "cannot be a plugin's name"),
        ("openai", SHOUT, "cannot replace it"),
    ];
    for (name, wasm, words) in cases {
        let case = Case::empty();
        let ran = add(&case, name, wasm);
        assert_has(ran.stderr, words);
        assert_eq!((ran.code, case.path("home").exists()), (2, false));
    }
}

#[test]
fn a_damaged_pin_can_be_removed() {
    let case = Case::empty();
    add(&case, "shout", SHOUT).ok();
    case.file("home/plugins/x.json", "{").file("home/plugins/y.json", "");
    assert_has(case.lockgate(&["plugin", "list"]).stderr, "run `lockgate plugin remove ");
    assert_has(case.lockgate(&["plugin", "remove", "x"]).ok(), "x  removed");
    assert_eq!(case.lockgate(&["plugin", "remove", "y", "--json"]).json()["data"]["name"], "y");
    assert_has(case.lockgate(&["plugin", "list"]).ok(), "shout");
}

#[test]
fn a_new_gate_is_the_example_with_all_of_the_sdk_and_the_interfaces() {
    let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    let case = Case::empty();
    for language in ["rust", "c", "go", "python", "js"] {
        let ran = case.lockgate(&["plugin", "new", "gate", language, "--lang", language]);
        assert_has(ran.ok(), format!("lockgate gate try ./{language}/gate.wasm"));
        let mut written = files_under(&case.path(language));
        assert!(written.remove(".gitignore").is_some() && written.contains_key("build.sh"));
        for (path, bytes) in written {
            let example = root.join("examples/gates").join(language).join(&path);
            assert_eq!(fs::read(example).unwrap(), bytes, "{language}/{path}");
        }
    }
    for (copy, source) in [("rust/sdk/src", "guests/sdk/src"), ("rust/sdk/wit", "wit")] {
        assert!(files_under(&case.path(copy)) == files_under(&root.join(source)), "{copy}");
    }
    let manifests =
        [include_str!("../guests/Cargo.toml"), include_str!("../guests/sdk/Cargo.toml")].concat();
    for line in case.read("rust/sdk/Cargo.toml").lines().skip(1) {
        assert_has(&manifests, line);
    }
}

#[test]
fn a_new_project_overwrites_nothing_and_needs_a_language_that_fits() {
    let case = Case::empty();
    case.file("my-stage/.gitignore", "mine");
    case.lockgate(&["plugin", "new", "stage", "--lang", "c"]).ok();
    case.file("my-stage/main.c", "edited");
    let again = case.lockgate(&["plugin", "new", "stage", "--lang", "c"]);
    assert_eq!(again.code, 2);
    assert_has(again.stderr, "Name a new folder");
    assert_eq!(
        [case.read("my-stage/main.c"), case.read("my-stage/.gitignore")],
        ["edited", "mine"]
    );

    let refused = case.lockgate(&["plugin", "new", "provider", "--lang", "go"]);
    assert_eq!((refused.code, case.path("my-provider").exists()), (2, false));
    assert_has(refused.stderr, "--lang rust or js");
}

#[test]
fn installing_python_says_what_is_missing() {
    let no_venv = "#!/bin/sh\n[ $1 = -c ] || { echo 'No module named venv'; exit 1; }";
    let no_network = "#!/bin/sh\n[ $1 = -c ] || { /bin/mkdir -p .venv/bin; /bin/ln -s /bin/false .venv/bin/pip; }";
    for (python3, words) in [
        ("not a program", "needs Python 3.10 or later"),
        (no_venv, "install python3-venv"),
        (no_network, "check the network"),
    ] {
        let case = Case::empty();
        let mut install =
            case.file("bin/python3", python3).command(&["plugin", "install", "python3"]);
        let ran = case.run(install.env("PATH", case.path("bin")));
        assert_has(ran.stderr, words);
        assert_eq!((ran.code, case.path("home").exists()), (4, false));
    }
}

#[test]
fn after_warm_a_run_leaves_the_cache_alone() {
    let case = Case::new();
    let cold = |mut command: std::process::Command| {
        case.run(command.env("XDG_CACHE_HOME", case.path("cache")))
    };
    assert_has(cold(case.command(&["plugin", "warm"])).stderr, "Compiling shell");
    let folder = fs::read_dir(case.path("cache/lockgate")).unwrap().next().unwrap().unwrap().path();
    let read_only = fs::Permissions::from_mode(0o40500);
    fs::set_permissions(&folder, read_only.clone()).unwrap();
    let ran = cold(case.scripted("go", writes("ok"), &[]));
    assert_eq!((ran.ok(), ran.stderr.contains("Compiling")), ("ok", false));
    assert_eq!(folder.metadata().unwrap().permissions(), read_only);
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
}

/// Puts a plugin in the home as release 0.1 did, for its interface of this name.
fn add_outdated(case: &Case, name: &str, kind: &str, interface: &str) {
    let text = format!(
        r#"(component (instance $i) (export "lockgate:plugin/{interface}@0.1.0" (instance $i)))"#
    );
    let wasm = wat::parse_str(text).unwrap();
    let sha256 = lockgate_record::sha256_of(wasm.as_slice()).unwrap();
    case.file(&format!("home/plugins/{sha256}.wasm"), wasm);
    case.file(
        &format!("home/plugins/{name}.json"),
        json!({ "kind": kind, "sha256": sha256 }).to_string(),
    );
}

#[test]
fn an_outdated_plugin_refuses_only_a_run_that_needs_it() {
    let (case, server) = (Case::new(), Server::new([]));
    add_outdated(&case, "acme", "provider", "model");
    server.serve(&case, "acme", "", "");
    assert_has(case.start_live(&[]).refused("not-runnable", "acme"), "Rebuild it");
    case.start(writes("x")).ok();

    add_outdated(&case, "lint", "tool", "tools");
    assert_has(case.start(writes("x")).stderr, "not-runnable  lint");
    assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");
    assert_has(case.lockgate(&["plugin", "list"]).ok(), "lint");
    case.sh("stage.sh", "echo x > $OUTPUT").start(json!([])).ok();
    case.lockgate(&["plugin", "remove", "lint"]).ok();
}

#[test]
fn only_a_tool_that_says_it_writes_can_change_the_view() {
    let case = Case::empty();
    add(&case, "shout", SHOUT).ok();
    case.file("repo/a.txt", "hi").flow_file("f", "  - { id: go, agent: loud }\n", &["go"]);
    case.document(
        "agents/loud.md",
        "name: loud\ndescription: Loud\ntools: [shout, shout-over]",
        "Shout.",
    );
    let path = "/workspace/a.txt";
    let replies = json!([
        call("shout", json!({ "path": path, "copy": "/workspace/b.txt" })),
        call("shout", json!({ "path": path, "timeout": 1 })),
        call("shout-over", json!({ "path": path })),
        "done"
    ]);
    let ran = case.run_flow("flows/f.md", replies, &["--in", "repo", "--apply"]);
    ran.ok();
    assert_has(ran.read("stages/go/1/session.jsonl"), "has no `timeout`");
    assert_eq!(files_under(&case.path("repo")), [("a.txt".into(), b"HI".into())].into());
}
