//! `flow list`, `flow check` and `flow plan`.

use clap::Subcommand;
use lockgate_flowfile::{Checked, FlowDiagnosticJson, ListedFlow};
use lockgate_runtime::{Home, flow_plan};
use serde_json::{Value, json};

use super::{SearchFlags, plan};
use crate::error::Error;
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
    let (flow, total) = (&checked.flow, flow_plan(checked).total());
    let agents =
        checked.agents.values().map(|agent| json!({ "name": agent.name, "file": agent.file }));
    let data = json!({
        "name": flow.name,
        "file": flow.file,
        "description": flow.description,
        "input": flow.input.to_string(),
        "agents": agents.collect::<Value>(),
        "total": plan::bound_json(total),
    });
    out.answer(data, || one_line(&format!("{} ({}) is well formed.", flow.name, flow.file)))
}

fn list(flows: Vec<ListedFlow>, out: &Out) -> Result<(), Error> {
    let (mut rows, mut headings, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
    for ListedFlow { name, place, file, checked } in flows {
        let mut row =
            json!({ "name": name, "place": place, "file": file, "valid": checked.is_ok() });
        let (bound, body) = match checked {
            Ok(checked) => {
                let total = flow_plan(&checked).total();
                row["description"] = checked.flow.description.as_str().into();
                row["total"] = plan::bound_json(total);
                (plan::bound_phrases(total).join(" · "), one_line(&checked.flow.description))
            }
            Err(faults) => {
                row["faults"] = json!(FlowDiagnosticJson::list(&faults));
                ("refused".into(), Error::flow_invalid(faults).message)
            }
        };
        rows.push(row);
        headings.push([name, place.into(), bound]);
        bodies.push(text::indented(&body));
    }
    out.answer(json!({ "flows": rows }), || {
        let table = text::table(headings);
        let entries = table.lines().zip(bodies).map(|(heading, body)| format!("{heading}\n{body}"));
        entries.collect::<Vec<_>>().join("\n")
    })
}
