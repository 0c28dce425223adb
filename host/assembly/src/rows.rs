//! Working out the rows of `assembly check`: each flow that a job can reach, and each node in it, once.

use std::ops::Range;

use crate::check_row::{CallableFlows, CheckRow, CheckRowKind, ChildDifferences, RowOptions};
use crate::graph::{Flow, FlowId, Flows, Kind, Node, NodeId, Stage};
use crate::inputs::{Arrivals, InputAnalysis};
use crate::job::Job;
use crate::options::{Options, Setting};
use crate::reach::{Depth, MAX_SUBFLOW_CALLS};

/// The extension of a child's request is not known until it is called.
const UNKNOWN_EXTENSION: &str = "<runtime>";

impl Job {
    pub fn row_count(&self) -> usize {
        self.flows_in_order().map(|flow| self.rows_in(flow)).sum()
    }

    /// The rows at the positions `wanted`. One row can name thousands of files, so no others are made.
    pub fn rows(&self, wanted: Range<usize>) -> Vec<CheckRow> {
        let mut rows = Vec::new();
        let mut first = 0;
        for flow in self.flows_in_order() {
            let count = self.rows_in(flow);
            let own =
                wanted.start.saturating_sub(first)..wanted.end.saturating_sub(first).min(count);
            if !own.is_empty() {
                rows.extend(self.rows_of(flow, own));
            }
            first += count;
        }
        rows
    }

    /// The selected flow comes first, and then the others by path.
    fn flows_in_order(&self) -> impl Iterator<Item = FlowId> {
        let mut others: Vec<FlowId> =
            self.children.keys().copied().filter(|&flow| flow != self.flow).collect();
        others.sort_by_key(|&flow| &self.assembly[flow].path);
        [self.flow].into_iter().chain(others)
    }

    /// A flow has a row for itself too, but the assembly's agent does not.
    fn rows_in(&self, flow: FlowId) -> usize {
        self.assembly[flow].nodes.len() + usize::from(flow != self.assembly.agent)
    }

    fn rows_of(&self, id: FlowId, wanted: Range<usize>) -> Vec<CheckRow> {
        let assembly = &self.assembly;
        let is_root = id == self.flow;
        let depths = self.children.get(&id).into_iter().flatten();
        let as_child: Vec<InputAnalysis> = depths
            .map(|&depth| InputAnalysis::of(assembly, id, depth, UNKNOWN_EXTENSION))
            .collect();
        let extension = self.request.as_ref().map_or("txt", |request| &request.extension);
        let as_root = is_root.then(|| InputAnalysis::of(assembly, id, Depth::ROOT, extension));
        let flow = &assembly[id];
        let node_row = |node_id: NodeId| {
            let node = &assembly[node_id];
            let child = NodeFacts::of(self, node_id, &as_child, false);
            let root = as_root
                .as_ref()
                .map(|inputs| NodeFacts::of(self, node_id, std::slice::from_ref(inputs), true));
            let as_child = match &root {
                Some(root) if !as_child.is_empty() => differences(node, root, &child),
                _ => ChildDifferences::default(),
            };
            let facts = root.unwrap_or(child);
            if id == assembly.agent {
                return self.agent_row(node, facts);
            }
            let kind = kind_of(node, facts);
            CheckRow { stage: node.id.clone(), flow: Some(flow.path.clone()), kind, as_child }
        };
        let rows = wanted.map(|position| match position {
            _ if id == assembly.agent => node_row(flow.nodes[position]),
            0 => flow_row(flow),
            _ => node_row(flow.nodes[position - 1]),
        });
        rows.collect()
    }

    fn agent_row(&self, node: &Node, facts: NodeFacts) -> CheckRow {
        let names = |flows: &Flows| flows.keys().cloned().collect();
        let kind = CheckRowKind::Assembly {
            input: facts.input,
            output: facts.outputs.first().cloned(),
            files: node.stage().map(|stage| files(node, stage)).unwrap_or_default(),
            scope: CallableFlows {
                flows: names(&self.assembly.flows),
                subflows: names(&self.assembly.subflows),
            },
            options: facts.options,
        };
        CheckRow { stage: node.id.clone(), flow: None, kind, as_child: ChildDifferences::default() }
    }

    fn row_options(&self, node: &Node, options: Options) -> RowOptions {
        let Options { intelligence: name, timeout, retries, local_context } = options;
        let is_program = node.stage().is_some_and(|stage| stage.program.is_some());
        let defined = self.config.intelligences.get(&name.value).filter(|_| !is_program);
        let setting = |value: &str| Setting { value: value.to_owned(), from: name.from };
        RowOptions {
            intelligence: defined.map(|_| name.clone()),
            provider: defined.and_then(|defined| defined.provider.as_deref()).map(setting),
            model: defined.map(|defined| setting(&defined.model)),
            reasoning: defined.map(|defined| setting(defined.reasoning)),
            timeout,
            retries,
            local_context,
        }
    }
}

/// What is true of a node over some of the depths that it can run at.
struct NodeFacts {
    /// The files that arrive together at the first of the depths.
    input: Vec<String>,
    possible_inputs: Vec<String>,
    outputs: Vec<String>,
    options: RowOptions,
}

impl NodeFacts {
    fn of(job: &Job, id: NodeId, depths: &[InputAnalysis], in_root_run: bool) -> Self {
        let node = &job.assembly[id];
        let arrivals = || depths.iter().filter_map(|inputs| inputs.at.get(&id));
        Self {
            input: arrivals().next().map(Arrivals::together).unwrap_or_default(),
            possible_inputs: distinct(arrivals().flat_map(Arrivals::possible)),
            outputs: distinct(depths.iter().flat_map(|inputs| inputs.output(id).together())),
            options: job.row_options(node, job.options(node, in_root_run)),
        }
    }

    /// Every file that can arrive, unless it is always the same ones.
    fn other_inputs(&self) -> Option<&Vec<String>> {
        Some(&self.possible_inputs).filter(|possible| **possible != self.input)
    }
}

fn kind_of(node: &Node, facts: NodeFacts) -> CheckRowKind {
    let possible_inputs = facts.other_inputs().cloned();
    let NodeFacts { input, outputs, options, .. } = facts;
    let output = outputs.first().cloned();
    match &node.kind {
        Kind::Stage(stage) => CheckRowKind::Stage {
            input,
            output,
            files: files(node, stage),
            skills: node.skills.keys().cloned().collect(),
            workdir: stage.workdir.clone(),
            options,
            possible_inputs,
        },
        Kind::Loop { repeat, .. } => CheckRowKind::Loop { repeat: *repeat, options },
        Kind::Parallel { width, .. } => CheckRowKind::Parallel { width: *width, options },
        Kind::Choose { .. } => CheckRowKind::Choose { options },
        Kind::Fanout(fanout) => CheckRowKind::Fanout {
            items: fanout.items.clone(),
            subflow: fanout.subflow.clone(),
            width: fanout.width,
            max_items: fanout.max_items,
            input,
            output,
            possible_outputs: (outputs.len() > 1).then_some(outputs),
        },
    }
}

fn differences(node: &Node, root: &NodeFacts, child: &NodeFacts) -> ChildDifferences {
    let has_files = matches!(node.kind, Kind::Stage(_) | Kind::Fanout(_));
    let has_options = !matches!(node.kind, Kind::Fanout(_));
    let other_inputs_differ = has_files && child.other_inputs() != root.other_inputs();
    ChildDifferences {
        child_options: (has_options && child.options != root.options)
            .then(|| child.options.clone()),
        child_input: (has_files && child.input != root.input).then(|| child.input.clone()),
        child_possible_inputs: child.other_inputs().filter(|_| other_inputs_differ).cloned(),
        child_outputs: (child.outputs != root.outputs).then(|| child.outputs.clone()),
    }
}

fn flow_row(flow: &Flow) -> CheckRow {
    let max_subflow_calls = MAX_SUBFLOW_CALLS;
    let kind = match flow.max_depth {
        Some(max_depth) => CheckRowKind::Descend { max_subflow_calls, max_depth },
        None => CheckRowKind::Flow { max_subflow_calls },
    };
    CheckRow {
        stage: format!("{}/{kind}.md", flow.path),
        flow: Some(flow.path.clone()),
        kind,
        as_child: ChildDifferences::default(),
    }
}

fn files(node: &Node, stage: &Stage) -> Vec<String> {
    let sentinel = node.file.rsplit('/').take(1);
    let schema = stage.schema.iter().map(|schema| schema.file_name());
    let programs = stage.programs().map(|program| program.name.as_str());
    sentinel.chain(schema).chain(programs).map(String::from).collect()
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}
