//! The control tools. Each turns a model's call into a decision, which the host checks.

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
        _ => return None,
    })
}
