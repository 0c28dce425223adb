//! The answer of `run show`.

use std::collections::BTreeSet;
use std::ops::Not;

use lockgate_record::{
    Attempt, Cause, Denial, Entry, Event, EventTime, FlowVisit, NodeKind, ResumeChain, Run,
    RunState, Spend, StageSummary, SubflowCall, TokenCounts,
};
use serde::Serialize;

use super::cost::CostKeys;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunShown<'a> {
    run: &'a str,
    state: RunState,
    started_at: Option<EventTime>,
    ended_at: Option<EventTime>,
    exit: Option<u8>,
    cause: Option<Cause>,
    stages: Vec<ShownStage<'a>>,
    subflows: Vec<ShownCall<'a>>,
    denials: &'a BTreeSet<Denial>,
    #[serde(flatten)]
    costs: Option<FlowCosts<'a>>,
    #[serde(flatten)]
    cost: CostKeys,
    turns: Vec<ShownTurn<'a>>,
}

impl<'a> RunShown<'a> {
    /// Only a flow file's run has a `chain`.
    pub fn new(run: &'a Run, chain: Option<&'a ResumeChain>) -> Self {
        let summary = &run.summary;
        Self {
            run: &run.id,
            state: run.state,
            started_at: summary.started_at,
            ended_at: summary.ended_at,
            exit: summary.ending.as_ref().map(|ending| ending.exit),
            cause: summary.ending.as_ref().map(|ending| ending.cause),
            stages: summary.stages.iter().map(ShownStage::of).collect(),
            subflows: summary.calls.iter().map(ShownCall::of).collect(),
            denials: &summary.denials,
            costs: chain.map(FlowCosts::of),
            cost: CostKeys::of(summary.tokens),
            turns: run.entries.iter().filter_map(ShownTurn::of).collect(),
        }
    }
}

#[derive(Serialize)]
struct ShownStage<'a> {
    identity: String,
    stage: &'a str,
    repeat: Option<u32>,
    attempt: u32,
    state: ShownStageState,
    exit: Option<u8>,
    cause: Option<Cause>,
    /// The format has this key, and Lockgate always leaves it null.
    scratch: (),
    compactions: usize,
    #[serde(flatten)]
    cost: CostKeys,
}

/// One reply of a model, in a stage of the run itself.
#[derive(Serialize)]
struct ShownTurn<'a> {
    stage: String,
    model: &'a str,
    tokens: Option<u64>,
    cost: Option<f64>,
}

impl<'a> ShownTurn<'a> {
    fn of(entry: &'a Entry) -> Option<Self> {
        let Event::Turn(turn) = &entry.event else { return None };
        Some(Self {
            stage: entry.at.as_ref()?.identity(),
            model: &turn.model,
            tokens: turn.usage.map(|usage| usage.total),
            cost: turn.tokens().spend.dollars(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum ShownStageState {
    Carried,
    Ended,
    Incomplete,
}

impl<'a> ShownStage<'a> {
    fn of(
        StageSummary { at, ending, carried_from, compactions, tokens, .. }: &'a StageSummary,
    ) -> Self {
        Self {
            identity: at.identity(),
            stage: &at.stage,
            repeat: at.repeat,
            attempt: at.retry,
            state: match (carried_from, ending) {
                (Some(_), _) => ShownStageState::Carried,
                (None, Some(_)) => ShownStageState::Ended,
                (None, None) => ShownStageState::Incomplete,
            },
            exit: ending.as_ref().map(|ending| ending.exit),
            cause: ending.as_ref().map(|ending| ending.cause),
            scratch: (),
            compactions: *compactions,
            cost: CostKeys::of(*tokens),
        }
    }
}

#[derive(Serialize)]
struct ShownCall<'a> {
    caller: String,
    attempt: u32,
    call: u32,
    subflow: &'a str,
    item: Option<&'a str>,
    started: bool,
    child: Option<&'a str>,
    exit: Option<u8>,
    cause: Option<Cause>,
}

impl<'a> ShownCall<'a> {
    fn of((at, call): &'a (Attempt, SubflowCall)) -> Self {
        Self {
            caller: at.identity(),
            attempt: at.retry,
            call: call.call,
            subflow: &call.flow,
            item: call.item.as_deref(),
            started: call.started,
            child: call.child.as_deref(),
            exit: call.exit,
            cause: call.cause,
        }
    }
}

/// What a flow's run has cost. The format calls each run of a resume chain a life.
#[derive(Serialize)]
struct FlowCosts<'a> {
    visits: Vec<VisitCost<'a>>,
    nodes: Vec<NodeCost<'a>>,
    #[serde(rename = "lives")]
    runs: Vec<ChainedRun<'a>>,
    total: TimeAndTokens,
}

impl<'a> FlowCosts<'a> {
    fn of(chain: &'a ResumeChain) -> Self {
        let nodes = chain.cost_by_node().into_iter().map(|(node, cost)| NodeCost {
            node,
            visits: cost.count,
            cost: TimeAndTokens::new(cost.wall_ms, cost.tokens),
        });
        let total = chain.total();
        Self {
            visits: chain.visits().map(VisitCost::of).collect(),
            nodes: nodes.collect(),
            runs: chain.runs().map(ChainedRun::of).collect(),
            total: TimeAndTokens::new(total.wall_ms, total.tokens),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TimeAndTokens {
    wall_ms: i64,
    #[serde(with = "UsageKeys")]
    usage: TokenCounts,
    #[serde(flatten)]
    cost: CostKeys,
}

impl TimeAndTokens {
    fn new(wall_ms: i64, usage: TokenCounts) -> Self {
        Self { wall_ms, usage, cost: CostKeys::of(usage) }
    }
}

/// The keys that [`TokenCounts`] has here, which are not those of the record.
#[derive(Serialize)]
#[serde(remote = "TokenCounts", rename_all = "camelCase")]
struct UsageKeys {
    replies: u64,
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    total: u64,
    #[serde(skip)]
    partial: bool,
    #[serde(skip)]
    spend: Spend,
}

#[derive(Serialize)]
struct VisitCost<'a> {
    path: &'a str,
    node: &'a str,
    kind: &'a NodeKind,
    #[serde(rename = "life")]
    run_number: u64,
    ok: bool,
    #[serde(flatten)]
    cost: TimeAndTokens,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<&'a str>,
}

impl<'a> VisitCost<'a> {
    fn of((run_number, visit): (u64, &'a FlowVisit)) -> Self {
        Self {
            path: &visit.path,
            node: &visit.node,
            kind: &visit.kind,
            run_number,
            ok: !visit.has_failed(),
            cost: TimeAndTokens::new(visit.wall_ms(), visit.tokens),
            agent: visit.end.as_ref().and_then(|end| end.agent.as_deref()),
        }
    }
}

#[derive(Serialize)]
struct NodeCost<'a> {
    node: &'a str,
    visits: usize,
    #[serde(flatten)]
    cost: TimeAndTokens,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChainedRun<'a> {
    run: &'a str,
    started_at: Option<EventTime>,
    #[serde(flatten)]
    cost: TimeAndTokens,
    end: ChainedRunEnd,
    #[serde(skip_serializing_if = "Not::not")]
    partial: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum ChainedRunEnd {
    Ok,
    Failed,
    Interrupted,
}

impl<'a> ChainedRun<'a> {
    fn of(Run { id, summary, .. }: &'a Run) -> Self {
        Self {
            run: id,
            started_at: summary.started_at,
            cost: TimeAndTokens::new(summary.wall_ms(), summary.tokens),
            end: match &summary.ending {
                Some(ending) if ending.is_success() => ChainedRunEnd::Ok,
                Some(_) if !summary.was_stopped => ChainedRunEnd::Failed,
                _ => ChainedRunEnd::Interrupted,
            },
            partial: summary.ending.is_none(),
        }
    }
}
