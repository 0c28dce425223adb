//! What the runs of one batch share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use lockgate_workspace::ProviderKeys;
use parking_lot::Mutex;
use walkdir::WalkDir;

use crate::server::Server;

/// Why a batch takes no more work. Its runs stop before their next request to a model.
#[derive(Clone, Debug, PartialEq)]
pub enum BatchHalt {
    /// The runs together have passed this many dollars.
    Spent(f64),
    /// A provider has turned down its key or has no quota left, in these words.
    Provider(String),
}

#[derive(Default)]
pub(crate) struct BatchState {
    /// Each provider's server, by the provider's name.
    pub servers: tokio::sync::Mutex<BTreeMap<String, Arc<Server>>>,
    /// A key that a command has given is withheld from every run that uses its server.
    pub keys: ProviderKeys,
    pub most_dollars: Option<f64>,
    pub dollars: Mutex<f64>,
    pub halt: OnceLock<BatchHalt>,
    /// The hash of the workflow, and a run's copy of it.
    pub sources: Mutex<Option<(String, PathBuf)>>,
}

impl BatchState {
    pub fn spend(&self, dollars: f64) {
        let mut spent = self.dollars.lock();
        *spent += dollars;
        // A sum that falls short only by rounding has reached the limit.
        if let Some(most) = self.most_dollars.filter(|most| *spent > most - 1e-9) {
            self.halt.get_or_init(|| BatchHalt::Spent(most));
        }
    }

    /// Makes `copy` a folder of hard links to an earlier run's copy of the workflow that has `hash`. If
    /// there is none, or no link can be made, `write` makes the folder, which later runs then link to.
    pub fn share_sources(
        &self,
        hash: String,
        copy: &Path,
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let earlier = self.sources.lock().clone().filter(|(known, _)| *known == hash);
        if let Some((_, earlier)) = earlier {
            match link_all(&earlier, copy) {
                Ok(()) => return Ok(()),
                Err(_) if copy.exists() => fs::remove_dir_all(copy)?,
                Err(_) => {}
            }
        }
        write().map(|()| *self.sources.lock() = Some((hash, copy.into())))
    }
}

fn link_all(from: &Path, to: &Path) -> io::Result<()> {
    WalkDir::new(from).into_iter().try_for_each(|entry| {
        let entry = entry?;
        let path = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(path)
        } else {
            fs::hard_link(entry.path(), path)
        }
    })
}
