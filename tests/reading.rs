//! The commands that read one run, and `run search`.

use std::fs;

use serde_json::{Value, json};

use crate::listing::past_run;
use crate::support::*;

pub fn ask(case: &Case, words: &str) -> Ran {
    case.lockgate(&words.split(' ').collect::<Vec<_>>())
}

pub fn data(case: &Case, words: &str) -> Value {
    let ran = ask(case, &format!("{words} -j"));
    ran.ok();
    ran.json()["data"].clone()
}

pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[track_caller]
pub fn assert_fails(case: &Case, words: &str, code: i32, cause: &str) {
    let ran = ask(case, &format!("{words} -j"));
    assert_eq!((ran.code, ran.json()["error"]["cause"].as_str()), (code, Some(cause)), "{words}");
}

pub fn id_of(ran: &Ran) -> String {
    ran.folder.as_ref().unwrap().file_name().unwrap().to_str().unwrap().into()
}

/// A run whose agent marks two items, and is sent back once by its gate.
fn reviewed() -> (Case, Ran) {
    let case = Case::new();
    case.stage("", "Work.\n\n## Checklist\n\n- Count\n- Weigh");
    case.sh(
        "gate.sh",
        r#"grep -q good $1 || { printf 'Say "more".\033[2J\n'; exit 1; }; echo Fine."#,
    );
    let ran = case.start(json!([
        call("mark", json!({ "item": 1, "state": "done", "evidence": "three" })),
        call(
            "mark",
            json!({ "item": 2, "state": "skipped", "evidence": "none", "reason": "no scale" })
        ),
        write("bad\nAgent:"),
        "first",
        write("good"),
        "second",
    ]));
    ran.ok();
    (case, ran)
}

#[test]
fn a_session_reads_as_a_conversation() {
    let (case, ran) = reviewed();
    let all = ask(&case, "run session last 01-work");
    for words in [
        "== 01-work, attempt 1 ==\n\nLockgate:\n",
        "Agent calls write:\n  path: $OUTPUT\n  content:\n    bad\n    Agent:\n\nTool write:\n",
        "Agent:\n  first\n\n== 01-work, attempt 2 ==\n\nLockgate:\n",
        r#"  Say "more".\u{1b}[2J"#,
    ] {
        assert_has(all.ok(), words);
    }
    assert_eq!(ask(&case, "run session last").ok(), all.ok());
    assert_has(ask(&case, "run session last --system").ok(), "  The purpose.");
    let stored = ran.read("stages/01-work/1/session.jsonl");
    assert_eq!(ask(&case, "run session last 01-work --raw").ok(), stored);

    let page = ask(&case, "run session last --limit 8");
    assert!(page.ok().ends_with("Agent:\n  first\n"));
    let rest = ask(
        &case,
        &format!("run session last {}", page.stderr.trim().split_once("add ").unwrap().1),
    );
    assert_eq!(
        (format!("{}\n{}", page.ok(), rest.ok()).as_str(), rest.stderr.as_str()),
        (all.ok(), "")
    );

    assert_has(ask(&case, "run session last nope").stderr, "These have a conversation: 01-work.");
    for (words, code) in [("--repeat 2", 1), ("--after 99", 2), ("--raw --limit 1", 2), ("-j", 2)] {
        assert_eq!(ask(&case, &format!("run session last 01-work {words}")).code, code, "{words}");
    }
    let path = format!("home/runs/{}/stages/01-work/1/session.jsonl", id_of(&ran));
    assert_eq!(ask(case.file(&path, format!("{stored}{{\"ro")), "run session last").ok(), all.ok());
    assert_eq!(ask(case.file(&path, "junk\n"), "run session last").code, 5);
}

#[test]
fn check_prints_what_each_gate_said_and_checklist_each_mark() {
    let (case, _) = reviewed();
    assert_eq!(
        ask(&case, "run check last gate").ok(),
        "01-work, attempt 1: gate gate.sh failed with exit 1\n  Say \"more\".\\u{1b}[2J\n\
         01-work, attempt 2: gate gate.sh passed\n  Fine.\n"
    );
    let recordings = &data(&case, "run check last gate --file gate.sh")["recordings"];
    assert_eq!(column(recordings, "exit"), json!([1, 0]));
    assert_eq!(recordings[0]["executableFile"], "flows/main/01-work/gate.sh");
    assert_eq!(ask(&case, "run check last gate --raw").ok(), "Fine.\n");
    let first = ask(&case, "run check last gate --stage 01-work --retry 1 --repeat 1 --raw");
    assert_eq!(first.ok(), "Say \"more\".\x1b[2J\n");
    assert_has(ask(&case, "run check last --raw").stderr, "5 checks match");
    assert_fails(&case, "run check last schema", 1, "selection-empty");
    assert_fails(&case, "run check last gate --raw", 2, "option-conflict");

    assert_eq!(
        data(&case, "run checklist last")["marks"][1],
        json!({ "stage": "01-work", "repeat": null, "retry": 1, "item": 2, "decision": "skipped", "evidence": "none", "reason": "no scale" })
    );
    assert_has(ask(&case, "run checklist last").ok(), "item 1 done\n  Evidence: three\n");
    assert_fails(&case, "run checklist last --retry 2", 1, "selection-empty");
}

#[test]
fn a_loops_repeats_are_told_apart() {
    let case = Case::flow();
    case.tree(&[
        ("flows/main/1-box/LOOP.md", "repeat: 2|"),
        ("flows/main/1-box/1-a.md", "|Draft."),
    ]);
    case.program("flows/main/2-end", "echo Broken.; exit 3");
    case.start(json!([write("x"), "once", write("y"), "twice"])).ended(1, "rejected");
    for (words, said) in
        [("1-box/1-a", "twice"), ("1-box/1-a --repeat 1", "once"), ("1-box/1-a#1", "once")]
    {
        assert_has(ask(&case, &format!("run session last {words}")).ok(), said);
    }
    let second = data(&case, "run check last output --repeat 2");
    assert_eq!(column(&second["recordings"], "repeat"), json!([2]));
    assert_has(ask(&case, "run check last program").ok(), "failed with exit 3\n  Broken.");
}

#[test]
fn children_and_carried_stages_are_read_like_any_other() {
    let case = Case::new();
    case.stage("", "## Checklist\n\n- Ask").sh("gate.sh", "echo Outer.").tree(&[
        ("subflows/aid/FLOW.md", "description: Aid|"),
        ("subflows/aid/1-do/STAGE.md", "|Do."),
        ("subflows/aid/1-do/gate.sh", "#!/bin/sh\necho Inner."),
    ]);
    let ran = case.start(json!([
        call("subflow", json!({ "calls": [{ "flow": "aid", "input": "help" }] })),
        write("helped"),
        "child's words",
        call("mark", json!({ "item": 1, "state": "done", "evidence": "asked" })),
        write("x"),
        "parent's words",
    ]));
    let child = "--child stages/01-work/1/1/subflows/1";
    let read_all = || {
        for (words, wanted) in [
            ("session last 01-work", "parent's words"),
            ("check last gate", "Outer."),
            ("checklist last", "asked"),
            (&format!("session last 1-do {child}"), "child's words"),
            (&format!("check last gate {child}"), "Inner."),
            (&format!("output last 1-do {child}"), "helped"),
            (&format!("request last {child}"), "help"),
            (&format!("record last {child}"), r#""flow":"aid""#),
        ] {
            assert_has(ask(&case, &format!("run {words}")).ok(), wanted);
        }
        assert_fails(&case, "run check last --child stages/01-work", 1, "child-missing");
        assert_fails(&case, &format!("run check last {child}/.."), 1, "child-missing");
    };
    read_all();

    case.program("flows/main/02-more", "echo x > $OUTPUT");
    let resumed = ask(&case, "run resume last --from 02-more --script replies.json");
    assert_eq!(resumed.column("stage_carried", "stage"), json!(["01-work"]));
    fs::remove_dir_all(ran.folder.as_ref().unwrap()).unwrap();
    read_all();
}

#[test]
fn a_strangers_run_is_read_only_inside_its_directory() {
    let (case, ran) = reviewed();
    let record = ran.read("record.jsonl");
    fs::rename(ran.folder.as_ref().unwrap(), case.path("gift")).unwrap();
    assert_eq!(ask(&case, "run request ./gift --raw").ok(), "the request");
    assert_eq!(ask(&case, "run record ./gift").ok(), record);

    case.file("private", "{\"role\":\"user\",\"text\":\"private\"}\n");
    for file in ["stages/01-work/1/session.jsonl", "stages/01-work/1/1/checks/gate.txt"] {
        fs::remove_file(case.path("gift").join(file)).unwrap();
        case.link(&format!("gift/{file}"), case.path("private"));
    }
    case.file("gift/request.txt", "another");
    case.file(
        "gift/record.jsonl",
        record.replace("stages/01-work/1/2/checks/gate.txt", "../private"),
    );
    for words in
        ["session ./gift", "check ./gift gate", "check ./gift gate --raw", "request ./gift"]
    {
        let ran = ask(&case, &format!("run {words}"));
        assert_eq!((ran.code, ran.stdout.as_str()), (5, ""), "{words}");
    }
    assert_eq!(ask(case.file("gift/record.jsonl", "junk\n"), "run record ./gift").ok(), "junk\n");
}

#[test]
fn search_finds_literal_text_a_page_at_a_time() {
    let (case, ran) = reviewed();
    let old = past_run(&case, "2020-01-01T00:00:00", "a", None);
    let long = format!("{0} \"more\" {0}\n", "é".repeat(100));
    case.file(&format!("home/runs/{old}/record.jsonl"), &long);
    case.file(&format!("home/runs/{old}/assembly/record.jsonl"), &long);
    let hits = &data(&case, r#"run search "more""#)["hits"];
    assert_eq!(column(hits, "run"), json!([id_of(&ran), id_of(&ran), old]));
    assert_eq!(
        column(hits, "file"),
        json!(["record.jsonl", "stages/01-work/1/session.jsonl", "record.jsonl"])
    );
    assert_eq!(column(hits, "stage"), json!(["01-work", null, null]));
    let excerpt = hits[2]["text"].as_str().unwrap();
    assert_eq!(hits[2]["omittedBytes"], long.trim_end().len() - excerpt.len());

    let (mut paged, mut after) = (Vec::new(), String::new());
    loop {
        let page = ask(&case, &format!("run search retry --limit 7 -j{after}")).json();
        paged.extend(page["data"]["hits"].as_array().unwrap().clone());
        let Some(next) = page["page"]["next"].as_str() else { break };
        after = format!(" --after {next}");
    }
    assert!(paged.len() > 14);
    assert_eq!(json!(paged), data(&case, "run search retry --limit 200")["hits"]);
    assert_eq!(data(&case, "run search m.re")["hits"], json!([]));
    assert_fails(&case, "run search a --after abcd", 2, "cursor-invalid");
}
