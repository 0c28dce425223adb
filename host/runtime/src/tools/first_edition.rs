//! Replaying the calls of a stored run of the first edition.
//!
//! Its tools refused calls that today's take, and ignored arguments that today's obey or refuse.
//! The recorded replies answer what happened then, so the replay has each call do the same.

use lockgate_sandbox::plugin::ToolSpec;
use serde_json::Value;

use super::Arguments;
use crate::history::ReplayLog;

/// The built-in tools that change nothing when they give an error.
const ALL_OR_NOTHING: [&str; 8] =
    ["write", "edit", "mark", "refuse", "fault", "continue", "submit", "verdict"];

/// The recorded error of the call at `position`, if it is not to be run again.
pub(super) fn refusal(
    log: &ReplayLog,
    tool: &ToolSpec,
    called: &str,
    position: usize,
) -> Option<String> {
    let did_nothing = tool.name != called || ALL_OR_NOTHING.contains(&called);
    log.result(position)?.err().filter(|_| did_nothing)
}

/// Takes out the arguments that a built-in tool did not declare.
pub(super) fn keep_declared(arguments: &mut Arguments, tool: &ToolSpec) {
    if tool.name != "submit" {
        keep_properties(arguments, &serde_json::from_str(&tool.parameters).unwrap_or_default());
    }
}

fn keep_properties(object: &mut Arguments, schema: &Value) {
    object.retain(|name, value| {
        let declared = &schema["properties"][name];
        let items = value.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
        items.for_each(|item| keep_properties(item, &declared["items"]));
        !declared.is_null()
    });
}
