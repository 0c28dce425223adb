//! Replays as a JUnit report.

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::replay::{ReplayCase, headline};
use crate::text::printable;

pub fn report(cases: &[ReplayCase]) -> std::io::Result<Vec<u8>> {
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    let count = |kind| cases.iter().filter_map(trouble).filter(|found| found.0 == kind).count();
    let [tests, failures, errors] = [cases.len(), count(Trouble::Failure), count(Trouble::Error)]
        .map(|count| count.to_string());
    let totals = [
        ("name", "lockgate replay"),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", &errors),
    ];
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite
            .write_inner_content(|xml| cases.iter().try_for_each(|case| write_case(xml, case)))
            .map(drop)
    })?;
    Ok(xml.into_inner())
}

fn write_case(xml: &mut Writer<Vec<u8>>, case: &ReplayCase) -> std::io::Result<()> {
    let name = text(&case.run);
    let time = format!("{:.3}", case.time.as_secs_f64());
    let element = xml.create_element("testcase").with_attributes([
        ("classname", "replay"),
        ("name", &name),
        ("time", &time),
    ]);
    let Some((kind, message, detail)) = trouble(case) else {
        return element.write_empty().map(drop);
    };
    element.write_inner_content(|xml| {
        let element =
            xml.create_element(kind.element()).with_attribute(("message", text(&message).as_str()));
        element.write_text_content(BytesText::new(&text(detail))).map(drop)
    })?;
    Ok(())
}

/// How a replay did not pass.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// The replay differs from the run.
    Failure,
    /// The run could not be replayed.
    Error,
}

impl Trouble {
    fn element(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Error => "error",
        }
    }
}

/// What went wrong with a replay that did not pass, with a message and a longer text.
fn trouble(case: &ReplayCase) -> Option<(Trouble, String, &str)> {
    match &case.outcome {
        Ok(replayed) => replayed
            .difference
            .as_ref()
            .map(|found| (Trouble::Failure, headline(found), &*found.detail)),
        Err(error) => {
            Some((Trouble::Error, "The run could not be replayed.".into(), &error.message))
        }
    }
}

/// Makes text fit for XML, which cannot hold control characters, U+FFFE or U+FFFF.
fn text(message: &str) -> String {
    printable(message).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}
