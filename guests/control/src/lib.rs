//! The control tools. Each turns a model's call into a decision, which the host checks.

mod subflow;
mod submit;

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::control::decisions::{self, ItemState};
use lockgate_sdk::control::{Guest, ToolOutput, ToolSpec, export};
use lockgate_sdk::tools::spec;
use serde_json::json;

const REASON: &[&str] = &["reason", "message", "why", "explanation"];

struct Control;
export!(Control);

impl Guest for Control {
    fn describe() -> Vec<ToolSpec> {
        decisions::granted().iter().filter_map(|decision| tool_for(decision)).collect()
    }

    fn call(name: String, json: String) -> Result<ToolOutput, String> {
        let arguments = Arguments::parse(&json)?;
        match name.as_str() {
            "mark" => mark(arguments)?,
            "refuse" => decisions::refuse(&only_reason(arguments)?)?,
            "fault" => decisions::fault(&only_reason(arguments)?)?,
            "clean-temp" => arguments.finish().and_then(|()| decisions::clean_temp())?,
            "continue" => answer_loop(arguments)?,
            "select" => select(arguments)?,
            "subflow" => return subflow::call(arguments).map(Into::into),
            "submit" => submit::call(&json)?,
            "verdict" => verdict(arguments)?,
            "subagent" => return subagent(arguments).map(Into::into),
            _ => return Err(format!("There is no tool named {name}.")),
        }
        Ok(String::from("Done.").into())
    }
}

/// Takes the reason, which must be the last of the arguments.
fn only_reason(mut arguments: Arguments) -> Result<String, String> {
    let reason = arguments.required(REASON)?;
    arguments.finish().map(|()| reason)
}

fn mark(mut arguments: Arguments) -> Result<(), String> {
    let item: usize = arguments.required(&["item", "index", "number", "id"])?;
    let state = match arguments.required::<String>(&["state", "status"])?.to_lowercase().as_str() {
        "done" | "completed" => ItemState::Done,
        "skipped" | "skip" => ItemState::Skipped,
        _ => return Err("`state` must be `done` or `skipped`.".into()),
    };
    let evidence: String = arguments.required(&["evidence"])?;
    let reason: Option<String> = arguments.optional(REASON)?;
    arguments.finish()?;
    decisions::mark(item as u32, state, &evidence, reason.as_deref())
}

fn answer_loop(mut arguments: Arguments) -> Result<(), String> {
    let answer: String = arguments.required(&["answer", "decision"])?;
    let again = match answer.to_lowercase().as_str() {
        "continue" => true,
        "stop" => false,
        _ => return Err("`answer` must be `continue` or `stop`.".into()),
    };
    decisions::continue_(again, &only_reason(arguments)?)
}

fn select(mut arguments: Arguments) -> Result<(), String> {
    let name: String = arguments.required(&["name", "alternative", "choice"])?;
    decisions::select(&name, &only_reason(arguments)?)
}

fn verdict(mut arguments: Arguments) -> Result<(), String> {
    let approved = arguments.required(&["approved", "approve"])?;
    let remarks: Option<String> = arguments.optional(&["remarks", "reason", "comments"])?;
    let resolved: Vec<String> = arguments.optional(&["resolved"])?.unwrap_or_default();
    let raised: Vec<String> = arguments.optional(&["raised"])?.unwrap_or_default();
    arguments.finish()?;
    decisions::verdict(approved, remarks.as_deref(), &resolved, &raised)
}

fn subagent(mut arguments: Arguments) -> Result<String, String> {
    let agent: String = arguments.required(&["agent", "name", "subagent_type"])?;
    let task: String = arguments.required(&["task", "prompt"])?;
    arguments.finish()?;
    decisions::subagent(&agent, &task)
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
        "subflow" => subflow::tool().writing(),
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
                .writing()
        }
        _ => return None,
    })
}

fn texts(description: &str) -> serde_json::Value {
    json!({ "type": "array", "items": { "type": "string" }, "description": description })
}

fn shaped_by_host(name: &str, description: &str) -> Option<ToolSpec> {
    let parameters = decisions::parameters(name)?;
    Some(ToolSpec { name: name.into(), description: description.into(), parameters, writes: false })
}
