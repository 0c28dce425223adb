//! The shipped `build` and `build-attended`, on a real repository.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

fn project() -> Case {
    let case = Case::empty();
    case.file("repo/list.txt", "first\n1\n2\n3\n4\n5\nlast\n");
    case.file("repo/.pi/checks/test.sh", "test -f NEWS || { echo 'NEWS is missing'; exit 1; }");
    case.commit_repo();
    case
}

fn verdict(fields: Value) -> Value {
    json!([call("verdict", fields)])
}

/// Two coders edit one file. The check is red until a second round adds `NEWS`.
fn replies(under: &str) -> Value {
    let subtasks = json!({ "subtasks": [{ "text": "the top" }, { "text": "the end" }] });
    let by_path = json!({
        "deliver#1/work[1]/pair#1/code": [bash("sed -i s/first/FIRST/ list.txt"), "top done"],
        "deliver#1/work[2]/pair#1/code": [bash("sed -i s/last/Last/ list.txt"), "end done"],
        "deliver#1/work[2]/pair#1/review": verdict(json!({ "approved": false, "raised": ["All capitals"] })),
        "deliver#1/work[2]/pair#2/code": [bash("sed -i s/Last/LAST/ list.txt"), "fixed"],
        "deliver#1/work[2]/pair#2/review": verdict(json!({ "approved": true, "resolved": ["o1"] })),
        "deliver#1/audit": verdict(json!({ "approved": false, "raised": ["Add NEWS"] })),
        "deliver#2/work[1]/pair#1/code": [bash("echo news > NEWS"), "added"],
        "deliver#2/audit": verdict(json!({ "approved": true, "resolved": ["o1"] })),
    });
    let mut replies = json!({
        "locate": ["list.txt"],
        "plan": [call("submit", subtasks)],
        "review": verdict(json!({ "approved": true })),
        "report": ["All built."],
    });
    for (path, turns) in by_path.as_object().unwrap() {
        replies[format!("{under}{path}")] = turns.clone();
    }
    replies
}

const BUILT: &str = "FIRST\n1\n2\n3\n4\n5\nLAST\n";

#[test]
fn build_lands_two_copies_goes_round_on_a_red_check_and_closes_its_ledger() {
    let case = project();
    let ran = case.run_flow("build", replies(""), &["--in", "repo"]);
    assert_eq!(ran.ok(), "All built.");
    assert_eq!(ran.column("copy_landed", "landed"), json!([true, true, true]));
    assert_has(ran.first_turn("deliver#1/audit"), "NEWS is missing");
    assert_has(ran.first_turn("deliver#1/audit"), "+FIRST");
    assert!(!ran.first_turn("deliver#1/work[2]/pair#2/review").contains("+FIRST"));
    assert_has(ran.first_turn("deliver#2/work[1]/pair#1/code"), "## item.text\n\nAdd NEWS");
    assert_has(ran.first_turn("deliver#2/audit"), "- o1: Add NEWS");
    assert_eq!(
        ran.column("obligation_closed", "ledger"),
        json!(["deliver#1/work[2]/pair", "deliver"])
    );

    assert_eq!(case.git_says(&["status", "--short"]), "");
    case.lockgate(&["run", "verify", "last"]).ok();
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
    case.lockgate(&["run", "apply", "last"]).ok();
    assert_eq!((&*case.read("repo/list.txt"), &*case.read("repo/NEWS")), (BUILT, "news\n"));
}

/// Waits until the newest run's record has a line for each of `wanted`, as an event and its visit.
fn wait_for(case: &Case, child: &mut std::process::Child, wanted: &[(&str, &str)]) {
    let record = || std::fs::read_to_string(case.last_run()?.join("record.jsonl")).ok();
    let has = |record: &str, (event, path): &(&str, &str)| {
        let mut lines = record.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.any(|line| line["event"] == *event && line["stage"] == *path)
    };
    while !record().is_some_and(|record| wanted.iter().all(|line| has(&record, line))) {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", record());
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn killed_in_the_middle_of_the_map_build_resumes_without_repeating_an_ended_visit() {
    let (case, mut stalling) = (project(), replies(""));
    let cut = "deliver#1/work[2]/pair#2/code";
    stalling[cut] = json!([bash("touch half-written; while :; do :; done")]);
    let mut command = case.flow_command("build", stalling, &["--in", "repo"]);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    wait_for(&case, &mut child, &[("turn", cut), ("visit_end", "deliver#1/work[1]/pair")]);
    let killed = case.signalled(child, "KILL");

    case.file("replies.json", replies("").to_string());
    let resumed =
        case.lockgate(&["run", "resume", "last", "--in", "repo", "--script", "replies.json"]);
    assert_eq!(resumed.ok(), "All built.");
    let ended = killed.visits("stage_end");
    assert_eq!((ended.len(), resumed.visits("stage_carried").len()), (6, 6));
    assert!(resumed.paid().iter().all(|path| !ended.contains(path)), "{:?}", resumed.paid());
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
    case.lockgate(&["run", "apply", "last"]).ok();
    assert_eq!(case.read("repo/list.txt"), BUILT);
    assert_eq!(case.git_says(&["status", "--short"]), " M list.txt\n?? NEWS");
}

/// util-linux's `script` makes the terminal.
#[test]
fn build_attended_asks_on_a_terminal_and_commits_on_the_runs_branch() {
    let (case, mut replies) = (project(), replies("gate/build/"));
    let options = json!([{ "label": "Capitals" }, { "label": "Italics" }]);
    let question = json!({ "question": { "question": "Which style?", "options": options } });
    replies["spec/rounds#1/next"] = json!([call("submit", question)]);
    replies["spec/rounds#2/next"] = json!([call("submit", json!({}))]);
    replies["spec/spec"] = json!(["Use capitals."]);
    replies["message"] = json!(["Shout the ends"]);
    case.file("repo/.git/hooks/pre-commit", "#!/bin/sh\ntouch hooked");

    let start = case.flow_command("build-attended", replies, &["--in", "repo", "--allow-commit"]);
    let words = [start.get_program()].into_iter().chain(start.get_args());
    let line: String = words.map(|word| format!("'{}' ", word.display())).collect();
    let mut script = Command::new("script");
    script.args(["-qefc", &line, "screen"]).current_dir(case.path(""));
    script.envs(start.get_envs().filter_map(|(name, value)| Some((name, value?))));
    script.env("SHELL", "/bin/sh").env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::null());
    let mut child = script.spawn().unwrap();
    for (shown, keys) in [("Italics", "1\r"), ("Use capitals.", "y\r")] {
        while !std::fs::read(case.path("screen"))
            .is_ok_and(|seen| String::from_utf8_lossy(&seen).contains(shown))
        {
            assert!(child.try_wait().unwrap().is_none(), "{}", case.read("screen"));
            std::thread::sleep(Duration::from_millis(10));
        }
        child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }
    let _keyboard = child.stdin.take();
    assert!(child.wait().unwrap().success(), "{}", case.read("screen"));

    let ran = case.lockgate(&["run", "replay", "last", "--in", "repo"]);
    ran.ok();
    assert_has(ran.first_turn("spec/rounds#2/next"), "\"answer\": \"Capitals\"");
    assert_eq!(case.git_says(&["log", "--format=%s", "lockgate/go"]), "Shout the ends\nStart");
    assert_eq!(case.git_says(&["show", "lockgate/go:list.txt"]), BUILT.trim_end());
    assert_eq!(case.git_says(&["status", "--short", "--branch"]), "## main");
}
