//! `run session`: a stage's conversation. Only our own lines start at the margin.

use std::io;

use clap::Args;
use lockgate_record::{
    Attempt, Kept, MaybeForeign, PartContent, Run, SessionMessage, SessionPart, ViewedLine,
    open_in, read_session_page, tool_arguments,
};
use lockgate_runtime::Home;

use super::{RunSelector, STAGE_HELP, offering, refuse_json};
use crate::describe;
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
    /// Print the next page. The page before ends with the value to give here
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
    let mut messages = read_session_page(file, seen, limit + 1).map_err(damaged)?;
    if messages.is_empty() && seen > 0 {
        return Err(Error::cursor());
    }
    let has_more = messages.len() > limit;
    messages.truncate(limit);

    let mut paragraphs = Vec::new();
    if args.system {
        let file = open_in(&run.folder, &format!("{}/system.txt", at.stage_folder()));
        paragraphs.push(paragraph("System", &file.and_then(io::read_to_string).map_err(damaged)?));
    }
    for attempt in messages.chunk_by(|one, next| one.retry() == next.retry()) {
        let retry = attempt[0].retry().map_or("null".into(), |retry| retry.to_string());
        paragraphs.push(one_line(&format!("== {}, attempt {retry} ==", at.identity())));
        paragraphs.extend(attempt.iter().flat_map(message_paragraphs));
    }
    out::print(&paragraphs.join("\n\n"))?;
    if has_more {
        out::note(&format!("For more, add --after {}", seen + limit));
    }
    Ok(())
}

fn chosen<'a>(run: &'a Run, args: &SessionArgs) -> Result<&'a Attempt, Error> {
    let all = || run.summary.stages.iter().map(|stage| &stage.at);
    let named = || all().filter(|at| args.stage.as_ref().is_none_or(|name| at.is_named(name)));
    let repeats = || named().filter(|at| args.repeat.is_none_or(|n| n == at.repeat.unwrap_or(1)));
    let has_session = |at: &&Attempt| {
        !open_in(&run.folder, &at.session_path())
            .is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
    };
    let failed = run.summary.failed_at.as_ref().map(Attempt::identity);
    // `max_by_key` takes the last of equals, so the last stage wins unless one failed.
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

fn message_paragraphs(line: &ViewedLine) -> Vec<String> {
    let message = match line {
        MaybeForeign::Known(line) => &line.message,
        MaybeForeign::Foreign(json) => {
            return vec![paragraph("Unknown message", &json.to_string())];
        }
    };
    match message {
        SessionMessage::User { text, images } => {
            vec![paragraph("Lockgate", &with_images(text, images))]
        }
        SessionMessage::Compaction { text, compaction } => {
            let what = format!("The conversation was {}.", describe::compaction(compaction));
            [what]
                .into_iter()
                .chain(compaction.summarised.then(|| paragraph("Summary", text)))
                .collect()
        }
        SessionMessage::Tool { name, text, is_error, images, .. } => {
            let failed = if *is_error { " failed" } else { "" };
            vec![paragraph(&format!("Tool {name}{failed}"), &with_images(text, images))]
        }
        SessionMessage::Assistant { parts, cut_off } => {
            let mut paragraphs: Vec<String> = parts.iter().filter_map(part_paragraph).collect();
            if paragraphs.is_empty() {
                paragraphs.push(paragraph("Agent", ""));
            }
            if *cut_off {
                paragraphs.push("The reply was cut off.".into());
            }
            paragraphs
        }
    }
}

/// `text`, and then where the run keeps each image.
fn with_images(text: &str, images: &[Kept]) -> String {
    let paths = images.iter().map(|image| format!("\nImage: {}", image.path));
    [text.to_owned()].into_iter().chain(paths).collect()
}

/// Returns `None` for a part whose text is empty.
fn part_paragraph(part: &MaybeForeign<SessionPart>) -> Option<String> {
    let content = match part {
        MaybeForeign::Known(part) => &part.content,
        MaybeForeign::Foreign(json) => return Some(paragraph("Agent", &json.to_string())),
    };
    Some(match content {
        PartContent::Text { text } | PartContent::Reasoning { text } if text.is_empty() => {
            return None;
        }
        PartContent::Text { text } => paragraph("Agent", text),
        PartContent::Reasoning { text } => paragraph("Agent thinks", text),
        PartContent::ToolCall { name, arguments, .. } => {
            paragraph(&format!("Agent calls {name}"), &argument_lines(arguments))
        }
    })
}

/// Each argument on a line, with the lines of a long one set in. What is no JSON object stays as it came.
fn argument_lines(json: &str) -> String {
    let Some(arguments) = tool_arguments(json) else { return json.into() };
    let lines = arguments.iter().map(|(name, value)| match value.trim_end() {
        long if long.contains('\n') => format!("{name}:\n{}", indented(long)),
        short => format!("{name}: {short}"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn paragraph(speaker: &str, text: &str) -> String {
    if text.trim().is_empty() {
        return format!("{}: (nothing)", one_line(speaker));
    }
    format!("{}:\n{}", one_line(speaker), indented(text))
}
