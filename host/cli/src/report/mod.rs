//! A run or a batch as one HTML page. `maud` escapes all text, and the page has no script.

pub mod batch;
mod changes;
mod charts;
mod excerpt;
mod graph;
mod stage;
mod transcript;
mod turns;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lockgate_record::{Denial, Event, Outline, Plan, Run, RunTree};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::describe;
use crate::describe::diagnosis::diagnosis;
use crate::describe::outline::{row_time, run_counts, state_name};
use excerpt::{ExcerptReader, Text};

const STYLE: &str = include_str!("style.css");
const MAX_DENIALS: usize = 1000;

pub fn page(run: &Run) -> Markup {
    let plan = Plan::of_run(&run.folder).unwrap_or_default();
    let tree = RunTree::read(run);
    let outline = Outline::of_run(run, &plan, &tree);
    let ending = describe::cause_or_state(run);
    let sections = [
        ("Graph", graph::graph(&outline)),
        ("Timeline", charts::timeline(&outline)),
        ("Tokens", charts::tokens(&outline)),
        ("Stages", stage::stages(&outline, &run.folder)),
        ("Denials", denials(run, &outline)),
        ("Changes", changes::changes(run)),
    ];
    let root = outline.root();
    let body = html! {
        header {
            h1 { (Text(&root.name)) " " span.badge.(state_name(root.state)) { (ending) } }
            (facts(run, &outline))
            nav { @for (name, _) in &sections { a href={ "#" (name) } { (name) } } }
        }
        (alerts(run, &outline))
        (request_and_output(run))
        @for (name, content) in &sections {
            section id=(name) { h2 { (name) } (content) }
        }
    };
    framed(&format!("{}: {ending}", root.name), body)
}

/// A whole page around `body`.
fn framed(title: &str, body: Markup) -> Markup {
    // Only this one style sheet may apply, and nothing may run or load from elsewhere.
    let policy = format!(
        "default-src 'none'; img-src data:; style-src 'sha256-{}'; base-uri 'none'; form-action 'none'",
        BASE64_STANDARD.encode(Sha256::digest(STYLE))
    );
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (Text(title)) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    }
}

fn facts(run: &Run, outline: &Outline) -> Markup {
    let start = run.summary.start.as_ref();
    let root = outline.root();
    let facts = [
        start.map(|start| format!("Run {}", start.run)),
        start.and_then(|start| Some(format!("resumes {}", start.continued_from.as_ref()?))),
        Some(run_counts(outline)),
        Some(row_time(root)),
        Some(describe::token_count(root.tokens)),
        describe::cost_phrase(root.tokens),
        start.and_then(|start| Some(format!("{} replies", start.model_source.as_ref()?))),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect();
    html! { p.quiet { (Text(&facts.join(" · "))) } }
}

fn alerts(run: &Run, outline: &Outline) -> Markup {
    let tree = outline.root().run;
    let failed_stage = outline.failed_stage();
    let native =
        run.summary.start.as_ref().and_then(|start| describe::unsafe_exec(&start.unsafe_exec));
    html! {
        @if let Some((heading, reason)) = diagnosis(run, tree) {
            div.alert.failed {
                b { (Text(&heading)) }
                @if !reason.is_empty() { pre { (Text(reason)) } }
                @if let Some(at) = failed_stage { a href=(stage::link(at)) { "See its attempts" } }
            }
        }
        @if let Some(warning) = native { div.alert.unfinished { (Text(&warning)) } }
        @if outline.is_cut { div.alert.unfinished { "The run is too large to draw whole. Its last stages are left out." } }
    }
}

fn request_and_output(run: &Run) -> Markup {
    let mut reader = ExcerptReader::new(run.folder.clone(), usize::MAX);
    let request = run.summary.start.as_ref().map(|start| &start.request.file);
    html! {
        @for (name, kept) in [("Request", request), ("Output", run.summary.output.as_ref())] {
            @if let Some(kept) = kept { details { summary { (name) } (reader.kept(kept)) } }
        }
    }
}

fn denials(run: &Run, outline: &Outline) -> Markup {
    let entries = outline.stages().flat_map(|(_, row, _)| row.entries());
    let unrecorded = entries.map(|entry| match entry.event {
        Event::Denied { left_out, .. } => left_out,
        _ => 0,
    });
    let left_out = unrecorded
        .fold(run.summary.denials.len().saturating_sub(MAX_DENIALS), usize::saturating_add);
    html! {
        @if run.summary.denials.is_empty() { p.quiet { "Nothing was denied." } } @else {
            table.list {
                tr { th { "What" } th { "Why" } th { "To allow it" } }
                @for Denial { target, why, allow } in describe::denials(&run.summary).take(MAX_DENIALS) {
                    tr {
                        td { code { (Text(target)) } }
                        td { (Text(why)) }
                        td { code { (Text(allow.as_deref().unwrap_or_default())) } }
                    }
                }
            }
        }
        @if left_out > 0 { p.cut { (left_out) " more are left out." } }
    }
}
