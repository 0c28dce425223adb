//! The agent's file tools: `read`, `write`, `edit`, `ls`, `find` and `grep`.

mod documents;
mod edit;
mod encoding;
mod globs;
mod grep;
mod list;
mod names;
mod nearest;
mod page;
mod read;
mod walk;
mod write;

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::tool::{Guest, ToolOutput, ToolSpec, export};
use lockgate_sdk::tools::spec;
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
                "Read an image, or the text of a file or a PDF: `limit` lines, from line `offset`.",
                json!({ "path": text, "offset": integer, "limit": integer }),
                &["path"],
            ),
            spec(
                "write",
                "Write content to a file, making its folders.",
                json!({ "path": text, "content": text }),
                &["path", "content"],
            )
            .writing(),
            spec(
                "edit",
                "Replace text in a file. Each oldText must occur exactly once.",
                json!({ "path": text, "edits": { "type": "array", "items": replacement } }),
                &["path", "edits"],
            )
            .writing(),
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
                    "context": { "type": "integer", "description": "Lines around each match" },
                }),
                &["pattern"],
            ),
        ]
    }

    fn call(name: String, arguments: String) -> Result<ToolOutput, String> {
        let arguments = Arguments::parse(&arguments)?;
        let text = match name.as_str() {
            "read" => return read::read(arguments),
            "ls" => list::ls(arguments),
            "write" => write::write(arguments),
            "edit" => edit::edit(arguments),
            "find" => list::find(arguments),
            "grep" => grep::grep(arguments),
            _ => Err(format!("There is no tool named {name}.")),
        };
        text.map(Into::into)
    }
}
