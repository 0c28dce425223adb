//! The sandbox's shell against bash's recorded answers, and those against the real bash.
//!
//! Each `TOPIC.cases` holds scripts under `### name` lines, and `TOPIC.answers` what bash made of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::*;

/// The scripts that the shell refuses to answer.
const FAULTS: [&str; 2] = ["Latin-1 in sort", "a silent patch"];
/// The scripts that it answers differently. `docs/shell.md` lists each difference.
const DIFFERENT: [&str; 3] =
    ["Latin-1 in a variable", "a number's spelling", "two counts of a redirected file"];

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/bash_answers").join(name)
}

/// A file's names and texts.
fn sections(file: &str) -> Vec<(String, String)> {
    let text = format!("\n{}", fs::read_to_string(path(file)).unwrap());
    let sections = text.split("\n### ").skip(1).map(|section| section.split_once('\n').unwrap());
    sections.map(|(name, text)| (name.into(), text.trim_end().into())).collect()
}

/// A case whose stage is `script`, and whose folder `files` is what the script works on.
fn case_of(script: &str) -> Case {
    let case = Case::new();
    case.in_stage("stage", format!("#!/bin/bash\nexec 2> /dev/null\n{script}\n"));
    for (name, content) in files_under(&path("files")) {
        case.file(&format!("files/{name}"), content);
    }
    case
}

/// Every byte shows, and a line ends in `$` where the output has a line end.
fn answer(stdout: &[u8], code: i64) -> String {
    let lines = stdout.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let (line, end) = line.strip_suffix(b"\n").map_or((line, ""), |line| (line, "$"));
        format!("| {}{end}\n", line.escape_ascii().to_string().replace("\\\"", "\""))
    });
    format!("{}exit {code}", lines.collect::<String>())
}

fn compare(topic: &str) {
    let recorded = sections(&format!("{topic}.answers"));
    let scripts = sections(&format!("{topic}.cases"));
    assert!(scripts.iter().map(|case| &case.0).eq(recorded.iter().map(|answer| &answer.0)));
    let mut wrong = String::new();
    for ((name, script), (_, wanted)) in scripts.iter().zip(recorded) {
        let ran = case_of(script).start_with("go", json!([]), &["--in", "files"]);
        let printed = ran.folder.as_ref().unwrap().join("stages/01-work/1/1/program.txt");
        let code = ran.column("program", "exit")[0].as_i64().unwrap_or(-1);
        let ours = answer(&fs::read(printed).unwrap_or_default(), code);
        let is_as_known = match name.as_str() {
            name if FAULTS.contains(&name) => code == 126,
            name if DIFFERENT.contains(&name) => ours != wanted,
            _ => ours == wanted,
        };
        if !is_as_known {
            wrong += &format!("### {name}\nbash:\n{wanted}\nours:\n{ours}\n{}\n", ran.stderr);
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

macro_rules! topics {
    ($($topic:ident)*) => {
        const TOPICS: &[&str] = &[$(stringify!($topic)),*];
        $(#[test] fn $topic() { compare(stringify!($topic)) })*
    };
}

topics!(awk bytes grep jq language large sed text);

#[test]
fn the_recorded_answers_are_those_of_the_real_tools() {
    let Some(mode) = std::env::var_os("LOCKGATE_TEST_BASH") else {
        return skip("set LOCKGATE_TEST_BASH=check to compare with this machine's bash");
    };
    for topic in TOPICS {
        let mut answers = String::new();
        for (name, script) in sections(&format!("{topic}.cases")) {
            let case = case_of(&script);
            let ran = Command::new("bash")
                .arg(case.path(&format!("{STAGE}/stage")))
                .current_dir(case.path("files"))
                .env_clear()
                .envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C.UTF-8")])
                .stdin(Stdio::null())
                .output()
                .unwrap();
            let code = ran.status.code().unwrap().into();
            answers += &format!("### {name}\n{}\n", answer(&ran.stdout, code));
        }
        let file = path(&format!("{topic}.answers"));
        if mode == "record" {
            fs::write(&file, &answers).unwrap();
        }
        let recorded = fs::read_to_string(file).unwrap();
        for (real, recorded) in answers.split("### ").zip(recorded.split("### ")) {
            assert_eq!(real, recorded);
        }
        assert_eq!(answers.len(), recorded.len(), "{topic}");
    }
}
