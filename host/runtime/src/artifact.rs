//! The files that pass from one stage to the next.

use std::sync::Arc;

use lockgate_record::Kept;
use lockgate_sandbox::fs::File;

/// A request or a sealed output, on its way to a stage's `$INPUT`.
#[derive(Clone)]
pub(crate) struct Artifact {
    /// Its name in `$INPUT`, without the extension.
    pub name: String,
    pub kept: Kept,
    pub file: Arc<File>,
}

impl Artifact {
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn file_name(&self) -> String {
        format!("{}.{}", self.name, self.kept.extension())
    }
}
