use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use super::{TestRepository, put};

fn paths(diff: &str) -> Vec<&str> {
    diff.lines().filter_map(|line| line.strip_prefix("diff --git a/")?.split(' ').next()).collect()
}

#[test]
fn it_is_a_patch_of_the_runs_changes_and_then_the_users() {
    let project =
        TestRepository::new(&[("a", "1\n"), ("gone", "2\n"), ("same", "3\n"), ("z", "4\n")]);
    project.write("a", "the user's\n");
    project.write("untracked", "5\n");
    let (repository, view) = project.open("");
    put(&view, "z", "the run's\n");
    view.discard("gone").unwrap();
    let diff = repository.diff(&view).unwrap();
    assert_eq!(paths(&diff), ["gone", "z", "a", "untracked"]);
    project.write(".git/patch", &diff);
    project.git("apply --cached .git/patch");
    assert_eq!(project.git("show :z :a :untracked"), "the run's\nthe user's\n5\n");
}

#[test]
fn nothing_hidden_shows_on_either_side() {
    let hidden = [".env", "gone.pem", "home/key", "old.log", "gone.log"];
    let project = TestRepository::new(&hidden.map(|path| (path, "hidden\n")));
    project.write(".gitignore", "*.log\n");
    symlink(project.top.join(".env"), project.top.join("absolute")).unwrap();
    project.commit_all();
    project.git("rm -q --cached old.log");
    project.git("rm -q gone.log gone.pem");
    for path in [".env", "home/key", "new.log", "new.key"] {
        project.write(path, "changed\n");
    }
    let (repository, view) = project.open("");
    assert_eq!(repository.diff(&view).unwrap(), "");
}

#[test]
fn a_subfolder_sees_only_itself() {
    let project = TestRepository::new(&[("app/a", "1\n"), ("app2/b", "2\n")]);
    project.write("app/a", "one\n");
    project.write("app2/b", "two\n");
    let (repository, view) = project.open("app");
    assert_eq!(paths(&repository.diff(&view).unwrap()), ["a"]);
}

#[test]
fn before_the_first_commit_everything_is_new() {
    let project = TestRepository::new(&[]);
    project.write("a", "1\n");
    project.write("b", "\0");
    let (repository, view) = project.open("");
    let diff = repository.diff(&view).unwrap();
    assert!(diff.contains("+1\n") && diff.ends_with("Binary files differ\n"), "{diff}");
}

#[test]
fn a_file_that_the_index_vouches_for_is_not_read() {
    let project = TestRepository::new(&[]);
    let write_at = |text, seconds| {
        project.write("a", text);
        let file = fs::File::open(project.top.join("a")).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    };
    write_at("1\n", 1000);
    project.commit_all();
    let (repository, view) = project.open("");
    write_at("2\n", 1000);
    assert_eq!(repository.diff(&view).unwrap(), "");
    write_at("2\n", 1001);
    assert_eq!(paths(&repository.diff(&view).unwrap()), ["a"]);
}

#[test]
fn a_crlf_checkout_shows_only_the_changed_line() {
    let project = TestRepository::new(&[("a", "1\n2\n"), ("b", "3\n")]);
    project.git("config core.autocrlf true");
    project.write("b", "3\r\n");
    let (repository, view) = project.open("");
    put(&view, "a", "1\r\ntwo\r\n");
    let diff = repository.diff(&view).unwrap();
    assert!(diff.ends_with("@@\n 1\n-2\n+two\n"), "{diff}");
}

#[test]
fn a_long_diff_is_cut_and_says_so() {
    let project = TestRepository::new(&[]);
    let (repository, view) = project.open("");
    put(&view, "a", &"é".repeat(50_000));
    let diff = repository.diff(&view).unwrap();
    assert!((59_900..=60_000).contains(&diff.len()));
    assert!(diff.lines().last().unwrap().starts_with("[The diff is cut"));
}

#[test]
fn a_head_with_a_path_that_git_forbids_is_an_error() {
    let project = TestRepository::new(&[("a", "1\n")]);
    let blob = hex::decode(project.git("rev-parse HEAD:a").trim()).unwrap();
    fs::write(project.top.join(".git/tree"), [b"100644 ..\0", &blob[..]].concat()).unwrap();
    let tree = project.git("hash-object -w -t tree --literally .git/tree");
    let commit = project.git(&format!("commit-tree -m bad {}", tree.trim()));
    project.git(&format!("update-ref HEAD {}", commit.trim()));
    assert!(super::Repository::open(&project.top, &project.environment()).is_err());
}
