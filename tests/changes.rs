//! `run diff` and `run apply`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::*;

fn change(case: &Case, script: &str, flags: &[&str]) -> Ran {
    case.sh("stage.sh", &format!("set -e\ntouch $OUTPUT\n{script}"));
    case.start_with("go", json!([]), &[&["--in", "repo"], flags].concat())
}

fn apply(case: &Case, flags: &[&str]) -> Ran {
    let mut command = case.command(&[&["run", "apply", "last"], flags].concat());
    case.run(command.env("PATH", std::env::var_os("PATH").unwrap()))
}

/// Every file, link and folder, with what it holds.
fn tree(folder: &Path) -> BTreeMap<String, String> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap).map(|entry| {
        let held = match entry.file_type() {
            kind if kind.is_dir() => "folder".into(),
            kind if kind.is_symlink() => format!("-> {:?}", fs::read_link(entry.path()).unwrap()),
            _ => {
                let executable = entry.metadata().unwrap().mode() & 0o100 != 0;
                format!("{executable} {}", fs::read(entry.path()).unwrap().escape_ascii())
            }
        };
        (entry.path().strip_prefix(folder).unwrap().display().to_string(), held)
    });
    entries.collect()
}

#[test]
fn git_apply_and_run_apply_give_the_same_tree() {
    let case = Case::new();
    let noise: Vec<u8> = (0..5000u32).map(|n| (n.pow(3.min(n % 3)) % 251) as u8).collect();
    for top in ["repo", "outer/copy"] {
        let at = |path: &str| format!("{top}/{path}");
        case.file(&at("crlf.txt"), "a\r\nb\rc\r\nend\r")
            .file(&at("image.bin"), &noise)
            .file(&at("latin.txt"), b"caf\xE9\n");
        case.file(&at("run.sh"), "#!/bin/sh\nold\n")
            .file(&at("old/tool.sh"), "#!/bin/sh\n")
            .file(&at("empty"), "");
        case.file(&at("was-file"), "f")
            .file(&at("was-folder/x"), "x")
            .link(&at("link"), "run.sh")
            .link(&at("link2"), "empty");
    }
    let script = r#"printf 'more\r' >> crlf.txt; cp image.bin twin.bin; echo x >> image.bin; echo x >> latin.txt
        sed s/old/new/ run.sh > t; mv t run.sh; mv old new; rm empty link link2; echo real > link2; touch fresh
        rm was-file; mkdir was-file; echo y > was-file/y; rm -r was-folder; echo z > was-folder
        echo q > 'naïve "name" x.txt'"#;
    let before = tree(&case.path("repo"));
    let ran = change(&case, script, &[]);
    assert_has(&ran.stderr, "lockgate run apply 2");
    assert_eq!((ran.code, tree(&case.path("repo"))), (0, before));

    case.file("run.patch", case.lockgate(&["run", "diff", "last"]).ok());
    git(&case.path("outer/copy"), &["apply", "../../run.patch"]);
    apply(&case, &[]).ok();
    let applied = tree(&case.path("repo"));
    assert_eq!(applied, tree(&case.path("outer/copy")));
    assert_eq!(
        (&*applied["run.sh"], &*applied["new/tool.sh"]),
        ("true #!/bin/sh\\nnew\\n", "true #!/bin/sh\\n")
    );
    assert_eq!(fs::read(case.path("repo/twin.bin")).unwrap(), noise);
    assert_eq!(case.lockgate(&["run", "diff", "last"]).ok(), case.read("run.patch"));
    assert_has(apply(&case, &[]).ok(), "already");
}

#[test]
fn the_patch_for_a_folder_of_a_repository_applies_in_that_folder() {
    let case = Case::new();
    case.file("repo/a", "a\n");
    git(&case.path(""), &["init", "--quiet"]);
    change(&case, "echo b > a", &[]).ok();
    case.file("run.patch", case.lockgate(&["run", "diff", "last"]).ok());
    git(&case.path("repo"), &["apply", "../run.patch"]);
    assert_eq!(case.read("repo/a"), "b\n");
}

#[test]
fn one_conflict_means_that_nothing_is_applied() {
    type Meddle = fn(&Case);
    let meddlings: [(&str, Meddle); 5] = [
        ("z: it has changed", |case| _ = case.file("repo/z", "mine")),
        ("gone: it has changed", |case| _ = case.file("repo/gone", "mine")),
        ("new: something that the run did not see", |case| _ = case.file("repo/new", "mine")),
        ("new: something that the run did not see", |case| {
            _ = case.link("repo/new", "../outside/new")
        }),
        ("dir/new: its folder has been removed or replaced", |case| {
            fs::rename(case.path("repo/dir"), case.path("repo/moved")).unwrap();
            case.link("repo/dir", "moved");
        }),
    ];
    for (words, meddle) in meddlings {
        let case = Case::new();
        case.file("repo/a", "a")
            .file("repo/z", "z")
            .file("repo/gone", "g")
            .file("repo/dir/x", "x")
            .file("outside/x", "");
        change(&case, "echo 1 | tee a z new dir/new; rm gone", &[]).ok();
        meddle(&case);
        let before = (tree(&case.path("repo")), tree(&case.path("outside")));
        let ran = apply(&case, &["--force"]);
        assert_has(ran.stderr, words);
        assert_eq!(
            (ran.code, (tree(&case.path("repo")), tree(&case.path("outside")))),
            (1, before)
        );
    }
}

#[test]
fn an_edit_between_the_runs_read_and_its_write_is_a_conflict() {
    let case = Case::new();
    case.file("repo/a", "old");
    case.sh("before.sh", "cp a $TMP/a");
    case.sh(
        "stage.sh",
        "until [ -e go ]; do sleep 0.01; done; cat $TMP/a $TMP/a > a; touch $OUTPUT",
    );
    let mut running = case
        .scripted("go", json!([]), &["--in", "repo", "--json"])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while !case.last_run().is_some_and(|run| run.join("stages/01-work/1/1/hooks").exists()) {
        assert!(running.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    case.file("repo/a", "mine").file("repo/go", "");
    assert!(running.wait().unwrap().success());
    assert_has(apply(&case, &[]).stderr, "a: it has changed since the run read it");
    assert_has(
        case.lockgate(&["run", "diff", "last"]).ok(),
        "-old\n\\ No newline at end of file\n+oldold\n",
    );
    assert_eq!(case.read("repo/a"), "mine");
}

#[test]
fn an_apply_that_was_cut_short_is_finished_by_the_next() {
    let case = Case::new();
    case.file("repo/a", "a").file("repo/b", "b").mode("repo/b", 0o600).file("repo/c/x", "x");
    fs::hard_link(case.path("repo/b"), case.path("twin")).unwrap();
    let run = change(&case, "echo 1 | tee a b; rm -r c; echo 1 > c", &[]).folder.unwrap();
    fs::remove_dir_all(case.path("repo/c")).unwrap();
    case.file("repo/a", "1\n")
        .file(&format!("repo/.lockgate-{}.tmp", run.file_name().unwrap().display()), "half");
    assert_eq!(apply(&case, &["--json"]).json()["data"]["applied"], json!(["b", "c"]));
    assert_eq!(
        files_under(&case.path("repo")),
        ["a", "b", "c"].map(|name| (name.into(), b"1\n".into())).into()
    );
    assert_eq!(
        (case.path("repo/b").metadata().unwrap().mode() & 0o777, case.read("twin")),
        (0o600, "b".into())
    );
}

#[test]
fn what_other_programs_act_on_needs_force() {
    for (path, kind) in [
        (".github/workflows/ci.yml", "CI"),
        ("sub/.VSCode/tasks.json", "editor"),
        (".claude/settings.json", "agent"),
        ("AGENTS.md", "agent"),
        ("linked/mcp-servers.json", "agent"),
        ("own-hooks/pre-commit", "git"),
        ("scripts/push", "git"),
        ("bare/HEAD", "git"),
        ("docs/rules.md", "agent"),
        (".venv/lib/x.pth", "installed code"),
        (".gitignore", "ignore rules"),
    ] {
        let case = Case::new();
        case.file("repo/linked/x", "").link("repo/.cursor", "linked");
        case.file("repo/.gitignore", ".venv").link("repo/linked/CLAUDE.md", "../docs/rules.md");
        case.file("repo/scripts/push", "")
            .file("repo/own-hooks/x", "")
            .link("repo/own-hooks/pre-push", "../scripts/push");
        git(&case.path("repo"), &["init", "--quiet"]);
        git(&case.path("repo"), &["config", "core.hooksPath", "own-hooks"]);
        change(&case, &format!("mkdir -p $(dirname {path}); echo x | tee plain {path}"), &[]).ok();
        assert_has(apply(&case, &[]).stderr, format!("  {path}: {kind}"));
        assert!(!case.path("repo/plain").exists());
        apply(&case, &["--force"]).ok();
        assert_eq!(case.read(&format!("repo/{path}")), "x\n");
    }
}

#[test]
fn one_more_ignore_rule_needs_no_force_and_a_moved_file_keeps_its_mode() {
    let case = Case::new();
    case.file("repo/.gitignore", "a\r\n!b\r\n")
        .file("repo/private", "p")
        .mode("repo/private", 0o600);
    change(&case, "echo c >> .gitignore; mv private moved", &["--apply"]).ok();
    assert_eq!(case.path("repo/moved").metadata().unwrap().mode() & 0o777, 0o600);
    assert_has(change(&case, "echo '!a' >> .gitignore", &["--apply"]).stderr, "--force");
}

#[test]
fn start_applies_only_on_success_and_never_with_force() {
    let case = Case::new();
    case.file("repo/a", "old");
    assert_eq!(change(&case, "echo new > a; exit 1", &["--apply"]).code, 1);
    let ran = change(&case, "echo new | tee a CLAUDE.md", &["--apply"]);
    assert_has(&ran.stderr, "--force");
    assert_eq!((ran.code, case.read("repo/a")), (1, "old".into()));
    change(&case, "echo new > a", &["--apply"]).ok();
    assert_eq!(case.read("repo/a"), "new\n");
}

#[test]
fn a_run_that_was_tampered_with_is_not_applied() {
    for path in ["../escaped", ".git/hooks", "sub/.GIT", "/escaped", "CONTENT"] {
        let case = Case::new();
        case.file("repo/.git/config", "").file("repo/sub/x", "");
        let ran = change(&case, "echo x > made", &[]);
        let run = ran.folder.clone().unwrap();
        if path == "CONTENT" {
            files_under(&run.join("files"))
                .keys()
                .for_each(|name| fs::write(run.join("files").join(name), "y").unwrap());
        } else {
            fs::write(
                run.join("record.jsonl"),
                ran.read("record.jsonl").replace("\"made\"", &format!("{path:?}")),
            )
            .unwrap();
        }
        let before = tree(&case.path(""));
        assert_eq!(
            apply(&case, &["--force"]).code,
            if path == "CONTENT" { 4 } else { 5 },
            "{path}"
        );
        assert_eq!(tree(&case.path("")), before);
    }
}

#[test]
fn an_unprivileged_user_runs_on_a_read_only_directory() {
    let case = Case::new();
    case.file("repo/a", "a").file("repo/closed/b", "b").in_stage("stage.wasm", PROBE);
    case.mode("repo/a", 0o444).mode("repo/closed", 0).mode("repo", 0o555).mode("", 0o777);
    // Root's build folder may be closed to others.
    fs::copy(env!("CARGO_BIN_EXE_lockgate"), case.path("lockgate")).unwrap();
    let as_nobody = |words: &[&str]| {
        let mut command = Command::new("sh");
        command.args(["-c", "exec ./lockgate \"$@\"", "sh"]).args(words).current_dir(case.path(""));
        command.env("XDG_CACHE_HOME", case.path("cache")).env("BOT_HOME", case.path("home"));
        if case.path("").metadata().unwrap().uid() == 0 {
            command.uid(65534).gid(65534);
        }
        case.run(&mut command)
    };
    let request = "append a b\nlist /workspace\nread closed/b\nrename a /output/work.txt";
    let ran = as_nobody(&["run", "start", "./bot/main", request, "--in", "repo"]);
    assert_eq!(ran.ok(), "ab");
    assert_has(as_nobody(&["run", "diff", "last"]).ok(), "deleted file");
    assert_has(as_nobody(&["run", "apply", "last"]).stderr, "nothing was applied");
    assert_eq!(case.read("repo/a"), "a");
    fs::set_permissions(case.path("repo"), fs::Permissions::from_mode(0o755)).unwrap();
    case.mode("repo/closed", 0o755);
}

/// Does one line of the probe's to a real folder, and returns what the probe should print for it.
fn really(top: &Path, line: &str) -> String {
    let words: Vec<&str> = line.split(' ').collect();
    let (path, last) = (top.join(words[1]), words[words.len() - 1]);
    let done = |outcome: std::io::Result<()>| outcome.map(|()| "()".into());
    let outcome = match words[0] {
        "read" => fs::read_to_string(path).map(|text| format!("{text:?}")),
        "list" => fs::read_dir(path).map(|entries| {
            let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
            names.sort();
            format!("{names:?}")
        }),
        "write" => done(fs::write(path, last)),
        "append" => done(
            fs::File::options()
                .append(true)
                .open(path)
                .and_then(|mut file| std::io::Write::write_all(&mut file, last.as_bytes())),
        ),
        "resize" => done(
            fs::File::options()
                .write(true)
                .open(path)
                .and_then(|file| file.set_len(last.parse().unwrap())),
        ),
        "mkdir" => done(fs::create_dir(path)),
        "rmdir" => done(fs::remove_dir(path)),
        "remove" => done(fs::remove_file(path)),
        _ => done(fs::rename(path, top.join(last))),
    };
    outcome.map_or(format!("{line}: failed"), |value: String| format!("{line}: ok {value}"))
}

#[test]
fn random_operations_agree_with_a_real_copy_and_apply_gives_that_copy() {
    let verbs = [
        "read", "list", "write", "append", "resize", "mkdir", "mkdir", "rmdir", "remove", "remove",
        "rename", "rename",
    ];
    for seed in 0..24 {
        let (case, mut random) = (Case::new(), ChaCha8Rng::seed_from_u64(seed));
        for top in ["repo", "real", "patched"] {
            for path in ["a", "b/a", "b/b/a", "b/b/é", "é/b"] {
                case.file(&format!("{top}/{path}"), path);
            }
            case.link(&format!("{top}/link"), "b");
        }
        let path = |random: &mut ChaCha8Rng| {
            let names: Vec<_> = (0..*[1, 1, 2, 2, 3].choose(random).unwrap())
                .map(|_| *["a", "b", "é"].choose(random).unwrap())
                .collect();
            format!("{}{}", if random.random_ratio(1, 8) { "link/" } else { "" }, names.join("/"))
        };
        let lines: Vec<String> = (0..250)
            .map(|step| match (*verbs.choose(&mut random).unwrap(), path(&mut random)) {
                (verb @ ("write" | "append" | "resize"), at) => {
                    format!("{verb} {at} {}", step % 13)
                }
                ("rename", at) => format!("rename {at} {}", path(&mut random)),
                (verb, at) => format!("{verb} {at}"),
            })
            .collect();
        let source = tree(&case.path("repo"));
        let request = lines.join("\n") + "\nwrite /output/work.txt x";
        let ran =
            case.in_stage("stage.wasm", PROBE).start_with(&request, json!([]), &["--in", "repo"]);
        ran.ok();
        let printed = ran.read("stages/01-work/1/1/program.txt");
        assert_eq!(printed.lines().count(), lines.len() + 1);
        for (line, printed) in lines.iter().zip(printed.lines()) {
            let expected = really(&case.path("real"), line);
            assert!(printed.starts_with(&expected), "seed {seed}:\n{printed}\n{expected}");
        }
        assert_eq!(tree(&case.path("repo")), source, "seed {seed}");
        apply(&case, &[]).ok();
        assert_eq!(tree(&case.path("repo")), tree(&case.path("real")), "seed {seed}");
        case.file("run.patch", case.lockgate(&["run", "diff", "last"]).ok());
        git(&case.path("patched"), &["apply", "../run.patch"]);
        assert_eq!(
            files_under(&case.path("patched")),
            files_under(&case.path("real")),
            "seed {seed}"
        );
    }
}
