use super::*;
use crate::RowState::{self, *};
use crate::{CheckVerdict, ChildRun, Outline, Plan, PlanShape, RunTree, WorstCase, stage_name};

/// A plan of stages, one after another.
fn plan_of(stages: &[&str]) -> Plan {
    let mut plan = Plan::default();
    let work = || PlanShape::Work(WorstCase::default());
    let stages = stages
        .iter()
        .map(|name| plan.add(name, Some(name), String::new(), work(), Vec::new()))
        .collect();
    let flow = plan.add("main", Some("main"), String::new(), PlanShape::Sequence, stages);
    plan.flows.push(flow);
    plan
}

/// Each row's depth, name, state and tokens.
fn rows<'a>(outline: &'a Outline) -> Vec<(usize, &'a str, RowState, u64)> {
    outline.rows.iter().map(|row| (row.depth, &*row.name, row.state, row.tokens.total)).collect()
}

#[test]
fn child_runs_are_laid_out_under_their_caller_and_counted_once() {
    let folder = tempfile::tempdir().unwrap();
    let run = failed_fanout(folder.path());
    let plan = Plan::default();
    let tree = RunTree::read(&run);
    let outline = Outline::of_run(&run, &plan, &tree);
    assert_eq!(
        rows(&outline),
        [
            (0, "bot", Failed, 133),
            (1, "plan", Done, 100),
            (1, "each", Failed, 33),
            (2, "worker[a]", Done, 11),
            (3, "work", Done, 11),
            (2, "worker[b]", Failed, 22),
            (3, "work", Failed, 22),
        ]
    );
    assert_eq!(outline.children(2), [3, 5]);
    assert_eq!(outline.failed_stage(), Some(6));
}

#[test]
fn a_failure_is_followed_to_the_gate_of_the_item_and_not_to_its_failure_hook() {
    let folder = tempfile::tempdir().unwrap();
    let root = RunTree::read(&failed_fanout(folder.path()));
    let (child, visit) = root.failed_visit().unwrap();
    assert_eq!(stage_name(&child.lineage, &visit.at), "worker[b] work");
    assert_eq!(child.path(), Path::new("stages/each/1/1/subflows/2"));
    let check = child.failed_check(visit).unwrap();
    assert_eq!(check.source.file_name().unwrap(), "gate.sh");
    assert_eq!(check.verdict(), CheckVerdict::Failed { exit: 1 });
}

#[test]
fn a_live_tree_takes_a_childs_events_and_keeps_no_event_whole() {
    let own = entries(&[run_start("r"), stage_start("a", 1), child_start("a", 1, "1")]);
    let mut tree = RunTree::default();
    own.iter().for_each(|entry| tree.add(&[], entry));
    let lineage = [ChildRun::started_by(&own[2]).unwrap().link];
    for entry in entries(&[run_start("r"), stage_start("work", 2), turn("work", 3, 1)]) {
        tree.add(&lineage, &entry);
    }
    let plan = plan_of(&["a", "b"]);
    let outline = Outline::new(&plan, &tree, Some(own[2].ts));
    assert_eq!(
        rows(&outline),
        [
            (0, "bot", Running, 4),
            (1, "a", Running, 4),
            (2, "worker[1]", Running, 4),
            (3, "work", Running, 4),
            (1, "b", Waiting, 0),
        ]
    );
    assert!(outline.rows.iter().all(|row| row.entries().is_empty()));
}

#[test]
fn a_cancelled_run_leaves_its_open_stage_unfinished_and_the_rest_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let run = stored(folder.path(), &[run_start("r"), stage_start("a", 1), cancelled()]);
    let plan = plan_of(&["a", "b"]);
    let tree = RunTree::read(&run);
    assert_eq!(
        rows(&Outline::of_run(&run, &plan, &tree)),
        [(0, "bot", Failed, 0), (1, "a", Unfinished, 0), (1, "b", Skipped, 0)]
    );
}
