//! Reads the comments, the checklist and the list of alternatives in a Markdown body.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::edition::Edition;

/// Drops HTML comments, which are for people. In code they are content, and stay.
pub(crate) fn without_comments(body: &str) -> String {
    let code = Parser::new(body).into_offset_iter().filter(|(event, _)| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
    });
    let code: Vec<Range<usize>> = code.map(|(_, range)| range).collect();
    let mut kept = String::new();
    let mut copied = 0;
    for (start, _) in body.match_indices("<!--") {
        let next_code = code.get(code.partition_point(|range| range.end <= start));
        if start < copied || next_code.is_some_and(|range| range.contains(&start)) {
            continue;
        }
        let Some(length) = body[start..].find("-->") else { break };
        kept += &body[copied..start];
        copied = start + length + "-->".len();
    }
    kept + &body[copied..]
}

#[derive(Default)]
pub(crate) struct Checklist {
    /// The top-level list items between a `Checklist` heading and the next heading.
    pub items: Vec<String>,
    /// Whether that section has what looks like an item and is none: a list under a lower heading,
    /// or a box with no list marker.
    pub has_stray_items: bool,
}

pub(crate) fn checklist(body: &str, edition: Edition) -> Checklist {
    let mut checklist = Checklist::default();
    let mut depth = 0;
    let mut heading = String::new();
    let mut in_heading = false;
    let mut in_checklist = false;
    let mut section = None;
    for (event, range) in Parser::new(body).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) if depth == 0 => {
                heading.clear();
                in_heading = true;
            }
            Event::End(TagEnd::Heading(level)) if in_heading => {
                in_heading = false;
                in_checklist = names_a_checklist(&heading, edition);
                section = in_checklist.then_some(level).or(section.filter(|outer| *outer < level));
            }
            Event::Text(text) | Event::Code(text) if in_heading => heading += &text,
            Event::Start(Tag::Item) if depth == 1 && in_checklist => {
                let after_marker = body[range].trim().split_once(char::is_whitespace);
                checklist.items.push(after_marker.map_or("", |(_, text)| text.trim()).to_owned());
            }
            Event::Start(Tag::Item) if depth == 1 => checklist.has_stray_items |= section.is_some(),
            Event::Start(Tag::Paragraph) if depth == 0 && section.is_some() => {
                let starts_with = |mark| body[range.clone()].starts_with(mark);
                checklist.has_stray_items |= ["[ ]", "☐", "•"].into_iter().any(starts_with);
            }
            Event::Start(Tag::List(_) | Tag::BlockQuote(_)) => depth += 1,
            Event::End(TagEnd::List(_) | TagEnd::BlockQuote(_)) => depth -= 1,
            _ => {}
        }
    }
    checklist
}

/// Whether `heading` starts a checklist. From the second edition on, letter case, spaces,
/// punctuation, numbers and a remark in brackets do not count.
fn names_a_checklist(heading: &str, edition: Edition) -> bool {
    if edition < Edition::SECOND {
        return heading.trim() == "Checklist";
    }
    let title = heading.split_once('(').map_or(heading, |(title, _)| title);
    title.replace(|c: char| !c.is_alphabetic(), "").eq_ignore_ascii_case("checklist")
}

/// The code spans that start top-level list items: the alternatives that a `CHOOSE.md` names.
pub(crate) fn listed_names(body: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut depth = 0;
    let mut at_item_start = false;
    for event in Parser::new(body) {
        match &event {
            Event::Start(Tag::Paragraph) => continue,
            Event::Code(name) if at_item_start => names.push(name.to_string()),
            Event::Start(Tag::List(_) | Tag::BlockQuote(_)) => depth += 1,
            Event::End(TagEnd::List(_) | TagEnd::BlockQuote(_)) => depth -= 1,
            _ => {}
        }
        at_item_start = depth == 1 && event == Event::Start(Tag::Item);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_but_not_from_code() {
        let body = "a<!-- x\n\ny -->b `<!-- c -->`\n```\n<!-- d -->\n```\n<!-- open";
        assert_eq!(without_comments(body), "ab `<!-- c -->`\n```\n<!-- d -->\n```\n<!-- open");
    }

    #[test]
    fn a_checklist_is_the_top_level_items_up_to_the_next_heading() {
        let body = "- no\n\n### Checklist\n\n- one\n  - nested\n\n1. two\n\n```\n- code\n```\n# Next\n- no";
        assert_eq!(checklist(body, Edition::CURRENT).items, ["one\n  - nested", "two"]);
    }

    #[test]
    fn a_checklists_heading_may_have_any_case_and_punctuation() {
        for heading in [
            "checklist",
            "Checklist:",
            "**CHECKLIST** :",
            "Check-list：",
            "✅ Checklist",
            "3. Checklist (required)",
        ] {
            let body = format!("## {heading}\n- one");
            assert_eq!(checklist(&body, Edition::CURRENT).items, ["one"], "{heading}");
            assert!(checklist(&body, Edition::FIRST).items.is_empty(), "{heading}");
        }
        assert!(checklist("## About the checklist\n- no", Edition::CURRENT).items.is_empty());
    }

    #[test]
    fn only_a_code_span_that_starts_a_top_level_item_names_an_alternative() {
        let body = "Use `x`.\n\n- `a` first\n  - `nested`\n\n- then `b`\n\n- `c`\n\n> - `quoted`";
        assert_eq!(listed_names(body), ["a", "c"]);
    }
}
