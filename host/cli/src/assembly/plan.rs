//! `assembly plan`.

use lockgate_assembly::Purpose;
use lockgate_runtime::Home;
use lockgate_runtime::plan::{Bound, Line, Plan};
use serde_json::{Value, json};

use super::mermaid;
use crate::error::Error;
use crate::job_args::JobArgs;
use crate::out::{self, Out};

pub fn plan(args: JobArgs, as_mermaid: bool, home: &Home, out: &Out) -> Result<(), Error> {
    let plan = Plan::of_assembly(&super::checked(args, Purpose::Plan, home)?);
    let lines = plan.lines();
    let nodes = lines.iter().map(|Line { depth, node, bound, .. }| {
        json!({ "name": node.name, "depth": depth, "note": node.note, "worstCase": bound })
    });
    let mut data = json!({ "total": plan.total(), "nodes": nodes.collect::<Value>() });
    if as_mermaid {
        let drawing = mermaid::draw(&plan);
        data["mermaid"] = drawing.as_str().into();
        return out.answer(data, || drawing);
    }
    out.answer(data, || text(&plan, &lines))
}

fn text(plan: &Plan, lines: &[Line]) -> String {
    let heading = ["", "", "STAGE RUNS", "AGENT ROUNDS", "TIME"].map(String::from);
    let rows = lines.iter().map(|Line { depth, node, bound, .. }| {
        let [stage_runs, agent_rounds, time] = cells(*bound);
        [
            format!("{}{}", "  ".repeat(*depth), node.name),
            node.note.clone(),
            stage_runs,
            agent_rounds,
            time,
        ]
    });
    let [stage_runs, agent_rounds, time] = cells(plan.total());
    let mut text = out::table([heading].into_iter().chain(rows));
    text += &format!(
        "\n\nAt worst: stage runs {stage_runs}, agent rounds {agent_rounds}, time {time}."
    );
    if lines.iter().any(|line| line.bound.plus_calls) {
        text +=
            "\n+ An agent can call subflows as often as it likes. Each call adds that flow's line.";
    }
    text
}

fn cells(bound: Bound) -> [String; 3] {
    let more = |count: u64| if bound.plus_calls || count == u64::MAX { "+" } else { "" };
    let units =
        [(bound.seconds / 3600, "h"), (bound.seconds / 60 % 60, "min"), (bound.seconds % 60, "s")];
    let time: Vec<String> = units
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count} {unit}"))
        .collect();
    [
        format!("{}{}", bound.stage_runs, more(bound.stage_runs)),
        format!("{}{}", bound.agent_rounds, more(bound.agent_rounds)),
        format!("{}{}", time.join(" "), more(bound.seconds)),
    ]
}
