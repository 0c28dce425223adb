use serde_json::json;

use crate::support::*;

#[test]
fn before_rewrites_its_own_copy_of_the_input_once_and_has_no_output() {
    let case = Case::new();
    case.sh("before.sh", "tr a-z A-Z < $INPUT/request.txt > $INPUT/loud.txt; rm $INPUT/request.txt\n! echo x > $OUTPUT");
    let ran = case.start(json!(["done", bash("cat $INPUT/* > $OUTPUT"), "done"]));
    assert_eq!(ran.ok(), "THE REQUEST");
    assert_has(&ran.said("user")[0], "`$INPUT` holds: loud.txt\n");
    assert_eq!(ran.events("hook").len(), 1);
    assert_eq!(ran.events("files")[0]["changed"][0]["path"], "/input/loud.txt");
    assert_eq!(ran.read("request.txt"), "the request");
}

#[test]
fn success_reads_the_output_and_writes_the_view_but_cannot_change_the_output() {
    let case = Case::new();
    case.sh("success", "cp $OUTPUT published.txt; ! echo forged > $OUTPUT").sh("failure", "true");
    let ran = case.start(writes("mine"));
    assert_eq!(ran.ok(), "mine");
    assert_eq!(ran.column("hook", "hook"), json!(["success"]));
    assert_eq!(ran.events("files")[0]["changed"][0]["path"], "/workspace/published.txt");
}

#[test]
fn failure_gets_the_cause_and_the_reason() {
    let case = Case::new();
    case.sh("gate", "echo down; exit 75").sh("failure.sh", "echo $CAUSE; cat $REASON $OUTPUT");
    let ran = case.start(writes("draft"));
    ran.ended(1, "blocked");
    assert_eq!(ran.read("stages/01-work/1/1/hooks/failure.txt"), "blocked\ndown\ndraft");
}

#[test]
fn failure_follows_a_failed_hook_and_cannot_change_the_ending() {
    for script in ["exit 0", "exit 9", "exit 127", "sleep 1000"] {
        let case = Case::new();
        case.stage("timeout: 2", "Work.").sh("before", "echo stop; exit 1").sh("failure", script);
        let ran = case.start(json!([]));
        assert_eq!(ran.ended(1, "rejected"), "stop\n");
        assert_eq!(ran.column("hook", "hook"), json!(["before", "failure"]));
    }
}

#[test]
fn hooks_and_gates_do_not_spend_the_agents_clock() {
    let case = Case::new();
    case.stage("timeout: 3", "Work.")
        .sh("before", "sleep 1.6")
        .sh("gate", "grep -q second $1 || { sleep 1.6; exit 1; }");
    assert_eq!(case.start(json!([write("first"), "done", write("second"), "done"])).ok(), "second");
}
