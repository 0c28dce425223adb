//! What a served workflow returns.

use std::io::{self, Read, Write};

use lockgate_record::{Cause, Run, open_kept};
use lockgate_runtime::RunResult;
use lockgate_workspace::Changes;
use serde::Serialize;
use serde_json::{Value, json};

use crate::describe;
use crate::json::cost::CostKeys;

/// The output and the diff each have at most this size, since they go into an agent's context.
const MAX_TEXT_BYTES: usize = 100_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServedResult {
    run: String,
    cause: Cause,
    reason: Option<String>,
    output: Option<String>,
    diff: String,
    /// What is missing from the rest, and the command that gives it.
    notes: Vec<String>,
    tokens: u64,
    #[serde(flatten)]
    cost: CostKeys,
}

pub fn schema() -> Value {
    let of = |kind: Value, description: &str| json!({ "type": kind, "description": description });
    let text_or_null = json!(["string", "null"]);
    json!({
        "type": "object",
        "properties": {
            "run": of("string".into(), "The run's id, for `lockgate run show` and `lockgate run apply`."),
            "cause": of("string".into(), "How it ended: `success`, or the cause of its failure."),
            "reason": of(text_or_null.clone(), "Why it failed."),
            "output": of(text_or_null, "Its output, if it succeeded and that is text."),
            "diff": of("string".into(), "What it changed in its view, as a patch. None of it is applied."),
            "notes": { "type": "array", "items": { "type": "string" } },
            "tokens": of("integer".into(), "The tokens that its models used."),
            "cost": of(json!(["number", "null"]), "What they cost in US dollars, if that is known."),
            "costStatus": { "enum": ["complete", "partial", "unknown"] },
        },
        "required": ["run", "cause", "output", "diff", "cost"],
    })
}

/// A writer that keeps one byte past the limit at most, which is enough to know of the rest.
#[derive(Default)]
struct Start(Vec<u8>);

impl Write for Start {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes.iter().take(MAX_TEXT_BYTES + 1 - self.0.len()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ServedResult {
    /// Reads the run's files. This blocks.
    pub fn of(RunResult { folder, ending, summary, .. }: &RunResult) -> anyhow::Result<Self> {
        let run = Run::read(folder);
        let mut notes = describe::denied(summary);
        let mut text_of = |Start(bytes), what: &str| {
            let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            let is_whole = text.len() == bytes.len() && bytes.len() <= MAX_TEXT_BYTES;
            notes.extend((!is_whole).then(|| {
                format!(
                    "The {what} is too long or not all text. For the whole: lockgate run {what} {}",
                    run.id
                )
            }));
            text.to_owned()
        };
        let mut output = None;
        if let Some(kept) = summary.output.as_ref().filter(|_| ending.is_success()) {
            let mut start = Start::default();
            io::copy(&mut open_kept(folder, kept)?.take(MAX_TEXT_BYTES as u64 + 1), &mut start)?;
            output = Some(text_of(start, "output"));
        }
        let changes = Changes::of(&run)?;
        let mut patch = Start::default();
        let lacking = changes.write_patch(&changes.all, &mut patch)?;
        let diff = text_of(patch, "diff");
        notes.extend(
            lacking
                .iter()
                .map(|path| format!("The diff lacks {path}, whose content was not kept.")),
        );
        notes.extend(describe::unlanded(&run, &changes.unlanded));
        Ok(Self {
            run: run.id.clone(),
            cause: ending.cause,
            reason: ending.reason.clone(),
            output,
            diff,
            notes,
            tokens: summary.tokens.total,
            cost: CostKeys::of(summary.tokens),
        })
    }
}
