//! The real `git` on a filtered history, `--base`, and the workflows that rest on them.

use serde_json::json;

use crate::support::native::*;
use crate::support::*;

fn commit(case: &Case, message: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| _ = case.file(&format!("repo/{path}"), text));
    case.git_says(&["add", "-Af"]);
    case.git_says(&["commit", "-qm", message]);
}

/// A repository on the branch `topic`, whose `main` has moved on since the tag `v1`.
fn branched() -> Case {
    let case = project();
    commit(&case, "Add sub", &[("sub/b", "b\n"), ("other/c", "elsewhere\n")]);
    case.git_says(&["tag", "-am", "One", "v1"]);
    commit(&case, "Go on", &[("later", "of main\n")]);
    case.git_says(&["checkout", "-qb", "topic", "v1"]);
    commit(
        &case,
        "Change both",
        &[("a", "one\ntwo\n"), ("sub/b", "b\nb2\n"), ("other/c", "elsewhere again\n")],
    );
    case
}

const READING: [&str; 9] = [
    "git log --all --graph --format='%H %d %s'",
    "git diff main...HEAD",
    "git show v1 --stat",
    "git blame -l a",
    "git status",
    "git diff --cached",
    "git diff",
    "git describe",
    "git branch -a",
];

fn real_answer(case: &Case, folder: &str, line: &str) -> String {
    let mut shell = std::process::Command::new("sh");
    let ended =
        shell.args(["-c", line]).current_dir(case.path(folder)).env("LANG", "C").output().unwrap();
    String::from_utf8(ended.stdout).unwrap()
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn git_answers_as_it_does_in_the_real_repository() {
    let case = branched();
    case.file("repo/staged", "s\n").git_says(&["add", "staged"]);
    case.file("repo/sub/b", "edited\n").file("repo/untracked", "").file("repo/target/out", "");
    for machine in BOTH_TIERS {
        let ran = machine.start(&case, "git", agent_runs(&READING), &[]);
        for (line, said) in READING.iter().zip(ran.said("tool")) {
            assert_eq!(said, real_answer(&case, "repo", line), "{line}");
        }
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn the_view_is_the_working_tree_and_a_hidden_file_is_not_missed() {
    let case = branched();
    commit(&case, "Add secrets", &[(".env", "K=1\n"), (".env.example", "K=1\n")]);
    case.link("repo/out", "/nowhere");
    commit(&case, "Add a link", &[]);
    for machine in BOTH_TIERS {
        let ran = machine.start(&case, "git", agent_runs(&[
            "git status -s; git rev-parse HEAD",
            "echo x > a; rm .env.example; git status -s; git checkout -- a .env.example; cat a .env.example",
            "git checkout -q v1 -- sub; git stash -q; git stash pop -q; git show HEAD~ --format=%s --stat=40",
        ]), &[]);
        let said = ran.said("tool");
        assert_eq!(said[0].trim_end(), case.git_says(&["rev-parse", "HEAD"]));
        assert_eq!(said[1], " D .env.example\n M a\none\ntwo\nK=1\n");
        assert_eq!(
            said[2],
            "Add secrets\n\n .env.example | 1 +\n 1 file changed, 1 insertion(+)\n"
        );
        assert_eq!(ran.events("changes")[0]["changes"].as_array().unwrap().len(), 1);
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn a_subfolder_has_its_own_history_and_nothing_of_the_rest() {
    let case = branched();
    let own = [
        "git log --format='%H %s' -- .",
        "git diff main...HEAD -- .",
        "git blame -l b",
        "git show HEAD:./b",
    ];
    let rest = "git status -s; git log -p --all --format=; git --no-replace-objects cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'";
    let edits = "echo x > b; git status -s; git checkout -- b; cat b; git hash-object /workspace/b";
    for machine in BOTH_TIERS {
        let mut command = case.scripted(
            "go",
            agent_runs(&[&own[..], &[rest, edits]].concat()),
            &["--in", "repo/sub"],
        );
        let said =
            machine.run(&case, with_toolchains(command.args(["--allow-exec", "git"]))).said("tool");
        for (line, said) in own.iter().zip(&said) {
            assert_eq!(*said, real_answer(&case, "repo/sub", line), "{line}");
        }
        assert!(
            said[4].contains("+b2")
                && !["elsewhere", "other", "of main"].iter().any(|it| said[4].contains(it)),
            "{}",
            said[4]
        );
        assert_eq!(
            said[5],
            format!(" M b\nb\nb2\n{}\n", case.git_says(&["rev-parse", "HEAD:sub/b"]))
        );
    }
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn it_works_in_a_worktree_and_in_every_kind_of_clone() {
    let case = branched();
    let url = format!("file://{}", case.path("repo").display());
    for making in [
        "git -C repo worktree add -q ../worktree main".to_owned(),
        format!("git clone -q --depth 1 '{url}' shallow"),
        format!("git -C repo config uploadpack.allowFilter true && git clone -q --filter=blob:none '{url}' partial"),
        "git clone -q --shared repo shared".into(),
        "git clone -q repo sparse && git -C sparse sparse-checkout set --sparse-index sub".into(),
        "git clone -q repo detached && git -C detached checkout -q v1".into(),
        "git init -q empty && touch empty/new".into(),
        "git init -q --object-format=sha256 long && cd long && touch f .env && git add -f . && git -c user.name=T -c user.email=t@example.com commit -qm Long".into(),
    ] {
        assert_eq!(real_answer(&case, "", &format!("{making} && echo made")), "made\n", "{making}");
    }
    let line =
        "git status -s; git branch --show-current; git log --format='%H %D' 2> /dev/null; echo end";
    for folder in
        ["worktree", "shallow", "partial", "shared", "sparse", "detached", "empty", "long"]
    {
        for machine in BOTH_TIERS {
            let mut command =
                case.scripted("go", agent_runs(&[line]), &["--in", folder, "--allow-exec", "git"]);
            let said = machine.run(&case, with_toolchains(&mut command)).said("tool");
            assert_eq!(said[0], real_answer(&case, folder, line), "{folder}");
        }
    }
}

#[test]
#[ignore = "needs a kernel that confines"]
fn there_is_no_history_unless_git_is_granted_and_a_revealed_file_has_its_own() {
    let case = branched();
    commit(&case, "Add a secret", &[(".env", "K=1\n")]);
    let machine = Machine::NAMESPACES;
    let said = machine.start(&case, "sh", agent_runs(&["sh -c 'git log'"]), &[]).said("tool");
    assert_has(&said[0], "not a git repository");
    let shows = |flags: &[&str]| {
        machine
            .start(&case, "git", agent_runs(&["git show HEAD:.env"]), flags)
            .said("tool")
            .remove(0)
    };
    assert_eq!(shows(&["--reveal", ".env"]), "K=1\n");
    assert_has(shows(&[]), "does not exist in 'HEAD'");
}

#[test]
fn review_reads_the_branch_from_where_it_left_its_base() {
    let case = branched();
    case.file("repo/sub/b", "not committed\n");
    let replies = || json!({ "look[1]/inspect": ["1"], "look[2]/inspect": ["2"], "look[3]/inspect": ["3"], "report": ["Fit to merge."] });
    let ran = case.run_flow("review", replies(), &["--in", "repo", "--base", "main"]);
    assert_eq!(ran.ok(), "Fit to merge.");
    let shown = ran.first_turn("look[1]/inspect");
    assert!(
        shown.contains("+two") && shown.contains("+not committed") && !shown.contains("of main"),
        "{shown}"
    );
    assert_eq!(
        ran.events("run_start")[0]["given"]["base"],
        case.git_says(&["rev-parse", "v1^{commit}"])
    );
    case.git_says(&["branch", "-f", "main", "topic"]);
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();

    assert!(
        !case
            .run_flow("review", replies(), &["--in", "repo"])
            .first_turn("report")
            .contains("+two")
    );
    let refused = case.run_flow("review", replies(), &["--in", "repo", "--base", "nowhere"]);
    assert_has(refused.stderr, "`nowhere` cannot be used: the repository has no such branch");
}

#[test]
#[ignore = "needs a kernel that confines"]
fn the_release_notes_example_reads_the_log_itself() {
    let case = branched();
    let id = case.git_says(&["rev-parse", "--short", "HEAD"]);
    let replies = json!([
        bash(&format!("git show --stat {id}")),
        write("Nothing."),
        "done",
        write(&format!("More lines. [{id}]")),
        "done"
    ]);
    case.file("replies.json", replies.to_string());
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/release-notes/from-log");
    let words = [
        "run",
        "start",
        example,
        "2.0",
        "--script",
        "replies.json",
        "--in",
        "repo",
        "--allow-exec",
        "git",
    ];
    let ran = case.run(with_toolchains(&mut case.command(&words)));
    assert_has(ran.ok(), &id);
    assert_has(&ran.stderr, format!("{id} (Change both) is missing"));
    assert_eq!(ran.read("stages/01-log/1/1/output.txt"), format!("{id} Change both\n"));
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn a_tracked_link_outlasts_a_checkout_there_and_back_and_a_move() {
    let case = branched();
    case.link("repo/sub/alias", "b");
    commit(&case, "Add a link", &[]);
    let commands = [
        "git checkout -q main",
        "git checkout -q topic; cat sub/alias",
        "git mv sub/alias sub/moved",
    ];
    for machine in BOTH_TIERS {
        let ran = machine.start(&case, "git", agent_runs(&commands), &[]);
        assert_eq!(ran.said("tool")[1], "b\nb2\n");
        assert_has(&ran.said("tool")[2], "links cannot be made or moved");
        assert_eq!(ran.events("changes"), [] as [serde_json::Value; 0]);
        case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
    }
}

#[test]
#[ignore = "needs a kernel that can confine"]
fn a_resume_does_a_stage_again_if_what_its_commands_had_beside_the_view_may_differ() {
    let case = Case::flow();
    case.file("repo/.gitignore", "node_modules\n").file("repo/a", "one\n").commit_repo();
    case.file("repo/node_modules/left/index.js", "").file("repo/b", "untracked\n");
    case.program("flows/main/01-look", "git status > $OUTPUT")
        .program("flows/main/02-fail", "exit 1");
    let reason_after = |change: &dyn Fn(), grant: &[&str]| {
        case.start_in_repo(&["--allow-exec", "git"]);
        change();
        let resumed = case.lockgate(&[&["run", "resume", "last", "--in", "repo"], grant].concat());
        resumed.column("not_carried", "reason").to_string()
    };
    let git = ["--allow-exec", "git"];
    assert!(!reason_after(&|| {}, &git).contains("git"));
    assert_has(reason_after(&|| {}, &[]), "it ran `git`, which this run is not granted");
    assert_has(reason_after(&|| _ = case.git_says(&["add", "b"]), &git), "index");
    let remove = || std::fs::remove_dir_all(case.path("repo/node_modules/left")).unwrap();
    assert_has(reason_after(&remove, &git), "`node_modules/` is not installed as it was");
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn writes_come_back_after_a_timeout_and_at_an_ignored_path_that_the_agent_has_made() {
    let case = project();
    let commands = [
        "timeout 1 sh -c 'echo early > a; sleep 60'; cat a",
        "mkdir -p target; echo agent > target/own; sh -c 'echo native > target/own'; cat target/own",
        "getent hosts localhost > /dev/null; echo $?",
    ];
    for machine in BOTH_TIERS {
        let ran = machine.start(&case, "sh,getent", agent_runs(&commands), &[]);
        let said = ran.said("tool");
        assert_eq!(
            Vec::from_iter(said[..3].iter().flat_map(|it| it.lines().next())),
            ["early", "native", "0"]
        );
    }
}
