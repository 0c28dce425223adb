//! The agent's file tools.

use serde_json::{Value, json};

use crate::support::*;

fn results(case: &Case, calls: &[(&str, Value)]) -> Vec<String> {
    let calls = calls.iter().map(|(name, arguments)| call(name, arguments.clone()));
    let replies = calls.chain([write("out"), json!("done")]).collect();
    let ran = case.start_with("go", replies, &["--in", "repo"]);
    ran.ok();
    ran.said("tool")
}

#[test]
fn read_pages_through_a_long_file_and_names_paths_as_they_were_written() {
    let case = Case::new();
    case.file("repo/long.txt", (1..=2500).map(|n| format!("{n}\n")).collect::<String>())
        .file("repo/bin", "a\0b");
    let read = |path| ("read", json!({ "path": path }));
    let middle = ("read", json!({ "path": "${PWD}/long.txt", "offset": 2499, "limit": 1 }));
    let results = results(
        &case,
        &[read("long.txt"), middle, read("$INPUT/x"), read("~/x"), read("bin"), read(".")],
    );
    assert!(results[0].ends_with("2000\n[There is more. Read on with offset 2001.]"));
    assert_eq!(results[1], "2499\n");
    assert_has(&results[2], "!$INPUT/x: No such file");
    assert_has(&results[3], "!~/x: there is no home directory");
    assert_has(&results[4], "!bin: this is not a text file");
    assert_has(&results[5], "!.: Is a directory");
}

#[test]
fn edit_is_all_or_nothing_and_keeps_line_ends() {
    let case = Case::new();
    case.file("repo/f", "one\r\ntwo\r\nthree\r\n");
    let edit = |pairs: &[(&str, &str)]| {
        let edits: Value =
            pairs.iter().map(|(old, new)| json!({ "oldText": old, "newText": new })).collect();
        ("edit", json!({ "path": "f", "edits": edits }))
    };
    let results = results(
        &case,
        &[
            edit(&[("one", "1"), ("t", "x")]),
            edit(&[("one\ntwo", "1"), ("two", "2")]),
            edit(&[("three", "3"), ("one\ntwo", "1\n2")]),
            ("read", json!({ "path": "f" })),
        ],
    );
    assert_has(&results[0], "edit 2 occurs more than once");
    assert_has(&results[1], "overlap");
    assert_eq!(results[3], "1\r\n2\r\n3\r\n");
}

#[test]
fn ls_find_and_grep_see_the_view() {
    let case = Case::new();
    case.file("repo/src/a.rs", "fn Ärger() {}\n").file("repo/b.md", "ärger\n");
    let results = results(
        &case,
        &[
            ("write", json!({ "path": "src/new/c.rs", "content": "// ärger" })),
            ("ls", json!({})),
            ("find", json!({ "pattern": "*.rs" })),
            (
                "grep",
                json!({ "pattern": "ärg.r", "path": "$PWD", "glob": "*.rs", "ignoreCase": true }),
            ),
            ("grep", json!({ "pattern": "(" })),
            ("write", json!({ "path": 1 })),
            ("teleport", json!({})),
        ],
    );
    assert_eq!(results[1], "b.md\nsrc/\n");
    assert_eq!(results[2], "src/a.rs\nsrc/new/c.rs\n");
    assert_eq!(results[3], "$PWD/src/a.rs:1: fn Ärger() {}\n$PWD/src/new/c.rs:1: // ärger\n");
    assert!(results[4..7].iter().all(|result| result.starts_with('!')), "{results:?}");
}
