//! What a flow's run has cost. Its lives are the runs that it resumes, and then itself.

use std::collections::BTreeMap;

use lockgate_record::{Cause, Run, Tokens, Usage, VisitSummary};
use lockgate_runtime::Home;
use serde_json::{Value, json};

use crate::describe;

pub struct ResumeChain<'a> {
    /// As far back as the home still has them, the latest first.
    earlier: Vec<Run>,
    last: &'a Run,
}

impl<'a> ResumeChain<'a> {
    /// `None` unless `run` is a flow's.
    pub fn of(run: &'a Run, home: &Home) -> Option<Self> {
        let lives = || Self { earlier: run.resumed_runs(&home.runs()), last: run };
        run.summary.is_of_flow_file().then(lives)
    }

    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.earlier.iter().rev().chain([self.last])
    }

    fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.runs().for_each(|run| total.add(wall_ms(run), run.summary.usage));
        total
    }

    /// `2 (1 partial), 4.1 s and 900 tokens in all`, if there is more than one.
    pub fn in_words(&self) -> Option<String> {
        let Cost { count, wall_ms, usage } = Some(self.total()).filter(|total| total.count > 1)?;
        let partial = match self.runs().filter(|run| run.summary.ending.is_none()).count() {
            0 => String::new(),
            partial => format!(" ({partial} partial)"),
        };
        let spent = describe::token_count(Tokens { total: usage.total, partial: false });
        let and = if spent.is_empty() { "" } else { " and " };
        Some(format!("{count}{partial}, {}{and}{spent} in all", describe::time(wall_ms)))
    }

    /// Gives `data` its `visits`, `nodes`, `lives` and `total`.
    pub fn add_to(&self, data: &mut Value) {
        let (mut visits, mut nodes) = (Vec::new(), BTreeMap::<&str, Cost>::new());
        for (life, run) in (1..).zip(self.runs()) {
            // What was carried is listed under the life that paid for it.
            for visit in run.summary.visits.nested().into_iter().filter(|one| !one.is_carried()) {
                let wall_ms = describe::milliseconds(Some(visit.started_at), visit.ended_at);
                let wall_ms = wall_ms.unwrap_or(0);
                nodes.entry(&visit.node).or_default().add(wall_ms, visit.usage);
                visits.push(visit_row(visit, life, wall_ms));
            }
        }
        let nodes = nodes.into_iter().map(|(node, Cost { count, wall_ms, usage })| {
            json!({ "node": node, "visits": count, "wallMs": wall_ms, "usage": usage })
        });
        let Cost { wall_ms, usage, .. } = self.total();
        data["visits"] = visits.into();
        data["nodes"] = nodes.collect();
        data["lives"] = self.runs().map(life_row).collect();
        data["total"] = json!({ "wallMs": wall_ms, "usage": usage });
    }
}

#[derive(Default)]
struct Cost {
    count: usize,
    wall_ms: i64,
    usage: Usage,
}

impl Cost {
    fn add(&mut self, wall_ms: i64, usage: Usage) {
        self.count += 1;
        self.wall_ms = self.wall_ms.saturating_add(wall_ms);
        self.usage.add(usage);
    }
}

/// A life that never ended counts up to its last event.
fn wall_ms(run: &Run) -> i64 {
    describe::milliseconds(run.summary.started_at, run.entries.last().map(|last| last.ts))
        .unwrap_or(0)
}

fn visit_row(visit: &VisitSummary, life: u64, wall_ms: i64) -> Value {
    let mut row = json!({
        "path": visit.path,
        "node": visit.node,
        "kind": visit.kind,
        "life": life,
        "ok": !visit.has_failed(),
        "wallMs": wall_ms,
        "usage": visit.usage,
    });
    if let Some(agent) = visit.end.as_ref().and_then(|end| end.agent.as_deref()) {
        row["agent"] = agent.into();
    }
    row
}

fn life_row(run: &Run) -> Value {
    let summary = &run.summary;
    let end = match summary.ending.as_ref().map(|ending| ending.cause) {
        Some(Cause::Success) => "ok",
        Some(_) if !summary.was_stopped => "failed",
        _ => "interrupted",
    };
    let mut row = json!({
        "run": run.id,
        "startedAt": summary.started_at,
        "wallMs": wall_ms(run),
        "usage": summary.usage,
        "end": end,
    });
    if summary.ending.is_none() {
        row["partial"] = true.into();
    }
    row
}
