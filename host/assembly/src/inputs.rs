//! Which files can arrive at each node of a flow, worked out before anything runs.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::graph::{Assembly, Branch, FlowId, Kind, NodeId};
use crate::reach::Depth;

/// A file's stem and its extension.
type FileName = (String, String);

/// The files that arrive at a node. It is cheap to clone, since every branch gets the same ones.
#[derive(Clone, Default)]
pub(crate) struct Arrivals {
    sent: Rc<FileSet>,
    /// The output of a loop's previous repeat. Only a loop's first node has it.
    previous: Rc<FileSet>,
}

#[derive(Default)]
struct FileSet {
    /// One entry for each file, holding the names that the file can have.
    each: Vec<Vec<FileName>>,
    stems: BTreeSet<String>,
    shared_stem: Option<String>,
}

impl Arrivals {
    fn new(each: Vec<Vec<FileName>>) -> Self {
        let mut stems = BTreeSet::new();
        let mut shared_stem = None;
        for names in &each {
            for stem in names.iter().map(|(stem, _)| stem).collect::<BTreeSet<_>>() {
                if !stems.insert(stem.clone()) {
                    shared_stem.get_or_insert_with(|| stem.clone());
                }
            }
        }
        Self { sent: FileSet { each, stems, shared_stem }.into(), previous: Rc::default() }
    }

    fn one(stem: &str, extension: &str) -> Self {
        Self::new(vec![vec![(stem.into(), extension.into())]])
    }

    fn each(&self) -> impl Iterator<Item = &Vec<FileName>> {
        self.sent.each.iter().chain(&self.previous.each)
    }

    /// One set of files that arrive together.
    pub fn together(&self) -> Vec<String> {
        self.each().filter_map(|names| names.first()).map(joined_name).collect()
    }

    /// Every file that can arrive.
    pub fn possible(&self) -> impl Iterator<Item = String> {
        self.each().flatten().map(joined_name)
    }

    /// A stem that two arriving files could share, and a phrase that says where they come from.
    pub fn collision(&self) -> Option<(&str, &'static str)> {
        let of_loop = || self.previous.stems.iter().find(|stem| self.sent.stems.contains(*stem));
        match &self.sent.shared_stem {
            Some(stem) => Some((stem, "two branches of the container before it")),
            None => Some((of_loop()?, "what enters the loop, and the loop's last stage")),
        }
    }

    /// The names that these files can have when they are passed on as `stem`.
    fn renamed(self, stem: &str) -> Vec<FileName> {
        self.each().flatten().map(|(_, extension)| (stem.into(), extension.clone())).collect()
    }
}

fn joined_name((stem, extension): &FileName) -> String {
    format!("{stem}.{extension}")
}

/// What arrives at each node of one flow at one depth.
pub(crate) struct InputAnalysis<'a> {
    assembly: &'a Assembly,
    flow: FlowId,
    depth: Depth,
    pub at: HashMap<NodeId, Arrivals>,
}

impl<'a> InputAnalysis<'a> {
    pub fn of(assembly: &'a Assembly, flow: FlowId, depth: Depth, request_extension: &str) -> Self {
        let mut inputs = Self { assembly, flow, depth, at: HashMap::new() };
        inputs.sequence(&assembly[flow].steps, Arrivals::one("request", request_extension));
        inputs
    }

    fn sequence(&mut self, steps: &[NodeId], input: Arrivals) -> Arrivals {
        steps.iter().fold(input, |input, &id| lockgate_source::with_stack(|| self.node(id, input)))
    }

    fn node(&mut self, id: NodeId, mut input: Arrivals) -> Arrivals {
        let node = &self.assembly[id];
        let output = match &node.kind {
            Kind::Stage(_) | Kind::Fanout(_) => self.output(id),
            Kind::Loop { steps, .. } => {
                input.previous =
                    steps.last().map(|&last| self.output(last).sent).unwrap_or_default();
                return Arrivals::new(vec![self.sequence(steps, input).renamed(&node.name)]);
            }
            Kind::Parallel { branches, .. } => {
                return Arrivals::new(self.branches(branches, &input));
            }
            Kind::Choose { alternatives, .. } => {
                Arrivals::new(vec![self.branches(alternatives, &input).concat()])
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
