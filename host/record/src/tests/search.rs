use super::*;
use crate::{LineLocation, LineOwner, SearchResults, search};

const QUERY: &str = "say \"hi\"";

fn locations(found: &SearchResults) -> Vec<String> {
    found.hits.iter().map(|hit| hit.location.to_string()).collect()
}

/// Two runs that hold the query: in an event, in a message, in a call's arguments and in a damaged line.
fn two_runs() -> tempfile::TempDir {
    let runs = tempfile::tempdir().unwrap();
    let sent_back = event("a", "sent_back", json!({ "check": "gate", "reason": QUERY }));
    stored(&runs.path().join("2"), &[run_start("2"), sent_back]);
    let arguments = json!({ "text": QUERY }).to_string();
    let session = [json!({ "text": QUERY, "retry": 2 }), json!({ "arguments": arguments })];
    write_log(&runs.path().join("2").join(at("a").session_path()), &session);
    fs::write(runs.path().join("2/request.txt"), QUERY).unwrap();
    fs::create_dir(runs.path().join("1")).unwrap();
    let padding = "é".repeat(100);
    fs::write(runs.path().join("1").join(RECORD_FILE), format!("{padding}{QUERY}{padding}"))
        .unwrap();
    runs
}

#[test]
fn every_spelling_is_found_in_logs_alone_and_in_the_newest_run_first() {
    let found = search(two_runs().path(), QUERY, None, 4).unwrap();
    assert_eq!(
        locations(&found),
        [
            "2/record.jsonl:2",
            "2/stages/a/1/session.jsonl:1",
            "2/stages/a/1/session.jsonl:2",
            "1/record.jsonl:1"
        ]
    );
    assert!(!found.has_more);
    let [event, message, _, damaged] = &found.hits[..] else { panic!() };
    assert_eq!(event.owner, LineOwner { stage: Some("a".into()), repeat: None, retry: Some(1) });
    assert_eq!(message.owner, LineOwner { retry: Some(2), ..LineOwner::default() });
    assert_eq!(damaged.excerpt, format!("{0}{QUERY}{0}", "é".repeat(40)));
    assert_eq!(damaged.omitted_bytes, 240);
}

#[test]
fn a_search_goes_on_after_the_line_that_it_is_given() {
    let after = LineLocation::parse("2/stages/a/1/session.jsonl:1").unwrap();
    let found = search(two_runs().path(), QUERY, Some(&after), 1).unwrap();
    assert_eq!(locations(&found), ["2/stages/a/1/session.jsonl:2"]);
    assert!(found.has_more);
}
