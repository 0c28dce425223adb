//! `run verify`, and the runs that are committed beside the examples.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

/// Each example that is an assembly.
fn examples() -> Vec<PathBuf> {
    let all = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap();
    all.map(|entry| entry.unwrap().path())
        .filter(|path| path.join("ASSEMBLY.md").exists())
        .collect()
}

/// A case with a copy of the example's committed run at `run/`.
fn copy_of(example: &Path) -> Case {
    let case = Case::empty();
    for (path, bytes) in files_under(&example.join("sample/run")) {
        let mode =
            fs::metadata(example.join("sample/run").join(&path)).unwrap().permissions().mode();
        case.file(&format!("run/{path}"), bytes).mode(&format!("run/{path}"), mode);
    }
    case
}

fn problems(case: &Case) -> String {
    let ran = case.lockgate(&["run", "verify", "./run"]);
    assert_eq!(ran.code, 5, "{}", ran.stdout);
    ran.stderr
}

#[test]
fn every_examples_committed_run_replays_against_it_and_has_no_host_path() {
    for example in examples() {
        let case = copy_of(&example);
        let mut replay = case.command(&["run", "replay", "./run", "--against"]);
        replay.arg(&example);
        if example.join("sample/project").exists() {
            replay.arg("--in").arg(example.join("sample/project"));
        }
        case.run(&mut replay).ok();
        assert!(!case.path("run/host.json").exists());
        let own = files_under(&case.path("run"))
            .into_iter()
            .filter(|(path, _)| !path.starts_with("assembly/"));
        for (path, bytes) in own {
            let text = String::from_utf8_lossy(&bytes);
            assert!(
                !["/home/", "/root/", "/Users/", "/examples/", "/runs/"]
                    .iter()
                    .any(|part| text.contains(part)),
                "{path}"
            );
        }
    }
}

#[test]
fn one_changed_byte_in_any_file_of_a_committed_run_is_found() {
    let mut random = ChaCha8Rng::seed_from_u64(6);
    for example in examples() {
        let case = copy_of(&example);
        case.lockgate(&["run", "verify", "./run"]).ok();
        for (path, bytes) in files_under(&case.path("run")) {
            let mut changed = bytes.clone();
            match changed.get_mut(random.random_range(0..bytes.len().max(1))) {
                Some(byte) => *byte ^= 1 << random.random_range(0..8),
                None => changed.push(b' '),
            }
            fs::write(case.path("run").join(&path), changed).unwrap();
            // A changed line of the seal cannot be told from a change to the file that it names.
            assert_has(
                problems(&case),
                if path == "seal.json" { "fails its check" } else { &path },
            );
            fs::write(case.path("run").join(&path), bytes).unwrap();
        }
    }
}

#[test]
fn what_is_missing_added_torn_or_out_of_place_is_named() {
    let digest = examples().into_iter().find(|path| path.ends_with("digest")).unwrap();
    let record = fs::read_to_string(digest.join("sample/run/record.jsonl")).unwrap();
    let files = files_under(&digest.join("sample/run"));
    let of_child = files
        .keys()
        .find(|path| path.contains("/subflows/2/") && path.contains("/output."))
        .unwrap();
    let after = |change: &dyn Fn(&Case)| {
        let case = copy_of(&digest);
        change(&case);
        problems(&case)
    };
    for path in [of_child, "seal.json"] {
        assert_has(
            after(&|case| fs::remove_file(case.path("run").join(path)).unwrap()),
            format!("{path} is missing"),
        );
    }
    assert_has(after(&|case| _ = case.file("run/assembly/more", "")), "assembly/more was added");
    assert_has(after(&|case| _ = case.mode("run/assembly/ASSEMBLY.md", 0o755)), "executable bit");
    let (whole, _) = record.trim_end().rsplit_once('\n').unwrap();
    for (text, problem) in [
        (record.trim_end().to_owned(), "has a torn last line"),
        (format!("{whole}\n"), "has no ending"),
        (record.replacen("\"stage_start\"", "\"other\"", 1), "out of place"),
    ] {
        assert_has(after(&|case| _ = case.file("run/record.jsonl", &text)), problem);
    }
}
