//! What an agent is told exists: its skills, and whatever of the workspace `local-context` admits.

use std::collections::BTreeMap;

use lockgate_assembly::{Edition, LocalContext, Skill, loose_skill_description};
use lockgate_record::{Event, WORKSPACE};
use lockgate_sandbox::fs;
use lockgate_source::first_line_not_utf8;

use crate::exec::Slots;
use crate::failure::{Failure, Outcome};
use crate::log::StageLog;

const DOCUMENTS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const SKILL_FOLDERS: [&str; 2] = ["skills", ".claude/skills"];
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

pub(crate) struct Surroundings {
    /// The skills under `$SKILLS`, by name.
    pub skills: BTreeMap<String, Skill>,
    /// What the prompt says of the workspace.
    pub workspace: Vec<String>,
    /// The path of each `SKILL.md` of the workspace that cannot be used, and why.
    skipped_skills: Vec<(String, String)>,
}

impl Surroundings {
    /// `skills` are the agent's own, which are under `$SKILLS` already. They win over the workspace's.
    pub fn gather(
        skills: BTreeMap<String, Skill>,
        how: LocalContext,
        slots: &Slots,
        edition: Edition,
    ) -> Outcome<Self> {
        let mut surroundings = Self { skills, workspace: Vec::new(), skipped_skills: Vec::new() };
        match how {
            LocalContext::Ignore => {}
            LocalContext::Announce => surroundings.announce(slots)?,
            LocalContext::Use => surroundings.admit(slots, edition)?,
        }
        Ok(surroundings)
    }

    /// A line of the prompt for each skill.
    pub fn skill_lines(&self) -> impl Iterator<Item = String> {
        let skills = self.skills.iter();
        skills.map(|(name, it)| {
            format!("- {name}: {} (read `$SKILLS/{name}/SKILL.md`)", it.description)
        })
    }

    pub fn record_skipped(&self, log: &StageLog) -> Outcome<()> {
        for (path, reason) in self.skipped_skills.iter().cloned() {
            log.record(Event::SkillSkipped { path, reason })?;
        }
        Ok(())
    }

    fn announce(&mut self, slots: &Slots) -> Outcome<()> {
        let document =
            DOCUMENTS.iter().find(|name| slots.view.file(&in_view(slots, name)).is_some());
        self.workspace
            .extend(document.map(|name| format!("- `$PWD/{name}`: the workspace's own notes")));
        for (name, Skill { description, path, .. }) in self.workspace_skills(slots)? {
            self.workspace
                .push(format!("- `$PWD/{path}/SKILL.md`, the skill {name}: {description}"));
        }
        Ok(())
    }

    fn admit(&mut self, slots: &Slots, edition: Edition) -> Outcome<()> {
        let document =
            DOCUMENTS.iter().find_map(|name| Some((name, read(slots, name).transpose()?)));
        if let Some((name, bytes)) = document {
            let bytes = bytes?;
            if let Some(line) = first_line_not_utf8(&bytes).filter(|_| edition >= Edition::SECOND) {
                let words = format!("Line {line} of $PWD/{name} is not UTF-8. Save it as UTF-8.");
                return Err(Failure::fault(words));
            }
            let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
            self.workspace.push(text.trim_start_matches('\u{FEFF}').trim().into());
        }
        for (name, skill) in self.workspace_skills(slots)? {
            if self.skills.contains_key(&name) {
                continue;
            }
            let folder = in_view(slots, &skill.path);
            for (inside, node) in slots.view.walk(&folder)? {
                let path = format!("{folder}/{inside}");
                if let Some(file) =
                    slots.view.file(&path).filter(|_| !matches!(node, fs::FsNode::Folder { .. }))
                {
                    note_read(slots, &path, &file)?;
                    slots.skills.add(&format!("{name}/{inside}"), &file)?;
                }
            }
            self.skills.insert(name, skill);
        }
        Ok(())
    }

    /// The skills in `$PWD`, with paths relative to it. A folder without a `SKILL.md` is none.
    fn workspace_skills(&mut self, slots: &Slots) -> Outcome<BTreeMap<String, Skill>> {
        let mut skills = BTreeMap::new();
        for folder in SKILL_FOLDERS {
            for (name, _) in slots.view.list(&in_view(slots, folder)).unwrap_or_default() {
                let path = format!("{folder}/{name}");
                let file = format!("{path}/SKILL.md");
                let Some(bytes) = read(slots, &file)? else { continue };
                match loose_skill_description(&file, &bytes) {
                    Ok(description) => {
                        skills.entry(name).or_insert(Skill {
                            description,
                            path,
                            source: "workspace",
                        });
                    }
                    Err(diagnostic) => self.skipped_skills.push((file, diagnostic.sentence)),
                }
            }
        }
        Ok(skills)
    }
}

/// Reads through the view, so that its rules hold for the prompt as they do for a tool.
fn read(slots: &Slots, relative: &str) -> Outcome<Option<Vec<u8>>> {
    let path = in_view(slots, relative);
    if let Some(secret) = slots.view.secret_at(&path) {
        let why = secret.reason;
        return Err(Failure::fault(format!("$PWD/{relative} cannot go into the prompt: {why}.")));
    }
    let Some(file) = slots.view.file(&path) else { return Ok(None) };
    if file.size() > MAX_DOCUMENT_BYTES {
        return Err(Failure::fault(format!(
            "$PWD/{relative} passes local-context's limit of 1 MiB."
        )));
    }
    note_read(slots, &path, &file)?;
    Ok(Some(file.read_all()?))
}

/// A read is noted at the file's own path, as a guest's is, so that a resume can compare it.
fn note_read(slots: &Slots, path: &str, file: &fs::File) -> Outcome<()> {
    Ok(slots.journal.note_read(&format!("{WORKSPACE}/{}", slots.view.real_path(path)?), file)?)
}

fn in_view(slots: &Slots, relative: &str) -> String {
    format!("{}/{relative}", slots.workdir).trim_start_matches('/').into()
}
