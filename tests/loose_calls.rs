//! The calls that models really send, which are often not the ones that a tool describes.

use serde_json::{Value, json};

use crate::support::*;

/// Makes each call in `repo`, applies the changes, and returns the results.
fn tried(case: &Case, calls: &[(&str, Value)]) -> Vec<String> {
    let calls = calls.iter().map(|(name, arguments)| call(name, arguments.clone()));
    let replies = calls.chain([write("out"), json!("done")]).collect();
    let ran = case.start_with("go", replies, &["--in", "repo", "--apply"]);
    ran.ok();
    ran.said("tool")
}

#[track_caller]
fn check(case: &Case, calls: &[(&str, Value, &str)]) {
    let results = tried(case, &calls.iter().map(|it| (it.0, it.1.clone())).collect::<Vec<_>>());
    for ((name, arguments, wanted), result) in calls.iter().zip(results) {
        let fits = match wanted.strip_prefix('!') {
            Some(words) => result.starts_with('!') && result.contains(words),
            None => result == *wanted,
        };
        assert!(fits, "{name} {arguments} gave {result:?}");
    }
}

#[test]
fn other_spellings_and_types_are_taken_and_an_unknown_argument_is_named() {
    let case = Case::new();
    case.file("repo/src/a.txt", "one\ntwo\nthree\n");
    let as_text = json!([{ "old_string": "one", "new_string": 1 }]).to_string();
    check(
        &case,
        &[
            ("Read", json!({ "filePath": "src/a.txt", "offset": "2", "limit": 1.0 }), "two\n"),
            (
                "read",
                json!({ "file": "src/a.txt", "start_line": 2, "end_line": -1, "limit": null }),
                "two\nthree\n",
            ),
            ("read", json!({ "path": "src/a.txt", "view_range": "[1, 1]" }), "one\n"),
            (
                "read",
                json!({ "path": "src/a.txt", "offset": "two" }),
                "!`offset` must be a whole number",
            ),
            (
                "read",
                json!({ "path": "src/a.txt", "file": "b" }),
                "!`path` and `file` are the same",
            ),
            ("read", json!({ "where": "src/a.txt" }), "!`path` is missing"),
            (
                "write",
                json!({ "path": "src/a.txt", "content": "", "append": true }),
                "!has no `append`",
            ),
            ("edit", json!({ "file_path": "src/a.txt", "edits": as_text }), "Edited src/a.txt."),
            (
                "edit",
                json!({ "path": "src/a.txt", "old_str": "t", "new_str": "T" }),
                "!at lines 2, 3",
            ),
            (
                "edit",
                json!({ "path": "src/a.txt", "oldText": "t", "newText": "T", "replace_all": "true" }),
                "Edited src/a.txt.",
            ),
            (
                "write",
                json!({ "path": "b.json", "contents": { "n": [1] } }),
                "Wrote 9 bytes to b.json.",
            ),
            (
                "bash",
                json!({ "cmd": "cat a.txt", "workdir": "src", "description": "Look" }),
                "1\nTwo\nThree\n",
            ),
            ("bash", json!({ "command": ["echo", "it's  two"] }), "it's  two\n"),
            ("bash", json!({ "command": "sleep 5", "timeout": "0.1" }), "!ran out of time"),
            (
                "bash",
                json!({ "command": "ls", "run_in_background": true }),
                "!`run_in_background` can only be false",
            ),
            ("ls", json!({ "path": "" }), "b.json\nsrc/\n"),
            (
                "edit",
                json!({ "path": "new/c", "old_string": "", "new_string": "aa" }),
                "Wrote 2 bytes to new/c.",
            ),
            (
                "edit",
                json!({ "path": "new/c", "old": "a", "new": "b", "expected_replacements": 3 }),
                "!occurs 2 times",
            ),
            ("refuse", json!({}), "!`reason` is missing"),
        ],
    );
}

#[test]
fn a_search_says_that_nothing_matches_only_when_that_is_so() {
    let case = Case::new();
    let utf16: Vec<u8> = "\u{FEFF}café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    case.file("repo/docs/a.md", "Needle\n")
        .file("repo/src/b.ts", "1\nneedle(\n3\n4\n5\n6\nneedle\n");
    case.file("repo/latin", b"caf\xe9\n")
        .file("repo/wide", utf16)
        .file("repo/marked", "\u{FEFF}café\n");
    case.file("repo/app/[id]/a b,c", "x".repeat(900) + "far");
    let in_docs = "docs/a.md:1: Needle\n";
    let around = "b.ts-1- 1\nb.ts:2: needle(\nb.ts-3- 3\n--\nb.ts-6- 6\nb.ts:7: needle\n"
        .replace("b.ts", "src/b.ts");
    check(
        &case,
        &[
            ("find", json!({ "pattern": "/workspace/docs/*.md" }), "/workspace/docs/a.md\n"),
            ("find", json!({ "pattern": "${INPUT}/*" }), "${INPUT}/request.txt\n"),
            ("find", json!({ "pattern": "src/*.ts", "path": "src" }), "src/b.ts\n"),
            ("find", json!({ "pattern": "../docs/*", "path": "src" }), "src/../docs/a.md\n"),
            ("find", json!({ "pattern": "*.md, *.ts" }), "docs/a.md\nsrc/b.ts\n"),
            ("find", json!({ "pattern": "docs" }), "docs/\n"),
            ("find", json!({ "pattern": "/docs/*.md" }), "!/docs: "),
            ("find", json!({ "pattern": "*.rs" }), "[No file matches.]"),
            ("grep", json!({ "pattern": "NEEDLE", "-i": true, "glob": "!src" }), in_docs),
            ("grep", json!({ "query": "Needle", "include": ["*.md"], "path": null }), in_docs),
            (
                "grep",
                json!({ "pattern": "needle", "glob": "*.rs" }),
                "[There is no file to search with that path and glob.]",
            ),
            ("grep", json!({ "pattern": "needle", "context": 1 }), &around),
            (
                "grep",
                json!({ "pattern": "e(", "literal": true, "-A": 1 }),
                "src/b.ts:2: needle(\nsrc/b.ts-3- 3\n",
            ),
            ("grep", json!({ "pattern": "needle", "output_mode": "count" }), "src/b.ts:2\n"),
            (
                "grep",
                json!({ "pattern": "^café$", "output_mode": "files_with_matches" }),
                "latin\nmarked\nwide\n",
            ),
            ("grep", json!({ "pattern": "Needle", "type": "markdown", "offset": 0 }), in_docs),
            ("grep", json!({ "pattern": "(?i)needle", "exclude": "*.txt,*.ts" }), in_docs),
            ("grep", json!({ "pattern": "Needle", "glob": "docs/" }), in_docs),
            ("grep", json!({ "pattern": "Needle", "glob": "*.rs *.md" }), in_docs),
            (
                "grep",
                json!({ "pattern": "far", "glob": "app/[id]/*" }),
                &format!(
                    "app/[id]/a b,c:1: [line cut] {}far
",
                    "x".repeat(100)
                ),
            ),
            (
                "find",
                json!({ "pattern": "a.md,b.ts" }),
                "docs/a.md
src/b.ts
",
            ),
            (
                "find",
                json!({ "pattern": "a b,c" }),
                "app/[id]/a b,c
",
            ),
            ("find", json!({ "pattern": "*.rs", "path": "src/b.ts" }), "[No file matches.]"),
            ("find", json!({ "pattern": "*.@(ts|py)" }), "!Write `{a,b}`"),
            ("grep", json!({ "pattern": "pin" }), "[No line matches.]"),
        ],
    );
}

#[test]
fn edit_keeps_every_byte_that_it_was_not_asked_to_change() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<u8>>();
    let cases: [(&[u8], &str, &str, &[u8]); 6] = [
        (b"a\r\nb\r\nc\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\n"),
        (b"one\r\ntwo\nthree\r\n", "one\ntwo\nthree", "1\ntwo\n3", b"1\r\ntwo\n3\r\n"),
        (b"caf\xe9 \x93a\x94\n", "café “a”", "thé “b”", b"th\xe9 \x93b\x94\n"),
        (b"\xc3\xa9 a \xff b", "a ÿ b", "ü ÿ c", b"\xc3\xa9 \xc3\xbc \xff c"),
        (b"\xef\xbb\xbfa\r\n", "a", "a\nb", b"\xef\xbb\xbfa\r\nb\r\n"),
        (&utf16("\u{FEFF}a\r\nb"), "a\nb", "語\n😀", &utf16("\u{FEFF}語\r\n😀")),
    ];
    let case = Case::new();
    let calls = (0..).zip(cases).map(|(at, (before, old, new, _))| {
        case.file(&format!("repo/{at}"), before);
        ("edit", json!({ "path": at, "oldText": old, "newText": new }))
    });
    let results = tried(&case, &calls.collect::<Vec<_>>());
    for (at, (.., after)) in cases.into_iter().enumerate() {
        assert_eq!(
            std::fs::read(case.path(&format!("repo/{at}"))).unwrap(),
            after,
            "{}",
            results[at]
        );
    }
}

#[test]
fn an_edit_that_misses_shows_the_nearest_text() {
    let case = Case::new();
    case.file("repo/a.py", "import os\n\ndef total(items):\n\treturn sum(items)\n")
        .file("repo/latin", b"\xe9");
    let edit = |path, old, new| json!({ "path": path, "oldText": old, "newText": new });
    check(
        &case,
        &[
            (
                "edit",
                edit("a.py", "def total(items):\n    return sum(items)", ""),
                "!line 3:\ndef total(items):\n\treturn",
            ),
            ("edit", edit("a.py", "return summ(item)", ""), "!line 4:\n\treturn sum(items)"),
            ("edit", edit("latin", "é", "語"), "!cannot hold `語`"),
        ],
    );
}

#[test]
fn a_denial_tells_the_model_why_each_time() {
    let case = Case::new();
    case.file("repo/.env", "A=1").file("repo/.gitignore", "out\n").file("repo/out", "x");
    check(
        &case,
        &[
            (
                "read",
                json!({ "path": "out" }),
                "![The sandbox denied /workspace/out: git ignores it.]",
            ),
            ("read", json!({ "path": "out" }), "!git ignores it"),
            ("read", json!({ "path": ".env" }), "!denied /workspace/.env: "),
            ("write", json!({ "path": "$INPUT/a", "content": "" }), "!read-only"),
            ("read", json!({ "path": ".gitignore" }), "out\n"),
        ],
    );
}

#[test]
fn an_agent_that_repeats_a_failing_call_is_told_and_then_stopped() {
    let case = Case::new();
    let look = call("ls", json!({}));
    let ran = case.start((0..20).flat_map(|_| [bash("false"), look.clone()]).collect());
    assert_has(ran.ended(2, "fault"), "the same failing call of `bash` 8 times");
    let said = ran.said("tool");
    assert_eq!((&*said[2], said.len()), ("[Exit code 1.]", 15));
    assert_has(&said[4], "has now failed 3 times");
    assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");

    // The agent is told nothing during one reply.
    let at_once: Value = (0..9).map(|_| bash("false")[0].take()).collect();
    case.start(json!([at_once, write("x"), "done"])).ok();

    // A test that fails again after each change is no loop.
    let tries = (0..10).flat_map(|_| [bash("false"), write("x")]);
    case.start(tries.chain([json!("done")]).collect()).ok();
}

#[test]
fn a_typed_answer_may_come_as_strings_of_json() {
    let case = Case::empty();
    case.flow_file(
        "f",
        "  - { id: count, agent: scout, output: { n: number, tags: [string], id: string } }\n",
        &["count"],
    );
    let submit = call("submit", json!({ "n": "3", "tags": r#"["1"]"#, "id": "4" }));
    let ran = case.run_flow("flows/f.md", json!([submit]), &[]);
    assert_eq!(ran.json(), json!({ "n": 3, "tags": ["1"], "id": "4" }));
}

#[test]
fn a_workspace_skill_with_loose_frontmatter_is_loaded_or_the_user_is_told() {
    let case = Case::new();
    for (name, keys) in [
        ("colon", "---\ndescription: Use when: a release\n  is near"),
        ("marked", "\u{FEFF}---\r\nhint: [a] [b]\r\ndescription: >\r\n  Tidy up"),
        ("bare", "---\nname: bare"),
    ] {
        case.file(&format!("repo/.claude/skills/{name}/SKILL.md"), format!("{keys}\n---\nBody\n"));
    }
    let ran = case.start_with("go", writes("x"), &["--in", "repo", "--local-context", "use"]);
    let system = ran.read("stages/01-work/1/system.txt");
    assert_has(&system, "- colon: Use when: a release is near (");
    assert_has(&system, "- marked: Tidy up (");
    assert_has(ran.stderr, ".claude/skills/bare/SKILL.md is not loaded: Add `description`");
}
