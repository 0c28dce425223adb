//! `assembly plan`.

use serde_json::{Value, json};

use crate::support::*;

const WORK: &str = "|Work.";

fn planned(files: &[(&str, &str)]) -> Case {
    let case = Case::flow();
    case.tree(&[
        ("ASSEMBLY.md", "timeout: 10\nretries: 1\nslots: { kb: Not needed for a plan }|"),
        ("flows/main/9-end.md", WORK),
    ]);
    case.tree(files);
    case
}

/// The worst case of the node called `name`, as stage runs, agent rounds and seconds.
fn worst(case: &Case, name: &str) -> Value {
    let nodes =
        case.lockgate(&["assembly", "plan", "./bot/main", "-j"]).json()["data"]["nodes"].clone();
    let bound =
        &nodes.as_array().unwrap().iter().find(|node| node["name"] == name).unwrap()["worstCase"];
    json!([bound["stageRuns"], bound["agentRounds"], bound["seconds"]])
}

#[test]
fn a_loop_multiplies_and_each_gate_and_hook_has_its_own_clock() {
    let case = planned(&[
        ("flows/main/1-l/LOOP.md", "repeat: 3|"),
        ("flows/main/1-l/1-s/STAGE.md", WORK),
        ("flows/main/1-l/1-s/gate", "#!/bin/sh"),
        ("flows/main/1-l/1-s/before", "#!/bin/sh"),
    ]);
    assert_eq!(worst(&case, "1-s"), json!([3, 6, 3 * (10 + 2 * 10 + 10)]));
    assert_has(
        case.lockgate(&["assembly", "plan", "./bot/main"]).ok(),
        "At worst: stage runs 4, agent rounds 8, time 2 min 10 s.",
    );
}

#[test]
fn a_choice_takes_its_worst_alternative_and_a_parallel_its_longest_branch() {
    let branches = [
        ("flows/main/1-c/a.md", "timeout: 100|x"),
        ("flows/main/1-c/b/1-x.md", WORK),
        ("flows/main/1-c/b/2-y.md", WORK),
    ];
    let with = |sentinel: &str, content| {
        worst(planned(&branches).tree(&[(&format!("flows/main/1-c/{sentinel}"), content)]), "1-c")
    };
    assert_eq!(with("CHOOSE.md", "|- `a`\n- `b`"), json!([3, 6, 110]));
    assert_eq!(with("PARALLEL.md", "|"), json!([3, 6, 100]));
    assert_eq!(with("PARALLEL.md", "width: 1|"), json!([3, 6, 120]));
}

#[test]
fn a_fan_out_goes_in_waves_and_an_agents_own_calls_are_marked_as_open() {
    let case = planned(&[
        ("flows/main/1-l/STAGE.md", WORK),
        ("flows/main/1-l/schema.json", "{}"),
        ("flows/main/2-f/FANOUT.md", "items: i\nsubflow: s\nwidth: 2\nmax-items: 5|"),
        ("subflows/s/FLOW.md", "description: d|"),
        ("subflows/s/1-a.md", WORK),
    ]);
    assert_eq!(worst(&case, "2-f"), json!([5, 10, 30]));
    assert_has(case.lockgate(&["assembly", "plan", "./bot/main"]).ok(), "stage runs 7+,");
}

#[test]
fn mermaid_draws_the_order_and_keeps_names_as_text() {
    let case =
        planned(&[("flows/main/1-l/LOOP.md", "repeat: 2|"), ("flows/main/1-l/1-a\"]<b>.md", WORK)]);
    let expected = r#"flowchart TD
  subgraph n3["flows/main"]
    subgraph n1["1-l (loop, 2 times)"]
      n0["1-a#34;#93;#60;b#62; (agent)"]
    end
    n2["9-end (agent)"]
  end
  n1 --> n2
  n0 -. again .-> n0
"#;
    assert_eq!(case.lockgate(&["assembly", "plan", "./bot/main", "--mermaid"]).ok(), expected);
}
