//! Checks what the nodes pass to each other, which shows only once the whole graph is read.

use std::collections::HashSet;

use lockgate_source::{Code, Diagnostic, did_you_mean};

use crate::graph::{Assembly, FlowId, Kind};
use crate::inputs::InputAnalysis;
use crate::reach::Depth;

/// The codes after which the graph is still whole. After any other, a part of it may be missing,
/// and checking the wiring would only report what follows from that.
const LEAVE_THE_GRAPH_WHOLE: [Code; 15] = [
    Code::BodyMissing,
    Code::BodyUnexpected,
    Code::ChooserInvalid,
    Code::ContainerCheck,
    Code::FrontmatterInvalid,
    Code::GateConflict,
    Code::HookDuplicate,
    Code::KeyMissing,
    Code::KeyUnknown,
    Code::NotRunnable,
    Code::SchemaDuplicate,
    Code::SchemaInvalid,
    Code::SkillInvalid,
    Code::SlotReserved,
    Code::ValueInvalid,
];

/// Returns the new diagnostics. `known` are those that the assembly has so far.
pub(super) fn check(assembly: &Assembly, known: &[Diagnostic]) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    if !known.iter().all(|diagnostic| LEAVE_THE_GRAPH_WHOLE.contains(&diagnostic.code)) {
        return diagnostics;
    }
    let refused_files: HashSet<&str> =
        known.iter().map(|diagnostic| diagnostic.path.as_str()).collect();
    for flow in (0..assembly.all_flows.len()).map(FlowId) {
        for (id, arrivals) in InputAnalysis::of(assembly, flow, Depth::ROOT, "txt").at {
            let node = &assembly[id];
            if let Some((name, sources)) = arrivals.collision() {
                let sentence =
                    format!("Two of its inputs would be named `{name}`: {sources}. Rename one.");
                diagnostics.push(Diagnostic::new(Code::InputCollision, &node.file, sentence));
            }
            let Kind::Fanout(fanout) = &node.kind else { continue };
            // At its last depth, a DESCEND no longer has itself in scope.
            let last = Depth { calls: 0, own: assembly[flow].max_depth.unwrap_or(1) };
            if !refused_files.contains(node.file.as_str())
                && assembly.callee(flow, id, last, &fanout.subflow).is_none()
            {
                let scope = assembly.scope(flow, id, last);
                let nearest = did_you_mean(&fanout.subflow, scope.keys().map(String::as_str));
                let sentence = format!("No subflow `{}` is in scope.{nearest}", fanout.subflow);
                diagnostics.push(Diagnostic::new(Code::ValueInvalid, &node.file, sentence));
            }
        }
    }
    diagnostics
}
