//! The lists, `run prune`, `home show` and the completions.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::reading::{ask, assert_fails, column, data, id_of};
use crate::support::*;

/// Writes the record of a run of `assembly` that started half a second into `time`.
pub fn past_run(case: &Case, time: &str, assembly: &str, cause: Option<&str>) -> String {
    let (id, ts) = (format!("{}-0000", time.replace(':', "-")), format!("{time}.500Z"));
    let start = json!({
        "record": 1, "ts": ts, "event": "run_start", "runtime": "0", "run": id, "assembly": assembly,
        "assembly_hash": "", "flow": "main", "installation_id": "",
        "request": { "path": "request.txt", "sha256": "", "bytes": 0, "via": "argument" },
    });
    let end = cause.map(|cause| json!({ "ts": ts, "event": "run_end", "exit": 0, "cause": cause }));
    let lines: String = [start].iter().chain(&end).map(|line| format!("{line}\n")).collect();
    case.file(&format!("home/runs/{id}/record.jsonl"), lines);
    id
}

/// Four runs, a day apart, oldest first.
fn history() -> (Case, [String; 4]) {
    let case = Case::empty();
    let runs = [
        (1, "a", Some("success")),
        (2, "b", Some("fault")),
        (3, "a", None),
        (4, "a", Some("refused")),
    ];
    let ids = runs.map(|(day, name, cause)| {
        past_run(&case, &format!("2020-01-0{day}T12:00:00"), name, cause)
    });
    (case, ids)
}

#[test]
fn last_passes_over_a_folder_that_is_not_named_as_a_run() {
    let (case, ids) = history();
    case.file("home/runs/notes/todo.txt", "");
    assert_eq!(data(&case, "run show last")["run"], ids[3]);
}

#[test]
fn list_filters_counts_and_chooses_fields() {
    let (case, ids) = history();
    for (filter, wanted) in [
        ("--assembly a", &[3, 2, 0][..]),
        ("--assembly a --cause success --cause fault", &[0]),
        ("--state crashed --flow main", &[2]),
        ("--flow other", &[]),
        ("--since 2020-01-02 --until 2020-01-03", &[2, 1]),
        ("--since 2020-01-02T12:00:00.500Z --until 2020-01-03T12:00:00.500Z", &[2, 1]),
        ("--since 2020-01-02T12:00:00.501Z --until 2020-01-04T12:00:00.499Z", &[2]),
        ("--since 7d", &[]),
    ] {
        let lines: String = wanted.iter().map(|&at: &usize| format!("{}\n", ids[at])).collect();
        assert_eq!(ask(&case, &format!("run list {filter} --fields id")).ok(), lines, "{filter}");
        assert_eq!(
            ask(&case, &format!("run list {filter} --count")).ok(),
            format!("{}\n", wanted.len())
        );
    }
    assert_eq!(
        data(&case, "run list --fields cause,flow")[0].to_string(),
        r#"{"cause":"refused","flow":"main"}"#
    );
    for (words, cause) in [
        ("--fields id,nope", "field-unknown"),
        ("--fields id,id", "field-repeated"),
        ("--count --limit 1", "option-conflict"),
        ("--limit 1 --limit 1", "option-repeated"),
        ("--limit 0", "limit-invalid"),
        ("--state gone", "state-unknown"),
        ("--cause why", "cause-unknown"),
        ("--since soon", "timestamp-invalid"),
        ("--since 1h --until 2h", "time-order-invalid"),
    ] {
        assert_fails(&case, &format!("run list {words}"), 2, cause);
    }

    let page = |words: &str| ask(&case, &format!("run list -j {words}")).json();
    let matched =
        ["--limit 1", "--since 2020-01-02 --limit 1", "--assembly a", "--assembly a --limit 1"];
    assert_eq!(
        json!(matched.map(|words| page(words)["summary"]["matched"].clone())),
        json!([4, 3, 3, null])
    );
    let next = page("--assembly a --limit 2")["page"]["next"].clone();
    fs::remove_dir_all(case.path("home/runs").join(&ids[2])).unwrap();
    let rest = page(&format!("--assembly a --after {}", next.as_str().unwrap()));
    assert_eq!(column(&rest["data"], "id"), json!([ids[0]]));
    case.file(&format!("home/runs/{}/record.jsonl", ids[1]), "junk\n");
    assert_eq!(column(&page("--state bad-record")["warnings"], "run"), json!([ids[1]]));
}

/// All but the newest runs share one record, and the kernel says whether that was opened.
#[cfg(target_os = "linux")]
#[test]
fn a_list_of_ten_thousand_runs_reads_only_its_page() {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    let (case, ids) = history();
    let shared = case.path(&format!("home/runs/{}/record.jsonl", ids[0]));
    for number in 4..10_000 {
        let folder = case.path(&format!("home/runs/2019-01-01T00-00-00-{number:04x}"));
        fs::create_dir(&folder).unwrap();
        fs::hard_link(&shared, folder.join("record.jsonl")).unwrap();
    }
    let watch = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&watch, &shared, WatchFlags::OPEN).unwrap();
    for (words, matched, reads_on) in [
        ("--limit 3", json!(10_000), false),
        ("--assembly a --limit 2", json!(null), false),
        ("--cause success --since 2020-01-02", json!(0), false),
        ("--until 2020-01-03 --count", json!(9_999), false),
        ("--limit 4", json!(10_000), true),
    ] {
        let page = ask(&case, &format!("run list {words} -j")).json();
        let was_opened = rustix::io::read(&watch, &mut [0; 4096]).is_ok();
        assert_eq!((&page["summary"]["matched"], was_opened), (&matched, reads_on), "{words}");
    }
}

#[test]
fn a_live_run_is_locked_and_is_pruned_only_once_it_has_crashed() {
    let case = Case::new();
    let child =
        case.sh("stage.sh", "sleep 1000").spawn_until(json!([]), "record.jsonl", "guest_call");
    let folder = case.last_run().unwrap();
    let counts = || {
        ["running", "crashed"]
            .map(|state| ask(&case, &format!("run list --state {state} --count")).stdout)
    };
    let (while_live, pruned) = (counts(), ask(&case, "run prune --keep 0 --include-unapplied -j"));
    let was_locked =
        fs::File::open(folder.with_extension("lock")).is_ok_and(|lock| lock.try_lock().is_err());
    case.signalled(child, "KILL");
    assert_eq!((while_live, was_locked), (["1\n", "0\n"].map(String::from), true));
    assert_eq!(column(&pruned.json()["data"]["kept"], "reason"), json!(["live"]));

    assert_eq!(counts(), ["0\n", "1\n"]);
    assert!(folder.join("scratch").exists() && folder.with_extension("lock").exists());
    assert_has(ask(&case, "run prune --state crashed").ok(), "Removed 1 run.");
    assert_eq!(fs::read_dir(case.path("home/runs")).unwrap().count(), 0);
}

#[test]
fn prune_removes_only_what_is_selected() {
    let (case, ids) = history();
    let before = files_under(&case.path("home"));
    assert_fails(&case, "run prune", 2, "option-required");
    assert_fails(&case, "run prune --include-unapplied", 2, "option-required");
    assert_fails(&case, "run prune --until 6m", 2, "timestamp-invalid");
    for age in ["30", "6m", "6mo", "-1d", ""] {
        assert_fails(&case, &format!("run prune --older-than={age}"), 2, "value-invalid");
    }
    for (selection, wanted) in [
        ("--keep 3", json!([ids[0]])),
        ("--assembly a --keep 1", json!([ids[2], ids[0]])),
        ("--older-than 2020-01-03", json!([ids[1], ids[0]])),
        ("--older-than 30d --keep 3", json!([ids[0]])),
        ("--older-than 10000w", json!([])),
    ] {
        assert_eq!(data(&case, &format!("run prune --dry-run {selection}"))["removed"], wanted);
    }
    assert_eq!(files_under(&case.path("home")), before);
    ask(&case, "run prune --assembly a --keep 1").ok();
    assert_eq!(column(&data(&case, "run list"), "id"), json!([ids[3], ids[1]]));
}

#[test]
fn prune_follows_no_link_and_finishes_what_was_cut_short() {
    let (case, ids) = history();
    let at = |name: &str| format!("home/runs/{name}");
    case.file("mine/record.jsonl", "mine").file(&at("notes/todo"), "mine");
    case.link(&at(&format!("{}/files", ids[0])), case.path("mine"));
    case.link(&at("2019-01-01T00-00-00-0000"), case.path("mine"));
    case.link(&at(".pruned-2019-01-01T00-00-00-0001"), case.path("mine"));
    fs::rename(case.path(&at(&ids[1])), case.path(&at(&format!(".pruned-{}", ids[1])))).unwrap();
    let (stale, newborn) =
        (at("2019-01-02T00-00-00-0000.lock"), at("2019-01-03T00-00-00-0000.lock"));
    case.file(&stale, "").file(&newborn, "");
    fs::File::open(case.path(&stale)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(column(&data(&case, "run list"), "id"), json!(["notes", ids[3], ids[2], ids[0]]));

    ask(&case, "run prune --keep 0").ok();
    let left = fs::read_dir(case.path("home/runs")).unwrap();
    let mut left: Vec<_> = left.map(|entry| entry.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["2019-01-01T00-00-00-0000", "2019-01-03T00-00-00-0000.lock", "notes"]);
    assert_eq!(case.read("mine/record.jsonl"), "mine");
}

#[test]
fn prune_keeps_changes_that_may_not_have_been_applied() {
    let case = Case::new();
    case.file("repo/old", "old").sh("stage.sh", "touch $OUTPUT; cp $INPUT/* new; rm -f old");
    let start = |text| id_of(&case.start_with(text, json!([]), &["--in", "repo"]));
    let (applied, unapplied, crashed, damaged) = (start("1"), start("2"), start("3"), start("4"));
    let record = |id| format!("home/runs/{id}/record.jsonl");
    let whole = case.read(&record(&crashed));
    let cut: String =
        whole.split_inclusive('\n').take_while(|line| !line.contains("stage_end")).collect();
    case.file(&record(&crashed), cut).file(&record(&damaged), "junk\n");
    assert_eq!(data(&case, "run prune --keep 0")["removed"], json!([]));

    ask(&case, &format!("run apply {applied}")).ok();
    let pruned = data(&case, "run prune --keep 0");
    assert_eq!(pruned["removed"], json!([applied]));
    assert_eq!(column(&pruned["kept"], "run"), json!([damaged, crashed, unapplied]));
    assert_has(ask(&case, "run prune --keep 0 --include-unapplied").ok(), "Removed 3 runs.");
    assert_eq!(case.read("repo/new"), "1");
}

#[test]
fn assembly_list_counts_and_chooses_fields() {
    let case = Case::new();
    let hash = &case.start(writes("x")).events("run_start")[0]["assembly_hash"];
    ask(&case, "assembly link ./bot").ok();
    case.link("home/assemblies/gone", case.path("nowhere"));
    assert_eq!(ask(&case, "assembly list --count").ok(), "2\n");
    assert_eq!(ask(&case, "assembly list --fields name,broken").ok(), "bot   false\ngone  true\n");
    assert_eq!(
        data(&case, "assembly list --fields hash"),
        json!([{ "hash": hash }, { "hash": null }])
    );
}

#[test]
fn home_show_makes_nothing() {
    let case = Case::new();
    let shown = ask(&case, "--home home home show -j").json();
    assert_eq!(
        (&shown["kind"], &shown["data"]["initialized"]),
        (&json!("bot.home.show"), &json!(false))
    );
    assert!(!case.path("home").exists());
    let id = &case.start(writes("x")).events("run_start")[0]["installation_id"];
    let shown = data(&case, "home show");
    assert_eq!(&shown["installationId"], id);
    assert_eq!(shown["paths"]["runs"], json!({ "path": case.path("home/runs"), "exists": true }));
    assert_fails(
        case.file("home/installation.json", "junk"),
        "home show",
        5,
        "installation-invalid",
    );
}

#[test]
fn bash_completes_commands_flags_and_values_but_nothing_hidden() {
    let case = Case::empty();
    for shell in ["zsh", "fish", "bash"] {
        let script = ask(&case, &format!("completions {shell}"));
        assert!(script.ok().contains("older-than") && !script.ok().contains("slot:"), "{shell}");
        case.file("completions", script.ok());
    }
    for (line, wanted) in [
        ("run se", "session search"),
        ("run prune --dr", "--dry-run"),
        ("run list --state cr", "crashed"),
    ] {
        let try_it = format!(
            "source ./completions; set -- lockgate {line}; COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1))
             _lockgate lockgate \"${{@: -1}}\" \"${{@: -2:1}}\"; echo ${{COMPREPLY[*]}}"
        );
        let ran = case.run(Command::new("bash").args(["-c", &try_it]).current_dir(case.path("")));
        assert_eq!(ran.ok().trim(), wanted);
    }
}
