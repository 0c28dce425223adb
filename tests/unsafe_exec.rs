//! `--unsafe-exec`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const WARNING: &str = "The sandbox's promises do not cover it.";

/// Runs on `repo`, with the test's own `PATH` and toolchain.
fn start(case: &Case, replies: Value, granted: &str, env: &[(&str, &str)]) -> Ran {
    let mut command = case.scripted("go", replies, &["--in", "repo", "--unsafe-exec", granted]);
    let own = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
    command.envs(std::env::vars().filter(|(name, _)| own.contains(&name.as_str())));
    case.run(command.envs(env.iter().copied()))
}

fn repository() -> Case {
    let case = Case::new();
    case.file("repo/.gitignore", "target\nnode_modules\n.venv\nbuild\n");
    git(&case.path("repo"), &["init", "-q"]);
    case
}

#[test]
fn it_runs_on_a_throwaway_copy_of_the_view_with_no_key_and_says_so_everywhere() {
    let case = repository();
    case.file("repo/a", "old\n").file("repo/.env", "K=1").file("repo/build/x", "");
    case.file("repo/web/node_modules/dep", "a dependency\n").link("repo/link", "a");
    case.file(
        "repo/t.sh",
        "#!/bin/sh\ntest -L .venv && LC_ALL=C ls -A | xargs; cat link web/node_modules/dep \"$OUTPUT\" -\n\
         echo \"[$MINE|$OPENAI_API_KEY|$COPY|$GATES]\"; echo x > a; echo err >&2; pwd >&2; exit 3",
    );
    case.sh("gate", "echo piped | GATES=1 ./t.sh; echo $?; cat a");
    case.file("repo/.venv/.gitignore", "*").file("repo/.gitignore", "node_modules\nbuild\n");
    let replies =
        json!([bash("echo new > a; sed -i 1s/$/\\ -f/ t.sh; echo out > $OUTPUT"), "done"]);
    let key = "sk-0123456789abcdef0123";
    let ran =
        start(&case, replies, "./t.sh", &[("MINE", "1"), ("OPENAI_API_KEY", key), ("COPY", key)]);
    ran.ok();
    let said = ran.read("stages/01-work/1/1/checks/gate.txt");
    assert_has(
        &said,
        ".gitignore .venv a link t.sh web\nnew\na dependency\nout\npiped\n[1|||]\nerr\n",
    );
    assert!(said.ends_with("\n3\nnew\n"), "{said}");
    let copy = said.lines().find(|line| line.starts_with('/')).unwrap();
    assert!(!std::fs::exists(copy).unwrap());
    assert_eq!(
        [case.read("repo/a"), case.read("repo/web/node_modules/dep")],
        ["old\n", "a dependency\n"]
    );

    assert_eq!(ran.column("run_start", "unsafe_exec"), json!([["./t.sh"]]));
    assert_has(ran.column("unsafe_exec", "warning")[0].as_str().unwrap(), WARNING);
    assert_has(&ran.stderr, WARNING);
    assert_has(case.lockgate(&["run", "show", "last"]).ok(), WARNING);
    assert_has(case.lockgate(&["run", "start", "--help"]).ok(), WARNING.trim_end_matches('.'));
}

#[test]
fn only_the_exact_line_runs_and_never_for_the_agent_or_a_program() {
    let case = repository();
    case.sh("gate", "git --version --build-options || true");
    assert_has(start(&case, writes("x"), "git --version", &[]).ended(2, "fault"), "git");

    case.sh("gate", "command -v git && git '--version'");
    let ran = start(
        &case,
        json!([bash("git --version; echo x > $OUTPUT"), "done"]),
        "git --version",
        &[],
    );
    ran.ok();
    assert_has(&ran.said("tool")[0], "command not found");
    assert_has(ran.read("stages/01-work/1/1/checks/gate.txt"), "git version");
    assert_eq!(ran.events("unsafe_exec").len(), 1);

    case.sh("stage", "git --version > $OUTPUT");
    start(&case, json!([]), "git --version", &[]).ended(2, "fault");
}

#[test]
fn a_command_that_cannot_start_or_prints_without_end_is_a_fault() {
    let case = repository();
    case.sh("gate", "! no-such-program");
    assert_has(
        start(&case, writes("x"), "no-such-program", &[]).ended(2, "fault"),
        "no-such-program",
    );
    case.sh("gate", "! yes > /dev/null");
    assert_has(start(&case, writes("x"), "yes", &[]).ended(2, "fault"), "16 MiB");
}

#[test]
fn its_process_group_is_killed_when_it_ends_or_runs_out_of_time() {
    for (last, code, cause) in [("true", 0, "success"), ("wait", 2, "timeout")] {
        let case = repository();
        let pid = case.path("pid");
        case.file(
            "repo/t.sh",
            format!("#!/bin/sh\nsleep 600 &\necho $! > '{}'\n{last}", pid.display()),
        );
        case.sh("gate", "./t.sh").stage("timeout: 4", "Work.");
        start(&case, writes("x"), "./t.sh", &[]).ended(code, cause);
        let stat = format!("/proc/{}/stat", case.read("pid").trim());
        let is_alive = || std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"));
        let mut looks =
            (0..500).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
        assert!(looks.any(|_| !is_alive()));
    }
}

#[test]
fn it_is_a_flag_only_and_takes_one_command() {
    let case = repository();
    for line in ["a && b", "A=1 b", "", "'open"] {
        start(&case, writes("x"), line, &[]).refused("value-invalid", "--unsafe-exec");
    }
    case.file("home/lockgate.yaml", "grants: { unsafe-exec: [ls] }");
    let ran = case.start(writes("x"));
    assert_eq!((ran.code, ran.folder), (2, None));
    assert_has(ran.stderr, "unsafe-exec");
}

#[test]
fn cargo_tests_the_agents_code_and_the_users_next_build_is_still_their_own() {
    let case = repository();
    case.file(
        "repo/Cargo.toml",
        "[package]\nname = 'sum'\nedition = '2024'\n[lib]\ndoctest = false",
    );
    case.file("repo/src/lib.rs", "#[test]\nfn adds() { assert_eq!(2 - 2, 4) }\n");
    let users_own = || {
        let mut cargo = Command::new("cargo");
        cargo.arg("test").current_dir(case.path("repo")).env_remove("CARGO_TARGET_DIR");
        String::from_utf8(cargo.output().unwrap().stdout).unwrap()
    };
    assert_has(users_own(), "1 failed");
    case.sh("gate", "cargo test");
    let replies =
        json!([bash("echo x > $OUTPUT"), "done", bash("sed -i s/-/+/ src/lib.rs"), "done"]);
    let ran = start(&case, replies, "cargo test", &[]);
    ran.ok();
    assert_has(&ran.said("user")[1], "1 failed");
    assert_has(users_own(), "1 failed");
}

#[test]
fn a_native_command_uses_up_a_shared_input_only_if_it_reads_it() {
    for (script, lines) in [("cat > /dev/null", "1\n"), ("true", "1\n2\n3\n")] {
        let case = Case::new();
        case.file("repo/t.sh", format!("#!/bin/sh\n{script}"));
        case.sh("gate", "seq 3 | while read -r n; do echo $n; ./t.sh; done");
        let ran = start(&case, writes("out"), "./t.sh", &[]);
        assert_eq!(ran.read("stages/01-work/1/1/checks/gate.txt"), lines);
    }
}
