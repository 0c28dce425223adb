//! The answers of the `assembly` commands.

use std::collections::BTreeSet;

use lockgate_home::{Origin, StoredWorkflow};
use lockgate_record::WorstCase;
use lockgate_runtime::{IntelligenceNeed, ProgramNeeds};
use serde::Serialize;

#[derive(Serialize)]
pub struct AssemblyCheck<'a, Rows> {
    pub target: &'a str,
    pub hash: &'a str,
    pub stages: Rows,
}

#[derive(Serialize)]
pub struct AssemblyPlan<'a> {
    pub total: WorstCase,
    pub nodes: Vec<AssemblyPlanRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mermaid: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AssemblyPlanRow<'a> {
    pub name: &'a str,
    pub depth: usize,
    pub note: &'a str,
    pub worst_case: WorstCase,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowAudit<'a> {
    pub programs: &'a [ProgramNeeds],
    pub slots: Vec<SlotRow<'a>>,
    pub intelligences: &'a [IntelligenceNeed],
    pub worst_case: WorstCase,
    pub budget: AuditBudget,
    pub allow_exec: &'a BTreeSet<String>,
    pub allow_tool: &'a BTreeSet<String>,
    pub allow_net: &'a BTreeSet<String>,
    pub env: &'a BTreeSet<String>,
    pub optional_env: &'a BTreeSet<String>,
    pub python_packages: &'a BTreeSet<String>,
    /// The command line that would run it, with every grant that it asks for.
    pub command: String,
}

#[derive(Serialize)]
pub struct SlotRow<'a> {
    pub name: &'a str,
    pub description: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditBudget {
    pub tokens: u64,
    pub turns: u64,
    pub stage_runs: u64,
    pub seconds: u64,
}

/// The answer of `assembly install` and `assembly link`.
#[derive(Serialize)]
pub struct AssemblyAdded<'a> {
    pub name: &'a str,
    pub kind: OriginKind,
    pub changed: bool,
}

#[derive(Serialize)]
pub struct AssemblyRemoved<'a> {
    pub name: &'a str,
    pub kind: OriginKind,
    pub removed: bool,
}

#[derive(Serialize)]
pub struct AssemblyUpdates<'a> {
    pub outcomes: &'a [UpdateRow],
}

#[derive(Serialize)]
pub struct UpdateRow {
    pub name: String,
    pub state: UpdateState,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum UpdateState {
    Updated,
    Unchanged,
    Failed,
}

impl std::fmt::Display for UpdateState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OriginKind {
    Installed,
    Linked,
}

impl OriginKind {
    pub fn of(workflow: &StoredWorkflow) -> Self {
        match workflow.origin {
            Origin::Installed { .. } => Self::Installed,
            Origin::Linked { .. } => Self::Linked,
        }
    }
}

impl std::fmt::Display for OriginKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// A row of `assembly list`.
#[derive(Serialize)]
pub struct AssemblyRow<'a> {
    name: &'a str,
    kind: OriginKind,
    source: Option<String>,
    updated: Option<&'a str>,
    target: Option<String>,
    broken: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
}

impl<'a> AssemblyRow<'a> {
    pub const FIELDS: [&'static str; 7] =
        ["name", "kind", "source", "updated", "target", "broken", "hash"];

    pub fn new(workflow: &'a StoredWorkflow, hash: Option<String>) -> Self {
        let name = &workflow.name;
        let kind = OriginKind::of(workflow);
        let bare =
            Self { name, kind, source: None, updated: None, target: None, broken: false, hash };
        match &workflow.origin {
            Origin::Installed { updated, .. } => {
                Self { source: workflow.shown_source(), updated: updated.as_deref(), ..bare }
            }
            Origin::Linked { target, is_broken } => {
                Self { target: Some(target.to_string_lossy().into()), broken: *is_broken, ..bare }
            }
        }
    }
}
