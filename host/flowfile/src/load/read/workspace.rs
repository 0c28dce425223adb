//! Reads `check` and `commit`, which act on the workspace without an agent.

use std::path::{Component, Path};
use std::time::Duration;

use lockgate_source::Code;

use super::{FlowReader, YamlKey};
use crate::schema::SchemaKind;
use crate::{Kind, Schema};

const CHECK_TIME: Duration = Duration::from_mins(2);

impl FlowReader<'_, '_> {
    pub(super) fn check(&mut self, node: &YamlKey, main: &YamlKey) -> Option<Kind> {
        let timeout = self.timeout(node).unwrap_or(CHECK_TIME);
        let script = self.text(main)?;
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(&script).components().all(stays) {
            return self.wrong(main, "a path from the top of the workspace, without `..`");
        }
        Some(Kind::Check { script, timeout })
    }

    pub(super) fn commit(&mut self, node: &YamlKey, main: &YamlKey) -> Option<Kind> {
        self.note_commit(main, &node.at);
        let fits = |it: &Schema| it.is_textual() && !matches!(it.kind(), SchemaKind::Enum(_));
        Some(Kind::Commit { message: self.address_of(main, "a text", fits)?.0 })
    }

    /// Notes that the commit at `address` writes, and refuses it at `key` if it is inside a copy.
    pub(super) fn note_commit(&mut self, key: &YamlKey, address: &str) {
        self.notes.writers.push(format!("the commit `{address}`"));
        if let Some(block) = self.around.iter().find(|block| block.copies) {
            let message = format!("This would commit in a copy. Commit after `{}`.", block.id);
            self.report_at(key, Code::CommitInCopies, message);
        }
    }
}
