//! Images and PDFs, as an agent reads them and as a request.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::*;

/// One white pixel.
const GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

fn png(width: u32, height: u32) -> Vec<u8> {
    let mut file = Vec::new();
    let pixels: Vec<u8> = (0..width * height).map(|at| (at % width) as u8).collect();
    let mut writer = png::Encoder::new(&mut file, width, height).write_header().unwrap();
    writer.write_image_data(&pixels).unwrap();
    writer.finish().unwrap();
    file
}

/// A PDF that has one page for each of `texts`.
fn pdf(texts: &[&str]) -> String {
    let kids: Vec<String> = (0..texts.len()).map(|at| format!("{} 0 R", 4 + 2 * at)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{}]/Count {}>>", kids.join(" "), kids.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".into(),
    ];
    for text in texts {
        let next = objects.len() + 2;
        let resources = "/MediaBox[0 0 200 200]/Resources<</Font<</F 3 0 R>>>>";
        objects.push(format!("<</Type/Page/Parent 2 0 R{resources}/Contents {next} 0 R>>"));
        let stream = format!("BT /F 12 Tf 10 100 Td ({text}) Tj ET");
        objects.push(format!("<</Length {}>>stream\n{stream}\nendstream", stream.len()));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (count, start) = (objects.len() + 1, file.len());
    format!(
        "{file}xref\n0 {count}\n{table}trailer\n<</Size {count}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n"
    )
}

fn read(path: &str) -> Value {
    json!(["read", { "path": path }])
}

/// The replies of an agent that makes `calls`, and then finishes.
fn answers(api: Api, calls: &[Value]) -> Vec<Answer> {
    let end = [json!(["write", { "path": "$OUTPUT", "content": "x" }]), json!("done")];
    (0..)
        .zip(calls.iter().chain(&end))
        .map(|(at, said)| api.reply(said, &format!("s{at}"), 9))
        .collect()
}

#[test]
fn an_image_reaches_the_model_through_each_adapter_and_is_kept_once() {
    let image = png(40, 30);
    let encoded = BASE64_STANDARD.encode(&image);
    for (api, form) in Api::ALL.into_iter().zip([
        format!(
            r#"{{"type":"image_url","image_url":{{"url":"data:image/png;base64,{encoded}"}}}}"#
        ),
        format!(r#"{{"type":"input_image","image_url":"data:image/png;base64,{encoded}"}}"#),
        format!(r#""source":{{"type":"base64","media_type":"image/png","data":"{encoded}"}}"#),
        format!(r#"{{"inlineData":{{"mimeType":"image/png","data":"{encoded}"}}}}"#),
    ]) {
        let (case, server) =
            (Case::new(), Server::new(answers(api, &[read("$INPUT/request.png")])));
        case.file("shot.png", &image);
        server.serve(&case, api.plugin(), "", "");
        let ran = case.lockgate(&["run", "start", "./bot/main", "@shot.png"]);
        ran.ok();
        let counts: Vec<_> =
            server.bodies().iter().map(|it| it.to_string().matches(&form).count()).collect();
        assert_eq!(counts, [1, 2, 2], "{api:?}");
        let kept = files_under(&ran.folder.as_ref().unwrap().join("stages/01-work/1/images"));
        assert_eq!(kept.into_values().collect::<Vec<_>>(), std::slice::from_ref(&image));
        assert!(!ran.read("stages/01-work/1/session.jsonl").contains(&encoded));
        case.lockgate(&["run", "report", "last", "--out", "report.html"]).ok();
        assert_eq!(case.read("report.html").matches(&encoded).count(), 3);
        assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");
    }
}

#[test]
fn read_scales_a_large_image_gives_a_pdfs_text_and_names_a_damaged_file() {
    let case = Case::new();
    case.file("repo/wide.dat", png(4000, 100))
        .file("repo/a.gif", GIF)
        .file("repo/cut.png", &png(40, 30)[..50]);
    case.file("repo/a.pdf", pdf(&["First words", ""])).file("repo/cut.pdf", "%PDF-1.4\n");
    case.file("repo/notes.txt", "GIF files are small.\n");
    let reads = ["wide.dat", "a.gif", "cut.png", "a.pdf", "cut.pdf", "notes.txt"];
    let replies = reads.map(|path| call("read", json!({ "path": path })));
    let ran = case.start_with(
        "go",
        replies.into_iter().chain([write("x"), json!("")]).collect(),
        &["--in", "repo"],
    );
    let said = ran.said("tool");
    assert_eq!(said[0], "[An image of 4000x100 pixels, shown as 2000x50.]");
    assert_eq!(said[1], "[An image of 1x1 pixels, shown as 1x1.]");
    assert_has(&said[2], "!cut.png: the image cannot be read");
    assert_eq!(said[3], "[Page 1]\nFirst words\n[Page 2 has no text. It may be a scan.]\n");
    assert_has(&said[4], "!cut.pdf: the PDF cannot be read");
    assert_eq!(said[5], "GIF files are small.\n");
}

#[test]
fn a_model_that_takes_no_images_is_told_so_and_is_sent_one_at_most_once() {
    for (settings, refusals) in [("", 1), ("models: { mock/m1: { images: false } }", 0)] {
        let mut answers = answers(Api::Chat, &[read("a.png"), read("a.png")]).into_iter();
        let has_image = |body: &Value| body.to_string().contains("image_url");
        let server = Server::answering(move |body| match has_image(body) {
            true => Answer::error(500, "image input is not supported"),
            false => answers.next().unwrap(),
        });
        let case = Case::new();
        case.file("repo/a.png", png(4, 4));
        server.serve(&case, "openai", "", settings);
        case.start_live(&["--in", "repo"]).ok();
        assert_eq!(server.bodies().iter().filter(|body| has_image(body)).count(), refusals);
        let last = server.bodies().pop().unwrap();
        for result in
            last["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool").take(2)
        {
            assert_has(result.to_string(), "this model does not take images");
        }
    }
}

#[test]
fn a_flows_input_can_be_an_image_which_only_its_readers_are_shown() {
    let (case, server) =
        (Case::empty(), Server::new([Answer::text("A ramp."), Answer::text("Fine.")]));
    let nodes = "  - { id: look, agent: scout, reads: [input] }\n  - { id: judge, agent: scout, reads: [look] }\n";
    case.flow_file("f", nodes, &["look", "judge"]).file("shot.png", png(4, 4));
    server.serve(&case, "openai", "", "");
    case.lockgate(&["flow", "run", "flows/f.md", "@shot.png"]).ok();
    let has_image: Vec<_> =
        server.bodies().iter().map(|it| it.to_string().contains("image_url")).collect();
    assert_eq!(has_image, [true, false]);
    assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");
}

#[test]
fn an_image_that_is_refused_or_a_passing_error_does_not_stop_later_images() {
    let mut answers = answers(Api::Chat, &[read("a.png"), read("a.png")]);
    answers.insert(2, Answer::new(502, "retry-after: 0", "<html style='background-image: none'>"));
    answers.insert(1, Answer::error(400, "Could not process image"));
    let (case, server) = (Case::new(), Server::new(answers));
    case.file("repo/a.png", png(4, 4));
    server.serve(&case, "openai", "", "");
    case.start_live(&["--in", "repo"]).ok();
    let last = server.bodies().pop().unwrap().to_string();
    assert_has(&last, "the server refused it: HTTP 400: Could not process image");
    assert_eq!(last.matches("data:image/png").count(), 1);
}
