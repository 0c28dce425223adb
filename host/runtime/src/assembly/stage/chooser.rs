//! The agent of a `CHOOSE`.

use std::sync::Arc;

use lockgate_assembly::{Branch, NodeId};
use lockgate_record::Event;

use super::checks::{self, Complaint};
use super::decisions::Decisions;
use super::visit::StageVisit;
use crate::agent::Prompt;
use crate::artifact::Artifact;
use crate::assembly::AssemblyExecutor;
use crate::assembly::executor::Position;
use crate::failure::Outcome;

/// Asks until the agent names one of `alternatives`, or its retries are spent.
pub(crate) async fn choose<'a>(
    executor: &Arc<AssemblyExecutor>,
    id: NodeId,
    alternatives: &'a [Branch],
    position: &Position,
    inputs: &[Artifact],
) -> Outcome<&'a Branch> {
    let chose = super::reuse::take(executor, id, position, inputs)?.and_then(|reused| reused.chose);
    if let Some(branch) = alternatives.iter().find(|branch| Some(&branch.name) == chose.as_ref()) {
        return Ok(branch);
    }
    let mut visit = StageVisit::begin(executor, id, position, inputs).await?;
    let outcome = ask(&mut visit, alternatives).await;
    visit.end(outcome, None)
}

async fn ask<'a>(visit: &mut StageVisit<'_>, alternatives: &'a [Branch]) -> Outcome<&'a Branch> {
    let names: Vec<String> = alternatives.iter().map(|branch| branch.name.clone()).collect();
    let (mut agent, task) = visit.start_agent()?;
    let mut decisions = Decisions::for_chooser(names.clone());
    visit.ask(&mut agent, Prompt::Task(&task), &mut decisions).await?;
    loop {
        let selection = decisions.selection.take();
        let chosen =
            selection.as_ref().and_then(|(name, _)| alternatives.iter().find(|b| b.name == *name));
        let problem = match (selection, chosen) {
            (Some((chose, reason)), Some(branch)) => {
                checks::record_pass(visit, "select")?;
                let declined = names.into_iter().filter(|name| *name != chose).collect();
                visit.log.record(Event::Chose { chose, declined, reason })?;
                return Ok(branch);
            }
            (Some((name, _)), None) => format!("`{name}` is not an alternative."),
            (None, _) => "Nothing was selected.".into(),
        };
        let text = format!("{problem} The alternatives are: {}.", names.join(", "));
        let complaint = Complaint::record(visit, "select", text, "Call `select` with one name.")?;
        let send_back = complaint.send_back(visit)?;
        visit.ask(&mut agent, Prompt::Reminder(&send_back), &mut decisions).await?;
    }
}
