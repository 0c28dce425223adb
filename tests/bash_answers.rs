//! The sandbox's shell against bash's recorded answers, and those against the real bash.
//!
//! Each `TOPIC.cases` holds scripts under `### name` lines, and `TOPIC.answers` what bash made of them.
//! `faults.cases` holds scripts that the shell must refuse to answer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::*;

/// The scripts that the shell refuses to answer.
const FAULTS: [&str; 1] = ["Latin-1 in a variable"];
/// The scripts that jq 1.7 answers otherwise than the recorded jq 1.6, each with jq 1.7's answer.
const JQ_1_7_ANSWERS: [(&str, &str); 1] = [("a number's spelling", "| 120.50$\nexit 0")];

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/bash_answers").join(name)
}

/// A file's names and texts.
pub fn sections(file: &str) -> Vec<(String, String)> {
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

/// What the sandbox's shell makes of `script`, or else the reason for its fault.
pub fn our_answer(script: &str) -> Result<String, String> {
    let ran = case_of(script).start_with("go", json!([]), &["--in", "files"]);
    let printed = ran.folder.as_ref().unwrap().join("stages/01-work/1/1/program.txt");
    match ran.column("program", "exit")[0].as_i64() {
        None | Some(126 | 127) => Err(ran.stderr.clone()),
        Some(code) => Ok(answer(&fs::read(printed).unwrap_or_default(), code)),
    }
}

/// What this machine's bash makes of `script`.
pub fn real_answer(script: &str) -> String {
    let case = case_of(script);
    let ran = Command::new("bash")
        .arg(case.path(&format!("{STAGE}/stage")))
        .current_dir(case.path("files"))
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C.UTF-8")])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    answer(&ran.stdout, ran.status.code().unwrap().into())
}

fn compare(topic: &str) {
    let recorded = sections(&format!("{topic}.answers"));
    let scripts = sections(&format!("{topic}.cases"));
    assert!(scripts.iter().map(|case| &case.0).eq(recorded.iter().map(|answer| &answer.0)));
    let mut wrong = String::new();
    for ((name, script), (_, wanted)) in scripts.iter().zip(recorded) {
        let newer = JQ_1_7_ANSWERS.iter().find(|(known, _)| known == name);
        let wanted = newer.map_or(wanted, |(_, answer)| (*answer).into());
        let ours = our_answer(script);
        let is_as_known = match &ours {
            Err(_) => FAULTS.contains(&name.as_str()),
            Ok(ours) => *ours == wanted,
        };
        if !is_as_known {
            let (Ok(ours) | Err(ours)) = ours;
            wrong += &format!("### {name}\nbash:\n{wanted}\nours:\n{ours}\n");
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

topics!(awk bytes files find grep interpreter jq language large patch sed text utilities);

#[test]
fn what_the_shell_lacks_is_a_fault() {
    let mut answered = sections("faults.cases");
    answered.retain(|(_, script)| our_answer(&format!("{{ {script}\n}} || true")).is_ok());
    assert!(answered.is_empty(), "{answered:#?}");
}

/// `LOCKGATE_TEST_BASH=record` writes the answers anew.
#[test]
#[ignore = "needs bash and the real tools, as Debian 12 has them"]
fn the_recorded_answers_are_those_of_the_real_tools() {
    let is_recording = std::env::var_os("LOCKGATE_TEST_BASH").is_some_and(|mode| mode == "record");
    for topic in TOPICS {
        let mut answers = String::new();
        for (name, script) in sections(&format!("{topic}.cases")) {
            answers += &format!("### {name}\n{}\n", real_answer(&script));
        }
        let file = path(&format!("{topic}.answers"));
        if is_recording {
            fs::write(&file, &answers).unwrap();
        }
        let recorded = fs::read_to_string(file).unwrap();
        for (real, recorded) in answers.split("### ").zip(recorded.split("### ")) {
            assert_eq!(real, recorded);
        }
        assert_eq!(answers.len(), recorded.len(), "{topic}");
    }
}
