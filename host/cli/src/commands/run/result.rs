//! How a run went, as `--json` prints it.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lockgate_record::{Kept, Run, Summary, open_kept};
use lockgate_runtime::RunResult;
use lockgate_workspace::Changes;
use serde_json::{Value, json};

use super::changes;
use crate::error::Error;
use crate::{describe, out};

const MAX_RESULT_BYTES: usize = 65_536;
/// Few enough to leave the result within its size. `run show` has them all.
const MAX_DENIALS: usize = 5;

pub fn open_output(finished: &RunResult, output: &Kept) -> Result<std::fs::File, Error> {
    open_kept(&finished.folder, output).map_err(|error| Error::integrity("output-altered", error))
}

/// The root run's carried stages. Their names are left out if they would crowd the result.
fn carried(summary: &Summary) -> Value {
    let stages = summary.stages.iter().filter(|stage| stage.carried_from.is_some());
    let identities: Vec<String> = stages.map(|stage| stage.at.identity()).collect();
    let fit = json!(identities).to_string().len() <= MAX_RESULT_BYTES / 2;
    let mut carried = json!({ "count": identities.len(), "identitiesIncluded": fit });
    if fit {
        carried["identities"] = identities.into();
    }
    carried
}

/// The format's `bot.run.result`.
pub fn result(finished: &RunResult) -> Result<Value, Error> {
    let RunResult { ending, summary, .. } = finished;
    let start = summary.start.as_ref();
    let reason = ending.reason.as_ref().map(|text| {
        let bytes = finished.reason_bytes.unwrap_or(text.len());
        json!({ "text": text, "bytes": bytes, "truncated": bytes != text.len() })
    });
    let mut data = json!({
        "run": start.map(|start| &start.run),
        "startedAt": summary.started_at,
        "installationId": start.map(|start| &start.installation_id),
        "complete": summary.ending.is_some(),
        "exit": ending.exit,
        "cause": ending.cause,
        "endedAt": summary.ended_at,
        "reason": reason,
        "terminalStage": summary.failed_at,
        "denials": Some(describe::denials(summary).take(MAX_DENIALS).collect::<Vec<_>>()).filter(|some| !some.is_empty()),
        "changedPaths": Some(summary.changes.len()).filter(|count| *count > 0),
        "donor": start.and_then(|start| start.continued_from.as_ref()),
        "carried": start.and_then(|start| start.continued_from.as_ref()).map(|_| carried(summary)),
        "correlation": start.and_then(|start| start.correlation.as_ref()),
    });
    data.as_object_mut().into_iter().for_each(|facts| facts.retain(|_, fact| !fact.is_null()));
    if !summary.unlanded.is_empty() {
        let run = Run::read_alone(&finished.folder);
        let copies = Changes::of(&run).map(|changes| changes.unlanded);
        let copies = copies.map_err(|error| Error::integrity("record-invalid", error))?;
        changes::add_unlanded(&mut data, &run, &copies);
    }
    let mut document = json!({ "schemaVersion": 1, "kind": "bot.run.result", "data": data });
    let Some(output) = summary.output.as_ref().filter(|_| ending.exit == 0) else {
        return Ok(document);
    };
    document["data"]["output"] = json!({
        "path": output.path,
        "extension": output.extension(),
        "bytes": output.bytes,
        "sha256": output.sha256,
        "contentIncluded": false,
    });
    if output.bytes > MAX_RESULT_BYTES as u64 {
        return Ok(document);
    }
    let mut bytes = Vec::new();
    open_output(finished, output)?.read_to_end(&mut bytes).map_err(Error::io)?;
    let (encoding, content) = match String::from_utf8(bytes) {
        Ok(text) => ("utf8", text),
        Err(error) => ("base64", BASE64_STANDARD.encode(error.as_bytes())),
    };
    let mut whole = document.clone();
    let inline = &mut whole["data"]["output"];
    (inline["contentIncluded"], inline["encoding"], inline["content"]) =
        (true.into(), encoding.into(), content.into());
    Ok(if out::json_line(&whole).len() <= MAX_RESULT_BYTES { whole } else { document })
}
