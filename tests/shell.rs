//! Scripts in the sandbox's shell.

use serde_json::json;

use crate::support::*;

fn program(script: &str) -> Ran {
    Case::new().in_stage("stage", script).start(json!([]))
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
    let capped = program("#!/bin/sh\nseq 1 300000 | expand | wc -l > $OUTPUT");
    assert_has(capped.ended(2, "fault"), "limit");
    assert_has(
        program("#!/bin/sh\nseq -w 1 300000 2>/dev/null | wc -l > $OUTPUT").ended(2, "fault"),
        "limit",
    );
}

#[test]
fn a_missing_command_or_bad_syntax_is_a_fault_and_never_a_verdict() {
    for script in ["if ! pytest; then exit 1; fi", "pytest 2>/dev/null || true", "x=$(pytest)"] {
        let reason = Case::new().sh("gate", script).start(writes("x")).ended(2, "fault");
        assert_has(&reason, "pytest: command not found");
    }
    Case::new().sh("gate", "! wget -q x").start(writes("x")).ended(2, "fault");
    Case::new().sh("gate", "if true; then").start(writes("x")).ended(2, "fault");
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
    let foreign = "printf '#!/usr/bin/env python3\\nprint(1)' > lint.py; ./lint.py";
    for script in [
        "/usr/bin/python3 x 2>&1 || true",
        "./lint | grep -q E || true",
        "! command pytest",
        foreign,
    ] {
        Case::new().sh("gate", script).start(writes("x")).ended(2, "fault");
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
