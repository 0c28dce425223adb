//! Runs that are killed or cannot write, and then resumed.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::*;

/// Each agent's name, its file under `bot/`, and the command that the model has it run.
const AGENTS: [(&str, &str, &str); 9] = [
    (
        "plan",
        "flows/main/01-plan.md",
        "mkdir out; mv old out/moved; echo plan >> log; cat $INPUT/* > $OUTPUT",
    ),
    ("draft", "flows/main/02-refine/01-draft.md", "echo draft >> log; wc -l < log > $OUTPUT"),
    (
        "review",
        "flows/main/02-refine/02-review.md",
        "echo review >> log; tee $OUTPUT < log | wc -l",
    ),
    ("left", "flows/main/03-both/left.md", "echo left >> out/left; cat log out/left > $OUTPUT"),
    (
        "right",
        "flows/main/03-both/right.md",
        "echo right >> notes; rm gone; cat notes $INPUT/* > $OUTPUT",
    ),
    (
        "list",
        "flows/main/04-list/STAGE.md",
        r#"ls out | jq -Rn '{items: [inputs, "more" | {id: ., input: {}}]}' > $OUTPUT"#,
    ),
    (
        "look",
        "subflows/worker/01-look.md",
        "n=$(jq -r .id $INPUT/*); echo $n >> out/$n.seen; echo $n > $OUTPUT",
    ),
    (
        "tell",
        "subflows/worker/02-tell.md",
        "n=$(cat $INPUT/*); echo told >> out/$n.seen; cat out/$n.seen > $OUTPUT",
    ),
    ("sum", "flows/main/06-sum.md", "echo sum >> log; cat log $INPUT/* out/* > $OUTPUT"),
];

fn workflow() -> Case {
    let case = Case::flow();
    case.file("repo/log", "start\n").file("repo/old", "old\n").mode("repo/old", 0o755);
    case.file("repo/notes", "mine\n").file("repo/gone", "x");
    for (name, path, _) in AGENTS {
        case.document(&format!("bot/{path}"), "", &format!("You are <{name}>."));
    }
    case.tree(&[
        ("flows/main/02-refine/LOOP.md", "repeat: 3|Again?"),
        ("flows/main/03-both/PARALLEL.md", "|"),
        ("flows/main/04-list/schema.json", "{}"),
        ("flows/main/04-list/gate.sh", "#!/bin/sh\ntest -s out/left"),
        ("flows/main/05-each/FANOUT.md", "items: items\nsubflow: worker\nwidth: 2\nmax-items: 5|"),
        ("subflows/worker/FLOW.md", "description: d|"),
    ]);
    case
}

fn agent_in(body: &Value) -> (&'static str, &'static str) {
    let system = body["messages"][0]["content"].as_str().unwrap_or_default();
    let found = AGENTS.iter().find(|agent| system.contains(&format!("<{}>", agent.0)));
    found.map_or(("", ""), |agent| (agent.0, agent.2))
}

/// A model for the workflow. With `stalls`, it never lets the last stage finish.
fn model(case: &Case, stalls: bool) -> Server {
    let server = Server::answering(move |body| {
        let ((name, command), messages) = (agent_in(body), &body["messages"]);
        match messages.as_array().map_or(0, Vec::len) {
            2 => Answer::call("bash", json!({ "command": command }), "tool_calls"),
            4 if stalls && name == "sum" => Answer::new(429, "retry-after: 100", "{}"),
            4 => Answer::text("done"),
            _ => {
                let answer = if messages[3]["content"] == "4\n" { "continue" } else { "stop" };
                Answer::call("continue", json!({ "answer": answer, "reason": "r" }), "tool_calls")
            }
        }
    });
    let provider =
        format!("providers: {{ mock: {{ plugin: openai, base-url: '{}' }} }}", server.base_url);
    case.file("home/lockgate.yaml", provider);
    case.file("home/config.yaml", "intelligences: { default: { model: m, reasoning: low } }");
    server
}

/// How often each agent was started on `server`.
fn starts(server: &Server) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    for body in server.bodies().iter().filter(|body| body["messages"][2].is_null()) {
        *counts.entry(agent_in(body).0).or_default() += 1;
    }
    counts
}

/// The whole lines of the newest run's record and of its children's.
fn lines(case: &Case) -> Vec<Value> {
    let entries = case.last_run().into_iter().flat_map(walkdir::WalkDir::new).flatten();
    let records = entries.filter(|entry| entry.file_name() == "record.jsonl");
    let texts = records.filter_map(|entry| std::fs::read_to_string(entry.path()).ok());
    let parsed = |text: String| {
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect::<Vec<_>>()
    };
    texts.flat_map(parsed).collect()
}

fn diff(case: &Case) -> String {
    case.lockgate(&["run", "diff", "last"]).ok().into()
}

const START: [&str; 6] = ["run", "start", "./bot/main", "go", "--in", "repo"];
const RESUME: [&str; 5] = ["run", "resume", "last", "--in", "repo"];

#[test]
fn after_sigkill_at_fifty_points_a_resume_ends_alike_and_pays_for_no_sealed_stage() {
    let whole = workflow();
    let server = model(&whole, false);
    let (output, patch) = (whole.lockgate(&START).ok().to_owned(), diff(&whole));
    let (all_starts, length) = (starts(&server), lines(&whole).len());
    assert_eq!((all_starts["draft"], all_starts["tell"]), (2, 3));
    assert_has(&patch, "new file mode 100755");

    let kill_and_resume = |seed: u64| {
        // The last stage's last few lines are never written, since its model stalls.
        let point = ChaCha8Rng::seed_from_u64(seed).random_range(1..length - 6);
        let case = workflow();
        let _stalling = model(&case, true);
        let mut child = case.command(&START).stderr(Stdio::null()).spawn().unwrap();
        while lines(&case).len() < point {
            assert!(child.try_wait().unwrap().is_none(), "seed {seed}");
            std::thread::sleep(Duration::from_millis(4));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        let (donor, mut unpaid) = (case.last_run().unwrap(), all_starts.clone());
        let sealed =
            lines(&case).into_iter().filter(|line| line["sealed"] == true).collect::<Vec<_>>();
        for line in &sealed {
            let name = line["stage"].as_str().unwrap().rsplit(['-', '/']).next().unwrap();
            *unpaid.get_mut(name).unwrap() -= 1;
        }
        unpaid.retain(|_, count| *count > 0);

        let (before, server) = (files_under(&donor), model(&case, false));
        assert_eq!(case.lockgate(&RESUME).ok(), output, "seed {seed}");
        assert_eq!(diff(&case), patch, "seed {seed}");
        assert_eq!(starts(&server), unpaid, "seed {seed}");
        assert!(files_under(&donor) == before, "seed {seed}");
        if seed.is_multiple_of(10) {
            std::fs::remove_dir_all(donor).unwrap();
            case.lockgate(&["run", "replay", "last", "--in", "repo"]).ok();
        }
        sealed.len()
    };
    let sealed_counts: std::collections::BTreeSet<usize> = std::thread::scope(|scope| {
        let halves = [0..25, 25..50]
            .map(|seeds| scope.spawn(|| seeds.map(kill_and_resume).collect::<Vec<_>>()));
        halves.into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    assert!(sealed_counts.len() > 6, "the kills were not spread out: {sealed_counts:?}");
}

/// A limit on the size of files fails writes as a full disk does, and needs no privilege.
#[test]
fn a_run_that_cannot_write_is_a_fault_that_says_so_and_resumes() {
    let whole = workflow();
    let _server = model(&whole, false);
    let output = whole.lockgate(&START).ok().to_owned();
    let size = std::fs::metadata(whole.last_run().unwrap().join("record.jsonl")).unwrap().len();
    for blocks in [size / 512 / 4, size / 512 * 3 / 4, (size - 64) / 512] {
        let case = workflow();
        let (_server, plain) = (model(&case, false), case.command(&START));
        let mut limited = Command::new("/bin/sh");
        limited.args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\""), "sh"]);
        limited.arg(plain.get_program()).args(START).current_dir(case.path(""));
        let ran = case.run(
            limited.env_clear().envs(plain.get_envs().map(|(name, value)| (name, value.unwrap()))),
        );
        assert_eq!((ran.code, &*ran.stdout), (2, ""), "{}", ran.stderr);
        assert_has(&ran.stderr, "fault: The run's files cannot be read or written: File too large");
        assert_eq!(
            case.lockgate(&["run", "show", "last", "--json"]).json()["data"]["state"],
            "crashed"
        );
        assert_eq!(case.lockgate(&["run", "output", "last"]).code, 1);
        assert_eq!(case.lockgate(&["run", "verify", "last"]).code, 5);
        assert_eq!(case.lockgate(&RESUME).ok(), output);
    }
}
