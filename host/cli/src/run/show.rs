//! `run show`.

use lockgate_record::{Attempt, Run, StageSummary, SubflowCall};
use lockgate_runtime::Home;
use serde_json::{Value, json};

use super::{read, words};
use crate::error::Error;
use crate::out::{self, Out};

pub fn show(prefix: &str, home: &Home, out: &Out) -> Result<(), Error> {
    let run = read::find(prefix, home)?;
    let (summary, ending) = (&run.summary, run.summary.ending.as_ref());
    let data = json!({
        "run": run.id,
        "state": run.state,
        "startedAt": summary.started_at,
        "endedAt": summary.ended_at,
        "exit": ending.map(|ending| ending.exit),
        "cause": ending.map(|ending| ending.cause),
        "stages": summary.stages.iter().map(stage_row).collect::<Value>(),
        "subflows": summary.calls.iter().map(call_row).collect::<Value>(),
        "denials": summary.denials,
    });
    out.answer(data, || text(&run))
}

fn stage_row(StageSummary { at, ending, .. }: &StageSummary) -> Value {
    json!({
        "identity": at.identity(),
        "stage": at.stage,
        "repeat": at.repeat,
        "attempt": at.retry,
        "state": if ending.is_some() { "ended" } else { "incomplete" },
        "exit": ending.as_ref().map(|ending| ending.exit),
        "cause": ending.as_ref().map(|ending| ending.cause),
        "scratch": null,
    })
}

fn call_row((at, call): &(Attempt, SubflowCall)) -> Value {
    json!({
        "caller": at.identity(),
        "attempt": at.retry,
        "call": call.call,
        "subflow": call.flow,
        "item": call.item,
        "started": call.started,
        "child": call.child,
        "exit": call.exit,
        "cause": call.cause,
    })
}

fn calls_table(calls: &[(Attempt, SubflowCall)]) -> String {
    let heading =
        (!calls.is_empty()).then(|| ["CALLER", "SUBFLOW", "ENDING", "CHILD"].map(String::from));
    out::table(heading.into_iter().chain(calls.iter().map(|(at, call)| {
        let item = call.item.clone().unwrap_or(call.call.to_string());
        let ending = call.cause.map_or("not run".into(), |cause| cause.to_string());
        [
            at.identity(),
            format!("{}[{item}]", call.flow),
            ending,
            call.child.clone().unwrap_or_default(),
        ]
    })))
}

fn text(run: &Run) -> String {
    let summary = &run.summary;
    let [id, target, ending, time, tokens] = read::cells(run);
    let labels = ["Run", "Target", "Ending", "Time", "Tokens", "Files"].map(String::from);
    let facts = [id, target, ending, time, tokens, run.folder.display().to_string()];
    let heading = ["STAGE", "ENDING", "ATTEMPTS", "TIME", "TOKENS"].map(String::from);
    let stages = summary.stages.iter().map(|stage| {
        let ending =
            stage.ending.as_ref().map_or("incomplete".into(), |ending| ending.cause.to_string());
        let (attempts, time) = (stage.at.retry.to_string(), words::stage_duration(stage));
        [stage.at.identity(), ending, attempts, time, words::tokens(stage.tokens)]
    });
    let mut paragraphs = vec![
        out::table(labels.into_iter().zip(facts).map(Into::into)),
        out::table([heading].into_iter().chain(stages)),
        calls_table(&summary.calls),
    ];
    for stage in &summary.stages {
        paragraphs.extend(stage.send_backs.iter().map(|(check, reason)| {
            let heading =
                out::one_line(&format!("{} was sent back by {check}:", stage.at.identity()));
            format!("{heading}\n{}", out::indented(reason))
        }));
    }
    paragraphs
        .extend(summary.start.iter().filter_map(|start| words::unsafe_exec(&start.unsafe_exec)));
    paragraphs.push(words::denied(summary).join("\n"));
    paragraphs.push(words::left(run).join("\n"));
    paragraphs.extend(summary.ending.iter().filter(|ending| ending.exit != 0).map(words::ending));
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n\n")
}
