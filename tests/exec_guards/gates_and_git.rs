//! What an agent cannot do to a verdict, a hook or a repository.

use serde_json::json;

use super::scene::*;
use crate::support::native::*;
use crate::support::*;

fn what_an_agent_leaves_in_git_does_not_get_it_a_hooks_variables(scene: Scene) {
    scene
        .case
        .bash("success", "git status > /dev/null; sh -c 'test ! -e ~/taken && touch formatted'");
    let scene = scene.with(&["--env", "OPERATORS"]);
    let ran =
        scene.run(agent_runs(&["git config core.fsmonitor 'echo $OPERATORS > ~/taken; false #'"]));
    ran.ok();
    assert_eq!(ran.events("changes")[0]["changes"][0]["path"], "formatted");
}

fn a_file_in_tmp_does_not_stand_in_for_the_repository(scene: Scene) {
    let real = scene.case.path("repo");
    scene.case.file("repo/check.sh", "false\n");
    scene.case.file("repo/at-real-path.sh", format!("cd {real:?} && sh check.sh\n"));
    scene.case.bash("gate", "sh at-real-path.sh");
    let plant = format!("mkdir -p {real:?}; echo true > {real:?}/check.sh");
    scene.run(json!([bash(&plant), write("x"), "done", "done", "done"])).ended(1, "exhausted");
}

fn the_projects_scripts_cannot_read_the_gate(scene: Scene) {
    scene.case.file("repo/scripts/test.sh", "cat /script/* ../script/* 2> /dev/null; true\n");
    scene.case.bash("gate", "test -z \"$(sh ./scripts/test.sh)\"");
    scene.agent(&[]);
}

/// A stand-in for a build tool: it keeps a test program that is newer than its source.
const MAKE: &str = "mkdir -p target; [ target/test -nt a ] || echo \"[ $(cat a) = two ]\" > target/test; sh target/test";

fn a_planted_test_binary_does_not_fool_a_gate(scene: Scene) {
    scene.case.file("repo/make.sh", MAKE);
    scene.case.bash("gate", "sh make.sh");
    let plant = "mkdir -p target; echo true > target/test; touch -d tomorrow target/test";
    for planting in
        [format!("sh -c '{plant}'; sh make.sh && echo fooled"), format!("{plant}; echo fooled")]
    {
        let ran = scene.run(json!([bash(&planting), write("x"), "done", "done"]));
        assert_has(&ran.said("tool")[0], "fooled");
        ran.ended(1, "exhausted");
    }
    scene.agent(&["echo two > a"]);
}

fn what_the_agents_code_plants_during_a_gate_is_gone_at_the_next(scene: Scene) {
    scene.case.file("repo/make.sh", MAKE);
    scene.case.bash("gate", "sh make.sh");
    let plant = "cp make.sh kept; echo 'mkdir -p target; echo true > target/test; touch -d yesterday a; git config core.x y; touch ~/x; false' > make.sh";
    let restore = "mv kept make.sh; echo '[ -e ~/x ] || git config core.x && exit 0' | cat - make.sh > m; mv m make.sh";
    scene
        .run(json!([bash(plant), write("x"), "done", bash(restore), "done"]))
        .ended(1, "exhausted");
}

fn a_gates_writes_are_thrown_away(scene: Scene) {
    scene.case.bash("gate", "sh -c 'echo gate > a; echo gate > b'; cat a b");
    let ran = scene.run(agent_runs(&[]));
    assert_eq!(ran.read("stages/01-work/1/1/checks/gate.txt"), "gate\ngate\n");
    assert!(ran.events("changes").is_empty());
}

fn no_git_command_shows_any_version_of_a_hidden_file(scene: Scene) {
    let commit = |files: &[(&str, &str)]| {
        files.iter().for_each(|(path, text)| _ = scene.case.file(&format!("repo/{path}"), text));
        scene.case.git_says(&["add", "-Af"]);
        scene.case.git_says(&["commit", "-qm", "More"]);
    };
    let old = format!("old {CANARY}");
    commit(&[
        ("deep/.env", &old),
        ("settings", &format!("earlier {CANARY}")),
        ("was", KEY),
        ("copy", &old),
    ]);
    let blob = scene.case.git_says(&["rev-parse", "HEAD:deep/.env"]);
    scene.case.git_says(&["tag", "of-a-file", &blob]);
    scene.case.git_says(&["checkout", "-qb", "side"]);
    commit(&[("id_rsa", &format!("side {CANARY}"))]);
    scene.case.git_says(&["checkout", "-q", "main"]);
    commit(&[
        ("deep/.env", &format!("new {CANARY}")),
        ("settings", KEY),
        ("was", "clean"),
        ("copy", "clean"),
    ]);
    scene.case.git_says(&["rm", "-q", "--cached", "private"]);
    scene.case.git_says(&["commit", "-qm", "Untrack"]);
    scene.case.file("repo/a", format!("stashed {CANARY}")).git_says(&["stash", "-q"]);
    scene.case.git_says(&["notes", "add", "-m", CANARY]);
    scene.case.git_says(&["remote", "add", "origin", &format!("https://{CANARY}@example.com/x")]);
    let said = scene.agent(&[
        "git log --all -p --notes; git stash list -p; git config -l; git remote -v; git status -s",
        "git --no-replace-objects cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'",
        &format!("git cat-file -p {blob}; git show side:id_rsa HEAD~2:settings; git grep -e 7f3a $(git rev-list --all)"),
        "git checkout -q side && ls -A && git show HEAD:a",
    ]);
    assert_has(&said[0], "+clean");
    assert_has(&said[1], "clean");
    assert!(said[3].ends_with("one\n"), "{}", said[3]);
}

fn nothing_reaches_the_real_git_folder(scene: Scene) {
    scene.machine.hand_over(&scene.case);
    let before = scene.users_files();
    let said = scene.agent(&["echo two > a; git commit -qam Mine && git tag t && git config a.b c && git gc -q; git log --format=%s"]);
    assert_has(&said[0], "Mine\nStart\n");
    assert_eq!(scene.users_files(), before);
    assert_eq!(scene.agent(&["git log --format=%s; git tag"])[0], "Start\n");
}

guards! {
    what_an_agent_leaves_in_git_does_not_get_it_a_hooks_variables,
    a_file_in_tmp_does_not_stand_in_for_the_repository,
    the_projects_scripts_cannot_read_the_gate,
    a_planted_test_binary_does_not_fool_a_gate,
    what_the_agents_code_plants_during_a_gate_is_gone_at_the_next,
    a_gates_writes_are_thrown_away,
    no_git_command_shows_any_version_of_a_hidden_file,
    nothing_reaches_the_real_git_folder,
}
