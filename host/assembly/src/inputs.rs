//! Which files can arrive at each node of a flow, worked out before anything runs.

use std::collections::{BTreeSet, HashMap};

use crate::graph::{Assembly, Branch, FlowId, Kind, NodeId};
use crate::reach::Depth;

/// A name without its extension, and an extension.
type FileName = (String, String);

/// One entry for each file that arrives, holding the names that the file can have.
#[derive(Clone, Default)]
pub(crate) struct Arrivals(Vec<Vec<FileName>>);

impl Arrivals {
    fn one(stem: &str, extension: &str) -> Self {
        Self(vec![vec![(stem.into(), extension.into())]])
    }

    /// One set of files that arrive together.
    pub fn together(&self) -> Vec<String> {
        self.0.iter().filter_map(|names| names.first()).map(spelt).collect()
    }

    /// Every file that can arrive.
    pub fn possible(&self) -> impl Iterator<Item = String> {
        self.0.iter().flatten().map(spelt)
    }

    /// A name that two files could share.
    pub fn collision(&self) -> Option<&str> {
        let stems = self
            .0
            .iter()
            .flat_map(|names| names.iter().map(|(stem, _)| stem.as_str()).collect::<BTreeSet<_>>());
        let mut seen = BTreeSet::new();
        stems.into_iter().find(|stem| !seen.insert(*stem))
    }

    /// The names that these can have when they are passed on as `stem`.
    fn renamed(self, stem: &str) -> Vec<FileName> {
        self.0.into_iter().flatten().map(|(_, extension)| (stem.into(), extension)).collect()
    }
}

fn spelt((stem, extension): &FileName) -> String {
    format!("{stem}.{extension}")
}

/// What arrives at each node of one flow at one depth.
pub(crate) struct Inputs<'a> {
    assembly: &'a Assembly,
    flow: FlowId,
    depth: Depth,
    pub at: HashMap<NodeId, Arrivals>,
}

impl<'a> Inputs<'a> {
    pub fn of(assembly: &'a Assembly, flow: FlowId, depth: Depth, request_extension: &str) -> Self {
        let mut inputs = Self { assembly, flow, depth, at: HashMap::new() };
        inputs.sequence(&assembly[flow].steps, Arrivals::one("request", request_extension));
        inputs
    }

    fn sequence(&mut self, steps: &[NodeId], input: Arrivals) -> Arrivals {
        steps.iter().fold(input, |input, &id| crate::with_stack(|| self.node(id, input)))
    }

    fn node(&mut self, id: NodeId, mut input: Arrivals) -> Arrivals {
        let node = &self.assembly[id];
        let output = match &node.kind {
            Kind::Stage(_) | Kind::Fanout(_) => self.output(id),
            Kind::Loop { steps, .. } => {
                input.0.extend(steps.last().into_iter().flat_map(|&last| self.output(last).0));
                return Arrivals(vec![self.sequence(steps, input).renamed(&node.name)]);
            }
            Kind::Parallel { branches, .. } => return Arrivals(self.branches(branches, &input)),
            Kind::Choose { alternatives, .. } => {
                Arrivals(vec![self.branches(alternatives, &input).concat()])
            }
        };
        self.at.insert(id, input);
        output
    }

    fn branches(&mut self, branches: &[Branch], input: &Arrivals) -> Vec<Vec<FileName>> {
        let run =
            |branch: &Branch| self.sequence(&branch.steps, input.clone()).renamed(&branch.name);
        branches.iter().map(run).collect()
    }

    /// What a stage or a fan-out produces. A fan-out whose subflow is out of reach produces nothing.
    pub fn output(&self, id: NodeId) -> Arrivals {
        let node = &self.assembly[id];
        let (stem, producer) = match &node.kind {
            Kind::Fanout(fanout) => {
                let child = self.assembly.callee(self.flow, id, self.depth, &fanout.subflow);
                ("<item>", child.and_then(|child| self.assembly[child].steps.last().copied()))
            }
            _ => (node.name.as_str(), Some(id)),
        };
        let stage = producer.and_then(|producer| self.assembly[producer].stage());
        stage.map(|stage| Arrivals::one(stem, stage.extension())).unwrap_or_default()
    }
}
