//! `run apply` takes turns, keeps owners, and leaves ignored files where they are.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Stdio;

use crate::support::*;

#[test]
fn of_two_applies_at_once_one_lands_whole_and_the_other_is_a_conflict() {
    let case = Case::of_program("sed -i \"s/old/$(cat $INPUT/*)/\" sub/f*");
    (0..100).for_each(|n| _ = case.file(&format!("repo/sub/f{n}"), format!("old {n}")));
    let runs = ["one", "two"].map(|word| {
        let ran = case.start_with(word, serde_json::json!([]), &["--in", "repo"]);
        ran.folder.unwrap().to_string_lossy().into_owned()
    });
    let applies = runs.each_ref().map(|run| {
        case.command(&["run", "apply", run])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    });
    let codes = applies.map(|mut apply| apply.wait().unwrap().code().unwrap());
    assert!(matches!(codes, [0, 1] | [1, 0]), "{codes:?}");
    let word = if codes[0] == 0 { "one" } else { "two" };
    (0..100).for_each(|n| assert_eq!(case.read(&format!("repo/sub/f{n}")), format!("{word} {n}")));
}

#[test]
fn an_apply_waits_for_one_to_a_folder_around_it_and_then_checks() {
    let case = Case::of_program("echo new > a");
    case.file("repo/a", "old").start_in_repo(&[]).ok();
    let around = fs::File::open(case.path("")).unwrap();
    around.lock().unwrap();
    let mut apply = case.command(&["run", "apply", "last"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = std::io::BufRead::lines(std::io::BufReader::new(apply.stderr.take().unwrap()));
    assert_has(said.next().unwrap().unwrap(), "Waiting for another command");
    case.file("repo/a", "the other's");
    around.unlock().unwrap();
    assert_has(said.nth(1).unwrap().unwrap(), "a: it has changed");
    assert_eq!((apply.wait().unwrap().code(), &*case.read("repo/a")), (Some(1), "the other's"));
}

#[test]
#[ignore = "needs root, to give a file to another user"]
fn as_root_apply_leaves_changed_and_new_files_to_their_owner() {
    assert!(rustix::process::geteuid().is_root(), "only root can give a file to another user");
    let case = Case::of_program("echo more >> a; mkdir new; echo b > new/b");
    case.file("repo/a", "a\n").mode("repo/a", 0o640);
    chown(case.path("repo"), Some(1234), Some(1235)).unwrap();
    chown(case.path("repo/a"), Some(2345), Some(2346)).unwrap();
    case.start_in_repo(&["--apply"]).ok();
    let found = ["a", "new", "new/b"].map(|path| case.path("repo").join(path).metadata().unwrap());
    assert_eq!(
        found.each_ref().map(|it| (it.uid(), it.gid())),
        [(2345, 2346), (1234, 1235), (1234, 1235)]
    );
    assert_eq!((found[0].mode() & 0o777, &*case.read("repo/a")), (0o640, "a\nmore\n"));
}

#[test]
fn a_folder_with_ignored_files_is_moved_or_removed_and_they_stay() {
    let case = Case::of_program("mv pkg new && rm -r old && ls -R > $OUTPUT");
    for folder in ["pkg", "pkg/inner", "old"] {
        case.file(&format!("repo/{folder}/a.py"), "")
            .file(&format!("repo/{folder}/__pycache__/a.pyc"), "cache");
    }
    case.file("repo/.gitignore", "__pycache__/\n").commit_repo();
    assert_eq!(
        case.start_in_repo(&["--apply"]).ok(),
        ".:\nnew\n\n./new:\na.py\ninner\n\n./new/inner:\na.py\n"
    );
    let mut files = files_under(&case.path("repo"));
    files.retain(|path, _| !path.starts_with(".git"));
    let caches = ["old", "pkg", "pkg/inner"].map(|folder| format!("{folder}/__pycache__/a.pyc"));
    assert_eq!(
        Vec::from_iter(files.keys()),
        ["new/a.py", "new/inner/a.py", &caches[0], &caches[1], &caches[2]]
    );
    assert_has(case.lockgate(&["run", "apply", "last"]).ok(), "already");
}

#[test]
fn applying_a_run_that_failed_says_so() {
    let case = Case::of_program("echo half > a; exit 1");
    case.start_in_repo(&[]).ended(1, "rejected");
    assert_has(case.lockgate(&["run", "apply", "last"]).ok(), "The run failed (rejected)");
    assert_eq!(
        case.lockgate(&["run", "apply", "last", "--json"]).json()["data"]["runEnding"],
        "rejected"
    );
    assert_eq!(case.read("repo/a"), "half\n");
}
