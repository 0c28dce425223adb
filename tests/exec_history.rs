//! The record of native calls, and what a replay and a resume make of it.

use serde_json::json;

use crate::support::native::*;
use crate::support::*;

const MACHINE: Machine = Machine::NAMESPACES;
const NEITHER: Machine = Machine { kernel: Kernel::WithoutEither, drops_root: false };

/// Replays the last run where no program could be found or confined.
fn replay(case: &Case, flags: &[&str]) -> Ran {
    let mut command = case.command(&["run", "replay", "last", "--in", "repo"]);
    NEITHER.run(case, command.args(flags).env("PATH", "/nowhere"))
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn a_replay_needs_no_grant_and_no_program() {
    for machine in BOTH_TIERS {
        let case = project();
        case.bash("gate", "sh -c 'grep -q two a && echo fine > verdict' && cat verdict");
        let hangs =
            call("bash", json!({ "command": "sh -c 'sleep 60'; echo late > late", "timeout": 1 }));
        let unique =
            "sh -c 'echo two > a; od -An -N8 -x /dev/urandom | tee -a random; exit 4' >> $OUTPUT";
        let ran =
            machine.start(&case, "sh", json!([bash(unique), bash(unique), hangs, "done"]), &[]);
        ran.ok();
        let first = &ran.events("native_call")[0];
        assert_eq!(
            [&first["tier"], &first["ended"], &first["exit"]],
            [&json!(machine.tier()), &json!("exited"), &json!(4)]
        );
        assert_eq!(first["writes"][0]["path"], "/workspace/a");
        assert_eq!(ran.column("native_call", "ended")[2], "cut");
        case.lockgate(&["run", "verify", "last"]).ok();
        replay(&case, &[]).ok();
    }
}

#[test]
#[ignore = "needs a kernel that confines"]
fn another_command_or_other_files_are_run_only_with_the_replays_own_flag() {
    let case = project();
    case.bash("gate", "sh -c 'test -e a'");
    MACHINE.start(&case, "sh", agent_runs(&["sh -c true"]), &[]).ok();
    let with_flag = |flags: &[&str]| {
        case.lockgate(
            &[&["run", "replay", "last", "--in", "repo", "--allow-exec", "sh"], flags].concat(),
        )
    };

    case.bash("gate", "# Only a comment is new.\nsh -c 'test -e a'");
    replay(&case, &["--against", "./bot"]).ok();
    case.bash("gate", "sh -c 'test -e b'")
        .file("home/lockgate.yaml", "grants: { allow-exec: [sh] }");
    let unanswered =
        case.lockgate(&["run", "replay", "last", "--in", "repo", "--against", "./bot"]);
    assert_eq!(unanswered.code, 1);
    assert_has(unanswered.stdout + &unanswered.stderr, "add --allow-exec sh to run it");
    let judged = with_flag(&["--against", "./bot"]);
    assert_has(judged.stdout + &judged.stderr, "said no");

    case.file("repo/b", "new");
    let unanswered = replay(&case, &[]);
    assert_has(
        unanswered.stdout + &unanswered.stderr,
        "The record has no call of `sh -c true` on these same files",
    );
    with_flag(&[]).ok();
    with_flag(&["--against", "./bot"]).ok();
}

#[test]
#[ignore = "needs a kernel that confines"]
fn a_check_that_is_really_run_again_goes_by_its_verdict() {
    let case = project();
    case.file("repo/check.sh", "sh -c 'date +%N'").flow_file(
        "timed",
        "  - { id: tests, check: check.sh }\n  - { id: a, agent: scout }",
        &["a"],
    );
    case.run_flow("flows/timed.md", json!(["done"]), &["--in", "repo", "--allow-exec", "sh"]).ok();
    replay(&case, &[]).ok();
    case.lockgate(&["run", "replay", "last", "--in", "repo", "--allow-exec", "sh"]).ok();
}

/// A run whose second stage called `command`, and whose third fails until `repo/ready` is revealed.
fn unfinished(command: &str) -> Case {
    let case = Case::flow();
    case.file("repo/.gitignore", "ready\n")
        .file("repo/a", "one\n")
        .file("repo/deep/b", "")
        .commit_repo();
    case.file("repo/ready", "");
    case.program("flows/main/1-edit", "cat a > made; : > $OUTPUT");
    case.program("flows/main/2-native", &format!("{command} > $OUTPUT"));
    case.program("flows/main/3-end", "test \"$GO\" && : > $OUTPUT");
    MACHINE.start(&case, "wc,git", json!([]), &[]).ended(1, "rejected");
    case
}

/// The stages that a resume does again, with the reason for each.
fn redone(case: &Case) -> Vec<String> {
    let words =
        ["run", "resume", "last", "--in", "repo", "--allow-exec", "wc,git", "--env", "GO=1"];
    let ran = case.run(with_toolchains(&mut case.command(&words)));
    ran.ok();
    let reason = |line: &serde_json::Value| {
        format!("{}: {}", line["stage"].as_str().unwrap(), line["reason"].as_str().unwrap())
    };
    ran.events("not_carried").iter().map(reason).collect()
}

#[test]
#[ignore = "needs a kernel that confines"]
fn a_resume_takes_a_stage_that_ran_one_as_having_read_the_whole_view() {
    let case = unfinished("wc -l made");
    case.file("repo/ready", "an ignored file is no part of the view");
    assert_eq!(redone(&case), [""; 0]);
    case.lockgate(&["run", "verify", "last"]).ok();
    replay(&case, &["--env", "GO=1"]).ok();

    let again = ["2-native: it ran a native program, and /workspace is not as it was"];
    for (path, text) in [("repo/deep/b", "edited"), ("repo/deep/new", "")] {
        let case = unfinished("wc -l made");
        case.file(path, text);
        assert_eq!(redone(&case), again);
    }
}

#[test]
#[ignore = "needs a kernel that confines"]
fn a_resume_runs_git_again_if_the_branches_have_moved() {
    let case = unfinished("git log --oneline");
    case.git_says(&["commit", "-q", "--allow-empty", "-m", "Next"]);
    assert_eq!(redone(&case), ["2-native: git's branches, tags or index are not as it had them"]);
}

#[test]
#[ignore = "needs a kernel that confines"]
fn the_record_has_no_granted_value_and_no_key_that_a_command_prints() {
    let case = project();
    let key = "sk-0123456789abcdef0123";
    case.file("shown/key", key).bash("gate", "wc -c \"--total=$TOKEN\" 2> /dev/null; true");
    let shown = case.path("shown/key");
    let replies = agent_runs(&[&format!("sh -c 'cat \"$1\"' - '{}'", shown.display())]);
    let mut command = case.scripted(
        "go",
        replies,
        &["--in", "repo", "--allow-exec", "sh,wc", "--exec-read", "shown"],
    );
    let ran = case.run(command.args(["--env", "TOKEN=hunter22"]).env("OPENAI_API_KEY", key));
    assert_has(&ran.said("tool")[0], "holds a provider's key, so it is withheld");
    assert_eq!(ran.column("native_call", "command")[1], json!(["wc", "-c", "--total=$TOKEN"]));
    assert!(
        !files_under(ran.folder.as_ref().unwrap())
            .values()
            .any(|it| String::from_utf8_lossy(it).contains(key))
    );
}
