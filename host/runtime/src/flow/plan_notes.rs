//! What a plan says of each node of a flow file.

use std::fmt::Display;
use std::time::Duration;

use lockgate_flowfile::{
    Ask, Checked, DEFAULT_TURN_TIME, Flow, Form, Items, Kind, Loop, Map, Node, Pick, Together, Turn,
};

/// This length is well within what a stored plan may hold.
const MAX_NOTE_CHARS: usize = 500;
const CONTINUES: &str = "on-fail: continue";

/// `1h30m`, as a flow file would have it.
pub fn short_time(seconds: u64) -> String {
    let units = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let units = units.iter().filter(|(count, _)| *count > 0);
    let text: String = units.map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

pub(super) fn of_flow(flow: &Flow) -> Vec<String> {
    present([
        Some(flow.file.clone()),
        Some(format!("input {}", flow.input)),
        labelled("model", &flow.model),
        flow.timeout.map(timeout),
    ])
}

/// The node's kind and its main argument.
pub(super) fn note(node: &Node) -> String {
    let note = match &node.kind {
        Kind::Agent(turn) => format!("agent {}", turn.agent.names().join(" or ")),
        Kind::Choice { cases, .. } if cases.len() == 1 => "choice of 1 case".into(),
        Kind::Choice { cases, .. } => format!("choice of {} cases", cases.len()),
        Kind::Parallel { .. } => "parallel".into(),
        Kind::Map(map) => match &map.items {
            Items::Written(items) => format!("map over a list of {}", items.len()),
            Items::From { address, max } => format!("map over {address}, max {max}"),
        },
        Kind::Loop(body) => format!("loop, max {}", body.max),
        Kind::Check { script, .. } => format!("check {script}"),
        Kind::Commit { .. } => "commit".into(),
        Kind::Ask(_) => "ask".into(),
        Kind::Call { flow, input } => format!("flow {} ({}), input {input}", flow.name, flow.file),
    };
    let note: String = note.chars().take(MAX_NOTE_CHARS).collect();
    if node.continues { format!("{note}, {CONTINUES}") } else { note }
}

/// All that the check resolved. `of_flow` is the `timeout` of the nearest flow that has one.
pub(super) fn details(node: &Node, checked: &Checked, of_flow: Option<Duration>) -> Vec<String> {
    let mut details = match &node.kind {
        Kind::Agent(turn) => of_turn(turn, checked, of_flow),
        Kind::Choice { .. } => return vec![note(node)],
        Kind::Parallel { together, .. } => [vec!["parallel".into()], of_block(*together)].concat(),
        Kind::Map(map) => of_map(map),
        Kind::Loop(body) => of_loop(body),
        Kind::Check { script, timeout: time } => vec![format!("check {script}"), timeout(*time)],
        Kind::Commit { message } => vec!["commit".into(), format!("message {message}")],
        Kind::Ask(ask) => of_ask(ask),
        Kind::Call { flow, input } => {
            vec![format!("flow {} ({})", flow.name, flow.file), format!("input {input}")]
        }
    };
    details.extend(node.continues.then(|| CONTINUES.into()));
    details
}

fn of_turn(turn: &Turn, checked: &Checked, of_flow: Option<Duration>) -> Vec<String> {
    let agents = turn.agent.names().iter().map(|name| match checked.agents.get(name) {
        Some(agent) => format!("{name} ({})", agent.file),
        None => name.clone(),
    });
    let heading = match &turn.agent {
        Pick::Named(_) => "agent".into(),
        Pick::From { address, .. } => format!("agent from {address}:"),
    };
    let time = match (turn.timeout, of_flow) {
        (Some(own), _) => timeout(own),
        (None, Some(time)) => timeout(time) + " from the flow",
        (None, None) => timeout(DEFAULT_TURN_TIME) + " by default",
    };
    present([
        labelled(&heading, agents),
        labelled("reads", &turn.reads),
        labelled("output", &turn.output),
        labelled("memory", &turn.memory),
        labelled("verdict to", &turn.verdict),
        (turn.retry > 0).then(|| format!("retry {}", turn.retry)),
        Some(time),
    ])
}

fn of_block(Together { copies, fail_fast }: Together) -> Vec<String> {
    present([copies.then(|| "copies".into()), fail_fast.then(|| "fail-fast".into())])
}

fn of_map(map: &Map) -> Vec<String> {
    let mut details = match &map.items {
        Items::Written(items) => vec![format!("map over a list of {}", items.len())],
        Items::From { address, max } => vec![format!("map over {address}"), format!("max {max}")],
    };
    details.extend((map.concurrency > 1).then(|| format!("{} at once", map.concurrency)));
    details.extend(of_block(map.together));
    details.extend(map.has_ledger.then(|| "ledger".into()));
    details
}

fn of_loop(body: &Loop) -> Vec<String> {
    present([
        Some(format!("loop until {}", body.until)),
        Some(format!("max {}", body.max)),
        labelled("gives up when", &body.give_up),
        body.carry.as_ref().map(|carry| format!("carry {}, then {}", carry.first, carry.next)),
        body.has_ledger.then(|| "ledger".into()),
    ])
}

fn of_ask(ask: &Ask) -> Vec<String> {
    let (question, form) = match &ask.form {
        Form::Options(question) => {
            let labels = question.options.iter().map(|option| &option.label);
            (format!("ask \"{}\"", question.question), labelled("options", labels))
        }
        Form::From(address) => (format!("ask from {address}"), None),
        Form::Confirm(question) => (format!("ask \"{question}\""), Some("confirm".into())),
        Form::Text(question) => (format!("ask \"{question}\""), Some("free text".into())),
    };
    let default = ask
        .default
        .as_ref()
        .map(|output| output.get("yes").or(output.get("answer")).unwrap_or(output));
    present([
        Some(question),
        form,
        ask.enough.as_ref().map(|label| format!("enough \"{label}\"")),
        labelled("default", default),
        labelled("reads", &ask.reads),
        ask.timeout.map(timeout),
    ])
}

fn timeout(time: Duration) -> String {
    format!("timeout {}", short_time(time.as_secs()))
}

/// `label a, b`, unless there are no `values`.
fn labelled(label: &str, values: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
    (!values.is_empty()).then(|| format!("{label} {}", values.join(", ")))
}

fn present<const N: usize>(parts: [Option<String>; N]) -> Vec<String> {
    parts.into_iter().flatten().collect()
}
