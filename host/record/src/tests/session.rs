use crate::MaybeForeign::{Foreign, Known};
use crate::{
    PartContent, SessionLine, SessionMessage, ViewedLine, read_session_page, tool_arguments,
};

fn user_line(retry: u32) -> String {
    format!("{{\"role\":\"user\",\"text\":\"Hello.\",\"retry\":{retry}}}\n")
}

#[test]
fn a_page_skips_lines_stops_at_its_size_and_leaves_a_torn_line_out() {
    let session = [1, 2, 3].map(user_line).concat() + "{\"ro";
    let retries = |skipped, most| {
        let page = read_session_page(session.as_bytes(), skipped, most).unwrap();
        Vec::from_iter(page.iter().filter_map(ViewedLine::retry))
    };
    assert_eq!(retries(0, 2), [1, 2]);
    assert_eq!(retries(1, 9), [2, 3]);
}

#[test]
fn a_whole_line_that_is_not_json_is_named() {
    let session = user_line(1) + "junk\n";
    let error = read_session_page(session.as_bytes(), 0, 9).unwrap_err();
    assert_eq!(error.to_string(), "line 2 is not JSON");
}

#[test]
fn a_foreign_line_is_kept_as_it_was_stored() {
    let stored = r#"{"role":"critic","text":"No.","retry":4}"#;
    let line = ViewedLine::parse(stored.as_bytes()).unwrap();
    assert_eq!(line.retry(), Some(4));
    let Foreign(json) = line else { panic!("{line:?}") };
    assert_eq!((json.text(), &*json.to_string()), ("No.", stored));
}

#[test]
fn a_foreign_part_spoils_a_reply_for_a_replay_and_not_for_a_viewer() {
    let stored = br#"{"role":"assistant","parts":[{"type":"text","text":"See."},{"type":"image"}],"cut_off":false,"retry":1}"#;
    assert!(serde_json::from_slice::<SessionLine>(stored).is_err());
    let line = ViewedLine::parse(stored).unwrap();
    let Known(SessionLine { message: SessionMessage::Assistant { parts, .. }, .. }) = line else {
        panic!("{line:?}")
    };
    let [Known(text), Foreign(image)] = &parts[..] else { panic!("{parts:?}") };
    assert_eq!(text.content, PartContent::Text { text: "See.".into() });
    assert_eq!(image.to_string(), r#"{"type":"image"}"#);
}

#[test]
fn a_calls_arguments_keep_their_order_and_their_strings() {
    let arguments = tool_arguments(r#"{"z":"a\nb","a":[1]}"#).unwrap();
    assert_eq!(arguments, [("z".into(), "a\nb".into()), ("a".into(), "[1]".into())]);
    assert_eq!(tool_arguments("[1]"), None);
}
