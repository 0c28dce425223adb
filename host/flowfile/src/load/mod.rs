//! Loads a flow with all that it names. Each flow and agent is read once, however often it is
//! named.

mod agent;
mod read;
mod skill;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use lockgate_source::{Code, Diagnostic};

use crate::place::{SearchRoot, is_plain_name};
use crate::problem::{Problem, offer};
use crate::{Agent, Checked, Flow, limits};
use skill::Candidate;

pub struct FlowLoader<'a> {
    pub places: &'a [SearchRoot],
    /// The flows being read, the outermost first.
    pub calling: Vec<String>,
    /// The number of blocks and calls that are open, in all the flows being read.
    pub nesting: usize,
    flows: BTreeMap<String, Result<Loaded, FlowLoadError>>,
    agents: BTreeMap<String, Result<Arc<Agent>, Vec<Problem>>>,
    /// The skills in each folder of skills, by the root of its place and its path there.
    pub shelves: BTreeMap<(Option<PathBuf>, PathBuf), Rc<[Candidate]>>,
    /// The agents of each place that has been looked through, by its root.
    pub agent_indexes: BTreeMap<Option<PathBuf>, Rc<agent::AgentIndex>>,
    sources: BTreeMap<String, Arc<[u8]>>,
    bytes_read: usize,
}

#[derive(Clone)]
pub enum FlowLoadError {
    /// No file has the flow's name.
    Unknown(Problem),
    Refused(Rc<Refused>),
}

#[derive(Clone)]
pub struct Loaded {
    pub flow: Arc<Flow>,
    /// The number of the flow's nodes, with those that it calls.
    pub size: usize,
    pub depth: usize,
}

pub struct Refused {
    /// What is wrong with the flow. There is always at least one.
    pub diagnostics: Vec<Diagnostic>,
    /// The cycles of calls that the flow is part of, each by the flow where it starts and ends.
    pub cycles: BTreeMap<String, Vec<String>>,
}

impl From<Diagnostic> for Refused {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostics: vec![diagnostic], cycles: BTreeMap::new() }
    }
}

pub fn retired(file: &str) -> Diagnostic {
    let message =
        "Files in `pipelines/` do not run. Make this one a flow in `flows/` and remove it.";
    Problem::new(Code::PipelineFormatRemoved, message).at(file, "")
}

impl<'a> FlowLoader<'a> {
    pub fn new(places: &'a [SearchRoot]) -> Self {
        Self {
            places,
            calling: Vec::new(),
            nesting: 0,
            flows: BTreeMap::new(),
            agents: BTreeMap::new(),
            shelves: BTreeMap::new(),
            agent_indexes: BTreeMap::new(),
            sources: BTreeMap::new(),
            bytes_read: 0,
        }
    }

    pub fn check(mut self, name: &str) -> Result<Checked, Vec<Diagnostic>> {
        let Loaded { flow, .. } = self.flow(name).map_err(|error| match error {
            FlowLoadError::Unknown(problem) => vec![problem.at(name, "")],
            FlowLoadError::Refused(refused) => refused.diagnostics.clone(),
        })?;
        let agents = self.agents.into_iter().filter_map(|(name, agent)| Some((name, agent.ok()?)));
        Ok(Checked { flow, agents: agents.collect(), sources: self.sources })
    }

    pub fn flow(&mut self, name: &str) -> Result<Loaded, FlowLoadError> {
        if let Some(outcome) = self.flows.get(name) {
            return outcome.clone();
        }
        let Some((place, path)) = self.find_flow(name) else {
            let stems = self.places.iter().filter_map(|place| Some(place.stems(place.flows?)));
            let names: BTreeSet<String> = stems.flatten().collect();
            let known = offer(name, "The flows", names.iter().map(String::as_str));
            let problem = Problem::new(Code::UnknownFlow, format!("No flow is `{name}`. {known}"));
            return Err(FlowLoadError::Unknown(problem));
        };
        self.calling.push(name.into());
        let outcome = self
            .read_flow(name, place, &path)
            .map_err(|refused| FlowLoadError::Refused(refused.into()));
        self.calling.pop();
        self.flows.insert(name.into(), outcome.clone());
        outcome
    }

    fn find_flow(&self, name: &str) -> Option<(&'a SearchRoot, PathBuf)> {
        let mut places = self.places.iter().rev().filter(|_| is_plain_name(name));
        places.find_map(|place| {
            let retired = (place.flows? == "flows").then_some("pipelines");
            let folders = place.flows.into_iter().chain(retired);
            let mut paths = folders.map(|folder| Path::new(folder).join(format!("{name}.md")));
            Some((place, paths.find(|path| place.holds(path))?))
        })
    }

    fn read_flow(
        &mut self,
        name: &str,
        place: &SearchRoot,
        path: &Path,
    ) -> Result<Loaded, Refused> {
        let file = place.show(path);
        if path.starts_with("pipelines") {
            return Err(retired(&file).into());
        }
        let bytes = place.read(path, limits::FILE_BYTES, Code::NotAFlow);
        let bytes = bytes.and_then(|bytes| self.keep(format!("flows/{name}.md"), bytes));
        read::flow(self, name, &file, &bytes.map_err(|problem| problem.at(&file, ""))?)
    }

    pub fn agent(&mut self, name: &str) -> Result<Arc<Agent>, Vec<Problem>> {
        if let Some(agent) = self.agents.get(name) {
            return agent.clone();
        }
        let agent = self.read_agent(name).map(Arc::new);
        self.agents.insert(name.into(), agent.clone());
        agent
    }

    /// Adds a file to [`Checked::sources`].
    pub fn keep(&mut self, key: String, bytes: Arc<[u8]>) -> Result<Arc<[u8]>, Problem> {
        self.count(&bytes)?;
        self.sources.insert(key, bytes.clone());
        Ok(bytes)
    }

    pub fn count(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        self.bytes_read += bytes.len();
        if self.bytes_read > limits::TOTAL_BYTES {
            let most = limits::TOTAL_BYTES >> 20;
            let message = format!("With it, the flow's files and skills pass {most} MiB in all.");
            return Err(Problem::new(Code::LimitExceeded, message));
        }
        Ok(())
    }
}
