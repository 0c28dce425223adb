//! Seeded random graphs. A failure names its seed.

use lockgate_assembly::{CheckContext, Invocation, Job, Purpose};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use crate::support::*;

/// Writes a random, valid assembly, and the replies that take a run through it.
struct Graph {
    case: Case,
    random: ChaCha8Rng,
    names: u32,
    /// Each agent's replies, by script key.
    replies: Vec<(String, Vec<Value>)>,
    may_fail: bool,
}

impl Graph {
    fn new(seed: u64) -> Self {
        let random = ChaCha8Rng::seed_from_u64(seed);
        let mut graph = Self {
            case: Case::flow(),
            random,
            names: 0,
            replies: Vec::new(),
            may_fail: seed.is_multiple_of(3),
        };
        graph
            .case
            .file("home/config.yaml", "intelligences: { default: { model: m, reasoning: low } }");
        graph.sequence("", 0, false);
        graph.fan_out();
        graph
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("{}{}", ["a", "m", "z"].choose(&mut self.random).unwrap(), self.names)
    }

    fn write(&self, id: &str, file: &str, content: &str) {
        self.case.tree(&[(&format!("flows/main/{id}/{file}"), content)]);
    }

    /// Returns the id of its last stage.
    fn sequence(&mut self, folder: &str, depth: u32, in_loop: bool) -> String {
        let length =
            self.random.random_range(1..=if depth == 0 { 4 } else { 2 }) + u32::from(depth == 0);
        for number in 1..length {
            let id = format!("{folder}{number}-{}", self.name());
            self.node(&id, depth, in_loop, true);
        }
        let id = format!("{folder}{length}-{}", self.name());
        self.stage(&id);
        id
    }

    fn node(&mut self, id: &str, depth: u32, in_loop: bool, may_be_parallel: bool) {
        match self.random.random_range(0..if depth < 3 { 4 } else { 1 }) {
            1 if !in_loop => {
                let asks = self.random.random_bool(0.5);
                self.write(id, "LOOP.md", if asks { "repeat: 3|Again?" } else { "repeat: 2|" });
                let last = self.sequence(&format!("{id}/"), depth + 1, true);
                let (_, work) = self.replies.pop().unwrap();
                for (key, word) in [(last.clone(), "continue"), (format!("{last}#2"), "stop")] {
                    let answer = call("continue", json!({ "answer": word, "reason": "r" }));
                    self.replies.push((key, [work.as_slice(), &[answer]].concat()));
                }
            }
            2 => {
                let names = self.branches(id, depth, in_loop);
                self.write(
                    id,
                    "CHOOSE.md",
                    &names
                        .iter()
                        .fold("|".into(), |body: String, name| body + &format!("- `{name}`\n")),
                );
                let select = call(
                    "select",
                    json!({ "name": names.choose(&mut self.random), "reason": "r" }),
                );
                self.replies.push((id.into(), vec![select]));
            }
            3 if may_be_parallel => {
                let keys = if self.may_fail {
                    "|".into()
                } else {
                    format!("width: {}|", self.random.random_range(1..=3))
                };
                self.write(id, "PARALLEL.md", &keys);
                self.branches(id, depth, in_loop);
            }
            _ => self.stage(id),
        }
    }

    fn branches(&mut self, id: &str, depth: u32, in_loop: bool) -> Vec<String> {
        let names: Vec<String> =
            (0..self.random.random_range(2..=3)).map(|_| self.name()).collect();
        for name in &names {
            match self.random.random_bool(0.5) {
                true => self.node(&format!("{id}/{name}"), depth + 1, in_loop, false),
                false => _ = self.sequence(&format!("{id}/{name}/"), depth + 1, in_loop),
            }
        }
        names
    }

    fn stage(&mut self, id: &str) {
        self.write(id, "STAGE.md", "|Work.");
        if let Some(schema) =
            [None, Some("schema.json"), Some("schema.md")].choose(&mut self.random).unwrap()
        {
            self.write(id, schema, "{}");
        }
        let work = match self.may_fail && self.random.random_bool(0.1) {
            true => {
                call(["refuse", "fault"].choose(&mut self.random).unwrap(), json!({ "reason": id }))
            }
            false => bash("cat $INPUT/* | cksum | cut -d' ' -f1 > $OUTPUT"),
        };
        self.replies.push((id.into(), vec![work, json!("done")]));
    }

    fn fan_out(&mut self) {
        let ids: Vec<String> = (0..3).map(|_| self.name()).collect();
        let jobs: Value = ids.iter().map(|id| json!({ "id": id, "input": {} })).collect();
        self.write("7-list", "STAGE.md", "|List.");
        self.write("7-list", "schema.json", "{}");
        self.write("8-fan", "FANOUT.md", "items: jobs\nsubflow: s\nwidth: 2\nmax-items: 3|");
        self.case
            .tree(&[("subflows/s/FLOW.md", "description: d|"), ("subflows/s/1-item.md", "|Work.")]);
        self.replies.push((
            "7-list".into(),
            vec![write(&json!({ "jobs": jobs }).to_string()), json!("done")],
        ));
        self.replies
            .extend(ids.iter().map(|id| (format!("1-item[{id}]"), vec![write(id), json!("done")])));
        self.stage("9-end");
    }

    /// Runs the graph, with each agent first sleeping for a new random time.
    fn run(&mut self) -> Ran {
        let delayed = self.replies.iter().map(|(key, replies)| {
            let delay = bash(&format!("sleep 0.0{:02}", self.random.random_range(0..25)));
            (key.clone(), [&[delay], replies.as_slice()].concat().into())
        });
        let script: Map<String, Value> = delayed.collect();
        self.case.start(script.into())
    }
}

/// All that a run's timing must not change. Events are grouped by stage, and in order within it.
fn story(ran: &Ran) -> Vec<String> {
    let told = [
        "stage_end",
        "chose",
        "loop_done",
        "parallel_done",
        "subflow_call",
        "fanout_done",
        "run_end",
    ];
    let mut events: Vec<Value> = ran.lines("record.jsonl");
    events.retain(|event| told.iter().any(|name| event["event"] == *name));
    events.sort_by_key(|event| event["stage"].to_string());
    events.iter_mut().for_each(|event| {
        for key in ["ts", "concurrent", "order"] {
            event[key] = Value::Null
        }
    });
    events.iter().map(Value::to_string).collect()
}

#[test]
fn stages_get_the_inputs_that_check_predicts_and_timing_changes_nothing() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..15 {
        let mut graph = Graph::new(seed);
        let rows = graph
            .case
            .lockgate(&["assembly", "check", "./bot/main", "-j", "--limit", "200"])
            .json()["data"]["stages"]
            .clone();
        let plan = graph.case.lockgate(&["assembly", "plan", "./bot/main", "-j"]).json();
        let (first, second) = (graph.run(), graph.run());
        assert!(graph.may_fail || first.code == 0, "seed {seed}: {}", first.stderr);
        assert_eq!(story(&first), story(&second), "seed {seed}");
        assert!(
            first.events("stage_start").len() as u64
                <= plan["data"]["total"]["stageRuns"].as_u64().unwrap(),
            "seed {seed}"
        );
        for start in first.events("stage_start") {
            let row =
                rows.as_array().unwrap().iter().find(|row| row["stage"] == start["stage"]).unwrap();
            let Some(predicted) = row.get("possible_inputs").unwrap_or(&row["input"]).as_array()
            else {
                continue;
            };
            for received in start["received"].as_array().unwrap() {
                let name = received["name"].as_str().unwrap();
                let (stem, extension) = name.split_once('.').unwrap();
                let is_item = first.events("subflow_call").iter().any(|call| call["item"] == stem);
                let name = if is_item { format!("<item>.{extension}") } else { name.into() };
                assert!(predicted.contains(&json!(name)), "seed {seed}: {name} at {row}");
            }
        }
        for done in first.events("parallel_done") {
            assert!(
                done["branches"].as_array().unwrap().is_sorted_by_key(|end| end["branch"].as_str()),
                "seed {seed}"
            );
        }
        assert!(
            first.events("subflow_call").is_sorted_by_key(|call| call["item"].to_string()),
            "seed {seed}"
        );
        seen.extend(
            first
                .lines("record.jsonl")
                .iter()
                .flat_map(|line| [line["event"].to_string(), line["cause"].to_string()]),
        );
    }
    for wanted in ["chose", "loop_done", "parallel_done", "fanout_done", "refused", "success"] {
        assert!(seen.contains(&format!("{wanted:?}")), "no seed reached {wanted}");
    }
}

const NAMES: [&str; 22] = [
    "STAGE.md",
    "LOOP.md",
    "CHOOSE.md",
    "PARALLEL.md",
    "FANOUT.md",
    "FLOW.md",
    "DESCEND.md",
    "ASSEMBLY.md",
    "SKILL.md",
    "skills",
    "subflows",
    "gate",
    "gate.sh",
    "stage.wasm",
    "schema.json",
    "schema.md",
    "1-.md",
    "1-",
    "語.md",
    "-",
    "a b",
    "0-é",
];
const PIECES: [&[u8]; 14] = [
    b"---\n",
    b"\r",
    b"\xEF\xBB\xBF",
    b"\xFF",
    b"\0",
    b"<!--",
    b"`",
    b"- ",
    b"&a [*a]",
    b"repeat: 99999999999999999999\n",
    b"# Checklist\n-",
    b"{\"$ref\":\"#\"}",
    b"#!",
    "語".as_bytes(),
];

/// Makes one random change to the assembly. One that the filesystem refuses is no change.
fn mutate(case: &Case, random: &mut ChaCha8Rng) -> std::io::Result<()> {
    let entries =
        walkdir::WalkDir::new(case.path("bot")).min_depth(1).sort_by_file_name().into_iter();
    let paths: Vec<_> = entries.map(|entry| entry.unwrap().into_path()).collect();
    let (path, other) =
        (paths.choose(random).ok_or(std::io::ErrorKind::NotFound)?, paths.choose(random).unwrap());
    let renamed = other.with_file_name(NAMES.choose(random).unwrap());
    match random.random_range(0..8) {
        0 => std::fs::remove_file(path),
        1 => std::fs::rename(path, renamed),
        2 => std::fs::copy(path, renamed).map(drop),
        3 => std::fs::create_dir(renamed),
        _ => {
            let mut bytes = std::fs::read(path)?;
            let start = random.random_range(0..=bytes.len());
            let end = bytes.len().min(start + random.random_range(0..4));
            bytes.splice(start..end, PIECES.choose(random).unwrap().iter().copied());
            std::fs::write(path, bytes)
        }
    }
}

#[test]
fn a_mutated_assembly_is_refused_or_accepted_and_nothing_panics() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..120 {
        let Graph { case, mut random, .. } = Graph::new(seed);
        for round in 0..6 {
            let _ = mutate(&case, &mut random);
            let target =
                case.path(if round % 2 == 0 { "bot/main" } else { "bot" }).display().to_string();
            let invocation = Invocation {
                target,
                request: None,
                flags: Vec::new(),
                workspace: None,
                only_intelligence: None,
            };
            let home = case.path("home");
            let vet = |schema: &str| lockgate_assembly::JsonSchemas::default().vet(schema);
            let context = CheckContext::new(&home, &vet);
            match Job::check(invocation, Purpose::Run, &context) {
                Ok(job) => {
                    assert!(
                        !job.rows(0..job.row_count()).is_empty()
                            && lockgate_runtime::assembly_plan(&job).total().stage_runs > 0,
                        "seed {seed}"
                    );
                    accepted += 1;
                }
                Err(faults) => {
                    assert!(!faults.is_empty(), "seed {seed}");
                    refused += 1;
                }
            }
        }
    }
    assert!(accepted > 50 && refused > 50, "{accepted} accepted, {refused} refused");
}
