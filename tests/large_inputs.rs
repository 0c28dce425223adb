//! The short cuts that large files and trees take give the same answers as the long way.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn noise(bytes: usize) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..bytes / 17).map(|_| format!("{:016x}\n", random.random::<u64>())).collect()
}

#[test]
fn the_grep_tool_counts_lines_and_shows_context_across_the_pieces_of_a_file() {
    let case = Case::new();
    // Each line has 16 bytes, so line 4,097 is the last of the first piece.
    let line = |n: usize| match n {
        4097 | 4098 | 20_000 => format!("needle {n:07}\r\n"),
        _ => format!("hay    {n:07}\r\n"),
    };
    case.file("repo/long", String::from_iter((1..=20_001).map(line)));
    case.file("repo/latin", b"caf\xE9 \x80\n").file("repo/log", "10%\rdone\n");
    let searches = [
        json!({ "pattern": "^needle 0020000$" }),
        json!({ "pattern": r"\Aneedle 0020000\z" }),
        json!({ "pattern": "(?-m)^needle 0020000$" }),
        json!({ "pattern": "4097", "after": 1, "glob": "long", "limit": 2 }),
        json!({ "pattern": "needle 0004098", "before": 1 }),
        json!({ "pattern": r"7\s+needle" }),
        json!({ "pattern": "café €" }),
        json!({ "pattern": "10%.done" }),
    ];
    let calls = searches.map(|search| call("grep", search));
    let replies = calls.into_iter().chain([write("out"), json!("done")]).collect();
    let said = case.start_with("go", replies, &["--in", "repo"]).said("tool");
    assert_eq!(said[..3], ["long:20000: needle 0020000\n"; 3]);
    assert!(said[3].starts_with("long:4097: needle 0004097\nlong-4098- needle 0004098\n"));
    assert_eq!(said[4], "long-4097- needle 0004097\nlong:4098: needle 0004098\n");
    assert_eq!(said[5..7], ["[No line matches.]", "latin:1: café €\n"]);
    assert_eq!(said[7], "log:1: 10%\rdone\n");
}

#[test]
fn rg_passes_over_only_the_files_that_no_option_of_it_would_name() {
    let searches = ["'^b$'", "-x b", r"'\Ab\z'", "-tpy b", "-v a", "--files-without-match b"];
    let script = searches.map(|search| format!("rg --sort path {search} >> $OUTPUT\n")).concat();
    let case = Case::of_program(&script);
    case.file("repo/d/one.py", "a\nb\n").file("repo/d/two", "a\n").file("repo/d/.ignore", "three");
    case.file("repo/d/three", "b\n");
    assert_eq!(case.start_in_repo(&[]).ok(), "d/one.py:b\n".repeat(5) + "d/two\n");
}

#[test]
fn a_search_records_the_hash_of_each_file_and_withholds_a_key_among_them() {
    let case = Case::of_program("grep -rl 'PRIVATE\\|^mark' . | wc -l > $OUTPUT");
    let text = |n: usize| format!("mark {n}\n{}", noise(20_000));
    (0..100).for_each(|n| _ = case.file(&format!("repo/d{}/f{n}", n % 7), text(n)));
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", "A".repeat(64));
    case.file("repo/d6/notes", key).file("repo/d6/binary", b"\xFF\0mark\0");
    let ran = case.start_in_repo(&[]);
    assert_eq!(ran.ok().trim(), "101");
    let read = ran.events("files")[0]["read"].as_array().unwrap().clone();
    assert_eq!(read.len(), 101);
    for file in read {
        let path = file["path"].as_str().unwrap().replace("/workspace", "repo");
        assert_eq!(file["sha256"], sha256(fs::read(case.path(&path)).unwrap()));
    }
}

#[test]
fn a_script_that_waits_for_the_user_to_remove_a_folder_goes_on() {
    let case = Case::new();
    case.file("repo/a/b/file", "");
    let wait = bash("while [ -d a/b ]; do sleep 0.05; done; touch $OUTPUT");
    let command = case.scripted("go", json!([wait, "done"]), &["--in", "repo"]);
    let mut child = case.spawn_command_until(command, "record.jsonl", "shell:bash");
    std::thread::sleep(std::time::Duration::from_millis(300));
    fs::remove_dir_all(case.path("repo/a")).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_folder_that_the_user_turns_into_a_link_opens_nothing_that_is_hidden() {
    let case = Case::new();
    case.file("repo/.gitignore", "private").file("repo/a/p", "").file("repo/b/p", "");
    case.file("repo/private/p", "canary").file("repo/private/canary", "");
    let look =
        bash("until [ -e stop ]; do cat b/p a/p; ls a; done 2>&1 | grep canary; touch $OUTPUT");
    let command = case.scripted("go", json!([look, "done"]), &["--in", "repo"]);
    let mut child = case.spawn_command_until(command, "record.jsonl", "shell:bash");
    std::thread::sleep(std::time::Duration::from_millis(250));
    fs::rename(case.path("repo/a"), case.path("repo/was")).unwrap();
    case.link("repo/a", "private");
    std::thread::sleep(std::time::Duration::from_millis(200));
    case.file("repo/stop", "");
    assert!(child.wait().unwrap().success());
    let session =
        fs::read_to_string(case.last_run().unwrap().join("stages/01-work/1/session.jsonl"));
    assert_has(session.unwrap(), "[No output.]");
}

#[test]
fn git_takes_the_patch_of_any_edit_to_a_long_file_of_like_lines() {
    let case = Case::of_program("cp new/* . && touch $OUTPUT");
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for name in 0..60 {
        let count = random.random_range(1..3000);
        let mut lines = Vec::from_iter((0..count).map(|_| match random.random_ratio(1, 400) {
            true => "other\n",
            false => "like\n",
        }));
        case.file(&format!("repo/{name}"), lines.concat());
        for _ in 0..random.random_range(1..3) {
            let at = random.random_range(0..=lines.len());
            let end = lines.len().min(at + random.random_range(0..3));
            lines.splice(at..end, [["like\n", "new\n", "", "like"][random.random_range(0..4)]]);
        }
        case.file(&format!("repo/new/{name}"), lines.concat());
    }
    case.start_in_repo(&[]).ok();
    case.file("patch", case.lockgate(&["run", "diff", "last"]).ok());
    git(&case.path("repo"), &["init", "-q"]);
    git(&case.path("repo"), &["apply", "../patch"]);
    for name in 0..60 {
        assert!(
            case.read(&format!("repo/{name}")) == case.read(&format!("repo/new/{name}")),
            "{name}"
        );
    }
}

#[test]
fn a_line_that_is_added_to_a_large_text_is_one_hunk() {
    let case = Case::of_program("echo last >> text; touch $OUTPUT");
    case.file("repo/text", "0123456789abcde\n".repeat(1_100_000));
    case.start_in_repo(&[]).ok();
    let hunk = format!("@@ -1099998,3 +1099998,4 @@\n{}+last\n", " 0123456789abcde\n".repeat(3));
    assert!(case.lockgate(&["run", "diff", "last"]).ok().ends_with(&format!("+++ b/text\n{hunk}")));
}

#[test]
fn stages_that_edit_a_large_file_keep_deltas_which_resume_and_verify() {
    let case = Case::flow();
    let original = noise(2 << 20);
    case.file("repo/data", &original);
    for stage in 1..=5 {
        case.program(
            &format!("flows/main/0{stage}-add"),
            &format!("echo {stage} >> data; touch $OUTPUT"),
        );
    }
    case.program("flows/main/06-end", "test -e go && tail -n 5 data > $OUTPUT");
    let failed = case.start_in_repo(&[]).folder.unwrap();
    case.file("repo/go", "");
    let resumed = case.lockgate(&["run", "resume", "last", "--in", "repo"]);
    assert_eq!(resumed.ok(), "1\n2\n3\n4\n5\n");
    let resumed = case.last_run().unwrap();
    assert!(resumed.join("stages/05-add/1/carried.jsonl").exists());
    for run in [&failed, &resumed] {
        let kept: usize = files_under(&run.join("files")).values().map(Vec::len).sum();
        assert!(kept < original.len() * 31 / 10, "{kept}");
        case.lockgate(&["run", "verify", run.to_str().unwrap()]).ok();
    }
    let third = sha256(format!("{original}1\n2\n3\n"));
    fs::write(failed.join(format!("files/{third}.base")), sha256(&original)).unwrap();
    let verified = case.lockgate(&["run", "verify", failed.to_str().unwrap()]);
    assert_has(verified.stdout + &verified.stderr, format!("files/{third} cannot be made from"));
}

#[test]
fn runs_share_a_large_file_of_their_assembly_only_while_it_is_the_same() {
    let case = Case::of_program("touch $OUTPUT");
    let inode = |content: &str| {
        case.file("bot/README.md", content);
        let run = case.start(json!([])).folder.unwrap();
        case.lockgate(&["run", "verify", "last"]).ok();
        run.join("assembly/README.md").metadata().unwrap().ino()
    };
    let text = noise(300_000);
    let [first, edited, again] = [&text, &text.replace('0', "1"), &text].map(|it| inode(it));
    assert!(first == again && first != edited);
}
