//! The checks on a stage's output, in order: it exists, the checklist, the schema, the gates.

use std::time::Duration;

use lockgate_assembly::{Schema, Stage, check_frontmatter};
use lockgate_record::{Cause, Event, FEEDBACK_BYTES, REASON_BYTES, excerpt};

use super::programs::{self, GateVerdict};
use super::visit::StageVisit;
use crate::artifact::Artifact;
use crate::failure::{Failure, Outcome, StepError};
use crate::helper::HelperError;

/// This limit exists because a schema is checked with the whole output in memory.
const MAX_SCHEMA_OUTPUT_BYTES: u64 = 128 << 20;
const MAX_SCHEMA_TIME: Duration = Duration::from_secs(60);

/// Why the work is sent back. The agent is told the text, but never which check it came from.
pub(super) struct Complaint {
    text: Vec<u8>,
    advice: &'static str,
    /// A gate's name, or the kind of check.
    check: String,
}

impl Complaint {
    /// Records a failed check of the host's own.
    pub fn record(
        visit: &StageVisit,
        check: &str,
        text: String,
        advice: &'static str,
    ) -> Outcome<Self> {
        visit.record_check(check, 1, &text)?;
        Ok(Self { text: text.into(), advice, check: check.into() })
    }

    /// Spends a retry and returns what to tell the agent, or fails the stage if none is left.
    pub fn send_back(self, visit: &mut StageVisit) -> Outcome<String> {
        if u64::from(visit.log.at.retry) > visit.options.retries.value {
            return Err(self.into_failure());
        }
        let text =
            if self.text.is_empty() { b"No reason was given.".as_slice() } else { &self.text };
        visit
            .log
            .record(Event::SentBack { check: self.check, reason: excerpt(text, REASON_BYTES) })?;
        visit.log.at.retry += 1;
        Ok(format!("{}\n\n{}", self.advice, excerpt(text, FEEDBACK_BYTES)))
    }

    /// The stage's ending, when there is no retry left.
    pub fn into_failure(self) -> Failure {
        if self.text.is_empty() {
            Failure::new(Cause::Exhausted, format!("{} failed and gave no reason.", self.check))
        } else {
            Failure::quoting(Cause::Exhausted, &self.text)
        }
    }
}

pub(super) struct OutputChecker<'a> {
    stage: &'a Stage,
    /// The last output that was kept, and whether the checks came to a verdict on it.
    pub latest: Option<(Artifact, bool)>,
}

impl<'a> OutputChecker<'a> {
    pub fn new(stage: &'a Stage) -> Self {
        Self { stage, latest: None }
    }

    /// Keeps this attempt's output and checks it, up to the first check that fails.
    pub async fn check(
        &mut self,
        visit: &StageVisit<'_>,
        unmarked: &[usize],
    ) -> Result<Artifact, StepError<Complaint>> {
        let Some(file) = visit.slots.output_file() else {
            let text = "Nothing was written to `$OUTPUT`.".into();
            let advice =
                "You are not done. Use the write tool to put your result at the path $OUTPUT";
            return Err(StepError::Recoverable(Complaint::record(visit, "output", text, advice)?));
        };
        let path = format!("{}/output.{}", visit.log.at.folder(), self.stage.extension());
        let kept = visit.keep(&path, &file)?;
        let output = Artifact { name: visit.node.name.clone(), kept, file };
        self.latest = Some((output.clone(), false));
        record_pass(visit, "output")?;
        let complaint = self.first_complaint(visit, &output, unmarked).await;
        let is_blocked = |failure: &Failure| failure.ending.cause == Cause::Blocked;
        self.latest = Some((output.clone(), complaint.as_ref().err().is_none_or(is_blocked)));
        complaint?.map_or(Ok(output), |complaint| Err(StepError::Recoverable(complaint)))
    }

    async fn first_complaint(
        &self,
        visit: &StageVisit<'_>,
        output: &Artifact,
        unmarked: &[usize],
    ) -> Outcome<Option<Complaint>> {
        if !unmarked.is_empty() {
            let items =
                unmarked.iter().map(|&at| format!("{}. {}\n", at + 1, self.stage.checklist[at]));
            let advice =
                "These items are not marked. Do each, then call `mark` for it; words do not count.";
            return Complaint::record(visit, "checklist", items.collect(), advice).map(Some);
        } else if !self.stage.checklist.is_empty() {
            record_pass(visit, "checklist")?;
        }
        if let Some(schema) = &self.stage.schema {
            if let Some(text) = schema_violation(visit, schema, output).await? {
                let advice =
                    "Your output does not have the shape that was asked for. Write it again.";
                return Complaint::record(visit, "schema", text, advice).map(Some);
            }
            record_pass(visit, "schema")?;
        }
        for gate in &self.stage.gates {
            let GateVerdict { passed, text } =
                programs::gate(visit, gate, &self.stage.gates).await?;
            if !passed {
                let advice = "A review turned your output down. Put right what it says below, and write \
                    the output again. If that is beyond your task, say so with `refuse`.";
                return Ok(Some(Complaint { text, advice, check: gate.name.clone() }));
            }
        }
        Ok(None)
    }
}

/// What is wrong with `output` by its schema, if anything is.
async fn schema_violation(
    visit: &StageVisit<'_>,
    schema: &Schema,
    output: &Artifact,
) -> Outcome<Option<String>> {
    if output.kept.bytes > MAX_SCHEMA_OUTPUT_BYTES {
        return Err(Failure::fault(
            "$OUTPUT passes the limit of 128 MiB for an output with a schema.",
        ));
    }
    let source = match schema {
        Schema::Markdown { keys, .. } => {
            return Ok(check_frontmatter(keys, &output.file.read_all()?).err());
        }
        Schema::Json { source, .. } => source.clone(),
    };
    let time = visit.timeout().min(MAX_SCHEMA_TIME);
    let output = output.file.clone();
    let budget = &visit.run.budget;
    let cancel = budget.stop.token.clone();
    let helper = visit.run.runtime.helper.clone();
    let _permit = budget.helper_permit().await;
    let validate = move || helper.validate(&source, &output, time, &cancel);
    match tokio::task::spawn_blocking(validate).await? {
        Ok(()) => Ok(None),
        Err(HelperError::Rejected(violation)) => Ok(Some(violation)),
        Err(error) => {
            budget.check_not_stopped()?;
            let seconds = time.as_secs();
            Err(Failure::fault(format!(
                "The check of schema.json, which has {seconds} s, {error}."
            )))
        }
    }
}

pub(super) fn record_pass(visit: &StageVisit, check: &str) -> Outcome<()> {
    visit.record_check(check, 0, "")
}
