//! `run replay`.

use serde_json::json;

use crate::support::*;

fn replay(case: &Case, flags: &[&str]) -> Ran {
    case.lockgate(&[&["run", "replay", "last"], flags].concat())
}

/// A run that is sent back once.
fn recorded() -> Case {
    let case = Case::new();
    case.sh("gate", "grep -q good $1 || { echo 'Be good.'; exit 1; }");
    case.start(json!([write("bad\n"), "done", write("good\n"), "done"])).ok();
    case
}

#[test]
fn a_real_models_run_replays_with_no_server_key_or_home_after_going_through_git() {
    let case = Case::new();
    case.sh("gate", "test $(wc -c < $1) -gt 20").file("home/config.yaml", "retries: 3");
    let command = "printf '%s\\r\\n' $(date +%s%N) $RANDOM $(mktemp -u) $BOT_RUN_ID > $OUTPUT";
    let server = Server::new([
        Answer::call("write", "{not json", "tool_calls"),
        Answer::call(
            "write",
            json!({ "path": "$OUTPUT", "content": "cut off, and so never written" }),
            "length",
        ),
        Answer::text("1"),
        Answer::text("2"),
        Answer::text("3"),
        Answer::call("bash", json!({ "command": command }), "tool_calls"),
        Answer::text("done"),
    ]);
    let ran = server.start(&case, "go");
    ran.ok();
    drop(server);

    let elsewhere = Case::empty();
    elsewhere.file("repo/.gitignore", "*.txt\n").file("repo/.gitattributes", "* text eol=lf\n");
    std::fs::rename(ran.folder.as_ref().unwrap(), elsewhere.path("repo/my run")).unwrap();
    for words in [
        "init -q",
        "add -A",
        "-c user.name=t -c user.email=t@example.com commit -qm run",
        "clone -q . ../clone",
    ] {
        git(&elsewhere.path("repo"), &words.split(' ').collect::<Vec<_>>());
    }
    let host_path = case.path("").to_string_lossy().into_owned();
    let files = files_under(&elsewhere.path("clone/my run"));
    assert!(!files.values().any(|bytes| String::from_utf8_lossy(bytes).contains(&host_path)));
    assert_eq!(
        elsewhere.lockgate(&["run", "replay", "clone/my run"]).ok(),
        "same     clone/my run (1 stage)\n"
    );
    assert!(!elsewhere.path("home").exists());
}

#[test]
fn a_run_that_failed_replays_to_the_same_failure() {
    let case = Case::new();
    case.sh("gate", "exit 1").stage("retries: 0", "Work.").start(writes("x")).ended(1, "exhausted");
    replay(&case, &[]).ok();
    Server::new([Answer::write("x"), Answer::error(401, "no")])
        .start(&case, "go")
        .ended(2, "fault");
    replay(&case, &[]).ok();
    case.start_with("go", writes("x"), &["--max-turns", "1"]).ended(2, "fault");
    assert_has(replay(&case, &[]).stderr, "Resume it");
}

#[test]
fn against_an_edited_assembly_it_shows_the_first_difference() {
    for (path, content, kind, words) in [
        (
            "gate",
            "#!/bin/sh\ngrep -q best $1 || { echo 'Be best.'; exit 1; }",
            "verdict",
            "Attempt 2: flows/main/01-work/gate said no. In the record it passed.\n    Be best.",
        ),
        (
            "gate",
            "#!/bin/sh\ntrue",
            "verdict",
            "Attempt 1: flows/main/01-work/gate passed. In the record it said no.",
        ),
        ("gate", "#!/bin/sh\npytest", "verdict", "gate broke."),
        ("STAGE.md", "---\n---\nDo other work.", "prompt", "-Do the work.\n    +Do other work."),
        ("success", "#!/bin/sh\nexit 1", "ending", "It ended as `rejected`."),
        ("success", "#!/bin/sh\necho x > f", "changes", "It left f otherwise"),
        (
            "../02-more/stage.sh",
            "#!/bin/sh\ncp $INPUT/* $OUTPUT",
            "stage",
            "02-more: It ran, and the record has no such stage.",
        ),
    ] {
        let case = recorded();
        case.in_stage(path, content);
        if kind == "stage" {
            case.document("bot/flows/main/02-more/STAGE.md", "", "");
        }
        replay(&case, &[]).ok();
        let ran = replay(&case, &["--against", "./bot"]);
        assert_eq!(ran.code, 1, "{}", ran.stderr);
        assert_has(&ran.stdout, words);
        assert_eq!(
            replay(&case, &["--against", "./bot/main", "-j"]).json()["data"][0]["difference"]["kind"],
            kind
        );
    }
}

#[test]
fn a_gate_that_is_rewritten_or_added_but_agrees_is_no_difference() {
    let case = recorded();
    std::fs::remove_file(case.path(STAGE).join("gate")).unwrap();
    case.sh("gate/1.sh", "true").sh("gate/2.sh", "echo Other words.; ! grep -q bad $1 || exit 3");
    replay(&case, &["--against", "./bot"]).ok();
    case.sh("gate/3.sh", "exit 1");
    assert_has(
        replay(&case, &["--against", "./bot"]).stdout,
        "Attempt 2: flows/main/01-work/gate/3.sh said no.",
    );
}

#[test]
fn it_needs_the_files_and_the_grants_that_the_run_used() {
    let (case, server) = (Case::new(), Server::answering(|_| Answer::new(200, "a: b", "")));
    let address = server.base_url.split('/').nth(2).unwrap();
    case.file("repo/a", "a\n").file("repo/.env", "e\n").sh("gate", &format!("curl -f {address}"));
    case.sh("stage", "cat a .env > $OUTPUT; echo $WORD >> $OUTPUT; echo b > a");
    let all = ["--in", "repo", "--reveal", ".env", "--env", "WORD=w", "--allow-net", address];
    case.start_with("go", json!([]), &[all.as_slice(), &["--allow-net", "127.0.0.1:1"]].concat())
        .ok();
    case.file("repo/unrelated", "");
    replay(&case, &all).ok();
    let host = format!("Add --allow-net {address}");
    for (left_out, words) in
        ["with --in DIR", "Add --reveal .env", "Add --env WORD", &host].into_iter().enumerate()
    {
        let ran = replay(&case, &[&all[..left_out * 2], &all[left_out * 2 + 2..]].concat());
        assert_eq!(ran.code, 2);
        assert_has(&ran.stderr, words);
    }
    assert_has(
        replay(&case, &[all.as_slice(), &["--env", "WORD=other"]].concat()).stdout,
        "-w\n    +other",
    );
    case.lockgate(&["run", "apply", "last"]).ok();
    assert_has(
        replay(&case, &all).stderr,
        "path-missing  /workspace/a\n  01-work depended on it. It differs now.",
    );
}

#[test]
fn several_runs_make_one_junit_report_and_the_worst_exit_code() {
    let case = Case::new();
    let runs = ["good", "bad <&\u{1b}]]>", "good too"]
        .map(|output| case.start(writes(output)).folder.unwrap());
    std::fs::write(runs[2].join("request.txt"), "other").unwrap();
    case.sh("gate", "grep -q good $1 || { cat $1; exit 1; }");
    let mut command =
        case.command(&["run", "replay", "--against", "./bot", "--junit", "report.xml"]);
    let ran = case.run(command.args(&runs));
    let verdicts = ran
        .stdout
        .lines()
        .filter_map(|line| line.split(' ').next().filter(|word| !word.is_empty()));
    assert_eq!((ran.code, verdicts.collect()), (5, vec!["same", "differs", "refused"]));
    let report = case.read("report.xml");
    assert_has(&report, r#"tests="3" failures="1" errors="1""#);
    assert_has(&report, r"bad &lt;&amp;\u{1b}]]&gt;</failure>");
    assert_has(&report, "request.txt was altered</error>");
}

#[test]
fn the_commands_of_the_ci_manual_work_on_an_exported_run() {
    let case = recorded();
    case.lockgate(&["run", "export", "last", "runs/one"]).ok();
    assert_eq!(case.lockgate(&["run", "export", "last", "runs/one"]).code, 4);
    assert!(!case.path("runs/one/host.json").exists());
    std::fs::remove_dir_all(case.path("home")).unwrap();
    let steps = include_str!("../docs/guides/test-in-ci.md")
        .lines()
        .filter_map(|line| line.trim().strip_prefix("run: "));
    let steps = Vec::from_iter(steps);
    let lockgate = case.command(&[]);
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-ec", &steps.join("\n")]).current_dir(case.path(""));
    shell.envs(lockgate.get_envs().map(|(name, value)| (name, value.unwrap())));
    case.run(shell.env("PATH", std::path::Path::new(lockgate.get_program()).parent().unwrap()))
        .ok();
    assert_has(case.read("junit.xml"), r#"tests="1" failures="0""#);
    assert_has(case.read("report-one.html"), "Be good.");
}

#[test]
fn the_same_failure_at_another_stage_is_a_difference() {
    let case = Case::new();
    case.sh("stage", "exit 3").start(json!([])).ended(1, "rejected");
    case.program("flows/main/00-new", "exit 3");
    assert_has(
        replay(&case, &["--against", "./bot"]).stdout,
        "00-new: It ran, and the record has no such stage.",
    );
}

/// Exports the last run to `theirs/runs/r`, and seals it again after `forge` has changed it.
fn forged(case: &Case, forge: impl FnOnce(&mut serde_json::Value)) -> &'static str {
    let (name, folder) = ("theirs/runs/r", case.path("theirs/runs/r"));
    let _ = std::fs::remove_dir_all(&folder);
    case.lockgate(&["run", "export", "last", name]).ok();
    let record = case.read("theirs/runs/r/record.jsonl");
    let (first, rest) = record.split_once('\n').unwrap();
    let mut start = serde_json::from_str(first).unwrap();
    forge(&mut start);
    case.file("theirs/runs/r/record.jsonl", format!("{start}\n{rest}"))
        .file("theirs/installation.json", "");
    case.file(
        "theirs/runs/r/seal.json",
        lockgate_record::seal_text(&lockgate_record::seal_of(&folder).unwrap()),
    );
    name
}

#[test]
fn a_strangers_run_supplies_no_slot_assembly_link_or_grant() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "slots: { kb: Notes }", "P.")
        .file("private", "CANARY")
        .file("open", "");
    case.sh("stage", "cat $KB; false")
        .start_with("go", json!([]), &["--kb", "open"])
        .ended(1, "rejected");
    let run = forged(&case, |start| start["given"]["options"]["kb"] = json!(case.path("private")));
    for verb in ["replay", "resume"] {
        assert_has(case.lockgate(&["run", verb, run]).stderr, "slot-missing");
    }
    forged(&case, |start| start["flow"] = json!(case.path("bot/main")));
    assert_has(
        case.lockgate(&["run", "replay", run]).stderr,
        "names a flow that no assembly can have",
    );
    forged(&case, |_| _ = case.link("theirs/runs/r/extra", case.path("private")));
    assert_has(case.lockgate(&["run", "export", run, "out"]).stderr, "extra is not a regular file");
    forged(&case, |start| {
        start["given"]["grants"] = json!([{ "flag": "--unsafe-exec", "value": "x" }])
    });
    let shown = case.lockgate(&["run", "show", run]);
    assert!(shown.ok().contains("lockgate run resume") && !shown.stdout.contains("--unsafe-exec"));
}

#[test]
fn a_run_of_a_home_at_a_relative_path_replays() {
    let case = Case::new();
    case.start(writes("out")).ok();
    assert_has(case.lockgate(&["run", "replay", "last", "--home", "home"]).ok(), "same");
}
