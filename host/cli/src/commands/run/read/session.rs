//! `run session`: a stage's conversation. Only our own lines start at the margin.

use std::io::{self, BufRead, BufReader, Read};

use clap::Args;
use lockgate_record::{Attempt, Run, open_in};
use lockgate_runtime::Home;
use serde_json::Value;

use super::{RunSelector, STAGE_HELP, is_named, offering, refuse_json};
use crate::error::Error;
use crate::out::{self, Out};
use crate::text::{indented, one_line};

#[derive(Args)]
pub struct SessionArgs {
    #[command(flatten)]
    run: RunSelector,
    #[arg(help = format!("{STAGE_HELP} [default: the agent that failed, or else the last]"))]
    stage: Option<String>,
    /// Which repeat of a stage in a loop [default: the last]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// The most messages to print
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=500))]
    limit: u16,
    /// Go on from the cursor that the page before gave
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
    /// Start with the system prompt
    #[arg(long)]
    system: bool,
    /// Print the stored JSON lines, all of them and exactly
    #[arg(long, conflicts_with_all = ["limit", "after", "system"])]
    raw: bool,
}

pub fn session(args: &SessionArgs, home: &Home, out: &Out) -> Result<(), Error> {
    refuse_json("A conversation's JSON lines come with --raw. It", out)?;
    let seen: usize =
        args.after.as_deref().map_or(Ok(0), str::parse).map_err(|_| Error::cursor())?;
    let run = args.run.find(home)?;
    let at = chosen(&run, args)?;
    let damaged = |error: io::Error| {
        let message = format!("the conversation of {} cannot be read: {error}", at.identity());
        Error::integrity("session-invalid", message)
    };
    let file = open_in(&run.folder, &at.session_path()).map_err(damaged)?;
    if args.raw {
        return out::print_exact(file);
    }
    let limit = usize::from(args.limit);
    let mut messages = read(file, seen, limit + 1).map_err(damaged)?;
    if messages.is_empty() && seen > 0 {
        return Err(Error::cursor());
    }
    let has_more = messages.len() > limit;
    messages.truncate(limit);

    let (mut paragraphs, mut retry) = (Vec::new(), None);
    if args.system {
        let file = open_in(&run.folder, &format!("{}/system.txt", at.stage_folder()));
        paragraphs.push(paragraph("System", &file.and_then(io::read_to_string).map_err(damaged)?));
    }
    for message in &messages {
        if retry.replace(&message["retry"]) != Some(&message["retry"]) {
            paragraphs.push(one_line(&format!(
                "== {}, attempt {} ==",
                at.identity(),
                message["retry"]
            )));
        }
        paragraphs.extend(spoken(message));
    }
    out::print(&paragraphs.join("\n\n"))?;
    if has_more {
        out::note(&format!("For more, add --after {}", seen + limit));
    }
    Ok(())
}

fn chosen<'a>(run: &'a Run, args: &SessionArgs) -> Result<&'a Attempt, Error> {
    let all = || run.summary.stages.iter().map(|stage| &stage.at);
    let named = || all().filter(|at| args.stage.as_ref().is_none_or(|name| is_named(at, name)));
    let repeats = || named().filter(|at| args.repeat.is_none_or(|n| n == at.repeat.unwrap_or(1)));
    let has_session = |at: &&Attempt| {
        !open_in(&run.folder, &at.session_path())
            .is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
    };
    let failed = run.summary.failed_at.as_ref().map(Attempt::identity);
    // Of equals, the last is the greatest.
    let best = repeats().filter(has_session).max_by_key(|at| Some(at.identity()) == failed);
    best.ok_or_else(|| {
        let (cause, message) = match &args.stage {
            Some(name) if named().next().is_none() => {
                ("stage-missing", format!("The run has no stage {name}."))
            }
            Some(name) if repeats().next().is_none() => {
                ("repeat-missing", format!("{name} has no such repeat."))
            }
            Some(name) => ("session-missing", format!("{name} has no conversation.")),
            None => ("session-missing", "The run has no such conversation.".into()),
        };
        let others =
            offering("These have a conversation", all().filter(has_session).map(Attempt::identity));
        Error::nothing_found(cause, message + &others)
    })
}

/// Up to `most` messages, past those that were `seen`. A line that is still being written is left out.
fn read(file: impl Read, seen: usize, most: usize) -> io::Result<Vec<Value>> {
    let (mut file, mut line, mut messages) = (BufReader::new(file), Vec::new(), Vec::new());
    for number in 1.. {
        line.clear();
        file.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") || messages.len() == most {
            break;
        } else if number > seen {
            let bad = |_| io::Error::other(format!("line {number} is not JSON"));
            messages.push(serde_json::from_slice(&line).map_err(bad)?);
        }
    }
    Ok(messages)
}

fn spoken(message: &Value) -> Vec<String> {
    let name = text(&message["name"]);
    let speaker = match message["role"].as_str() {
        Some("assistant") => return reply(message),
        Some("user") => "Lockgate".into(),
        Some("tool") if message["is_error"] == true => format!("Tool {name} failed"),
        Some("tool") => format!("Tool {name}"),
        _ => return vec![paragraph("Unknown message", &message.to_string())],
    };
    vec![paragraph(&speaker, &text(&message["text"]))]
}

fn reply(message: &Value) -> Vec<String> {
    let parts = message["parts"].as_array().into_iter().flatten();
    let parts = parts.filter(|part| part["text"] != "").map(|part| match part["type"].as_str() {
        Some("text") => paragraph("Agent", &text(&part["text"])),
        Some("reasoning") => paragraph("Agent thinks", &text(&part["text"])),
        Some("tool_call") => paragraph(
            &format!("Agent calls {}", text(&part["name"])),
            &arguments(&text(&part["arguments"])),
        ),
        _ => paragraph("Agent", &part.to_string()),
    });
    let mut paragraphs: Vec<String> = parts.collect();
    if paragraphs.is_empty() {
        paragraphs.push(paragraph("Agent", ""));
    }
    if message["cut_off"] == true {
        paragraphs.push("The reply was cut off.".into());
    }
    paragraphs
}

/// One argument a line, with the lines of a long one set in. What is no JSON object stays as it came.
fn arguments(json: &str) -> String {
    let Ok(Value::Object(members)) = serde_json::from_str(json) else { return json.into() };
    let lines = members.iter().map(|(name, value)| match text(value) {
        value if value.trim_end().contains('\n') => format!("{name}:\n{}", indented(&value)),
        value => format!("{name}: {}", value.trim_end()),
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn paragraph(speaker: &str, text: &str) -> String {
    match text.trim().is_empty() {
        true => format!("{}: (nothing)", one_line(speaker)),
        false => format!("{}:\n{}", one_line(speaker), indented(text)),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
