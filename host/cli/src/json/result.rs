//! The format's `bot.run.result`: how a run went.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lockgate_record::{Attempt, Cause, Denial, EventTime, Kept, Summary};
use lockgate_runtime::RunResult;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::Envelope;
use super::cost::CostKeys;
use super::run::NotLanded;
use crate::describe;

/// The whole line stays within this size, so a larger output is only described.
pub const MAX_RESULT_BYTES: usize = 65_536;
/// These are few enough to leave the result within its size. `run show` has them all.
const MAX_DENIALS: usize = 5;

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResultData<'a> {
    run: Option<&'a str>,
    started_at: Option<EventTime>,
    installation_id: Option<&'a str>,
    complete: bool,
    exit: u8,
    cause: Cause,
    ended_at: Option<EventTime>,
    reason: Option<ResultReason<'a>>,
    terminal_stage: Option<&'a Attempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    denials: Vec<&'a Denial>,
    changed_paths: Option<usize>,
    #[serde(rename = "donor")]
    resumed_run: Option<&'a str>,
    carried: Option<CarriedStages>,
    correlation: Option<&'a str>,
    #[serde(flatten)]
    not_landed: Option<NotLanded>,
    output: Option<ResultOutput<'a>>,
    #[serde(flatten)]
    cost: CostKeys,
}

#[derive(Serialize)]
struct ResultReason<'a> {
    text: &'a str,
    bytes: usize,
    truncated: bool,
}

/// The root run's carried stages. Their names are left out if they would crowd the result.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CarriedStages {
    count: usize,
    identities_included: bool,
    identities: Option<Vec<String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResultOutput<'a> {
    path: &'a str,
    extension: &'a str,
    bytes: u64,
    sha256: &'a str,
    content_included: bool,
    #[serde(flatten)]
    content: Option<InlineContent>,
}

#[derive(Serialize)]
#[serde(tag = "encoding", content = "content", rename_all = "lowercase")]
enum InlineContent {
    Utf8(String),
    Base64(String),
}

/// The result as one line. `content` is the output's, and is included if the line has room for it.
pub fn line(
    finished: &RunResult,
    not_landed: Option<NotLanded>,
    output: Option<&Kept>,
    content: Option<Vec<u8>>,
) -> io::Result<String> {
    let mut document = Envelope::new("run.result", ResultData::new(finished, not_landed));
    document.data.output = output.map(|output| ResultOutput::new(output, content));
    let whole = super::line(&document)?;
    if whole.len() <= MAX_RESULT_BYTES {
        return Ok(whole);
    }
    document.data.output = output.map(|output| ResultOutput::new(output, None));
    super::line(&document)
}

impl<'a> ResultData<'a> {
    fn new(finished: &'a RunResult, not_landed: Option<NotLanded>) -> Self {
        let RunResult { ending, summary, .. } = finished;
        let start = summary.start.as_ref();
        let resumed_run = start.and_then(|start| start.continued_from.as_deref());
        let reason = ending.reason.as_deref().map(|text| {
            let bytes = finished.reason_bytes.unwrap_or(text.len());
            ResultReason { text, bytes, truncated: bytes != text.len() }
        });
        Self {
            run: start.map(|start| start.run.as_str()),
            started_at: summary.started_at,
            installation_id: start.map(|start| start.installation_id.as_str()),
            complete: summary.ending.is_some(),
            exit: ending.exit,
            cause: ending.cause,
            ended_at: summary.ended_at,
            reason,
            terminal_stage: summary.failed_at.as_ref(),
            denials: describe::denials(summary).take(MAX_DENIALS).collect(),
            changed_paths: Some(summary.changes.len()).filter(|count| *count > 0),
            resumed_run,
            carried: resumed_run.map(|_| CarriedStages::of(summary)),
            correlation: start.and_then(|start| start.correlation.as_deref()),
            not_landed,
            output: None,
            cost: CostKeys::of(summary.tokens),
        }
    }
}

impl CarriedStages {
    fn of(summary: &Summary) -> Self {
        let stages = summary.stages.iter().filter(|stage| stage.carried_from.is_some());
        let identities: Vec<String> = stages.map(|stage| stage.at.identity()).collect();
        let fit = serde_json::to_vec(&identities).is_ok_and(|it| it.len() <= MAX_RESULT_BYTES / 2);
        Self {
            count: identities.len(),
            identities_included: fit,
            identities: fit.then_some(identities),
        }
    }
}

impl<'a> ResultOutput<'a> {
    fn new(output: &'a Kept, content: Option<Vec<u8>>) -> Self {
        Self {
            path: &output.path,
            extension: output.extension(),
            bytes: output.bytes,
            sha256: &output.sha256,
            content_included: content.is_some(),
            content: content.map(|bytes| match String::from_utf8(bytes) {
                Ok(text) => InlineContent::Utf8(text),
                Err(error) => InlineContent::Base64(BASE64_STANDARD.encode(error.as_bytes())),
            }),
        }
    }
}
