//! Reads a `skills/` folder.

use std::sync::Arc;

use lockgate_source::{Code, noted};

use super::AssemblyLoader;
use crate::document::skill_description;
use crate::graph::{Skill, Skills};
use crate::snapshot::SnapshotEntry;

impl<'a> AssemblyLoader<'a> {
    /// The skills of the `skills/` among `entries`, over those from `around` it.
    pub(super) fn skills(
        &mut self,
        entries: &[&SnapshotEntry],
        around: &Skills,
        source: &'static str,
    ) -> Skills {
        let mut skills = around.clone();
        let Some(folder) = entries.iter().find(|entry| entry.name == "skills") else {
            return skills;
        };
        for entry in self.folders_in(folder, "skill") {
            if let Some(description) = self.skill(entry) {
                let skill = Skill { description, path: entry.path.clone(), source };
                Arc::make_mut(&mut skills).insert(entry.name.clone(), skill);
            }
        }
        skills
    }

    fn skill(&mut self, folder: &SnapshotEntry) -> Option<String> {
        for (path, _) in self.snapshot.files_under(&folder.path) {
            if path.ends_with("/ASSEMBLY.md") {
                self.refuse(
                    Code::EntryUnknown,
                    path,
                    "An assembly cannot hold another. Remove it.",
                );
            }
        }
        let entries = self.snapshot.entries(&folder.path);
        let Some(entry) =
            entries.iter().find(|entry| entry.name == "SKILL.md" && !entry.is_folder())
        else {
            self.refuse(Code::SkillInvalid, &folder.path, "A skill needs a SKILL.md. Add one.");
            return None;
        };
        noted(skill_description(&entry.path, &entry.file()?.bytes), self.diagnostics)
    }

    /// The folders in `holder`, which must hold at least one and nothing else.
    pub(super) fn folders_in(
        &mut self,
        holder: &SnapshotEntry,
        each: &str,
    ) -> Vec<&'a SnapshotEntry> {
        let layout = format!("{}/ holds one folder for each {each}", holder.name);
        let entries = self.snapshot.entries(&holder.path);
        if !holder.is_folder() {
            self.refuse_entry(holder, &format!("It must be a folder: {layout}"), &[]);
        } else if entries.is_empty() {
            self.refuse(Code::FolderEmpty, &holder.path, format!("It holds no {each}. Add one."));
        }
        let (folders, files): (Vec<&SnapshotEntry>, Vec<&SnapshotEntry>) =
            entries.into_iter().partition(|entry| entry.is_folder());
        files.into_iter().for_each(|file| self.refuse_entry(file, &layout, &[]));
        folders
    }
}
