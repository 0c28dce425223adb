//! Finds an agent's file, and reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use lockgate_source::Code;
use strum::VariantNames;

use crate::document::FlowDocument;
use crate::load::FlowLoader;
use crate::place::{FIRST_SNAPSHOT, SearchRoot, is_plain_name};
use crate::problem::{Problem, listing, offer};
use crate::tools::{AgentTools, split_tools};
use crate::yaml::Yaml;
use crate::{Agent, BuiltinTool, Thinking, limits};

/// The stems of the files in one `agents/`, by the `name` that each has inside.
pub type AgentIndex = BTreeMap<String, Vec<String>>;

/// Turns a problem inside `file` into one that says the agent is broken.
pub fn broken(file: &str, problem: Problem) -> Problem {
    let code =
        if problem.code == Code::LimitExceeded { Code::LimitExceeded } else { Code::BrokenAgent };
    let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
    Problem::new(code, format!("{file}{line}: {}", problem.message))
}

fn path_of(stem: &str) -> PathBuf {
    format!("agents/{stem}.md").into()
}

/// The `name` in an agent's file. A broken file has one too, so that it is refused and not passed over.
fn name_in(place: &SearchRoot, stem: &str) -> Option<String> {
    let bytes = place.read(&path_of(stem), limits::FILE_BYTES, Code::BrokenAgent).ok()?;
    FlowDocument::parse_described(&bytes).map_or_else(
        |_| {
            // UTF-16 has a zero beside each of these letters.
            let text = String::from_utf8_lossy(&bytes).replace('\0', "");
            let value = text.split(['\n', '\r']).find_map(|line| line.strip_prefix("name:"))?;
            Some(value.trim().trim_matches(['"', '\'']).into())
        },
        |document| document.line("name"),
    )
}

impl<'a> FlowLoader<'a> {
    pub fn read_agent(&mut self, name: &str) -> Result<Agent, Vec<Problem>> {
        let (place, path) = self.find_agent(name).map_err(|problem| vec![problem])?;
        let file = place.show(&path);
        let (mut agent, skills) = (place.read(&path, limits::FILE_BYTES, Code::BrokenAgent))
            .and_then(|bytes| self.keep(format!("agents/{name}.md"), bytes))
            .and_then(|bytes| parse(name, &file, &bytes, place.label == FIRST_SNAPSHOT))
            .map_err(|problem| vec![broken(&file, problem)])?;
        let mut problems = Vec::new();
        if !skills.is_empty() && !agent.builtin_tools().any(|tool| tool == BuiltinTool::Read) {
            let message = format!("{file}: Skills are opened with `read`. Add it to `tools`.");
            problems.push(Problem::new(Code::SkillsWithoutRead, message));
        }
        for skill in self.skills(place, &agent, &skills) {
            match skill {
                Ok(skill) => agent.skills.push(skill),
                Err(problem) => problems.push(problem),
            }
        }
        if problems.is_empty() { Ok(agent) } else { Err(problems) }
    }

    /// An agent goes by the `name` in its file. A file that has none goes by its own, to be refused.
    fn find_agent(&mut self, name: &str) -> Result<(&'a SearchRoot, PathBuf), Problem> {
        let mut known = BTreeSet::new();
        let mut hint = String::new();
        for place in self.places.iter().rev() {
            if is_plain_name(name) && place.holds(&path_of(name)) {
                match name_in(place, name).filter(|inside| inside != name) {
                    None => return Ok((place, path_of(name))),
                    Some(other) => {
                        hint = format!(" The one in {} is `{other}`.", place.show(&path_of(name)))
                    }
                }
            }
            let index = self.agent_index(place);
            match index.get(name).map(Vec::as_slice) {
                Some([stem]) => return Ok((place, path_of(stem))),
                Some(stems) => {
                    let files: Vec<_> = stems.iter().map(|it| place.show(&path_of(it))).collect();
                    let files = listing(files.iter().map(String::as_str));
                    let message = format!("These all have the name `{name}`: {files}. Keep one.");
                    return Err(Problem::new(Code::BrokenAgent, message));
                }
                None => known.extend(index.keys().cloned()),
            }
        }
        let known = offer(name, "The agents", known.iter().map(String::as_str));
        Err(Problem::new(Code::UnknownAgent, format!("No agent is `{name}`.{hint} {known}")))
    }

    fn agent_index(&mut self, place: &SearchRoot) -> Rc<AgentIndex> {
        let read = || {
            let mut index = AgentIndex::new();
            for stem in place.stems("agents").into_iter().take(limits::ENTRIES) {
                // A name becomes a path among the run's sources.
                if let Some(name) = name_in(place, &stem).filter(|name| is_plain_name(name)) {
                    index.entry(name).or_default().push(stem);
                }
            }
            index.into()
        };
        self.agent_indexes.entry(place.root.clone()).or_insert_with(read).clone()
    }
}

/// The agent, and the names of its skills.
fn parse(
    name: &str,
    file: &str,
    bytes: &[u8],
    is_first_edition: bool,
) -> Result<(Agent, Vec<String>), Problem> {
    let document = FlowDocument::parse_described(bytes)?;
    let given = |key: &str| {
        let is_read = !is_first_edition || !["disallowedTools", "thinking"].contains(&key);
        document.front.get(key).filter(|it| is_read && !it.scalar().is_some_and(|it| it.is_null()))
    };
    let names = |key, split: Splitter| {
        let names =
            given(key).map(|yaml| names(yaml, split).filter(|it| it.len() <= limits::ENTRIES));
        names
            .map(|names| {
                names.ok_or_else(|| wrong(key, "names with commas between, and each `(` closed"))
            })
            .transpose()
    };
    if document.line("name").as_deref() != Some(name) {
        return Err(wrong("name", "there, and be a text"));
    }
    let tools = match is_first_edition {
        true => AgentTools::as_written(names("tools", split_at_commas)?),
        false => AgentTools::new(
            names("tools", split_tools)?,
            names("disallowedTools", split_tools)?.unwrap_or_default(),
        ),
    };
    let model = given("model")
        .map(|_| document.line("model").ok_or_else(|| wrong("model", "a text")))
        .transpose()?;
    let inherited = model
        .as_deref()
        .map(Thinking::split_from)
        .filter(|(it, _)| it.eq_ignore_ascii_case("inherit"));
    let must_call_tool = given("mustCallTool").map_or(Some(false), Yaml::as_bool);
    let agent = Agent {
        name: name.into(),
        description: document
            .line("description")
            .ok_or_else(|| wrong("description", "there, and be a text"))?,
        file: file.into(),
        tools,
        thinking: inherited
            .and_then(|(_, level)| level)
            .or(given("thinking").map(thinking).transpose()?.flatten()),
        model: model.clone().filter(|_| inherited.is_none()),
        skills: Vec::new(),
        must_call_tool: must_call_tool.ok_or_else(|| wrong("mustCallTool", "`true` or `false`"))?,
        prompt: document.body.trim().into(),
    };
    Ok((agent, names("skills", split_at_commas)?.unwrap_or_default()))
}

fn wrong(key: &str, wanted: &str) -> Problem {
    Problem::new(Code::BrokenAgent, format!("Its `{key}` must be {wanted}."))
}

/// `true` leaves the level to the intelligence.
fn thinking(yaml: &Yaml) -> Result<Option<Thinking>, Problem> {
    if let Some(is_on) = yaml.as_bool() {
        return Ok((!is_on).then_some(Thinking::Off));
    }
    let level = yaml.as_str().and_then(|level| level.trim().to_lowercase().parse().ok());
    level.map(Some).ok_or_else(|| {
        wrong("thinking", &format!("one of {}", listing(Thinking::VARIANTS.iter().copied())))
    })
}

type Splitter = fn(&str) -> Option<Vec<&str>>;

fn split_at_commas(text: &str) -> Option<Vec<&str>> {
    Some(text.split(',').collect())
}

/// Reads a list of names, written as `a, b` or `[a, b]`, and drops repeats.
fn names(yaml: &Yaml, split: Splitter) -> Option<Vec<String>> {
    let text = yaml.as_str().map(String::from).or_else(|| Some(yaml.texts()?.join(",")))?;
    let mut seen = BTreeSet::from([""]);
    Some(
        split(&text)?
            .into_iter()
            .map(str::trim)
            .filter(|name| seen.insert(name))
            .map(Into::into)
            .collect(),
    )
}
