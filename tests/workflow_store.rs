//! `assembly new`, `install`, `link`, `update`, `remove` and `list`.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn assembly(case: &Case, words: &str) -> Ran {
    let mut command = case.command(&["assembly"]);
    case.run(command.args(words.split(' ')).env("PATH", std::env::var_os("PATH").unwrap()))
}

fn says(word: &str) -> Case {
    let case = Case::flow();
    case.program("flows/main/1-say", &format!("printf {word} > $OUTPUT"));
    case
}

fn output_of(case: &Case, name: &str) -> String {
    case.lockgate(&["run", "start", &format!("{name}/main"), "go"]).ok().into()
}

#[test]
fn a_new_assembly_runs_with_the_command_that_new_prints() {
    let case = Case::empty();
    let made = case.lockgate(&["assembly", "new", "my bot"]);
    let words = shlex::split(made.ok().lines().last().unwrap()).unwrap();
    assert_has(case.run(case.command(&[]).args(&words[1..])).ok(), "A gate is");
    let other = Case::new();
    assembly(&other, "new bot").refused("request-invalid", "bot");
}

#[test]
fn an_install_is_a_copy_until_it_is_updated() {
    let case = says("one");
    case.file("bot/.git/config", "");
    assembly(&case, "install ./bot --name team/bot").ok();
    assert!(!case.path("home/assemblies/team/bot/.git").exists());
    assert_has(assembly(&case, "update").ok(), "unchanged");
    case.program("flows/main/1-say", "printf two > $OUTPUT");
    assert_eq!(output_of(&case, "team/bot"), "one");
    assert_eq!(
        assembly(&case, "update team/bot -j").json()["data"]["outcomes"][0]["state"],
        "updated"
    );
    assert_eq!(output_of(&case, "team/bot"), "two");

    std::fs::remove_dir_all(case.path("bot")).unwrap();
    assert_eq!(assembly(&case, "update").code, 2);
    assert_eq!(output_of(&case, "team/bot"), "two");
    assembly(&case, "remove team/bot").ok();
    assert_eq!(case.path("home/assemblies").read_dir().unwrap().count(), 0);
    assert_eq!(assembly(&case, "list").code, 1);
}

#[test]
fn a_link_is_live_and_removing_it_leaves_its_folder() {
    let case = says("one");
    assembly(&case, "link ./bot").ok();
    case.program("flows/main/1-say", "printf two > $OUTPUT");
    assert_eq!(output_of(&case, "bot"), "two");
    assert_has(assembly(&case, "link ./bot/flows").ok(), "BROKEN");
    let listed = assembly(&case, "list -j").json();
    assert_eq!([&listed["data"][0]["broken"], &listed["data"][1]["broken"]], [false, true]);
    assembly(&case, "remove bot").ok();
    assert!(case.path("bot/ASSEMBLY.md").exists());
}

#[test]
fn a_refused_change_leaves_the_home_as_it_was() {
    let case = says("one");
    case.tree(&[("flows/main/README.md", "")])
        .file("linky/ASSEMBLY.md", "")
        .link("linky/secret", "../bot/ASSEMBLY.md");
    for (words, code, path) in [
        ("install ./absent", "path-missing", "./absent"),
        ("install ./bot#../linky", "request-invalid", "./bot#../linky"),
        ("install ./bot --name ../out", "request-invalid", "../out"),
        ("install ./linky", "symlink", "secret"),
        ("link ./absent", "path-missing", "./absent"),
        ("remove bot", "assembly-unknown", "bot"),
    ] {
        assembly(&case, words).refused(code, path);
    }
    assert_has(assembly(&case, "install ./bot/flows").stderr, "assembly-unknown");
    case.run(case.command(&["assembly", "install", "file:///none"]).env("PATH", ""))
        .refused("tool-missing", "git");
    assert!(!case.path("home").exists());

    assembly(&case, "link ./bot").ok();
    case.file("home/assemblies/by-hand/ASSEMBLY.md", "");
    assembly(&case, "install ./bot").refused("request-invalid", "bot");
    assembly(&case, "install ./bot --name bot/inside").refused("request-invalid", "bot/inside");
    assembly(&case, "update by-hand").refused("source-unknown", "by-hand");
    assembly(&case, "update").ok();
}

#[test]
fn an_assembly_in_use_is_neither_updated_nor_removed() {
    let case = Case::flow();
    case.program("flows/main/1-wait", "sleep 1000");
    assembly(&case, "install ./bot").ok();
    let namesake = case.spawn_until(json!([]), "record.jsonl", "guest_call");
    assert_has(assembly(&case, "update bot").ok(), "unchanged");
    case.signalled(namesake, "KILL");
    std::fs::remove_dir_all(case.path("home/runs")).unwrap();
    std::fs::remove_dir_all(case.path("bot")).unwrap();
    case.link("bot", "home/assemblies/bot");
    let running = case.spawn_until(json!([]), "record.jsonl", "guest_call");
    for words in ["update bot", "remove bot"] {
        assert_has(assembly(&case, words).stderr, "assembly-in-use  bot");
    }
    assert_has(assembly(&case, "update").ok(), "unchanged  assembly-in-use");
    case.signalled(running, "KILL");
    assembly(&case, "remove bot").ok();
}

#[test]
fn installing_from_git_runs_no_hook_filter_or_helper() {
    let case = says("cloned");
    let ran_something = case.path("ran");
    let trap = format!("#!/bin/sh\ntouch '{}'\ncat", ran_something.display());
    case.file(".gitattributes", "* filter=trap eol=crlf")
        .file("hooks/post-checkout", &trap)
        .file("hooks/reference-transaction", &trap);
    let commit = "git init -q . && git add bot .gitattributes && git -c user.name=t -c user.email=t@example.com commit -qm t";
    let mut shell = Command::new("sh");
    shell
        .args(["-c", commit])
        .current_dir(case.path(""))
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    assert!(shell.output().unwrap().status.success());
    // The user's own settings would run these for a repository that asks.
    let hooks = case.path("hooks").display().to_string();
    case.file("gitconfig", format!("[core]\nhooksPath = {hooks}\n[filter \"trap\"]\nsmudge = '{hooks}/post-checkout'\n[protocol \"ext\"]\nallow = always"));
    let install = |source: &str| {
        let mut command = case.command(&["assembly", "install", source]);
        case.run(
            command
                .env("PATH", std::env::var_os("PATH").unwrap())
                .env("GIT_CONFIG_GLOBAL", case.path("gitconfig")),
        )
    };
    assert_eq!(install(&format!("ext::{}/post-checkout", hooks.replace(' ', "% "))).code, 2);
    install(&format!("file://{}#bot", case.path("").display())).ok();
    assert!(!ran_something.exists());
    assert_eq!(case.read("home/assemblies/bot/ASSEMBLY.md"), case.read("bot/ASSEMBLY.md"));
    assert_eq!(output_of(&case, "bot"), "cloned");
}

#[test]
fn an_update_keeps_a_working_copy_when_its_source_has_broken() {
    let case = says("good");
    assembly(&case, "install ./bot").ok();
    case.file("bot/flows/main/FLOW.md", "junk");
    assert_has(assembly(&case, "update bot").stderr, "the installed copy is kept");
    assert_eq!(output_of(&case, "bot"), "good");
    assert_has(assembly(&case, "install ./bot --name broken").stderr, "1 fault, and will not run");
}
