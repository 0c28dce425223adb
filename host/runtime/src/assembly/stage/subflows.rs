//! A batch of an agent's subflow calls.

use std::path::Path;

use lockgate_assembly::{FlowId, MAX_REQUEST_BYTES, Request};
use lockgate_record::{CallInput, Event, SubflowCall as Recorded};
use lockgate_sandbox::fs::File;
use lockgate_sandbox::plugin::{SubflowAnswer, SubflowCall, SubflowFailure, SubflowInput};

use super::visit::StageVisit;
use crate::assembly::children::{ChildCall, run_children};
use crate::assembly::executor::Inherited;
use crate::failure::Outcome;

pub(super) const MAX_BATCH: usize = 32;

/// Runs the calls at once, numbered from `first`. A call that fails is an answer like any other.
pub(super) async fn call(
    visit: &StageVisit<'_>,
    first: u32,
    calls: Vec<SubflowCall>,
) -> Outcome<Vec<SubflowAnswer>> {
    let mut events = Vec::new();
    let mut admitted = Vec::new();
    for (number, call) in (first..).zip(calls) {
        let depth = visit.executor.depth.calls + 1;
        let mut event =
            Recorded { call: number, flow: call.flow.clone(), depth, ..Recorded::default() };
        match admit(visit, &call) {
            Ok((flow, request)) => {
                publish(
                    visit,
                    number,
                    &format!("input.{}", request.extension),
                    &File::from_bytes(request.bytes.as_slice().into()),
                )?;
                admitted.push(ChildCall { flow, number, item: number.to_string(), request });
            }
            Err(reason) => event.reason = Some(reason),
        }
        if let SubflowInput::Text(text) = call.input
            && text.len() <= MAX_REQUEST_BYTES
        {
            let sha256 = File::from_bytes(text.as_bytes().into()).sha256()?;
            let bytes = text.len() as u64;
            event.input = Some(CallInput { text: Some(text), path: None, sha256, bytes });
        }
        events.push(event);
    }
    let workdir = visit.slots.workdir.clone();
    let journal = Some(visit.slots.journal.clone());
    let inherited = Inherited { workdir, journal };
    let children = run_children(visit.executor, &visit.log, &inherited, admitted, MAX_BATCH);
    let (ended, _) = visit.wait_for(children).await?;
    let mut ended = ended.into_iter().peekable();
    let mut answers = Vec::new();
    for mut event in events {
        let mut output = None;
        if let Some(child) = ended.next_if(|child| child.event.call == event.call) {
            event = Recorded { input: event.input.or(child.event.input), ..child.event };
            output = child.outcome.ok();
        }
        let output = match output {
            Some(output) => {
                let name = format!("output.{}", output.kept.extension());
                publish(visit, event.call, &name, &output.file)?;
                Ok(name)
            }
            None => Err(SubflowFailure {
                cause: event.cause.map(|cause| cause.to_string()),
                reason: event.reason.clone().unwrap_or_default(),
            }),
        };
        answers.push(SubflowAnswer { number: event.call, output });
        visit.log.record(Event::SubflowCall(event))?;
    }
    Ok(answers)
}

/// The flow and its request, or why there will be no child. The scope is checked before any file.
fn admit(visit: &StageVisit, call: &SubflowCall) -> Result<(FlowId, Request), String> {
    let Some(&flow) = visit.helpers.get(&call.flow) else {
        let names: Vec<&str> = visit.helpers.keys().map(String::as_str).collect();
        return Err(format!("There is no such helper. You have: {}.", names.join(", ")));
    };
    let too_big = "The input passes the limit of 4 MiB.";
    let (bytes, extension) = match &call.input {
        SubflowInput::Text(text) if text.len() > MAX_REQUEST_BYTES => return Err(too_big.into()),
        SubflowInput::Text(text) => (text.clone().into_bytes(), "txt".into()),
        SubflowInput::File(written) => {
            let rights = visit.slots.workers_rights();
            let path = expand(written, &rights.env);
            let extension =
                Path::new(&path).extension().map_or("txt".into(), |text| text.to_string_lossy());
            if !Request::is_extension(&extension) {
                return Err("The file's extension must be ASCII letters and digits.".into());
            }
            let unreadable =
                |error: &dyn std::fmt::Display| format!("The input-file cannot be read: {error}.");
            let file = rights.file(&path).map_err(|error| unreadable(&error))?;
            if file.size() > MAX_REQUEST_BYTES as u64 {
                return Err(too_big.into());
            }
            (file.read_all().map_err(|error| unreadable(&error))?, extension.into_owned())
        }
    };
    Ok((flow, Request { bytes, extension, via: "subflow" }))
}

/// Replaces each `$NAME` or `${NAME}` that is one of `variables`.
fn expand(path: &str, variables: &[(String, String)]) -> String {
    let mut pieces = path.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |expanded, piece| {
        let bare_end =
            piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let braced = piece.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(bare_end));
        match variables.iter().find(|(known, _)| known == name) {
            Some((_, value)) => expanded + value + rest,
            None => expanded + "$" + piece,
        }
    })
}

fn publish(visit: &StageVisit, number: u32, name: &str, file: &File) -> Outcome<()> {
    Ok(visit
        .slots
        .subflows
        .iter()
        .try_for_each(|tree| tree.add(&format!("{number}/{name}"), file))?)
}
