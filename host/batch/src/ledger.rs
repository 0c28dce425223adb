//! What the starts of one batch have done: its file of results, and a journal of the runs that they began.
//!
//! A run is in the journal before any model is called for it, so a later start can find each run
//! that has no result yet.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use lockgate_record::sha256_of;
use lockgate_runtime::{Home, StartError};
use lockgate_source::{Code, Diagnostic};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::items::Item;
use crate::results::{ItemResult, read_results};

const JOURNALS_FOLDER: &str = "batches";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JournalLine {
    /// The name that the batch has on other machines.
    Named(String),
    Started {
        id: String,
        fingerprint: String,
        run: String,
    },
    /// The item's result was written.
    Ended {
        id: String,
        cost: f64,
    },
    /// An item's result was taken out, for it to be done afresh. Its cost still counts.
    Withdrawn {
        id: String,
        cost: f64,
    },
}

struct Finished {
    fingerprint: String,
    is_success: bool,
    cost: f64,
}

pub struct Ledger {
    path: PathBuf,
    results: Mutex<File>,
    /// Its lock keeps a second start out.
    journal: Mutex<File>,
    finished: HashMap<String, Finished>,
    /// The fingerprint and the id of each run of the items that have no result, the oldest first.
    cut: HashMap<String, Vec<(String, String)>>,
    withdrawn_dollars: f64,
    /// How often each item has been withdrawn.
    withdrawals: HashMap<String, u32>,
    name: Option<String>,
}

impl Ledger {
    /// Opens the results at `path`, which are made if there are none.
    pub fn open(path: &Path, home: &Home) -> Result<Self, StartError> {
        let cannot_write = || format!("the results cannot be kept in {}", path.display());
        let is_new = !path.exists();
        let results = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .with_context(cannot_write)?;
        let (path, journal) = open_journal(path, &results, home).with_context(cannot_write)?;
        if journal.try_lock().is_err() {
            return Err(StartError::Unfit(format!(
                "Another batch is writing to {}.",
                path.display()
            )));
        }
        let mut finished = HashMap::new();
        let whole_bytes = read_results(&path, |result, _| {
            let done = Finished {
                is_success: result.is_success(),
                cost: result.cost.unwrap_or(0.0),
                fingerprint: result.fingerprint,
            };
            finished.insert(result.id.to_string(), done);
            Ok(())
        })?;
        let mut ledger = Self {
            path,
            results: results.into(),
            journal: journal.into(),
            finished,
            cut: HashMap::new(),
            withdrawn_dollars: 0.0,
            withdrawals: HashMap::new(),
            name: None,
        };
        ledger
            .recover(whole_bytes, is_new)
            .context("the batch's files cannot be read or written")?;
        Ok(ledger)
    }

    fn recover(&mut self, whole_bytes: u64, is_new: bool) -> io::Result<()> {
        let journal = &*self.journal.get_mut();
        let was_cut_off = self.results.get_mut().metadata()?.len() > whole_bytes;
        self.results.get_mut().set_len(whole_bytes)?;
        end_last_line(self.results.get_mut())?;
        if is_new {
            // Whoever removes the results means to start over.
            journal.set_len(0)?;
        }
        let mut ended = HashMap::new();
        for line in BufReader::new(journal).split(b'\n') {
            match serde_json::from_slice(&line?) {
                Ok(JournalLine::Started { id, fingerprint, run }) => {
                    self.cut.entry(id).or_default().push((fingerprint, run))
                }
                Ok(JournalLine::Ended { id, cost }) => _ = ended.insert(id, cost),
                Ok(JournalLine::Withdrawn { id, cost }) => {
                    ended.remove(&id);
                    self.cut.remove(&id);
                    *self.withdrawals.entry(id).or_default() += 1;
                    self.withdrawn_dollars += cost;
                }
                Ok(JournalLine::Named(name)) => self.name = Some(name),
                // It was cut off as it was written, so nothing was done on the strength of it.
                Err(_) => {}
            }
        }
        self.cut.retain(|id, _| !self.finished.contains_key(id));
        end_last_line(journal)?;
        // Whoever takes out a line means that item to be done afresh, but a crash means nothing.
        ended.retain(|id, _| !was_cut_off && !self.finished.contains_key(id));
        ended.into_iter().try_for_each(|(id, cost)| self.withdraw(id, cost))
    }

    fn withdraw(&mut self, id: String, cost: f64) -> io::Result<()> {
        self.finished.remove(&id);
        self.cut.remove(&id);
        *self.withdrawals.entry(id.clone()).or_default() += 1;
        self.withdrawn_dollars += cost;
        append(&self.journal, &JournalLine::Withdrawn { id, cost })
    }

    /// Readies the ledger for a start of `workflow` on `items`, which are those of `file`. A refusal
    /// takes no result out.
    pub fn take_on(
        &mut self,
        items: &[Item],
        workflow: &str,
        file: &Path,
        retry_failed: bool,
    ) -> Result<(), StartError> {
        self.check_unchanged(items, workflow, file, retry_failed).map_err(StartError::Refused)?;
        if retry_failed {
            self.withdraw_failed(items).context("the failed items' results cannot be taken out")?;
        }
        Ok(())
    }

    /// Takes out the results of those `items` that failed, so that they are to do again.
    fn withdraw_failed(&mut self, items: &[Item]) -> io::Result<()> {
        let count = self.finished.len();
        for id in items.iter().map(|item| item.id.to_string()) {
            if let Some(cost) = self.finished.get(&id).filter(|it| !it.is_success).map(|it| it.cost)
            {
                self.withdraw(id, cost)?;
            }
        }
        if self.finished.len() == count {
            return Ok(());
        }
        let draft = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
        let mut kept = BufWriter::new(draft.as_file());
        let keep = |result: ItemResult, line: &[u8]| match self
            .finished
            .contains_key(&result.id.to_string())
        {
            true => kept.write_all(line),
            false => Ok(()),
        };
        read_results(&self.path, keep).map_err(|fault| io::Error::other(fault.sentence))?;
        kept.into_inner()?.sync_all()?;
        fs::set_permissions(draft.path(), self.path.metadata()?.permissions())?;
        draft.persist(&self.path)?;
        *self.results.get_mut() = File::options().append(true).open(&self.path)?;
        Ok(())
    }

    /// Refuses each of the first `items` whose id has a result of other work. `file` has the items.
    /// With `retry_failed` a failed item may have changed, since its result is about to be taken out.
    fn check_unchanged(
        &self,
        items: &[Item],
        workflow: &str,
        file: &Path,
        retry_failed: bool,
    ) -> Result<(), Vec<Diagnostic>> {
        let has_changed = |item: &&Item| {
            self.finished
                .get(&item.id.to_string())
                .filter(|it| it.is_success || !retry_failed)
                .is_some_and(|it| it.fingerprint != item.fingerprint(workflow))
        };
        let sentence = "Its id has a result already, of another item, workflow or --model. Give it a new id, \
            take its line out of the results, or name another --out.";
        let fault = |item: &Item| {
            Diagnostic::new(Code::RequestInvalid, file.to_string_lossy(), sentence)
                .at_line(Some(item.line))
        };
        let faults = Vec::from_iter(items.iter().filter(has_changed).take(20).map(fault));
        if faults.is_empty() { Ok(()) } else { Err(faults) }
    }

    /// A name that no other batch has, and that each start of this one gets again.
    pub fn name(&mut self) -> io::Result<String> {
        if self.name.is_none() {
            let name = uuid::Uuid::new_v4().to_string();
            append(&self.journal, &JournalLine::Named(name.clone()))?;
            self.journal.get_mut().sync_all()?;
            self.name = Some(name);
        }
        Ok(self.name.clone().unwrap_or_default())
    }

    /// A hash that stands for the work on `item`, until the item changes or is to be done afresh.
    pub fn key_of(&self, item: &Item, workflow: &str) -> String {
        let id = item.id.to_string();
        let all = serde_json::json!([id, item.fingerprint(workflow), self.withdrawals.get(&id)]);
        format!("{:.32}", sha256_of(all.to_string().as_bytes()).unwrap_or_default())
    }

    /// Whether `item` succeeded in an earlier start, or `None` if it is still to do.
    pub fn earlier_success(&self, item: &Item) -> Option<bool> {
        Some(self.finished.get(&item.id.to_string())?.is_success)
    }

    /// What the results of earlier starts cost, in US dollars.
    pub fn earlier_dollars(&self) -> f64 {
        self.withdrawn_dollars + self.finished.values().map(|it| it.cost).sum::<f64>()
    }

    /// The ids of all the runs that earlier starts began, and that no result accounts for.
    pub(crate) fn cut_runs(&self) -> impl Iterator<Item = &str> {
        self.cut.values().flatten().map(|(_, run)| run.as_str())
    }

    /// Those of them that are of `item` as it is now, the oldest first.
    pub(crate) fn cut_runs_of(&self, item: &Item, fingerprint: &str) -> impl Iterator<Item = &str> {
        let all = self.cut.get(&item.id.to_string()).into_iter().flatten();
        all.filter(move |(then, _)| then == fingerprint).map(|(_, run)| run.as_str())
    }

    pub(crate) fn note_start(
        &self,
        id: String,
        fingerprint: String,
        run: String,
    ) -> io::Result<()> {
        append(&self.journal, &JournalLine::Started { id, fingerprint, run })
    }

    pub fn add(&self, result: &ItemResult) -> io::Result<()> {
        append(&self.results, result)?;
        let (id, cost) = (result.id.to_string(), result.cost.unwrap_or(0.0));
        append(&self.journal, &JournalLine::Ended { id, cost })
    }
}

/// Returns the real path of the results, and their journal.
fn open_journal(path: &Path, results: &File, home: &Home) -> anyhow::Result<(PathBuf, File)> {
    ensure!(results.metadata()?.is_file(), "it is not a regular file");
    let path = path.canonicalize()?;
    home.create()?;
    let folder = home.root.join(JOURNALS_FOLDER);
    fs::create_dir_all(&folder)?;
    let journal = folder.join(sha256_of(path.as_os_str().as_encoded_bytes())? + ".jsonl");
    Ok((path, File::options().read(true).append(true).create(true).open(journal)?))
}

fn end_last_line(mut file: &File) -> io::Result<()> {
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    if last == [b'\n'] { Ok(()) } else { file.write_all(b"\n") }
}

/// A line is written whole or not at all, so that a full disk leaves none in the middle of another.
fn append(file: &Mutex<File>, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    let mut file = file.lock();
    let size = file.metadata()?.len();
    file.write_all(&line).or_else(|error| file.set_len(size).and(Err(error)))
}
