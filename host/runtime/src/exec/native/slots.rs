//! What a native command is given of its caller's slots, and what the journal says of that.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use lockgate_record::{NativeCall, RecordedStage, WORKSPACE, sha256_of};
use lockgate_sandbox::fs::{
    ALL_BELOW, Difference, FsError, LowerListing, Mount, Overlay, PathVersion,
};
use parking_lot::Mutex;
use serde_json::json;

use super::Request;
use crate::exec::slots::{Role, Slots};
use crate::native::{SlotView, names_path};

/// A gate's or a hook's own script is there only for a command that names it. The agent's tests, which
/// a gate may run, cannot read it then.
const SCRIPT_FOLDER: &str = "/script";

/// What the native calls of one stage share.
#[derive(Default)]
pub(crate) struct StageNatives {
    /// The view and `$TMP` as they were when the stage started, by their guest paths.
    at_start: HashMap<&'static str, Arc<Overlay>>,
    /// Each shared directory is walked once for a stage, at its first call.
    lowers: Mutex<HashMap<String, Arc<LowerListing>>>,
    /// In a replay, the stored run's calls by what they were given, and the folder of their files.
    pub(super) recorded: Mutex<HashMap<String, VecDeque<NativeCall>>>,
    pub(super) recorded_in: PathBuf,
}

impl StageNatives {
    pub fn new(slots: &Slots, recorded: Option<&RecordedStage>) -> Self {
        let mut calls = HashMap::<_, VecDeque<_>>::new();
        for call in recorded.into_iter().flat_map(RecordedStage::native_calls) {
            calls.entry(call.given.clone()).or_default().push_back(call.clone());
        }
        Self {
            at_start: [(WORKSPACE, slots.view.fork()), ("/tmp", slots.tmp.fork())].into(),
            lowers: Mutex::default(),
            recorded: calls.into(),
            recorded_in: recorded.map(|stage| stage.run_folder.clone()).unwrap_or_default(),
        }
    }
}

impl Request {
    /// Lists the caller's slots as they are now, and notes that the stage has read all of them.
    pub(super) fn slots(&self) -> Result<Vec<SlotView>, FsError> {
        let is_given = |mount: &&Mount| {
            mount.at != SCRIPT_FOLDER
                || self.argv.iter().any(|word| names_path(word, SCRIPT_FOLDER))
        };
        self.call.mounts.iter().filter(is_given).map(|mount| self.slot(mount)).collect()
    }

    fn slot(&self, mount: &Mount) -> Result<SlotView, FsError> {
        let stage = &self.caller.stage;
        let mut lowers = stage.lowers.lock();
        let lower = match lowers.get(&mount.at) {
            Some(lower) => lower.clone(),
            None => mount.overlay.lower_listing(&self.abandoned)?.into(),
        };
        lowers.insert(mount.at.clone(), lower.clone());
        drop(lowers);
        let listing = mount.overlay.listing(lower.clone(), |change| self.may_see(mount, change))?;
        if mount.journaled && mount.at != "/input" {
            let at_start = stage.at_start.get(mount.at.as_str()).unwrap_or(&mount.overlay);
            self.call
                .journal
                .add_look(&format!("{}{ALL_BELOW}", mount.at), at_start.look_at_all(lower)?);
            // Another stage may have written these since this one started.
            let mounts = self.call.mount_table();
            listing
                .changes()
                .keys()
                .for_each(|path| _ = mounts.content_at(&format!("{}/{path}", mount.at)));
        }
        Ok(SlotView::new(mount.clone(), listing))
    }

    /// Whether the command is given a change that the run has made. A gate's is not given what others
    /// have put where build output goes, since that could be a test that passes.
    fn may_see(&self, mount: &Mount, Difference { path, before, after }: &Difference) -> bool {
        let is_folder = matches!(after.as_ref().or(before.as_ref()), Some(PathVersion::Folder));
        self.caller.role != Role::Gate
            || !mount.overlay.ignores(path, is_folder)
                && !path.split('/').any(|it| it == "__pycache__")
            || self.call.journal.has_written(&format!("{}/{path}", mount.at))
    }

    /// A hash of all that the command is given, by which a replay knows it.
    pub(super) fn given(&self, slots: &[SlotView]) -> std::io::Result<String> {
        let mut env = self.call.env.clone();
        // The operator's values stay out of the record, even as a hash.
        env.retain(|variable| !self.caller.run.granted.env.contains(variable));
        env.sort();
        let inputs = self.inputs.by_descriptor().into_iter();
        let inputs = inputs.map(|(number, bytes)| Ok((number, sha256_of(&*bytes)?)));
        let inputs = inputs.collect::<std::io::Result<Vec<_>>>()?;
        let files: Vec<_> = slots.iter().map(|it| (&it.mount.at, it.listing.sha256())).collect();
        let all = json!([
            self.shown_argv(),
            self.call.cwd,
            env,
            inputs,
            self.inputs.is_output_joined(),
            files
        ]);
        sha256_of(all.to_string().as_bytes())
    }
}
