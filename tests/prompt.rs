//! What the agent is told, and which rung each option comes from.

use serde_json::{Value, json};

use crate::support::*;

const SYSTEM: &str = "stages/01-work/1/system.txt";

fn furnished() -> Case {
    let case = Case::new();
    case.document(
        "bot/flows/main/FLOW.md",
        "description: Hidden\nretries: 7",
        "The procedure.\nIn two lines.",
    );
    case.stage(
        "timeout: 1234\nintelligence: wizard",
        "Do it.<!-- aside -->\n\n## Checklist\n\n- One\n- Two",
    );
    case.in_stage("schema.md", "---\nscore: int\n---\n\n## Findings\n").sh("gate.sh", "true");
    case.document("bot/skills/style/SKILL.md", "description: >\n  The wide\n  one", "wide");
    case.document("bot/skills/other/SKILL.md", "description: Another\nlicense: MIT", "");
    case.document(
        &format!("{STAGE}/skills/style/SKILL.md"),
        "description: The narrow one",
        "narrow",
    );
    case
}

fn diligent() -> Value {
    let mark = |item| call("mark", json!({ "item": item, "state": "done", "evidence": "e" }));
    json!([
        bash("tail -n 1 $SKILLS/style/SKILL.md | tr -d '\\r'"),
        mark(1),
        mark(2),
        write("---\nscore: 1\n---\n"),
        "done"
    ])
}

#[test]
fn the_prompt_has_its_sections_in_order_and_none_of_the_machinery() {
    let ran = furnished().start(diligent());
    let system = ran.read(SYSTEM);
    let headings: Vec<&str> = system.lines().filter_map(|line| line.strip_prefix("# ")).collect();
    let expected =
        ["Purpose", "Workspace", "Procedure", "Instructions", "Output", "Slots", "Skills", "Tools"];
    assert_eq!(headings, expected);
    for words in [
        "The purpose.",
        "Step 1 of 1.",
        "- Two",
        "## Findings",
        "style: The narrow one",
        "other: Another",
    ] {
        assert_has(&system, words);
    }
    for hidden in ["aside", "gate", "1234", "wizard", "Hidden", "a case", "wide"] {
        assert!(!system.contains(hidden), "{hidden}");
    }
    assert_eq!(ran.said("tool")[0], "narrow\n");
    assert_eq!(ran.read("stages/01-work/1/first-turn.txt"), ran.said("user")[0]);
}

#[test]
fn crlf_markdown_and_yaml_give_the_same_run() {
    let case = furnished();
    case.file("home/config.yaml", "local-context: announce\n").document(
        "task.md",
        "retries: 1",
        "Go.",
    );
    let run = || {
        let ran = case.start_with("@task.md", diligent(), &[]);
        let options = ran.events("stage_start")[0]["options"].clone();
        (ran.ok().to_owned(), ran.read(SYSTEM), ran.read("stages/01-work/1/session.jsonl"), options)
    };
    let with_lf = run();
    for (path, bytes) in
        files_under(&case.path("")).into_iter().filter(|(path, _)| !path.contains("runs/"))
    {
        case.file(&path, String::from_utf8(bytes).unwrap().replace('\n', "\r\n"));
    }
    assert_eq!(run(), with_lf);
}

#[test]
fn the_nearest_rung_wins() {
    let case = Case::new();
    let rung_of_retries = |request, flags| {
        let options =
            case.start_with(request, writes("x"), flags).events("stage_start")[0]["options"]
                .clone();
        let retries =
            options.as_array().unwrap().iter().find(|option| option["name"] == "retries").unwrap();
        format!("{} {}", retries["value"], retries["rung"].as_str().unwrap())
    };
    assert_eq!(rung_of_retries("go", &[]), "2 default");
    case.file("home/config.yaml", "retries: 3");
    assert_eq!(rung_of_retries("go", &[]), "3 home");
    case.document("bot/ASSEMBLY.md", "retries: 4", "");
    assert_eq!(rung_of_retries("go", &[]), "4 assembly");
    case.document("bot/flows/main/FLOW.md", "description: d\nretries: 5", "");
    assert_eq!(rung_of_retries("go", &[]), "5 flow");
    case.stage("retries: 6", "Work.").document("task.md", "retries: 7", "Go.");
    assert_eq!(rung_of_retries("go", &[]), "6 stage");
    assert_eq!(rung_of_retries("@task.md", &[]), "7 task");
    assert_eq!(rung_of_retries("@task.md", &["--retries", "8"]), "8 command");
}

#[test]
fn local_context_ignores_announces_or_uses_the_workspace() {
    let case = Case::new();
    case.file("repo/AGENTS.md", "House rules.").file("repo/CLAUDE.md", "Other rules.");
    case.document("repo/.claude/skills/local/SKILL.md", "description: From the repo", "");
    case.document("repo/skills/shared/SKILL.md", "description: Loses", "")
        .file("repo/skills/bare/x", "");
    case.document("bot/skills/shared/SKILL.md", "description: Wins", "");
    let run = |how| {
        let ran = case.start_with(
            "go",
            json!([bash("ls $SKILLS > $OUTPUT"), "done"]),
            &["--in", "repo", "--local-context", how],
        );
        let system = ran.read(SYSTEM);
        (
            ["AGENTS.md", "From the repo", "House rules.", "Other rules."]
                .map(|words| system.contains(words)),
            ran.stdout,
        )
    };
    assert_eq!(run("ignore"), ([false; 4], "shared\n".into()));
    assert_eq!(run("announce"), ([true, true, false, false], "shared\n".into()));
    assert_eq!(run("use"), ([false, true, true, false], "local\nshared\n".into()));
}
