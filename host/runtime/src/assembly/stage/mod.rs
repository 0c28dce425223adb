//! One stage: its slots are bound, `before` runs, the work is done and checked, `success` or
//! `failure` runs, and the output is sealed.

mod checks;
mod chooser;
mod decisions;
mod programs;
mod prompt;
mod reuse;
mod subflows;
mod surroundings;
mod visit;

pub(crate) use chooser::choose;
pub(crate) use decisions::LoopAnswer;
pub(crate) use reuse::copy_files;

use std::sync::Arc;

use lockgate_assembly::{NodeId, Program, Stage};
use lockgate_record::{Cause, StageOutput};
use lockgate_sandbox::fs::File;

use super::{AssemblyExecutor, Position};
use crate::agent::Agent;
use crate::exec::Artifact;
use crate::failure::{Failure, Outcome};
use checks::{Complaint, OutputChecker};
use decisions::{Asked, Decisions};
use reuse::Reused;
use visit::StageVisit;

/// A stage's sealed output, and its answer if it was asked a loop's question.
pub(crate) type Sealed = (Artifact, Option<LoopAnswer>);

/// Runs `stage`. `question` is for the last stage of a loop that has one.
pub(crate) async fn run(
    flow: &Arc<AssemblyExecutor>,
    id: NodeId,
    stage: &Stage,
    place: &Position,
    inputs: &[Artifact],
    question: Option<&str>,
) -> Outcome<Sealed> {
    if let Some(Reused { output: Some(output), answer, .. }) = reuse::take(flow, id, place, inputs)?
    {
        return Ok((output, answer));
    }
    let mut visit = StageVisit::begin(flow, id, place, inputs).await?;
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

/// Runs one of a stage's gates on `output`, and keeps what it said in `words`.
pub(crate) async fn try_gate(
    flow: &Arc<AssemblyExecutor>,
    id: NodeId,
    gate: &Program,
    inputs: &[(String, Arc<File>)],
    output: &File,
    words: &mut Vec<u8>,
) -> Outcome<()> {
    let visit = StageVisit::begin(flow, id, &Position::default(), &[]).await?;
    inputs.iter().try_for_each(|(name, file)| visit.slots.input.add(name, file))?;
    visit.slots.set_output(output)?;
    let said = programs::gate(&visit, gate, &[]).await;
    let outcome = said
        .inspect_err(|failure| words.extend(failure.captured.as_deref().unwrap_or_default()))
        .and_then(|(passed, said)| {
            *words = said;
            passed.then_some(()).ok_or(Failure::new(Cause::Rejected, &words))
        });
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
            (checker.check(visit, &[]).await?.map_err(Complaint::into_failure)?, None)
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
    let (mut agent, mut message) = visit.start_agent()?;
    let mut decisions = Decisions::for_stage(stage.checklist.len(), question.is_some());
    let mut was_warned = false;
    let output = loop {
        visit.ask(&mut agent, &message, &mut decisions).await?;
        if !was_warned && let Some(warning) = prompt::tmp_warning(visit)? {
            was_warned = true;
            visit.ask(&mut agent, &warning, &mut decisions).await?;
        }
        match checker.check(visit, &decisions.unmarked()).await? {
            Ok(output) => break output,
            Err(complaint) => message = complaint.send_back(visit)?,
        }
    };
    let Some(question) = question else { return Ok((output, None)) };
    let answer = put_question(visit, &mut agent, &mut decisions, question).await?;
    // Gates and hooks cannot write the output, so this is the one time that it can drift.
    let now = visit.slots.output_file().map(|file| file.sha256()).transpose()?;
    match now.as_ref() == Some(&output.kept.sha256) {
        true => Ok((output, Some(answer))),
        false => Err(Failure::fault("$OUTPUT changed after it had passed its checks.")),
    }
}

async fn put_question(
    visit: &mut StageVisit<'_>,
    agent: &mut Agent,
    decisions: &mut Decisions,
    question: &str,
) -> Outcome<LoopAnswer> {
    decisions.asked = Asked::LoopQuestion;
    let advice =
        "Your output is accepted; leave it as it is. Answer this with the `continue` tool.";
    let mut message = format!("{advice}\n\n{question}");
    loop {
        visit.ask(agent, &message, decisions).await?;
        if let Some(answer) = decisions.answer.take() {
            return checks::record_pass(visit, "question").map(|()| answer);
        }
        let text = format!("This question was not answered:\n\n{question}");
        message = Complaint::record(visit, "question", text, advice)?.send_back(visit)?;
    }
}
