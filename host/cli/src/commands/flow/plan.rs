//! `flow plan`, and a bound in a flow's terms.

use lockgate_flowfile::Checked;
use lockgate_record::{PlanLine, PlanShape, WorstCase};
use lockgate_runtime::{flow_plan, short_time};

use crate::commands::mermaid;
use crate::error::Error;
use crate::json::flow::{FlowPlan, FlowPlanRow};
use crate::out::Out;
use crate::text::{counted, one_line};

pub fn plan(checked: &Checked, as_mermaid: bool, out: &Out) -> Result<(), Error> {
    let plan = flow_plan(checked);
    let lines = plan.lines();
    let paths = paths(&lines);
    let rows = lines.iter().zip(&paths).skip(1).map(|(line, path)| FlowPlanRow {
        id: &line.node.name,
        path: path.as_deref(),
        depth: line.depth - 1,
        details: &line.node.details,
        bound: line.bound.into(),
    });
    let data = FlowPlan {
        name: &checked.flow.name,
        file: &checked.flow.file,
        total: plan.total().into(),
        lines: rows.collect(),
        mermaid: as_mermaid.then(|| mermaid::draw(&plan)),
    };
    let texts = lines.iter().zip(&paths).map(|(line, path)| text(line, path.as_deref()));
    out.answer(&data, || {
        data.mermaid.clone().unwrap_or_else(|| texts.collect::<Vec<_>>().join("\n"))
    })
}

/// The visit's path that each line stands for. The flow itself has none, and nor has a case.
fn paths(lines: &[PlanLine]) -> Vec<Option<String>> {
    // What paths start with inside each of the containers around the line.
    let mut starts: Vec<String> = Vec::new();
    let paths = lines.iter().map(|PlanLine { depth, node, .. }| {
        starts.truncate(*depth);
        let path = starts.last().zip(node.key.as_ref()).map(|(start, key)| start.clone() + key);
        starts.push(match (&path, &node.shape) {
            (None, _) => starts.last().cloned().unwrap_or_default(),
            (Some(path), PlanShape::Repeat { .. }) => format!("{path}#n/"),
            (Some(path), PlanShape::Map { .. }) => format!("{path}[i]/"),
            (Some(path), _) => format!("{path}/"),
        });
        path
    });
    paths.collect()
}

fn text(PlanLine { depth, node, bound, .. }: &PlanLine, path: Option<&str>) -> String {
    let mut parts = vec![path.unwrap_or(&node.name).to_owned()];
    parts.extend(node.details.iter().cloned());
    // A case or a branch is only a heading for its nodes.
    if *depth == 0 || !matches!(node.shape, PlanShape::Sequence) {
        parts.extend(bound_phrases(*bound));
    }
    let mark = depth.checked_sub(1).map(|depth| "  ".repeat(depth) + "○ ").unwrap_or_default();
    mark + &one_line(&parts.join(" · "))
}

/// The phrases for a worst case, such as `≤ 4 agent rounds` and `≤ 2h`. A bound of zero has none.
pub fn bound_phrases(WorstCase { agent_rounds, seconds, waits, .. }: WorstCase) -> Vec<String> {
    let at_most = |count: u64, amount: String| match count {
        0 => None,
        u64::MAX => Some(format!("over {amount}")),
        _ => Some(format!("≤ {amount}")),
    };
    let time = [at_most(seconds, short_time(seconds)), waits.then(|| "a person's answer".into())];
    let time = time.into_iter().flatten().reduce(|time, answer| format!("{time} + {answer}"));
    at_most(agent_rounds, counted(agent_rounds, "agent round")).into_iter().chain(time).collect()
}
