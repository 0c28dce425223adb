use lockgate_sandbox::fs::Overlay;

use super::{TestRepository, put};
use crate::git::{LandError, land};

/// Each path gets its text, or is removed.
type Edits<'a> = &'a [(&'a str, Option<&'a str>)];

fn edit(overlay: &Overlay, edits: Edits) {
    for (path, text) in edits {
        match text {
            Some(text) => put(overlay, path, text),
            None => overlay.discard(path).unwrap(),
        }
    }
}

fn contents(overlay: &Overlay) -> Vec<String> {
    let text = |path: &str| String::from_utf8(overlay.file(path)?.read_all().unwrap()).ok();
    let all = overlay.walk("").unwrap().into_iter();
    all.map(|(path, _)| format!("{path}={}", text(&path).unwrap_or("/".into()))).collect()
}

/// Lands `theirs` on `ours`. The run had made `early` before the fork.
fn landed(ours: Edits, theirs: Edits) -> Result<Vec<String>, String> {
    let project = TestRepository::new(&[("a", "1\n2\n3\n"), ("d/e", "e")]);
    let (_, view) = project.open("");
    put(&view, "early", "\0");
    let start = view.fork();
    let copy = view.fork();
    edit(&view, ours);
    edit(&copy, theirs);
    let before = contents(&view);
    let landing = land(&view, &start, &copy).map_err(|error| match error {
        LandError::Conflict(why) => why,
        LandError::Failed(error) => panic!("{error}"),
    });
    assert_eq!(project.git("status --porcelain"), "");
    landing.map(|()| contents(&view)).inspect_err(|_| assert_eq!(contents(&view), before))
}

#[test]
fn separate_and_identical_changes_merge() {
    let ours = [("a", Some("one\n2\n3\n")), ("both", Some("b")), ("d/e", None)];
    let theirs =
        [("a", Some("1\n2\nthree\n")), ("both", Some("b")), ("d/e", None), ("early", None)];
    assert_eq!(landed(&ours, &theirs).unwrap(), ["a=one\n2\nthree\n", "both=b", "d=/"]);
}

#[test]
fn a_removed_folder_stays_for_the_other_sides_new_file() {
    let removal = [("d/e", None), ("d", None)];
    let addition = [("d/new", Some("n"))];
    let merged = ["a=1\n2\n3\n", "d=/", "early=\0", "d/new=n"];
    assert_eq!(landed(&removal, &addition).unwrap(), merged);
    assert_eq!(landed(&addition, &removal).unwrap(), merged);
}

#[test]
fn files_and_folders_trade_places() {
    let theirs = [("a", None), ("a/x", Some("x")), ("d/e", None), ("d", None), ("d", Some("d"))];
    assert_eq!(landed(&[], &theirs).unwrap(), ["a=/", "d=d", "early=\0", "a/x=x"]);
}

#[test]
fn a_conflict_names_its_path_and_lands_nothing() {
    let cases: [(Edits, Edits, &str); 6] = [
        (&[("a", Some("1\nx\n3\n"))], &[("a", Some("1\ny\n3\n"))], "a was changed"),
        (&[("a", None)], &[("a", Some("y"))], "a was removed"),
        (&[("n", Some("x"))], &[("n", Some("y"))], "n was made"),
        (&[("early", Some("x\0"))], &[("early", Some("\0y"))], "early was changed"),
        (&[("n", Some("x"))], &[("n/m", Some("y"))], "n is a file"),
        (&[("d/n", Some("x"))], &[("d/e", None), ("d", None), ("d", Some("y"))], "d is a file"),
    ];
    for (one, other, expected) in cases {
        for (ours, theirs) in [(one, other), (other, one)] {
            let theirs = [theirs, &[("0", Some("fine")), ("z", Some("fine"))]].concat();
            let why = landed(ours, &theirs).unwrap_err();
            assert!(why.starts_with(expected), "{why}");
        }
    }
}

#[test]
fn forks_of_forks_keep_their_own_content_and_land_all_the_way_up() {
    let project = TestRepository::new(&[]);
    let (_, view) = project.open("");
    put(&view, "kept", "1");
    let start = view.fork();
    let copy = start.fork();
    let inner_start = copy.fork();
    let inner = inner_start.fork();
    put(&inner, "inner", "2");
    put(&copy, "outer", "3");
    view.set_mode("kept", 0o755).unwrap();
    assert!(!inner.file("kept").unwrap().is_executable());
    assert!(land(&copy, &inner_start, &inner).is_ok() && land(&view, &start, &copy).is_ok());
    assert_eq!(contents(&view), ["inner=2", "kept=1", "outer=3"]);
    assert_eq!(contents(&start), ["kept=1"]);
    assert!(view.file("kept").unwrap().is_executable());
}
