//! `assembly plan`.

use lockgate_assembly::Purpose;
use lockgate_record::{Plan, PlanLine, WorstCase};
use lockgate_runtime::{Runtime, assembly_plan};

use crate::commands::job_args::JobArgs;
use crate::commands::mermaid;
use crate::error::Error;
use crate::json::assembly::{AssemblyPlan, AssemblyPlanRow};
use crate::out::Out;
use crate::text;

pub fn plan(args: JobArgs, as_mermaid: bool, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let plan = assembly_plan(&super::checked(args, Purpose::Plan, runtime, out)?);
    let lines = plan.lines();
    let nodes = lines.iter().map(|&PlanLine { depth, node, bound, .. }| AssemblyPlanRow {
        name: &node.name,
        depth,
        note: &node.note,
        worst_case: bound,
    });
    let mermaid = as_mermaid.then(|| mermaid::draw(&plan));
    let data = AssemblyPlan { total: plan.total(), nodes: nodes.collect(), mermaid };
    out.answer(&data, || data.mermaid.clone().unwrap_or_else(|| text(&plan, &lines)))
}

fn text(plan: &Plan, lines: &[PlanLine]) -> String {
    let heading = ["", "", "STAGE RUNS", "AGENT ROUNDS", "TIME"].map(String::from);
    let rows = lines.iter().map(|PlanLine { depth, node, bound, .. }| {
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
    let mut text = text::table([heading].into_iter().chain(rows));
    text += &format!(
        "\n\nAt worst: stage runs {stage_runs}, agent rounds {agent_rounds}, time {time}."
    );
    if lines.iter().any(|line| line.bound.plus_calls) {
        text +=
            "\n+ An agent can call subflows as often as it likes. Each call adds that flow's line.";
    }
    text
}

pub fn time(seconds: u64) -> String {
    let units = [(seconds / 3600, "h"), (seconds / 60 % 60, "min"), (seconds % 60, "s")];
    let units = units.iter().filter(|(count, _)| *count > 0);
    units.map(|(count, unit)| format!("{count} {unit}")).collect::<Vec<_>>().join(" ")
}

pub fn cells(bound: WorstCase) -> [String; 3] {
    let more = |count: u64| if bound.plus_calls || count == u64::MAX { "+" } else { "" };
    [
        format!("{}{}", bound.stage_runs, more(bound.stage_runs)),
        format!("{}{}", bound.agent_rounds, more(bound.agent_rounds)),
        format!("{}{}", time(bound.seconds), more(bound.seconds)),
    ]
}
