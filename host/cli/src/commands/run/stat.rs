//! `run diff --stat`.

use lockgate_record::ViewChange;
use lockgate_workspace::{Changes, PatchLine, PatchSink};

use crate::error::Error;
use crate::json::run::FileStat;
use crate::text::{self, counted};

/// Counts the lines of a patch, for each of its files.
#[derive(Default)]
struct Stat(Vec<FileStat>);

impl PatchSink for Stat {
    fn start(&mut self, change: &ViewChange) {
        self.0.extend(
            change
                .is_of_file()
                .then(|| FileStat { path: change.path.clone(), ..FileStat::default() }),
        );
    }

    fn line(&mut self, kind: PatchLine, _: &str) -> std::io::Result<()> {
        if let Some(file) = self.0.last_mut() {
            file.added += u64::from(kind == PatchLine::Added);
            file.removed += u64::from(kind == PatchLine::Removed);
            file.binary |= kind == PatchLine::Binary;
        }
        Ok(())
    }
}

pub fn of(changes: &Changes, shown: &[ViewChange]) -> Result<Vec<FileStat>, Error> {
    let mut stat = Stat::default();
    let lacking = changes.write_patch(shown, &mut stat).map_err(Error::io)?;
    if let Some(path) = lacking.first() {
        let message = format!("the run's copy of {} is missing or damaged", text::one_line(path));
        return Err(Error::integrity("content-missing", message));
    }
    Ok(stat.0)
}

pub fn text(files: &[FileStat]) -> String {
    let rows = files.iter().map(|FileStat { path, added, removed, binary }| {
        [path.clone(), if *binary { "binary".into() } else { format!("+{added} -{removed}") }]
    });
    let added: u64 = files.iter().map(|file| file.added).sum();
    let removed: u64 = files.iter().map(|file| file.removed).sum();
    format!("{}\n{} changed, +{added} -{removed}", text::table(rows), counted(files.len(), "file"))
}
