//! MCP with its makers' own programs: PyPI's `mcp`, of the current revision, and npm's
//! `server-everything`, of the one before.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures");

fn installed(script: &str) -> Case {
    let case = Case::new();
    case.run(Command::new("sh").args(["-ec", script]).current_dir(case.path(""))).ok();
    case
}

/// A server that listens on the loopback until this is dropped.
struct Listening(Child);

impl Listening {
    /// Returns the server's URL too.
    fn start(command: impl FnOnce(String) -> Command) -> (Self, String) {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = command(address.port().to_string());
        let server = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        assert!(eventually(|| TcpStream::connect(address).is_ok()));
        (server, format!("http://{address}/mcp"))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Has an agent make `calls` of the tools of the server `peer`.
fn agent_calls(case: &Case, peer: &Value, calls: &[(&str, Value)]) -> Ran {
    case.file("home/lockgate.yaml", format!("mcp: {{ peer: {peer} }}"));
    let calls =
        calls.iter().map(|(tool, arguments)| call(&format!("peer__{tool}"), arguments.clone()));
    let mut command = case.scripted(
        "go",
        calls.chain([write("x"), "done".into()]).collect(),
        &["--allow-tool", "peer/*"],
    );
    case.run(
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("WIKI_KEY", "wiki-7f3a-0123456789"),
    )
}

#[test]
#[ignore = "needs python3 with venv, and PyPI"]
fn the_python_library_serves_an_agent_and_calls_a_served_workflow() {
    let case = installed("python3 -m venv v; v/bin/pip install --quiet mcp==2.4.1");
    let python = case.path("v/bin/python");
    let script = format!("{FIXTURES}/mcp_server.py");
    let calls =
        [("add", json!({ "a": 2, "b": 3 })), ("add", json!({ "a": "x" })), ("has_key", json!({}))];
    let said =
        agent_calls(&case, &json!({ "command": [python, script] }), &calls[..2]).said("tool");
    assert_eq!(said[0], "5");
    assert_has(&said[1], "validation error");
    let (server, url) = Listening::start(|port| {
        let mut command = Command::new(&python);
        command.args([&script, &port]);
        command
    });
    let peer = json!({ "url": url, "key-env": "WIKI_KEY" });
    let said = agent_calls(&case, &peer, &calls).said("tool");
    assert_eq!([&said[0], &said[2]], ["5", "true"]);
    drop(server);
    assert_has(agent_calls(&case, &peer, &[]).stderr, "does not answer at");

    let served = Case::of_program("sleep $(cat $INPUT/*); printf slept > $OUTPUT");
    let mut client = Command::new(&python);
    client
        .args([&format!("{FIXTURES}/mcp_client.py"), env!("CARGO_BIN_EXE_lockgate")])
        .current_dir(served.path(""));
    client.envs(served.command(&[]).get_envs().map(|(name, value)| (name, value.unwrap())));
    assert_eq!(served.run(&mut client).ok(), "['bot-main']\nslept\ncancelled\n");
}

#[test]
#[ignore = "needs npm and its registry"]
fn server_everything_serves_an_agent() {
    let case = installed(
        "npm install --silent --prefix . @modelcontextprotocol/server-everything@2026.8.31",
    );
    let program = case.path("node_modules/.bin/mcp-server-everything");
    let (_server, url) = Listening::start(|port| {
        let mut command = Command::new(&program);
        command.arg("streamableHttp").env("PORT", port);
        command
    });
    let calls = [("echo", json!({ "message": "héllo" })), ("get-tiny-image", json!({}))];
    for peer in [json!({ "command": [program] }), json!({ "url": url })] {
        let ran = agent_calls(&case, &peer, &calls);
        assert_eq!((ran.ok(), ran.said("tool")[0].as_str()), ("x", "Echo: héllo"));
        assert!(
            files_under(ran.folder.as_ref().unwrap())
                .values()
                .any(|file| file.starts_with(b"\x89PNG"))
        );
        case.lockgate(&["run", "replay", "last"]).ok();
    }
}
