//! `run events`, `run record`, `run request` and `run output`.

use std::io::{ErrorKind, Read};

use lockgate_record::{RECORD_FILE, StageSummary, open_in, open_kept};
use lockgate_runtime::Home;
use serde_json::Value;

use super::{RunSelector, offering, refuse_json};
use crate::error::Error;
use crate::json::read::RunEvents;
use crate::out::{self, Out};
use crate::text;

pub fn events(selector: &RunSelector, home: &Home, out: &Out) -> Result<(), Error> {
    let run = selector.find(home)?;
    if out.json {
        return out.print_data(RunEvents {
            run: &run.id,
            child: selector.child.as_deref(),
            events: &run.lines,
        });
    }
    out::print(&text::table(run.lines.into_iter().map(|mut line| {
        let mut take = |key| match line.as_object_mut().and_then(|line| line.shift_remove(key)) {
            Some(Value::String(text)) => text,
            _ => "-".into(),
        };
        [take("ts"), take("stage"), take("event"), line.to_string()]
    })))
}

pub fn record(selector: &RunSelector, raw: bool, home: &Home, out: &Out) -> Result<(), Error> {
    refuse_json("A record is JSON lines already, so it", out)?;
    let run = selector.locate(home)?;
    let file = open_in(&run.folder, RECORD_FILE).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::nothing_found("record-missing", "The run has no record."),
        _ => Error::integrity("record-unreadable", format!("the record cannot be read: {error}")),
    })?;
    // A live run's record grows as it is read.
    let length = file.metadata().map_err(Error::io)?.len();
    print(file.take(length), raw)
}

pub fn request(selector: &RunSelector, raw: bool, home: &Home, out: &Out) -> Result<(), Error> {
    refuse_json("A request is bytes, so it", out)?;
    let run = selector.find(home)?;
    let missing = || Error::nothing_found("selection-empty", "The run recorded no request.");
    let start = run.summary.start.ok_or_else(missing)?;
    let file = open_kept(&run.folder, &start.request.file);
    print(file.map_err(|error| Error::integrity("request-invalid", error))?, raw)
}

pub fn output(
    selector: &RunSelector,
    stage: Option<String>,
    raw: bool,
    home: &Home,
    out: &Out,
) -> Result<(), Error> {
    refuse_json("An output is bytes, so it", out)?;
    let run = selector.find(home)?;
    let stages = || run.summary.stages.iter();
    let sealed = |stage: &StageSummary| stage.output.clone().filter(|output| output.sealed);
    let kept = match &stage {
        None => run.summary.output.clone(),
        // In a loop, the bare path means the last repeat.
        Some(name) => {
            let named = stages().filter(|stage| stage.at.is_named(name));
            named.rev().find_map(sealed).map(|output| output.output)
        }
    };
    let kept = kept.ok_or_else(|| {
        let others = stages().filter(|stage| sealed(stage).is_some());
        let others = offering("These have", others.map(|stage| stage.at.identity()));
        let what = stage.as_deref().unwrap_or("The run");
        Error::nothing_found("output-missing", format!("{what} has no sealed output.{others}"))
    })?;
    let file = open_kept(&run.folder, &kept);
    print(file.map_err(|error| Error::integrity("output-altered", error))?, raw)
}

fn print(file: impl Read, raw: bool) -> Result<(), Error> {
    if raw { out::print_exact(file) } else { out::print_output(file) }
}
