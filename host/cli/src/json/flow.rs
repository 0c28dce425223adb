//! The answers of `flow list`, `flow check` and `flow plan`.

use lockgate_flowfile::FlowDiagnosticJson;
use lockgate_record::WorstCase;
use serde::Serialize;
use serde_with::skip_serializing_none;

/// A worst case, in the terms of a flow file.
#[derive(Serialize)]
pub struct FlowBound {
    turns: u64,
    ms: u64,
    waits: bool,
}

impl From<WorstCase> for FlowBound {
    fn from(WorstCase { agent_rounds, seconds, waits, .. }: WorstCase) -> Self {
        Self { turns: agent_rounds, ms: seconds.saturating_mul(1000), waits }
    }
}

#[derive(Serialize)]
pub struct FlowList<'a> {
    pub flows: Vec<FlowRow<'a>>,
}

/// A valid flow has a description and a total, and any other has faults.
#[skip_serializing_none]
#[derive(Serialize)]
pub struct FlowRow<'a> {
    pub name: &'a str,
    pub place: &'a str,
    pub file: &'a str,
    pub valid: bool,
    pub description: Option<&'a str>,
    pub total: Option<FlowBound>,
    pub faults: Option<Vec<FlowDiagnosticJson<'a>>>,
}

#[derive(Serialize)]
pub struct FlowCheck<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub description: &'a str,
    pub input: String,
    pub agents: Vec<AgentRow<'a>>,
    pub total: FlowBound,
}

#[derive(Serialize)]
pub struct AgentRow<'a> {
    pub name: &'a str,
    pub file: &'a str,
}

#[derive(Serialize)]
pub struct FlowPlan<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub total: FlowBound,
    pub lines: Vec<FlowPlanRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mermaid: Option<String>,
}

#[derive(Serialize)]
pub struct FlowPlanRow<'a> {
    pub id: &'a str,
    pub path: Option<&'a str>,
    pub depth: usize,
    pub details: &'a [String],
    pub bound: FlowBound,
}
