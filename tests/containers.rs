//! Each way that a `LOOP`, a `CHOOSE` and a `PARALLEL` can end.

use serde_json::{Value, json};

use crate::support::*;

/// A flow whose first step is the container `1-box`, and whose last shows what that passed on.
fn boxed(sentinel: &str, content: &str) -> Case {
    let case = Case::flow();
    case.tree(&[(&format!("flows/main/1-box/{sentinel}"), content)])
        .program("flows/main/2-end", SHOW_INPUTS);
    case
}

fn answer(word: &str) -> Value {
    call("continue", json!({ "answer": word, "reason": format!("I say {word}") }))
}

fn select(name: &str) -> Value {
    call("select", json!({ "name": name, "reason": "it fits" }))
}

fn asking_loop(keys: &str) -> Case {
    let case = boxed("LOOP.md", &format!("{keys}|Is it ready?"));
    case.tree(&[("flows/main/1-box/1-draft.md", "|Draft.")]);
    case
}

fn loop_done(ran: &Ran) -> Value {
    let done = &ran.events("loop_done")[0];
    json!([done["repeats"], done["ended_by"]])
}

#[test]
fn a_loop_with_no_question_runs_its_count_and_feeds_each_repeat_the_last() {
    let case = boxed("LOOP.md", "repeat: 2|");
    case.program("flows/main/1-box/1-a", SHOW_INPUTS).program("flows/main/1-box/2-b", SHOW_INPUTS);
    let ran = case.start_with("R", json!([]), &[]);
    assert_eq!(ran.ok(), "box.txt(a.txt(b.txt(a.txt(request.txt(R)))request.txt(R)))");
    assert_eq!(ran.column("stage_end", "repeat"), json!([1, 1, 2, 2, null]));
    assert_eq!(loop_done(&ran), json!([2, "limit"]));
    assert_eq!(case.lockgate(&["run", "output", "last", "1-box/1-a#1"]).ok(), "request.txt(R)");
}

#[test]
fn a_loops_question_comes_after_the_checks_and_before_success() {
    let case = boxed("LOOP.md", "repeat: 77|Is it ready?");
    let stage = "flows/main/1-box/1-draft";
    case.tree(&[
        (&format!("{stage}/STAGE.md"), "|Draft."),
        (&format!("{stage}/gate"), "#!/bin/sh"),
        (&format!("{stage}/success"), "#!/bin/sh"),
    ]);
    let ran = case.start(json!({
        "1-box/1-draft": [answer("stop"), write("early"), "done", answer("continue")],
        "1-box/1-draft#2": [write("ready"), "done", answer("stop")],
    }));
    assert_eq!(ran.ok(), "box.txt(ready)");
    assert_eq!(loop_done(&ran), json!([2, "stop"]));
    let steps = ran.lines("record.jsonl").into_iter().filter(|line| line["repeat"] == 2);
    let steps: Vec<Value> =
        steps.filter_map(|line| line.get("check").or(line.get("hook")).cloned()).collect();
    assert_eq!(steps, ["output", "gate", "question", "success"]);
    let session = ran.lines("stages/1-box/1-draft/1/session.jsonl");
    assert_eq!(session[2]["is_error"], true);
    let told = ran.read("stages/1-box/1-draft/1/system.txt") + session[0]["text"].as_str().unwrap();
    assert!(!told.contains("ready") && !told.contains("77"));
}

#[test]
fn a_loop_that_runs_out_is_rejected() {
    let ran = asking_loop("repeat: 2")
        .start(json!({ "1-box/1-draft": [write("x"), "done", answer("continue")] }));
    assert_has(ran.ended(1, "rejected"), "I say continue");
    assert_eq!(
        (loop_done(&ran), &ran.events("run_end")[0]["stage"]),
        (json!([2, "limit"]), &json!("1-box"))
    );
}

#[test]
fn an_unanswered_question_spends_the_stages_retries() {
    let case = asking_loop("repeat: 2\nretries: 1");
    case.start(json!([write("x"), "done", "Yes.", answer("stop")])).ok();
    let ran = case.start(json!(["no output", write("x"), "done", "Yes."]));
    assert_has(ran.ended(1, "exhausted"), "Is it ready?");
    assert_eq!(loop_done(&ran), json!([1, "exhausted"]));
}

#[test]
fn the_question_round_can_refuse_fault_run_out_of_time_or_spoil_the_output() {
    let give_up = |tool| json!([call(tool, json!({ "reason": "no" }))]);
    for (replies, code, cause) in [
        (give_up("refuse"), 1, "refused"),
        (give_up("fault"), 2, "fault"),
        (json!([bash("sleep 100")]), 1, "timeout"),
        (json!([write("changed"), answer("stop")]), 2, "fault"),
    ] {
        let replies =
            [&[write("x"), json!("done")], replies.as_array().unwrap().as_slice()].concat();
        let ran = asking_loop("repeat: 2\ntimeout: 2").start(replies.into());
        ran.ended(code, cause);
        assert_eq!(
            (loop_done(&ran), &ran.events("stage_end")[0]["sealed"]),
            (json!([1, cause]), &json!(false))
        );
    }
}

#[test]
fn a_failure_in_a_loop_ends_it_with_that_cause_and_reason() {
    for (code, cause) in [(75, "blocked"), (1, "rejected")] {
        let case = boxed("LOOP.md", "repeat: 5|");
        case.program(
            "flows/main/1-box/1-a",
            &format!("[ -e $INPUT/a.txt ] && {{ echo why; exit {code}; }}; touch $OUTPUT"),
        );
        let ran = case.start(json!([]));
        assert_eq!((ran.ended(1, cause), loop_done(&ran)), ("why\n".into(), json!([2, cause])));
        assert_eq!(ran.events("loop_done")[0]["reason"], "why\n");
    }
}

fn choice(keys: &str) -> Case {
    let case =
        boxed("CHOOSE.md", &format!("{keys}|Pick.\n- `left` one\n- `right` two\n- `up` three"));
    case.program("flows/main/1-box/left", "exit 1").program("flows/main/1-box/up", "exit 1");
    case.program("flows/main/1-box/right/1-a", SHOW_INPUTS)
        .program("flows/main/1-box/right/2-b", SHOW_INPUTS);
    case
}

#[test]
fn a_choice_runs_one_alternative_and_records_the_rest_as_declined() {
    let case = choice("");
    case.tree(&[("flows/main/1-box/skills/inner/SKILL.md", "description: d|")]);
    let ran = case.start_with(
        "R",
        json!([bash("echo [$OUTPUT] $(ls $INPUT $SKILLS)"), select("right")]),
        &[],
    );
    assert_eq!(ran.ok(), "right.txt(a.txt(request.txt(R)))");
    let chose = &ran.events("chose")[0];
    assert_eq!((&chose["declined"], &chose["reason"]), (&json!(["left", "up"]), &json!("it fits")));
    assert_eq!(
        ran.lines("stages/1-box/1/session.jsonl")[2]["text"],
        "[] /input: request.txt /skills:\n"
    );
    assert_eq!(
        ran.events("stage_start")[1]["skills"],
        json!([{ "name": "inner", "source": "container-local" }])
    );
}

#[test]
fn a_chooser_that_names_nothing_or_no_alternative_is_sent_back() {
    let ran = choice("").start(json!(["I pick right.", select("down"), select("right")]));
    ran.ok();
    assert_eq!(ran.events("chose")[0]["retry"], 3);
    assert_has(
        choice("retries: 0").start(json!([select("down")])).ended(1, "exhausted"),
        "`down` is not an",
    );
}

#[test]
fn a_choice_fails_with_its_chooser_or_its_alternative() {
    choice("").start(json!([call("refuse", json!({ "reason": "none fits" }))])).ended(1, "refused");
    choice("").start(json!([call("fault", json!({ "reason": "broken" }))])).ended(2, "fault");
    let ran = choice("").start(json!([select("left")]));
    ran.ended(1, "rejected");
    assert_eq!(ran.events("run_end")[0]["stage"], "1-box/left");
}

fn parallel(keys: &str, branches: &[(&str, &str)]) -> Ran {
    let case = boxed("PARALLEL.md", &format!("timeout: 60\n{keys}|"));
    branches
        .iter()
        .for_each(|(name, script)| _ = case.program(&format!("flows/main/1-box/{name}"), script));
    case.start_with("R", json!([]), &[])
}

/// Waits until another branch has made the file `name` in the shared view.
fn after(name: &str, then: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.01; done; {then}")
}

#[test]
fn branches_run_at_once_and_share_only_the_view() {
    let first = format!("touch a $TMP/mine; {}", after("b", SHOW_INPUTS));
    let second = after("a", "touch b; ls $TMP > $OUTPUT");
    let ran = parallel("", &[("one", &first), ("two", &second)]);
    assert_eq!(ran.ok(), "one.txt(request.txt(R))two.txt()");
    assert_eq!(ran.events("parallel_done")[0]["concurrent"], 2);
}

#[test]
fn width_holds_branches_back_in_name_order() {
    let script = "ls > $OUTPUT; touch $(basename $OUTPUT .txt)";
    let ran = parallel("width: 1", &[("b", script), ("a-2", script), ("a", script)]);
    assert_eq!(ran.ok(), "a-2.txt(a)a.txt()b.txt(a\na-2)");
    assert_eq!(ran.events("parallel_done")[0]["concurrent"], 1);
}

#[test]
fn running_branches_land_waiting_ones_do_not_start_and_the_first_failure_by_name_counts() {
    let (slow_failure, lands) =
        (after("c", "sleep 0.5; echo a; exit 75"), after("c", "sleep 0.5; echo kept > $OUTPUT"));
    let ran = parallel(
        "width: 3",
        &[("a", &slow_failure), ("b", &lands), ("c", "touch c; exit 127"), ("d", "true")],
    );
    assert_eq!(ran.ended(1, "blocked"), "a\n");
    let ends = ran.events("parallel_done")[0]["branches"].as_array().cloned().unwrap();
    let ends: Value =
        ends.iter().map(|end| json!([end["branch"], end["started"], end["cause"]])).collect();
    assert_eq!(
        ends,
        json!([
            ["a", true, "blocked"],
            ["b", true, "success"],
            ["c", true, "fault"],
            ["d", false, null]
        ])
    );
    assert_eq!(ran.read("stages/1-box/b/1/1/output.txt"), "kept\n");
}

#[test]
fn containers_nest_and_pass_their_options_and_their_place_inward() {
    let case = boxed("PARALLEL.md", "retries: 5\ntimeout: 50|");
    case.tree(&[
        ("flows/main/FLOW.md", "description: d|The procedure."),
        ("flows/main/1-box/polish/LOOP.md", "repeat: 1\nretries: 6|"),
        ("flows/main/1-box/polish/1-s/STAGE.md", "|Work."),
        ("flows/main/1-box/polish/1-s/schema.json", "{}"),
    ]);
    let ran = case.start(writes("1"));
    assert_eq!(ran.ok(), "polish.json(1)");
    assert_has(
        ran.read("stages/1-box/polish/1-s/1/system.txt"),
        "Parallel box, branch polish; Loop polish\nStep 1 of 2.",
    );
    let options = ran.events("stage_start")[0]["options"].to_string();
    assert_has(
        options,
        r#""value":50,"rung":"container"},{"name":"retries","value":6,"rung":"container""#,
    );
}

#[test]
fn a_signal_reaches_every_branch_and_child_and_ends_no_loop() {
    let case = boxed("LOOP.md", "repeat: 2|");
    case.tree(&[
        ("flows/main/1-box/1-p/PARALLEL.md", "width: 2|"),
        ("flows/main/1-box/1-p/b.md", "|Call."),
        ("subflows/slow/FLOW.md", "description: d|"),
    ]);
    for folder in [
        "flows/main/1-box/1-p/a",
        "flows/main/1-box/1-p/c",
        "flows/main/1-box/2-s",
        "subflows/slow/1-s",
    ] {
        case.program(folder, "sleep 1000");
    }
    let replies = json!([call("subflow", json!({ "calls": [{ "flow": "slow", "input": "x" }] }))]);
    let child = "stages/1-box/1-p/b/1/1/subflows/1/record.jsonl";
    let ran = case.signalled(case.spawn_until(replies, child, "guest_call"), "TERM");
    ran.ended(143, "signal");
    assert_eq!(ran.lines(child).last().unwrap()["cause"], "signal");
    assert!(ran.events("loop_done").is_empty());
    assert_eq!(ran.events("parallel_done")[0]["branches"][2]["started"], false);
}
