//! Recording what a stage's guests read, changed, were granted and were denied.

use lockgate_record::{Change, ContentKeeper, Denial, Event, FileAccess, Grant, Hashed};
use lockgate_sandbox::fs::{self, File, Journal, Look, PathContent};

use super::stage_context::StageContext;
use crate::failure::Outcome;
use crate::files::to_record;
use crate::grants::grant_for;

impl StageContext {
    /// Ends the stage's journal, and records it. The events are written even if the changed files
    /// cannot all be kept, and the failure to keep them is returned afterwards.
    pub(super) fn record_access(&self) -> Outcome<()> {
        let journal = &self.slots.journal;
        let mut changed = Vec::new();
        let mut kept = Ok(());
        for write in journal.take_writes()? {
            if let (PathContent::File { sha256 }, Some(file)) = (&write.after, &write.file) {
                kept = kept.and_then(|()| self.keep_version(&write.path, sha256, file));
            }
            changed.push(Change {
                path: write.path,
                before: to_record(write.before),
                after: to_record(write.after),
                mode: write.mode,
            });
        }
        let saved = self.save_progress();
        if let Some(files) = files_of(journal, changed) {
            self.log.record(Event::Files(files))?;
        }
        let used = journal.grants().into_iter();
        let grants: Vec<Grant> =
            used.map(|(permission, value)| Grant { flag: grant_for(permission), value }).collect();
        if !grants.is_empty() {
            self.log.record(Event::Granted { grants })?;
        }
        let (denials, left_out) = journal.denials();
        if !denials.is_empty() {
            let denials = denials.into_iter().map(recorded_denial).collect();
            self.log.record(Event::Denied { denials, left_out })?;
        }
        kept.and(saved)
    }

    fn keep_version(&self, path: &str, sha256: &str, file: &File) -> Outcome<()> {
        let run = &self.log.run;
        if ContentKeeper::has(&run.writer, sha256) {
            return Ok(());
        }
        let _room = self.run.budget.reserve_disk(file.size())?;
        Ok(run.contents.keep(&run.writer, (path, sha256, file.size()), || Ok(file.reader()))?)
    }
}

/// What the stage did with files, or `None` if it met none. `changed` is in path order.
fn files_of(journal: &Journal, changed: Vec<Change>) -> Option<FileAccess> {
    let read: Vec<_> =
        journal.reads().into_iter().map(|(path, sha256)| Hashed { path, sha256 }).collect();
    let noticed = journal.noticed();
    let mut looked = journal.looks();
    looked.retain(|path, _| {
        !path.starts_with("/input/")
            && changed.binary_search_by(|change| change.path.cmp(path)).is_err()
    });
    if read.is_empty() && noticed.is_empty() && changed.is_empty() && looked.is_empty() {
        return None;
    }
    let in_view =
        |(path, look): (&String, &Look)| Some((path.clone(), look.in_view.as_ref()?.to_string()));
    let found = looked.iter().filter_map(in_view).collect();
    let looked = looked.into_iter().map(|(path, look)| (path, look.in_lower.to_string())).collect();
    Some(FileAccess { read, changed, looked, found, noticed })
}

fn recorded_denial(fs::DeniedAccess { target, why, allow }: fs::DeniedAccess) -> Denial {
    let allow = allow.and_then(|(permission, value)| {
        let between = if value.starts_with('-') { '=' } else { ' ' };
        Some(format!("{}{between}{}", grant_for(permission), shlex::try_quote(&value).ok()?))
    });
    Denial { target, why: why.into(), allow }
}
