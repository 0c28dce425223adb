//! The answers of the commands that list, search and read runs.

use lockgate_record::{
    Attempt, Cause, CheckRun, ChecklistMark, EventTime, Run, RunState, SearchHit, Spared,
    TokenCounts,
};
use serde::Serialize;
use serde_json::Value;

use super::cost::CostKeys;
use crate::describe;

/// A row of `run list`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRow {
    id: String,
    assembly: Option<String>,
    flow: Option<String>,
    started_at: Option<EventTime>,
    ended_at: Option<EventTime>,
    duration: Option<i64>,
    state: RunState,
    exit: Option<u8>,
    cause: Option<Cause>,
    tokens: Option<u64>,
    tokens_status: TokensStatus,
    #[serde(flatten)]
    cost: CostKeys,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum TokensStatus {
    Complete,
    Partial,
}

impl RunRow {
    pub const FIELDS: [&str; 13] = [
        "id",
        "assembly",
        "flow",
        "startedAt",
        "endedAt",
        "duration",
        "state",
        "exit",
        "cause",
        "tokens",
        "tokensStatus",
        "cost",
        "costStatus",
    ];

    pub fn of(Run { id, state, summary, .. }: &Run) -> Self {
        let start = summary.start.as_ref();
        let ending = summary.ending.as_ref();
        let is_complete = ending.is_some() && !summary.tokens.partial;
        Self {
            id: id.clone(),
            assembly: start.map(|start| start.assembly.clone()),
            flow: start.and_then(|start| start.flow.clone()),
            started_at: summary.started_at,
            ended_at: summary.ended_at,
            duration: describe::milliseconds(summary.started_at, summary.ended_at),
            state: *state,
            exit: ending.map(|ending| ending.exit),
            cause: ending.map(|ending| ending.cause),
            tokens: start.map(|_| summary.tokens.total),
            tokens_status: if is_complete { TokensStatus::Complete } else { TokensStatus::Partial },
            cost: CostKeys::of(TokenCounts { partial: !is_complete, ..summary.tokens }),
        }
    }
}

#[derive(Serialize)]
pub struct RunEvents<'a> {
    pub run: &'a str,
    pub child: Option<&'a str>,
    /// The record's lines as they were stored, with any keys of a later release.
    pub events: &'a [Value],
}

/// The keys that name an attempt in a row. Unlike the record, a row has a null `repeat` outside a loop.
#[derive(Serialize)]
struct AttemptKeys<'a> {
    stage: &'a str,
    repeat: Option<u32>,
    retry: u32,
}

impl<'a> From<&'a Attempt> for AttemptKeys<'a> {
    fn from(at: &'a Attempt) -> Self {
        Self { stage: &at.stage, repeat: at.repeat, retry: at.retry }
    }
}

#[derive(Serialize)]
pub struct RunChecks<'a> {
    run: &'a str,
    check: Option<&'a str>,
    recordings: Vec<CheckRunRow<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CheckRunRow<'a> {
    #[serde(flatten)]
    at: AttemptKeys<'a>,
    exit: Option<u8>,
    capture: &'a str,
    executable_file: Option<String>,
    executable_sha256: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<String>,
}

impl<'a> RunChecks<'a> {
    /// `kind` is the kind of check that was asked for. Without one, each row names its own.
    pub fn new(run: &'a str, kind: Option<&'a str>, checks: &[CheckRun<'a>]) -> Self {
        let rows = checks.iter().map(|check| CheckRunRow {
            at: check.at.into(),
            exit: check.exit,
            capture: check.capture,
            executable_file: check.source.file(),
            executable_sha256: check.sha256,
            check: kind.is_none().then(|| check.source.kind_name()),
        });
        Self { run, check: kind, recordings: rows.collect() }
    }
}

#[derive(Serialize)]
pub struct RunChecklist<'a> {
    run: &'a str,
    marks: Vec<MarkRow<'a>>,
}

#[derive(Serialize)]
struct MarkRow<'a> {
    #[serde(flatten)]
    at: AttemptKeys<'a>,
    item: Option<u32>,
    decision: &'a str,
    evidence: Option<&'a str>,
    reason: Option<&'a str>,
}

impl<'a> RunChecklist<'a> {
    pub fn new(run: &'a str, marks: &[ChecklistMark<'a>]) -> Self {
        let rows = marks.iter().map(|&ChecklistMark { at, decision }| MarkRow {
            at: at.into(),
            item: decision.item,
            decision: &decision.decision,
            evidence: decision.evidence.as_deref(),
            reason: decision.reason.as_deref(),
        });
        Self { run, marks: rows.collect() }
    }
}

#[derive(Serialize)]
pub struct RunSearch<'a> {
    query: &'a str,
    tool: SearchTool,
    hits: Vec<HitRow<'a>>,
}

#[derive(Serialize)]
struct SearchTool {
    name: &'static str,
    version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HitRow<'a> {
    run: &'a str,
    stage: Option<&'a str>,
    repeat: Option<u64>,
    retry: Option<u64>,
    file: String,
    line: usize,
    text: &'a str,
    omitted_bytes: usize,
}

impl<'a> RunSearch<'a> {
    pub fn new(query: &'a str, hits: &'a [SearchHit]) -> Self {
        let rows =
            hits.iter().map(|SearchHit { location, owner, excerpt, omitted_bytes }| HitRow {
                run: &location.run,
                stage: owner.stage.as_deref(),
                repeat: owner.repeat,
                retry: owner.retry,
                file: location.file.to_string_lossy().into(),
                line: location.line,
                text: excerpt,
                omitted_bytes: *omitted_bytes,
            });
        let tool = SearchTool { name: "lockgate", version: env!("CARGO_PKG_VERSION") };
        Self { query, tool, hits: rows.collect() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunsPruned<'a> {
    pub dry_run: bool,
    pub removed: Vec<&'a str>,
    pub kept: Vec<SparedRow<'a>>,
}

#[derive(Serialize)]
pub struct SparedRow<'a> {
    pub run: &'a str,
    pub reason: Spared,
}
