//! A flow that has been launched, with all that its run reads.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use lockgate_assembly::{Edition, Program};
use lockgate_flowfile::Checked;
use lockgate_record::ImageKind;
use lockgate_sandbox::fs::File;
use lockgate_workspace::Repository;
use serde_json::Value;

use super::check_programs::kept_path;
use super::input::image_mention;
use super::reuse::PriorVisits;
use super::settings::FlowSettings;

/// The folder in a run's directory that has its copy of the flow's files.
pub(crate) const SOURCES_FOLDER: &str = "sources";

pub(crate) struct FlowJob {
    pub checked: Checked,
    /// The rules that its checks run under.
    pub edition: Edition,
    pub input: Value,
    /// The input's file, if it is an image.
    pub image: Option<(ImageKind, Arc<File>)>,
    pub workspace: Option<PathBuf>,
    pub(crate) repository: Option<Repository>,
    /// The commit that `diff` starts from, if it is not `HEAD`.
    pub base: Option<String>,
    pub model: Option<String>,
    pub settings: FlowSettings,
    /// The checks' programs as they were at launch, by their paths in the flow.
    pub checks: BTreeMap<String, Program>,
    pub prior: Option<PriorVisits>,
}

impl FlowJob {
    /// What the run keeps, by its path in the run's sources.
    pub fn sources(&self) -> impl Iterator<Item = (String, &[u8])> {
        let checks =
            self.checks.iter().map(|(script, program)| (kept_path(script), &*program.file.bytes));
        self.checked.sources.iter().map(|(path, bytes)| (path.clone(), &**bytes)).chain(checks)
    }

    /// The name and the file of the input, if that is an image and `text` has its value.
    pub fn image_named_in(&self, text: &str) -> Option<(String, &File)> {
        let (kind, file) =
            self.image.as_ref().filter(|(kind, _)| text.contains(&image_mention(*kind)))?;
        Some((format!("request.{}", kind.extension), file))
    }

    pub fn repository(&self) -> anyhow::Result<&Repository> {
        self.repository.as_ref().context("the workspace is not in a git repository")
    }
}
