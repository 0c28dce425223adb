use std::fs;

use super::{TestRepository, put};

#[test]
fn only_the_runs_changes_are_committed_and_no_program_runs() {
    let project = TestRepository::new(&[("tool", "1\n"), ("gone", "2\n"), ("mine", "3\n")]);
    project.make_executable("tool");
    project.write(".gitattributes", "*.enc filter=mark\n");
    project.write(".gitignore", "*.log\n");
    project.commit_all();
    project.write("mine", "the user's\n");
    let status = project.git("status --porcelain --branch");
    let mark = project.top.join(".git/ran");
    for hook in ["pre-commit", "commit-msg", "post-commit", "reference-transaction"] {
        let hook = format!(".git/hooks/{hook}");
        project.write(&hook, &format!("#!/bin/sh\ntouch '{}'\n", mark.display()));
        project.make_executable(&hook);
    }
    project.git("config filter.mark.clean .git/hooks/pre-commit");
    let index = fs::read(project.top.join(".git/index")).unwrap();

    let (repository, view) = project.open("");
    put(&view, "tool", "one\n");
    put(&view, "new/file", "4\n");
    put(&view, "new.log", "5\n");
    view.discard("gone").unwrap();
    assert!(repository.diff(&view).unwrap().contains("+one\n"));
    put(&view, "notes.enc", "6\n");
    let refusal = repository.commit_as(&view, None, "Fix it!", "m").err().unwrap().to_string();
    assert!(refusal.starts_with("notes.enc would be stored without `filter=mark`"));
    view.discard("notes.enc").unwrap();
    let (branch, committed) = repository.commit_as(&view, None, "Fix it!", "Fix\0 it").unwrap();

    assert!(committed && !mark.exists());
    assert_eq!(fs::read(project.top.join(".git/index")).unwrap(), index);
    project.git("config --unset filter.mark.clean");
    assert_eq!(project.git("status --porcelain --branch"), status);
    assert_eq!(project.git("rev-parse lockgate/fix-it").trim(), branch.tip);
    assert_eq!(
        project.git("show --format=%an:%s --name-status lockgate/fix-it"),
        "Ada:Fix it\n\nD\tgone\nA\tnew/file\nM\ttool\n"
    );
    assert!(project.git("ls-tree lockgate/fix-it tool").starts_with("100755"));
    project.git("fsck --strict");
}

#[test]
fn a_later_commit_holds_the_view_as_it_is_then_wherever_head_has_gone() {
    let project = TestRepository::new(&[("app/a", "1\n"), ("other", "2\n")]);
    project.git("config core.logAllRefUpdates false");
    let (repository, view) = project.open("app");
    let (branch, committed) = repository.commit_as(&view, None, "x", "none").unwrap();
    assert!(!committed);
    assert_eq!(project.git("rev-parse lockgate/x"), project.git("rev-parse HEAD"));
    put(&view, "a", "one\n");
    put(&view, "b", "two\n");
    let (branch, _) = repository.commit_as(&view, Some(&branch), "x", "first").unwrap();
    project.write("other", "moved on\n");
    project.commit_all();
    put(&view, "a", "1\n");
    let (branch, _) = repository.commit_as(&view, Some(&branch), "x", "second").unwrap();
    assert_eq!(project.git("diff --name-status main~ lockgate/x"), "A\tapp/b\n");
    assert_eq!(project.git("log --format=%s lockgate/x"), "second\nfirst\nwork\n");
    assert!(!repository.commit_as(&view, Some(&branch), "x", "third").unwrap().1);
}

#[test]
fn a_branch_that_is_checked_out_moved_or_gone_is_refused() {
    let project = TestRepository::new(&[("a", "1\n")]);
    let (repository, view) = project.open("");
    put(&view, "b", "2\n");
    let (branch, _) = repository.commit_as(&view, None, "x", "first").unwrap();
    let refusal =
        || repository.commit_as(&view, Some(&branch), "x", "m").err().unwrap().to_string();
    project.git("worktree add -q ../linked lockgate/x");
    assert!(refusal().contains("checked out"));
    project.git("worktree remove ../linked");
    project.git("switch -q lockgate/x");
    assert!(refusal().contains("checked out"));
    project.git("switch -q main");
    repository.check_tip(&branch).unwrap();
    project.git("branch -f lockgate/x main");
    assert!(refusal().contains("has moved"));
    project.git("branch -D lockgate/x");
    assert!(repository.check_tip(&branch).unwrap_err().to_string().contains("no longer exists"));
}

#[test]
fn any_title_gives_a_free_and_valid_name() {
    let project = TestRepository::new(&[("a", "1\n")]);
    project.git("branch lockgate/run-2/taken");
    let (repository, view) = project.open("");
    let names = ["", "?!", "../A b.lock\n@{", &"long ".repeat(99)]
        .map(|title| repository.commit_as(&view, None, title, "m").unwrap().0.name);
    assert_eq!(names[..3], ["lockgate/run", "lockgate/run-3", "lockgate/a-b-lock"]);
    assert_eq!(names[3], format!("lockgate/{}", ["long"; 8].join("-")));
}

#[test]
fn the_first_commit_of_a_repository_has_no_parent() {
    let project = TestRepository::new(&[]);
    project.git("config user.name ");
    let (repository, view) = project.open("");
    let (branch, committed) = repository.commit_as(&view, None, "x", "none").unwrap();
    assert!(!committed);
    put(&view, "a", "1\n");
    let (branch, _) = repository.commit_as(&view, Some(&branch), "x", "first").unwrap();
    view.discard("a").unwrap();
    put(&view, "b", "2\n");
    repository.commit_as(&view, Some(&branch), "x", "second").unwrap();
    assert_eq!(project.git("log --format=%an:%s lockgate/x"), "Lockgate:second\nLockgate:first\n");
    assert_eq!(project.git("ls-tree --name-only lockgate/x"), "b\n");
}

#[test]
fn files_and_folders_trade_places_and_line_endings_are_gits() {
    let project =
        TestRepository::new(&[("a", "1\n"), ("b/c", "2\n"), ("d", "3\n"), ("d.x", "4\n")]);
    project.git("config core.autocrlf true");
    fs::remove_file(project.top.join("d")).unwrap();
    let (repository, view) = project.open("");
    ["a", "b/c", "b"].iter().for_each(|path| view.discard(path).unwrap());
    ["a/x", "b", "d/y"].iter().for_each(|path| put(&view, path, "new\r\n"));
    repository.commit_as(&view, None, "x", "m").unwrap();
    assert_eq!(project.git("ls-tree -r --name-only lockgate/x"), "a/x\nb\nd.x\nd/y\n");
    assert_eq!(project.git("cat-file blob lockgate/x:b"), "new\n");
    project.git("fsck --strict");
}

#[test]
fn gits_own_names_and_submodules_are_refused() {
    let project = TestRepository::new(&[("a", "1\n")]);
    let head = project.git("rev-parse HEAD");
    project.git(&format!("update-index --add --cacheinfo 160000,{},module", head.trim()));
    project.git("commit -q -m module");
    for path in ["GIT~1/config", "x/.git./config", ".g\u{200C}it/config", "x\\.git", "module/a"] {
        let (repository, view) = project.open("");
        put(&view, path, "x\n");
        let refusal = repository.commit_as(&view, None, "x", "m").err().unwrap().to_string();
        assert!(refusal.starts_with(path), "{refusal}");
    }
    assert_eq!(project.git("branch --list lockgate/*"), "");
}

#[test]
fn a_commit_that_the_user_makes_meanwhile_is_not_undone() {
    let project = TestRepository::new(&[("a", "1\n")]);
    let ((repository, view), start) = (project.open(""), project.git("rev-parse HEAD"));
    put(&view, "a", "1\nthe run's\n");
    project.write("a", "the user's\n1\n");
    project.commit_all();
    let (branch, _) = repository.commit_as(&view, None, "Добавить флаг", "m").unwrap();
    assert_eq!(branch.name, "lockgate/добавить-флаг");
    assert_eq!(project.git(&format!("rev-parse {}^", branch.tip)), start);
}
