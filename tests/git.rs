//! Repositories as people have them give git's own result, or a refusal before any work.

use std::fs;
use std::os::unix::fs::lchown;

use serde_json::json;

use crate::flow_runs::{FLOW, case, output};
use crate::support::*;

const LISTS: &str = "find . -type f | sort > $OUTPUT";
const WORK: &str =
    "- { id: a, agent: coder }\n- { id: r, agent: scout, reads: [diff] }\n- { id: c, commit: r }";
const COMMIT: [&str; 3] = ["--in", "repo", "--allow-commit"];

fn replies(command: &str) -> serde_json::Value {
    json!({ "a": [bash(command), "done"], "r": ["Message"] })
}

/// A repository, and a worktree `linked`, each with a tracked file at an ignored path and an excluded one.
fn with_excludes() -> Case {
    let case = Case::of_program(LISTS);
    case.file("repo/dist/tracked.js", "").commit_repo();
    case.git_says(&["worktree", "add", "-q", "../linked"]);
    case.file("repo/.git/info/exclude", "dist/\nprivate\n");
    ["repo", "linked"].iter().for_each(|top| {
        _ = case.file(&format!("{top}/private"), "").file(&format!("{top}/dist/built.js"), "")
    });
    case
}

fn give_away(case: &Case) {
    for entry in ["repo", "linked"].iter().flat_map(|top| walkdir::WalkDir::new(case.path(top))) {
        lchown(entry.unwrap().path(), Some(54321), Some(54321)).unwrap();
    }
}

#[test]
fn the_view_is_the_same_with_no_git_and_for_another_owner_and_nothing_of_theirs_runs() {
    let case = with_excludes();
    case.file("trap", format!("#!/bin/sh\ntouch '{}'\n", case.path("ran").display()));
    case.git_says(&["config", "core.fsmonitor", case.path("trap").to_str().unwrap()]);
    if rustix::process::geteuid().is_root() {
        give_away(&case);
    }
    for top in ["repo", "linked"] {
        let mut command = case.scripted("go", json!([]), &["--in", top]);
        assert_eq!(case.run(command.env("PATH", "/nowhere")).ok(), "./dist/tracked.js\n");
    }
    assert!(!case.path("ran").exists());
}

#[test]
fn gits_variables_name_the_excludes_file_too() {
    let case = Case::of_program(LISTS);
    case.file("repo/a", "").commit_repo().file("repo/private", "").file("ignore", "private\n");
    let ignore = case.path("ignore").to_string_lossy().into_owned();
    case.file("config", format!("[core]\nexcludesFile = {ignore}\n"));
    let config = case.path("config").to_string_lossy().into_owned();
    let pair = [
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "core.excludesfile"),
        ("GIT_CONFIG_VALUE_0", &ignore),
    ];
    for variables in [&pair[..], &[("GIT_CONFIG_GLOBAL", &config)]] {
        let mut command = case.scripted("go", json!([]), &["--in", "repo"]);
        assert_eq!(case.run(command.envs(variables.iter().copied())).ok(), "./a\n");
    }
}

#[test]
fn settings_that_are_included_on_a_condition_count_when_it_holds() {
    let case = Case::of_program(LISTS);
    case.file("repo/a", "").commit_repo().file("repo/private", "").file("ignore", "private\n");
    case.git_says(&["remote", "add", "origin", "https://git.example/team/repo"]);
    case.file("work", format!("[core]\nexcludesFile = {}\n", case.path("ignore").display()));
    for (condition, holds) in [
        ("hasconfig:remote.*.url:https://git.example/**", true),
        ("hasconfig:remote.*.url:https://other.example/**", false),
        ("gitdir:repo/", true),
        ("gitdir:elsewhere/", false),
        ("onbranch:main", true),
    ] {
        case.file("config", format!("[includeIf \"{condition}\"]\npath = work\n"));
        let mut command = case.scripted("go", json!([]), &["--in", "repo"]);
        let ran = case.run(command.env("GIT_CONFIG_GLOBAL", case.path("config")));
        assert_eq!(ran.ok().contains("private"), !holds, "{condition}");
    }
}

#[test]
fn a_commit_takes_neither_side_of_a_secret_files_move_and_takes_a_new_mode() {
    let case = case(WORK, &["a", "r"]);
    case.file("repo/old.pem", "key").commit_repo();
    let flags = [&COMMIT[..], &["--reveal", "*.pem"]].concat();
    case.run_flow(FLOW, replies("mv old.pem new.pem; chmod +x a.txt"), &flags).ok();
    let changes = case.git_says(&["diff", "--summary", "main", "lockgate/go"]);
    assert_eq!(changes.trim(), "mode change 100644 => 100755 a.txt");
}

#[test]
fn a_repository_that_cannot_be_read_refuses_the_run() {
    let breaks: [&dyn Fn(&Case); 3] = [
        &|case| fs::remove_dir_all(case.path("repo")).unwrap(),
        &|case| _ = case.file("repo/.git/config", "[broken"),
        &|case| _ = case.file("repo/.git/worktrees/linked/index", "damaged"),
    ];
    for damage in breaks {
        let case = with_excludes();
        damage(&case);
        case.start_with("go", json!([]), &["--in", "linked"]).refused("path-missing", "linked");
    }
}

#[test]
fn a_plain_file_that_is_moved_over_an_executable_one_shows_its_mode_in_the_diff() {
    let case = case(WORK, &["a", "r"]);
    case.file("repo/plain", "text\n").file("repo/tool", "#!/bin/sh\n").commit_repo();
    let replies = json!({ "a": [bash("mv plain tool"), "Move it"], "r": ["fine"] });
    let ran = case.run_flow(FLOW, replies, &["--in", "repo", "--allow-commit"]);
    ran.ok();
    assert_has(ran.first_turn("r"), "b/tool\nold mode 100755\nnew mode 100644\n");
}

#[test]
fn sparse_split_and_sha256_repositories_give_gits_diff_and_commit() {
    let kinds: [(&[&str], &[&str]); 3] = [
        (&[], &["sparse-checkout", "set", "--sparse-index", "in"]),
        (&[], &["update-index", "--split-index"]),
        (&["--object-format=sha256"], &["status"]),
    ];
    for (init, then) in kinds {
        let case = case(WORK, &["a", "r"]);
        case.file("repo/in/a", "old\n")
            .file("repo/in/mine", "old\n")
            .file("repo/out/b", "b\n")
            .file("repo/in/kept.log", "");
        case.git_says(&[&["init", "-q", "-b", "main"], init].concat());
        case.commit_repo().file("repo/.git/info/exclude", "*.log\n").git_says(then);
        case.file("repo/in/mine", "mine\n");
        let ran = case.run_flow(
            FLOW,
            replies(r"cat in/kept.log && echo new > in/a; printf '\0' > in/z"),
            &COMMIT,
        );
        assert_eq!(output(&ran)["sha"], case.git_says(&["rev-parse", "lockgate/go"]));
        assert_eq!(
            case.git_says(&["diff", "--name-status", "main", "lockgate/go"]),
            "M\tin/a\nA\tin/z"
        );
        let told = ran.first_turn("r");
        assert_eq!(told.matches("diff --git").count(), 3, "{told}");
        assert_has(&told, case.git_says(&["diff", "--full-index", "HEAD"]));
        case.file("patch", case.lockgate(&["run", "diff", "last"]).ok())
            .git_says(&["apply", "../patch"]);
        assert_eq!(case.read("repo/in/z"), "\0");
        case.git_says(&["fsck", "--strict"]);
    }
}

#[test]
fn a_folder_that_cannot_be_read_is_passed_over_as_git_does() {
    let case = case("- { id: r, agent: scout, reads: [diff] }", &["r"]);
    case.commit_repo()
        .file("repo/a.txt", "new\n")
        .file("repo/volume/data", "")
        .mode("repo/volume", 0);
    let command = case.flow_command(FLOW, json!(["ok"]), &["--in", "repo"]);
    let ran = case.run(&mut bound_by_modes(command));
    case.mode("repo/volume", 0o755);
    ran.ok();
    assert_eq!(ran.first_turn("r").matches("diff --git").count(), 1);
}

/// `command`, without root's right to pass over permissions.
fn bound_by_modes(command: std::process::Command) -> std::process::Command {
    if !rustix::process::geteuid().is_root() {
        return command;
    }
    let mut bound = std::process::Command::new("setpriv");
    bound.args(["--bounding-set", "-dac_override,-dac_read_search"]).arg(command.get_program());
    bound.args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    bound.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    bound
}

#[test]
fn a_commits_author_and_committer_are_those_that_git_would_name() {
    let case = case(WORK, &["a", "r"]);
    case.commit_repo().git_says(&["config", "committer.name", "Robot"]);
    let mut command = case.flow_command(FLOW, replies("touch new"), &COMMIT);
    command.env("GIT_AUTHOR_NAME", "Author").env("GIT_AUTHOR_DATE", "2020-02-03T04:05:06+05:30");
    command.env("GIT_COMMITTER_EMAIL", "ci@example.com").env("GIT_COMMITTER_DATE", "@86400 +0000");
    case.run(&mut command).ok();
    assert_eq!(
        case.git_says(&["log", "-1", "--format=%an %ae %ai, %cn %ce %ct", "lockgate/go"]),
        "Author tester@example.com 2020-02-03 04:05:06 +0530, Robot ci@example.com 86400"
    );
    let refused = case.run(command.env("GIT_AUTHOR_DATE", "soon"));
    assert_has(refused.stderr, "$GIT_AUTHOR_DATE is not a date");
}

#[test]
#[ignore = "needs root, to give a repository to another user"]
fn as_root_another_owners_repository_takes_a_commit_only_if_git_trusts_it() {
    assert!(
        rustix::process::geteuid().is_root(),
        "only root can give a repository to another user"
    );
    let case = case(WORK, &["a", "r"]);
    give_away(case.commit_repo().file("linked/unused", ""));
    let mut command = case.flow_command(FLOW, replies("touch new"), &COMMIT);
    assert_has(case.run(&mut command).refused("path-missing", "repo"), "safe.directory");
    case.file("config", "[safe]\ndirectory = *\n");
    assert_eq!(
        output(&case.run(command.env("GIT_CONFIG_GLOBAL", case.path("config"))))["committed"],
        true
    );
}

#[test]
fn a_commit_needs_force_for_what_apply_does_and_never_takes_a_secret() {
    let case = case(WORK, &["a", "r"]);
    case.file("repo/.gitignore", "*.log\n__pycache__\n")
        .commit_repo()
        .file("repo/.env", "TOKEN=1\n");
    let work = "mkdir .github __pycache__; touch .github/ci.yml __pycache__/a plain; : > .gitignore; echo A=1 >> .env";
    let flags = [&COMMIT[..], &["--reveal", ".env"]].concat();
    let reason = case.run_flow(FLOW, replies(work), &flags).ended(2, "fault");
    let named = reason.lines().skip(1).map(|line| line.split(':').next().unwrap());
    assert_eq!(Vec::from_iter(named), [".github/ci.yml", ".gitignore"]);
    assert_eq!(case.git_says(&["branch", "--list", "lockgate/*"]), "");

    let resume = ["run", "resume", "last", "--script", "replies.json", "--force"];
    let forced = case.lockgate(&[&resume[..], &flags].concat());
    assert_has(&forced.stderr, "/workspace/.env: a commit never takes a secret file");
    assert_eq!(
        case.git_says(&["diff", "--name-only", "main", "lockgate/go"]),
        ".github/ci.yml\n.gitignore\nplain"
    );
}
