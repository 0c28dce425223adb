//! The agent's file tools: `read`, `write`, `edit`, `ls`, `find` and `grep`.

mod change;
mod page;
mod path;
mod search;
mod view;

use lockgate_sdk::tool::{Guest, ToolSpec, export};
use lockgate_sdk::tools::{parse, spec};
use serde_json::json;

struct Files;
export!(Files);

impl Guest for Files {
    fn describe() -> Vec<ToolSpec> {
        let text = json!({ "type": "string" });
        let integer = json!({ "type": "integer" });
        let replacement = json!({
            "type": "object",
            "properties": { "oldText": text, "newText": text },
            "required": ["oldText", "newText"],
        });
        vec![
            spec(
                "read",
                "Read a text file: `limit` lines, from line `offset`.",
                json!({ "path": text, "offset": integer, "limit": integer }),
                &["path"],
            ),
            spec(
                "write",
                "Write content to a file, making its folders.",
                json!({ "path": text, "content": text }),
                &["path", "content"],
            ),
            spec(
                "edit",
                "Replace text in a file. Each oldText must occur exactly once.",
                json!({ "path": text, "edits": { "type": "array", "items": replacement } }),
                &["path", "edits"],
            ),
            spec("ls", "List a folder, by default $PWD.", json!({ "path": text }), &[]),
            spec(
                "find",
                "Find files under `path` by a glob such as *.md or src/**/*.rs.",
                json!({ "pattern": text, "path": text }),
                &["pattern"],
            ),
            spec(
                "grep",
                "Search the files under `path` for a regular expression.",
                json!({
                    "pattern": text,
                    "path": text,
                    "glob": text,
                    "ignoreCase": { "type": "boolean" },
                }),
                &["pattern"],
            ),
        ]
    }

    fn call(name: String, arguments: String) -> Result<String, String> {
        match name.as_str() {
            "read" => view::read(parse(&arguments)?),
            "ls" => view::ls(parse(&arguments)?),
            "write" => change::write(parse(&arguments)?),
            "edit" => change::edit(parse(&arguments)?),
            "find" => search::find(parse(&arguments)?),
            "grep" => search::grep(parse(&arguments)?),
            _ => Err(format!("There is no tool named {name}.")),
        }
    }
}
