//! The copy-on-write view of `--in DIR`, and declared slots.

use serde_json::json;

use crate::support::*;

/// A flow of program stages, one for each script, run on `./repo`.
fn programs(case: &Case, scripts: &[&str]) -> Ran {
    for (number, script) in (1..).zip(scripts) {
        let folder = format!("bot/flows/main/0{number}-work");
        case.document(&format!("{folder}/STAGE.md"), "", "");
        case.file(
            &format!("{folder}/stage.sh"),
            format!("#!/bin/sh\n{{\n{script}\n}} > $OUTPUT 2>&1\nexit 0"),
        );
    }
    case.start_with("go", json!([]), &["--in", "repo"])
}

#[test]
fn stages_share_a_view_and_the_directory_does_not_change() {
    let case = Case::flow();
    case.file("repo/a.txt", "a\n")
        .file("repo/old/deep/b.txt", "b\n")
        .file("repo/gone/c.txt", "c\n");
    let before = files_under(&case.path("repo"));
    let change =
        "echo more >> a.txt; mv old new; rm -r gone; mkdir gone; echo n > 'naïve name.txt'";
    let ran = programs(&case, &[change, "find . | sort; cat a.txt new/deep/b.txt"]);
    let listing = ".\n./a.txt\n./gone\n./naïve name.txt\n./new\n./new/deep\n./new/deep/b.txt\n";
    assert_eq!(ran.ok(), format!("{listing}a\nmore\nb\n"));
    assert_eq!(files_under(&case.path("repo")), before);
    assert_has(&ran.stderr, "5 files changed in the run's view");
}

#[test]
fn a_gate_works_on_a_fork_that_is_thrown_away() {
    let case = Case::flow();
    case.file("repo/kept.txt", "kept\n");
    case.sh(
        "gate.sh",
        "echo gate >> made.txt; grep -q stage made.txt && rm kept.txt && echo x > new.txt",
    );
    let ran = programs(&case, &["echo stage > made.txt", "ls; cat made.txt"]);
    assert_eq!(ran.ok(), "kept.txt\nmade.txt\nstage\n");
}

#[test]
fn links_work_inside_the_directory_and_not_out_of_it() {
    let case = Case::flow();
    case.file("repo/dir/real.txt", "real\n").file("outside.txt", "CANARY");
    case.link("repo/relative", "dir/real.txt").link("repo/dir/absolute", case.path("repo/dir"));
    case.link("repo/up", "../outside.txt")
        .link("repo/out", case.path("outside.txt"))
        .link("repo/loop", "loop");
    let ran = programs(
        &case,
        &["cat relative dir/absolute/real.txt; cat up out loop; readlink out; echo x > up"],
    );
    assert!(ran.ok().starts_with("real\nreal\n"), "{}", ran.stdout);
    assert!(!ran.stdout.contains("CANARY") && !ran.stdout.contains("a case"), "{}", ran.stdout);
    assert_eq!(case.read("outside.txt"), "CANARY");
}

#[test]
fn git_data_and_secret_files_are_out_of_reach() {
    let case = Case::flow();
    for secret in
        [".git/config", "sub/.GIT/config", ".env", "sub/.Env.local", "id_rsa", ".aws/credentials"]
    {
        case.file(&format!("repo/{secret}"), "CANARY\n");
    }
    case.file("repo/.env.example", "CANARY template\n").link("repo/alias", ".env");
    let tries = "grep -rh CANARY .; cat .env alias .git/config; mv .env e; mv .aws a; cat e a/*; \
        echo x > .env; ls -A";
    let ran = programs(&case, &[tries]);
    assert_eq!(ran.ok().matches("CANARY").count(), 1, "{}", ran.stdout);
    assert_has(&ran.stdout, "\n.env\n");
    assert!(!ran.stdout.contains("\n.git\n"), "{}", ran.stdout);
    assert_has(&ran.stderr, "/workspace/.env: it is a well-known secret file");
}

#[test]
fn declared_slots_are_read_only_folders_or_files() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "slots: { kb: The articles, one: A file }", "");
    case.file("articles/a.md", "article\n").file("single.txt", "single\n");
    case.sh(
        "stage.sh",
        "cat $KB/a.md $ONE > $OUTPUT; echo x > $KB/a.md || echo $KB $ONE >> $OUTPUT",
    );
    let ran = case.start_with("go", json!([]), &["--kb", "articles", "--one=single.txt"]);
    assert_eq!(ran.ok(), "article\nsingle\n/slots/kb /slots/one/single.txt\n");
    assert_eq!(ran.events("files")[0]["read"][0]["path"], "/slots/kb/a.md");
}

#[test]
fn tmp_is_shared_only_under_tmp_flow() {
    for (keys, seen) in [("", ""), ("tmp: flow", "left\n")] {
        let case = Case::flow();
        case.file("repo/x", "").document(
            "bot/flows/main/FLOW.md",
            &format!("description: d\n{keys}"),
            "",
        );
        assert_eq!(programs(&case, &["touch $TMP/left", "ls $TMP"]).ok(), seen);
    }
}

#[test]
fn a_secret_file_does_not_hide_a_match_from_a_recursive_grep() {
    let case = Case::flow();
    case.file("repo/.env", "A=1").file("repo/a.c", "// TODO\n");
    assert_eq!(
        programs(&case, &["grep -r TODO .; echo $?; ls -A"]).ok(),
        "./a.c:// TODO\n0\n.env\na.c\n"
    );
}

#[test]
fn a_folder_that_holds_a_repository_cannot_be_moved() {
    let case = Case::flow();
    case.file("repo/vendor/.git/config", "").file("repo/vendor/f", "");
    assert_has(
        programs(&case, &["mv vendor moved; ls . vendor"]).ok(),
        ".:\nvendor\n\nvendor:\nf\n",
    );
}

#[test]
fn the_view_hides_what_git_ignores_and_shows_what_it_tracks() {
    let case = Case::flow();
    let rules = "build\n/data/*\n!/data/README*\n{{name}}\n*.{js,map}\nvendor/\n";
    case.file("repo/one/.gitignore", rules).file("my excludes", "notes");
    for path in [
        "BUILD",
        "vendor/kept",
        "vendor/other",
        "notes",
        "data/README",
        "data/readme-mine",
        "{{name}}",
        "a.js",
    ] {
        case.file(&format!("repo/one/{path}"), "");
    }
    let one = case.path("repo/one");
    git(&one, &["init", "--quiet"]);
    git(&one, &["config", "core.excludesFile", case.path("my excludes").to_str().unwrap()]);
    git(&one, &["add", "--force", "BUILD", "vendor/kept"]);
    case.file("repo/one/build/old", "");
    let ran = programs(
        &case,
        &["cd one; echo $(find . -type f | sort); mkdir -p build; echo > build/new"],
    );
    assert_eq!(ran.ok(), "./.gitignore ./BUILD ./a.js ./data/README ./vendor/kept\n");
    assert!(!ran.stderr.contains("Denied"), "{}", ran.stderr);
}

#[test]
fn sharing_a_credentials_folder_itself_opens_nothing() {
    let case = Case::flow();
    case.file(".aws/credentials", "CANARY").link("repo", ".aws");
    assert_has(programs(&case, &["cat credentials"]).ok(), "ermission denied");
}
