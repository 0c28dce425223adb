use serde_json::{Value, json};

use crate::support::*;

/// Lists the request's items, fans them out to a subflow that runs `worker`, and shows the outputs.
fn fanning(width: u32, worker: &str) -> Case {
    let case = Case::flow();
    case.program("flows/main/1-list", "cp $INPUT/* $OUTPUT")
        .program("flows/main/3-end", SHOW_INPUTS);
    case.program("subflows/worker/1-do", &format!("id=$(jq -r .id $INPUT/request.json)\n{worker}"))
        .tree(&[
            ("ASSEMBLY.md", "timeout: 60|"),
            ("flows/main/1-list/schema.json", "{}"),
            (
                "flows/main/2-fan/FANOUT.md",
                &format!("items: jobs\nsubflow: worker\nwidth: {width}\nmax-items: 3|"),
            ),
            ("subflows/worker/FLOW.md", "description: d|"),
        ]);
    case
}

fn start(case: &Case, ids: &[&str]) -> Ran {
    let jobs: Value =
        ids.iter().map(|id| json!({ "input": { "z": 0.1, "a": [] }, "id": id })).collect();
    case.start_with(&format!("{:#}", json!({ "jobs": jobs })), json!([]), &[])
}

#[test]
fn every_item_runs_at_once_with_a_compact_request_and_is_recorded_in_id_order() {
    let meet = "touch $id; until [ -e a ] && [ -e b-2 ]; do sleep 0.01; done; cp $INPUT/* $OUTPUT";
    let case = fanning(2, meet);
    let ran = start(&case, &["b-2", "a"]);
    let request = |id| format!(r#"{id}.txt({{"id":"{id}","input":{{"z":0.1,"a":[]}}}})"#);
    assert_eq!(ran.ok(), request("a") + &request("b-2"));
    assert_eq!(ran.column("subflow_call", "item"), json!(["a", "b-2"]));
    assert_eq!(ran.events("fanout_done")[0]["concurrent"], 2);

    let (planned, call) =
        (&ran.events("fanout_start")[0]["plan"][1], &ran.events("subflow_call")[1]);
    assert_eq!(
        (&planned["request_sha256"], &call["via"]),
        (&call["input"]["sha256"], &json!("fanout"))
    );
    let received = &ran.events("stage_start")[1]["received"][1];
    assert_eq!(
        (&received["path"], &received["sha256"]),
        (&call["output"]["path"], &planned["request_sha256"])
    );
    assert_has(ran.read(received["path"].as_str().unwrap()), "b-2");
    let child = case
        .lockgate(&["run", "events", "last", "-j", "--child", call["child"].as_str().unwrap()])
        .json();
    assert_eq!(child["data"]["events"][0]["flow"], "worker");
    assert_eq!(case.lockgate(&["run", "events", "last", "--child", "../.."]).code, 1);
    assert_eq!(case.lockgate(&["run", "list", "-j"]).json()["summary"]["matched"], 1);
}

#[test]
fn a_failed_item_stops_no_sibling_and_nothing_is_passed_on() {
    let case = fanning(1, "case $id in a) echo first; exit 1;; b) exit 127;; esac; touch $OUTPUT");
    let ran = start(&case, &["c", "b", "a"]);
    assert_eq!(ran.ended(1, "rejected"), "first\n");
    assert_eq!(ran.column("subflow_call", "cause"), json!(["rejected", "fault", "success"]));
    let done = &ran.events("fanout_done")[0];
    assert_eq!((&done["selected"], &done["concurrent"]), (&json!("a"), &json!(1)));
    assert_eq!(
        (ran.events("stage_start").len(), &ran.events("run_end")[0]["stage"]),
        (1, &json!("2-fan"))
    );
}

#[test]
fn a_bad_list_is_rejected_before_any_child_starts() {
    let case = fanning(1, "touch $OUTPUT");
    let long = "a".repeat(129);
    for ids in [&[][..], &["a", "b", "c", "d"], &["a", "a"], &["A"], &["-a"], &["../a"], &[&long]] {
        let ran = start(&case, ids);
        assert_has(ran.ended(1, "rejected"), "list.json cannot be fanned out");
        assert!(ran.events("subflow_call").is_empty());
    }
    start(&case, &[&long[1..]]).ok();
    let padded = json!({ "jobs": [{ "id": "a", "input": {} }], "pad": "x".repeat(1 << 20) });
    for manifest in [
        json!([]),
        json!({ "jobs": [{ "id": "a", "input": "text" }] }),
        json!({ "jobs": [{ "id": "a", "input": {}, "more": 1 }] }),
        padded,
    ] {
        case.file("list.json", manifest.to_string())
            .start_with("@list.json", json!([]), &[])
            .ended(1, "rejected");
    }
}

#[test]
fn a_script_can_key_replies_by_item() {
    let case = fanning(3, "");
    std::fs::remove_file(case.path("bot/subflows/worker/1-do/stage.sh")).unwrap();
    case.tree(&[("subflows/worker/1-do/STAGE.md", "|Work.")]);
    let jobs = json!({ "jobs": (["a", "b", "c"].map(|id| json!({ "id": id, "input": {} }))) });
    let script = json!({ "1-do": writes("any"), "1-do[b]": writes("wide"), "worker:1-do[b]": writes("narrow") });
    assert_eq!(
        case.start_with(&jobs.to_string(), script, &[]).ok(),
        "a.txt(any)b.txt(narrow)c.txt(any)"
    );
}

#[test]
fn a_signal_settles_started_items_and_starts_no_more() {
    let case = fanning(1, "sleep 1000");
    case.program(
        "flows/main/1-list",
        r#"echo '{"jobs": [{"id": "a", "input": {}}, {"id": "b", "input": {}}]}' > $OUTPUT"#,
    );
    let ran = case.signalled(
        case.spawn_until(json!([]), "stages/2-fan/1/1/subflows/1/record.jsonl", "guest_call"),
        "INT",
    );
    ran.ended(130, "signal");
    assert_eq!(ran.column("subflow_call", "started"), json!([true, false]));
}

#[test]
fn an_items_numbers_and_strings_reach_its_child_as_they_were_written() {
    let input = r#"{"n":123456789012345678901,"p":19.90,"s":"a \" \\","t":" b"}"#;
    let manifest =
        format!(r#"{{"jobs": [{{"id": "a", "input": {} }}]}}"#, input.replace(',', " ,\n"));
    let ran = fanning(1, "cp $INPUT/* $OUTPUT").start_with(&manifest, json!([]), &[]);
    assert_eq!(ran.ok(), format!(r#"a.txt({{"id":"a","input":{input}}})"#));
}
