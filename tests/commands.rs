//! The commands' arguments and answers.

use serde_json::json;

use crate::support::*;

fn echoing() -> Case {
    let case = Case::new();
    case.sh("stage.sh", "ls $INPUT > $OUTPUT; cat $INPUT/* >> $OUTPUT");
    case
}

#[test]
fn a_request_is_an_argument_a_task_file_or_stdin() {
    let case = echoing();
    case.document("my task.md", "retries: 1", "Body.")
        .file("data.json", "{}")
        .file("piped", "from stdin");
    let start = |words: &[&str]| case.command(&[&["run", "start"], words].concat());
    assert_eq!(case.run(&mut start(&["./bot/main", "@my task.md"])).ok(), "request.md\nBody.\n");
    assert_eq!(case.run(&mut start(&["./bot/main/", "@data.json"])).ok(), "request.json\n{}");
    assert_eq!(case.run(&mut start(&["--", "./bot/main", "--json"])).ok(), "request.txt\n--json");
    let piped = std::fs::File::open(case.path("piped")).unwrap();
    assert_eq!(case.run(start(&["./bot/main"]).stdin(piped)).ok(), "request.txt\nfrom stdin");
}

#[test]
fn a_name_is_found_in_the_home() {
    let case = echoing();
    case.file("elsewhere/assemblies/team/.keep", "")
        .link("elsewhere/assemblies/team/echo", case.path("bot"));
    case.lockgate(&["run", "start", "team/echo/main", "hi", "--home", "elsewhere"]).ok();
    assert_eq!(
        case.lockgate(&["--home", "elsewhere", "run", "list", "-j"]).json()["data"][0]["assembly"],
        "team/echo"
    );
}

#[test]
fn json_is_one_result_on_stdout() {
    let case = Case::new();
    let ran = case.start_with(
        "go",
        writes("out"),
        &["--json", "--correlation", "tag", "--id-file", "id"],
    );
    let (result, data) = (ran.json(), &ran.json()["data"]);
    assert_eq!((&result["kind"], ran.stderr.as_str()), (&json!("bot.run.result"), ""));
    assert_eq!(
        [&data["cause"], &data["correlation"], &data["output"]["content"]],
        ["success", "tag", "out"]
    );
    assert_eq!(data["run"], case.read("id").trim());

    let data = &case.start_with("go", writes(&"\n".repeat(40_000)), &["-j"]).json()["data"];
    assert_eq!(
        (&data["output"]["contentIncluded"], &data["output"]["bytes"]),
        (&json!(false), &json!(40_000))
    );

    let ran = case.start_with(
        "go",
        json!([call("refuse", json!({ "reason": "n".repeat(3000) }))]),
        &["-j"],
    );
    let data = &ran.json()["data"];
    assert_eq!((ran.code, &data["terminalStage"]), (1, &json!({ "stage": "01-work", "retry": 1 })));
    assert_eq!(
        (&data["reason"]["bytes"], &data["reason"]["truncated"]),
        (&json!(3000), &json!(true))
    );
}

#[test]
fn runs_are_listed_newest_first_a_page_at_a_time() {
    let case = echoing();
    assert_eq!(case.lockgate(&["run", "list", "-j"]).json()["data"], json!([]));
    let ids = [(); 3].map(|()| {
        case.lockgate(&["run", "start", "./bot/main", "x", "-j"]).json()["data"]["run"].clone()
    });
    let first = case.lockgate(&["run", "list", "--limit", "2", "-j"]).json();
    let second = case
        .lockgate(&["run", "list", "--after", first["page"]["next"].as_str().unwrap(), "-j"])
        .json();
    assert_eq!(
        [&second["data"][0]["id"], &first["data"][1]["id"], &first["data"][0]["id"]],
        ids.each_ref()
    );
    assert_eq!(second["page"]["complete"], true);
    assert_eq!(
        case.lockgate(&["run", "list", "--after", "x", "-j"]).json()["error"]["code"],
        "cursor-invalid"
    );
    assert_eq!(
        case.lockgate(&["run", "show", "2", "-j"]).json()["error"]["cause"],
        "run-ambiguous"
    );
    assert_eq!(case.lockgate(&["run", "show", "nope"]).code, 1);
}

#[test]
fn show_and_events_tell_what_happened() {
    let case = Case::new();
    let ran =
        case.sh("gate.sh", "echo Say more.; exit 1").start(json!([write("x"), "a", "b", "c"]));
    assert_has(case.lockgate(&["run", "show", "last"]).ok(), "↩ gate.sh: Say more.");
    let stage = &case.lockgate(&["run", "show", "last", "-j"]).json()["data"]["stages"][0];
    assert_eq!((&stage["attempt"], &stage["cause"]), (&json!(3), &json!("exhausted")));
    let events = case.lockgate(&["run", "events", "last", "-j"]).json();
    assert_eq!(events["data"]["events"], json!(ran.lines("record.jsonl")));
}

#[test]
fn a_keyed_script_gives_each_stage_its_own_replies() {
    let case = Case::new();
    case.document("bot/flows/main/02-next.md", "", "Next.");
    let ran = case.start(json!({ "02-next": writes("wide"), "main:02-next": writes("narrow"), "01-work": writes("x") }));
    assert_eq!(ran.ok(), "narrow");
    assert_has(
        case.start(json!({ "01-work": writes("x") })).ended(2, "fault"),
        "no reply left for 02-next",
    );
}

fn set(case: &Case, words: &str) -> Ran {
    case.lockgate(&["intelligence", "set"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())
}

#[test]
fn intelligence_set_keeps_what_the_files_already_hold() {
    for before in [
        "# mine\n",
        "# mine\ntimeout: 60 # short",
        "# mine\nintelligences:\n",
        "# mine\nintelligences: {}\n",
        "intelligences:\n    # mine\n    old: { model: m, reasoning: low }\nretries: 1\n",
        "intelligences:\r\n  default:\r\n    model: was # mine\r\n    reasoning: low\r\n",
    ] {
        let case = Case::new();
        case.file("home/config.yaml", before);
        set(&case, "default --provider openai --model 4.0").ok();
        set(&case, "a:b --provider openai --model llama3:8b").ok();
        let after = case.read("home/config.yaml");
        assert_has(&after, "# mine");
        assert_eq!(after.contains('\r'), before.contains('\r'));
        let ran = case.lockgate(&["run", "start", "./bot/main", "go"]);
        assert_has(ran.refused("credential-missing", "home/lockgate.yaml"), "(model 4.0,");
    }
}

#[test]
fn a_key_does_not_follow_its_provider_to_another_server() {
    let case = Case::empty();
    assert_has(set(&case, "a --provider p --model m").stderr, "add --base-url");
    assert_has(set(&case, "a --provider p --model m --base-url 127.0.0.1:1").stderr, "http://");
    assert!(!case.path("home").exists());
    assert_has(
        set(&case, "a --provider openai --model m --base-url http://127.0.0.1:1/v1").ok(),
        "no key",
    );
    assert_has(set(&case, "a --provider openai --model m --key-env K").ok(), "$K");
    assert_has(
        set(&case, "a --provider openai --model m --base-url http://127.0.0.1:1/v2").ok(),
        "$K",
    );
    assert_has(
        set(&case, "a --provider openai --model m --base-url http://127.0.0.1:2/v1").ok(),
        "no key",
    );
    assert!(!case.read("home/lockgate.yaml").contains("key-env"));
}
