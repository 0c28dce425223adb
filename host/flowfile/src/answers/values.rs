//! Whether a node could have given an answer.

use lockgate_source::Code;
use serde_json::Value;

use super::ScriptedAnswer;
use crate::problem::{Problem, offer};
use crate::{Ask, Checked, ErrorKind, Form, Kind, Node, outputs};

pub fn answer(checked: &Checked, node: &Node, mut value: Value) -> Result<ScriptedAnswer, Problem> {
    if let Some(kind) = value.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("fail")) {
        return failure(checked, node, kind).map(ScriptedAnswer::Failure);
    }
    let fits = match &node.kind {
        Kind::Agent(turn) if turn.verdict.is_some() => {
            let resolved = value.get_mut("resolved").and_then(Value::as_array_mut);
            for entry in resolved.into_iter().flatten().filter(|it| it["id"].is_string()) {
                *entry = entry["id"].take();
            }
            outputs::verdict_call().check(&value)
        }
        Kind::Ask(ask) => node.output.check(&value).and_then(|()| card(ask, &value)),
        _ => node.output.check(&value),
    };
    fits.map(|()| ScriptedAnswer::Output(value))
        .map_err(|why| Problem::new(Code::AnswerOffSchema, why))
}

/// Checks the rules for an `ask` node's answer that its type cannot express.
fn card(ask: &Ask, value: &Value) -> Result<(), String> {
    let why = match (value["answered"].as_bool(), value.get("answer")) {
        (Some(true), None) => "`answered: true` needs an `answer`.",
        (Some(false), Some(_)) => "`answered: false` goes without an `answer`.",
        (Some(false), _) if ask.enough.is_none() => "`answered: false` needs `enough` on the node.",
        _ if value["custom"] == true && matches!(ask.form, Form::Options(_)) => {
            "Options written in the flow take no `custom` answer."
        }
        _ => return Ok(()),
    };
    Err(why.into())
}

fn failure(checked: &Checked, node: &Node, kind: &Value) -> Result<ErrorKind, Problem> {
    use ErrorKind::{Child, NoTool, Nobody, Provider, Schema, Stopped, Timeout, Unavailable};
    let possible: Vec<ErrorKind> = match &node.kind {
        Kind::Agent(turn) => {
            let mut agents = turn.agent.names().iter().filter_map(|name| checked.agents.get(name));
            let no_tool = agents.any(|agent| agent.must_call_tool).then_some(NoTool);
            [Provider, Timeout, Schema].into_iter().chain(no_tool).collect()
        }
        Kind::Check { .. } => vec![Unavailable, Timeout],
        Kind::Commit { .. } => vec![Unavailable],
        Kind::Ask(ask) => {
            let declined = ask.enough.is_none().then_some(Stopped);
            [Some(Nobody), ask.timeout.map(|_| Timeout), declined].into_iter().flatten().collect()
        }
        _ => vec![Child],
    };
    let typed = kind.as_str().map_or_else(|| kind.to_string(), String::from);
    possible.iter().copied().find(|kind| kind.to_string() == typed).ok_or_else(|| {
        let names: Vec<String> = possible.iter().map(ErrorKind::to_string).collect();
        let known = offer(&typed, "It can fail with", names.iter().map(String::as_str));
        Problem::new(
            Code::AnswerFailKind,
            format!("`{}` cannot fail with `{typed}`. {known}", node.id),
        )
    })
}
