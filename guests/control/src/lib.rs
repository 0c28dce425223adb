//! The control tools. Each turns a model's call into a decision, which the host checks.

mod subflow;

use lockgate_sdk::control::decisions::{self, ItemState};
use lockgate_sdk::control::{Guest, ToolSpec, export};
use lockgate_sdk::tools::{parse, spec};
use serde::Deserialize;
use serde_json::json;

struct Control;
export!(Control);

#[derive(Deserialize)]
struct Mark {
    item: u32,
    state: State,
    evidence: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Done,
    Skipped,
}

#[derive(Deserialize)]
struct Reason {
    reason: String,
}

#[derive(Deserialize)]
struct Continue {
    answer: Answer,
    reason: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Continue,
    Stop,
}

#[derive(Deserialize)]
struct Select {
    name: String,
    reason: String,
}

#[derive(Deserialize)]
struct Verdict {
    approved: bool,
    remarks: Option<String>,
    resolved: Option<Vec<String>>,
    raised: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Subagent {
    agent: String,
    task: String,
}

impl Guest for Control {
    fn describe() -> Vec<ToolSpec> {
        decisions::granted().iter().filter_map(|decision| tool_for(decision)).collect()
    }

    fn call(name: String, arguments: String) -> Result<String, String> {
        match name.as_str() {
            "mark" => mark(parse(&arguments)?)?,
            "refuse" => decisions::refuse(&parse::<Reason>(&arguments)?.reason)?,
            "fault" => decisions::fault(&parse::<Reason>(&arguments)?.reason)?,
            "clean-temp" => decisions::clean_temp()?,
            "continue" => {
                let Continue { answer, reason } = parse(&arguments)?;
                decisions::continue_(answer == Answer::Continue, &reason)?;
            }
            "select" => {
                let Select { name, reason } = parse(&arguments)?;
                decisions::select(&name, &reason)?;
            }
            "subflow" => return subflow::call(parse(&arguments)?),
            "submit" => decisions::submit(&arguments)?,
            "verdict" => {
                let Verdict { approved, remarks, resolved, raised } = parse(&arguments)?;
                let (resolved, raised) = (resolved.unwrap_or_default(), raised.unwrap_or_default());
                decisions::verdict(approved, remarks.as_deref(), &resolved, &raised)?;
            }
            "subagent" => {
                let Subagent { agent, task } = parse(&arguments)?;
                return decisions::subagent(&agent, &task);
            }
            _ => return Err(format!("There is no tool named {name}.")),
        }
        Ok("Done.".into())
    }
}

fn mark(mark: Mark) -> Result<(), String> {
    let state = match mark.state {
        State::Done => ItemState::Done,
        State::Skipped => ItemState::Skipped,
    };
    decisions::mark(mark.item, state, &mark.evidence, mark.reason.as_deref())
}

fn tool_for(decision: &str) -> Option<ToolSpec> {
    let reason = json!({ "reason": { "type": "string" } });
    Some(match decision {
        "mark" => spec(
            "mark",
            "Account for one checklist item. Every item must be marked before you finish.",
            json!({
                "item": { "type": "integer", "description": "The item's position, from 1" },
                "state": { "type": "string", "enum": ["done", "skipped"] },
                "evidence": { "type": "string", "description": "What shows it" },
                "reason": { "type": "string", "description": "Required for a skip" },
            }),
            &["item", "state", "evidence"],
        ),
        "refuse" => spec(
            "refuse",
            "Give up, because the task cannot or should not be done. This ends your work.",
            reason,
            &["reason"],
        ),
        "fault" => spec(
            "fault",
            "Report that something the task depends on is broken. This ends your work.",
            reason,
            &["reason"],
        ),
        "clean-temp" => spec("clean-temp", "Delete everything in $TMP.", json!({}), &[]),
        "continue" => spec(
            "continue",
            "Only when you are asked whether to go round again: answer `continue` or `stop`.",
            json!({
                "answer": { "type": "string", "enum": ["continue", "stop"] },
                "reason": { "type": "string" },
            }),
            &["answer", "reason"],
        ),
        "select" => spec(
            "select",
            "Pick one of the listed alternatives by its name. This ends your work.",
            json!({ "name": { "type": "string" }, "reason": { "type": "string" } }),
            &["name", "reason"],
        ),
        "subflow" => subflow::tool(),
        "verdict" => spec(
            "verdict",
            "Give your decision on the work. This ends your turn.",
            json!({
                "approved": { "type": "boolean" },
                "remarks": { "type": "string" },
                "resolved": texts("The ids of your open obligations that are now met"),
                "raised": texts("Each new thing that must be put right, as a task"),
            }),
            &["approved"],
        ),
        "submit" => shaped_by_host("submit", "Give your answer. This ends your turn.")?,
        "subagent" => {
            shaped_by_host("subagent", "Hand a task to another agent, and get its answer.")?
        }
        _ => return None,
    })
}

fn texts(description: &str) -> serde_json::Value {
    json!({ "type": "array", "items": { "type": "string" }, "description": description })
}

fn shaped_by_host(name: &str, description: &str) -> Option<ToolSpec> {
    let parameters = decisions::parameters(name)?;
    Some(ToolSpec { name: name.into(), description: description.into(), parameters })
}
