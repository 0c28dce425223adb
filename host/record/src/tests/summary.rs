use super::*;
use crate::{Activity, Cause, CheckKind, Event, LoopEnd, ResumeChain, TokenCounts, VisitFailure};

fn visit_start(path: &str, node: &str, kind: &str) -> Value {
    event(path, "visit_start", json!({ "node": node, "kind": kind }))
}

fn visit_end(path: &str) -> Value {
    event(path, "visit_end", json!({ "ok": true }))
}

#[test]
fn a_stage_has_its_last_attempt_its_send_backs_and_its_own_tokens() {
    let second = |line| with(line, json!({ "retry": 2 }));
    let summary = fold(&[
        run_start("r"),
        stage_start("a", 1),
        turn("a", 10, 5),
        event("a", "sent_back", json!({ "check": "gate.sh", "reason": "Too short." })),
        second(turn("a", 20, 7)),
        second(stage_end("a", 2, "success")),
        stage_start("b", 3),
        turn_without_counts("b"),
    ]);
    let first = summary.stage(&at("a")).unwrap();
    let counts =
        TokenCounts { input: 30, output: 12, total: 42, replies: 2, ..TokenCounts::default() };
    assert_eq!(first.at.retry, 2);
    assert_eq!(first.send_backs, [("gate.sh".into(), "Too short.".into())]);
    assert_eq!(first.tokens.spend.dollars(), None);
    let counts = TokenCounts { spend: first.tokens.spend, ..counts };
    assert_eq!(first.tokens, counts);
    assert_eq!(first.ended_at.unwrap().milliseconds_since(first.started_at), 4000);
    assert_eq!(summary.stage(&at("b")).unwrap().ending, None);
    assert_eq!(summary.tokens, TokenCounts { replies: 3, partial: true, ..counts });
    assert_eq!(summary.wall_ms(), 7000);
}

#[test]
fn each_repeat_of_a_loop_is_a_stage_of_its_own() {
    let repeat = |number: u32, line| with(line, json!({ "repeat": number }));
    let done = json!({ "repeats": 2, "ended_by": "limit", "reason": "One more." });
    let summary = fold(&[
        repeat(1, stage_start("loop/a", 1)),
        repeat(1, turn("loop/a", 1, 0)),
        repeat(2, stage_start("loop/a", 3)),
        repeat(2, turn("loop/a", 2, 0)),
        event("loop", "loop_done", done),
    ]);
    let stages = summary.stages.iter().map(|stage| (stage.at.identity(), stage.tokens.total));
    assert_eq!(Vec::from_iter(stages), [("loop/a#1".into(), 1), ("loop/a#2".into(), 2)]);
    let failure = &summary.visits.get(&at("loop")).unwrap().failure;
    assert_eq!(*failure, Some(VisitFailure::OutOfRepeats("One more.".into())));
}

#[test]
fn a_flows_visit_counts_the_work_inside_it() {
    let summary = fold(&[
        visit_start("l", "l", "loop"),
        visit_start("l#1/a", "l/a", "agent"),
        event("l#1/a", "stage_carried", json!({ "from": "old", "order": [1, 2] })),
        visit_end("l#1/a"),
        visit_start("l#2/a", "l/a", "agent"),
        stage_start("l#2/a", 3),
        turn("l#2/a", 4, 3),
        visit_end("l#2/a"),
        visit_end("l"),
    ]);
    let nested = summary.visits.nested();
    let facts = nested.iter().map(|visit| (&*visit.path, visit.tokens.total, visit.is_carried()));
    assert_eq!(Vec::from_iter(facts), [("l", 7, false), ("l#1/a", 0, true), ("l#2/a", 7, false)]);
}

#[test]
fn a_call_of_an_external_tool_is_the_visits_activity() {
    let call = event("a", "external_call", json!({ "tool": "lookup" }));
    let summary = fold(&[stage_start("a", 1), call]);
    let activity = &summary.visits.get(&at("a")).unwrap().activity;
    assert_eq!(*activity, Some(Activity::CallingTool("lookup".into())));
}

#[test]
fn a_cancelled_run_was_stopped_though_it_has_no_signal_event() {
    let summary = fold(&[run_start("r"), stage_start("a", 1), cancelled()]);
    assert!(summary.was_stopped);
    assert_eq!(summary.ending.unwrap().cause, Cause::Signal);
}

#[test]
fn a_stored_run_counts_its_children_in_and_is_partial_without_one() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = failed_fanout(folder.path()).summary.tokens;
    assert_eq!((tokens.total, tokens.partial), (133, false));
    fs::remove_dir_all(folder.path().join(at("each").child_folder(1))).unwrap();
    let tokens = Run::read(folder.path()).summary.tokens;
    assert_eq!((tokens.total, tokens.partial), (122, true));
}

#[test]
fn a_resume_chain_gives_each_visit_to_the_run_that_paid_for_it() {
    let runs = tempfile::tempdir().unwrap();
    let agent = |path, work: &[Value]| {
        [&[visit_start(path, path, "agent")], work, &[visit_end(path)]].concat()
    };
    // The two runs name each other, which must not make the chain endless.
    let start = |id, from| vec![with(flow_start(id), json!({ "continued_from": from }))];
    let old = [start("old", "new"), agent("a", &[stage_start("a", 1), turn("a", 5, 0)])];
    let carried = event("a", "stage_carried", json!({ "from": "old", "order": [1, 2] }));
    let new = [
        start("new", "old"),
        agent("a", &[carried]),
        agent("b", &[stage_start("b", 3), turn("b", 2, 0)]),
    ];
    stored(&runs.path().join("old"), &old.concat());
    let run = stored(&runs.path().join("new"), &new.concat());
    let chain = ResumeChain::of(&run, runs.path()).unwrap();
    let visits = chain.visits().map(|(number, visit)| (number, &*visit.path));
    assert_eq!(Vec::from_iter(visits), [(1, "a"), (2, "b")]);
    let total = chain.total();
    assert_eq!((total.count, total.wall_ms, total.tokens.total), (2, 11_000, 7));
    assert_eq!(chain.cost_by_node()["a"].tokens.total, 5);
}

#[test]
fn typed_words_and_token_counts_are_written_as_they_were_read() {
    let check = |kind: &str| with(gate("a", Some(0)), json!({ "check": kind }));
    let done = |end: &str| event("a", "loop_done", json!({ "repeats": 1, "ended_by": end }));
    let lines = [check("check"), check("later"), done("blocked"), done("later"), turn("a", 1, 2)];
    let read = entries(&lines);
    assert!(matches!(&read[0].event, Event::Check { check: CheckKind::Script, .. }));
    assert!(matches!(
        &read[2].event,
        Event::LoopDone { ended_by: LoopEnd::Failed(Cause::Blocked), .. }
    ));
    assert_eq!(json!(read), Value::from_iter(timed(&lines)));
}
