//! One stage: its slots are bound, `before` runs, the work is done and checked, `success` or
//! `failure` runs, and the output is sealed.

mod checks;
mod context;
mod decisions;
mod programs;
mod prompt;
mod slots;
mod tools;
mod visit;

pub(crate) use slots::{Artifact, Declared};

use lockgate_assembly::{Node, Stage};
use lockgate_record::{Cause, StageOutput};

use crate::failure::{Failure, Outcome};
use crate::walk::FlowRun;
use checks::{Checker, Complaint};
use decisions::Decisions;
use visit::Visit;

/// Runs `stage`, which is the flow's root step number `step` or lies inside it.
pub(crate) async fn run(
    flow: &FlowRun,
    node: &Node,
    stage: &Stage,
    step: usize,
    inputs: &[Artifact],
) -> Outcome<Artifact> {
    let mut visit = Visit::begin(flow, node, step, inputs)?;
    let mut checker = Checker::new(stage);
    let outcome = work(&mut visit, stage, &mut checker).await;
    if let (Err(failure), Some(hook)) = (&outcome, &stage.failure)
        && !failure.is_signal()
    {
        programs::failure_hook(&visit, hook, failure).await;
    }
    let output = checker.latest.map(|(output, judged)| StageOutput {
        output: output.kept,
        sealed: outcome.is_ok(),
        judged,
    });
    visit.end(outcome, output)
}

async fn work(
    visit: &mut Visit<'_>,
    stage: &Stage,
    checker: &mut Checker<'_>,
) -> Outcome<Artifact> {
    if let Some(hook) = &stage.before {
        programs::before_hook(visit, hook).await?;
    }
    let output = match &stage.program {
        Some(program) => {
            programs::stage_program(visit, program).await?;
            checker.check(visit, &[]).await?.map_err(Complaint::into_failure)?
        }
        None => converse(visit, stage, checker).await?,
    };
    if let Some(hook) = &stage.success {
        programs::success_hook(visit, hook).await?;
    }
    let now = visit.slots.output_file().map(|file| file.sha256()).transpose()?;
    match now.as_ref() == Some(&output.kept.sha256) {
        true => Ok(output),
        false => Err(Failure::new(Cause::Fault, "$OUTPUT changed after it had passed its checks.")),
    }
}

/// Lets the agent work, and sends it back until its output passes or its retries are spent.
async fn converse(
    visit: &mut Visit<'_>,
    stage: &Stage,
    checker: &mut Checker<'_>,
) -> Outcome<Artifact> {
    let (mut agent, mut message) = visit.start_agent()?;
    let mut decisions = Decisions::new(stage.checklist.len());
    let mut was_warned = false;
    loop {
        visit.ask(&mut agent, &message, &mut decisions).await?;
        if !was_warned && let Some(warning) = prompt::tmp_warning(visit)? {
            was_warned = true;
            visit.ask(&mut agent, &warning, &mut decisions).await?;
        }
        match checker.check(visit, &decisions.unmarked()).await? {
            Ok(output) => return Ok(output),
            Err(complaint) => message = complaint.send_back(visit)?,
        }
    }
}
