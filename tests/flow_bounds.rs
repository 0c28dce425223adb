//! Dry runs, and what a flow's bound promises. A failure of a random flow names its seed.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use crate::support::*;

fn dry_run(case: &Case, answers: Value) -> Ran {
    case.file("answers.json", answers.to_string());
    case.lockgate(&["flow", "dry-run", "flows/f.md", "go", "--answers", "answers.json", "--json"])
}

#[test]
fn a_dry_run_spends_retries_touches_nothing_and_names_a_hole() {
    let case = Case::empty();
    let nodes = "- { id: plan, agent: planner, reads: [input], output: { first: scout | reviewer, task: string } }
- { id: first, agent-from: plan.output.first, among: [scout, reviewer], reads: [plan.output.task], retry: 1 }
- { id: answer, agent: synthesiser, reads: [input, first], on-fail: continue }";
    case.flow_file("f", nodes, &["plan", "first", "answer"]);
    assert_has(case.lockgate(&["flow", "plan", "flows/f.md"]).ok(), "≤ 4 agent rounds · ≤ 2h");
    let mut answers = json!({
        "plan": { "first": "scout", "task": "look" },
        "first": [{ "fail": "timeout" }, "seen"],
    });
    let holed = dry_run(&case, answers.clone());
    assert_eq!((holed.code, &holed.json()["data"]["unscripted"]), (2, &json!("answer")));

    answers["answer"] = "so".into();
    let ran = dry_run(&case, answers.clone());
    let data = &ran.json()["data"];
    assert_eq!((ran.code, &data["output"], &data["turns"]), (0, &json!("so"), &json!(4)));
    assert!(!case.path("home").exists());

    answers["first"] = json!({ "fail": "provider" });
    let failed = dry_run(&case, answers);
    let data = &failed.json()["data"];
    assert_eq!(
        (failed.code, &data["path"], &data["error"]["kind"]),
        (1, &json!("first"), &json!("provider"))
    );
}

#[test]
fn a_declined_question_ends_a_dry_run_whatever_on_fail_says() {
    let case = Case::empty();
    case.flow_file("f", "- { id: sure, ask: Go on?, confirm: true, on-fail: continue }", &[]);
    let ran = dry_run(&case, json!({ "sure": { "fail": "stopped" } }));
    let data = &ran.json()["data"];
    assert_eq!((ran.code, &data["path"]), (1, &json!("sure")), "{}", ran.stderr);
    assert_eq!(
        data["error"],
        json!({ "kind": "stopped", "message": "The question was declined." })
    );
}

#[test]
fn a_flow_that_only_the_project_has_names_the_flag_that_finds_it() {
    let case = Case::empty();
    case.file("repo/.pi/flows/theirs.md", "");
    let said = |name| case.lockgate(&["flow", "check", name, "--in", "repo"]).stderr;
    assert_has(said("theirs"), "--project");
    assert!(!said("absent").contains("--project"));
}

/// Writes a random, valid flow, and replies for its agents.
struct Random {
    case: Case,
    random: ChaCha8Rng,
    ids: u32,
    replies: Map<String, Value>,
    /// Whether every agent spends all its attempts, and every list is as long as it may be.
    is_costly: bool,
}

impl Random {
    fn id(&mut self) -> String {
        self.ids += 1;
        format!("n{}", self.ids)
    }

    fn flow(&mut self, name: &str, depth: u32) {
        let mut agents = Vec::new();
        let nodes = self.sequence(depth, &mut agents).to_string();
        self.case.flow_file(
            name,
            &format!("  {nodes}"),
            &Vec::from_iter(agents.iter().map(|id| &**id)),
        );
    }

    /// An agent, and perhaps a block that depends on its answer.
    fn sequence(&mut self, depth: u32, agents: &mut Vec<String>) -> Value {
        let (agent, id, retry) = (self.id(), self.id(), self.random.random_range(0..3));
        let output = json!({ "yes": "boolean", "all": ["string"] });
        let first = json!({ "id": agent, "agent": "scout", "output": output, "retry": retry });
        let (failures, length) = match self.is_costly {
            true => (retry, 2),
            false => (self.random.random_range(0..=retry * 3 / 2), self.random.random_range(0..4)),
        };
        let answer = json!({ "yes": self.random.random_bool(0.5), "all": vec!["x"; length] });
        let attempts = vec![json!("prose"); failures].into_iter().chain([call("submit", answer)]);
        self.replies.insert(agent.clone(), attempts.collect());
        agents.push(agent.clone());
        let (yes, all) = (format!("{agent}.output.yes"), format!("{agent}.output.all"));
        let kind = if depth == 0 { 5 } else { self.random.random_range(0..5) };
        let mut inner = || self.sequence(depth - 1, agents);
        let mut block = match kind {
            0 => json!({ "choice": [{ "when": yes, "do": inner() }], "default": inner() }),
            1 => json!({ "parallel": { "left": inner(), "right": inner() } }),
            2 => json!({ "map-from": all, "max": 2, "concurrency": 2, "do": inner() }),
            3 => json!({ "loop": format!("size({all}) == 0"), "max": 2, "do": inner() }),
            4 => {
                self.flow(&id, depth - 1);
                json!({ "flow": id, "input": "input" })
            }
            _ => return json!([first]),
        };
        block["id"] = id.into();
        block["on-fail"] = "continue".into();
        json!([first, block])
    }
}

#[test]
fn no_run_takes_more_turns_than_its_flows_bound() {
    let mut reached = 0;
    for seed in 0..24 {
        let mut flow = Random {
            case: Case::empty(),
            random: ChaCha8Rng::seed_from_u64(seed),
            ids: 0,
            replies: Map::new(),
            is_costly: seed.is_multiple_of(2),
        };
        flow.flow("f", 3);
        let plan = flow.case.lockgate(&["flow", "plan", "flows/f.md", "--json"]);
        plan.ok();
        let bound = plan.json()["data"]["total"]["turns"].as_u64().unwrap();
        // Each attempt here is one reply.
        let turns = flow.case.run_flow("flows/f.md", flow.replies.into(), &[]).paid().len() as u64;
        assert!((1..=bound).contains(&turns), "seed {seed}: {turns} of {bound}");
        reached += u32::from(turns == bound);
    }
    assert!(reached > 2, "the bound is never reached, so it may be far too high");
}

#[test]
fn loops_that_spend_no_budget_are_stopped() {
    let case = Case::empty();
    let idle =
        "{ id: c, choice: [{ when: 'false', do: [{ id: q, ask: Q, default: x }] }], default: [] }";
    let inner = format!("{{ id: b, loop: 'false', max: 9999, on-fail: continue, do: [{idle}] }}");
    case.flow_file("f", &format!("- {{ id: a, loop: 'false', max: 9999, do: [{inner}] }}"), &[]);
    let ran = dry_run(&case, json!({}));
    assert_eq!(ran.code, 2);
    assert_has(ran.stderr, "the limit of 50000 visits");
}
