//! `--timeout` takes the same spellings on every command that has it.

use serde_json::{Value, json};

use crate::flow_runs::{self, FLOW};
use crate::support::*;

const SPELLINGS: [(&str, u64); 3] = [("90", 90), ("90s", 90), ("10m", 600)];

/// The `timeout` that the run's first stage started with.
fn recorded_timeout(ran: &Ran) -> Value {
    let starts = ran.events("stage_start");
    let start = starts.first().unwrap_or_else(|| panic!("{}", ran.stderr));
    let mut options = start["options"].as_array().unwrap().iter();
    options.find(|option| option["name"] == "timeout").unwrap()["value"].clone()
}

fn resume(case: &Case, timeout: &str) -> Ran {
    case.lockgate(&["run", "resume", "last", "--script", "replies.json", "--timeout", timeout])
}

#[test]
fn an_assembly_is_checked_started_and_resumed_with_seconds_or_a_unit() {
    for (timeout, seconds) in SPELLINGS {
        let case = Case::of_program("false");
        let checked =
            case.lockgate(&["assembly", "check", "./bot/main", "--timeout", timeout, "-j"]);
        assert_eq!(checked.json()["data"]["stages"][1]["options"]["timeout"]["value"], seconds);
        let started = case.start_with("go", json!([]), &["--timeout", timeout]);
        assert_eq!(recorded_timeout(&started), seconds);
        assert_eq!(recorded_timeout(&resume(&case, "1h")), 3600);
    }
}

#[test]
fn a_flow_is_run_and_resumed_with_seconds_or_a_unit() {
    for (timeout, seconds) in SPELLINGS {
        let case = flow_runs::case("- { id: a, agent: scout }", &["a"]);
        let ran = case.run_flow(FLOW, json!([]), &["--timeout", timeout]);
        assert_eq!(recorded_timeout(&ran), seconds);
        assert_eq!(recorded_timeout(&resume(&case, "45")), 45);
    }
}

#[test]
fn a_gate_is_tried_with_a_unit() {
    let case = Case::empty();
    case.file("gate.sh", "#!/bin/sh\nsleep 30").file("out.md", "");
    let ran = case.lockgate(&["gate", "try", "gate.sh", "out.md", "--timeout", "2s"]);
    assert_has(ran.stdout, "`timeout` is 2 s");
}

#[test]
fn what_is_not_whole_seconds_above_zero_is_refused() {
    let assembly = Case::of_program("true");
    let flow = flow_runs::case("- { id: a, agent: scout }", &["a"]);
    for timeout in ["0", "0s", "1.5", "500ms", "soon", "9000h"] {
        let flags = ["--timeout", timeout];
        assembly.start_with("go", json!([]), &flags).refused("value-invalid", "--timeout");
        let ran = flow.run_flow(FLOW, json!([]), &flags);
        assert_eq!(ran.code, 2, "{timeout}");
        assert_has(ran.stderr, "Write a time");
    }
}

#[test]
fn an_assemblys_files_still_take_only_seconds() {
    let case = Case::new();
    case.stage("timeout: 10m", "Work.");
    assert_has(case.start(json!([])).stderr, "`timeout` must be a whole number");
}
