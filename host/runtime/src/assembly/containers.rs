//! `LOOP`, `PARALLEL`, and the branches that `CHOOSE` has too.

use std::sync::Arc;

use lockgate_assembly::{Branch, NodeId};
use lockgate_record::{BranchEnd, Cause, Event, LoopEnd};

use super::executor::{Position, only};
use super::stage::{self, LoopAnswer, Sealed};
use super::{AssemblyExecutor, pool};
use crate::artifact::Artifact;
use crate::failure::{Failure, Outcome, decisive, ending_of};
use crate::log::StageLog;

/// Runs a loop, and returns the output of its last repeat.
pub(super) async fn repeat(
    executor: &Arc<AssemblyExecutor>,
    log: &StageLog,
    limit: u64,
    question: Option<&str>,
    steps: &[NodeId],
    place: &Position,
    inputs: Vec<Artifact>,
) -> Outcome<Artifact> {
    let mut repeats = 0;
    let mut previous = None;
    let (ended_by, reason, outcome) = loop {
        repeats += 1;
        let place = Position { repeat: Some(repeats), ..place.clone() };
        let inputs = inputs.iter().cloned().chain(previous).collect();
        match once(executor, question, steps, place, inputs).await {
            Err(failure) if failure.is_stop => return Err(failure),
            Err(failure) => {
                break (
                    LoopEnd::Failed(failure.ending.cause),
                    failure.ending.reason.clone(),
                    Err(failure),
                );
            }
            Ok((output, Some(LoopAnswer { again: false, reason }))) => {
                break (LoopEnd::Stop, Some(reason), Ok(output));
            }
            Ok((output, _)) if u64::from(repeats) < limit => previous = Some(output),
            Ok((output, None)) => break (LoopEnd::Limit, None, Ok(output)),
            Ok((_, Some(LoopAnswer { reason, .. }))) => {
                let message = format!(
                    "The loop reached `repeat: {limit}` with its agent asking for more: {reason}"
                );
                break (LoopEnd::Limit, Some(reason), Err(Failure::new(Cause::Rejected, message)));
            }
        }
    };
    log.record(Event::LoopDone { repeats, ended_by, reason })?;
    outcome
}

/// One repeat. The question goes to its last stage.
async fn once(
    executor: &Arc<AssemblyExecutor>,
    question: Option<&str>,
    steps: &[NodeId],
    place: Position,
    inputs: Vec<Artifact>,
) -> Outcome<Sealed> {
    let tail = steps
        .split_last()
        .and_then(|(&id, earlier)| Some((id, executor.node(id).stage()?, earlier)));
    let (id, last, earlier) =
        tail.ok_or_else(|| Failure::fault("The loop does not end in a stage."))?;
    let inputs = executor.sequence(earlier, place.clone(), inputs).await?;
    stage::run(executor, id, last, &place, &inputs, question).await
}

/// Runs a branch or an alternative, and returns its output under its name.
pub(super) fn branch(
    executor: &Arc<AssemblyExecutor>,
    branch: &Branch,
    place: Position,
    inputs: Vec<Artifact>,
) -> impl Future<Output = Outcome<Artifact>> + Send + use<> {
    let running = executor.sequence(&branch.steps, place, inputs);
    let name = branch.name.clone();
    async move { Ok(only(running.await?)?.named(&name)) }
}

pub(super) async fn parallel(
    executor: &Arc<AssemblyExecutor>,
    log: &StageLog,
    width: u64,
    branches: &[Branch],
    place: &Position,
    inputs: Vec<Artifact>,
) -> Outcome<Vec<Artifact>> {
    let jobs = branches.iter().enumerate().map(|(position, each)| {
        // When the first branch has started, so has a branch that this container is the start of.
        let started = if position == 0 && !place.started.is_cancelled() {
            place.started.clone()
        } else {
            Default::default()
        };
        (
            started.clone(),
            branch(executor, each, Position { started, ..place.clone() }, inputs.clone()),
        )
    });
    let (outcomes, concurrent) = pool::run(width as usize, jobs.collect(), Result::is_err).await?;
    let ends = branches.iter().enumerate().map(|(position, branch)| {
        let ending = outcomes.get(position).map(ending_of);
        BranchEnd { branch: branch.name.clone(), started: ending.is_some(), ending }
    });
    log.record(Event::ParallelDone { width, concurrent, branches: ends.collect() })?;
    match decisive(outcomes.iter().map(|outcome| outcome.as_ref().err())) {
        Some((_, failure)) => Err(failure.clone()),
        None => outcomes.into_iter().collect(),
    }
}
