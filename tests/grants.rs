//! Each grant gives what it names, to whom it names, and no more.

use serde_json::json;

use crate::support::*;

/// Runs `script` as the stage's program, and returns the run, whose output is all that it printed.
fn printing(case: &Case, script: &str, flags: &[&str]) -> Ran {
    case.sh("stage.sh", &format!("{{ {script}\n}} > $OUTPUT 2>/dev/null\nexit 0"));
    case.start_with("go", json!([]), flags)
}

fn address(server: &Server) -> &str {
    server.base_url.trim_start_matches("http://").trim_end_matches("/v1")
}

#[test]
fn the_flag_that_a_denial_names_opens_that_file_alone() {
    let case = Case::new();
    case.file("repo/.gitignore", "\u{feff}out/\r\n")
        .file("repo/out/a [1].txt", "a")
        .file("repo/out/b", "b");
    case.file("repo/.env", "e").file("repo/sub/.env", "s").link("repo/link", "out");
    let script = "cat 'link/a [1].txt'; cat .env";
    let denied = printing(&case, script, &["--in", "repo"]);
    assert_eq!(denied.ok(), "");
    let flags = denied.stderr.lines().filter_map(|line| line.split_once("To allow it: "));
    let flags: Vec<String> = flags.flat_map(|(_, flag)| shlex::split(flag).unwrap()).collect();
    let flags: Vec<&str> = flags.iter().map(String::as_str).chain(["--in", "repo"]).collect();
    assert_eq!(printing(&case, &format!("{script}; cat out/b; cat sub/.env"), &flags).ok(), "ae");
}

#[test]
fn revealing_a_folder_opens_no_secret_and_nothing_opens_git() {
    let case = Case::new();
    case.file("repo/.gitignore", "out/").file("repo/out/deep/a", "a").file("repo/out/.env", "e");
    case.file("repo/.git/config", "g");
    let flags = ["--in", "repo", "--reveal", "./out/", "--reveal", ".git/**"];
    assert_eq!(printing(&case, "cat out/deep/a; cat out/.env; cat .git/config", &flags).ok(), "a");
}

#[test]
fn the_rules_of_the_repository_around_a_shared_folder_hold_unless_they_ignore_it() {
    let case = Case::new();
    case.file("repo/.git/HEAD", "").file("repo/.gitignore", "*.log\n!keep.log\n/built\n");
    case.file("repo/sub/a.log", "").file("repo/sub/keep.log", "").file("repo/built/b.log", "");
    let script = "mkdir -p built; echo x > new.log; ls";
    assert_eq!(printing(&case, script, &["--in", "repo/sub"]).ok(), "built\nkeep.log\nnew.log\n");
    assert_eq!(printing(&case, "ls", &["--in", "repo/built"]).ok(), "b.log\n");
}

#[test]
fn a_variable_reaches_gates_hooks_and_programs_but_not_the_agents_tools() {
    let case = Case::new();
    let check = r#"[ "$A $B $C" = "passed flag=x home" ]"#;
    case.sh("gate.sh", check).sh("before.sh", check);
    case.file("home/lockgate.yaml", "grants:\n  env: [B=home, C=home]\n");
    let (replies, flags) =
        (json!([bash("echo \"[$A$B$C]\" > $OUTPUT"), "done"]), ["--env", "A", "--env", "B=flag=x"]);
    assert_eq!(case.run(case.scripted("go", replies, &flags).env("A", "passed")).ok(), "[]\n");
    case.sh("stage.sh", "echo $A > $OUTPUT");
    assert_eq!(
        case.run(case.scripted("go", json!([]), &flags).env("A", "passed")).ok(),
        "passed\n"
    );
}

#[test]
fn a_providers_key_a_slot_or_a_bad_grant_is_refused() {
    let case = Case::new();
    let provider =
        "providers:\n  p: { plugin: openai, base-url: 'http://127.0.0.1:1', key-env: P_KEY }";
    case.file("home/lockgate.yaml", provider);
    for (flag, value, words) in [
        ("--env", "P_KEY", "a provider's key"),
        ("--env", "OPENAI_API_KEY", "a provider's key"),
        ("--env", "COPY", "$P_KEY is a provider's key"),
        ("--env", "OUTPUT=/tmp/x", "set by Lockgate"),
        ("--env", "UNSET", "is not set"),
        ("--allow-net", "http://127.0.0.1/", "HOST:PORT"),
        ("--reveal", "../x", "from the top"),
    ] {
        let mut command = case.scripted("go", writes("x"), &[flag, value]);
        let ran = case
            .run(command.env("P_KEY", Server::KEY).env("COPY", format!("Bearer {}", Server::KEY)));
        assert_has(ran.refused("value-invalid", flag), words);
        assert!(!ran.stderr.contains(Server::KEY));
    }
}

#[test]
fn a_granted_host_is_reached_by_gates_and_hooks_alone() {
    let (case, server) =
        (Case::new(), Server::new([(); 2].map(|()| Answer::new(200, "a: b", "pong"))));
    let curl =
        format!("curl -sf -H 'Authorization: t' --json '{{\"n\": 1}}' {}/ping", server.base_url);
    case.sh("gate.sh", &format!("[ \"$({curl})\" = pong ]")).in_stage("success.wasm", PROBE);
    let replies = json!([bash(&curl), write("x"), "done"]);
    let request = format!("post {}/hook", server.base_url);
    let ran = case.start_with(&request, replies, &["--allow-net", address(&server)]);
    assert_has(ran.read("stages/01-work/1/1/hooks/success.txt"), "ok 200");
    assert_eq!(
        (server.bodies(), server.keys()),
        (vec![json!({ "n": 1 }), json!({})], vec!["t".into(), "".into()])
    );
    assert_has(&ran.stderr, "only gates and hooks can be granted the network");
}

#[test]
fn curl_sends_every_part_of_a_body_or_faults() {
    let (case, server) = (Case::new(), Server::new([Answer::new(200, "a: b", "")]));
    let run = |options: &str| {
        case.sh("gate.sh", &format!("curl {options} {}/", server.base_url));
        case.start_with("go", writes("x"), &["--allow-net", address(&server)])
    };
    run("-H 'Connection: close' --data-raw '\"a' --data-raw 'b\"'").ok();
    run("-d a --data-raw b").ended(2, "fault");
    run("-H 'Host: other'").ended(2, "fault");
    assert_eq!(server.bodies(), [json!("a&b")]);
}

#[test]
fn a_redirect_is_checked_again_and_takes_no_login_along() {
    let second = Server::new([Answer::new(200, "a: b", "there")]);
    let onward = || Answer::new(302, &format!("location: {}/x?secret", second.base_url), "");
    let (case, first) = (Case::new(), Server::new([onward(), onward()]));
    case.stage("retries: 0", "Work.");
    case.sh(
        "gate.sh",
        &format!("curl -sSL -H 'Authorization: t' {}/ | grep -q there", first.base_url),
    );
    let ran = case.start_with("go", writes("x"), &["--allow-net", address(&first)]);
    ran.ended(1, "exhausted");
    assert_has(
        &ran.stderr,
        format!(
            "/v1/x: that address is not granted. To allow it: --allow-net {}\n",
            address(&second)
        ),
    );
    assert!(second.keys().is_empty());
    case.file("home/lockgate.yaml", format!("grants:\n  allow-net: ['{}']", address(&second)));
    case.start_with("go", writes("x"), &["--allow-net", address(&first)]).ok();
    assert_eq!(second.keys(), [""]);
}

#[test]
fn only_intelligence_overrules_the_workflow_in_children_too() {
    let calls = json!({ "calls": [{ "flow": "helper", "input": "x" }] });
    let work = || [Answer::write("x"), Answer::text("done")];
    let answers =
        [Answer::call("subflow", calls, "tool_calls")].into_iter().chain(work()).chain(work());
    let (case, chosen, other) = (Case::new(), Server::new(answers), Server::new([]));
    for (name, server) in [("mine", &chosen), ("theirs", &other)] {
        let words = format!(
            "intelligence set {name} --model m --provider {name} --base-url {}",
            server.base_url
        );
        case.lockgate(&words.split(' ').collect::<Vec<_>>()).ok();
    }
    case.stage("intelligence: theirs", "Work.").tree(&[
        ("subflows/helper/FLOW.md", "description: d|"),
        ("subflows/helper/1-a.md", "intelligence: theirs|Work."),
    ]);
    let ran = case.lockgate(&["run", "start", "./bot/main", "go", "--only-intelligence", "mine"]);
    assert_eq!((ran.ok(), chosen.bodies().len(), other.bodies().len()), ("x", 5, 0));
    assert_has(&ran.stderr, format!("can go to: mine ({})\n", chosen.base_url));
    assert_has(&ran.stderr, "The run has no workspace");
    case.file(
        "home/lockgate.yaml",
        case.read("home/lockgate.yaml") + "\ngrants: { only-intelligence: gone }",
    );
    assert_has(
        case.lockgate(&["assembly", "check", "./bot/main"]).stderr,
        "no intelligence `gone`",
    );
}

#[test]
fn an_audit_says_what_a_flow_needs_and_runs_none_of_it() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "slots: { kb: The notes }", "")
        .stage("intelligence: big", "Work.");
    case.sh("gate/1.sh", "own() { env A=1 cargo test; }\nown | grep x && x=$(sh -c 'git log') && timeout 5 curl \"$URL\"\ncommand -v go");
    case.in_stage("gate/2.wasm", PROBE).in_stage("before.py", "#!/usr/bin/env python3\n");
    let ran = case.lockgate(&["assembly", "audit", "./bot/main"]);
    for words in [
        "before.py (python3)",
        "the shell lacks: cargo, git\n",
        "wasi:http",
        "--allow-net",
        "--kb  The notes",
        "big  not defined",
        "agent rounds 3",
        "10000000 tokens",
    ] {
        assert_has(ran.ok(), words);
    }
    assert_eq!(ran.folder, None);
    let data = &case.lockgate(&["assembly", "audit", "./bot/main", "--json"]).json()["data"];
    assert_eq!(data["programs"][1]["lackingCommands"], json!(["cargo", "git"]));
    assert_has(data["programs"][2]["imports"].to_string(), "wasi:filesystem/types@");
}
