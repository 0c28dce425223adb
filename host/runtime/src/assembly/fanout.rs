//! `FANOUT`: one child run for each item of the list that the stage before it wrote.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_assembly::{Fanout, NodeId, Request};
use lockgate_record::{Cause, Event, FanoutStart, PlannedItem, SubflowCall, sha256_of};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::AssemblyExecutor;
use super::children::{ChildCall, run_children};
use crate::artifact::Artifact;
use crate::failure::{Failure, Outcome, decisive, ending_of};
use crate::log::StageLog;

const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const MAX_ID_BYTES: usize = 128;

/// Returns every item's output, or none.
pub(super) async fn run(
    executor: &Arc<AssemblyExecutor>,
    id: NodeId,
    log: &StageLog,
    fanout: &Fanout,
    manifest: Artifact,
) -> Outcome<Vec<Artifact>> {
    let calls = plan(executor, id, fanout, &manifest).or_else(|failure| {
        log.record(Event::FanoutDone {
            ending: failure.ending.clone(),
            concurrent: 0,
            selected: None,
        })?;
        Err(failure)
    })?;
    log.record(Event::FanoutStart(start_event(fanout, &manifest, &calls)?))?;
    let items: Vec<String> = calls.iter().map(|call| call.item.clone()).collect();
    let (ends, concurrent) =
        run_children(executor, log, &executor.inherited, calls, fanout.width as usize).await?;

    let failed = decisive(ends.iter().map(|end| end.outcome.as_ref().err()))
        .map(|(at, failure)| (&items[at], failure.clone()));
    let mut outputs = Vec::new();
    for (end, item) in ends.into_iter().zip(&items) {
        log.record(Event::SubflowCall(SubflowCall {
            via: Some("fanout".into()),
            item: Some(item.clone()),
            ..end.event
        }))?;
        outputs.extend(end.outcome.map(|output| output.named(item)));
    }
    let (selected, failure) = failed.unzip();
    let outcome = failure.map_or(Ok(outputs), Err);
    log.record(Event::FanoutDone {
        ending: ending_of(&outcome),
        concurrent,
        selected: selected.cloned(),
    })?;
    outcome
}

/// One call for each item, in the order of their ids.
fn plan(
    executor: &AssemblyExecutor,
    id: NodeId,
    fanout: &Fanout,
    manifest: &Artifact,
) -> Outcome<Vec<ChildCall>> {
    let flow = executor.job.assembly.callee(executor.flow_id, id, executor.depth, &fanout.subflow);
    let flow = flow.ok_or_else(|| {
        Failure::fault("The fan-out would pass the limit of ten calls in a chain.")
    })?;
    let rejected = |problem: String| {
        Failure::new(
            Cause::Rejected,
            format!("{} cannot be fanned out: {problem}.", manifest.file_name()),
        )
    };
    if manifest.kept.bytes > MAX_MANIFEST_BYTES {
        return Err(rejected("it passes the limit of 1 MiB".into()));
    }
    let inputs = inputs_by_id(&manifest.file.read_all()?, fanout).map_err(rejected)?;
    let calls = (1..).zip(inputs).map(|(number, (item, input))| {
        let bytes = format!(r#"{{"id":"{item}","input":{input}}}"#).into_bytes();
        ChildCall {
            flow,
            number,
            item,
            request: Request { bytes, extension: "json".into(), via: "subflow" },
        }
    });
    Ok(calls.collect())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Item<'a> {
    id: String,
    /// The input is kept as it was written, since parsing would round its numbers.
    #[serde(borrow)]
    input: &'a RawValue,
}

fn inputs_by_id(manifest: &[u8], fanout: &Fanout) -> Result<BTreeMap<String, String>, String> {
    let Fanout { items: key, max_items, .. } = fanout;
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(manifest).map_err(|error| error.to_string())?;
    let entries = members.get(key).and_then(|list| serde_json::from_str(list.get()).ok());
    let entries: Vec<&RawValue> = entries.ok_or(format!("it has no array `{key}`"))?;
    if !(1..=*max_items).contains(&(entries.len() as u64)) {
        return Err(format!("`{key}` has {} items, and must have 1 to {max_items}", entries.len()));
    }
    let is_object = |value: &RawValue| value.get().starts_with('{');
    let mut inputs = BTreeMap::new();
    for (number, entry) in (1..).zip(entries) {
        let item = serde_json::from_str::<Item>(entry.get()).ok();
        let problem = match item.filter(|item| is_object(entry) && is_object(item.input)) {
            None => "must hold just an `id` and an object `input`",
            Some(Item { id, .. }) if !is_id(&id) => {
                "needs an id of up to 128 of a-z, 0-9, `_` and `-` that starts with a letter or a digit"
            }
            Some(Item { id, input }) => match inputs.insert(id, compact(input)) {
                Some(_) => "has the id of an earlier one",
                None => continue,
            },
        };
        return Err(format!("item {number} {problem}"));
    }
    Ok(inputs)
}

/// `json` without the white space between its tokens.
fn compact(json: &RawValue) -> String {
    let mut in_string = false;
    let mut is_escaped = false;
    let is_kept = |c: &char| {
        in_string ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.get().chars().filter(is_kept).collect()
}

fn is_id(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= MAX_ID_BYTES
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "_-".contains(c))
}

fn start_event(fanout: &Fanout, manifest: &Artifact, calls: &[ChildCall]) -> Outcome<FanoutStart> {
    let plan = calls.iter().map(|ChildCall { item, number, request, .. }| {
        Ok(PlannedItem {
            item: item.clone(),
            call: *number,
            request_bytes: request.bytes.len() as u64,
            request_sha256: sha256_of(request.bytes.as_slice())?,
        })
    });
    Ok(FanoutStart {
        received: manifest.kept.clone(),
        items: fanout.items.clone(),
        subflow: fanout.subflow.clone(),
        width: fanout.width,
        max_items: fanout.max_items,
        manifest_bytes: manifest.kept.bytes,
        manifest_sha256: manifest.kept.sha256.clone(),
        plan: plan.collect::<Outcome<_>>()?,
    })
}
