//! The live view and `run show`.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const WRITE: &str = "echo x > $OUTPUT";

/// The frame that `run show` draws, without the figures at the right.
pub fn frame(case: &Case) -> String {
    let shown = case.lockgate(&["run", "show", "last"]);
    let lines = shown.ok().split("\n\n").nth(1).unwrap().lines().map(|line| {
        let text = line.trim_start();
        let indent = &line[..line.len() - text.len()];
        format!("{indent}{}\n", text.split("   ").next().unwrap())
    });
    lines.collect()
}

fn example(name: &str, flow: &str) -> Case {
    let (case, folder) =
        (Case::empty(), format!("{}/../../examples/{name}", env!("CARGO_MANIFEST_DIR")));
    let (target, request) = (format!("{folder}/{flow}"), format!("@{folder}/sample/request.txt"));
    case.lockgate(&[
        "run",
        "start",
        &target,
        &request,
        "--script",
        &format!("{folder}/sample/replies.json"),
    ])
    .ok();
    case
}

fn rewrite(case: &Case, file: &str, change: impl FnOnce(String) -> String) {
    let path = case.last_run().unwrap().join(file);
    let text = change(fs::read_to_string(&path).unwrap());
    fs::remove_file(&path).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn show_opens_each_container() {
    let expected = "\
✓ triage/report  7 stages
  ✓ 01-assess  2 branches
    ✓ cause
    ✓ impact
  ✓ 02-route
    ✓ urgent
    – not taken: routine
  ✓ 03-polish  2 repeats
    ✓ 01-reply#1
    ✓ 01-reply#2
  ✓ 04-sign
";
    assert_eq!(frame(&example("triage", "report")), expected);
}

#[test]
fn a_failure_has_the_gates_words_and_commands_that_work() {
    let case = Case::new();
    case.program("flows/main/02-next", WRITE).sh("gate.sh", "echo Say more.; seq 1000; exit 1");
    case.start(json!([write("x"), "a", "b", "c"])).ended(1, "exhausted");
    assert_has(frame(&case), "    ↩ gate.sh: Say more. …\n  – 02-next\n");
    let shown = case.lockgate(&["run", "show", "last"]);
    assert_has(shown.ok(), "01-work ended as exhausted. gate.sh said:\n  Say more.\n  1\n");
    let command = |label: &str| {
        let line = shown.stdout.lines().find_map(|line| line.strip_prefix(label));
        shlex::split(line.unwrap_or_else(|| panic!("no {label} in {}", shown.stdout))).unwrap()
    };
    let follow =
        |label| case.lockgate(&command(label)[1..].iter().map(String::as_str).collect::<Vec<_>>());
    assert_has(follow("To try the gate:").stdout, "reject\n  Say more.");
    assert_has(follow("To see everything:").ok(), ".html");
    assert_has(follow("To read all it said:").ok(), "  499\n  500\n  501\n");
    assert_eq!(command("To resume:")[..3], ["lockgate", "run", "resume"]);
}

#[test]
fn a_fan_outs_failure_is_followed_into_its_item() {
    let case = Case::flow();
    let list = r#"{"all":[{"id":"a","input":{}},{"id":"bad","input":{}}]}"#;
    case.program("flows/main/01-list", &format!("echo '{list}' > $OUTPUT"));
    case.program("flows/main/03-join", WRITE).program("subflows/one/01-do", "cp $INPUT/* $OUTPUT");
    case.tree(&[
        ("flows/main/01-list/schema.json", "{}"),
        ("flows/main/02-each/FANOUT.md", "items: all\nsubflow: one\nwidth: 2\nmax-items: 2|"),
        ("subflows/one/FLOW.md", "description: One|"),
        ("subflows/one/01-do/gate.sh", "#!/bin/sh\n! grep -q bad $1 || { echo Bad.; exit 1; }"),
    ]);
    case.start(json!([])).ended(1, "exhausted");
    let expected = "  ✗ 02-each  2 items, 1 failed
    ✓ one[a]
    ✗ one[bad]  exhausted
      ✗ 01-do  exhausted: Bad.
  – 03-join
";
    assert_has(frame(&case), expected);
    let shown = case.lockgate(&["run", "show", "last"]);
    assert_has(shown.ok(), "one[bad] 01-do ended as exhausted. gate.sh said:\n  Bad.");
    assert_has(shown.ok(), "one[bad]  stages/02-each/1/1/subflows/2");
}

#[test]
fn a_run_that_is_going_shows_what_runs_and_what_waits() {
    let case = Case::new();
    case.sh("gate.sh", "sleep 600").program("flows/main/02-next", WRITE);
    let child = case.spawn_until(writes("x"), "record.jsonl", r#""guest":"gate.sh""#);
    let (going, shown) = (frame(&case), case.lockgate(&["run", "show", "last"]));
    case.signalled(child, "TERM");
    assert_eq!(going, "● bot/main  1 stage\n  ● 01-work  gate.sh\n  ○ 02-next  program\n");
    assert!(!shown.ok().contains("resume"), "{}", shown.stdout);
    assert_has(frame(&case), "  ✗ 01-work  signal: SIGTERM\n  – 02-next\n");
}

#[test]
fn nothing_in_a_crashed_run_is_running() {
    let case = example("triage", "report");
    rewrite(&case, "record.jsonl", |record| {
        let lines = record.split_inclusive('\n');
        lines.take_while(|line| !(line.contains("stage_end") && line.contains("urgent"))).collect()
    });
    let expected = "  ? 02-route  never ended
    ? urgent  never ended
    – not taken: routine
  – 03-polish
";
    assert_has(frame(&case), expected);
    assert!(frame(&case).starts_with("? triage/report"));
}

#[test]
fn a_carried_stage_costs_nothing_and_keeps_its_attempts() {
    let case = Case::new();
    case.sh("gate.sh", "grep -q b $1 || { echo Add b.; exit 1; }").file("repo/word", "old");
    case.program("flows/main/02-read", "cp word $OUTPUT");
    case.program("flows/main/03-end", "grep new word > $OUTPUT");
    let replies = json!([write("a"), "done", write("b"), "done"]);
    case.start_with("go", replies, &["--in", "repo"]).ended(1, "rejected");
    case.file("repo/word", "new");
    let resumed =
        case.lockgate(&["run", "resume", "last", "--in", "repo", "--script", "replies.json"]);
    assert_has(&resumed.stderr, "01-work: carried\n02-read: runs again: ");

    let shown = case.lockgate(&["run", "show", "last"]);
    assert_has(shown.ok(), "3 stages, 1 carried");
    assert_has(shown.ok(), "\n  ✓ 01-work  carried\n  ✓ 02-read  ");
    assert_has(shown.ok(), "Run again:\n  02-read: ");
    let stages = &case.lockgate(&["run", "show", "last", "--json"]).json()["data"]["stages"];
    assert_eq!([&stages[0]["state"], &stages[1]["state"]], ["carried", "ended"]);
    case.lockgate(&["run", "report", "last", "--out", "page.html"]).ok();
    assert_has(case.read("page.html"), "Add b.");
}

#[test]
fn a_damaged_plan_leaves_the_stages_as_a_list() {
    let case = example("triage", "report");
    let plan: Value =
        serde_json::from_slice(&fs::read(case.last_run().unwrap().join("plan.json")).unwrap())
            .unwrap();
    let (top, each) =
        (plan["flows"][0].clone(), json!({ "each": { "flow": 999, "most": 1, "width": 1 } }));
    let damage = [
        ("/nodes/0/children", json!([top])),
        ("/nodes/2/children", json!([0, 0])),
        ("/nodes/0/shape", each),
        ("/flows", json!([999])),
        ("", json!("nonsense")),
    ];
    for (place, value) in damage {
        let mut plan = plan.clone();
        *plan.pointer_mut(place).unwrap() = value;
        rewrite(&case, "plan.json", |_| plan.to_string());
        assert_has(frame(&case), "  ✓ 02-route/urgent\n  ✓ 03-polish/01-reply#1\n");
        case.lockgate(&["run", "report", "last"]).ok();
    }
}

/// These need a terminal, which util-linux's `script` makes.
#[cfg(target_os = "linux")]
mod on_a_terminal {
    use std::process::Command;

    use super::*;

    const SIZE: (u16, u16) = (12, 50);

    /// All that `run start` wrote to the terminal.
    fn written(case: &Case, replies: Value, flags: &[&str], env: &[(&str, &str)]) -> String {
        let start = case.scripted("go", replies, flags);
        let words = [start.get_program()].into_iter().chain(start.get_args());
        let words = shlex::try_join(words.map(|word| word.to_str().unwrap())).unwrap();
        let line = format!("stty rows {} cols {}; {words} > /dev/null", SIZE.0, SIZE.1);
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).current_dir(case.path("")).env_remove("NO_COLOR");
        script.envs(start.get_envs().filter_map(|(name, value)| Some((name, value?))));
        case.run(script.env("SHELL", "/bin/sh").env("TERM", "xterm").envs(env.iter().copied()))
            .ok()
            .into()
    }

    /// The terminal's rows at the end, with those that scrolled away.
    fn rows(written: &str) -> Vec<String> {
        let mut terminal = vt100::Parser::new(SIZE.0, SIZE.1, 1000);
        terminal.process(written.as_bytes());
        let screen = terminal.screen_mut();
        screen.set_scrollback(1000);
        let mut rows = Vec::new();
        for back in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, SIZE.1).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, SIZE.1));
        rows
    }

    #[test]
    fn one_frame_that_fits_is_left_behind() {
        let case = Case::flow();
        for number in 10..50 {
            let name = format!("{number}-{}", "語".repeat(30));
            case.program(&format!("flows/main/{name}"), &format!("sleep 0.02; {WRITE}"));
        }
        let rows = rows(&written(&case, json!([]), &[], &[]));
        let frame: Vec<_> = rows.iter().skip_while(|row| !row.contains("bot/main ")).collect();
        assert_eq!(frame.len(), usize::from(SIZE.0), "{rows:#?}");
        assert!(frame[0].starts_with("✓ bot/main  40 stages"), "{rows:#?}");
        assert_has(frame[1], "⋮ 33 done");
        assert!(frame[8].starts_with("  ✓ 49-語") && frame[8].ends_with('s'), "{rows:#?}");
    }

    #[test]
    fn a_send_back_is_shown_with_its_controls_spelt_out_and_colour_can_be_turned_off() {
        let case = Case::new();
        case.sh("gate.sh", r"grep -q b $1 || { printf 'Add b\033[2J'; exit 1; }");
        let replies = || json!([write("a"), "done", write("b"), "done"]);
        let coloured = written(&case, replies(), &[], &[]);
        assert_has(rows(&coloured).join("\n"), r"↩ gate.sh: Add b\u{1b}[2J");
        assert_has(coloured, "\x1b[32m✓");
        let plain = written(&case, replies(), &[], &[("NO_COLOR", "1")]);
        assert_has(&plain, "  ✓ 01-work  2 attempts");
        assert!(!plain.contains("\x1b[0m"), "{plain:?}");
        let dumb = written(&case, replies(), &[], &[("TERM", "dumb")]);
        assert!(dumb.contains("01-work: success") && !dumb.contains('\x1b'), "{dumb:?}");
        assert_eq!(written(&case, replies(), &["--quiet"], &[]), "");
    }
}
