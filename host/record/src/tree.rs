//! A run and its child runs, each with its own summary.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use lockgate_assembly::MAX_SUBFLOW_CALLS;

use crate::checks::{CheckRun, CheckSource, CheckVerdict};
use crate::event::{Cause, Entry, HookKind};
use crate::lineage::{ChildLink, ChildRun};
use crate::read::Run;
use crate::summary::{Summary, VisitSummary};

#[derive(Default)]
pub struct RunTree {
    /// The summary of this run alone. It leaves out what the children spent.
    pub summary: Summary,
    /// The way from the root run to this one.
    pub lineage: Vec<ChildLink>,
    /// The child runs, by their folders.
    children: HashMap<String, RunTree>,
    /// Each visit's events, by its stage's folder. A tree that follows a live run keeps none.
    entries: HashMap<String, Vec<Entry>>,
}

impl RunTree {
    /// Reads the children of a stored run, and makes the tree of them all.
    pub fn read(run: &Run) -> Self {
        let mut root = Self::default();
        root.fill(run, &mut HashSet::new());
        root
    }

    /// Adds the next event of the live run that `lineage` leads to.
    pub fn add(&mut self, lineage: &[ChildLink], entry: &Entry) {
        let run = lineage.iter().try_fold(self, |run, child| run.children.get_mut(&child.folder));
        if let Some(run) = run {
            run.add_own(entry);
        }
    }

    /// This run's directory, relative to the root run's.
    pub fn path(&self) -> PathBuf {
        self.lineage.iter().map(|child| &child.folder).collect()
    }

    pub fn child(&self, call: &ChildRun) -> Option<&Self> {
        self.children.get(&call.link.folder)
    }

    /// The events of a stored run's visit. A carried stage's are from the run that did the work.
    pub fn entries_of(&self, visit: &VisitSummary) -> &[Entry] {
        self.entries.get(&visit.at.stage_folder()).map_or(&[], Vec::as_slice)
    }

    /// The visit that the run failed at, and its run. A fan-out's failure is followed into its item.
    pub fn failed_visit(&self) -> Option<(&Self, &VisitSummary)> {
        let visit = self.summary.visits.get(self.summary.failed_at.as_ref()?)?;
        let is_failed_item = |call: &&ChildRun| visit.failed_item.as_ref() == Some(&call.link.item);
        let item = visit.calls.iter().find(is_failed_item).and_then(|call| self.child(call));
        item.and_then(Self::failed_visit).or(Some((self, visit)))
    }

    /// The check, hook or program whose answer ended the stage of `visit`, if one did.
    pub fn failed_check(&self, visit: &VisitSummary) -> Option<CheckRun<'_>> {
        let cause = self.summary.stage(&visit.at)?.ending.as_ref()?.cause;
        let is_verdict = matches!(cause, Cause::Exhausted | Cause::Rejected | Cause::Blocked);
        // A flow has no gates, and its checks fail nothing by saying no.
        if !is_verdict || self.summary.is_of_flow_file() {
            return None;
        }
        self.entries_of(visit).iter().filter_map(CheckRun::of).rfind(|check| {
            check.verdict() != CheckVerdict::Passed
                && check.source != CheckSource::Hook(&HookKind::Failure)
        })
    }

    fn add_own(&mut self, entry: &Entry) {
        self.summary.add(entry);
        if let Some(ChildRun { link, .. }) = ChildRun::started_by(entry) {
            let folder = link.folder.clone();
            let lineage = [&self.lineage[..], &[link]].concat();
            self.children.insert(folder, Self { lineage, ..Self::default() });
        }
    }

    /// `seen` has the folders that were read, since many records can name the same one.
    fn fill(&mut self, run: &Run, seen: &mut HashSet<PathBuf>) {
        // The run's own summary may count its children in, so its events are folded again.
        run.entries.iter().for_each(|entry| self.add_own(entry));
        for visit in run.summary.visits.iter() {
            let entries = run.entries_of_visit(visit).unwrap_or_default();
            self.entries.insert(visit.at.stage_folder(), entries);
        }
        if self.lineage.len() as u64 >= MAX_SUBFLOW_CALLS {
            return;
        }
        for (call, folder) in run.child_folders() {
            let folder = folder.filter(|folder| seen.insert(folder.clone()));
            if let Some((child, folder)) = self.children.get_mut(&call.link.folder).zip(folder) {
                child.fill(&Run::read_alone(&folder), seen);
            }
        }
    }
}
