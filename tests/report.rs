//! `run report`.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::*;

/// If a browser ran any part of this, the page's root would get the attribute `data-ran`.
const SCRIPT: &str = "</pre><script>document.documentElement.dataset.ran = 1</script>\
                      <img src=x onerror='document.documentElement.dataset.ran = 1'>";

fn report(case: &Case, run: &str) -> String {
    case.lockgate(&["run", "report", run, "--out", "page.html"]).ok();
    case.read("page.html")
}

/// A run with [`SCRIPT`] in its request, outputs, verdicts, transcript, file names and diff.
fn marked_up() -> Case {
    let case = Case::new();
    case.file("work/old.txt", "old\n").sh("gate.sh", "grep -q second $1 || { cat $1; exit 1; }");
    let file = call("write", json!({ "path": "<img src=x>.txt", "content": SCRIPT }));
    let replies = json!([write(SCRIPT), SCRIPT, file, write(&format!("second {SCRIPT}")), "done"]);
    case.start_with(SCRIPT, replies, &["--in", "work"]).ok();
    case
}

#[test]
fn the_page_tells_the_whole_run_and_names_no_host_path() {
    let case = Case::new();
    case.file("work/notes.txt", "old line\n").file("work/.env", "KEY=1");
    case.sh("gate.sh", "grep -q second $1 || { echo Try harder.; exit 1; }");
    let edit = json!({ "command": "cat notes.txt .env; echo new line > notes.txt" });
    let answers = [
        Answer::call("bash", edit, "tool_calls"),
        Answer::write("first draft"),
        Answer::text("done"),
        Answer::write("second draft"),
        Answer::text("done"),
    ];
    let server = Server::new(answers);
    let provider = ["--provider", "mock", "--base-url", &server.base_url];
    case.lockgate(
        &[["intelligence", "set", "default", "--model", "m"].as_slice(), &provider].concat(),
    )
    .ok();
    let ran = case.lockgate(&["run", "start", "./bot/main", "go", "--in", "work"]);
    ran.ok();
    let page = report(&case, "last");
    let in_order = [
        "id=\"Graph\"",
        "01-work",
        "id=\"Timeline\"",
        "<rect",
        "id=\"Tokens\"",
        ">550<",
        "Attempt 1",
        "first draft",
        "gate.sh failed",
        "Try harder.",
        "Attempt 2",
        "second draft",
        "gate.sh passed",
        "Transcript",
        "calls bash",
        "Files: 1 changed",
        "/workspace/notes.txt",
        "id=\"Denials\"",
        ".env",
        "--reveal",
        "-old line",
        "+new line",
    ];
    let mut rest = page.as_str();
    for part in in_order {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part} is not in:\n{rest}")).1;
    }
    assert!(!page.contains("a case "), "{page}");

    // The same page comes of the directory alone.
    fs::rename(ran.folder.unwrap(), case.path("copy")).unwrap();
    fs::remove_file(case.path("copy/host.json")).unwrap();
    assert_eq!(report(&case, "./copy"), page);
}

#[test]
fn it_goes_to_the_current_directory_and_never_into_the_run() {
    let case = Case::new();
    let run = case.start(writes("x")).folder.unwrap();
    let (id, before) = (run.file_name().unwrap().to_str().unwrap(), files_under(&run));
    assert_eq!(case.lockgate(&["run", "report", "last"]).ok(), format!("./{id}.html\n"));
    assert!(case.read(&format!("{id}.html")).starts_with("<!DOCTYPE html>"));

    case.link("folder", run.join("stages")).link("link.html", run.join("new.html"));
    let inside = case.run(case.command(&["run", "report", "last"]).current_dir(&run));
    let linked = ["folder/page.html", "link.html"]
        .map(|out| case.lockgate(&["run", "report", "last", "--out", out]));
    for refused in linked.into_iter().chain([inside]) {
        assert_eq!(refused.code, 2);
        assert_has(refused.stderr, "--out");
    }
    assert_eq!(files_under(&run), before);
}

#[test]
fn what_is_large_binary_or_altered_is_left_out_in_so_many_words() {
    let case = Case::flow();
    case.program("flows/main/01-large", "seq 50000 > $OUTPUT; seq 50000 > large.txt");
    case.program("flows/main/02-binary", "cp data $OUTPUT; cp data copy");
    case.program("flows/main/03-altered", "echo true > $OUTPUT").file("work/data", b"\0\xff\xfe");
    let ran = case.start_with("go", json!([]), &["--in", "work"]);
    let altered = ran.folder.unwrap().join("stages/03-altered/1/1/output.txt");
    fs::remove_file(&altered).unwrap();
    fs::write(altered, "forged").unwrap();
    let page = report(&case, "last");
    assert_has(&page, "256,126 of 288,894 bytes are left out: stages/01-large/1/1/output.txt");
    assert_has(&page, "bytes that are not text are left out: stages/02-binary");
    assert_has(&page, "output.txt has changed since it was recorded");
    assert_has(&page, "The rest is left out.");
    assert_has(&page, "It is not text, and is left out.");
    assert!(page.len() < 500_000 && !page.contains("forged"));
}

#[test]
fn markup_from_a_run_stays_text() {
    let page = report(&marked_up(), "last");
    assert_has(&page, "&lt;script&gt;");
    assert!(!page.contains("<script") && !page.contains("<img"), "{page}");
}

#[test]
#[ignore = "needs Chromium on PATH"]
fn a_browser_runs_no_script_from_a_run() {
    let case = marked_up();
    let page = report(&case, "last");
    let shown = in_browser(&case, &page);
    assert!(!shown.contains("data-ran") && !shown.contains("<script"), "{shown}");
    assert_has(shown, "&lt;script&gt;document.documentElement");

    // Escaping and the policy each stop it alone. Without both it runs, so this test can fail.
    let unescaped = |page: &str| page.replace("&lt;", "<").replace("&gt;", ">");
    let unguarded = page.replace("Content-Security-Policy", "none");
    let runs = |page: &str| in_browser(&case, page).contains("data-ran");
    assert!(!runs(&unguarded) && !runs(&unescaped(&page)));
    assert!(runs(&unescaped(&unguarded)));
}

/// The document, once Chromium has loaded `page`.
fn in_browser(case: &Case, page: &str) -> String {
    case.file("opened.html", page);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = std::env::split_paths(&path).flat_map(|folder| {
        ["chromium", "chromium-browser", "google-chrome"].map(|name| folder.join(name))
    });
    let mut browser =
        Command::new(places.find(|file| file.is_file()).expect("Chromium is on PATH"));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    // Chromium does not start as root with its sandbox on.
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", case.path("profile").display()));
    case.run(browser.arg(format!("file://{}", case.path("opened.html").display()))).ok().into()
}
