//! `--allow-exec`: who can call a program, what it is given, and what comes back.

use serde_json::json;

use crate::support::native::*;
use crate::support::*;

const GATE: &str = "flows/main/01-work/gate";
const GATE_SAID: &str = "stages/01-work/1/1/checks/gate.txt";

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn doctor_names_the_tier_and_a_machine_with_neither_refuses_the_run() {
    let case = project();
    for machine in BOTH_TIERS {
        let said = machine.run(&case, &case.command(&["doctor"]));
        assert_has(said.ok(), format!("--allow-exec uses the {} tier.", machine.tier()));
        assert_eq!(
            machine.run(&case, &case.command(&["doctor", "--json"])).json()["data"]["tier"],
            machine.tier()
        );
    }
    let neither = Machine { kernel: Kernel::WithoutEither, drops_root: false };
    let said = neither.run(&case, &case.command(&["doctor"]));
    assert_eq!(said.code, 1);
    assert_has(said.stdout, "Allow unprivileged user namespaces");
    let ran = neither.start(&case, "sh", agent_runs(&["sh -c true"]), &[]);
    assert_has(ran.refused("not-runnable", "--allow-exec"), "cannot confine a native program");
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn a_commands_writes_come_back_but_its_build_output_only_stays_warm() {
    for machine in BOTH_TIERS {
        let case = project();
        case.file("repo/old/file", "").file("repo/tool", "").file("repo/becomes", "");
        let ran = machine.start(&case, "sh", agent_runs(&[
            "sh -c 'echo two > a; rm -r old becomes; chmod +x tool; mkdir -p target becomes/é\\ x; echo 3 > becomes/é\\ x/f; echo warm > target/out; echo > run.log'",
            "ls; cat a",
            "echo three > a; sh -c 'cat a target/out; ls old run.log 2> /dev/null'",
        ]), &[]);
        assert_eq!(
            ran.said("tool")[1..3],
            ["a\nbecomes\ntool\ntwo\n", "three\nwarm\nrun.log\n[Exit code 2.]"]
        );
        case.lockgate(&["run", "apply", "last"]).ok();
        assert_eq!(case.git_says(&["status", "-s", "--ignored"]), " M a\n?? becomes/\n?? tool");
        assert_eq!(case.read("repo/becomes/é x/f"), "3\n");
        assert!(
            std::process::Command::new("test")
                .arg("-x")
                .arg(case.path("repo/tool"))
                .status()
                .unwrap()
                .success()
        );
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn a_command_has_its_callers_slots_folder_variables_and_pipes() {
    for machine in BOTH_TIERS {
        let case = project();
        case.file("repo/sub/b", "");
        let ran = machine.start(&case, "sh,cmp", json!([
            bash("echo t > $TMP/t; cd sub; X=1 sh -c 'pwd; echo $X; cat $INPUT/* /tmp/t \"$1\"; echo back > $TMP/u' - /workspace/a; cat $TMP/u"),
            bash("echo piped | sh -c 'cat; echo err >&2; exit 3' 2> /dev/null; echo $?; cmp <(echo a) <(echo a) && echo same"),
            bash("sh -c 'echo 1; echo 2 >&2; echo 3; kill -9 $$' 2>&1; echo $?; timeout 1 sh -c 'echo in time; sleep 60'; echo $?"),
            bash("seq 3 | while read -r n; do sh -c \"echo $n\"; done; sh -c 'mktemp > /dev/null; echo native > $OUTPUT'; ls $TMP; rm $TMP/*"),
            "done",
        ]), &[]);
        assert_eq!(ran.ok(), "native\n");
        assert_eq!(
            ran.said("tool"),
            [
                "/workspace/sub\n1\ngot\none\nback\n",
                "piped\n3\nsame\n",
                "1\n2\n3\n137\nin time\n124\n",
                "1\n2\n3\nt\nu\n"
            ]
        );
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn hooks_programs_and_shebangs_can_call_one_and_it_wins_over_a_built_in() {
    for machine in BOTH_TIERS {
        let case = project();
        case.file("repo/bin/own", "#!/bin/sh\necho own \"$@\"")
            .file("repo/script", "#!/usr/bin/env perl\nprint qq(perl\\n)");
        case.bash("before", "perl -e 'open F, q(>made)'").bash("success", "test -e made");
        case.bash("stage", "{ sed --version | head -n 1; ./script; ./bin/own a; env sed -n 1p a; /usr/bin/sed p a; } > $OUTPUT");
        case.in_stage(
            "gate.pl",
            "#!/usr/bin/perl -w\r\nprint qq($ENV{MODE} $ARGV[0]\\n); exit !-s $ARGV[0];",
        );
        let ran = machine.start(&case, "perl,sed,./bin/own", json!([]), &["--env", "MODE=strict"]);
        assert!(
            ran.ok().contains("sed (GNU sed)")
                && ran.stdout.ends_with("\nperl\nown a\none\none\none\n"),
            "{}",
            ran.stdout
        );
        assert_eq!(ran.read(GATE_SAID), "strict /output/work.txt\n");
    }
}

#[test]
#[ignore = "needs a kernel that confines"]
fn the_agent_is_told_which_programs_it_has_and_the_home_can_grant_them() {
    let case = project();
    let server = Server::new([Answer::text("done")]);
    server.serve(&case, "openai", "", "");
    case.file(
        "home/lockgate.yaml",
        case.read("home/lockgate.yaml") + "\ngrants: { allow-exec: [git, sh, not-installed] }\n",
    );
    case.stage("retries: 0", "Work.");
    let ran = case.run(
        case.command(&["run", "start", "./bot/main", "go", "--in", "repo"])
            .env("MOCK_KEY", Server::KEY),
    );
    assert_eq!(ran.column("run_start", "allow_exec"), json!([["git", "sh"]]));
    assert_has(
        server.bodies()[0].to_string(),
        "with the project's installed dependencies: git, sh.",
    );
}

#[test]
#[ignore = "needs a kernel that confines"]
fn a_grant_that_cannot_work_refuses_the_run() {
    let case = project();
    let start =
        |programs, flags: &[&str]| Machine::NAMESPACES.start(&case, programs, writes("x"), flags);
    assert_has(
        start("sh,no-such-program", &[]).refused("not-runnable", "--allow-exec"),
        "`no-such-program` on your PATH",
    );
    for programs in ["cargo test", "a,,b", "*"] {
        start(programs, &[]).refused("value-invalid", "--allow-exec");
    }
    for folder in ["missing", "repo", "repo/.git", "bot/flows"] {
        let ran = start("sh", &["--exec-read", folder]);
        ran.refused(
            "path-missing",
            case.path(folder).canonicalize().unwrap_or(case.path(folder)).to_str().unwrap(),
        );
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn a_failed_command_names_the_ignored_file_that_it_lacked() {
    for machine in BOTH_TIERS {
        let case = project();
        case.file("repo/.gitignore", "_version.py\nnotes.txt\ndata\n")
            .file("repo/pkg/_version.py", "v")
            .file("repo/notes.txt", "");
        case.file("repo/data/set", "shown");
        let imports =
            "sh -c 'cat pkg/_v*.py 2> /dev/null || { echo No module named pkg._version; false; }'";
        let ran = machine.start(&case, "sh", agent_runs(&[imports]), &[]);
        assert_has(&ran.stderr, "To allow it: --reveal pkg/_version.py");
        assert!(!ran.stderr.contains("notes.txt"));
        let flags = ["--reveal", "pkg/_version.py", "--exec-read", "repo/data"];
        let ran =
            machine.start(&case, "sh", agent_runs(&[imports, "sh -c 'cat data/set'; ls"]), &flags);
        assert_eq!(ran.said("tool")[..2], ["v", "showna\npkg\n"]);
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn whatever_a_command_leaves_behind_the_next_one_runs_and_the_copies_are_removed() {
    for machine in BOTH_TIERS.map(|machine| Machine { drops_root: true, ..machine }) {
        let case = project();
        case.file("tmp/.keep", "").bash("gate", "sh -c 'cat a'");
        let deep = "perl -e 'chdir shift; mkdir q(d) and chdir q(d) for 1..3000'";
        let mut command = case.scripted("go", agent_runs(&[
            &format!("sh -c 'mkdir target'; {deep} target; sh -c 'mkfifo pipe; touch $(printf \"\\377\"); mkdir -p shut/in; chmod 0 a shut . target'"),
            "sh -c 'cat a; ls'",
        ]), &["--in", "repo", "--allow-exec", "sh,perl"]);
        let ran = machine.run(&case, command.env("TMPDIR", case.path("tmp")));
        ran.ok();
        assert_eq!(ran.said("tool")[1], "one\na\nshut\ntarget\n");
        assert_eq!(std::fs::read_dir(case.path("tmp")).unwrap().count(), 1);
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn each_copy_of_a_flow_has_its_own_files_and_a_check_runs_the_real_tests() {
    for machine in BOTH_TIERS {
        let case = project();
        case.file("repo/check.sh", "sh -c 'cat l r'");
        let nodes = "  - id: both\n    copies: true\n    parallel:\n      left: [{ id: l, agent: coder }]\n      right: [{ id: r, agent: coder }]\n  - { id: tests, check: check.sh }";
        case.flow_file("two", nodes, &["l", "r"]);
        let writes = |name: &str| {
            json!([
                bash(&format!(
                    "sh -c 'ls > /sandbox/tmp/x; tr -d \"\\n\" < /sandbox/tmp/x > {name}'"
                )),
                "done"
            ])
        };
        let replies = json!({ "both/left/l": writes("l"), "both/right/r": writes("r") });
        let command =
            case.flow_command("flows/two.md", replies, &["--in", "repo", "--allow-exec", "sh"]);
        assert_eq!(
            machine.run(&case, &command).json(),
            json!({ "passed": true, "report": "acheck.shacheck.sh" })
        );
    }
}

#[test]
fn a_gate_that_is_sure_to_call_a_missing_program_refuses_the_run() {
    let case = Case::new();
    for (gate, flag) in [
        ("cargo test", "cargo"),
        ("set -e\ntest -s \"$1\" || exit 1\ncd web && npm test | tail", "npm"),
        ("out=$(pytest -q)\nif ! go vet; then exit 1; fi", "go,pytest"),
        ("mypy . || exit 0\nruff check", "mypy"),
    ] {
        let ran = case.sh("gate", gate).start(writes("x"));
        assert_has(ran.refused("not-runnable", GATE), format!("--allow-exec {flag}\n"));
    }
    let ran = case.in_stage("gate", "#!/usr/bin/env node\n").start(writes("x"));
    assert_has(ran.refused("not-runnable", GATE), "--allow-exec node");
}

#[test]
fn a_gate_that_may_not_call_it_still_runs() {
    let case = Case::new();
    for gate in [
        "command -v cargo || exit 0\ncargo test",
        "if [ -e Cargo.toml ]; then cargo test; fi",
        "test -e go.mod && go vet; true",
        "cargo() { :; }\ncargo test",
        "unused() { npm test; }",
        "echo 'lint() { :; }' > $TMP/lib\n. $TMP/lib\nlint",
        "printf '#!/bin/sh\\n' > $TMP/own; chmod +x $TMP/own; export PATH=$TMP:$PATH\nown",
    ] {
        case.sh("gate", gate).start(writes("x")).ok();
    }
}

#[test]
fn audit_names_the_grant() {
    let case = Case::new();
    case.sh("gate/1.sh", "if true; then cargo test; fi; ./own.sh; git status")
        .in_stage("gate/2.js", "#!/usr/bin/env node\n");
    assert_has(
        case.lockgate(&["assembly", "audit", "./bot/main"]).ok(),
        "--allow-exec cargo,git,node\n",
    );
    let data = case.lockgate(&["assembly", "audit", "./bot/main", "--json"]).json();
    assert_eq!(data["data"]["allowExec"], json!(["cargo", "git", "node"]));
}

#[test]
fn build_says_how_to_write_its_check_and_then_which_grant_that_needs() {
    let case = project();
    case.file("repo/Cargo.toml", "");
    let start = || case.run_flow("build", json!([]), &["--in", "repo"]);
    let said = start().stderr;
    let line = said.lines().find(|line| line.contains("mkdir -p")).unwrap();
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", line]).current_dir(case.path("repo")).status().unwrap().success());
    assert_has(start().refused("not-runnable", ".pi/checks/test.sh"), "--allow-exec cargo");
}

/// A project that is large enough to be watched, whose files are old enough to be known by their stamps.
fn large_project() -> Case {
    let case = project();
    (0..600).for_each(|number| _ = case.file(&format!("repo/d{}/f{number}", number % 20), "old\n"));
    std::thread::sleep(std::time::Duration::from_millis(50));
    case
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn every_kind_of_write_is_found_in_a_large_project() {
    for machine in BOTH_TIERS {
        let case = large_project();
        let commands = [
            "sh -c true",
            "sh -c 'echo new > d1/f1; rm d2/f2; mv d3/f3 d4/moved; chmod +x d5/f5'",
            "sh -c 'mv d6 e6; mkdir -p n/m'",
            "sh -c 'echo new > e6/f6; echo new > n/m/f'",
            "mkdir -p own/in; sh -c 'echo new > own/in/f'",
            "sh -c 'mkdir target; ln d7/f7 target/way'",
            "sh -c 'echo new > target/way; sleep 0.6'",
            "grep -rl new . | sort; ls d2/f2 d3/f3 d6 d4/moved 2> /dev/null; find . -type f -perm -u+x",
        ];
        let said = machine.start(&case, "sh", agent_runs(&commands), &[]).said("tool");
        assert_eq!(said[7], "./d1/f1\n./d7/f7\n./e6/f6\n./n/m/f\n./own/in/f\nd4/moved\n./d5/f5\n");
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn the_next_run_has_the_users_files_as_they_are_then_and_nothing_of_the_last() {
    for machine in BOTH_TIERS {
        let case = large_project();
        case.file("repo/.env", "K=1");
        let run = |commands: &[&str], flags: &[&str]| {
            let mut command =
                case.scripted("go", agent_runs(commands), &["--in", "repo", "--allow-exec", "sh"]);
            // A copy is kept only on the cache's own filesystem.
            machine.run(&case, command.args(flags).env("TMPDIR", env!("CARGO_TARGET_TMPDIR")))
        };
        let spoils = "sh -c 'echo agent > d0/f0; mkdir target made; touch ~/own; ln d3/f3 target/way'; sh -c 'echo agent > target/way'";
        run(&[spoils], &["--reveal", ".env"]).ok();
        case.file("repo/d1/f1", "usr\n").file("repo/d2/f2", "sk-0123456789abcdef0123");
        let looks =
            "sh -c 'cat d0/f0 d1/f1 d3/f3; ls -d .env target made ~/own 2> /dev/null; true'";
        assert_eq!(run(&[looks], &[]).said("tool")[0], "old\nusr\nold\n");
        let mut command = case.scripted(
            "go",
            agent_runs(&["sh -c 'test -e d2/f2'"]),
            &["--in", "repo", "--allow-exec", "sh"],
        );
        command
            .env("TMPDIR", env!("CARGO_TARGET_TMPDIR"))
            .env("OPENAI_API_KEY", "sk-0123456789abcdef0123");
        assert_eq!(machine.run(&case, &command).said("tool")[0], "[Exit code 1.]");
    }
}

#[test]
#[ignore = "needs a kernel that confines"]
fn a_commands_write_never_undoes_an_edit_that_the_user_made_meanwhile() {
    let case = large_project();
    case.file("signals/.keep", "");
    let go = case.path("signals/go");
    let waits = format!(
        "sh -c 'echo waiting; until [ -e \"$1\" ]; do sleep 0.05; done; echo more >> d0/f0' - '{}'",
        go.display()
    );
    for is_copy_kept in [false, true] {
        case.file("repo/d0/f0", "old\n");
        if is_copy_kept {
            std::thread::sleep(std::time::Duration::from_millis(50));
            Machine::NAMESPACES.start(&case, "sh", agent_runs(&["sh -c true"]), &[]).ok();
        }
        let flags = ["--in", "repo", "--allow-exec", "sh", "--exec-read", "signals"];
        let command = case.scripted("go", agent_runs(&["sh -c true", &waits]), &flags);
        let child = case.spawn_command_until(command, "record.jsonl", "echo waiting");
        case.file("repo/d0/f0", "the user's\n").file("signals/go", "");
        assert!(child.wait_with_output().unwrap().status.success());
        assert_ne!(case.lockgate(&["run", "apply", "last"]).code, 0);
        assert_eq!(case.read("repo/d0/f0"), "the user's\n");
        std::fs::remove_file(&go).unwrap();
    }
}
