//! A plan as a Mermaid flowchart. Each container is a box around what it holds.

use lockgate_record::{Plan, PlanLine, PlanNode, PlanShape};

pub fn draw(plan: &Plan) -> String {
    let lines = plan.lines();
    let mut drawn = vec!["flowchart TD".to_owned()];
    let mut edges = Vec::new();
    let mut open_boxes = 0;
    for &PlanLine { id, depth, node, .. } in &lines {
        drawn.extend((depth..open_boxes).rev().map(|depth| format!("{}end", indent(depth))));
        open_boxes = depth + usize::from(!node.children.is_empty());
        let indent = indent(depth);
        let label = label(node);
        drawn.push(match node.shape {
            PlanShape::Each { .. } | PlanShape::Call { .. } => {
                format!("{indent}n{id}[[\"{label}\"]]")
            }
            _ if node.children.is_empty() => format!("{indent}n{id}[\"{label}\"]"),
            PlanShape::Choice(_) => {
                format!("{indent}subgraph n{id}[\"{label}\"]\n{indent}  c{id}{{\"?\"}}")
            }
            _ => format!("{indent}subgraph n{id}[\"{label}\"]"),
        });
        edges.extend(edges_of(plan, id, node));
    }
    drawn.extend((0..open_boxes).rev().map(|depth| format!("{}end", indent(depth))));
    drawn.extend(edges.iter().map(|edge| format!("  {edge}")));
    drawn.join("\n")
}

fn edges_of(plan: &Plan, id: usize, node: &PlanNode) -> Vec<String> {
    let in_order = node.children.array_windows().map(|[from, to]| format!("n{from} --> n{to}"));
    match node.shape {
        PlanShape::Work(_) | PlanShape::Parallel { .. } | PlanShape::Call { .. } => Vec::new(),
        PlanShape::Sequence | PlanShape::Map { .. } => in_order.collect(),
        PlanShape::Repeat { .. } => {
            let ends = node.children.last().zip(node.children.first());
            let arrow = match &node.condition {
                Some(until) => format!("-.->|\"until {}\"|", escaped(until)),
                None => "-. again .->".into(),
            };
            in_order.chain(ends.map(|(last, first)| format!("n{last} {arrow} n{first}"))).collect()
        }
        PlanShape::Choice(_) => {
            let edge = |&child: &usize| match &plan.node(child).condition {
                Some(when) => format!("c{id} -->|\"{}\"| n{child}", escaped(when)),
                None => format!("c{id} --> n{child}"),
            };
            node.children.iter().map(edge).collect()
        }
        // A flow is drawn once, whichever depth it is called at.
        PlanShape::Each { flow, .. } => {
            let drawn =
                plan.flows.iter().filter(|&&drawn| plan.node(drawn).name == plan.node(flow).name);
            drawn.map(|drawn| format!("n{id} -. each .-> n{drawn}")).collect()
        }
    }
}

fn indent(depth: usize) -> String {
    "  ".repeat(depth + 1)
}

fn label(node: &PlanNode) -> String {
    if node.note.is_empty() {
        escaped(&node.name)
    } else {
        escaped(&format!("{} ({})", node.name, node.note))
    }
}

/// The text is the author's, so whatever Mermaid or HTML could act on becomes an entity.
fn escaped(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || " -/.,()".contains(c);
    text.chars()
        .map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
        .collect()
}
