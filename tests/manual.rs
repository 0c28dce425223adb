//! The manual's commands run and print what it says, and its links lead somewhere.
//!
//! A page's `sh` blocks run in order in one bash. A `text` block is what the `sh` block before it
//! prints, where `…` stands for any text. A comment before a block can say `exits N` or `not run: WHY`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::support::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const END_OF_STEP: &str = "<<the step has ended>>";

fn page(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

struct Block {
    language: String,
    /// The HTML comment that stands just before it.
    remark: String,
    code: String,
}

fn blocks_of(page: &str) -> Vec<Block> {
    let (mut blocks, mut remark, mut is_inside) = (Vec::new(), String::new(), false);
    for event in Parser::new(page) {
        match event {
            Event::Html(html) => remark = html.trim_matches(|c| "<!-> \n".contains(c)).into(),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                let remark = std::mem::take(&mut remark);
                blocks.push(Block { language: language.to_string(), remark, code: String::new() });
                is_inside = true;
            }
            Event::Text(text) if is_inside => blocks.last_mut().unwrap().code.push_str(&text),
            Event::End(TagEnd::CodeBlock) => is_inside = false,
            _ => {}
        }
    }
    blocks
}

#[track_caller]
fn assert_prints(printed: &str, shown: &str) {
    let tidy = |text: &str| Vec::from_iter(text.trim().lines().map(str::trim_end)).join("\n");
    let parts =
        Vec::from_iter(tidy(shown).split('…').map(|part| regex::escape(part.trim_matches('\n'))));
    let pattern = Regex::new(&format!("(?s)^{}$", parts.join(".*"))).unwrap();
    assert!(pattern.is_match(&tidy(printed)), "The page shows:\n{shown}\nIt printed:\n{printed}");
}

/// A bash for a new user, who has a git repository at `~/my-project`. `LOCKGATE_INSTALLED` can name
/// another binary than this build's.
fn new_users_shell(case: &Case) -> Command {
    case.file("my-project/README.md", "Hello\n").file("my-project/src/main file.c", "");
    git(&case.path("my-project"), &["init", "-q"]);
    let lockgate = std::env::var_os("LOCKGATE_INSTALLED");
    let lockgate = PathBuf::from(lockgate.unwrap_or(env!("CARGO_BIN_EXE_lockgate").into()));
    let mut bash = Command::new("bash");
    bash.env_clear().current_dir(case.path("")).stdin(Stdio::null());
    bash.env("PATH", format!("{}:/usr/bin:/bin", lockgate.parent().unwrap().display()));
    bash.env("HOME", case.path("")).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    bash
}

/// Runs the `sh` blocks of `page`, under `set -e` unless one is meant to fail.
fn follow(page: &str, mut bash: Command) {
    let blocks = blocks_of(page);
    let is_run = |(_, block): &(usize, &Block)| {
        block.language == "sh" && !block.remark.starts_with("not run")
    };
    let steps = Vec::from_iter(blocks.iter().enumerate().filter(is_run));
    let script = steps.iter().map(|(_, step)| {
        let on_error = if step.remark.starts_with("exits") { "set +e" } else { "set -e" };
        format!("{on_error}\n{}echo \"{END_OF_STEP}$?{END_OF_STEP}\"\n", step.code)
    });
    let printed = bash.args(["-c", &format!("exec 2>&1\n{}", String::from_iter(script))]).output();
    let printed = String::from_utf8(printed.unwrap().stdout).unwrap();
    let parts = Vec::from_iter(printed.split(END_OF_STEP));
    assert!(!steps.is_empty() && parts.len() == 2 * steps.len() + 1, "{printed}");
    for ((at, step), ended) in steps.into_iter().zip(parts.chunks(2)) {
        assert_eq!(ended[1], step.remark.strip_prefix("exits ").unwrap_or("0"), "{}", ended[0]);
        if let Some(shown) = blocks.get(at + 1).filter(|next| next.language == "text") {
            assert_prints(ended[0], &shown.code);
        }
    }
}

macro_rules! pages {
    ($($(#[$needs:meta])? $test:ident: $path:literal,)*) => {
        const FOLLOWED: &[&str] = &[$($path,)* EMBEDDING];
        $(
            #[test]
            $(#[$needs])?
            fn $test() {
                follow(&page($path), new_users_shell(&Case::empty()));
            }
        )*
    };
}

const EMBEDDING: &str = "docs/guides/embed-the-library.md";

pages! {
    the_tutorial_works: "docs/tutorial.md",
    choosing_a_format_works: "docs/guides/choose-a-format.md",
    comparing_two_models_works: "docs/guides/compare-two-models.md",
    reviewing_a_pull_request_works: "docs/guides/review-a-pull-request.md",
    running_a_strangers_workflow_works: "docs/guides/run-a-strangers-workflow.md",
    testing_in_ci_works: "docs/guides/test-in-ci.md",
    #[ignore = "needs Python"]
    adding_an_mcp_tool_works: "docs/guides/add-an-mcp-tool.md",
    #[ignore = "needs Python, and a kernel that can confine it"]
    fixing_a_bug_works: "docs/guides/fix-a-bug.md",
}

#[test]
#[ignore = "runs cargo"]
fn embedding_the_library_works() {
    let case = Case::empty();
    let mut bash = Command::new("bash");
    bash.current_dir(ROOT).env("BOT_HOME", case.path("home"));
    bash.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    // Build scripts watch these, so this test's own would have cargo build everything again.
    let is_of_this_crate =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars()
        .map(|(name, _)| name)
        .filter(is_of_this_crate)
        .for_each(|it| _ = bash.env_remove(it));
    follow(&page(EMBEDDING), bash);
    let example = page("host/runtime/examples/embed.rs");
    for block in blocks_of(&page(EMBEDDING)).iter().filter(|block| block.language == "rust") {
        block.code.lines().for_each(|line| assert_has(&example, line));
    }
}

#[test]
fn the_readmes_transcript_is_what_its_first_command_prints() {
    let readme = blocks_of(&page("README.md"));
    let case = Case::empty();
    let mut bash = new_users_shell(&case);
    bash.current_dir(ROOT);
    let as_step = |block: &Block| format!("```{}\n{}```\n", block.language, block.code);
    let wanted =
        readme.iter().filter(|it| it.language == "text" || it.code.starts_with("cargo run --"));
    follow(&String::from_iter(wanted.map(as_step)).replace("cargo run --", "lockgate"), bash);
}

fn all_pages() -> Vec<PathBuf> {
    let top = fs::read_dir(ROOT).unwrap().map(|entry| entry.unwrap().path());
    let docs = walkdir::WalkDir::new(Path::new(ROOT).join("docs")).into_iter();
    let all = top.chain(docs.map(|entry| entry.unwrap().into_path()));
    all.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// The anchor that GitHub gives each heading.
fn anchors_of(page: &str) -> BTreeSet<String> {
    let (mut anchors, mut heading) = (BTreeSet::new(), None);
    for event in Parser::new(page) {
        match (event, &mut heading) {
            (Event::Start(Tag::Heading { .. }), _) => heading = Some(String::new()),
            (Event::Text(text) | Event::Code(text), Some(heading)) => heading.push_str(&text),
            (Event::End(TagEnd::Heading(_)), _) => {
                let text = heading.take().unwrap().to_lowercase().replace(' ', "-");
                anchors
                    .insert(text.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn each_link_leads_to_a_file_and_a_heading_and_the_readme_leads_to_each_page() {
    let (mut broken, mut from_readme) = (Vec::new(), BTreeSet::new());
    for path in all_pages() {
        for event in Parser::new_ext(&page(&path), Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_sound = target.exists()
                && (anchor.is_empty() || anchors_of(&page(&target)).contains(anchor));
            if !is_sound && !file.starts_with("https://") {
                broken.push(format!("{}: {dest_url}", path.display()));
            } else if path.ends_with("README.md") {
                from_readme.insert(target);
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for path in all_pages().iter().filter(|path| !path.ends_with("README.md")) {
        assert!(from_readme.contains(path), "the README has no link to {}", path.display());
        let is_followed = FOLLOWED.iter().any(|it| path.ends_with(it));
        assert!(is_followed || !path.with_file_name("").ends_with("guides"), "{}", path.display());
    }
}

#[test]
fn each_fault_code_has_its_meaning() {
    let source = page("host/source/src/diagnostic.rs");
    let variants = source.split("pub enum Code {").nth(1).unwrap().split('}').next().unwrap();
    let tables = page("docs/reference/flows.md") + &page("docs/reference/managing.md");
    let first_cells =
        Vec::from_iter(tables.lines().filter_map(|row| row.split('|').nth(1))).concat();
    let word_start = Regex::new(r"\B([A-Z])").unwrap();
    for variant in variants.lines().filter_map(|line| line.trim().strip_suffix(',')) {
        let code = word_start.replace_all(variant, "-$1").to_lowercase();
        assert!(first_cells.contains(&format!("`{code}`")), "{code}");
    }
}

#[test]
#[ignore = "needs curl and shasum"]
fn the_action_installs_an_archive_only_if_its_hash_is_right() {
    let case = Case::empty();
    let name = format!("lockgate-v9.0.0-{}-unknown-linux-gnu", std::env::consts::ARCH);
    case.file(&format!("v9.0.0/{name}/lockgate"), "#!/bin/sh\necho \"ran $*\"");
    let pack = format!("tar -czf {name}.tar.gz {name} && sha256sum {name}.tar.gz > SHA256SUMS");
    assert!(
        Command::new("sh")
            .args(["-c", &pack])
            .current_dir(case.path("v9.0.0"))
            .status()
            .unwrap()
            .success()
    );
    let install = |version: &str, sha256: &str| {
        let mut script = Command::new(Path::new(ROOT).join(".ci/install-release"));
        script.env("RELEASES", url::Url::from_file_path(case.path("")).unwrap().as_str());
        script.env("RUNNER_TEMP", case.path("")).env("GITHUB_PATH", case.path("path"));
        case.run(script.env("VERSION", version).env("SHA256", sha256))
    };
    assert_has(install("main", "").stdout, "the tag of a release");
    assert_has(install("v9.0.0", &"0".repeat(64)).stdout, "not the expected one");
    assert!(!case.path("path").exists());
    assert_eq!(install("v9.0.0", "").ok(), "ran plugin warm\n");
    assert!(Path::new(case.read("path").trim()).join("lockgate").exists());
    case.file(&format!("v9.0.0/{name}.tar.gz"), "replaced");
    assert_eq!(install("v9.0.0", "").code, 1);
}
