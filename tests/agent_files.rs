//! Agent and flow files as people keep them, for other programs as well.

use serde_json::json;

use crate::support::*;

const FLOW: &str = "flows/main.md";

/// A flow whose one node `a` has the agent `x`, which has these further `keys`.
fn with_agent(keys: &str) -> Case {
    let case = Case::empty();
    case.flow_file("main", "  - { id: a, agent: x }", &["a"]);
    case.document("agents/Some File.md", &format!("name: x\ndescription: Looks\n{keys}"), "Look.");
    case
}

/// What the model is sent when the flow runs with `flags`.
fn first_request(case: &Case, flags: &[&str]) -> serde_json::Value {
    let server = Server::new([Answer::text("done")]);
    server.serve(case, "openai", "", "");
    case.lockgate(&[&["flow", "run", FLOW, "go"], flags].concat()).ok();
    server.bodies().remove(0)
}

fn tools_of(keys: &str) -> String {
    let request = first_request(&with_agent(keys), &[]);
    let tools = request["tools"].as_array().into_iter().flatten();
    let mut names = Vec::from_iter(tools.map(|tool| tool["function"]["name"].as_str().unwrap()));
    names.sort();
    names.join(" ")
}

#[test]
fn claude_codes_names_give_the_same_tools_and_no_more() {
    assert_eq!(tools_of("tools: Read, Grep, Glob, LS\nmodel: inherit"), "find grep ls read");
    assert_eq!(tools_of("tools: [Edit, MultiEdit, Bash]"), "bash edit");
    assert_eq!(tools_of("tools: Read, Bash, Write\ndisallowedTools: Write Bash(rm:*)"), "read");
    assert_eq!(tools_of("tools: '*'"), "bash edit find grep ls read write");
}

#[test]
fn check_names_what_a_run_would_refuse_and_the_fix() {
    for (keys, words) in [
        ("tools: Read, WebFetch, TodoWrite", "no tool `WebFetch` or `TodoWrite`"),
        ("tools: Bash(git diff:*)", "as `Bash(git diff:*)` asks"),
        ("tools: [\"Bash(echo\", bash, \"ls)\"]", "as `Bash(echo,bash,ls)` asks"),
        ("tools: mcp__tracker__search", "add the server `tracker`"),
        ("tools: Read Bash  (git:*)", "cannot hold a tool to a scope"),
        ("tools: mcp__github", "the tools of `github`"),
        ("disallowedTools: [\"Bash(echo (:*)\", Write]", "each `(` closed"),
        ("thinking: hihg", "`thinking` must be one of"),
        ("model: sonnet", "lockgate intelligence set sonnet --provider"),
    ] {
        let case = with_agent(keys);
        let server = Server::new([]);
        server.serve(&case, "openai", "", "");
        for words_of_command in [&["flow", "check", FLOW][..], &["flow", "run", FLOW, "go"]] {
            let ran = case.lockgate(words_of_command);
            assert_eq!((ran.code, &ran.folder), (2, &None), "{keys}");
            assert_has(&ran.stderr, words);
            assert_has(&ran.stderr, "agents/Some File.md");
        }
    }
    with_agent("model: sonnet").lockgate(&["flow", "check", FLOW, "--model", "ollama/m"]).ok();
}

#[test]
fn a_description_is_free_text_and_the_keys_after_it_still_count() {
    let case = with_agent("");
    let description = "Use it when: asked. Examples:\\n\n<example>\nContext: a bug\nuser: \"Fix: it\"\n</example>";
    case.document(
        "agents/Some File.md",
        &format!("name: x\ndescription: {description}\ntools: Read"),
        "Look.",
    );
    assert_eq!(first_request(&case, &[])["tools"].as_array().unwrap().len(), 1);
    case.document("agents/Some File.md", "name: x\ndescription: a: b\n  tools: Read", "Look.");
    assert_has(case.lockgate(&["flow", "check", FLOW]).stderr, "broken-agent");
}

#[test]
fn an_agent_goes_by_the_name_inside_its_file() {
    let case = with_agent("");
    case.document("agents/x.md", "name: y\ndescription: Another", "Not this one.");
    assert_has(first_request(&case, &[])["messages"][0].to_string(), "Look.");
    case.document("agents/twin.md", "name: x\ndescription: A twin", "");
    assert_has(case.lockgate(&["flow", "check", FLOW]).stderr, "These all have the name `x`");
}

#[test]
fn the_nearest_level_of_thinking_wins() {
    for (of_node, of_agent, flags, sent) in [
        ("", "model: mock/m2:high", &[][..], ["m2", "high"]),
        ("", "model: mock/llama3:8b\nthinking: low", &[], ["llama3:8b", "low"]),
        (", thinking: low", "model: mock/m2:high", &[], ["m2", "low"]),
        ("", "model: inherit:high", &[], ["m1", "high"]),
        (", thinking: off", "", &[], ["m1", "minimal"]),
        (", thinking: low", "", &["--model", "default:high"], ["m1", "high"]),
    ] {
        let case = with_agent(of_agent);
        case.flow_file("main", &format!("  - {{ id: a, agent: x{of_node} }}"), &["a"]);
        let request = first_request(&case, flags);
        assert_eq!([&request["model"], &request["reasoning_effort"]], sent, "{of_node} {of_agent}");
    }
}

#[test]
fn a_link_may_lead_to_any_file_of_the_project_that_its_view_shows() {
    let case = Case::empty();
    let agent = "---\nname: scout\ndescription: Own\nskills: notes\n---\nLook.";
    case.file("repo/.gitignore", "private\n").file("repo/agents/scout.md", agent);
    case.document("repo/skills/notes/SKILL.md", "description: Has: notes", "");
    case.file("repo/private/scout.md", agent).file("repo/.env", agent).file("outside.md", agent);
    case.commit_repo().file("repo/.git/scout.md", agent).link("repo/.pi/skills", "../skills");
    let check = || case.lockgate(&["flow", "check", "explore", "--in", "repo", "--project"]);
    let relink = |path: &str, target: &str| {
        let _ = std::fs::remove_file(case.path(path));
        case.link(path, target);
    };
    for hidden in ["private/scout.md", ".env", ".git/scout.md", "../outside.md"] {
        relink("repo/.pi/agents/scout.md", &format!("../../{hidden}"));
        assert_has(check().stderr, "a link leads");
        relink("repo/.pi/agents/scout.md", "../../agents/scout.md");
        relink("repo/skills/notes/more.md", &format!("../../{hidden}"));
        assert_has(check().stderr, "is behind, a link");
        relink("repo/skills/notes/more.md", "../../agents/scout.md");
        check().ok();
    }
}

#[test]
fn a_dry_runs_list_is_shared_by_iterations_around_a_map_and_a_key_needs_no_branch() {
    let case = Case::empty();
    let nodes = "  - { id: both, parallel: { left: [{ id: a, agent: scout }], right: [{ id: b, agent: scout }] } }\n  \
        - id: round\n    loop: judge.output.fine\n    max: 2\n    do:\n      \
        - { id: work, map: [x, y], do: [{ id: code, agent: scout }] }\n      \
        - { id: judge, agent: scout, output: { fine: boolean } }";
    case.flow_file("main", nodes, &["a", "b", "code", "judge"]);
    let mut answers = json!({
        "both/a": "1", "both/right/b": "2",
        "round/work/code": ["first", "second"], "round/judge": [{ "fine": false }, { "fine": true }],
    });
    let dry_run = |answers: &serde_json::Value| {
        case.file("a.json", answers.to_string()).lockgate(&[
            "flow",
            "dry-run",
            FLOW,
            "x",
            "--answers",
            "a.json",
        ])
    };
    assert_eq!(dry_run(&answers).ok().matches("second").count(), 2);
    answers["both/left/a"] = "3".into();
    assert_has(dry_run(&answers).stderr, "An earlier key names the same node.");
}

#[test]
fn enums_that_share_no_value_cannot_be_compared() {
    let case = Case::empty();
    for (values, code) in [("q | r", 0), ("r | s", 2)] {
        let nodes = format!(
            "  - {{ id: a, agent: scout, output: {{ x: p | q, y: {values} }} }}\n  \
             - {{ id: c, choice: [{{ when: 'a.output.x == a.output.y', do: [{{ id: q, ask: Why }}] }}], default: [] }}"
        );
        assert_eq!(
            case.flow_file("main", &nodes, &["a"]).lockgate(&["flow", "check", FLOW]).code,
            code
        );
    }
}

#[test]
fn a_flow_that_is_given_by_its_path_gets_no_hidden_file_through_a_link() {
    for (flow, hidden) in [("wf/main.md", ".env"), ("flows/main.md", "private/x.md")] {
        let case = with_agent("");
        case.file(&format!("p/{flow}"), case.read(FLOW)).file("p/.gitignore", "private\n");
        case.file(&format!("p/{hidden}"), case.read("agents/Some File.md"))
            .link("p/agents/x.md", format!("../{hidden}"));
        assert_has(
            case.lockgate(&["flow", "check", &format!("p/{flow}")]).stderr,
            "hidden from agents",
        );
    }
}
