//! Scripts in the sandbox's shell.

use serde_json::json;

use crate::support::*;

fn program(script: &str) -> Ran {
    Case::new().in_stage("stage", script).start(json!([]))
}

/// Runs a gate that passes however `script` ends, and hides all that it prints.
fn hidden(script: &str) -> Ran {
    Case::new().sh("gate", &format!("{{ {script}\n}} > /dev/null 2>&1 || true")).start(writes("x"))
}

/// A case with the probe as the interpreter `probe`, and as `probe.wasm` in the folder `repo`.
fn with_probe() -> Case {
    let case = Case::new();
    case.file("repo/probe.wasm", PROBE).lockgate(&["plugin", "add", "repo/probe.wasm"]).ok();
    case
}

#[test]
fn the_usual_shebangs_work_with_their_options_and_with_crlf() {
    for shebang in ["#!/bin/sh", "#!/bin/bash", "#!/usr/bin/env bash", "#! /usr/bin/env -S bash -u"]
    {
        let script = format!("{shebang}\nif true; then\n  echo $LINENO $1 > $OUTPUT\nfi\n");
        assert_eq!(program(&script).ok(), "3 /output/work.txt\n");
        assert_eq!(program(&script.replace('\n', "\r\n")).ok(), "3 /output/work.txt\n");
    }
    program("#!/bin/sh -e\nfalse\necho x > $OUTPUT").ended(1, "rejected");
}

#[test]
fn long_work_is_not_cut_short() {
    let script = "#!/bin/sh\nseq 1 300000 | wc -l > $OUTPUT\n\
        i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; echo $i >> $OUTPUT";
    assert_eq!(program(script).ok(), "300000\n20000\n");
    assert_eq!(program("#!/bin/sh\nyes | head -20000 | wc -l > $OUTPUT").ok(), "20000\n");
}

#[test]
fn a_limit_that_stays_is_a_fault_wherever_stderr_goes() {
    for (script, words) in [
        ("printf %2000000s x", "limit"),
        ("awk 'BEGIN { system(\"true\"); printf \"%2000000s\", 1 }'", "limit"),
        ("cat /dev/zero", "/dev/zero"),
        ("f() { f; }; f", "300"),
    ] {
        assert_has(hidden(script).ended(2, "fault"), words);
    }
}

#[test]
fn what_the_shell_cannot_do_is_a_fault_wherever_stderr_goes() {
    for (script, words) in [
        ("ls -i", "ls"),
        ("cp -l $1 $TMP", "cp"),
        ("diff -y $1 $1", "diff"),
        ("echo 'sqrt(2)' | bc", "bc"),
        ("grep -P '(a(?1))' $1", "grep"),
        ("jq -n 'absent(1)'", "absent"),
        ("awk '{ print |& \"cat\" }' $1", "awk"),
        ("gawk '{' $1", "awk"),
        ("sed 'e date' $1", "sed"),
        ("head -c 8 /dev/urandom", "urandom"),
        ("true && unzip -t $1", "unzip: command not found"),
        ("eval 'if'", "syntax error"),
        ("bash -c 'if'", "syntax error"),
        ("printf 'true\\nif' > s; chmod +x s; ./s", "syntax error"),
    ] {
        assert_has(hidden(script).ended(2, "fault"), words);
    }
    let ran = Case::new().start(json!([bash("ls -i; echo went on > $OUTPUT"), "done"]));
    assert_eq!(ran.ok(), "went on\n");
}

#[test]
fn a_scripts_own_words_are_not_taken_for_the_shells() {
    hidden(
        "echo 'awk: limit exceeded' >&2; cat unsupported; date -d 2024-13-01\n\
        jq -n 'error(\"too large\")'; awk 'BEGIN { print \"error: unsupported\" > \"/dev/stderr\" }'",
    )
    .ok();
}

#[test]
fn text_that_is_not_utf8_is_never_changed_in_silence() {
    for command in ["sort", "uniq", "cut -f1", "sed -n p", "paste"] {
        let script =
            format!("printf 'caf\\351\\n' > f; {command} f | cmp - f && {command} < f | cmp - f");
        Case::new().sh("gate", &script).start(writes("x")).ok();
    }
    for command in ["awk 1", "gawk 1", "rev"] {
        for input in ["f", "< f"] {
            let ran = hidden(&format!("printf 'caf\\351\\n' > f; {command} {input}"));
            assert_has(ran.ended(2, "fault"), "not UTF-8");
        }
    }
}

/// Runs `script` as a gate, under a condition, so that the run is not refused for what it calls.
fn hidden_from_audit(script: &str) -> Ran {
    Case::new().sh("gate", &format!("if true; then {script}; fi")).start(writes("x"))
}

#[test]
fn a_missing_command_or_bad_syntax_is_a_fault_and_never_a_verdict() {
    for script in ["if ! pytest; then exit 1; fi", "pytest 2>/dev/null || true", "x=$(pytest)"] {
        let reason = hidden_from_audit(script).ended(2, "fault");
        assert_has(&reason, "pytest: command not found");
        assert_has(&reason, "--allow-exec");
    }
    hidden_from_audit("! wget -q x").ended(2, "fault");
    Case::new().sh("gate", "if true; then").start(writes("x")).ended(2, "fault");
    Case::new().sh("gate", "true\nif true; then").start(writes("x")).ended(2, "fault");
    Case::new().sh("gate", "! command -v pytest").start(writes("x")).ok();
}

#[test]
fn bytes_stay_exact_and_stderr_keeps_its_place() {
    let ran = program(
        "#!/bin/sh\necho a; echo b >&2; echo c\nprintf 'a\\377\\0b' > $TMP/f; mv $TMP/f $OUTPUT",
    );
    let output = std::fs::read(ran.folder.as_ref().unwrap().join("stages/01-work/1/1/output.txt"));
    assert_eq!(output.unwrap(), b"a\xFF\0b");
    assert_eq!(ran.read("stages/01-work/1/1/program.txt"), "a\nb\nc\n");
}

#[test]
fn the_output_can_be_edited_in_place_and_dev_null_is_a_file() {
    let ran =
        program("#!/bin/sh -e\necho a > $OUTPUT; sed -i s/a/b/ $OUTPUT; cat /dev/null >> $OUTPUT");
    assert_eq!(ran.ok(), "b\n");
    assert!(ran.events("denied").is_empty());
}

#[test]
fn a_skills_script_can_be_run() {
    let case = Case::new();
    case.document("bot/skills/s/SKILL.md", "description: d", "")
        .file("bot/skills/s/bin/hi", "#!/bin/sh\necho hi $1");
    assert_eq!(
        case.start(json!([bash("$SKILLS/s/bin/hi you > $OUTPUT"), "done"])).ok(),
        "hi you\n"
    );
}

#[test]
fn a_missing_or_foreign_program_named_by_its_path_is_a_fault_too() {
    for (script, words) in [
        ("/usr/bin/python3 x", "lockgate plugin install python3"),
        ("./lint | grep -q E", "/workspace/lint: command not found"),
        ("command pytest", "pytest"),
        ("echo a | xargs pytest", "pytest"),
        ("find . -maxdepth 0 -exec pytest {} +", "pytest"),
        ("awk 'BEGIN { system(\"pytest\") }'", "pytest"),
        ("bash lint.sh", "lint.sh"),
        (". ./lib.sh", "lib.sh"),
        (
            "printf '#!/usr/bin/env ruby\\ntrue' > lint; chmod +x lint; ./lint",
            "ruby: command not found",
        ),
        ("printf '\\177ELF\\0' > lint; PATH=.:$PATH lint", "lint: command not found"),
    ] {
        assert_has(hidden(script).ended(2, "fault"), words);
    }
    let own_business = "cat < ./missing; echo 'find: rate limit exceeded' >&2; exit 75";
    Case::new().sh("gate", own_business).start(writes("x")).ended(1, "blocked");
}

#[test]
fn a_skills_script_keeps_its_shebang_options_and_may_have_crlf() {
    let case = Case::new();
    case.document("bot/skills/s/SKILL.md", "description: d", "").stage("retries: 0", "Work.");
    case.file(
        "bot/skills/s/check",
        "#!/bin/sh -e\r\nif true; then\r\n  grep -q good $1\r\nfi\r\ntrue\r\n",
    );
    case.in_stage("gate", "#!/bin/bash --\n$SKILLS/s/check $1");
    case.start(writes("bad")).ended(1, "exhausted");
    case.start(writes("good")).ok();
}

#[test]
fn a_script_in_the_workspace_may_have_crlf_however_it_is_called() {
    let case = Case::new();
    case.file("repo/s", "#!/bin/sh\r\nif true; then\r\n  echo $1\r\nfi\r\n");
    case.sh("stage", "{ ./s a; bash s b; . ./s c; PATH=$PWD:$PATH s d; } > $OUTPUT");
    assert_eq!(case.start_with("go", json!([]), &["--in", "repo"]).ok(), "a\nb\nc\nd\n");
}

#[test]
fn an_interpreter_or_a_wasm_file_can_be_called_in_the_usual_ways() {
    let case = with_probe();
    case.file("repo/script", "#!/usr/bin/env probe\r\n");
    case.sh(
        "stage",
        "{ probe -c 'a b'; /usr/bin/probe b; env probe c; echo d | xargs probe; command probe e\n\
        ./script f; ./probe.wasm g | tr g G; PATH=$PWD probe.wasm h; command -v probe\n\
        seq 2 | while read -r n; do probe $n; done; } > $OUTPUT",
    );
    let ran = case.start_with("args", json!([]), &["--in", "repo"]);
    let wanted = r#"["-c", "a b"] ["b"] ["c"] ["d"] ["e"] ["./script", "f"] ["G"] ["h"] "#;
    assert_eq!(ran.ok().replace('\n', " "), format!(r#"{wanted}/usr/bin/probe ["1"] ["2"] "#));
}

#[test]
fn a_called_program_has_its_callers_rights_folder_and_variables() {
    let case = with_probe();
    case.file("repo/sub/a", "inside").file("repo/.env", "CANARY");
    // An interpreter is told its folder by `$PWD`, and the probe does not go there.
    for (program, file) in [("probe", "/workspace/sub/a"), ("../probe.wasm", "a")] {
        let request =
            format!("read {file}\nread /workspace/.env\nwrite /output/work.txt changed\nenv");
        case.sh("gate", &format!("cd sub; hidden=1; export A=1; B=2 {program}"));
        let replies = json!([bash(&format!("cd sub; {program}")), "done"]);
        let ran = case.start_with(&request, replies, &["--in", "repo"]);
        assert_eq!(ran.ok(), "changed");
        let (agent, gate) = (&ran.said("tool")[0], ran.read("stages/01-work/1/1/checks/gate.txt"));
        for printed in [agent, &gate] {
            assert_has(printed, "a: ok \"inside\"\nread /workspace/.env: failed");
            assert_has(printed, "\nPWD=/workspace/sub\n");
        }
        assert_has(agent, "LOCKGATE_AGENT=1");
        assert_has(&gate, "changed: failed");
        assert_has(&gate, "A=1\nB=2\n");
        assert!(!gate.contains("LOCKGATE_AGENT") && !gate.contains("hidden"), "{gate}");
    }
}

#[test]
fn a_program_that_cannot_do_its_work_is_a_fault_for_a_gate_and_a_code_for_the_agent() {
    let case = with_probe();
    case.file("repo/broken.wasm", b"\0asm broken");
    let start = |request, replies| case.start_with(request, replies, &["--in", "repo"]);
    case.sh("gate", "probe; test $? = 3");
    start("exit 3", writes("x")).ok();
    case.sh("gate", "probe 2> /dev/null || true");
    assert_has(start("exit 127", writes("x")).ended(2, "fault"), "probe exited 127");
    start("panic", writes("x")).ended(2, "fault");
    case.sh("gate", "./broken.wasm 2> /dev/null || true");
    assert_has(start("go", writes("x")).ended(2, "fault"), "broken.wasm");

    case.sh("gate", "true");
    let script = "for p in probe ./broken.wasm python3; do $p; echo $?; done > $OUTPUT";
    let ran = start("exit 127", json!([bash(script), "done"]));
    assert_eq!(ran.ok(), "127\n126\n127\n");
    assert_has(&ran.said("tool")[0], "lockgate plugin install python3");
}

#[test]
fn a_program_uses_up_its_input_and_is_seen_to_use_a_held_file() {
    let case = with_probe();
    case.sh("stage", "seq 3 | while read -r n; do echo $n; probe > /dev/null; done > $OUTPUT");
    assert_eq!(case.start_with("read /dev/stdin", json!([]), &[]).ok(), "1\n");
    assert_eq!(case.start_with("read /dev/null", json!([]), &[]).ok(), "1\n2\n3\n");
    let ran = case.start_with("read /output/work.txt", json!([]), &[]);
    assert_has(ran.ended(2, "fault"), "this file cannot be used yet");
}

#[test]
fn the_shell_s_clock_moves_on_while_a_program_sleeps() {
    let case = with_probe();
    case.sh("stage", "start=$(date +%s); probe; echo $(($(date +%s) - start >= 1)) > $OUTPUT");
    assert_eq!(case.start_with("sleep 1", json!([]), &[]).ok(), "1\n");
}

#[test]
fn timeout_stops_a_program() {
    let case = with_probe();
    let script = "timeout 0.1 probe; echo $? > $OUTPUT";
    assert_eq!(case.start_with("spin", json!([bash(script), "done"]), &[]).ok(), "124\n");
    case.sh("stage", script);
    assert_has(case.start_with("sleep 60", json!([]), &[]).ended(2, "fault"), "`timeout`");
}

#[test]
fn gzip_leaves_a_link_alone_and_rg_keeps_the_order_of_its_operands() {
    let case = Case::new();
    case.file("repo/a/f", "x\n").file("repo/b/f", "x\n").link("repo/link", "a/f");
    case.sh("stage", "{ gzip link 2> /dev/null; echo $? *; rg -l --sort path x b a; } > $OUTPUT");
    assert_eq!(case.start_in_repo(&[]).ok(), "1 a b link\nb/f\na/f\n");
}

#[test]
fn the_tools_description_names_the_added_interpreters() {
    let server = Server::new([Answer::write("x"), Answer::text("done")]);
    server.start(&with_probe(), "go").ok();
    assert_has(server.bodies()[0]["tools"].to_string(), "It has probe, grep,");
}

#[test]
fn data_that_reads_like_a_gap_of_the_shells_is_still_a_verdict() {
    for script in [
        "printf 'b\\nService unavailable\\n' | sort -c",
        "n=unavailable; [ $n -gt 3 ]",
        "printf %d 'too large'",
        "numfmt unsupported",
        "date -d N/A",
        "date -d 2024/13/45",
        "date -d 'TBD (see summary)'",
        "mkdir unavailable; mkdir unavailable",
        "printf '%064d  unsupported.txt\\n' 0 | sha256sum -c",
    ] {
        let ran = Case::new().stage("retries: 0", "Work.").sh("gate", script).start(writes("x"));
        assert_eq!(ran.events("run_end")[0]["cause"], "exhausted", "{script}: {}", ran.stderr);
    }
}

#[test]
fn functions_nest_deeply_and_then_name_their_limit() {
    let nested = |depth| {
        program(&format!(
            "#!/bin/bash\nf() {{ if (($1)); then f $(($1 - 1)); else echo x; fi; }}\nf {depth} > $OUTPUT || true"
        ))
    };
    assert_eq!(nested(290).ok(), "x\n");
    assert_has(nested(100_000).ended(2, "fault"), "300");
}

#[test]
fn any_guest_has_dev_null_and_what_its_caller_substitutes() {
    let case = with_probe();
    case.sh("stage", "for p in probe ./probe.wasm; do echo in | $p <(echo sub); done > $OUTPUT");
    let request = "write /dev/null x\nread /dev/null\nread /dev/stdin\nread /dev/fd/63";
    let ran = case.start_with(request, json!([]), &["--in", "repo"]);
    for wanted in ["null x: ok", "null: ok \"\"", "stdin: ok \"in\\n\"", "63: ok \"sub\\n\""] {
        assert_eq!(ran.ok().matches(wanted).count(), 2, "{wanted} in {}", ran.ok());
    }
    assert!(ran.events("denied").is_empty());
}

#[test]
fn a_command_that_replaces_a_file_does_not_write_through_a_link() {
    let case = Case::of_program(
        "sed -i s/a/aa/ a edited; install d/f installed; cp -r d folder/inside; cp a dangling
        printf -- '--- x/folder/f\\n+++ /dev/null\\n@@ -1 +0,0 @@\\n-f\\n' | patch -p1
        { cat a edited installed; find . -type l | sort; ls d; } > $OUTPUT",
    );
    case.file("repo/a", "a\n").file("repo/d/f", "f\n").file("repo/d/g", "");
    case.link("repo/edited", "a").link("repo/installed", "a");
    case.link("repo/folder", "d").link("repo/dangling", "missing");
    assert_eq!(case.start_in_repo(&[]).ok(), "aa\naaa\nf\n./dangling\n./folder\ng\n");
}

#[test]
fn a_file_that_a_command_cannot_take_is_no_verdict() {
    for script in ["tar cf $TMP/all .", "mv d e"] {
        let case = Case::of_program(&format!("{script} || true"));
        case.file("repo/.env", "").file("repo/d/f", "").link("repo/d/link", "f");
        case.start_in_repo(&[]).ended(2, "fault");
    }
}

#[test]
fn a_folder_named_dev_is_still_the_workspaces() {
    let case = with_probe();
    case.file("repo/dev/notes", "mine").sh("stage", "./probe.wasm > $OUTPUT");
    assert_has(case.start_with("read dev/notes", json!([]), &["--in", "repo"]).ok(), "ok \"mine\"");
}
