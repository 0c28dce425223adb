//! `batch run` and `batch report`: many runs, their shared budget, and going on after an interruption.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::*;

pub fn batch(case: &Case, target: &str, flags: &[&str]) -> Command {
    case.command(
        &[&["batch", "run", target, "items.jsonl", "--out", "results.jsonl"], flags].concat(),
    )
}

fn with_items(case: &Case, count: usize) {
    let lines =
        (0..count).map(|id| format!("{}\n", json!({ "id": id, "request": format!("item-{id}.") })));
    case.file("items.jsonl", String::from_iter(lines));
}

/// The results by their ids, each of which is there once.
pub fn results(case: &Case) -> BTreeMap<String, Value> {
    let text = case.read("results.jsonl");
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let by_id =
        BTreeMap::from_iter(lines.map(|line| (line["id"].to_string().replace('"', ""), line)));
    assert_eq!(by_id.len(), text.lines().count(), "{text}");
    by_id
}

fn run_count(case: &Case) -> usize {
    std::fs::read_dir(case.path("home/runs"))
        .unwrap()
        .flatten()
        .filter(|it| it.path().is_dir())
        .count()
}

/// A model that writes an output, and then says that it is done.
fn writer(body: &Value) -> Answer {
    match body["messages"].as_array().unwrap().len() {
        2 => Answer::write("x"),
        _ => Answer::text("done"),
    }
}

#[test]
fn one_items_failure_stops_no_other_and_counts_until_it_is_done_again() {
    let case =
        Case::of_program("cat $INPUT/* > $OUTPUT; test -n \"$GO\" || ! grep -q item-1 $OUTPUT");
    with_items(&case, 4);
    for _ in 0..2 {
        assert_eq!(case.run(&mut batch(&case, "./bot/main", &["--env", "GO="])).code, 1);
        assert_eq!(run_count(&case), 4);
    }
    let first = results(&case);
    assert_eq!(
        [&first["0"]["id"], &first["0"]["output"], &first["1"]["output"]],
        [&json!(0), &json!("item-0."), &Value::Null]
    );
    let gate_of = |id: &str| {
        case.path(&format!("home/runs/{}/assembly/ASSEMBLY.md", first[id]["run"].as_str().unwrap()))
    };
    assert!(["0", "1", "2", "3"].iter().any(|id| gate_of(id).metadata().unwrap().nlink() > 1));
    case.lockgate(&["run", "verify", first["3"]["run"].as_str().unwrap()]).ok();

    let items = case.read("items.jsonl");
    case.file("items.jsonl", items.replace("item-0", "other"));
    assert_eq!(
        case.run(&mut batch(&case, "./bot/main", &["--env", "GO=1", "--retry-failed"])).code,
        2
    );
    assert_eq!(results(&case), first);
    case.file("items.jsonl", items);

    case.run(&mut batch(&case, "./bot/main", &["--env", "GO=1", "--retry-failed"])).ok();
    let second = results(&case);
    assert_eq!(
        (&second["1"]["output"], &second["2"], run_count(&case)),
        (&json!("item-1."), &first["2"], 5)
    );
}

#[test]
fn a_batch_that_is_killed_again_and_again_pays_for_no_sealed_stage_twice() {
    let case = Case::flow();
    for stage in ["01-a", "02-b", "03-c"] {
        case.document(&format!("bot/flows/main/{stage}.md"), "", &format!("Stage {stage}."));
    }
    let server = Server::answering(|body| {
        let messages = body["messages"].as_array().unwrap();
        match messages.len() {
            2 => Answer::call(
                "bash",
                json!({ "command": "cat $INPUT/*.txt | tee $OUTPUT" }),
                "tool_calls",
            ),
            _ => Answer::text("done"),
        }
    });
    server.serve(&case, "openai", "", "");
    with_items(&case, 40);
    let mut random = ChaCha8Rng::seed_from_u64(19);
    let mut sealed = HashSet::new();
    let mut judged = 0;
    for start in 0..=20 {
        let mut child = batch(&case, "./bot/main", &["--jobs", "4", "--quiet"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let point = judged + random.random_range(1..12);
        if start < 20 {
            assert!(eventually(
                || server.bodies().len() >= point || child.try_wait().unwrap().is_some()
            ));
            child.kill().unwrap();
        }
        assert!(child.wait().unwrap().success() || start < 20);
        let bodies = server.bodies();
        for body in bodies[judged..]
            .iter()
            .filter(|body| body["messages"].as_array().is_some_and(|it| it.len() > 2))
        {
            let stage = ["01-a", "02-b", "03-c"]
                .into_iter()
                .find(|it| body["messages"][0].to_string().contains(&format!("Stage {it}.")));
            let paid = (
                body["messages"][3]["content"].as_str().unwrap().trim().to_owned(),
                stage.unwrap().to_owned(),
            );
            assert!(!sealed.contains(&paid), "{paid:?} was paid for again");
        }
        judged = bodies.len();
        for run in std::fs::read_dir(case.path("home/runs")).unwrap().flatten().map(|it| it.path())
        {
            let read = |name: &str| std::fs::read_to_string(run.join(name)).unwrap_or_default();
            let events = read("record.jsonl");
            let events = events.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let ends = events.filter(|it| it["event"] == "stage_end" && it["cause"] == "success");
            sealed.extend(
                ends.map(|it| (read("request.txt"), it["stage"].as_str().unwrap().to_owned())),
            );
        }
    }
    let results = results(&case);
    assert_eq!((results.len(), sealed.len()), (40, 120));
    assert!(results.iter().all(|(id, result)| result["output"] == format!("item-{id}.")));
    assert!(run_count(&case) > 40, "no run was cut");
}

#[test]
fn max_cost_holds_for_the_whole_batch_over_all_its_starts() {
    let case = Case::new();
    let server = Server::answering(writer);
    // Each reply has 100 tokens of input, so an item costs two dollars.
    server.serve(
        &case,
        "openai",
        "",
        "models: { mock/m1: { price: { input: 10000, output: 0 } } }",
    );
    with_items(&case, 5);
    let start = |most: &str| {
        case.run(&mut batch(&case, "./bot/main", &["--jobs", "1", "--max-cost", most]))
    };
    for _ in 0..2 {
        let stopped = start("3");
        assert_eq!((stopped.code, results(&case).len(), server.bodies().len()), (2, 1, 3));
        assert_has(&stopped.stdout, "goes on with the 4 left");
    }
    assert_has(start("20").ok(), "5 of 5 done, 0 failed, $11.00 spent");
    assert_eq!([&results(&case)["1"]["cost"], &results(&case)["2"]["cost"]], [3.0, 2.0]);
}

#[test]
fn a_model_with_no_price_refuses_a_batch_that_has_a_max_cost() {
    let case = Case::new();
    let prices = "models: { mock/m1: { price: { input: 1, output: 0 } } }";
    let server = Server::answering(writer);
    server.serve(&case, "openai", "", prices);
    with_items(&case, 1);
    let unpriced = json!({ "id": "other", "request": "x", "intelligence": "mock/m2" });
    case.file("items.jsonl", format!("{}\n{unpriced}", case.read("items.jsonl").trim()));
    let stopped = case.run(&mut batch(&case, "./bot/main", &["--jobs", "1", "--max-cost", "9"]));
    assert_eq!((stopped.code, server.bodies().len()), (2, 0));
    assert_has(&stopped.stderr, "no known price");
}

#[test]
fn a_bad_key_or_the_deadline_stops_the_batch_and_fails_no_item() {
    let case = Case::empty();
    case.flow_file("main", "  - { id: a, agent: scout, on-fail: continue }", &["a"]);
    with_items(&case, 30);
    let refusing = Server::answering(|_| Answer::error(401, "wrong key"));
    refusing.serve(&case, "openai", "", "");
    let stopped = case.run(&mut batch(&case, "flows/main.md", &["--jobs", "2"]));
    assert_eq!((stopped.code, results(&case).len()), (2, 0));
    assert_has(&stopped.stdout, "wrong key");
    assert!(refusing.bodies().len() <= 2);
    let working = Server::answering(|_| Answer::text("fine"));
    working.serve(&case, "openai", "", "");
    case.run(&mut batch(&case, "flows/main.md", &[])).ok();
    assert!(results(&case).len() == 30 && results(&case).values().all(|it| it["output"] == "fine"));

    let slow = Case::of_program("sleep 600");
    with_items(&slow, 3);
    let stopped = slow.run(&mut batch(&slow, "./bot/main", &["--deadline", "1", "--json"]));
    assert_eq!((stopped.code, &stopped.json()["data"]["left"]), (2, &json!(3)));
}

#[test]
fn the_results_are_never_mixed_with_other_work_nor_lost() {
    let case = Case::of_program("cat $INPUT/* > $OUTPUT");
    with_items(&case, 2);
    let start = || case.run(&mut batch(&case, "./bot/main", &["--jobs", "1"]));
    case.file("results.jsonl", "my notes");
    assert_eq!((start().code, case.read("results.jsonl").as_str()), (2, "my notes"));
    std::fs::remove_file(case.path("results.jsonl")).unwrap();
    start().ok();
    let whole = case.read("results.jsonl");
    case.file("results.jsonl", &whole[..whole.len() - 30]);
    start().ok();
    assert_eq!((case.read("results.jsonl"), run_count(&case)), (whole, 2));
    case.file("results.jsonl", format!("{}\n", results(&case)["1"]));
    start().ok();
    assert_eq!((results(&case).len(), run_count(&case)), (2, 3));
    case.file("items.jsonl", r#"{"id": 1, "request": "another"}"#);
    assert_has(start().stderr, "items.jsonl:1\n  Its id has a result already");
}

#[test]
fn the_report_sets_intelligences_side_by_side_and_keeps_text_as_text() {
    let case = Case::new();
    case.stage("retries: 0", "Work.").sh("gate", "grep -q good $OUTPUT");
    let server = Server::answering(|body| match body["messages"].as_array().unwrap().len() {
        2 => Answer::write(body["model"].as_str().unwrap()),
        _ => Answer::text("done"),
    });
    server.serve(&case, "openai", "", "");
    let items = [("<b>a", "mock/good"), ("b", "mock/poor"), ("c", "mock/poor")];
    case.file(
        "items.jsonl",
        items
            .map(|(id, model)| {
                format!("{}\n", json!({ "id": id, "request": "x", "intelligence": model }))
            })
            .concat(),
    );
    assert_eq!(case.run(&mut batch(&case, "./bot/main", &[])).code, 1);
    case.file("other.jsonl", case.read("results.jsonl"));
    assert_eq!(
        case.lockgate(&["batch", "report", "results.jsonl", "--out", "other.jsonl"]).code,
        2
    );
    assert_eq!(case.read("other.jsonl"), case.read("results.jsonl"));
    case.lockgate(&["batch", "report", "results.jsonl", "./results.jsonl"]).ok();
    case.lockgate(&["batch", "report", "results.jsonl"]).ok();
    let page = case.read("results.html");
    assert_has(&page, "<th>mock/good</th><th>mock/poor</th>");
    assert_has(&page, "<td>01-work: gate</td><td>0<small> 0.0%</small></td><td>2<small> 100.0%");
    assert_has(&page, "&lt;b&gt;a");
    assert_has(&page, format!("/home/runs/{}/\">", results(&case)["b"]["run"].as_str().unwrap()));
}
