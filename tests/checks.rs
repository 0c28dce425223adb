//! The checks on an output, and sending the agent back.

use serde_json::{Value, json};

use crate::support::*;

fn mark(item: u32, state: &str, evidence: &str, reason: Option<&str>) -> Value {
    call("mark", json!({ "item": item, "state": state, "evidence": evidence, "reason": reason }))
}

#[test]
fn checks_run_in_order_and_each_failure_goes_into_the_same_conversation() {
    let case = Case::new();
    case.stage("retries: 4", "Work.\n\n## Checklist\n\n- Count them");
    case.in_stage("schema.json", r#"{"properties": {"n": {"type": "integer"}}}"#);
    case.sh("gate/01-any.sh", "true")
        .sh("gate/02-two.sh", "jq -e '.n == 2' $1 >/dev/null || { echo Use 2.; exit 1; }");
    let ran = case.start(json!([
        "done",
        write(r#"{"n": "one"}"#),
        "done",
        mark(1, "done", "counted", None),
        "done",
        write(r#"{"n": 1}"#),
        "done",
        write(r#"{"n": 2}"#),
        "done",
    ]));
    assert_eq!(ran.ok(), r#"{"n": 2}"#);
    assert_eq!(
        ran.column("sent_back", "check"),
        json!(["output", "checklist", "schema", "gate/02-two.sh"])
    );
    let told = ran.said("user");
    for (message, words) in
        told[1..].iter().zip(["Nothing was written", "1. Count them", "$OUTPUT#/n", "Use 2."])
    {
        assert_has(message, words);
        assert!(!message.contains("gate") && !message.contains("schema"), "{message}");
    }
    assert_eq!(ran.events("stage_end")[0]["output"]["path"], "stages/01-work/1/5/output.json");
    assert_eq!(ran.read("stages/01-work/1/4/output.json"), r#"{"n": 1}"#);
}

#[test]
fn retries_bound_the_send_backs() {
    let ran =
        Case::new().stage("retries: 0", "Work.").sh("gate", "echo no; exit 1").start(writes("x"));
    assert_eq!(ran.ended(1, "exhausted"), "no\n");
    let end = &ran.events("stage_end")[0];
    assert_eq!(
        (&end["sealed"], &end["judged"], ran.stdout.as_str()),
        (&json!(false), &json!(true), "")
    );
}

#[test]
fn a_bad_mark_is_a_tool_error_and_is_not_recorded() {
    let ran = Case::new().stage("", "## Checklist\n- a\n- b").start(json!([
        mark(0, "done", "e", None),
        mark(3, "done", "e", None),
        mark(1, "done", " ", None),
        mark(1, "skipped", "e", None),
        mark(1, "maybe", "e", None),
        mark(1, "done", "e", None),
        mark(1, "skipped", "e", Some("not needed")),
        mark(2, "done", "e", None),
        write("out"),
        "done",
    ]));
    ran.ok();
    assert!(ran.said("tool")[..5].iter().all(|result| result.starts_with('!')));
    assert_eq!(ran.column("tool_call", "decision"), json!(["done", "skipped", "done"]));
}

#[test]
fn a_markdown_schema_holds_the_frontmatter_to_its_types() {
    let case = Case::new();
    let template = "---\ns: str\ni: int\nf: float\nb: bool\nl: list\nd: date\nany:\n---\n## Body\n";
    case.stage("retries: 0", "Work.").in_stage("schema.md", template);
    let good = "---\r\ns: no\r\ni: 1\r\nf: 2\r\nb: true\r\nl: []\r\nd: 2028-02-29\r\nany: {}\r\nmore: 1\r\n---\r\nx";
    assert_eq!(case.start(writes(good)).ok(), good);
    let bad = "---\ns: 1\ni: 1.5\nf: x\nb: yes\nl: a\nd: 2027-02-29\n---\n";
    assert_eq!(case.start(writes(bad)).ended(1, "exhausted").lines().count(), 7);
    assert_has(
        case.start(writes("## Body")).ended(1, "exhausted"),
        "must start with YAML frontmatter",
    );
}

#[test]
fn refuse_and_fault_end_the_stage_with_no_checks() {
    for (tool, code, cause) in [("refuse", 1, "refused"), ("fault", 2, "fault")] {
        let reply = json!([call(tool, json!({ "reason": "my words" }))[0], write("late")[0]]);
        let ran = Case::new().sh("gate", "true").start(json!([reply]));
        assert_eq!(ran.ended(code, cause), "my words");
        assert!(ran.events("check").is_empty());
        assert_has(&ran.said("tool")[1], "!Not run");
    }
}

#[test]
fn a_full_tmp_earns_one_free_warning() {
    let case = Case::new();
    case.stage("retries: 0", "Work.").sh("success.sh", "ls $TMP");
    for (answer, left) in
        [(json!([call("clean-temp", json!({})), "done"]), ""), (json!(["done"]), "junk\n")]
    {
        let first = [bash("echo 123 > $TMP/junk"), write("out"), json!("done")];
        let ran = case.start([first.as_slice(), answer.as_array().unwrap()].concat().into());
        assert_eq!(ran.ok(), "out");
        assert_has(&ran.said("user")[1], "junk (4 bytes)");
        assert_eq!(ran.read("stages/01-work/1/1/hooks/success.txt"), left);
    }
}

#[test]
fn long_gate_output_is_exact_in_the_capture_and_cut_for_the_agent_and_the_reason() {
    let case = Case::new();
    case.stage("retries: 1", "Work.").sh("gate.sh", "seq 1 20000; exit 1");
    let ran = case.start(json!([write("x"), "done", "done"]));
    let reason = ran.ended(1, "exhausted");
    assert!(reason.len() <= 2048 && reason.starts_with("1\n2\n") && reason.ends_with("20000\n"));
    let feedback = ran.said("user")[1].split_once("\n\n").unwrap().1.to_owned();
    assert!((9_900..=10_000).contains(&feedback.len()) && feedback.ends_with("20000\n"));
    assert_eq!(ran.read("stages/01-work/1/1/checks/gate.txt").lines().count(), 20_000);
}

#[test]
fn each_stage_gets_the_one_before_it_by_name_and_in_numeric_order() {
    let case = Case::flow();
    case.document("bot/flows/main/10-last.md", "", "Last.").document(
        "bot/flows/main/9-first/STAGE.md",
        "",
        "First.",
    );
    case.file("bot/flows/main/9-first/schema.json", "true");
    let ran = case.start(json!([
        write("[1]"),
        "done",
        bash("ls $INPUT > $OUTPUT; cat $INPUT/* >> $OUTPUT"),
        "done"
    ]));
    assert_eq!(ran.ok(), "first.json\n[1]");
}
