//! Reads an agent's file.

use std::collections::BTreeSet;
use std::path::Path;

use lockgate_source::Code;

use crate::document::FlowDocument;
use crate::load::FlowLoader;
use crate::place::is_plain_name;
use crate::problem::{Problem, offer};
use crate::yaml::Yaml;
use crate::{Agent, BuiltinTool, limits};

/// Turns a problem inside `file` into one that says the agent is broken.
pub fn broken(file: &str, problem: Problem) -> Problem {
    let code =
        if problem.code == Code::LimitExceeded { Code::LimitExceeded } else { Code::BrokenAgent };
    let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
    Problem::new(code, format!("{file}{line}: {}", problem.message))
}

impl FlowLoader<'_> {
    pub fn read_agent(&mut self, name: &str) -> Result<Agent, Vec<Problem>> {
        let key = format!("agents/{name}.md");
        let path = Path::new(&key);
        let Some(place) = self.places.iter().rfind(|it| is_plain_name(name) && it.holds(path))
        else {
            let names: BTreeSet<_> = self.places.iter().flat_map(|it| it.stems("agents")).collect();
            let known = offer(name, "The agents", names.iter().map(String::as_str));
            return Err(vec![Problem::new(
                Code::UnknownAgent,
                format!("No agent is `{name}`. {known}"),
            )]);
        };
        let file = place.show(path);
        let (mut agent, skills) = (place.read(path, limits::FILE_BYTES, Code::BrokenAgent))
            .and_then(|bytes| self.keep(key.clone(), bytes))
            .and_then(|bytes| parse(name, &file, &bytes))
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
}

/// The agent, and the names of its skills.
fn parse(name: &str, file: &str, bytes: &[u8]) -> Result<(Agent, Vec<String>), Problem> {
    let document = FlowDocument::parse(bytes)?;
    let wrong = |key: &str, wanted: &str| {
        Problem::new(Code::BrokenAgent, format!("Its `{key}` must be {wanted}."))
    };
    let given =
        |key| document.front.get(key).filter(|it| !it.scalar().is_some_and(|it| it.is_null()));
    let names = |key| {
        let names = given(key).map(|yaml| names(yaml).filter(|it| it.len() <= limits::ENTRIES));
        names.map(|names| names.ok_or_else(|| wrong(key, "names with commas between"))).transpose()
    };
    if document.line("name").as_deref() != Some(name) {
        return Err(wrong("name", &format!("there, and be `{name}` like the file")));
    }
    let description = document.line("description");
    let model = given("model").map(|_| document.line("model"));
    let must_call_tool = given("mustCallTool").map_or(Some(false), Yaml::as_bool);
    let agent = Agent {
        name: name.into(),
        description: description.ok_or_else(|| wrong("description", "there, and be a text"))?,
        file: file.into(),
        tools: names("tools")?
            .unwrap_or_else(|| BuiltinTool::DEFAULT.map(|tool| tool.to_string()).into()),
        model: model.map(|model| model.ok_or_else(|| wrong("model", "a text"))).transpose()?,
        skills: Vec::new(),
        must_call_tool: must_call_tool.ok_or_else(|| wrong("mustCallTool", "`true` or `false`"))?,
        prompt: document.body.trim().into(),
    };
    Ok((agent, names("skills")?.unwrap_or_default()))
}

/// Reads a list of names, written as `a, b` or `[a, b]`, and drops repeats.
fn names(yaml: &Yaml) -> Option<Vec<String>> {
    let text = yaml.as_str().map(String::from).or_else(|| Some(yaml.texts()?.join(",")))?;
    let mut seen = BTreeSet::from([""]);
    Some(text.split(',').map(str::trim).filter(|name| seen.insert(name)).map(Into::into).collect())
}
