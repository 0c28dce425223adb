//! Agents' calls of MCP tools, on a small server that is written in `sh`.

use serde_json::json;

use crate::support::*;

const TOKEN: &str = "tracker-7f3a-0123456789";

/// It speaks the revision of 2025, and notes each call in the home. `$1` is run before it reads anything.
const SERVER: &str = r#"eval "$1"
while read -r line; do
  id=${line#*\"id\":}; id=${id%%[,\}]*}
  answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
  say() { answer "\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
  case $line in *tools/call*) echo "$line" >> calls;; esac
  case $line in
    *server/discover*) answer '"error":{"code":-32601,"message":"No such method"}';;
    *'"initialize"'*) answer '"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}';;
    *tools/list*)
      tools=; for name in search issues.close key long hang die flood huge; do
        tools="$tools,{\"name\":\"$name\",\"description\":\"Does $name\",\"inputSchema\":{\"type\":\"object\"}}"
      done
      answer "\"result\":{\"tools\":[${tools#,}]}";;
    *'"name":"search"'*) say "found in $MODE${OPERATORS-}";;
    *'"name":"issues.close"'*) say closed;;
    *'"name":"key"'*) say "$TRACKER_TOKEN";;
    *'"name":"long"'*) say "$(head -c 300000 /dev/zero | tr '\0' x)";;
    *'"name":"huge"'*) say "$(head -c 17000000 /dev/zero | tr '\0' x)";;
    *'"name":"die"'*) echo "lost $TRACKER_TOKEN" >&2; echo 'out of disk' >&2; exit 3;;
    *'"name":"flood"'*) yes "$(head -c 4000 /dev/zero | tr '\0' x)";;
  esac
done"#;

fn with_server(first: &str, timeout: &str) -> Case {
    let case = Case::new();
    let server = json!({ "command": ["sh", "server.sh", first], "env": ["TRACKER_TOKEN", "MODE=test"], "timeout": timeout });
    case.file("home/server.sh", SERVER)
        .file("home/lockgate.yaml", format!("mcp: {{ tracker: {server} }}"));
    case
}

fn as_operator(case: &Case, mut command: std::process::Command) -> Ran {
    case.run(
        command
            .env("PATH", "/usr/bin:/bin")
            .env("TRACKER_TOKEN", TOKEN)
            .env("OPERATORS", " and more"),
    )
}

fn calls(tools: &[&str]) -> serde_json::Value {
    let calls = tools.iter().map(|tool| call(&format!("tracker__{tool}"), json!({})));
    calls.chain([write("x"), "done".into()]).collect()
}

fn start(case: &Case, tools: &[&str], grant: &str) -> Ran {
    as_operator(case, case.scripted("go", calls(tools), &["--allow-tool", grant]))
}

#[test]
fn only_a_granted_tool_is_called_and_a_replay_starts_no_server() {
    let case = with_server("", "1m");
    let ran = start(&case, &["search", "issues_close"], "tracker/search");
    assert_eq!((ran.ok(), ran.said("tool")[0].as_str()), ("x", "found in test"));
    assert_has(&ran.said("tool")[1], "There is no such tool.");
    assert_eq!(case.read("home/calls").lines().count(), 1);
    assert_eq!(ran.column("external_call", "tool"), json!(["tracker__search"]));
    case.file("home/server.sh", "touch started");
    as_operator(&case, case.command(&["run", "replay", "last", "--allow-tool", "tracker/*"])).ok();
    as_operator(&case, case.scripted("go", calls(&["search"]), &[])).ok();
    assert!(!case.path("home/started").exists());
}

#[test]
fn no_guest_is_given_a_servers_key_and_a_long_result_is_cut() {
    let case = with_server("", "1m");
    let ran = start(&case, &["key", "long", "issues_close", "die"], "tracker/*");
    let said = ran.said("tool");
    assert_eq!([&said[0], &said[2]], ["!The result holds a key, so it is withheld.", "closed"]);
    assert!(said[1].len() <= 100_000 && said[1].contains("bytes are left out"));
    assert_has(&said[3], "The MCP server `tracker` has ended (exit status: 3)");
    assert_has(&said[3], "out of disk");
    assert!(
        files_under(&ran.folder.unwrap())
            .values()
            .all(|it| !String::from_utf8_lossy(it).contains(TOKEN))
    );
    let granting = case.scripted("go", json!([]), &["--env", "TRACKER_TOKEN"]);
    assert_has(as_operator(&case, granting).stderr, "which no guest can be given");
}

#[test]
fn a_server_that_hangs_or_floods_is_an_error_that_says_so() {
    for (tool, timeout, words) in [
        ("hang", "2", "gave no answer within its `timeout` of 2 s"),
        ("flood", "5m", "flooded its connection"),
        ("huge", "5m", "sent a message of more than 16 MiB"),
    ] {
        let ran = start(&with_server("", timeout), &[tool], "tracker/*");
        assert_has(&ran.said("tool")[0], format!("The MCP server `tracker` {words}"));
        ran.ok();
    }
}

#[test]
fn a_server_that_is_down_or_a_tool_that_it_lacks_refuses_the_run() {
    for (first, grant, words) in [
        ("echo 'no config' >&2; exit 1", "tracker/*", "no config"),
        ("exec sleep 600", "tracker/*", "gave no answer"),
        ("", "tracker/serch", "Did you mean `search`?"),
        ("", "traker/search", "Did you mean `tracker`?"),
        ("", "tracker", "neither SERVER/TOOL nor SERVER/*"),
    ] {
        let ran = start(&with_server(first, "2"), &[], grant);
        assert_eq!((ran.code, &ran.folder), (2, &None));
        assert_has(&ran.stderr, words);
    }
    let case = with_server("", "2");
    assert_has(case.lockgate(&["mcp", "list"]).stderr, "needs $TRACKER_TOKEN");
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_of_a_servers_outlives_the_run_even_if_that_is_killed() {
    let seconds = own_seconds();
    let case = with_server(&format!("trap '' TERM; sleep {seconds} &"), "5m");
    start(&case, &["search"], "tracker/*").ok();
    assert!(eventually(|| !is_running(&seconds)));
    let mut command = case.scripted("go", calls(&["hang"]), &["--allow-tool", "tracker/*"]);
    command.env("PATH", "/usr/bin:/bin").env("TRACKER_TOKEN", TOKEN);
    let child = case.spawn_command_until(command, "record.jsonl", "tracker__hang");
    assert!(eventually(|| is_running(&seconds)));
    case.signalled(child, "KILL");
    assert!(eventually(|| !is_running(&seconds)));
    case.file("replies.json", writes("x").to_string());
    let resumed = case.lockgate(&["run", "resume", "last", "--script", "replies.json"]);
    assert_has(&resumed.stderr, "01-work did not finish, and had already called tracker__hang");
    assert_has(&resumed.stderr, "The run had --allow-tool tracker/*");
}

#[test]
fn a_flows_agent_has_the_granted_tools_that_its_file_allows() {
    let case = with_server("", "1m");
    case.flow_file("main", "  - { id: a, agent: x }", &["a"]);
    let run = |keys: &str, flags: &[&str]| {
        case.document("agents/x.md", &format!("name: x\ndescription: d\n{keys}"), "");
        as_operator(
            &case,
            case.flow_command("flows/main.md", json!([calls(&["search"])[0], "done"]), flags),
        )
    };
    for (keys, has_it) in [
        ("", true),
        ("tools: mcp__tracker__search", true),
        ("tools: mcp__tracker", true),
        ("tools: read", false),
        ("disallowedTools: mcp__tracker", false),
    ] {
        assert_eq!(
            run(keys, &["--allow-tool", "tracker/*"]).events("external_call").len(),
            usize::from(has_it),
            "{keys}"
        );
    }
    for (keys, grant, count) in [
        ("tools: mcp__tracker__issues.close", "tracker/issues_close", 1),
        ("disallowedTools: mcp__tracker__issues.close", "tracker/*", 0),
        ("disallowedTools: tracker/issues.close", "tracker/*", 0),
    ] {
        case.document("agents/x.md", &format!("name: x\ndescription: d\n{keys}"), "");
        let replies = json!([calls(&["issues_close"])[0], "done"]);
        let ran = as_operator(
            &case,
            case.flow_command("flows/main.md", replies, &["--allow-tool", grant]),
        );
        assert_eq!((ran.ok(), ran.events("external_call").len()), ("done", count), "{keys}");
    }
    assert_has(run("tools: tracker__search", &[]).stderr, "--allow-tool tracker/search");
    case.lockgate(&["flow", "check", "flows/main.md"]).ok();
}

#[test]
fn the_list_has_each_tool_with_the_name_that_models_use() {
    let case = with_server("", "1m");
    case.file(
        "home/lockgate.yaml",
        case.read("home/lockgate.yaml") + "\ngrants: { allow-tool: [tracker/issues.close] }",
    );
    let listed = as_operator(&case, case.command(&["mcp", "list"]));
    let row = listed.ok().lines().find(|line| line.contains("issues")).unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace()).join(" "),
        "tracker/issues.close tracker__issues_close by the home Does issues.close"
    );
}
