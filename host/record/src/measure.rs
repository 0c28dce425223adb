//! The visits of a flow file's run, each with what it cost.

use std::collections::HashMap;

use serde::Serialize;

use crate::{Entry, Event, EventTime, VisitEnd};

/// A path can be a stranger's, and each of its segments costs a look-up.
const MAX_SEGMENTS: usize = 256;

/// The models' replies, and the tokens that were reported for them.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub replies: u64,
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub total: u64,
}

impl Usage {
    pub(crate) fn of(event: &Event) -> Self {
        let Event::Turn(turn) = event else { return Self::default() };
        let Some(counts) = turn.usage else { return Self { replies: 1, ..Self::default() } };
        let crate::TokenCounts { input, output, cache_read, cache_write, total } = counts;
        Self { replies: 1, input, output, cache_read, cache_write, total }
    }

    pub fn add(&mut self, more: Self) {
        self.replies = self.replies.saturating_add(more.replies);
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.total = self.total.saturating_add(more.total);
    }
}

pub struct VisitSummary {
    pub path: String,
    pub node: String,
    pub kind: String,
    pub started_at: EventTime,
    pub ended_at: Option<EventTime>,
    pub end: Option<VisitEnd>,
    /// With that of the visits inside it, and without that of subagents.
    pub usage: Usage,
    /// The length of a map's list.
    pub items: usize,
    /// Whether it is a check whose script said no, which is not a failure.
    pub is_red: bool,
    has_carried: bool,
    has_worked: bool,
}

impl VisitSummary {
    /// Whether all its work was done by an earlier run.
    pub fn is_carried(&self) -> bool {
        self.has_carried && !self.has_worked
    }

    pub fn has_failed(&self) -> bool {
        self.end.as_ref().is_some_and(|end| !end.ok)
    }
}

#[derive(Default)]
pub struct Visits {
    by_path: HashMap<String, VisitSummary>,
    /// Their paths, in the order they ended.
    ended: Vec<String>,
}

impl Visits {
    pub fn get(&self, path: &str) -> Option<&VisitSummary> {
        self.by_path.get(path)
    }

    /// In the order they ended.
    pub fn ended(&self) -> impl Iterator<Item = &VisitSummary> {
        self.ended.iter().filter_map(|path| self.get(path))
    }

    /// Those that ended, each followed by all that it holds. Branches go by when they ended.
    pub fn nested(&self) -> Vec<&VisitSummary> {
        let mut last_end = HashMap::new();
        for (position, path) in self.ended.iter().enumerate() {
            last_end.extend(around(path).map(|outer| (outer, position)));
        }
        let mut visits: Vec<_> = self.ended().collect();
        visits.sort_by_cached_key(|visit| {
            Vec::from_iter(around(&visit.path).map(|outer| last_end.get(outer).copied()))
        });
        visits
    }

    pub(crate) fn add(&mut self, path: &str, entry: &Entry) {
        if let Event::VisitStart(start) = &entry.event {
            self.by_path.entry(path.into()).or_insert_with(|| VisitSummary {
                path: path.into(),
                node: start.node.clone(),
                kind: start.kind.clone(),
                started_at: entry.ts,
                ended_at: None,
                end: None,
                usage: Usage::default(),
                items: 0,
                is_red: false,
                has_carried: false,
                has_worked: false,
            });
        }
        let Some(visit) = self.by_path.get_mut(path) else { return };
        match &entry.event {
            Event::VisitEnd(end) if visit.end.is_none() => {
                (visit.end, visit.ended_at) = (Some(end.clone()), Some(entry.ts));
                self.ended.push(path.into());
            }
            Event::MapItems { items } => visit.items = items.len(),
            Event::Check { check, exit, .. } if check == "check" => visit.is_red = *exit != Some(0),
            Event::Turn(_) => self.outwards(path, |visit| visit.usage.add(Usage::of(&entry.event))),
            Event::StageStart(_) => self.outwards(path, |visit| visit.has_worked = true),
            Event::StageCarried { .. } => self.outwards(path, |visit| visit.has_carried = true),
            _ => {}
        }
    }

    /// Changes the visit at `path`, and each that holds it.
    fn outwards(&mut self, path: &str, change: impl Fn(&mut VisitSummary)) {
        for outer in around(path) {
            self.by_path.get_mut(outer).into_iter().for_each(&change);
        }
    }
}

/// `a`, `a#2`, `a#2/b`, `a#2/b[1]` and `a#2/b[1]/c`, for the last of those.
fn around(path: &str) -> impl Iterator<Item = &str> {
    let ends = path.match_indices(['/', '#', '[']).take(MAX_SEGMENTS);
    ends.map(|(end, _)| &path[..end]).chain([path])
}
