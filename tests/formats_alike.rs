//! The commands and options that assemblies and flow files have in common.

use serde_json::json;

use crate::support::*;

fn with_git(case: &Case, words: &[&str]) -> Ran {
    case.run(case.command(words).env("PATH", std::env::var_os("PATH").unwrap()))
}

#[test]
fn a_new_flow_runs_with_the_command_that_it_prints() {
    let case = Case::empty();
    let made = case.lockgate(&["flow", "new", "my flow: 1"]);
    let command = shlex::split(made.ok().lines().last().unwrap()).unwrap();
    let ran = case.lockgate(&Vec::from_iter(command[1..].iter().map(String::as_str)));
    assert_has(ran.ok(), "A gate is a program");
    assert_eq!(case.lockgate(&["flow", "new", "my flow: 1"]).code, 2);
}

#[test]
fn a_command_that_is_given_the_other_format_names_the_right_one() {
    let case = Case::new();
    case.flow_file("main", "  - { id: a, agent: scout }", &["a"]);
    for (words, advice) in [
        (&["run", "start", "flows/main.md", "x"][..], "lockgate flow run flows/main.md"),
        (&["run", "start", "explore", "x"], "lockgate flow run explore"),
        (&["assembly", "audit", "./flows/main.md"], "lockgate flow audit ./flows/main.md"),
        (&["assembly", "install", "flows/main.md"], "lockgate flow install"),
        (&["flow", "run", "./bot/main", "x"], "lockgate run start ./bot/main"),
        (&["flow", "check", "bot"], "lockgate assembly check ./bot"),
        (&["flow", "install", "bot"], "lockgate assembly install"),
    ] {
        let ran = case.lockgate(words);
        assert_eq!(ran.code, 2, "{words:?}");
        assert_has(&ran.stderr, advice);
    }
}

#[test]
fn the_two_ways_to_run_differ_only_in_the_flags_of_a_flows_own_features() {
    let flags = |words: [&str; 2]| {
        let help = Case::empty().lockgate(&[words[0], words[1], "-h"]).stdout;
        let lines =
            help.lines().filter(|line| line.starts_with(' ') && line.trim_start().starts_with('-'));
        std::collections::BTreeSet::from_iter(
            lines.flat_map(|it| it.split(' ').find(|it| it.starts_with("--"))).map(String::from),
        )
    };
    let differing = &flags(["flow", "run"]) ^ &flags(["run", "start"]);
    assert_eq!(Vec::from_iter(differing), ["--base", "--project"]);
}

#[test]
fn a_flows_agents_get_the_local_context_and_the_retries_and_so_does_its_replay() {
    let case = Case::empty();
    case.flow_file("main", "  - { id: a, agent: scout, output: { n: number } }", &["a"]);
    case.file("repo/CLAUDE.md", "Use tabs.").link("repo/AGENTS.md", "CLAUDE.md").document(
        "repo/skills/s/SKILL.md",
        "description: Sorts",
        "How to sort.",
    );
    let replies = json!([
        "no call",
        call("read", json!({ "path": "$SKILLS/s/SKILL.md" })),
        call("submit", json!({ "n": 1 })),
        "done"
    ]);
    let flags = ["--in", "repo", "--local-context", "use", "--retries", "1"];
    let ran = case.run_flow("flows/main.md", replies.clone(), &flags);
    ran.ok();
    let system = |ran: &Ran| ran.read(ran.events("prompt")[0]["system"].as_str().unwrap());
    assert_has(system(&ran), "# Workspace\n\nUse tabs.\n\n# Skills\n\n- s: Sorts");
    assert_has(ran.read("record.jsonl"), "/workspace/CLAUDE.md");
    case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
    let plain = case.run_flow("flows/main.md", replies, &flags[..2]);
    plain.ended(1, "exhausted");
    assert!(!system(&plain).contains("tabs"));
}

#[test]
fn model_picks_an_assemblys_model_unless_a_slot_has_that_name() {
    let case = Case::new();
    let server = Server::new([Answer::write("x"), Answer::text("done")]);
    server.serve(&case, "openai", "", "");
    case.start_live(&["--model", "mock/other:high"]).ok();
    assert_eq!(
        [&server.bodies()[0]["model"], &server.bodies()[0]["reasoning_effort"]],
        ["other", "high"]
    );
    let case = Case::of_program("cat $MODEL > $OUTPUT");
    case.document("bot/ASSEMBLY.md", "slots:\n  model: A mesh", "").file("mesh", "cube");
    assert_eq!(case.start_in_repo(&["--model", "mesh"]).ok(), "cube");
}

#[test]
fn an_installed_flow_keeps_its_agents_to_itself_and_follows_its_source_unless_it_is_pinned() {
    let case = Case::empty();
    let publish = |prompt: &str| {
        case.document(
            "repo/.pi/flows/look.md",
            "name: look\ndescription: d\ninput: string\nnodes: [{ id: a, agent: scout }]",
            "## a\nGo.",
        );
        case.document("repo/.pi/agents/scout.md", "name: scout\ndescription: Theirs", prompt);
    };
    publish("First.");
    case.commit_repo().git_says(&["tag", "v1"]);
    let prompt_of = |flow: &str| {
        let ran = case.run_flow(flow, json!(["done"]), &[]);
        ran.read(ran.events("prompt")[0]["system"].as_str().unwrap())
    };
    case.lockgate(&["flow", "install", "repo"]).ok();
    assert!(prompt_of("look").starts_with("First.") && !prompt_of("explore").contains("First."));
    assert_has(case.lockgate(&["flow", "list"]).ok(), "installed");
    publish("Second.");
    case.git_says(&["commit", "-qam", "Again"]);
    case.lockgate(&["flow", "update"]).ok();
    assert!(prompt_of("look").starts_with("Second."));
    case.lockgate(&["flow", "remove", "look"]).ok();
    assert_has(with_git(&case, &["flow", "install", "repo", "--ref", "v9"]).stderr, "no such tag");
    with_git(&case, &["flow", "install", "repo#.pi/flows/look.md", "--ref", "v1"]).ok();
    assert_has(case.lockgate(&["flow", "update", "look"]).ok(), "pinned");
    assert!(prompt_of("look").starts_with("First."));
}

#[test]
fn an_assembly_is_installed_from_a_commit() {
    let case = Case::empty();
    case.document("repo/ASSEMBLY.md", "", "First.").commit_repo();
    let commit = case.git_says(&["rev-parse", "HEAD"]);
    case.document("repo/ASSEMBLY.md", "", "Second.").git_says(&["commit", "-qam", "Again"]);
    let url = format!("file://{}", case.path("repo").display());
    assert_has(
        with_git(&case, &["assembly", "install", &url, "--ref", &commit[..8]]).ok(),
        commit.trim(),
    );
    with_git(&case, &["assembly", "update"]).ok();
    assert_has(case.read("home/assemblies/repo/ASSEMBLY.md"), "First.");
}

#[test]
fn an_audit_ends_with_the_command_that_has_what_the_scripts_need() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "slots:\n  docs: The manual", "");
    case.sh(
        "gate",
        "curl -H \"k: $API_TOKEN\" https://api.example.com/x > $TMP/a; cargo test $DOCS ${MODE:-a}",
    );
    case.document("bot/skills/pdf/SKILL.md", "description: d", "");
    case.file("bot/skills/pdf/fill.py", "import json, yaml, helper\nfrom pypdf import A")
        .file("bot/skills/pdf/helper.py", "");
    let audit = case.lockgate(&["assembly", "audit", "./bot/main"]);
    assert_has(audit.ok(), "lockgate plugin install python3 --with pypdf,pyyaml");
    assert_has(audit.ok(), "--env MODE (it has a default)");
    assert_eq!(
        audit.ok().lines().last().unwrap().trim(),
        "lockgate run start ./bot/main REQUEST --docs PATH --env API_TOKEN --allow-net api.example.com --allow-exec cargo"
    );
    case.file("repo/.pi/checks/test.sh", "pytest -q\n");
    let audit = case.lockgate(&["flow", "audit", "build-attended", "--in", "repo", "--json"]);
    assert_eq!(
        audit.json()["data"]["command"],
        "lockgate flow run build-attended INPUT --in repo --allow-exec pytest --allow-commit"
    );
    assert_has(case.lockgate(&["flow", "audit", "build"]).ok(), "add --in DIR");
}

#[test]
fn check_refuses_the_files_that_a_run_would() {
    let case = Case::new();
    case.in_stage("gate.wasm", b"\0asm\x01\0\0\0broken").file("replies.json", "[]");
    let check = ["assembly", "check", "./bot/main", "--script", "replies.json"];
    assert_has(case.lockgate(&check).stderr, "gate.wasm");
    assert_eq!(case.lockgate(&check).code, 2);
    case.file("repo/a", "").commit_repo();
    assert_has(
        case.lockgate(&["flow", "check", "build", "--in", "repo"]).stderr,
        "check-script-missing",
    );
    case.file("repo/.pi/checks/test.sh", "true")
        .lockgate(&["flow", "check", "build", "--in", "repo"])
        .ok();
}
