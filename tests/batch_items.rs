//! A batch's file of items, as people and spreadsheets save it.

use crate::batch::results;
use crate::support::*;

fn start(name: &str, items: impl AsRef<[u8]>) -> (Case, Ran) {
    let case = Case::of_program("cat $INPUT/* > $OUTPUT; test ! -e mark || cat mark >> $OUTPUT");
    case.file(&format!("lists/{name}"), items).file("lists/a repo/mark", "!");
    let ran = case.lockgate(&[
        "batch",
        "run",
        "./bot/main",
        &format!("lists/{name}"),
        "--out",
        "results.jsonl",
    ]);
    (case, ran)
}

#[test]
fn a_table_gives_the_same_items_however_it_was_saved() {
    let plain = "id,request,in\n007,\"Sée, \"\"this\"\"\nand that\",\nb,two,a repo\n";
    let semicolons = "\u{FEFF}sep=;\r\nMy cases;;;\r\n\r\n ID ;Request;In;Notes\r\n007;\"Sée, \"\"this\"\"\r\nand that\";;x\r\n;;;\r\nb;two;a repo\r\n";
    let tabs = "\u{FEFF}request\tid\tin\r\n\"Sée, \"\"this\"\"\nand that\"\t007\r\ntwo\tb\ta repo";
    let lines = "\u{FEFF}{\"id\": \"007\", \"request\": \"Sée, \\\"this\\\"\\nand that\", \"label\": 1}\r\n\r\n{\"id\": \"b\", \"request\": \"two\", \"in\": \"a repo\"}";
    let wide = Vec::from_iter(tabs.encode_utf16().flat_map(u16::to_le_bytes));
    for (name, items) in [
        ("a.csv", plain.as_bytes()),
        ("b.CSV", semicolons.as_bytes()),
        ("c.tsv", &wide),
        ("d.jsonl", lines.as_bytes()),
    ] {
        let (case, ran) = start(name, items);
        ran.ok();
        let outputs = Vec::from_iter(
            results(&case)
                .into_iter()
                .map(|(id, it)| format!("{id}={}", it["output"].as_str().unwrap())),
        );
        assert_eq!(outputs, ["007=Sée, \"this\"\nand that", "b=two!"], "{name}");
    }
}

#[test]
fn a_bad_line_is_refused_by_its_number_before_any_item_runs() {
    let good = "{\"id\": 1, \"request\": \"x\"}\n\n";
    for (name, items, line, words) in [
        (
            "i.jsonl",
            format!("{good}{{\"id\": \"1\", \"request\": \"y\"}}").into_bytes(),
            3,
            "Line 1 has the id `1` too",
        ),
        ("i.jsonl", format!("{good}{{\"id\": 2,").into(), 3, "not one JSON object"),
        ("i.jsonl", format!("{good}{{\"id\": 2}}").into(), 3, "needs a `request`"),
        (
            "i.jsonl",
            format!("{good}{{\"id\": 2, \"request\": \"y\", \"in\": \"gone\"}}").into(),
            3,
            "no directory",
        ),
        (
            "i.jsonl",
            format!("{good}{{\"id\": 2, \"request\": \"y\", \"intelligence\": \"z\"}}").into(),
            3,
            "`z` is neither",
        ),
        (
            "i.jsonl",
            format!("{good}{{\"id\": 2, \"request\": \"y\", \"inteligence\": \"z\"}}").into(),
            3,
            "Did you mean",
        ),
        (
            "i.csv",
            b"id,request\r\n1,\"a\r\nb\"\r\n\r\n2,fix a, then b\r\n".into(),
            5,
            "more cells than the header",
        ),
        ("i.csv", b"id,request\n1,\"open\n2,b\n".into(), 2, "never closed"),
        ("i.csv", b"id,request\n1,\"say hi\n2,a 5\" nail\n3,z\n".into(), 2, "goes on after"),
        ("i.tsv", b"id\trequest\n1\t\"Hello\" is the word\n".into(), 2, "goes on after"),
        ("i.csv", b"id,request\n1,caf\xe9\n".into(), 2, "not UTF-8"),
        ("i.csv", b"name,task\n1,a\n".into(), 1, "needs a header"),
    ] {
        let (case, ran) = start(name, items);
        assert_eq!(
            (ran.code, &ran.folder, case.path("results.jsonl").exists()),
            (2, &None, false),
            "{words}"
        );
        assert_has(&ran.stderr, format!("lists/{name}:{line}\n"));
        assert_has(&ran.stderr, words);
    }
}
