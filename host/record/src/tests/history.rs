use super::*;
use crate::{CARRIED_FILE, CheckRun, CheckVerdict, RecordedStage, RunHistory};

fn event_names(stage: &RecordedStage) -> Vec<&'static str> {
    stage.events().map(Into::into).collect()
}

#[test]
fn stages_of_all_children_come_in_the_order_they_ended() {
    let folder = tempfile::tempdir().unwrap();
    let history = RunHistory::of(&failed_fanout(folder.path())).unwrap();
    let stages = history.stages.iter().map(|stage| (stage.name(), stage.order, stage.succeeded()));
    assert_eq!(
        Vec::from_iter(stages),
        [
            ("plan".into(), [1, 2], true),
            ("worker[a] work".into(), [3, 4], true),
            ("worker[b] work".into(), [5, 6], false),
        ]
    );
    assert!(history.stages.iter().all(|stage| !stage.is_called));
    // The run's end names the stage too, but is not one of its events.
    assert_eq!(
        event_names(&history.stages[2]),
        ["stage_start", "turn", "check", "hook", "stage_end"]
    );
}

#[test]
fn a_stage_that_never_ended_comes_last_and_has_only_its_own_events() {
    let folder = tempfile::tempdir().unwrap();
    let call = event("slow", "external_call", json!({ "tool": "lookup" }));
    let lines = [
        run_start("r"),
        stage_start("slow", 1),
        stage_start("quick", 2),
        call,
        stage_end("quick", 3, "success"),
    ];
    let history = RunHistory::of(&stored(folder.path(), &lines)).unwrap();
    assert_eq!(history.position(&[], &at("slow")), Some(1));
    assert_eq!(event_names(&history.stages[1]), ["stage_start", "external_call"]);
    assert_eq!(history.last_order(), 3);
}

#[test]
fn a_carried_stage_has_the_events_and_the_children_of_the_run_that_did_its_work() {
    let folder = tempfile::tempdir().unwrap();
    let carried = event("a", "stage_carried", json!({ "from": "old", "order": [1, 4] }));
    let run = stored(folder.path(), &[run_start("new"), carried]);
    let error = RunHistory::of(&run).err().unwrap();
    assert_eq!(error.to_string(), "stages/a/1/carried.jsonl cannot be read");

    let work = [
        stage_start("a", 1),
        child_start("a", 1, "1"),
        gate("a", None),
        stage_end("a", 4, "success"),
    ];
    write_log(&folder.path().join(at("a").stage_folder()).join(CARRIED_FILE), &work);
    let child = [run_start("old"), stage_start("work", 2), stage_end("work", 3, "success")];
    stored(&folder.path().join(at("a").child_folder(1)), &child);
    let history = RunHistory::of(&run).unwrap();
    let stages = history.stages.iter().map(|stage| (stage.name(), &*stage.origin, stage.is_called));
    assert_eq!(
        Vec::from_iter(stages),
        [("worker[1] work".into(), "old", true), ("a".into(), "old", false)]
    );
    let entries = run.entries_with_carried().unwrap();
    let verdicts = entries.iter().filter_map(CheckRun::of).map(|check| check.verdict());
    assert_eq!(Vec::from_iter(verdicts), [CheckVerdict::Broke]);
    assert_eq!(run.children_with_carried().unwrap()[0].link.folder, "stages/a/1/1/subflows/1");
}
