//! `flow list`, `flow check` and `flow plan`.

use clap::Subcommand;
use lockgate_flowfile::{Checked, FlowDiagnosticJson, ListedFlow};
use lockgate_runtime::{Home, flow_plan};

use super::{SearchFlags, plan};
use crate::error::Error;
use crate::json::flow::{AgentRow, FlowCheck, FlowList, FlowRow};
use crate::out::Out;
use crate::text::{self, one_line};

const FLOW_HELP: &str = "A flow's name, or the path of its file";

#[derive(Subcommand)]
pub enum FlowReadCommand {
    /// List the flows that can be found, with the most that each can cost
    List(SearchFlags),
    /// Check a flow, its agents and the flows that it calls
    Check {
        #[arg(help = FLOW_HELP)]
        flow: String,
        #[command(flatten)]
        search: SearchFlags,
    },
    /// Show a flow's nodes, with the most that each can cost
    Plan {
        #[arg(help = FLOW_HELP)]
        flow: String,
        /// Draw it as a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
        #[command(flatten)]
        search: SearchFlags,
    },
}

pub fn dispatch(command: FlowReadCommand, home: &Home, out: &Out) -> Result<(), Error> {
    match command {
        FlowReadCommand::List(search) => list(search.catalogue(home).list(), out),
        FlowReadCommand::Check { flow, search } => check(&search.check(&flow, home)?, out),
        FlowReadCommand::Plan { flow, mermaid, search } => {
            plan::plan(&search.check(&flow, home)?, mermaid, out)
        }
    }
}

fn check(checked: &Checked, out: &Out) -> Result<(), Error> {
    let flow = &checked.flow;
    let agents =
        checked.agents.values().map(|agent| AgentRow { name: &agent.name, file: &agent.file });
    let data = FlowCheck {
        name: &flow.name,
        file: &flow.file,
        description: &flow.description,
        input: flow.input.to_string(),
        agents: agents.collect(),
        total: flow_plan(checked).total().into(),
    };
    out.answer(data, || one_line(&format!("{} ({}) is well formed.", flow.name, flow.file)))
}

fn list(flows: Vec<ListedFlow>, out: &Out) -> Result<(), Error> {
    out.answer(FlowList { flows: flows.iter().map(row).collect() }, || {
        let (headings, bodies): (Vec<_>, Vec<_>) = flows.iter().map(heading_and_body).unzip();
        let table = text::table(headings);
        let entries = table.lines().zip(bodies).map(|(heading, body)| format!("{heading}\n{body}"));
        entries.collect::<Vec<_>>().join("\n")
    })
}

fn row(ListedFlow { name, place, file, checked }: &ListedFlow) -> FlowRow<'_> {
    let valid = checked.as_ref().ok();
    FlowRow {
        name,
        place,
        file,
        valid: valid.is_some(),
        description: valid.map(|checked| checked.flow.description.as_str()),
        total: valid.map(|checked| flow_plan(checked).total().into()),
        faults: checked.as_ref().err().map(|faults| FlowDiagnosticJson::list(faults)),
    }
}

fn heading_and_body(flow: &ListedFlow) -> ([String; 3], String) {
    let (bound, body) = match &flow.checked {
        Ok(checked) => {
            let bound = plan::bound_phrases(flow_plan(checked).total()).join(" · ");
            (bound, one_line(&checked.flow.description))
        }
        Err(faults) => ("refused".into(), Error::flow_invalid(faults.clone()).message),
    };
    ([flow.name.clone(), flow.place.into(), bound], text::indented(&body))
}
