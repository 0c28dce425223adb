//! How flow files are drawn: `flow list`, `check` and `plan`, the views of a run, and the cards.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;
use crate::view::frame;

const PROJECT: [&str; 3] = ["--in", ".", "--project"];

/// Adds a flow to the project, with a section for each node that is written `{ id: x, agent`.
fn add_flow(case: &Case, name: &str, keys: &str) {
    let ids = keys.split("{ id: ").filter_map(|node| node.split_once(", "));
    let agents = ids.filter(|(_, rest)| rest.starts_with("agent"));
    let body: String = agents.map(|(id, _)| format!("## {id}\nDo it.\n")).collect();
    let text =
        format!("---\nname: {name}\ndescription: A test\ninput: string\n{keys}\n---\n{body}");
    case.file(&format!("repo/.pi/flows/{name}.md"), text);
}

/// A project whose flow `f` has `keys`.
fn project(keys: &str) -> Case {
    let case = Case::empty();
    for name in ["planner", "scout", "reviewer", "synthesiser"] {
        let text = format!("---\nname: {name}\ndescription: An agent\ntools: read\n---\nHelp.\n");
        case.file(&format!("repo/.pi/agents/{name}.md"), text);
    }
    add_flow(&case, "f", keys);
    case
}

fn flow(case: &Case, words: &[&str]) -> Ran {
    case.run(case.command(&[&["flow"], words, &PROJECT].concat()).current_dir(case.path("repo")))
}

fn run(case: &Case, replies: Value) -> Ran {
    case.file("replies.json", replies.to_string());
    flow(case, &["run", "f", "go", "--script", "../replies.json"])
}

const NESTED: &str = r#"nodes:
  - id: fix
    loop: tests.output.passed
    max: 2
    on-fail: continue
    do:
      - id: work
        map: [a, b, c]
        concurrency: 2
        do: [{ id: code, agent: scout, timeout: 10m }]
      - { id: tests, check: test.sh, timeout: 1m }
  - id: both
    parallel:
      left: [{ id: inner, flow: g, input: input }]
      right: [{ id: sure, ask: "Go on?", confirm: true, default: false }]
  - id: gate
    choice:
      - when: both.output.right.output.yes
        do: [{ id: more, agent: reviewer, retry: 2 }]
    default: []
timeout: 5m"#;

fn nested() -> Case {
    let case = project(NESTED);
    add_flow(&case, "g", "nodes: [{ id: look, agent: scout }]");
    case.file("repo/test.sh", "exit 1");
    case
}

#[test]
fn a_plan_says_what_the_check_resolved() {
    let case = project(
        "nodes:
  - { id: plan, agent: planner, reads: [input], output: { first: scout | reviewer, task: string } }
  - { id: first, agent-from: plan.output.first, among: [scout, reviewer], reads: [plan.output.task], retry: 1 }
  - { id: answer, agent: synthesiser, reads: [input, first] }",
    );
    let expected = "\
f · .pi/flows/f.md · input string · ≤ 4 agent rounds · ≤ 2h
○ plan · agent planner (.pi/agents/planner.md) · reads input · output { first: scout | reviewer, task: string } · timeout 30m by default · ≤ 1 agent round · ≤ 30m
○ first · agent from plan.output.first: scout (.pi/agents/scout.md), reviewer (.pi/agents/reviewer.md) · reads plan.output.task · retry 1 · timeout 30m by default · ≤ 2 agent rounds · ≤ 1h
○ answer · agent synthesiser (.pi/agents/synthesiser.md) · reads input, first · timeout 30m by default · ≤ 1 agent round · ≤ 30m
";
    assert_eq!(flow(&case, &["plan", "f"]).ok(), expected);
}

#[test]
fn bounds_go_through_loops_waves_branches_cases_and_calls() {
    let data = &flow(&nested(), &["plan", "f", "--json"]).json()["data"];
    let bound = |turns: u64, minutes: u64, waits| json!({ "turns": turns, "ms": minutes * 60_000, "waits": waits });
    let of = |path: &str| {
        let mut lines = data["lines"].as_array().unwrap().iter();
        lines.find(|line| line["path"] == path).unwrap()["bound"].clone()
    };
    assert_eq!(of("fix#n/work[i]/code"), bound(6, 2 * 2 * 10, false));
    assert_eq!(of("fix"), bound(6, 42, false));
    assert_eq!(of("both/left/inner"), bound(1, 5, false));
    assert_eq!(of("both"), bound(1, 5, true));
    assert_eq!(of("gate/more"), bound(3, 15, false));
    assert_eq!(data["total"], bound(10, 62, true));
}

#[test]
fn a_flowchart_has_conditions_on_its_arrows_and_closes_every_box() {
    let drawn = flow(&nested(), &["plan", "f", "--mermaid"]);
    assert_has(drawn.ok(), "-.->|\"until tests.output.passed\"|");
    assert_has(drawn.ok(), "-->|\"both.output.right.output.yes\"|");
    assert_has(drawn.ok(), "[[\"inner (flow g (.pi/flows/g.md), input input)\"]]");
    let count = |start| drawn.ok().lines().filter(|line| line.trim().starts_with(start)).count();
    assert_eq!(count("subgraph"), count("end"));
}

#[test]
fn a_refused_flow_is_listed_with_its_faults_and_fails_its_check() {
    let case = project("nodes: [{ id: look, agent: scout }]");
    add_flow(&case, "bad", "nodes: [{ id: look, agent: nobody }]");
    let listed = flow(&case, &["list"]);
    let words = listed.ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "bad project refused unknown-agent .pi/flows/bad.md");
    assert_has(&words, "f project ≤ 1 agent round · ≤ 30m A test");
    assert_has(&words, "build shipped ≤ ");
    let flows = &flow(&case, &["list", "--json"]).json()["data"]["flows"];
    assert_eq!(flows[0]["faults"][0]["at"], "look.agent");

    assert_has(flow(&case, &["check", "f"]).ok(), "is well formed");
    let refused = flow(&case, &["check", "bad"]);
    assert_eq!(refused.code, 2);
    assert_has(refused.stderr, "unknown-agent");
}

#[test]
fn a_run_is_drawn_by_its_visits() {
    let case = nested();
    let ran = run(&case, json!(vec!["done"; 7]));
    ran.ok();
    assert_has(&ran.stderr, "fix#2/work[3]/code: success (");
    assert_has(&ran.stderr, "fix#2/tests: did not pass (");
    assert_has(&ran.stderr, "fix: not converged\n");
    let expected = "\
      ✓ tests  did not pass
  ✓ both  2 branches
    ✓ left
      ✓ inner
        ✓ look  by scout
    ✓ right
      ✓ sure
  ✓ gate  chose default
    – not taken: case 1
";
    let drawn = frame(&case);
    assert_has(&drawn, "✓ f  16 visits, fix not converged\n  ✓ fix  2 repeats, not converged\n");
    assert_has(&drawn, "    ✓ fix#2\n      ✓ work  3 items\n        ✓ work[1]\n          ✓ code");
    assert!(drawn.ends_with(expected), "{drawn}");
    case.lockgate(&["run", "report", "last", "--out", "page.html"]).ok();
    assert_has(case.read("page.html"), "fix#2/work[3]/code");

    let data = &case.lockgate(&["run", "show", "last", "--json"]).json()["data"];
    let paths: Vec<_> = (0..3).map(|at| &data["visits"][at]["path"]).collect();
    assert_eq!(paths[..2], ["fix", "fix#1/work"]);
    assert_eq!(data["visits"][0]["usage"]["replies"], 6);
    let mut nodes = data["nodes"].as_array().unwrap().iter();
    assert_eq!(nodes.find(|node| node["node"] == "fix/work/code").unwrap()["visits"], 6);

    let plan = case.last_run().unwrap().join("plan.json");
    fs::remove_file(&plan).unwrap();
    assert_has(frame(&case), "  ✓ both/left/inner/look  by scout\n");
}

const FAILING: &str = "nodes:
  - id: each
    map: [a]
    do: [{ id: soft, agent: scout, output: { n: number }, on-fail: continue }]
  - { id: hard, agent: scout, output: { n: number } }
  - { id: after, agent: scout }";

#[test]
fn failures_show_where_they_were_absorbed_and_each_life_has_what_it_paid_for() {
    let case = project(FAILING);
    assert_eq!(run(&case, json!(["prose", "prose"])).code, 1);
    let drawn = frame(&case);
    assert_has(&drawn, "  ✓ each  1 item, 1 failed\n    ✗ each[1]\n      ✗ soft  schema: ");
    assert_has(&drawn, "  ✗ hard  schema: ");
    assert!(drawn.starts_with("✗ f  3 visits, 2 failed\n") && drawn.ends_with("  – after\n"));
    assert!(!case.lockgate(&["run", "show", "last"]).ok().contains("gate try"));

    case.file(
        "replies.json",
        json!([call("submit", json!({ "n": 1 })), "done", "done"]).to_string(),
    );
    let resumed =
        case.lockgate(&["run", "resume", "last", "--in", "repo", "--script", "replies.json"]);
    resumed.ok();
    assert_has(&resumed.stderr, "each[1]/soft: carried, schema: ");
    let id = resumed.events("run_start")[0]["run"].as_str().unwrap().to_owned();
    let data = &case.lockgate(&["run", "show", &id, "--json"]).json()["data"];
    let visits = data["visits"].as_array().unwrap().iter();
    let visits: Value = visits.map(|one| json!([one["life"], one["path"], one["ok"]])).collect();
    let expected = json!([
        [1, "each", true],
        [1, "each[1]/soft", false],
        [1, "hard", false],
        [2, "hard", true],
        [2, "after", true],
    ]);
    assert_eq!(visits, expected);
    assert_eq!([&data["lives"][0]["end"], &data["lives"][1]["end"]], ["failed", "ok"]);
    assert_has(case.lockgate(&["run", "show", &id]).ok(), "      ✗ soft  schema: ");
}

#[test]
fn a_copy_that_does_not_land_is_named_and_counted() {
    let case = project(
        "nodes: [{ id: each, map: [a, b], copies: true, do: [{ id: code, agent: coder }] }]",
    );
    case.file("repo/word", "old\n").commit_repo();
    let writing = |word: &str| json!([bash(&format!("echo {word} > word")), "done"]);
    let ran = run(&case, json!({ "each[1]/code": writing("one"), "each[2]/code": writing("two") }));
    assert_has(ran.stderr, "each[2]: not landed: word");
    assert_has(frame(&case), "✓ f  3 visits, 1 not landed\n");
    assert_has(frame(&case), "    ✓ each[2]  not landed: word");
}

/// These need a terminal, which util-linux's `script` makes.
#[cfg(target_os = "linux")]
mod cards {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    use super::*;

    /// Runs `f`, and types the next of `keys` at each prompt. Returns the screen, and the exit code.
    fn typing(case: &Case, flags: &str, keys: &[&str]) -> (String, String) {
        let own = case.command(&[]);
        let program = shlex::try_quote(own.get_program().to_str().unwrap()).unwrap();
        let line = format!(
            "trap : INT; stty rows 60 cols 40; stty -g > before; \
             {program} flow run f @input --in repo --project {flags} > output; \
             echo $? > code; stty -g > after"
        );
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).current_dir(case.path(""));
        script.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
        script.env("SHELL", "/bin/sh").env("TERM", "xterm");
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut keyboard, mut written) = (child.stdin.take().unwrap(), Vec::new());
        let mut keys = keys.iter();
        for byte in std::io::BufReader::new(child.stdout.take().unwrap()).bytes() {
            written.push(byte.unwrap());
            if written.ends_with(b"\n> ") {
                keyboard.write_all(keys.next().unwrap_or(&"\x03").as_bytes()).unwrap();
            }
        }
        child.wait().unwrap();
        assert_eq!(case.read("before"), case.read("after"), "the terminal is not as it was");
        let mut terminal = vt100::Parser::new(60, 40, 0);
        terminal.process(&written);
        (terminal.screen().contents(), case.read("code").trim().into())
    }

    fn asking(nodes: &str) -> Case {
        let case = project(&format!("nodes: [{nodes}]"));
        case.file("input", "one \x1b[2J\n? two");
        case
    }

    #[test]
    fn a_card_shows_its_reads_as_text_and_takes_only_an_answer_of_its_form() {
        let case = asking("{ id: go, ask: Which?, options: [Red, Blue], reads: [input] }");
        let (screen, code) = typing(&case, "", &["\r7\r\x1b[A2\r"]);
        assert_eq!(code, "0", "{screen}");
        assert_has(&screen, "┌ input\n│ one \\u{1b}[2J\n│ ? two\n└\n");
        assert_has(&screen, "? go asks\n│ Which?\n  1. Red\n  2. Blue\n");
        assert_eq!(screen.matches(" f  ").count(), 1, "{screen}");
        assert_has(case.read("output"), "Blue");
    }

    #[test]
    fn cards_come_under_quiet_too_and_a_line_can_be_edited() {
        let case = asking("{ id: sure, ask: Sure?, confirm: true }, { id: note, ask: Why? }");
        let (screen, code) = typing(&case, "--quiet", &["y\r", "no\x15caféé\x7f\r"]);
        assert_eq!((&*code, case.read("output").trim()), ("0", "café"), "{screen}");
    }

    #[test]
    fn escape_is_enough_or_a_stop_and_ctrl_c_is_a_signal() {
        let case = asking(
            "{ id: go, ask: Which?, options: [Red, Blue], enough: Stop }, { id: note, ask: Why? }",
        );
        let (screen, code) = typing(&case, "", &["\x1b", "\x1b"]);
        assert_has(&screen, "  3. Stop\n");
        assert_has(&screen, "✗ note  stopped");
        assert_eq!(code, "1", "{screen}");

        let case =
            asking("{ id: each, map: [a], do: [{ id: note, ask: Why?, on-fail: continue }] }");
        let (screen, code) = typing(&case, "", &["\x03"]);
        assert_eq!(code, "130", "{screen}");
        assert_has(frame(&case), "  ✗ each  1 item, 1 failed\n    ✗ each[1]\n      ✗ note  signal");
    }

    #[test]
    fn a_card_that_another_branch_cuts_is_down_before_the_run_ends() {
        let case = asking(
            "{ id: both, fail-fast: true, parallel: { \
             one: [{ id: note, ask: Why? }], two: [{ id: slow, check: slow.sh, timeout: 1s }] } }",
        );
        case.file("repo/slow.sh", "sleep 600");
        let (screen, code) = typing(&case, "", &[""]);
        assert_eq!(code, "1", "{screen}");
        assert_has(&screen, "✗ note  cancelled");
    }

    #[test]
    fn a_card_comes_down_when_its_time_is_up() {
        let case = asking("{ id: note, ask: Why?, timeout: 1s, default: unsaid }");
        let (screen, code) = typing(&case, "", &["half"]);
        assert_eq!((&*code, case.read("output").trim()), ("0", "unsaid"), "{screen}");
    }
}
