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

/// How a record of the first edition stores any tool's refusal of its arguments.
const REFUSAL: &str = "Invalid arguments:";
/// The variable that has `edit` tell CRLF from LF, as it did.
pub(super) const VARIABLE: &str = "LOCKGATE_FIRST_EDITION";

/// The recorded error of the call at `position`, if it is not to be run again.
pub(super) fn refusal(
    log: &ReplayLog,
    tool: &ToolSpec,
    called: &str,
    position: usize,
) -> Option<String> {
    let changes_nothing = tool.name != called || ALL_OR_NOTHING.contains(&called);
    log.result(position)?.err().filter(|text| changes_nothing || text.starts_with(REFUSAL))
}

/// Takes out the arguments that a built-in tool did not declare.
pub(super) fn keep_declared(arguments: &mut Arguments, tool: &ToolSpec) {
    arguments.retain(|name, value| tool.name != "bash" || name != "timeout" || value.is_number());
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
