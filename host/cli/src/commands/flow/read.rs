//! `flow list`, `flow check`, `flow plan` and `flow audit`.

use std::path::PathBuf;

use clap::Subcommand;
use lockgate_flowfile::{Checked, FlowDiagnosticJson, ListedFlow};
use lockgate_runtime::{RunOptions, Runtime, flow_plan};

use super::{SearchFlags, plan};
use crate::commands::audit::{self, Audited};
use crate::commands::run::block_on;
use crate::error::Error;
use crate::json::flow::{AgentRow, FlowCheck, FlowList, FlowRow};
use crate::out::Out;
use crate::terminal::watching;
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
        /// Check it for a run with this --model, whatever models its files name
        #[arg(long, value_name = "NAME")]
        model: Option<String>,
        /// Check it for a scripted run, which needs no model
        #[arg(long, value_name = "FILE")]
        script: Option<PathBuf>,
    },
    /// Say what a flow would need and could cost. Nothing of it is run
    Audit {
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

pub fn dispatch(command: FlowReadCommand, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    match command {
        FlowReadCommand::List(search) => list(search.catalogue(runtime).list(), out),
        FlowReadCommand::Check { flow, search, model, script } => {
            let checked = search.check(&flow, runtime, out)?;
            let options = RunOptions {
                workspace: search.workspace,
                only_intelligence: model,
                script,
                ..RunOptions::default()
            };
            block_on(runtime.vet_flow(&checked, &options))?;
            check(&checked, out)
        }
        FlowReadCommand::Audit { flow, search } => audit(flow, search, runtime, out),
        FlowReadCommand::Plan { flow, mermaid, search } => {
            plan::plan(&search.check(&flow, runtime, out)?, mermaid, out)
        }
    }
}

fn audit(flow: String, search: SearchFlags, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let checked = search.check(&flow, runtime, out)?;
    let options = RunOptions { workspace: search.workspace, ..RunOptions::default() };
    let audit =
        watching(out, |observer| block_on(runtime.audit_flow(&checked, &options, observer)))?;
    let mut command = vec!["lockgate".into(), "flow".into(), "run".into(), flow, "INPUT".into()];
    let has_tools = checked.agents.values().any(|agent| agent.builtin_tools().count() > 0);
    let needs_directory = has_tools || checked.uses_git() || !audit.programs.is_empty();
    let directory = options
        .workspace
        .map(|it| it.to_string_lossy().into())
        .or(needs_directory.then(|| "DIR".into()));
    command.extend(directory.into_iter().flat_map(|it| ["--in".into(), it]));
    command.extend(search.project.then(|| "--project".into()));
    audit::print(
        &audit,
        Audited { command, slots: Vec::new(), worst_case: flow_plan(&checked).total() },
        out,
    )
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
