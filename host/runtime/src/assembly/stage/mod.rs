//! One stage: its slots are bound, `before` runs, the work is done and checked, `success` or
//! `failure` runs, and the output is sealed. `checks` says whether the output passes.

mod checks;
mod chooser;
mod decisions;
mod programs;
mod prompt;
mod reuse;
mod subflows;
mod visit;

pub(crate) use chooser::choose;
pub(crate) use decisions::LoopAnswer;

use std::sync::Arc;

use lockgate_assembly::{Depth, FlowId, Job, NodeId, Program, Stage};
use lockgate_record::{Cause, StageOutput};
use lockgate_sandbox::fs::File;

use super::AssemblyExecutor;
use super::executor::{Inherited, Position};
use crate::agent::{AgentLoop, Prompt};
use crate::artifact::Artifact;
use crate::context::RunContext;
use crate::failure::{Failure, Outcome, StepError};
use crate::log::RunLog;
use checks::{Complaint, OutputChecker};
use decisions::{Asked, Decisions};
use reuse::Reused;
use visit::StageVisit;

/// A stage's sealed output, and its answer if it was asked a loop's question.
pub(crate) type Sealed = (Artifact, Option<LoopAnswer>);

/// Runs `stage`. `question` is for the last stage of a loop that has one.
pub(crate) async fn run(
    executor: &Arc<AssemblyExecutor>,
    id: NodeId,
    stage: &Stage,
    position: &Position,
    inputs: &[Artifact],
    question: Option<&str>,
) -> Outcome<Sealed> {
    if let Some(Reused { output: Some(output), answer, .. }) =
        reuse::take(executor, id, position, inputs)?
    {
        return Ok((output, answer));
    }
    let mut visit = StageVisit::begin(executor, id, position, inputs).await?;
    let mut checker = OutputChecker::new(stage);
    let outcome = work(&mut visit, stage, &mut checker, question).await;
    if let (Err(failure), Some(hook)) = (&outcome, &stage.failure)
        && !failure.is_stop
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

/// A gate to try, and what to try it on.
pub(crate) struct GateCase {
    pub flow: FlowId,
    pub node: NodeId,
    pub gate: Program,
    pub inputs: Vec<(String, Arc<File>)>,
    pub output: Arc<File>,
}

/// Runs one of a stage's gates and nothing else, and keeps what it said in `text`.
pub(crate) async fn try_gate(
    job: Arc<Job>,
    context: Arc<RunContext>,
    log: Arc<RunLog>,
    case: GateCase,
    text: &mut Vec<u8>,
) -> Outcome<()> {
    let executor =
        AssemblyExecutor::new(job, context, log, case.flow, Depth::ROOT, Inherited::default());
    let visit = StageVisit::begin(&executor, case.node, &Position::default(), &[]).await?;
    for (name, file) in &case.inputs {
        visit.slots.input.add(name, file)?;
    }
    visit.slots.set_output(&case.output)?;
    let outcome = match programs::gate(&visit, &case.gate, &[]).await {
        Ok(verdict) => {
            *text = verdict.text;
            if verdict.passed { Ok(()) } else { Err(Failure::new(Cause::Rejected, &text)) }
        }
        Err(failure) => {
            text.extend(failure.captured.as_deref().unwrap_or_default());
            Err(failure)
        }
    };
    visit.end(outcome, None)
}

async fn work(
    visit: &mut StageVisit<'_>,
    stage: &Stage,
    checker: &mut OutputChecker<'_>,
    question: Option<&str>,
) -> Outcome<Sealed> {
    if let Some(hook) = &stage.before {
        programs::before_hook(visit, hook).await?;
    }
    let sealed = match &stage.program {
        Some(program) => {
            programs::stage_program(visit, program).await?;
            let checked = checker.check(visit, &[]).await;
            (checked.map_err(|error| error.into_failure(Complaint::into_failure))?, None)
        }
        None => converse(visit, stage, checker, question).await?,
    };
    if let Some(hook) = &stage.success {
        programs::success_hook(visit, hook).await?;
    }
    Ok(sealed)
}

/// Lets the agent work, and sends it back until its output passes or its retries are spent.
async fn converse(
    visit: &mut StageVisit<'_>,
    stage: &Stage,
    checker: &mut OutputChecker<'_>,
    question: Option<&str>,
) -> Outcome<Sealed> {
    let (mut agent, task) = visit.start_agent()?;
    let mut decisions = Decisions::for_stage(stage.checklist.len(), question.is_some());
    let mut was_warned = false;
    visit.ask(&mut agent, Prompt::Task(&task), &mut decisions).await?;
    let output = loop {
        if !was_warned && let Some(warning) = prompt::tmp_warning(visit)? {
            was_warned = true;
            visit.ask(&mut agent, Prompt::Aside(&warning), &mut decisions).await?;
        }
        let send_back = match checker.check(visit, &decisions.unmarked()).await {
            Ok(output) => break output,
            Err(StepError::Recoverable(complaint)) => complaint.send_back(visit)?,
            Err(StepError::Fatal(failure)) => return Err(failure),
        };
        visit.ask(&mut agent, Prompt::Reminder(&send_back), &mut decisions).await?;
    };
    let Some(question) = question else { return Ok((output, None)) };
    let answer = put_question(visit, &mut agent, &mut decisions, question).await?;
    // Gates and hooks cannot write the output, so this is the one time that it can drift.
    let now = visit.slots.output_file().map(|file| file.sha256()).transpose()?;
    if now.as_ref() != Some(&output.kept.sha256) {
        return Err(Failure::fault("$OUTPUT changed after it had passed its checks."));
    }
    Ok((output, Some(answer)))
}

async fn put_question(
    visit: &mut StageVisit<'_>,
    agent: &mut AgentLoop,
    decisions: &mut Decisions,
    question: &str,
) -> Outcome<LoopAnswer> {
    decisions.asked = Asked::LoopQuestion;
    let advice =
        "Your output is accepted; leave it as it is. Answer this with the `continue` tool.";
    let mut message = format!("{advice}\n\n{question}");
    loop {
        visit.ask(agent, Prompt::Reminder(&message), decisions).await?;
        if let Some(answer) = decisions.answer.take() {
            return checks::record_pass(visit, "question").map(|()| answer);
        }
        let text = format!("This question was not answered:\n\n{question}");
        message = Complaint::record(visit, "question", text, advice)?.send_back(visit)?;
    }
}
