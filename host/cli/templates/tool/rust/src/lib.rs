//! A tool that counts the words of a file. Change it to do your own work.
//!
//! It sees the slots of the stage whose agent calls it. `sdk/wit/agent/tool.wit` has the types.

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::path::SlotPath;
use lockgate_sdk::tool::{Guest, ToolOutput, ToolSpec, export};
use lockgate_sdk::tools::spec;
use serde_json::json;

struct Tools;
export!(Tools);

impl Guest for Tools {
    /// Add `.writing()` to a tool that must change files under `$PWD`.
    fn describe() -> Vec<ToolSpec> {
        let properties =
            json!({ "path": { "type": "string", "description": "The file to read." } });
        vec![spec("count_words", "Counts the words of a text file.", properties, &["path"])]
    }

    /// An error is shown to the model, which can then try again.
    fn call(_name: String, arguments: String) -> Result<ToolOutput, String> {
        let mut arguments = Arguments::parse(&arguments)?;
        let path: SlotPath = arguments.required(&["path"])?;
        arguments.finish()?;
        let text = std::fs::read_to_string(path.resolve()?).map_err(|error| path.error(error))?;
        Ok(text.split_whitespace().count().to_string().into())
    }
}
