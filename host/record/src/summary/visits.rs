//! The table of a run's visits.

use std::collections::{BTreeMap, HashMap};

use super::flow_visit::CountedWork;
use super::{FlowVisit, VisitSummary};
use crate::event::{Attempt, Entry};

/// A path can be a stranger's, and each of its segments costs a look-up.
const MAX_SEGMENTS: usize = 256;

#[derive(Default)]
pub struct Visits {
    all: Vec<VisitSummary>,
    /// Each visit's position in `all`, by its path and then by its repeat.
    positions: HashMap<String, BTreeMap<u32, usize>>,
    /// The positions of a flow's visits, in the order they ended.
    ended: Vec<usize>,
}

impl Visits {
    /// Every visit, in the order of their first events.
    pub fn iter(&self) -> impl Iterator<Item = &VisitSummary> {
        self.all.iter()
    }

    pub fn get(&self, at: &Attempt) -> Option<&VisitSummary> {
        self.all.get(self.position(&at.stage, at.repeat)?)
    }

    /// A flow's visits that have ended, in the order they ended.
    pub fn ended(&self) -> impl Iterator<Item = &FlowVisit> {
        self.ended.iter().filter_map(|&position| self.all[position].flow.as_ref())
    }

    /// A flow's visits that have ended, each followed by those inside it. Branches come in the
    /// order they ended.
    pub fn nested(&self) -> Vec<&FlowVisit> {
        let mut visits: Vec<_> = self.ended().collect();
        let mut last_end = HashMap::new();
        for (position, visit) in self.ended().enumerate() {
            last_end.extend(around(&visit.path).map(|outer| (outer, position)));
        }
        visits.sort_by_cached_key(|visit| {
            Vec::from_iter(around(&visit.path).map(|outer| last_end.get(outer).copied()))
        });
        visits
    }

    /// Adds the event on `line` of the record, and returns the visit that it belongs to.
    pub(super) fn add(&mut self, at: &Attempt, entry: &Entry, line: usize) -> &mut VisitSummary {
        let position = self.position(&at.stage, at.repeat).unwrap_or_else(|| self.open(at));
        self.all[position].add(entry, line);
        if let Some(visit) = &mut self.all[position].flow {
            let was_open = visit.end.is_none();
            visit.add(entry);
            if was_open && visit.end.is_some() {
                self.ended.push(position);
            }
            if let Some(work) = CountedWork::of(&entry.event) {
                self.count_outwards(&at.stage, work);
            }
        }
        &mut self.all[position]
    }

    fn position(&self, path: &str, repeat: Option<u32>) -> Option<usize> {
        self.positions.get(path)?.get(&repeat.unwrap_or(1)).copied()
    }

    fn open(&mut self, at: &Attempt) -> usize {
        let position = self.all.len();
        let repeats = self.positions.entry(at.stage.clone()).or_default();
        repeats.insert(at.repeat.unwrap_or(1), position);
        self.all.push(VisitSummary::new(at));
        position
    }

    fn count_outwards(&mut self, path: &str, work: CountedWork) {
        for outer in around(path) {
            if let Some(position) = self.position(outer, None)
                && let Some(visit) = &mut self.all[position].flow
            {
                visit.count(work);
            }
        }
    }
}

/// The paths around `path`, and then `path` itself: `a`, `a#2` and `a#2/b` for `a#2/b`.
fn around(path: &str) -> impl Iterator<Item = &str> {
    let ends = path.match_indices(['/', '#', '[']).take(MAX_SEGMENTS);
    ends.map(|(end, _)| &path[..end]).chain([path])
}
