//! The little that the format reads in a body.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

/// Drops HTML comments, which are for people. In code they are content, and stay.
pub(crate) fn without_comments(body: &str) -> String {
    let code = Parser::new(body).into_offset_iter().filter(|(event, _)| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
    });
    let code: Vec<Range<usize>> = code.map(|(_, range)| range).collect();
    let (mut kept, mut copied) = (String::new(), 0);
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

/// The top-level list items under any heading that reads `Checklist`.
pub(crate) fn checklist(body: &str) -> Vec<String> {
    let (mut items, mut depth, mut heading) = (Vec::new(), 0, String::new());
    let mut in_heading = false;
    for (event, range) in Parser::new(body).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) if depth == 0 => {
                (heading, in_heading) = (String::new(), true);
            }
            Event::End(TagEnd::Heading(_)) => in_heading = false,
            Event::Text(text) | Event::Code(text) if in_heading => heading += &text,
            Event::Start(Tag::Item) if depth == 1 && heading.trim() == "Checklist" => {
                let after_marker = body[range].trim().split_once(char::is_whitespace);
                items.push(after_marker.map_or("", |(_, text)| text.trim()).to_owned());
            }
            Event::Start(Tag::List(_) | Tag::BlockQuote(_)) => depth += 1,
            Event::End(TagEnd::List(_) | TagEnd::BlockQuote(_)) => depth -= 1,
            _ => {}
        }
    }
    items
}

/// The code spans that start top-level list items: the alternatives that a `CHOOSE.md` names.
pub(crate) fn listed_names(body: &str) -> Vec<String> {
    let (mut names, mut depth, mut at_item_start) = (Vec::new(), 0, false);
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
        assert_eq!(checklist(body), ["one\n  - nested", "two"]);
        assert!(checklist("## checklist\n- no").is_empty());
    }

    #[test]
    fn only_a_code_span_that_starts_a_top_level_item_names_an_alternative() {
        let body = "Use `x`.\n\n- `a` first\n  - `nested`\n\n- then `b`\n\n- `c`\n\n> - `quoted`";
        assert_eq!(listed_names(body), ["a", "c"]);
    }
}
