//! The format's check rows: each flow that a job can reach, and each node in it, once.

use std::ops::Range;

use serde_json::{Map, Value, json};

use crate::graph::{Flow, FlowId, Kind, Node, NodeId, Stage};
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
    pub fn rows(&self, wanted: Range<usize>) -> Vec<Value> {
        let (mut rows, mut first) = (Vec::new(), 0);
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

    fn rows_of(&self, id: FlowId, wanted: Range<usize>) -> Vec<Value> {
        let (assembly, is_root) = (&self.assembly, id == self.flow);
        let depths = self.children.get(&id).into_iter().flatten();
        let as_child: Vec<InputAnalysis> = depths
            .map(|&depth| InputAnalysis::of(assembly, id, depth, UNKNOWN_EXTENSION))
            .collect();
        let extension = self.request.as_ref().map_or("txt", |request| &request.extension);
        let as_root = is_root.then(|| InputAnalysis::of(assembly, id, Depth::ROOT, extension));
        let flow = &assembly[id];
        let of_node = |node: NodeId| {
            let child = Facts::of(self, node, &as_child, false);
            match &as_root {
                Some(as_root) => {
                    let root = Facts::of(self, node, std::slice::from_ref(as_root), true);
                    let mut row = self.row(flow, &assembly[node], &root);
                    if !as_child.is_empty() {
                        add_differences(&mut row, &assembly[node], &root, &child);
                    }
                    row
                }
                None => self.row(flow, &assembly[node], &child),
            }
        };
        let rows = wanted.map(|position| match position {
            _ if id == assembly.agent => self.agent_row(&of_node(flow.nodes[position])),
            0 => definition(flow),
            _ => Value::Object(of_node(flow.nodes[position - 1])),
        });
        rows.collect()
    }

    fn row(&self, flow: &Flow, node: &Node, facts: &Facts) -> Map<String, Value> {
        let (input, output, options) = (&facts.input, facts.outputs.first(), &facts.options);
        let skills: Vec<&String> = node.skills.keys().collect();
        let own = match &node.kind {
            Kind::Stage(stage) => json!({
                "type": "STAGE",
                "input": input,
                "output": output,
                "files": files(node, stage),
                "skills": Some(skills).filter(|skills| !skills.is_empty()),
                "workdir": stage.workdir,
                "options": options,
                "possible_inputs": facts.other_inputs(),
            }),
            Kind::Loop { repeat, .. } => {
                json!({ "type": "LOOP", "repeat": repeat, "options": options })
            }
            Kind::Parallel { width, .. } => {
                json!({ "type": "PARALLEL", "width": width, "options": options })
            }
            Kind::Choose { .. } => json!({ "type": "CHOOSE", "options": options }),
            Kind::Fanout(fanout) => json!({
                "type": "FANOUT",
                "items": fanout.items,
                "subflow": fanout.subflow,
                "width": fanout.width,
                "max_items": fanout.max_items,
                "input": input,
                "output": output,
                "possible_outputs": Some(&facts.outputs).filter(|outputs| outputs.len() > 1),
            }),
        };
        present(json!({ "stage": node.id, "flow": flow.path })).chain(present(own)).collect()
    }

    fn agent_row(&self, as_stage: &Map<String, Value>) -> Value {
        let names = |flows: &crate::Flows| flows.keys().cloned().collect::<Vec<_>>();
        json!({
            "stage": "assembly",
            "type": "ASSEMBLY",
            "input": as_stage["input"],
            "output": as_stage["output"],
            "files": as_stage["files"],
            "scope": { "flows": names(&self.assembly.flows), "subflows": names(&self.assembly.subflows) },
            "options": as_stage["options"],
        })
    }

    fn options_json(&self, node: &Node, options: Options) -> Value {
        let is_program = node.stage().is_some_and(|stage| stage.program.is_some());
        let name = Some(&options.intelligence).filter(|_| !is_program);
        let row = name.and_then(|name| self.config.intelligences.get(&name.value));
        let of_row =
            |value: Option<&str>| Some(Setting { value: value?.to_owned(), from: name?.from });
        let all = json!({
            "intelligence": name.filter(|_| row.is_some()),
            "provider": of_row(row.and_then(|row| row.provider.as_deref())),
            "model": of_row(row.map(|row| row.model.as_str())),
            "reasoning": of_row(row.map(|row| row.reasoning)),
            "timeout": options.timeout,
            "retries": options.retries,
            "local-context": options.local_context,
        });
        Value::Object(present(all).collect())
    }
}

/// What is true of a node over some of the depths that it can run at.
struct Facts {
    /// At the first depth.
    input: Vec<String>,
    possible_inputs: Vec<String>,
    outputs: Vec<String>,
    options: Value,
}

impl Facts {
    fn of(job: &Job, id: NodeId, depths: &[InputAnalysis], in_root_run: bool) -> Self {
        let node = &job.assembly[id];
        let arrivals = || depths.iter().filter_map(|inputs| inputs.at.get(&id));
        Self {
            input: arrivals().next().map(Arrivals::together).unwrap_or_default(),
            possible_inputs: distinct(arrivals().flat_map(Arrivals::possible)),
            outputs: distinct(depths.iter().flat_map(|inputs| inputs.output(id).together())),
            options: job.options_json(node, job.options(node, in_root_run)),
        }
    }

    /// Every file that can arrive, unless it is always the same ones.
    fn other_inputs(&self) -> Option<&Vec<String>> {
        Some(&self.possible_inputs).filter(|possible| **possible != self.input)
    }
}

/// Says how a node of the selected flow differs when that flow runs again as a child.
fn add_differences(row: &mut Map<String, Value>, node: &Node, root: &Facts, child: &Facts) {
    let has_files = matches!(node.kind, Kind::Stage(_) | Kind::Fanout(_));
    let differences = json!({
        "child_options": Some(&child.options).filter(|options| row.contains_key("options") && **options != root.options),
        "child_input": Some(&child.input).filter(|input| has_files && **input != root.input),
        "child_possible_inputs": child.other_inputs().filter(|inputs| has_files && Some(*inputs) != root.other_inputs()),
        "child_outputs": Some(&child.outputs).filter(|outputs| **outputs != root.outputs),
    });
    row.extend(present(differences));
}

fn definition(flow: &Flow) -> Value {
    let kind = if flow.max_depth.is_some() { "DESCEND" } else { "FLOW" };
    let row = json!({
        "stage": format!("{}/{kind}.md", flow.path),
        "flow": flow.path,
        "type": kind,
        "max_subflow_calls": MAX_SUBFLOW_CALLS,
        "max_depth": flow.max_depth,
    });
    Value::Object(present(row).collect())
}

fn files<'a>(node: &'a Node, stage: &'a Stage) -> Vec<&'a str> {
    let sentinel = node.file.rsplit('/').take(1);
    let schema = stage.schema.iter().map(|schema| schema.file_name());
    sentinel.chain(schema).chain(stage.programs().map(|program| program.name.as_str())).collect()
}

/// The members of an object that are not null.
fn present(object: Value) -> impl Iterator<Item = (String, Value)> {
    let members = if let Value::Object(members) = object { members } else { Map::new() };
    members.into_iter().filter(|(_, value)| !value.is_null())
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}
