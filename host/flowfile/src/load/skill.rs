//! Finds the skills that an agent declares, and reads their folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use lockgate_source::Code;

use super::agent::broken;
use crate::document::FlowDocument;
use crate::load::FlowLoader;
use crate::place::{SearchRoot, is_plain_name};
use crate::problem::{Problem, offer};
use crate::yaml::Yaml;
use crate::{Agent, Skill, limits};

pub struct Candidate {
    place: SearchRoot,
    folder: PathBuf,
    /// The skill's `SKILL.md`, as people are shown it.
    file: String,
    /// The name in the skill's file, or else its folder's name.
    name: String,
    description: Result<String, Problem>,
    hidden: bool,
}

impl Candidate {
    fn read(
        loader: &mut FlowLoader,
        place: &SearchRoot,
        shelf: &Path,
        folder_name: String,
    ) -> Option<Self> {
        let folder = shelf.join(&folder_name);
        let path = Some(folder.join("SKILL.md")).filter(|path| place.holds(path))?;
        let bytes = place.read(&path, limits::FILE_BYTES, Code::UnknownSkill);
        let bytes = bytes.and_then(|bytes| loader.count(&bytes).map(|()| bytes));
        let document = bytes.and_then(|bytes| FlowDocument::parse_described(&bytes));
        let parsed = document.as_ref().ok();
        let flag = parsed.and_then(|it| it.front.get("disable-model-invocation"));
        Some(Self {
            place: place.clone(),
            folder,
            file: place.show(&path),
            name: parsed.and_then(|it| it.line("name")).unwrap_or(folder_name),
            hidden: flag.and_then(Yaml::as_bool) == Some(true),
            description: document.and_then(|document| {
                let missing = || Problem::new(Code::UnknownSkill, "It needs a `description`.");
                document.line("description").ok_or_else(missing)
            }),
        })
    }
}

impl FlowLoader<'_> {
    pub fn skills(
        &mut self,
        agents_place: &SearchRoot,
        agent: &Agent,
        names: &[String],
    ) -> Vec<Result<Skill, Problem>> {
        if names.is_empty() {
            return Vec::new();
        }
        let mut shelves =
            vec![(agents_place, PathBuf::from(format!("agents/{}/skills", agent.name)))];
        let on_disk = self.places.iter().rev().filter(|place| place.root.is_some());
        shelves.extend(on_disk.map(|place| (place, "skills".into())));
        let read: Vec<_> = shelves.iter().map(|(place, shelf)| self.shelf(place, shelf)).collect();
        // A skill's name becomes its folder among the sources.
        let candidates: Vec<_> =
            read.iter().flat_map(|all| all.iter()).filter(|it| is_plain_name(&it.name)).collect();
        let searched: Vec<_> = shelves.iter().map(|(place, shelf)| place.show(shelf)).collect();
        let find = |name: &String| {
            candidates.iter().find(|it| it.name == *name).ok_or_else(|| {
                let known = offer(name, "The skills there", candidates.iter().map(|it| &*it.name));
                let file = &agent.file;
                let searched = searched.join(", ");
                let message = format!("{file}: No skill in {searched} is named `{name}`. {known}");
                Problem::new(Code::UnknownSkill, message)
            })
        };
        names.iter().map(|name| self.skill(agent, find(name)?)).collect()
    }

    fn shelf(&mut self, place: &SearchRoot, shelf: &Path) -> Rc<[Candidate]> {
        let key = (place.root.clone(), shelf.to_owned());
        if !self.shelves.contains_key(&key) {
            let names = place.names(shelf).into_iter();
            let all = names.filter_map(|name| Candidate::read(self, place, shelf, name)).collect();
            self.shelves.insert(key.clone(), all);
        }
        self.shelves[&key].clone()
    }

    fn skill(&mut self, agent: &Agent, candidate: &Candidate) -> Result<Skill, Problem> {
        let Candidate { place, folder, file, name, .. } = candidate;
        let description = candidate.description.clone().map_err(|why| broken(file, why))?;
        if candidate.hidden {
            let message = format!(
                "{}: `{name}` would never be offered, since {file} sets `disable-model-invocation`.",
                agent.file
            );
            return Err(Problem::new(Code::SkillHidden, message));
        }
        let mut files = BTreeMap::new();
        let mut entries = 0;
        let mut size = 0;
        let mut pending = place.names(folder);
        while let Some(inner) = pending.pop() {
            let path = folder.join(&inner);
            if place.has_hidden_link(&path) {
                let why = "It is, or is behind, a link that leaves the project or leads to a hidden file.";
                return Err(broken(&place.show(&path), Problem::new(Code::BrokenAgent, why)));
            } else if place.is_folder(&path) {
                pending.extend(place.names(&path).iter().map(|name| format!("{inner}/{name}")));
            } else {
                let key = format!("agents/{}/skills/{name}/{inner}", agent.name);
                let bytes = place.read(&path, limits::SKILL_BYTES, Code::BrokenAgent);
                let bytes = bytes.and_then(|bytes| self.keep(key, bytes));
                let bytes = bytes.map_err(|why| broken(&place.show(&path), why))?;
                size += bytes.len();
                files.insert(inner, bytes);
            }
            entries += 1;
            if entries > limits::SKILL_ENTRIES || size > limits::SKILL_BYTES {
                let entries = limits::SKILL_ENTRIES;
                let size = limits::SKILL_BYTES >> 20;
                let most = format!("A skill holds at most {entries} files and {size} MiB.");
                return Err(Problem::new(
                    Code::LimitExceeded,
                    format!("{}: {most}", place.show(folder)),
                ));
            }
        }
        Ok(Skill { name: name.clone(), description, files })
    }
}
